"""A classifier and a regressor whose rows and outcomes stay on a cluster.

The client fetches the outcomes of the neighbours that it finds, and weighs them as one machine would.
"""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import getitem
from typing import Any, Self

import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from nearkin._core.votes.aggregate import Votes
from nearkin._estimators.parameters import SearchParameters, check_parameters
from nearkin._estimators.pickling import aligned
from nearkin._runtime.public import public
from nearkin._search.arguments import as_k
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import read
from nearkin._tables.encoder import UNSCALED_METRICS
from nearkin._tables.scaling import SCALES, Scaler, fit_scaler
from nearkin._tables.targets import as_labels, as_targets, as_values
from nearkin._votes.batches import Queries, answer_nearest
from nearkin._votes.weights import TAPERING, Neighborhoods, Weights, weigh
from nearkin.dask._index import Index
from nearkin.dask._shards import Shards, as_blocks, by_columns, in_blocks, rows_from, with_sizes


@dataclass(eq=False, repr=False, kw_only=True)
class Voting(SearchParameters, BaseEstimator, metaclass=ABCMeta):
    weights: Weights = "uniform"
    bandwidth: float = 1.0
    include_ties: bool = False

    @abstractmethod
    def _fit_outcomes(self, y: da.Array) -> dict[str, Any]:
        """The fitted attributes that depend on y, `_outcomes` among them."""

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
        state = self._fit_outcomes(_beside(y, X))
        scaler = self._fit_scaler(X)
        index = Index(
            X if scaler.spread is None else X.map_blocks(scaler.apply, meta=np.empty((0, 0))),
            self.metric,
            self.p or 2,
            self.metric_params,
            "auto" if self.algorithm == "ball_tree" else self.algorithm,
            self.recall,
            self.n_jobs,
            feature_weights=self.feature_weights,
            categorical=self.categorical,
        )
        self.__dict__.update(
            state, _scaler=scaler, _index=index, n_features_in_=X.shape[1], n_samples_fit_=len(X)
        )
        return self

    def _fit_scaler(self, X: da.Array) -> Scaler:
        if self.scale not in SCALES:
            raise ValueError(f"The 'scale' parameter must be one of {SCALES}, got {self.scale!r}.")
        coded = Metric(
            self.metric, self.p or 2, self.metric_params, X.shape[1], None, self.categorical
        ).categorical
        scale = ("standard" if coded.any() else None) if self.scale == "auto" else self.scale
        if scale is None or self.metric in UNSCALED_METRICS:
            return Scaler()
        return Scaler(*np.hstack(by_columns(partial(_scale_columns, scale, coded), X)))

    def _each_block(self, X: Any, answer: Callable[[Queries], Any]) -> list[Any]:
        check_is_fitted(self)
        if X is None:
            return [answer(Queries(None, np.arange(self.n_samples_fit_)))]
        answers, done = [], 0
        for block in in_blocks(X):
            with rows_from(done):
                self._index.check(block)
            matrix = read(block, "X", None).values
            if not matrix.shape[0]:
                raise ValueError("X has no rows, but at least one is required.")
            answers.append(answer(Queries(self._scaler.apply(matrix))))
            done += matrix.shape[0]
        return answers

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and positions of each query's nearest rows. None asks for the training rows'."""
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        found = self._each_block(X, lambda queries: queries.search(self._index, k, None))
        distances, indices = map(np.concatenate, zip(*found, strict=True))
        return (distances, indices) if return_distance else indices

    def _fetch(self, rows: np.ndarray) -> np.ndarray:
        return aligned(self._outcomes.take(getitem, rows).result())

    def _predict(
        self, X: Any, combine: Callable[[Votes, np.ndarray], np.ndarray], overall: Callable[[Any], Any]
    ) -> np.ndarray:
        """`overall` answers, from the whole training set, a query that can be compared with no row.

        It is given the outcomes of those queries if they are training rows, to leave them out; else None.
        """
        check_is_fitted(self)
        k = as_k(self.n_neighbors)

        def answer(found: Neighborhoods) -> np.ndarray:
            rows, places = np.unique(found.indices, return_inverse=True)
            found = found._replace(distances=aligned(found.distances), indices=places)
            votes = weigh(found, self.weights, self.bandwidth, None, k if self.include_ties else 0)
            result = combine(votes, self._fetch(rows))
            if votes.n_silent:
                silent = votes.silent()
                result[silent] = overall(None if found.own is None else self._fetch(found.own[silent]))
            return result

        ahead = (self.include_ties or self.weights in TAPERING) and k < self.n_samples_fit_ - (X is None)
        search = partial(
            answer_nearest, self._index, k=k, answer=answer, look_ahead=ahead, include_ties=self.include_ties
        )
        return np.concatenate(self._each_block(X, search))


@public("nearkin.dask")
@dataclass(eq=False, repr=False)
class KNeighborsClassifier(ClassifierMixin, Voting):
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

    def _fit_outcomes(self, y: da.Array) -> dict[str, Any]:
        if y.ndim != 1:
            raise ValueError(
                f"y must have one label for each row, got shape {y.shape}. Fit a model per column."
            )
        counted = Shards(_count_labels, y)
        found = counted.client.gather(counted.futures)
        classes = reduce(np.union1d, (labels for labels, _ in found))
        counts = np.zeros(len(classes), np.int64)
        for labels, block_counts in found:
            counts[classes.searchsorted(labels)] += block_counts
        return {
            "classes_": classes,
            "_counts": counts,
            "_outcomes": Shards(partial(_code_labels, classes), y),
        }

    def _overall(self, own: np.ndarray | None) -> np.ndarray:
        """Each class's share of the rows."""
        counts = self._counts if own is None else self._counts - (own[:, None] == range(len(self._counts)))
        return counts / counts.sum(-1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The label with the most weight. `X=None` predicts each training row from the others."""
        nearest = self.tie_break == "nearest"
        codes = self._predict(
            X,
            lambda votes, y: votes.winners(y, len(self.classes_), nearest),
            lambda own: self._overall(own).argmax(-1),
        )
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the vote, in the order of `classes_`."""
        return self._predict(X, lambda votes, y: votes.shares(y, len(self.classes_)), self._overall)


@public("nearkin.dask")
@dataclass(eq=False, repr=False)
class KNeighborsRegressor(RegressorMixin, Voting):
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

    def _fit_outcomes(self, y: da.Array) -> dict[str, Any]:
        return {"_outcomes": Shards(as_values, y), "_flat": y.ndim == 1, "_outputs": y.size // len(y)}

    def _overall(self, own: np.ndarray | None) -> np.ndarray:
        """The mean and deviation of each output."""
        shards = self._outcomes
        blocks = zip(shards.futures, np.diff(shards.starts).tolist(), strict=True)
        y = da.concatenate([da.from_delayed(block, (size, self._outputs), float) for block, size in blocks])
        count, (mean, variance) = len(y), da.stack([y.mean(0), y.var(0)]).compute()
        squares = count * variance
        if own is not None:
            count -= 1
            mean, squares = mean - (own - mean) / count, squares - (own - mean) ** 2 * len(y) / count
        return np.stack([mean, np.sqrt(np.maximum(squares, 0) / (count - 1 or np.nan))], -1)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The weighted mean of the neighbours' targets and, with `return_std`, the spread among them."""
        both = self._predict(X, lambda votes, y: np.dstack([votes.means(y), votes.spreads(y)]), self._overall)
        mean, spread = np.moveaxis(both[:, 0] if self._flat else both, -1, 0).copy()
        return (mean, spread) if return_std else mean


def _beside(y: Any, X: da.Array) -> da.Array:
    """y in blocks that match those of X."""
    y = y if isinstance(y, da.Array) else da.from_array(as_targets(y, len(X)), chunks=-1, name=False)
    y = with_sizes(y)
    if y.ndim not in (1, 2) or len(y) != len(X):
        raise ValueError(f"y must have a row for each of the {len(X)} rows of X, got shape {y.shape}.")
    return y.rechunk((X.chunks[0], *y.shape[1:]))


def _scale_columns(scale: str, coded: np.ndarray, values: np.ndarray, columns: slice) -> Any:
    scaler = fit_scaler(read(values, "X", None).values, scale, np.flatnonzero(coded[columns]).tolist())
    return np.array([scaler.centre, scaler.spread])


def _count_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (labels,), (codes,) = as_labels(y)
    return labels, np.bincount(codes)


def _code_labels(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    (labels,), (codes,) = as_labels(y)
    return classes.searchsorted(labels).astype(np.int32)[codes]
