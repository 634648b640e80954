"""Regression by the weighted mean of the neighbours, with spreads, quantiles and intervals."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from nearkin._estimators.base import Encoded
from nearkin._estimators.parameters import learns_weights
from nearkin._estimators.pickling import State
from nearkin._estimators.predict.intervals import Calibration, HeldOutErrors, check_coverage, checked_levels
from nearkin._estimators.predict.predictor import NearestVote, Predictor, RadiusVote, can_grow, fit_split
from nearkin._estimators.predict.r_squared import r_squared
from nearkin._holdout.splits import (
    DEFAULT_FOLDS,
    Split,
    fewest_places,
    has_repeated_rows,
    row_keys,
    shuffled_splits,
)
from nearkin._input.targets import as_targets, as_values
from nearkin._runtime.public import public
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import ValueOutcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._warnings import NoNeighborsWarning, warn

# These take effect without a new fit, so errors are remembered together with their values.
LIVE_PARAMETERS = ("n_neighbors", "radius", "weights", "bandwidth", "include_ties", "degree")


class Regressor(RegressorMixin, Predictor[ValueOutcomes]):
    """A predictor of numbers."""

    calibration_: Calibration
    _parts: ClassVar = {"_outcomes": ValueOutcomes, "calibration_": Calibration}

    @available_if(can_grow)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add training rows. Scaling stays as first fitted; new category levels are welcome."""
        return self._partial_fit(X, sample_weight, partial(self._read, y))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The weighted mean of the neighbours' targets. `X=None` predicts each training row from the others.

        With `return_std`, also return the spread among those targets: their sample deviation when the
        weights are equal, and NaN when one neighbour holds all the weight.
        """
        if not return_std:
            return self._prediction(self._answer(X, "means"))
        means, spreads = self._means_and_spreads(X)
        return self._prediction(means), self._outcomes.shaped(spreads)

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
        levels = checked_levels(q)
        result = self._prediction(self._answer(X, "quantiles", levels=levels.ravel()))
        return result if levels.ndim else result[..., 0]

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, adaptive: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold the true value for approximately a share of new rows.

        This is a jackknife: the prediction, plus and minus a quantile of the errors on training rows that
        were held out, weighted by `sample_weight`. It is infinite if there are too few rows for the coverage.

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
        check_coverage(coverage)
        means, spreads = self._means_and_spreads(X)
        settings = [getattr(self, name, None) for name in LIVE_PARAMETERS]
        calibration = self.calibration_
        if calibration.errors is None or calibration.settings != settings:
            calibration = self.calibration_ = calibration.measured(settings, self._held_out_errors())
        half = calibration.half_widths(coverage, spreads if adaptive else None)
        return self._prediction(means - half), self._outcomes.shaped(means + half)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`. As in `fit`, y may be sparse."""
        return r_squared(y, self.predict(X), sample_weight)

    def _held_out_errors(self) -> Iterator[HeldOutErrors]:
        outcomes, calibration = self._outcomes, self.calibration_
        keys = row_keys(self._fit_X, outcomes, 0, self.n_jobs)
        undecided = calibration.splits is None and calibration.rows is None
        if undecided and (splits := self._splits_where_leaving_one_out_flatters(keys)):
            calibration = calibration.by_splits(splits, len(outcomes))
        for train, test in calibration.held_out(outcomes, keys):
            model, queries = self, Queries(None, test)
            if train is not None:
                model = copy.copy(self)
                queries = fit_split(model, Encoded(self._encoder, self._fit_X), outcomes, train, test)
            means, spreads = model._means_and_spreads(queries)
            yield HeldOutErrors(test, np.abs(means - outcomes.values[test]), spreads)

    def _splits_where_leaving_one_out_flatters(self, keys: np.ndarray) -> list[Split] | None:
        """A row that is left out of its own vote may have copies, or have helped to learn the weights."""
        outcomes, rows = self._outcomes, self._fit_X
        if len(outcomes) < DEFAULT_FOLDS or (issparse(rows) and self.voters_.traits.precomputed):
            return None
        repeated = has_repeated_rows(rows, outcomes, keys)
        if not (repeated or learns_weights(self)):
            return None
        splits = shuffled_splits(keys, outcomes, DEFAULT_FOLDS, repeated)
        k = self.rule_.k
        return splits if k == np.inf or k <= fewest_places(outcomes, splits) else None

    def _means_and_spreads(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        both = self._answer(X, "means_and_spreads")
        return both[..., 0].copy(), both[..., 1].copy()

    def _prediction(self, result: np.ndarray) -> np.ndarray:
        return self._outcomes.shaped(result)

    def _read(self, y: Any, n_rows: int) -> ValueOutcomes:
        y = as_targets(y, n_rows)
        return ValueOutcomes(as_values(y), y.ndim == 1)

    def _appended(self, new: ValueOutcomes) -> ValueOutcomes:
        old = self._outcomes
        if new.values.shape[1] != old.values.shape[1]:
            raise ValueError(f"y has {new.values.shape[1]} outputs, but the model has {old.values.shape[1]}.")
        return ValueOutcomes(np.vstack([old.values, new.values]), old.flat)

    def _outcome_state(self, outcomes: ValueOutcomes, weights: RowWeights) -> State:
        return {
            "_outcomes": ValueOutcomes(outcomes.values, outcomes.flat, weights=weights),
            "calibration_": Calibration(weights.masses),
        }

    def _grown_state(self, outcomes: ValueOutcomes, weights: RowWeights) -> State:
        calibration = Calibration(weights.masses, self.calibration_.splits)
        return self._outcome_state(outcomes, weights) | {"calibration_": calibration}


@public("nearkin")
@dataclass(eq=False, repr=False)
class KNeighborsRegressor(NearestVote, Regressor):
    """Predict the weighted mean of the k nearest training rows.

    Parameters
    ----------
    n_neighbors, weights, bandwidth, include_ties, degree
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, scale, categorical, feature_weights, recall
        As in `NearestNeighbors`. `feature_weights="learn"` learns the weights from y.

    Attributes
    ----------
    feature_weights_ : ndarray
        Only with `feature_weights`.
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
class RadiusNeighborsRegressor(RadiusVote, Regressor):
    """Predict the weighted mean of the training rows within a radius, or NaN if there is none.

    Parameters
    ----------
    radius : float, default=1.0
        Also where the tapering weights, such as "triangular", reach 0.
    weights, bandwidth, include_ties, degree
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

    def _prediction(self, result: np.ndarray) -> np.ndarray:
        if np.isnan(result).any():
            message = "One or more samples have no neighbors within specified radius; predicting NaN."
            warn(message, NoNeighborsWarning)
        return super()._prediction(result)
