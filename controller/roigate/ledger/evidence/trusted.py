"""The windows as decisions and audits see them: without stray versions, and allowing for late labels."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from math import fsum

from sqlalchemy import Connection, and_, bindparam, select

from roigate.domain.calendar import last_due_window, window_of
from roigate.domain.labels import TrustedWindows
from roigate.domain.settings.loss import RANKING_NAMES
from roigate.domain.settings.model import ModelSettings
from roigate.evidence import strays as stray_rules
from roigate.evidence.late_labels.assess import LEARNT_FROM, LabelRules, assess, may_be_filling
from roigate.evidence.late_labels.matrix import Matrix, MatrixCell, WindowMatrices
from roigate.evidence.sums import Sums
from roigate.ledger.evidence.logged_windows import LoggedWindows
from roigate.ledger.evidence.reader import _SHOWN, SHOWN_DEFINITION_HASH, SUMS, TALLY, EvidenceReader
from roigate.ledger.schema.control import versions
from roigate.ledger.schema.evidence import streams, version_totals, window_sums
from roigate_policies import Window

RECENT_NAMES = 256
_AT_ONCE = 5_000
_NUMBER = window_sums.c.number
_SUMS = select(_NUMBER, window_sums.c.sums).where(_SHOWN)
_NAMED = _SUMS.where(_NUMBER.in_(bindparam("numbers", expanding=True)))
_BETWEEN = _SUMS.where(_NUMBER.between(bindparam("first"), bindparam("last")))
_UNLABELLED = _BETWEEN.where(window_sums.c.evidence.is_(None))
_UNDECLARED = (
    select(versions.c.name, versions.c.trained_at, version_totals.c.tally)
    .select_from(
        versions.join(streams, streams.c.model == versions.c.model).join(
            version_totals,
            and_(version_totals.c.stream == streams.c.number, version_totals.c.version == versions.c.name),
        )
    )
    .where(
        versions.c.model == bindparam("model"),
        version_totals.c.basis == SHOWN_DEFINITION_HASH,
        versions.c.job_id.is_(None),
        versions.c.declared.is_not(True),
    )
    .order_by(versions.c.trained_at.desc())
    .limit(bindparam("limit"))
)
_ALL = 2**31 - 1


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
            correct=not complete_only,
        )
        last = last_due_window(now, settings.window, settings.label_delay)
        strays = self.strays(model, settings, now, None if limit is None else RECENT_NAMES)

        def read(count: int | None) -> tuple[list[Window], bool]:
            found = self._raw.windows(model, last=last, limit=count)
            return stray_rules.without_strays(found, strays), len(found) == count

        due, more = read(None if limit is None else max(limit, stray_rules.NEARBY) + len(strays))
        if limit is not None and more and may_be_filling(due, rules):
            due, _ = read(rules.max_wait + max(limit, LEARNT_FROM))
        used, labels = assess(due, partial(self._matrices, model, {}), rules)
        return TrustedWindows(
            windows=used if limit is None else used[-limit:],
            labels=labels,
            newest=stray_rules.newest_with_traffic(due),
            strays=strays,
        )

    def strays(
        self, model: str, settings: ModelSettings, now: datetime, limit: int | None = None
    ) -> frozenset[str]:
        """Among the latest `limit` names that only predictions or `losses` records carry."""
        named = self._connection.execute(_UNDECLARED, {"model": model, "limit": limit or _ALL}).all()
        totals = ((name, seen_at, fsum(TALLY.decode(tally).rows)) for name, seen_at, tally in named)
        if not (small := [each for each in totals if 0 < each[2] < stray_rules.PLAINLY_REAL]):
            return frozenset()
        logged, count = LoggedWindows(self._connection), stray_rules.NEARBY
        usual = stray_rules.usual_traffic(logged.up_to(model, window_of(now, settings.window), count))
        found = set()
        for name, seen_at, total in small:
            if total < usual / 2:
                first = window_of(seen_at, settings.window)
                nearby = logged.up_to(model, first - 1, count) + logged.starting(model, first, count)
                if stray_rules.is_stray(name, total, nearby):
                    found.add(name)
        return frozenset(found)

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
        numbers = list(wanted)
        for start in range(0, len(numbers), _AT_ONCE):
            parameters = {"model": model, "numbers": numbers[start : start + _AT_ONCE]}
            for number, packed in self._connection.execute(_NAMED, parameters):
                known[number] = matrices_of(SUMS.decode(packed).fullest, wanted[number])
        return {window.index: found for window in windows if (found := known.get(window.index))}


def matrices_of(sums: Sums, window: Window) -> WindowMatrices | None:
    """None for `losses` records, and for sums that were made before they kept a matrix."""
    by_version: dict[str, Matrix] = defaultdict(list)
    for (version, _, rate), cells in sums.cells.items():
        by_version[version] += [
            MatrixCell(each.predicted, each.label, each.lag, each.rows, each.weight / rate, each.loss / rate)
            for each in cells
        ]
    return WindowMatrices(dict(by_version), _served(sums, "weight")) if window.served in by_version else None


def _served(sums: Sums, amount: str) -> float:
    """The `rows` or the `weight` of the whole traffic."""
    return fsum(
        fsum(getattr(tally, amount)) / rate for (_, served, rate), tally in sums.own.items() if served
    )
