"""Functions of single columns, from which the trend and the coordinates of the learnt space are built.

A column of numbers has
- its *warp*, which rises from 0 to 1 half with the value and half with its rank, so that outliers stay near;
- the value itself, from 0 to 1 and held within the training range;
- *ramps*, which each rise from 0 to 1 over an equal part of the warp.
With only two values the warp says it all. A category has an indicator for each level that is common enough.
A column with missing values also has a flag for them.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nearkin._core.learning.expand import expand

LAYOUT = np.dtype(
    [(name, np.int64) for name in ("first", "size", "flagged", "categorical", "first_knot", "n_knots")]
)
# The warp is linear between these quantiles, which crowd towards the ends as values thin out there.
KNOTS = (1 - np.cos(np.linspace(0, np.pi, 49))) / 2
# Ramps grow with the cube root of the rows. All numbers' functions together grow with the square root.
RAMPS_PER_ROOT = 0.8
FUNCTIONS_PER_ROOT = 7.0
FUNCTION_LIMITS = (240, 640)
# The commonest levels get indicators: one for this many rows, within these limits.
ROWS_PER_LEVEL = 4
FEWEST_LEVELS, MOST_LEVELS = 64, 1024
# In a category with up to this many levels, each level is also a coordinate with a weight of its own.
FEW_LEVELS = 6


class Kind(IntEnum):
    """What a function is."""

    WARP = 0
    VALUE = 1
    RAMP = 2
    FLAG = 3  # one of two values, of a few levels, or missing
    LEVEL = 4  # one of many


class Basis(NamedTuple):
    """`layouts` says where each column's functions and knots are. A category's knots are its codes."""

    layouts: np.ndarray
    knots: np.ndarray
    heights: np.ndarray  # of the warp, at each knot
    fills: np.ndarray  # each function's mean, which stands in for a missing value
    kinds: np.ndarray

    @property
    def owners(self) -> np.ndarray:
        """The column of each function."""
        return np.arange(len(self.layouts)).repeat(self.layouts["size"] + self.layouts["flagged"])

    def expand(self, matrix: np.ndarray) -> np.ndarray:
        return expand(np.asarray(matrix, np.float64), self.layouts, self.knots, self.heights, self.fills)


def fit_basis(
    matrix: np.ndarray, categorical: np.ndarray, most_levels: int = MOST_LEVELS
) -> tuple[Basis, np.ndarray]:
    """The basis for these rows, and the rows expanded in it."""
    n_rows = len(matrix)
    ordered = np.array(matrix.T, np.float64, order="C")
    ordered.sort()
    present = n_rows - np.isnan(ordered).sum(axis=1)
    columns = [column[:count] for column, count in zip(ordered, present, strict=True)]
    levels = _common_levels(
        {j: columns[j] for j in np.flatnonzero(categorical).tolist()},
        int(np.clip(n_rows // ROWS_PER_LEVEL, FEWEST_LEVELS, most_levels)),
    )
    room = np.clip(FUNCTIONS_PER_ROOT * n_rows**0.5, *FUNCTION_LIMITS) / max(1, len(columns) - len(levels))
    ramps = int(min(RAMPS_PER_ROOT * n_rows ** (1 / 3), room - 2))

    layouts = []
    knots: list[float] = []
    heights: list[float] = []
    kinds: list[Kind] = []
    for j, column in enumerate(columns):
        if categorical[j]:
            its_knots = its_heights = levels[j]
            its_kinds = [Kind.FLAG if len(levels[j]) <= FEW_LEVELS else Kind.LEVEL] * len(levels[j])
        else:
            its_knots, its_heights = _warp(column)
            its_kinds = _number_kinds(len(its_knots), ramps)
        flagged = 0 < len(column) < n_rows - 1
        layouts.append((len(kinds), len(its_kinds), flagged, categorical[j], len(knots), len(its_knots)))
        knots += its_knots.tolist()
        heights += its_heights.tolist()
        kinds += its_kinds + [Kind.FLAG] * int(flagged)
    basis = Basis(
        np.array(layouts, LAYOUT),
        np.array(knots),
        np.array(heights),
        np.zeros(len(kinds)),
        np.array(kinds, int),
    )
    functions = basis.expand(matrix)
    basis = basis._replace(fills=functions.sum(axis=0) / present[basis.owners])
    return basis, functions if present.min() == n_rows else basis.expand(matrix)


def _number_kinds(n_knots: int, ramps: int) -> list[Kind]:
    if n_knots <= 2:
        return [Kind.FLAG] * (n_knots == 2)
    return [Kind.WARP, Kind.VALUE] + [Kind.RAMP] * (min(ramps, n_knots - 1) if ramps > 1 else 0)


def _warp(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The knots and heights for sorted numbers; none if they are all the same."""
    if not len(ordered) or ordered[0] == ordered[-1]:
        return ordered[:0], ordered[:0]
    knots = ordered[(KNOTS * (len(ordered) - 1) + 0.5).astype(np.intp)]
    knots = knots[np.concatenate([[True], knots[1:] > knots[:-1]])]
    ranks = ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")
    return knots, (
        (ranks - ranks[0]) / (ranks[-1] - ranks[0]) + (knots - knots[0]) / (knots[-1] - knots[0])
    ) / 2


def _common_levels(columns: dict[int, np.ndarray], room: int) -> dict[int, np.ndarray]:
    """The codes that get an indicator. A level seen once, as an identifier's are, can teach nothing."""
    counted = {j: _runs(column) for j, column in columns.items()}
    counts = np.sort(np.concatenate([[], *(counts for _, counts in counted.values() if len(counts) > 2)]))
    least = max(2, counts[-room]) if len(counts) > room else 2
    return {
        # Of two levels the rarer is enough.
        j: codes[counts >= least][:room] if len(codes) > 2 else codes[counts.argsort(kind="stable")[:-1]]
        for j, (codes, counts) in counted.items()
    }


def _runs(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] > ordered[:-1], [True]]))
    return (ordered[starts[:-1]], starts[1:] - starts[:-1]) if len(ordered) else (ordered, ordered)
