"""Regression that needs no arguments, with intervals that adapt to the row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import RegressorMixin

from nearkin._estimators.auto.base import AutoKNN
from nearkin._estimators.auto.folds import DefaultFolds
from nearkin._estimators.predict.intervals import check_coverage, checked_levels
from nearkin._estimators.predict.r_squared import r_squared
from nearkin._holdout.conformal import Conformal, Expected
from nearkin._holdout.splits import Matrix
from nearkin._input.targets import as_targets, as_values
from nearkin._input.types import ArrayInput, TableInput, TargetInput
from nearkin._learning.donors import DONORS, MOST_DONORS
from nearkin._learning.errors import Errors
from nearkin._learning.novelty import Cases
from nearkin._runtime.public import public
from nearkin._votes.outcomes import ValueOutcomes
from nearkin._votes.row_weights import RowWeights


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

    def predict(self, X: TableInput, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The prediction, within the range of y. With `return_std`, also the RMS error to expect in each."""
        matrix = self._encoded(X)
        if not return_std:
            return self._outcomes.shaped(
                self._novelty.answer(
                    matrix, lambda cases: cases.mean(self._model.predict(cases.matrix, cases.later))
                )
            )
        predicted, deviation = self._from_errors(
            matrix,
            lambda errors, expected: np.array([expected.predicted.mean(axis=1), errors.deviation(expected)]),
            DONORS,
        )
        return predicted, deviation

    def predict_quantiles(self, X: TableInput, q: ArrayInput) -> np.ndarray:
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
        quantiles = self._from_errors(
            matrix, lambda errors, expected: errors.quantiles(expected, levels.ravel())
        )
        result = np.stack(quantiles, axis=-1)
        return result if levels.ndim else result[..., 0]

    def predict_interval(self, X: TableInput, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold the true value for a share of new rows.

        The interval is conformal, from the errors of held-out rows. It is wide where the neighbours disagree
        or are far away, and is not negative if y never was. It misses as often above as below, unless it is
        narrower to start every interval at a limit of y, as with counts that are often 0. It is
        wider for a query with a missing value, an unseen level, a later date or a value beyond the range.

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
        low, high = self._from_errors(matrix, lambda errors, expected: errors.interval(expected, coverage))
        return low, high

    def score(self, X: TableInput, y: TargetInput, sample_weight: ArrayInput | None = None) -> float:
        """The R² of `predict`."""
        return r_squared(y, np.asarray(self.predict(X)), sample_weight)

    @property
    def _outcomes(self) -> ValueOutcomes:
        outcomes = self._model.learnt.outcomes
        assert isinstance(outcomes, ValueOutcomes)
        return outcomes

    def _from_errors(
        self, matrix: Matrix, ask: Callable[[Conformal, Expected], np.ndarray], donors: int = MOST_DONORS
    ) -> list[np.ndarray]:
        """`ask` gives some arrays, each with a value for each query and output."""
        model, novelty = self._model, self._novelty

        def respond(cases: Cases) -> np.ndarray:
            errors = model.blend_for(cases.later).calibration
            assert isinstance(errors, Errors)
            both = model.predict_with_difficulty(cases.matrix, cases.later)
            expected = novelty.expected(
                cases, both[:, 0], both[:, 1], model.later.drift if model.later else None
            )
            return ask(errors.conformal, expected).swapaxes(0, 1)

        answers = novelty.answer(matrix, respond, donors=donors)
        return [self._outcomes.shaped(each.copy()) for each in answers.swapaxes(0, 1)]

    def _read(self, y: TargetInput, n_rows: int, weights: RowWeights) -> ValueOutcomes:
        y = as_targets(y, n_rows)
        return ValueOutcomes(as_values(y), y.ndim == 1, weights=weights)
