"""`Index`: exact nearest-neighbour search over rows of numbers."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Real
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin._runtime.public import public
from nearkin._runtime.threads import thread_count
from nearkin._search.arguments import (
    as_groups,
    as_ids,
    as_k,
    as_mask,
    as_radii,
    check_names,
    too_few,
    too_few_outside_group,
)
from nearkin._search.methods import choice, sparse
from nearkin._search.methods import tuning_lead as tuning
from nearkin._search.methods.method import Request, joined
from nearkin._search.methods.precomputed import check_graph
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import BATCH_CELLS, Floats, Ids, Rows, check_count, column_names, read
from nearkin._search.store import file
from nearkin._search.store import state as plain
from nearkin._search.store.block import Block
from nearkin._search.store.copies import AnyBlock, FoldedBlock, find_copies
from nearkin._search.store.snapshot import Snapshot, Target, nearest, within


@public("nearkin")
class Neighbors(NamedTuple):
    """Each query's k nearest rows, in order of (distance, row)."""

    distances: Floats
    indices: Ids


@public("nearkin")
class RadiusNeighbors(NamedTuple):
    """Query i's rows, in order of (distance, row), are at ``[offsets[i]:offsets[i + 1]]``."""

    distances: Floats
    indices: Ids
    offsets: Ids


@public("nearkin")
class Index:
    """Nearest-neighbour search over a copy of the rows of X.

    Distances are computed in float64 and neighbours are ordered by (distance, row), so an answer does
    not depend on the algorithm, the processor, the threads or the size of the batch.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_rows, n_features)
        The rows, which get the ids 0 to n_rows - 1. float32 is stored as float32. Sparse rows stay
        sparse, and take "cosine", "hamming", the Minkowski family, "precomputed" or a function.
    metric : str or callable, default="euclidean"
        Any of scikit-learn's names, "gower", a function of two rows, or another index's
        `metric`, which brings along all that it has learnt.
    p : float, default=2
        The power for "minkowski".
    metric_params : dict, optional
        "w" (weights), "V" (for "seuclidean"), "VI" (for "mahalanobis"), "ranges" (for "gower"), or a
        function's keyword arguments. Where "V", "VI" or "ranges" is left out, it is learnt from X.
    algorithm : {"auto", "brute", "kd_tree"}, default="auto"
        Changes the speed only.
    recall : float, optional
        The share of the true neighbours that `search` should find, for approximate search.
    n_jobs : int, optional
        Threads. None uses the cores that the process may use, up to OMP_NUM_THREADS.
    feature_weights : array-like of shape (n_features,), optional
        Multiplies each column's term: ``distance ** p = sum(w * abs(a - b) ** p)``.
    categorical : array-like of int, optional
        Positions of the columns that hold integer codes, which differ by 0 or 1.
    feature_names : sequence, optional
        Names for the columns in error messages. A data frame brings its own.

    Examples
    --------
    >>> from nearkin import Index
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.search([[3, 3]], k=2).indices
    array([[1, 0]])
    >>> index.search(None, k=1).distances.ravel()
    array([5., 5., 5.])
    """

    def __init__(
        self,
        X: ArrayLike,
        metric: str | Callable[..., float] | Metric = "euclidean",
        p: float | None = 2,
        metric_params: Mapping[str, Any] | None = None,
        algorithm: str = "auto",
        recall: float | None = None,
        n_jobs: int | None = None,
        *,
        feature_weights: ArrayLike | None = None,
        categorical: ArrayLike | None = None,
        feature_names: Sequence[Any] | None = None,
    ) -> None:
        rows = read(X, "X", n_jobs, copy=True)
        count, columns = rows.values.shape
        if not count or not columns:
            raise ValueError(f"X needs at least one row and one column, but its shape is {(count, columns)}.")
        if not isinstance(metric, Metric):
            names = column_names(X) if feature_names is None else feature_names
            metric = Metric(metric, p, metric_params, columns, feature_weights, categorical, names)
        self._configure(metric, algorithm, recall, n_jobs)
        self._start(self._checked(X, "X", rows), 0, count)

    def _configure(self, metric: Metric, algorithm: str, recall: float | None, n_jobs: int | None) -> None:
        if algorithm not in choice.ALGORITHMS:
            raise ValueError(f"algorithm must be one of {choice.ALGORITHMS}, got {algorithm!r}.")
        if algorithm == "kd_tree" and metric.entry.formula is None:
            raise ValueError(f"Metric {metric.name!r} not valid for algorithm 'kd_tree'. Use 'auto'.")
        if recall is not None and not (isinstance(recall, Real) and 0 < recall <= 1):
            raise ValueError(f"recall must be None, or above 0 and at most 1, got {recall!r}.")
        thread_count(n_jobs)
        self.metric, self.algorithm, self.recall, self.n_jobs = metric, algorithm, recall, n_jobs
        self._locks: dict[int, Lock] = {}

    def _start(self, rows: Rows, ids: Ids | int, next_id: int, mapped: bool = False) -> None:
        count, columns = rows.values.shape
        if self.metric.name == "precomputed" and count != columns:
            raise ValueError(f"Precomputed matrix must be square. Input is a {count}x{columns} matrix.")
        if rows.sparse:
            sparse.check_metric(self.metric)
        else:
            self.metric.learn(rows)
        self._layout = type(rows.values).__name__
        self._state = Snapshot.of(self._block(rows, mapped) if count else None, ids, next_id)

    def _block(self, rows: Rows, mapped: bool = False) -> AnyBlock:
        check_count(rows.values.shape[0])
        # A precomputed row's position is also a column of every query.
        copies = None if self.metric.name == "precomputed" else find_copies(rows)
        if copies is not None and mapped and self.recall is None:
            copies = copies if len(copies.first) * self.n_features <= BATCH_CELLS else None
        if copies is not None:
            rows, mapped = rows.take(copies.first), False
        rows.freeze()
        algorithm = "brute" if mapped else self.algorithm  # the tree keeps a copy of the rows
        block = Block(rows, partial(choice.build, self.metric, algorithm, self.recall, self.n_jobs), mapped)
        return block if copies is None else FoldedBlock(block, copies)

    def _checked(self, data: Any, what: str, rows: Rows) -> Rows:
        """`rows`, which were read from `data`, if they suit this index."""
        metric = self.metric
        if rows.values.shape[1] != metric.columns:
            raise ValueError(
                f"{what} has {rows.values.shape[1]} features, but the index has {metric.columns}."
            )
        if type(data) is not np.ndarray:
            check_names(column_names(data), metric.names, what)
            if rows.sparse and metric.name == "precomputed":
                check_graph(data)
        return metric.check(rows, what)

    def check(self, Q: ArrayLike) -> None:
        """Raise the error that a search for these queries would, without searching."""
        self._checked(Q, "Q", read(Q, "Q", self.n_jobs))

    def measured_recall(self, k: int) -> float:
        """The share of the true k nearest that `search` finds for held-out stored rows; 1 if exact."""
        state, k, threads = self._state, as_k(k), thread_count(self.n_jobs)
        missed = sum(s.live * (1 - s.block.recall(k, threads)) for s in state.segments)
        return 1 - missed / max(state.live, 1)

    def __len__(self) -> int:
        return self._state.live

    def __repr__(self) -> str:
        return f"<Index of {len(self)} rows x {self.n_features} features, metric={self.metric.name!r}>"

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.metric.columns

    @property
    def ids(self) -> Ids:
        """The ids of the stored rows, ascending."""
        return self._state.ids()

    def rows(self, ids: ArrayLike | None = None) -> Any:
        """The stored rows with these ids, or all of them in order of id. Not to be written to."""
        return self._stored(self._state, None if ids is None else as_ids(ids)).values

    def _stored(self, state: Snapshot, ids: Ids | None) -> Rows:
        if state.live if ids is None else len(ids):
            return state.rows(ids)
        return Rows(np.empty((0, self.n_features), np.float32)).laid_out(self._layout)

    def _spans(self, count: int) -> list[slice]:
        """Cut `count` rows into runs that are small enough to copy."""
        dense = self._layout == "ndarray"
        size = max(1, BATCH_CELLS // self.n_features) if dense else tuning.SPARSE_BATCH_ROWS
        return [slice(start, start + size) for start in range(0, count, size)]

    def _plan(
        self, Q: Any, k: int, radius: Any, allow: ArrayLike | None, ids: ArrayLike | None, exclude: Any
    ) -> tuple[int, list[Target], Iterable[Request]]:
        """Check a search's arguments. Return the number of queries, where to look, and what to ask there."""
        state = self._state  # read once, so that an edit meanwhile is not seen
        mask = None if allow is None else as_mask(allow, state.next_id)
        targets, eligible = state.targets(mask)
        own = None
        if Q is not None:
            if ids is not None:
                raise ValueError("ids chooses among the stored rows, so it goes with Q=None.")
            queries = self._checked(Q, "Q", read(Q, "Q", self.n_jobs))
            count = queries.values.shape[0]
        else:
            own = state.ids() if ids is None else as_ids(ids)
            if ids is not None:
                state.find(own)  # refuses unknown ids
            count = len(own)
            eligible -= bool(count and (mask is None or mask[own].any()))
        if k and k > eligible:
            raise too_few(k, eligible, Q is None)
        radii = None if radius is None else as_radii(radius, count)
        groups = None if exclude is None else as_groups(exclude, state.next_id, count, own)
        threads = thread_count(self.n_jobs)
        if own is None and (
            type(queries.values).__name__ == self._layout or self.metric.name == "precomputed"
        ):
            return count, targets, [Request(queries, k, threads, radii, None, None, groups)]
        if own is not None and ids is None and state.whole:
            return count, targets, [Request(state.rows(None), k, threads, radii, None, own, groups)]

        def request(span: slice) -> Request:
            return Request(
                queries.take(span).laid_out(self._layout) if own is None else state.rows(own[span]),
                k,
                threads,
                radii=None if radii is None else radii[span],
                own=None if own is None else own[span],
                groups=None if groups is None else (groups[0], groups[1][span]),
            )

        return count, targets, map(request, self._spans(count))

    def search(
        self,
        Q: ArrayLike | None,
        k: int,
        allow: ArrayLike | None = None,
        *,
        ids: ArrayLike | None = None,
        exclude: tuple[ArrayLike, ArrayLike | None] | None = None,
        radius: ArrayLike | None = None,
    ) -> Neighbors:
        """Find each query's k nearest rows.

        Parameters
        ----------
        Q : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            None asks for the neighbours of the stored rows, each left out of its own answer.
        k : int
            At most the number of rows that may be returned.
        allow : array-like of bool, optional
            One flag for every id given out so far. Only rows flagged True are returned.
        ids : array-like of int, optional
            With Q=None, the stored rows to ask about. By default all, in order of id.
        exclude : (row_groups, query_groups), optional
            A label for every id given out so far, and one for each query. No row of a query's own group
            is returned. With Q=None, `query_groups` may be None, for the rows' own.
        radius : float or array-like of shape (n_queries,), optional
            Look no farther. Places that are left over get the id -1, at infinity.

        Returns
        -------
        distances : float64 array of shape (n_queries, k)
        indices : int64 array of shape (n_queries, k)
            Row ids.
        """
        k = as_k(k)
        count, targets, requests = self._plan(Q, k, radius, allow, ids, exclude)
        if not count:
            return Neighbors(np.empty((0, k)), np.empty((0, k), np.int64))
        found = Neighbors(*joined([nearest(targets, request) for request in requests]))
        if exclude is not None and radius is None and (short := found.indices[:, -1] < 0).any():
            raise too_few_outside_group(k, int(short.argmax()), found.indices)
        return found

    def within(
        self,
        Q: ArrayLike | None,
        radius: ArrayLike,
        allow: ArrayLike | None = None,
        *,
        ids: ArrayLike | None = None,
        exclude: tuple[ArrayLike, ArrayLike | None] | None = None,
    ) -> RadiusNeighbors:
        """Find every row at a distance of at most `radius` from each query. Always exact.

        Parameters
        ----------
        Q, allow, ids, exclude
            As in `search`.
        radius : float or array-like of shape (n_queries,)

        Returns
        -------
        distances, indices, offsets : arrays
            Query i's rows, nearest first, are at ``[offsets[i]:offsets[i + 1]]``.
        """
        count, targets, requests = self._plan(Q, 0, np.asarray(radius), allow, ids, exclude)
        if not count or not targets:
            return RadiusNeighbors(np.empty(0), np.empty(0, np.int64), np.zeros(count + 1, np.int64))
        distances, rows, counts = joined([within(targets, request) for request in requests])
        return RadiusNeighbors(distances, rows, np.concatenate([[0], counts.cumsum()]))

    def _editing(self) -> Lock:
        """One lock for each process: a child forked during an edit would wait for ever on its parent's."""
        return self._locks.setdefault(os.getpid(), Lock())

    def add(self, X: ArrayLike) -> Ids:
        """Store more rows and return their ids, which count on from the last id given out."""
        if self.metric.name == "precomputed":
            raise ValueError("Rows cannot be added to a precomputed matrix. Build a new index.")
        rows = self._checked(X, "X", read(X, "X", self.n_jobs, copy=True)).laid_out(self._layout)
        with self._editing():
            state = self._state
            ids = np.arange(state.next_id, state.next_id + rows.values.shape[0], dtype=np.int64)
            if len(ids):
                self._state = state.added(rows, ids, self._block)
        return ids

    def remove(self, ids: ArrayLike) -> None:
        """Remove these rows. Other rows keep their ids, and no id is given out again."""
        ids = np.unique(as_ids(ids))
        # A precomputed row's position is also a column of every query, so it must not move.
        rebuild = None if self.metric.name == "precomputed" else self._block
        with self._editing():
            self._state = self._state.without(ids, rebuild)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index to one file, which replaces any at `path` only once it is complete."""
        if callable(self.metric.name):
            raise ValueError("A file cannot hold a metric that is a function. Pickle this index instead.")
        file.write(path, *self._plain(piecemeal=True))

    @classmethod
    def load(cls, path: str | os.PathLike[str], mmap: bool = False) -> Self:
        """Read a file that `save` wrote. It is checked throughout, and no code in it can run.

        Parameters
        ----------
        path : path-like
        mmap : bool, default=False
            Leave the rows in the file, and hold only their 8-bit codes in memory. While the index is in
            use the file may be replaced, as `save` does, but not written to.
        """
        index = cls.__new__(cls)
        with file.opened(path, mmap) as (settings, arrays):
            index._restore(settings, arrays, mmap)
        return index

    def _plain(self, piecemeal: bool = False) -> tuple[dict[str, Any], dict[str, Any]]:
        """Settings and arrays. With `piecemeal`, rows that would have to be gathered come in pieces."""
        state, removed = self._state, np.empty(0, np.int64)
        if self.metric.name == "precomputed":
            removed = np.setdiff1d(np.arange(state.next_id), state.ids(), assume_unique=True)
            state = Snapshot.of(state.segments[0].block, 0, state.next_id)
        settings, arrays = plain.describe(self.metric, self.algorithm, self.recall, self.n_jobs)
        settings |= {"layout": self._layout, "next_id": state.next_id}
        arrays["removed"] = removed
        if state.live < state.next_id:
            arrays["ids"] = state.ids()
        if piecemeal and self._layout == "ndarray" and state.live and not state.whole:
            ids, dtype = (
                state.ids(),
                np.result_type(*{s.block.take(removed).values.dtype for s in state.segments}),
            )
            pieces = (np.asarray(state.rows(ids[span]).values, dtype) for span in self._spans(len(ids)))
            return settings, arrays | {"rows": pieces}
        return settings, arrays | plain.from_matrix(self._stored(state, None).values)

    def _restore(self, settings: dict[str, Any], arrays: dict[str, Any], mapped: bool = False) -> None:
        metric = plain.to_metric(settings, arrays)
        self._configure(metric, settings["algorithm"], settings["recall"], settings["n_jobs"])
        X = plain.to_matrix(settings, arrays)
        rows = self._checked(X, "X", read(X, "X", self.n_jobs))
        self._start(rows, *plain.to_ids(settings, arrays, X.shape[0]), mapped and not rows.sparse)
        self.remove(arrays["removed"])

    def __copy__(self) -> Self:
        """Shares the rows, which never change. An edit to either index leaves the other alone."""
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self), _locks={})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        settings, arrays = self._plain()
        return {"version": file.VERSION, "settings": settings, "arrays": arrays}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        file.check_version(saved["version"], "This pickle")
        self._restore(saved["settings"], saved["arrays"])
