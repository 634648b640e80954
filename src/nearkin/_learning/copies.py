"""Copies of a row, as a table appended to itself or resampled has them.

A row would teach about its copy in another fold, so they are learnt from as one row of greater weight.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin._learning.blend import Weighed
from nearkin._learning.order import row_hashes
from nearkin._learning.targets import counted_rows
from nearkin._votes.outcomes import Outcomes
from nearkin._votes.row_weights import RowWeights

# With more rows than this to each distinct one, new rows will be repeats too, and folds should have some.
MOST_COPIES = 8
# If this share of the rows were copies, a query that is one is taken to have the same outcome too.
TRUSTED_FROM = 0.02


class Originals(NamedTuple):
    """The training rows' hashes in ascending order, and each one's place in the model."""

    hashes: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, matrix: Any) -> "Originals":
        hashes = row_hashes(matrix)
        places = hashes.argsort()
        return cls(hashes[places], places)

    def answer(self, matrix: Any, weighed: Weighed) -> None:
        """Give all the weight of a query that is a copy to its original."""
        hashes = row_hashes(matrix)
        nearest = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        copies = self.hashes[nearest] == hashes
        weighed.found[copies, 0] = self.places[nearest[copies]]
        weighed.distances[copies, 0] = 0
        weighed.weights[0, copies] = np.arange(weighed.weights.shape[2]) == 0


def merge_copies(
    matrix: Any, outcomes: Outcomes, splits: Sequence[tuple[np.ndarray, np.ndarray]] = ()
) -> Outcomes:
    """Give the first of a row's copies the weight of all those that none of `splits` sets apart from it.

    If rows with the same features ever disagree, such rows merely coincide, and nothing is merged.
    """
    rows = counted_rows(outcomes)
    features = row_hashes(matrix[rows])
    distinct = _count_distinct(features)
    if not distinct < len(rows) <= MOST_COPIES * distinct or distinct == 1:
        return outcomes
    if _count_distinct(features + row_hashes(outcomes.numbers[rows])) > distinct:
        return outcomes
    sides = np.zeros((len(outcomes), len(splits)), np.uint8)
    for number, (train, test) in enumerate(splits):
        sides[train, number] = 1
        sides[test, number] = 2
    keys = np.column_stack([features, row_hashes(sides[rows])])
    _, firsts, copies = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    masses, merged = outcomes.weights.masses, np.zeros(len(outcomes))
    merged[rows[firsts]] = np.bincount(copies, None if masses is None else masses[rows])
    return replace(outcomes, weights=RowWeights.of(merged))


def has_many_copies(given: Outcomes, merged: Outcomes) -> bool:
    return len(counted_rows(merged)) <= (1 - TRUSTED_FROM) * len(counted_rows(given))


def _count_distinct(hashes: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))
