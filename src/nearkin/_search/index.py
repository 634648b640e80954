"""`Index`: nearest-neighbour search over rows of numbers."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin._input import Floats, Ids, Rows, read
from nearkin._runtime.formats import FORMAT, check_format
from nearkin._runtime.public import public
from nearkin._runtime.threads import thread_count
from nearkin._search.arguments import as_ids, as_k, check_names, names_of, too_few_outside_group
from nearkin._search.methods import choice, sparse
from nearkin._search.methods.method import TieRule
from nearkin._search.methods.precomputed import check_graph
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.metrics.metric import fitted
from nearkin._search.requests import plan
from nearkin._search.store import file
from nearkin._search.store.building import Learnt, Recipe
from nearkin._search.store.snapshot import Snapshot
from nearkin._search.store.state import Options, Saved, from_plain, to_plain

RECALL_QUERIES = 500  # stored rows, on which a recall is measured to within about 0.01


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
        The rows, which get the ids 0 to n_rows - 1; or none, to `add` to. A column of vectors or a tensor
        will do. float32, float16, bfloat16, int8 and uint8 are stored as they are, booleans as bits, and
        sparse rows as CSR.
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
        metric: str | Callable[..., float] | MetricArguments = "euclidean",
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
        if not columns:
            raise ValueError(f"X needs at least one column, but its shape is {(count, columns)}.")
        if not isinstance(metric, MetricArguments):
            names = names_of(X, columns) if feature_names is None else feature_names
            metric = MetricArguments(metric, p, metric_params, columns, feature_weights, categorical, names)
        self._configure(Options(metric, algorithm, recall, n_jobs))
        self._start(self._checked(X, "X", rows), 0, count)

    def _configure(self, options: Options) -> None:
        metric, algorithm, recall, n_jobs = options
        if algorithm not in choice.ALGORITHMS:
            raise ValueError(f"algorithm must be one of {choice.ALGORITHMS}, got {algorithm!r}.")
        if algorithm == "kd_tree" and not metric.traits.tree:
            raise ValueError(f"Metric {metric.name!r} not valid for algorithm 'kd_tree'. Use 'auto'.")
        if recall is not None and not (isinstance(recall, Real) and 0 < recall <= 1):
            raise ValueError(f"recall must be None, or above 0 and at most 1, got {recall!r}.")
        if n_jobs is not None:
            thread_count(n_jobs)
        self.metric, self.algorithm, self.recall, self.n_jobs = options
        self._locks: dict[int, Lock] = {}

    def _start(
        self, rows: Rows, ids: Ids | int, next_id: int, mapped: bool = False, learnt: Learnt | None = None
    ) -> None:
        count, columns = rows.values.shape
        if self.metric.traits.precomputed and count != columns:
            raise ValueError(f"Precomputed matrix must be square. Input is a {count}x{columns} matrix.")
        if rows.sparse:
            sparse.check_metric(self.metric)
        self._state = Snapshot(rows.take(np.empty(0, np.int64)), next_id=next_id)
        if count:
            recipe = self._recipe(rows)
            self._state = self._state.started(recipe.block(rows, mapped, learnt), ids, next_id)
            self.metric = recipe.metric

    def _recipe(self, rows: Rows) -> Recipe:
        """If these are the first rows, the metric learns from them."""
        return Recipe(fitted(self.metric, rows), self.algorithm, self.recall, self.n_jobs)

    def _checked(self, data: Any, what: str, rows: Rows) -> Rows:
        """`rows`, which were read from `data`, as the metric takes them."""
        if type(data) is not np.ndarray and data is not rows:
            check_names(names_of(data, rows.values.shape[1]), self.metric.names, what)
            if rows.sparse and self.metric.traits.precomputed:
                check_graph(data)
        return self.metric.check(rows, what)

    def check(self, Q: ArrayLike) -> None:
        """Raise the error that a search for these queries would, without searching."""
        self._checked(Q, "Q", read(Q, "Q", self.n_jobs))

    def measured_recall(self, k: int, Q: ArrayLike | None = None, allow: ArrayLike | None = None) -> float:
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
        arguments = self.metric, threads, self._queries(Q), k, None, allow, ids, None
        search = plan(state, *arguments)
        if not approximate or not search.size:
            return 1.0
        true_distances, _ = plan(state.exact(), *arguments).nearest()
        return float((search.nearest()[0] <= true_distances[:, -1:]).mean())

    def __len__(self) -> int:
        return self._state.live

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

    def rows(self, ids: ArrayLike | None = None) -> Any:
        """The stored rows with these ids, or all of them in order of id. Not to be written to."""
        return self.metric.as_given(self._state.rows(None if ids is None else as_ids(ids)))

    def _queries(self, Q: Any) -> Rows | None:
        return None if Q is None else self._checked(Q, "Q", read(Q, "Q", self.n_jobs))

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
        segments = self._state.segments
        plain = allow is ids is exclude is radius is None and len(segments) == 1
        if plain and (found := segments[0].nearest_one(Q, k)):
            return Neighbors(*found)
        return self._search(self._state, Q, as_k(k), allow, ids, exclude, radius)

    def _search(
        self,
        state: Snapshot,
        Q: ArrayLike | None,
        k: int,
        allow: ArrayLike | None,
        ids: ArrayLike | None,
        exclude: tuple[ArrayLike, ArrayLike | None] | None,
        radius: ArrayLike | None,
        ties: TieRule | None = None,
    ) -> Neighbors:
        """`state` is read once, so that an edit meanwhile is not seen."""
        queries, threads = self._queries(Q), thread_count(self.n_jobs)
        # One query takes microseconds, so a plain search of one segment goes straight to it.
        plain = allow is ids is exclude is radius is None and len(state.segments) == 1
        if plain and queries is not None and state.can_answer(queries, k):
            return Neighbors(*state.segments[0].nearest(queries, k, threads, ties))
        distances, indices = plan(
            state, self.metric, threads, queries, k, radius, allow, ids, exclude, ties
        ).nearest()
        if exclude is not None and radius is ties is None and (short := indices[:, -1] < 0).any():
            raise too_few_outside_group(k, int(short.argmax()), indices)
        return Neighbors(distances, indices)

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
        state, queries, threads = self._state, self._queries(Q), thread_count(self.n_jobs)
        search = plan(state, self.metric, threads, queries, 0, np.asarray(radius), allow, ids, exclude)
        distances, indices, counts = search.within()
        return RadiusNeighbors(distances, indices, np.concatenate([[0], counts.cumsum()]))

    def _editing(self) -> Lock:
        """One lock for each process: a child forked during an edit would wait for ever on its parent's."""
        return self._locks.setdefault(os.getpid(), Lock())

    def add(self, X: ArrayLike) -> Ids:
        """Store more rows and return their ids, which count on from the last id given out."""
        if self.metric.traits.precomputed:
            raise ValueError("Rows cannot be added to a precomputed matrix. Build a new index.")
        rows = self._checked(X, "X", read(X, "X", self.n_jobs, copy=True)).laid_out(self._state.layout)
        with self._editing():
            state = self._state
            ids = np.arange(state.next_id, state.next_id + rows.values.shape[0], dtype=np.int64)
            if len(ids):
                recipe = self._recipe(rows)
                recipe.metric.check_learnt()
                self.metric, self._state = recipe.metric, state.added(rows, ids, recipe.block)
        return ids

    def remove(self, ids: ArrayLike) -> None:
        """Remove these rows. Other rows keep their ids, and no id is given out again."""
        ids = np.unique(as_ids(ids))
        # A precomputed row's position is also a column of every query, so it must not move.
        rebuild = None if self.metric.traits.precomputed else lambda rows: self._recipe(rows).block(rows)
        with self._editing():
            self._state = self._state.without(ids, rebuild)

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
        options = Options(self.metric, self.algorithm, self.recall, self.n_jobs)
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
        self._start(rows, saved.ids, saved.next_id, mapped and not rows.sparse, saved.learnt)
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
