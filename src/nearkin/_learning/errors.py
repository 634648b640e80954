"""How far values fall from their predictions, and what makes a row difficult, as held-out rows show."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from nearkin._holdout.conformal import Conformal, Limits, tamed
from nearkin._learning.basis import Basis
from nearkin._learning.blend import Weighed
from nearkin._learning.targets import normalised
from nearkin._learning.trend import fit_trend

# The values in this file are measured by `make bench ARGS=accuracy`.
# A row's difficulty is judged from this many neighbours.
JUDGING_NEIGHBORS = 24
# And is at least this share of the mean error, since neighbours may agree by chance.
LEAST_DIFFICULTY = 0.2
# Its own columns multiply that by this at least.
LEAST_FACTOR = 0.4
# They are heeded if that takes this share off the interval score, at this coverage.
LEAST_GAIN = 0.03
SCORED_COVERAGE = 0.9
# If this many rows share the least or the greatest value, it is taken as a limit of y.
ROWS_AT_A_LIMIT = 3


class Difficulty(NamedTuple):
    """The size of error to expect in a row. Arrays end with an axis for the outputs.

    It is linear in the row's `clues_of`, with these `slopes`. The metric leaves out a column that changes
    only the noise, so that is multiplied by a factor that is linear in the row's functions, if
    `factor_slopes` are set. To that comes what wild outcomes among the neighbours add to the prediction.
    """

    slopes: np.ndarray
    factor_slopes: np.ndarray | None = None
    factor_intercepts: np.ndarray | None = None

    def of(self, clues: np.ndarray, functions: np.ndarray, wild: np.ndarray | float) -> np.ndarray:
        sizes = (clues * self.slopes).sum(axis=1)
        if self.factor_slopes is not None:
            sizes *= np.maximum(functions @ self.factor_slopes + self.factor_intercepts, LEAST_FACTOR)
        return sizes + abs(wild)


class Errors(NamedTuple):
    """Predictions keep from `lowest` to `highest`, the range of y.

    Outcomes outside the `tame` range are wild.
    """

    lowest: np.ndarray
    highest: np.ndarray
    tame: np.ndarray
    difficulty: Difficulty
    conformal: Conformal

    def predict(
        self, sums: np.ndarray, distances: np.ndarray, log_forecasts: np.ndarray | None
    ) -> np.ndarray:
        return np.minimum(np.maximum(sums, self.lowest), self.highest)


class HeldOut(NamedTuple):
    """Rows' outcomes, weights and functions; and a blend's sums, the wild part of those, and its clues."""

    truth: np.ndarray
    masses: np.ndarray
    functions: np.ndarray
    sums: np.ndarray
    wild: np.ndarray
    clues: np.ndarray


def clues_of(values: np.ndarray, tame: np.ndarray, weighed: Weighed) -> np.ndarray:
    """Shape (queries, clues, outputs): a constant, and the neighbours' spread, size and distance."""
    near = values[weighed.found[:, :JUDGING_NEIGHBORS]].clip(*tame)
    means = near.mean(axis=1)
    spreads = np.abs(near - means[:, None]).mean(axis=1)
    distances = weighed.distances[:, : near.shape[1]].mean(axis=1, keepdims=True)
    return np.stack(np.broadcast_arrays(1, spreads, abs(means), distances), axis=1)


def fit_errors(
    values: np.ndarray, tame: np.ndarray, basis: Basis, rows: HeldOut, folds: np.ndarray | None
) -> Errors:
    """`values` are the training rows'.

    `folds` numbers the rows' folds, unless they are a shuffle of the rows.
    Such folds, as stretches of time, may each err one way, and a few of them say little of which way the next
    will. So each error counts twice, once with its fold's mean error reversed.
    """
    truth, masses, functions, sums, wild, clues = rows
    lowest, highest = values.min(axis=0), values.max(axis=0)
    predicted = sums.clip(lowest, highest)
    errors, sizes = truth - predicted, abs(truth.clip(*tame) - (sums - wild).clip(lowest, highest))
    slopes = np.column_stack([_slopes(clues[..., j], sizes[:, j], masses) for j in range(len(lowest))])
    rule, expected = Difficulty(slopes), (clues * slopes).sum(axis=1)
    if folds is None and (found := _factors(basis, functions, sizes, expected, masses)):
        rule, expected = Difficulty(slopes, *found[1:]), expected * found[0]
    expected += abs(wild)
    scores = errors / expected
    if folds is not None:
        common = np.array([np.bincount(folds, masses * each) for each in tamed(scores).T]) / np.bincount(
            folds, masses
        )
        scores = np.vstack([scores, scores - 2 * common.T[folds]])
        predicted, expected, masses = (np.concatenate([each, each]) for each in (predicted, expected, masses))
    limits = Limits(_floor(values), -_floor(-values), predicted, expected)
    return Errors(lowest, highest, tame, rule, Conformal(scores, masses, limits))


def _slopes(clues: np.ndarray, sizes: np.ndarray, masses: np.ndarray) -> np.ndarray:
    typical = max(np.average(sizes, weights=masses), np.finfo(float).tiny)
    units = np.where(clues.any(axis=0), clues.max(axis=0), 1)
    roots = np.sqrt(masses)
    slopes = nnls(clues / units * roots[:, None], sizes / typical * roots)[0]
    slopes[0] = max(slopes[0], LEAST_DIFFICULTY)
    return slopes * typical / units


def _factors(
    basis: Basis, functions: np.ndarray, sizes: np.ndarray, expected: np.ndarray, masses: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """An additive model of the errors' `sizes` over those `expected`, if it makes clearly better intervals.

    Returns each row's factor as the other rows give it, and the slopes and intercepts.
    """
    ratios = tamed(sizes / expected)
    targets = normalised(ratios, masses)
    if not (functions.shape[1] and targets.any() and ratios.any(axis=0).all()):
        return None
    trend = fit_trend(basis, functions, targets, masses)
    fits = targets - trend.left_out(functions, targets, masses, np.zeros((functions.shape[1], 0)))[1]
    units = np.ptp(ratios, axis=0).max() / np.ptp(targets, axis=0).max() / np.average(ratios, 0, masses)
    factors, slopes = np.maximum(1 + fits * units, LEAST_FACTOR), trend.coefficients * units
    with_them, without = (_interval_score(sizes, each, masses) for each in (expected * factors, expected))
    better = np.mean(with_them / without) < 1 - LEAST_GAIN
    return (factors, slopes, 1 - trend.means @ slopes) if better else None


def _interval_score(sizes: np.ndarray, expected: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Winkler's, for each output: the width, plus a penalty for the distance by which an interval misses."""
    halves = expected * np.quantile(sizes / expected, SCORED_COVERAGE, axis=0)
    return masses @ (halves + np.maximum(sizes - halves, 0) / (1 - SCORED_COVERAGE))


def _floor(values: np.ndarray) -> np.ndarray:
    """The least value if several rows stop at it, as on a scale of 1 to 5; or else 0 if none is negative."""
    lowest = values.min(axis=0)
    is_limit = (values == lowest).sum(axis=0) >= ROWS_AT_A_LIMIT
    return np.where(is_limit, lowest, np.where(lowest >= 0, 0, -np.inf))
