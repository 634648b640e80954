"""The half of `Index` that only reads: its searches, and what it holds."""

from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids, Rows, read
from nearkin._input.types import ArrayInput, MatrixInput
from nearkin._runtime.public import public
from nearkin._runtime.threads import thread_count
from nearkin._search.arguments import (
    ID_LIMIT,
    Exclusion,
    GroupInput,
    IdInput,
    as_ids,
    as_k,
    as_radii,
    check_names,
    names_of,
)
from nearkin._search.methods import tuning
from nearkin._search.methods.method import TieRule
from nearkin._search.methods.precomputed import check_graph
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.requests import Filters, Queries, search_for
from nearkin._search.store.selection import Selection, nearest_at_once
from nearkin._search.store.snapshot import Snapshot

NO_FILTERS = Filters()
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


# These take a tuple, and a third of the time that the classes do.
as_neighbors = partial(tuple.__new__, Neighbors)
as_radius_neighbors = partial(tuple.__new__, RadiusNeighbors)


class Searchable:
    """Each call reads `_state` once, so it sees an edit whole or not at all."""

    metric: MetricArguments
    n_jobs: int | None
    _state: Snapshot
    _recall: float | None
    _prepared: bool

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
            They are asked as one batch. A prepared index asks each alone too, and reports the lower share.
        allow : array-like of bool, optional
            As in `search`.
        """
        state, k, threads = self._state, as_k(k), thread_count(self.n_jobs)
        approximate = [(each.live, method) for each in state.segments if (method := each.block.approximate)]
        if Q is None and (allow is None or not approximate):
            missed = sum(rows * (1 - method.recall(k, threads)) for rows, method in approximate)
            return 1 - missed / max(state.live, 1)
        ids = None if Q is not None else np.random.default_rng(0).permutation(state.ids())[:RECALL_QUERIES]
        queries, arguments = self._queries(state, Q, ids), (k, threads, Filters(allow), True)
        search = search_for(state, queries, *arguments)
        if not approximate or not search.size:
            return 1.0
        true_distances, _ = search_for(state.exact(), queries, *arguments).nearest()
        found = [search.nearest()[0]]
        if self._prepared:
            found.append(
                np.vstack([search_for(state, one, *arguments).nearest()[0] for one in queries.singly()])
            )
        return min(float((distances <= true_distances[:, -1:]).mean()) for distances in found)

    @property
    def recall(self) -> float | None:
        """The recall that was asked for. For another, build a new index."""
        return self._recall

    def __len__(self) -> int:
        return self._state.live

    def __contains__(self, id: object) -> bool:
        """Whether a stored row has this id."""
        if not isinstance(id, Integral) or not 0 <= int(id) < ID_LIMIT:
            return False
        wanted = np.array([id], np.int64)
        return any(len(segment.rows_among(wanted)) for segment in self._state.segments)

    def __repr__(self) -> str:
        text = f"Index of {len(self)} rows x {self.n_features} features, metric={self.metric.name!r}"
        if self._recall is not None:
            methods = [each.block.approximate for each in self._state.segments]
            text += f", recall={self._recall}" + ", with a graph" * any(
                each and each.has_graph for each in methods
            )
        return f"<{text}>"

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
        filters = (
            None if allow is exclude is group is among is None else Filters(allow, exclude, group, among)
        )
        if (
            ids is radius is None
            and type(k) is int
            and 0 < k <= state.live
            and self.metric.takes_unchecked(Q)
        ):
            if filters is None and len(state.segments) == 1 and state.segments[0].alive is None:
                found = state.segments[0].nearest_at_once(Q, k, self.n_jobs)
            else:
                selections = (
                    (filters or NO_FILTERS).selections(state) if len(Q) <= tuning.MANY_QUERIES else None
                )
                found = nearest_at_once(selections, Q, k, self.n_jobs) if selections else None
            if found:
                return as_neighbors(found)
        return self._search(state, Q, as_k(k), filters, ids, radius)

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
        distances, indices = search_for(
            state, queries, k, threads, filters or NO_FILTERS, needs_k, ties
        ).nearest()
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
        state = self._state
        filters = (
            NO_FILTERS
            if allow is exclude is group is among is None
            else Filters(allow, exclude, group, among)
        )
        negative = self.metric.traits.negative
        is_plain = ids is None and isinstance(radius, float) and (radius >= 0 or (radius < 0 and negative))
        if is_plain and len(state.segments) == 1 and self.metric.takes_unchecked(Q):
            segment = state.segments[0]
            selections = (
                [Selection(segment, segment.live, segment.alive)]
                if filters is NO_FILTERS
                else filters.selections(state)
            )
            if selections and (found := selections[0].direct_at_once(Q, 0, cast(float, radius), self.n_jobs)):
                return as_radius_neighbors(found)
        queries = self._queries(state, Q, ids, np.array(None) if radius is None else radius)
        distances, indices, counts = search_for(
            state, queries, 0, thread_count(self.n_jobs), filters
        ).within()
        return RadiusNeighbors(distances, indices, np.concatenate([[0], counts.cumsum()]))
