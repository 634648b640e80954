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


def case(name, queries, method, builders, run, neighbours=10, scale=1, two_trees=False):
    """`run(tree, Q, r)` is timed; Q may be a tree too. A typical query has `neighbours` rows within r."""

    def data():
        X, Q = (scale * each for each in points(name, queries, "float64"))
        return X, Q, float(np.median(peers.scipy_index(X).query(Q[:200], [neighbours])[0]))

    def prepare(build, X, Q, r):
        return build(X), build(Q) if two_trees else Q, r

    contenders = {peer: Contender(run, partial(prepare, build)) for peer, build in builders.items()}
    return Case(f"{name}: {method}, {neighbours:,} neighbours each", data, contenders, same_sizes)


pair_case = partial(case, two_trees=True)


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


def ball_tree(tree, other, r):
    return tree.query_ball_tree(other, r)


def nearest(tree, Q, r):
    return tree.query(Q, 8)[0]


def radius(tree, Q, r):
    return tree.query_radius(Q, r)


def each_nearest(tree, Q, r):
    return np.array([tree.query(Q[i : i + 1], 8)[0] for i in range(len(Q))])


def each_ball(tree, Q, r):
    return [tree.query_ball_point(point, r) for point in Q]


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
    case("building", 1000, "1,000 calls of query", PYKDTREE, each_nearest, 8),
    case("building", 1000, "1,000 calls of query_ball_point", SCIPY, each_ball),
    case("building", 50_000, "query_ball_point", SCIPY, ball),
    case("cities", 5000, "query_ball_point", SCIPY, ball, 100),
    case("normal 50000x3", 20_000, "query_ball_point, lengths", SCIPY, ball_lengths, 100),
    pair_case("building", 50_000, "query_ball_tree", SCIPY, ball_tree),
    case("uniform 2000x2", 200, "query_pairs, array", SCIPY, pairs("ndarray")),
    case("building", 200, "query_pairs, array", SCIPY, pairs("ndarray")),
    case("uniform 30000x2", 200, "query_pairs, array", SCIPY, pairs("ndarray"), 200),
    case("uniform 50000x3", 200, "query_pairs, array, boxsize", PERIODIC, pairs("ndarray"), 30),
    case("building", 50_000, "query_pairs, set", SCIPY, pairs("set")),
    pair_case("uniform 50000x2", 50_000, "count_neighbors", SCIPY, count, 2740),
    pair_case("building", 50_000, "count_neighbors", SCIPY, count),
    pair_case("normal 20000x3", 20_000, "count_neighbors, 20 weighted bins", SCIPY, weighted_bins, 300),
    pair_case("uniform 20000x3", 20_000, "count_neighbors, 20 bins, boxsize", PERIODIC, bins, 300),
    pair_case("building", 50_000, "sparse_distance_matrix, COO", SCIPY, matrix("coo_matrix")),
    pair_case("uniform 20000x2", 20_000, "sparse_distance_matrix, array", SCIPY, matrix("ndarray"), 100),
    pair_case("uniform 20000x3", 20_000, "sparse_distance_matrix, DOK", SCIPY, matrix("dok_matrix")),
    case("building", 20_000, "KDTree.query", SKLEARN, nearest, 8),
    case("building", 20_000, "KDTree.query_radius", SKLEARN, radius, 30),
    case("cities", 5000, "BallTree.query_radius, haversine", HAVERSINE, radius, 30, np.pi / 180),
    outlier_case("normal 2000x2", 2000),
    outlier_case("building", 50_000),
    outlier_case("shuttle", 20_000),
    outlier_case("glove", 15_000),
]
