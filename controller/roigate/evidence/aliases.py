"""Telling that the logs know versions by other names than their records or jobs do, such as `v7` for `7`."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from roigate.evidence.sums import Part
from roigate_policies import Window

MIN_COINCIDENCES = 2
"""Once, another version may really have been put in the place of the one that was announced."""
_DAY = timedelta(days=1)

Dated = tuple[datetime, str]


def find_aliases(deployed: Sequence[Dated], logged: Sequence[Dated], window: timedelta) -> dict[str, str]:
    """For each name in `logged` that stands for one in `deployed`, that name. Both are oldest first.

    `deployed` are the versions that went into service and have served no row since. `logged` are the names
    that serve rows, and that nothing announced.
    """
    aliases, close, free = {}, 0, 0
    reach = max(window, _DAY)
    for seen_at, name in logged:
        # A record may be written after the first rows, and losses are dated from their window's start.
        place = max(bisect_right(deployed, seen_at, key=lambda each: each[0]) - 1, free)
        if place < len(deployed) and (lag := seen_at - deployed[place][0]) > -reach:
            aliases[name], free = deployed[place][1], place + 1
            close += lag <= reach
    return aliases if close >= MIN_COINCIDENCES else {}


def renamed(window: Window, aliases: Mapping[str, str]) -> Window:
    if aliases.keys().isdisjoint([window.served, *window.losses]):
        return window
    losses = {name: loss for name, loss in window.losses.items() if name not in aliases}
    losses |= {aliases[name]: loss for name, loss in window.losses.items() if name in aliases}
    return replace(window, served=aliases.get(window.served, window.served), losses=losses)


def renamed_part(part: Part, aliases: Mapping[str, str]) -> Part:
    return Part(renamed(part.window, aliases), [aliases.get(name, name) for name in part.exact])
