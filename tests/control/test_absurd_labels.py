"""A few absurd labels become neither dollars nor a retrain. A real rise in loss, however large, does."""

from datetime import timedelta
from random import Random

import pytest

from roigate.domain.calendar import window_of
from roigate.domain.records import Label, Prediction
from roigate.operations.audit import audit_model, read_history
from roigate.operations.check import check_health
from roigate.operations.savings import fleet_savings
from tests.site import DAY, START, model_table

SENTINEL = 999_999_999.0


def logged(site, odd, loss="absolute", shadows=False, said=None, **options):
    """40 days of 60 labels near 100. `odd` has other labels and `said` predictions, by (days ago, row)."""
    more = f'loss = "{loss}"\nschedule = "0 3 * * 1"'
    s = site(model_table(policy="default", more=more, train="extra_usd = 2000"), **options)
    random, predictions, labels = Random(7), [], []
    for ago in range(1, 41):
        for row in range(60):
            name, time, true = f"{ago}-{row}", START - ago * DAY, random.gauss(100, 10)
            value = (said or {}).get((ago, row), random.gauss(true, 5))
            predictions.append(Prediction(name, time, "v1" if ago > 20 else "v2", value))
            if shadows and ago <= 20:
                predictions.append(Prediction(name, time, "v1", random.gauss(true, 5), shadow=True))
            labels.append(Label(name, odd.get((ago, row), true)))
    s.app.ingestor.load("demand", [("predictions", predictions), ("labels", labels)], s.now)
    s.now += timedelta(hours=2)
    return s


def left_out(s):
    """In days ago."""
    with s.app.ledger.read() as tx:
        history = read_history(s.app, tx, "demand", s.now)
    assert len(history.windows) + len(history.outliers) == 40
    return sorted(window_of(START, DAY) - index for index in history.outliers)


@pytest.mark.parametrize(("loss", "shadows", "ago"), [("absolute", False, 1), ("squared", True, 3)])
def test_one_sentinel_is_named_and_becomes_no_dollars_until_it_is_corrected(site, state, loss, shadows, ago):
    s = logged(site, {(ago, 7): SENTINEL}, loss, shadows, state=state)
    s.tick()
    assert (left_out(s), s.workers.launched) == ([ago], [])
    saved = fleet_savings(s.app, ["demand"], s.now, START - 30 * DAY).models[0]
    assert saved.total_usd == pytest.approx(saved.cash_usd, abs=20_000)
    for said in (
        saved.notes,
        audit_model(s.app, "demand", s.now).notes,
        [each.message for each in check_health(s.app, s.now)],
        [each.cause for each in s.status().troubles],
    ):
        assert any(f"the row {ago}-7 has" in each for each in said)
    s.app.ingestor.put("demand", "labels", [Label(f"{ago}-7", 104.0)], s.now)
    assert left_out(s) == []


@pytest.mark.parametrize(
    ("odd", "days_ago"),
    [
        pytest.param({(2, row): -9_999.0 for row in range(3)}, [2], id="three small sentinels"),
        pytest.param({(ago, 7): SENTINEL for ago in range(1, 41, 7)}, [1, 8, 15, 22, 29, 36], id="weekly"),
        pytest.param({(ago, 7): 9_000.0 for ago in range(1, 41, 4)}, [], id="large claims that recur"),
        pytest.param({(ago, 7): 9_000.0 for ago in range(1, 41, 7)}, [], id="a large order each week"),
        pytest.param({(2, 7): 9_000.0, (9, 7): 9_000.0}, [2, 9], id="only two of them"),
        pytest.param({(2, 7): 600.0}, [], id="a bad miss"),
    ],
)
def test_which_windows_are_left_out(site, odd, days_ago):
    assert left_out(logged(site, odd)) == days_ago


@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_a_few_absurd_predictions_are_the_models_own_loss(site, loss):
    s = logged(site, {}, loss, said={(ago, 7): 1e6 for ago in (1, 2, 3)})
    s.tick()
    assert (left_out(s), len(s.workers.launched)) == ([], 1)


def test_an_absurd_prediction_counts_beside_a_large_label_that_was_predicted_well(site):
    s = logged(site, {(1, 8): 2_000.0}, said={(1, 7): 1e6, (1, 8): 2_004.0})
    assert left_out(s) == []


def test_a_dear_mistake_in_a_plugins_cost_matrix_counts(site, tmp_path):
    (tmp_path / "cost.py").write_text("def loss(p, l): return 2.0 + 500.0 * ((l == 1) & (p == 0))")
    labels = {(ago, row): float(row == 7) for ago in range(1, 41) for row in range(60)}
    assert left_out(logged(site, labels, "./cost.py", said=labels | {(2, 7): 0.0})) == []


def test_a_break_in_every_row_still_buys_a_retrain(site):
    s = logged(site, {(ago, row): 1e6 for ago in (1, 2) for row in range(60)})
    s.tick()
    assert (left_out(s), len(s.workers.launched)) == ([], 1)


def test_a_break_in_labels_with_a_long_tail_counts_once_it_recurs(site):
    random = Random(3)
    odd = {(ago, row): 3_000 * random.lognormvariate(0, 1) for ago in (1, 2, 3) for row in range(60)}
    assert left_out(logged(site, odd, "squared")) == []
