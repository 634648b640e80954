"""What the predictions lose without each column: with it, and with its values taken from donors."""

from dataclasses import replace

import numpy as np

from nearkin._learning.donors import DONORS
from nearkin._learning.errors import Errors
from nearkin._learning.model import Model
from nearkin._learning.novelty import Novelty
from nearkin._learning.tally import Tally
from nearkin._learning.targets import masses_of
from nearkin._votes.outcomes import ValueOutcomes

# So many columns are measured, those with the largest shares of the distance, on so many cells in all,
MOST_COLUMNS = 64
CELLS = 16_000
# but on at most this many rows, or rows times classes.
MOST_ROWS = 2000
MOST_VALUES = 1 << 18


def importances(model: Model, matrix: np.ndarray | None, novelty: Novelty, width: int) -> np.ndarray:
    """For each column of the training `matrix`, its share of the rise in squared error. They sum to 1.

    A column that is not measured, as in a sparse or very wide table, keeps its share of the distance.
    """
    shares = model.column_shares.copy()
    measured = novelty.columns[shares[novelty.columns] > 0][:MOST_COLUMNS]
    if matrix is None or len(measured) < 2:
        return shares
    own = np.arange(min(len(model.rows), MOST_ROWS, CELLS // len(measured), max(1, MOST_VALUES // width)))
    rows, outcomes = matrix[model.rows[own]].astype(np.float64), model.learnt.outcomes
    calibration, masses, units = model.blend.calibration, masses_of(outcomes, own), 1.0
    if isinstance(outcomes, ValueOutcomes) and isinstance(calibration, Errors):
        outcomes = replace(outcomes, values=outcomes.values.clip(*calibration.tame))
        units = np.abs(outcomes.values - outcomes.values.mean(axis=0)).mean(axis=0) + np.finfo(float).tiny
    tally = Tally(outcomes)
    truth = tally.sums(np.ones((len(own), 1)), own[:, None])

    def errors(queries: np.ndarray) -> np.ndarray:
        return (model.predict_left_out(queries, own, tally) - truth) / units

    usual, rises = np.square(errors(rows)), np.zeros(len(measured))
    # The product of the errors under two random donors is, on average, the squared error of their mixture.
    drawn = DONORS * own + np.random.default_rng(0).integers(DONORS, size=(2, len(own)))
    for place, column in enumerate(measured):
        completed = novelty.completed(
            rows, np.broadcast_to(np.arange(rows.shape[1]) == column, rows.shape), DONORS
        )
        rises[place] = masses @ (errors(completed[drawn[0]]) * errors(completed[drawn[1]]) - usual).sum(
            axis=1
        )
    if (rises > 0).any():
        shares[measured] = shares[measured].sum() * rises.clip(0) / rises.clip(0).sum()
    return shares
