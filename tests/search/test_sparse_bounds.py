"""Each term of the bounds on sparse rows in docs/exactness.md, with rows that are lost without it."""

import numpy as np
import pytest
from scipy import sparse

from nearkin import Index
from nearkin._search.methods.work import counting


def assert_found_at_their_own_distance(Q, X, *metric):
    """Row i is found by query i with a radius of exactly their distance."""
    index = Index(sparse.csr_array(X), *metric)
    distances, rows = index.search(Q, len(X))
    pairs = np.arange(len(Q))
    _, found, offsets = index.within(Q, distances[rows == pairs[:, None]])
    assert np.count_nonzero(found == np.repeat(pairs, np.diff(offsets))) == len(Q)


def around_1(seed, shape=(60, 40)):
    return np.random.default_rng(seed).uniform(0.98, 1.02, shape)


# With so large a p, one of the three sums dwarfs the others, and only its own margin covers its rounding.
@pytest.mark.parametrize(
    ("query", "row"), [(1, 2), (2, 1), (1, -1)], ids=["the row's", "the query's", "the limit's"]
)
def test_the_margin_on_each_sum(query, row):
    assert_found_at_their_own_distance(query * around_1(0), row * around_1(1), "minkowski", 40)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_near_copies_far_from_0(metric):
    assert_found_at_their_own_distance(1e9 + around_1(0), 1e9 + around_1(1), metric)


def test_terms_that_underflow():
    assert_found_at_their_own_distance(1e-170 * around_1(0), 1e-170 * around_1(1), "euclidean")


def test_a_row_whose_sum_overflows_where_the_limits_does_not():
    assert_found_at_their_own_distance(np.array([[8e153, 0]]), np.array([[8e153, 1.2e154]]), "euclidean")


def test_a_vast_p():
    assert_found_at_their_own_distance(np.full((1, 9), 0.5), np.full((1, 9), -0.5), "minkowski", 1e17)


def test_either_rows_largest_term_may_cancel_under_chebyshev():
    largest_shared, other = np.array([[50.0, 0]]), np.array([[45.0, 48]])
    assert_found_at_their_own_distance(largest_shared, other, "chebyshev")
    assert_found_at_their_own_distance(other, largest_shared, "chebyshev")


def test_the_margin_on_a_cosine():
    assert_found_at_their_own_distance(around_1(0), around_1(1), "cosine")


@pytest.mark.parametrize("count", [60, 200], ids=["posting lists", "dense lists"])
def test_the_margin_on_each_product(count):
    signs = np.resize([1, -1], 40) - (np.arange(40) == 0)  # the products nearly cancel
    assert_found_at_their_own_distance(
        around_1(0, (count, 40)) * signs, around_1(1, (count, 40)), "inner_product"
    )


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan", "jaccard", "inner_product"])
@pytest.mark.parametrize("density", [1e-2, 5e-5], ids=["many share a column", "few do"])
def test_few_rows_are_verified(metric, density):
    X = sparse.random_array((12_000, 2000), density=density, rng=0, format="csr")
    X = sparse.hstack([X, sparse.diags_array(np.linspace(1, 2, 12_000))], format="csr")  # no two are alike
    index = Index(X, metric)
    with counting() as work:
        index.search(X[:20], 10)
    assert work.methods == {"InvertedIndex"}
    assert work.screened == 20 * 12_000
    assert 20 * 10 <= work.verified < work.screened / 50
