"""Small, repeated and unusual calls

Calls in which the work around the search counts as much as the search. Each time is that of the whole call,
with any build, but for the cases on a "built tree". Where a call takes microseconds on a tree or a growing
index, the peers have one OpenMP thread, which is quicker than two."""

from functools import partial

import numpy as np
import pykdtree.kdtree
import scipy.spatial

import nearkin
import nearkin.spatial
from bench import peers
from bench.datasets import points
from bench.harness import Case, Contender
from bench.peers import in_one_thread
from bench.search import same_neighbours
from bench.suites.spatial import HAVERSINE, same_sizes

EARTH_KM = 6371
TREES = {"nearkin": nearkin.spatial.cKDTree, "SciPy": peers.scipy_index}
WITH_PYKDTREE = {**TREES, "pykdtree": pykdtree.kdtree.KDTree}
ONCE = {
    "nearkin": lambda X, Q, k, metric: nearkin.knn(X, Q, k, metric).indices,
    "FAISS: direct": partial(peers.faiss_knn, blas=False),
    "FAISS: BLAS": peers.faiss_knn,
    "FAISS: BLAS, one thread": Contender(peers.faiss_knn, in_one_thread),
}


def some(name, rows, queries, dtype="float32"):
    X, Q = points(name, queries, dtype)
    return X[:rows].copy(), Q.copy()


def once(title, name, rows, queries, k, metric="euclidean"):
    def data():
        return *some(name, rows, queries), k, metric

    details = f", {metric}" * (metric != "euclidean")
    return Case(f"{title}: {name}, {rows:,} rows, {queries:,} queries{details}", data, ONCE, same_neighbours)


def grow(make, X):
    """As in removing near copies from a stream."""
    index = make(X[:1])
    found = []
    for row in X[1:, None]:
        found.append(index.search(row, 1)[1][0, 0])
        index.add(row)
    return found


def growing(name, rows):
    makers = {"nearkin": nearkin.Index, "FAISS": peers.faiss_index}
    contenders = {peer: Contender(partial(grow, make), in_one_thread) for peer, make in makers.items()}
    return Case(f"Search, then add: {name}, to {rows:,} rows", lambda: some(name, rows, 1)[:1], contenders)


def tiny(count, periodic=False):
    def run(build, X, Q):
        return build(X).query(Q, 3)[0]

    builders = WITH_PYKDTREE
    if periodic:
        builders = {"nearkin": nearkin.spatial.cKDTree, "SciPy": scipy.spatial.cKDTree}
        builders = {peer: partial(build, boxsize=1) for peer, build in builders.items()}
    return Case(
        f"Build and query: {count} points{', periodic' * periodic}",
        partial(some, f"uniform {count}x3", count, count, "float64"),
        {peer: Contender(partial(run, build), in_one_thread) for peer, build in builders.items()},
    )


def in_calls(size, calls=200):
    def run(tree, Q):
        return [tree.query(each, 5)[0] for each in Q]

    def prepare(build, X, Q):
        return in_one_thread(build(X), np.split(Q, calls))

    return Case(
        f"Built tree: cities, {calls} calls of {size} queries",
        partial(points, "cities", size * calls, "float64"),
        {peer: Contender(run, partial(prepare, build)) for peer, build in WITH_PYKDTREE.items()},
    )


def on_earth(km, count_only):
    def run(tree, Q):
        return tree.query_radius(Q, km / EARTH_KM, count_only=count_only)

    def prepare(build, X, Q):
        return build(np.radians(X)), np.radians(Q)

    return Case(
        f"Built tree: cities, 500 queries, {'counted' if count_only else 'listed'} within {km:,} km",
        partial(points, "cities", 500, "float64"),
        {peer: Contender(run, partial(prepare, build)) for peer, build in HAVERSINE.items()},
        same_sizes,
    )


def two_trees(title, rows, others, run):
    def prepare(build, X, Q):
        return build(X), build(Q)

    return Case(
        f"Built trees: {rows:,} cities against {others:,}, {title}",
        partial(some, "cities", rows, others, "float64"),
        {peer: Contender(run, partial(prepare, build)) for peer, build in TREES.items()},
        same_sizes,
    )


def counting(r, p=2):
    return lambda tree, other: np.array([tree.count_neighbors(other, r, p)], float)


CASES = [
    *(
        once("Re-ranking", "word means", rows, 1, 10, metric)
        for rows in (300, 4000)
        for metric in ("euclidean", "inner_product")
    ),
    once("Once", "word means", 70_000, 10, 10),
    *(
        once("Assignment", name, centres, queries, 1)
        for name, queries in [("flights", 200_000), ("glove", 50_000), ("word means", 20_000)]
        for centres in (8, 64, 1024)
    ),
    growing("word means", 500),
    growing("word means", 4000),
    growing("letter", 4000),
    *(tiny(count, periodic) for periodic in (False, True) for count in (10, 50, 200)),
    in_calls(2),
    in_calls(10),
    *(on_earth(km, count_only) for km in (500, 3000) for count_only in (False, True)),
    two_trees("query_ball_tree", 200_000, 100, lambda tree, other: tree.query_ball_tree(other, 0.3)),
    two_trees(
        "sparse_distance_matrix",
        200_000,
        100,
        lambda tree, other: tree.sparse_distance_matrix(other, 0.3, output_type="ndarray"),
    ),
    two_trees("count_neighbors", 200_000, 100, counting(3)),
    two_trees("count_neighbors, p=3", 30_000, 10_000, counting(10, 3)),
    two_trees("count_neighbors, p=1.7", 30_000, 10_000, counting(10, 1.7)),
    two_trees("count_neighbors of every pair", 100_000, 100_000, counting(1000)),
]
