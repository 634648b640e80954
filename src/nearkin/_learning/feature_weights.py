"""`feature_weights="learn"`: a weight for each column of a table, from its outcomes."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin._learning.descent import (
    NEIGHBORS,
    learn_weights,
    rows_to_learn_from,
    schedule_for,
    weighted_index,
)
from nearkin._learning.targets import counted_rows, in_content_order, masses_of, shows_signal, targets_of
from nearkin._votes.outcomes import Outcomes

# Each part of the rows is held out in turn, to test the weights learnt from the others.
PARTS = 3
MOST_TESTED = 2000


def learn_feature_weights(
    matrix: Any,
    outcomes: Outcomes,
    categorical: list[int] | None = None,
    power: float = 2,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Weights with a mean of 1, for the terms ``abs(a - b) ** power`` of a matrix that may hold NaN.

    They are all 1 unless they predict held-out rows better than chance would. The order of the rows and
    columns plays no part, and nor do the columns' units.
    """
    if issparse(matrix):
        raise ValueError(
            "feature_weights='learn' needs dense X. Pass X.toarray(), or use AutoKNNClassifier or "
            "AutoKNNRegressor, which take sparse rows."
        )
    equal = np.ones(matrix.shape[1])
    if len(counted_rows(outcomes)) < 2 * PARTS or matrix.shape[1] == 1:
        return equal
    matrix = np.asarray(matrix)
    rows, columns = in_content_order(matrix, outcomes, n_jobs)
    rows = rows[: rows_to_learn_from(matrix)]
    is_category = np.isin(columns, categorical or [])
    points, units = _standardised(matrix[rows][:, columns].astype(np.float64), is_category)
    targets, masses = targets_of(outcomes, rows), masses_of(outcomes, rows)

    logs, predicted, tested = [], [], []
    parts = np.arange(len(points)) % PARTS
    for part in range(PARTS):
        train, test = np.flatnonzero(parts != part), np.flatnonzero(parts == part)[:MOST_TESTED]
        metric: dict[str, Any] = {"categorical": is_category, "power": power, "n_jobs": n_jobs}
        weights = learn_weights(
            points[train], targets[train], masses[train], equal[columns], schedule_for(len(train)), **metric
        )
        index = weighted_index(points[train], weights, **metric)
        found = train[index.search(points[test], min(NEIGHBORS, len(train) // 2)).indices]
        shares = masses[found] / masses[found].sum(axis=1, keepdims=True)
        predicted.append(np.einsum("qk,qkt->qt", shares, targets[found]) - targets[train].mean(axis=0))
        tested.append(test)
        logs.append(np.log(weights))
    held_out = np.concatenate(tested)
    if not shows_signal(np.vstack(predicted), targets[held_out], masses[held_out]):
        return equal
    in_units = np.full(len(equal), -np.inf)
    in_units[columns] = np.mean(logs, axis=0) - power * np.log(units)
    weights = np.exp(in_units - in_units.max())
    return weights / weights.mean()


def _standardised(matrix: np.ndarray, categorical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix in units of each column's deviation, and those units, which are infinite for a constant.

    A missing number goes to the mean, and a missing level matches no other.
    """
    missing = ~np.isfinite(matrix)
    present = np.ma.masked_array(matrix, missing)
    ranges = (present.max(axis=0) - present.min(axis=0)).filled(0)
    centred = (present - present.mean(axis=0)) / np.where(ranges > 0, ranges, np.inf)
    deviations = np.where(ranges > 0, centred.std(axis=0).filled(0), 1)
    codes = np.where(missing, -2.0 - np.arange(len(matrix))[:, None], matrix)
    points = np.where(categorical, codes, centred.filled(0) / deviations).astype(np.float32)
    if not ranges.any():
        return points, np.ones(len(ranges))
    return points, np.where(ranges > 0, np.where(categorical, 1, ranges * deviations), np.inf)
