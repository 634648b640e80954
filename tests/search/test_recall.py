import pickle

import numpy as np
import pytest
from oracle import assert_same, pairwise

from nearkin import Index
from nearkin._runtime.simd import usable

rng = np.random.default_rng(0)
ROWS = rng.normal(size=(25_000, 9)) @ rng.normal(size=(9, 32)) + 0.3 * rng.normal(size=(25_000, 32))
X, Q = np.split(ROWS.astype(np.float32), [24_000])


def share_found(found, truth):
    return (found.indices[:, :, None] == truth.indices[:, None]).any(2).mean()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(("recall", "k"), [(0.8, 10), (0.95, 10), (0.9, 50), (0.9, 1)])
def test_the_recall_asked_for_is_reached_and_reported(metric, recall, k):
    index = Index(X, metric, recall=recall)
    found = index.search(Q, k)
    share = share_found(found, Index(X, metric).search(Q, k))
    assert recall - 0.02 <= share < 1
    assert index.measured_recall(k) == pytest.approx(share, abs=0.04)
    np.testing.assert_allclose(
        found.distances[:9], np.take_along_axis(pairwise(Q[:9], X, metric), found.indices[:9], 1)
    )


def test_answers_are_repeatable(use_instruction_set):
    expected = Index(X, recall=0.8, n_jobs=1).search(Q, 10)
    for name in usable():
        use_instruction_set(name)
        index = Index(X, recall=0.8, n_jobs=2)
        for count in (1, 70, 1000):
            assert_same(index.search(Q[:count], 10), [part[:count] for part in expected])
    assert_same(pickle.loads(pickle.dumps(index)).search(Q, 10), expected)


def test_there_are_always_k_real_neighbours():
    index = Index(X, recall=0.1)
    allow = pairwise(X[:1], X)[0] > 10  # empties the lists round the first row
    assert 0.5 < allow.mean() < 1
    for mask in (None, allow, np.arange(len(X)) < 250):
        indices = index.search(X[:20], 200, mask).indices
        assert (np.diff(np.sort(indices)) > 0).all()
        assert indices.min() >= 0
        assert mask is None or mask[indices].all()


def test_edits_keep_the_recall():
    approximate, exact = Index(X, recall=0.9), Index(X)
    for index in (approximate, exact):
        index.add(Q[:300])
        index.remove(np.arange(0, len(X), 3))
    found = approximate.search(Q[300:], 10)
    assert np.isin(found.indices, exact.ids).all()
    assert 0.88 < share_found(found, exact.search(Q[300:], 10)) < 1


@pytest.mark.parametrize(("rows", "k"), [(X[:2000], 5), (X[:, :3], 5), (X, 1000)])
def test_exact_search_is_used_where_it_is_as_fast(rows, k):
    index = Index(rows, recall=0.5)
    assert_same(index.search(rows[:50], k), Index(rows).search(rows[:50], k))
    assert index.measured_recall(k) == 1


def test_within_stays_exact():
    assert_same(Index(X, recall=0.5).within(Q, 9), Index(X).within(Q, 9))


def test_identical_rows():
    assert Index(np.ones((20_000, 32)), recall=0.9).search(np.ones((1, 32)), 3).indices.tolist() == [
        [0, 1, 2]
    ]
