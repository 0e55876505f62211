"""Seeded, untidy predictions and labels for every built-in loss, and ways to hand them to each engine."""

import csv
import json
import random
from dataclasses import dataclass
from datetime import timedelta

import pytest

from roigate.domain.records import VersionRecord
from roigate.evidence.json_batches import decode_batch
from roigate.ledger.evidence.table_sums import stored_sums
from roigate.sources.files.record_file import RecordFile
from tests.site import DAY, START

NOW = START + 12 * DAY
FIELDS = {
    "predictions": ["id", "label_id", "time", "version", "prediction", "shadow", "weight", "size"],
    "labels": ["id", "label", "time"],
}
ANIMALS = ["cat", "dog", "o'possum\\"]


def number(draw):
    return round(draw.gauss(40, 25), 3)


def score(draw):
    return round(draw.random(), 2)


def truth(draw):
    return draw.choice(["t", "f", "1", "0", "TRUE", "no", "1.0", "unknown"])


def animal(draw):
    return draw.choice([*ANIMALS, " cat "])


def distribution(draw):
    cat = draw.choice([0.125, 0.5, 0.75])
    return json.dumps({"dog": 0.875 - cat, "cat": cat, "fox": 0.125})


LOSSES = {
    "absolute": ('loss = "absolute"\nrecords.features = ["size"]', number, number),
    "squared": ('loss = "squared"\nwindow = "36h"\nrecords.sample_rate = 0.25', number, number),
    "pinball": ('loss = "pinball"\nloss_options.quantile = 0.9\nwindow = "7h"', number, number),
    "zero-one": ('loss = "zero-one"', animal, lambda draw: draw.choice([*ANIMALS, "?"])),
    "events": (
        'loss = "zero-one"\nlabel_delay = "4d"\nrecords.default_label = "no"',
        lambda draw: draw.choice("01"),
        lambda draw: "yes",
    ),
    "cost-matrix": (
        'loss = "cost-matrix"\nloss_options.threshold = 0.3\n'
        "loss_options.costs = { 1 = { 0 = 40 }, 0 = { 1 = 2.5 } }",
        score,
        truth,
    ),
    "log": ('loss = "log"', score, truth),
    "log-classes": ('loss = "log"', distribution, lambda draw: draw.choice(["cat", "dog", "fox"])),
    "auc": ('loss = "auc"', score, truth),
    "pr-auc": ('loss = "pr-auc"\nloss_options.positive = "cat"', score, animal),
}


@dataclass
class World:
    settings: str
    predictions: list[dict]
    labels: list[dict]


def make_world(loss, seed, rows=150):
    """With shadows, weights, repeats, corrections, shared labels, late labels and rows with no version."""
    settings, said, true = LOSSES[loss]
    draw, predictions, labels = random.Random(f"{loss} {seed}"), [], []
    for id in draw.sample(range(100, 100_000), rows):
        time = START + timedelta(seconds=draw.randrange(10 * 86_400), microseconds=draw.randrange(10**6))
        row = {"id": draw.choice([f"{id}", f"{id}.0", f" {id}"]), "time": time, "prediction": said(draw)}
        row |= {"version": draw.choice(["1", "1.0", "B", "a", None]), "weight": draw.choice([None, 0.1, 7.5])}
        row |= {"size": draw.choice([None, number(draw)])}
        if labels and draw.random() < 0.1:
            row["label_id"] = draw.choice(labels)["id"]
        predictions += [row] * draw.choice([1, 1, 1, 2])
        if draw.random() < 0.3:
            predictions.append(row | {"version": "shadow", "shadow": True, "prediction": said(draw)})
        if draw.random() < 0.1:
            predictions.append(row | {"time": time + timedelta(minutes=5), "prediction": said(draw)})
        if draw.random() < 0.8:
            late = time + draw.choice([0, 1, 3, 19]) * DAY
            labels.append({"id": f"{id}", "label": true(draw), "time": draw.choice([late, late, None])})
            if draw.random() < 0.15:
                labels.append({"id": f"{id}.00", "label": true(draw), "time": late + DAY})
    labels.append({"id": "no prediction's", "label": labels[0]["label"]})
    draw.shuffle(predictions)
    draw.shuffle(labels)
    return World(settings, predictions, labels)


def write_csv(path, kind, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, FIELDS[kind])
        writer.writeheader()
        writer.writerows(rows)
    return path


def declare_versions(app, model):
    records = [VersionRecord("1", START + DAY), VersionRecord("B", START + 4.5 * DAY)]
    app.ingestor.put(model, "versions", records, NOW)


def send_as_json(app, model, world):
    """As the HTTP routes do, in several requests."""
    for kind in ("labels", "predictions"):
        rows = [
            {key: value for key, value in row.items() if value is not None} for row in getattr(world, kind)
        ]
        for row in rows if kind == "predictions" else ():
            size = row.pop("size", None)
            row |= {"features": {"size": size}} if "features" in world.settings else {}
        for some in (rows[:40], rows[40:]):
            body = json.dumps(some, default=lambda time: time.isoformat())
            app.ingestor.put(model, kind, decode_batch(kind, body.encode(), {}), NOW)


def ingest_files(app, model, folder):
    settings, loss = app.config.models[model].records, app.evidence_rules[model].loss
    for kind in FIELDS:
        app.ingestor.load(model, RecordFile(folder / f"{kind}.csv", kind, settings, loss).batches(), NOW)


def evidence_of(app, model):
    """All that the ledger knows from a model's rows, to the last bit."""
    with app.ledger.read() as tx:
        return {
            "sums": stored_sums(tx, model, app.evidence_rules[model], -(2**40)),
            "windows": tx.evidence.windows(model, last=2**40),
            "totals": tx.evidence.totals([model])[model],
            "versions": tx.versions.all(model),
            "samples": tx.evidence.features(model, -(2**40), 2**40),
        }


def assert_alike(found, expected, exact=True):
    """Another engine's logarithm may differ in its last bit."""
    assert expected["windows"] and expected["samples"]
    for part in expected:
        if exact or part in ("versions", "samples"):
            assert found[part] == expected[part], part
    for theirs, ours in zip(found["windows"], expected["windows"], strict=True):
        assert (theirs.index, theirs.served, theirs.rows) == (ours.index, ours.served, ours.rows)
        assert theirs.losses == pytest.approx(ours.losses, rel=1e-13)


def model_text(name, world, **tables):
    keys = "".join(f"tables.{key} = {json.dumps(value)}\n" for key, value in tables.items())
    return f"[models.{name}]\n{world.settings}\n{keys}"
