"""Each library's way to build an index and search it, at the settings that suit it best."""

import faiss
import numpy as np
import pykdtree.kdtree
import pynanoflann
import scipy.spatial
import sklearn.neighbors
import sklearnex.neighbors
from threadpoolctl import threadpool_limits

from bench.machine import THREADS
from nearkin import Index

FAISS_BATCH = 1024  # queries; FAISS is up to 1.6 times slower when given many more at once
SCIPY_THREADS_FROM = 500  # queries; SciPy starts new threads in every call
POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
FAISS_METRICS = {
    "euclidean": faiss.METRIC_L2,
    "manhattan": faiss.METRIC_L1,
    "chebyshev": faiss.METRIC_Linf,
    "cosine": faiss.METRIC_INNER_PRODUCT,
    "inner_product": faiss.METRIC_INNER_PRODUCT,
}


def in_one_thread(*data):
    """Prepares a contender whose calls may be so short that waking its threads would slow it."""
    threadpool_limits(1)
    return data


def nearkin(X, Q, k, metric, **options):
    return Index(X, metric, **options).search(Q, k).indices


def numpy_baseline(X, Q, k, metric):
    """What one would write without a library: a matrix product and a partition, a block at a time."""
    if metric == "cosine":
        X = X / np.linalg.norm(X, axis=1, keepdims=True)
    half_norms = 0 if metric == "inner_product" else np.einsum("ij,ij->i", X, X) / 2
    found = []
    for start in range(0, len(Q), 256):
        scores = Q[start : start + 256] @ X.T
        np.subtract(half_norms, scores, out=scores)
        nearest = np.argpartition(scores, k - 1)[:, :k]
        found.append(np.take_along_axis(nearest, np.take_along_axis(scores, nearest, 1).argsort(), 1))
    return np.vstack(found)


def scikit_learn(X, Q, k, metric, algorithm="brute", module=sklearn.neighbors):
    model = module.NearestNeighbors(n_neighbors=k, metric=metric, algorithm=algorithm, n_jobs=THREADS)
    return model.fit(X).kneighbors(Q)[1]


def intelex(X, Q, k, metric, algorithm="brute"):
    return scikit_learn(X, Q, k, metric, algorithm, sklearnex.neighbors)


def faiss_index(X, metric="euclidean"):
    index = (
        faiss.IndexFlatL2(X.shape[1])
        if metric == "euclidean"
        else faiss.IndexFlat(X.shape[1], FAISS_METRICS[metric])
    )
    index.add(X)
    return index


def faiss_flat(X, Q, k, metric, blas=True):
    faiss.cvar.distance_compute_blas_threshold = 0 if blas else 2**31 - 1
    if metric == "cosine":
        X = unit_rows(X)
    index = faiss_index(X, metric)
    return np.vstack([index.search(Q[i : i + FAISS_BATCH], k)[1] for i in range(0, len(Q), FAISS_BATCH)])


def unit_rows(X):
    X = X.astype(np.float32)
    faiss.normalize_L2(X)
    return X


def faiss_knn(X, Q, k, metric, blas=True):
    """One search, with no copy of the rows."""
    faiss.cvar.distance_compute_blas_threshold = 0 if blas else 2**31 - 1
    return faiss.knn(Q, unit_rows(X) if metric == "cosine" else X, k, FAISS_METRICS[metric])[1]


def scipy_index(X):
    return scipy.spatial.cKDTree(X, balanced_tree=False, compact_nodes=False)


def scipy_workers(Q):
    return THREADS if len(Q) >= SCIPY_THREADS_FROM else 1


def scipy_tree(X, Q, k, metric):
    return scipy_index(X).query(Q, k, p=POWERS[metric], workers=scipy_workers(Q))[1]


def pykdtree_tree(X, Q, k, metric):
    return pykdtree.kdtree.KDTree(X).query(Q, k)[1]


def nanoflann_index(X, metric="euclidean"):
    tree = pynanoflann.KDTree(leaf_size=20, metric=f"l{POWERS[metric]}")
    tree.fit(X)
    return tree


def nanoflann_tree(X, Q, k, metric):
    return nanoflann_index(X, metric).kneighbors(Q, k, n_jobs=THREADS)[1]
