"""Small and large k, and radius queries

Build plus search, Euclidean, float32. A radius is the median distance of the 30th neighbour."""

import faiss
import numpy as np
from sklearn.neighbors import NearestNeighbors

from bench import peers
from bench.datasets import points
from bench.harness import Case
from bench.machine import THREADS
from bench.search import SCANS, TREES, search_case
from nearkin import Index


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


CASES = [
    *(search_case("normal 100000x64", 2000, SCANS, k=k, limit=2) for k in (1, 100, 1000)),
    *(search_case("fashion", 1000, SCANS, k=k, limit=2) for k in (1, 100, 1000)),
    search_case("normal 200000x3", 20_000, TREES, k=100),
    search_case("normal 200000x3", 2000, TREES, k=1000),
    radius_case("normal 100000x64", 2000, {"FAISS": faiss_flat}),
    radius_case("fashion", 1000, {"FAISS": faiss_flat}),
    radius_case("uniform 200000x3", 50_000, {"SciPy": scipy_tree, "nanoflann": nanoflann_tree}),
]
