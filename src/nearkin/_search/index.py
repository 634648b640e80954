"""`Index`: building, editing and saving one. Its searches are in `searchable`."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from threading import Lock, active_count
from time import sleep
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from nearkin._input import Ids, Rows, raw, read, type_name
from nearkin._input.types import ArrayInput, MatrixInput
from nearkin._runtime.formats import FORMAT, check_format
from nearkin._runtime.public import public
from nearkin._runtime.threads import thread_count
from nearkin._search.arguments import (
    DEFAULT_METRIC,
    ID_LIMIT,
    GroupInput,
    IdInput,
    as_distinct_ids,
    as_ids,
    as_new_ids,
    default_metric,
    names_of,
)
from nearkin._search.methods import choice, sparse
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.metrics.metric import fitted, is_plain_metric, plain_metric
from nearkin._search.searchable import Searchable
from nearkin._search.store import file
from nearkin._search.store.building import Recipe, SavedArrays
from nearkin._search.store.groups import Groups
from nearkin._search.store.rounding import narrowed, rounded, stored_type
from nearkin._search.store.segment import Records, Segment
from nearkin._search.store.snapshot import NO_IDS, Snapshot
from nearkin._search.store.state import Options, Saved, from_plain, to_plain


@public("nearkin")
class Index(Searchable):
    """Nearest-neighbour search over the rows of X.

    Distances are computed in float64 and neighbours are ordered by (distance, id), so an answer does
    not depend on the algorithm, the processor, the threads or the size of the batch.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_rows, n_features)
        The rows; or none, to `add` to. A column of vectors or a tensor will do. float32, float16, bfloat16,
        int8 and uint8 are stored as they are, booleans as bits, and sparse rows as CSR.
    metric : str or callable, default="euclidean"
        Any of scikit-learn's names, "inner_product", "expected_euclidean", "gower", a function of two rows,
        or another index's `metric`, which brings along all that it has learnt.
    p : float, default=2
        The power for "minkowski". One other than 2 is an error if `metric` is left out.
    metric_params : dict, optional
        "w" (weights), "V" (for "seuclidean"), "VI" (for "mahalanobis"), "ranges" (for "gower"), "packed"
        (rows are `np.packbits` output), or a function's keyword arguments. Where "V", "VI" or "ranges" is
        left out, it is learnt from the first rows.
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
    ids : array-like of int of shape (n_rows,), optional
        Your own distinct ids, from 0 to 2**63 - 1. By default 0 to n_rows - 1.
    groups : array-like of shape (n_rows,), optional
        A label for each row, or one for all: integers or text. `search` and `within` can filter by them.
    dtype : {float64, float32, float16, bfloat16, int8, uint8, bool}, optional
        Round the rows to this type, now and when more are added. A value beyond its range is an error.
    copy : bool, default=True
        If False, borrow X, which may be an `np.memmap`, unless it must be converted or put in order of id.
        Changing X then gives wrong answers.

    Examples
    --------
    >>> from nearkin import Index
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.search([[3, 3]], k=2).indices
    array([[1, 0]])
    >>> index.search(None, k=1).distances.ravel()
    array([5., 5., 5.])
    >>> index = Index([[0], [1], [2]], ids=[70, 80, 90], groups=["ash", "oak", "ash"])
    >>> index.search([[1.2]], k=2, group="ash").indices
    array([[90, 70]])
    """

    def __init__(
        self,
        X: MatrixInput,
        metric: str | Callable[..., float] | MetricArguments = DEFAULT_METRIC,
        p: float | None = 2,
        metric_params: Mapping[str, Any] | None = None,
        algorithm: str = "auto",
        recall: float | None = None,
        n_jobs: int | None = None,
        *,
        feature_weights: ArrayInput | None = None,
        categorical: ArrayInput | None = None,
        feature_names: Sequence[object] | None = None,
        ids: ArrayInput | None = None,
        groups: GroupInput | None = None,
        dtype: DTypeLike | None = None,
        copy: bool = True,
    ) -> None:
        if metric is DEFAULT_METRIC:
            metric = default_metric(p)
        rows = read(X, "X", n_jobs, copy=copy and ids is None and dtype is None)  # either copies later
        if not copy and type(rows.values) is np.ndarray:
            rows = Rows(rows.values.view(), *rows[1:])  # X itself stays writable
        count, columns = rows.values.shape
        if not columns:
            raise ValueError(f"X needs at least one column, but its shape is {(count, columns)}.")
        if not isinstance(metric, MetricArguments):
            may_have_names = feature_names is None and type(X) is not np.ndarray
            names = names_of(X, columns) if may_have_names else feature_names
            is_plain = feature_weights is categorical is names is None and is_plain_metric(
                metric, p, metric_params
            )
            if is_plain and count and rows.squares_fit and not rows.sparse:
                metric = plain_metric(str(metric), 2, columns)
            else:
                metric = MetricArguments(
                    metric, p, metric_params, columns, feature_weights, categorical, names
                )
        if ids is not None and metric.traits.precomputed:
            raise ValueError("A precomputed row's id is its column in the queries. Leave out ids.")
        self._configure(Options(metric, algorithm, recall, n_jobs, stored_type(dtype, metric)))
        records = self._records(self._checked(X, "X", rows), ids, groups, copy)
        next_id = count if ids is None or not count else int(records.all_ids()[-1]) + 1
        mapped = not copy and isinstance(X, np.memmap) and np.may_share_memory(X, raw(records.rows.values))
        self._start(records, next_id, mapped, borrowed=not copy)

    def _configure(self, options: Options) -> None:
        metric, algorithm, recall, n_jobs, *_ = options
        if algorithm not in choice.ALGORITHMS:
            raise ValueError(f"algorithm must be one of {choice.ALGORITHMS}, got {algorithm!r}.")
        if algorithm == "kd_tree" and not metric.traits.tree:
            raise ValueError(f"Metric {metric.name!r} not valid for algorithm 'kd_tree'. Use 'auto'.")
        if recall is not None and not (isinstance(recall, Real) and 0 < recall <= 1):
            raise ValueError(f"recall must be None, or above 0 and at most 1, got {recall!r}.")
        if n_jobs is not None:
            thread_count(n_jobs)
        self.metric, self.algorithm, self._recall, self.n_jobs, self._stored_type, self._prepared = options
        self._locks: dict[int, Lock] = {}

    def _records(
        self, rows: Rows, ids: ArrayInput | None, groups: GroupInput | None, copy: bool = True
    ) -> Records:
        """Checked rows as they will be stored. Without ids they count from 0."""
        count = rows.values.shape[0]
        labelled = None if groups is None else Groups.read(groups, count, "groups", "rows")
        name = self._stored_type
        if name is not None and (copy or rows.sparse or type_name(rows.values) != name):
            rows = rounded(rows, name, self.metric)
        if ids is None:
            return Records(rows, 0, labelled)
        records = Records(rows, own := as_new_ids(ids, count), labelled)
        return records.sorted() if copy or (own[1:] < own[:-1]).any() else records

    def _start(
        self,
        records: Records,
        next_id: int,
        mapped: bool = False,
        learnt: SavedArrays | None = None,
        borrowed: bool = False,
    ) -> None:
        rows = records.rows
        count, columns = rows.values.shape
        if self.metric.traits.precomputed and count != columns:
            raise ValueError(f"Precomputed matrix must be square. Input is a {count}x{columns} matrix.")
        if rows.sparse:
            sparse.check_metric(self.metric)
        self._state = Snapshot(rows.take(NO_IDS), (), next_id, 0, next_id)
        if count:
            recipe = self._recipe(rows)
            self._state = self._state.started(recipe.segment(records, mapped, learnt, borrowed), next_id)
            self.metric = recipe.metric

    def _recipe(self, rows: Rows) -> Recipe:
        """If these are the first rows, the metric learns from them."""
        return Recipe(fitted(self.metric, rows), self.algorithm, self.recall, self.n_jobs, self._prepared)

    def _editing(self) -> Lock:
        """One lock for each process: a child forked during an edit would wait for ever on its parent's."""
        return self._locks.get(process := os.getpid()) or self._locks.setdefault(process, Lock())

    def prepare(self) -> Self:
        """Build now all that searches will need, for any k, so that none of them stalls.

        The index stays prepared: an edit builds what it needs before searches see it, and so does `load`.
        """
        with self._editing():
            for segment in self._state.segments:
                segment.prepare(thread_count(self.n_jobs))
            self._prepared = True
        return self

    def add(self, X: MatrixInput, *, ids: ArrayInput | None = None, groups: GroupInput | None = None) -> Ids:
        """Store more rows, and return their ids.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
        ids : array-like of int of shape (n_rows,), optional
            Distinct ids. A row replaces the stored row with its id, in one step. By default ids count on
            from `next_id`.
        groups : array-like of shape (n_rows,), optional
            A label for each row, or one for all. Either all rows of an index have one, or none has.
        """
        if ids is groups is None and self.metric.takes_unchecked(X):
            with self._editing():
                first = self._state.next_id
                if not self._prepared and (state := self._state.appended(X)):
                    self._state = state
                    return np.arange(first, state.next_id, dtype=np.int64)
        if self.metric.traits.precomputed:
            raise ValueError("Rows cannot be added to a precomputed matrix. Build a new index.")
        rows = read(X, "X", self.n_jobs, copy=ids is None and self._stored_type is None)
        records = self._records(self._checked(X, "X", rows).laid_out(self._state.layout), ids, groups)
        self._give_way()
        with self._editing():
            state = self._state
            if ids is None and state.next_id + records.size > ID_LIMIT:
                raise ValueError("No id is left above the greatest that has been stored. Pass ids.")
            if not records.size:
                return np.empty(0, np.int64)
            rows = narrowed(records.rows, state.no_rows)
            records = Records(rows, state.next_id if ids is None else records.ids, records.groups)
            given = records.all_ids() if ids is None else as_ids(ids)
            recipe = self._recipe(rows)
            recipe.metric.check_learnt()
            self.metric, self._state = recipe.metric, state.added(records, recipe)
        return given

    def _give_way(self) -> None:
        """Let searches that wait for the GIL have it. An editor would take it back before they woke."""
        if self._prepared and active_count() > 1:
            sleep(0)

    def remove(self, ids: IdInput) -> None:
        """Remove these rows. Other rows keep their ids, and `next_id` stays as it is."""
        ids = as_distinct_ids(ids)
        self._give_way()
        with self._editing():
            # A precomputed row's position is also a column of every query, so it must not move.
            self._state = self._state.without(ids, None if self.metric.traits.precomputed else self._rebuilt)

    def _rebuilt(self, records: Records) -> Segment:
        return self._recipe(records.rows).segment(records)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index to one file, which replaces any at `path` only once it is complete."""
        if self.metric.traits.function:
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
        with file.opened(path, mmap) as contents:
            index._restore(from_plain(*contents), mmap)
        return index

    def _plain(self, piecemeal: bool = False) -> tuple[dict[str, Any], dict[str, Any]]:
        state = self._state  # before the metric, which an edit sets first
        options = Options(
            self.metric, self.algorithm, self.recall, self.n_jobs, self._stored_type, self._prepared
        )
        return to_plain(options, state, self._learnt(state), piecemeal)

    def _learnt(self, state: Snapshot) -> SavedArrays:
        """For the live rows as one block, which is how they will be loaded. Mapped ones are not gathered."""
        blocks = [segment.block for segment in state.segments]
        if not state.whole:
            if not any(block.approximate for block in blocks) or any(block.mapped for block in blocks):
                return {}
            rows = state.rows(None)
            blocks = [self._recipe(rows).block(rows)]
        if (method := blocks[0].approximate) is None:
            return {}
        if self._prepared:
            method.prepare(thread_count(self.n_jobs))
        return method.learnt(thread_count(self.n_jobs))

    def _restore(self, saved: Saved, mapped: bool = False) -> None:
        self._configure(saved.options)
        rows = self._checked(saved.X, "X", read(saved.X, "X", self.n_jobs))
        self._start(
            Records(rows, saved.ids, saved.groups), saved.next_id, mapped and not rows.sparse, saved.learnt
        )
        self.remove(saved.removed)

    def __copy__(self) -> Self:
        """Shares the rows, which never change. An edit to either index leaves the other alone."""
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self), _locks={})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        settings, arrays = self._plain()
        return {"version": FORMAT, "settings": settings, "arrays": arrays}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        check_format(saved["version"], "This pickle")
        self._restore(from_plain(saved["version"], saved["settings"], saved["arrays"]))
