"""The default scores, which each row has by itself, so that one pass over its neighbours scores every k."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Generic, NamedTuple

import numpy as np

from nearkin._core.votes.voting import Votes
from nearkin._estimators.cv.folds import Fold, Scores, Voting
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
        """The sums of weight ** (a + 1) * score ** b, in shape (a, b, ks, votings, splits).

        Only with `over_rows` are there the powers that give a deviation and a standard error.
        """
        runs = []
        for run, batches in fold.searches(ks, votings):
            passes = [self._passes(fold, run, voting) for voting in votings]
            threaded = all(each[0].rule.function is None for each in passes)
            work = partial(self._sums_in, fold, len(run), passes, over_rows)
            parts = (in_small_chunks(fold.voters, found, work, len(run), threaded) for found in batches)
            runs.append(sum(sums for part in parts for sums in part))
        return np.concatenate(runs, axis=2)

    @staticmethod
    def scores(sums: np.ndarray) -> Scores:
        total, weighted = sums[0, :2]
        means = weighted / np.where(total > 0, total, np.nan)
        if len(sums) == 1:
            return Scores.of_splits(means)
        squares = np.maximum(sums[:, 2] - 2 * means * sums[:, 1] + means**2 * sums[:, 0], 0)
        pairs = total**2 - sums[1, 0]
        errors = np.sqrt(squares[1] / np.where(pairs > 0, pairs, np.inf))
        return Scores(means, np.sqrt(squares[0] / total), errors)

    def _passes(self, fold: Fold, ks: list[Any], voting: Voting) -> list[Pass]:
        """One for all the `ks` if a running sum serves them, and else one for each."""
        widest = fold.candidate(ks[-1], voting)
        rule = widest.rule_
        if len(ks) > 1 and not (widest.degree or rule.function or rule.weighting.depends_on_k):
            return [Pass(rule, partial(self.predict_by_k, ks=np.array(ks, np.int64)))]
        predict = partial(self.predict, combiner(widest, fold.queries))
        return [Pass(fold.candidate(k, voting).rule_, predict) for k in ks]

    def _sums_in(
        self, fold: Fold, n_ks: int, passes: list[list[Pass]], over_rows: bool, found: Neighborhoods
    ) -> np.ndarray:
        rows = fold.rows[found.positions]
        weights = self._weight_powers(rows, over_rows)
        sums = np.zeros((len(weights), 2 + over_rows, n_ks, len(passes), fold.n_splits))
        for v, each in enumerate(passes):
            scores = self.score(_predictions(fold, each, found), rows)
            powers = [np.ones((len(rows), 1)), scores, *([scores**2] if over_rows else [])]
            for a, b in np.ndindex(sums.shape[:2]):
                by_split = sums[a, b, :, v].T
                if fold.splits is None:
                    by_split[0] = np.einsum("i,ij->j", weights[a], powers[b])
                else:
                    np.add.at(by_split, fold.splits[found.positions], weights[a][:, None] * powers[b])
        return sums

    def _weight_powers(self, rows: np.ndarray, squares: bool) -> list[np.ndarray]:
        """The rows' weights, and perhaps their squares. A row drawn several times counts as several rows."""
        masses, given = self.weights.masses, self.weights.given
        weights = np.ones(len(rows)) if masses is None else masses[rows]
        if not squares:
            return [weights]
        return [weights, weights**2 / (given[rows] if self.weights.repeats and given is not None else 1)]


def _predictions(fold: Fold, passes: list[Pass], found: Neighborhoods) -> np.ndarray:
    """Shape (queries, ks, outputs)."""
    voters = passes[0].rule.electorate(fold.voters, fold.queries)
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
        right = predicted == self.truth.codes.T[rows, None]
        return (right[..., 0] if right.shape[-1] == 1 else right.all(axis=-1)).astype(np.float64)


class NegatedCost(Accuracy):
    def score(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        assert self.truth.cost is not None
        return -self.truth.cost[self.truth.codes[0, rows, None], predicted[..., 0]]


class NegatedSquaredError(RowScore[ValueOutcomes]):
    """The mean over the outputs."""

    def __init__(self, truth: ValueOutcomes, weights: RowWeights) -> None:
        super().__init__(truth, weights)
        self.negligible = float(np.square(ROUNDING * np.abs(truth.values).max()))

    def predict(self, by: Any, outcomes: ValueOutcomes, votes: Votes) -> np.ndarray:
        return by.means(outcomes, votes)

    def predict_by_k(self, outcomes: ValueOutcomes, votes: Votes, ks: np.ndarray) -> np.ndarray:
        return outcomes.means_by_k(votes, ks)

    def score(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        errors = predicted - self.truth.values[rows, None]
        return np.einsum("ijk,ijk->ij", errors, errors) / -errors.shape[-1]
