"""Queries, and the lists of voters that a search finds for them."""

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from nearkin._input import rows_at
from nearkin._votes.outcomes import Outcomes

# The number of (query, neighbour) pairs to hold at a time.
PAIRS = 1 << 21


class Neighborhoods(NamedTuple):
    """The voters near some queries, nearest first. A list may go on past those that will vote.

    What follows them may be blanks: voter -1, at infinity.

    Attributes
    ----------
    distances, indices, offsets
        List j is at ``[offsets[j]:offsets[j + 1]]``.
    lists
        Each query's list. Identical queries may share one.
    positions
        Each query's position among all that were asked.
    edges
        Each query's radius, if the lists came from one.
    own_pools, own_rests
        For stored rows that vote in pools: each query's pool, and the voter that is the pool without it.
    outcomes
        If these lists pool the rows in a way of their own, the outcomes in those pools.
    """

    distances: np.ndarray
    indices: np.ndarray
    offsets: np.ndarray
    lists: np.ndarray
    positions: np.ndarray
    edges: np.ndarray | None = None
    own_pools: np.ndarray | None = None
    own_rests: np.ndarray | None = None
    outcomes: Outcomes | None = None

    @classmethod
    def of_search(cls, distances: np.ndarray, indices: np.ndarray) -> "Neighborhoods":
        """From the result of a search for a number of neighbours."""
        count, width = distances.shape
        numbering = _lone_numbering(width) if count == 1 else _numbering(count, width)
        return cls(distances.ravel(), indices.ravel(), *numbering)

    def take(self, queries: np.ndarray | slice) -> "Neighborhoods":
        """Those of some of the queries. No list is copied."""
        distances, indices, offsets, *by_query, outcomes = self
        taken: list[Any] = [*(None if each is None else each[queries] for each in by_query), outcomes]
        return Neighborhoods(distances, indices, offsets, *taken)

    def lengths(self) -> np.ndarray:
        """The length of each query's list."""
        return self.offsets[self.lists + 1] - self.offsets[self.lists]


def _numbering(count: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`offsets`, `lists` and `positions`, where each query has a list of its own of one width."""
    numbers = np.arange(count)
    return np.arange(0, count * width + 1, width), numbers, numbers


# Making these would be a tenth of the time of a single prediction.
_lone_numbering = lru_cache(partial(_numbering, 1))


class Queries(NamedTuple):
    """Encoded rows or, with `matrix=None`, the stored rows `ids` (ascending), each left out of its own vote.

    `found` holds their neighbourhoods, if an earlier search has settled them.
    """

    matrix: Any
    ids: np.ndarray | None = None
    found: Iterable[Neighborhoods] | None = None

    @property
    def size(self) -> int:
        return self.matrix.shape[0] if self.ids is None else len(self.ids)

    def take(self, positions: slice | np.ndarray) -> "Queries":
        if self.ids is None:
            return Queries(rows_at(self.matrix, positions))
        return Queries(None, self.ids[positions])
