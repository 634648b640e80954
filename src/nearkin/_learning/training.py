"""Learning a `Model`: a space in each fold, a blend and its calibration from the folds, and a last space."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin._learning.blend import candidates, choose_shares, weigh, weighted_sums
from nearkin._learning.calibration import clues_of, fit_errors, fit_probabilities
from nearkin._learning.descent import Effort, effort_for, rows_to_learn_from
from nearkin._learning.model import Model, arranged
from nearkin._learning.order import content_order
from nearkin._learning.space import Space, fit_space
from nearkin._learning.targets import counted_rows, facts_of, masses_of, targets_of
from nearkin._runtime.progress import Progress
from nearkin._search.index import Index
from nearkin._votes.outcomes import LabelOutcomes, Outcomes, ValueOutcomes
from nearkin._votes.row_weights import RowWeights

# All folds together predict this many rows at most, or rows times classes.
MOST_HELD_OUT = 8000
MOST_HELD_OUT_VALUES = 1 << 20
# For labels, a fold's descent is this many rounds shorter. Intervals need folds that are like the last fit.
ROUNDS_SPARED = 2
# The held-out rows are scored in this many parts, each with shares chosen from the others.
SCORING_PARTS = 4
# Importances are measured on this many rows.
IMPORTANCE_ROWS = 500

Split = tuple[np.ndarray, np.ndarray]


class Table(NamedTuple):
    """Training rows and columns in `content_order`."""

    matrix: Any
    categorical: np.ndarray
    outcomes: Outcomes
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Table":
        groups = None if self.groups is None else self.groups[rows]
        return Table(self.matrix[rows], self.categorical, _taken(self.outcomes, rows), groups)


def learn(
    matrix: Any,
    category_columns: Sequence[int],
    outcomes: Outcomes,
    split: Callable[[np.ndarray], Sequence[Split]],
    groups: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> Model:
    """Learn from an array or CSR matrix of numbers, category codes and NaN. Rows of weight 0 play no part.

    `split(places)` gives pairs of rows to train on and to hold out, given each row's place in a shuffle that
    does not depend on their order, or -1. `groups` numbers the rows that must not teach about each other.
    """
    counted = counted_rows(outcomes)
    order, columns = content_order(matrix[counted], facts_of(outcomes, counted))
    rows = counted[order]
    whole = Table(arranged(matrix, columns), np.isin(columns, category_columns), outcomes, groups).take(rows)
    places = np.full(len(outcomes), -1)
    places[rows] = np.arange(len(rows))
    splits = _placed(split(places), places, _width(outcomes))

    with Progress(len(splits) + 1, "fits") as progress:
        folds = []
        for train, test in splits:
            folds.append(_held_out(whole.take(train), whole.matrix[test], n_jobs))
            progress.advance(1)
        space, index = _indexed(whole, effort_for(len(rows)), n_jobs)

    held_out = np.concatenate([test for _, test in splits])
    sums = np.concatenate([sums for sums, _ in folds], axis=1)
    # A row's own outcome, in the form of a prediction.
    truth = weighted_sums(whole.outcomes, np.ones((len(held_out), 1)), held_out[:, None])
    masses = masses_of(whole.outcomes, held_out)
    smoothers = candidates(len(rows))
    smoothers["share"], by_row = choose_shares(
        _comparable(whole.outcomes, sums, truth), masses, SCORING_PARTS
    )
    blended = np.einsum("rs,sro->ro", by_row, sums)
    calibration: Any
    if isinstance(whole.outcomes, LabelOutcomes):
        calibration = fit_probabilities(whole.outcomes, blended, truth, masses)
    else:
        assert isinstance(whole.outcomes, ValueOutcomes)
        calibration = fit_errors(
            whole.outcomes, blended, truth, masses, np.vstack([clues for _, clues in folds])
        )
    squares = np.square(calibration(whole.outcomes, blended) - truth).sum(axis=1)
    return Model(
        rows,
        columns,
        space,
        index,
        whole.outcomes,
        smoothers[smoothers["share"] > 0],
        calibration,
        float(np.average(squares, weights=masses)) / outcomes.numbers.shape[1],
        _importances(space, whole.matrix[:IMPORTANCE_ROWS])[columns.argsort()],
    )


def _taken(outcomes: Outcomes, rows: np.ndarray) -> Outcomes:
    """With the classes' weights too, which `take` leaves for an estimator to apply again."""
    masses = outcomes.weights.masses
    return replace(outcomes.take(rows), weights=RowWeights.of(None if masses is None else masses[rows]))


def _width(outcomes: Outcomes) -> int:
    """The numbers in one row's prediction."""
    return (
        sum(map(len, outcomes.classes)) if isinstance(outcomes, LabelOutcomes) else outcomes.numbers.shape[1]
    )


def _placed(splits: Sequence[Split], places: np.ndarray, width: int) -> list[Split]:
    """The splits by the rows' places, in order, so that the first rows of each side are a sample of it."""
    placed = [[np.sort(side[side >= 0]) for side in (places[train], places[test])] for train, test in splits]
    placed = [sides for sides in placed if all(map(len, sides))]
    if not placed:
        raise ValueError("No split of `cv` has rows of weight above zero on both sides.")
    most = 1 + min(MOST_HELD_OUT, MOST_HELD_OUT_VALUES // width) // len(placed)
    return [(train, test[:most]) for train, test in placed]


def _indexed(table: Table, effort: Effort, n_jobs: int | None) -> tuple[Space, Index]:
    n_rows = table.matrix.shape[0]
    count = rows_to_learn_from(table.matrix)
    sample, rows = slice(count), np.arange(count)
    space, points = fit_space(
        table.matrix[sample],
        table.categorical,
        targets_of(table.outcomes, rows),
        masses_of(table.outcomes, rows),
        None if table.groups is None else table.groups[sample],
        effort,
        n_jobs,
    )
    if count < n_rows:
        points = np.vstack([points, space.points(table.matrix[count:])])
    return space, Index(points, n_jobs=n_jobs)


def _held_out(train: Table, test: Any, n_jobs: int | None) -> tuple[np.ndarray, Any]:
    """Each smoother's sums for the `test` rows and, if the outcomes are values, their clues."""
    outcomes = train.outcomes
    effort = effort_for(len(outcomes))
    if isinstance(outcomes, LabelOutcomes):
        effort = effort._replace(rounds=effort.rounds - ROUNDS_SPARED)
    space, index = _indexed(train, effort, n_jobs)
    weighed = weigh(index, outcomes.weights.masses, candidates(len(index)), space.points(test), False)
    sums = np.stack([weighted_sums(outcomes, weights, weighed.found) for weights in weighed.weights])
    return sums, clues_of(outcomes, weighed) if isinstance(outcomes, ValueOutcomes) else None


def _comparable(outcomes: Outcomes, sums: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The smoothers' errors once they are clipped, in units that make every output count the same."""
    if isinstance(outcomes, LabelOutcomes):
        return sums.clip(0, 1) - truth
    values = outcomes.numbers
    units = np.abs(values - values.mean(axis=0)).mean(axis=0)
    return (sums.clip(values.min(axis=0), values.max(axis=0)) - truth) / np.where(units > 0, units, 1)


def _importances(space: Space, sample: Any) -> np.ndarray:
    functions = space.functions(sample)
    parts = space.parts(functions - functions.mean(axis=0)).sum(axis=0, keepdims=True)
    shares = space.shares(parts, sample.shape[1])[0]
    return shares if shares.any() else np.full(len(shares), 1 / len(shares))
