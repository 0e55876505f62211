"""Evidence in the order in which it was served, so that an episode can begin in the middle of a window."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import fsum

from roigate.audit.history import History
from roigate.audit.results import Basis
from roigate.evidence.join import MICROSECOND, micros
from roigate.evidence.sums import Part
from roigate_policies import Window

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Timeline:
    """Stretches of traffic, oldest first. Each was served by one version, within one episode."""

    begins_us: list[int] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)

    @property
    def windows(self) -> list[Window]:
        return [part.window for part in self.parts]

    def between(self, start_us: int, end_us: int | None) -> list[Part]:
        last = None if end_us is None else bisect_left(self.begins_us, end_us)
        return self.parts[bisect_left(self.begins_us, start_us) : last]


def gain_basis(parts: Sequence[Part], over: str) -> Basis:
    return "measured" if all(part.measures(over) for part in parts) else "estimated"


def timeline(history: History) -> Timeline:
    length, changes, found = history.settings.window // MICROSECOND, _Changes(history), Timeline()

    for window in history.windows:
        start, parts = window.index * length, history.parts.get(window.index) or [Part.of(window)]
        if len(parts) == 1 and window.index not in changes.windows:
            found.begins_us.append(start)
            found.parts.append(parts[0])
            continue
        end, placed = start + length, list[tuple[int, Part]]()
        # A version that shares the next window unannounced, as with a canary, did not stop at the change.
        later = {part.window.served for part in history.parts.get(window.index + 1, ())}
        staying = later - changes.spans(end, end + length).keys() if len(later) > 1 else set()
        spans = changes.spans(start, end)
        for part in parts:
            # Rows that nothing dates count in the episode in which their window began.
            own = spans.get(part.window.served, [(start, start + 1)])
            placed += changes.place(part, [(own[0][0], end)] if part.window.served in staying else own)
        for begin_us, part in sorted(placed, key=lambda each: (each[0], each[1].window.rows)):
            found.begins_us.append(begin_us)
            found.parts.append(part)
    return found


class _Changes:
    """What the versions' first rows and the deployments say of who served when."""

    def __init__(self, history: History) -> None:
        firsts = [(micros(v.first_served_at), v.name) for v in history.versions if v.first_served_at]
        serving = dict(firsts) | {micros(each.serving_from): each.version for each in history.deployments}
        self._episodes_us = sorted(time_us for time_us, _ in firsts)
        self._times_us = sorted(serving)
        self._versions = [serving[time_us] for time_us in self._times_us]
        length = history.settings.window // MICROSECOND
        self.windows = {time_us // length for time_us in serving if time_us % length}

    def spans(self, start_us: int, end_us: int) -> dict[str, list[Span]]:
        found: dict[str, list[Span]] = {}
        for span in _cut((start_us, end_us), self._times_us):
            if place := bisect_right(self._times_us, span[0]):
                found.setdefault(self._versions[place - 1], []).append(span)
        return found

    def place(self, part: Part, spans: Sequence[Span]) -> Iterator[tuple[int, Part]]:
        """Sums hold no times, so rows of one version in two episodes are shared out by the clock."""
        cuts = [cut for span in spans for cut in _cut(span, self._episodes_us)]
        if len({bisect_right(self._episodes_us, begin) for begin, _ in cuts}) == 1:
            yield cuts[-1][0], part
            return
        window, whole_us = part.window, fsum(end - begin for begin, end in cuts)
        for begin, end in cuts:
            share = (end - begin) / whole_us
            losses = {version: loss * share for version, loss in window.losses.items()}
            scaled = replace(
                window, losses=losses, rows=window.rows * share, labelled=window.labelled * share
            )
            yield begin, Part(scaled, ())


def _cut(span: Span, times_us: Sequence[int]) -> Iterator[Span]:
    within = times_us[bisect_right(times_us, span[0]) : bisect_left(times_us, span[1])]
    return pairwise([span[0], *within, span[1]])
