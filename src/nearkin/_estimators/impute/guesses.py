"""First guesses at missing numbers, so that a learnt metric can compare rows in full."""

from dataclasses import dataclass

import numpy as np

from nearkin._estimators.impute.gaussian import conditional_means, fit_covariance

# The values in this file are measured by `make bench ARGS=imputing`.
MOST_ROWS = 20_000
# A category stands in the distribution by indicators of its commonest levels.
MOST_LEVELS = 8
# A column is predicted from this many others at most: those most correlated with it.
MOST_PREDICTORS = 48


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
    """

    owners: np.ndarray
    levels: np.ndarray
    units: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray

    def predictors(self, target: int, origins: np.ndarray) -> np.ndarray:
        """The columns to predict `target` from. The rest of its own vector is missing when it is."""
        deviations = np.sqrt(self.covariance.diagonal())
        own = self.owners == target
        correlations = np.abs(self.covariance[own] / deviations[own, None] / deviations)
        strengths = np.zeros(len(origins))
        np.maximum.at(strengths, self.owners, correlations.max(axis=0, initial=0))
        others = np.flatnonzero(origins != origins[target])
        return np.sort(others[np.argsort(-strengths[others], kind="stable")[:MOST_PREDICTORS]])

    def completed(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """These columns of `rows`, with each missing number guessed from the rest of them alone."""
        result = rows[:, columns]
        variables = np.flatnonzero(np.isin(self.owners, columns))
        numbers = variables[np.isnan(self.levels[variables])]
        places = np.argsort(columns)[np.sort(columns).searchsorted(self.owners[numbers])]
        incomplete = np.flatnonzero(np.isnan(result[:, places]).any(axis=1))
        if len(incomplete):
            values = _variables(rows[np.ix_(incomplete, self.owners[variables])], self.levels[variables])
            precision = np.linalg.inv(self.covariance[np.ix_(variables, variables)])
            centred = conditional_means(values / self.units[variables] - self.mean[variables], precision)
            guesses = (centred[:, np.isnan(self.levels[variables])] + self.mean[numbers]) * self.units[
                numbers
            ]
            block = np.ix_(incomplete, places)
            known = result[block]
            result[block] = np.where(
                np.isnan(known), guesses.clip(self.low[numbers], self.high[numbers]), known
            )
        return result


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
    mean, covariance = fit_covariance((values - centre) / units)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return Guesses(owners, levels, units, low, high, mean + centre / units, covariance)


def _variables(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """From the values of each variable's column."""
    return np.where(np.isnan(levels) | np.isnan(values), values, values == levels)
