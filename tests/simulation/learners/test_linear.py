import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge as ReferenceRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from roigate.simulation.learners.pls import Pls
from roigate.simulation.learners.ridge import Ridge


@pytest.fixture
def rows():
    """Six features of very different sizes, driven by three hidden ones."""
    random = np.random.default_rng(3)
    hidden = random.standard_normal((300, 3))
    x = hidden @ random.standard_normal((3, 6)) + 0.02 * random.standard_normal((300, 6))
    y = hidden @ random.standard_normal((3, 2)) + 0.1 * random.standard_normal((300, 2))
    return x * [1, 20, 0.01, 3, 500, 2] + [0, 1e6, 5, -40, 0, 7], y + 12


def test_ridge_is_scikit_learns_on_standardised_features(rows):
    x, y = rows
    reference = make_pipeline(StandardScaler(), ReferenceRidge(alpha=7)).fit(x[:80], y[:80])
    assert Ridge(alpha=7).fit(x[:80], y[:80]).predict(x) == pytest.approx(reference.predict(x))


@pytest.mark.parametrize("latent", [1, 2, 5])
@pytest.mark.parametrize("scale", [True, False])
def test_pls_is_scikit_learns(rows, latent, scale):
    x, y = rows[0], rows[1][:, :1]
    x = x if scale else x / x.std(axis=0) * [1, 2, 3, 1, 2, 3]
    reference = PLSRegression(latent, scale=scale).fit(x[:80], y[:80])
    ours = Pls(latent=latent, scale=scale).fit(x[:80], y[:80])
    assert ours.predict(x) == pytest.approx(reference.predict(x))


def test_pls_with_several_targets_is_scikit_learns(rows):
    x, y = (rows[0] - rows[0].mean(axis=0)) / rows[0].std(axis=0), rows[1]
    reference = PLSRegression(2, scale=False, tol=1e-20, max_iter=5_000).fit(x, y)
    assert Pls(latent=2, scale=False).fit(x, y).predict(x) == pytest.approx(reference.predict(x))


@pytest.mark.parametrize("residual", [0.6, 0.2, 0.01, 1e-4])
def test_latent_variables_are_the_fewest_that_leave_a_small_input_residual(rows, residual):
    x, y = (rows[0] - rows[0].mean(axis=0)) / rows[0].std(axis=0), rows[1][:, :1]

    def left(latent):
        fit = PLSRegression(latent, scale=False).fit(x, y)
        return np.square(x - fit.x_scores_ @ fit.x_loadings_.T).sum() / np.square(x).sum()

    fewest = next(latent for latent in range(1, 7) if left(latent) <= residual)
    assert len(Pls(residual=residual).fit(x, y).directions) == fewest


def test_latent_variables_stay_under_updates_and_are_chosen_again_on_a_retrain(rows):
    pls, (x, y) = Pls(), rows
    unrelated = x.mean(axis=0) + x.std(axis=0) * np.random.default_rng(1).standard_normal(x.shape)
    first = pls.fit(x, y)
    summary = pls.summarise(pls.summarise(None, x, y), unrelated, y)
    assert len(first.directions) == len(pls.refresh(first, summary).directions) == 3
    assert len(pls.update(first, unrelated, y).directions) == 3
    assert len(pls.fit(unrelated, y).directions) == 6


def test_recursive_pls_is_qins_recursion_on_loadings(rows):
    """Qin refits on the old loadings, faded, stacked on the new rows. Mirrored rows keep every mean at 0."""
    x, y = (rows[0] - rows[0].mean(axis=0)) / rows[0].std(axis=0), rows[1][:, :1] - 12

    def mirrored(values):
        return np.vstack([values, -values])

    old = PLSRegression(6, scale=False).fit(mirrored(x[:40]), mirrored(y[:40]))
    lengths = np.linalg.norm(old.x_scores_, axis=0)[:, None] * np.sqrt(0.3 / 2)
    stacked_x = np.vstack([lengths * old.x_loadings_.T, x[40:60]])
    stacked_y = np.vstack([lengths * old.y_loadings_.T, y[40:60]])
    qin = PLSRegression(2, scale=False).fit(mirrored(stacked_x), mirrored(stacked_y))

    pls = Pls(latent=2, scale=False, forgetting=1)
    summary = pls.summarise(None, mirrored(x[:40]), mirrored(y[:40]))
    summary.moments.sums[:] *= 0.3
    summary = pls.summarise(summary, mirrored(x[40:60]), mirrored(y[40:60]))
    assert pls.refresh(pls.fit(x, y), summary).predict(x) == pytest.approx(qin.predict(x))


def test_forgetting_weighs_each_row_by_its_age(rows):
    ridge, (x, y) = Ridge(alpha=3, forgetting=0.97), rows
    summary = None
    for part in np.split(np.arange(300), [50, 51, 170]):
        summary = ridge.summarise(summary, x[part], y[part])
    weights = 0.97 ** np.arange(300)[::-1]
    scaled = StandardScaler().fit(x, sample_weight=weights).transform(x)
    expected = ReferenceRidge(alpha=3).fit(scaled, y, sample_weight=weights).predict(scaled)
    assert ridge.refresh(ridge.fit(x, y), summary).predict(x) == pytest.approx(expected)


def test_one_row_corrects_a_share_of_its_error():
    model = Ridge().fit(np.array([[1.0], [5.0], [1.0], [5.0]]), np.full((4, 1), 7.0))
    # x = 7 is 2 deviations out, so the row weighs 2² + 1 against the model's 4 rows: 5/9 of an error of 18.
    moved = Ridge().update(model, np.array([[7.0]]), np.array([[25.0]]))
    assert moved.predict(np.array([[7.0]])).item() == pytest.approx(17)


@pytest.mark.parametrize("learner", [Ridge(), Pls(), Pls(latent=4)])
def test_degenerate_buffers_give_their_mean_and_constant_features_are_ignored(rows, learner):
    x, y = rows
    assert learner.fit(x[:1], y[:1]).predict(x[5:7]) == pytest.approx(np.tile(y[0], (2, 1)))
    assert learner.fit(x, np.full((300, 1), 0.3)).predict(x) == pytest.approx(0.3)
    model = learner.fit(np.c_[x, np.full(300, 0.1)], y)
    assert model.predict(np.c_[x, np.full(300, 9e9)]) == pytest.approx(learner.fit(x, y).predict(x))


@pytest.mark.parametrize(("step", "length"), [(50, 150), (50, 125), (3, 60)])
def test_sliding_buffers_fitted_at_once_are_those_fitted_singly(rows, step, length):
    x, y = rows
    x[:, 3] = np.where(np.arange(300) < 220, 0.1, x[:, 3])
    starts = np.arange(0, 301 - length, step)
    singly = [Ridge().fit(x[at : at + length], y[at : at + length]).weights for at in starts]
    at_once = Ridge().fit_many(x, y, starts, starts + length)
    assert at_once == pytest.approx(np.array(singly))
    assert not at_once[0, 3].any()
