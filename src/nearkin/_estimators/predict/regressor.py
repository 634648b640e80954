"""Regression by the weighted mean of the neighbours, with spreads, quantiles and intervals."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from nearkin._estimators.base import Encoded
from nearkin._estimators.parameters import NeighborCount, learns_weights
from nearkin._estimators.pickling import State
from nearkin._estimators.predict.intervals import (
    Calibration,
    HeldOutErrors,
    check_coverage,
    checked_levels,
    conformal_of,
    difficulty_of,
)
from nearkin._estimators.predict.predictor import (
    NearestVote,
    Predictor,
    QueryInput,
    RadiusVote,
    can_grow,
    fit_split,
)
from nearkin._estimators.predict.r_squared import r_squared
from nearkin._holdout.forward import Forward, date_columns, drift_of, forward_folds
from nearkin._holdout.repeats import has_many_copies
from nearkin._holdout.splits import (
    DEFAULT_FOLDS,
    Split,
    fewest_places,
    row_fingerprints,
    shuffled_splits,
)
from nearkin._holdout.subjects import find_subjects
from nearkin._input.targets import as_targets, as_values
from nearkin._input.types import ArrayInput, TableInput, TargetInput
from nearkin._learning.donors import MOST_DONORS
from nearkin._learning.novelty import Cases, Novelty
from nearkin._learning.targets import counted_rows, in_content_order, masses_of
from nearkin._runtime.lazy import once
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
    def partial_fit(self, X: TableInput, y: TargetInput, sample_weight: ArrayInput | None = None) -> Self:
        """Add training rows. Scaling stays as first fitted; new category levels are welcome."""
        return self._partial_fit(X, sample_weight, partial(self._read, y))

    def predict(self, X: QueryInput, return_std: bool = False) -> Any:
        """The weighted mean of the neighbours' targets. `X=None` predicts each training row from the others.

        With `return_std`, also return the spread among those targets: their sample deviation when the
        weights are equal, and NaN when one neighbour holds all the weight.
        """
        if not return_std:
            return self._prediction(self._answer(X, "means"))
        means, spreads = self._means_and_spreads(X)
        return self._prediction(means), self._outcomes.shaped(spreads)

    def predict_quantiles(self, X: QueryInput, q: ArrayInput) -> np.ndarray:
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
        self, X: QueryInput, coverage: float = 0.9, *, adaptive: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold the true value for approximately a share of new rows.

        This is a jackknife: the prediction, plus and minus a quantile of the errors on training rows that
        were held out, weighted by `sample_weight`. It is infinite if there are too few rows for the coverage.
        It is wider for a query with a missing value, an unseen level, a later date or a value beyond the
        range.

        Parameters
        ----------
        X : table, array, sparse matrix or None
        coverage : float, default=0.9
        adaptive : bool, default=False
            Measure errors against the spread of the neighbours, so that the interval is wide where they
            disagree and narrow where they agree. Otherwise every ordinary query gets the same width.

        Returns
        -------
        low, high : ndarray
        """
        check_coverage(coverage)
        queries = self._queries(X)

        novelty = self._novelty()

        def bounds(cases: Cases) -> np.ndarray:
            means, spreads = self._means_and_spreads(
                queries if cases.matrix is None else Queries(cases.matrix)
            )
            errors, weights = self._errors(cases.later), self.calibration_.weights
            difficulty = difficulty_of(errors, weights, spreads, adaptive)
            expected = novelty.expected(cases, means, difficulty, errors.drift)
            return conformal_of(errors, weights, adaptive).interval(expected, coverage).swapaxes(0, 1)

        if queries.matrix is None:
            both = bounds(Cases(None))
        else:
            self._index.check(queries.matrix)  # before donors fill what the metric refuses
            both = novelty.answer(queries.matrix, bounds, donors=MOST_DONORS)
        return self._prediction(both[:, 0].copy()), self._outcomes.shaped(both[:, 1].copy())

    def score(self, X: QueryInput, y: TargetInput, sample_weight: ArrayInput | None = None) -> float:
        """The R² of `predict`. As in `fit`, y may be sparse."""
        return r_squared(y, self.predict(X), sample_weight)

    def _errors(self, later: bool) -> HeldOutErrors:
        """Measured on first use, and again if a live parameter has changed."""
        settings, calibration = [getattr(self, name, None) for name in LIVE_PARAMETERS], self.calibration_
        if calibration.settings != settings:
            calibration = replace(calibration, settings=settings, errors=None, later_errors=None)
        if (errors := calibration.later_errors if later else calibration.errors) is None:
            errors = HeldOutErrors.joined([*self._held_out_errors(later)])
            self.calibration_ = (
                replace(calibration, later_errors=errors) if later else replace(calibration, errors=errors)
            )
        return errors

    def _novelty(self) -> Novelty:
        def build() -> Novelty:
            traits, encoder, none = self.voters_.traits, self._encoder, np.zeros(0, np.intp)
            if (
                traits.precomputed or traits.angular or issparse(self._index.rows([0]))
            ):  # columns have no range
                return Novelty(None, self._outcomes, none, none, (), none, None, learns_gaps=False)
            matrix = np.asarray(self._fit_X, np.float64)
            rows, columns = in_content_order(matrix, self._outcomes, self.n_jobs)
            shares = np.isin(np.arange(matrix.shape[1]), columns) * (
                1 if encoder.weights is None else encoder.weights
            )
            forward = self._forward_folds()
            return Novelty(
                matrix,
                self._outcomes.take(rows),
                rows,
                columns,
                encoder.category_columns,
                shares / (shares.sum() or 1),
                None if forward is None else forward.timeline,
                learns_gaps=False,
            )

        # The voters are made anew whenever the training rows change, and are not pickled.
        return once(self.voters_.__dict__, "novelty", build)

    def _forward_folds(self) -> Forward | None:
        if not (dates := date_columns(self._encoder)):
            return None
        matrix, outcomes = self._fit_X, self._outcomes
        seconds = self._encoder.scaler.undo(matrix)[:, dates]
        forward = forward_folds(matrix, dates, seconds, outcomes.numbers, counted_rows(outcomes))
        return forward if forward and self._fits_in(forward.splits) else None

    def _fits_in(self, splits: list[Split]) -> bool:
        return self.rule_.k == np.inf or self.rule_.k <= fewest_places(self._outcomes, splits)

    def _held_out_errors(self, later: bool) -> Iterator[HeldOutErrors]:
        outcomes, calibration, rows = self._outcomes, self.calibration_, self._fit_X
        keys = row_fingerprints(rows, outcomes, 0, self.n_jobs)
        undecided = calibration.splits is None and calibration.rows is None
        if forward := later and self._forward_folds():
            calibration = calibration.by_splits(forward.splits, len(outcomes))
        elif undecided and (splits := self._splits_where_leaving_one_out_flatters(keys)):
            calibration = calibration.by_splits(splits, len(outcomes))
        if self.metric_params and not issparse(rows):  # which are in the columns' own units
            rows = self._encoder.scaler.undo(rows)
        for train, test in calibration.held_out(outcomes, keys):
            model, queries = self, Queries(None, test)
            if train is not None:
                model = copy.copy(self)  # The metric may have come from a tree that was given as X.
                model.metric, model.p, model.metric_params = (
                    self.effective_metric_,
                    None,
                    self.effective_metric_params_,
                )
                queries = fit_split(model, Encoded(self._encoder, rows), outcomes, train, test)
            means, spreads = model._means_and_spreads(queries)
            errors, drift = outcomes.values[test] - means, None
            if forward and train is not None:
                times = self._fit_X[:, forward.timeline.column]
                drift = drift_of(times, (train, test), errors, masses_of(outcomes, test))
            yield HeldOutErrors(test, abs(errors), spreads, drift)

    def _splits_where_leaving_one_out_flatters(self, keys: np.ndarray) -> list[Split] | None:
        """A row that is left out of its own vote may be repeated, or have helped to learn the weights."""
        outcomes, rows = self._outcomes, self._fit_X
        if len(outcomes) < DEFAULT_FOLDS or (issparse(rows) and self.voters_.traits.precomputed):
            return None
        repeated = has_many_copies(rows, outcomes, keys, self._encoder.category_columns)
        if (subjects := find_subjects(rows, outcomes, keys, self._encoder.category_columns)) is not None:
            keys, repeated = subjects.numbers, True
        if not (repeated or learns_weights(self)):
            return None
        splits = shuffled_splits(keys, outcomes, DEFAULT_FOLDS, repeated)
        return splits if self._fits_in(splits) else None

    def _means_and_spreads(self, X: QueryInput) -> tuple[np.ndarray, np.ndarray]:
        both = self._answer(X, "means_and_spreads")
        return both[..., 0].copy(), both[..., 1].copy()

    def _prediction(self, result: np.ndarray) -> np.ndarray:
        return self._outcomes.shaped(result)

    def _read(self, y: TargetInput, n_rows: int) -> ValueOutcomes:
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

    n_neighbors: NeighborCount = 5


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

    radius: float = 1.0

    def _prediction(self, result: np.ndarray) -> np.ndarray:
        if np.isnan(result).any():
            message = "One or more samples have no neighbors within specified radius; predicting NaN."
            warn(message, NoNeighborsWarning)
        return super()._prediction(result)
