"""A blend of smoothers: weighted means, planes and kriging, over more or fewer of the same neighbours."""

from typing import Any, NamedTuple

import numpy as np

from nearkin._core.learning.smoothers import Shape, smoother_weights
from nearkin._learning.space import Placed
from nearkin._runtime.threads import in_chunks, thread_count
from nearkin._search.index import Index

SMOOTHER = np.dtype([("k", np.int64), ("shape", np.int64), ("ridge", float), ("share", float)])
# The values in this file are measured by `make bench ARGS=accuracy`.
# A ridge is a share of the neighbours' total variance, or 0 for their mean. For kriging it is the noise.
SMOOTHERS = [
    (4, Shape.TRIANGULAR, 0),
    (16, Shape.PEAKED, 0),
    (40, Shape.TRIANGULAR, 0),
    (160, Shape.UNIFORM, 0),
    (20, Shape.TRIANGULAR, 0.1),
    (64, Shape.TRIANGULAR, 0.03),
    (64, Shape.TRIANGULAR, 0.001),
    (160, Shape.TRIANGULAR, 0.1),
    (38, Shape.KRIGING, 0.03),  # with the two right-hand sides, five whole blocks
    (160, Shape.TREND, 0.01),
]
SETTINGS = {
    "peak_width": 0.02,  # the peaked shape levels off within this share of the distance to its edge
    "tolerance": 0.03,  # of the planes' conjugate gradients
    "kriging_reach": 2.0,  # covariance halves at this many times the neighbours' mean distance
}
QUERIES_PER_CHUNK = 128


class Weighed(NamedTuple):
    """Neighbours of shape (queries, k), and their weights, of shape (smoothers or 1, queries, k)."""

    distances: np.ndarray
    found: np.ndarray
    weights: np.ndarray


def smoothers_for(n_rows: int) -> np.ndarray:
    """The smoothers to try on this many rows, each with a share of 1."""
    return np.array([(min(k, n_rows), shape, ridge, 1) for k, shape, ridge in SMOOTHERS], SMOOTHER)


def parameters_of(smoothers: np.ndarray) -> list[dict[str, Any]]:
    """As the results of a search list them."""
    return [
        {
            "n_neighbors": k,
            "weights": Shape(shape).name.lower(),
            "degree": int(ridge > 0 and shape != Shape.KRIGING),
            "ridge": ridge,
        }
        for k, shape, ridge, _ in smoothers.tolist()
    ]


class PlacedRows(NamedTuple):
    """The training rows' points, the trend's forecast for each, and their weights or None."""

    points: Index
    forecasts: np.ndarray
    masses: np.ndarray | None

    def weigh(
        self,
        smoothers: np.ndarray,
        queries: Placed,
        blended: bool,
        least_k: int = 1,
        own: np.ndarray | None = None,
    ) -> Weighed:
        """Find each query's neighbours, and weigh them by each smoother, or by all together if `blended`.

        `own` holds a training row for each query, which is then not among its neighbours.
        """
        index, n_rows, n_queries = self.points, len(self.forecasts) - (own is not None), len(queries.points)
        exclude = None
        if own is not None:
            exclude, smoothers = (np.arange(n_rows + 1), own), smoothers.copy()
            smoothers["k"] = smoothers["k"].clip(max=n_rows)
        k = min(max(least_k, *smoothers["k"].tolist()), n_rows)
        distances, found = index.search(queries.points, min(k + 1, n_rows), exclude=exclude)
        if k == n_rows:  # there is no further row to mark the edge
            distances = np.hstack([distances, 2 * distances[:, -1:]])
        stored = index.rows(), self.forecasts, self.masses
        asked = queries.points, queries.forecasts, distances, found
        if n_queries <= QUERIES_PER_CHUNK:
            return Weighed(distances, found, smoother_weights(smoothers, *stored, *asked, SETTINGS, blended))

        def work(start: int, end: int) -> np.ndarray:
            points, forecasts, near, rows = (each[start:end] for each in asked)
            return smoother_weights(smoothers, *stored, points, forecasts, near, rows, SETTINGS, blended)

        parts = in_chunks(work, n_queries, QUERIES_PER_CHUNK, thread_count(index.n_jobs))
        return Weighed(distances, found, np.concatenate(parts, axis=1))
