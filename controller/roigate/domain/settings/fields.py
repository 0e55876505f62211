"""What every table of the config has in common."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from roigate.domain.durations import parse_duration
from roigate.domain.errors import InputError


class SettingsTable(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _duration(value: object) -> timedelta:
    try:
        return value if isinstance(value, timedelta) else parse_duration(str(value))
    except InputError as error:
        raise ValueError(str(error)) from None


def _above_zero(value: timedelta) -> timedelta:
    if value < timedelta(milliseconds=1):
        raise ValueError("must be longer than zero")
    return value


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _known_zone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{value!r} is not a time zone; write one such as Europe/Paris") from None
    return value


def web_address(text: str) -> str:
    """The message never quotes the address, which may be a secret."""
    text = text.strip()
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("https", "http") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not (usable and re.fullmatch(r"[!-~]{1,500}", text)):
        raise ValueError(
            "write a whole URL that starts with https:// or http://, in ASCII and without spaces"
        )
    if parts.username is not None:
        raise ValueError("write the URL without a user name or password")
    return text


def usable_path(path: str | Path) -> str | Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL")
    try:
        Path(path).expanduser()
    except RuntimeError:
        raise ValueError("what follows ~ is not a user; write ~/ for your own home") from None
    return path


WebAddress = Annotated[str, AfterValidator(web_address)]
PathText = Annotated[str, AfterValidator(usable_path)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Duration = Annotated[timedelta, BeforeValidator(_duration)]
PositiveDuration = Annotated[Duration, AfterValidator(_above_zero)]
Amount = Annotated[float, BeforeValidator(_not_a_switch), Field(ge=0, le=1e15)]
PositiveAmount = Annotated[Amount, Field(gt=0)]
