"""Learning a space from training rows, and asking it about other rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin._holdout.splits import Matrix
from nearkin._learning.batches import in_batches
from nearkin._learning.blend import PlacedRows, smoothers_for
from nearkin._learning.derived import many_levels
from nearkin._learning.descent import rows_to_learn_from, schedule_for
from nearkin._learning.errors import clues_of
from nearkin._learning.space import LearntSpace, Placed, fit_space
from nearkin._learning.tally import Tally
from nearkin._learning.targets import masses_of, targets_of
from nearkin._runtime.lazy import lazy
from nearkin._runtime.progress import Progress
from nearkin._search.index import Index
from nearkin._votes.outcomes import LabelOutcomes, Outcomes
from nearkin._votes.row_weights import RowWeights

# The columns' shares of the distance are measured on this many rows.
MEASURED_ROWS = 500
# Every smoother's weights are held for this many rows at a time.
TESTED_AT_ONCE = 2048
# For the progress bar: learning a space, and placing the rows in it.
STEPS_OF_A_FIT = 2


class Arranged(NamedTuple):
    """Training rows and columns in `content_order`, with masks of the categories and the dates among them.

    `groups` numbers rows that must not teach each other.
    """

    matrix: Matrix
    categorical: np.ndarray
    dates: np.ndarray
    outcomes: Outcomes
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Arranged":
        """With the classes' weights too, which `Outcomes.take` leaves for an estimator to apply again."""
        masses = self.outcomes.weights.masses
        weights = RowWeights.of(None if masses is None else masses[rows])
        outcomes = replace(self.outcomes.take(rows), weights=weights)
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(matrix=self.matrix[rows], outcomes=outcomes, groups=groups)


class Tested(NamedTuple):
    """For held-out rows: the sums, of shape (rows, smoothers, width), and the distance to the nearest row.

    Labels may have `log_forecasts`. Values have the `wild` outcomes' part in the sums, and `clues` to the
    errors.
    """

    sums: np.ndarray
    distances: np.ndarray
    log_forecasts: np.ndarray | None = None
    wild: np.ndarray | None = None
    clues: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: "list[Tested]") -> "Tested":
        """A field is kept if every part has it."""
        fields = zip(*parts, strict=True)
        return cls._make(
            None if any(each is None for each in field) else np.concatenate(field) for field in fields
        )


@dataclass(frozen=True, eq=False)
class Learnt:
    """A space, and the training rows' points in it, with their forecasts and their outcomes."""

    space: LearntSpace
    index: Index
    forecasts: np.ndarray
    outcomes: Outcomes

    @lazy
    def tally(self) -> Tally:
        return Tally(self.outcomes, Placed(self.index.rows(), self.forecasts))

    @lazy
    def neighbors(self) -> PlacedRows:
        return PlacedRows(self.index, self.forecasts, self.tally.masses)

    def log_forecasts(self, forecasts: np.ndarray) -> np.ndarray | None:
        """The log of the chance that the trend gives each class, if it has a logistic model of them."""
        if (present := self._forecast_classes) is None:
            return None
        chances = np.zeros((len(forecasts), len(present)))
        chances[:, present] = np.hstack([1 - forecasts, forecasts]) if forecasts.shape[1] == 1 else forecasts
        return np.log(chances + 1 / len(self.outcomes))

    @lazy
    def _forecast_classes(self) -> np.ndarray | None:
        """A mask of the classes that have rows, if the forecasts are of just those."""
        outcomes = self.outcomes
        if not (
            isinstance(outcomes, LabelOutcomes)
            and len(outcomes.classes) == 1
            and self.space.forecaster.logistic
        ):
            return None
        present = np.bincount(outcomes.codes[0], minlength=len(outcomes.classes[0])) > 0
        return present if present.sum() == max(2, self.forecasts.shape[1]) else None

    def wild_sums(self, weights: np.ndarray, found: np.ndarray, tame: np.ndarray) -> np.ndarray:
        """What the neighbours' values add to a sum by lying outside the `tame` range."""
        near = self.tally.values[found[:, : weights.shape[-1]]]
        return np.einsum("...qk,qko->q...o", weights, near - near.clip(*tame))

    def test(self, matrix: Matrix, tame: np.ndarray | None) -> Tested:
        """Try every smoother on these rows. Values have a `tame` range."""
        return in_batches(partial(self._test, tame), matrix, TESTED_AT_ONCE, Tested.joined)

    def _test(self, tame: np.ndarray | None, matrix: Matrix) -> Tested:
        placed = self.space.place(matrix)
        distances, found, weights = weighed = self.neighbors.weigh(
            smoothers_for(len(self.outcomes)), placed, False
        )
        tested = Tested(
            np.stack([self.tally.sums(each, found) for each in weights], axis=1), distances[:, :1].copy()
        )
        if tame is None:
            return tested._replace(log_forecasts=self.log_forecasts(placed.forecasts))
        return tested._replace(
            wild=self.wild_sums(weights, found, tame), clues=clues_of(self.outcomes.numbers, tame, weighed)
        )

    def column_shares(self, matrix: Matrix) -> np.ndarray:
        """Each column's mean share of the squared distance between two of these rows."""
        functions = self.space.functions(matrix[:MEASURED_ROWS])
        totals = self.space.shares(np.diff(functions, axis=0)).sum(axis=0, keepdims=True)
        shares = self.space.credit(totals, matrix.shape[1])[0]
        return shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))


def learn(table: Arranged, rounds_spared: int, n_jobs: int, progress: Progress) -> Learnt:
    """From the first rows of a long table, with a descent that is `rounds_spared` shorter than usual."""
    n_rows, n_sampled = len(table.outcomes), rows_to_learn_from(table.matrix)
    # A sample would have too few rows of each level.
    count = n_rows if n_sampled < n_rows and many_levels(table.matrix, table.categorical) else n_sampled
    sample, rows, schedule = slice(count), np.arange(count), schedule_for(n_rows)
    space, placed = fit_space(
        table.matrix[sample],
        table.categorical,
        table.dates,
        targets_of(table.outcomes, rows),
        masses_of(table.outcomes, rows),
        None if table.groups is None else table.groups[sample],
        n_sampled,
        schedule._replace(rounds=schedule.rounds - rounds_spared),
        n_jobs,
    )
    progress.advance(1)
    if count < n_rows:
        placed = Placed.joined([placed, space.place(table.matrix[count:])])
    progress.advance(1)
    return Learnt(space, Index(placed.points, n_jobs=n_jobs), placed.forecasts, table.outcomes)
