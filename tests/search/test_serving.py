"""Own ids, groups, filters, rounding and preparing: what an index needs to be served from."""

import enum
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same, pairwise
from scipy import sparse

from nearkin import Index
from nearkin._search.methods import choice
from nearkin._search.methods.scan.stage import Stage
from nearkin._search.methods.work import counting

rng = np.random.default_rng
TOP = 2**63 - 1


def expected(truth, ids, eligible, k):
    """By (distance, id), with blanks. `ids` ascend."""
    truth = np.where(eligible, truth, np.inf)
    order = truth.argsort(axis=1, kind="stable")[:, :k]
    distances = np.take_along_axis(truth, order, 1)
    padding = (0, 0), (0, k - order.shape[1])
    found = np.where(distances < np.inf, ids[order], -1)
    return np.pad(distances, padding, constant_values=np.inf), np.pad(found, padding, constant_values=-1)


def check_filters(index, Q, ids, X, labels, random):
    """Whole numbers under the Manhattan metric tie often, and exactly."""
    some = random.choice(ids, min(len(ids), 7), replace=False)
    for own in None, some:
        queries = Q if own is None else X[ids.searchsorted(own)]
        truth = pairwise(queries, X, "manhattan")
        asked = random.choice(labels, len(queries))
        among = random.choice(ids, random.choice([3, len(ids)]))
        everywhere = np.ones(truth.shape, bool) if own is None else ids != own[:, None]
        own_labels = asked if own is None else labels[ids.searchsorted(own)]
        for filters, eligible in [
            ({}, True),
            ({"group": asked[0]}, labels == asked[0]),
            ({"group": asked}, labels == asked[:, None]),
            ({"among": [*among, 7777, -1]}, np.isin(ids, among)),
            (
                {"among": set(among.tolist()), "group": asked},
                np.isin(ids, among) & (labels == asked[:, None]),
            ),
            ({"exclude": (None, asked if own is None else None)}, labels != own_labels[:, None]),
        ]:
            given, k = (Q if own is None else None), random.choice([1, 5, 90])
            found = index.search(given, k, ids=own, radius=np.inf, **filters)
            assert_same(found, expected(truth, ids, everywhere & eligible, k))
            distances, near = expected(truth, ids, everywhere & eligible & (truth <= 4), len(ids))
            offsets = np.r_[0, (near >= 0).sum(1).cumsum()]
            assert_same(
                index.within(given, 4, ids=own, **filters), (distances[near >= 0], near[near >= 0], offsets)
            )


@pytest.mark.parametrize(
    ("layout", "columns", "pool", "names"),
    [
        (np.float32, 2, np.arange(2000), np.arange(40) - 9),
        (np.uint8, 20, TOP - np.arange(2000), np.array([f"doc {i}" for i in range(40)])),
        (np.array, 5, rng(0).integers(TOP, size=2000), np.array([TOP, -TOP - 1, 0])),
        (sparse.csr_array, 9, np.arange(2000) * 3, np.array(["", "é", "a"])),
    ],
)
def test_any_edits_with_ids_and_groups_answer_as_brute_force(layout, columns, pool, names, tmp_path):
    random, stored = rng(columns), {}

    def draw(count):
        ids, labels = random.choice(pool, count, replace=False), random.choice(names, count)
        rows = random.integers(0, 4, (count, columns))
        stored.update(zip(ids.tolist(), zip(rows, labels, strict=True), strict=True))
        return layout(rows), {"ids": ids, "groups": labels}

    rows, given = draw(1200)
    index, Q = Index(rows, "manhattan", **given), random.integers(0, 4, (9, columns))
    for step, action in enumerate(
        ["add"] * 4 + ["remove", "map", "add", "prepare", "pickle", "remove", "add", "load"]
    ):
        if action == "add":
            rows, given = draw([300, 1, 100, 20][step % 4])
            assert_array_equal(index.add(rows, **given), given["ids"])
        elif action == "remove":
            index.remove(gone := [key for key in stored if random.random() < 0.6])
            assert not any(key in index for key in gone)
            stored = {key: stored[key] for key in stored.keys() - gone}
        elif action == "prepare":
            index.prepare()
        elif action == "pickle":
            index = pickle.loads(pickle.dumps(index))
        else:
            index.save(tmp_path / action)
            index = Index.load(tmp_path / action, mmap=action == "map")
        ids = np.array(sorted(stored))
        X, labels = (np.array(each) for each in zip(*map(stored.get, ids.tolist()), strict=True))
        assert_same([index.ids, len(index), index.groups.tolist()], [ids, len(ids), labels.tolist()])
        assert_array_equal(sparse.csr_array(index.rows()).toarray(), X)
        assert ids[0] in index
        check_filters(index, Q, ids, X, labels, random)


def test_next_id_stays_above_every_id_that_was_stored(tmp_path):
    index = Index([[0], [1]], ids=[40, 7])
    assert (index.next_id, index.add([[2]]).tolist(), index.add([[3]], ids=[2]).tolist()) == (41, [41], [2])
    index.remove(41)
    index.save(tmp_path / "index")
    assert Index.load(tmp_path / "index").add([[4]]).tolist() == [42]
    assert [each in index for each in (7, np.uint8(2), 41, -1, 2**70, 7.5, "7")] == [True] * 2 + [False] * 5
    index.add([[5]], ids=[TOP])
    with pytest.raises(ValueError, match="No id is left"):
        pickle.loads(pickle.dumps(index)).add([[6]])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ids": [5, 5]}, "rows 0 and 1 both have the id 5"),
        ({"ids": [0, -3]}, "row 1 has the id -3"),
        ({"ids": [0]}, "one id for each of the 2 rows"),
        ({"ids": [0.5, 1]}, "list of integers"),
        ({"ids": {0, 1}}, "a set has no order"),
        ({"ids": np.array([0, 2**63], np.uint64)}, r"below 2\*\*63"),
        ({"groups": ["a"]}, "one for each of the 2 rows"),
        ({"groups": ["a", 1]}, "mixes integers and text"),
        ({"groups": ["a", None]}, "no missing value"),
        ({"groups": pd.array(["a", None])}, "no missing value"),
        ({"groups": [1, np.nan]}, "no missing value"),
        ({"groups": [1, 1.5]}, "integers or text"),
        ({"groups": np.array(["2020", "2021"], "M8[ns]")}, "integers or text"),
    ],
)
def test_bad_ids_and_groups_change_nothing(given, message):
    index = Index([[0], [1]], groups="a")
    with pytest.raises(ValueError, match=message):
        index.add([[7], [8]], **{"ids": [0, 1], "groups": "b"} | given)
    assert (index.rows().tolist(), index.groups.tolist(), index.next_id) == ([[0], [1]], ["a", "a"], 2)
    with pytest.raises(ValueError, match=message):
        Index([[7], [8]], **given)


def test_labels_that_could_never_match_and_too_few_rows():
    plain, grouped = Index([[0], [1]]), Index([[0], [1], [2]], groups=["a", "b", "b"])
    for call, message in [
        (lambda: plain.search([[0]], 1, group=1), "Build the index with groups="),
        (lambda: plain.search(None, 1, exclude=(None, None)), "Build the index with groups="),
        (lambda: plain.add([[0]], groups=1), "Build the index with groups="),
        (lambda: grouped.add([[0]]), "Pass groups="),
        (lambda: grouped.add([[0]], groups=1), "could never match"),
        (lambda: grouped.within([[0]], 1, group=1), "could never match"),
        (lambda: grouped.search([[0]], 2, group="a"), "k = 2, but only 1 rows"),
        (lambda: grouped.search([[0], [0]], 2, group=["b", "a"]), "query 1 has only 1 rows"),
        (lambda: grouped.search(None, 2, among=[0, 1]), "query 0 has only 1 rows"),
        (lambda: grouped.search([[0]], 1, among=[True, False, True]), "list of integers"),
        (lambda: grouped.search([[0]], 1, group="c"), r"only 0 rows.*Check group='c', or pass radius=np.inf"),
        (lambda: grouped.search([[0], [0]], 1, among=[[0], [1]]), "One list serves all queries"),
        (lambda: Index([[0]], "precomputed", ids=[3]), "Leave out ids"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


class Tree(enum.StrEnum):
    ASH = "ash"


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [
        (pd.Categorical(["oak", "ash"]), Tree.ASH),
        (["oak", Tree.ASH], np.str_("ash")),
        (pd.array([4, 5], "Int64"), 5.0),
        (np.array([4.0, 5.0]), [np.int8(5)]),
        ([False, True], 1),
        ([2**70, 2**70 + 1], 2**70 + 1),
    ],
)
def test_labels_as_people_have_them(labels, wanted, tmp_path):
    Index([[0], [1]], groups=labels).save(tmp_path / "index")
    assert Index.load(tmp_path / "index").search([[0]], 1, group=wanted).indices.tolist() == [[1]]


def test_an_infinite_radius_asks_for_up_to_k():
    index = Index(np.empty((0, 1)))
    assert index.search([[0]], 2, radius=np.inf, group="a").indices.tolist() == [[-1, -1]]
    index.add([[3]], ids=[9], groups="a")
    assert [each.tolist() for each in index.search([[0]], 2, radius=np.inf)] == [[[3, np.inf]], [[9, -1]]]
    assert index.search(None, 1, radius=5).indices.tolist() == [[-1]]
    assert index.search(np.empty((0, 1)), 2, radius=np.inf, group=[]).indices.shape == (0, 2)


def test_a_mask_or_labels_from_before_an_edit_leave_the_new_rows_out():
    index = Index([[0], [10], [20]])
    index.add([[1], [2]], ids=[3, 2**60])
    assert index.search([[1]], 2, [True, False, True]).indices.tolist() == [[0, 2]]
    assert index.search([[1]], 2, exclude=([5, 6, 6], [5])).indices.tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="ids given out"):
        index.search([[1]], 1, [True, True])


def test_filtered_searches_see_whole_replacements_and_never_raise():
    index, done = Index(np.zeros((300, 3)), groups=np.arange(300) % 3).prepare(), Event()
    pair = [3, 6]

    def edit():
        try:
            for version in range(1, 120):
                index.add(np.full((2, 3), version), ids=pair, groups=0)
                index.remove(index.add(np.ones((5, 3)), groups=1))
        finally:
            done.set()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            editor = pool.submit(edit)
            while not done.is_set():
                allow = np.isin(np.arange(index.next_id), pair)
                for filters in {"allow": allow}, {"among": index.ids[3:7], "group": 0}:
                    distances, found = index.search([[0, 0, 0]], 2, **filters)
                    assert (found.tolist(), distances[0, 0]) == ([pair], distances[0, 1])
                index.within([[9, 9, 9]], 1, exclude=(np.zeros(index.next_id, int), [1]))
            editor.result()
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("copies", [0, 2000])
def test_a_selective_filter_touches_only_its_rows_and_builds_nothing(copies, monkeypatch):
    X = rng(0).normal(size=(8000, 40))
    X[:copies] = X[0]
    index, wanted = Index(X, groups=[f"doc {i % 100}" for i in range(8000)]), np.arange(7, 8000, 100)
    monkeypatch.setattr(Stage, "__init__", None)
    for filters in {"group": "doc 7"}, {"among": wanted}, {"allow": np.arange(8000) % 100 == 7}:
        with counting() as work:
            distances, _ = index.search(X[-1:], 5, **filters)
        assert_allclose(distances, np.sort(pairwise(X[-1:], X[wanted]))[:, :5])
        assert (work.methods, work.screened) == ({"Direct"}, 80)


@pytest.mark.parametrize("metric", ["euclidean", "inner_product", "manhattan"])
def test_no_search_of_a_prepared_index_builds(metric, monkeypatch, tmp_path):
    X = rng(0).normal(size=(6000, 70)).astype(np.float32)
    edited = Index(X[:3000], metric).prepare()
    edited.remove(range(1800))
    edited.add(X[3000:])
    edited.add(X[:300], ids=range(300))
    edited.save(tmp_path / "index")
    indexes = edited, Index.load(tmp_path / "index", mmap=True), pickle.loads(pickle.dumps(edited))
    monkeypatch.setattr(Stage, "__init__", None)
    monkeypatch.setattr(choice, "Tree", None)
    for index in indexes:
        truth = np.sort(pairwise(X[:70], index.rows(), metric))
        for count, k in (1, 1), (1, 100), (70, 3), (70, 100):
            assert_allclose(index.search(X[:count], k).distances, truth[:count, :k], atol=1e-9)
        assert len(index.within(X[:1], truth[0, 4] + 1e-9).indices) == 5


@pytest.mark.parametrize(
    "dtype", [np.float32, "float16", "bfloat16", ml_dtypes.bfloat16, np.int8, "uint8", bool]
)
def test_rows_are_rounded_to_the_dtype_now_and_when_added(dtype):
    X = rng(0).uniform(-0.4, 1.4 if dtype is bool else 100, (60, 5))
    X[:, 0] = 0.9
    rounded = (np.rint(X) if np.dtype(dtype).kind in "biu" else X).astype(dtype)
    index = pickle.loads(pickle.dumps(Index(X[:40], dtype=dtype)))
    index.add(X[40:].tolist())
    assert_array_equal(index.rows(), rounded, strict=True)
    assert_allclose(index.search(X, 3).distances, np.sort(pairwise(X, rounded))[:, :3])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
def test_a_row_is_not_rounded_away(dtype):
    with pytest.raises(ValueError, match=r"0.3 in column 1, row 2\. .* whole row to 0"):
        Index([[0, 0], [0.1, 0.9], [0, 0.3]], "cosine", dtype=dtype)


@pytest.mark.parametrize("options", [{"dtype": np.float64}, {"ids": [0]}])
def test_rows_are_copied_even_if_they_need_no_rounding_or_sorting(options):
    X = np.ones((1, 2))
    index = Index(X, **options)
    index.add(X, **{"ids": [1]} if "ids" in options else {})
    X[:] = 0
    assert index.rows().all()


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0, 7e4]], {"dtype": "float16"}, "70000.0 in column 1, row 0. dtype=float16 cannot hold it"),
        ([[1e39]], {"dtype": "float32"}, "cannot hold it"),
        ([[255.6]], {"dtype": "uint8"}, "cannot hold it"),
        (np.int8([[-1]]), {"dtype": "uint8"}, "cannot hold it"),
        ([[2]], {"dtype": bool}, "cannot hold it"),
        ([[np.nan]], {"dtype": "int8", "metric": "nan_euclidean"}, "NaN in column 0, row 0. dtype=int8"),
        ([[2049]], {"dtype": "float16", "categorical": [0]}, "another category"),
        (sparse.csr_array([[0, 1e39]]), {"dtype": "float32"}, "row 0. dtype=float32"),
        (sparse.csr_array([[1]]), {"dtype": "int8"}, "Sparse rows are stored as float32 or float64"),
        ([[1]], {"dtype": np.int64}, "dtype must be one of"),
        ([[1]], {"dtype": "half a float"}, "dtype must be one of"),
    ],
)
def test_what_the_dtype_cannot_hold_is_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        Index(X, **options)


@pytest.mark.parametrize(
    ("stored", "value", "widened"),
    [
        ("float32", 0.5, "float32"),
        ("float32", np.nan, "float32"),
        ("float32", 0.1, "float64"),
        ("float32", 1e39, "float64"),
        ("float16", 2049, "float32"),
        ("uint8", 255, "uint8"),
        ("uint8", 256, "float32"),
        ("int8", np.nan, "float32"),
        ("bool", 1, "bool"),
        ("bool", 2, "float32"),
    ],
)
@pytest.mark.parametrize("count", [0, 500])
def test_added_rows_widen_the_type_only_if_it_cannot_hold_them(stored, value, widened, count):
    index = Index(np.ones((count, 2), stored), "nan_euclidean")
    index.add([[1, value]])
    assert index.rows().dtype == widened
    assert_array_equal(index.rows([count]), [[1, value]])
