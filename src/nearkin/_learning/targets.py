"""Outcomes as the numbers that learning needs."""

from math import isqrt

import numpy as np
from scipy.sparse import issparse

from nearkin._holdout.conformal import tamed
from nearkin._holdout.splits import Matrix
from nearkin._learning.order import content_order
from nearkin._runtime.threads import thread_count
from nearkin._votes.outcomes import LabelOutcomes, Outcomes

# More targets than this are mixed at random into this many, which about keeps the distances between them.
MOST_TARGETS = 32
# A class's indicator is divided by its rate to this power, so that a small class has a say in the metric.
RARITY_POWER = 0.25
# Held-out predictions show a signal from this many standard errors on. On noise the statistic's deviation is
# up to 1.4 and not 1, since neighbours predict each other.
SIGNIFICANT = 3.5


def counted_rows(outcomes: Outcomes) -> np.ndarray:
    """The rows of weight above 0."""
    allow = outcomes.weights.allow
    return np.arange(len(outcomes)) if allow is None else np.flatnonzero(allow)


def masses_of(outcomes: Outcomes, rows: np.ndarray) -> np.ndarray:
    """How much each of these rows counts, with a mean of 1."""
    masses = outcomes.weights.masses
    return np.ones(len(rows)) if masses is None else masses[rows] / masses[rows].mean()


def in_content_order(
    matrix: Matrix, outcomes: Outcomes, n_jobs: int | None, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of weight above 0, and the columns that vary in them, in `content_order`."""
    rows, masses = counted_rows(outcomes), outcomes.weights.masses
    masses = None if masses is None else masses[rows]
    if len(rows) < matrix.shape[0]:
        matrix = matrix[rows]
    varying = varying_columns(matrix)
    if len(varying) < matrix.shape[1]:
        matrix = matrix[:, varying]
    order, columns = content_order(matrix, outcomes.numbers[rows], masses, thread_count(n_jobs), seed)
    return rows[order], varying[columns]


def varying_columns(matrix: Matrix) -> np.ndarray:
    """A missing value counts as a value. If no column varies, there is the first."""
    if issparse(matrix):
        low, high = (each(axis=0).toarray().ravel() for each in (matrix.min, matrix.max))
        columns = np.flatnonzero(low != high)
    else:
        varies = _varies(matrix[: isqrt(len(matrix))])  # which settles most columns
        varies[~varies] = _varies(matrix[:, ~varies])
        columns = np.flatnonzero(varies)
    return columns if len(columns) else np.arange(1)


def _varies(rows: np.ndarray) -> np.ndarray:
    return (rows != rows[0]).any(axis=0) & (rows == rows).any(axis=0)


def targets_of(outcomes: Outcomes, rows: np.ndarray) -> np.ndarray:
    """Centred columns whose variances sum to 1, with every output counting the same."""
    masses = masses_of(outcomes, rows)
    if isinstance(outcomes, LabelOutcomes):
        outputs = [_indicators(codes) for codes in outcomes.codes[:, rows]]
    else:
        outputs = np.hsplit(tamed(outcomes.numbers[rows]), outcomes.numbers.shape[1])
    targets = np.hstack([normalised(output, masses) for output in outputs])
    if targets.shape[1] > MOST_TARGETS:
        targets = targets @ _mixing(targets.shape[1])
    return normalised(targets, masses)


def of_first(count: int, targets: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The targets and masses of the first `count` rows by themselves."""
    if count >= len(masses):
        return targets, masses
    masses = masses[:count] / masses[:count].mean()
    return normalised(targets[:count], masses), masses


def shows_signal(predicted: np.ndarray, targets: np.ndarray, masses: np.ndarray) -> bool:
    """Whether held-out predictions go with their centred targets more than chance would have them."""
    agreement = masses * np.einsum("ij,ij->i", predicted - predicted.mean(axis=0), targets)
    return bool(agreement.sum() > SIGNIFICANT * np.sqrt(len(agreement)) * agreement.std())


def _indicators(codes: np.ndarray) -> np.ndarray:
    present, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
    if len(present) <= 2:
        return codes[:, None].astype(np.float64)
    by_class = np.eye(len(present)) if len(present) <= MOST_TARGETS else _mixing(len(present))
    return (by_class / counts[:, None] ** RARITY_POWER)[codes]


def _mixing(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, MOST_TARGETS))


def normalised(columns: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Centred, with variances that sum to 1 unless all are 0. `masses` have a mean of 1."""
    columns = columns - columns[0]  # exactly 0 if they are constant
    if not (largest := np.abs(columns).max()):
        return columns
    columns /= largest  # so that the squares cannot overflow
    columns -= masses @ columns / len(masses)
    return columns / np.sqrt((masses @ columns**2).sum() / len(masses))
