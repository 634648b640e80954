"""What an Auto estimator's search found, as the attributes of a CV estimator."""

import numpy as np

from nearkin._estimators.cv.results import Results, records_of
from nearkin._estimators.cv.scores import Scores, exponent_of, negated_squared_errors, score_sums
from nearkin._holdout.running import Run
from nearkin._learning.blend import parameters_of
from nearkin._learning.blending import BlendSearch, width_of
from nearkin._runtime.records import State
from nearkin._votes.outcomes import LabelOutcomes, Outcomes


def attributes_of(search: BlendSearch) -> State:
    """The best candidate has the largest share, and the score is the blend's."""
    (smoothers, calibration), predicted, truth = search.blended
    outcomes = search.model.learnt.outcomes
    exponent = exponent_of(outcomes.numbers)
    over_rows = len(search.runs) == 1
    ends = np.cumsum([len(rows) for rows in search.held_out])
    records = []
    for run, rows, end in zip(search.runs, search.held_out, ends, strict=True):
        sums, distances, log_forecasts, *_ = run.result
        own = slice(end - len(rows), end)
        alone = [calibration.predict(each.copy(), distances, log_forecasts) for each in sums.swapaxes(0, 1)]
        squares = negated_squared_errors(np.stack([*alone, predicted[own]], axis=1), truth[own], exponent)
        scores = _scores(outcomes, squares, rows, over_rows)
        records.append(records_of(Run(scores, run.fit_time, run.score_time)))
    by_candidate, of_blend = np.split(np.concatenate(records, axis=1), [len(smoothers)])
    results = Results(parameters_of(smoothers), by_candidate, over_rows, exponent=exponent)
    attributes = results.attributes(int(smoothers["share"].argmax()))
    attributes["cv_results_"]["share"] = smoothers["share"].copy()
    return attributes | {"best_score_": Results([{}], of_blend, over_rows, exponent=exponent).score(0)}


def _scores(outcomes: Outcomes, squares: np.ndarray, rows: np.ndarray, over_rows: bool) -> Scores:
    """Minus the RMSE, or minus the Brier score, which counts only one class of two."""
    if isinstance(outcomes, LabelOutcomes):
        classes_per_output = width_of(outcomes) / len(outcomes.classes)
        squares = squares * (1 if classes_per_output == 2 else classes_per_output)
    scores = Scores.of_sums(score_sums(squares, outcomes.weights, rows, None, 1, over_rows))
    return scores if isinstance(outcomes, LabelOutcomes) else scores.rooted()
