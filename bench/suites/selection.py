"""Small and large k, and radius queries

Build plus search, Euclidean, float32. A radius is the median distance of the 30th neighbour.

The last cases time our own two ways to keep the k nearest, a heap and a buffer that is sorted now and then,
without the build. Beside them, "nearkin" is the one that it chooses."""

from functools import partial
from unittest.mock import patch

import faiss
import numpy as np
from sklearn.neighbors import NearestNeighbors

from bench import peers
from bench.datasets import points
from bench.harness import Case, Contender
from bench.machine import THREADS
from bench.search import SCANS, TREES, search_case
from bench.suites.sparse import documents
from nearkin import Index
from nearkin._search.methods import method


def with_radius(name, queries):
    X, Q = points(name, queries)
    return X, Q, float(np.median([np.partition(np.linalg.norm(X - q, axis=1), 29)[29] for q in Q[:9]]))


# Each returns how many rows it found for each query.
def nearkin(X, Q, radius):
    return np.diff(Index(X).within(Q, radius)[2])


def faiss_flat(X, Q, radius):
    faiss.cvar.distance_compute_blas_threshold = 0
    return np.diff(peers.faiss_index(X).range_search(Q, radius**2)[0])


def scikit_learn(X, Q, radius):
    return [*map(len, NearestNeighbors(n_jobs=THREADS).fit(X).radius_neighbors(Q, radius)[1])]


def scipy_tree(X, Q, radius):
    return [*map(len, peers.scipy_index(X).query_ball_point(Q, radius, workers=THREADS, return_sorted=False))]


def nanoflann_tree(X, Q, radius):
    return [*map(len, peers.nanoflann_index(X).radius_neighbors(Q, radius, n_jobs=THREADS)[1])]


def radius_case(name, queries, rivals):
    contenders = {"nearkin": nearkin, "scikit-learn": scikit_learn, **rivals}
    return Case(f"{name}, {queries:,} queries, radius", lambda: with_radius(name, queries), contenders)


def keeping(run, heap):
    """Each contender has a process of its own, so the patch reaches no other."""

    def prepare(X, Q, k, metric):
        if heap is not None:
            patch.object(method, "uses_heap", lambda *arguments: heap).start()
        return Index(X, metric), Q, k

    return Contender(run, prepare)


def at_once(index, Q, k):
    return index.search(Q, k).indices


def one_by_one(index, Q, k):
    return np.vstack([index.search(Q[i : i + 1], k).indices for i in range(len(Q))])


def heap_case(name, data, k, run=at_once):
    ways = {"nearkin": None, "nearkin, heap": True, "nearkin, buffer": False}
    contenders = {way: keeping(run, heap) for way, heap in ways.items()}
    return Case(f"heap or buffer: {name}, k={k}", partial(data, k), contenders)


def dense(name, queries, k):
    return *points(name, queries), k, "euclidean"


def text(k):
    X, Q, _, metric = documents(100, "cosine")
    return X, Q, k, metric


CASES = [
    *(search_case("normal 100000x64", 2000, SCANS, k=k, limit=2) for k in (1, 100, 1000)),
    *(search_case("fashion", 1000, SCANS, k=k, limit=2) for k in (1, 100, 1000)),
    search_case("normal 200000x3", 20_000, TREES, k=100),
    search_case("normal 200000x3", 2000, TREES, k=1000),
    radius_case("normal 100000x64", 2000, {"FAISS": faiss_flat}),
    radius_case("fashion", 1000, {"FAISS": faiss_flat}),
    radius_case("uniform 200000x3", 50_000, {"SciPy": scipy_tree, "nanoflann": nanoflann_tree}),
    *(
        heap_case("normal 200000x3, 20,000 queries", partial(dense, "normal 200000x3", 20_000), k)
        for k in (1, 10, 100)
    ),
    *(
        heap_case("normal 100000x64, 2,000 queries", partial(dense, "normal 100000x64", 2000), k)
        for k in (10, 100)
    ),
    *(
        heap_case(
            "normal 200000x3, 500 single queries", partial(dense, "normal 200000x3", 500), k, one_by_one
        )
        for k in (10, 100)
    ),
    *(heap_case("sparse text, 1,000 queries", text, k) for k in (10, 100)),
]
