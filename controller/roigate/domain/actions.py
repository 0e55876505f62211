"""What operators did, as the ledger records it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

ActionKind = Literal["pause", "resume", "retrain", "approve", "reject", "rollback"]
MAX_NAME = 128


@dataclass(frozen=True, slots=True)
class Operator:
    name: str
    """As they gave it, or their login name."""
    via: str
    """Such as `command line`, or `dashboard` with the address of the browser."""


PROGRAM = Operator("a program", "Python")


@dataclass(frozen=True, slots=True, kw_only=True)
class OperatorAction:
    model: str
    """The empty string for the whole fleet."""
    time: datetime
    kind: ActionKind
    detail: str
    actor: str
    via: str
