"""What a delivery may hold: collisions, reused ids, classes, shared labels, missing versions or labels."""

from datetime import timedelta

import pytest

from roigate.domain.errors import InputError
from roigate.domain.records import Label, LossRecord, Prediction, VersionRecord
from roigate.domain.settings.loss import LossOptions
from roigate.evidence.losses import make_loss
from roigate.ledger.database import SqlLedger
from roigate.plugins.losses import load_loss
from tests.ledger.evidence.ledgers import DAY, START, Model

MINUTE = timedelta(minutes=1)


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    """None of this depends on the database."""
    with SqlLedger(f"sqlite:///{tmp_path_factory.mktemp('ledger')}/roigate.db") as opened:
        yield opened


def shops(day, version="v1", count=3):
    return [Prediction(f"shop{n}", START + day * DAY, version, 10.0 + day) for n in range(count)]


@pytest.mark.parametrize(
    ("kind", "records"),
    [
        ("predictions", [Prediction("a", START, "v1", 2.0), Prediction("a", START, "v1", 3.0)]),
        ("predictions", [Prediction("a", START, "v1", 2.0), Prediction("a", START, "v1", 2.0, shadow=True)]),
        ("labels", [Label("a", 2.0), Label("b", 2.0), Label("a", 3.0)]),
        ("labels", [Label("a", 2.0, START), Label("a", 3.0, START)]),
        ("losses", [LossRecord(START, "v1", 20, 4), LossRecord(START, "v1", 30, 5)]),
        ("versions", [VersionRecord("v1", START), VersionRecord("v2", START)]),
    ],
)
def test_different_rows_that_collide_are_refused_and_repeats_are_counted(ledger, kind, records):
    model = Model(ledger)
    with pytest.raises(InputError, match="appears more than once"):
        model.put(kind, *records)
    receipt = model.put(kind, records[0], records[0], defer=True)
    assert (receipt.stored, receipt.unchanged) == (1, 1)


def test_ids_that_come_day_after_day_are_refused_however_they_are_delivered(ledger):
    model = Model(ledger)
    with pytest.raises(InputError, match=r"'shop0' is reused, and so are 2 more.*label_id"):
        model.put("predictions", *shops(0), *shops(1))
    model.put("predictions", *shops(1))
    for other in shops(0), shops(2), shops(2, "v2"):
        with pytest.raises(InputError, match="is reused"):
            model.put("predictions", *other)
    assert model.put("predictions", *shops(2, count=1), defer=True).replaced == 1, "one may be a correction"
    with pytest.raises(InputError, match="is reused"):
        model.put("predictions", *shops(3, count=1))


def test_real_corrections_count_and_are_reported(ledger):
    model = Model(ledger)
    retried = Prediction("shop0", START + MINUTE, "v1", 14.0)
    assert model.put("predictions", *shops(0), retried, defer=True).counts() == {
        "received": 4,
        "stored": 3,
        "unchanged": 1,
        "expired": 0,
    }
    labels = [Label("shop0", 5.0), Label("shop0", 7.0, START), Label("shop1", 7.0), Label("shop2", 7.0)]
    model.put("labels", *labels, defer=True)
    assert model.put("predictions", Prediction("shop1", START, "v1", 12.0), defer=True).replaced == 1
    model.put("predictions", Prediction("shop2", START + 2 * DAY, "v1", 9.5))
    assert [(window.rows, window.loss) for window in model.windows] == [(2, 7 + 5), (1, 2.5)]


def classified(ledger, predictions, labels, loss="zero-one", **options):
    model = Model(ledger, loss=make_loss(loss, **options))
    records = [Prediction(str(n), START, "v1", each) for n, each in enumerate(predictions)]
    model.put("predictions", *records, defer=True)
    model.put("labels", *(Label(str(n), each) for n, each in enumerate(labels)))
    return model.totals["v1"][1:]


@pytest.mark.parametrize(
    ("predictions", "labels", "options", "labelled_and_loss"),
    [
        ([1, 0, 1, 0, "[1]"], ["t", "F", "No", "yes", "Y"], {}, (5, 2)),
        ([1, 0, 1], ["t", "f", "oops"], {}, (3, 1)),
        (["T", "Y", "A"], ["Y", "Y", "B"], {}, (3, 2)),
        ([1, 0, 1, 0, 1, 0], [0, "?", "None", "", None, "unknown"], {}, (1, 1)),
        ([0, 1, 1] * 10, [0, 1, -1] * 10, {"classes": [-1, 0, 1]}, (30, 10)),
        (["none", "mild", "mild"], ["none", "none", "unknown"], {}, (2, 1)),
        ([0.9, 0.2, 0.7], ["t", "t", "pending"], {"threshold": 0.5}, (2, 1)),
        ([0.9, 0.7], ["a", "b"], {"threshold": 0.5, "positive": "c", "classes": ["a", "b", "c"]}, (2, 2)),
    ],
)
def test_spellings_of_true_false_and_unknown(ledger, predictions, labels, options, labelled_and_loss):
    assert classified(ledger, predictions, labels, **options) == labelled_and_loss


@pytest.mark.parametrize(
    ("predictions", "labels", "options"),
    [
        ([1, 0], ["spam", "ham"], {}),
        (["Cat", "dog"], ["cat", "dog"], {}),
        (["spam", "ham"] * 2, ["junk", "ok"] * 2, {}),
        ([1, 0, 2], ["yes", "no", "maybe"], {}),
        ([1, 0], [1, -1], {}),
        ([1, 0] * 10, [1, 2] * 10, {}),
        ([0, 1, 2] * 10, [1, 2, 3] * 10, {}),
        ([0, 1, 1] * 10, [0, 1, -1] * 10, {}),
        (["[0.2, 0.8]"], ["cat"], {}),
        ([0.9, 0.2], [1, 0], {"threshold": 0.5, "positive": "fraud"}),
        ([0.9], ["Fraud"], {"loss": "auc", "positive": "fraud"}),
        ([0.9, 0.2], ["spam", "ham"], {"loss": "log"}),
        ([{"cat": 0.6, "dog": 0.4}], [1], {"loss": "log"}),
    ],
)
def test_classes_that_cannot_match_are_refused(ledger, predictions, labels, options):
    with pytest.raises(InputError, match="classes"):
        classified(ledger, predictions, labels, **options)


def test_a_word_for_unknown_becomes_a_class_once_it_is_predicted(ledger):
    model = Model(ledger, loss=make_loss("zero-one"))
    model.put("predictions", Prediction("a", START, "v1", "mild"), defer=True)
    model.put("labels", Label("a", "none"))
    assert model.windows == []
    model.put("predictions", Prediction("b", START + 5 * DAY, "v1", "none"))
    assert [window.loss for window in model.windows] == [1]


@pytest.mark.parametrize("versions_first", [True, False])
def test_a_missing_version_is_the_one_that_served(ledger, versions_first):
    model = Model(ledger)
    versions = [VersionRecord("v1", START + DAY), VersionRecord("v2", START + 3 * DAY)]
    model.put("versions", *versions[: 2 * versions_first])
    model.put("predictions", *(Prediction(str(n), START + n * DAY, None, 10.0 + n) for n in range(5)))
    model.put("labels", *(Label(str(n), 7.5) for n in range(5)), defer=True)
    model.put("versions", *versions)
    assert model.totals == {"v1": (2, 2, 3.5 + 4.5), "v2": (2, 2, 5.5 + 6.5)}
    assert model.read("unversioned") == 1
    model.put("versions", VersionRecord("v0", START - DAY), VersionRecord("v1", START + 4 * DAY))
    assert model.totals == {"v0": (1, 1, 2.5), "v1": (3, 3, 3.5 + 4.5 + 6.5), "v2": (1, 1, 5.5)}
    assert model.read("unversioned") == 0


def test_forecasts_of_several_horizons_share_a_label_and_their_shadows_find_it(ledger):
    model = Model(ledger)
    forecasts = [
        Prediction(f"{made}>{target}", START + made * DAY, "v1", 20.0 + made, label_id=f"day {target}")
        for made in range(3)
        for target in range(made + 1, made + 4)
    ]
    model.put("labels", Label("day 2", 10.0, START + 2 * DAY), defer=True)
    model.put("predictions", *forecasts, defer=True)
    model.put("predictions", Prediction("1>3", START + DAY, "v0", 9.0, shadow=True), defer=True)
    model.put("labels", Label("day 3", 15.0, START + 3 * DAY))
    assert model.totals == {"v1": (9, 5, 10 + 11 + 5 + 6 + 7), "v0": (1, 1, 6)}
    assert model.read("unmatched_labels") == 0


def test_the_default_label_stands_in_once_labels_are_due_until_a_real_one_comes(ledger):
    model = Model(ledger, default_label=0.0, label_delay=3 * DAY)
    model.put("predictions", *shops(0), Prediction("later", START + DAY, "v1", 4.0), defer=True)
    model.put("labels", Label("shop0", 8.0), now=START + 3 * DAY)
    assert model.windows == [], "its one event must not be scaled to all of its rows"
    model.ingestor.catch_up(START + 4 * DAY)
    assert [(window.labelled, window.loss) for window in model.windows] == [(3, 2 + 10 + 10)]
    model.put("labels", Label("shop1", 7.0), now=START + 9 * DAY)
    assert [window.loss for window in model.windows] == [2 + 3 + 10, 4]


def test_a_default_label_that_is_not_a_predicted_class_is_refused(ledger):
    model = Model(ledger, loss=make_loss("zero-one"), default_label=0.0)
    with pytest.raises(InputError, match="the classes 'fraud', 'ok' and the labels 0"):
        model.put("predictions", Prediction("a", START, "v1", "ok"), Prediction("b", START, "v1", "fraud"))


def test_a_late_label_ranks_its_whole_window_again(ledger):
    model = Model(ledger, loss=make_loss("auc"))
    scores = {"a": 0.9, "b": 0.6, "c": 0.4, "d": 0.1}
    model.put(
        "predictions", *(Prediction(id, START, "v1", score) for id, score in scores.items()), defer=True
    )
    model.put("labels", Label("a", 1.0), Label("b", 0.0), Label("d", 0.0))
    assert model.totals == {"v1": (4, 3, 0)}
    model.put("labels", Label("c", "t"))
    assert model.totals == {"v1": (4, 4, 4 * (1 - 0.75))}


@pytest.mark.parametrize(
    "body",
    ["abs(p - y) / len(p)", "abs(p - y) - abs(p - y).mean()", "abs(p - y).cumsum()", "p.argsort() * y"],
)
def test_a_plugin_that_depends_on_its_batch_is_refused(tmp_path, body):
    (tmp_path / "mine.py").write_text(f"def loss(p, y):\n    return {body}")
    with pytest.raises(InputError, match="another batch of rows"):
        load_loss("./mine.py", LossOptions(), tmp_path)


def test_a_plugin_that_fails_on_a_pair_refuses_the_delivery(ledger, tmp_path):
    (tmp_path / "ratio.py").write_text("def loss(p, y):\n    assert y.all()\n    return abs(p / y)")
    model = Model(ledger, loss=load_loss("./ratio.py", LossOptions(), tmp_path))
    model.put("predictions", *shops(0))
    with pytest.raises(InputError, match="raised AssertionError"):
        model.put("labels", Label("shop0", 4.0), Label("shop1", 0.0), defer=True)
    model.put("labels", Label("shop2", 4.0), Label("shop0", "None"))
    assert (model.totals, model.read("unmatched_labels")) == ({"v1": (3, 1, 2.5)}, 0)
