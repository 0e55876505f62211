"""The windows as decisions and audits see them: without strays or absurd labels, allowing for late ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from math import fsum

from sqlalchemy import Connection, bindparam, select

from roigate.domain.calendar import last_due_window, window_of
from roigate.domain.labels import TrustedWindows
from roigate.domain.settings.loss import CLASS_NAMES, RANKING_NAMES
from roigate.domain.settings.model import ModelSettings
from roigate.evidence import strays as stray_rules
from roigate.evidence.aliases import renamed
from roigate.evidence.late_labels.assess import LEARNT_FROM, LabelRules, assess, may_be_filling
from roigate.evidence.late_labels.matrix import Matrix, WindowMatrices
from roigate.evidence.outliers import NEIGHBOURS, find_outliers
from roigate.evidence.sums import Sums, WorstRow
from roigate.ledger.evidence.logged_names import RECENT_NAMES, logged_names
from roigate.ledger.evidence.reader import _SHOWN, SUMS, EvidenceReader
from roigate.ledger.schema.evidence import window_sums
from roigate_policies import Window

_AT_ONCE = 5_000
_NUMBER = window_sums.c.number
_SUMS = select(_NUMBER, window_sums.c.sums).where(_SHOWN)
_NAMED = _SUMS.where(_NUMBER.in_(bindparam("numbers", expanding=True)))
_BETWEEN = _SUMS.where(_NUMBER.between(bindparam("first"), bindparam("last")))
_UNLABELLED = _BETWEEN.where(window_sums.c.evidence.is_(None))


class TrustedEvidence:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._raw = connection, EvidenceReader(connection)

    def windows(
        self,
        model: str,
        settings: ModelSettings,
        now: datetime,
        *,
        limit: int | None = None,
        complete_only: bool = False,
    ) -> TrustedWindows:
        """The latest `limit` due windows that can be judged. With a limit, the time taken is bounded."""
        rules = LabelRules(
            length=settings.window,
            now=window_of(now, settings.window),
            defaulted=settings.records.default_label is not None,
            delay_stated=bool(settings.label_delay),
            additive=settings.loss not in RANKING_NAMES,
            classes=settings.loss in CLASS_NAMES,
            correct=not complete_only,
        )
        last = last_due_window(now, settings.window, settings.label_delay)
        names = logged_names(self._connection, model, settings.window, now, limit and RECENT_NAMES)

        def read(count: int | None) -> tuple[list[Window], bool]:
            found = self._raw.windows(model, last=last, limit=count)
            return stray_rules.without_strays(found, names), len(found) == count

        spare = len(names.strays) + len(names.early)
        due, more = read(None if limit is None else limit + NEIGHBOURS + spare)
        if limit is not None and more and may_be_filling(due, rules):
            due, _ = read(rules.max_wait + max(limit, LEARNT_FROM))
        outliers = {} if rules.classes else find_outliers(due, partial(self._worst_rows, model))
        sound = [window for window in due if window.index not in outliers]
        used, labels = assess(sound, partial(self._matrices, model, {}), rules)
        used, newest = used if limit is None else used[-limit:], stray_rules.newest_with_traffic(due)
        if names.aliases:
            used = [renamed(window, names.aliases) for window in used]
            newest = newest and renamed(newest, names.aliases)
        return TrustedWindows(windows=used, labels=labels, newest=newest, names=names, outliers=outliers)

    def coverage(self, model: str, last: int, windows: int | None = None) -> float | None:
        """The share of rows that has a label, in the latest `windows` with labels and all that have none."""
        labelled = self._raw.windows(model, last=last, limit=windows)
        if not labelled:
            return None
        first = labelled[0].index if len(labelled) == windows else -(2**62)
        empty = self._connection.execute(_UNLABELLED, {"model": model, "first": first, "last": last})
        rows = fsum(_served(SUMS.decode(row.sums).fullest, "rows") for row in empty)
        rows += fsum(window.rows for window in labelled)
        return fsum(window.labelled + window.labelled_aside for window in labelled) / rows

    def _matrices(
        self, model: str, known: dict[int, WindowMatrices | None], windows: Sequence[Window]
    ) -> dict[int, WindowMatrices]:
        wanted = {window.index: window for window in windows if window.index not in known}
        for number, sums in self._sums(model, list(wanted)):
            known[number] = matrices_of(sums, wanted[number])
        return {window.index: found for window in windows if (found := known.get(window.index))}

    def _worst_rows(self, model: str, numbers: Sequence[int]) -> dict[int, WorstRow]:
        return {number: sums.worst for number, sums in self._sums(model, numbers) if sums.worst}

    def _sums(self, model: str, numbers: Sequence[int]) -> Iterator[tuple[int, Sums]]:
        for start in range(0, len(numbers), _AT_ONCE):
            parameters = {"model": model, "numbers": numbers[start : start + _AT_ONCE]}
            for number, packed in self._connection.execute(_NAMED, parameters):
                yield number, SUMS.decode(packed).fullest


def matrices_of(sums: Sums, window: Window) -> WindowMatrices | None:
    """None for `losses` records, and for sums that were made before they kept a matrix."""
    by_version: dict[str, Matrix] = defaultdict(list)
    for (version, _, rate), cells in sums.cells.items():
        by_version[version] += [each.scaled(rate) for each in cells]
    return WindowMatrices(dict(by_version), _served(sums, "weight")) if window.served in by_version else None


def _served(sums: Sums, amount: str) -> float:
    """The `rows` or the `weight` of the whole traffic."""
    return fsum(
        fsum(getattr(tally, amount)) / rate for (_, served, rate), tally in sums.own.items() if served
    )
