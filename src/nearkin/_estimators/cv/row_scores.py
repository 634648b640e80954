"""The default scores, which each row has by itself, so that one pass over its neighbours scores every k."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Generic, NamedTuple

import numpy as np

from nearkin._core.votes.voting import Votes
from nearkin._estimators.cv.folds import Fold, Voting
from nearkin._estimators.cv.scores import exponent_of, negated_squared_errors, score_sums
from nearkin._estimators.predict.predictor import combiner
from nearkin._votes.batches import in_small_chunks
from nearkin._votes.neighborhoods import Neighborhoods
from nearkin._votes.outcomes import LabelOutcomes, ValueOutcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._votes.rules import Nearest
from nearkin._votes.voters import Combine, Kind

# A prediction's rounding error stays within this share of the targets' size.
ROUNDING = 1e-13


class Pass(NamedTuple):
    """Over the neighbours of the held-out rows, for one k or for every k."""

    rule: Nearest
    predict: Combine[Any]


class RowScore(ABC, Generic[Kind]):
    """Scores against the `truth` of all rows, with each row counting by `weights`."""

    # Scores that differ by less than this differ by rounding alone.
    negligible = 0.0
    # Scores are in units of 2 to this power.
    exponent = 0

    def __init__(self, truth: Kind, weights: RowWeights) -> None:
        self.truth = truth
        self.weights = weights

    @abstractmethod
    def predict(self, by: Any, outcomes: Kind, votes: Votes) -> np.ndarray:
        """Shape (queries, outputs), `by` a model's `combiner`."""

    @abstractmethod
    def predict_by_k(self, outcomes: Kind, votes: Votes, ks: np.ndarray) -> np.ndarray:
        """Shape (queries, ks, outputs)."""

    @abstractmethod
    def score(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Shape (rows, ks), from predictions of shape (rows, ks, outputs)."""

    def sums(self, fold: Fold, ks: list[Any], votings: list[Voting], over_rows: bool) -> np.ndarray:
        """The `score_sums`, with the axes (ks, votings) for the candidates."""
        runs = []
        for run, batches in fold.searches(ks, votings):
            passes = [self._passes(fold, run, voting) for voting in votings]
            threaded = all(each[0].rule.function is None for each in passes)
            work = partial(self._sums_in, fold, passes, over_rows)
            parts = (in_small_chunks(fold.voters, found, work, len(run), threaded) for found in batches)
            runs.append(sum(sums for part in parts for sums in part))
        return np.concatenate(runs, axis=2)

    def _passes(self, fold: Fold, ks: list[Any], voting: Voting) -> list[Pass]:
        """One for all the `ks` if a running sum serves them, and else one for each."""
        widest = fold.candidate(ks[-1], voting)
        rule = widest.rule_
        if len(ks) > 1 and not (widest.degree or rule.function or rule.weighting.depends_on_k):
            return [Pass(rule, partial(self.predict_by_k, ks=np.array(ks, np.int64)))]
        predict = partial(self.predict, combiner(widest, fold.queries))
        return [Pass(fold.candidate(k, voting).rule_, predict) for k in ks]

    def _sums_in(
        self, fold: Fold, passes: list[list[Pass]], over_rows: bool, found: Neighborhoods
    ) -> np.ndarray:
        rows = fold.rows[found.positions]
        splits = None if fold.splits is None else fold.splits[found.positions]
        by_voting = (self.score(_predictions(fold, each, found), rows) for each in passes)
        sums = [score_sums(each, self.weights, rows, splits, fold.n_splits, over_rows) for each in by_voting]
        return np.stack(sums, axis=3)


def _predictions(fold: Fold, passes: list[Pass], found: Neighborhoods) -> np.ndarray:
    """Shape (queries, ks, outputs)."""
    voters = passes[0].rule.voters_for(fold.voters, fold.queries)
    parts = [rule.respond(voters, fold.queries, predict, found) for rule, predict in passes]
    return parts[0] if parts[0].ndim == 3 else np.stack(parts, axis=1)


class Accuracy(RowScore[LabelOutcomes]):
    """Whether every output is right."""

    def __init__(self, truth: LabelOutcomes, weights: RowWeights, nearest: bool) -> None:
        super().__init__(truth, weights)
        self.nearest = nearest

    def predict(self, by: Any, outcomes: LabelOutcomes, votes: Votes) -> np.ndarray:
        return by.winners(outcomes, votes, self.nearest)

    def predict_by_k(self, outcomes: LabelOutcomes, votes: Votes, ks: np.ndarray) -> np.ndarray:
        return outcomes.winners_by_k(votes, ks, self.nearest)

    def score(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        right = predicted == self.truth.numbers[rows, None]
        return (right[..., 0] if right.shape[-1] == 1 else right.all(axis=-1)).astype(np.float64)


class NegatedCost(Accuracy):
    def score(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        assert self.truth.cost is not None
        return -self.truth.cost[self.truth.codes[0, rows, None], predicted[..., 0]]


class NegatedSquaredError(RowScore[ValueOutcomes]):
    """The mean over the outputs."""

    def __init__(self, truth: ValueOutcomes, weights: RowWeights) -> None:
        super().__init__(truth, weights)
        self._error_exponent = exponent_of(truth.values)
        self.exponent = 2 * self._error_exponent
        self.negligible = float(np.ldexp(ROUNDING * np.abs(truth.values).max(), -self._error_exponent) ** 2)

    def predict(self, by: Any, outcomes: ValueOutcomes, votes: Votes) -> np.ndarray:
        return by.means(outcomes, votes)

    def predict_by_k(self, outcomes: ValueOutcomes, votes: Votes, ks: np.ndarray) -> np.ndarray:
        return outcomes.means_by_k(votes, ks)

    def score(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return negated_squared_errors(predicted, self.truth.values[rows], self._error_exponent)
