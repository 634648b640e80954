"""Each margin of the reach, on an input whose answer changes without it. docs/exactness.md explains them."""

import numpy as np
import pytest

from nearkin import Index

rng = np.random.default_rng


@pytest.fixture(params=["brute", "kd_tree"])
def check(request, instruction_set):
    def radius_agrees_with_search(rows, queries=100, **options):
        """A row at exactly the radius is the one that a bound without its margin would lose."""
        X, Q = (rows[queries:], rows[:queries]) if isinstance(queries, int) else (rows, queries)
        index = Index(X, algorithm=request.param, **options)
        everything = index.search(Q, len(X)).distances
        for place in (0, 2):
            found = np.diff(index.within(Q, everything[:, place]).offsets)
            np.testing.assert_array_equal(found, (everything <= everything[:, [place]]).sum(1))

    return radius_agrees_with_search


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "gower", "inner_product"])
def test_a_sum_in_another_order(check, metric):
    check(rng(0).normal(size=(500, 70)), metric=metric)


@pytest.mark.parametrize("p", [0.3, 1.7, 3.3])
def test_a_cheaper_power_is_a_longer_norm(check, p):
    check(rng(0).normal(size=(500, 20)), metric="minkowski", p=p)


def test_a_subnormal_distance(check):
    check(rng(0).normal(size=(200, 3)) * 1e-320, metric="minkowski", p=0.5)


def test_squares_that_underflow_in_the_bound(check):
    check(np.array([[1.7e-162] * 2] * 3 + [[1, 1]] * 9), np.zeros((40, 2)))


@pytest.mark.parametrize(
    ("metric", "learnt"),
    [("sqeuclidean", None), ("expected_euclidean", {"means": [1, 0, 0], "variances": [0, 0, 0]})],
)
def test_squares_that_underflow_in_the_distance(check, metric, learnt):
    rows = np.c_[np.ones(3000), rng(0).normal(size=(3000, 2)) * 1e-163]
    check(rows, metric=metric, metric_params=learnt)


def test_a_variance_too_small_to_count(check):
    rows = rng(0).normal(size=(3000, 2)) * 6e-141
    rows[::2, 1] = np.nan
    check(rows, metric="expected_euclidean")


def test_products_that_underflow(check):
    """Every product rounds to 0, though the sum of the true ones would not."""
    rows = rng(0).uniform(1, 1.1, size=(500, 200))
    check(rows * 1e-130, -rows[:50] * 1.5e-194, metric="inner_product")


def far_from_the_origin():
    return 1e15 + rng(0).integers(0, 40, (4100, 3)) / 8


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "expected_euclidean"])
def test_weighting_rows_far_from_the_origin(check, metric):
    check(far_from_the_origin(), metric=metric, feature_weights=[0.3, 0.7, 1.9])


def test_whitening_rows_far_from_the_origin(check):
    VI = [[2, 0.3, 0], [0.3, 1, 0.2], [0, 0.2, 0.7]]
    check(far_from_the_origin(), metric="mahalanobis", metric_params={"VI": VI})


def test_longitudes_many_turns_away(check):
    X = rng(0).normal(size=(500, 2)) * 1e-2
    turns = np.array([0, 2 * np.pi * 1e11])
    check(X, X[:100] + turns, metric="haversine", metric_params={"wrap": True})


def test_points_on_both_sides_of_a_pole(check):
    X = [0.9, 0.2] + rng(0).normal(size=(500, 2)) * 1e-9
    check(X, [np.pi, np.pi] + X[:100] * [-1, 1], metric="haversine", metric_params={"wrap": True})


def test_a_query_whose_own_variance_is_nearly_all_its_distance(check):
    X = np.c_[np.r_[-1e6, 1e6, np.zeros(498)], rng(0).normal(size=500)]
    check(X, np.c_[np.full(100, np.nan), rng(1).normal(size=100)], metric="expected_euclidean")


def test_a_level_that_nearly_every_row_has(check):
    """The chance of a mismatch is then a difference of numbers near 1."""
    X = np.c_[np.zeros(60), np.arange(60) * 1e-9]
    for rare in 10 ** -np.linspace(8, 15, 12):
        learnt = {"level_counts": [2, 0], "levels": [0, 1], "frequencies": [1 - rare, rare]}
        Q = np.c_[np.full(40, np.nan), X[:40, 1]]
        check(X, Q, metric="expected_euclidean", categorical=[0], metric_params=learnt)


def test_rows_at_the_rim_of_a_grid_with_queries_near_its_centre(check):
    """Rounding lengthens these rows by more than it changes their product with any query."""
    X = np.r_[-127, 127, np.linspace(100.5, 100.6, 200)][:, None] * np.ones(20)
    check(X, np.linspace(-1, 1, 50)[:, None] * np.ones(20))
