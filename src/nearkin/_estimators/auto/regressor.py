"""Regression that needs no arguments, with intervals that adapt to the row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from nearkin._estimators.auto.base import AutoKNN
from nearkin._estimators.auto.folds import DefaultFolds
from nearkin._estimators.predict.intervals import check_coverage, checked_levels, conformal_quantile
from nearkin._estimators.predict.r_squared import r_squared
from nearkin._input.targets import as_targets, as_values
from nearkin._learning.calibration import Errors
from nearkin._runtime.public import public
from nearkin._votes.outcomes import ValueOutcomes
from nearkin._votes.row_weights import RowWeights

# With fewer held-out rows than this beyond each bound, the two sides are calibrated together.
ROWS_IN_A_TAIL = 2


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class AutoKNNRegressor(RegressorMixin, AutoKNN):
    """Predict numbers from nearest neighbours in a metric learnt from y. It takes any table as it is.

    It has the parameters and attributes of `AutoKNNClassifier`, without those about classes.
    Its scores are minus the root mean squared error of the held-out rows, and by default it has five folds.

    Examples
    --------
    >>> import numpy as np
    >>> from nearkin import AutoKNNRegressor
    >>> X = np.random.default_rng(0).uniform(size=(500, 5))
    >>> model = AutoKNNRegressor().fit(X, 10 * X[:, 3])
    >>> model.feature_importances_ > 0.5
    array([False, False, False,  True, False])
    """

    # More than a classifier's, since they calibrate the intervals.
    _default_folds = DefaultFolds(n_folds=5, fewest_rows=1200)
    _default_scoring = "neg_root_mean_squared_error"

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The prediction, within the range of y. With `return_std`, also the RMS error to expect in each."""
        matrix = self._encoded(X)
        shaped = self._model.outcomes.shaped
        if not return_std:
            return shaped(self._model.predict(matrix))
        predicted, difficulty = self._model.predict_with_difficulty(matrix)
        errors = self._errors
        spread = np.sqrt(np.average(errors.scores**2, axis=0, weights=errors.masses))
        return shaped(predicted), shaped(difficulty * spread)

    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Quantiles of the value: the prediction plus those of the held-out errors, scaled to the row.

        Parameters
        ----------
        X : table, array or sparse matrix
        q : float or list of floats from 0 to 1

        Returns
        -------
        quantiles : ndarray
            Shaped as the prediction, with a last axis for `q` if that is a list.
        """
        levels, matrix = checked_levels(q), self._encoded(X)
        errors = self._errors
        scores = np.quantile(
            errors.scores, levels.ravel(), axis=0, weights=errors.masses, method="inverted_cdf"
        )
        result = np.stack(self._at_scores(matrix, scores), axis=-1)
        return result if levels.ndim else result[..., 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold the true value for a share of new rows.

        The interval is conformal, from the errors of held-out rows. It is wide where the neighbours disagree
        or are far away, and is not negative if y never was. It misses as often above as below, unless it is
        narrower to start every interval at a limit of y, as with counts that are often 0.

        Parameters
        ----------
        X : table, array or sparse matrix
        coverage : float, default=0.9

        Returns
        -------
        low, high : ndarray
        """
        check_coverage(coverage)
        matrix = self._encoded(X)
        low, high = self._at_scores(matrix, _bounds(self._errors, coverage))
        return low, high

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        return r_squared(y, self.predict(X), sample_weight)

    @property
    def _errors(self) -> Errors:
        assert isinstance(self._model.calibration, Errors)
        return self._model.calibration

    def _at_scores(self, matrix: Any, scores: np.ndarray) -> list[np.ndarray]:
        """The values whose errors, over their difficulty, would be each of `scores`."""
        predicted, difficulty = self._model.predict_with_difficulty(matrix)
        return [
            self._model.outcomes.shaped(self._errors.values(each, predicted, difficulty)) for each in scores
        ]

    def _read(self, y: Any, n_rows: int, weights: RowWeights) -> ValueOutcomes:
        y = as_targets(y, n_rows)
        return ValueOutcomes(as_values(y), y.ndim == 1, weights=weights)


def _bounds(errors: Errors, coverage: float) -> np.ndarray:
    """The least and greatest score within the interval, in shape (2, outputs)."""
    masses, outward = errors.masses, np.hstack([-errors.scores, errors.scores])
    if masses.sum() ** 2 / (masses @ masses) * (1 - coverage) / 2 < ROWS_IN_A_TAIL:
        return np.outer([-1, 1], conformal_quantile(abs(errors.scores), coverage, masses))
    below, above = np.split(conformal_quantile(outward, (1 + coverage) / 2, masses), 2)
    only_below, only_above = np.split(conformal_quantile(outward, coverage, masses), 2)
    endless = np.full(len(below), np.inf)
    return errors.narrowest(np.array([[-below, above], [-endless, only_above], [-only_below, endless]]))
