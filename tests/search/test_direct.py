"""Searches that build nothing and copy nothing: `knn`, added rows, and borrowed ones."""

import copy
import subprocess
import sys
import tracemalloc
from itertools import groupby

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_nearest, assert_same, pairwise

from nearkin import Index, KNeighborsClassifier, knn
from nearkin._search.knn import nearest_directly
from nearkin._search.methods import choice, tuning
from nearkin._search.methods.work import counting
from nearkin._search.metrics.metric import PLAIN_METRICS, plain_metric

rng = np.random.default_rng


@pytest.mark.parametrize("metric", [*PLAIN_METRICS, "seuclidean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_knn_answers_as_an_index(metric, dtype):
    for count, columns, queries in (300, 75, 1), (2000, 3, 2), (900, 40, 16), (5, 33, 40), (900, 40, 60):
        X, Q = np.split(rng(0).uniform(0, 9, (count + queries, columns)).astype(dtype), [count])
        found = knn(X, Q, 5, metric)
        assert_same(found, Index(X, metric).search(Q, 5))
        if metric != "seuclidean":
            assert_nearest(found, pairwise(Q, X, metric), atol=1e-15)
        assert X.flags.writeable


@pytest.mark.parametrize("queries", [1, 3000])
def test_knn_searches_only_the_allowed_rows(queries):
    X, Q = np.split(rng(0).normal(size=(3000 + queries, 5)), [3000])
    allow = rng(1).random(3000) < 0.7
    assert_nearest(knn(X, Q, 4, allow=allow), np.where(allow, pairwise(Q, X, "euclidean"), np.inf))
    with pytest.raises(ValueError, match="only 3 rows"):
        knn(X, Q, 4, allow=np.arange(3000) < 3)
    X[row := allow.nonzero()[0][-1], 2] = np.nan
    with pytest.raises(ValueError, match=f"NaN in column 2, row {row}"):
        knn(X, Q, 4, allow=allow)


@pytest.mark.parametrize("metric", PLAIN_METRICS)
def test_any_width_meets_any_number_of_queries(metric, instruction_set):
    """The lanes hold columns, rows or queries. A row that is not allowed spoils none beside it."""
    for columns in 1, 3, 4, 7, 8, 15, 16, 17, 33, 64, 65:
        X, Q = np.split(rng(0).normal(size=(1140, columns)).astype(np.float32), [1107])
        truth, allow = pairwise(Q, X, metric), np.arange(1107) % 5 != 3
        spoilt = np.where(allow[:, None], X, np.float32("nan"))
        for queries in 1, 2, 5, 16, 33:
            assert_nearest(knn(X, Q[:queries], 6, metric), truth[:queries], atol=1e-14)
        found = knn(spoilt, Q[:2], 6, metric, allow=allow)
        assert_nearest(found, np.where(allow, truth[:2], np.inf), atol=1e-14)


def test_a_power_without_a_metric_is_refused():
    X = np.array([[0.0, 0], [3, 4]])
    for call in lambda: Index(X, p=1), lambda: knn(X, X, 1, p=1):
        with pytest.raises(ValueError, match="metric='minkowski'"):
            call()
    assert knn(X, X[:1], 2, "euclidean", 1).distances.tolist() == [[0, 5]]


def awkward_rows(kind):
    X = rng(0).normal(size=(400, 70))
    if kind == "near copies":
        return X[0] * (1 + 1e-7 * rng(1).integers(-3, 4, X.shape))
    if kind == "mixed sizes":
        return X * 10.0 ** rng(1).integers(-44, 37, (400, 1)) * (rng(2).random((400, 1)) < 0.9)
    return {"offset": X + 3e4, "ties": np.sign(X), "tiny": X * 1e-22, "huge": X * 3e18, "small": X * 4e-14}[
        kind
    ]


@pytest.mark.parametrize("metric", PLAIN_METRICS)
@pytest.mark.parametrize("kind", ["near copies", "mixed sizes", "offset", "ties", "tiny", "small", "huge"])
def test_the_float32_screen_rules_out_no_neighbour(kind, metric, instruction_set):
    X = awkward_rows(kind).astype(np.float32)
    measured = Index(X.astype(np.float64), metric, algorithm="kd_tree")
    grown = Index(X[:1], metric)
    grown.add(X[1:])
    for Q in (
        X[:2],
        X[2:4] * (1 + 1e-9 * np.arange(70)),
        np.zeros((1, 70)),
        X[5:6] * np.float64(1e60),
        X[:140],
    ):
        expected = measured.search(Q, 7)
        assert_same(knn(X, Q, 7, metric), expected)
        assert_same(knn(X, Q, 1, metric), measured.search(Q, 1))
        assert_same(knn(X[:50], Q, 3, metric), measured.search(Q, 3, np.arange(400) < 50))
        assert_same(grown.search(Q, 7), expected)
        assert_same(grown.within(Q, expected.distances[:, 3]), measured.within(Q, expected.distances[:, 3]))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 30, 1e3, 1e5])
def test_products_give_way_to_differences_where_they_are_too_coarse(
    metric, dtype, offset, instruction_set, monkeypatch
):
    monkeypatch.setattr(tuning, "CALL_SECONDS", np.inf)  # so that nothing is built
    X, Q = np.split((rng(0).normal(size=(1900, 24)) + offset).astype(dtype), [1300])
    X[5] = Q[400] = 0
    for rows, k in (X, 1), (X, 15), (X[:200], 1), (X[:200], 4):
        with counting() as work:
            found = nearest_directly(plain_metric(metric, 2, 24), rows, Q, k, 1)
        assert_same(found, Index(rows, metric, algorithm="kd_tree").search(Q, k))
        assert work.verified < work.screened / 4 or offset > 1e3


@pytest.mark.parametrize("metric", PLAIN_METRICS)
def test_knn_verifies_few_rows_and_copies_none(metric):
    X = rng(0).normal(size=(4000, 256)).astype(np.float32)
    knn(X, X[:1], 1, metric)
    tracemalloc.start()
    with counting() as work:
        knn(X, X[:3] + 1, 5, metric)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert work.screened == 12_000 > 20 * work.verified
    assert peak < X.nbytes / 10


@pytest.mark.parametrize("metric", PLAIN_METRICS)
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


@pytest.mark.parametrize("metric", PLAIN_METRICS)
@pytest.mark.parametrize("scale", [1, 1e-44, 1e-60])
def test_rounding_float64_for_the_screen_rules_out_no_neighbour(metric, scale, instruction_set):
    """The rows differ by about what rounding to float32 moves them."""
    X = (1 + rng(0).random(20)) * (1 + 1e-7 * rng(1).normal(size=(300, 20))) * scale
    X[::7] *= -1
    measured = Index(X[40:], metric, algorithm="kd_tree")
    for Q, k in (X[:1], 5), (X[:40], 1), (X[:40], 30):
        assert_same(Index(X[40:], metric).search(Q, k), measured.search(Q, k))


@pytest.mark.parametrize("seed", range(40))
def test_direct_search_of_any_shape_and_filter(seed, instruction_set, monkeypatch):
    monkeypatch.setattr(choice, "exact_method", lambda *_: pytest.fail("A method was built."))
    for estimate in "building_seconds", "one_use_seconds":
        monkeypatch.setattr(f"nearkin._search.store.block.{estimate}", lambda *_: np.inf)
    monkeypatch.setattr(tuning, "STOPPABLE_FROM_SECONDS", [0, 1][seed % 2])
    monkeypatch.setattr(tuning, "PART_SECONDS", [1e-12, 1e-12, 1][seed % 3])
    draw = rng(seed)
    count, columns, queries = (int(2 ** draw.uniform(*powers)) for powers in [(4, 12), (1, 7), (0, 7)])
    metric, dtype = draw.choice(PLAIN_METRICS), draw.choice(["float32", "float64", "float16"])
    X, Q = np.split(draw.normal(size=(count + queries, columns)).astype(dtype), [count])
    index, truth = Index(X, str(metric), n_jobs=3, copy=False), pairwise(Q, X, metric)
    k, allow, groups = int((count / 4) ** draw.random()), np.arange(count) % 3 > 0, np.arange(count) % 2
    assert_nearest(index.search(Q, k), truth, atol=1e-14)
    assert_nearest(index.search(Q, k, allow), np.where(allow, truth, np.inf), atol=1e-14)
    found = index.search(Q, k, exclude=(groups, np.zeros(queries, int)))
    assert_nearest(found, np.where(groups, truth, np.inf), atol=1e-14)
    radius = float(np.quantile(truth, 0.1)) + 1e-9
    distances, rows, offsets = index.within(Q, radius, allow)
    assert_array_equal(np.diff(offsets), ((truth <= radius) & allow).sum(1))
    assert_allclose(distances, truth[np.arange(queries).repeat(np.diff(offsets)), rows], atol=1e-14)


def test_a_method_is_built_once_the_searches_would_have_paid_for_it():
    X = rng(0).random((50_000, 2))
    index, methods = Index(X, copy=False), []
    for query in X[:300, None]:
        with counting() as work:
            index.search(query, 1)
        methods += work.methods
    assert [name for name, _ in groupby(methods)] == ["Direct", "Tree"]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_added_row_changes_nothing(value):
    index = Index(np.zeros((1, 2)))
    index.add(np.ones((1, 2)))
    with pytest.raises(ValueError, match="column 1, row 0"):
        index.add(np.array([[0, value]]))
    assert index.add(np.full((1, 2), 1e-200)).tolist() == [2]
    assert index.rows()[:, 1].tolist() == [0, 1, 1e-200] and not index.rows().flags.writeable


def test_single_predictions_soon_pay_for_a_small_tree():
    X = rng(0).random((1000, 4))
    model = KNeighborsClassifier().fit(X, np.arange(1000) % 3)
    for query in X[:200, None]:
        with counting() as work:
            model.predict(query)
    assert work.methods == {"Tree"}


def test_copies_of_an_index_add_rows_apart():
    index = Index([[0.0], [1.0]])
    index.add([[2.0]])
    twin = copy.copy(index)
    index.add([[3.0]])
    twin.add([[4.0]])
    assert (index.rows().ravel().tolist(), twin.rows().ravel().tolist()) == ([0, 1, 2, 3], [0, 1, 2, 4])


def test_rows_added_one_by_one_keep_their_ids_and_groups_in_few_segments(monkeypatch):
    monkeypatch.setattr(tuning, "MANY_ROWS", 16)
    X, ids = rng(0).random((400, 3)), np.arange(400) * 3
    index = Index(X[:0])
    for row in range(400):
        index.add(X[row : row + 1], ids=ids[row : row + 1], groups=row % 2)
        if row % 10 == 5:
            index.remove([ids[row - 1]])
    assert len(index._state.segments) < 6
    kept = np.arange(400) % 10 != 4
    whole = Index(X[kept], ids=ids[kept], groups=np.arange(400)[kept] % 2, algorithm="kd_tree")
    for filters in {}, {"group": 0}, {"among": ids[::7]}:
        assert_same(index.search(X[:9], 20, **filters), whole.search(X[:9], 20, **filters))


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
        for metric, columns, value, prepared in itertools.product(metrics, [3, 32, 70], values, [0, 1]):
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
