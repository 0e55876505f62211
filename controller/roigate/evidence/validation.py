"""The checks on records that decoding cannot make, because they depend on the model's loss."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from math import isfinite
from operator import attrgetter
from typing import Any

from roigate.domain.identifiers import identifier
from roigate.domain.records import Kind
from roigate.evidence.losses import Loss

MAX_RECORDS = 10_000
"""In one batch, which is one transaction."""
MAX_VERSIONS = 2_000
"""In one batch or file. More means that some other column was taken for the version."""
_NAMES = {
    "predictions": ("id", "version", "label_id"),
    "labels": ("id",),
    "losses": ("version",),
    "versions": ("version",),
}


def faults(kind: Kind, records: Sequence[Any], loss: Loss) -> Iterator[tuple[int, str]]:
    """Yield the place of each bad record and what is wrong. Outcomes and names get their one spelling."""
    for field in _NAMES[kind]:
        names = list(map(attrgetter(field), records))
        joined = "".join(filter(None, names))
        is_id = field != "version"
        if " " not in joined and joined.isprintable() and not (is_id and ".0" in joined):
            continue
        for at, name in enumerate(names):
            if name is None:
                continue
            bare = name.strip(" \t\xa0")
            setattr(records[at], field, identifier(bare) if is_id else bare)
            if not bare or "\0" in bare:
                yield at, f"{field} is blank or holds a NUL"
    if kind == "versions":
        yield from (
            (at, "artifact holds a NUL") for at, each in enumerate(records) if "\0" in (each.artifact or "")
        )
    if kind == "predictions":
        unnamed = (at for at, each in enumerate(records) if each.shadow and each.version is None)
        yield from ((at, "a shadow must name its version") for at in unnamed)
    if kind in ("predictions", "labels") and records:
        yield from _outcome_faults(kind[:-1], records, loss)


def _outcome_faults(field: str, records: Sequence[Any], loss: Loss) -> Iterator[tuple[int, str]]:
    values = list(map(attrgetter(field), records))
    plain = set(map(type, values)) == {float} and not loss.counts_numbers(field) and isfinite(sum(values))
    if plain and not any(loss.read(field, end)[1] for end in (min(values), max(values))):
        return
    read = cache(partial(loss.read, field))
    for at, sent in enumerate(values):
        value, fault = loss.read(field, sent) if isinstance(sent, list | dict) else read(sent)
        setattr(records[at], field, value)
        if fault:
            yield at, fault


def too_many_versions(kind: Kind, records: Sequence[Any], seen: set[str | None]) -> str | None:
    if kind != "labels":
        seen.update(map(attrgetter("version"), records))
    if len(seen) > MAX_VERSIONS:
        return f"more than the limit of {MAX_VERSIONS:,} versions; is `version` the right field?"
    return None
