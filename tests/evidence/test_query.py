"""The query, on DuckDB alone, against the losses on arrays and against scikit-learn."""

import json
import math
from datetime import timedelta
from fractions import Fraction

import duckdb
import numpy as np
import pytest
from sklearn import metrics

from roigate.evidence.classes import ClassReading
from roigate.evidence.join import EvidenceRules
from roigate.evidence.losses import make_loss
from roigate.evidence.query import Scope, join_sql, sums_sql
from roigate.evidence.query_sums import window_sums

FRAUD = {"fraud": {"ok": 40}, "ok": {"fraud": 2.5}}
_VALUE = {"id": "VARCHAR", "time_us": "BIGINT", "value_number": "DOUBLE", "value_text": "VARCHAR"}
COLUMNS = {
    "labels": _VALUE | {"delivery": "BIGINT"},
    "predictions": _VALUE
    | {"delivery": "BIGINT", "label_id": "VARCHAR", "version": "VARCHAR", "shadow": "BOOLEAN"}
    | {"weight": "DOUBLE", "sample_rate": "DOUBLE"},
}


@pytest.fixture(scope="module")
def database():
    return duckdb.connect(config={"threads": 1})


def summed(database, loss, served, labels, shadow=(), weights=None, binary=False):
    """The sums of one window, in which v2 served and v1 is its shadow."""

    def rows(field, outcomes, **more):
        for at, outcome in enumerate(outcomes):
            value, fault = loss.read(field, outcome)
            assert not fault
            column = "value_text" if isinstance(value, str) else "value_number"
            weight = weights[at] if weights else 1
            yield {
                "id": at,
                "time_us": 5,
                column: value,
                "delivery": 0,
                "weight": weight,
                "sample_rate": 1,
            } | more

    tables = {
        "predictions": [
            *rows("prediction", served, version="v2", shadow=False),
            *rows("prediction", shadow, version="v1", shadow=True),
        ],
        "labels": list(rows("label", labels)),
    }
    for name, table in tables.items():
        load = f"CREATE OR REPLACE TABLE {name} AS SELECT unnest(from_json(?, ?), recursive := true)"
        database.execute(load, [json.dumps(table), json.dumps([COLUMNS[name]])])
    rules, scope = EvidenceRules(loss, timedelta(days=1)), Scope(0, 0, classes=ClassReading(binary=binary))
    query = f"WITH {join_sql(rules, scope)}, {sums_sql(rules, scope)}"
    return window_sums(database.execute(query).fetchall())[0]


@pytest.mark.parametrize(
    ("name", "options", "predictions", "labels"),
    [
        ("absolute", {}, [12, 3.5], [10, 7]),
        ("squared", {}, [12, 3.5], [10, 7]),
        ("pinball", {"quantile": 0.9}, [12, 3], [10, 7]),
        ("zero-one", {}, ["1", "cat", "2.0", "T", "[7]"], ["1", "3", "2", "Y", "7"]),
        ("zero-one", {"threshold": 0.3}, [0.3, 0.29, 0.8], ["t", "yes", "F"]),
        ("log", {}, [0.8, 0.8, 0.0], [1, 0, 1]),
        ("log", {"positive": "it's"}, [0.25, 0.25], ["it's", "no"]),
        ("cost-matrix", {"costs": FRAUD}, ["ok", "fraud", "ok"], ["fraud", "ok", "ok"]),
        ("cost-matrix", {"costs": FRAUD, "threshold": 0.2, "positive": "fraud"}, [0.1, 0.2], ["fraud", "ok"]),
    ],
)
def test_sql_and_arrays_give_the_same_loss(database, name, options, predictions, labels):
    loss = make_loss(name, **options)
    expected = loss(np.array(predictions), np.array(labels)).sum()
    assert summed(database, loss, predictions, labels).evidence(0).loss == pytest.approx(expected, rel=1e-14)
    assert expected > 1


def test_true_and_false_are_one_class_in_each_spelling(database):
    sums = summed(
        database, make_loss("zero-one"), [1, 0, "Yes", "no", 1], ["t", "F", 1, "N", "f"], binary=True
    )
    assert sums.evidence(0).loss == 1
    cells = {(cell.predicted, cell.label): cell.rows for cell in sums.cells["v2", True, 1.0]}
    assert cells == {("1", "1"): 2, ("0", "0"): 2, ("1", "0"): 1}


def test_sums_are_exact_over_every_size_of_number(database):
    random = np.random.default_rng(4)
    errors = (random.random(400) * 10.0 ** random.integers(-25, 25, 400)).tolist()
    weights = random.random(400).tolist()
    tally = summed(database, make_loss("absolute"), errors, [0] * 400, weights=weights).own["v2", True, 1.0]
    assert sum(map(Fraction, tally.weight)) == sum(map(Fraction, weights))
    products = [Fraction(error * weight) for error, weight in zip(errors, weights, strict=True)]
    assert sum(map(Fraction, tally.losses["v2"])) == sum(products)


@pytest.mark.parametrize(
    ("options", "predictions", "labels"),
    [
        (
            {},
            [{"cat": 0.5, "dog": 0.25, "1.0": 0.25}, "{'cat': 0.1, 'dog': 0.9}", {"cat": 1}],
            [1, "cat", "ox"],
        ),
        ({}, [[0.5, 0.25, 0.25], "[0.1 0.2 0.7]", [0.5, 0.5]], [2, 0, 2]),
        ({"classes": ["a", "b", "c"]}, [[0.5, 0.25, 0.25], [0.1, 0.2, 0.7], [1, 0, 0]], ["b", "a", "c"]),
    ],
)
def test_log_loss_over_several_classes(database, options, predictions, labels):
    window = summed(database, make_loss("log", **options), predictions, labels).evidence(0)
    assert window.loss == pytest.approx(-math.log(0.25 * 0.1 * 1e-15))


@pytest.mark.parametrize(
    ("name", "metric"), [("auc", metrics.roc_auc_score), ("pr-auc", metrics.average_precision_score)]
)
def test_ranking_metrics_are_those_of_scikit_learn_on_the_same_rows(database, name, metric):
    random = np.random.default_rng(7)
    labels, weights = random.integers(0, 2, 300), random.random(300)
    served, shadow = (np.round(labels * edge + random.random(300), 1) for edge in (0.5, 0.2))
    loss, lists = make_loss(name), (served.tolist(), labels.tolist())
    window = summed(database, loss, *lists, shadow[:100].tolist()).evidence(0)
    assert window.loss == pytest.approx(300 * (1 - metric(labels, served)), rel=1e-12)
    worse = metric(labels[:100], served[:100]) - metric(labels[:100], shadow[:100])
    assert window.losses["v1"] - window.loss == pytest.approx(300 * worse)
    weighted = summed(database, loss, *lists, weights=weights.tolist()).evidence(0)
    assert weighted.loss == pytest.approx(300 * (1 - metric(labels, served, sample_weight=weights)))
    assert summed(database, loss, [0.2, 0.7], [1, 1]).evidence(0) is None, "one class cannot be ranked"
