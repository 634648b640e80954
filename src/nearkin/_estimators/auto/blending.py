"""The search that learns a space in each fold, and gives every candidate a share in place of choosing one."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from nearkin._estimators.cv.results import Results, records_of
from nearkin._estimators.cv.running import Run, run_folds, side_by_side
from nearkin._estimators.cv.scores import Scores, exponent_of, negated_squared_errors, score_sums
from nearkin._holdout.splits import Split
from nearkin._learning.blend import parameters_of
from nearkin._learning.model import Model, arranged
from nearkin._learning.shares import Blended, Tested, fit_blend
from nearkin._learning.targets import in_content_order
from nearkin._learning.training import STEPS_OF_A_FIT, Arranged, Learnt, learn
from nearkin._runtime.progress import Progress
from nearkin._runtime.threads import thread_count
from nearkin._votes.outcomes import LabelOutcomes, Outcomes

# All folds together predict this many rows at most, or rows times classes.
MOST_HELD_OUT = 8000
MOST_HELD_OUT_VALUES = 1 << 20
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

    def attributes(self) -> dict[str, Any]:
        """Those of a CV estimator. The best candidate has the largest share, and the score is the blend's."""
        smoothers, calibration, predicted, truth = self.blended
        outcomes = self.model.outcomes
        exponent = exponent_of(outcomes.numbers)
        over_rows = len(self.runs) == 1
        ends = np.cumsum([len(rows) for rows in self.held_out])
        records = []
        for run, rows, end in zip(self.runs, self.held_out, ends, strict=True):
            sums, distances, _ = run.result
            own = slice(end - len(rows), end)
            alone = [calibration.predict(each.copy(), distances) for each in sums.swapaxes(0, 1)]
            squares = negated_squared_errors(np.stack([*alone, predicted[own]], axis=1), truth[own], exponent)
            scores = _scores(outcomes, squares, rows, over_rows)
            records.append(records_of(Run(scores, run.fit_time, run.score_time)))
        by_candidate, of_blend = np.split(np.concatenate(records, axis=1), [len(smoothers)])
        results = Results(parameters_of(smoothers), by_candidate, over_rows, exponent=exponent)
        attributes = results.attributes(int(smoothers["share"].argmax()))
        attributes["cv_results_"]["share"] = smoothers["share"].copy()
        return attributes | {"best_score_": Results([{}], of_blend, over_rows, exponent=exponent).score(0)}


def search_blend(
    matrix: Any,
    category_columns: Sequence[int],
    outcomes: Outcomes,
    split: Callable[[np.ndarray], Sequence[Split]],
    groups: np.ndarray | None = None,
    *,
    for_intervals: bool = False,
    n_jobs: int | None = None,
) -> BlendSearch:
    """Choose the shares and the calibration on held-out rows, and learn a last space from all the rows.

    `matrix` is an array or CSR, of numbers, category codes and NaN. Rows of weight 0 play no part.
    `split(places)` gives pairs of rows to train on and to hold out, given each row's place in a shuffle that
    does not depend on their order, or -1. `groups` numbers the rows that must not teach about each other.
    """
    rows, columns = in_content_order(matrix, outcomes, n_jobs)
    whole = Arranged(arranged(matrix, columns), np.isin(columns, category_columns), outcomes, groups)
    whole = whole.take(rows)
    places = np.full(len(outcomes), -1)
    places[rows] = np.arange(len(rows))
    splits = _placed(split(places), places, _width(outcomes))
    held_out = [test for _, test in splits]
    folds = np.arange(len(splits)).repeat([len(test) for test in held_out])
    with _linear_algebra().limit(limits=1):  # its threads only slow down matrices this small
        learnt, runs = _learn_and_test(
            whole, splits, 0 if for_intervals else ROUNDS_SPARED, thread_count(n_jobs)
        )
        tested = Tested(*map(np.concatenate, zip(*(run.result for run in runs), strict=True)))
        blended = fit_blend(whole.outcomes, np.concatenate(held_out), folds, tested)
        importances = learnt.importances(whole.matrix)[columns.argsort()]
    index, forecasts, _ = learnt.neighbors
    index.n_jobs = n_jobs
    smoothers = blended.smoothers[blended.smoothers["share"] > 0]
    model = Model(
        rows,
        columns,
        learnt.space,
        index,
        forecasts,
        whole.outcomes,
        smoothers,
        blended.calibration,
        importances,
    )
    return BlendSearch(model, blended, held_out, runs)


@cache
def _linear_algebra() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _learn_and_test(
    whole: Arranged, splits: list[Split], spared: int, threads: int
) -> tuple[Learnt, list[Run[Tested]]]:
    """What all the rows teach, and each split's test after a descent that is `spared` rounds shorter."""
    n_fits = len(splits) + 1
    threads_each = max(1, threads // n_fits)

    def fit(train: np.ndarray, test: np.ndarray) -> Callable[[], Tested]:
        learnt = learn(whole.take(train), spared, threads_each, progress)
        learnt.neighbors.points.n_jobs = max(1, threads // len(splits))
        return partial(learnt.test, whole.matrix[test])

    with Progress(STEPS_OF_A_FIT * n_fits, "steps") as progress:
        from_all_rows = cache(partial(learn, whole, 0, threads_each, progress))
        jobs = [partial(fit, train, test) for train, test in splits]
        runs = run_folds(jobs, partial(side_by_side, threads=threads), whole.matrix, threads, from_all_rows)
    return from_all_rows(), runs


def _scores(outcomes: Outcomes, squares: np.ndarray, rows: np.ndarray, over_rows: bool) -> Scores:
    """Minus the RMSE, or minus the Brier score, which counts only one class of two."""
    if isinstance(outcomes, LabelOutcomes):
        classes_per_output = _width(outcomes) / len(outcomes.classes)
        squares = squares * (1 if classes_per_output == 2 else classes_per_output)
    scores = Scores.of_sums(score_sums(squares, outcomes.weights, rows, None, 1, over_rows))
    return scores if isinstance(outcomes, LabelOutcomes) else scores.rooted()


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
