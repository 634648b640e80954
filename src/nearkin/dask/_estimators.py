"""A classifier and a regressor whose rows and outcomes stay on a cluster.

The client fetches the outcomes of the neighbours that it finds, and weighs them as one machine would.
"""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, Generic, Self, cast

import dask.array as da
import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.parameters import SearchParameters, check_parameters
from nearkin._estimators.predict.r_squared import r_squared
from nearkin._input import read
from nearkin._input.errors import rows_from
from nearkin._input.targets import as_labels, as_targets, as_values
from nearkin._input.types import ArrayInput
from nearkin._runtime.public import public
from nearkin._search.arguments import as_k, too_few
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.metrics.table import traits_of
from nearkin._search.metrics.units import in_scaled_units
from nearkin._tables.scaling import Scaler, fit_scaler, resolve_scale
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import LabelOutcomes, ValueOutcomes
from nearkin._votes.rules import Nearest, Weights
from nearkin._votes.voters import Combine, Kind
from nearkin.dask._index import Index
from nearkin.dask._shards import Shards, as_blocks, by_columns, in_blocks, in_memory, with_sizes
from nearkin.dask._voters import ShardedRows


@dataclass(eq=False, repr=False, kw_only=True)
class ShardedPredictor(SearchParameters, BaseEstimator, Generic[Kind], metaclass=ABCMeta):
    weights: Weights = "uniform"
    bandwidth: float = 1.0
    include_ties: bool | str = "share"

    @abstractmethod
    def _fit_outcomes(self, y: da.Array) -> tuple[Shards, Callable[[np.ndarray], Kind], dict[str, Any]]:
        """y on the workers, what makes outcomes of some of it, and the attributes that depend on it."""

    def fit(self, X: da.Array, y: Any) -> Self:
        """Index X, and keep it and y on the workers.

        Parameters
        ----------
        X : dask.array.Array of shape (rows, features)
            Numbers, with categories as integer codes.
        y : Dask or NumPy array of shape (rows,), or (rows, outputs) for regression
        """
        check_parameters(type(self).__name__, vars(self))
        X = as_blocks(X)
        shards, as_outcomes, state = self._fit_outcomes(_beside(y, X))
        scaler = self._fit_scaler(X)
        params = self.metric_params
        if params and not traits_of(self.metric).function:
            params = in_scaled_units(params, scaler.centre, scaler.spread)
        index = Index(
            X if scaler.spread is None else X.map_blocks(scaler.apply, n_jobs=1, meta=np.empty((0, 0))),
            self.metric,
            self.p or 2,
            params,
            "auto" if self.algorithm == "ball_tree" else self.algorithm,
            self.recall,
            self.n_jobs,
            feature_weights=cast(ArrayInput, self.feature_weights),  # an array's columns have no names
            categorical=cast(ArrayInput, self.categorical),
        )
        state |= {"n_features_in_": X.shape[1], "n_samples_fit_": len(X)}
        self.__dict__.update(
            state, _scaler=scaler, _index=index, _voters=ShardedRows(index, shards, as_outcomes)
        )
        return self

    def _fit_scaler(self, X: da.Array) -> Scaler:
        metric = MetricArguments(
            self.metric, self.p or 2, self.metric_params, X.shape[1], None, cast(ArrayInput, self.categorical)
        )
        if (scale := resolve_scale(self.scale, self.metric, metric.mixed)) is None:
            return Scaler()
        if "missing_values" in metric.params:
            raise ValueError(
                "Scaling would change the `missing_values`. Replace them by NaN, or pass scale=None."
            )
        return Scaler(*np.hstack(by_columns(partial(_scale_columns, scale, metric.categorical), X)))

    def _each_block(self, X: Any, answer: Callable[[Queries], Any]) -> list[Any]:
        check_is_fitted(self)
        if X is None:
            return [answer(Queries(None, np.arange(self.n_samples_fit_)))]
        answers, done = [], 0
        for block in in_blocks(X):
            with rows_from(done):
                self._index.check(block)
            matrix = read(block, "X", None).values
            matrix = matrix if issparse(matrix) else np.asarray(matrix)
            if not matrix.shape[0]:
                raise ValueError("X has no rows, but at least one is required.")
            answers.append(answer(Queries(self._scaler.apply(matrix))))
            done += matrix.shape[0]
        return answers

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and positions of each query's nearest rows. None asks for the training rows'."""
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        found = self._each_block(X, lambda queries: self._index.search(queries.matrix, k))
        distances, indices = map(np.concatenate, zip(*found, strict=True))
        return (distances, indices) if return_distance else indices

    def _predict(self, X: Any, combine: Combine[Kind]) -> np.ndarray:
        check_is_fitted(self)
        k, available = as_k(self.n_neighbors), self.n_samples_fit_ - (X is None)
        if k > available:
            raise too_few(k, available, X is None)
        rule = Nearest(k, self.weights, self.bandwidth, self.include_ties)
        return np.concatenate(
            self._each_block(X, lambda queries: rule.answer(self._voters, queries, combine))
        )


@public("nearkin.dask")
@dataclass(eq=False, repr=False)
class KNeighborsClassifier(ClassifierMixin, ShardedPredictor[LabelOutcomes]):
    """Classify by the vote of the k nearest rows of a Dask array. Predictions are NumPy arrays.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights, bandwidth, include_ties, tie_break, scale
        As in `nearkin.KNeighborsClassifier`. Scaling is learnt from all the rows.
    algorithm, metric, p, metric_params, n_jobs, categorical, feature_weights, recall
        As in `nearkin.dask.Index`.

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from nearkin.dask import KNeighborsClassifier
    >>> X = da.arange(8, chunks=4).reshape(-1, 1)
    >>> with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    ...     print(KNeighborsClassifier(3).fit(X, X[:, 0] > 3).predict([[1], [3.6]]))
    [False  True]
    """

    n_neighbors: int = 5
    tie_break: str = field(default="lowest", kw_only=True)

    def _fit_outcomes(
        self, y: da.Array
    ) -> tuple[Shards, Callable[[np.ndarray], LabelOutcomes], dict[str, Any]]:
        if y.ndim != 1:
            raise ValueError(
                f"y must have one label for each row, got shape {y.shape}. Fit a model per column."
            )
        found = Shards(_classes_in, y)
        classes = reduce(np.union1d, found.client.gather(found.futures))
        return (
            Shards(partial(_code_labels, classes), y),
            partial(_label_outcomes, classes),
            {"classes_": classes},
        )

    def predict(self, X: Any) -> np.ndarray:
        """The label with the most weight. `X=None` predicts each training row from the others."""
        codes = self._predict(X, partial(LabelOutcomes.winners, nearest=self.tie_break == "nearest"))
        return self.classes_[codes[:, 0]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the vote, in the order of `classes_`."""
        return self._predict(X, LabelOutcomes.shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`. The arguments may be Dask collections."""
        return super().score(X, in_memory(y), in_memory(sample_weight))


@public("nearkin.dask")
@dataclass(eq=False, repr=False)
class KNeighborsRegressor(RegressorMixin, ShardedPredictor[ValueOutcomes]):
    """Predict the weighted mean of the k nearest rows of a Dask array. Predictions are NumPy arrays.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights, bandwidth, include_ties, scale
        As in `nearkin.KNeighborsRegressor`. Scaling is learnt from all the rows.
    algorithm, metric, p, metric_params, n_jobs, categorical, feature_weights, recall
        As in `nearkin.dask.Index`.

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from nearkin.dask import KNeighborsRegressor
    >>> X = da.arange(8, chunks=4).reshape(-1, 1)
    >>> with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    ...     print(KNeighborsRegressor(2).fit(X, 10 * X[:, 0]).predict([[3.6]]))
    [35.]
    """

    n_neighbors: int = 5

    def _fit_outcomes(
        self, y: da.Array
    ) -> tuple[Shards, Callable[[np.ndarray], ValueOutcomes], dict[str, Any]]:
        return Shards(as_values, y), ValueOutcomes, {"_flat": y.ndim == 1}

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The weighted mean of the neighbours' targets and, with `return_std`, the spread among them."""
        both = self._predict(X, ValueOutcomes.means_and_spreads)
        mean, spread = np.moveaxis(both[:, 0] if self._flat else both, -1, 0).copy()
        return (mean, spread) if return_std else mean

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`. The arguments may be Dask collections."""
        return r_squared(in_memory(y), self.predict(X), in_memory(sample_weight))


def _beside(y: Any, X: da.Array) -> da.Array:
    """y in blocks that match those of X."""
    y = y if isinstance(y, da.Array) else da.from_array(as_targets(y, len(X)), chunks=-1, name=False)
    y = with_sizes(y)
    if y.ndim not in (1, 2) or len(y) != len(X):
        raise ValueError(f"y must have a row for each of the {len(X)} rows of X, got shape {y.shape}.")
    return y.rechunk((X.chunks[0], *y.shape[1:]))


def _scale_columns(scale: str, coded: np.ndarray, values: np.ndarray, columns: slice) -> Any:
    scaler = fit_scaler(
        np.asarray(read(values, "X", None).values), scale, np.flatnonzero(coded[columns]).tolist(), n_jobs=1
    )
    return np.array([scaler.centre, scaler.spread])


def _classes_in(y: np.ndarray) -> np.ndarray:
    return as_labels(y).classes[0]


def _label_outcomes(classes: np.ndarray, codes: np.ndarray) -> LabelOutcomes:
    return LabelOutcomes([classes], codes[None])


def _code_labels(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    (labels,), (codes,) = as_labels(y)
    return classes.searchsorted(labels).astype(np.int32)[codes]
