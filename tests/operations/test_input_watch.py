"""The alert on shifted inputs, which needs no labels."""

import numpy as np
import pytest

from roigate.domain.records import Prediction
from roigate.operations import input_watch
from roigate.operations.input_watch import watch_inputs
from tests.site import DAY, model_table

KIND = ("demand", "input-shift")


def log(s, days_ago, change=lambda row: row, rows=40):
    random = np.random.default_rng(days_ago[0])
    records = []
    for ago in days_ago:
        for at in range(rows):
            row = change({"price": random.normal(20, 3), "hour": at * 24 // 40, "said": random.normal(50, 5)})
            said = row.pop("said")
            records.append(Prediction(f"{ago}-{at}", s.now - ago * DAY, "v1", said, features=row or None))
    s.app.ingestor.put("demand", "predictions", records, s.now)
    watch_inputs(s.app.config.models, s.app.ledger, s.now)
    return s.alerts().get(KIND)


def test_a_new_unit_alerts_long_before_labels_are_due_and_buys_nothing(site, state):
    s = site(model_table(policy="default", more='label_delay = "30d"'), state=state)
    assert log(s, range(21, 50)) is None
    message = log(s, range(1, 21), lambda row: row | {"price": 1_000 * row["price"]})
    assert message.startswith("Since 2026-02-10 00:00 UTC the feature price went from a size of about")
    assert "hour" not in message
    s.tick()
    assert s.workers.launched == []
    assert log(s, [0]) is None, "the newest window is as before"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda row: row | {"price": None}, "price is missing in 100% of rows"),
        (lambda row: row | {"price": 19.5}, "price is stuck"),
        (lambda row: row | {"price": row["price"] + 12}, "price moved from about"),
    ],
)
def test_one_window_of_a_fault_is_enough(site, change, words):
    s = site(model_table())
    log(s, range(2, 12))
    assert words in log(s, [1], change)


def test_a_window_that_has_only_begun_is_not_judged(site):
    s = site(model_table())
    log(s, range(1, 12), rows=120)
    assert log(s, [0], lambda row: row | {"hour": 0}, rows=30) is None


def test_a_model_is_read_again_only_when_it_has_news(site, monkeypatch):
    s, read = site(model_table()), []
    log(s, range(1, 12))
    monkeypatch.setattr(input_watch, "find_shift", lambda *given: read.append(given))
    watch_inputs(s.app.config.models, s.app.ledger, s.now + DAY)
    assert read == []
    log(s, [0])
    assert len(read) == 1
