"""The boolean metrics, against SciPy."""

import numpy as np
import pytest
from oracle import assert_same
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import Index
from nearkin._search.methods.work import counting
from nearkin._search.metrics.table import names_with

METRICS = [*names_with("boolean"), "hamming"]


def flags(count, columns, seed):
    """Rows from empty to full, with some copies."""
    rng = np.random.default_rng(seed)
    X = rng.random((count, columns)) < rng.beta(0.8, 1.2, (count, 1))
    X[1], X[2], X[3::37] = False, True, X[3]
    return X


def ranked(Q, X, metric, eligible=True):
    """All rows in order of (distance, row), with those that are not eligible last, at infinity."""
    distances = np.where(eligible, np.nan_to_num(cdist(Q, X, metric)), np.inf)
    rows = distances.argsort(kind="stable")
    return np.take_along_axis(distances, rows, 1), rows


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("columns", [19, 64, 167, 700])
@pytest.mark.parametrize("metric", METRICS)
def test_values_and_ties_are_scipys(metric, columns):
    X, Q = flags(1300, columns, 0), flags(12, columns, 1)
    index, (distances, rows) = Index(X, metric), ranked(Q, X, metric)
    with counting() as work:
        for k in (1, 7, 200, len(X)):
            assert_same(index.search(Q, k), (distances[:, :k], rows[:, :k]))
    assert work.methods == {"BitCount"}
    near = distances <= distances[:, [30]]
    expected = distances[near], rows[near], np.r_[0, near.sum(1).cumsum()]
    assert_same(index.within(Q, distances[:, 30]), expected)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("columns", [255, 256, 257, 4096, 4200])
def test_counts_that_carry_into_another_round(columns):
    X = np.tri(columns + 1, columns, -1, bool)[:: 1 + columns // 600]
    Q = np.vstack([X[-3:], np.ones(columns, bool)])
    assert_same(Index(X, "russellrao").search(Q, len(X)), ranked(Q, X, "russellrao"))


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "yule"])
def test_own_rows_masks_and_groups(metric):
    X = flags(1100, 90, 2)
    index, ids = Index(X, metric, n_jobs=2), np.arange(len(X))
    allow, groups = ids % 5 > 0, X[:, :3] @ [1, 2, 4]
    for found, eligible in [
        (index.search(None, 6), ids != ids[:, None]),
        (index.search(X, 6, allow), allow),
        (index.search(X, 6, exclude=(groups, groups)), groups != groups[:, None]),
    ]:
        assert_same(found, [part[:, :6] for part in ranked(X, X, metric, eligible)])


@pytest.mark.parametrize("metric", names_with("boolean"))
def test_numbers_packed_and_sparse_rows_answer_as_flags_do(metric):
    X, Q = flags(5000, 72, 3), flags(9, 72, 4)
    expected = [part[:, :8] for part in ranked(Q, X, metric)]
    numbers = X * np.random.default_rng(5).normal(size=X.shape)
    assert_same(Index(numbers, metric).search(-3 * Q, 8), expected)
    packed = Index(np.packbits(X, axis=1), metric, metric_params={"packed": True})
    assert_same(packed.search(np.packbits(Q, axis=1), 8), expected)
    stored_zeros = sparse.csr_array(numbers + (np.arange(72) == 0) * ~X * 9)
    stored_zeros.data[stored_zeros.data == 9] = 0
    assert_same(Index(stored_zeros, metric).search(sparse.csr_array(Q), 8), expected)


def test_weights_and_other_values_than_flags_are_not_counted_as_bits():
    X, w = flags(300, 20, 6), np.arange(20.0)
    found = Index(X, "jaccard", metric_params={"w": w}).search(X[4:9], 5).distances
    np.testing.assert_allclose(found, np.sort(np.nan_to_num(cdist(X[4:9], X, "jaccard", w=w)))[:, :5])
    found = Index(X, "hamming").search(2 * X[4:9], 5).distances
    np.testing.assert_allclose(found, np.sort(cdist(2 * X[4:9], X, "hamming"))[:, :5])


@pytest.mark.parametrize("unset", [0, -1])
def test_hamming_on_numbers_of_two_values(unset):
    X = np.where(flags(600, 40, 9), 1, unset).astype(np.int8)
    index = Index(X, "hamming")
    for Q, counts_bits in [(X[4:9], True), (X[4:9] > 0, unset == 0), (X[4:9] / 2, False)]:
        with counting() as work:
            assert_same(index.search(Q, 5), [part[:, :5] for part in ranked(Q.astype(float), X, "hamming")])
        assert ("BitCount" in work.methods) == counts_bits


def test_few_rows_are_verified():
    X = np.random.default_rng(7).random((20_050, 256)) < 0.5
    with counting() as work:
        Index(X[50:], "hamming").search(X[:50], 10)
    assert work.screened == 50 * 20_000
    assert 50 * 10 <= work.verified < work.screened / 100


def test_stacks_of_rows_with_too_few_or_too_many_bits_are_skipped():
    X = flags(20_000, 256, 8)
    with counting() as work:
        Index(X, "jaccard").within(X[:50], 0.05)
    assert 0 < work.screened < 50 * len(X) / 4
