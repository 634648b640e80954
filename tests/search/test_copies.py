"""Identical rows are searched as one, and exclusion by group, against answers filtered from all distances."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import Index
from nearkin._search.internals import distinct_rows
from nearkin._search.methods.work import counting

ROWS = 700


def table(kind, rng, rows=ROWS):
    """Small whole numbers, whose distances are exact and often tie."""
    if kind == "few":
        return rng.integers(0, 3, (rows, 3)).astype(float)
    if kind == "one-hot":
        return np.eye(20)[rng.integers(0, 20, rows)]
    X = rng.integers(-40, 40, (rows, 6)).astype(float)
    if kind == "zeros":
        X[rng.random(rows) < 0.4] *= 0  # of both signs
    return np.repeat(X[: rows // 4], 4, axis=0) if kind == "fours" else X


def check(index, X, Q, refused, k, **options):
    distances = np.where(refused, np.inf, cdist(X if Q is None else Q, X, "cityblock"))
    if Q is None:
        np.fill_diagonal(distances, np.inf)
    order = distances.argsort(axis=1, kind="stable")
    ranked = np.take_along_axis(distances, order, 1)
    found = index.search(Q, k, **options)
    assert_array_equal(found.indices, order[:, :k])
    assert_array_equal(found.distances, ranked[:, :k])
    near = ranked <= ranked[:, [k - 1]]
    within = index.within(Q, ranked[:, k - 1], **options)
    assert_array_equal(within.indices, order[near])
    assert_array_equal(within.distances, ranked[near])
    assert_array_equal(np.diff(within.offsets), near.sum(axis=1))
    reach = np.median(ranked[:, k - 1])
    bounded = index.search(Q, k, radius=reach, **options)
    assert_array_equal(bounded.indices, np.where(ranked <= reach, order, -1)[:, :k])


@pytest.mark.parametrize("kind", ["few", "one-hot", "zeros", "fours", "distinct"])
@pytest.mark.parametrize("layout", ["brute", "kd_tree", "sparse"])
@pytest.mark.parametrize("k", [1, 7, 90])
def test_answers_under_every_filter(kind, layout, k):
    rng = np.random.default_rng(k)
    X, Q = table(kind, rng), table(kind, rng, 600)
    if layout == "sparse":
        index = Index(sparse.csr_array(X), "manhattan")
    else:
        index = Index(X, "manhattan", algorithm=layout)
    assert (distinct_rows(index) is None) == (kind == "distinct")
    allow = rng.random(ROWS) < rng.choice([0.22, 0.8])
    groups = np.where(rng.random(ROWS) < 0.5, X[:, 0] % 3, rng.integers(0, 5, ROWS))
    for queries, query_groups in (None, groups), (Q, rng.integers(0, 6, len(Q))):
        own_group = query_groups[:, None] == groups
        check(index, X, queries, False, k)
        check(index, X, queries, ~allow, k, allow=allow)
        check(index, X, queries, own_group, k, exclude=(groups, query_groups))
        check(index, X, queries, own_group | ~allow, min(k, 40), allow=allow, exclude=(groups, query_groups))


def test_edits_and_saving(tmp_path):
    rng = np.random.default_rng(0)
    X, Q = table("few", rng, 3000), table("few", rng, 50)
    index = Index(X[:2400], "manhattan")
    index.add(X[2400:])
    removed, groups = rng.random(3000) < 0.3, rng.integers(0, 4, 3000)
    index.remove(np.flatnonzero(removed))
    index.save(tmp_path / "index")
    for each in index, Index.load(tmp_path / "index", mmap=True):
        assert_array_equal(each.rows(), X[~removed])
        check(each, X, Q, removed | (groups == 0), 5, exclude=(groups, np.zeros(50, int)))
        distinct, places = distinct_rows(each)
        assert len(distinct) == 27
        assert_array_equal(distinct.rows(places[~removed]), X[~removed])
        assert (places[removed] == -1).all()


@pytest.mark.parametrize("kind", ["few", "one-hot"])
def test_the_work_follows_the_distinct_rows(kind):
    X = table(kind, np.random.default_rng(0), 20_000) * np.random.default_rng(1).choice(
        [1, -1e-400], (20_000, 1)
    )
    index = Index(X)
    with counting() as work:
        index.search(None, 5)
        index.search(X, 5)
    assert 0 < work.screened + work.verified < len(X)


def test_sparse_rows_that_only_look_alike_stay_apart():
    X = np.tile([[1e30, 1.0], [1e30, 2.0]], (400, 1))
    assert Index(sparse.csr_array(X), "manhattan").search(X[1:2], 1).indices.tolist() == [[1]]


def test_a_copy_is_edited_alone():
    index = Index([[0.0], [1.0]])
    copy.copy(index).add([[2.0]])
    assert len(index) == 2


DAYS = np.array(["2020-01-01", "2020-01-02"], "M8[D]")


@pytest.mark.parametrize(
    ("row_groups", "query_groups"),
    [
        (["ann", "bob"], pd.Series(["ann"])),
        (pd.Categorical(["ann", "bob"]), ["ann"]),
        ([0.5, 1.5], [0.5]),
        ([3, 4], [3.0]),
        (np.array([2**63 + 1, 2**63], np.uint64), np.array([2**63 + 1], np.uint64)),
        (DAYS, DAYS[:1].astype("M8[ns]")),
    ],
)
def test_groups_of_any_type(row_groups, query_groups):
    assert Index([[0], [1]]).search([[0]], 1, exclude=(row_groups, query_groups)).indices.tolist() == [[1]]


@pytest.mark.parametrize(
    ("exclude", "message"),
    [
        ([0, 1, 2], "must be a pair"),
        (([0, 1], [0]), "each of the 3 ids"),
        (([0, 1, 2], None), "each of the 1 queries"),
        (([0, np.nan, 2], [0]), "missing value"),
        ((pd.array(["a", None, "b"]), ["a"]), "missing value"),
        ((["0", "1", "2"], [0]), "could never match"),
        (([0, 0, 1], [0]), "query 0 has only 1 rows outside its group"),
    ],
)
def test_bad_groups(exclude, message):
    with pytest.raises(ValueError, match=message):
        Index([[0], [1], [2]]).search([[0]], 2, exclude=exclude)
