"""A blend of smoothers: weighted means and local linear fits over more or fewer of the same neighbours."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from nearkin._core.learning.smoothers import Shape, label_sums, smoother_weights, value_sums
from nearkin._search.index import Index
from nearkin._votes.outcomes import LabelOutcomes, Outcomes, ValueOutcomes

SMOOTHER = np.dtype([("k", np.int64), ("shape", np.int64), ("ridge", float), ("share", float)])
# The values in this file are measured by `make bench ARGS=accuracy`.
# A ridge is a share of the neighbours' total variance, or 0 for their mean.
CANDIDATES = [
    (4, Shape.TRIANGULAR, 0),
    (16, Shape.PEAKED, 0),
    (32, Shape.TRIANGULAR, 0),
    (128, Shape.UNIFORM, 0),
    (20, Shape.TRIANGULAR, 0.1),
    (64, Shape.TRIANGULAR, 0.1),
    (64, Shape.TRIANGULAR, 0.01),
    (64, Shape.TRIANGULAR, 0.001),
]
# The peaked shape levels off within this share of the distance to its edge.
PEAK_WIDTH = 0.02
# Of the linear fits' conjugate gradients.
TOLERANCE = 1e-2
# Shares lean towards being equal, with the force of this many rows.
EVENNESS = 1.0
# A smoother with a smaller share is not worth its time.
LEAST_SHARE = 0.02


class Weighed(NamedTuple):
    """Neighbours of shape (queries, k), and their weights, of shape (smoothers or 1, queries, k)."""

    distances: np.ndarray
    found: np.ndarray
    weights: np.ndarray


def candidates(n_rows: int) -> np.ndarray:
    """The smoothers to try on this many rows, each with a share of 1."""
    return np.array([(min(k, n_rows), shape, ridge, 1) for k, shape, ridge in CANDIDATES], SMOOTHER)


def weigh(
    index: Index, masses: np.ndarray | None, smoothers: np.ndarray, points: np.ndarray, blended: bool
) -> Weighed:
    """Search for `points`, and weigh their neighbours by each smoother, or by all together if `blended`."""
    k = max(smoothers["k"].tolist())
    distances, found = index.search(points, min(k + 1, len(index)))
    if k == len(index):  # there is no further row to mark the edge
        distances = np.hstack([distances, 2 * distances[:, -1:]])
    weights = smoother_weights(
        smoothers, index.rows(), masses, points, distances, found, PEAK_WIDTH, TOLERANCE, blended
    )
    return Weighed(distances, found, weights)


def weighted_sums(outcomes: Outcomes, weights: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Of each output's values, or of each class's votes with the outputs side by side."""
    if isinstance(outcomes, ValueOutcomes):
        return value_sums(weights, found, outcomes.values)
    assert isinstance(outcomes, LabelOutcomes)
    by_output = zip(outcomes.codes, outcomes.classes, strict=True)
    return np.hstack([label_sums(weights, found, codes, len(classes)) for codes, classes in by_output])


def best_shares(errors: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The shares, not negative and summing to 1, of least squared error.

    `errors` has shape (smoothers, rows, outputs), and `masses` weighs the rows.
    """
    flat = (errors * np.sqrt(masses)[:, None]).reshape(len(errors), -1)
    products = flat @ flat.T
    squares = products.diagonal()
    if not squares.min() > 0:
        return np.eye(len(errors))[squares.argmin()]
    products = (products + np.diag(squares) * EVENNESS / len(masses)) / squares.min()
    # Minimising s' P s + (sum(s) - 1)^2 gives a multiple of the best shares.
    system = np.vstack([np.linalg.cholesky(products).T, np.ones(len(errors))])
    shares = nnls(system, np.eye(len(system))[-1])[0]
    shares[shares < LEAST_SHARE * shares.sum()] = 0
    return shares / shares.sum()
