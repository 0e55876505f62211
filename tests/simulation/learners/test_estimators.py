import sys

import numpy as np
import pytest
from river.naive_bayes import GaussianNB
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from roigate.domain.errors import InputError
from roigate.simulation.learners.catalog import NAMES, make_learner
from tests.simulation.streams import drifting


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("classes", [True, False])
def test_every_short_name_learns(name, classes):
    if name == "naive-bayes" and not classes:
        with pytest.raises(InputError, match="--loss zero-one"):
            make_learner(name, classes=False)
        return
    stream = drifting(500, "none", classify=classes)
    model = make_learner(name, classes=classes).fit(stream.x[:400], stream.y[:400])
    # Guessing loses 0.5 on classes, and 0.8 on numbers.
    assert stream.target.losses(model.predict(stream.x[400:]), 400).mean() < 0.3


def test_presets():
    assert make_learner("random-forest", classes=False).buffer_rows == 4096
    assert make_learner("hoeffding-adaptive-tree", classes=True).build().leaf_prediction == "nb"


def test_an_import_path_takes_parameters_and_is_scaled_by_its_training_rows_alone():
    stream = drifting(200, "covariate", 5.0)
    x, y = stream.x, stream.y
    learner = make_learner("sklearn.linear_model.Lasso:alpha=0.2,fit_intercept=false", classes=False)
    reference = make_pipeline(StandardScaler(), Lasso(0.2, fit_intercept=False)).fit(x[:80], y[:80])
    assert learner.fit(x[:80], y[:80]).predict(x)[:, 0] == pytest.approx(reference.predict(x))


def test_a_river_estimator_is_updated_as_river_would():
    stream, reference = drifting(120, classify=True), GaussianNB()
    x, y, learner = stream.x, stream.y, make_learner("naive-bayes", classes=True)
    for row, label in zip(x, y.argmax(axis=1), strict=True):
        reference.learn_one(dict(enumerate(row)), label)
    model = learner.update(learner.update(None, x[:40], y[:40]), x[40:], y[40:])
    expected = [reference.predict_proba_one(dict(enumerate(row)))[1] for row in x]
    assert model.predict(x)[:, 1] == pytest.approx(expected, abs=1e-4)


def test_a_refreshed_model_stays_as_it_is_while_the_summary_learns_on():
    stream, learner = drifting(200), make_learner("sklearn.linear_model.SGDRegressor", classes=False)
    summary = learner.summarise(None, stream.x[:50], stream.y[:50])
    model = learner.refresh(summary, summary)
    before = model.predict(stream.x)
    assert (learner.summarise(summary, stream.x[50:], stream.y[50:]).predict(stream.x) != before).all()
    assert (model.predict(stream.x) == before).all()


def test_buffers_that_lack_a_class():
    learner, x = make_learner("sklearn.svm.LinearSVC", classes=True), np.arange(6.0)[:, None]
    assert learner.fit(x, np.eye(3)[[2] * 6]).predict(x).argmax(axis=1).tolist() == [2] * 6
    assert learner.fit(x, np.eye(3)[[2, 2, 2, 1, 1, 1]]).predict(x).argmax(axis=1).tolist() == [
        2,
        2,
        2,
        1,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("forest", "Use one of ridge, pls"),
        ("pls:depth=2", "Its parameters are forgetting, scale, residual, latent"),
        ("ridge:alpha=-2", "alpha"),
        ("ridge:alpha", "KEY=VALUE"),
        ("sklearn.linear_model.Nothing", "cannot be imported"),
        ("sklearn.preprocessing.StandardScaler", "not the class of"),
        ("random-forest:trees=3", "trees"),
        ("sklearn.svm.SVC", "predicts classes"),
    ],
)
def test_a_bad_name_says_what_is_wrong(name, message):
    with pytest.raises(InputError, match=message):
        make_learner(name, classes=False)


@pytest.mark.parametrize(("name", "extra"), [("gradient-boosting", "sklearn"), ("hoeffding-tree", "river")])
def test_a_missing_extra_names_the_command_that_adds_it(monkeypatch, name, extra):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        make_learner(name, classes=False)
