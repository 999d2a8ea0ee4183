import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from stages.errors import CaiaError
from stages.reconstruct import ridge, solver
from stages.reconstruct.ridge import Regression, Targets


def problem(pictures, features, width=7, seed=0, noise=1.0):
    """Some pictures are shown several times."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.r_[np.arange(pictures), rng.integers(0, pictures, pictures // 2)])
    targets = rng.normal(size=(pictures, width)).astype(np.float32)
    signal = targets[rows] @ rng.normal(size=(width, features))
    responses = (signal + noise * rng.normal(size=signal.shape)) * rng.uniform(1, 50, features) + 300
    return responses.astype(np.float32), rows, targets + 5


def z_scored(responses, training):
    return (responses - training.mean(0, np.float64)) / training.astype(float).std(0, ddof=1)


shapes = st.tuples(st.integers(4, 14), st.integers(1, 40), st.integers(1, 5), st.integers(0, 99))


@given(shapes, st.floats(0.1, 1e4))
def test_predictions_are_scikit_learns(shape, alpha):
    responses, rows, targets = problem(*shape)
    new, regression = responses[:3] * 1.1, Regression(responses, rows)
    expected = Ridge(alpha).fit(z_scored(responses, responses), targets[rows]).predict(z_scored(new, responses))
    predicted = regression.predict(new, Targets(targets, rows), regression.fit(Targets(targets, rows), alpha))
    np.testing.assert_allclose(predicted.ravel(), expected.ravel(), atol=1e-3, rtol=1e-4)


@given(shapes, st.floats(0.1, 1e4))
def test_held_out_predictions_equal_refitting_without_the_picture(shape, alpha):
    responses, rows, targets = problem(*shape)
    x, y, found = z_scored(responses, responses), targets[rows].astype(float), Regression(responses, rows).solver(alpha)
    for picture in (0, 1):
        out = rows == picture
        expected = Ridge(alpha).fit(x[~out], y[~out]).predict(x[out]).reshape(out.sum(), -1)
        np.testing.assert_allclose(found.held_out(y)[out], expected, atol=1e-5)
        by_weights = found.held_out_weights(np.flatnonzero(out)) @ (y - y.mean(0)) + y.mean(0)
        np.testing.assert_allclose(by_weights, expected, atol=1e-5)


@pytest.mark.parametrize("features", [30, 300])
def test_single_precision_blocks_and_the_sketch_change_nothing(monkeypatch, features):
    responses, rows, targets = problem(80, features, width=120, noise=12)

    def run():
        regression, streamed = Regression(responses, rows), Targets(targets.reshape(80, 4, 30), rows)
        return (fitted := regression.fit(streamed, rescale=True)), regression.predict(responses[:5], streamed, fitted)

    exact, expected = run()
    monkeypatch.setattr(solver, "DOUBLE_UP_TO", 0)
    monkeypatch.setattr(ridge, "BLOCK", 7)
    assert run()[1].shape == (5, 4, 30)
    np.testing.assert_allclose(run()[1], expected, atol=0.01)
    monkeypatch.setattr(ridge, "SKETCH", 50)
    assert run()[0].explained == pytest.approx(exact.explained, abs=0.03)


@pytest.mark.parametrize("noise", [0.5, 3, 10])
def test_the_walk_finds_the_best_alpha_of_the_whole_grid(noise):
    responses, rows, targets = problem(60, 50, noise=noise)
    regression, grid = Regression(responses, rows), 50 * 10 ** (np.arange(-12, 13) / 4)
    best = max(grid, key=lambda alpha: regression.fit(Targets(targets, rows), alpha).explained)
    assert regression.fit(Targets(targets, rows)).alpha == pytest.approx(best)


def test_repeats_of_a_picture_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(30), 3)
    responses = rng.normal(size=(30, 200))[rows] + 0.1 * rng.normal(size=(90, 200))
    unrelated = Targets(rng.normal(size=(30, 20)), rows)
    assert Regression(responses, rows).fit(unrelated).explained < 0.02
    assert Regression(responses, np.arange(90)).fit(unrelated).explained > 0.9


def test_rescaling_restores_the_spread_of_new_predictions_and_keeps_constants():
    responses, rows, targets = problem(600, 60, noise=10)
    targets[:, 0], known = 0.1, rows < 300
    regression, streamed = Regression(responses[known], rows[known]), Targets(targets, rows[known])
    plain, rescaled = (
        regression.predict(responses[~known], streamed, regression.fit(streamed, 2000, each)) for each in (False, True)
    )
    assert plain[:, 1:].std(0).max() < 0.4
    assert rescaled[:, 1:].std(0) == pytest.approx(1, abs=0.2)
    assert (rescaled[:, 0] == np.float32(0.1)).all()


def test_constant_features_are_ignored_even_when_they_move_later():
    responses, rows, targets = problem(20, 50)
    padded, streamed = np.c_[responses, np.full((len(rows), 2), 0.1, np.float32)], Targets(targets, rows)
    plain, constant = Regression(responses, rows), Regression(padded, rows)
    predicted = constant.predict(np.c_[responses[:2], [[9, 9], [0, 7]]], streamed, constant.fit(streamed))
    np.testing.assert_allclose(predicted, plain.predict(responses[:2], streamed, plain.fit(streamed)), atol=1e-5)
    with pytest.raises(CaiaError, match="responses that vary"):
        Regression(padded[:, -2:], rows)
