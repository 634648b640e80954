"""Values for a query's unknown cells, from the training rows that its other columns say are most like it.

This is predictive mean matching: a donor is a row for which a linear model of the unknown columns predicts
about what it does for the query.
"""

import numpy as np

from nearkin._input.distinct import number_copies
from nearkin._learning.basis import Kind, fit_basis
from nearkin._runtime.lazy import lazy
from nearkin._search.index import Index

# A query has this many candidates, or this share of the rows if that is fewer. An interval's ends need them
# all.
MOST_DONORS = 64
DONOR_SHARE = 0.2
# For a mean this many will do, evenly spaced by value.
DONORS = 16
# The model has one column for this many rows, and at most this many columns and levels.
ROWS_PER_COLUMN = 8
MOST_COLUMNS = 96
MOST_LEVELS = 128
PENALTY = 0.02


class Donors:
    """`sample` holds training rows in random order, with the columns that matter most first."""

    def __init__(self, sample: np.ndarray, categorical: np.ndarray) -> None:
        self._sample = sample
        self._range = np.array([np.fmin.reduce(sample), np.fmax.reduce(sample)])
        self._linked = slice(min(MOST_COLUMNS, 1 + len(sample) // ROWS_PER_COLUMN))
        self._basis, functions = fit_basis(sample[:, self._linked], categorical[self._linked], MOST_LEVELS)
        self._used = self._basis.kinds != Kind.RAMP
        self._means = functions.mean(axis=0)
        self._centred = self._centre(functions)
        # Any columns' ridge regression on all the others can be read off this one inverse.
        self._precision = np.linalg.inv(self._centred.T @ self._centred + PENALTY * np.eye(self._used.sum()))

    def complete(self, queries: np.ndarray, unknown: np.ndarray, count: int) -> np.ndarray:
        """Shape (queries, count, columns): with a value from each donor in the cells that are `unknown`."""
        centred = self._centre(self._basis.expand(queries[:, self._linked]))
        completed = np.repeat(queries[:, None].astype(np.float64), count, axis=1)
        patterns, firsts = number_copies(unknown)
        alike = np.split(patterns.argsort(kind="stable"), np.bincount(patterns).cumsum()[:-1])
        for rows, first in zip(alike, firsts, strict=True):
            if len(columns := np.flatnonzero(unknown[first])):
                completed[np.ix_(rows, np.arange(count), columns)] = _evenly_spaced(
                    self._donated(centred[rows], columns), count
                )
        return completed

    def expected_gaps(self, queries: np.ndarray) -> np.ndarray:
        """A mask of the cells that rows like these mostly lacked, as flats lack a garden's size."""
        expected = np.zeros(queries.shape, bool)
        columns, slopes, shares = self._gap_model
        expected[:, columns] = (
            self._centre(self._basis.expand(queries[:, self._linked])) @ slopes + shares > 0.5
        )
        return expected

    @lazy
    def _gap_model(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns that had gaps, and each one's slopes on the others' functions and its share of gaps."""
        owners, columns = self._basis.owners[self._used], np.flatnonzero(self._basis.layouts["flagged"])
        slopes = np.zeros((len(owners), len(columns)))
        for place, column in enumerate(columns):
            # A column's last function flags its gaps.
            slopes[owners != column, place] = self._slopes(owners == column)[:, -1]
        return columns, slopes, np.isnan(self._sample[:, columns]).mean(axis=0)

    def _slopes(self, lacking: np.ndarray) -> np.ndarray:
        """Of the functions that are `lacking`, on all the others."""
        precision = self._precision[lacking]
        return -np.linalg.solve(precision[:, lacking], precision[:, ~lacking]).T

    def _centre(self, functions: np.ndarray) -> np.ndarray:
        return (functions - self._means)[:, self._used]

    def _donated(self, centred: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Shape (queries or 1, candidates, columns), for queries that all lack these columns."""
        values = self._sample[:, columns]
        gaps = np.isnan(values).sum(axis=1)
        able = np.flatnonzero(gaps <= np.sort(gaps)[:DONORS].max())  # with any gaps that cannot be avoided
        owners = self._basis.owners[self._used]
        lacking = np.isin(owners, columns)
        if lacking.all() or not lacking.any():
            return values[able][None]
        slopes = self._slopes(lacking)
        theirs, ours = (self._centred[:, ~lacking] @ slopes)[able], centred[:, ~lacking] @ slopes
        count = min(len(able), int(np.clip(DONOR_SHARE * len(able), DONORS, MOST_DONORS)))
        index = Index(theirs.astype(np.float32))
        near = index.search(ours.astype(np.float32), count).indices
        donated = values[able[near]]
        # A number is moved by what the model predicts for the query beyond what it does for the donor.
        numbers = self._basis.kinds[self._used][lacking] == Kind.VALUE
        moved = owners[lacking][numbers]
        low, high = self._range[:, moved]
        shifts = (ours[:, None, numbers] - theirs[:, numbers][near]) * (high - low)
        places = columns.searchsorted(moved)
        donated[..., places] = (donated[..., places] + shifts).clip(low, high)
        return donated


def _evenly_spaced(candidates: np.ndarray, count: int) -> np.ndarray:
    """Of shape (queries, candidates, columns), so many by their value in the first column."""
    picked = (2 * np.arange(count) + 1) * candidates.shape[1] // (2 * count)
    return np.take_along_axis(
        candidates, candidates[..., :1].argsort(axis=1, kind="stable")[:, picked], axis=1
    )
