"""An imputer that learns, for each column, which other columns make rows alike."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearkin._core.distinct import number_rows
from nearkin._estimators.impute.base import Imputer, voted_levels
from nearkin._estimators.impute.blend import WAYS, Blend
from nearkin._estimators.impute.guesses import fit_guesses
from nearkin._estimators.impute.learnt_table import LearntTable
from nearkin._learning.order import content_order
from nearkin._runtime.public import public
from nearkin._search.index import Index
from nearkin._tables.doubts import repeats_by_chance
from nearkin._tables.dummies import dummy_sets
from nearkin._tables.scaling import Scaler, fit_scaler


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class AutoKNNImputer(Imputer):
    """Fill missing values from neighbours, under a metric learnt for each column. It needs no argument.

    Each column is predicted from the others as by `AutoKNNRegressor` or `AutoKNNClassifier`, in two rounds.
    Known cells are hidden to choose how to blend that with plain neighbours and the mean or mode, and to
    report the error. The result is repeatable, and comes back as from `KNNImputer`.

    `fit` learns the columns that have missing values, or all if none has. Any other is learnt when
    `transform` first needs it.

    Parameters
    ----------
    missing_values, copy, add_indicator, keep_empty_features, categorical, n_jobs
        As in `KNNImputer`.

    Attributes
    ----------
    errors_ : dict of lists
        A line for each column learnt by `fit`, ready for a data frame: its "column", the "measure" ("RMSE",
        in the column's units or seconds, or "share wrong"), the "error" on hidden cells, and the
        "baseline", which is that of the mean or the mode.
    best_params_ : dict
        By column, the "shares" of the ways in its blend, and the "importances" of the other columns in its
        learnt metric.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's mean importance for filling the others. They sum to 1.
    indicator_, n_features_in_, feature_names_in_
        As in `KNNImputer`.

    Examples
    --------
    >>> import numpy as np
    >>> from nearkin import AutoKNNImputer
    >>> side, noise = np.random.default_rng(0).uniform(1, 10, (2, 200))
    >>> squares = np.column_stack([side, side**2, noise])
    >>> imputer = AutoKNNImputer().fit(squares)
    >>> imputer.transform([[3, np.nan, 5]]).round().tolist()
    [[3.0, 9.0, 5.0]]
    """

    missing_values: Any = np.nan
    copy: bool = True
    add_indicator: bool = False
    keep_empty_features: bool = False
    categorical: Any = None
    n_jobs: int | None = None

    _parts: ClassVar = {"_table": LearntTable, "_scaler": Scaler}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to fill the columns of X from each other. `y` is ignored."""
        encoder, matrix = self._read(X, metric="nan_euclidean")
        dummies = dummy_sets(encoder, matrix)
        counts = np.count_nonzero(~np.isnan(matrix), axis=0)
        matrix = _without_copies(matrix)
        # In this order every sample and every sum is the same, however the table was arranged.
        rows, order = content_order(matrix, np.zeros((len(matrix), 1)))
        arranged = np.ascontiguousarray(matrix[np.ix_(rows, order)], np.float64)
        n_levels = voted_levels(encoder, dummies)[order]
        scaler = fit_scaler(arranged, "standard", np.flatnonzero(n_levels).tolist(), self.n_jobs)
        categorical = np.flatnonzero(np.isin(order, encoder.category_columns)).tolist()
        index = Index(
            scaler.apply(arranged), "nan_euclidean", n_jobs=self.n_jobs, categorical=categorical or None
        )
        incomplete = (counts > 0) & (counts < encoder.n_rows)
        columns = np.flatnonzero((incomplete if incomplete.any() else counts)[order]).tolist()
        guesses = fit_guesses(index.rows(), index.metric.categorical)
        table = LearntTable(index, n_levels, encoder.origins[order], guesses)
        table.learn(columns)
        self._adopt_columns(encoder, counts, dummies)
        self._table = table
        self._scaler = scaler
        self._order = order
        self._limits = np.fmin.reduce(arranged), np.fmax.reduce(arranged)
        self._report()
        return self

    def _estimate(self, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        order, scaler = self._order, self._scaler
        filled = self._table.estimate(scaler.apply(rows[:, order], self.n_jobs), wanted[:, order])
        return scaler.undo(filled).clip(*self._limits)[:, order.argsort()][wanted]

    def _report(self) -> None:
        encoder, table = self._encoder, self._table
        assert self._scaler.spread is not None
        labels = encoder.labels or list(range(encoder.n_features))
        self.errors_: dict[str, list[Any]] = {"column": [], "measure": [], "error": [], "baseline": []}
        self.best_params_ = {}
        totals = np.zeros(encoder.n_features)
        for column in sorted(table.blends, key=self._order.__getitem__):
            blend, position, unit = (
                table.blends[column],
                int(self._order[column]),
                self._scaler.spread[column],
            )
            name = position if encoder.matrix_labels is None else encoder.matrix_labels[position]
            self.errors_["column"].append(name)
            self.errors_["measure"].append("share wrong" if table.n_levels[column] else "RMSE")
            self.errors_["error"].append(float(blend.error * unit))
            self.errors_["baseline"].append(float(blend.baseline * unit))
            importances = np.bincount(table.origins[blend.predictors], _importances(blend), len(totals))
            self.best_params_[name] = {
                "shares": dict(zip(WAYS, blend.shares.tolist(), strict=False)),
                "importances": {labels[j]: float(importances[j]) for j in np.flatnonzero(importances)},
            }
            # A column that the others say little about says little about them.
            totals += importances * (max(0, 1 - blend.error / blend.baseline) if blend.baseline > 0 else 0)
        self.feature_importances_ = (
            totals / totals.sum() if totals.any() else np.full(len(totals), 1 / len(totals))
        )


def _without_copies(matrix: np.ndarray) -> np.ndarray:
    """A hidden cell would be filled from its row's copy, as a missing one cannot be.

    Rows that merely coincide are all kept: there, a missing value does have such donors.
    """
    first = number_rows(np.ascontiguousarray(matrix))[1]
    return matrix if len(first) == len(matrix) or repeats_by_chance(matrix) else matrix[first]


def _importances(blend: Blend) -> np.ndarray:
    """Of the predictors, averaged over the rounds."""
    if not blend.models:
        return np.zeros(len(blend.predictors))
    return np.mean([model.importances for model in blend.models], axis=0)
