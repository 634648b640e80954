"""An estimator measures by the metric that was meant, whatever it is fitted on and however it scales."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import neighbors

import nearkin
from nearkin import KNeighborsRegressor, NearestNeighbors

X, Q = np.split(np.random.default_rng(0).uniform(-1.5, 1.5, (220, 2)), [200])
METRICS = [
    ("haversine", {}),
    ("manhattan", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 2, "w": np.array([1, 9.0])}),
    ("seuclidean", {"V": np.array([1, 9.0])}),
    ("mahalanobis", {"VI": np.array([[2, 1], [1, 2.0]])}),
    ("canberra", {}),
]


@pytest.mark.parametrize("library", [neighbors, nearkin])
@pytest.mark.parametrize(("metric", "params"), METRICS)
def test_a_fitted_search_brings_its_metric(library, metric, params):
    expected = neighbors.BallTree(X, metric=metric, **params).query(Q, 5)
    power = {key: value for key, value in params.items() if key == "p"}
    rest = {key: value for key, value in params.items() if key != "p"}
    fitted = library.NearestNeighbors(metric=metric, metric_params=rest, **power).fit(X)
    for source in library.BallTree(X, metric=metric, **params), fitted:
        assert_allclose(NearestNeighbors().fit(source).kneighbors(Q), expected)
        assert_allclose(KNeighborsRegressor().fit(source, X[:, 0]).predict(Q), X[expected[1], 0].mean(1))


def test_a_named_metric_beats_an_estimators_but_not_a_trees():
    model = NearestNeighbors(n_neighbors=1, metric="chebyshev")
    found, _ = model.fit(neighbors.NearestNeighbors().fit(X)).kneighbors(Q)
    assert_allclose(found[:, 0], cdist(Q, X, "chebyshev").min(1))
    model.fit(neighbors.KDTree(X, metric="infinity"))
    with pytest.warns(nearkin.NearkinWarning, match="tree with the metric 'euclidean'"):
        model.fit(neighbors.KDTree(X))
    assert model.effective_metric_ == "euclidean"
    assert_allclose(model.kneighbors(Q)[0][:, 0], cdist(Q, X).min(1))


def test_the_graph_of_a_fitted_scikit_learn_estimator():
    fitted = neighbors.NearestNeighbors().fit(X)
    ours, theirs = (library.kneighbors_graph(fitted, 3, mode="distance") for library in (nearkin, neighbors))
    assert_allclose(ours.toarray(), theirs.toarray())


def test_scaling_leaves_the_angles_of_a_tree_alone():
    tree = neighbors.BallTree(X, metric="haversine")
    assert_allclose(NearestNeighbors(scale="standard").fit(tree).kneighbors(Q), tree.query(Q, 5))


@pytest.mark.parametrize("scale", ["auto", "standard", "minmax", "robust"])
def test_a_period_is_in_the_columns_own_units(scale):
    hours = np.r_[np.random.default_rng(0).uniform(1, 23, 58), 0, np.nextafter(24, 0)]
    table = pd.DataFrame({"hour": hours, "size": X[:60, 0], "kind": ["a", "b"] * 30})
    model = NearestNeighbors(scale=scale, metric_params={"boxsize": [24, 0, 0]}).fit(table[:40])
    spreads = {"minmax": np.ptp, "robust": lambda x: np.ptp(np.quantile(x, [0.25, 0.75]))}
    spread = spreads.get(scale, np.std)
    apart = np.abs(hours[40:, None] - hours[:40])
    squares = (np.minimum(apart, 24 - apart) / spread(hours[:40])) ** 2
    squares += ((X[40:60, :1] - X[:40, 0]) / spread(X[:40, 0])) ** 2 + (
        np.arange(20)[:, None] - np.arange(40)
    ) % 2
    assert_allclose(model.kneighbors(table[40:])[0], np.sort(squares**0.5)[:, :5])


@pytest.mark.parametrize(
    ("metric", "params"),
    [*METRICS[4:6], ("mahalanobis", {"V": np.array([[2, 1], [1, 2.0]])})],
)
def test_given_variances_are_in_the_columns_own_units(metric, params):
    rows = X * [1, 50]
    inverse = np.linalg.inv(params["V"]) if np.ndim(params.get("V")) == 2 else None
    truth = cdist(Q, rows, metric, **(params if inverse is None else {"VI": inverse}))
    model = NearestNeighbors(metric=metric, metric_params=params, scale="standard").fit(rows)
    assert_allclose(model.kneighbors(Q)[0], np.sort(truth)[:, :5])
