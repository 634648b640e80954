"""A small search on each route, for tests of what holds on all of them."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from stages import embeddings, force

from nearkin import Index
from nearkin._search.methods import tuning


def with_gaps(A):
    return np.where(np.random.default_rng(0).random(A.shape) < 0.1, np.nan, A)


def route(
    patch, metric="euclidean", columns=64, rows=2100, stage=None, change=np.asarray, own=False, **options
):
    """A function that builds an index and searches it. Some rows and queries coincide, and some are zeros."""
    if stage:
        force(stage, patch)
    patch.setattr(tuning, "QUERY_COST", 0)  # so that few rows are approximated
    X = embeddings(np.random.default_rng(0), rows, columns)
    X[7], X[9] = X[3], 0
    X = change(X)
    Q = None if own else X[:300]

    def search(k=10, radius=None):
        index = Index(X, metric, **{"algorithm": "brute", "n_jobs": 1} | options)
        return index.search(Q, k) if radius is None else index.within(X[:300], radius)

    return search


ROUTES = {
    "tree": partial(route, columns=3, algorithm="kd_tree"),
    "direct": partial(route, columns=8, rows=100, algorithm="auto"),
    "plain": partial(route, columns=8, rows=600, stage="plain"),
    "cells": partial(route, stage="cells"),
    "cells, manhattan": partial(route, metric="manhattan", stage="cells"),
    "codes": partial(route, stage="codes"),
    "codes, own rows": partial(route, stage="codes", own=True),
    "heads": partial(route, metric="cosine", stage="heads"),
    "heads, own rows": partial(route, stage="heads", own=True),
    "coarse heads": partial(route, stage="coarse"),
    "inner product": partial(route, metric="inner_product", stage="heads"),
    "inner product, cells": partial(route, metric="inner_product", stage="cells"),
    "bits": partial(route, metric="jaccard", change=lambda A: A > 0.1),
    "missing": partial(route, metric="nan_euclidean", columns=20, change=with_gaps),
    "scipy": partial(route, metric="canberra", columns=4, rows=400),
    "approximate": partial(route, columns=26, rows=20_100, recall=0.8),
} | {
    f"sparse, {metric}": partial(route, metric=metric, rows=600, change=lambda A: csr_array(A * (A > 0.6)))
    for metric in ("euclidean", "chebyshev", "inner_product", "jaccard")
}
