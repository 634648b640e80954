"""A small search on each route, for tests of what holds on all of them."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from stages import embeddings, force

from nearkin import Index
from nearkin._search.methods import tuning
from nearkin._search.methods.approximate.graph import Graph
from nearkin._search.methods.work import counting


def with_gaps(A):
    return np.where(np.random.default_rng(0).random(A.shape) < 0.1, np.nan, A)


def route(
    patch, metric="euclidean", columns=64, rows=2100, stage=None, change=np.asarray, own=False, **options
):
    """A function that builds an index and searches it. Some rows and queries coincide, and some are zeros."""
    if stage:
        force(stage, patch)
    patch.setattr(tuning, "SKETCH_SECONDS", 0)  # so that few rows are approximated
    X = embeddings(np.random.default_rng(0), rows, columns)
    X[7], X[9] = X[3], 0
    X = change(X)
    Q = None if own else X[:300]

    def search(k=10, radius=None):
        index = Index(X, metric, **{"algorithm": "brute", "n_jobs": 1} | options)
        return index.search(Q, k) if radius is None else index.within(X[:300], radius)

    return search


def single_queries(patch, graph=False, **options):
    """The same, for a prepared index that answers each query in one call."""
    if graph:
        for name in "APPROXIMATE_FROM_ROWS", "APPROXIMATE_FROM_VALUES", "GRAPH_FROM_ROWS", "WALK_SECONDS":
            patch.setattr(tuning, name, 0)
        patch.setattr(Graph, "_cost", lambda *arguments: 0)
        options["recall"] = 0.8
    else:
        force("heads", patch)
    X = embeddings(np.random.default_rng(0), 4200, 64)

    def search(k=10, radius=None):
        index = Index(X, **{"algorithm": "auto" if graph else "brute", "n_jobs": 1} | options).prepare()
        with counting() as work:
            index.search(X[:3], k)
        assert ("Graph" if graph else "Scan") in work.methods
        return index.search(X[3:4], k) if radius is None else index.within(X[:1], radius)

    return search


ROUTES = {
    "single queries": single_queries,
    "graph": partial(single_queries, graph=True),
    "tree": partial(route, columns=3, algorithm="kd_tree"),
    "direct": partial(route, columns=8, rows=100, algorithm="auto"),
    "plain": partial(route, columns=8, rows=600, stage="plain"),
    "cells": partial(route, stage="cells"),
    "cells, manhattan": partial(route, metric="manhattan", stage="cells"),
    "codes": partial(route, stage="codes"),
    "codes, own rows": partial(route, stage="codes", own=True),
    "heads": partial(route, metric="cosine", stage="heads"),
    "heads, own rows": partial(route, stage="heads", own=True),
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
