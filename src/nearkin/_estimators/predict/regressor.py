"""Regression by the weighted mean of the neighbours, with spreads, quantiles and intervals."""

import math
import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from nearkin._core.votes.aggregate import Votes
from nearkin._estimators.predict.voting import KVoting, RadiusVoting, Voting, can_grow, fit_weights
from nearkin._runtime.public import public
from nearkin._tables.targets import as_floats, as_targets, as_values
from nearkin._votes.batches import Queries

# More residuals than this would move an interval's coverage by under 0.2%.
CALIBRATION_ROWS = 50_000
# These take effect without a new fit, so residuals are remembered together with their values.
LIVE_PARAMETERS = ("n_neighbors", "radius", "weights", "bandwidth", "include_ties")


class Regressor(RegressorMixin, Voting):
    """Targets are kept as float64, a column for each output."""

    @available_if(can_grow)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add training rows. Scaling stays as first fitted; new category levels are welcome."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The weighted mean of the neighbours' targets. `X=None` predicts each training row from the others.

        With `return_std`, also return the spread among those targets: their sample deviation when the
        weights are equal, and NaN when one neighbour holds all the weight.
        """
        if not return_std:
            return self._shaped(self._predict(X, self._means))
        both = self._predict(X, self._means_and_spreads)
        return self._shaped(both[..., 0].copy()), self._shaped(both[..., 1].copy(), warn=False)

    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Weighted quantiles of the neighbours' targets.

        Parameters
        ----------
        X : table, array, sparse matrix or None
        q : float or list of floats from 0 to 1

        Returns
        -------
        quantiles : ndarray
            Shaped as the prediction, with a last axis for `q` if that is a list.
        """
        levels = as_floats(q, "q")
        if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must be a number from 0 to 1, or a list of them, got {q!r}.")
        result = self._shaped(self._predict(X, lambda votes: votes.quantiles(self._values, levels.ravel())))
        return result if levels.ndim else result[..., 0]

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, adaptive: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold the true value for a share of new rows.

        The interval is conformal: the prediction, plus and minus a quantile of the training rows'
        leave-one-out errors. It is infinite if there are too few rows to promise the coverage.

        Parameters
        ----------
        X : table, array, sparse matrix or None
        coverage : float, default=0.9
        adaptive : bool, default=False
            Measure errors against the spread of the neighbours, so that the interval is wide where they
            disagree and narrow where they agree. Otherwise every query gets the same width.

        Returns
        -------
        low, high : ndarray
        """
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9, got {coverage!r}.")
        both = self._predict(X, self._means_and_spreads)
        errors, spreads = self._residuals()
        rank = max(1, math.ceil((len(errors) + 1) * coverage - 1e-9))
        if rank > len(errors):
            warnings.warn(
                f"{len(errors)} rows are too few to promise a coverage of {coverage}, so the interval is "
                "infinite. Lower `coverage`, or fit more rows.",
                stacklevel=2,
            )
            half: Any = np.inf
        elif adaptive:
            ratios = errors / _difficulty(spreads, errors)
            half = np.partition(ratios, rank - 1, axis=0)[rank - 1] * _difficulty(both[..., 1], errors)
        else:
            half = np.partition(errors, rank - 1, axis=0)[rank - 1]
        return self._shaped(both[..., 0] - half), self._shaped(both[..., 0] + half, warn=False)

    def _residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """The sizes of the leave-one-out errors and the spreads beside them, a column for each output."""
        settings = [getattr(self, name, None) for name in LIVE_PARAMETERS]
        if self._calibration is None or self._calibration[0] != settings:
            rows = np.arange(self.n_samples_fit_) if self._allow is None else np.flatnonzero(self._allow)
            if len(rows) > CALIBRATION_ROWS:
                rows = np.sort(np.random.default_rng(0).choice(rows, CALIBRATION_ROWS, replace=False))
            both = self._predict(Queries(None, rows), self._means_and_spreads)
            errors, answered = np.abs(both[..., 0] - self._values[rows]), ~np.isnan(both[:, 0, 0])
            self._calibration: Any = settings, errors[answered], both[answered, :, 1]
        return self._calibration[1:]

    def _means_and_spreads(self, votes: Votes) -> np.ndarray:
        return np.dstack([self._means(votes), votes.spreads(self._values)])

    def _means(self, votes: Votes, cuts: np.ndarray | None = None) -> np.ndarray:
        return votes.means(self._values, cuts)

    def _shaped(self, result: np.ndarray, warn: bool = True) -> np.ndarray:
        return result[:, 0] if self._flat else result

    def _outcomes(self, rows: np.ndarray) -> list[np.ndarray]:
        return list(self._values[rows].T)

    def _fit_outcomes(self, y: Any, n_rows: int, weights: Any, append: bool, classes: Any) -> dict[str, Any]:
        y = as_targets(y, n_rows)
        values, flat = as_values(y), y.ndim == 1
        if append:
            if values.shape[1] != self._values.shape[1]:
                raise ValueError(
                    f"y has {values.shape[1]} outputs, but the model has {self._values.shape[1]}."
                )
            values, flat = np.vstack([self._values, values]), self._flat
        return {"_values": values, "_flat": flat, "_calibration": None, **fit_weights(weights)}


@public("nearkin")
@dataclass(eq=False, repr=False)
class KNeighborsRegressor(Regressor, KVoting):
    """Predict the weighted mean of the k nearest training rows.

    Parameters
    ----------
    n_neighbors, weights, bandwidth, include_ties
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, scale, categorical, feature_weights, recall
        As in `NearestNeighbors`.

    Attributes
    ----------
    n_features_in_, n_samples_fit_, feature_names_in_, effective_metric_, effective_metric_params_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor
    >>> model = KNeighborsRegressor(3).fit([[0], [1], [2], [9]], [10, 20, 30, 99])
    >>> model.predict([[1.2]], return_std=True)
    (array([20.]), array([10.]))
    """

    n_neighbors: Any = 5


@public("nearkin")
@dataclass(eq=False, repr=False)
class RadiusNeighborsRegressor(Regressor, RadiusVoting):
    """Predict the weighted mean of the training rows within a radius, or NaN if there is none.

    Parameters
    ----------
    radius : float, default=1.0
        Also where the tapering weights, such as "triangular", reach 0.
    weights, bandwidth
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, scale, categorical, feature_weights, recall
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 99]).predict([[0.5]])
    array([15.])
    """

    radius: Any = 1.0

    def _shaped(self, result: np.ndarray, warn: bool = True) -> np.ndarray:
        if warn and np.isnan(result).any():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.", stacklevel=3
            )
        return super()._shaped(result)


def _difficulty(spreads: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """How large an error to expect. A few neighbours may agree by chance, or a single one have no spread."""
    typical = errors.mean(axis=0)
    return np.where(np.isnan(spreads), typical, spreads) + np.where(typical > 0, typical / 4, 1)
