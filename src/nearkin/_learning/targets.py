"""Outcomes as the numbers that learning needs."""

from typing import Any

import numpy as np

from nearkin._learning.order import content_order
from nearkin._runtime.threads import thread_count
from nearkin._votes.outcomes import LabelOutcomes, Outcomes

# More targets than this are mixed at random into this many, which about keeps the distances between them.
MOST_TARGETS = 32
# So that one wild value cannot decide the metric, values are held within one width of the range that is left
# without this share at each end.
TRIMMED = 0.01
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


def in_content_order(matrix: Any, outcomes: Outcomes, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows of weight above 0, and the columns, in `content_order`."""
    rows, masses = counted_rows(outcomes), outcomes.weights.masses
    masses = None if masses is None else masses[rows]
    order, columns = content_order(matrix[rows], outcomes.numbers[rows], masses, thread_count(n_jobs))
    return rows[order], columns


def targets_of(outcomes: Outcomes, rows: np.ndarray) -> np.ndarray:
    """Centred columns whose variances sum to 1, with every output counting the same.

    Squared error on those of labels is the Brier score.
    """
    masses = masses_of(outcomes, rows)
    if isinstance(outcomes, LabelOutcomes):
        outputs = [_indicators(codes) for codes in outcomes.codes[:, rows]]
    else:
        outputs = np.hsplit(_without_outliers(outcomes.numbers[rows]), outcomes.numbers.shape[1])
    targets = np.hstack([_normalised(output, masses) for output in outputs])
    if targets.shape[1] > MOST_TARGETS:
        targets = targets @ _mixing(targets.shape[1])
    return _normalised(targets, masses)


def shows_signal(predicted: np.ndarray, targets: np.ndarray, masses: np.ndarray) -> bool:
    """Whether held-out predictions go with their centred targets more than chance would have them."""
    agreement = masses * np.einsum("ij,ij->i", predicted - predicted.mean(axis=0), targets)
    return bool(agreement.sum() > SIGNIFICANT * np.sqrt(len(agreement)) * agreement.std())


def _without_outliers(values: np.ndarray) -> np.ndarray:
    ordered, trimmed = np.sort(values, axis=0), int(np.ceil(TRIMMED * len(values)))
    low, high = ordered[min(trimmed, len(values) - 1)], ordered[max(-1 - trimmed, -len(values))]
    reach = np.where(high > low, high - low, np.inf)
    return values.clip(low - reach, high + reach)


def _indicators(codes: np.ndarray) -> np.ndarray:
    present, codes = np.unique(codes, return_inverse=True)
    if len(present) <= 2:
        return codes[:, None].astype(np.float64)
    return (np.eye(len(present)) if len(present) <= MOST_TARGETS else _mixing(len(present)))[codes]


def _mixing(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, MOST_TARGETS))


def _normalised(columns: np.ndarray, masses: np.ndarray) -> np.ndarray:
    columns = columns - columns[0]  # exactly 0 if they are constant
    if not (largest := np.abs(columns).max()):
        return columns
    columns /= largest  # so that the squares cannot overflow
    columns -= masses @ columns / len(masses)
    return columns / np.sqrt((masses @ columns**2).sum() / len(masses))
