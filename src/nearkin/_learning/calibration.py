"""From the sums that a blend gives to predictions, calibrated on held-out rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import nnls

from nearkin._learning.blend import Weighed
from nearkin._learning.linear import as_probabilities
from nearkin._votes.outcomes import LabelOutcomes, ValueOutcomes

# The powers to try on the shares of the vote. Above 1 they are sharpened, since a vote takes in rows from
# across the boundary.
POWERS = (1, 0.8, 1.25, 1.5, 2, 3)
# Each update brings a class's predicted total nearer to its true one, with this many rows added to both.
FACTOR_UPDATES = 4
FACTOR_ROWS = 20
# A row's difficulty is judged from this many neighbours.
JUDGING_NEIGHBORS = 24
# And is at least this share of the mean error, since neighbours may agree by chance.
LEAST_DIFFICULTY = 0.2


@dataclass(frozen=True, eq=False)
class Probabilities:
    """Shares of the vote are raised to `power`, multiplied by `factors`, and mixed with `floor`.

    The factors make up for a class whose rows are scattered among another's. The floor leaves none impossible.
    """

    power: float
    factors: np.ndarray
    floor: np.ndarray

    def __call__(self, outcomes: LabelOutcomes, sums: np.ndarray) -> np.ndarray:
        shares = as_probabilities(outcomes, np.maximum(sums, 0) ** self.power * self.factors)
        return as_probabilities(outcomes, shares + self.floor)

    def to_state(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)


def fit_probabilities(
    outcomes: LabelOutcomes, sums: np.ndarray, truth: np.ndarray, masses: np.ndarray
) -> Probabilities:
    """`sums` and the indicators `truth` are held-out rows'. The floor is one row's worth of each class's rate."""
    by_output = zip(outcomes.codes, outcomes.classes, strict=True)
    totals = [np.bincount(codes, outcomes.weights.masses, len(classes)) for codes, classes in by_output]
    floor = np.concatenate([total / total.sum() for total in totals]) / len(outcomes)
    expected = masses @ truth + FACTOR_ROWS
    tried = []
    for power in POWERS:
        each = Probabilities(power, np.ones(len(floor)), floor)
        for _ in range(FACTOR_UPDATES):
            each = replace(
                each, factors=each.factors * expected / (masses @ each(outcomes, sums) + FACTOR_ROWS)
            )
        tried.append(each)
    return min(tried, key=lambda each: (masses @ np.square(each(outcomes, sums) - truth)).sum())


@dataclass(frozen=True, eq=False)
class Errors:
    """How far values fall from their predictions. Arrays end with an axis for the outputs.

    Attributes
    ----------
    lowest, highest
        The range of the training values, which predictions keep within.
    floor, ceiling
        What no value is expected to pass.
    slopes
        Of a row's difficulty, the error to expect, on each of its `clues`.
    scores, masses
        The held-out rows' errors over their difficulty, and those rows' weights.
    """

    lowest: np.ndarray
    highest: np.ndarray
    floor: np.ndarray
    ceiling: np.ndarray
    slopes: np.ndarray
    scores: np.ndarray
    masses: np.ndarray

    def __call__(self, outcomes: ValueOutcomes, sums: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(sums, self.lowest), self.highest)

    def difficulty(self, clues: np.ndarray) -> np.ndarray:
        return (clues * self.slopes).sum(axis=1)

    def to_state(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)


def clues_of(outcomes: ValueOutcomes, weighed: Weighed) -> np.ndarray:
    """Shape (queries, 3, outputs): a constant, how much the neighbours disagree, and how far away they are."""
    values = outcomes.values[weighed.found[:, :JUDGING_NEIGHBORS]]
    spreads = np.abs(values - values.mean(axis=1, keepdims=True)).mean(axis=1)
    distances = weighed.distances[:, : values.shape[1]].mean(axis=1, keepdims=True)
    return np.stack(np.broadcast_arrays(1, spreads, distances), axis=1)


def fit_errors(
    outcomes: ValueOutcomes, sums: np.ndarray, truth: np.ndarray, masses: np.ndarray, clues: np.ndarray
) -> Errors:
    """`sums`, `truth` and `clues` are held-out rows'."""
    values = outcomes.values
    lowest, highest = values.min(axis=0), values.max(axis=0)
    errors = truth - sums.clip(lowest, highest)
    slopes = np.column_stack([_slopes(clues[..., j], abs(errors[:, j]), masses) for j in range(len(lowest))])
    scores = errors / (clues * slopes).sum(axis=1)
    return Errors(lowest, highest, _floor(values), -_floor(-values), slopes, scores, masses)


def _slopes(clues: np.ndarray, sizes: np.ndarray, masses: np.ndarray) -> np.ndarray:
    typical = max(np.average(sizes, weights=masses), np.finfo(float).tiny)
    units = np.maximum(clues.max(axis=0), np.finfo(float).tiny)
    roots = np.sqrt(masses)
    slopes = nnls(clues / units * roots[:, None], sizes / typical * roots)[0]
    slopes[0] = max(slopes[0], LEAST_DIFFICULTY)
    return slopes * typical / units


def _floor(values: np.ndarray) -> np.ndarray:
    """The least value if several rows stop at it, as on a scale of 1 to 5; or else 0 if none is negative."""
    lowest = values.min(axis=0)
    return np.where((values == lowest).sum(axis=0) > 2, lowest, np.where(lowest >= 0, 0, -np.inf))
