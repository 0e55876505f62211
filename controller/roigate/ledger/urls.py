"""Where a ledger is: a SQLite file or a PostgreSQL database."""

from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from roigate.domain.errors import InputError


def parse_url(text: str, base: Path) -> URL:
    mend = 'write state = "sqlite:///roigate.db" or "postgresql://user@host/database"'
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InputError(f"state is not a database URL: {mend}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        if "@" in (url.host or ""):
            # The password's end would be taken for the host, and shown in errors.
            raise InputError("the database URL has an @ in its password: write it as %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"state must name a SQLite file or a PostgreSQL database: {mend}")
    try:
        path = (base / Path(url.database or "").expanduser()).resolve()
    except (RuntimeError, ValueError) as error:
        raise InputError(f"state: {url.database!r} is not a usable path: {error}") from None
    return URL.create("sqlite", database=str(path))


def file_of(url: URL) -> Path | None:
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


def shown(url: URL) -> str:
    """Safe to log: without the password, or the query that may hold one."""
    return str(file_of(url) or url.set(drivername="postgresql", query={}))
