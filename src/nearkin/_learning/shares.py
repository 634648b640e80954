"""From the smoothers' held-out predictions to their shares in the blend, and the blend's calibration."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from nearkin._learning.blend import smoothers_for
from nearkin._learning.errors import Errors, HeldOut, fit_errors
from nearkin._learning.probabilities import Probabilities, fit_probabilities
from nearkin._learning.space import LearntSpace
from nearkin._learning.tally import Tally
from nearkin._learning.targets import masses_of
from nearkin._learning.training import Arranged, Tested
from nearkin._votes.outcomes import LabelOutcomes

# The values in this file are measured by `make bench ARGS=accuracy`.
# Shares lean towards being equal, with the force of this many rows.
EVENNESS = 10.0
# A smoother with a smaller share is not worth its time.
LEAST_SHARE = 0.05
# The held-out rows are scored in this many parts, each with shares chosen from the others.
SCORING_PARTS = 4


class Blend(NamedTuple):
    """Smoothers with their shares, and what turns their sums into predictions."""

    smoothers: np.ndarray
    calibration: Probabilities | Errors

    def in_use(self) -> "Blend":
        return self._replace(smoothers=self.smoothers[self.smoothers["share"] > 0])


class Blended(NamedTuple):
    """A blend of every candidate, and the held-out rows' predictions and outcomes."""

    blend: Blend
    predicted: np.ndarray
    truth: np.ndarray


def fit_blend(
    table: Arranged,
    space: LearntSpace,
    tame: np.ndarray | None,
    held_out: np.ndarray,
    tested: Tested,
    folds: np.ndarray | None,
) -> Blended:
    """The rows `held_out` were `tested`.

    `space` is that of all the rows, and the rest is as in `fit_errors`.
    """
    outcomes, masses = table.outcomes, masses_of(table.outcomes, held_out)
    # A row's own outcome, in the form of a prediction.
    truth = Tally(outcomes.take(held_out)).sums(
        np.ones((len(held_out), 1)), np.arange(len(held_out))[:, None]
    )
    smoothers, evidence = smoothers_for(len(outcomes)), (tested.distances, tested.log_forecasts)
    calibration: Probabilities | Errors
    if isinstance(outcomes, LabelOutcomes):
        # The even blend is what a change of shares is measured from.
        even = tested.sums.mean(axis=1)
        calibration = fit_probabilities(outcomes, even, *evidence, truth, masses)
        errors = (
            calibration.near(even, calibration.predict(even, *evidence), tested.sums.swapaxes(0, 1)) - truth
        )
        smoothers["share"], by_row = choose_shares(errors, masses, SCORING_PARTS)
        sums = _blended(by_row, tested.sums)
        calibration = fit_probabilities(outcomes, sums, *evidence, truth, masses)
    else:
        assert tame is not None and tested.wild is not None and tested.clues is not None
        errors = _value_errors(outcomes.numbers.clip(*tame), tested.sums - tested.wild, truth.clip(*tame))
        smoothers["share"], by_row = choose_shares(errors, masses, SCORING_PARTS)
        sums, functions = _blended(by_row, tested.sums), space.functions(table.matrix[held_out])
        rows = HeldOut(truth, masses, functions, sums, _blended(by_row, tested.wild), tested.clues)
        calibration = fit_errors(outcomes.numbers, tame, space.basis, rows, folds)
    return Blended(Blend(smoothers, calibration), calibration.predict(sums, *evidence), truth)


def _blended(shares_by_row: np.ndarray, by_smoother: np.ndarray) -> np.ndarray:
    return np.einsum("rs,rso->ro", shares_by_row, by_smoother, order="C")


def _value_errors(values: np.ndarray, sums: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The smoothers' errors once they are clipped, in units that make every output count the same."""
    units = np.abs(values - values.mean(axis=0)).mean(axis=0)
    clipped = sums.swapaxes(0, 1).clip(values.min(axis=0), values.max(axis=0))
    return (clipped - truth) / np.where(units > 0, units, 1)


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
