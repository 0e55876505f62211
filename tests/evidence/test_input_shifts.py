"""What counts as a shift in inputs or predictions, and what is ordinary."""

from datetime import timedelta

import numpy as np
import pytest

from roigate.evidence.input_shifts import InputSample, describe_shifts


def described(row, rows=64, days=50, earliest=0):
    """`row` gives the features and the prediction, from a generator and the day."""
    random = np.random.default_rng(5)
    samples = [InputSample.of(day, [row(random, day) for _ in range(rows)]) for day in range(days)]
    return describe_shifts(samples, timedelta(days=1), earliest)


def test_calendars_seasons_rare_events_and_wild_rows_are_ordinary():
    def row(random, day):
        features = {
            "weekday": day % 7,
            "month": 12 if day < 49 else 1,
            "holiday": float(day == 49),
            "temperature": random.normal(0.4 * day, 2),
            "amount": random.pareto(1.0),
            "new": random.normal() if day > 45 else None,
        }
        return features, float(random.random() < 0.1)

    assert described(row) is None


@pytest.mark.parametrize(
    ("prediction", "words"),
    [
        (
            lambda random, late: "fraud" if random.random() < 0.05 + 0.4 * late else "ok",
            "the prediction 'fraud'",
        ),
        (lambda random, late: random.normal(80, 9) / (1 + 99 * late), "the prediction went from a size of"),
        (lambda random, late: 0.5 if late else random.random(), "the prediction is stuck"),
    ],
)
def test_predictions_are_watched_without_any_feature(prediction, words):
    assert words in described(lambda random, day: ({}, prediction(random, day >= 40)))


def test_a_shift_is_told_from_its_start_for_as_long_as_it_is_recent():
    def row(random, day):
        return {"balance": random.normal() * (1_000 if day >= 10 else 1)}, random.normal()

    assert described(row).startswith("Since 1970-01-15 00:00 UTC the feature balance")
    assert described(row, earliest=11) is None


def test_quiet_windows_are_pooled():
    def row(random, day):
        return {"price": random.normal(20, 3) * (1_000 if day >= 92 else 1)}, random.normal()

    assert "the feature price" in described(row, rows=2, days=100)
    assert described(row, rows=2, days=92) is None
