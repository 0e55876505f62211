"""The checks, the sums and the samples of the selected rows, by the queries of `evidence`, on any engine."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from math import isfinite
from typing import Any

import msgspec

from roigate.domain.calendar import ORIGIN
from roigate.domain.errors import InputError
from roigate.domain.identifiers import version_names
from roigate.domain.records import MAX_NUMBER
from roigate.domain.state import ScoringRow
from roigate.engines.base import Engine, common_tables
from roigate.evidence.classes import Classes
from roigate.evidence.collisions import collision_fault, collision_query, reuse_fault, reuse_query
from roigate.evidence.expressions import literal
from roigate.evidence.join import MICROSECOND, EvidenceRules
from roigate.evidence.probabilities import normalised
from roigate.evidence.query import LABELLED, Scope, join_sql, sums_sql, window_sql
from roigate.evidence.query_sums import window_sums
from roigate.evidence.sums import NO_VERSION, Sums
from roigate.evidence.validation import MAX_VERSIONS
from roigate.ledger.evidence.feature_samples import RECENT_WINDOWS, ROWS_PER_WINDOW, FeatureRow
from roigate.ledger.evidence.rows.keys import keys_of
from roigate.ledger.evidence.rows.segments import ROW_KINDS

_MAX_CLASSES = 20_000
_LARGE_WINDOW = 20_000


def relations_sql(
    rules: EvidenceRules,
    renamed: Mapping[str, str],
    shadows: bool,
    *kept: str,
) -> str:
    """The two relations of `evidence.query`: the rows of `all_predictions` and `all_labels` that are `kept`.

    That is a test for each, or none for every row. A table is one delivery, and stored shadows a later one.
    """
    spelt = "".join(f" WHEN {literal(sent)} THEN {literal(name)}" for sent, name in renamed.items())
    version = f"CASE version{spelt} ELSE version END AS version" if renamed else "version"
    rate = literal(rules.sample_rate)
    shared = f"id, label_id, time_us, value_number, value_text, weight, {rate} AS sample_rate"
    predictions = f"SELECT {shared}, {version}, shadow, features, 0 AS delivery FROM table_predictions"
    if shadows:
        predictions += f"\nUNION ALL SELECT {shared}, version, TRUE, NULL, 1 FROM ledger_shadows"
    labels = "SELECT id, value_number, value_text, time_us, 0 AS delivery FROM table_labels"
    tests = zip(ROW_KINDS, kept or ("TRUE", "TRUE"), strict=True)
    narrowed = {str(kind): f"SELECT * FROM all_{kind} WHERE {test}" for kind, test in tests}
    whole = common_tables({"all_predictions": predictions, "all_labels": labels})
    # Narrowed rows are few and dear to find, so they are found once.
    return f"{whole},\n{common_tables(narrowed, 'MATERIALIZED ') if kept else common_tables(narrowed)}"


def sums_statement(
    rules: EvidenceRules, scope: Scope, relations: str, repeated: tuple[str, str] | None = None
) -> str:
    return f"WITH {relations},{join_sql(rules, scope, repeated)},\n{sums_sql(rules, scope)}"


class TableRows:
    """The rows that an engine has selected."""

    def __init__(self, engine: Engine, known_versions: Collection[str], shadows: bool) -> None:
        self._engine, self._rules = engine, engine.rules
        found = engine.rows(
            "SELECT version, shadow, MIN(time_us), MAX(time_us), COUNT(*) FROM table_predictions "
            f"GROUP BY version, shadow LIMIT {2 * MAX_VERSIONS + 2}"
        )
        if len(sent := {row[0] for row in found} - {None}) > MAX_VERSIONS:
            raise InputError(
                f"the predictions have more than the limit of {MAX_VERSIONS:,} versions; "
                "is `version` the right column?"
            )
        renamed = version_names(sent, known_versions)
        self.count = sum(row[4] for row in found)
        self.first_us = min((row[2] for row in found), default=None)
        self._last_us = max((row[3] for row in found), default=0)
        self.first_seen = {
            (renamed.get(version, version), bool(shadow)): _time(first_us)
            for version, shadow, first_us, *_ in sorted(found, key=lambda row: -row[2])
        }
        self._narrowed = partial(relations_sql, self._rules, renamed, shadows)
        self._relations = self._narrowed()
        self._repeated = engine.repeated(self._relations)

    def classes(self) -> Classes:
        classes, loss = Classes(), self._rules.loss
        for field in filter(loss.takes_classes, ("prediction", "label")):
            number = "value_number" if loss.counts_numbers(field) else "value_number * 0"
            found = self._engine.rows(
                f"SELECT class_number, value_text, COUNT(*) AS row_count FROM ("
                f"SELECT {number} AS class_number, value_text FROM table_{field}s) v "
                "GROUP BY class_number, value_text "
                f"ORDER BY row_count DESC, class_number, value_text LIMIT {_MAX_CLASSES}"
            )
            classes.count(field, [(text or number, rows) for number, text, rows in found], loss)
        return classes

    def check_ids(self) -> None:
        """Only ids that occur twice can collide or be reused, so the checks are spared the rest."""
        relations = self._narrowed(*(f"id IN ({query})" for query in self._repeated))

        def first(query: str) -> Any:
            return next(iter(self._engine.rows(f"WITH {relations} {query}")), None)

        if fault := reuse_fault(first(reuse_query(self._rules)), self.count):
            raise InputError(fault)
        for kind in ROW_KINDS:
            if row := first(collision_query(kind)):
                raise InputError(collision_fault(kind, row))

    def sums(self, scope: Scope) -> dict[int, Sums]:
        if self._rules.loss.kind == "plugin":
            return window_sums(self._engine.plugin_sums(self._relations, scope))
        return window_sums(
            self._engine.rows(sums_statement(self._rules, scope, self._relations, self._repeated))
        )

    def samples(self, scope: Scope, sizes: Mapping[int, float]) -> tuple[dict[int, bytes], list[FeatureRow]]:
        """As `feature_samples` keeps them: by window the predictions and labels, and the features apart."""
        window, first = window_sql("time_us", self._rules.window_us), scope.first_window
        if not self._engine.has_features:
            first = max(first, self._last_us // self._rules.window_us - RECENT_WINDOWS)
        served = f"all_predictions WHERE NOT shadow AND time_us >= {first * self._rules.window_us}"
        if large := {n: rows for n, rows in sizes.items() if n >= first and rows >= _LARGE_WINDOW}:
            some = self._engine.one_in(int(min(large.values())) // (8 * ROWS_PER_WINDOW))
            served += f" AND ({some} OR {window} NOT IN ({', '.join(map(str, large))}))"
        drawn = self._lowest("id", window, served)
        relations = self._narrowed(
            f"id IN ({drawn})", "id IN (SELECT COALESCE(label_id, id) FROM predictions)"
        )
        found = self._engine.rows(
            f"WITH {relations},{join_sql(self._rules, scope)} SELECT window_index, p.id, p.time_us, "
            "features, version, said_number, said_text, true_number, true_text FROM pairs p JOIN ("
            "SELECT id, time_us, MAX(features) AS features FROM predictions WHERE NOT shadow "
            "GROUP BY id, time_us) f ON f.id = p.id AND f.time_us = p.time_us WHERE served"
        )
        windows = defaultdict(list)
        for row, key in zip(found, keys_of([row[1] for row in found]).tolist(), strict=True):
            windows[row[0]].append([key, *row[4:6], self._spelt(row[6]), *row[7:]])
        features = [(id, _time(us), _features(id, text)) for _, id, us, text, *_ in found if text]
        bodies = {n: msgspec.json.encode(sorted(rows, key=lambda row: row[0])) for n, rows in windows.items()}
        return bodies, [row for row in features if row[2]]

    def scoring_rows(self, scope: Scope, windows: Sequence[int], limit: int) -> dict[int, list[ScoringRow]]:
        """Up to `limit` of the labelled rows served in each window. The draw is repeatable."""
        labelled = (
            f"pairs WHERE served AND {LABELLED} AND version <> {literal(NO_VERSION)} "
            f"AND window_index IN ({', '.join(map(str, windows))})"
        )
        columns = "window_index, id, time_us, version, said_number, said_text, true_number, true_text, weight"
        found = self._engine.rows(
            f"WITH {self._relations},{join_sql(self._rules, scope, self._repeated)} SELECT d.*, a.versions "
            f"FROM ({self._lowest(columns, 'window_index', labelled, limit)}) d "
            "LEFT JOIN answered a ON a.id = d.id"
        )
        drawn: dict[int, list[ScoringRow]] = {window: [] for window in windows}
        keyed = zip(keys_of([row[1] for row in found]).tolist(), found, strict=True)
        for _, (window, id, time_us, version, *values, weight, versions) in sorted(keyed, key=lambda k: k[0]):
            answered = tuple(sorted((versions or version).split(chr(31))))
            said, true = self._spelt(values[1]) or values[0], values[3] or values[2]
            drawn[window].append(ScoringRow(id, _time(time_us), answered, said, true, weight))
        return drawn

    def _spelt(self, prediction: str | None) -> str | None:
        """A warehouse sums a distribution as it was written."""
        return normalised(prediction) if prediction and self._rules.loss.takes_distributions else prediction

    def _lowest(self, columns: str, window: str, rows: str, limit: int = ROWS_PER_WINDOW) -> str:
        place = f"ROW_NUMBER() OVER (PARTITION BY {window} ORDER BY {self._engine.sample_order('id')})"
        return (
            f"SELECT {columns} FROM (SELECT {columns}, {place} AS place FROM {rows}) o WHERE place <= {limit}"
        )


def _time(time_us: int) -> datetime:
    return ORIGIN + time_us * MICROSECOND


def _features(id: str, text: str) -> dict[str, float | None]:
    try:
        named = {name: None if each is None else float(each) for name, each in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"the features of the id {id!r} are not a JSON object of numbers") from None
    return {
        name: each if each is not None and isfinite(each) and abs(each) <= MAX_NUMBER else None
        for name, each in named.items()
    }
