import json

import numpy as np
import pytest
from river import evaluate as river_evaluate
from river import metrics, naive_bayes
from sklearn.metrics import accuracy_score, cohen_kappa_score

from roigate.simulation.learners.catalog import make_learner
from roigate.simulation.learners.ridge import Ridge
from roigate.simulation.strategies.costs import Tariff
from roigate.simulation.strategies.evaluation import Method, evaluate
from roigate.simulation.strategies.prequential import one_by_one
from roigate.simulation.strategies.schedules import Trigger, make_schedule
from roigate_policies.costs import Rates
from tests.simulation.streams import drifting, trainer, write

TARIFF = Tariff(rates=Rates(usd_per_ram_hour=3), row_hours=0.5)


@pytest.mark.parametrize(
    ("name", "weight"),
    [
        ("cumulative", lambda age: age * 0 + 1),
        ("sliding", lambda age: age < 130),
        ("fading", lambda age: 0.98**age),
    ],
)
def test_prequential_measures_are_scikit_learns_under_the_methods_weights(name, weight):
    training, trigger = trainer(drifting(classify=True), "batch"), Trigger(20, delay_rows=15)
    said = one_by_one(training, make_schedule(training, trigger)).serving.argmax(axis=1)
    true = training.stream.y[65:].argmax(axis=1)
    curve = evaluate(training, trigger, Method(name=name, every=100, size=130, fading=0.98), TARIFF)
    assert [point.row for point in curve.points] == [165, 265, 365, 465, 565, 600]
    for point in curve.points:
        seen = point.row - 65
        pair, weights = (true[:seen], said[:seen]), weight(np.arange(seen)[::-1])
        assert point.measures.accuracy == pytest.approx(accuracy_score(*pair, sample_weight=weights))
        assert point.measures.kappa == pytest.approx(cohen_kappa_score(*pair, sample_weight=weights))
    assert 0 < curve.points[0].ram_hours < curve.points[-1].ram_hours < curve.ram_hours


def test_delayed_labels_give_what_rivers_progressive_validation_does():
    stream, reference = drifting(300, classify=True), naive_bayes.GaussianNB()
    rows = [(dict(enumerate(x)), y) for x, y in zip(stream.x, stream.y.argmax(axis=1).tolist(), strict=True)]
    # river scores a row when its label comes, and its delay of 1 is a label before the next row.
    steps = river_evaluate.iter_progressive_val_score(
        rows, reference, metrics.Accuracy(), delay=21, yield_predictions=True
    )
    said = [step["Prediction"] for step in steps]
    expected = np.mean([label == y for label, (_, y) in zip(said[::-1][:230], rows[::-1], strict=False)])
    training = trainer(stream, "incremental", make_learner("naive-bayes", classes=True))
    method = Method(name="cumulative", every=500, size=1, fading=1)
    assert evaluate(training, Trigger(1, delay_rows=20), method, TARIFF).overall.accuracy == pytest.approx(
        expected
    )


def test_a_holdout_is_tested_on_and_never_learnt_from():
    stream = drifting(250)
    method = Method(name="holdout", every=100, size=30, fading=1)
    curve = evaluate(trainer(stream, "nonincremental", buffer_rows=90), Trigger(35), method, TARIFF)
    # The update on the very last training row has nothing left to serve, so the one before it is tested.
    earlier = [*range(65, 120), *range(150, 185)]
    model = Ridge().fit(stream.x[earlier], stream.y[earlier])
    assert [point.row for point in curve.points] == [150, 250]
    assert curve.points[1].measures.mae == pytest.approx(
        abs(model.predict(stream.x[220:]) - stream.y[220:]).mean()
    )


def test_the_command(roigate, tmp_path):
    write(tmp_path / "rows.csv", drifting(classify=True))
    command = ["evaluate", "--data", "rows.csv", "--target", "y", "--interval", "20", "--method", "fading"]
    report = json.loads(roigate(*command, "--json").stdout)
    assert len(report["points"]) == 20
    assert report["mean_loss"] == pytest.approx(1 - report["accuracy"])
    assert f"{report['kappa']:.4g}" in roigate(*command).stdout.splitlines()[-1]
    assert "lower --size" in roigate(*command, "--method", "holdout", "--size", 90, status=2).stderr
