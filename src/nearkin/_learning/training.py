"""Learning a space from training rows, and trying the smoothers in it on other rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin._learning.blend import PlacedRows, candidates, weighted_sums
from nearkin._learning.calibration import clues_of
from nearkin._learning.descent import rows_to_learn_from, schedule_for
from nearkin._learning.shares import Tested
from nearkin._learning.space import LearntSpace, Placed, fit_space
from nearkin._learning.targets import masses_of, targets_of
from nearkin._runtime.progress import Progress
from nearkin._search.index import Index
from nearkin._votes.outcomes import Outcomes
from nearkin._votes.row_weights import RowWeights

# Importances are measured on this many rows.
IMPORTANCE_ROWS = 500
# For the progress bar: learning a space, and placing the rows in it.
STEPS_OF_A_FIT = 2


class Arranged(NamedTuple):
    """Training rows and columns in `content_order`. `groups` numbers rows that must not teach each other."""

    matrix: Any
    categorical: np.ndarray
    outcomes: Outcomes
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Arranged":
        """With the classes' weights too, which `Outcomes.take` leaves for an estimator to apply again."""
        masses = self.outcomes.weights.masses
        weights = RowWeights.of(None if masses is None else masses[rows])
        outcomes = replace(self.outcomes.take(rows), weights=weights)
        groups = None if self.groups is None else self.groups[rows]
        return Arranged(self.matrix[rows], self.categorical, outcomes, groups)


class Learnt(NamedTuple):
    """A space, and the rows that it was learnt from."""

    space: LearntSpace
    neighbors: PlacedRows
    outcomes: Outcomes

    def test(self, matrix: Any) -> Tested:
        """Try every smoother on these rows."""
        outcomes = self.outcomes
        weighed = self.neighbors.weigh(candidates(len(outcomes)), self.space.place(matrix), False)
        sums = np.stack([weighted_sums(outcomes, each, weighed.found) for each in weighed.weights], axis=1)
        return Tested(sums, weighed.distances[:, :2].copy(), clues_of(outcomes, weighed))

    def importances(self, matrix: Any) -> np.ndarray:
        """Each column's mean share of the squared distance between two of these rows."""
        functions = self.space.functions(matrix[:IMPORTANCE_ROWS])
        totals = self.space.shares(np.diff(functions, axis=0)).sum(axis=0, keepdims=True)
        shares = self.space.credit(totals, matrix.shape[1])[0]
        return shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))


def learn(table: Arranged, rounds_spared: int, n_jobs: int, progress: Progress) -> Learnt:
    """From the first rows of a long table, with a descent that is `rounds_spared` shorter than usual."""
    n_rows, count = len(table.outcomes), rows_to_learn_from(table.matrix)
    sample, rows, schedule = slice(count), np.arange(count), schedule_for(n_rows)
    space, placed = fit_space(
        table.matrix[sample],
        table.categorical,
        targets_of(table.outcomes, rows),
        masses_of(table.outcomes, rows),
        None if table.groups is None else table.groups[sample],
        schedule._replace(rounds=schedule.rounds - rounds_spared),
        n_jobs,
    )
    progress.advance(1)
    if count < n_rows:
        placed = Placed.joined([placed, space.place(table.matrix[count:])])
    progress.advance(1)
    neighbors = PlacedRows(
        Index(placed.points, n_jobs=n_jobs), placed.forecasts, table.outcomes.weights.masses
    )
    return Learnt(space, neighbors, table.outcomes)
