"""From the weights of a query's neighbours to sums of their outcomes. Identical rows vote as one pool.

A search finds only so many of a pool's rows. Each of those stands for the whole pool, so all of them vote.
"""

import numpy as np
from scipy.sparse import csr_array

from nearkin._core.learning.smoothers import label_sums, value_sums
from nearkin._input.distinct import number_copies
from nearkin._learning.space import Placed
from nearkin._runtime.lazy import lazy
from nearkin._votes.outcomes import LabelOutcomes, Outcomes, Pools


class Tally:
    """The outcomes of training rows that lie in these `places`. Without places, each row is a pool."""

    def __init__(self, outcomes: Outcomes, places: Placed | None = None) -> None:
        self.outcomes = outcomes
        of_row = (
            np.arange(len(outcomes), dtype=np.int32)
            if places is None
            else number_copies(np.hstack(places))[0]
        )
        self.pools = Pools(of_row, int(of_row.max()) + 1, False)
        given = outcomes.weights.masses
        masses = np.ones(len(outcomes)) if given is None else given
        totals = self.pools.sums(masses)
        # Each row's share of its pool, in shape (pools, rows).
        self.members = csr_array((masses / totals[of_row], (of_row, np.arange(len(of_row)))))
        # What each row weighs as a neighbour: the mean of its pool, whichever rows of it are found.
        self.masses = None if given is None else (totals / np.bincount(of_row))[of_row]

    def sums(self, weights: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Of each output's values, or of each class's votes with the outputs side by side."""
        if not isinstance(self.outcomes, LabelOutcomes):
            return value_sums(weights, found, self.values)
        sums = [label_sums(weights, found, *output) for output in self._labels]
        return sums[0] if len(sums) == 1 else np.hstack(sums)

    def row_weights(self, weights: np.ndarray, found: np.ndarray) -> csr_array:
        """The weight of every row that votes, in shape (queries, rows)."""
        queries, ranks = weights.nonzero()
        cells = queries, self.pools.of_row[found[queries, ranks]]
        return csr_array((weights[queries, ranks], cells), (len(weights), self.pools.size)) @ self.members

    def pooled(self, by_row: np.ndarray) -> np.ndarray:
        """For each row, its pool's mean."""
        return (self.members @ by_row)[self.pools.of_row]

    @lazy
    def values(self) -> np.ndarray:
        return self.pooled(self.outcomes.numbers)

    @lazy
    def _labels(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]]:
        """For each output, the arguments of `label_sums`."""
        assert isinstance(self.outcomes, LabelOutcomes)
        of_row, outputs = self.pools.of_row, []
        for codes, classes in zip(self.outcomes.numbers.T, self.outcomes.classes, strict=True):
            shares = self.members @ csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
            labels = np.where(np.diff(shares.indptr)[of_row] == 1, codes, -1 - of_row)
            labels, starts, columns = (
                each.astype(np.int64) for each in (labels, shares.indptr, shares.indices)
            )
            outputs.append((labels, starts, columns, shares.data, len(classes)))
        return outputs
