"""An imputer that learns, for each column, which other columns make rows alike."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState

from nearkin._estimators.impute.base import Imputer, votes_on
from nearkin._estimators.impute.blend import WAYS, Blend
from nearkin._estimators.impute.guesses import fit_guesses
from nearkin._estimators.impute.learnt_table import LearntTable
from nearkin._estimators.parameters import Seed, check_parameters
from nearkin._holdout.repeats import number_cases
from nearkin._input.types import ArrayInput, ColumnChoice, TableInput
from nearkin._learning.order import content_order
from nearkin._runtime.public import public
from nearkin._search.index import Index
from nearkin._tables.scaling import Scaler, fit_scaler


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class AutoKNNImputer(Imputer):
    """Fill missing values from neighbours, under a metric learnt for each column. It needs no argument.

    Each column is predicted from the others as by `AutoKNNRegressor` or `AutoKNNClassifier`, in two rounds.
    Known cells are hidden to choose how to blend that with plain neighbours and the mean or mode, and to
    report the error. The result is repeatable, and comes back as from `KNNImputer`.

    `fit` learns the columns that have missing values, or all if none has. Any other is learnt when
    `transform` first needs it. A frame's columns are matched by name.

    Parameters
    ----------
    missing_values, copy, add_indicator, keep_empty_features, categorical, random_state, n_jobs
        As in `KNNImputer`.
    sample_posterior : bool, default=False
        Fill each number with that of a donor whose estimate is alike, and each category with a level drawn by
        its probability. Each call of `transform` draws anew, as multiple imputation needs.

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

    missing_values: object = np.nan
    copy: bool = True
    add_indicator: bool = False
    keep_empty_features: bool = False
    categorical: ColumnChoice | None = None
    sample_posterior: bool = False
    random_state: Seed = None
    n_jobs: int | None = None

    _parts: ClassVar = {"_table": LearntTable, "_scaler": Scaler}

    def fit(self, X: TableInput, y: object = None, sample_weight: ArrayInput | None = None) -> Self:
        """Learn to fill the columns of X from each other. `y` is ignored.

        `sample_weight` multiplies each row's vote, and its part in the learning and in `errors_`.
        """
        check_parameters("AutoKNNImputer", vars(self))
        encoder, matrix, weights, incomplete = self._read(X, sample_weight, metric="nan_euclidean")
        n_levels, dummies = votes_on(encoder, matrix, float_flags=True)
        low, high = np.fmin.reduce(matrix).astype(np.float64), np.fmax.reduce(matrix).astype(np.float64)
        # A column that never varies is filled from its limits. An index needs one column, even so.
        used = np.flatnonzero(high > low) if (high > low).any() else np.isnan(low).argmin(keepdims=True)
        categorical = np.isin(used, encoder.category_columns)
        matrix, masses = _without_copies(
            matrix[:, used], weights.masses, np.flatnonzero(categorical).tolist()
        )
        # In this order every sample and every sum is the same, however the table was arranged.
        rows, columns = content_order(matrix, np.zeros((len(matrix), 1)), masses)
        values, order = np.ascontiguousarray(matrix[np.ix_(rows, columns)], np.float64), used[columns]
        scaler = fit_scaler(values, "standard", np.flatnonzero(n_levels[order]).tolist(), self.n_jobs)
        categories = np.flatnonzero(categorical[columns]).tolist() or None
        index = Index(scaler.apply(values), "nan_euclidean", n_jobs=self.n_jobs, categorical=categories)
        guesses = fit_guesses(index.rows(), index.metric.categorical)
        table = LearntTable(
            index,
            n_levels[order],
            encoder.origins[order],
            guesses,
            masses=None if masses is None else masses[rows],
        )
        has_donors = ~np.isnan(low)
        lacking = incomplete & has_donors
        table.learn(np.flatnonzero((lacking if lacking.any() else has_donors)[order]).tolist())
        self._adopt_columns(encoder, ~has_donors, incomplete, dummies)
        self._table = table
        self._scaler = scaler
        self._values = values  # as they were given, since undoing the scaling would round a donor's value
        # The table's columns come first.
        self._order = np.append(order, np.delete(np.arange(len(low)), order))
        self._limits = low[self._order], high[self._order]
        self._report()
        return self

    def _matched(self, X: TableInput) -> TableInput:
        return self._encoder.matched(X)

    def _estimate(self, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        used = self._order[: len(self._table.n_levels)]
        filled = np.zeros(rows.shape)
        filled[:, : len(used)] = self._scaler.undo(self._table.estimate(self._queries(rows), wanted[:, used]))
        return filled.clip(*self._limits)[:, self._order.argsort()][wanted]

    def _draw(self, rows: np.ndarray, columns: list[int], random: RandomState) -> np.ndarray:
        places = self._order.argsort()[columns]
        varying = places < len(self._table.n_levels)
        drawn = np.tile(self._limits[0][places], (len(rows), 1))
        if varying[0]:
            donors = self._table.draw(self._queries(rows), places[varying].tolist(), random)
            drawn[:, varying] = self._values[np.ix_(donors, places[varying])]
        else:
            drawn[:, varying] = np.nan
        return drawn

    def _queries(self, rows: np.ndarray) -> np.ndarray:
        return self._scaler.apply(rows[:, self._order[: len(self._table.n_levels)]], self.n_jobs)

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


def _without_copies(
    matrix: np.ndarray, masses: np.ndarray | None, category_columns: list[int]
) -> tuple[np.ndarray, np.ndarray | None]:
    """A hidden cell would be filled from its row's copy, as a missing one cannot be.

    Rows that merely coincide are all kept: there, a missing value does have such donors.
    """
    if (cases := number_cases(matrix, None, category_columns)) is None:
        return matrix, masses
    _, first, cases = np.unique(cases, return_index=True, return_inverse=True)
    return matrix[first], None if masses is None else np.bincount(cases, masses) / np.bincount(cases)


def _importances(blend: Blend) -> np.ndarray:
    """Of the predictors, averaged over the rounds."""
    if not blend.models:
        return np.zeros(len(blend.predictors))
    return np.mean([model.column_shares for model in blend.models], axis=0)
