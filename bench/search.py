"""Cases that build an index and find the k nearest rows, and the check of their answers."""

from functools import partial

import numpy as np

from bench import peers
from bench.datasets import points
from bench.harness import Case

CHECKED = 200_000  # neighbours x columns that a check looks at, at most, beyond ten queries

BLAS = {"FAISS: BLAS": peers.faiss_flat, "intelex": peers.intelex}
SCANS = {**BLAS, "scikit-learn": peers.scikit_learn}
TREES = {"pykdtree": peers.pykdtree_tree, "nanoflann": peers.nanoflann_tree, "SciPy": peers.scipy_tree}
INTELEX_TREE = {"intelex: tree": partial(peers.intelex, algorithm="kd_tree")}
SKLEARN_TREE = {"scikit-learn: tree": partial(peers.scikit_learn, algorithm="kd_tree")}


def distances_to(found, X, Q, metric):
    """Sorted float64 distances from the first few queries to the rows found for them."""
    found = np.reshape(found, (len(Q), -1))
    found = found[: 10 + CHECKED // (found.shape[1] * X.shape[1])]
    rows, queries = X[found].astype(float), Q[: len(found), None].astype(float)
    if metric == "inner_product":  # less the least that it could be, so as to be positive
        longest = np.linalg.norm(X, axis=1).max()
        return np.sort(longest * np.linalg.norm(queries, axis=2) - (rows * queries).sum(2))
    if metric == "cosine":
        rows, queries = (each / np.linalg.norm(each, axis=2, keepdims=True) for each in (rows, queries))
    return np.sort(np.linalg.norm(rows - queries, peers.POWERS.get(metric, 2), axis=2))


def agreement(theirs, ours):
    """The share of their neighbours that are as near as they should be; any row of a tie will do."""
    if np.any(theirs < ours * (1 - 1e-6) - 1e-12):
        raise AssertionError("A peer found a nearer row than nearkin did.")
    return np.mean(theirs <= ours[:, -1:] * (1 + 1e-6) + 1e-12)


def same_neighbours(found, ours, X, Q, k, metric):
    return agreement(distances_to(found, X, Q, metric), distances_to(ours, X, Q, metric))


def search_case(
    name, queries, rivals, k=10, metric="euclidean", dtype="float32", ours=peers.nearkin, limit=10
):
    details = [
        f"{queries:,} queries",
        f"k={k}",
        *(each for each in (metric, dtype) if each not in ("euclidean", "float32")),
    ]
    return Case(
        ", ".join([name, *details]),
        lambda: (*points(name, queries, dtype), k, metric),
        {"nearkin": ours, **rivals},
        same_neighbours,
        limit,
    )
