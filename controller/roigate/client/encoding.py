"""From the values that serving code has at hand to a record's JSON."""

import json
import math
import os
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

PLAIN = frozenset({str, float, int, bool, type(None), datetime})
_KEYS = {"predictions": ["id", "version"], "labels": ["id"], "losses": ["time", "version"]}
_KEYS["versions"] = ["serving_from"]


def plain(value: Any) -> Any:
    """The Python value of a numpy scalar, or of an array or tensor of one element."""
    return value.item() if hasattr(value, "item") else value


def plain_prediction(value: Any) -> Any:
    """It may also give each class a probability, by name or in order."""
    if hasattr(value, "shape") and math.prod(value.shape) > 1:
        return value.reshape(-1).tolist()
    if isinstance(value, Mapping):
        return {str(plain(name)): plain(each) for name, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list | tuple) else plain(value)


def in_rounds(kind: str, lines: list[bytes]) -> list[list[bytes]]:
    """Batches in which no record replaces another. Sent in turn, they leave the last one given."""
    rounds: list[list[bytes]] = []
    seen: Counter[str] = Counter()
    for line in lines:
        record = json.loads(line)
        key = repr([record.get(name) for name in _KEYS[kind]])
        rounds += [[]] * (seen[key] == len(rounds))
        rounds[seen[key]].append(line)
        seen[key] += 1
    return rounds


def encode(record: dict[str, Any]) -> bytes:
    """Raises for what JSON cannot hold. The daemon makes every other check."""
    fields = {name: value for name, value in record.items() if value is not None or name == "label"}
    for name in ("id", "label_id", "version"):
        # A numeric column with a gap in it turns 7 into 7.0, and a database's NUMERIC makes it a Decimal.
        value = fields.get(name)
        # The daemon refuses a float that is too large to be exact.
        exact = isinstance(value, int | Decimal) or (isinstance(value, float) and abs(value) < 2**53)
        if exact and type(value) is not bool and value == int(fields[name]):
            fields[name] = str(int(fields[name]))
    for name in ("weight", "cost_usd"):
        if fields.get(name) != fields.get(name):  # NaN
            del fields[name]
    # Other numbers are left to the daemon, which tells them from dates such as 2026110310.
    if type(time := fields.get("time")) is float and 1e9 <= time < 1.9e9:
        fields["time"] = datetime.fromtimestamp(time, UTC)
    if "features" in fields:
        fields["features"] = {str(name): _feature(value) for name, value in fields["features"].items()}
    return _ENCODE(fields).encode()


def _feature(value: Any) -> float | None:
    """NaN is how arrays say that a value is missing."""
    return None if value is None or math.isnan(number := float(plain(value))) else number


def _other(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, UUID | os.PathLike):
        return str(value)
    raise TypeError(f"a {type(value).__name__} is not a number, a time or text")


_ENCODE = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=_other).encode
