"""Picks the rows of a large file that are plainly good, so that they need never be handled one by one."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from roigate.domain.calendar import ORIGIN
from roigate.domain.records import EARLIEST, LATEST, MAX_NUMBER, MAX_TEXT, Kind
from roigate.evidence.join import micros
from roigate.evidence.losses import Loss
from roigate.evidence.probabilities import is_distribution
from roigate.evidence.record_table import RecordTable
from roigate.evidence.values import Value
from roigate.tables.cells import Cells, quoted

_FEATURES = r'\{("[^"\\]{1,64}": ?(-?\d{1,30}(\.\d+)?([eE]-\d+)?|null)(, ?)?)*\}'
_MAX_CLASSES = 20_000
_DEFAULTS = {"time": "NULL::TIMESTAMP", "label_id": "NULL::VARCHAR", "version": "NULL::VARCHAR"}
_DEFAULTS |= {"shadow": "false", "weight": "1::DOUBLE", "features": "NULL::VARCHAR"}


def plain_rows(cells: Cells, kind: Kind, fields: Collection[str], loss: Loss) -> RecordTable:
    """From the table `checked`. The rest of its rows without a fault are left in the table `doubtful`.

    Those are then read as records, which alone decides what is bad, and how to say so.
    """
    field, run = kind[:-1], cells.database.execute
    column = {**_DEFAULTS, **{name: f'"{name}"' for name in fields}}
    time_us = f"(epoch_us({column['time']}) - {round(ORIGIN.timestamp() * 1e6)})"
    source, number, text, good_value = _values(cells, field, loss)
    good = [good_value, f"coalesce({time_us} BETWEEN {micros(EARLIEST)} AND {micros(LATEST) - 1}, true)"]
    good += [
        f"coalesce(strlen({column[name]}) <= {MAX_TEXT} AND NOT contains({column[name]}, chr(0)), true)"
        for name in ("id", "label_id", "version")
        if name in fields
    ]
    more = ""
    if kind == "predictions":
        features = f"{column['features']}::VARCHAR"
        good += [f"{column['weight']} BETWEEN 0 AND 1e15"]
        good += [f"NOT ({column['shadow']} AND {column['version']} IS NULL)"]
        good += [f"coalesce(strlen({features}) < 8000 AND fits({features}, {quoted(_FEATURES)}), true)"]
        more = "".join(f", {column[name]} AS {name}" for name in ("label_id", "version", "shadow", "weight"))
        more += f", {features} AS features"
    run(
        f"CREATE TABLE doubtful AS SELECT checked.* FROM {source} "
        f"WHERE fault IS NULL AND NOT coalesce({' AND '.join(good)}, false)"
    )
    left_out = " AND line NOT IN (SELECT line FROM doubtful)" if cells.one("FROM doubtful") else ""
    query = (
        f"SELECT line, id, {time_us} AS time_us, {number} AS value_number, {text} AS value_text{more} "
        f"FROM {source} WHERE fault IS NULL{left_out}"
    )
    roles = "version, shadow" if kind == "predictions" else "NULL, false"
    found = run(f"SELECT {roles}, min(time_us), count(*), max(line) FROM ({query}) GROUP BY ALL").fetchall()
    rows, values = sum(row[3] for row in found), Counter[Value]()
    if loss.takes_classes(field):
        counted = "value_number" if loss.counts_numbers(field) else "value_number * 0"
        for one, other, count in run(
            f"SELECT {counted}, value_text, count(*) FROM ({query}) GROUP BY ALL"
        ).fetchall():
            values[other or one] += count
    first_seen = {(row[0], row[1]): row[2] for row in found if kind == "predictions"}
    constants = {name: sql for name, sql in _DEFAULTS.items() if name not in fields and name != "time"}
    constants |= {} if "time" in fields else {"time_us": "NULL::BIGINT"}
    constants |= {} if loss.takes_classes(field) else {"value_text": text}
    last_line = max((row[4] or 0 for row in found), default=0)
    return RecordTable(cells.database, query, rows, last_line, values, first_seen, constants)


def _values(cells: Cells, field: str, loss: Loss) -> tuple[str, str, str, str]:
    """SQL for the rows, for a value as a number and as text, and for whether it is good."""
    if not loss.counts_numbers(field):
        low, high = next(
            ends
            for ends in ((-MAX_NUMBER, MAX_NUMBER), (0.0, 1.0))
            if not any(loss.read(field, e)[1] for e in ends)
        )
        in_range = f"BETWEEN {low:e} AND {high:e}"
        if not loss.takes_classes(field):
            return "checked", field, "NULL::VARCHAR", f"{field} {in_range}"
        plain = f"fits({field}, '-?[0-9]{{1,15}}([.][0-9]+)?(e-[0-9]{{1,3}})?')"
        number = f"CASE WHEN {plain} THEN {field}::DOUBLE END"
    else:
        number, in_range = "NULL::DOUBLE", "IS NOT NULL"
    # Each spelling of a class is read once, by the rule that reads records.
    spellings = cells.database.execute(
        f"SELECT DISTINCT {field} FROM checked WHERE {field} IS NOT NULL AND ({number}) IS NULL "
        f"LIMIT {_MAX_CLASSES}"
    ).fetchall()
    read = [
        (sent, *loss.read(field, sent))
        for (sent,) in spellings
        if not (is_distribution(sent) and "," in sent)
    ]
    good = [(sent, value) for sent, value, fault in read if value is not None and not fault]
    columns = {
        "sent": np.array([sent for sent, _ in good], object),
        "as_number": np.array([0.0 if isinstance(value, str) else value for _, value in good]),
        "as_text": np.array([value if isinstance(value, str) else "" for _, value in good], object),
    }
    cells.database.register("spellings", columns)
    source = f"checked LEFT JOIN spellings ON sent::VARCHAR = {field}"
    as_number = f"coalesce({number}, CASE WHEN as_text::VARCHAR = '' THEN as_number END)"
    return source, as_number, "nullif(as_text::VARCHAR, '')", f"(sent IS NOT NULL OR ({number}) {in_range})"
