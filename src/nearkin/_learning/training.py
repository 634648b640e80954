"""Learning a `Model`: a space in each fold, a blend and its calibration from the folds, and a last space."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from nearkin._learning.blend import candidates, choose_shares, weigh, weighted_sums
from nearkin._learning.calibration import Errors, Probabilities, clues_of, fit_errors, fit_probabilities
from nearkin._learning.descent import Schedule, rows_to_learn_from, schedule_for
from nearkin._learning.model import Model, arranged
from nearkin._learning.space import LearntSpace, fit_space
from nearkin._learning.targets import in_content_order, masses_of, targets_of
from nearkin._runtime.progress import Progress
from nearkin._runtime.threads import in_chunks, thread_count
from nearkin._search.index import Index
from nearkin._votes.outcomes import LabelOutcomes, Outcomes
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
# For the progress bar: learning a space, and placing the rows in it.
STEPS_OF_A_FIT = 2

Split = tuple[np.ndarray, np.ndarray]


class Arranged(NamedTuple):
    """Training rows and columns in `content_order`."""

    matrix: Any
    categorical: np.ndarray
    outcomes: Outcomes
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Arranged":
        groups = None if self.groups is None else self.groups[rows]
        return Arranged(self.matrix[rows], self.categorical, _taken(self.outcomes, rows), groups)


class Tested(NamedTuple):
    """For held-out rows: each smoother's sums, the nearest rows' distances, and the clues to their errors."""

    sums: np.ndarray
    distances: np.ndarray
    clues: np.ndarray


def learn_and_test(
    matrix: Any,
    category_columns: Sequence[int],
    outcomes: Outcomes,
    split: Callable[[np.ndarray], Sequence[Split]],
    groups: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> tuple[Model, np.ndarray, np.ndarray]:
    """A model, the rows that were held out on the way, and the predictions that they got.

    `matrix` is an array or CSR, of numbers, category codes and NaN. Rows of weight 0 play no part.
    `split(places)` gives pairs of rows to train on and to hold out, given each row's place in a shuffle that
    does not depend on their order, or -1. `groups` numbers the rows that must not teach about each other.
    """
    rows, columns = in_content_order(matrix, outcomes, n_jobs)
    whole = Arranged(arranged(matrix, columns), np.isin(columns, category_columns), outcomes, groups).take(
        rows
    )
    places = np.full(len(outcomes), -1)
    places[rows] = np.arange(len(rows))
    splits = _placed(split(places), places, _width(outcomes))
    held_out = np.concatenate([test for _, test in splits])
    folds = np.arange(len(splits)).repeat([len(test) for _, test in splits])
    with _linear_algebra().limit(limits=1):  # its threads only slow down matrices this small
        space, index, tested = _fit_all(whole, splits, n_jobs)
        smoothers, calibration, predicted, loss = _blended(whole.outcomes, held_out, folds, tested)
        importances = _importances(space, whole.matrix[:IMPORTANCE_ROWS])[columns.argsort()]
    model = Model(rows, columns, space, index, whole.outcomes, smoothers, calibration, loss, importances)
    return model, rows[held_out], predicted


@cache
def _linear_algebra() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _fit_all(whole: Arranged, splits: list[Split], n_jobs: int | None) -> tuple[LearntSpace, Index, Tested]:
    """Fit all the rows and each fold, side by side."""
    threads, count = thread_count(n_jobs), len(splits) + 1
    threads_each = max(1, threads // count)

    def fit(number: int, _: int) -> Any:
        with Progress.hidden():
            if number == 0:
                return _indexed(whole, schedule_for(len(whole.outcomes)), threads_each, progress)
            train, test = splits[number - 1]
            return _tested(whole.take(train), whole.matrix[test], threads_each, progress)

    with Progress(STEPS_OF_A_FIT * count, "steps") as progress:
        (space, index), *folds = in_chunks(fit, count, 1, threads)
    index.n_jobs = n_jobs
    return space, index, Tested(*map(np.concatenate, zip(*folds, strict=True)))


def _blended(
    outcomes: Outcomes, held_out: np.ndarray, folds: np.ndarray, tested: Tested
) -> tuple[np.ndarray, Probabilities | Errors, np.ndarray, float]:
    """The smoothers that get a share, their calibration, and the held-out rows' predictions and loss."""
    # A row's own outcome, in the form of a prediction.
    truth = weighted_sums(outcomes, np.ones((len(held_out), 1)), held_out[:, None])
    masses = masses_of(outcomes, held_out)
    smoothers = candidates(len(outcomes))
    errors = _comparable(outcomes, tested.sums.swapaxes(0, 1), truth)
    smoothers["share"], shares_by_row = choose_shares(errors, masses, SCORING_PARTS)
    sums = np.einsum("rs,rso->ro", shares_by_row, tested.sums, order="C")
    calibration = (
        fit_probabilities(outcomes, sums, truth, masses, tested.distances)
        if isinstance(outcomes, LabelOutcomes)
        else fit_errors(outcomes.numbers, sums, truth, masses, tested.clues, folds)
    )
    predicted = calibration.predict(sums, tested.distances)
    loss = np.average(np.square(predicted - truth).sum(axis=1), weights=masses) / outcomes.numbers.shape[1]
    return smoothers[smoothers["share"] > 0], calibration, predicted, float(loss)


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


def _indexed(
    table: Arranged, schedule: Schedule, n_jobs: int, progress: Progress
) -> tuple[LearntSpace, Index]:
    n_rows = table.matrix.shape[0]
    count = rows_to_learn_from(table.matrix)
    sample, rows = slice(count), np.arange(count)
    space, points = fit_space(
        table.matrix[sample],
        table.categorical,
        targets_of(table.outcomes, rows),
        masses_of(table.outcomes, rows),
        None if table.groups is None else table.groups[sample],
        schedule,
        n_jobs,
    )
    progress.advance(1)
    if count < n_rows:
        points = np.vstack([points, space.points(table.matrix[count:])])
    progress.advance(1)
    return space, Index(points, n_jobs=n_jobs)


def _tested(train: Arranged, test: Any, n_jobs: int, progress: Progress) -> Tested:
    outcomes = train.outcomes
    schedule = schedule_for(len(outcomes))
    if isinstance(outcomes, LabelOutcomes):
        schedule = schedule._replace(rounds=schedule.rounds - ROUNDS_SPARED)
    space, index = _indexed(train, schedule, n_jobs, progress)
    weighed = weigh(index, outcomes.weights.masses, candidates(len(index)), space.points(test), False)
    sums = np.stack([weighted_sums(outcomes, weights, weighed.found) for weights in weighed.weights], axis=1)
    return Tested(sums, weighed.distances[:, :2].copy(), clues_of(outcomes, weighed))


def _comparable(outcomes: Outcomes, sums: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The smoothers' errors once they are clipped, in units that make every output count the same."""
    if isinstance(outcomes, LabelOutcomes):
        return sums.clip(0, 1) - truth
    values = outcomes.numbers
    units = np.abs(values - values.mean(axis=0)).mean(axis=0)
    return (sums.clip(values.min(axis=0), values.max(axis=0)) - truth) / np.where(units > 0, units, 1)


def _importances(space: LearntSpace, sample: Any) -> np.ndarray:
    functions = space.functions(sample)
    totals = space.shares(np.diff(functions, axis=0)).sum(axis=0, keepdims=True)
    shares = space.credit(totals, sample.shape[1])[0]
    return shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))
