"""Rows give the same sums as records or as a table, and however their segments are cut, merged or dropped."""

import csv
import random

import pytest

from roigate.domain.errors import InputError
from roigate.domain.records import Label, Prediction
from roigate.domain.settings.records import RecordSettings
from roigate.evidence.losses import make_loss
from roigate.ledger.evidence import ingest
from roigate.ledger.evidence.rows import compaction, delivery, packing, summing
from roigate.ledger.evidence.rows.segments import Segments
from roigate.ledger.evidence.streams import stream_of
from roigate.sources.files import record_file
from tests.ledger.evidence.ledgers import DAY, START, Model


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """A few hundred rows then take every path that millions do."""
    monkeypatch.setattr(record_file, "MAX_RECORDS", 50)
    monkeypatch.setattr(compaction, "MAX_SMALL_SEGMENTS", 3)
    for module in (packing, compaction):
        monkeypatch.setattr(module, "SEGMENT_ROWS", 60)
    for module in (delivery, summing):
        monkeypatch.setattr(module, "SLICE_ROWS", 200)


def history(classes):
    """Shuffled, with shadows, weights, shared labels, repeats, corrections, features and unknown labels."""
    draw = random.Random(3)
    predictions, labels = [], [Label("stray", classes[0])]
    for n in range(240):
        time, value = START + n * DAY / 40, draw.choice(classes)
        shared = f"shared {n % 7}" if n % 5 == 0 else None
        weight = draw.choice([1.0, 0.3])
        predictions.append(Prediction(f"p{n}", time, "v2", value, False, weight, {"x": n / 4}, shared))
        if n % 3 == 0:
            predictions.append(Prediction(f"p{n}", time, "v1", draw.choice(classes), True, 1.0, {"x": 2.0}))
        labels.append(Label(shared or f"p{n}", classes[0] if shared else draw.choice([*classes, "?"])))
        if n % 11 == 0:
            labels.append(Label(f"p{n}", draw.choice(classes), time + DAY))
    predictions += predictions[:9]
    return draw.sample(predictions, len(predictions)), draw.sample(labels, len(labels))


def load(model, path, kind, records, skip_bad_rows=False):
    with path.open("w", newline="") as file:
        names = type(records[0]).__struct_fields__
        rows = [[getattr(each, name) for name in names] for each in records]
        cells = [[cell["x"] if isinstance(cell, dict) else cell for cell in row] for row in rows]
        csv.writer(file).writerows([["x" if name == "features" else name for name in names], *cells])
    loss = model.ingestor.rules[model.name].loss
    source = record_file.RecordFile(path, kind, RecordSettings(features=("x",)), loss, skip_bad_rows)
    return model.ingestor.load(model.name, source.batches(), START)[kind]


def stored_rows(model, kind):
    with model.ledger.read() as tx:
        return [each.rows for each in Segments(tx.connection, stream_of(tx.connection, model.name)).all(kind)]


@pytest.mark.parametrize(
    ("loss", "classes"), [("squared", [0.1, 7.25, -3e9]), ("zero-one", ["cat", "dog", 3.0])]
)
def test_files_and_small_batches_give_the_same_sums(ledger, tmp_path, loss, classes):
    by_file, by_batch = Model(ledger, loss=make_loss(loss)), Model(ledger, loss=make_loss(loss))
    predictions, labels = history(classes)
    unknown = sum(each.label == "?" for each in labels)
    assert load(by_file, tmp_path / "l.csv", "labels", labels).unknown == unknown
    receipt = load(by_file, tmp_path / "p.csv", "predictions", predictions)
    assert (receipt.stored, receipt.unchanged) == (320, 9)
    for start in range(0, 400, 80):
        by_batch.put("labels", *labels[start : start + 80], defer=True)
        by_batch.put("predictions", *predictions[start : start + 80], defer=start != 160)
    by_batch.ingestor.recompute(by_batch.name, START)
    assert len(by_file.windows) == 6
    assert (by_file.windows, by_file.totals) == (by_batch.windows, by_batch.totals)
    assert [each[0] for each in by_file.totals.values()] == [80, 240]
    sample = by_file.read("features", 0, 2**40)
    assert (len(sample), sample) == (240, by_batch.read("features", 0, 2**40))
    assert by_file.read("unmatched_labels") == by_batch.read("unmatched_labels") == 1


def test_a_growing_file_is_not_stored_twice_and_its_rows_expire(ledger, tmp_path, monkeypatch):
    model = Model(ledger, retention=30 * DAY)
    predictions = [
        Prediction(str(n), START + n // 50 * DAY, "v1", 7.5, features={"x": 2}) for n in range(200)
    ]
    load(model, tmp_path / "p.csv", "predictions", predictions[:120])
    assert load(model, tmp_path / "p.csv", "predictions", predictions).stored == 80
    assert sum(stored_rows(model, "predictions")) == 200
    load(model, tmp_path / "l.csv", "labels", [Label(str(n), 5.0) for n in range(210)])
    monkeypatch.setattr(ingest, "MAX_ROWS_UNDER_LOCK", 10)
    assert model.put("labels", Label("0", 4.5), Label("199", 5.0)).replaced == 1
    model.put("predictions", Prediction("late", START + 3 * DAY, "v1", 7.5), now=START + 20 * DAY)
    model.ingestor.catch_up(START + 40 * DAY, seconds=60)
    assert [sum(stored_rows(model, kind)) for kind in ("predictions", "labels")] == [51, 50]
    model.put("labels", Label("late", 3.5), Label("1", 9.0), now=START + 40 * DAY)
    assert model.totals == {"v1": (201, 201, 199 * 2.5 + 3 + 4)}


def test_a_large_file_has_the_checks_of_a_small_one(ledger, tmp_path):
    model = Model(ledger, loss=make_loss("log"))
    good = [Prediction(str(n), START, "v1", 0.25, features={"x": 2}) for n in range(60)]
    several = Prediction("many", START, "v1", "[0.2, 0.8]", features={"x": 2})
    bad = [
        Prediction("x" * 300, START, "v1", 0.25),
        Prediction("a", START, "v1", 1.5),
        Prediction("b", START, "v1", "high"),
        Prediction("c", START, "v1", 0.25, weight=-2),
        Prediction("d", START, None, 0.25, shadow=True),
    ]
    with pytest.raises(InputError, match=r"line 62: id(.|\n)*line 66: a shadow must name its version"):
        load(model, tmp_path / "p.csv", "predictions", good + bad)
    with pytest.raises(InputError, match="'7' appears more than once"):
        load(model, tmp_path / "p.csv", "predictions", [*good, Prediction("7", START, "v1", 0.5)])
    assert stored_rows(model, "predictions") == []
    assert load(model, tmp_path / "p.csv", "predictions", [*good, several, *bad], True).stored == 61
