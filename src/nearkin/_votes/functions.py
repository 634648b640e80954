"""Votes weighed by a user's function of the distances."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin._core.votes.voting import Votes
from nearkin._input import as_array
from nearkin._votes.neighborhoods import PAIRS
from nearkin._votes.row_weights import shrunk

WeightFunction = Callable[[np.ndarray], Any]


def weigh_by_function(votes: Votes, function: WeightFunction, most_places: float) -> None:
    """Multiply uniform `votes` by what `function` gives the first `most_places` places of each query.

    The function gets a matrix of distances with a column for each place, so queries that fill as many go in
    together. The rows of a tie get the mean weight of its places.
    """
    offsets, distances, places = votes.offsets, votes.distances, votes.places
    before = _starts(places)
    before = before[:-1] - before[offsets[:-1]].repeat(np.diff(offsets))
    places = np.clip(most_places - before, 0, places).astype(np.int64)
    first_place = _starts(places)
    one_each = (places == 1).all()
    counts = np.diff(first_place[offsets])
    totals = np.zeros(len(places))
    for count in np.unique(counts[counts > 0]):
        firsts = first_place[offsets[:-1][counts == count]]
        size = max(1, PAIRS // count)
        for start in range(0, len(firsts), size):
            filled = firsts[start : start + size, None] + np.arange(count)
            filled_by = filled if one_each else first_place.searchsorted(filled, "right") - 1
            np.add.at(totals, filled_by.ravel(), _call(function, distances[filled_by]).ravel())
    ties = votes.tie_numbers()
    votes.weights *= (np.bincount(ties, totals) / np.bincount(ties, places))[ties]


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], sizes.cumsum()])


def _call(function: WeightFunction, distances: np.ndarray) -> np.ndarray:
    """As in scikit-learn, the function may return None for equal weights."""
    comparable = np.isfinite(distances)
    returned = function(distances)
    weights = np.ones(distances.shape) if returned is None else as_array(returned, np.float64)
    if weights.shape != distances.shape:
        raise ValueError(
            f"The weights function must return one weight per distance: it was given shape "
            f"{distances.shape} and returned shape {weights.shape}."
        )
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
    return shrunk(np.where(infinite.any(axis=1, keepdims=True), infinite, weights))
