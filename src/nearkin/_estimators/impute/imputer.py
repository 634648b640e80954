"""Fill the missing values in a table from the nearest rows."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.random import RandomState
from sklearn.utils.validation import check_scalar

from nearkin._estimators.impute.base import Imputer, votes_on
from nearkin._estimators.impute.metric_trial import error_ratio
from nearkin._estimators.impute.training import TrainingTable
from nearkin._estimators.parameters import Metric, Seed, check_parameters
from nearkin._input.types import ArrayInput, ColumnChoice, ColumnWeights, TableInput
from nearkin._runtime.public import public
from nearkin._search.index import Index
from nearkin._search.metrics.table import names_with
from nearkin._votes.empty_rows import warn_if_empty_rows_dominate
from nearkin._votes.rules import Nearest, Weights
from nearkin._warnings import MissingValuesWarning, warn


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class KNNImputer(Imputer):
    """Fill each missing value from the nearest training rows that have one in that column.

    Numbers and dates get the donors' mean or median, categories and flags their vote. Distances use
    observed values only. A row that shares no column with any donor is filled from all of them alike.

    A table of numbers and flags comes back as an array, as from scikit-learn. Any other table comes back
    as the same kind of frame, with its index and dtypes, so whole-number columns are rounded.

    Parameters
    ----------
    missing_values : number, str or None, default=np.nan
        What marks a missing value. NaN, None and NA stand for each other and for NaT.
    n_neighbors : int, default=5
        Donors for each missing value.
    weights : str or callable, default="uniform"
        Any choice that `KNeighborsRegressor` takes.
    metric : {"auto", "expected_euclidean", "nan_euclidean", "gower"} or callable, default="auto"
        "auto" is "expected_euclidean" on a mixed table, and for draws. On numbers it is scikit-learn's
        "nan_euclidean", unless that fills hidden known cells clearly worse. A callable gets two rows, with
        NaN for their missing values, and the keyword `missing_values`.
    copy : bool, default=True
        If False, a writable float array is filled in place.
    add_indicator : bool, default=False
        Append a column of flags for each column that had missing values at fit.
    keep_empty_features : bool, default=False
        Keep the columns that had no value at fit, filling numeric ones with 0, instead of dropping them.
    statistic : {"mean", "median"}, default="mean"
        How the donors' numbers are combined.
    bandwidth : float, default=1.0
        The distance scale of the "exponential" and "gaussian" weights.
    include_ties : {"share", True, False}, default="share"
        How donors at the k-th distance count, as in `KNeighborsRegressor`.
    scale : {"auto", "standard", "minmax", "robust"} or None, default="auto"
        Scaling for distances; the result stays in the original units. "auto" is "standard" if a column is
        categorical or holds times, and None otherwise.
    categorical : list of str or int, optional
        Further columns to treat as categories, by name or position.
    feature_weights : dict or array-like, optional
        Each column's weight in the distance.
    recall : float, optional
        The share of true neighbours to find; exact by default.
    sample_posterior : bool, default=False
        Fill each value with a donor's own, drawn by its weight, which keeps the spread that a mean loses.
        Each call of `transform` draws anew, as multiple imputation needs.
    random_state : int or RandomState, optional
        Seeds those draws.
    n_jobs : int, optional
        Threads; all usable cores by default.

    Attributes
    ----------
    metric_ : str or callable
        The metric in use.
    indicator_ : Bunch or None
        With `add_indicator`, its `features_` are the positions of the columns that get one.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when the columns have names.

    Examples
    --------
    >>> from nearkin import KNNImputer
    >>> rows = [[1.0, "ash"], [2.0, "ash"], [9.0, "oak"], [1.5, None], [None, "oak"]]
    >>> KNNImputer(n_neighbors=1).fit_transform(rows)[3:].tolist()
    [[1.5, 'ash'], [9.0, 'oak']]
    """

    missing_values: object = np.nan
    n_neighbors: int = 5
    weights: Weights = "uniform"
    metric: Metric = "auto"
    copy: bool = True
    add_indicator: bool = False
    keep_empty_features: bool = False
    statistic: str = "mean"
    bandwidth: float = 1.0
    include_ties: bool | str = "share"
    scale: str | None = "auto"
    categorical: ColumnChoice | None = None
    feature_weights: ColumnWeights | None = None
    recall: float | None = None
    sample_posterior: bool = False
    random_state: Seed = None
    n_jobs: int | None = None

    _parts: ClassVar = {"_table": TrainingTable}

    def fit(self, X: TableInput, y: object = None, sample_weight: ArrayInput | None = None) -> Self:
        """Keep the rows of X as donors. `y` is ignored, and `sample_weight` multiplies a donor's vote."""
        self._check_parameters()
        metric = "nan_euclidean" if self.metric == "auto" else self.metric
        encoder, matrix, weights, incomplete = self._read(
            X, sample_weight, scale=self.scale, metric=metric, feature_weights=self.feature_weights
        )
        # "nan_euclidean" favours donors that lack a query's values, so draws would be unrelated to those.
        if self.metric == "auto" and (self.sample_posterior or not encoder.numeric):
            metric = "expected_euclidean"
        options = {"recall": self.recall, "n_jobs": self.n_jobs, **encoder.index_options()}
        index_by = partial(Index, encoder.scaled(matrix, self.n_jobs), **options)
        index = index_by(metric=partial(metric, missing_values=np.nan) if callable(metric) else metric)
        # In a table of numbers, scikit-learn averages a flag that is held as floats.
        n_levels, dummies = votes_on(encoder, matrix, float_flags=not encoder.numeric)
        columns = np.array(matrix.T, np.float64, order="C")
        table = TrainingTable(index, columns, n_levels, encoder.origins, weights)
        if self.metric == "auto" and metric == "nan_euclidean":
            other = partial(index_by, metric="expected_euclidean")
            if worse := error_ratio(table, other, self._rule(), self.statistic == "median"):
                metric = "expected_euclidean"
                table = replace(table, index=worse[1])
                warn(
                    f"On known cells that were hidden, 'nan_euclidean' had {worse[0]:.2f} times the error of "
                    "'expected_euclidean', so KNNImputer uses that. Name either as `metric` to choose; "
                    "'nan_euclidean' gives scikit-learn's values.",
                    MissingValuesWarning,
                )
        else:
            warn_if_empty_rows_dominate(index, self.n_neighbors)
        self._adopt_columns(encoder, table.donors.counts == 0, incomplete, dummies)
        self._table = table
        self.metric_ = metric
        return self

    def _estimate(self, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        queries = self._encoder.scaled(rows, self.n_jobs)
        return self._table.estimate(queries, wanted, self._rule(), self.statistic == "median")

    def _draw(self, rows: np.ndarray, columns: list[int], random: RandomState) -> np.ndarray:
        donors = self._table.draw(self._encoder.scaled(rows, self.n_jobs), columns[0], self._rule(), random)
        return self._table.columns[np.ix_(np.array(columns), donors)].T

    def _rule(self) -> Nearest:
        return Nearest(self.n_neighbors, self.weights, self.bandwidth, self.include_ties)

    def _check_parameters(self) -> None:
        check_parameters("KNNImputer", vars(self))
        check_scalar(self.n_neighbors, "n_neighbors", Integral)
        if self.statistic not in ("mean", "median"):
            raise ValueError(f"statistic must be 'mean' or 'median', got {self.statistic!r}.")
        names = ("auto", *names_with("missing"))
        if not (callable(self.metric) or self.metric in names):
            raise ValueError(f"metric must be one of {names} or a function, got {self.metric!r}.")
