"""Searches that build nothing and copy nothing: `knn`, added rows, and borrowed ones."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from oracle import assert_nearest, assert_same, pairwise

from nearkin import Index, knn
from nearkin._search.knn import DIRECT_METRICS
from nearkin._search.methods import choice
from nearkin._search.methods.work import counting

rng = np.random.default_rng
SCREENED = ("euclidean", "sqeuclidean", "inner_product", "cosine")


@pytest.mark.parametrize("metric", [*DIRECT_METRICS, "seuclidean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_knn_answers_as_an_index(metric, dtype):
    for count, columns, queries in (300, 75, 1), (2000, 3, 2), (900, 40, 16), (5, 33, 40), (900, 40, 60):
        X, Q = np.split(rng(0).uniform(0, 9, (count + queries, columns)).astype(dtype), [count])
        found = knn(X, Q, 5, metric)
        assert_same(found, Index(X, metric).search(Q, 5))
        if metric != "seuclidean":
            assert_nearest(found, pairwise(Q, X, metric), atol=1e-15)
        assert X.flags.writeable


def awkward_rows(kind):
    X = rng(0).normal(size=(400, 70))
    if kind == "near copies":
        return X[0] * (1 + 1e-7 * rng(1).integers(-3, 4, X.shape))
    if kind == "mixed sizes":
        return X * 10.0 ** rng(1).integers(-44, 37, (400, 1)) * (rng(2).random((400, 1)) < 0.9)
    return {"offset": X + 3e4, "ties": np.sign(X), "tiny": X * 1e-22, "huge": X * 3e18, "small": X * 4e-14}[
        kind
    ]


@pytest.mark.parametrize("metric", SCREENED)
@pytest.mark.parametrize("kind", ["near copies", "mixed sizes", "offset", "ties", "tiny", "small", "huge"])
def test_the_float32_screen_rules_out_no_neighbour(kind, metric, instruction_set):
    X = awkward_rows(kind).astype(np.float32)
    measured = Index(X.astype(np.float64), metric, algorithm="kd_tree")
    grown = Index(X[:1], metric)
    grown.add(X[1:])
    for Q in X[:2], X[2:4] * (1 + 1e-9 * np.arange(70)), np.zeros((1, 70)), X[5:6] * np.float64(1e60):
        expected = measured.search(Q, 7)
        assert_same(knn(X, Q, 7, metric), expected)
        assert_same(grown.search(Q, 7), expected)
        assert_same(grown.within(Q, expected.distances[:, 3]), measured.within(Q, expected.distances[:, 3]))


@pytest.mark.parametrize("metric", SCREENED)
def test_knn_verifies_few_rows_and_copies_none(metric):
    X = rng(0).normal(size=(4000, 64)).astype(np.float32)
    knn(X, X[:1], 1, metric)
    tracemalloc.start()
    with counting() as work:
        knn(X, X[:3] + 1, 5, metric)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert work.screened == 12_000 > 20 * work.verified
    assert peak < X.nbytes / 10


@pytest.mark.parametrize("metric", DIRECT_METRICS)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
def test_knn_names_a_bad_cell(metric, value, word):
    X = np.ones((50, 43), np.float32)
    for column in 0, 35, 42:
        bad = X.copy()
        bad[49, column] = value
        with pytest.raises(ValueError, match=f"X contains {word} in column {column}, row 49"):
            knn(bad, X[:1] * 0, 1, metric)
        with pytest.raises(ValueError, match=f"Q contains {word} in column {column}, row 0"):
            knn(X, bad[49:], 1, metric)
    with pytest.raises(ValueError, match="only 50 rows"):
        knn(X, X[:1], 51, metric)


def test_searching_and_adding_in_turn_builds_nothing(monkeypatch):
    X = rng(0).normal(size=(300, 48)).astype(np.float32)
    index, truth = Index(X[:0]), pairwise(X, X)
    monkeypatch.setattr(choice, "exact_method", lambda *_: pytest.fail("A method was built."))
    for row in range(1, 300):
        index.add(X[row - 1 : row])
        assert index.search(X[row : row + 1], 1).indices == truth[row, :row].argmin()


@pytest.mark.parametrize("options", [{}, {"ids": np.arange(20_000) * 2, "dtype": "float32"}])
def test_a_memory_map_is_indexed_and_saved_without_a_copy(options, tmp_path, monkeypatch):
    for module in ("snapshot", "block", "building"):
        monkeypatch.setattr(f"nearkin._search.store.{module}.BATCH_VALUES", 1 << 14)
    X = rng(0).random((20_000, 128), np.float32)
    np.save(tmp_path / "rows.npy", X)
    tracemalloc.start()
    index = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), n_jobs=1, copy=False, **options)
    index.save(tmp_path / "index")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert_same(Index.load(tmp_path / "index").search(X[:3], 4), Index(X, **options).search(X[:3], 4))


def test_changing_borrowed_rows_never_crashes():
    code = """if True:
        import itertools, warnings, numpy as np, nearkin
        warnings.simplefilter("ignore")
        rng = np.random.default_rng(0)
        metrics = ["euclidean", "cosine", "inner_product", "manhattan", "nan_euclidean"]
        values = [np.nan, np.inf, 1e38]
        for metric, columns, value, prepared in itertools.product(metrics, [3, 70], values, [0, 1]):
            X, Q = np.split(rng.random((2700, columns), np.float32), [2500])
            index = nearkin.Index(X, metric, copy=False)
            prepared and index.prepare()
            X[rng.random(X.shape) < 0.3 / columns] = value
            X[:40] = -value
            for k, queries in (1, Q[:1]), (70, Q), (3, None):
                found = index.search(queries, k).indices
                assert -1 <= found.min() <= found.max() < len(X)
            index.within(Q, 0.1)
    """
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
