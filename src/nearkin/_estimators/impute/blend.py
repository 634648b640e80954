"""One column's ways of being filled, tried on its hidden known cells and blended.

An estimate has a single column for a number, or one for each level, with its probability.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._estimators.impute.donors import outcomes_of
from nearkin._holdout.hiding import FOLDS, hidden_folds
from nearkin._learning.blending import search_blend
from nearkin._learning.model import Model
from nearkin._learning.shares import choose_shares
from nearkin._search.index import Index
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import LabelOutcomes, Outcomes, ValueOutcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._votes.rules import Nearest
from nearkin._votes.voters import TrainingRows

# The values in this file are measured by `make bench ARGS=imputing`.
# Folds are hidden in turn until this many cells have been, or this many probabilities estimated.
ENOUGH_HIDDEN = 1500
MOST_HIDDEN_VALUES = 2**19
PLAIN_RULE = Nearest(8, "triangular")
# The last two are the rounds of learning, which not every column has.
WAYS = ("mean", "plain", "learnt", "refined")


class Target(NamedTuple):
    """The column to fill: its position, its values, its number of levels or 0, and the rows' weights."""

    column: int
    values: np.ndarray
    n_levels: int
    masses: np.ndarray

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def outcomes(self, donors: np.ndarray) -> Outcomes:
        return outcomes_of(np.nan_to_num(self.values), self.n_levels, RowWeights.of(donors * self.masses))

    def folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """A mask of the donors, and the hidden rows, for each fold. The rows are in random order."""
        return hidden_folds(
            self.known, max(1, min(ENOUGH_HIDDEN, MOST_HIDDEN_VALUES // max(self.n_levels, 1)))
        )

    def exact(self, rows: np.ndarray) -> np.ndarray:
        """The values of some rows, as estimates."""
        values = self.values[rows, None]
        return (values == np.arange(self.n_levels)).astype(np.float64) if self.n_levels else values

    def mean(self, donors: np.ndarray, count: int) -> np.ndarray:
        """The estimate that ignores the other columns, `count` times."""
        values, masses = self.values[donors], self.masses[donors]
        if not self.n_levels:
            return np.full((count, 1), np.average(values, weights=masses))
        return np.tile(np.bincount(values.astype(np.intp), masses, self.n_levels) / masses.sum(), (count, 1))

    def plain(self, index: Index, donors: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """The estimates of the nearest donors in `index`, where all columns count the same."""
        combine: Any = LabelOutcomes.shares if self.n_levels else ValueOutcomes.means
        return PLAIN_RULE.answer(TrainingRows(index, self.outcomes(donors)), Queries(queries), combine)

    def decided(self, estimates: np.ndarray) -> np.ndarray:
        """Estimates as values. Rounding makes equal probabilities equal, so that the lowest level wins."""
        return estimates.round(9).argmax(axis=1) if self.n_levels else estimates[:, 0]


class Round(NamedTuple):
    """A learnt model, and the estimates for the hidden rows from models that had not seen them."""

    model: Model
    hidden: np.ndarray


def learn_round(target: Target, features: np.ndarray, categorical: np.ndarray, n_jobs: int | None) -> Round:
    splits = [(np.flatnonzero(donors), hidden) for donors, hidden in target.folds()]
    search = search_blend(
        features,
        np.flatnonzero(categorical).tolist(),
        target.outcomes(target.known),
        lambda _: splits,
        n_jobs=n_jobs,
    )
    hidden = np.concatenate([hidden for _, hidden in splits])
    rows = search.held_out_rows
    order = rows.argsort()
    return Round(search.model, search.blended.predicted[order[rows[order].searchsorted(hidden)]])


class Blend(NamedTuple):
    """How one column is filled.

    Attributes
    ----------
    predictors, models
        The columns that the learnt metrics see, and the model of each round.
    shares
        Of the `WAYS`, as far as they were tried.
    error, baseline
        On hidden cells, the RMSE or the share wrong: of the blend, and of the mean or mode alone.
    hidden_rows, hidden_estimates
        For a column of numbers: those cells' rows, and the blend's estimates of them.
    """

    predictors: np.ndarray
    models: list[Model]
    shares: np.ndarray
    error: float
    baseline: float
    hidden_rows: np.ndarray | None = None
    hidden_estimates: np.ndarray | None = None


def choose_blend(
    target: Target, index: Index, own_columns: np.ndarray, predictors: np.ndarray, rounds: list[Round]
) -> Blend:
    """The shares of least squared error. `own_columns` masks those that are hidden along with the target."""
    folds = target.folds()
    if not folds:
        return Blend(predictors, [], np.array([1.0, 0.0]), np.nan, np.nan)
    means, plain = [], []
    for donors, hidden in folds:
        means.append(target.mean(donors, len(hidden)))
        plain.append(target.plain(index, donors, np.where(own_columns, np.nan, index.rows(hidden))))
    rows = np.concatenate([hidden for _, hidden in folds])
    estimates = np.stack([np.vstack(means), np.vstack(plain), *(each.hidden for each in rounds)])
    masses = target.masses[rows] / target.masses[rows].mean()
    shares, by_row = choose_shares(estimates - target.exact(rows), masses, FOLDS)

    def error(estimates: np.ndarray) -> float:
        differences = target.decided(estimates) - target.values[rows]
        return float(
            np.average(differences != 0, weights=masses)
            if target.n_levels
            else np.sqrt(np.average(differences**2, weights=masses))
        )

    blended = np.einsum("rw,wro->ro", by_row, estimates)
    kept = (None, None) if target.n_levels else (rows, blended[:, 0])
    return Blend(
        predictors, [each.model for each in rounds], shares, error(blended), error(estimates[0]), *kept
    )
