"""`Index`: nearest-neighbour search over rows of numbers."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearkin._input import Floats, Ids, Rows, read
from nearkin._input.types import ArrayInput, MatrixInput
from nearkin._runtime.formats import FORMAT, check_format
from nearkin._runtime.public import public
from nearkin._runtime.threads import thread_count
from nearkin._search.arguments import (
    ID_LIMIT,
    Exclusion,
    GroupInput,
    IdInput,
    as_distinct_ids,
    as_ids,
    as_k,
    as_new_ids,
    as_radii,
    check_names,
    names_of,
)
from nearkin._search.methods import choice, sparse
from nearkin._search.methods.method import TieRule
from nearkin._search.methods.precomputed import check_graph
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.metrics.metric import fitted
from nearkin._search.requests import Filters, Queries, plan
from nearkin._search.store import file
from nearkin._search.store.building import Learnt, Recipe
from nearkin._search.store.groups import Groups
from nearkin._search.store.rounding import narrowed, rounded, stored_type
from nearkin._search.store.segment import Records, Segment
from nearkin._search.store.snapshot import NO_IDS, Snapshot
from nearkin._search.store.state import Options, Saved, from_plain, to_plain

RECALL_QUERIES = 500  # stored rows, on which a recall is measured to within about 0.01


@public("nearkin")
class Neighbors(NamedTuple):
    """Each query's k nearest rows, in order of (distance, id)."""

    distances: Floats
    indices: Ids


@public("nearkin")
class RadiusNeighbors(NamedTuple):
    """Query i's rows, in order of (distance, id), are at ``[offsets[i]:offsets[i + 1]]``."""

    distances: Floats
    indices: Ids
    offsets: Ids


@public("nearkin")
class Index:
    """Nearest-neighbour search over a copy of the rows of X.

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
        The power for "minkowski".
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
        metric: str | Callable[..., float] | MetricArguments = "euclidean",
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
    ) -> None:
        rows = read(X, "X", n_jobs, copy=ids is None and dtype is None)  # either makes a copy later
        count, columns = rows.values.shape
        if not columns:
            raise ValueError(f"X needs at least one column, but its shape is {(count, columns)}.")
        if not isinstance(metric, MetricArguments):
            names = names_of(X, columns) if feature_names is None else feature_names
            metric = MetricArguments(metric, p, metric_params, columns, feature_weights, categorical, names)
        if ids is not None and metric.traits.precomputed:
            raise ValueError("A precomputed row's id is its column in the queries. Leave out ids.")
        self._configure(Options(metric, algorithm, recall, n_jobs, stored_type(dtype, metric)))
        records = self._records(self._checked(X, "X", rows), ids, groups)
        self._start(records, count if ids is None or not count else int(records.all_ids()[-1]) + 1)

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
        self.metric, self.algorithm, self.recall, self.n_jobs, self._stored_type, self._prepared = options
        self._locks: dict[int, Lock] = {}

    def _records(self, rows: Rows, ids: ArrayInput | None, groups: GroupInput | None) -> Records:
        """Checked rows as they will be stored. Without ids they count from 0."""
        count = rows.values.shape[0]
        labelled = None if groups is None else Groups.read(groups, count, "groups", "rows")
        if self._stored_type is not None:
            rows = rounded(rows, self._stored_type, self.metric)
        return (
            Records(rows, 0, labelled)
            if ids is None
            else Records(rows, as_new_ids(ids, count), labelled).sorted()
        )

    def _start(
        self, records: Records, next_id: int, mapped: bool = False, learnt: Learnt | None = None
    ) -> None:
        rows = records.rows
        count, columns = rows.values.shape
        if self.metric.traits.precomputed and count != columns:
            raise ValueError(f"Precomputed matrix must be square. Input is a {count}x{columns} matrix.")
        if rows.sparse:
            sparse.check_metric(self.metric)
        self._state = Snapshot(rows.take(NO_IDS), next_id=next_id, first_next_id=next_id)
        if count:
            recipe = self._recipe(rows)
            self._state = self._state.started(recipe.segment(records, mapped, learnt), next_id)
            self.metric = recipe.metric

    def _recipe(self, rows: Rows) -> Recipe:
        """If these are the first rows, the metric learns from them."""
        return Recipe(fitted(self.metric, rows), self.algorithm, self.recall, self.n_jobs, self._prepared)

    def _checked(self, data: object, what: str, rows: Rows) -> Rows:
        """`rows`, which were read from `data`, as the metric takes them."""
        if type(data) is not np.ndarray and data is not rows:
            check_names(names_of(data, rows.values.shape[1]), self.metric.names, what)
            if rows.sparse and self.metric.traits.precomputed:
                check_graph(data)
        return self.metric.check(rows, what)

    def check(self, Q: MatrixInput) -> None:
        """Raise the error that a search for these queries would, without searching."""
        self._checked(Q, "Q", read(Q, "Q", self.n_jobs))

    def measured_recall(self, k: int, Q: MatrixInput | None = None, allow: ArrayInput | None = None) -> float:
        """The share of the true k nearest that `search` finds; 1 if exact. Any row of a tie will do.

        Parameters
        ----------
        k : int
        Q : array-like of shape (n_queries, n_features), optional
            Measure on these queries, by also searching exactly. By default stored rows stand in for new ones.
        allow : array-like of bool, optional
            As in `search`.
        """
        state, k, threads = self._state, as_k(k), thread_count(self.n_jobs)
        approximate = [(each.live, method) for each in state.segments if (method := each.block.approximate)]
        if Q is None and (allow is None or not approximate):
            missed = sum(rows * (1 - method.recall(k, threads)) for rows, method in approximate)
            return 1 - missed / max(state.live, 1)
        ids = None if Q is not None else np.random.default_rng(0).permutation(state.ids())[:RECALL_QUERIES]
        arguments = self._queries(state, Q, ids), k, threads, Filters(allow), True
        search = plan(state, *arguments)
        if not approximate or not search.size:
            return 1.0
        true_distances, _ = plan(state.exact(), *arguments).nearest()
        return float((search.nearest()[0] <= true_distances[:, -1:]).mean())

    def __len__(self) -> int:
        return self._state.live

    def __contains__(self, id: object) -> bool:
        """Whether a stored row has this id."""
        if not isinstance(id, Integral) or not 0 <= int(id) < ID_LIMIT:
            return False
        wanted = np.array([id], np.int64)
        return any(len(segment.rows_among(wanted)) for segment in self._state.segments)

    def __repr__(self) -> str:
        return f"<Index of {len(self)} rows x {self.n_features} features, metric={self.metric.name!r}>"

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.metric.n_features

    @property
    def ids(self) -> Ids:
        """The ids of the stored rows, ascending."""
        return self._state.ids()

    @property
    def next_id(self) -> int:
        """The id that the next row gets if `add` is given none: one above the greatest ever stored."""
        return self._state.next_id

    @property
    def groups(self) -> NDArray[np.object_] | None:
        """The labels of the stored rows in order of id, or None if they have none."""
        state = self._state
        if not state.has_groups:
            return None
        groups = state.groups(state.ids())
        return np.array(groups.labels, object)[groups.codes]

    def rows(self, ids: ArrayInput | None = None) -> Any:
        """The stored rows with these ids, or all of them in order of id. Not to be written to."""
        return self.metric.as_given(self._state.rows(None if ids is None else as_ids(ids)))

    def _queries(
        self, state: Snapshot, Q: MatrixInput | None, ids: ArrayInput | None, radius: ArrayInput | None = None
    ) -> Queries:
        if Q is not None and ids is not None:
            raise ValueError(
                "ids chooses among the stored rows, so it goes with Q=None. To filter, use among."
            )
        if Q is not None:
            queries = Queries(self._checked(Q, "Q", read(Q, "Q", self.n_jobs)))
        elif ids is None:
            queries = Queries(state.rows(None) if state.whole else None, state.ids())
        else:
            queries = Queries(None, own := as_ids(ids))
            state.find(own)  # refuses unknown ids
        if radius is None:
            return queries
        return queries._replace(radii=as_radii(radius, queries.size, self.metric.traits.negative))

    def search(
        self,
        Q: MatrixInput | None,
        k: int,
        allow: ArrayInput | None = None,
        *,
        ids: ArrayInput | None = None,
        exclude: Exclusion | None = None,
        radius: ArrayInput | None = None,
        group: GroupInput | None = None,
        among: IdInput | None = None,
    ) -> Neighbors:
        """Find each query's k nearest rows, among those that pass every filter.

        Parameters
        ----------
        Q : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            None asks for the neighbours of the stored rows, each left out of its own answer.
        k : int
            Without `radius`, it is an error if fewer rows may be returned.
        allow : array-like of bool of shape (next_id,), optional
            Only rows whose ids are flagged True. Rows that were added after it was made are left out.
        ids : array-like of int, optional
            With Q=None, the stored rows to ask about. By default all, in order of id.
        exclude : (row_groups, query_groups), optional
            No row of a query's own group. `row_groups` is None for the stored groups, or else has a label
            for every id below `next_id`. With Q=None, `query_groups` may be None, for the rows' own.
        radius : float or array-like of shape (n_queries,), optional
            Look no farther. Places that are left over get the id -1, at infinity. So ``np.inf`` asks for
            up to k rows.
        group : int, str or array-like of shape (n_queries,), optional
            Only rows with this label: one for all queries, or one for each.
        among : array-like or set of int, optional
            Only rows with these ids. An id that is not stored is skipped.

        Returns
        -------
        distances : float64 array of shape (n_queries, k)
        indices : int64 array of shape (n_queries, k)
            Row ids.
        """
        state = self._state
        if allow is exclude is group is among is None:
            plain = ids is radius is None and len(state.segments) == 1
            if plain and (found := state.segments[0].nearest_one(Q, k)):
                return Neighbors(*found)
            return self._search(state, Q, as_k(k), None, ids, radius)
        return self._search(state, Q, as_k(k), Filters(allow, exclude, group, among), ids, radius)

    def _search(
        self,
        state: Snapshot,
        Q: MatrixInput | None,
        k: int,
        filters: Filters | None,
        ids: ArrayInput | None,
        radius: ArrayInput | None,
        ties: TieRule | None = None,
    ) -> Neighbors:
        """`state` is read once, so that an edit meanwhile is not seen."""
        threads, needs_k = thread_count(self.n_jobs), radius is None
        if isinstance(radius, float) and radius == np.inf and self.metric.traits.finite:
            radius = None  # which leaves the quicker routes open
        if Q is not None and ids is radius is None:
            rows = self._checked(Q, "Q", read(Q, "Q", self.n_jobs))
            # One query takes microseconds, so a plain search of one segment goes straight to it.
            if filters is None and len(state.segments) == 1 and state.can_answer(rows, k):
                return Neighbors(*state.segments[0].nearest(rows, k, threads, ties))
            queries = Queries(rows)
        else:
            queries = self._queries(state, Q, ids, radius)
        distances, indices = plan(state, queries, k, threads, filters or Filters(), needs_k, ties).nearest()
        if filters is not None and needs_k and ties is None:
            filters.check_filled(indices)
        return Neighbors(distances, indices)

    def within(
        self,
        Q: MatrixInput | None,
        radius: ArrayInput,
        allow: ArrayInput | None = None,
        *,
        ids: ArrayInput | None = None,
        exclude: Exclusion | None = None,
        group: GroupInput | None = None,
        among: IdInput | None = None,
    ) -> RadiusNeighbors:
        """Find every row at a distance of at most `radius` from each query. Always exact.

        Parameters
        ----------
        Q, allow, ids, exclude, group, among
            As in `search`.
        radius : float or array-like of shape (n_queries,)

        Returns
        -------
        distances, indices, offsets : arrays
            Query i's rows, nearest first, are at ``[offsets[i]:offsets[i + 1]]``.
        """
        state, filters = self._state, Filters(allow, exclude, group, among)
        queries = self._queries(state, Q, ids, np.array(None) if radius is None else radius)
        distances, indices, counts = plan(state, queries, 0, thread_count(self.n_jobs), filters).within()
        return RadiusNeighbors(distances, indices, np.concatenate([[0], counts.cumsum()]))

    def _editing(self) -> Lock:
        """One lock for each process: a child forked during an edit would wait for ever on its parent's."""
        return self._locks.setdefault(os.getpid(), Lock())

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
        if self.metric.traits.precomputed:
            raise ValueError("Rows cannot be added to a precomputed matrix. Build a new index.")
        rows = read(X, "X", self.n_jobs, copy=ids is None and self._stored_type is None)
        records = self._records(self._checked(X, "X", rows).laid_out(self._state.layout), ids, groups)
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
            self.metric, self._state = recipe.metric, state.added(records, recipe.segment)
        return given

    def remove(self, ids: IdInput) -> None:
        """Remove these rows. Other rows keep their ids, and `next_id` stays as it is."""
        ids = as_distinct_ids(ids)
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

    def _learnt(self, state: Snapshot) -> Learnt:
        """For the live rows as one block, which is how they will be loaded. Mapped ones are not gathered."""
        blocks = [segment.block for segment in state.segments]
        if not state.whole:
            if not any(block.approximate for block in blocks) or any(block.mapped for block in blocks):
                return {}
            rows = state.rows(None)
            blocks = [self._recipe(rows).block(rows)]
        method = blocks[0].approximate
        return {} if method is None else method.learnt(thread_count(self.n_jobs))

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
