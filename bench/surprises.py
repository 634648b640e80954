"""How often AutoKNNRegressor's 90% intervals hold on queries that are unlike the training rows."""

import numpy as np
import pandas as pd

from nearkin import AutoKNNRegressor

KINDS = {
    "missing": "The most important column missing",
    "beyond": "The top 15% of a column, held out",
    "later": "The latest 20% of dates, held out",
}
FEWEST_VALUES = 20  # of a column whose top is held out
MOST_ASKED = 2000


def coverages(X, y, groups, split):
    """For those of the `KINDS` that the table allows.

    The top is that of the most important column of numbers.
    """

    def fitted(rows):
        return AutoKNNRegressor(n_jobs=1).fit(
            X.iloc[rows], y[rows], groups=None if groups is None else groups[rows]
        )

    def coverage(model, table, rows):
        rows = np.random.default_rng(0).permutation(rows)[:MOST_ASKED]
        low, high = model.predict_interval(table.iloc[rows])
        return np.mean((low <= y[rows]) & (y[rows] <= high))

    def above(column, share):
        held_out = (column > column.quantile(1 - share)).to_numpy()
        return coverage(fitted(np.flatnonzero(~held_out)), X, np.flatnonzero(held_out))

    model = fitted(split[0])
    ranked = X.columns[np.argsort(-model.feature_importances_)]
    found = {
        "missing": coverage(
            model, X.assign(**{ranked[0]: X[ranked[0]].mask(np.ones(len(X), bool))}), split[1]
        )
    }
    numbers = [
        label for label in ranked if X[label].dtype.kind in "fiu" and X[label].nunique() >= FEWEST_VALUES
    ]
    if numbers and X[numbers[0]].quantile(0.85) < X[numbers[0]].max():
        found["beyond"] = above(X[numbers[0]], 0.15)
    if dates := [label for label in ranked if pd.api.types.is_datetime64_any_dtype(X[label])]:
        found["later"] = above(X[dates[0]], 0.2)
    return found
