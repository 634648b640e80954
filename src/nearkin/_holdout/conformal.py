"""Prediction intervals and quantiles, from the errors on rows that were held out.

All regressors use these.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin._core.votes.voting import TIE_TOLERANCE
from nearkin._warnings import CalibrationWarning, warn

# With fewer held-out rows than this beyond each bound, the two sides are calibrated together.
ROWS_IN_A_TAIL = 2
# A quantile of a mixture is found by halving its bracket this many times.
HALVINGS = 30
# A wild value lies over one width outside the range that is left without this share at each end.
TRIMMED = 0.01


class Expected(NamedTuple):
    """What a regressor expects of some queries, in shape (queries, donors, outputs).

    A query with unknown cells is an even mixture of the rows that its donors complete. Any other is its own
    one donor.

    Attributes
    ----------
    predicted, difficulty
        The prediction, and the size of error to expect.
    shifts
        In shape (2, queries, outputs): how far down and up the truth may have gone beyond the training range.
    """

    predicted: np.ndarray
    difficulty: np.ndarray
    shifts: np.ndarray


class Limits(NamedTuple):
    """What no value is expected to pass, and the held-out rows' answers, on which widths are compared."""

    floor: np.ndarray
    ceiling: np.ndarray
    predicted: np.ndarray
    difficulty: np.ndarray

    def values(self, scores: np.ndarray) -> np.ndarray:
        return (self.predicted + scores * self.difficulty).clip(self.floor, self.ceiling)


@dataclass(frozen=True, eq=False)
class Conformal:
    """The held-out rows' `scores`, of shape (rows, outputs), and their weights.

    A score is an error over its difficulty.
    With `limits`, errors above and below are counted apart. Without, only their sizes count.
    """

    scores: np.ndarray
    masses: np.ndarray
    limits: Limits | None = None

    def interval(self, expected: Expected, coverage: float) -> np.ndarray:
        """The low and the high bounds, in shape (2, queries, outputs)."""
        scores = self._bounds(coverage)
        if expected.predicted.shape[1] == 1 or np.isinf(scores).all():
            bounds = expected.predicted[:, 0] + scores[:, None] * expected.difficulty[:, 0]
        else:
            bounds = self._of_mixtures(expected, np.array([1 - coverage, 1 + coverage]) / 2)
        return self._within_limits(bounds + expected.shifts)

    def quantiles(self, expected: Expected, levels: np.ndarray) -> np.ndarray:
        """In shape (levels, queries, outputs)."""
        if expected.predicted.shape[1] == 1:
            scores = np.quantile(self.scores, levels, axis=0, weights=self.masses, method="inverted_cdf")
            values = expected.predicted[:, 0] + scores[:, None] * expected.difficulty[:, 0]
        else:
            values = self._of_mixtures(expected, levels)
        down, up = expected.shifts  # the truth is taken to lie evenly between them
        return self._within_limits(values + down + levels[:, None, None] * (up - down))

    def deviation(self, expected: Expected) -> np.ndarray:
        """The root mean squared error to expect, in shape (queries, outputs)."""
        predicted, difficulty, shifts = expected
        own = difficulty * np.sqrt(np.average(self.scores**2, axis=0, weights=self.masses))
        between = predicted - predicted.mean(axis=1, keepdims=True)
        within_range = np.hypot.reduce(np.hypot(own, between), axis=1) / np.sqrt(predicted.shape[1])
        return np.hypot(within_range, abs(shifts).max(axis=0) / np.sqrt(3))

    def _within_limits(self, values: np.ndarray) -> np.ndarray:
        return values if self.limits is None else values.clip(self.limits.floor, self.limits.ceiling)

    def _bounds(self, coverage: float) -> np.ndarray:
        """The least and the greatest score within the interval, in shape (2, outputs)."""
        scores, masses, limits = self.scores, self.masses, self.limits
        if limits is None or masses.sum() ** 2 / (masses @ masses) * (1 - coverage) / 2 < ROWS_IN_A_TAIL:
            return np.outer([-1, 1], conformal_quantile(abs(scores), coverage, masses))
        outward = np.hstack([-scores, scores])
        below, above = np.split(conformal_quantile(outward, (1 + coverage) / 2, masses), 2)
        only_below, only_above = np.split(conformal_quantile(outward, coverage, masses), 2)
        # It may be narrower to start every interval at a limit, as with counts that are often 0.
        endless = np.full(len(below), np.inf)
        choices = np.array([[-below, above], [-endless, only_above], [-only_below, endless]])
        widths = [masses @ (limits.values(upper) - limits.values(lower)) for lower, upper in choices]
        return np.take_along_axis(choices, np.argmin(widths, axis=0)[None, None], axis=0)[0]

    def _of_mixtures(self, expected: Expected, levels: np.ndarray) -> np.ndarray:
        scores, masses = self.scores, self.masses
        if self.limits is None:
            scores, masses = np.vstack([scores, -scores]), np.tile(masses, 2)
        predicted, difficulty, _ = expected
        outputs = enumerate(scores.T)
        return np.dstack(
            [
                _mixture_quantiles(predicted[..., j], difficulty[..., j], own, masses, levels)
                for j, own in outputs
            ]
        )


def _mixture_quantiles(
    predicted: np.ndarray, difficulty: np.ndarray, scores: np.ndarray, masses: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """For one output, in shape (levels, queries).

    Each lies between the least and the greatest of its donors'.
    """
    order = scores.argsort()
    scores, below = scores[order], np.append(0, masses[order].cumsum() / masses.sum())
    own = predicted + scores[below[1:-1].searchsorted(levels), None, None] * difficulty
    low, high = own.min(axis=2), own.max(axis=2)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        with np.errstate(over="ignore"):
            reached = below[scores.searchsorted((middle[..., None] - predicted) / difficulty, "right")]
        enough = reached.mean(axis=2) >= levels[:, None]
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return high


def conformal_quantile(scores: np.ndarray, coverage: float, weights: np.ndarray) -> np.ndarray:
    """For each column, the score that a new row stays within with probability `coverage`.

    The new row counts as one more, of typical weight, whose score may be the largest. With too few rows the
    result is therefore infinite, and there is a warning.
    """
    total = weights.sum()
    needed = coverage * (total + np.square(weights).sum() / total) * (1 - TIE_TOLERANCE) if total else np.inf
    if needed > total:
        warn(
            f"{len(scores)} rows are too few for a coverage of {coverage}, so the interval is infinite. "
            "Lower `coverage`, or fit more rows.",
            CalibrationWarning,
        )
        return np.full(scores.shape[1], np.inf)
    order = scores.argsort(axis=0)
    ranks = (weights[order].cumsum(axis=0)[:-1] < needed).sum(axis=0)
    columns = np.arange(scores.shape[1])
    return scores[order[ranks, columns], columns]


def tame_range(values: np.ndarray) -> np.ndarray:
    """For each column, its trimmed range, with as much again on each side. A value beyond is *wild*."""
    ordered, trimmed = np.sort(values, axis=0), int(np.ceil(TRIMMED * len(values)))
    low, high = ordered[min(trimmed, len(values) - 1)], ordered[max(-1 - trimmed, -len(values))]
    width = np.where(high > low, high - low, np.inf)
    return np.array([low - width, high + width])


def tamed(values: np.ndarray) -> np.ndarray:
    """With wild values brought in, so that no single one can decide a mean or a fit."""
    return values.clip(*tame_range(values))
