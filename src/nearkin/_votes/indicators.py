"""Votes on many outputs of 0 and 1 at once, as a product of sparse matrices."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nearkin._core.votes.voting import TIE_TOLERANCE, Votes


class Indicators(NamedTuple):
    """`marks[voter, output]` is the share of the voter's mass that has code 1."""

    marks: csr_array
    n_classes: np.ndarray  # of each output

    def shares(self, votes: Votes) -> np.ndarray:
        """As `LabelOutcomes.shares`."""
        ones = self._shares_of_one(votes)
        ends = self.n_classes.cumsum()
        starts, varying = ends - self.n_classes, self.n_classes > 1
        shares = np.zeros((votes.n_queries, ends[-1]))
        shares[:, starts] = 1 - ones
        shares[:, starts[varying] + 1] = ones[:, varying]
        shares[votes.silent()] = 0
        return shares

    def winners(self, votes: Votes) -> np.ndarray:
        """As `LabelOutcomes.winners`, with ties to the lowest."""
        winners = (self._shares_of_one(votes) > 0.5).astype(np.int64)
        winners[votes.silent()] = -1
        return winners

    def _shares_of_one(self, votes: Votes) -> np.ndarray:
        shape = votes.n_queries, self.marks.shape[0]
        weights = csr_array((votes.weights, votes.voters.clip(0), votes.offsets), shape)
        totals = weights @ np.ones(shape[1])
        sums = weights @ self.marks
        shares = (sums.data / totals.repeat(np.diff(sums.indptr))).clip(max=1)
        sums.data = np.where(abs(shares - 0.5) <= TIE_TOLERANCE / 4, 0.5, shares)
        return sums.toarray()
