"""The kd-tree: how it is built, how little it measures, and when it is chosen."""

import numpy as np
import pytest
from oracle import assert_nearest, assert_same, pairwise
from shapes import SHAPES, sample

from nearkin import Index
from nearkin._input import read
from nearkin._search.internals import sole_method
from nearkin._search.methods import trial, tuning
from nearkin._search.methods.method import Request
from nearkin._search.methods.tree import Tree
from nearkin._search.methods.work import counting


def tree_of(X, threads, metric="euclidean"):
    """A tree over all of X, even where an index would search its identical rows as one."""
    return Tree(Index(X[:50], metric).metric, read(X, "X", 1), threads)


def nearest(tree, Q, k):
    return tree.nearest(Request(read(Q, "Q", 1), k, 1))


@pytest.fixture
def threads_build_every_tree(monkeypatch):
    monkeypatch.setattr(tuning, "TASK_VALUES", 0)


@pytest.mark.usefixtures("threads_build_every_tree")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("count", "threads"), [(1, 2), (40, 3), (700, 16), (9000, 2), (9000, 16)])
def test_a_tree_built_in_threads_holds_every_row_and_is_exact(shape, count, threads):
    X, Q = sample(shape, count, 30, 3, np.float32 if threads == 2 else np.float64)
    tree = tree_of(X, threads)
    np.testing.assert_array_equal(
        np.sort(tree.engine.in_leaf_order(np.arange(count))[:count]), np.arange(count)
    )
    assert_nearest(nearest(tree, Q, min(count, 7)), pairwise(Q, X))


@pytest.mark.usefixtures("threads_build_every_tree")
@pytest.mark.parametrize("metric", ["nan_euclidean", "expected_euclidean", "cosine"])
def test_a_tree_built_in_threads_takes_missing_values_and_transformed_rows(metric):
    X, Q = sample("normal", 5000, 40, 3)
    if metric != "cosine":
        X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    found = Index(X, metric, algorithm="kd_tree", n_jobs=5).search(Q, 6)
    assert_same(found, Index(X, metric, algorithm="brute").search(Q, 6))


@pytest.mark.parametrize("threads", [1, 4])
def test_copies_and_halving_distances_do_not_make_the_tree_deep(threads):
    halving = np.ldexp(1.0, -np.arange(1000)).repeat(70)[:, None] * np.ones(2)
    for X in np.ones((70_000, 2)), halving:
        Q = X[::7001] * 1.25
        distances, rows = nearest(tree_of(X, threads, "manhattan"), Q, 3)
        truth = pairwise(Q, X, "manhattan")
        assert_nearest((distances, rows), truth)
        np.testing.assert_array_equal(rows, truth.argsort(1, kind="stable")[:, :3])


@pytest.mark.parametrize("k", [1, 2, 5])
def test_sums_that_share_a_root_tie(instruction_set, k):
    """Row 0 has the greatest sum, yet the same distance as the rest, so it must be first."""
    X = np.array([[1, 2.0**-26], *[[1, 0], [0, 1], [-1, 0], [0, -1], [1, 2.0**-40]]])
    assert (X[0] ** 2).sum() > 1
    distances, rows = Index(X, algorithm="kd_tree").search([[0, 0]], k)
    np.testing.assert_array_equal(distances, np.ones((1, k)))
    np.testing.assert_array_equal(rows, [np.arange(k)])


@pytest.mark.parametrize("threads", [1, 16])
@pytest.mark.parametrize("shape", ["normal", "cauchy", "offset", "clusters", "dominant", "sorted"])
@pytest.mark.parametrize(("columns", "k", "most"), [(1, 8, 90), (2, 1, 70), (2, 8, 170), (3, 8, 330)])
def test_the_tree_measures_few_rows(shape, columns, k, most, threads):
    X, _ = sample(shape, 100_500, 0, columns)
    held_out = np.arange(len(X)) % 201 == 0
    index = Index(X[~held_out], n_jobs=threads)
    with counting() as work:
        index.search(X[held_out], k)
    assert work.methods == {"Tree"}
    assert k <= work.verified / 500 <= work.screened / 500 < most


def surface(rng, count, columns):
    return rng.random((count, 2)) @ rng.normal(size=(2, columns))


def cloud(rng, count, columns):
    return rng.normal(size=(count, columns))


@pytest.mark.parametrize(
    ("make", "count", "columns", "is_tree"),
    [
        (cloud, 50_000, 3, True),
        (cloud, 100, 10, True),
        (surface, 3000, 12, True),
        (surface, 50_000, 20, True),
        (cloud, 5000, 20, False),
        (cloud, 50_000, 12, False),
        (cloud, 5000, 100, False),
    ],
)
def test_auto_takes_the_tree_where_it_measures_few_rows(make, count, columns, is_tree):
    index = Index(make(np.random.default_rng(0), count, columns))
    assert isinstance(sole_method(index), Tree) == is_tree


def test_auto_builds_only_a_small_tree_to_rule_the_tree_out(monkeypatch):
    sizes = []

    def recorded(metric, X, threads):
        sizes.append(len(X.values))
        return Tree(metric, X, threads)

    monkeypatch.setattr(trial, "Tree", recorded)
    Index(cloud(np.random.default_rng(0), 100_000, 16)).search(np.zeros((500, 16)), 1)
    assert 0 < max(sizes) < 5000


@pytest.mark.parametrize("step", [1, 2**32])
@pytest.mark.parametrize("queries", [5, 500])
def test_groups_are_left_out_whether_or_not_they_fit_in_32_bits(instruction_set, step, queries):
    X, Q = sample("normal", 2000, queries, 3)
    row_groups, query_groups = np.arange(2000) % 3 * step, np.arange(queries) % 4 * step
    truth = np.where(query_groups[:, None] == row_groups, np.inf, pairwise(Q, X))
    for k in 1, 6:
        assert_nearest(Index(X).search(Q, k, exclude=(row_groups, query_groups)), truth)


@pytest.mark.parametrize("shape", ["normal", "lognormal", "clusters", "bits"])
@pytest.mark.parametrize(
    "options", [{}, {"metric": "minkowski", "p": 3.3}, {"metric": "cosine"}, {"metric": "inner_product"}]
)
def test_a_guessed_threshold_changes_no_answer(shape, options):
    X, Q = sample(shape, 1500, 1500, 4)
    tree, scan = (Index(X, algorithm=name, **options) for name in ("kd_tree", "brute"))
    expected = scan.search(Q, 14)
    assert_same(tree.search(Q, 14), expected)
    radius = np.median(expected.distances[:, -1])
    assert_same(tree.search(Q, 14, radius=radius), scan.search(Q, 14, radius=radius))


def test_k_rows_within_a_guess_do_not_prove_it(monkeypatch):
    """Under p = 70 the tree bounds by the largest difference, which flatters rows on a diagonal."""
    tight = {"step": 0}
    monkeypatch.setattr(tuning, "THRESHOLD_GUESSING", tuning.THRESHOLD_GUESSING | tight)
    rng = np.random.default_rng(0)
    directions = np.vstack([np.ones((200, 8)), np.eye(8)[rng.integers(8, size=200)]])
    X, Q = directions * rng.uniform(1, 1.1, (400, 1)), rng.normal(0, 0.005, (200, 8))
    found = Index(X, "minkowski", 70, algorithm="kd_tree").search(Q, 14)
    assert_nearest(found, pairwise(Q, X, "minkowski", 70))


def test_guessing_leaves_fewer_rows_to_sort():
    index = Index(np.random.default_rng(0).random((10_000, 2)), n_jobs=1)
    with counting() as work:
        index.search(None, 50)
    assert work.verified / 10_000 < 90  # about 120 without guessing
