"""Copies of a row as one row of greater weight, so that it cannot teach about itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin._learning.order import row_hashes
from nearkin._learning.targets import counted_rows
from nearkin._votes.outcomes import Outcomes
from nearkin._votes.row_weights import RowWeights


def merge_copies(
    matrix: Any, outcomes: Outcomes, splits: Sequence[tuple[np.ndarray, np.ndarray]]
) -> Outcomes:
    """Give the first of a row's copies the weight of all those that no split sets apart from it.

    If rows with the same features ever disagree, such rows merely coincide, and nothing is merged.
    """
    rows = counted_rows(outcomes)
    features, outcome = row_hashes(matrix[rows]), row_hashes(outcomes.numbers[rows])
    if not len(rows) > len(np.unique(features)) == len(np.unique(features + outcome)):
        return outcomes
    sides = np.zeros((len(outcomes), len(splits)), np.uint8)
    for number, (train, test) in enumerate(splits):
        sides[train, number], sides[test, number] = 1, 2
    keys = np.column_stack([features, row_hashes(sides[rows])])
    _, firsts, copies = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    masses, merged = outcomes.weights.masses, np.zeros(len(outcomes))
    merged[rows[firsts]] = np.bincount(copies, None if masses is None else masses[rows])
    return replace(outcomes, weights=RowWeights.of(merged))
