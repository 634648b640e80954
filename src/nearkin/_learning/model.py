"""A model: training rows as points in a learnt space, and a blend of smoothers over their neighbours."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from nearkin._learning.blend import PlacedRows, Weighed, weighted_sums
from nearkin._learning.calibration import JUDGING_NEIGHBORS, Errors, Probabilities, clues_of, difficulty_of
from nearkin._learning.copies import Originals
from nearkin._learning.space import LearntSpace
from nearkin._runtime.lazy import lazy
from nearkin._runtime.threads import in_chunks
from nearkin._search.index import Index
from nearkin._votes.outcomes import LabelOutcomes, Outcomes, ValueOutcomes

QUERIES_PER_BATCH = 1 << 13


@dataclass(frozen=True, eq=False)
class Model:
    """Predicts from a matrix of numbers, category codes and NaN.

    Attributes
    ----------
    rows, columns
        The training matrix's, in the order that the model holds them.
    space, index, forecasts, outcomes
        The map to points, and the training rows' points, forecasts and outcomes.
    smoothers
        Those in the blend, with their shares.
    calibration
        Turns the blend's sums into predictions.
    importances
        Each column's mean share of the squared distance between two rows.
    originals
        Set if a query that is a copy of a training row gets that row's outcome.
    """

    rows: np.ndarray
    columns: np.ndarray
    space: LearntSpace
    index: Index
    forecasts: np.ndarray
    outcomes: Outcomes
    smoothers: np.ndarray
    calibration: Probabilities | Errors
    importances: np.ndarray
    originals: Originals | None = None

    def predict(self, matrix: Any) -> np.ndarray:
        """Values of shape (rows, outputs), or probabilities with the outputs side by side."""
        return self._in_batches(matrix, lambda batch: self._prediction(self.weigh(batch)))

    def predict_with_difficulty(self, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
        """Values, and the size of error to expect in each."""

        def answer(batch: Any) -> np.ndarray:
            assert isinstance(self.calibration, Errors)
            weighed = self.weigh(batch)
            difficulty = difficulty_of(clues_of(self.outcomes, weighed), self.calibration.slopes)
            return np.dstack([self._prediction(weighed), difficulty])

        both = self._in_batches(matrix, answer)
        return both[..., 0].copy(), both[..., 1].copy()

    def weigh(self, matrix: Any) -> Weighed:
        """Each row's neighbours, and their weights in the blend."""
        queries = self.space.place(arranged(matrix, self.columns))
        weighed = self._neighbors.weigh(self.smoothers, queries, True, JUDGING_NEIGHBORS)
        if self.originals is not None:
            self.originals.answer(matrix, weighed)
        return weighed

    def distance_shares(self, first: Any, second: Any) -> np.ndarray:
        """Each column's share of the squared distance between matching rows of `first` and `second`."""
        space, columns = self.space, self.columns
        differences = space.functions(arranged(first, columns)) - space.functions(arranged(second, columns))
        return space.credit(space.shares(differences), len(columns))[:, columns.argsort()]

    @lazy
    def _neighbors(self) -> PlacedRows:
        return PlacedRows(self.index, self.forecasts, self.outcomes.weights.masses)

    def _prediction(self, weighed: Weighed) -> np.ndarray:
        sums = weighted_sums(self.outcomes, weighed.weights[0], weighed.found)
        return self.calibration.predict(sums, weighed.distances)

    def _in_batches(self, matrix: Any, answer: Callable[[Any], np.ndarray]) -> np.ndarray:
        if (n_rows := matrix.shape[0]) <= QUERIES_PER_BATCH:
            return answer(matrix)
        # The steps of each batch have threads of their own.
        return np.concatenate(
            in_chunks(lambda start, end: answer(matrix[start:end]), n_rows, QUERIES_PER_BATCH, 1)
        )

    def to_state(self) -> dict[str, Any]:
        assert isinstance(self.outcomes, LabelOutcomes | ValueOutcomes)
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "labels": isinstance(self.outcomes, LabelOutcomes),
            "space": self.space.to_state(),
            "outcomes": self.outcomes.to_state(),
            "calibration": self.calibration._asdict(),
            "originals": None if self.originals is None else self.originals._asdict(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        labels = state["labels"]
        parts: dict[str, Any] = {
            "space": LearntSpace.from_state(state["space"]),
            "outcomes": (LabelOutcomes if labels else ValueOutcomes).from_state(state["outcomes"]),
            "calibration": (Probabilities if labels else Errors)(**state["calibration"]),
            "originals": None if state["originals"] is None else Originals(**state["originals"]),
        }
        given: dict[str, Any] = {"forecasts": np.zeros((len(state["rows"]), 1), np.float32)} | state | parts
        return cls(*(given[field.name] for field in fields(cls)))


def arranged(matrix: Any, columns: np.ndarray) -> Any:
    """With the columns in this order. Sparse rows are sorted, so that their sums round alike."""
    return matrix[:, columns].sorted_indices() if issparse(matrix) else matrix.take(columns, axis=1)
