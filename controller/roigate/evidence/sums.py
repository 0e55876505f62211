"""One window's sums, kept without rounding, and the evidence that they amount to."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from math import fsum, isclose
from operator import attrgetter
from typing import TypeAlias

import msgspec

from roigate.domain.records import LossRecord
from roigate.evidence.late_labels.matrix import Matrix
from roigate_policies import Window

NO_VERSION = ""
"""Of a prediction that names none, at a time for which `versions` names none either."""
Exact: TypeAlias = list[float]
"""Terms whose true sum is the value. Taking a term out again leaves no trace, however large it was."""


def compact(terms: Exact) -> Exact:
    """The same sum in as few terms as it needs: nearly always one or two."""
    rest, kept = list(terms), []
    while part := fsum(rest):
        kept.append(part)
        rest.append(-part)
    return kept


class Tally(msgspec.Struct, array_like=True, gc=False):
    """Rows and their weight, those of them that have a label, and the weighted loss of each version."""

    rows: Exact = []
    weight: Exact = []
    labelled: Exact = []
    labelled_weight: Exact = []
    losses: dict[str, Exact] = {}

    def add(self, other: "Tally", sign: int = 1) -> None:
        def plus(mine: Exact, theirs: Exact) -> Exact:
            return compact(mine + (theirs if sign > 0 else [-term for term in theirs])) if theirs else mine

        self.rows = plus(self.rows, other.rows)
        self.weight = plus(self.weight, other.weight)
        self.labelled = plus(self.labelled, other.labelled)
        self.labelled_weight = plus(self.labelled_weight, other.labelled_weight)
        for version, terms in other.losses.items():
            self.losses[version] = plus(self.losses.get(version, []), terms)

    def compacted(self) -> "Tally":
        counts = map(compact, (self.rows, self.weight, self.labelled, self.labelled_weight))
        losses = {version: compact(terms) for version, terms in sorted(self.losses.items())}
        return Tally(next(counts), next(counts), next(counts), next(counts), losses)


class Part(msgspec.Struct, frozen=True, gc=False):
    """The evidence of the rows that one version served in a window."""

    window: Window
    """It has no losses if none of these rows has a label."""
    exact: Collection[str]
    """The versions that were compared on every one of these rows, so that nothing is scaled."""

    @staticmethod
    def of(window: Window) -> "Part":
        """A window as one part, where no more is known of it."""
        return Part(window, window.losses if window.labelled >= window.rows else ())

    def measures(self, version: str) -> bool:
        """Whether the gain over `version` is exact. Where it served, that is zero even with no labels."""
        return version in self.exact or version == self.window.served


class WorstRow(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Of the rows served in a window, the one whose weighted loss is furthest from zero."""

    loss: float
    """Without its sign."""
    id: str | None
    """Known only where no other row's loss is of a like size."""
    largest_label: float
    """Of any of those rows, without its sign. It is 0 where labels are text."""
    largest_prediction: float
    """Likewise."""


class Sums(msgspec.Struct, array_like=True):
    own: dict[tuple[str, bool, float], Tally] = {}
    """Every prediction once: by its version, whether it is the one that served, and the sample rate."""
    compared: dict[tuple[str, tuple[str, ...], float], Tally] = {}
    """Labelled rows that several versions answered: by the one that served, all of them, and the rate."""
    cells: dict[tuple[str, bool, float], Matrix] = {}
    """Each of `own`, split up. Empty for `losses` records."""
    unversioned: float = 0.0
    """Predictions that count nowhere else, because no version is known to have served at their time."""
    worst: WorstRow | None = None
    """None for `losses` records, and for a loss that has an upper bound."""

    @property
    def labelled(self) -> float:
        return fsum(fsum(tally.labelled) for (_, served, _), tally in self.own.items() if served)

    @property
    def row_counts(self) -> dict[tuple[str, bool], float]:
        """By their version, and whether it served them."""
        counts: dict[tuple[str, bool], float] = defaultdict(float)
        for (version, served, _), tally in self.own.items():
            counts[version, served] += fsum(tally.rows)
        return counts

    def evidence(self, index: int) -> Window | None:
        """Losses scaled to the whole traffic, or None while no served row has a label."""
        serving = [(version, rate, tally) for (version, served, rate), tally in self.own.items() if served]
        traffic: dict[str, float] = defaultdict(float)
        for version, rate, tally in sorted(serving, key=lambda each: each[:2]):
            traffic[version] += fsum(tally.rows) / rate
        measured = {version for version, _, tally in serving if tally.labelled_weight}
        if not measured:
            return None
        main = max(sorted(measured), key=traffic.__getitem__)
        weight = fsum(fsum(tally.weight) / rate for _, rate, tally in serving)
        beside = [
            (by, rate, tally) for (by, versions, rate), tally in self.compared.items() if main in versions
        ]
        seen = [(rate, tally) for version, rate, tally in serving if version == main]
        seen += [(rate, tally) for by, rate, tally in beside if by != main]
        losses = {main: _scaled(seen, main, weight)}
        for version in sorted({version for *_, tally in beside for version in tally.losses} - {main}):
            both = [(rate, tally) for _, rate, tally in beside if version in tally.losses]
            if any(tally.labelled_weight for _, tally in both):
                # Only the difference on shared rows is carried over: rows that one version alone
                # answered may have been easier or harder, and must not count for or against it.
                theirs = _scaled(both, version, weight)
                losses[version] = max(losses[main] - _scaled(both, main, weight) + theirs, min(theirs, 0.0))
        labelled = fsum(fsum(tally.labelled) for _, tally in seen)
        aside = max(self.labelled - labelled, 0.0)
        return Window(index, main, losses, fsum(traffic.values()), labelled, labelled_aside=aside)

    def parts(self, whole: Window) -> list[Part]:
        """`whole`, the evidence of these sums, by the version that served."""
        serving = {version for version, served, _ in self.own if served}
        if len(serving) == 1:
            return [self._part(whole)]
        parts = []
        for version in sorted(serving):
            own = {key: tally for key, tally in self.own.items() if key[:2] == (version, True)}
            sums = Sums(own, {group: tally for group, tally in self.compared.items() if group[0] == version})
            rows = fsum(fsum(tally.rows) / rate for (_, _, rate), tally in own.items())
            parts.append(sums._part(sums.evidence(whole.index) or Window(whole.index, version, {}, rows, 0)))
        return parts

    def is_plain(self, whole: Window) -> bool:
        """Whether `Part.of(whole)` tells all that `parts` would."""
        (part, *others), assumed = self.parts(whole), Part.of(whole)
        return not others and all(part.measures(each) == assumed.measures(each) for each in whole.losses)

    def _part(self, window: Window) -> Part:
        compared: dict[str, float] = {}
        for (_, versions, _), tally in self.compared.items():
            rows = fsum(tally.labelled)
            for version in versions:
                compared[version] = compared.get(version, 0.0) + rows
        return Part(window, [version for version, rows in compared.items() if isclose(rows, window.rows)])


def _scaled(tallies: list[tuple[float, Tally]], version: str, weight: float) -> float:
    loss = fsum(fsum(tally.losses.get(version, ())) / rate for rate, tally in tallies)
    return _times(loss, weight, fsum(fsum(tally.labelled_weight) / rate for rate, tally in tallies))


def _times(loss: float, weight: float, own_weight: float) -> float:
    """The loss on another weight. It stays finite, however near to 0 its own weight is."""
    return loss * min(weight / own_weight, 1e100)


class WindowSums(msgspec.Struct, array_like=True):
    joined: Sums = msgspec.field(default_factory=Sums)
    reported: Sums = msgspec.field(default_factory=Sums)

    @property
    def fullest(self) -> Sums:
        """Raw rows and `losses` records of one window describe the same traffic, so only one counts."""
        if not self.joined.own or self.reported.labelled > self.joined.labelled:
            return self.reported
        return self.joined

    def totals(self) -> list[tuple[str, Tally]]:
        """What this window adds to each version's totals."""
        waiting = [(NO_VERSION, Tally([self.joined.unversioned]))] if self.joined.unversioned else []
        return [(version, tally) for (version, _, _), tally in self.fullest.own.items()] + waiting


def reported_sums(records: Iterable[LossRecord]) -> Sums:
    """The sums of one window's `losses` records. A shadow is compared with what served at its time."""
    sums = Sums()
    ordered = sorted((each for each in records if each.rows), key=attrgetter("rows", "version", "time"))
    for record in ordered:
        own = sums.own.setdefault((record.version, not record.shadow, 1.0), Tally())
        rows = [record.rows]
        own.add(Tally(rows, rows, rows, rows, {record.version: [record.loss]}))
    whole = sums.evidence(0)
    if whole is None:
        return sums
    served_at = {record.time: record for record in ordered if not record.shadow}
    for shadow in (record for record in ordered if record.shadow):
        peer = served_at.get(shadow.time)
        served, size, loss = (
            (peer.version, peer.rows, peer.loss) if peer else (whole.served, whole.rows, whole.loss)
        )
        if served != shadow.version:
            losses = {served: [_times(loss, shadow.rows, size)], shadow.version: [shadow.loss]}
            group = sums.compared.setdefault((served, tuple(sorted(losses)), 1.0), Tally())
            group.add(Tally(labelled=[shadow.rows], labelled_weight=[shadow.rows], losses=losses))
    return sums
