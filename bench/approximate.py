"""Approximate search by each library, tuned to the same recall.

A builder takes the rows, and returns the seconds that it took and its settings. A setting is
`search(effort, Q, threads)`, which returns row ids, and finds more of the true ones as the whole number
`effort` grows.
"""

import zlib
from bisect import bisect_left
from functools import cache, partial
from importlib.metadata import version
from math import isqrt

import numpy as np

from bench.datasets import CACHE, normal
from bench.harness import OURS, Case, Contender, Noted, timed
from bench.machine import THREADS
from nearkin import Index

K = 10
RECALLS = (0.9, 0.95, 0.99)
HEADLINE = 0.95
TUNING_QUERIES = 1000
SINGLE_QUERIES = 500
REPEATS = (2, 7)  # the fewest and the most ...
ENOUGH = 0.5  # ... between which a timing ends after this many seconds
MOST_EFFORT = 2048


def mixture(rows, columns, queries):
    """1,000 overlapping clusters in 24 dimensions, mapped into the columns, with noise."""
    rng = np.random.default_rng(0)
    count = rows + queries
    latent = normal(rng, 1000, 24)[rng.integers(1000, size=count)] + 0.8 * normal(rng, count, 24)
    points = normal(rng, count, columns)
    points += np.einsum("ij,jk", latent, normal(rng, 24, columns))  # BLAS would start threads before the fork
    return points[queries:], points[:queries]


def _widened(X):
    """rabitqlib takes no fewer than 64 columns."""
    return X if X.shape[1] >= 64 else np.pad(X, ((0, 0), (0, 64 - X.shape[1])))


def _rabitq_setting(index):
    return [lambda effort, Q, threads: index.search(Q, K, effort, num_threads=threads)[0]]


def symphony(X):
    """It takes minutes for a million rows, so the index and that time are kept beside the data sets."""
    from rabitqlib import SymqgIndex

    path = CACHE / f"symphony {version('rabitqlib')} {THREADS} {zlib.crc32(X):08x}.index"
    record = path.with_suffix(".seconds")
    if not record.exists():
        index = SymqgIndex(X.shape[1], seed=0)
        seconds, _ = timed(partial(index.add, num_threads=THREADS), [X])
        index.save(path)
        record.write_text(str(seconds))
        return seconds, _rabitq_setting(index)
    return float(record.read_text()), _rabitq_setting(SymqgIndex.load(path))


def _builder(build):
    return lambda X: timed(build, [X])


@_builder
def rabitq(X):
    from rabitqlib import IvfIndex

    index = IvfIndex(X.shape[1], 1024, seed=0)
    index.add(X, num_threads=THREADS)
    return _rabitq_setting(index)


@_builder
def scann(X):
    from scann.scann_ops.py.scann_ops_pybind import builder

    leaves = 2 * isqrt(len(X))
    index = (
        builder(X, K, "squared_l2")
        .set_n_training_threads(THREADS)
        .tree(leaves, leaves // 10, training_sample_size=50_000)
        .score_ah(1 if X.shape[1] < 100 else 2, training_sample_size=20_000)
        .reorder(10 * K)
        .build()
    )
    index.set_num_threads(THREADS)

    def search(reranked, effort, Q, threads):
        if len(Q) == 1:
            return index.search(Q[0], K, reranked, effort)[0][None]
        return index.search_batched_parallel(Q, K, reranked, effort)[0]

    return [partial(search, factor * K) for factor in (3, 8, 24)]


@_builder
def faiss_fast_scan(X):
    import faiss

    columns = X.shape[1]
    faiss.cvar.distance_compute_blas_threshold = columns + 1  # values: BLAS for all but a single query
    parts = columns if columns < 100 else columns // 2 if columns < 500 else columns // 4
    index = faiss.index_factory(columns, f"IVF{min(1024, 2 * isqrt(len(X)))},PQ{parts}x4fs,RFlat")
    lists = faiss.extract_index_ivf(index)
    index.train(X[: 40 * lists.nlist])
    index.add(X)

    def search(reranked, effort, Q, threads):
        faiss.omp_set_num_threads(threads)
        index.k_factor = reranked
        lists.nprobe = effort
        return index.search(Q, K)[1]

    return [partial(search, factor) for factor in (2, 5, 16)]


@_builder
def hnsw(X):
    import hnswlib

    index = hnswlib.Index("l2", X.shape[1])
    index.init_index(len(X), M=16, ef_construction=100)
    index.add_items(X, num_threads=THREADS)

    def search(effort, Q, threads):
        index.set_ef(effort)
        return index.knn_query(Q, K, num_threads=threads)[0]

    return [search]


PEERS = {"SymphonyQG": symphony, "RaBitQ": rabitq, "ScaNN": scann, "FAISS": faiss_fast_scan, "hnswlib": hnsw}


def recall_of(found, truth):
    """Over the queries that both have."""
    count = min(len(found), len(truth))
    return float((found[:count, :, None] == truth[:count, None]).any(axis=1).mean())


def _least_effort(recall_at, recall):
    """Double the effort while that helps, then bisect. None if the recall is out of reach."""
    low, high = 0, 1
    while recall_at(high) < recall:
        if high >= MOST_EFFORT or (high > 32 and recall_at(high) < recall_at(low) + 0.001):
            return None
        low, high = high, 2 * high
    efforts = range(low, high + 1, 1 + high // 64)
    return min(high, low + efforts.step * bisect_left(efforts, recall, 1, key=recall_at))


def _best_time(run):
    fewest, most = REPEATS
    times = []
    while len(times) < fewest or (len(times) < most and sum(times) < ENOUGH):
        times.append(timed(run, [])[0])
    return min(times)


def _measured(searches, Q, truth):
    """`searches` maps a recall to the seconds for the build and first batch, and `search(Q, threads)`."""
    rows, curve = [], []
    singles = [Q[i : i + 1] for i in range(SINGLE_QUERIES)]
    for recall, (with_build, search) in searches.items():
        found = recall_of(search(Q, THREADS), truth)
        batch = _best_time(partial(search, Q, THREADS))
        answers = np.vstack([search(query, 1) for query in singles])
        each = _best_time(lambda search=search: [search(query, 1) for query in singles]) / SINGLE_QUERIES
        rows += [
            [f"recall {recall}, batch", batch, found],
            [f"recall {recall}, one query", each, recall_of(answers, truth)],
            [f"recall {recall}, batch with build", with_build, found],
        ]
        curve.append([found, len(Q) / batch])
    headline = searches[min(searches, key=lambda recall: abs(recall - HEADLINE))][1]
    return partial(headline, Q, THREADS), {"rows": rows, "curve": curve}


def _ours(X, Q, recall, prepared):
    """The seconds for the build and first batch, and `search(Q, threads)`."""

    def built():
        index = Index(X, recall=recall)
        (index.prepare() if prepared else index).search(Q, K)
        return index

    seconds, index = timed(built, [])
    if seconds < ENOUGH:
        seconds = _best_time(built)
    return seconds, lambda Q, threads: index.search(Q, K).indices


def _prepare_ours(X, Q, truth, ours):
    return _measured(ours, Q, truth)


def _prepare_peer(build, X, Q, truth, ours):
    delivered = {recall: recall_of(search(Q, THREADS), truth) for recall, (_, search) in ours.items()}
    # Where nearkin chose exact search, the peers need only reach what was asked for.
    targets = {recall: found if found < 1 else recall for recall, found in delivered.items()}
    if build in (symphony, rabitq):
        X, Q = _widened(X), _widened(Q)
    building, settings = build(X)
    sample = Q[:TUNING_QUERIES]

    @cache
    def recall_at(setting, effort):
        return recall_of(setting(effort, sample, THREADS), truth)

    searches = {}
    for recall, target in targets.items():
        efforts = {setting: _least_effort(partial(recall_at, setting), target) for setting in settings}
        if tuned := [partial(setting, effort) for setting, effort in efforts.items() if effort]:
            search = min(tuned, key=lambda search: timed(search, [sample, THREADS])[0])
            searches[recall] = building + timed(search, [Q, THREADS])[0], search
    return _measured(searches, Q, truth)


def recall_case(name, points, peers, prepared=False):
    """`points()` gives the rows and the queries. Each peer is built once, for all of the RECALLS."""

    def data():
        X, Q = points()
        ours = {recall: _ours(X, Q, recall, prepared) for recall in RECALLS}
        return X, Q, Index(X).search(Q, K).indices, ours

    prepares = {OURS: _prepare_ours, **{peer: partial(_prepare_peer, PEERS[peer]) for peer in peers}}
    return Case(
        name,
        data,
        {
            library: Contender(lambda search, figures: Noted(search(), figures), prepare)
            for library, prepare in prepares.items()
        },
        lambda found, _, X, Q, truth, ours: recall_of(found, truth),
        rounds=0,
    )
