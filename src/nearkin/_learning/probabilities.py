"""From the classes' shares of a vote to probabilities, calibrated on held-out rows by their log loss."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from nearkin._core.learning.smoothers import calibrated
from nearkin._votes.outcomes import LabelOutcomes

# The values in this file are measured by `make bench ARGS=accuracy`.
# Remoteness levels off at these multiples of the typical distance to the nearest row.
REMOTENESS_LIMITS = (0.25, 8.0)
# The power, the log of the prior's share, and the trust: where each starts and leans, how hard, and its
# limits.
START = np.array([1.0, np.log(0.02), 0.0])
PRECISION = np.array([2.0, 0.5, 4.0])
BOUNDS = [(0.05, 4.0), (-12.0, 3.0), (0.0, 1.5)]
# The precision of the priors on each class's offset and slope.
FACTOR_PRECISION = 20.0
STEPS = 20
# Far beyond the training range the rates get this share, and half of that at this distance.
RATES_SHARE = 0.4
HALFWAY = 2.0


class Probabilities(NamedTuple):
    """A class's odds are ``(votes + prior) ** power * forecast ** trust * exp(offset + slope * remoteness)``.

    The prior, a share of the class's rate, speaks for a class too rare to be among the neighbours. A power
    above 1 sharpens a vote, which takes in rows from across the boundary. The forecast is the trend's.
    A scattered class loses votes to a dense one, the more so the farther the nearest row is: remoteness is
    the log of that distance over `typical`. Last, a `floor` of one row's worth of the rates leaves no class
    impossible.
    """

    ends: np.ndarray  # of each output's classes
    power: float
    offsets: np.ndarray
    slopes: np.ndarray
    floor: np.ndarray
    typical: float
    prior: np.ndarray
    trust: float

    def predict(
        self, sums: np.ndarray, distances: np.ndarray, log_forecasts: np.ndarray | None
    ) -> np.ndarray:
        return calibrated(sums, distances, log_forecasts, *self, *REMOTENESS_LIMITS)

    def softened(self, predicted: np.ndarray, beyond: np.ndarray, n_rows: int) -> np.ndarray:
        """Drawn towards the rates among the `n_rows`, for queries that lie this far beyond their range."""
        shares = RATES_SHARE * (1 - HALFWAY / (HALFWAY + beyond[:, None]))
        return predicted + shares * (self.floor * n_rows - predicted)

    def near(self, centre: np.ndarray, predicted: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The probabilities for a stack of `sums`, to first order about those `predicted` for `centre`.

        Shares that suit the raw votes do not suit sharpened ones: they shun a wide smoother for being unsure.
        """
        rises = (sums - centre) * (
            self.power * predicted / (np.maximum(centre, 0) + self.prior) * (centre > 0)
        )
        return rises + predicted * (1 - _totals(rises, self.ends))


def rates_of(outcomes: LabelOutcomes) -> np.ndarray:
    """Each class's share of the weight, with the outputs side by side."""
    by_output = zip(outcomes.numbers.T, outcomes.classes, strict=True)
    totals = [np.bincount(codes, outcomes.weights.masses, len(classes)) for codes, classes in by_output]
    return np.concatenate([total / total.sum() for total in totals])


def fit_probabilities(
    outcomes: LabelOutcomes,
    sums: np.ndarray,
    distances: np.ndarray,
    log_forecasts: np.ndarray | None,
    truth: np.ndarray,
    masses: np.ndarray,
) -> Probabilities:
    """All but `outcomes` are held-out rows'. Without `log_forecasts` there is no trust."""
    rates, n_classes = np.maximum(rates_of(outcomes), np.finfo(np.float32).tiny), sums.shape[1]
    ends = np.cumsum([len(classes) for classes in outcomes.classes], dtype=np.int64)
    typical = float(distances[:, 0].mean()) or np.inf
    remoteness = np.log(REMOTENESS_LIMITS[0] + np.minimum(distances[:, :1] / typical, REMOTENESS_LIMITS[1]))
    # Over the rates, so that where the power and the trust are 0 the rates remain.
    lifts = np.maximum(sums, 0) / rates
    forecasts = np.zeros(1) if log_forecasts is None else log_forecasts - np.log(rates)
    start = np.append(START, np.zeros(2 * n_classes))
    precision = np.append(PRECISION, np.full(2 * n_classes, FACTOR_PRECISION))
    # In these units the loss curves about evenly.
    events = masses.sum() * rates * (1 - rates)
    units = 1 / np.sqrt(
        precision + np.concatenate([events.sum() * np.array([1, 0.01, 1]), events, events / 4]) / 2
    )

    def unpacked(position: np.ndarray) -> tuple[float, float, float, np.ndarray, np.ndarray]:
        (power, log_share, trust), offsets, slopes = np.split(start + position * units, [3, 3 + n_classes])
        return power, np.exp(log_share), trust, offsets, slopes

    def loss_and_gradient(position: np.ndarray) -> tuple[float, np.ndarray]:
        power, share, trust, offsets, slopes = unpacked(position)
        votes = lifts + share
        logs = np.log(votes)
        log_odds = power * logs + trust * forecasts + slopes * remoteness + (offsets + np.log(rates))
        odds = np.exp(log_odds)
        totals = _totals(odds, ends)
        loss = masses[observed[0]] @ (np.log(totals[observed]) - log_odds[observed])
        errors = masses[:, None] * (odds / totals - truth)
        shared = [np.vdot(errors, logs), power * share * (errors / votes).sum(), (errors * forecasts).sum()]
        gradient = np.concatenate([shared, errors.sum(axis=0), remoteness[:, 0] @ errors])
        moved = position * units
        return loss + precision @ moved**2 / 2, (gradient + precision * moved) * units

    observed = truth.nonzero()
    bounds = [*((np.array(BOUNDS) - START[:, None]) / units[:3, None]), *[(None, None)] * (2 * n_classes)]
    found = minimize(
        loss_and_gradient,
        0 * start,
        method="L-BFGS-B",
        jac=True,
        bounds=bounds,
        options={"maxiter": STEPS, "ftol": 1e-5},
    )
    power, share, trust, offsets, slopes = unpacked(found.x)
    offsets = offsets + (1 - power - trust) * np.log(rates)
    return Probabilities(ends, power, offsets, slopes, rates / len(outcomes), typical, share * rates, trust)


def _totals(by_class: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each class, the total of its output's."""
    return np.add.reduceat(by_class, np.append(0, ends[:-1]), axis=-1).repeat(
        np.diff(ends, prepend=0), axis=-1
    )
