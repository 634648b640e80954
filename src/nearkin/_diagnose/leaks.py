"""Columns that alone give the outcome away, as one does that was recorded after it."""

from collections.abc import Collection

import numpy as np
from scipy.stats import rankdata

# Rows with nearly the same value differ in outcome by at most this share of what random rows do.
LEAK_AMONG_CLASSES = 0.05  # in how often they disagree
LEAK_AMONG_NUMBERS = 0.02  # in the squared difference of their ranks
# Unless random rows would disagree this many times, a column may separate the classes by chance.
FEWEST_DISAGREEMENTS = 10


def leaking_columns(
    matrix: np.ndarray, category_columns: Collection[int], outcomes: np.ndarray, are_classes: bool
) -> list[int]:
    """Each row is compared with the next in the column's order. `outcomes` are codes, or numbers."""
    # Among equal values the rows' own order would decide, and a table may be sorted by its outcome.
    shuffled = np.random.default_rng(0).permutation(len(matrix))
    matrix, outcomes = matrix[shuffled], outcomes[shuffled]
    counts = np.unique(outcomes, return_counts=True)[1]
    disagreement = 1 - np.square(counts / len(outcomes)).sum()
    # Even a perfect column has to pass from each class to the next.
    unavoidable = len(counts) - 1 if are_classes else 0
    if disagreement * len(outcomes) - unavoidable < FEWEST_DISAGREEMENTS:
        return []
    ranks = rankdata(outcomes)
    allowed = LEAK_AMONG_CLASSES * disagreement if are_classes else LEAK_AMONG_NUMBERS * 2 * ranks.var()

    def leaks(column: int) -> bool:
        order = matrix[:, column].argsort()
        steps, spared = np.diff(ranks[order]), unavoidable
        if column in category_columns:
            steps, spared = steps[np.diff(np.nan_to_num(matrix[order, column], nan=-1)) == 0], 0
        losses = np.count_nonzero(steps) - spared if are_classes else steps @ steps
        return bool(2 * len(steps) >= len(order) and losses <= allowed * (len(steps) - spared))

    return [*filter(leaks, range(matrix.shape[1]))]
