"""From the sums that a blend gives to predictions and their errors, calibrated on held-out rows."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from nearkin._core.learning.smoothers import calibrated, log_ratios
from nearkin._learning.blend import Weighed
from nearkin._votes.outcomes import LabelOutcomes, Outcomes
from nearkin._votes.row_weights import shrunk

# The powers to try on the shares of the vote. Above 1 they are sharpened, since a vote takes in rows from
# across the boundary.
POWERS = (1, 0.8, 1.25, 1.5, 2, 3)
# The classes' factors are fitted by this many of Newton's steps, with a prior of this precision.
NEWTON_STEPS = 6
FACTOR_PRIOR = 20.0
# Remoteness levels off at these multiples of the typical distance to the nearest row.
LEAST_DISTANCE = 0.25
MOST_DISTANCE = 8.0
# A row's difficulty is judged from this many neighbours.
JUDGING_NEIGHBORS = 24
# And is at least this share of the mean error, since neighbours may agree by chance.
LEAST_DIFFICULTY = 0.2
# Folds err as one if their means make up this share of the squared error, beyond this many times chance's.
COMMON_ERROR = 0.1
COMMON_MARGIN = 3
# If this many rows share the least or the greatest value, it is taken as a limit of y.
ROWS_AT_A_LIMIT = 3


class Probabilities(NamedTuple):
    """Shares of the vote are raised to `power`, multiplied by each class's factor, and mixed with `floor`.

    A scattered class loses votes to a dense one, the more so the farther the nearest row is. So a factor is
    ``exp(offset + slope * remoteness)``, where remoteness is the log of that distance over `typical`.
    The floor leaves no class impossible.
    """

    ends: np.ndarray  # of each output's classes
    power: float
    offsets: np.ndarray
    slopes: np.ndarray
    floor: np.ndarray
    typical: float

    def remoteness(self, distances: np.ndarray) -> np.ndarray:
        return log_ratios(distances, self.typical, LEAST_DISTANCE, MOST_DISTANCE)

    def predict(self, sums: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return calibrated(sums, self.remoteness(distances), *self[:-1])

    def near(self, centre: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The effect of `power` on each of a stack of `sums`, to first order about `centre`.

        Shares that suit the raw votes do not suit sharpened ones: they shun a wide smoother for being unsure.
        """
        starts, sizes = np.append(0, self.ends[:-1]), np.diff(self.ends, prepend=0)
        positive = np.maximum(centre, np.finfo(np.float32).eps)
        sharpened = positive**self.power
        sharpened /= np.add.reduceat(sharpened, starts, axis=-1).repeat(sizes, axis=-1)
        rises = (sums - centre) * (self.power * sharpened / positive * (centre > 0))
        return rises + sharpened * (1 - np.add.reduceat(rises, starts, axis=-1).repeat(sizes, axis=-1))


def sharpening(
    outcomes: LabelOutcomes, sums: np.ndarray, truth: np.ndarray, masses: np.ndarray, distances: np.ndarray
) -> Probabilities:
    """With the best power, no factors, and a floor of one row's worth of the classes' rates."""
    by_output = zip(outcomes.codes, outcomes.classes, strict=True)
    totals = [np.bincount(codes, outcomes.weights.masses, len(classes)) for codes, classes in by_output]
    floor = np.concatenate([total / total.sum() for total in totals]) / len(outcomes)
    ends = np.cumsum([len(total) for total in totals], dtype=np.int64)
    zeros = np.zeros(len(floor))
    plain = Probabilities(ends, 1, zeros, zeros, floor, float(distances[:, 0].mean()) or np.inf)
    return _with_best_power(plain, sums, truth, masses, distances)


def _with_best_power(
    given: Probabilities, sums: np.ndarray, truth: np.ndarray, masses: np.ndarray, distances: np.ndarray
) -> Probabilities:
    tried = [given._replace(power=power) for power in POWERS]
    return min(tried, key=lambda each: (masses @ np.square(each.predict(sums, distances) - truth)).sum())


def fit_probabilities(
    outcomes: LabelOutcomes, sums: np.ndarray, truth: np.ndarray, masses: np.ndarray, distances: np.ndarray
) -> Probabilities:
    """All but `outcomes` are held-out rows'."""
    fitted = sharpening(outcomes, sums, truth, masses, distances)
    terms = np.array([np.ones(len(sums)), fitted.remoteness(distances)])
    logs = np.zeros((2, len(fitted.floor)))
    for _ in range(NEWTON_STEPS):
        predicted = fitted.predict(sums, distances)
        gradient = terms * masses @ (truth - predicted) - FACTOR_PRIOR * logs
        curvature = terms**2 * masses @ (predicted * (1 - predicted)) + FACTOR_PRIOR
        # Half a step, as what one class gains the others lose.
        logs += (gradient / curvature).clip(-1, 1) / 2
        fitted = fitted._replace(offsets=logs[0], slopes=logs[1])
    return _with_best_power(fitted, sums, truth, masses, distances)


class Errors(NamedTuple):
    """How far values fall from their predictions. Arrays but `masses` end with an axis for the outputs.

    Attributes
    ----------
    lowest, highest
        The range of the training values, which predictions keep within.
    floor, ceiling
        What no value is expected to pass.
    slopes
        Of a row's difficulty, the size of error to expect, on each of its `clues_of`.
    predicted, difficulty, scores, masses
        Of the held-out rows. A score is an error over its difficulty.
    """

    lowest: np.ndarray
    highest: np.ndarray
    floor: np.ndarray
    ceiling: np.ndarray
    slopes: np.ndarray
    predicted: np.ndarray
    difficulty: np.ndarray
    scores: np.ndarray
    masses: np.ndarray

    def predict(self, sums: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(sums, self.lowest), self.highest)

    def values(self, scores: np.ndarray, predicted: np.ndarray, difficulty: np.ndarray) -> np.ndarray:
        """The values that would have these scores, as far as y can go."""
        return (predicted + scores * difficulty).clip(self.floor, self.ceiling)

    def narrowest(self, choices: np.ndarray) -> np.ndarray:
        """Of scores of shape (choices, 2, outputs), each output's pair that gives the narrowest intervals."""
        values = partial(self.values, predicted=self.predicted, difficulty=self.difficulty)
        widths = [self.masses @ (values(upper) - values(lower)) for lower, upper in choices]
        return np.take_along_axis(choices, np.argmin(widths, axis=0)[None, None], axis=0)[0]


def clues_of(outcomes: Outcomes, weighed: Weighed) -> np.ndarray:
    """Shape (queries, clues, outputs): a constant, and the neighbours' spread, size and distance."""
    values = outcomes.numbers[weighed.found[:, :JUDGING_NEIGHBORS]]
    means = values.mean(axis=1)
    spreads = np.abs(values - means[:, None]).mean(axis=1)
    distances = weighed.distances[:, : values.shape[1]].mean(axis=1, keepdims=True)
    return np.stack(np.broadcast_arrays(1, spreads, abs(means), distances), axis=1)


def difficulty_of(clues: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    return (clues * slopes).sum(axis=1)


def fit_errors(
    values: np.ndarray,
    sums: np.ndarray,
    truth: np.ndarray,
    masses: np.ndarray,
    clues: np.ndarray,
    folds: np.ndarray,
) -> Errors:
    """`values` are the training rows', and the rest the held-out rows'. `folds` numbers their folds."""
    lowest, highest = values.min(axis=0), values.max(axis=0)
    predicted = sums.clip(lowest, highest)
    errors = truth - predicted
    if _folds_err_as_one(errors, folds):
        # A few folds say little of which way the next will err, or of what makes a row difficult.
        errors = np.vstack([errors, -errors])
        clues = clues * (np.arange(clues.shape[1]) == 0)[:, None]
        predicted, masses, clues = (np.concatenate([each, each]) for each in (predicted, masses, clues))
    slopes = np.column_stack([_slopes(clues[..., j], abs(errors[:, j]), masses) for j in range(len(lowest))])
    difficulty = difficulty_of(clues, slopes)
    limits = _floor(values), -_floor(-values)
    return Errors(lowest, highest, *limits, slopes, predicted, difficulty, errors / difficulty, masses)


def _folds_err_as_one(errors: np.ndarray, folds: np.ndarray) -> bool:
    """Whether much of the error is common to a fold's rows, as when each is a stretch of time."""
    counts = np.bincount(folds)
    errors = shrunk(abs(errors.T)).T * np.sign(errors)  # so that their squares stay in range
    common = np.array([np.bincount(folds, output) ** 2 @ (1 / counts) for output in errors.T])
    by_chance = len(counts) / len(folds)
    return bool((common > (COMMON_ERROR + COMMON_MARGIN * by_chance) * np.square(errors).sum(axis=0)).any())


def _slopes(clues: np.ndarray, sizes: np.ndarray, masses: np.ndarray) -> np.ndarray:
    typical = max(np.average(sizes, weights=masses), np.finfo(float).tiny)
    units = np.where(clues.any(axis=0), clues.max(axis=0), 1)
    roots = np.sqrt(masses)
    slopes = nnls(clues / units * roots[:, None], sizes / typical * roots)[0]
    slopes[0] = max(slopes[0], LEAST_DIFFICULTY)
    return slopes * typical / units


def _floor(values: np.ndarray) -> np.ndarray:
    """The least value if several rows stop at it, as on a scale of 1 to 5; or else 0 if none is negative."""
    lowest = values.min(axis=0)
    is_limit = (values == lowest).sum(axis=0) >= ROWS_AT_A_LIMIT
    return np.where(is_limit, lowest, np.where(lowest >= 0, 0, -np.inf))
