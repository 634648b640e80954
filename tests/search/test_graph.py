"""A large prepared index walks a graph: its recall, its answers on any machine, and what a file keeps."""

import pickle
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from oracle import assert_same
from recall_inputs import (
    AWKWARD,
    CLUSTERS,
    LABELS,
    SINGLE_TOLERANCE,
    Q,
    X,
    low_rank,
    one_at_a_time,
    share_found,
)
from scipy.spatial.distance import cdist

from nearkin import Index
from nearkin._input import read
from nearkin._runtime.simd import usable
from nearkin._search.internals import sole_method
from nearkin._search.methods import tuning
from nearkin._search.methods.approximate import Approximate
from nearkin._search.methods.approximate.graph import Graph
from nearkin._search.methods.approximate.lists import Lists
from nearkin._search.methods.approximate.structure import Structure
from nearkin._search.methods.scan.stage import Stage
from nearkin._search.methods.work import counting

rng = np.random.default_rng


@pytest.fixture(autouse=True)
def small_indexes_get_a_graph(monkeypatch):
    monkeypatch.setattr(tuning, "GRAPH_FROM_ROWS", 0)
    monkeypatch.setattr(tuning, "WALK_SECONDS", 0)
    monkeypatch.setattr(Graph, "_cost", lambda *arguments: 0)


@cache
def prepared(metric="euclidean"):
    """Not to be edited."""
    return Index(X, metric, recall=0.9).prepare()


def walked(index, *arguments, **options):
    with counting() as work:
        found = index.search(*arguments, **options)
    assert "Graph" in work.methods
    return found


def forbid_building(monkeypatch):
    for kind, name in (Stage, "__init__"), (Lists, "__init__"), (Graph, "built"), (Structure, "_trials"):
        monkeypatch.setattr(kind, name, None)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_any_k_gets_the_recall_with_exact_distances_and_nothing_is_built(metric, monkeypatch):
    index, rows, queries = prepared(metric), X.astype(float), Q[:300].astype(float)
    truth = -queries @ rows.T if metric == "inner_product" else cdist(queries, rows, metric)
    nearest = np.sort(truth)
    assert repr(index).endswith("with a graph>")
    forbid_building(monkeypatch)
    for k in 1, 3, 10, 37, 100, 150:
        found = walked(index, Q[:300], k)
        np.testing.assert_allclose(found.distances, np.take_along_axis(truth, found.indices, 1), atol=1e-9)
        assert (np.diff(np.sort(found.indices)) > 0).all()
        assert share_found(found.distances - 1e-9, nearest[:, :k]) >= 0.88
        assert np.array_equal(one_at_a_time(index, Q[:20], k), found.distances[:20])
    np.testing.assert_allclose(index.search(Q[:300], 2000).distances, nearest[:, :2000], atol=1e-9)
    assert len(index.within(Q[:1], nearest[0, 4] + 1e-9).indices) == 5


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_inputs_get_the_recall(name):
    rows, queries, allow = AWKWARD[name]()
    index, exact = Index(rows, recall=0.95).prepare(), Index(rows)
    for k in 1, 10:
        found = one_at_a_time(index, queries, k, allow)
        assert share_found(found, exact.search(queries, k, allow).distances) >= 0.95 - SINGLE_TOLERANCE


def test_products_with_queries_that_point_away_from_the_rows_get_the_recall():
    draw, frequencies = rng(0), 1 / np.arange(1, 1501)
    words = draw.normal(size=(1500, 64))
    texts = words[draw.choice(1500, (30_300, 6), p=frequencies / frequencies.sum())].sum(axis=1)
    texts /= np.linalg.norm(texts, axis=1, keepdims=True)
    rows, queries = texts[300:], -texts[:300]
    found = walked(Index(rows, "inner_product", recall=0.95).prepare(), queries, 10)
    assert share_found(found.distances - 1e-9, np.sort(-queries @ rows.T)[:, :10]) >= 0.95 - SINGLE_TOLERANCE


def test_every_one_of_many_far_clusters_is_reached():
    rows = 3 * rng(0).normal(size=(600, 32))[np.arange(31_000) % 600] + rng(1).normal(size=(31_000, 32))
    rows, queries = rows[1000:], rows[:1000]
    found = walked(Index(rows, recall=0.95).prepare(), queries, 10)
    assert share_found(found.distances, Index(rows).search(queries, 10).distances) >= 0.93


@pytest.mark.parametrize(
    ("dtype", "scale", "columns"),
    [("float16", 1, 203), (ml_dtypes.bfloat16, 1, 40), ("int8", 6, 113), ("float64", 1e-150, 300)],
)
def test_rows_of_any_type_scale_and_width(dtype, scale, columns):
    rows, queries = np.split((low_rank(20_200, 10, columns).astype(float) * scale).astype(dtype), [20_000])
    found = walked(Index(rows, recall=0.9).prepare(), queries, 10)
    truth = cdist(queries.astype(float) / scale, rows.astype(float) / scale) * scale
    np.testing.assert_allclose(found.distances, np.take_along_axis(truth, found.indices, 1))
    assert share_found(found.distances * (1 - 1e-12), np.sort(truth)[:, :10]) > 0.87


def test_filters_and_stored_queries():
    index, exact = (
        Index(CLUSTERS, recall=0.9, groups=LABELS % 2).prepare(),
        Index(CLUSTERS, groups=LABELS % 2),
    )
    own, queries = np.arange(0, 40_000, 100), CLUSTERS[:400] + 0.1
    for given, filters, passes in [
        (None, {"ids": own}, lambda ids: ids != own[:, None]),
        (queries, {"group": 1}, lambda ids: LABELS[ids] % 2 == 1),
        (queries, {"among": np.arange(0, 40_000, 2)}, lambda ids: ids % 2 == 0),
        (queries, {"exclude": (LABELS, LABELS[:400])}, lambda ids: LABELS[ids] != LABELS[:400, None]),
    ]:
        found = walked(index, given, 10, **filters)
        assert passes(found.indices).all()
        assert share_found(found.distances, exact.search(given, 10, **filters).distances) >= 0.85


def test_a_radius_leaves_blanks():
    found, exact = walked(prepared(), Q, 10, radius=7), Index(X).search(Q, 10, radius=7)
    assert (found.distances[found.indices >= 0] <= 7).all()
    assert 0.88 <= (found.indices >= 0).sum() / (exact.indices >= 0).sum() <= 1


def test_edits_build_before_searches_see_them_and_files_hold_the_result(monkeypatch, tmp_path):
    index, exact = Index(X[:100], recall=0.9).prepare(), Index(X[:100])
    for each in index, exact:
        each.add(X[100:])
        each.add(Q[:300], ids=range(300))
        each.remove(np.flatnonzero(X[:, 0] > 2))
    truth = exact.search(Q[300:], 10).distances
    index.save(tmp_path / "index")
    pickled = pickle.dumps(index)
    monkeypatch.setattr(Graph, "built", None)
    monkeypatch.setattr(Structure, "_trials", None)
    indexes = index, Index.load(tmp_path / "index", mmap=True), pickle.loads(pickled)
    forbid_building(monkeypatch)
    for each in indexes:
        found = walked(each, Q[300:], 10)
        assert np.isin(found.indices, exact.ids).all()
        assert share_found(found.distances, truth) >= 0.88


def test_saving_keeps_the_answers(tmp_path):
    prepared().save(tmp_path / "index")
    for mmap in False, True:
        assert_same(walked(Index.load(tmp_path / "index", mmap), Q, 7), prepared().search(Q, 7))


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_answers_are_the_same_on_every_instruction_set_and_thread_count(metric, use_instruction_set):
    rows, queries = np.split(low_rank(20_300, 12, 150), [20_000])
    expected = walked(Index(rows, metric, recall=0.8, n_jobs=1).prepare(), queries, 10)
    for name in usable():
        use_instruction_set(name)
        assert_same(Index(rows, metric, recall=0.8, n_jobs=3).prepare().search(queries, 10), expected)


def test_a_batch_builds_the_graph_only_if_it_repays_it(monkeypatch):
    monkeypatch.setattr(tuning, "SKETCH_SECONDS", 0)
    monkeypatch.setattr(tuning, "WALK_SECONDS", 1e-6)
    index = Index(X, recall=0.9)
    with counting() as work:
        index.search(Q, 10)
    assert "Graph" not in work.methods
    monkeypatch.setattr(tuning, "WALK_SECONDS", 1e-9)
    assert share_found(walked(index, Q, 10).distances, Index(X).search(Q, 10).distances) >= 0.88


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("edges", lambda edges: edges + 1),
        ("edges", lambda edges: edges - 1),
        ("edges", lambda edges: edges[:, 1:]),
        ("nodes", lambda nodes: nodes[1:]),
        ("settings", lambda settings: settings * np.nan),
    ],
)
def test_a_spoilt_graph_is_refused(name, spoil):
    learnt = sole_method(prepared()).learnt(1)
    with pytest.raises(ValueError, match=name):
        Approximate(prepared().metric, read(X, "X", 1), 0.9, None, learnt | {name: spoil(learnt[name])})


def test_nodes_of_any_bytes_still_give_real_neighbours():
    index = pickle.loads(pickle.dumps(prepared()))
    state = index.__getstate__()
    nodes = state["arrays"]["approximate.nodes"]
    state["arrays"]["approximate.nodes"] = rng(0).integers(0, 256, nodes.shape, np.uint8)
    index.__setstate__(state)
    found = index.search(Q[:100], 10)
    np.testing.assert_allclose(found.distances, np.take_along_axis(cdist(Q[:100], X), found.indices, 1))
