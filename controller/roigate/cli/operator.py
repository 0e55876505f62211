"""Who is giving a command, for the ledger's record."""

import os
from typing import Annotated

import typer

from roigate.domain.actions import Operator

ByOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="For the record. Your login name if unset.")
]


def operator(name: str | None) -> Operator:
    return Operator(name or _login_name(), "command line")


def _login_name() -> str:
    import getpass

    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
