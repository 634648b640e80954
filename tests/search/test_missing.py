"""The screen for nan_euclidean on rows with missing values."""

import numpy as np
import pytest
from oracle import assert_nearest, assert_same, pairwise

from nearkin import Index
from nearkin._search.methods import missing
from nearkin._search.methods.work import counting

KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "uneven columns": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-3, 6, shape[1]),
    "far from 0": lambda rng, shape: rng.normal(size=shape) + 1e17 * (np.arange(shape[1]) == 1) - 1.7e9,
    "few values": lambda rng, shape: rng.integers(0, 4, shape).astype(float),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-100,
    "squares overflow": lambda rng, shape: rng.normal(size=shape) * 1e140,
}


def table(kind, shape, share=0.1, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < share, np.nan, KINDS[kind](rng, shape))


def index_of(X, **options):
    return Index(X, "nan_euclidean", algorithm="brute", **options)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(("columns", "share"), [(3, 0.1), (9, 0.5), (74, 0.1)])
@pytest.mark.parametrize("kind", KINDS)
def test_against_the_oracle(kind, columns, share):
    X = table(kind, (1914, columns), share)
    X[0] = X[20] = np.nan
    X[1, 1:] = np.nan
    Q, X = X[:13], X[13:]
    index, truth = index_of(X), pairwise(Q, X, "nan_euclidean")
    everything = index.search(Q, len(X))
    assert_nearest(everything, truth)
    for k in (1, 13, 100):
        assert_same(index.search(Q, k), [part[:, :k] for part in everything])


def test_own_rows_masks_groups_and_radii():
    X = table("normal", (700, 12)).astype(np.float32)
    index, truth, ids = index_of(X, n_jobs=2), pairwise(X, X, "nan_euclidean"), np.arange(700)
    allow, groups = ids % 5 > 0, (X[:, 0] > 0).astype(int)
    assert_nearest(index.search(None, 6), np.where(ids != ids[:, None], truth, np.inf))
    assert_nearest(index.search(X, 6, allow), np.where(allow, truth, np.inf))
    assert_nearest(
        index.search(X, 6, exclude=(groups, groups)), np.where(groups != groups[:, None], truth, np.inf)
    )
    found = index.search(X, 6, radius=2.0).indices
    np.testing.assert_array_equal((found >= 0).sum(1), np.minimum((truth <= 2).sum(1), 6))


@pytest.mark.parametrize("complete", [False, True], ids=["incomplete rows", "complete rows"])
@pytest.mark.parametrize("columns", [9, 74])
def test_few_rows_are_verified(columns, complete):
    X, Q = table("normal", (8000, columns), 0 if complete else 0.1), table("normal", (40, columns), seed=1)
    index = index_of(X)
    with counting() as work:
        index.search(Q, 10)
    assert work.methods == {"MaskedScan"}
    assert work.screened == len(Q) * len(X)
    assert 10 * len(Q) <= work.verified < work.screened / 100


def test_a_query_far_from_all_rows_goes_to_the_floating_point_screen():
    X = table("normal", (8000, 9))
    Q = np.vstack([X[:3], np.full(9, 1e4)])
    index = index_of(X)
    with counting() as work:
        assert_nearest(index.search(Q, 5), pairwise(Q, X, "nan_euclidean"))
    assert [(method, len(counters)) for method, counters in work.batches[:1]] == [("MaskedScan", 4)]
    assert [len(counters) for _, counters in work.batches[1:]] == [1]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(
    "row",
    [
        pytest.param([1.01, 1.01, 1.01, 1.01], id="codes are a step apart where values hardly differ"),
        pytest.param([2.0, 2.0, 2.0, 1.01], id="the mean square lies just under the cap"),
        pytest.param([0.99, 0.99, 0.99, np.nan], id="the limit is 0"),
        pytest.param([32768.5, 32768.5, 32767.5, 32767.5], id="shared columns times the cap overflow"),
    ],
)
def test_a_row_at_the_limit_is_kept(monkeypatch, row):
    """The bound's terms in docs/exactness.md, with a step of 1."""
    monkeypatch.setattr(missing, "choose_step", lambda X: 1.0)
    X, Q = 1e6 * (1 + np.random.default_rng(0).random((600, 4))), np.full((1, 4), 0.99)
    X[-1, 0] = np.nan
    X[7] = row
    index = index_of(X)
    radius = index.search(Q, len(X)).distances[0, 0]
    with counting() as work:
        assert index.search(Q, 40, radius=radius).indices[0, 0] == 7  # k is large enough not to give up
    assert work.methods == {"MaskedScan"}
