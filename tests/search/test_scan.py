"""Every stage of the scan gives the same answers, rules most rows out, and is built only when it will pay."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations_with_replacement
from threading import Barrier, Lock

import numpy as np
import pytest
from oracle import assert_nearest, assert_same, pairwise
from shapes import SHAPES, sample
from stages import STAGES, embeddings, force, scanned, stage_of

from nearkin._runtime.simd import usable
from nearkin._search.internals import sole_method
from nearkin._search.methods import tuning
from nearkin._search.methods.scan import scan
from nearkin._search.methods.scan.self_join import Range, join_ranges
from nearkin._search.methods.work import counting

WIDE_STAGES = ("codes", "heads")
WIDE_METRICS = ("euclidean", "cosine", "inner_product")


def plainly(X, Q, k, metric="euclidean", options=None, **arguments):
    """The answer with no codes at all."""
    with pytest.MonkeyPatch.context() as patch:
        force("plain", patch)
        return scanned(X, metric, **options or {}).search(Q, k, **arguments)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", WIDE_METRICS)
def test_wide_stages_on_awkward_rows(metric, shape, monkeypatch, use_instruction_set):
    rng = np.random.default_rng([WIDE_METRICS.index(metric), list(SHAPES).index(shape)])
    rows, columns, k = (
        2048 + rng.integers(300),
        rng.choice([32, 37, 65, 130]),
        int(rng.choice([1, 10, 17, 40])),
    )
    X, Q = sample(shape, rows, rng.choice([3, 29]), columns, rng.choice([np.float32, np.float64]))
    expected = plainly(X, Q, k, metric)
    radii = np.minimum(expected.distances[:, -1], 1e300)
    force("plain", monkeypatch)
    inside = scanned(X, metric).within(Q, radii)
    for stage in WIDE_STAGES:
        force(stage, monkeypatch)
        for name in usable():
            use_instruction_set(name)
            index = scanned(X, metric)
            assert_same(index.search(Q, k), expected)
            assert_same(index.within(Q, radii), inside)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("metric", [*WIDE_METRICS, "sqeuclidean", "correlation"])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_stage_agrees_with_the_oracle(stage, metric, weighted, monkeypatch):
    force(stage, monkeypatch)
    rng = np.random.default_rng(0)
    X, Q = np.split(embeddings(rng, 2140, 70) * rng.lognormal(0, 0.5, (2140, 1)), [2100])
    X[::100] = Q[::10] = 0
    weights = rng.uniform(0, 2, 70) if weighted and metric != "inner_product" else None
    index = scanned(X, metric, feature_weights=weights)
    assert_nearest(index.search(Q, 7), pairwise(Q, X, metric, feature_weights=weights), 1e-9, 1e-12)
    assert stage_of(index) == stage


@pytest.mark.parametrize("stage", WIDE_STAGES)
@pytest.mark.parametrize("metric", ["expected_euclidean", "nan_euclidean"])
def test_missing_values(stage, metric, monkeypatch):
    rng = np.random.default_rng(1)
    X, Q = np.split(embeddings(rng, 2130, 40), [2100])
    for rows in (X, Q) if metric == "expected_euclidean" else (Q,):
        rows[rng.random(rows.shape) < 0.03] = np.nan
    expected = plainly(X, Q, 5, metric), plainly(X, None, 5, metric)
    force(stage, monkeypatch)
    assert_same(scanned(X, metric).search(Q, 5), expected[0])
    assert_same(scanned(X, metric).search(None, 5), expected[1])


@pytest.mark.parametrize("stage", WIDE_STAGES)
@pytest.mark.parametrize("metric", WIDE_METRICS)
@pytest.mark.parametrize("power", [-450, -60, 60, 400])
def test_extreme_magnitudes(stage, metric, power, monkeypatch):
    """The rows as a whole are tiny or huge, and a few are far beyond float32's range of the rest."""
    X, Q = np.split(embeddings(np.random.default_rng(2), 2120, 32).astype(float), [2100])
    for rows in (X, Q):
        rows[:6] *= 2.0 ** np.array([-200, -70, -20, 20, 45, 55])[:, None]
        rows *= 2.0**power
    expected = plainly(X, Q, 4, metric)
    force(stage, monkeypatch)
    assert_same(scanned(X, metric).search(Q, 4), expected)


@pytest.mark.parametrize("stage", WIDE_STAGES)
@pytest.mark.parametrize("dtype", [np.float16, np.uint8, np.int8, bool])
def test_narrow_types(stage, dtype, monkeypatch):
    X = (embeddings(np.random.default_rng(3), 2120, 200) * 90).clip(0, 127).astype(dtype)
    force(stage, monkeypatch)
    assert_nearest(scanned(X[20:]).search(X[:20], 4), pairwise(X[:20], X[20:]))


@pytest.mark.parametrize("stage", WIDE_STAGES)
@pytest.mark.parametrize("metric", WIDE_METRICS)
@pytest.mark.parametrize("restriction", ["none", "allow", "exclude", "radius"])
def test_a_self_join_bounds_each_pair_once(stage, metric, restriction, monkeypatch, use_instruction_set):
    rng = np.random.default_rng(4)
    X = embeddings(rng, 2100, 40)
    X[5] = 0
    X[6] *= 1e20 if metric == "euclidean" else 9
    arguments = {
        "none": {},
        "allow": {"allow": rng.random(len(X)) < 0.7},
        "exclude": {"exclude": (np.digitize(X[:, 0], [-0.2, 0.1, 0.4]), None)},
        "radius": {"radius": plainly(X, None, 3, metric).distances[:, -1]},
    }[restriction]
    expected = plainly(X, None, 6, metric, **arguments)
    force(stage, monkeypatch)
    for threads, name in enumerate(usable()[::-1], 2):
        use_instruction_set(name)
        with counting() as work:
            assert_same(scanned(X, metric, n_jobs=threads).search(None, 6, **arguments), expected)
        assert work.screened < 0.62 * len(X) ** 2


def test_no_two_threads_share_a_range():
    ranges = [Range(i % 3, i, i + 1) for i in range(12)]
    locks = [Lock() for _ in ranges]
    joined = []

    def join(first, _end, second, _other_end):
        assert all(locks[each].acquire(blocking=False) for each in {first, second})
        joined.append((first, second))
        np.ones(100_000).sum()  # lets the other threads run
        for each in {first, second}:
            locks[each].release()

    join_ranges(join, ranges, np.random.default_rng(0).random((3, 3)), 5)
    assert sorted(joined) == list(combinations_with_replacement(range(12), 2))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_cells_rule_rows_out(metric, instruction_set):
    X, Q = np.split(np.random.default_rng(5).normal(size=(8100, 24)), [8000])
    with counting() as work:
        scanned(X, metric).search(Q, 5)
    assert work.methods == {"Scan"}
    assert 5 * len(Q) <= work.verified < work.screened / 40


def test_boxes_rule_cells_out():
    rng = np.random.default_rng(6)
    X, Q = np.split(
        rng.normal(size=(20, 128))[rng.integers(20, size=20_100)] * 9 + rng.random((20_100, 128)), [20_000]
    )
    index = scanned(X)
    with counting() as work:
        index.search(Q, 5)
    assert stage_of(index) == "cells"
    assert work.screened < len(X) * len(Q) / 5


@pytest.mark.parametrize("metric", WIDE_METRICS)
def test_heads_and_codes_rule_rows_out(metric, instruction_set):
    X, Q = np.split(embeddings(np.random.default_rng(7), 20_000, 160), [16_000])
    index = scanned(X, metric)
    index.search(Q, 1)
    with counting() as work:
        index.search(Q[:200], 10)
    assert stage_of(index) == "heads"
    assert 0 < work.rescored < work.screened / 4
    assert 10 * 200 <= work.verified < 30 * 200


def test_rows_with_no_leading_directions_get_no_head():
    X, Q = np.split(np.random.default_rng(8).normal(size=(16_000, 100)), [9000])
    index = scanned(X)
    index.search(Q, 1)
    assert stage_of(index) == "codes"


def near_copies(X, Q):
    X[:] = X[np.arange(len(X)) % 3] + 1e-3 * X


def zero_queries(X, Q):
    Q[::2] = 0


def one_huge_value(X, Q):
    X[5, 5] = 1e30


def a_dominant_column(X, Q):
    X[:, 0] *= 1000


@pytest.mark.parametrize("change", [near_copies, zero_queries, one_huge_value, a_dominant_column])
def test_awkward_products_are_screened(change):
    X, Q = np.split(np.random.default_rng(17).normal(size=(12_100, 100)), [12_000])
    change(X, Q)
    with counting() as work:
        found = scanned(X, "inner_product").search(Q, 5)
    assert_nearest(found, pairwise(Q, X, "inner_product"), 1e-9, 1e-12)
    assert work.verified < len(X) * len(Q) / 10


def test_queries_that_lack_the_rows_dominant_column_take_cells_for_products():
    X, Q = np.split(np.random.default_rng(19).normal(size=(6100, 100)) * [1000, *[1] * 99], [6000])
    for queries, stage in [(Q / [1000, *[1] * 99], "cells"), (Q, "codes")]:
        index = scanned(X, "inner_product")
        assert_nearest(index.search(queries, 5), pairwise(queries, X, "inner_product"), 1e-9, 1e-12)
        assert stage_of(index) == stage


@pytest.mark.parametrize("stage", ["cells", *WIDE_STAGES])
@pytest.mark.parametrize("metric", WIDE_METRICS)
def test_an_index_that_serves_single_queries(stage, metric, monkeypatch, instruction_set):
    """They take one compiled call, unless they need checking or are not settled."""
    X, Q = np.split(embeddings(np.random.default_rng(20), 4030, 96), [4000])
    X[:900] = X[0] + 1e-4 * X[:900]
    Q = Q * np.array([0, 1e-200, 1e130, *[1] * 27])[:, None]
    Q[3], allow = X[0], np.arange(len(X)) % 7 == 0
    expected = plainly(X, Q, 5, metric), plainly(X, Q, 5, metric, allow=allow)
    force(stage, monkeypatch)
    monkeypatch.setattr(tuning, "CELL_ROWS", 2000)
    index = scanned(X, metric)
    index.prepare()
    for i in [9, *range(len(Q))]:
        assert_same(index.search(Q[[i]], 5), [part[[i]] for part in expected[0]])
        assert_same(index.search(Q[[i]], 5, allow), [part[[i]] for part in expected[1]])
    with pytest.raises(ValueError, match="NaN"):
        index.search(np.nan * Q[:1], 5)


@pytest.mark.parametrize("stage", WIDE_STAGES)
@pytest.mark.parametrize("metric", WIDE_METRICS)
def test_a_radius_is_screened_in_chunks_that_fit(stage, metric, monkeypatch):
    force(stage, monkeypatch)
    monkeypatch.setattr(tuning, "RADIUS_PAIRS_PER_CHUNK", 500)
    X, Q = np.split(embeddings(np.random.default_rng(18), 3200, 64), [3000])
    truth, index = pairwise(Q, X, metric), scanned(X, metric, n_jobs=1)
    radius = np.quantile(truth, 0.01)
    with counting() as work:
        found = index.within(Q, radius)
    np.testing.assert_array_equal(np.diff(found.offsets), (truth <= radius).sum(1))
    assert stage_of(index) == stage
    assert work.verified < 2 * len(found.indices)


def test_short_rows_are_skipped_under_inner_product():
    rng = np.random.default_rng(9)
    X = rng.normal(size=(20_000, 8)) * rng.lognormal(0, 0.5, (20_000, 1))
    with counting() as work:
        scanned(X, "inner_product").search(rng.normal(size=(50, 8)), 5)
    assert work.screened < 50 * len(X) / 4


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda rng: embeddings(rng, 6080, 160), ["plain", "codes", "heads"]),
        (lambda rng: rng.normal(size=(6080, 160)), ["plain", "codes", "cells"]),
        (lambda rng: rng.normal(size=(6080, 20)), ["plain", "cells"]),
    ],
)
def test_stages_come_as_single_queries_repay_them(make, expected):
    X, Q = np.split(make(np.random.default_rng(10)), [6000])
    index = scanned(X)
    answers, stages = [], []
    for query in Q:
        answers.append(index.search(query[None], 3).indices[0])
        stages.append(stage_of(index))
    assert list(dict.fromkeys(stages))[:2] == expected[:2]
    assert stages[-1] == expected[-1]
    np.testing.assert_array_equal(answers, plainly(X, Q, 3).indices)


def test_codes_that_settle_nothing_give_way_to_cells():
    rng = np.random.default_rng(11)
    X = rng.normal(size=(3, 100))[rng.integers(3, size=6040)] * 1e4 + rng.normal(size=(6040, 100))
    index = scanned(X[40:])
    for _ in range(2):
        assert_nearest(index.search(X[:40], 5), pairwise(X[:40], X[40:]))
    with counting() as work:
        index.search(X[:40], 5)
    assert len(work.batches) == 1
    assert work.screened < 40 * len(X) / 2


ODD_CALLS = {
    "zeros": lambda index, Q: [index.search(0 * Q[:1], 5) for _ in range(4)],
    "many zeros": lambda index, Q: index.search(0 * Q, 5),
    "far out": lambda index, Q: index.search(1e30 * Q.astype(float), 5),
    "large k": lambda index, Q: index.search(Q, 2000),
    "radius": lambda index, Q: index.within(Q, 0.1),
    "one at a time": lambda index, Q: [index.search(query[None], 5) for query in Q],
    "own rows": lambda index, Q: index.search(None, 5),
}


@pytest.mark.parametrize("call", ODD_CALLS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("rows", [embeddings, lambda rng, *shape: rng.normal(size=shape)])
def test_odd_queries_change_nothing_for_later_ones(call, metric, rows, monkeypatch):
    monkeypatch.setattr(tuning, "HEAD_FROM_QUERIES", 0)
    monkeypatch.setattr(tuning, "HEAD_FROM_PAIRS", 0)
    X, Q = np.split(rows(np.random.default_rng(15), 2600, 128), [2500])
    fresh, used, done = scanned(X, metric, n_jobs=1), scanned(X, metric, n_jobs=1), []
    ODD_CALLS[call](used, Q)
    for index in (fresh, used):
        with counting() as work:
            index.search(Q, 5)
        done.append((work.screened, work.rescored, work.verified))
    assert done[0] == done[1]


@pytest.mark.parametrize("metric", [*WIDE_METRICS, "manhattan"])
@pytest.mark.parametrize("rows", [embeddings, lambda rng, *shape: rng.normal(size=shape)])
def test_a_prepared_scan_builds_nothing(metric, rows, monkeypatch):
    X, Q = np.split(rows(np.random.default_rng(16), 6100, 128), [6000])
    index, expected = scanned(X, metric), plainly(X, Q, 2000, metric)
    sole_method(index).prepare(1)
    monkeypatch.delattr(scan.Scan, "_build")
    for count, k in [(1, 1), (100, 10), (3, 2000)]:
        assert_same(index.search(Q[:count], k), [part[:count, :k] for part in expected])


def test_threads_that_search_at_once_build_each_stage_once(monkeypatch):
    built = []
    original = scan.WideStage
    monkeypatch.setattr(scan, "WideStage", lambda *arguments: built.append(0) or original(*arguments))
    monkeypatch.setattr(tuning, "HEAD_FROM_PAIRS", 0)
    X, Q = np.split(embeddings(np.random.default_rng(12), 6030, 160), [6000])
    index, expected, start = scanned(X), plainly(X, Q, 3), Barrier(6)

    def search(_):
        start.wait()
        for _ in range(8):
            assert_same(index.search(Q, 3), expected)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(search, range(6)))
    assert stage_of(index) == "heads"
    assert len(built) <= 3


@pytest.mark.parametrize("columns", [100, 129, 384])
def test_a_half_precision_index_stays_small(columns, monkeypatch):
    force("heads", monkeypatch)
    X = embeddings(np.random.default_rng(14), 20_000, columns).astype(np.float16)
    scanned(X[:3000]).search(X[:30], 1)  # imports what a search needs
    tracemalloc.start()
    index = scanned(X)
    index.search(X[:30], 1)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 1.45 * X.nbytes < held < 1.8 * X.nbytes


def test_very_wide_noise_keeps_its_codes():
    """Many rows survive the codes here, but cells would let far more through."""
    rng = np.random.default_rng(0)
    X, Q = (rng.standard_normal((count, 6000), np.float32) for count in (2100, 100))
    index = scanned(X)
    with counting() as work:
        index.search(Q, 1)
    assert stage_of(index) == "codes"
    assert work.verified < work.screened / 20


@pytest.mark.parametrize("rows", [2048, 2049, 2111, 3000])
def test_rows_that_change_group_at_an_edge_stay_in_order_of_length(rows, monkeypatch, instruction_set):
    """Groups are smaller than blocks here, so many are empty and most edges move."""
    force("heads", monkeypatch)
    monkeypatch.setattr(tuning, "CELL_ROWS", 40)
    rng = np.random.default_rng(rows)
    X = embeddings(rng, rows, 128) * rng.lognormal(0, 2, (rows, 1))
    index = scanned(X, "inner_product")
    Q = rng.normal(size=(60, 128))
    np.testing.assert_array_equal(index.search(Q, 5).indices, np.argsort(-Q @ X.T)[:, :5])
    assert stage_of(index) == "heads"
