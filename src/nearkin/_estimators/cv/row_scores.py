"""The default scores, which each row has by itself, so that one pass over its neighbours scores every k."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Generic

import numpy as np

from nearkin._core.votes.voting import Votes
from nearkin._estimators.cv.folds import Fold, Scores, Voting
from nearkin._votes.neighborhoods import Neighborhoods
from nearkin._votes.outcomes import LabelOutcomes, ValueOutcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._votes.rules import Nearest, in_small_chunks
from nearkin._votes.voters import Kind

# A prediction's rounding error stays within this share of the targets' size.
ROUNDING = 1e-12


class RowScore(ABC, Generic[Kind]):
    """Scores against the `truth` of all rows, with each row counting by `weights`."""

    # Scores that differ by less than this differ by rounding alone.
    negligible = 0.0

    def __init__(self, truth: Kind, weights: RowWeights) -> None:
        self.truth = truth
        self.weights = weights

    @abstractmethod
    def predict(self, outcomes: Kind, votes: Votes) -> np.ndarray:
        """Shape (queries, outputs)."""

    @abstractmethod
    def predict_by_k(self, outcomes: Kind, votes: Votes, ks: np.ndarray) -> np.ndarray:
        """Shape (queries, ks, outputs)."""

    @abstractmethod
    def score(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Shape (rows, ks), from predictions of shape (rows, ks, outputs)."""

    def scores(self, fold: Fold, ks: list[Any], votings: list[Voting], over_rows: bool) -> Scores:
        """With `over_rows`, also the deviation among the rows and the standard error."""
        runs = []
        for run, batches in fold.searches(ks, votings):
            rules = [self._rules(fold, run, voting) for voting in votings]
            threaded = all(each[0].function is None for each in rules)
            work = partial(self._sums, fold, run, rules, over_rows)
            parts = (in_small_chunks(fold.voters, found, work, len(run), threaded) for found in batches)
            runs.append(sum(sums for part in parts for sums in part))
        # For each power of the weights and of the scores: (ks, votings, splits).
        sums = np.concatenate(runs, axis=2)
        total, weighted = sums[0, :2]
        means = weighted / np.where(total > 0, total, np.nan)
        if not over_rows:
            return Scores.of_splits(means)
        squares = np.maximum(sums[:, 2] - 2 * means * sums[:, 1] + means**2 * sums[:, 0], 0)
        pairs = total**2 - sums[1, 0]
        return Scores(
            means, np.sqrt(squares[0] / total), np.sqrt(squares[1] / np.where(pairs > 0, pairs, np.inf))
        )

    def _rules(self, fold: Fold, ks: list[Any], voting: Voting) -> list[Nearest]:
        """The rule of the largest k if one pass serves all, and else the rule of each."""
        widest = fold.candidate(ks[-1], voting).rule_
        if widest.function is None and not widest.weighting.depends_on_k:
            return [widest]
        return [fold.candidate(k, voting).rule_ for k in ks]

    def _sums(
        self, fold: Fold, ks: list[Any], rules: list[list[Nearest]], over_rows: bool, found: Neighborhoods
    ) -> np.ndarray:
        """The sum of weight ** (a + 1) * score ** b, in shape (a, b, ks, votings, splits)."""
        rows = fold.rows[found.positions]
        weights = [np.ones(len(rows)) if self.weights.masses is None else self.weights.masses[rows]]
        if over_rows:
            repeats = (
                self.weights.given[rows] if self.weights.repeats and self.weights.given is not None else 1
            )
            weights.append(weights[0] ** 2 / repeats)
        n_splits = 1 if fold.splits is None else int(fold.splits.max()) + 1
        sums = np.zeros((len(weights), 2 + over_rows, len(ks), len(rules), n_splits))
        for v, each in enumerate(rules):
            scores = self.score(self._predictions(fold, ks, each, found), rows)
            powers = [np.ones((len(rows), 1)), scores, *([scores**2] if over_rows else [])]
            for a, b in np.ndindex(sums.shape[:2]):
                if fold.splits is None:
                    sums[a, b, :, v, 0] = np.einsum("i,ij->j", weights[a], powers[b])
                else:
                    np.add.at(
                        sums[a, b, :, v].T, fold.splits[found.positions], weights[a][:, None] * powers[b]
                    )
        return sums

    def _predictions(
        self, fold: Fold, ks: list[Any], rules: list[Nearest], found: Neighborhoods
    ) -> np.ndarray:
        voters = rules[0].electorate(fold.voters, fold.queries)
        if len(rules) < len(ks):
            by_k = partial(self.predict_by_k, ks=np.array(ks, np.int64))
            return rules[0].respond(voters, fold.queries, by_k, found)
        return np.stack([rule.respond(voters, fold.queries, self.predict, found) for rule in rules], axis=1)


class Accuracy(RowScore[LabelOutcomes]):
    """Whether every output is right."""

    def __init__(self, truth: LabelOutcomes, weights: RowWeights, nearest: bool) -> None:
        super().__init__(truth, weights)
        self.nearest = nearest

    def predict(self, outcomes: LabelOutcomes, votes: Votes) -> np.ndarray:
        return outcomes.winners(votes, self.nearest)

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

    def predict(self, outcomes: ValueOutcomes, votes: Votes) -> np.ndarray:
        return outcomes.means(votes)

    def predict_by_k(self, outcomes: ValueOutcomes, votes: Votes, ks: np.ndarray) -> np.ndarray:
        return outcomes.means_by_k(votes, ks)

    def score(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        errors = predicted - self.truth.values[rows, None]
        return np.einsum("ijk,ijk->ij", errors, errors) / -errors.shape[-1]
