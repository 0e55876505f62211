"""Finds the days on which an id has rows, from sorted arrays of hashes.

An entry is 64 bits: a hash of an id, a day, and whether it is a mere link. Two ids may share a hash, so
an answer only says where to look.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import md5
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Keys: TypeAlias = NDArray[np.uint64]
DayNumbers: TypeAlias = NDArray[np.int64]

NO_DAY = -(2**15)
"""Of a label that has not met a prediction. It is before the earliest time."""
_SHIFT = np.uint64(18)
_BELOW_KEY = np.uint64(2**18 - 1)
_ONE = np.uint64(1)


def keys_of(ids: Iterable[str]) -> Keys:
    digests = b"".join([md5(id.encode(), usedforsecurity=False).digest() for id in ids])
    return np.asarray(np.frombuffer(digests, "<u8")[1::2] >> _SHIFT)


def key_sql(id: str) -> str:
    """The same in DuckDB. Its own `hash` is quicker, but may change from one release to the next."""
    # md5_number_lower() gives these bits too, but by way of text, which takes five times as long.
    return f"(md5_number({id}) >> {64 + int(_SHIFT)})::UBIGINT"


def entries_of(keys: Keys, days: DayNumbers, link: bool = False) -> Keys:
    return keys << _SHIFT | (days - NO_DAY).astype(np.uint64) << _ONE | np.uint64(link)


def keys_in(entries: Keys) -> Keys:
    return entries >> _SHIFT


def days_in(entries: Keys) -> DayNumbers:
    return ((entries & _BELOW_KEY) >> _ONE).astype(np.int64) + NO_DAY


def is_link(entries: Keys) -> NDArray[np.bool_]:
    return (entries & _ONE).astype(bool)


def distinct_days(entries: Keys) -> list[int]:
    if not len(entries):
        return []
    days = days_in(entries)
    first = days.min()
    return list((np.flatnonzero(np.bincount(days - first)) + first).tolist())


def merged(arrays: Sequence[Keys]) -> Keys:
    """In order, with repeats."""
    together = np.concatenate([np.empty(0, np.uint64), *arrays])
    together.sort()
    return together


def distinct(ordered: NDArray[Any]) -> NDArray[Any]:
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


@dataclass(frozen=True, slots=True)
class KeyIndex:
    runs: tuple[Keys, ...] = ()
    """Each is sorted, and several times the size of the next, so that adding to a large index is cheap."""

    def plus(self, entries: Sequence[Keys]) -> "KeyIndex":
        runs, new = list(self.runs), list(entries)
        while runs and len(runs[-1]) < 4 * sum(map(len, new)):
            new.append(runs.pop())
        return KeyIndex((*runs, distinct(merged(new)))) if any(map(len, new)) else self

    def find(self, keys: Keys) -> tuple[NDArray[np.intp], Keys]:
        """Every entry of the keys, each beside its key's place. It is quickest for keys in order."""
        places, found = [np.empty(0, np.intp)], [np.empty(0, np.uint64)]
        lowest = keys << _SHIFT
        for run in filter(len, self.runs):
            at = run.searchsorted(lowest)
            wanted = (keys_in(run.take(at, mode="clip")) == keys).nonzero()[0]
            at = at[wanted]
            # Nearly every key has one entry or none, so this ends after a round or two.
            while len(wanted):
                places.append(wanted)
                found.append(run[at])
                at += 1
                more = (at < len(run)) & (keys_in(run.take(at, mode="clip")) == keys[wanted])
                wanted, at = wanted[more], at[more]
        return np.concatenate(places), np.concatenate(found)

    def days(self, entries: Keys) -> set[int]:
        """The days of all entries that share a key with these, which are in order."""
        return set(distinct_days(self.find(distinct(keys_in(entries)))[1]))

    def last_days(self, keys: Keys) -> DayNumbers:
        """For each key, or NO_DAY."""
        order = np.argsort(keys)
        places, entries = self.find(keys[order])
        days = np.full(len(keys), NO_DAY, np.int64)
        np.maximum.at(days, order[places], days_in(entries))
        return days
