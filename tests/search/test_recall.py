"""Approximate search delivers the recall that was asked for, with exact distances, the same everywhere."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier

import numpy as np
import pytest
from oracle import assert_same, pairwise
from recall_inputs import (
    AWKWARD,
    BATCH_TOLERANCE,
    CLUSTERS,
    LABELS,
    SINGLE_TOLERANCE,
    Q,
    X,
    between_a_tight_block_and_the_rest,
    low_rank,
    one_at_a_time,
    share_found,
    views,
)
from scipy.spatial.distance import cdist

from nearkin import Index
from nearkin._input import read
from nearkin._runtime.simd import usable
from nearkin._search.internals import sole_method
from nearkin._search.methods import tuning
from nearkin._search.methods.approximate import Approximate
from nearkin._search.methods.approximate.effort import Outcome, check_size, passes_check
from nearkin._search.methods.approximate.lists import Lists
from nearkin._search.methods.work import counting

rng = np.random.default_rng


@pytest.fixture(autouse=True)
def small_indexes_are_approximated(monkeypatch):
    """With so few rows a batch would otherwise go to exact search."""
    monkeypatch.setattr(tuning, "SKETCH_SECONDS", 0)


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize(("recall", "k"), [(0.95, 10), (0.9, 1)])
def test_awkward_inputs_get_the_recall(name, recall, k):
    rows, queries, allow = AWKWARD[name]()
    index, exact = Index(rows, recall=recall), Index(rows).search(queries, k, allow).distances
    assert share_found(index.search(queries, k, allow).distances, exact) >= recall - BATCH_TOLERANCE
    assert share_found(one_at_a_time(index, queries, k, allow), exact) >= recall - SINGLE_TOLERANCE


def test_single_queries_beside_a_tight_block_get_a_low_recall_too():
    rows, queries, _ = between_a_tight_block_and_the_rest()
    found = one_at_a_time(Index(rows, recall=0.7), queries, 10)
    assert share_found(found, Index(rows).search(queries, 10).distances) >= 0.7 - SINGLE_TOLERANCE


def test_a_prepared_index_measures_single_queries_too():
    rows, queries, _ = AWKWARD["between clusters"]()
    index, exact = Index(rows, recall=0.8).prepare(), Index(rows).search(queries, 10).distances
    alone = share_found(one_at_a_time(index, queries, 10), exact)
    together = share_found(index.search(queries, 10).distances, exact)
    assert alone != together
    assert index.measured_recall(10, queries) == min(alone, together)
    assert index.measured_recall(10, allow=np.ones(len(rows), bool)) > 0.75


def test_the_recall_is_shown_and_cannot_be_assigned():
    index = Index(X, recall=0.9)
    assert repr(index).endswith("recall=0.9>")
    with pytest.raises(AttributeError):
        index.recall = 0.99


def test_near_copies_do_not_flatter_the_measured_recall():
    distinct, queries = np.split(low_rank(2750, 40, 200), [2500])
    rows = np.tile(distinct, (12, 1)) + 0.3 * rng(3).standard_normal((30_000, 200), np.float32)
    index = Index(rows, recall=0.9)
    assert index.measured_recall(10) < 0.95  # it is 1 for stored rows with their views left in
    assert index.measured_recall(10, queries) > 0.86


def test_a_batch_widens_for_queries_that_do_not_look_far_enough(monkeypatch):
    monkeypatch.setattr(tuning, "LEAST_DEPTH", 0)
    monkeypatch.setattr(tuning, "LIKELY_DEVIATIONS", 0)
    monkeypatch.setattr(tuning, "REMOTE_FENCE", 1e9)
    queries = CLUSTERS[rng(3).integers(0, 40_000, (2000, 8))].mean(1)
    index, exact = Index(CLUSTERS, recall=0.95), Index(CLUSTERS).search(queries, 10).distances
    assert share_found(index.search(queries[:200], 10).distances, exact[:200]) < 0.8
    assert 0.93 <= share_found(index.search(queries, 10).distances, exact) < 1


def test_safeguards_hold_up_single_queries_that_do_not_look_far_enough(monkeypatch):
    monkeypatch.setattr(tuning, "LEAST_DEPTH", 0)
    monkeypatch.setattr(tuning, "MOST_SQUARED_COSINE", 0)
    queries = CLUSTERS[rng(3).integers(0, 40_000, (200, 8))].mean(1)
    found = one_at_a_time(Index(CLUSTERS, recall=0.95), queries, 10)
    assert share_found(found, Index(CLUSTERS).search(queries, 10).distances) >= 0.95 - SINGLE_TOLERANCE


def test_a_batch_of_easy_queries_does_less_work_than_the_trials_needed():
    rows = views(3000, 12, 0.02)[0]
    index = Index(rows, recall=0.95)
    index.measured_recall(10)
    with counting() as few:
        index.search(rows[:200], 10)
    with counting() as many:
        found = index.search(rows[:6000], 10).distances
    probed = sum(int(counters[:, 0].sum()) for method, counters in many.batches if method == "Lists")
    assert probed / 6000 < 0.7 * few.screened / 200
    assert share_found(found, Index(rows).search(rows[:6000], 10).distances) >= 0.95


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product", "seuclidean"])
@pytest.mark.parametrize(("recall", "k"), [(0.8, 10), (0.95, 10), (0.9, 60), (0.9, 1)])
def test_the_recall_is_reached_and_reported_with_exact_distances(metric, recall, k):
    index, exact = Index(X, metric, recall=recall), Index(X, metric)
    truth = exact.search(Q, k).distances
    delivered = share_found(index.search(Q, k).distances, truth)
    assert delivered >= recall - BATCH_TOLERANCE
    assert recall <= index.measured_recall(k) == pytest.approx(delivered, abs=0.08)

    index.search(Q[:1], k)  # makes the trials for small batches
    with counting() as work:
        found = index.search(Q[:250], k)
    assert "Lists" in work.methods
    assert work.screened < 250 * len(X) / 4
    assert index.measured_recall(k, Q[:250]) == pytest.approx(share_found(found.distances, truth[:250]))
    assert share_found(found.distances, truth[:250]) >= recall - BATCH_TOLERANCE
    everything = exact.search(Q[:5], len(X))
    by_row = np.take_along_axis(everything.distances, everything.indices.argsort(), 1)
    assert np.array_equal(found.distances[:5], np.take_along_axis(by_row, found.indices[:5], 1))


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_other_norms_are_approximated_only_in_batches_that_are_checked(metric):
    index, exact = Index(X, metric, recall=0.9), Index(X, metric)
    assert 0.88 <= share_found(index.search(Q, 10).distances, exact.search(Q, 10).distances) < 1
    for queries in (3 * rng(3).normal(size=Q.shape), Q * (rng(3).random(Q.shape) < 0.5)):
        truth = exact.search(queries, 10).distances
        assert share_found(index.search(queries, 10).distances, truth) >= 0.9 - BATCH_TOLERANCE
        assert np.array_equal(one_at_a_time(index, queries[:100], 10), truth[:100])


def test_a_sample_without_misses_does_not_pass_unless_it_is_large_enough():
    assert not passes_check(0.99, 1, 5000, Outcome(2, recall=1, variance=0, size=128, cost=0))
    assert passes_check(
        0.99, 1, 5000, Outcome(2, recall=1, variance=0, size=check_size(0.99, 1, 5000), cost=0)
    )


@pytest.mark.parametrize("allow", [None, X[:, 0] < 1], ids=["all", "mask"])
def test_a_query_gets_the_same_beside_any_others(allow, monkeypatch):
    queries = np.r_[Q, 1e30 * Q[:3], 3 * rng(3).normal(size=(50, 50))]
    expected = Index(X, recall=0.9).search(queries, 10, allow)
    for size in (1, 7, 500):
        monkeypatch.setattr(tuning, "BATCHED_QUERIES", size)
        assert_same(Index(X, recall=0.9).search(queries, 10, allow), expected)


@pytest.mark.parametrize(
    ("limit", "value"), [("BATCHED_BLOCKS", 1), ("BATCHED_BLOCKS", 60), ("BATCHED_SHORTLISTS", 0)]
)
def test_a_query_that_needs_too_much_to_probe_with_others_is_answered_alone(limit, value, monkeypatch):
    monkeypatch.setattr(tuning, limit, value)
    with counting() as work:
        found = Index(X, recall=0.9).search(Q, 10)
    exactly = sum(len(counters) for method, counters in work.batches if method != "Lists")
    assert exactly < len(Q)  # the difficulty, the trials and the check
    assert 0.88 <= share_found(found.distances, Index(X).search(Q, 10).distances) < 1


@pytest.mark.parametrize(
    ("dtype", "scale"), [("float16", 1), ("int8", 6), ("float64", 1e-150), ("float64", 1e150)]
)
def test_wide_rows_of_any_type_and_scale(dtype, scale):
    rows, queries = np.split((low_rank(20_200, 10, 203).astype(float) * scale).astype(dtype), [20_000])
    with counting() as work:
        found = Index(rows, recall=0.9).search(queries, 10)
    assert "Lists" in work.methods
    distances = cdist(queries.astype(float) / scale, rows.astype(float) / scale) * scale
    np.testing.assert_allclose(found.distances, np.take_along_axis(distances, found.indices, 1))
    truth = distances.argsort()[:, :10]
    assert 0.86 < (found.indices[:, :, None] == truth[:, None]).any(2).mean() < 1


def test_the_graph_of_the_stored_rows():
    found = Index(X, recall=0.9).search(None, 15)
    assert not (found.indices == np.arange(len(X))[:, None]).any()
    assert 0.88 <= share_found(found.distances, Index(X).search(None, 15).distances) < 1


def test_exclusion_by_group():
    queries, exclude = CLUSTERS[:1000] + 0.1, (LABELS, LABELS[:1000])
    found = Index(CLUSTERS, recall=0.9).search(queries, 10, exclude=exclude)
    assert (LABELS[found.indices] != LABELS[:1000, None]).all()
    assert 0.88 <= share_found(found.distances, Index(CLUSTERS).search(queries, 10, exclude=exclude)[0]) < 1


def test_a_radius_leaves_blanks():
    exact = Index(X).search(Q, 10, radius=7)
    found = Index(X, recall=0.9).search(Q, 10, radius=7)
    assert (found.distances[found.indices >= 0] <= 7).all()
    assert 0.88 <= (found.indices >= 0).sum() / (exact.indices >= 0).sum() <= 1
    assert (exact.indices < 0).any()


def test_edits_keep_the_recall():
    approximate, exact = Index(X, recall=0.9), Index(X)
    for index in (approximate, exact):
        index.add(Q[:300])
        index.remove(np.flatnonzero(X[:, 0] > 1))
    found = approximate.search(Q[300:], 10)
    assert np.isin(found.indices, exact.ids).all()
    assert 0.88 <= share_found(found.distances, exact.search(Q[300:], 10).distances) < 1


def test_there_are_always_k_real_neighbours():
    index = Index(X, recall=0.1)
    distances = pairwise(X[:1], X)[0]
    for allow in (None, distances > np.quantile(distances, 0.7), np.arange(len(X)) < 250):
        indices = index.search(X[:20], 200, allow).indices
        assert (np.diff(np.sort(indices)) > 0).all()
        assert indices.min() >= 0
        assert allow is None or allow[indices].all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_queries_that_have_no_sketch_get_exact_answers(metric):
    queries = 1e30 * Q[:1].astype(float) if metric == "euclidean" else np.zeros((1, 50))
    assert_same(Index(X, metric, recall=0.5).search(queries, 5), Index(X, metric).search(queries, 5))


@cache
def wide():
    return np.split(low_rank(20_600, 12, 150), [20_000])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_answers_are_the_same_on_every_instruction_set_and_thread_count(metric, use_instruction_set):
    rows, queries = wide()

    def answers(n_jobs):
        index = Index(rows, metric, recall=0.8, n_jobs=n_jobs)
        return [index.search(queries[:count], 10) for count in (600, 200, 1)]

    expected = answers(1)
    for name in usable():
        use_instruction_set(name)
        for found, wanted in zip(answers(3), expected, strict=True):
            assert_same(found, wanted)


@pytest.mark.parametrize("allow", [None, X[:, 0] < 1], ids=["all", "mask"])
def test_one_query_gets_what_a_small_batch_gives_it(allow):
    index = Index(X, "cosine", recall=0.8)
    expected = index.search(Q[:100], 10, allow)
    method = sole_method(index)
    for i in range(100):
        assert_same(method.nearest_one(Q[i : i + 1], 10, allow), [part[i : i + 1] for part in expected])
    assert_same(index.search(np.repeat(Q[:1], 2, axis=1)[:, ::2], 10, allow), [part[:1] for part in expected])


@pytest.mark.parametrize(
    ("query", "message"), [(np.full((1, 50), np.nan), "NaN"), (Q[:1, :49], "49 features"), (Q[0], "2D")]
)
def test_one_bad_query_is_refused_as_in_a_batch(query, message):
    index = Index(X, recall=0.8)
    index.search(Q[:1], 10)
    with pytest.raises(ValueError, match=message):
        index.search(query, 10)


@pytest.mark.parametrize(
    "rows",
    [X, np.r_[X, X], low_rank(45_000, 3, 12), rng(0).normal(size=(20_000, 100))],
    ids=["wide", "copies", "flat", "noise"],
)
def test_saving_keeps_the_answers(rows, tmp_path):
    index = Index(rows, recall=0.8)
    index.save(tmp_path / "index")
    loaded = [Index.load(tmp_path / "index", mmap=mmap) for mmap in (False, True)]
    for other in (*loaded, pickle.loads(pickle.dumps(index))):
        for queries in (rows[:600] + 0.3, rows[:50] + 0.3):
            assert_same(other.search(queries, 10), index.search(queries, 10))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("labels", lambda labels: labels + 1),
        ("labels", lambda labels: labels - 1),
        ("labels", lambda labels: labels[1:]),
        ("centres", lambda centres: centres * np.nan),
        ("centres", lambda centres: centres[:, 1:]),
        ("basis", lambda basis: basis | 127),
        ("basis", lambda basis: basis[:0]),
        ("origin", lambda origin: origin.astype(np.float32)),
        ("unit", lambda unit: unit * 0),
    ],
)
def test_a_spoilt_model_is_refused(name, spoil):
    index = Index(X, recall=0.8)
    learnt = sole_method(index).learnt(1)
    with pytest.raises(ValueError, match=name):
        Approximate(index.metric, read(X, "X", 1), 0.8, None, learnt | {name: spoil(learnt[name])})


@pytest.mark.parametrize(
    ("rows", "k"),
    [(X[:2000], 5), (np.r_[X, Q][:, :3], 5), (X, 1000), (rng(0).normal(size=(20_000, 100)), 10)],
    ids=["few rows", "few columns", "large k", "noise"],
)
def test_no_lists_are_built_where_exact_search_is_as_fast(rows, k, monkeypatch):
    monkeypatch.delattr("nearkin._search.methods.approximate.method.Lists")
    queries = rng(1).normal(size=(50, rows.shape[1]))
    assert_same(Index(rows, recall=0.95).search(queries, k), Index(rows).search(queries, k))


@pytest.mark.parametrize(
    "rows",
    [low_rank(40_500, 60, 80), rng(0).normal(size=(40_500, 32)), 1000 * CLUSTERS[LABELS % 10] + CLUSTERS],
    ids=["high rank", "noise in few columns", "clusters too tight for the codes"],
)
def test_no_lists_are_built_for_a_batch_that_they_would_not_speed_up(rows, monkeypatch):
    monkeypatch.delattr("nearkin._search.methods.approximate.method.Lists")
    assert_same(
        Index(rows[500:], recall=0.95).search(rows[:500], 10), Index(rows[500:]).search(rows[:500], 10)
    )


def test_a_batch_that_needs_most_lists_is_answered_exactly(monkeypatch):
    monkeypatch.setattr(tuning, "PROMISING_SHARE", np.inf)
    monkeypatch.setattr(tuning, "NOISE_RANK", 1)
    rows, queries = np.split(low_rank(20_500, 70, 100), [20_000])
    assert_same(Index(rows, recall=0.99).search(queries, 10), Index(rows).search(queries, 10))


def test_a_small_index_approximates_single_queries_but_not_batches(monkeypatch):
    monkeypatch.undo()
    index = Index(X[:20_000], recall=0.9)
    exact = Index(X[:20_000]).search(Q[:200], 10)
    assert_same(index.search(Q[:200], 10), exact)
    assert 0.87 < share_found(one_at_a_time(index, Q[:200], 10), exact.distances) < 1


def test_eight_threads_on_a_cold_index_do_the_work_of_one():
    def batches(threads):
        index, start = Index(X, recall=0.9, n_jobs=1), Barrier(threads)
        with counting() as work, ThreadPoolExecutor(threads) as pool:
            answers = list(pool.map(lambda _: (start.wait(), index.search(Q[:2], 10))[1], range(threads)))
        for answer in answers:
            assert_same(answer, answers[0])
        return len(work.batches) - threads

    built, init = [], Lists.__init__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Lists, "__init__", lambda *arguments: built.append(0) or init(*arguments))
        assert batches(8) == batches(1)
    assert len(built) == 2


def test_within_is_exact_and_builds_no_lists(monkeypatch):
    monkeypatch.delattr("nearkin._search.methods.approximate.method.Lists")
    assert_same(Index(X, recall=0.5).within(Q, 7), Index(X).within(Q, 7))
