"""Copies of a row, as a table appended to itself or resampled has them.

A row would teach about its copy in another fold, so they are learnt from as one row of greater weight.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearkin._learning.blend import Weighed
from nearkin._learning.targets import counted_rows
from nearkin._votes.outcomes import Outcomes
from nearkin._votes.row_weights import RowWeights

# With more rows than this to each distinct one, new rows will be repeats too, and folds should have some.
MOST_COPIES = 8
# If this share of the rows were copies, a query that is one is taken to have the same outcome too.
TRUSTED_FROM = 0.02
# Rows with the same features merely coincide if they disagree more often than this for each copy.
MOST_DISAGREEMENT = 0.05
# Any large odd number would do. This is 2 ** 64 over the golden ratio.
MIXER = 0x9E3779B97F4A7C15


class Originals(NamedTuple):
    """The training rows' hashes in ascending order, and each one's place in the model."""

    hashes: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, matrix: Any) -> "Originals":
        hashes = _hashes(matrix)
        places = hashes.argsort()
        _, counts = np.unique(hashes, return_counts=True)
        places = places[(counts == 1).repeat(counts)]  # the others disagree
        return cls(hashes[places], places)

    def answer(self, matrix: Any, weighed: Weighed) -> None:
        """Give all the weight of a query that is a copy to its original."""
        hashes = _hashes(matrix)
        nearest = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        copies = self.hashes[nearest] == hashes
        weighed.found[copies, 0] = self.places[nearest[copies]]
        weighed.distances[copies, 0] = 0
        weighed.weights[0, copies] = np.arange(weighed.weights.shape[2]) == 0


def merge_copies(
    matrix: Any, outcomes: Outcomes, splits: Sequence[tuple[np.ndarray, np.ndarray]] = ()
) -> Outcomes:
    """Give the first of a row's copies the weight of all those that none of `splits` sets apart from it.

    Nothing is merged if identical rows seem to be different cases that coincide.
    """
    rows = counted_rows(outcomes)
    features, known = _hashes(matrix[rows]), _hashes(outcomes.numbers[rows])
    distinct = _count_distinct(features)
    if not distinct < len(rows) <= MOST_COPIES * distinct or distinct == 1:
        return outcomes
    cases = _count_distinct(features + known * np.uint64(MIXER))
    if cases - distinct > MOST_DISAGREEMENT * (len(rows) - cases):
        return outcomes
    sides = np.zeros((len(outcomes), len(splits)), np.uint8)
    for number, (train, test) in enumerate(splits):
        sides[train, number] = 1
        sides[test, number] = 2
    keys = np.column_stack([features, known, _hashes(sides[rows])])
    _, firsts, copies = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    masses, merged = outcomes.weights.masses, np.zeros(len(outcomes))
    merged[rows[firsts]] = np.bincount(copies, None if masses is None else masses[rows])
    return replace(outcomes, weights=RowWeights.of(merged))


def has_many_copies(given: Outcomes, merged: Outcomes) -> bool:
    return len(counted_rows(merged)) <= (1 - TRUSTED_FROM) * len(counted_rows(given))


def _hashes(matrix: Any) -> np.ndarray:
    """A number for each row. Unlike a fingerprint, it rounds nothing and is the same in any table."""
    if issparse(matrix):
        cells = type(matrix)((_bits(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    else:
        cells = _bits(matrix)
    return cells @ (np.random.PCG64(0).random_raw(matrix.shape[1]) | 1)


def _bits(numbers: np.ndarray) -> np.ndarray:
    """The same for every NaN, and 0 for both zeros. Mixed, as round numbers differ only in high bits."""
    bits = np.add(np.where(np.isnan(numbers), np.nan, numbers), 0.0, dtype=np.float64).view(np.uint64)
    return (bits ^ (bits >> 32)) * np.uint64(MIXER) ^ (bits >> 48)


def _count_distinct(hashes: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))
