"""`Index`: exact nearest-neighbour search over rows of numbers."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.search import choice
from nearkin.search.blocks import by_query
from nearkin.search.method import Request, joined, merge
from nearkin.search.metrics import Metric
from nearkin.search.rows import Floats, Ids, Mask, Rows, as_matrix, refuse, stack, survey
from nearkin.search.segment import Segment
from nearkin.search.threads import thread_count

MOST_ROWS = 2**31 - 1024  # the kernels number rows in 32 bits


class Neighbors(NamedTuple):
    """Each query's k nearest rows, in order of (distance, row)."""

    distances: Floats
    indices: Ids


class RadiusNeighbors(NamedTuple):
    """Query i's rows, in order of (distance, row), are at ``[offsets[i]:offsets[i + 1]]``."""

    distances: Floats
    indices: Ids
    offsets: Ids


class _State(NamedTuple):
    segments: tuple[Segment, ...]  # in order of id
    next_id: int
    live: int


class Index:
    """Nearest-neighbour search over a copy of the rows of X.

    Distances are computed in float64 and neighbours are ordered by (distance, row), so an answer does
    not depend on the algorithm, the processor, the threads or the size of the batch.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        The rows, which get the ids 0 to n_rows - 1. float32 is stored as float32.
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
        Names for the columns in error messages.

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
        values = as_matrix(X, "X")
        if not values.size:
            raise ValueError(f"X needs at least one row and one column, but its shape is {values.shape}.")
        if not isinstance(metric, Metric):
            metric = Metric(
                metric, p, metric_params, values.shape[1], feature_weights, categorical, feature_names
            )
        self.metric = metric
        self._configure(algorithm, recall, n_jobs)
        if self.metric.name == "precomputed" and values.shape[0] != values.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be square. Input is a {'x'.join(map(str, values.shape))} matrix."
            )
        self._start(self._checked(values, "X", copy=True), 0, values.shape[0])

    def _configure(self, algorithm: str, recall: float | None, n_jobs: int | None) -> None:
        if algorithm not in choice.ALGORITHMS:
            raise ValueError(f"algorithm must be one of {choice.ALGORITHMS}, got {algorithm!r}.")
        if algorithm == "kd_tree" and self.metric.entry.formula is None:
            raise ValueError(f"Metric {self.metric.name!r} not valid for algorithm 'kd_tree'. Use 'auto'.")
        if recall is not None and not (isinstance(recall, Real) and 0 < recall <= 1):
            raise ValueError(f"recall must be None, or above 0 and at most 1, got {recall!r}.")
        thread_count(n_jobs)
        self.algorithm, self.recall, self.n_jobs = algorithm, recall, n_jobs
        self._editing = Lock()

    def _start(self, rows: Rows, ids: Ids | int, next_id: int) -> None:
        self.metric.learn(rows)
        count = rows.values.shape[0]
        self._state = _State((self._segment(rows, ids),) if count else (), next_id, count)

    def _segment(self, rows: Rows, ids: Ids | int) -> Segment:
        if rows.values.shape[0] > MOST_ROWS:
            raise ValueError(f"An index holds at most {MOST_ROWS} rows, not {rows.values.shape[0]}.")
        rows.values.flags.writeable = False
        return Segment.of(
            rows, ids, partial(choice.build, self.metric, self.algorithm, self.recall, self.n_jobs)
        )

    def _checked(self, data: Any, what: str, copy: bool = False) -> Rows:
        values = as_matrix(data, what)
        if values.shape[1] != self.metric.columns:
            raise ValueError(
                f"{what} has {values.shape[1]} features, but the index has {self.metric.columns}."
            )
        threads = thread_count(self.n_jobs) if values.size > 1 << 16 else 1
        rows = self.metric.check(survey(values, threads, copy), what)
        if self.metric.name == "precomputed" and values.size and values.min() < 0:
            raise refuse(
                values,
                values < 0,
                what,
                None,
                "Negative values in data passed to precomputed distance matrix.",
            )
        return rows

    def check(self, Q: ArrayLike) -> None:
        """Raise the error that a search for these queries would, without searching."""
        self._checked(Q, "Q")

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
        return _live_ids(self._state)

    def rows(self, ids: ArrayLike | None = None) -> NDArray[Any]:
        """The stored rows with these ids, or all of them in order of id. Not to be written to."""
        return self._stored(self._state, None if ids is None else _as_ids(ids)).values

    def _stored(self, state: _State, ids: Ids | None) -> Rows:
        if not state.segments and (ids is None or not len(ids)):
            return Rows(np.empty((0, self.n_features)))
        if ids is None:
            return stack([segment.live_rows() for segment in state.segments])
        places = _find(state, ids)
        rows = stack([s.block.rows.take(at[at >= 0]) for s, at in zip(state.segments, places, strict=True)])
        if len(places) == 1:
            return rows
        return rows.take(np.concatenate([np.flatnonzero(at >= 0) for at in places]).argsort())

    def _requests(
        self, state: _State, Q: Any, k: int, allow: ArrayLike | None, ids: ArrayLike | None
    ) -> tuple[int, int, list[tuple[Segment, Request]]]:
        """The number of queries, the fewest rows that any may have, and what to ask of each segment."""
        own = None
        if Q is not None:
            if ids is not None:
                raise ValueError("ids chooses among the stored rows, so it goes with Q=None.")
            queries = self._checked(Q, "Q")
        else:
            own = _live_ids(state) if ids is None else _as_ids(ids)
            queries = self._stored(state, None if ids is None else own)
        mask = None if allow is None else _as_mask(allow, state.next_id)
        threads, eligible, requests = thread_count(self.n_jobs), 0, []
        for segment in state.segments:
            allowed = segment.allowed(mask)
            count = segment.live if mask is None or allowed is None else int(np.count_nonzero(allowed))
            if count:
                eligible += count
                mine = None if own is None else segment.rows_of(own)
                requests.append((segment, Request(queries, k, threads, None, allowed, mine)))
        if own is not None and len(own) and (mask is None or mask[own].any()):
            eligible -= 1
        return queries.values.shape[0], eligible, requests

    def search(
        self, Q: ArrayLike | None, k: int, allow: ArrayLike | None = None, *, ids: ArrayLike | None = None
    ) -> Neighbors:
        """Find each query's k nearest rows.

        Parameters
        ----------
        Q : array-like of shape (n_queries, n_features), or None
            None asks for the neighbours of the stored rows, each left out of its own answer.
        k : int
            At most the number of rows that may be returned.
        allow : array-like of bool, optional
            One flag for every id given out so far. Only rows flagged True are returned.
        ids : array-like of int, optional
            With Q=None, the stored rows to ask about. By default all, in order of id.

        Returns
        -------
        distances : float64 array of shape (n_queries, k)
        indices : int64 array of shape (n_queries, k)
            Row ids.
        """
        if type(k) is not int:
            if isinstance(k, bool) or not isinstance(k, Integral):
                raise TypeError(f"k must be an integer, got {k!r}.")
            k = int(k)
        if k < 1:
            raise ValueError(f"k must be at least 1, got {k}.")
        count, eligible, requests = self._requests(self._state, Q, k, allow, ids)
        if k > eligible:
            reason = " (a row is not its own neighbour)" if Q is None else ""
            raise ValueError(f"k = {k}, but only {eligible} rows can be neighbours{reason}. Lower k.")
        if not count:
            return Neighbors(np.empty((0, k)), np.empty((0, k), np.int64))
        parts = []
        for segment, request in requests:
            distances, rows = segment.block.nearest(
                request if k <= segment.live else request._replace(k=segment.live)
            )
            parts.append((distances, segment.ids_at(rows)))
        return Neighbors(*(parts[0] if len(parts) == 1 else merge(parts, k)))

    def within(
        self,
        Q: ArrayLike | None,
        radius: ArrayLike,
        allow: ArrayLike | None = None,
        *,
        ids: ArrayLike | None = None,
    ) -> RadiusNeighbors:
        """Find every row at a distance of at most `radius` from each query. Always exact.

        Parameters
        ----------
        Q, allow, ids
            As in `search`.
        radius : float or array-like of shape (n_queries,)

        Returns
        -------
        distances, indices, offsets : arrays
            Query i's rows, nearest first, are at ``[offsets[i]:offsets[i + 1]]``.
        """
        count, _, requests = self._requests(self._state, Q, 0, allow, ids)
        radii = np.asarray(radius)
        if radii.dtype.kind not in "iuf" or radii.shape not in ((), (count,)) or not (radii >= 0).all():
            raise ValueError(
                f"radius must be a number of at least 0, or one for each of {count} queries, got {radius!r}."
            )
        # Rows with nothing to compare lie at infinity, which is within no radius.
        radii = np.minimum(radii, np.full(count, np.finfo(np.float64).max))
        parts = []
        for segment, request in requests if count else ():
            distances, rows, counts = segment.block.method.within(request._replace(radii=radii))
            parts.append((distances, segment.ids_at(rows), counts))
        if not parts:
            return RadiusNeighbors(np.empty(0), np.empty(0, np.int64), np.zeros(count + 1, np.int64))
        distances, rows, counts = joined(parts)
        if len(parts) > 1:
            distances, rows, counts = by_query(
                distances, rows, np.repeat(np.arange(len(counts)) % count, counts), count
            )
        return RadiusNeighbors(distances, rows, np.concatenate([[0], counts.cumsum()]))

    def add(self, X: ArrayLike) -> Ids:
        """Store more rows and return their ids, which count on from the last id given out."""
        if self.metric.name == "precomputed":
            raise ValueError("Rows cannot be added to a precomputed matrix. Build a new index.")
        rows = self._checked(X, "X", copy=True)
        count = rows.values.shape[0]
        with self._editing:
            state = self._state
            new = ids = np.arange(state.next_id, state.next_id + count, dtype=np.int64)
            # Each segment stays over twice the size of the next, so a row is rebuilt O(log n) times.
            kept, size = list(state.segments), count
            while count and kept and kept[-1].live <= max(2 * size, 64):
                size += kept.pop().live
            if merged := state.segments[len(kept) :]:
                rows = stack([*(segment.live_rows() for segment in merged), rows])
                ids = np.concatenate([*(segment.live_ids() for segment in merged), new])
            if count:
                self._state = _State(
                    (*kept, self._segment(rows, ids)), state.next_id + count, state.live + count
                )
        return new

    def remove(self, ids: ArrayLike) -> None:
        """Remove these rows. Other rows keep their ids, and no id is given out again."""
        ids = np.unique(_as_ids(ids))
        with self._editing:
            state, kept = self._state, []
            for segment, at in zip(state.segments, _find(state, ids), strict=True):
                left = segment.without(at[at >= 0]) if (at >= 0).any() else segment
                if 2 * left.live >= left.block.size or self.metric.name == "precomputed":
                    kept.append(left)
                elif left.live:
                    kept.append(self._segment(left.live_rows(), left.live_ids()))
            self._state = _State(tuple(kept), state.next_id, state.live - len(ids))

    def __getstate__(self) -> dict[str, Any]:
        state, metric = self._state, self.metric
        return {
            "X": self._stored(state, None).values,
            "ids": _live_ids(state),
            "next_id": state.next_id,
            "metric": (
                metric.name,
                metric.p,
                metric.params,
                metric.columns,
                metric.feature_weights,
                np.flatnonzero(metric.categorical),
                metric.names,
            ),
            "options": (self.algorithm, self.recall, self.n_jobs),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.metric = Metric(*saved["metric"])
        self._configure(*saved["options"])
        self._start(self._checked(saved["X"], "X"), saved["ids"], saved["next_id"])


def _live_ids(state: _State) -> Ids:
    return np.concatenate([np.empty(0, np.int64), *(segment.live_ids() for segment in state.segments)])


def _find(state: _State, ids: Ids) -> list[Ids]:
    """For each segment, where it holds each id, or -1."""
    places = [segment.rows_of(ids) for segment in state.segments]
    found = np.zeros(len(ids), bool)
    for at in places:
        found |= at >= 0
    if not found.all():
        raise ValueError(
            f"No stored row has the id {ids[found.argmin()]}: it was removed, or never given out."
        )
    return places


def _as_ids(ids: ArrayLike) -> Ids:
    values = np.atleast_1d(ids)
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        raise ValueError(
            f"ids must be a list of integers, got {values.dtype} values of shape {values.shape}."
        )
    return values.astype(np.int64)


def _as_mask(allow: ArrayLike, size: int) -> Mask:
    mask = np.array(allow)  # a copy, so that the rows counted are the rows searched
    if mask.dtype != bool or mask.shape != (size,):
        raise ValueError(
            f"allow must hold one True or False for each of the {size} ids given out, "
            f"got {mask.dtype} values of shape {mask.shape}."
        )
    return mask
