"""The training rows as voters: how they are found, and what they vote for."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from scipy.sparse import issparse

from nearkin._core.distinct import number_rows
from nearkin._core.votes.voting import TIE_TOLERANCE, WEIGHTINGS, Ties, Votes
from nearkin._input import read
from nearkin._runtime.lazy import lazy, once
from nearkin._runtime.threads import thread_count
from nearkin._search.index import Index
from nearkin._search.internals import distinct_rows, search_with_ties, spread_rows
from nearkin._search.methods.method import TieRule
from nearkin._search.metrics.table import Traits
from nearkin._search.searchable import Neighbors, RadiusNeighbors
from nearkin._search.store.copies import find_copies
from nearkin._votes.disjoint import DisjointRows
from nearkin._votes.neighborhoods import Neighborhoods, Queries
from nearkin._votes.outcomes import Outcomes, Pools

Kind = TypeVar("Kind", bound=Outcomes)
# Reduces votes to an array with one row for each query, as `ValueOutcomes.means` does.
Combine = Callable[[Kind, Votes], np.ndarray]

# If some column has no repeated value among this many rows, distances seldom tie.
DISCRETE_SAMPLE = 64
# Rounding leaves rows that point the same way this far apart at most, which no relative tolerance covers.
ANGULAR_ROUNDING = 1e-24
# For so few queries a second search would cost more than a wider first one.
LONE_QUERIES = 4
# With fewer, it is quicker to visit every row of their ties than to go through all rows to find a shortcut.
QUERIES_THAT_REPAY_A_PASS = 16


class Searchable(Protocol):
    """What votes need of an index, on one machine or on a cluster."""

    def __len__(self) -> int: ...
    def check(self, Q: Any) -> None: ...
    def search(self, Q: Any, k: int, allow: Any = None, *, ids: Any = None) -> Neighbors: ...
    def within(self, Q: Any, radius: Any, allow: Any = None, *, ids: Any = None) -> RadiusNeighbors: ...


class Voters(ABC, Generic[Kind]):
    """Rows in an index, each with an outcome. `places`, `masses` and `allow` are None if all count once."""

    index: Searchable
    traits: Traits
    places: np.ndarray | None = None
    masses: np.ndarray | None = None
    allow: np.ndarray | None = None
    # This many votes stay in the cache, and are worth handing to a thread.
    votes_per_chunk = 1 << 16
    # Distances up to this are reported as 0.
    _resolution = 0.0

    @abstractmethod
    def combined(self, combine: Combine[Kind], votes: Votes) -> np.ndarray:
        """Apply `combine` to these voters' outcomes."""

    @abstractmethod
    def overall(self, combine: Combine[Kind], positions: np.ndarray, ids: np.ndarray | None) -> np.ndarray:
        """Apply `vote_of_all` to the training outcomes."""

    def pooled(self, queries: Queries) -> "Voters[Kind]":
        """The same voters, with identical rows as one where that saves work."""
        return self

    def tolerant(self) -> "Voters[Kind]":
        """The same voters, but with distances that are only rounding as 0."""
        if self._resolution or not self.traits.angular:
            return self
        twin = copy.copy(self)
        twin._resolution = ANGULAR_ROUNDING
        return twin

    def threads(self) -> int:
        return 1

    @lazy
    def may_tie(self) -> bool:
        """Whether ties may be common enough to plan a search for."""
        return True

    def sees_past_k(self, queries: Queries) -> bool:
        """Whether a search may ask for more neighbours than the user did."""
        return True

    def pools_disjoint_rows(self, n_queries: int) -> bool:
        """Whether `pooled_within` is worth its pass over all rows."""
        return False

    def pooled_within(self, queries: Queries, radii: np.ndarray) -> Neighborhoods:
        """As `within`, but the rows that share no column with these queries make one pool for each size."""
        return self.within(queries, radii)

    @lazy
    def _n_allowed(self) -> int:
        return len(self.index) if self.allow is None else int(np.count_nonzero(self.allow))

    def available(self, queries: Queries) -> int:
        """The most voters that a search can return for every query."""
        return self._n_allowed - (queries.matrix is None)

    def finds_all(self, queries: Queries, count: int) -> bool:
        """Whether a search for that many returns every voter. A query that is no voter has one more."""
        return count == self.available(queries) and (queries.ids is None or self.allow is None)

    def enough_for(self, places: int) -> int:
        """A number of voters, any of which fill that many places."""
        return places

    def nearest(self, queries: Queries, needed: int, width: int) -> Neighborhoods:
        """Lists of one length, at most `width`. Past the `needed` voters and their ties they may be blank."""
        if needed < width:
            distances, indices = self._search_with_ties(queries, needed, width)
        else:
            distances, indices = self._search(queries, needed)
        return Neighborhoods.of_search(self._resolved(distances) if self._resolution else distances, indices)

    def _search(self, queries: Queries, count: int) -> Neighbors:
        return self.index.search(queries.matrix, count, self.allow, **self._options(queries))

    def _search_with_ties(self, queries: Queries, needed: int, width: int) -> Neighbors:
        """One voter past those needed shows whether a tie goes on."""
        return self._search(queries, width if queries.size <= LONE_QUERIES else needed + 1)

    def within(self, queries: Queries, radii: np.ndarray) -> Neighborhoods:
        numbers = np.arange(queries.size)
        radii = np.maximum(radii, self._resolution) if self._resolution else radii
        distances, indices, offsets = self.index.within(
            queries.matrix, radii, self.allow, **self._options(queries)
        )
        distances = self._resolved(distances) if self._resolution else distances
        return Neighborhoods(distances, indices, offsets, numbers, numbers)

    def _resolved(self, distances: np.ndarray) -> np.ndarray:
        return np.where(distances > self._resolution, distances, 0)

    def _options(self, queries: Queries) -> dict[str, Any]:
        # An index is quickest when it knows that every row is asked about.
        return {} if queries.ids is None or len(queries.ids) == len(self.index) else {"ids": queries.ids}


class TrainingRows(Voters[Kind]):
    """An index, and the outcome of each of its ids. With `pool=False`, a voter is always a row."""

    index: Index

    def __init__(self, index: Index, outcomes: Kind, pool: bool = True) -> None:
        self.index = index
        self.traits = index.metric.traits
        self.outcomes = outcomes
        self.places = outcomes.places
        self.masses = outcomes.masses
        self.allow = outcomes.weights.allow
        self._may_pool = pool
        self._may_have_copies = pool
        self._disjoint: dict[
            None, DisjointRows
        ] = {}  # built when first needed, and shared with shallow copies
        # Both are built when first needed. The key says whether the queries are stored rows, to be left out.
        self._pooled: dict[bool, Voters[Kind]] = {}
        self._everyone: dict[bool, Kind] = {}

    def combined(self, combine: Combine[Kind], votes: Votes) -> np.ndarray:
        return combine(self.outcomes, votes)

    def overall(self, combine: Combine[Kind], positions: np.ndarray, ids: np.ndarray | None) -> np.ndarray:
        if (leave_out := ids is not None) not in self._everyone:
            self._everyone[leave_out] = as_one_pool(self.outcomes, leave_out)
        return vote_of_all(self._everyone[leave_out], combine, positions, ids)

    def pooled(self, queries: Queries) -> Voters[Kind]:
        if not self._may_have_copies:
            return self
        if (leave_out := queries.matrix is None) not in self._pooled:
            # A removed row has no pool.
            if (distinct := distinct_rows(self.index)) is None or distinct[1].min() < 0:
                self._may_have_copies = False
                return self
            self._pooled[leave_out] = DistinctRows(self, *distinct, leave_out)
        return self._pooled[leave_out]

    def _search_with_ties(self, queries: Queries, needed: int, width: int) -> Neighbors:
        ties = TieRule(needed, TIE_TOLERANCE, self._resolution)
        return search_with_ties(self.index, queries.matrix, ties, width, self.allow, **self._options(queries))

    def threads(self) -> int:
        return thread_count(self.index.n_jobs)

    def sees_past_k(self, queries: Queries) -> bool:
        # A sparse graph of distances may hold no more than k for a query.
        if not self.traits.precomputed:
            return True
        return not issparse(self.index.rows([]) if queries.matrix is None else queries.matrix)

    def pools_disjoint_rows(self, n_queries: int) -> bool:
        if n_queries < QUERIES_THAT_REPAY_A_PASS or self.traits.function or self.traits.precomputed:
            return False
        return self._may_pool and issparse(self.index.rows([]))

    def pooled_within(self, queries: Queries, radii: np.ndarray) -> Neighborhoods:
        count = len(self.index)
        ids = np.arange(count)
        copies = self.outcomes.pools
        of_row = ids if copies is None else copies.of_row
        allowed = np.ones(count, bool) if self.allow is None else self.allow
        Q, poolable = queries.matrix, allowed.copy()
        if queries.ids is not None:
            Q = self.index.rows(of_row[queries.ids])
            poolable[of_row[queries.ids]] = False
        disjoint = once(self._disjoint, None, lambda: DisjointRows(self.index))
        representatives = disjoint.representatives(Q, poolable)
        fewer = copy.copy(self)
        fewer.allow = allowed & (representatives == ids)
        found = fewer.within(queries, radii)
        # Pool 0 has the rows that are in no list.
        listed = np.zeros(count, bool)
        listed[found.indices] = True
        numbers = listed.cumsum() * listed
        pool_of_row = numbers[representatives[of_row]].astype(np.int32)
        pools = Pools(pool_of_row, int(numbers.max()) + 1, copies is not None and copies.leave_out)
        own_pools, own_rests = _own_voters(pools, queries.ids)
        outcomes = self.outcomes.pooled(pools)
        return found._replace(
            indices=numbers[found.indices], own_pools=own_pools, own_rests=own_rests, outcomes=outcomes
        )

    @lazy
    def may_tie(self) -> bool:
        sample = spread_rows(self.index, DISCRETE_SAMPLE)
        if issparse(sample):
            return True
        return not (np.diff(np.sort(np.asarray(sample, np.float64), axis=0), axis=0) > 0).all(axis=0).any()


class GrownRows(TrainingRows[Kind]):
    """The rows of an index that has just been added to, and may be again. Pooling them visits every row."""

    def pooled(self, queries: Queries) -> Voters[Kind]:
        return self if queries.size < QUERIES_THAT_REPAY_A_PASS else super().pooled(queries)


class DistinctRows(TrainingRows[Kind]):
    """Identical rows vote as one pool, so a tie among a million copies costs what one row does."""

    def __init__(self, rows: TrainingRows[Kind], index: Index, of_row: np.ndarray, leave_out: bool) -> None:
        self._rows = rows.index
        self._numbering = Pools(np.ascontiguousarray(of_row, np.int32), len(index), leave_out)
        super().__init__(index, rows.outcomes.pooled(self._numbering))
        self._may_have_copies = False
        assert self.places is not None
        places = self.places[: len(index)]
        self.allow = None if places.all() else places > 0
        self._fewest_places = np.sort(places[places > 0]).cumsum()

    def available(self, queries: Queries) -> int:
        return self._n_allowed

    def enough_for(self, places: int) -> int:
        # A row's own pool may hold nothing else.
        return int(self._fewest_places.searchsorted(places)) + 1 + self._numbering.leave_out

    def nearest(self, queries: Queries, needed: int, width: int) -> Neighborhoods:
        distinct, lists, _ = self._distinct(queries)
        return self._spread(super().nearest(distinct, needed, width), queries, lists)

    def within(self, queries: Queries, radii: np.ndarray) -> Neighborhoods:
        distinct, lists, first = self._distinct(queries, radii)
        return self._spread(super().within(distinct, radii[first]), queries, lists)

    def _distinct(self, queries: Queries, radii: np.ndarray | None = None) -> tuple[Queries, np.ndarray, Any]:
        """The distinct queries, the number of each query among them, and the first query with each number."""
        self.index.n_jobs = self._rows.n_jobs
        if queries.ids is not None:
            keys = self._numbering.of_row[queries.ids]
        elif queries.size > 1 and (copies := find_copies(read(queries.matrix, "Q", self.index.n_jobs))):
            keys = copies.codes
            self.index.check(queries.matrix)  # An error should name a row among all the queries.
        else:
            return queries, np.arange(queries.size), slice(None)
        lists, first = number_rows(keys[:, None] if radii is None else np.column_stack([keys, radii]))
        matrix = queries.matrix[first] if queries.ids is None else self.index.rows(keys[first])
        return Queries(matrix), lists.astype(np.int64), first

    def _spread(self, found: Neighborhoods, queries: Queries, lists: np.ndarray) -> Neighborhoods:
        own = _own_voters(self._numbering, queries.ids)
        return Neighborhoods(*found[:3], lists, np.arange(len(lists)), None, *own)


class OtherGroups(TrainingRows[Kind]):
    """For stored rows as queries: only the rows outside a query's own group vote."""

    def __init__(self, rows: TrainingRows[Kind], groups: np.ndarray) -> None:
        super().__init__(rows.index, rows.outcomes, pool=False)
        self._exclude = groups, None
        sizes = np.unique(groups if self.allow is None else groups[self.allow], return_counts=True)[1]
        self._largest = int(sizes.max())

    def available(self, queries: Queries) -> int:
        return self._n_allowed - self._largest

    def finds_all(self, queries: Queries, count: int) -> bool:
        return False

    def _options(self, queries: Queries) -> dict[str, Any]:
        return super()._options(queries) | {"exclude": self._exclude}


def as_one_pool(outcomes: Kind, leave_out: bool) -> Kind:
    return outcomes.pooled(Pools(np.zeros(len(outcomes), np.int32), 1, leave_out))


def vote_of_all(
    everyone: Kind, combine: Combine[Kind], positions: np.ndarray, ids: np.ndarray | None
) -> np.ndarray:
    """The answer to queries that can be compared with no row: every row votes, but for a query's own id.

    `everyone` is the result of `as_one_pool`.
    """
    assert everyone.pools is not None
    own = _own_voters(everyone.pools, ids)
    only_list = np.zeros(1), np.zeros(1, np.int64), np.arange(2)
    found = Neighborhoods(*only_list, np.zeros_like(positions), positions, None, *own)
    votes = Votes(found, np.inf, Ties.SHARED, WEIGHTINGS["uniform"], 1, everyone.places, everyone.masses)
    return combine(everyone, votes)


def _own_voters(pools: Pools, ids: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    if ids is None or not pools.leave_out:
        return None, None
    return pools.of_row[ids].astype(np.int64), pools.size + ids
