"""Prediction intervals, from the errors on training rows that were held out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin._core.votes.voting import TIE_TOLERANCE
from nearkin._holdout.splits import Split
from nearkin._input.targets import as_floats
from nearkin._votes.outcomes import Outcomes
from nearkin._warnings import CalibrationWarning, warn

# More errors than this would move an interval's coverage by under 0.2%.
CALIBRATION_ROWS = 50_000
# An adaptive interval adds this share of the mean error to each spread, as neighbours may agree by chance.
LEAST_DIFFICULTY = 0.25


class HeldOutErrors(NamedTuple):
    """The size of some rows' errors and the spread of their neighbours, with a column for each output."""

    rows: np.ndarray
    sizes: np.ndarray
    spreads: np.ndarray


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
        The values of the regressor's parameters when `errors` were measured.
    """

    weights: np.ndarray | None = None
    splits: np.ndarray | None = None
    rows: np.ndarray | None = None
    settings: list[Any] | None = None
    errors: HeldOutErrors | None = None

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

    def measured(self, settings: list[Any], parts: Iterable[HeldOutErrors]) -> Self:
        """With these errors, but for those of rows that got no prediction."""
        errors = HeldOutErrors(*map(np.concatenate, zip(*parts, strict=True)))
        answered = ~np.isnan(errors.sizes[:, 0])
        return replace(self, settings=settings, errors=HeldOutErrors(*(each[answered] for each in errors)))

    def half_widths(self, coverage: float, spreads: np.ndarray | None) -> np.ndarray:
        """One for each output or, given the queries' `spreads`, one for each query and output."""
        assert self.errors is not None
        rows, sizes, own_spreads = self.errors
        weights = None if self.weights is None else self.weights[rows]
        if spreads is None or not len(rows):
            return conformal_quantile(sizes, coverage, weights)
        typical = np.average(sizes, axis=0, weights=weights)
        ratio = conformal_quantile(sizes / _difficulty(own_spreads, typical), coverage, weights)
        return ratio * _difficulty(spreads, typical)

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"errors": None if self.errors is None else self.errors._asdict()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        errors = HeldOutErrors(**state["errors"]) if state.get("errors") else None
        return replace(cls(**state), errors=errors)


def check_coverage(coverage: Any) -> None:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9, got {coverage!r}.")


def checked_levels(q: Any) -> np.ndarray:
    """The levels of quantiles, with the shape that they were given in."""
    levels = as_floats(q, "q")
    if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"q must be a number from 0 to 1, or a list of them, got {q!r}.")
    return levels


def conformal_quantile(scores: np.ndarray, coverage: float, weights: np.ndarray | None = None) -> np.ndarray:
    """For each column, the score that a new row stays within with probability `coverage`.

    The new row counts as one more, of typical weight, whose score may be the largest. With too few rows the
    result is therefore infinite, and there is a warning.
    """
    weights = np.ones(len(scores)) if weights is None else weights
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


def _at_most(count: int, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Evenly spaced in the order of the `row_keys`, so that the order of the rows plays no part."""
    if len(rows) <= count:
        return rows
    return np.sort(rows[keys[rows].argsort()[np.arange(count) * len(rows) // count]])


def _difficulty(spreads: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """How large an error to expect. A single neighbour has no spread."""
    return np.where(np.isnan(spreads), typical, spreads) + np.where(
        typical > 0, LEAST_DIFFICULTY * typical, 1
    )
