"""From the smoothers' held-out predictions to their shares in the blend, and the blend's calibration."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from nearkin._learning.blend import candidates, weighted_sums
from nearkin._learning.calibration import Errors, Probabilities, fit_errors, fit_probabilities, sharpening
from nearkin._learning.targets import masses_of
from nearkin._votes.outcomes import LabelOutcomes, Outcomes

# The values in this file are measured by `make bench ARGS=accuracy`.
# Shares lean towards being equal, with the force of this many rows.
EVENNESS = 10.0
# A smoother with a smaller share is not worth its time.
LEAST_SHARE = 0.05
# The held-out rows are scored in this many parts, each with shares chosen from the others.
SCORING_PARTS = 4


class Tested(NamedTuple):
    """For held-out rows: each smoother's sums, the nearest rows' distances, and the clues to their errors."""

    sums: np.ndarray
    distances: np.ndarray
    clues: np.ndarray


class Blended(NamedTuple):
    """Every candidate with its share, their calibration, and the held-out rows' predictions and outcomes."""

    smoothers: np.ndarray
    calibration: Probabilities | Errors
    predicted: np.ndarray
    truth: np.ndarray


def fit_blend(outcomes: Outcomes, held_out: np.ndarray, folds: np.ndarray, tested: Tested) -> Blended:
    """The rows `held_out` were `tested` in these `folds`."""
    # A row's own outcome, in the form of a prediction.
    truth = weighted_sums(outcomes, np.ones((len(held_out), 1)), held_out[:, None])
    masses = masses_of(outcomes, held_out)
    smoothers = candidates(len(outcomes))
    by_smoother = tested.sums.swapaxes(0, 1)
    if isinstance(outcomes, LabelOutcomes):
        # The even blend is what a change of shares is measured from.
        even = tested.sums.mean(axis=1)
        errors = sharpening(outcomes, even, truth, masses, tested.distances).near(even, by_smoother) - truth
    else:
        errors = _value_errors(outcomes.numbers, by_smoother, truth)
    smoothers["share"], shares_by_row = choose_shares(errors, masses, SCORING_PARTS)
    sums = np.einsum("rs,rso->ro", shares_by_row, tested.sums, order="C")
    calibration = (
        fit_probabilities(outcomes, sums, truth, masses, tested.distances)
        if isinstance(outcomes, LabelOutcomes)
        else fit_errors(outcomes.numbers, sums, truth, masses, tested.clues, folds)
    )
    return Blended(smoothers, calibration, calibration.predict(sums, tested.distances), truth)


def _value_errors(values: np.ndarray, sums: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The smoothers' errors once they are clipped, in units that make every output count the same."""
    units = np.abs(values - values.mean(axis=0)).mean(axis=0)
    return (sums.clip(values.min(axis=0), values.max(axis=0)) - truth) / np.where(units > 0, units, 1)


def choose_shares(errors: np.ndarray, masses: np.ndarray, n_parts: int) -> tuple[np.ndarray, np.ndarray]:
    """The smoothers' shares of least squared error, and for each row those chosen without its part.

    `errors` has shape (smoothers, rows, outputs), and `masses` weighs the rows.
    """
    weighted = errors * np.sqrt(masses)[:, None]
    parts = [weighted[:, part::n_parts].reshape(len(errors), -1) for part in range(n_parts)]
    products = np.array([part @ part.T for part in parts])
    others = [_best_shares(np.delete(products, part, 0).sum(axis=0), len(masses)) for part in range(n_parts)]
    return _best_shares(products.sum(axis=0), len(masses)), np.array(others)[np.arange(len(masses)) % n_parts]


def _best_shares(products: np.ndarray, n_rows: int) -> np.ndarray:
    """The s, not negative and summing to 1, that minimises s' products s."""
    squares = products.diagonal()
    if not squares.min() > 0:
        return np.eye(len(products))[squares.argmin()]
    products = (products + np.diag(squares) * EVENNESS / n_rows) / squares.min()
    # Adding (sum(s) - 1) ** 2 in place of the constraint gives a multiple of that s.
    system = np.vstack([np.linalg.cholesky(products).T, np.ones(len(products))])
    shares = nnls(system, np.eye(len(system))[-1])[0]
    shares[shares < LEAST_SHARE * shares.sum()] = 0
    return shares / shares.sum()
