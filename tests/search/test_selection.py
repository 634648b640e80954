"""The collector, the filter and the work counters, under every method."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from oracle import assert_same
from scipy import sparse

from nearkin import Index
from nearkin._input import read
from nearkin._runtime import simd
from nearkin._search.internals import search_with_ties
from nearkin._search.methods import choice, tuning
from nearkin._search.methods.method import Request, TieRule
from nearkin._search.methods.work import counting

DISTANCES = {
    "random": lambda rng, n: rng.normal(size=n),
    "falling": lambda rng, n: -np.arange(n, dtype=float),
    "few values": lambda rng, n: rng.choice([-1, -0.0, 0.0, 2, np.inf], n),
    "last bits": lambda rng, n: 1 + rng.integers(0, 50, n) * 2.0**-52,
    "all sizes": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-300, 300, n),
}


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("heap", [True, False], ids=["heap", "buffer"])
@pytest.mark.parametrize("kind", DISTANCES)
def test_the_collector_keeps_the_least_pairs(kind, heap):
    rng = np.random.default_rng(0)
    for n in (1, 5, 33, 700, 3000):
        distances, rows = DISTANCES[kind](rng, n), rng.choice(2**31 - 1, n, replace=False)
        order = np.lexsort((rows, distances))
        for k in (1, 2, 16, 17, 32, 33, 300, n + 2):
            blanks = max(0, k - n)
            expected = (
                np.r_[distances[order[:k]], [np.inf] * blanks],
                np.r_[rows[order[:k]], np.full(blanks, -1)],
            )
            batch = simd.kernels.Batch(distances[:1], k, heap=heap)
            selection = simd.kernels.Selection(batch, 0, 1)
            for distance, row in zip(distances[:, None, None], rows.tolist(), strict=True):
                selection.offer(distance, row)
            selection.finish()
            assert_same([batch.distances[0], batch.rows[0]], expected)


def clusters(columns, count=1500):
    """Rows whose nearest are those of their own group."""
    rng = np.random.default_rng(1)
    groups = rng.integers(0, 30, count)
    return rng.normal(size=(30, columns))[groups] + 0.1 * rng.normal(size=(count, columns)), groups


def with_missing(X):
    return np.where(np.random.default_rng(2).random(X.shape) < 0.1, np.nan, X)


# The method's name: the columns, what is made of the rows, and the index's arguments.
METHODS = {
    "Tree": (3, np.asarray, {"algorithm": "kd_tree"}),
    "Scan": (40, np.asarray, {"algorithm": "brute"}),
    "Pairwise": (5, np.asarray, {"metric": "canberra"}),
    "InvertedIndex": (40, lambda X: sparse.csr_array(X * (X > 0.5)), {"metric": "cosine"}),
    "BitCount": (200, lambda X: X > 0, {"metric": "jaccard"}),
    "MaskedScan": (20, with_missing, {"metric": "nan_euclidean", "algorithm": "brute"}),
}


def indexed(method):
    columns, convert, options = METHODS[method]
    X, groups = clusters(columns)
    return Index(convert(X), **options), convert(X), groups


@pytest.mark.parametrize("method", METHODS)
def test_groups_masks_and_own_rows_are_refused_together(method):
    index, X, groups = indexed(method)
    ids, allow = np.arange(0, 1500, 50), np.arange(1500) % 7 > 0
    asked = np.where(ids % 100, groups[ids], -5)  # half are in no row's group
    distances, rows = index.search(X[ids], 1500)
    eligible = (groups[rows] != asked[:, None]) & allow[rows] & (rows != ids[:, None])
    first = eligible & (eligible.cumsum(1) <= 8)
    with counting() as work:
        found = index.search(None, 8, allow, ids=ids, exclude=(groups, asked))
    assert method in work.methods
    assert_same(found, (distances[first].reshape(-1, 8), rows[first].reshape(-1, 8)))

    radii = distances[:, 200]
    near = (groups[rows] != asked[:, None]) & (distances <= radii[:, None])
    expected = distances[near], rows[near], np.r_[0, near.sum(1).cumsum()]
    assert_same(index.within(X[ids], radii, exclude=(groups, asked)), expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_k_a_rare_mask_and_single_queries_cut_the_same_ranking(method):
    index, X, _ = indexed(method)
    distances, rows = index.search(X[:80], 1500)
    assert_same(index.search(X[:80], 120), (distances[:, :120], rows[:, :120]))
    assert_same(index.search(X[:1], 20), (distances[:1, :20], rows[:1, :20]))
    allow = np.arange(1500) % 50 == 0
    assert_same(
        index.search(X[:80], 30, allow), [part[allow[rows]].reshape(80, 30) for part in (distances, rows)]
    )


@pytest.mark.parametrize("method", ["Scan", "InvertedIndex", "BitCount"])
def test_chunks_that_find_too_many_rows_are_searched_in_pieces(monkeypatch, method):
    index, X, _ = indexed(method)
    distances, rows = index.search(X[:90], 1500)
    monkeypatch.setattr(tuning, "RADIUS_PAIRS_PER_CHUNK", 3000)
    assert_same(index.within(X[:90], 1e9), (distances.ravel(), rows.ravel(), np.arange(91) * 1500))


@pytest.mark.parametrize("method", METHODS)
def test_a_query_short_of_rows_gets_blanks(method):
    index, X, _ = indexed(method)
    rows = index.metric.check(read(X, "X", 1), "X")
    engine = choice.exact_method(index.metric, METHODS[method][2].get("algorithm", "auto"), 1, rows)
    groups = (np.arange(1500) < 2).astype(np.int64), np.zeros(3, np.int64)
    distances, found = engine.nearest(Request(rows.take(slice(3)), 4, 1, groups=groups))
    assert np.sort(found[:, :2]).tolist() == [[0, 1]] * 3
    assert (found[:, 2:] == -1).all()
    assert np.isinf(distances[:, 2:]).all()


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"Pairwise"}))
def test_rows_of_the_own_group_are_not_verified(method):
    index, X, _ = indexed(method)
    groups = (np.arange(1500) < 20).astype(np.int64)
    index.search(X[:50], 5)
    with counting() as work:
        index.search(X[:50], 5, exclude=(groups, np.zeros(50, np.int64)))
    assert 50 * 5 <= work.verified <= 50 * 20 * 2  # a row may be measured once more, for a first limit


def test_counters_add_up_across_threads_and_stop_when_closed():
    index, X, _ = indexed("InvertedIndex")
    with counting() as once:
        index.search(X, 3)
    with counting() as all_threads:
        threads = [threading.Thread(target=index.search, args=(X, 3)) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert once.screened == 1500 * 1500
    assert (all_threads.screened, all_threads.verified) == (3 * once.screened, 3 * once.verified)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer holds on to freed memory")
def test_within_holds_its_answer_less_than_twice():
    script = """if True:
        import re, numpy as np
        from nearkin import Index
        def megabytes(kind):
            return int(re.search(kind + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1e3
        X = np.random.default_rng(0).random((20000, 30))
        index = Index(X, n_jobs=2)
        index.within(X[:2], 99)
        before = megabytes("VmRSS")
        distances, rows, _ = index.within(X[:600], 99)
        print((megabytes("VmHWM") - before) * 1e6 / (distances.nbytes + rows.nbytes))"""
    assert float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) < 2


def nearly_whole(rng, shape, levels):
    """Distances among these rows tie, exactly or but for rounding."""
    return rng.integers(levels, size=shape) * (1 + rng.integers(2, size=shape) * 1e-12)


def in_segments(X):
    index = Index(X[:2500])
    index.add(X[2500:2997])
    index.add(X[2997:])
    return index


def with_missing(X):
    return np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)


# The columns, the values in each, and how to index them.
TIED_ROWS = {
    "tree": (6, 9, lambda X: Index(X, algorithm="kd_tree")),
    "tree, manhattan": (6, 9, lambda X: Index(X, "manhattan", algorithm="kd_tree")),
    "tree, cosine": (6, 9, lambda X: Index(X, "cosine")),
    "cells": (24, 2, lambda X: Index(X, "manhattan", algorithm="brute")),
    "wide": (300, 2, Index),
    "products": (300, 2, lambda X: Index(X, "inner_product")),
    "bits": (40, 2, lambda X: Index(X > 0, "hamming")),
    "masked": (30, 2, lambda X: Index(with_missing(X), "nan_euclidean")),
    "sparse": (30, 2, lambda X: Index(sparse.csr_array(X))),
    "sparse, cosine": (30, 2, lambda X: Index(sparse.csr_array(X), "cosine")),
    "blocks": (8, 5, lambda X: Index(X, "canberra")),
    "segments": (6, 9, in_segments),
}


@pytest.mark.parametrize("kind", TIED_ROWS)
def test_a_search_with_ties_has_all_that_fit(kind):
    columns, levels, build = TIED_ROWS[kind]
    rng = np.random.default_rng(0)
    index = build(nearly_whole(rng, (3000, columns), levels))
    Q, some = index.rows(np.arange(300)), rng.random(3000) < 0.6
    ties_seen = 0
    for queries, k, allow in (Q[:1], 5, None), (Q, 1, some), (Q, 14, None), (Q, 150, None), (None, 3, None):
        width = k + 6
        found = search_with_ties(index, queries, TieRule(k, 1e-9), width, allow)
        distances, indices = index.search(queries, width, allow)
        last = distances[:, k - 1 : k]
        wanted = distances <= last + 1e-9 * np.abs(last)
        assert_same([part[wanted] for part in found], (distances[wanted], indices[wanted]))
        assert (found.distances >= distances).all()
        ties_seen += wanted[:, k:].sum()
    assert ties_seen


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_room_for_ties_costs_little_work(algorithm):
    rng = np.random.default_rng(0)
    index, Q = Index(rng.random((20_000, 6)), algorithm=algorithm), rng.random((500, 6))
    with counting() as plain:
        index.search(Q, 5)
    with counting() as tied:
        search_with_ties(index, Q, TieRule(5, 1e-9), 40)
    assert tied.verified < 1.1 * plain.verified
