"""First guesses at missing numbers, so that a learnt metric can compare rows in full."""

from dataclasses import dataclass

import numpy as np

from nearkin._estimators.impute.gaussian import (
    conditional_means,
    first_variances,
    fit_covariance,
    fit_factors,
)
from nearkin._runtime.lazy import lazy

# The values in this file are measured by `make bench ARGS=imputing`.
MOST_ROWS = 20_000
# A category stands in the distribution by indicators of its commonest levels.
MOST_LEVELS = 8
# A column is predicted from this many others at most: those most correlated with it.
MOST_PREDICTORS = 48
# With more variables than this, and than rows, their covariances are worked out as they are needed.
MOST_VARIABLES = 512


@dataclass(frozen=True, eq=False)
class Guesses:
    """A normal distribution of the table's variables: each column of numbers, and indicators of levels.

    Attributes
    ----------
    owners, levels
        Each variable's column, and the level that it indicates, or NaN.
    units, low, high
        Each variable's deviation and range.
    mean, covariance
        In those units.
    factors
        If there are too many variables to hold all their pairs, the covariance is `factors.T @ factors` plus
        the diagonal that `covariance` then holds.
    """

    owners: np.ndarray
    levels: np.ndarray
    units: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    factors: np.ndarray | None = None

    def predictors(self, target: int, origins: np.ndarray) -> np.ndarray:
        """The columns to predict `target` from. The rest of its own vector is missing when it is."""
        deviations, own = self._deviations, np.flatnonzero(self.owners == target)
        correlations = np.abs(self._covariances(own) / deviations[own, None] / deviations)
        strengths = np.zeros(len(origins))
        np.maximum.at(strengths, self.owners, correlations.max(axis=0, initial=0))
        others = np.flatnonzero(origins != origins[target])
        if self.factors is not None:
            # Among so many, the strongest of the unrelated columns would seem to predict even hidden cells.
            by_chance = np.sqrt(2 * np.log(len(self.owners)) / len(self.factors))
            others = others[strengths[others] > by_chance]
        return np.sort(others[np.argsort(-strengths[others], kind="stable")[:MOST_PREDICTORS]])

    def completed(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """These columns of `rows`, with each missing number guessed from the rest of them alone."""
        result = rows[:, columns]
        variables = np.flatnonzero(np.isin(self.owners, columns))
        numbers = variables[np.isnan(self.levels[variables])]
        places = np.argsort(columns)[np.sort(columns).searchsorted(self.owners[numbers])]
        incomplete = np.flatnonzero(np.isnan(result[:, places]).any(axis=1))
        if len(incomplete):
            centred = conditional_means(
                *self._centred(rows[np.ix_(incomplete, self.owners[variables])], variables)
            )
            guesses = (centred[:, np.isnan(self.levels[variables])] + self.mean[numbers]) * self.units[
                numbers
            ]
            block = np.ix_(incomplete, places)
            known = result[block]
            result[block] = np.where(
                np.isnan(known), guesses.clip(self.low[numbers], self.high[numbers]), known
            )
        return result

    def guess(self, rows: np.ndarray, target: int, predictors: np.ndarray) -> np.ndarray:
        """The mean and deviation of column `target`, side by side, given each row's `predictors`."""
        own = np.flatnonzero(self.owners == target)
        if not len(own):
            return np.zeros((len(rows), 2))
        variables = np.append(own, np.flatnonzero(np.isin(self.owners, predictors)))
        centred, precision = self._centred(rows[:, self.owners[variables]], variables)
        centred[:, 0] = np.nan
        deviations = np.sqrt(first_variances(np.isnan(centred), precision))
        return np.column_stack([conditional_means(centred, precision)[:, 0], deviations])

    def _centred(self, values: np.ndarray, variables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These variables less their means, from the values of their columns; and their precision matrix."""
        centred = _variables(values, self.levels[variables]) / self.units[variables] - self.mean[variables]
        return centred, np.linalg.inv(self._covariances(variables, variables))

    def _covariances(self, first: np.ndarray, second: np.ndarray | slice = slice(None)) -> np.ndarray:
        if self.factors is None:
            return self.covariance[first][:, second]
        same = first[:, None] == np.arange(len(self.owners))[second]
        return self.factors[:, first].T @ self.factors[:, second] + same * self.covariance[first, None]

    @lazy
    def _deviations(self) -> np.ndarray:
        if self.factors is None:
            return np.sqrt(self.covariance.diagonal())
        return np.sqrt(np.einsum("ij,ij->j", self.factors, self.factors) + self.covariance)


def fit_guesses(rows: np.ndarray, categorical: np.ndarray) -> Guesses:
    """From standardised rows in random order. Constant columns have no variable."""
    rows = rows[:MOST_ROWS]
    found = []
    for column, values in enumerate(rows.T):
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(distinct) > 1:
            # All the levels together would sum to 1.
            common = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, len(distinct) - 1)]
            found += [(column, level) for level in (distinct[common] if categorical[column] else [np.nan])]
    owners = np.array([column for column, _ in found], np.intp)
    levels = np.array([level for _, level in found], np.float64)
    values = _variables(rows[:, owners], levels)
    centre, deviations = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    units = np.where(np.isnan(levels), 1, deviations)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    values = (values - centre) / units
    if len(owners) > max(len(rows), MOST_VARIABLES):
        factors, own = fit_factors(values, MOST_PREDICTORS)
        return Guesses(owners, levels, units, low, high, centre / units, own, factors)
    mean, covariance = fit_covariance(values)
    return Guesses(owners, levels, units, low, high, mean + centre / units, covariance)


def _variables(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """From the values of each variable's column."""
    return np.where(np.isnan(levels) | np.isnan(values), values, values == levels)
