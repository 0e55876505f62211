"""Large loads are whole or nothing, raw rows expire without a second count, and recomputing goes in steps."""

import pytest

from roigate.domain.calendar import window_of
from roigate.domain.errors import InputError, RoigateError
from roigate.domain.records import Label, LossRecord, Prediction
from roigate.evidence.losses import make_loss
from roigate.ledger.evidence import writer
from roigate.ledger.evidence.ingest import Ingestor
from tests.ledger.evidence.ledgers import DAY, START, Model

ROWS = 6_000


def batches():
    yield "predictions", [Prediction(str(n), START + n % 3 * DAY, "v1", 7.5) for n in range(ROWS)]
    yield "labels", [Label(str(n), 5.0) for n in range(ROWS)]


def test_a_fault_after_staging_began_leaves_nothing(ledger):
    def broken():
        yield from batches()
        raise InputError("line 12001")

    model = Model(ledger)
    with pytest.raises(InputError, match="line 12001"):
        model.ingestor.load(model.name, broken(), START)
    model.ingestor.catch_up(START)
    assert (model.totals, model.read("loading")) == ({}, False)


def test_a_claim_that_fails_leaves_nothing(ledger):
    def taken(tx):
        raise InputError("taken already")

    model = Model(ledger)
    with pytest.raises(InputError, match="taken already"):
        model.ingestor.load(model.name, batches(), START, claim=taken)
    model.ingestor.catch_up(START)
    assert model.totals == {}


def test_a_load_cut_short_is_finished_by_the_next_tick(ledger):
    def interrupt():
        if model.read("loading"):
            raise KeyboardInterrupt

    model = Model(ledger)
    model.put("losses", LossRecord(START - DAY, "v0", 20, 45))
    before = model.totals, model.windows
    with pytest.raises(RoigateError, match="ticks will finish the load"):
        model.ingestor.load(model.name, batches(), START, lambda steps: interrupt)
    assert model.read("loading")
    assert (model.totals, model.windows) == before, "no reader sees half of a load"
    model.ingestor.catch_up(START, seconds=60)
    assert not model.read("loading")
    assert model.totals == {"v0": (20, 20, 45), "v1": (ROWS, ROWS, 2.5 * ROWS)}
    receipts = model.ingestor.load(model.name, batches(), START)
    assert [(each.stored, each.unchanged) for each in receipts.values()] == [(0, ROWS)] * 2


def test_replaying_expired_rows_does_not_count_twice(ledger):
    model = Model(ledger, retention=30 * DAY)
    predictions = [Prediction("a", START, "v1", 7.5), Prediction("a", START + DAY, "v0", 9.0, shadow=True)]
    labels = [Label("a", 5.0), Label("never predicted", 2.0)]
    model.put("predictions", *predictions)
    model.put("labels", *labels)
    windows, totals, later = model.windows, model.totals, START + 40 * DAY
    model.ingestor.catch_up(later, seconds=60)
    assert model.read("unmatched_labels") == 0

    assert model.put("labels", *labels, now=later).stored == 2, "the raw rows are gone"
    assert model.put("predictions", *predictions, now=later).expired == 2
    assert (model.windows, model.totals) == (windows, totals)
    assert totals == {"v1": (1, 1, 2.5), "v0": (1, 1, 4.0)}


def test_old_history_loaded_today_waits_for_its_labels(ledger):
    model, today = Model(ledger, retention=30 * DAY), START + 900 * DAY
    model.put("predictions", Prediction("a", START, "v1", 7.5), now=today)
    model.ingestor.catch_up(today + 20 * DAY, seconds=60)
    model.put("labels", Label("a", 5.0), now=today + 20 * DAY)
    assert model.totals == {"v1": (1, 1, 2.5)}
    model.ingestor.catch_up(today + 40 * DAY, seconds=60)
    assert model.put("predictions", Prediction("b", START - DAY, "v1", 3.0), now=today + 40 * DAY).stored == 1


def loaded(ledger, monkeypatch):
    """Ten rows, each 2.5 off, over three days."""
    monkeypatch.setattr(writer, "PAGE", 2)
    model = Model(ledger)
    model.put("predictions", *(Prediction(str(n), START + n // 4 * DAY, "v1", 7.5) for n in range(10)))
    model.put("labels", *(Label(str(n), 5.0) for n in range(10)))
    return model


def test_records_are_taken_while_a_change_of_loss_is_half_recomputed(ledger, monkeypatch):
    model = loaded(ledger, monkeypatch)
    model.configure(make_loss("squared"), 7 * DAY)
    model.put("labels", Label("0", 4.5), Label("9", 3.5), Label("new", 2.5))
    assert (model.totals, model.windows) == ({}, []), "no reader sees half of it"
    model.configure(make_loss("squared"), 2 * DAY)
    model.put("predictions", Prediction("new", START, "v1", 7.5), Prediction("5", START + 4 * DAY, "v1", 7.0))
    assert model.ingestor.catch_up(START) == {}
    assert model.totals == {"v1": (11, 11, 7 * 2.5**2 + 3**2 + 4**2 + 5**2 + 2**2)}
    model.configure()
    model.ingestor.catch_up(START)
    assert [window.loss for window in model.windows] == [3 * 2.5 + 3 + 5, 3 * 2.5, 2.5 + 4, 2]


def test_a_row_that_does_not_suit_the_new_loss_holds_the_model_until_the_loss_is_put_back(
    ledger, monkeypatch
):
    model = loaded(ledger, monkeypatch)
    model.put("predictions", Prediction("last", START + 2 * DAY, "v1", 0.25))
    before = model.windows
    model.configure(make_loss("zero-one"))
    assert (
        "'last', the stored prediction 0.25 looks like a probability"
        in model.ingestor.catch_up(START)[model.name]
    )
    assert model.windows == []
    model.configure()
    assert (model.ingestor.catch_up(START), model.windows) == ({}, before)


def test_recomputing_stops_when_a_process_with_another_loss_undoes_it(ledger, monkeypatch):
    model = loaded(ledger, monkeypatch)
    model.put("losses", *(LossRecord(START - n * DAY, "v1", 20, 2.5) for n in range(1, 9)))
    rival, posts = model.ingestor, iter([[], [Label("0", 4.5)]])
    model.configure(make_loss("squared"))

    def closed():
        if labels := next(posts):
            rival.put(model.name, "labels", labels, START)

    with pytest.raises(InputError, match="another loss or window"):
        Ingestor(ledger, model.ingestor.rules, closed).recompute(model.name, START)


@pytest.mark.parametrize("start", [START, START - 4_000 * 7 * DAY])
def test_losses_records_and_sampled_features_are_recomputed_in_steps_too(ledger, monkeypatch, start):
    monkeypatch.setattr(writer, "PAGE", 3)
    reported, sampled = Model(ledger), Model(ledger)
    reported.put("losses", *(LossRecord(start + n * DAY, "v1", 20, 2.5 * n) for n in range(15)))
    sampled.put(
        "predictions", *(Prediction(str(n), start + n * DAY, "v1", 7.5, features={"x": n}) for n in range(15))
    )
    for model in (reported, sampled):
        model.configure(window=7 * DAY)
        model.put("labels", Label("9", 5.0))
        assert model.windows == [], "nothing shows until all is done"
        model.ingestor.recompute(model.name, START)
    assert [window.loss for window in reported.windows] == [2.5 * 21, 2.5 * 70, 2.5 * 14]
    week = window_of(start, 7 * DAY)
    assert {row.features["x"]: row.window - week for row in sampled.read("features", -9_999, 99_999)} == {
        n: n // 7 for n in range(15)
    }
