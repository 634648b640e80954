"""Approximate search in other uses

The graph is each row's 15 nearest, build included; nearkin is asked for the recall that pynndescent delivers
by default, whose compilation is not timed. The other cases are at `recall=0.95` and k = 10, against nearkin's
exact search. They are a batch of 5,000 queries, or the build and 20,000 queries on synthetic clusters."""

from functools import partial

import numpy as np

from bench.approximate import K, mixture, recall_of
from bench.datasets import points
from bench.harness import Case, Contender, Noted
from bench.machine import THREADS
from nearkin import Index

GRAPH_K = 15
GRAPH_SAMPLE = 2000
GRAPH_RECALLS = {"minilm": 0.925, "fashion": 0.99}


def graph_data(name):
    X = points(name, 0)[0]
    return X, Index(X).search(None, GRAPH_K, ids=np.arange(GRAPH_SAMPLE)).indices


def our_graph(recall, X, truth):
    found = Index(X, recall=recall).search(None, GRAPH_K).indices
    return Noted(found, {"recall": recall_of(found, truth)})


def descent_graph(X, truth):
    from pynndescent import NNDescent

    # Its first neighbour is the row itself.
    return NNDescent(X, n_neighbors=GRAPH_K + 1, n_jobs=THREADS, random_state=0).neighbor_graph[0][:, 1:]


def compiled(X, truth):
    """Only a run at full size compiles all that the timed one uses."""
    descent_graph(X, truth)
    return X, truth


def graph_case(name, recall):
    return Case(
        f"graph of {name}",
        partial(graph_data, name),
        {"nearkin": partial(our_graph, recall), "pynndescent": Contender(descent_graph, compiled)},
        lambda found, ours, X, truth: recall_of(found, truth),
        limit=60,
        rounds=1,
    )


def stored_as(name, dtype):
    X, Q = points(name, 5000)
    scale = 127 / np.abs(X).max() if dtype == "int8" else 1
    return (X * scale).astype(dtype), Q * scale


def built(metric, recall, edited, X, Q):
    if edited:
        index = Index(X[: len(X) * 9 // 10], metric, recall=recall)
        index.add(X[len(index) :])
        index.remove(np.arange(0, len(X), 10))
    else:
        index = Index(X, metric, recall=recall)
    index.search(Q, K)
    return index, Q


def batch_case(name, metric="euclidean", dtype="float32", edited=False):
    def search(index, Q):
        return index.search(Q, K).indices

    return Case(
        ", ".join([name, metric, dtype, *["a tenth added and a tenth removed"] * edited]),
        partial(stored_as, name, dtype),
        {
            "nearkin": Contender(search, partial(built, metric, 0.95, edited)),
            "exact": Contender(search, partial(built, metric, None, edited)),
        },
        lambda exact, ours, X, Q: recall_of(ours, exact),
    )


def growth_case(rows):
    def search(recall, X, Q):
        return Index(X, recall=recall).search(Q, K).indices

    return Case(
        f"mixture {rows}x48, with build",
        partial(mixture, rows, 48, 20_000),
        {"nearkin": partial(search, 0.95), "exact": partial(search, None)},
        lambda exact, ours, X, Q: recall_of(ours, exact),
        limit=60,
        rounds=1,
    )


CASES = [
    *(graph_case(name, recall) for name, recall in GRAPH_RECALLS.items()),
    *(batch_case(name, metric) for name in ("minilm", "glove") for metric in ("cosine", "inner_product")),
    *(batch_case("minilm", dtype=dtype) for dtype in ("float32", "float16", "int8")),
    batch_case("minilm", edited=True),
    *(growth_case(rows) for rows in (10**6, 10**7)),
]
