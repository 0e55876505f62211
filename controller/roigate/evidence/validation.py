"""The checks on records that decoding cannot make, because they depend on the model's loss."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from roigate.domain.identifiers import identifier
from roigate.domain.records import Kind
from roigate.evidence.losses import Loss
from roigate.evidence.values import canonical, shown

MAX_RECORDS = 10_000
"""In one batch, which is one transaction."""
MAX_VERSIONS = 2_000
"""In one batch or file. More means that some other column was taken for the version."""
_NAMES = {
    "predictions": ("id", "version"),
    "labels": ("id",),
    "losses": ("version",),
    "versions": ("version",),
}


def faults(kind: Kind, records: Sequence[Any], loss: Loss) -> Iterator[tuple[int, str]]:
    """Yield the place of each bad record and what is wrong. Outcomes and names get their one spelling."""
    for field in _NAMES[kind]:
        names = list(map(attrgetter(field), records))
        joined = "".join(names)
        is_id = field != "version"
        if " " not in joined and joined.isprintable() and not (is_id and ".0" in joined):
            continue
        for at, name in enumerate(names):
            bare = name.strip(" \t\xa0")
            setattr(records[at], field, identifier(bare) if is_id else bare)
            if not bare or "\0" in bare:
                yield at, f"{field} is blank or holds a NUL"
    if kind == "versions":
        yield from (
            (at, "artifact holds a NUL") for at, each in enumerate(records) if "\0" in (each.artifact or "")
        )
    if kind in ("predictions", "labels"):
        field, check = (
            ("label", loss.check_label) if kind == "labels" else ("prediction", loss.check_prediction)
        )
        for at, value in enumerate(map(attrgetter(field), records)):
            if type(value) is not float:
                value = canonical(value)
                setattr(records[at], field, value)
            if fault := check(value):
                yield at, f"{field} {shown(value)} {fault} (the loss is {loss.name})"


def too_many_versions(kind: Kind, records: Sequence[Any], seen: set[str]) -> str | None:
    if kind != "labels":
        seen.update(map(attrgetter("version"), records))
    if len(seen) > MAX_VERSIONS:
        return f"more than the limit of {MAX_VERSIONS:,} versions; is `version` the right field?"
    return None
