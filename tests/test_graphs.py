"""Neighbour queries and graphs, beside scikit-learn's on data without ties."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import DistanceMetric

import nearkin

rng = np.random.default_rng(0)
X, Q = rng.random((60, 3)), rng.random((9, 3))


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize(("name", "reach"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 0.3)])
def test_graph_functions(name, reach, mode, include_self):
    options = {"mode": mode, "include_self": include_self, "p": 3}
    ours, theirs = (getattr(module, name)(X, reach, **options) for module in (nearkin, neighbors))
    assert (type(ours), ours.nnz) == (type(theirs), theirs.nnz)
    assert_allclose(ours.toarray(), theirs.toarray())


@pytest.mark.parametrize("queries", [Q, None])
def test_radius_neighbors(queries):
    ours, theirs = (
        module.NearestNeighbors(algorithm="ball_tree", leaf_size=3)
        .fit(X)
        .radius_neighbors(queries, 0.25, sort_results=True)
        for module in (nearkin, neighbors)
    )
    assert [rows.tolist() for rows in ours[1]] == [rows.tolist() for rows in theirs[1]]
    assert_allclose(np.concatenate(ours[0]), np.concatenate(theirs[0]))


def test_unsorted_radius_neighbors_come_in_order_of_row():
    many = rng.random((5000, 3))
    distances, indices = nearkin.NearestNeighbors(radius=0.3, n_jobs=2).fit(X).radius_neighbors(many)
    every = cdist(many, X)
    assert_array_equal(np.concatenate(indices), np.nonzero(every <= 0.3)[1])
    assert_allclose(np.concatenate(distances), every[every <= 0.3])


@pytest.mark.parametrize(
    "metric", [DistanceMetric.get_metric("l1"), DistanceMetric.get_metric("minkowski", p=3)]
)
def test_metric_objects(metric):
    distances, _ = nearkin.NearestNeighbors(metric=metric).fit(X).kneighbors(Q)
    assert_allclose(distances, np.sort(metric.pairwise(Q, X))[:, :5])


def test_graphs_feed_scikit_learn():
    near = nearkin.RadiusNeighborsTransformer(radius=0.2).fit_transform(X)
    assert_array_equal(DBSCAN(0.2, metric="precomputed").fit_predict(near), DBSCAN(0.2).fit_predict(X))

    graph = nearkin.KNeighborsTransformer(n_neighbors=12).fit_transform(X)
    assert_allclose(Isomap(metric="precomputed").fit(graph).dist_matrix_, Isomap().fit(X).dist_matrix_)
    assert_allclose(
        neighbors.LocalOutlierFactor(12, metric="precomputed").fit(graph).negative_outlier_factor_,
        neighbors.LocalOutlierFactor(12).fit(X).negative_outlier_factor_,
    )
    embed = TSNE(
        perplexity=3, metric="precomputed", init="random", max_iter=250, random_state=0
    ).fit_transform
    assert_allclose(embed(graph), embed(neighbors.KNeighborsTransformer(n_neighbors=12).fit_transform(X)))


def test_recall_is_measured_and_survives_pickling():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 30))[rng.integers(200, size=20_300)] + 0.7 * rng.normal(size=(20_300, 30))
    model = nearkin.NearestNeighbors(recall=0.9, algorithm="brute").fit(rows[300:])
    exact = nearkin.NearestNeighbors().fit(rows[300:])
    found, true = (each.kneighbors(rows[:300], return_distance=False) for each in (model, exact))
    assert 0.9 <= model.measured_recall() < exact.measured_recall() == 1
    assert (found[:, :, None] == true[:, None]).any(axis=1).mean() > 0.87
    assert (pickle.loads(pickle.dumps(model)).kneighbors(rows[:300])[1] == found).all()


def test_kneighbors_excludes_a_querys_own_group():
    model = nearkin.NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]])
    assert model.kneighbors(exclude=(["a", "a", "b"], None))[1].ravel().tolist() == [2, 2, 1]
    assert model.kneighbors([[4], [4]], exclude=(["a", "a", "b"], ["a", "b"]))[1].ravel().tolist() == [2, 1]


def test_fit_takes_a_tree_with_its_metric():
    model = nearkin.NearestNeighbors(n_neighbors=1).fit(nearkin.KDTree([[3, 4]], metric="manhattan"))
    assert model.kneighbors([[0, 0]])[0] == 7


def test_only_a_search_for_k_neighbours_is_approximate():
    rows = np.random.default_rng(0).random((30, 2))
    assert nearkin.RadiusNeighborsRegressor(recall=0.9).fit(rows, rows).voters_.index.recall is None
    model = nearkin.KNeighborsRegressor(recall=0.9, scale="standard").fit(rows, rows, np.arange(30) % 2)
    assert model.voters_.index.recall == 0.9
    assert model.measured_recall(3, rows[:4], np.arange(30) < 20) == 1
    with pytest.raises(ValueError, match="only 2 rows"):
        model.measured_recall(3, rows[:4], np.arange(30) < 4)
