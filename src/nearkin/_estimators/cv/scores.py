"""From each held-out row's score to those of the splits, for every estimator that cross-validates."""

from typing import NamedTuple, Self

import numpy as np

from nearkin._votes.row_weights import RowWeights

# Values whose size is within this many powers of 2 of 1 have squared errors, and squares of those, in range.
SAFE_EXPONENT = 128


class Scores(NamedTuple):
    """Each of shape (candidates..., splits). The last two are over the rows, or else NaN."""

    means: np.ndarray
    deviations: np.ndarray
    errors: np.ndarray

    @classmethod
    def of_splits(cls, means: np.ndarray) -> Self:
        return cls(means, np.full_like(means, np.nan), np.full_like(means, np.nan))

    @classmethod
    def of_sums(cls, sums: np.ndarray) -> Self:
        """From `score_sums`, added up over any pieces of the rows."""
        total, weighted = sums[0, :2]
        means = weighted / np.where(total > 0, total, np.nan)
        if len(sums) == 1:
            return cls.of_splits(means)
        squares = np.maximum(sums[:, 2] - 2 * means * sums[:, 1] + means**2 * sums[:, 0], 0)
        pairs = total**2 - sums[1, 0]
        errors = np.sqrt(squares[1] / np.where(pairs > 0, pairs, np.inf))
        return cls(means, np.sqrt(squares[0] / total), errors)

    def rooted(self) -> "Scores":
        """Negated mean squares as their negated roots. The spreads shrink by the slope of the root."""
        roots = np.sqrt(-self.means)
        slopes = 1 / np.where(roots > 0, 2 * roots, np.inf)
        return Scores(-roots, self.deviations * slopes, self.errors * slopes)


def score_sums(
    scores: np.ndarray,
    weights: RowWeights,
    rows: np.ndarray,
    splits: np.ndarray | None,
    n_splits: int,
    over_rows: bool,
) -> np.ndarray:
    """The sums of weight ** (a + 1) * score ** b, in shape (a, b, candidates, splits).

    `scores` has shape (rows, candidates), and `splits` numbers the split of each row, if there are several.
    Only with `over_rows` are there the powers that give a deviation and a standard error.
    """
    masses = [np.ones(len(rows)) if weights.masses is None else weights.masses[rows]]
    powers = [np.ones((len(rows), 1)), scores]
    if over_rows:
        # A row drawn several times counts as several rows.
        draws = weights.given[rows] if weights.repeats and weights.given is not None else 1
        masses.append(masses[0] ** 2 / draws)
        powers.append(scores**2)
    sums = np.zeros((len(masses), len(powers), scores.shape[1], n_splits))
    for a, mass in enumerate(masses):
        for b, power in enumerate(powers):
            if splits is None:
                sums[a, b, :, 0] = np.einsum("i,ij->j", mass, power)
            else:
                np.add.at(sums[a, b].T, splits, mass[:, None] * power)
    return sums


def exponent_of(values: np.ndarray) -> int:
    """The power of 2 in whose units errors in these values can be squared: 0 for any of ordinary size."""
    exponent = int(np.frexp(np.abs(values).max())[1])
    return exponent if abs(exponent) > SAFE_EXPONENT else 0


def negated_squared_errors(predicted: np.ndarray, truth: np.ndarray, exponent: int = 0) -> np.ndarray:
    """The mean over the last axis of (rows, candidates, outputs), of errors in units of 2 ** exponent."""
    errors = predicted - truth[:, None]
    if exponent:
        errors = np.ldexp(errors, -exponent)
    return np.einsum("ijk,ijk->ij", errors, errors) / -errors.shape[-1]
