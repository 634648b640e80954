"""From the neighbours that a search found to their weighted votes. Nothing here needs an index."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin._core.votes.aggregate import Kernel, Votes

Weights = str | Callable[[np.ndarray], Any] | None

KERNELS = {kernel.name.lower(): int(kernel) for kernel in Kernel}
# These reach 0 at neighbour k + 1, so they need a search for one more.
TAPERING = ("triangular", "epanechnikov", "biweight", "triweight")


class Neighborhoods(NamedTuple):
    """Query i has the neighbours [offsets[i]:offsets[i + 1]], nearest first.

    `edges` holds, for each query, the distance at which a tapering kernel reaches 0.
    `own` holds its row, if the queries are stored rows.
    """

    distances: np.ndarray
    indices: np.ndarray
    offsets: np.ndarray
    edges: np.ndarray | None = None
    own: np.ndarray | None = None

    @classmethod
    def nearest(
        cls, distances: np.ndarray, indices: np.ndarray, k: int, own: np.ndarray | None = None
    ) -> "Neighborhoods":
        """The first `k` columns of a search. A further column gives the edges."""
        edges = None
        if distances.shape[1] > k:
            distances, indices, edges = distances[:, :k], indices[:, :k], distances[:, k].copy()
        return cls(distances.ravel(), indices.ravel(), np.arange(0, distances.size + 1, k), edges, own)

    def part(self, start: int, end: int) -> "Neighborhoods":
        """The neighbourhoods of queries `start` to `end`."""
        span = slice(self.offsets[start], self.offsets[end])
        edges, own = (None if each is None else each[start:end] for each in (self.edges, self.own))
        offsets = self.offsets[start : end + 1] - span.start
        return Neighborhoods(self.distances[span], self.indices[span], offsets, edges, own)


def weigh(
    found: Neighborhoods,
    weights: Weights = "uniform",
    bandwidth: float = 1.0,
    row_weights: np.ndarray | None = None,
    tied_k: int = 0,
) -> Votes:
    """Weigh each neighbour by its distance, and by its row's entry in `row_weights`.

    Pass k as `tied_k` when rows tied with the k-th are included, so that equal distances share a rank.
    """
    distances, indices, offsets, edges, _ = found
    if callable(weights):
        return Votes(distances, indices, offsets, factors=_call(weights, found), row_weights=row_weights)
    if (kernel := KERNELS.get(weights or "uniform")) is None:
        raise ValueError(f"weights must be one of {tuple(KERNELS)} or a function, got {weights!r}.")
    return Votes(distances, indices, offsets, kernel, bandwidth, edges, tied_k, None, row_weights)


def shrunk(weights: np.ndarray) -> np.ndarray:
    """Exactly the same ratios along the last axis, in numbers whose sum cannot overflow."""
    return np.ldexp(weights, -np.frexp(weights.max(axis=-1, keepdims=True))[1])


def _call(function: Callable[[np.ndarray], Any], found: Neighborhoods) -> np.ndarray:
    """A user's function always gets a matrix: queries with as many neighbours go in together.

    As in scikit-learn, it may return None for equal weights.
    """
    result = np.empty(len(found.distances))
    counts = np.diff(found.offsets)
    for count in np.unique(counts[counts > 0]):
        places = found.offsets[:-1][counts == count, None] + np.arange(count)
        returned = function(found.distances[places])
        weights = np.ones(places.shape) if returned is None else np.asarray(returned, dtype=np.float64)
        if weights.shape != places.shape:
            raise ValueError(
                f"The weights function must return one weight per distance: it was given shape "
                f"{places.shape} and returned shape {weights.shape}."
            )
        comparable = np.isfinite(found.distances[places])
        weights = np.where(comparable, weights, 0)
        if not (weights >= 0).all():
            raise ValueError("The weights function returned a negative number or NaN. Return 0 or more.")
        if (comparable[:, 0] & ~weights.any(axis=1)).any():
            # In scikit-learn's words, which callers match.
            raise ValueError(
                "All neighbors of some sample is getting zero weights. Please modify 'weights' to avoid "
                "this case if you are using a user-defined function."
            )
        infinite = np.isinf(weights)
        result[places] = shrunk(np.where(infinite.any(axis=1, keepdims=True), infinite, weights))
    return result
