"""The join of predictions to labels, on both databases."""

from collections import defaultdict
from datetime import timedelta
from fractions import Fraction

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from roigate.domain.calendar import window_of
from roigate.domain.errors import InputError
from roigate.domain.records import Label, LossRecord, Prediction
from roigate.evidence.losses import make_loss
from roigate.ledger.evidence.reader import is_thin
from tests.ledger.evidence.ledgers import DAY, START, Model

HOUR = timedelta(hours=1)
numbers = st.one_of(st.floats(-50, 50), st.sampled_from([0.1, 1e15, -3e-9]))


@st.composite
def histories(draw):
    """Records with shadows, weights and timed corrections, and a delivery of them in any order."""
    predictions, labels = [], []
    for id in draw(st.sets(st.sampled_from(["7", "007", "7.5", "a", "b", "c", "d", "é"]), min_size=1)):
        ids = st.sampled_from(["7", "7.0"] if id == "7" else [id])
        versions = draw(st.lists(st.sampled_from(["v1", "v2", "v3"]), unique=True))
        for place, version in enumerate(versions):
            # A correction follows within hours, which may be past midnight.
            first = draw(st.integers(0, 60))
            for hours in draw(st.sets(st.integers(first, first + 11), min_size=1, max_size=2)):
                weight = draw(st.sampled_from([1.0, 0.3, 2.5]))
                predictions.append(
                    Prediction(draw(ids), START + hours * HOUR, version, draw(numbers), place > 0, weight)
                )
        for hours in draw(st.sets(st.one_of(st.none(), st.integers(0, 99)), max_size=3)):
            labels.append(Label(draw(ids), draw(numbers), None if hours is None else START + hours * HOUR))
    records = predictions + labels
    repeats = draw(st.lists(st.sampled_from(records), max_size=10)) if records else []
    batches = []
    for record in draw(st.permutations(records + repeats)):
        if not batches or type(batches[-1][0]) is not type(record) or draw(st.booleans()):
            batches.append([])
        batches[-1].append(record)
    return predictions, labels, batches


def recount(predictions, labels):
    """Totals by version, and the traffic and scaled loss of each day that one version served."""
    predictions, labels = (
        [replace(each, id=each.id.removesuffix(".0")) for each in records]
        for records in (predictions, labels)
    )
    truth = {label.id: label.label for label in sorted(labels, key=lambda each: each.time or START - DAY)}
    latest = {(each.id, each.version): each for each in sorted(predictions, key=lambda each: each.time)}
    by_version, by_day = defaultdict(list), defaultdict(list)
    for each in latest.values():
        loss = Fraction(each.weight * abs(each.prediction - truth[each.id])) if each.id in truth else None
        by_version[each.version].append(loss)
        if not each.shadow:
            by_day[window_of(each.time, DAY)].append((each, loss))
    totals = {}
    for version, losses in by_version.items():
        known = [loss for loss in losses if loss is not None]
        totals[version] = (len(losses), len(known), float(sum(known)) if known else None)
    days = {}
    for day, rows in by_day.items():
        known = [(each.weight, loss) for each, loss in rows if loss is not None]
        if known and len({each.version for each, _ in rows}) == 1:
            scale = sum(each.weight for each, _ in rows) / sum(weight for weight, _ in known)
            days[day] = (len(rows), len(known), float(sum(loss for _, loss in known)) * scale)
    return totals, days, len(truth.keys() - {id for id, _ in latest})


@given(histories())
@settings(max_examples=8, phases=[Phase.generate])
def test_any_order_repetition_or_batching_gives_the_sums_of_a_plain_recount(ledger, history):
    predictions, labels, batches = history
    shuffled, plain = Model(ledger), Model(ledger)
    for number, batch in enumerate(batches):
        kind = "labels" if isinstance(batch[0], Label) else "predictions"
        shuffled.put(kind, *batch, defer=number % 4 != 3)
    shuffled.ingestor.recompute(shuffled.name, START)
    plain.put("predictions", *predictions, defer=True)
    plain.put("labels", *labels)
    totals, days, unmatched = recount(predictions, labels)
    assert shuffled.totals == totals
    assert shuffled.read("unmatched_labels") == unmatched
    assert shuffled.windows == plain.windows
    windows = {each.index: (each.rows, each.labelled, each.loss) for each in shuffled.windows}
    for day, expected in days.items():
        assert windows[day] == pytest.approx(expected, rel=1e-12)


def served(*values, version="v2", time=START, **more):
    return [Prediction(f"id{at}", time, version, value, **more) for at, value in enumerate(values)]


def labelled(*values, time=None):
    return [Label(f"id{at}", value, time) for at, value in enumerate(values)]


def test_labels_delivered_twice_count_once(ledger):
    model = Model(ledger)
    model.put("predictions", *served(12.0, 20.0))
    assert model.put("labels", *labelled(10.0, 25.0)).stored == 2
    assert model.put("labels", *labelled(10.0, 25.0)).unchanged == 2
    assert model.totals == {"v2": (2, 2, 7.0)}


def test_partial_labels_and_sampled_logs_are_scaled_to_the_whole_traffic(ledger):
    model = Model(ledger, sample_rate=0.1)
    model.put("predictions", *served(12.0, 20.0, 5.0, 5.0))
    assert model.windows == []
    model.put("labels", *labelled(10.0, 25.0))
    (window,) = model.windows
    assert (window.rows, window.labelled, window.loss, window.coverage) == (40, 2, 140, 0.05)
    assert is_thin(window)


def test_versions_are_compared_on_the_rows_that_both_answered(ledger):
    model = Model(ledger)
    model.put("predictions", *served(12.0, 14.0, 90.0, 70.0), *served(13.0, 16.0, version="v1", shadow=True))
    model.put("labels", *labelled(10.0, 10.0, 10.0, 10.0))
    (window,) = model.windows
    # v1 met only the easy rows, and was worse on them by 1.5 a row.
    assert window.losses == {"v2": 146, "v1": 146 + 4 * 1.5}


def test_versions_that_shared_no_row_are_not_compared(ledger):
    model = Model(ledger)
    model.put("predictions", *served(12.0, 14.0), Prediction("other", START, "v1", 11.0))
    model.put("labels", *labelled(10.0, 10.0), Label("other", 10.0))
    (window,) = model.windows
    assert (window.served, window.rows, window.losses) == ("v2", 3, {"v2": 9})


def test_a_window_that_two_versions_served_counts_the_labels_of_both(ledger):
    model = Model(ledger)
    model.put("predictions", *served(12.0, 14.0, 9.0), Prediction("early", START, "v1", 11.0))
    model.put("labels", *labelled(10.0, 10.0), Label("early", 10.0))
    assert [(each.labelled, each.coverage, is_thin(each)) for each in model.windows] == [(2, 0.75, True)]
    model.put("labels", *labelled(10.0, 10.0, 10.0))
    assert [(each.labelled, each.coverage, is_thin(each)) for each in model.windows] == [(3, 1, False)]


def test_losses_of_no_rows_are_no_evidence(ledger):
    model = Model(ledger)
    model.put("losses", LossRecord(START, "v2", 40, 6), LossRecord(START + DAY, "v2", 50, 7))
    model.put("losses", LossRecord(START, "v1", 0, 0, shadow=True), LossRecord(START + DAY, "v2", 0, 0))
    assert [each.losses for each in model.windows] == [{"v2": 6}]
    assert model.totals == {"v2": (40, 40, 6)}
    with ledger.read() as tx:
        assert [each.name for each in tx.versions.all(model.name)] == ["v2"]
    with pytest.raises(ValueError, match="rows is 0"):
        LossRecord(START, "v2", 0, 3)


def test_an_unmarked_shadow_does_not_double_the_traffic(ledger):
    model = Model(ledger)
    model.put("predictions", *served(12.0, 14.0), *served(13.0, 17.0, version="v3"))
    model.put("labels", *labelled(10.0, 10.0))
    assert [(each.rows, each.losses) for each in model.windows] == [(2, {"v2": 6, "v3": 10})]


def test_a_correction_leaves_no_trace_of_a_huge_mistake(ledger):
    model = Model(ledger)
    model.put("predictions", *served(0.5, 0.25))
    model.put("labels", *labelled(1e80, 0.125))
    model.put("labels", *labelled(0.75))
    assert model.windows[0].loss == 0.375


def test_replaying_the_first_delivery_does_not_undo_a_timed_correction(ledger):
    model = Model(ledger)
    model.put("predictions", *served(12.0))
    for labels in labelled(10.0), labelled(5.0, time=START + DAY), labelled(10.0), labelled(3.0, time=START):
        model.put("labels", *labels)
    assert model.totals == {"v2": (1, 1, 7.0)}


def test_classes_have_one_spelling_and_ids_are_text(ledger):
    model = Model(ledger, loss=make_loss("zero-one"))
    model.put("predictions", *served("1", 1.0, True, "cat", "2"), Prediction("007", START, "v2", 3.0))
    model.put("labels", *labelled(1, "1.0", "1", "cat", "dog"), Label("7", 4.0))
    assert model.totals == {"v2": (6, 5, 1.0)}


def test_a_batch_with_a_bad_record_changes_nothing(ledger):
    model = Model(ledger)
    with pytest.raises(InputError, match="record 2: prediction nan is not a finite number"):
        model.put("predictions", *served(2.0, "NaN"))
    assert model.totals == {}


def test_summed_losses_are_replaced_added_within_a_window_and_paired_by_time(ledger):
    model = Model(ledger)
    model.put("losses", LossRecord(START, "v2", 100, 999), LossRecord(START + HOUR, "v2", 300, 900))
    model.put("losses", LossRecord(START, "v2", 100, 50), LossRecord(START, "v1", 20, 15, shadow=True))
    (window,) = model.windows
    assert (window.rows, window.losses) == (400, {"v2": 950, "v1": 950 + 400 * (0.75 - 0.5)})
    assert model.totals == {"v2": (400, 400, 950), "v1": (20, 20, 15)}


def test_rows_and_summed_losses_of_one_window_are_not_added(ledger):
    model = Model(ledger)
    model.put("predictions", *served(12.0, 14.0))
    model.put("losses", LossRecord(START, "v2", 2, 6))
    assert model.totals == {"v2": (2, 2, 6)}
    model.put("labels", *labelled(10.0, 10.0))
    assert (model.totals, model.windows[0].loss) == ({"v2": (2, 2, 6)}, 6)


def test_a_new_loss_or_window_recomputes_the_sums(ledger):
    model = Model(ledger)
    model.put("predictions", *served(12.0), Prediction("late", START + DAY, "v2", 7.0, features={"x": 2.0}))
    model.put("labels", *labelled(10.0), Label("late", 10.0))
    model.put("losses", LossRecord(START + 8 * DAY, "v2", 5, 40))
    before = model.windows
    model.configure(make_loss("squared"), 7 * DAY)
    assert model.ingestor.catch_up(START) == {}
    assert [(each.rows, each.loss) for each in model.windows] == [(2, 13), (5, 40)]
    week = window_of(START, 7 * DAY)
    assert [row.features for row in model.read("features", week, week)] == [{"x": 2.0}]
    model.configure(make_loss("log"))
    assert "is not a probability" in model.ingestor.catch_up(START)[model.name]
    model.configure()
    model.ingestor.catch_up(START)
    assert model.windows == before


def test_the_sample_of_features_is_bounded_and_the_same_in_any_order(ledger):
    records = [Prediction(str(n), START, "v2", 2.0, features={"x": n / 2}) for n in range(900)]
    samples = []
    for order in records, records[::-1]:
        model = Model(ledger)
        for start in range(0, 900, 300):
            model.put("predictions", *order[start : start + 300])
        model.put("labels", *(Label(str(n), n) for n in range(900)))
        samples.append(model.read("features", 0, 2**40))
    assert samples[0] == samples[1]
    assert len(samples[0]) == 256
    assert all(row.label == 2 * row.features["x"] for row in samples[0])
