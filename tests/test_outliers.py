"""LocalOutlierFactor against its definition."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.utils import estimator_checks as checks

from nearkin import (
    BallTree,
    FewRowsWarning,
    KNeighborsTransformer,
    LocalOutlierFactor,
    NearestNeighbors,
    RepeatedRowsWarning,
)
from nearkin._votes import batches, densities


def shares(distances, k):
    """Each row's part in each query's k places, and the k-th distance."""
    edge = np.sort(distances)[:, k - 1 : k]
    nearer, tied = distances < edge, distances == edge
    left = k - nearer.sum(1, keepdims=True)
    return (nearer + tied * left / tied.sum(1, keepdims=True)) / k, edge.ravel()


def factors(X, Q, k):
    """Of the training rows, and of the queries."""
    among, across = cdist(X, X), cdist(Q, X)
    to_distinct = np.sort(cdist(X, np.unique(X, axis=0)))
    own, k_distances = shares(among + np.diag(np.full(len(X), np.inf)), k)
    k_distances = np.where(k_distances > 0, k_distances, to_distinct[:, min(k, to_distinct.shape[1] - 1)])
    new, _ = shares(across, k)
    own_density, new_density = (
        1 / ((parts * np.maximum(distances, k_distances)).sum(1) + 1e-10)
        for parts, distances in [(own, among), (new, across)]
    )
    return own @ own_density / own_density, new @ own_density / new_density


@pytest.mark.parametrize(
    ("count", "levels", "columns"),
    [(300, 30, 2), (2500, 30, 2), (2500, 6, 5), (400, 3, 30), (400, 5, 2), (300, 3, 1)],
)
def test_ties_and_copies_share_their_places_in_any_order_of_rows(count, levels, columns):
    rng = np.random.default_rng(0)
    X, Q = (rng.integers(levels, size=(n, columns)).astype(float) for n in (count, 200))
    of_rows, of_queries = factors(X, Q, 15)
    for order in np.arange(count), rng.permutation(count):
        model = LocalOutlierFactor(15, novelty=True).fit(X[order])
        assert_allclose(-model.negative_outlier_factor_, of_rows[order], rtol=1e-9)
        assert_allclose(-model.score_samples(Q), of_queries, rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"p": 1}, {"metric": "cosine"}, {"contamination": 0.1}])
def test_without_ties_it_gives_scikit_learns_answers(options):
    X, Q = np.split(np.random.default_rng(0).standard_t(3, (3300, 4)), [3000])
    ours, theirs = (
        cls(novelty=True, **options).fit(X)
        for cls in (LocalOutlierFactor, sklearn.neighbors.LocalOutlierFactor)
    )
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    assert_allclose(ours.decision_function(Q), theirs.decision_function(Q), atol=1e-9)
    assert_array_equal(ours.predict(Q), theirs.predict(Q))


def test_a_mixed_table_shows_a_rare_combination():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"kind": ["mouse", "whale"] * 100, "kg": np.tile([0.02, 9e4], 100) + rng.random(200) * 900}
    )
    table.loc[200] = "mouse", 9e4
    assert LocalOutlierFactor().fit(table).negative_outlier_factor_.argmin() == 200


def test_a_pickle_names_no_private_class_and_scores_the_same():
    X = np.random.default_rng(0).integers(9, size=(100, 2))
    model = LocalOutlierFactor(novelty=True, include_ties=True).fit(X)
    saved = pickle.dumps(model)
    assert b"nearkin._" not in saved
    assert_array_equal(pickle.loads(saved).score_samples(X + 0.5), model.score_samples(X + 0.5))


def test_warnings_say_what_happened():
    with pytest.warns(FewRowsWarning):
        assert LocalOutlierFactor().fit([[0], [1], [3]]).n_neighbors_ == 2
    graph = KNeighborsTransformer(n_neighbors=3).fit_transform([[0]] * 5 + [[1]])
    with pytest.warns(RepeatedRowsWarning, match="Row 5"):
        LocalOutlierFactor(3, metric="precomputed").fit(graph)


@pytest.mark.filterwarnings("error")
def test_a_wild_row_is_not_taken_for_the_neighbour_of_copies():
    X = np.vstack([np.random.default_rng(0).random((200, 3)), [[1e9, 0, 0]]])
    assert LocalOutlierFactor().fit(X).negative_outlier_factor_[-1] < -1e8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("include_ties", ["share", True, False])
@pytest.mark.parametrize("kind", ["copies", "rounded", "parallel", "precomputed"])
def test_a_row_beside_copies_is_no_outlier(kind, include_ties):
    rng = np.random.default_rng(0)
    factor = {"rounded": 1 + 1e-15 * rng.random((50, 1)), "parallel": rng.uniform(1, 2, (50, 1))}.get(kind, 1)
    X = np.vstack([np.ones((50, 3)) * factor, rng.normal(1, 0.2, (300, 3))])
    Q = np.array([[1.01, 1, 1], [50, -50, 0]])
    if kind == "precomputed":
        X, Q = cdist(X, X), cdist(Q, X)
    metric = {"parallel": "cosine", "precomputed": kind}.get(kind, "euclidean")
    model = LocalOutlierFactor(novelty=True, metric=metric, include_ties=include_ties).fit(X)
    assert model.predict(Q).tolist() == [1, -1]
    assert model.negative_outlier_factor_.min() > -20


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("copies", [False, True])
def test_ties_too_wide_to_hold_give_the_same_factors(form, copies, monkeypatch):
    monkeypatch.setattr(densities, "PAIRS", 1)
    monkeypatch.setattr(batches, "PAIRS", 4000)
    rng = np.random.default_rng(0)
    rows = (rng.random((450, 400)) < 0.005) * rng.choice([1.0, 1.0, -1.0, 2.0], (450, 400))
    rows = rows[rows.any(axis=1)]
    X, Q = rows[rng.integers(150, size=300)] if copies else rows[:300], rows[300:]
    for k in 4, 70:
        of_rows, of_queries = factors(X, Q, k)
        model = LocalOutlierFactor(k, novelty=True).fit(form(X))
        assert_allclose(-model.negative_outlier_factor_, of_rows, rtol=1e-9)
        assert_allclose(-model.score_samples(form(Q)), of_queries, rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contamination": 0.6}, "contamination"),
        ({"contamination": "high"}, "contamination"),
        ({"n_neighbors": None}, "n_neighbors"),
        ({"novelty": "yes"}, "novelty"),
        ({"metric": "inner_product"}, "distances of 0 or more"),
        ({"metric": "nan_euclidean"}, "Row 3 can be compared with fewer than 2"),
    ],
)
@pytest.mark.filterwarnings("ignore::nearkin.MissingValuesWarning")
def test_a_failed_fit_names_the_cause_and_keeps_the_old_model(options, message):
    model = LocalOutlierFactor(2).fit([[0, 0], [1, 1], [3, 3]])
    before = model.negative_outlier_factor_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit([[0, 0], [1, 1], [5, 2], [np.nan, np.nan]])
    assert model.negative_outlier_factor_ is before
    assert model.n_samples_fit_ == 3


def test_fit_takes_a_tree_with_its_metric():
    X = np.random.default_rng(0).random((50, 3))
    tree = BallTree(X, metric="chebyshev")
    assert_array_equal(NearestNeighbors().fit(tree).kneighbors(X), tree.query(X, 5))
    expected = LocalOutlierFactor(metric="chebyshev").fit(X).negative_outlier_factor_
    assert_array_equal(LocalOutlierFactor().fit(tree).negative_outlier_factor_, expected)


@pytest.mark.filterwarnings("ignore")
@checks.parametrize_with_checks([LocalOutlierFactor(), LocalOutlierFactor(novelty=True)])
def test_estimator_checks(estimator, check):
    check(estimator)
