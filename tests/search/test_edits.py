import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import numpy as np
import pytest
from oracle import assert_nearest, assert_same, pairwise
from scipy import sparse

from nearkin import Index
from nearkin._search.methods import choice

X = np.random.default_rng(0).random((400, 3))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("layout", "columns", "metric"),
    [(np.float32, 2, "euclidean"), (np.array, 20, "manhattan"), (sparse.csr_array, 9, "cosine")],
)
def test_any_edits_answer_as_a_fresh_index_of_the_live_rows(
    layout, columns, metric, seed, tmp_path, monkeypatch
):
    monkeypatch.setattr("nearkin._search.store.snapshot.BATCH_VALUES", 50 * columns)
    rng = np.random.default_rng(seed)
    rows, Q = (rng.integers(0, 4, (size, columns)).astype(float) for size in (300, 9))
    index, alive = Index(layout(rows), metric), np.ones(300, bool)
    for step in range(40):
        action = rng.choice(["add", "add", "remove", "remove", "load", "map", "pickle"])
        if action == "add":
            new = rng.integers(0, 4, (rng.choice([0, 1, 5, 70, 200]), columns))
            added = index.add([np.array, np.float32, sparse.coo_array][step % 3](new))
            np.testing.assert_array_equal(added, len(rows) + np.arange(len(new)))
            rows, alive = np.vstack([rows, new]), np.append(alive, np.ones(len(new), bool))
        elif action == "remove":
            gone = np.flatnonzero(alive & (rng.random(len(alive)) < rng.choice([0.01, 0.3, 0.7, 1])))
            index.remove(rng.permutation(gone))
            alive[gone] = False
        elif action == "pickle":
            index = pickle.loads(pickle.dumps(index))
        else:
            index.save(tmp_path / str(step))
            index = Index.load(tmp_path / str(step), mmap=action == "map")

        ids = np.flatnonzero(alive)
        assert_same([index.ids, len(index)], [ids, len(ids)])
        allow = rng.random(len(rows)) < rng.choice([0.02, 0.5, 1])
        if (most := allow[ids].sum() - 1) < 1:
            continue
        fresh, k = Index(rows[ids], metric), min(most, rng.choice([1, 6, 500]))
        assert_nearest(fresh.search(Q, k), pairwise(Q, rows[ids], metric), atol=1e-15)
        for queries in (Q, None):
            for mask in (None, allow):
                among = None if mask is None else mask[ids]
                distances, found = fresh.search(queries, k, among)
                assert_same(index.search(queries, k, mask), (distances, ids[found]))
            radii = distances[:, 0]
            distances, found, offsets = fresh.within(queries, radii, among)
            assert_same(index.within(queries, radii, allow), (distances, ids[found], offsets))


def test_a_refused_edit_changes_nothing():
    index = Index(X)
    index.remove(7)
    before = index.search(None, 2)
    for edit, argument, message in [
        (index.add, [[0, 0, 0], [0, np.nan, 0]], "NaN in column 1, row 1"),
        (index.add, [[0, 0]], "2 features, but the index has 3"),
        (index.remove, [1, 7], "id 7"),
        (index.remove, [1, 400], "id 400"),
        (index.remove, [-1], "id -1"),
        (index.remove, [True, False], "list of integers"),
    ]:
        with pytest.raises(ValueError, match=message):
            edit(argument)
    assert_same(index.search(None, 2), before)
    assert index.add(X[:1]).tolist() == [400]


def test_added_rows_are_copied():
    index, new = Index(X), np.full((1, 3), 5.0)
    index.add(new)
    new[:] = 0
    assert index.rows([400]).tolist() == [[5, 5, 5]]


@pytest.mark.parametrize("edit", [lambda index: index.add(X), lambda index: index.remove(range(30))])
def test_an_interrupt_at_any_call_leaves_the_index_as_it_was(edit):
    index = Index(X[:40])
    before = index.search(None, 2)
    for at in count():
        calls = count()

        def interrupt(frame, event, argument, calls=calls, at=at):
            if next(calls) == at:
                raise KeyboardInterrupt

        tracer = sys.gettrace()
        sys.settrace(interrupt)
        try:
            edit(index)
            break
        except KeyboardInterrupt:
            assert_same(index.search(None, 2), before)
        finally:
            sys.settrace(tracer)
    assert at > 10
    assert len(index) in (440, 10)


def test_searches_see_whole_edits_and_no_edit_is_lost():
    index, done = Index(X), Event()

    def edit():
        added = []
        for _ in range(100):
            index.remove(index.add(np.full((10, 3), 9.0)))
            added += index.add(X[:1]).tolist()
        return added

    def watch():
        seen = set()
        while not (done.is_set() and seen):
            seen.add(len(index.within([[9, 9, 9]], 0).indices))
        return seen

    with ThreadPoolExecutor(4) as pool:
        watcher, editors = pool.submit(watch), [pool.submit(edit) for _ in range(3)]
        try:
            added = sorted(row for editor in editors for row in editor.result())
        finally:
            done.set()
    assert watcher.result() <= {0, 10, 20, 30}
    assert index.ids.tolist() == [*range(400), *added]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_child_forked_during_an_edit_can_edit(monkeypatch):
    index, building, forked, build = Index(X, algorithm="kd_tree"), Event(), Event(), choice.exact_method

    def slow_build(*arguments):
        if not building.is_set():
            building.set()
            forked.wait(10)
        return build(*arguments)

    def in_child():
        assert index.add([[9, 9, 9]]).tolist() == [400]
        assert index.search([[8, 8, 8]], 1).indices.tolist() == [[400]]

    monkeypatch.setattr(choice, "exact_method", slow_build)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(index.add, X)
        building.wait(10)
        assert len(index.search(None, 1).indices) == 400  # a search does not wait for the edit
        child = multiprocessing.get_context("fork").Process(target=in_child)
        child.start()
        child.join(10)
        child.kill()
        forked.set()
    assert (child.exitcode, len(index)) == (0, 800)


def test_single_edits_rebuild_few_rows(monkeypatch):
    built, build = [], choice.exact_method
    monkeypatch.setattr(
        choice, "exact_method", lambda *given: built.append(len(given[-1].values)) or build(*given)
    )
    rows = np.random.default_rng(1).random((10_001, 2))
    index = Index(rows[:1])
    for row in range(1, len(rows)):
        index.add(rows[row : row + 1])
        assert index.search(rows[row : row + 1], 1).indices == row
    assert sum(built) < 60 * len(rows)  # rebuilding each time would take 5,000 for each
    built.clear()
    for row in range(len(rows) - 1):
        index.remove(row)
    assert index.search(rows[:1], 1).indices == 10_000
    assert sum(built) < len(rows)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis", "gower", "expected_euclidean"])
def test_an_empty_index_learns_from_its_first_rows(metric, tmp_path):
    first, more = np.random.default_rng(0).normal(size=(2, 40, 3)) * [1, 10, 100]
    Index(np.empty((0, 3)), metric).save(tmp_path / "empty")
    expected = Index(first, metric)
    expected.add(3 * more)
    for index in Index(np.empty((0, 3)), metric), Index.load(tmp_path / "empty"):
        assert (len(index), index.rows().shape, len(index.within(first, 9).indices)) == (0, (0, 3), 0)
        with pytest.raises(ValueError, match="only 0 rows"):
            index.search(first, 1)
        with pytest.raises(ValueError, match="infinity"):
            index.add(first * np.inf)
        assert index.add(first).tolist() == [*range(40)]
        index.add(3 * more)
        assert_same(index.search(more, 5), expected.search(more, 5))
