"""The tree classes

Each method beside the library whose interface it has, in float64. Cases that name a build include it.
Peers get every thread where they take any, which scikit-learn's trees and SciPy's pair methods do not."""

from functools import partial

import numpy as np
import pykdtree.kdtree
import scipy.spatial
import sklearn.neighbors

import nearkin
import nearkin.spatial
from bench import peers
from bench.datasets import points
from bench.harness import Case, Contender, same_values
from bench.machine import THREADS

SINGLE_CALLS = 1000
OURS = {"nearkin": nearkin.spatial.cKDTree}
SCIPY = {**OURS, "SciPy: midpoint": peers.scipy_index, "SciPy: median": scipy.spatial.cKDTree}
PYKDTREE = {**SCIPY, "pykdtree": pykdtree.kdtree.KDTree}
PERIODIC = {
    "nearkin": partial(nearkin.spatial.cKDTree, boxsize=1),
    "SciPy": partial(scipy.spatial.cKDTree, boxsize=1, balanced_tree=False),
}
SKLEARN = {"nearkin": nearkin.KDTree, "scikit-learn": sklearn.neighbors.KDTree}
HAVERSINE = {
    "nearkin": partial(nearkin.BallTree, metric="haversine"),
    "scikit-learn": partial(sklearn.neighbors.BallTree, metric="haversine"),
}


def sizes(answer):
    """What two answers must share, though they may list their neighbours in any order."""
    if isinstance(answer, set | dict) or hasattr(answer, "nnz"):
        return answer.nnz if hasattr(answer, "nnz") else len(answer)
    if isinstance(answer, list) or answer.dtype == object:
        return [len(each) for each in answer]
    return len(answer) if answer.dtype.names or (answer.ndim == 2 and answer.dtype.kind == "i") else answer


def same_sizes(answer, ours, *data):
    return same_values(sizes(answer), sizes(ours))


def workers(tree):
    return {"workers": THREADS} if hasattr(tree, "query_ball_point") else {}


def case(name, queries, title, builders, run, neighbours=10, scale=1):
    """`run(tree, Q, r)` is timed. A typical query has about `neighbours` rows within r."""

    def data():
        X, Q = (scale * each for each in points(name, queries, "float64"))
        return X, Q, float(np.median(peers.scipy_index(X).query(Q[:200], [neighbours])[0]))

    def prepare(build, X, Q, r):
        tree = build(X)
        return tree, build(Q) if "two trees" in title else Q, r

    contenders = {peer: Contender(run, partial(prepare, build)) for peer, build in builders.items()}
    return Case(
        f"{name}: {title.format(queries=f'{queries:,} queries', n=neighbours)}", data, contenders, same_sizes
    )


def query_case(name, queries, k, builders=PYKDTREE, details="", **options):
    def run(build, X, Q):
        tree = build(X)
        return tree.query(Q, k, **options, **workers(tree))[0]

    contenders = {peer: partial(run, build) for peer, build in builders.items()}
    title = f"{name}: build and query, {queries:,} queries, k={k}{details}"
    return Case(title, partial(points, name, queries, "float64"), contenders)


def ball(tree, Q, r):
    return tree.query_ball_point(Q, r, **workers(tree))


def ball_lengths(tree, Q, r):
    return tree.query_ball_point(Q, r, return_length=True, **workers(tree))


def pairs(output_type):
    return lambda tree, Q, r: tree.query_pairs(r, output_type=output_type)


def matrix(output_type):
    return lambda tree, other, r: tree.sparse_distance_matrix(other, r, output_type=output_type)


def count(tree, other, r):
    return tree.count_neighbors(other, np.array([r]))


def weighted_bins(tree, other, r):
    weights = tree.data[:, 0].copy(), other.data[:, 0].copy()
    return tree.count_neighbors(other, np.linspace(0, r, 20), weights=weights, cumulative=False)


def bins(tree, other, r):
    return tree.count_neighbors(other, np.geomspace(r / 100, r, 20), cumulative=False)


def one_by_one(search):
    return lambda tree, Q, r: [search(tree, Q, i, r) for i in range(SINGLE_CALLS)]


def outlier_case(name, rows):
    def run(module, X):
        return module.LocalOutlierFactor(n_jobs=THREADS).fit_predict(X)

    contenders = {"nearkin": partial(run, nearkin), "scikit-learn": partial(run, sklearn.neighbors)}
    return Case(
        f"{name}: LocalOutlierFactor, {rows:,} rows",
        lambda: (points(name, 0, "float64")[0][:rows],),
        contenders,
    )


CASES = [
    query_case("building", 50_000, 8),
    query_case("uniform 2000x2", 2000, 1),
    query_case("cities", 50_000, 4, details=", within 0.1", distance_upper_bound=0.1),
    query_case("normal 50000x3", 20_000, 8, SCIPY, ", p=1", p=1),
    query_case("uniform 50000x3", 20_000, 8, PERIODIC, ", boxsize"),
    case("building", 50_000, "query_ball_point, {queries}, {n} each", SCIPY, ball),
    case("cities", 5000, "query_ball_point, {queries}, {n} each", SCIPY, ball, 100),
    case("normal 50000x3", 20_000, "query_ball_point lengths, {queries}, {n} each", SCIPY, ball_lengths, 100),
    case(
        "building",
        50_000,
        "query_ball_tree, two trees, {n} each",
        SCIPY,
        lambda a, b, r: a.query_ball_tree(b, r),
    ),
    case("uniform 2000x2", 200, "query_pairs array, {n} each", SCIPY, pairs("ndarray")),
    case("building", 200, "query_pairs array, {n} each", SCIPY, pairs("ndarray")),
    case("uniform 30000x2", 200, "query_pairs array, {n} each", SCIPY, pairs("ndarray"), 200),
    case("building", 50_000, "query_pairs set, {n} each", SCIPY, pairs("set")),
    case("uniform 50000x3", 200, "query_pairs array, boxsize, {n} each", PERIODIC, pairs("ndarray"), 30),
    case("uniform 50000x2", 50_000, "count_neighbors, two trees, {n} each", SCIPY, count, 2740),
    case("building", 50_000, "count_neighbors, two trees, {n} each", SCIPY, count),
    case("normal 20000x3", 20_000, "count_neighbors, two trees, 20 weighted bins", SCIPY, weighted_bins, 300),
    case("uniform 20000x3", 20_000, "count_neighbors, two trees, boxsize, 20 bins", PERIODIC, bins, 300),
    case("building", 50_000, "sparse_distance_matrix COO, two trees, {n} each", SCIPY, matrix("coo_matrix")),
    case(
        "uniform 20000x2",
        20_000,
        "sparse_distance_matrix array, two trees, {n} each",
        SCIPY,
        matrix("ndarray"),
        100,
    ),
    case(
        "uniform 20000x3",
        20_000,
        "sparse_distance_matrix DOK, two trees, {n} each",
        SCIPY,
        matrix("dok_matrix"),
    ),
    case(
        "building",
        SINGLE_CALLS,
        "query, {queries} one by one",
        PYKDTREE,
        one_by_one(lambda tree, Q, i, r: tree.query(Q[i : i + 1], 8)[0]),
    ),
    case(
        "building",
        SINGLE_CALLS,
        "query_ball_point, {queries} one by one",
        SCIPY,
        one_by_one(lambda tree, Q, i, r: tree.query_ball_point(Q[i], r)),
    ),
    case("building", 20_000, "KDTree.query, {queries}", SKLEARN, lambda tree, Q, r: tree.query(Q, 8)[0]),
    case(
        "building",
        20_000,
        "KDTree.query_radius, {queries}, {n} each",
        SKLEARN,
        lambda tree, Q, r: tree.query_radius(Q, r),
        30,
    ),
    case(
        "cities",
        5000,
        "BallTree.query_radius, haversine, {queries}",
        HAVERSINE,
        lambda tree, Q, r: tree.query_radius(Q, r),
        30,
        np.pi / 180,
    ),
    outlier_case("normal 2000x2", 2000),
    outlier_case("building", 50_000),
    outlier_case("shuttle", 20_000),
    outlier_case("glove", 15_000),
]
