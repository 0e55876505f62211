"""The four kinds of record that users send, the same in files and over HTTP.

Decoding checks the constraints. Building a record in Python does not, beyond its time and its numbers.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta

MAX_NUMBER = 1e100
"""Far above any real figure, yet its square, summed over any ledger, is still finite."""
MAX_TEXT = 256
MAX_FEATURES = 2_000
EARLIEST, LATEST = datetime(1900, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)

Name = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)]
Number = Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Time = Annotated[datetime, Meta(extra_json_schema={"format": "date-time"})]
Outcome: TypeAlias = Number | Name | bool
"""A number or a class. `1`, `1.0`, `"1"` and `true` are one class."""
_Text = Annotated[str, Meta(min_length=1, max_length=1 << 16)]
Answer: TypeAlias = Number | _Text | bool | list[Outcome] | dict[Name, Number]
"""An outcome, or a probability for each class: by its name, in a list, or as the JSON text of either."""


def _in_utc(time: datetime) -> datetime:
    aware = time if time.tzinfo else time.replace(tzinfo=UTC)
    if not EARLIEST <= aware < LATEST:
        raise ValueError(f"the time {time.isoformat()} is outside the years {EARLIEST.year} to {LATEST.year}")
    return aware.astimezone(UTC)


class Prediction(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """What one version answered for one id. Sending it again replaces it."""

    id: Name
    time: Time
    version: Name | None
    """Without it, the one that `versions` says served at that time."""
    prediction: Answer
    shadow: bool = False
    weight: Amount = 1.0
    features: Annotated[dict[Name, Number | None], Meta(max_length=MAX_FEATURES)] | None = None
    label_id: Name | None = None
    """The id of its label, where several predictions share one."""

    def __post_init__(self) -> None:
        self.time = _in_utc(self.time)


class Label(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """The truth for one id. The greatest `time` wins, and without one the last received."""

    id: Name
    label: Number | Annotated[str, Meta(max_length=MAX_TEXT)] | bool | None
    """None, or a mark such as `?`, while it is not known."""
    time: Time | None = None

    def __post_init__(self) -> None:
        if self.time is not None:
            self.time = _in_utc(self.time)


class LossRecord(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """One version's loss, already summed over `rows` rows. Sending its time and version again replaces it."""

    time: Time
    version: Name
    rows: Amount
    loss: Number
    shadow: bool = False

    def __post_init__(self) -> None:
        if self.loss and not self.rows:
            raise ValueError("rows is 0, so loss must be 0 too")
        self.time = _in_utc(self.time)


class VersionRecord(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A version began to serve. A rollback is one more record for an earlier version."""

    version: Name
    serving_from: Time
    cost_usd: Amount | None = None
    artifact: Annotated[str, Meta(max_length=2_048)] | None = None
    recipe: Name | None = None

    def __post_init__(self) -> None:
        self.serving_from = _in_utc(self.serving_from)


Record: TypeAlias = Prediction | Label | LossRecord | VersionRecord
Kind: TypeAlias = Literal["predictions", "labels", "losses", "versions"]
RECORD_TYPES: dict[Kind, type[Record]] = {
    "versions": VersionRecord,
    "predictions": Prediction,
    "labels": Label,
    "losses": LossRecord,
}


def required_fields(kind: Kind) -> list[str]:
    """Those that a file or a request must have. In Python, a prediction with no version is given None."""
    required = [each.name for each in msgspec.structs.fields(RECORD_TYPES[kind]) if each.required]
    return [name for name in required if (kind, name) != ("predictions", "version")]
