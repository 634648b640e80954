"""A model: training rows as points in a learnt space, and a blend of smoothers over their neighbours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nearkin._holdout.forward import Timeline
from nearkin._holdout.splits import Matrix
from nearkin._learning.batches import in_batches
from nearkin._learning.blend import Weighed
from nearkin._learning.errors import JUDGING_NEIGHBORS, Errors, clues_of
from nearkin._learning.shares import Blend
from nearkin._learning.space import Placed
from nearkin._learning.tally import Tally
from nearkin._learning.training import Learnt

QUERIES_PER_BATCH = 1 << 12


class Later(NamedTuple):
    """For queries that are later than the training rows: the blend that folds running forward chose."""

    timeline: Timeline
    blend: Blend
    drift: np.ndarray | None  # of values, in the last fold


@dataclass(frozen=True, eq=False)
class Model:
    """Predicts from a matrix of numbers, category codes and NaN.

    Attributes
    ----------
    rows, columns
        Those of the training matrix that play a part, in the order that the model holds them.
    column_shares
        For each of the matrix's columns, its mean share of the squared distance between two rows.
    """

    rows: np.ndarray
    columns: np.ndarray
    learnt: Learnt
    blend: Blend
    column_shares: np.ndarray
    later: Later | None = None

    def blend_for(self, later: bool) -> Blend:
        return self.later.blend if later and self.later is not None else self.blend

    def place(self, matrix: Matrix) -> Placed:
        return self.learnt.space.place(arranged(matrix, self.columns))

    def predict(self, matrix: Matrix, later: bool = False) -> np.ndarray:
        """Values of shape (rows, outputs), or probabilities with the outputs side by side."""
        return in_batches(
            lambda batch: self._answer(batch, self.blend_for(later))[0], matrix, QUERIES_PER_BATCH
        )

    def predict_left_out(self, matrix: Matrix, own: np.ndarray, tally: Tally) -> np.ndarray:
        """For queries made from the training rows at the places `own`, which do not vote on them.

        `tally` must therefore have no pools.
        """
        placed, learnt = self.place(matrix), self.learnt
        weighed = learnt.neighbors.weigh(self.blend.smoothers, placed, True, own=own)
        return self._calibrated(tally, self.blend, placed, weighed)

    def predict_with_difficulty(self, matrix: Matrix, later: bool = False) -> np.ndarray:
        """Shape (rows, 2, outputs): the values, and the size of error to expect in each."""
        learnt, blend = self.learnt, self.blend_for(later)
        errors = blend.calibration
        assert isinstance(errors, Errors)

        def answer(batch: Matrix) -> np.ndarray:
            predicted, weighed = self._answer(batch, blend, JUDGING_NEIGHBORS)
            clues = clues_of(learnt.outcomes.numbers, errors.tame, weighed)
            wild = learnt.wild_sums(weighed.weights[0], weighed.found, errors.tame)
            functions = learnt.space.functions(arranged(batch, self.columns))
            return np.stack([predicted, errors.difficulty.of(clues, functions, wild)], axis=1)

        return in_batches(answer, matrix, QUERIES_PER_BATCH)

    def row_weights(self, matrix: Matrix, later: bool) -> csr_array:
        """The weight that each query gives to each of the model's rows."""
        weighed = self.learnt.neighbors.weigh(self.blend_for(later).smoothers, self.place(matrix), True)
        return self.learnt.tally.row_weights(weighed.weights[0], weighed.found)

    def distance_shares(self, first: Matrix, second: Matrix) -> np.ndarray:
        """Each column's share of the squared distance between matching rows of `first` and `second`."""
        space, columns = self.learnt.space, self.columns
        differences = space.functions(arranged(first, columns)) - space.functions(arranged(second, columns))
        shares = np.zeros(first.shape)
        shares[:, columns] = space.credit(space.shares(differences), len(columns))
        return shares

    def _answer(self, matrix: Matrix, blend: Blend, least_k: int = 1) -> tuple[np.ndarray, Weighed]:
        placed = self.place(matrix)
        weighed = self.learnt.neighbors.weigh(blend.smoothers, placed, True, least_k)
        return self._calibrated(self.learnt.tally, blend, placed, weighed), weighed

    def _calibrated(self, tally: Tally, blend: Blend, placed: Placed, weighed: Weighed) -> np.ndarray:
        sums = tally.sums(weighed.weights[0], weighed.found)
        return blend.calibration.predict(sums, weighed.distances, self.learnt.log_forecasts(placed.forecasts))


def arranged(matrix: Matrix, columns: np.ndarray) -> Matrix:
    """With the columns in this order. Sparse rows are sorted, so that their sums round alike."""
    return (
        matrix.take(columns, axis=1)
        if isinstance(matrix, np.ndarray)
        else matrix[:, columns].sorted_indices()
    )
