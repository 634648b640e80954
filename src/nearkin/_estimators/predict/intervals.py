"""Prediction intervals, from the errors on training rows that were held out."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin._holdout.conformal import Conformal, tamed
from nearkin._holdout.splits import Split
from nearkin._input.targets import as_floats
from nearkin._input.types import ArrayInput
from nearkin._votes.outcomes import Outcomes

# More errors than this would move an interval's coverage by under 0.2%.
CALIBRATION_ROWS = 50_000
# An adaptive interval adds this share of the mean error to each spread, as neighbours may agree by chance.
LEAST_DIFFICULTY = 0.25


class HeldOutErrors(NamedTuple):
    """The size of some rows' errors and the spread of their neighbours, with a column for each output."""

    rows: np.ndarray
    sizes: np.ndarray
    spreads: np.ndarray
    drift: np.ndarray | None = None  # on a fold that runs forward in time

    @classmethod
    def joined(cls, parts: "list[HeldOutErrors]") -> "HeldOutErrors":
        """Without the rows that got no prediction, and with the last fold's drift."""
        rows, sizes, spreads = map(np.concatenate, zip(*(each[:3] for each in parts), strict=True))
        answered = ~np.isnan(sizes[:, 0])
        return cls(rows[answered], sizes[answered], spreads[answered], parts[-1].drift)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Which errors set a regressor's intervals and, once an interval has been asked for, those errors.

    Attributes
    ----------
    weights : ndarray or None
        How much each training row's error counts.
    splits : ndarray of shape (splits, 2, bytes), or None
        The training and the held-out rows of each split, as packed masks. None leaves out one row at a time.
    rows : ndarray or None
        Without splits, the rows to leave out, if they have been chosen.
    settings : list
        The values of the regressor's parameters when the errors were measured.
    later_errors : HeldOutErrors or None
        Those on folds that run forward in time.
    """

    weights: np.ndarray | None = None
    splits: np.ndarray | None = None
    rows: np.ndarray | None = None
    settings: list[Any] | None = None
    errors: HeldOutErrors | None = None
    later_errors: HeldOutErrors | None = None

    def by_splits(self, splits: list[Split], n_rows: int) -> Self:
        def packed(rows: np.ndarray) -> np.ndarray:
            mask = np.zeros(n_rows, bool)
            mask[rows] = True
            return np.packbits(mask)

        return type(self)(self.weights, np.array([[packed(train), packed(test)] for train, test in splits]))

    def held_out(
        self, outcomes: Outcomes, keys: np.ndarray
    ) -> Iterator[tuple[np.ndarray | None, np.ndarray]]:
        """The rows to train on, or None for all the others, and the rows whose errors to measure."""
        allow = outcomes.weights.allow
        counted = np.ones(len(outcomes), bool) if allow is None else allow
        if self.splits is None:
            rows = self.rows
            yield None, _at_most(CALIBRATION_ROWS, np.flatnonzero(counted), keys) if rows is None else rows
            return
        total = sum(int(np.count_nonzero(np.unpackbits(test))) for test in self.splits[:, 1])
        for split in self.splits:
            train, test = np.unpackbits(split, axis=1, count=len(outcomes)).view(bool)
            if len(rows := np.flatnonzero(test & counted)):
                yield np.flatnonzero(train), _at_most(1 + CALIBRATION_ROWS * len(rows) // total, rows, keys)


def conformal_of(errors: HeldOutErrors, weights: np.ndarray | None, adaptive: bool) -> Conformal:
    """`weights` are those of all the training rows."""
    masses = np.ones(len(errors.rows)) if weights is None else weights[errors.rows]
    return Conformal(errors.sizes / difficulty_of(errors, weights, errors.spreads, adaptive), masses)


def difficulty_of(
    errors: HeldOutErrors, weights: np.ndarray | None, spreads: np.ndarray, adaptive: bool
) -> np.ndarray:
    """How large an error to expect, given the neighbours' `spreads`. A single neighbour has no spread."""
    if not (adaptive and len(errors.rows)):
        return np.ones(spreads.shape)
    typical = np.average(
        tamed(errors.sizes), axis=0, weights=None if weights is None else weights[errors.rows]
    )
    return np.where(np.isnan(spreads), typical, spreads) + np.where(
        typical > 0, LEAST_DIFFICULTY * typical, 1
    )


def check_coverage(coverage: object) -> None:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9, got {coverage!r}.")


def checked_levels(q: ArrayInput) -> np.ndarray:
    """The levels of quantiles, with the shape that they were given in."""
    levels = as_floats(q, "q")
    if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"q must be a number from 0 to 1, or a list of them, got {q!r}.")
    return levels


def _at_most(count: int, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Evenly spaced in the order of the `row_fingerprints`, so that the order of the rows plays no part."""
    if len(rows) <= count:
        return rows
    return np.sort(rows[keys[rows].argsort()[np.arange(count) * len(rows) // count]])
