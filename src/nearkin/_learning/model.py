"""A learnt model: training rows as points in a learnt space, and a blend of smoothers over their neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from nearkin._learning.blend import Weighed, weigh, weighted_sums
from nearkin._learning.calibration import JUDGING_NEIGHBORS, Errors, Probabilities, clues_of
from nearkin._learning.space import Space
from nearkin._runtime.threads import in_chunks
from nearkin._search.index import Index
from nearkin._votes.outcomes import LabelOutcomes, ValueOutcomes

QUERIES_PER_BATCH = 1 << 13


@dataclass(frozen=True, eq=False)
class Model:
    """Predicts from a matrix of numbers, category codes and NaN. `training.learn` makes one.

    Attributes
    ----------
    rows, columns
        The training matrix's, in the order that the model holds them.
    space, index, outcomes
        The map to points, the training rows' points, and their outcomes.
    smoothers
        Those in the blend, with their shares.
    calibration
        Turns the blend's sums into predictions.
    loss
        The mean squared error, or Brier score, of held-out rows.
    importances
        Each column's share of the squared distance between rows.
    """

    rows: np.ndarray
    columns: np.ndarray
    space: Space
    index: Index
    outcomes: Any  # of the kind that `calibration` takes
    smoothers: np.ndarray
    calibration: Probabilities | Errors
    loss: float
    importances: np.ndarray

    def predict(self, matrix: Any) -> np.ndarray:
        """Values of shape (rows, outputs), or probabilities with the outputs side by side."""
        return self._in_batches(matrix, lambda batch: self._prediction(self.weigh(batch)))

    def predict_with_difficulty(self, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
        """Values, and the size of error to expect in each."""

        def answer(batch: Any) -> np.ndarray:
            assert isinstance(self.calibration, Errors)
            weighed = self.weigh(batch)
            difficulty = self.calibration.difficulty(clues_of(self.outcomes, weighed))
            return np.dstack([self._prediction(weighed), difficulty])

        both = self._in_batches(matrix, answer)
        return both[..., 0].copy(), both[..., 1].copy()

    def weigh(self, matrix: Any) -> Weighed:
        """Each row's neighbours, and their weights in the blend."""
        points = self.space.points(arranged(matrix, self.columns))
        return weigh(
            self.index, self.outcomes.weights.masses, self.smoothers, points, True, JUDGING_NEIGHBORS
        )

    def distance_shares(self, first: Any, second: Any) -> np.ndarray:
        """Each column's share of the squared distance between each row of `first` and that row of `second`."""
        space, columns = self.space, self.columns
        differences = space.functions(arranged(first, columns)) - space.functions(arranged(second, columns))
        return space.shares(space.parts(differences), len(columns))[:, columns.argsort()]

    def _prediction(self, weighed: Weighed) -> np.ndarray:
        return self.calibration(
            self.outcomes, weighted_sums(self.outcomes, weighed.weights[0], weighed.found)
        )

    def _in_batches(self, matrix: Any, answer: Callable[[Any], np.ndarray]) -> np.ndarray:
        if (n_rows := matrix.shape[0]) <= QUERIES_PER_BATCH:
            return answer(matrix)
        matrix = matrix.tocsr() if issparse(matrix) else matrix
        # The steps of each batch have threads of their own.
        return np.concatenate(
            in_chunks(lambda start, end: answer(matrix[start:end]), n_rows, QUERIES_PER_BATCH, 1)
        )

    def to_state(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).to_state() for name in ("space", "outcomes", "calibration")}
        return vars(self) | parts | {"labels": isinstance(self.outcomes, LabelOutcomes)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        state = dict(state)
        labels = state.pop("labels")
        parts = {
            "space": Space.from_state(state["space"]),
            "outcomes": (LabelOutcomes if labels else ValueOutcomes).from_state(state["outcomes"]),
            "calibration": (Probabilities if labels else Errors).from_state(state["calibration"]),
        }
        return cls(**state | parts)


def arranged(matrix: Any, columns: np.ndarray) -> Any:
    """With the columns in this order. Sparse rows are sorted, so that their sums round alike."""
    return matrix.tocsr()[:, columns].sorted_indices() if issparse(matrix) else matrix.take(columns, axis=1)
