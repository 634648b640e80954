"""The search that learns a space in each fold, and gives every candidate a share in place of choosing one."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from nearkin._holdout.conformal import tame_range
from nearkin._holdout.forward import drift_of, forward_folds
from nearkin._holdout.running import Run, run_folds, side_by_side
from nearkin._holdout.splits import Matrix, Split
from nearkin._learning.model import Later, Model, arranged
from nearkin._learning.shares import Blended, fit_blend
from nearkin._learning.targets import in_content_order, masses_of
from nearkin._learning.training import STEPS_OF_A_FIT, Arranged, Learnt, Tested, learn
from nearkin._runtime.blas import one_blas_thread
from nearkin._runtime.progress import Progress
from nearkin._runtime.threads import thread_count
from nearkin._votes.outcomes import LabelOutcomes, Outcomes

# All folds together predict this many rows at most, unless more are needed, and this many rows times classes.
MOST_HELD_OUT = 8000
MOST_HELD_OUT_VALUES = 1 << 20
# Those that run forward in time predict this many.
MOST_LATER = 3000
# From this many rows on, every other one of those is enough.
FEWER_FOLDS_FROM = 2000
# A fold's descent is this many rounds shorter, unless intervals need it to be like the last fit.
ROUNDS_SPARED = 2


class BlendSearch(NamedTuple):
    """A model, and how it came about. Each run tested the rows of a split, by their places in the model."""

    model: Model
    blended: Blended
    held_out: list[np.ndarray]
    runs: list[Run[Tested]]

    @property
    def held_out_rows(self) -> np.ndarray:
        """The training rows that `blended` has predictions for."""
        return self.model.rows[np.concatenate(self.held_out)]


def search_blend(
    matrix: Matrix,
    category_columns: Sequence[int],
    outcomes: Outcomes,
    split: Callable[[np.ndarray], Sequence[Split]],
    groups: np.ndarray | None = None,
    *,
    date_columns: Sequence[int] = (),
    shuffled: bool = True,
    needed: int = 0,
    for_intervals: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
) -> BlendSearch:
    """Choose the shares and the calibration on held-out rows, and learn a last space from all the rows.

    Parameters
    ----------
    matrix
        An array or CSR, of numbers, category codes, dates in seconds and NaN. Rows of weight 0 play no part.
    split
        Gives pairs of rows to train on and to hold out. It takes each row's place in a shuffle that does not
        depend on their order, or -1.
    groups
        Numbers the rows that must not teach about each other.
    shuffled
        Whether the rows that `split` holds out are a random sample.
    needed
        So many of them are predicted, if there are so many, even if that is more than usual.
    """
    rows, columns = in_content_order(matrix, outcomes, n_jobs, seed)
    kinds = np.isin(columns, category_columns), np.isin(columns, date_columns)
    whole = Arranged(arranged(matrix, columns), *kinds, outcomes, groups).take(rows)
    places = np.full(len(outcomes), -1)
    places[rows] = np.arange(len(rows))
    most = min(max(MOST_HELD_OUT, needed), MOST_HELD_OUT_VALUES // width_of(outcomes))
    splits = _placed(split(places), places, most)
    forward = (
        forward_folds(matrix, date_columns, matrix[:, date_columns], outcomes.numbers, rows, groups)
        if date_columns
        else None
    )
    later_splits = []
    if forward is not None:
        chosen = forward.splits[:: -2 if len(rows) >= FEWER_FOLDS_FROM else -1][::-1]
        later_splits = _placed(chosen, places, min(most, MOST_LATER))
    tame = None if isinstance(outcomes, LabelOutcomes) else tame_range(whole.outcomes.numbers)
    spared = [0 if for_intervals else ROUNDS_SPARED] * len(splits) + [ROUNDS_SPARED] * len(later_splits)

    def blend_of(splits: list[Split], runs: list[Run[Tested]], shuffled: bool) -> Blended:
        held_out = [test for _, test in splits]
        folds = None if shuffled else np.arange(len(splits)).repeat([*map(len, held_out)])
        tested = Tested.joined([run.result for run in runs])
        return fit_blend(whole, learnt.space, tame, np.concatenate(held_out), tested, folds)

    with one_blas_thread():  # its threads only slow down matrices this small
        learnt, runs = _learn_and_test(whole, splits + later_splits, spared, tame, thread_count(n_jobs))
        runs, later_runs = runs[: len(splits)], runs[len(splits) :]
        blended = blend_of(splits, runs, shuffled)
        later = None
        if forward is not None:
            blend, predicted, truth = blend_of(later_splits, later_runs, False)
            last, drift = later_splits[-1], None
            if tame is not None:
                times, errors = matrix[rows, forward.timeline.column], (truth - predicted)[-len(last[1]) :]
                drift = drift_of(times, last, errors, masses_of(whole.outcomes, last[1]))
            later = Later(forward.timeline, blend.in_use(), drift)
        shares = np.zeros(matrix.shape[1])
        shares[columns] = learnt.column_shares(whole.matrix)
    learnt.index.n_jobs = n_jobs
    model = Model(rows, columns, learnt, blended.blend.in_use(), shares, later)
    return BlendSearch(model, blended, [test for _, test in splits], runs)


def _learn_and_test(
    whole: Arranged, splits: list[Split], spared: list[int], tame: np.ndarray | None, threads: int
) -> tuple[Learnt, list[Run[Tested]]]:
    """What all the rows teach, and each split's test after a descent that is its `spared` rounds shorter."""
    n_fits = len(splits) + 1
    threads_each = max(1, threads // n_fits)

    def fit(split: Split, spared: int) -> Callable[[], Tested]:
        learnt = learn(whole.take(split[0]), spared, threads_each, progress)
        learnt.index.n_jobs = max(1, threads // len(splits))
        return partial(learnt.test, whole.matrix[split[1]], tame)

    with Progress(STEPS_OF_A_FIT * n_fits, "steps") as progress:
        from_all_rows = cache(partial(learn, whole, 0, threads_each, progress))
        jobs = [partial(fit, *each) for each in zip(splits, spared, strict=True)]
        runs = run_folds(jobs, partial(side_by_side, threads=threads), whole.matrix, threads, from_all_rows)
    return from_all_rows(), runs


def width_of(outcomes: Outcomes) -> int:
    """The numbers in one row's prediction."""
    return (
        sum(map(len, outcomes.classes)) if isinstance(outcomes, LabelOutcomes) else outcomes.numbers.shape[1]
    )


def _placed(splits: Sequence[Split], places: np.ndarray, most_held_out: int) -> list[Split]:
    """The splits by the rows' places, in order, so that the first rows of each side are a sample of it."""
    placed = [[np.sort(side[side >= 0]) for side in (places[train], places[test])] for train, test in splits]
    placed = [sides for sides in placed if all(map(len, sides))]
    if not placed:
        raise ValueError("No split of `cv` has rows of weight above zero on both sides.")
    return [(train, test[: 1 + most_held_out // len(placed)]) for train, test in placed]
