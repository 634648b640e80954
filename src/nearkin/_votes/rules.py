"""Which rows vote on a query, and with what weight: the k nearest, or those within a radius."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from nearkin._core.votes.voting import TIE_TOLERANCE, WEIGHTINGS, NeighborLists, Ties, Votes
from nearkin._runtime.threads import in_chunks
from nearkin._search.arguments import as_radii
from nearkin._search.methods.method import tie_limits
from nearkin._search.metrics.table import Traits
from nearkin._votes.batches import gathered, search_nearest, search_within, with_whole_ties
from nearkin._votes.functions import WeightFunction, weigh_by_function
from nearkin._votes.neighborhoods import Neighborhoods, Queries
from nearkin._votes.voters import Combine, Kind, Voters

Weights = str | WeightFunction | None

TIES = {"share": Ties.SHARED, False: Ties.EARLIEST, True: Ties.INCLUDED}

# Up to this many votes are found and combined in one go.
FEW_VOTES = 512
# Checking this many lists pays for a thread.
LISTS_PER_CHUNK = 1 << 13
# A search has room for a tie of this many further rows, and half of k more, so few need a second search.
TIE_ROOM = 5
# For fewer queries than this, the fixed cost of a second search outweighs that of more room ...
MANY_QUERIES = 1024
# ... so they get this much, whether the rows may tie or not.
TIE_ROOM_FOR_FEW = 16


class Rule(ABC):
    """The parameters are the estimators'. `k` is the number of places, which may be infinite."""

    k: float = np.inf

    def __init__(self, weights: Weights, bandwidth: float, include_ties: bool | str) -> None:
        self.function = weights if callable(weights) else None
        name = "uniform" if weights is None or callable(weights) else weights
        if name not in WEIGHTINGS:
            raise ValueError(f"weights must be one of {tuple(WEIGHTINGS)} or a function, got {weights!r}.")
        if include_ties not in TIES:
            raise ValueError(f"include_ties must be 'share', True or False, got {include_ties!r}.")
        self.weighting = WEIGHTINGS[name]
        self.bandwidth = bandwidth
        self.ties = TIES[include_ties]

    @abstractmethod
    def find(self, voters: Voters[Any], queries: Queries) -> Iterator[Neighborhoods]:
        """Search a batch at a time. Each query comes in one batch, with a list that holds all its voters."""

    def check_metric(self, traits: Traits) -> None:
        if not self.weighting.signed_distances and traits.negative:
            signed = [name for name, weighting in WEIGHTINGS.items() if weighting.signed_distances]
            raise ValueError(
                f"These `weights` need distances of 0 or more, and this metric's can be negative. "
                f"Use one of {signed}, or a function."
            )

    def voters_for(self, voters: Voters[Kind], queries: Queries) -> Voters[Kind]:
        """The voters that the lists number. A pool cannot tell which of its rows is the earliest."""
        if not self.weighting.signed_distances:
            self.check_metric(voters.traits)
        return voters if self.ties is Ties.EARLIEST else voters.pooled(queries).tolerant()

    def votes(self, voters: Voters[Any], found: Neighborhoods) -> Votes:
        """The weighted votes in lists of these voters, which a rule of larger k may have found."""
        listed = voters if found.outcomes is None else found.outcomes
        votes = Votes(found, self.k, self.ties, self.weighting, self.bandwidth, listed.places, listed.masses)
        if self.function is not None:
            weigh_by_function(votes, self.function, np.inf if self.ties is Ties.INCLUDED else self.k)
        return votes

    def respond(
        self, voters: Voters[Kind], queries: Queries, combine: Combine[Kind], found: Neighborhoods
    ) -> np.ndarray:
        """The answers to the queries in `found`. `voters` are the `voters_for` them."""
        if found.own_pools is not None or (changes := found.lists[1:] != found.lists[:-1]).all():
            return self._combined(voters, queries, combine, found)
        # Queries that share a list are identical.
        firsts = np.append(True, changes)
        return self._combined(voters, queries, combine, found.take(firsts)).take(firsts.cumsum() - 1, axis=0)

    def _combined(
        self, voters: Voters[Kind], queries: Queries, combine: Combine[Kind], found: Neighborhoods
    ) -> np.ndarray:
        return _combine(voters, combine, found, self.votes(voters, found))

    def answer(self, voters: Voters[Kind], queries: Queries, combine: Combine[Kind]) -> np.ndarray:
        """Search, weigh and combine: an array with a row for each query."""
        voters = self.voters_for(voters, queries)
        batches = self.find(voters, queries) if queries.found is None else queries.found
        respond = partial(self.respond, voters, queries, combine)
        # A user's function may not be safe to call from several threads.
        return gathered(voters, batches, queries.size, respond, threaded=self.function is None)


class Nearest(Rule):
    """The k nearest rows vote, or as many as there are. k may be "all".

    A query that can be compared with no row is answered by the whole training set.
    """

    def __init__(
        self,
        k: int | str,
        weights: Weights = "uniform",
        bandwidth: float = 1,
        include_ties: bool | str = "share",
    ) -> None:
        super().__init__(weights, bandwidth, include_ties)
        self.k = np.inf if k == "all" else int(k)

    def answer(self, voters: Voters[Kind], queries: Queries, combine: Combine[Kind]) -> np.ndarray:
        count = queries.size
        if queries.found is not None or count * self.k > FEW_VOTES or self.function is not None:
            return super().answer(voters, queries, combine)
        # For a few queries, batches and chunks would take longer than the search.
        voters = self.voters_for(voters, queries)
        found = voters.nearest(queries, *self._extent(voters, queries, count))
        votes = self.votes(voters, found)
        if not (votes.n_cut_short or votes.n_silent):
            return voters.combined(combine, votes)
        return super().answer(voters, queries._replace(found=self.complete(voters, queries, found)), combine)

    def _combined(
        self, voters: Voters[Kind], queries: Queries, combine: Combine[Kind], found: Neighborhoods
    ) -> np.ndarray:
        votes = self.votes(voters, found)
        result = _combine(voters, combine, found, votes)
        if votes.n_silent:
            silent = votes.silent()
            positions = found.positions[silent]
            own = None if queries.ids is None else queries.ids[positions]
            result[silent] = voters.overall(combine, positions, own)
        return result

    def find(self, voters: Voters[Any], queries: Queries) -> Iterator[Neighborhoods]:
        return self._find(self.voters_for(voters, queries), queries, None)

    def complete(
        self, voters: Voters[Any], queries: Queries, earlier: Neighborhoods
    ) -> Iterator[Neighborhoods]:
        """As `find`, but searching only where `earlier` falls short.

        That is a search of the index of `voters_for` for these queries, which need not heed `voters.allow`.
        """
        voters = self.voters_for(voters, queries)
        radii = self.unsettled(earlier, voters.places, voters.threads())
        if radii is not None and (short := radii == np.inf).any():
            yield from self._find(voters, queries, earlier.positions[short])
            earlier, radii = earlier.take(~short), radii[~short]
        yield from with_whole_ties(voters, queries, earlier, radii)

    def _find(
        self, voters: Voters[Any], queries: Queries, positions: np.ndarray | None
    ) -> Iterator[Neighborhoods]:
        total = queries.size if positions is None else len(positions)
        if self.k == np.inf:
            positions = np.arange(total) if positions is None else positions
            yield from search_within(voters, queries, positions, np.full(total, np.inf))
            return
        needed, width = self._extent(voters, queries, total)
        for found in search_nearest(voters, queries, positions, needed, width):
            finds_all = voters.finds_all(queries, found.offsets[1])
            radii = None if finds_all else self.unsettled(found, voters.places, voters.threads())
            yield from with_whole_ties(voters, queries, found, radii)

    def unsettled(self, found: Neighborhoods, places: np.ndarray | None, threads: int) -> np.ndarray | None:
        """The radii of `NeighborLists.unsettled`, or None if every list is settled."""
        lists, radii = NeighborLists(found, places), np.empty(len(found.lists))
        mark = partial(lists.unsettled, int(self.k), self.weighting.tapers, self.ties, radii)
        return radii if any(in_chunks(mark, len(radii), LISTS_PER_CHUNK, threads)) else None

    def _extent(self, voters: Voters[Any], queries: Queries, total: int) -> tuple[int, int]:
        """How many voters are needed, and how many to have room for, which shows whether a tie goes on."""
        available = voters.available(queries)
        needed = min(voters.enough_for(int(self.k)) + self.weighting.tapers, available)
        if self.ties is Ties.EARLIEST or not voters.sees_past_k(queries):
            return needed, needed
        if total < MANY_QUERIES:
            room = TIE_ROOM_FOR_FEW + needed // 2
        else:
            room = TIE_ROOM + needed // 2 if voters.may_tie else 1
        return needed, min(needed + room, available)


class Within(Rule):
    """The rows within a radius vote. A query with none is silent."""

    def __init__(
        self,
        radius: Any,
        weights: Weights = "uniform",
        bandwidth: float = 1,
        include_ties: bool | str = "share",
    ) -> None:
        super().__init__(weights, bandwidth, include_ties)
        self.radius = radius

    def find(self, voters: Voters[Any], queries: Queries) -> Iterator[Neighborhoods]:
        edges = as_radii(self.radius, queries.size, voters.traits.negative)
        bounded = not np.isinf(self.radius).all()
        radii = edges if self.ties is Ties.EARLIEST or not bounded else tie_limits(edges, TIE_TOLERANCE)
        for found in search_within(self.voters_for(voters, queries), queries, np.arange(queries.size), radii):
            yield found._replace(edges=edges[found.positions]) if bounded else found


def _combine(voters: Voters[Kind], combine: Combine[Kind], found: Neighborhoods, votes: Votes) -> np.ndarray:
    if found.outcomes is None:
        return voters.combined(combine, votes)
    return combine(cast(Kind, found.outcomes), votes)
