"""Learnt feature weights, and the local linear fit against a direct solution."""

import numpy as np
import pytest

from nearkin import Index, KNeighborsClassifier, KNeighborsRegressor, KNeighborsRegressorCV
from nearkin._core.learning.smoothers import Shape
from nearkin._learning.basis import fit_basis
from nearkin._learning.blend import SETTINGS, SMOOTHER, PlacedRows
from nearkin._learning.feature_weights import learn_feature_weights
from nearkin._learning.forecast import fit_forecaster
from nearkin._learning.linear import RIDGE, LocalLinear, Planes
from nearkin._learning.order import content_order
from nearkin._learning.probabilities import Probabilities
from nearkin._learning.space import Placed
from nearkin._learning.trend import fit_trend
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import LabelOutcomes, ValueOutcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._votes.rules import Nearest
from nearkin._votes.voters import TrainingRows


def values(y, weights=None):
    return ValueOutcomes(np.reshape(y, (len(y), -1)).astype(float), weights=RowWeights.of(weights))


def labels(codes):
    return LabelOutcomes([np.arange(codes.max() + 1)], codes[None].astype(np.int32))


@pytest.mark.parametrize("power", [1, 2, 3])
def test_weights_find_the_columns_that_interact(power):
    X = np.random.default_rng(0).normal(size=(800, 8))
    weights = learn_feature_weights(X, labels((X[:, 2] * X[:, 5] > 0).astype(int)), power=power)
    assert weights[[2, 5]].min() > 5 * np.delete(weights, [2, 5]).max()


def test_weights_with_categories_missing_values_and_a_constant():
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.integers(5, size=(600, 2)), rng.normal(size=(600, 2)), np.ones(600)])
    y = rng.normal(size=5)[X[:, 0].astype(int)] * 2 + X[:, 2]
    X[rng.random(X.shape) < 0.05] = np.nan
    weights = learn_feature_weights(X, values(y), categorical=[0, 1])
    assert weights[0] > 3 * weights[1]
    assert weights[2] > 3 * weights[3]
    assert weights[4] == 0


def test_every_output_counts_whatever_its_units():
    X = np.random.default_rng(2).normal(size=(500, 5))
    weights = learn_feature_weights(X, values(X[:, :2] * [1e-3, 1e6]))
    assert weights[:2].min() > 5 * weights[2:].max()


def test_heavy_rows_decide_the_weights():
    X = np.random.default_rng(3).normal(size=(800, 3))
    first = np.arange(800) < 400
    y = np.where(first, X[:, 0], X[:, 1])
    assert learn_feature_weights(X, values(y, np.where(first, 100.0, 1))).argmax() == 0
    assert learn_feature_weights(X, values(y, np.where(first, 1, 100.0))).argmax() == 1


@pytest.mark.parametrize("seed", range(6))
def test_noise_gives_equal_weights(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 12))
    outcomes = values(rng.normal(size=300)) if seed % 2 else labels(rng.integers(3, size=300))
    assert (learn_feature_weights(X, outcomes) == 1).all()


def test_weights_ignore_order_and_undo_units():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(400, 4))
    y = X[:, 0] + X[:, 1] ** 2
    rows, columns, units = rng.permutation(400), [2, 0, 3, 1], np.array([1, 1024, 1 / 64, 2])
    again = learn_feature_weights((X * units)[rows][:, columns], values(y[rows])) * units[columns] ** 2
    np.testing.assert_allclose(again / again.mean(), learn_feature_weights(X, values(y))[columns], rtol=1e-9)


def test_rows_of_a_symmetric_grid_have_one_order():
    grid = np.indices((6, 6)).reshape(2, -1).T
    shuffled = np.random.default_rng(0).permutation(grid)
    first, second = (X[content_order(X, X.sum(axis=1, keepdims=True))[0]] for X in (grid, shuffled))
    np.testing.assert_array_equal(first, second)


def ridge_fit(offsets, y):
    """The intercept of a ridge regression on equally weighted rows."""
    count, width = offsets.shape
    design = np.column_stack([np.ones(count), offsets])
    penalty = RIDGE * offsets.var(axis=0).sum() * np.diag([0] + [1] * width)
    return np.linalg.solve(design.T @ design + penalty, design.T @ y)[0]


def linear_answer(index, outcomes, queries, k, method):
    combine = getattr(LocalLinear(Planes(index, outcomes), queries), method)
    return Nearest(k).answer(TrainingRows(index, outcomes), queries, combine)


@pytest.mark.parametrize(("width", "k"), [(1, 6), (5, 25), (30, 8)])
def test_the_plane_is_a_ridge_regression_in_the_metrics_units(width, k):
    rng = np.random.default_rng(width)
    X, Q, y = rng.normal(size=(120, width)), rng.normal(size=(15, width)), rng.normal(size=(120, 2))
    weights = rng.uniform(0.2, 5, width)
    expected = []
    for query in Q:
        offsets = (X - query) * np.sqrt(weights)
        near = np.argsort((offsets**2).sum(axis=1))[:k]
        expected.append(ridge_fit(offsets[near], y[near]).clip(y.min(axis=0), y.max(axis=0)))
    found = linear_answer(Index(X, feature_weights=weights), values(y), Queries(Q), k, "means")
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_the_plane_is_the_same_in_any_unit(unit):
    rng = np.random.default_rng(9)
    X, Q, y = rng.normal(size=(60, 3)), rng.normal(size=(9, 3)), values(rng.normal(size=60))
    found, expected = (
        linear_answer(Index(X * each), y, Queries(Q * each), 12, "means") for each in (unit, 1)
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_the_plane_stays_within_the_range_of_y():
    X = np.arange(20.0)[:, None]
    found = linear_answer(Index(X), values(X), Queries(np.array([[-50.0], [500]])), 6, "means")
    np.testing.assert_array_equal(found, [[0], [19]])


def test_the_plane_gives_probabilities():
    rng = np.random.default_rng(5)
    X, Q = rng.normal(size=(100, 2)), rng.normal(size=(30, 2))
    codes = (X[:, 0] > 0) + (X[:, 1] > 0).astype(int)
    nearest = Index(X).search(Q, 12).indices
    expected = np.maximum(
        [ridge_fit(X[near] - q, np.eye(3)[codes[near]]) for q, near in zip(Q, nearest, strict=True)], 0
    )
    shares = linear_answer(Index(X), labels(codes), Queries(Q), 12, "shares")
    np.testing.assert_allclose(shares, expected / expected.sum(axis=1, keepdims=True), atol=1e-9)
    winners = linear_answer(Index(X), labels(codes), Queries(Q), 12, "winners")
    np.testing.assert_array_equal(winners[:, 0], expected.argmax(axis=1))


@pytest.mark.parametrize("left_out", [False, True])
def test_identical_rows_give_the_same_plane_pooled_or_not(left_out):
    rng = np.random.default_rng(6)
    X, y = rng.integers(4, size=(3000, 2)).astype(float), rng.normal(size=3000)
    index, outcomes = Index(X), values(y + X[:, 0])
    queries = Queries(None, np.arange(200)) if left_out else Queries(rng.uniform(0, 3, (200, 2)))
    means = LocalLinear(Planes(index, outcomes), queries).means
    pooled, apart = (
        Nearest(500).answer(TrainingRows(index, outcomes, pool), queries, means) for pool in (True, False)
    )
    np.testing.assert_allclose(pooled, apart, atol=1e-9)


def test_learnt_weights_and_planes_each_help_an_estimator():
    rng = np.random.default_rng(7)
    X = rng.uniform(-1, 1, (900, 10))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    errors = [
        1 - KNeighborsRegressor(15, **options).fit(X[:600], y[:600]).score(X[600:], y[600:])
        for options in ({}, {"feature_weights": "learn"}, {"feature_weights": "learn", "degree": 1})
    ]
    assert errors[0] > 3 * errors[1] > 6 * errors[2]


def test_class_weight_steers_the_learning():
    X = np.random.default_rng(8).normal(size=(900, 3))
    y = np.where(X[:, 0] > 1.3, 2, X[:, 1] > 0)
    plain, steered = (
        KNeighborsClassifier(feature_weights="learn", class_weight=each).fit(X, y).feature_weights_
        for each in (None, {0: 1, 1: 1, 2: 20})
    )
    assert steered[0] / steered[1] > 1.4 * plain[0] / plain[1]


def test_learning_flatters_neither_scores_nor_intervals():
    """With a signal, so that weights are kept, and many columns for them to fit the noise with."""
    ratios, covered = [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1300, 40))
        y = X[:, 0] + rng.normal(size=1300)
        model = KNeighborsRegressorCV([10], feature_weights="learn").fit(X[:300], y[:300])
        low, high = model.predict_interval(X[300:])
        covered.append(np.mean((low <= y[300:]) & (y[300:] <= high)))
        ratios.append(-model.best_score_ / np.mean((model.predict(X[300:]) - y[300:]) ** 2))
    assert np.mean(ratios) > 0.93
    assert 0.88 < np.mean(covered) < 0.93


def test_the_outcomes_of_rows_of_weight_zero_do_not_move_an_interval():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y, weights = X[:, 0] + rng.normal(size=300), (np.arange(300) >= 50) * (rng.random(300) + 0.2)
    model = KNeighborsRegressor(feature_weights="learn")
    low, _ = model.fit(X, y, weights).predict_interval(X)
    assert np.allclose(low, model.fit(X, np.where(weights > 0, y, 1e6), weights).predict_interval(X)[0])


@pytest.mark.parametrize(("k", "columns"), [(1, 2), (6, 1), (7, 3), (8, 9), (38, 20)])
def test_kriging_solves_its_equations(k, columns):
    rng = np.random.default_rng(k)
    rows, queries = rng.normal(size=(2, 60, columns)).astype(np.float32)
    masses, blank = rng.uniform(0.1, 1, 60), np.zeros((60, 1), np.float32)
    smoothers = np.array([(k, Shape.KRIGING, 0.03, 1)], SMOOTHER)
    weighed = PlacedRows(Index(rows), blank, masses).weigh(smoothers, Placed(queries, blank), True)
    for query, distances, found, weights in zip(queries, *weighed[:2], weighed.weights[0], strict=True):
        points = np.vstack([rows[found[:k]], query]).astype(np.float64)
        manhattan = abs(points[:, None] - points).sum(axis=2)
        covariance = 1 / (1 + manhattan / (SETTINGS["kriging_reach"] * manhattan[k, :k].mean()))
        plain = masses[found[:k]] * (1 - distances[:k] / distances[k])
        system = np.pad(covariance[:k, :k] + np.diag(0.03 * plain.mean() / plain), (0, 1), constant_values=1)
        system[k, k] = 0
        np.testing.assert_allclose(weights, np.linalg.solve(system, [*covariance[k, :k], 1])[:k], atol=1e-4)


def test_the_trend_smoother_brings_the_neighbours_forecasts_to_the_querys():
    rows, forecasts = np.random.default_rng(0).normal(size=(2, 80, 1)).astype(np.float32)
    smoothers = np.array([(30, Shape.TREND, 1e-6, 1)], SMOOTHER)
    neighbors = PlacedRows(Index(rows[:70]), forecasts[:70], None)
    _, found, (weights,) = neighbors.weigh(smoothers, Placed(rows[70:], forecasts[70:]), True)
    np.testing.assert_allclose(
        (weights * forecasts[found[:, :30], 0]).sum(axis=1), forecasts[70:, 0], atol=1e-4
    )


def test_the_forecast_of_a_class_is_its_probability():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 3))
    chances = 1 / (1 + np.exp(2 - 5 * X[:, 0] - 3 * X[:, 1] ** 2))
    happened = (rng.random(4000) < chances)[:, None]
    targets, masses = (happened - happened.mean()) / happened.std(), np.ones(4000)
    basis, functions = fit_basis(X, np.zeros(3, bool))
    forecaster = fit_forecaster(fit_trend(basis, functions, targets, masses), functions, targets, masses)
    assert abs(forecaster.forecast(functions)[:, 0] - chances).mean() < 0.02


def test_sharpening_is_right_to_first_order():
    rng = np.random.default_rng(0)
    centre, distances, zeros = rng.uniform(0.1, 1, (20, 5)), np.ones((20, 2)), np.zeros(5)
    sums = centre + 1e-4 * rng.normal(size=(20, 5))
    calibration = Probabilities(np.array([2, 5]), 2.5, zeros, zeros, zeros, 1, zeros + 0.1, 0)
    np.testing.assert_allclose(
        calibration.near(centre, calibration.predict(centre, distances, None), sums),
        calibration.predict(sums, distances, None),
        atol=2e-6,
    )
