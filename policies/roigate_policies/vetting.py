"""The check that stands between a policy and the guards."""

import math
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from roigate_policies.api import MAX_SCORED, Proposal, Snapshot

MAX_REASON_CHARS = 2000
MAX_STATE_BYTES = 256 * 1024
"""Of the state as JSON. It is stored at every decision, so it must not grow with the history."""
MAX_STATE_DEPTH = 32
_MAX_WINDOW = 2**53


def vetted(proposal: object, snapshot: Snapshot) -> Proposal:
    """A copy of `proposal` in plain Python values, with its state as it would come back from JSON.

    Raises ValueError, naming the field, if it is nonsense.
    """
    if not isinstance(proposal, Proposal):
        raise ValueError(f"propose must return a Proposal, not {reprlib.repr(proposal)}")
    known = {version.name for version in snapshot.versions}
    return Proposal(
        retrain=_flag("retrain", proposal.retrain),
        reason=_reason(proposal.reason),
        recipe=_recipe(proposal.recipe, snapshot),
        serve=None if proposal.serve is None else _version("serve", proposal.serve, known),
        challenger=_flag("challenger", proposal.challenger),
        score=_scored(proposal.score, known),
        net_usd=_dollars("net_usd", proposal.net_usd),
        net_range_usd=_range(proposal.net_range_usd),
        learning_usd=_number("learning_usd", proposal.learning_usd),
        staleness_usd=_dollars("staleness_usd", proposal.staleness_usd),
        next_retrain=_window(proposal.next_retrain),
        on_schedule=_flag("on_schedule", proposal.on_schedule),
        state=_state(proposal.state),
    )


def _wrong(field: str, wanted: str, value: object) -> ValueError:
    return ValueError(f"{field} must be {wanted}, not {reprlib.repr(value)}")


def _unboxed(value: Any) -> Any:
    """The Python value of a numpy scalar, found without importing numpy."""
    return value.item() if getattr(value, "shape", None) == () else value


def _flag(field: str, value: object) -> bool:
    if isinstance(plain := _unboxed(value), bool):
        return plain
    raise _wrong(field, "True or False", value)


def _reason(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise _wrong("reason", "a sentence for the operator", value)
    if len(value) > MAX_REASON_CHARS:
        raise ValueError(f"reason has {len(value):,} characters, and the limit is {MAX_REASON_CHARS:,}")
    # Databases refuse NUL and unpaired surrogates.
    return value.replace("\0", "?").encode(errors="replace").decode()


def _version(field: str, value: object, known: set[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{field} names {reprlib.repr(value)}, which is not a version in the snapshot")
    return str(value)


def _recipe(value: object, snapshot: Snapshot) -> str | None:
    if value is None:
        return None
    names = [recipe.name for recipe in snapshot.recipes]
    if not isinstance(value, str) or value not in names:
        known = f"the recipes are {', '.join(names)}" if names else "this model has no recipes"
        raise ValueError(f"recipe names {reprlib.repr(value)}, but {known}")
    return str(value)


def _scored(value: object, known: set[str]) -> tuple[str, ...]:
    if not isinstance(value, tuple | list):
        raise _wrong("score", "a tuple of version names", value)
    names = tuple(dict.fromkeys(_version("score", name, known) for name in value))
    if len(names) > MAX_SCORED:
        raise ValueError(f"score names {len(names)} versions, and the limit is {MAX_SCORED}")
    return names


def _number(field: str, value: object) -> float:
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    plain = _unboxed(value)
    if isinstance(plain, int | float) and not isinstance(plain, bool):
        with suppress(OverflowError):
            if math.isfinite(plain):
                return float(plain)
    raise _wrong(field, "a finite number", plain)


def _dollars(field: str, value: object) -> float | None:
    return None if value is None else _number(field, value)


def _range(value: object) -> tuple[float, float] | None:
    if value is None:
        return None
    if isinstance(value, tuple | list) and len(value) == 2:
        low, high = (_number("each end of net_range_usd", end) for end in value)
        if low <= high:
            return low, high
    raise _wrong("net_range_usd", "a pair (low, high)", value)


def _window(value: object) -> int | None:
    if value is None:
        return None
    plain = _unboxed(value)
    if isinstance(plain, int) and not isinstance(plain, bool) and abs(plain) < _MAX_WINDOW:
        return int(plain)
    raise _wrong("next_retrain", "the index of a window", plain)


def _state(state: object) -> dict[str, Any]:
    if not isinstance(state, Mapping):
        raise _wrong("state", "a dict", state)
    # A state that comes back from JSON equal needs no walk. Any other is walked, to name what is wrong.
    with suppress(TypeError, ValueError, RecursionError):
        copy: dict[str, Any] = msgspec.json.decode(text := msgspec.json.encode(state))
        if len(text) <= MAX_STATE_BYTES and copy == state and not _too_deep(copy, text):
            return copy
    copy = dict(_plain(state, "state", 0))
    try:
        size = len(msgspec.json.encode(copy))
    except ValueError as error:
        raise ValueError(f"state cannot be written as JSON: {error}") from error
    if size > MAX_STATE_BYTES:
        raise ValueError(f"state takes {size:,} bytes as JSON, and the limit is {MAX_STATE_BYTES:,}")
    return copy


def _too_deep(state: object, text: bytes) -> bool:
    if text.count(b"[") + text.count(b"{") <= MAX_STATE_DEPTH:
        return False
    level: list[Any] = [state]
    for _ in range(MAX_STATE_DEPTH):
        contents = (each.values() if type(each) is dict else each for each in level)
        level = [item for items in contents for item in items if type(item) in (dict, list)]
        if not level:
            return False
    return True


def _plain(value: Any, path: str, depth: int) -> Any:
    if type(value) is float and math.isfinite(value):
        return value
    value = _unboxed(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, float):
        return _number(path, value)
    if isinstance(value, int | str):
        return int(value) if isinstance(value, int) else str(value)
    if depth >= MAX_STATE_DEPTH:
        raise ValueError(f"state is nested more than {MAX_STATE_DEPTH} deep")
    if isinstance(value, list | tuple):
        return [_plain(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(value)]
    if not isinstance(value, Mapping):
        raise _wrong(path, "a JSON value (number, text, list, dict, bool or None)", value)
    for key in value:
        if not isinstance(key, str):
            raise _wrong(f"each key of {path}", "text, to survive JSON", key)
    return {str(key): _plain(item, f"{path}[{key!r}]", depth + 1) for key, item in value.items()}
