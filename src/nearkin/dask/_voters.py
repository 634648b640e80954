"""Training rows on a cluster as voters. The client fetches only the outcomes of the rows that vote."""

from collections.abc import Callable
from operator import getitem
from typing import Any

import numpy as np

from nearkin._core.votes.voting import Votes
from nearkin._runtime.records import aligned
from nearkin._votes.neighborhoods import PAIRS, Neighborhoods, Queries
from nearkin._votes.voters import Combine, Kind, Voters, as_one_pool, vote_of_all
from nearkin.dask._index import Index
from nearkin.dask._shards import Shards


class ShardedRows(Voters[Kind]):
    """`y` holds the codes or the values of the rows, and `as_outcomes` makes outcomes of any part of it."""

    # Each chunk costs a round trip.
    votes_per_chunk = PAIRS

    def __init__(self, index: Index, y: Shards, as_outcomes: Callable[[np.ndarray], Kind]) -> None:
        self.index = index
        self.traits = index.traits
        self._y = y
        self._as_outcomes = as_outcomes

    def nearest(self, queries: Queries, needed: int, width: int) -> Neighborhoods:
        return Neighborhoods._make(map(aligned, super().nearest(queries, needed, width)))

    def within(self, queries: Queries, radii: np.ndarray) -> Neighborhoods:
        return Neighborhoods._make(map(aligned, super().within(queries, radii)))

    def combined(self, combine: Combine[Kind], votes: Votes) -> np.ndarray:
        rows, votes.voters = np.unique(votes.voters, return_inverse=True)
        return combine(self._as_outcomes(aligned(self._y.take(getitem, rows).result())), votes)

    def overall(self, combine: Combine[Kind], positions: np.ndarray, ids: np.ndarray | None) -> np.ndarray:
        asked = self._as_outcomes, combine, positions, ids
        return self._y.client.submit(_vote_of_all, *asked, *self._y.futures, pure=False).result()


def _vote_of_all(
    as_outcomes: Callable[[np.ndarray], Kind],
    combine: Combine[Kind],
    positions: np.ndarray,
    ids: Any,
    *y: np.ndarray,
) -> np.ndarray:
    """On one worker, which then sums the outcomes as one machine would."""
    everyone = as_one_pool(as_outcomes(np.concatenate(y)), ids is not None)
    return vote_of_all(everyone, combine, aligned(positions), ids)
