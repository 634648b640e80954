"""Columns that say what a date, or a category of many levels, means for the outcome.

Both are learnt from what an additive model of the other columns leaves over.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nearkin._holdout.splits import Matrix
from nearkin._learning.basis import Kind, fit_basis
from nearkin._learning.targets import of_first, shows_signal
from nearkin._learning.trend import fit_trend

# The values in this file are measured by `make bench ARGS=accuracy`.
# A category in which more levels than this repeat has an effect for each, in place of indicators.
MANY_LEVELS = 64
# With several targets, the effects have this many coordinates.
EFFECT_RANK = 3
# The effects and the rest of the model are fitted in turn, this many times.
SWEEPS = 4
# A training row gets the effects that the other parts of the rows give, since a query has no say in its own.
PARTS = 8
SECONDS_IN_A_DAY = 86_400
# Each cycle's length in days, and the number of bins in which it is tested.
CYCLES = {1: 24, 7: 7, 365.2425: 12}


class LevelEffects(NamedTuple):
    """`table` has a line for each code, from -2 for a missing level: its effects, and its log count."""

    column: int
    table: np.ndarray

    def apply(self, matrix: np.ndarray) -> np.ndarray:
        return self.table.take(_lines(matrix[:, self.column]), axis=0, mode="clip")


class Cycle(NamedTuple):
    """A date's phase in a cycle of `seconds`, and the point on a circle, which joins the cycle's ends."""

    column: int
    seconds: float
    by_day: bool  # the training dates all had one time of day, so a query's own says nothing

    def apply(self, matrix: np.ndarray) -> np.ndarray:
        times = matrix[:, self.column]
        phases = (times - times % SECONDS_IN_A_DAY if self.by_day else times) % self.seconds / self.seconds
        return np.column_stack([phases, np.sin(2 * np.pi * phases), np.cos(2 * np.pi * phases)])


class Derived(NamedTuple):
    """The new columns follow the table's own. `sources` holds the column that each comes from."""

    effects: list[LevelEffects]
    cycles: list[Cycle]
    sources: np.ndarray

    def apply(self, matrix: np.ndarray) -> np.ndarray:
        effects = [each.apply(matrix) for each in self.effects]
        return np.hstack([matrix, *effects, *(each.apply(matrix) for each in self.cycles)])

    def credit(self, shares: np.ndarray) -> np.ndarray:
        """Shares of all the columns as shares of the table's."""
        n_own = shares.shape[1] - len(self.sources)
        return shares[:, :n_own] + shares[:, n_own:] @ (self.sources[:, None] == np.arange(n_own))


def many_levels(matrix: Matrix, categorical: np.ndarray) -> dict[int, np.ndarray]:
    """For each category that gets effects, the rows' lines in its table."""
    lines = {j: _lines(matrix[:, j]) for j in np.flatnonzero(categorical).tolist()}
    return {j: each for j, each in lines.items() if np.count_nonzero(np.bincount(each) > 1) > MANY_LEVELS}


def fit_derived(
    matrix: np.ndarray,
    categorical: np.ndarray,
    dates: np.ndarray,
    targets: np.ndarray,
    masses: np.ndarray,
    groups: np.ndarray | None,
    n_sampled: int,
) -> tuple[Derived | None, np.ndarray]:
    """For rows in random order: what to derive, if anything, and the rows with it.

    In those rows a category that has effects is blank. The additive model is fitted to the first `n_sampled`.
    """
    lines = many_levels(matrix, categorical)
    if not lines and not dates.any():
        return None, matrix
    own = matrix.astype(np.float64)
    own[:, list(lines)] = np.nan
    residuals, fits = _backfit(own, categorical, dates, lines, targets, masses, n_sampled)
    parts = (np.arange(len(own)) if groups is None else groups) % PARTS
    learnt = {j: _effects(j, lines[j], residuals + fit, masses, parts) for j, fit in fits.items()}
    cycles = [
        cycle
        for j in np.flatnonzero(dates).tolist()
        for days, bins in CYCLES.items()
        if _recurs(
            cycle := Cycle(j, days * SECONDS_IN_A_DAY, _are_days(own[:, j])), bins, own, residuals, masses
        )
    ]
    new = [(j, columns) for j, (_, columns) in learnt.items()] + [
        (each.column, each.apply(own)) for each in cycles
    ]
    if not new:
        return None, matrix
    sources = np.concatenate([[j] * columns.shape[1] for j, columns in new])
    derived = Derived([effects for effects, _ in learnt.values()], cycles, sources)
    return derived, np.hstack([own, *(columns for _, columns in new)])


def _are_days(times: np.ndarray) -> bool:
    clock = times % SECONDS_IN_A_DAY
    return bool(np.fmin.reduce(clock) == np.fmax.reduce(clock))


def _lines(codes: np.ndarray) -> np.ndarray:
    return (np.fmax(codes, -2) + 2).astype(np.intp)


def _backfit(
    matrix: np.ndarray,
    categorical: np.ndarray,
    dates: np.ndarray,
    lines: dict[int, np.ndarray],
    targets: np.ndarray,
    masses: np.ndarray,
    n_sampled: int,
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The residuals of an additive model, and the part of each category of many levels in its fit."""
    basis, functions = fit_basis(matrix[:n_sampled], categorical)
    # These would take the seasons for a trend.
    functions[:, dates[basis.owners] & (basis.kinds == Kind.RAMP)] = 0
    sampled_targets, sampled_masses = of_first(n_sampled, targets, masses)
    trend = fit_trend(basis, functions, sampled_targets, sampled_masses) if len(basis.kinds) else None
    fits = {j: np.zeros_like(targets) for j in lines}
    for _ in range(SWEEPS if lines else 1):
        residuals = targets - sum(fits.values())
        if trend is not None:
            slopes, intercepts = trend.refitted(functions, residuals[:n_sampled], sampled_masses)
            for start in range(0, len(matrix), n_sampled):
                rows = slice(start, start + n_sampled)
                residuals[rows] -= (basis.expand(matrix[rows]) if start else functions) @ slopes + intercepts
        for j, its_lines in lines.items():
            residuals += fits[j]
            fits[j] = Totals.of(its_lines, residuals, masses).effects()[its_lines]
            residuals -= fits[j]
    return residuals, fits


class Totals(NamedTuple):
    """Each level's weight and sum of residuals. Its effect is shrunk as if `penalty` more rows had none."""

    weights: np.ndarray
    sums: np.ndarray
    penalty: float

    @classmethod
    def of(cls, lines: np.ndarray, residuals: np.ndarray, masses: np.ndarray, size: int = 0) -> "Totals":
        """The penalty is the variance within levels over that between them, which pairs of rows show."""
        members = csr_array(
            (masses, (lines, np.arange(len(lines)))), (max(size, lines.max() + 1), len(lines))
        )
        weights, sums = members.sum(axis=1), members @ residuals
        squares = np.square(residuals).sum(axis=1)
        # Each level counts by its rows, and not by its pairs, or the largest would decide.
        per_row = 1 / np.where(weights > 0, weights, np.inf)
        pairs = per_row @ (weights**2 - members @ masses)
        between = per_row @ (np.square(sums).sum(axis=1) - members @ (masses * squares)) / max(pairs, 1)
        total, least = masses @ squares / len(masses), np.finfo(np.float32).eps
        return cls(weights, sums, float(max(total - between, least) / max(between, least)))

    def effects(self) -> np.ndarray:
        return self.sums / (self.weights + self.penalty)[:, None]


def _from_other_parts(
    lines: np.ndarray, residuals: np.ndarray, masses: np.ndarray, parts: np.ndarray, whole: Totals
) -> Totals:
    """For each row, the totals of its level without the row's part."""
    cells = lines * PARTS + parts
    own = Totals.of(cells, residuals, masses)
    return Totals(
        whole.weights[lines] - own.weights[cells], whole.sums[lines] - own.sums[cells], whole.penalty
    )


def _effects(
    column: int, lines: np.ndarray, residuals: np.ndarray, masses: np.ndarray, parts: np.ndarray
) -> tuple[LevelEffects, np.ndarray]:
    """The effects for queries, and the training rows' columns."""
    whole = Totals.of(lines, residuals, masses, lines.max() + 2)  # a last line for codes that are new
    effects = whole.effects()
    directions = np.linalg.eigh(effects.T * whole.weights @ effects)[1][:, -EFFECT_RANK:]

    def columns(totals: Totals) -> np.ndarray:
        return np.column_stack([totals.effects() @ directions, np.log1p(totals.weights)])

    return LevelEffects(column, columns(whole)), columns(
        _from_other_parts(lines, residuals, masses, parts, whole)
    )


def _recurs(cycle: Cycle, bins: int, matrix: np.ndarray, residuals: np.ndarray, masses: np.ndarray) -> bool:
    """Whether some turns of the cycle predict the residuals of the others."""
    dated = ~np.isnan(matrix[:, cycle.column])
    turns, rest = np.divmod(matrix[dated, cycle.column], cycle.seconds)
    lines, residuals, masses = (rest * bins // cycle.seconds).astype(np.intp), residuals[dated], masses[dated]
    if len(np.unique(lines)) < 2:
        return False
    whole = Totals.of(lines, residuals, masses)
    others = _from_other_parts(lines, residuals, masses, turns.astype(np.intp) % PARTS, whole)
    return shows_signal(others.effects(), residuals, masses)
