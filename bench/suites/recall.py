"""Approximate search

`recall=0.95`, k = 10, float32. Each peer gets the cheapest setting that reaches nearkin's measured recall,
or 0.95 if that is lower. Peers are tuned on the test queries, and their tuning is not timed."""

from bisect import bisect_left
from functools import partial
from time import perf_counter

import faiss
import hnswlib

from bench.datasets import points
from bench.harness import Case, Contender, Noted, timed
from bench.machine import THREADS
from bench.search import agreement, distances_to
from nearkin import Index

K, QUERIES, TUNING_QUERIES = 10, 10_000, 1000
CURVE = (0.8, 0.9, 0.95, 0.99)
EFFORTS = sorted({round(1.12**step) for step in range(56)})


def data(name):
    X, Q = points(name, QUERIES)
    sample = Q[:TUNING_QUERIES]
    exact = distances_to(Index(X).search(sample, K).indices, X, sample, "euclidean")

    def recall_of(found):
        return agreement(distances_to(found[:TUNING_QUERIES], X, sample, "euclidean"), exact)

    return X, Q, recall_of, min(0.95, recall_of(Index(X, recall=0.95).search(sample, K).indices))


def contender(build):
    """`build(X)` returns `tune(recall, recall_of, sample)`, which returns the function that searches."""

    def prepare(X, Q, recall_of, target):
        start = perf_counter()
        tune = build(X)
        building = perf_counter() - start

        def trial(recall):
            search = tune(recall, recall_of, Q[:TUNING_QUERIES])
            seconds, found = timed(search, [Q])
            return search, seconds, recall_of(found)

        search, first, recall = trial(target)
        curve = []
        for other, _, reached in map(trial, CURVE):
            curve.append([reached, len(Q) / timed(other, [Q])[0]])
        return search, Q, {"recall": recall, "with build": [building + first], "curve": curve}

    return Contender(lambda search, Q, figures: Noted(search(Q), figures), prepare)


def cheapest(*searches):
    """Tune `search(effort, Q)` to a recall; of several such functions, keep the one that is then fastest."""

    def tune(recall, recall_of, sample):
        def reaching(search):
            def enough(effort):
                return recall_of(search(effort, sample)) >= recall

            top = next((step for step in range(7, len(EFFORTS), 7) if enough(EFFORTS[step])), None)
            return top and partial(search, EFFORTS[bisect_left(EFFORTS, True, top - 7, top, key=enough)])

        tuned = [search for search in map(reaching, searches) if search] or [
            partial(searches[-1], EFFORTS[-1])
        ]
        return min(tuned, key=lambda search: timed(search, [sample])[0])

    return tune


def nearkin(X):
    default = Index(X, recall=0.95)

    def tune(recall, recall_of, sample):
        index = Index(X, recall=recall) if recall in CURVE and recall != 0.95 else default
        return lambda Q: index.search(Q, K).indices

    return tune


def hnsw(X):
    index = hnswlib.Index("l2", X.shape[1])
    index.init_index(len(X), M=16, ef_construction=100)
    index.add_items(X, num_threads=THREADS)

    def search(effort, Q):
        index.set_ef(effort)
        return index.knn_query(Q, K, num_threads=THREADS)[0]

    return cheapest(search)


def fast_scan(layout, X):
    faiss.cvar.distance_compute_blas_threshold = 0
    index = faiss.index_factory(X.shape[1], f"{layout},RFlat")
    index.train(X[: 40 * faiss.extract_index_ivf(index).nlist])
    index.add(X)

    def search(reranked, effort, Q):
        index.k_factor = reranked
        faiss.extract_index_ivf(index).nprobe = effort
        return index.search(Q, K)[1]

    return cheapest(*(partial(search, reranked) for reranked in (2, 4, 8, 16)))


def case(name, *layouts):
    builders = {
        "nearkin": nearkin,
        **{f"FAISS: {each}": partial(fast_scan, each) for each in layouts},
        "hnswlib": hnsw,
    }
    return Case(
        f"{name}, {QUERIES:,} queries",
        partial(data, name),
        {library: contender(build) for library, build in builders.items()},
        lambda found, ours, X, Q, recall_of, target: recall_of(found),
    )


CASES = [
    case("glove", "IVF1024,PQ25x4fs", "IVF1024,PQ50x4fs"),
    case("fashion", "IVF256,PQ196x4fs", "PCA128,IVF256,PQ64x4fs"),
    case("flights", "IVF1024,PQ8x4fsr"),
]
