"""One thing that needs a person, and the order in which such things are shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from roigate.domain.commands import Command

Severity = Literal["failure", "approval", "alert", "warning", "note"]
"""Gravest first. A note is worth knowing, and leaves its model in good standing."""
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


@dataclass(frozen=True, slots=True, kw_only=True)
class Trouble:
    kind: str
    """That of its incident, where it has one."""
    severity: Severity
    title: str
    cause: str
    next_step: str
    command: Command = ()
    """The one that `next_step` leads up to."""
    since: datetime | None = None
    job_id: str | None = None
    """The job whose log tells more."""
    log_place: str = ""
    """Where the whole of that log is."""


def gravest_first(troubles: Iterable[Trouble]) -> list[Trouble]:
    return sorted(troubles, key=lambda trouble: SEVERITIES.index(trouble.severity))


def sentence(text: str) -> str:
    text = text.strip()
    return text[:1].upper() + text[1:] + "." * (bool(text) and text[-1] not in ".?!…")
