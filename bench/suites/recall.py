"""Approximate search

`recall=0.95`, k = 10, float32. Each peer gets the cheapest setting that reaches nearkin's measured recall,
or 0.95 if that is lower. Peers are tuned on the test queries, and their tuning is not timed.
FAISS is IVF fast-scan with re-ranking, or plain IVF where that is faster."""

from bisect import bisect_left
from functools import cache, partial

import faiss
import hnswlib

from bench.datasets import points
from bench.harness import ENOUGH, Case, Contender, Noted, timed
from bench.machine import THREADS
from bench.search import agreement, distances_to
from nearkin import Index

K, QUERIES, TUNING_QUERIES = 10, 10_000, 1000
CURVE = (0.8, 0.9, 0.95, 0.98)


def data(name):
    X, Q = points(name, QUERIES)
    sample = Q[:TUNING_QUERIES]
    exact = distances_to(Index(X).search(sample, K).indices, X, sample, "euclidean")

    def recall_of(found):
        return agreement(distances_to(found[:TUNING_QUERIES], X, sample, "euclidean"), exact)

    return X, Q, recall_of, min(0.95, recall_of(Index(X, recall=0.95).search(sample, K).indices))


def contender(build):
    """`build(X, sample, recall_of)` returns `tune(recall)`, which returns the function that searches."""

    def prepare(X, Q, recall_of, target):
        totals = []
        while len(totals) < 4 and sum(totals) < ENOUGH / 3:
            tune = search = None  # so that the next build may use their memory
            building, tune = timed(build, [X, Q[:TUNING_QUERIES], recall_of])
            search = tune(target)
            first, found = timed(search, [Q])
            totals.append(building + first)
        curve = []
        for other in filter(None, map(tune, CURVE)):
            other(Q[:TUNING_QUERIES])  # an index may finish building at its first search
            seconds, other_found = timed(other, [Q])
            curve.append([recall_of(other_found), len(Q) / seconds])
        return search, Q, {"recall": recall_of(found), "with build": [min(totals)], "curve": curve}

    return Contender(lambda search, Q, figures: Noted(search(Q), figures), prepare)


def least_effort(recall_at, recall):
    """Double the effort while that helps, then bisect. None if the recall is out of reach."""
    low, high = 0, 1
    while recall_at(high) < recall:
        if high >= 1024 or (high > 16 and recall_at(high) < recall_at(low) + 0.002):
            return None
        low, high = high, 2 * high
    return bisect_left(range(high), recall, low + 1, key=recall_at)


def cheapest(searches, sample, recall_of):
    """Tune `search(effort, Q)` to a recall; of several such functions, keep the one that is then fastest."""

    @cache
    def recall_at(search, effort):
        return recall_of(search(effort, sample))

    def tune(recall):
        efforts = {search: least_effort(partial(recall_at, search), recall) for search in searches}
        tuned = [partial(search, effort) for search, effort in efforts.items() if effort]
        return min(tuned, key=lambda search: timed(search, [sample])[0], default=None)

    return tune


def nearkin(X, *tuning):
    default = Index(X, recall=0.95)

    def tune(recall):
        index = Index(X, recall=recall) if recall in CURVE and recall != 0.95 else default
        return lambda Q: index.search(Q, K).indices

    return tune


def hnsw(X, *tuning):
    index = hnswlib.Index("l2", X.shape[1])
    index.init_index(len(X), M=16, ef_construction=100)
    index.add_items(X, num_threads=THREADS)

    def search(effort, Q):
        index.set_ef(effort)
        return index.knn_query(Q, K, num_threads=THREADS)[0]

    return cheapest([search], *tuning)


def inverted_lists(layout, X, *tuning):
    faiss.cvar.distance_compute_blas_threshold = 0
    index = faiss.index_factory(X.shape[1], layout)
    lists = faiss.extract_index_ivf(index)
    index.train(X[: 40 * lists.nlist])
    index.add(X)

    def search(reranked, effort, Q):
        if reranked:
            index.k_factor = reranked
        lists.nprobe = effort
        return index.search(Q, K)[1]

    factors = (2, 4, 16, 64) if "RFlat" in layout else (None,)
    return cheapest([partial(search, reranked) for reranked in factors], *tuning)


def case(name, *layouts):
    builders = {
        "nearkin": nearkin,
        **{f"FAISS: {each}": partial(inverted_lists, each) for each in layouts},
        "hnswlib": hnsw,
    }
    return Case(
        f"{name}, {QUERIES:,} queries",
        partial(data, name),
        {library: contender(build) for library, build in builders.items()},
        lambda found, ours, X, Q, recall_of, target: recall_of(found),
    )


CASES = [
    case("glove", "IVF1024,PQ50x4fs,RFlat"),
    case("fashion", "IVF256,PQ196x4fs,RFlat"),
    case("flights", "IVF1024,Flat", "IVF1024,PQ8x4fsr,RFlat"),
]
