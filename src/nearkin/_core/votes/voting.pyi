from enum import IntEnum

import numpy as np

from nearkin._votes.neighborhoods import Neighborhoods
from nearkin._votes.outcomes import PooledLabels

TIE_TOLERANCE: float

class Weighting:
    tapers: bool
    depends_on_k: bool
    signed_distances: bool

WEIGHTINGS: dict[str, Weighting]

class Ties(IntEnum):
    EARLIEST = ...
    SHARED = ...
    INCLUDED = ...

class NeighborLists:
    def __init__(self, found: Neighborhoods, places: np.ndarray | None) -> None: ...
    def unsettled(self, k: int, tapers: bool, ties: Ties, radii: np.ndarray, start: int, end: int) -> int: ...

class Votes:
    positions: np.ndarray
    n_queries: int
    n_silent: int
    n_cut_short: int
    offsets: np.ndarray
    voters: np.ndarray
    distances: np.ndarray
    places: np.ndarray
    weights: np.ndarray
    def __init__(
        self,
        found: Neighborhoods,
        k: float,
        ties: Ties,
        weighting: Weighting,
        bandwidth: float,
        places: np.ndarray | None,
        masses: np.ndarray | None,
    ) -> None: ...
    def silent(self) -> np.ndarray: ...
    def tie_numbers(self) -> np.ndarray: ...

def pool_sums(masses: np.ndarray, pools: np.ndarray, n_pools: int, leave_out: bool) -> np.ndarray: ...

class VoterLabels:
    def __init__(self, labels: np.ndarray, n_classes: int, pooled: PooledLabels | None = None) -> None: ...
    def shares(self, votes: Votes) -> np.ndarray: ...
    def winners(self, votes: Votes, nearest: bool, cost: np.ndarray | None) -> np.ndarray: ...
    def winners_by_k(
        self, votes: Votes, nearest: bool, cost: np.ndarray | None, ks: np.ndarray
    ) -> np.ndarray: ...

def pool_moments(
    values: np.ndarray,
    masses: np.ndarray,
    repeats: np.ndarray,
    pools: np.ndarray,
    n_pools: int,
    leave_out: bool,
) -> np.ndarray: ...

class VoterValues:
    array: np.ndarray
    def __init__(self, values: np.ndarray) -> None: ...
    def means(self, votes: Votes) -> np.ndarray: ...
    def means_by_k(self, votes: Votes, ks: np.ndarray) -> np.ndarray: ...
    def spreads(self, votes: Votes) -> np.ndarray: ...

def row_quantiles(votes: Votes, values: np.ndarray, fractions: np.ndarray) -> np.ndarray: ...

class SortedPools:
    def __init__(
        self,
        values: np.ndarray,
        masses: np.ndarray,
        pools: np.ndarray,
        n_pools: int,
        voter_masses: np.ndarray,
    ) -> None: ...
    def quantiles(self, votes: Votes, fractions: np.ndarray) -> np.ndarray: ...
