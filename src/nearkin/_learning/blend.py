"""A blend of smoothers: weighted means and local linear fits over more or fewer of the same neighbours."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from nearkin._core.learning.smoothers import Shape, label_sums, smoother_weights, value_sums
from nearkin._runtime.threads import in_chunks, thread_count
from nearkin._search.index import Index
from nearkin._votes.outcomes import LabelOutcomes, Outcomes

SMOOTHER = np.dtype([("k", np.int64), ("shape", np.int64), ("ridge", float), ("share", float)])
# The values in this file are measured by `make bench ARGS=accuracy`.
# A ridge is a share of the neighbours' total variance, or 0 for their mean.
CANDIDATES = [
    (4, Shape.TRIANGULAR, 0),
    (16, Shape.PEAKED, 0),
    (40, Shape.TRIANGULAR, 0),
    (160, Shape.UNIFORM, 0),
    (20, Shape.TRIANGULAR, 0.1),
    (64, Shape.TRIANGULAR, 0.1),
    (64, Shape.TRIANGULAR, 0.01),
    (64, Shape.TRIANGULAR, 0.001),
    (160, Shape.TRIANGULAR, 0.1),
]
# The peaked shape levels off within this share of the distance to its edge.
PEAK_WIDTH = 0.02
# Of the linear fits' conjugate gradients.
TOLERANCE = 0.03
# Shares lean towards being equal, with the force of this many rows.
EVENNESS = 3.0
# A smoother with a smaller share is not worth its time.
LEAST_SHARE = 0.05
QUERIES_PER_CHUNK = 128


class Weighed(NamedTuple):
    """Neighbours of shape (queries, k), and their weights, of shape (smoothers or 1, queries, k)."""

    distances: np.ndarray
    found: np.ndarray
    weights: np.ndarray


def candidates(n_rows: int) -> np.ndarray:
    """The smoothers to try on this many rows, each with a share of 1."""
    return np.array([(min(k, n_rows), shape, ridge, 1) for k, shape, ridge in CANDIDATES], SMOOTHER)


def weigh(
    index: Index,
    masses: np.ndarray | None,
    smoothers: np.ndarray,
    points: np.ndarray,
    blended: bool,
    least_k: int = 1,
) -> Weighed:
    """Search for `points`, and weigh their neighbours by each smoother, or by all together if `blended`."""
    k = min(max(least_k, *smoothers["k"].tolist()), len(index))
    distances, found = index.search(points, min(k + 1, len(index)))
    if k == len(index):  # there is no further row to mark the edge
        distances = np.hstack([distances, 2 * distances[:, -1:]])
    rows = index.rows()

    def work(start: int, end: int) -> np.ndarray:
        asked = points[start:end], distances[start:end], found[start:end]
        return smoother_weights(smoothers, rows, masses, *asked, PEAK_WIDTH, TOLERANCE, blended)

    if len(points) <= QUERIES_PER_CHUNK:
        return Weighed(distances, found, work(0, len(points)))
    parts = in_chunks(work, len(points), QUERIES_PER_CHUNK, thread_count(index.n_jobs))
    return Weighed(distances, found, np.concatenate(parts, axis=1))


def weighted_sums(outcomes: Outcomes, weights: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Of each output's values, or of each class's votes with the outputs side by side."""
    if not isinstance(outcomes, LabelOutcomes):
        return value_sums(weights, found, outcomes.numbers)
    by_output = zip(outcomes.codes, outcomes.classes, strict=True)
    sums = [label_sums(weights, found, codes, len(classes)) for codes, classes in by_output]
    return sums[0] if len(sums) == 1 else np.hstack(sums)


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
