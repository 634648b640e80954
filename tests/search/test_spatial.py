"""The classes with SciPy's and scikit-learn's tree interfaces, against plain NumPy."""

import gc
import pickle
import platform
import subprocess
import sys
import tracemalloc
from functools import cache
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.spatial
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_nearest, pairwise
from shapes import sample

from nearkin import BallTree
from nearkin import KDTree as SklearnTree
from nearkin.spatial import KDTree, cKDTree

BOX = np.array([12.0, 0, 7])


def norms(Q, X, p, boxsize=None):
    apart = np.abs(np.asarray(Q, float)[:, None] - X)
    if boxsize is not None:
        apart = np.minimum(apart, np.where(boxsize > 0, boxsize, np.inf) - apart)
    return np.linalg.norm(apart, p, axis=2)


def lattice(count, columns, seed, dtype=np.float64):
    """Eighths, whose sums are exact: many distances equal a radius, and some rows are copies."""
    return (np.random.default_rng(seed).integers(56, size=(count, columns)) / 8).astype(dtype)


SETTINGS = {
    "euclidean": (3, 2, None, np.float64),
    "float32": (2, 2, None, np.float32),
    "line": (1, 2, None, np.float64),
    "manhattan": (5, 1, None, np.float64),
    "chebyshev": (3, np.inf, None, np.float32),
    "p=3": (3, 3, None, np.float64),
    "wide": (20, 2, None, np.float64),
    "box": (3, 2, BOX, np.float64),
    "manhattan box": (3, 1, BOX, np.float32),
    "p=3 box": (3, 3, BOX, np.float64),
}


@cache
def truths(name):
    columns, p, boxsize, dtype = SETTINGS[name]
    X, Q = lattice(1500, columns, 0, dtype), lattice(300, columns, 1, dtype)
    truth = norms(Q, X, p, boxsize)
    # Distances that occur, but under p = 3 just past them, since there NumPy may round otherwise.
    radii = np.quantile(truth, [0, 0.002, 0.05, 0.5, 0.97, 1], method="lower") * (1 + 1e-9 * (p == 3))
    own_truth = norms(X[:400], X[:400], p, boxsize)
    return dict(X=X, Q=Q, p=p, boxsize=boxsize, truth=truth, own_truth=own_truth, radii=radii)


@pytest.fixture(params=SETTINGS)
def s(request, instruction_set):
    """A setting: `tree` holds X, `other` Q, and `small` the rows that `own_truth` is between."""
    s = SimpleNamespace(**truths(request.param))
    s.tree, s.other, s.small = (cKDTree(rows, boxsize=s.boxsize) for rows in (s.X, s.Q, s.X[:400]))
    return s


def test_query_finds_the_nearest_for_a_batch_and_for_one_point(s):
    found = s.tree.query(s.Q, 6, p=s.p)
    assert_nearest(found, s.truth)
    for i in range(0, 300, 37):
        assert_array_equal(s.tree.query(s.Q[i], 6, p=s.p), [found[0][i], found[1][i]])
        assert s.tree.query(s.Q[i], p=s.p) == (found[0][i, 0], found[1][i, 0])


def test_the_upper_bound_is_strict_and_missing_neighbours_are_n_at_infinity(s):
    bound = s.radii[1]
    expected = np.sort(np.where(s.truth < bound, s.truth, np.inf))[:, :4]
    for Q in s.Q, s.Q[:1]:
        distances, indices = s.tree.query(Q, 4, p=s.p, distance_upper_bound=bound)
        assert_allclose(distances, expected[: len(Q)])
        assert_array_equal(indices == 1500, np.isinf(distances))


def test_balls_hold_the_points_up_to_the_radius(s):
    radii = s.radii[np.arange(300) % len(s.radii)]
    expected = [np.flatnonzero(line <= r).tolist() for line, r in zip(s.truth, radii, strict=True)]
    assert s.tree.query_ball_point(s.Q, radii, s.p).tolist() == expected
    assert [
        sorted(rows) for rows in s.tree.query_ball_point(s.Q, radii, s.p, return_sorted=False)
    ] == expected
    assert s.tree.query_ball_point(s.Q, radii, s.p, return_length=True).tolist() == list(map(len, expected))
    for i in range(12):
        assert s.tree.query_ball_point(s.Q[i], radii[i], s.p, return_sorted=True) == expected[i]
        assert s.tree.query_ball_point(s.Q[i], radii[i], s.p, return_length=True) == len(expected[i])
    assert s.other.query_ball_tree(s.tree, s.radii[2], s.p)[2::6] == expected[2::6]


def test_each_pair_comes_once(s):
    for r in 0, s.radii[2]:
        expected = np.argwhere(np.triu(s.own_truth <= r, 1)).tolist()
        assert sorted(s.small.query_pairs(r, s.p, output_type="ndarray").tolist()) == expected
        assert s.small.query_pairs(r, s.p) == set(map(tuple, expected))


@pytest.mark.parametrize("many", [False, True])
def test_counts_with_weights_and_bins(s, many):
    radii = np.sort(np.r_[s.radii, s.radii[2], np.linspace(0.0101, s.radii[4], 200 * many), np.inf])
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=300), 10.0 ** rng.integers(-9, 9, 1500)
    bins = radii.searchsorted(s.truth).ravel()
    for weights in (None, None), (abs(a), None), (None, b), (abs(a), b):
        products = np.outer(
            *(np.ones(n) if w is None else w for w, n in zip(weights, (300, 1500), strict=True))
        )
        expected = np.bincount(bins, products.ravel(), len(radii))
        assert_allclose(s.other.count_neighbors(s.tree, radii, s.p, weights, False), expected, rtol=1e-11)
        cumulative = s.tree.count_neighbors(s.other, radii[::-1], s.p, weights[::-1])
        assert_allclose(cumulative, expected.cumsum()[::-1], rtol=1e-11)
    count = s.other.count_neighbors(s.tree, s.radii[3], s.p)
    assert (type(count), count) == (int, (s.truth <= s.radii[3]).sum())


def test_the_sparse_matrix_holds_each_near_distance_even_0(s):
    r = s.radii[1]
    expected = {(i, j): pytest.approx(s.truth[i, j]) for i, j in np.argwhere(s.truth <= r).tolist()}

    def matrix(output_type):
        return s.other.sparse_distance_matrix(s.tree, r, s.p, output_type)

    assert matrix("dict") == expected
    mirrored = {(j, i): v for (i, j), v in expected.items()}
    assert s.tree.sparse_distance_matrix(s.other, r, s.p, "dict") == mirrored
    assert {(i, j): v for i, j, v in s.tree.sparse_distance_matrix(s.other, r, s.p, "ndarray")} == mirrored
    assert {(i, j): v for i, j, v in matrix("ndarray").tolist()} == expected
    for output_type in "dok_matrix", "coo_matrix", "dok_array", "coo_array":
        found = matrix(output_type)
        assert (type(found).__name__, found.shape) == (output_type, (300, 1500))
        assert dict(found.todok().items()) == expected


@pytest.mark.parametrize("shape", ["cauchy", "offset", "duplicates", "outliers", "sorted"])
@pytest.mark.parametrize("scale", [1, 1e-170, 1e170])
def test_a_radius_that_query_reported_holds_that_neighbour_and_no_farther_one(shape, scale):
    X, Q = (each * scale for each in sample(shape, 1000, 60, 3))
    tree = cKDTree(X)
    distances, _ = tree.query(Q, 1000)
    for radii in distances[:, 20], np.nextafter(distances[:, 20], 0):
        expected = (distances <= radii[:, None]).sum(1)
        assert_array_equal(tree.query_ball_point(Q, radii, return_length=True), expected)
        assert_array_equal([len(rows) for rows in tree.query_ball_point(Q, radii)], expected)
        assert_array_equal(
            [len(tree.query_ball_point(q, r)) for q, r in zip(Q, radii, strict=True)], expected
        )


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_a_radius_that_holds_every_pair(p):
    X, Q = lattice(60, 3, 0), lattice(40, 3, 1)
    tree, other, farthest, weights = cKDTree(X), cKDTree(Q), norms(Q, X, p).max(), np.arange(60.0)
    assert tree.count_neighbors(other, 9 * farthest, p) == 2400
    assert tree.count_neighbors(other, 0.999 * farthest, p) == (norms(Q, X, p) <= 0.999 * farthest).sum()
    counts = tree.count_neighbors(other, [9 * farthest, np.inf], p, (weights, None), cumulative=False)
    assert counts.tolist() == [40 * weights.sum(), 0]


@pytest.mark.parametrize("metric", [{"metric": "haversine"}, {"p": 3}, {"p": 1.7}, {"p": 100}])
def test_radii_on_the_boundary_where_sums_only_bound_distances(metric, instruction_set):
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 2)) * [np.pi / 2, np.pi]
    X[:4] = [[0, 0], [0, np.pi], [np.pi / 2, 1], [0, 0]]
    tree, Q = BallTree(X, **metric), X[:12]
    distances, rows = tree.query(Q, len(X))
    for radii in *distances[:, [0, 1, 40, 1500, -2, -1]].T, np.full(12, 9.0):
        for r in radii, np.nextafter(radii, 0):
            within = distances <= r[:, None]
            assert_array_equal(tree.query_radius(Q, r, count_only=True), within.sum(1))
            listed, (found, measured) = tree.query_radius(Q, r), tree.query_radius(Q, r, return_distance=True)
            for i in range(12):
                assert sorted(listed[i]) == sorted(rows[i][within[i]])
                assert sorted(zip(measured[i], found[i], strict=True)) == [
                    *zip(distances[i][within[i]], rows[i][within[i]], strict=True)
                ]
    for edges in distances[0, ::400], distances[0, ::40]:
        assert_array_equal(tree.two_point_correlation(Q, edges), (distances[..., None] <= edges).sum((0, 1)))


def test_a_large_tree_against_a_small_one():
    X, Q = np.split(np.random.default_rng(0).random((20_020, 2)), [20_000])
    for r in 0.05, 0.9:
        expected = [np.flatnonzero(line).tolist() for line in norms(X, Q, 2) <= r]
        assert cKDTree(X).query_ball_tree(cKDTree(Q), r) == expected


def test_a_long_listing_comes_in_parts():
    X = np.random.default_rng(0).random((20_000, 2))
    found = BallTree(X).query_radius(X[:80], 0.8)
    assert [sorted(rows.tolist()) for rows in found] == [
        np.flatnonzero(d <= 0.8).tolist() for d in norms(X[:80], X, 2)
    ]


def test_counting_takes_whole_nodes():
    X = np.random.default_rng(0).random((50_000, 2))
    kernel = cKDTree(X)._point_set(2).by_tree.kernel
    (pairs,), measured = kernel.histogram(X[:20], np.array([0.4]), None, None, bytearray(1))
    assert pairs == (norms(X[:20], X, 2) <= 0.4).sum()
    assert measured < pairs / 4


@pytest.mark.parametrize("p", [2, 3])
def test_counting_does_not_hold_the_pairs(monkeypatch, p):
    monkeypatch.setattr("nearkin._spatial.ranges.PAIRS_PER_BATCH", 10_000)
    tree = cKDTree(np.random.default_rng(0).random((1000, 2)))
    tracemalloc.start()
    count = tree.count_neighbors(tree, [0, 2], p)[1]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 1_000_000
    assert peak < 2 * count  # an index alone takes 8 bytes


def test_shapes_and_types_are_scipys():
    X = lattice(30, 2, 0) + np.random.default_rng(0).random((30, 2))
    for ours, theirs in (cKDTree(X), scipy.spatial.cKDTree(X)), (KDTree(X), scipy.spatial.KDTree(X)):
        for x in X[0], X[:1], X[:0], X.reshape(3, 5, 2, 2), X.T.copy().T, [[1, 2]], X[0].astype(">f8"):
            for k in 1, 3, [1], [4, 2], 33, np.int8(2):
                for a, b in zip(ours.query(x, k), theirs.query(x, k), strict=True):
                    assert type(a) is type(b)
                    assert_allclose(a, b, strict=True)
            a, b = (tree.query_ball_point(x, 2, return_sorted=True) for tree in (ours, theirs))
            assert type(a) is type(b)
            assert_array_equal(a, b, strict=True)
        for name in "n", "m", "leafsize", "mins", "maxes", "data", "boxsize":
            assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
        assert ours.query_ball_tree(theirs, 2) == theirs.query_ball_tree(theirs, 2)


def test_indices_put_near_points_together():
    X = np.random.default_rng(0).random((5000, 2))
    order = cKDTree(X).indices
    assert_array_equal(np.sort(order), np.arange(5000))
    assert np.abs(np.diff(X[order], axis=0)).mean() < 0.05


def test_queries_and_other_trees_are_wrapped_into_the_box():
    tree = cKDTree([[0.0, 0], [9.5, 0]], boxsize=[10, 0])
    assert tree.query([-1e-300, 0], 2)[0].tolist() == [0, 0.5]
    assert tree.query([[29.5, -20]])[0] == 20
    assert tree.query_ball_tree(cKDTree([[-20.25, 0]]), 0.25) == [[0], [0]]


def test_pykdtrees_forms():
    tree = KDTree(np.array([0, 10, 30], np.float32), leafsize=16)
    distances, indices = tree.query(
        np.array([1, 28], np.float32), k=1, sqr_dists=True, distance_upper_bound=None
    )
    assert (distances.tolist(), indices.tolist()) == ([1, 4], [0, 2])
    distances, indices = tree.query([1], k=3, mask=[True, False, False])
    assert (distances.tolist(), indices.tolist()) == ([[9, 29, np.inf]], [[1, 2, 3]])
    assert tree.query([1], mask=[True] * 3)[1] == [3]


@pytest.mark.parametrize("boxsize", [None, 100])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_among_many_queries_one_that_is_not_finite_has_no_neighbours(bad, boxsize):
    tree = KDTree([[0, 0], [3, 4], [6, 8]], boxsize=boxsize)
    distances, indices = tree.query([[3, 3], [bad, 0], [6, 9]], k=2, distance_upper_bound=5)
    assert indices.tolist() == [[1, 0], [3, 3], [2, 3]]
    assert distances.tolist() == [[1, 18**0.5], [np.inf, np.inf], [1, np.inf]]
    assert [each.tolist() for each in tree.query([[0, bad]])] == [[np.inf], [3]]


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.astype(ml_dtypes.bfloat16),
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pd.Series(list(X)),
        lambda X: np.ma.array(X),
        lambda X: X.astype(object),
    ],
)
def test_the_trees_read_what_an_index_reads(form):
    X, Q = lattice(50, 3, 0).round(), lattice(9, 3, 1).round()
    truth = norms(Q, X, 2)
    assert_nearest(KDTree(form(X)).query(form(Q), 3), truth)
    assert_array_equal(BallTree(form(X)).query_radius(form(Q), 2.5, count_only=True), (truth <= 2.5).sum(1))


def test_masked_cells_and_integers_that_would_round_are_refused():
    with pytest.raises(ValueError, match="point 1 has nan in column 0"):
        KDTree(np.ma.masked_equal([[1.0], [-9.0]], -9))
    with pytest.raises(ValueError, match="cannot tell such integers apart"):
        KDTree(2**60 + np.array([[3], [1]]))


def test_a_tree_keeps_its_sample_weights_and_counts_without_them():
    tree = pickle.loads(pickle.dumps(SklearnTree([[0], [1], [5]], 40, "euclidean", [1, 2, 4])))
    assert (tree.sample_weight.tolist(), tree.sum_weight) == ([1, 2, 4], 7)
    assert tree.two_point_correlation([[0]], [2]).tolist() == [2]
    with pytest.raises(ValueError, match="sample_weight must have one value for each of 1 points"):
        SklearnTree([[0]], sample_weight=[1, 2])


def test_a_count_that_is_told_to_stop_measures_nothing():
    X = np.random.default_rng(0).random((500, 2))
    kernel = cKDTree(X)._point_set(2).by_tree.kernel
    assert kernel.histogram(X, np.array([0.4]), None, None, bytearray(1))[1] > 0
    assert kernel.histogram(X, np.array([0.4]), None, None, bytearray([1]))[1] == 0
    assert len(kernel.pairs_within(0.4, bytearray([1]), 0, 500)) == 0


@pytest.mark.skipif(sys.platform != "linux" or platform.machine() != "x86_64", reason="sets x86's flags")
def test_radii_of_zero_where_subnormals_are_flushed():
    code = """if True:
        import ctypes, numpy as np, nearkin.spatial
        X = np.random.default_rng(0).random((100, 3))
        X[7] = X[3]
        libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        libm.fegetenv(state)
        state[7] |= 0x8040
        libm.fesetenv(state)
        tree = nearkin.spatial.KDTree(X)
        for r in 0, 1e-200, 1e-160:
            assert tree.query_pairs(r) == {(3, 7)} and tree.count_neighbors(tree, r) == 102
            assert sorted(tree.query_ball_point(X[3], r)) == [3, 7]
        assert tree.query(X[3], distance_upper_bound=0) == (np.inf, 100)
    """
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


@pytest.mark.parametrize("count", [5, 200, 3000])
@pytest.mark.parametrize("queries", [0, 2, 64, 65, 300])
def test_any_number_of_queries_on_any_size_of_tree(count, queries):
    X, Q = lattice(count, 3, 0), lattice(queries, 3, 1)
    truth = np.c_[norms(Q, X, 2), np.full((queries, 1), np.inf)]
    for k, bound in (2, np.inf), (6, np.inf), (3, 1.1):
        order = truth.argsort(axis=1, kind="stable")[:, :k]
        nearest = np.take_along_axis(truth, order, 1)
        distances, indices = cKDTree(X).query(Q, k, distance_upper_bound=bound)
        assert_allclose(distances, np.where(nearest < bound, nearest, np.inf))
        assert_array_equal(indices, np.where(nearest < bound, order, count))


def test_an_empty_tree_finds_nothing():
    empty, full = cKDTree(np.empty((0, 2))), cKDTree([[0, 0]])
    assert empty.query([0, 0]) == (np.inf, 0)
    assert empty.query_ball_point([0, 0], 1) == []
    assert (empty.query_ball_tree(full, 1), full.query_ball_tree(empty, 1)) == ([], [[]])
    assert (empty.query_pairs(1), full.count_neighbors(empty, 1)) == (set(), 0)


def test_writing_to_the_data_changes_no_answer():
    X = lattice(100, 2, 0)
    tree = cKDTree(X)
    before = tree.count_neighbors(tree, 1)
    X[:] = 0
    assert tree.count_neighbors(tree, 1, p=2) == before
    assert tree.count_neighbors(tree, 1, p=1) < before


def test_lists_are_each_their_own_and_the_collector_is_left_as_it_was():
    tree = cKDTree([[0.0], [5.0]])
    lists = tree.query_ball_point([[2], [3]], 0.5)
    lists[0].append(7)
    assert lists[1] == []
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: cKDTree([[0, np.inf]]), "point 0 has inf in column 1"),
        (lambda tree: cKDTree(np.zeros((2, 2, 2))), "shape"),
        (lambda tree: cKDTree([[0, 1]], boxsize=1), "below its boxsize"),
        (lambda tree: cKDTree([[0, 0]], boxsize=[1, 1, 1]), "one for each of 2 columns"),
        (lambda tree: cKDTree([[0, 0]], boxsize=1).query([np.inf, 0]), "must be finite"),
        (lambda tree: tree.query([0, 0, 0]), "vectors of length 2"),
        (lambda tree: tree.query([0, np.nan]), "must be finite"),
        (lambda tree: tree.query([0, 0], 0), "k must be"),
        (lambda tree: tree.query([0, 0], [1, 1.5]), "k must be"),
        (lambda tree: tree.query([0, 0], p=0.5), "1 <= p"),
        (lambda tree: tree.query([0, 0], distance_upper_bound=np.nan), "at least 0"),
        (lambda tree: tree.query([[0, 0]] * 2, workers=0), "workers must be"),
        (lambda tree: tree.query([0, 0], mask=[True]), "each of 2 points"),
        (lambda tree: tree.query_ball_point([0, 0], -1), "r must be at least 0"),
        (lambda tree: tree.query_ball_point([[0, 0]] * 2, [1, 2, 3]), "shape"),
        (lambda tree: tree.query_pairs(np.nan), "r must be at least 0"),
        (lambda tree: tree.query_pairs(1, output_type="list"), "output_type"),
        (lambda tree: tree.query_ball_tree(cKDTree([[0]]), 1), "dimensionality"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=[1]), "each of 2 points"),
        (lambda tree: tree.count_neighbors(cKDTree([[0, 0]]), 1, weights=[1, 1]), "tuple"),
        (lambda tree: SklearnTree(tree.data).query_radius([[0]], 1), "features"),
        (lambda tree: SklearnTree(tree.data).query_radius([0, 0], 1), "2D"),
        (lambda tree: SklearnTree(tree.data).query_radius([[0, np.nan]], 1), "NaN"),
        (lambda tree: SklearnTree(tree.data).query([[0, 0]], 3), "only 2 rows"),
        (lambda tree: SklearnTree(tree.data, metric="precomputed"), "needs rows"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(cKDTree([[0, 0], [1, 1]]))


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        ("euclidean", {}),
        ("minkowski", {"p": 1}),
        ("minkowski", {"p": 3}),
        ("sqeuclidean", {}),
        ("seuclidean", {"V": [1, 9]}),
        ("haversine", {}),
        ("mahalanobis", {"VI": [[2, 1], [1, 2]]}),
    ],
)
def test_scikit_learns_trees(metric, parameters):
    X, Q = np.split(np.random.default_rng(0).random((900, 2)), [600])
    truth = pairwise(Q, X, metric, parameters.get("p", 2), {k: np.array(v) for k, v in parameters.items()})
    tree, radii = BallTree(X, metric=metric, **parameters), np.linspace(0, 0.2, 300)
    assert_nearest(tree.query(Q, 4), truth)
    assert_array_equal(tree.query(Q, return_distance=False), truth.argmin(1)[:, None])
    near = truth <= radii[:, None]
    assert_array_equal(tree.query_radius(Q, radii, count_only=True), near.sum(1))
    assert_array_equal(tree.two_point_correlation(Q, [0.2, 0.1]), [(truth <= r).sum() for r in (0.2, 0.1)])
    for sort_results in False, True:
        found = tree.query_radius(Q, radii, return_distance=True, sort_results=sort_results)
        for i, (rows, distances) in enumerate(zip(*found, strict=True)):
            assert_array_equal(np.sort(rows), np.flatnonzero(near[i]))
            assert_allclose(distances, np.sort(truth[i, rows]) if sort_results else truth[i, rows])


@pytest.mark.parametrize(
    "tree",
    [
        KDTree(lattice(50, 3, 0), boxsize=BOX),
        cKDTree(lattice(50, 3, 0, np.float32), leafsize=3),
        BallTree(lattice(50, 3, 0), metric="seuclidean"),
    ],
)
def test_a_pickle_names_only_public_classes_and_answers_the_same(tree):
    saved = pickle.dumps(tree)
    assert b"nearkin._" not in saved
    loaded = pickle.loads(saved)
    assert type(loaded) is type(tree)
    assert_array_equal(loaded.query(lattice(9, 3, 1), 4), tree.query(lattice(9, 3, 1), 4))
    with pytest.raises(ValueError, match="newer nearkin"):
        loaded.__setstate__(tree.__getstate__() | {"version": 99})


def test_the_trees_import_neither_scipy_nor_scikit_learn():
    code = "from nearkin import KDTree, spatial; import sys; assert not {'scipy', 'sklearn'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_tree_that_is_indexed_late_keeps_the_points_that_it_was_given():
    X = np.array([[0.0, 0], [3, 4], [6, 8]])
    tree = cKDTree(X)
    X[:] = 100
    assert tree.query([3, 3]) == (1, 1)
    assert cKDTree([[0, 0]]).count_neighbors(tree, 5) == 2


@pytest.mark.parametrize(
    ("data", "boxsize", "message"),
    [
        ([[0, np.nan]], None, "point 0 has nan in column 1"),
        ([[1e305]], None, "overflow"),
        ([[2]], 1, "boxsize"),
    ],
)
def test_bad_points_are_refused_before_any_search(data, boxsize, message):
    with pytest.raises(ValueError, match=message):
        cKDTree(data, boxsize=boxsize)
