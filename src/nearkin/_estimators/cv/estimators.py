"""Estimators that choose k, the weighting, the metric and the scaling by cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from nearkin._estimators.cv.evaluation import Evaluation
from nearkin._estimators.cv.row_scores import Accuracy, NegatedCost, NegatedSquaredError
from nearkin._estimators.cv.selection import NeighborsCV
from nearkin._estimators.parameters import ClassWeights
from nearkin._estimators.predict.classifier import KNeighborsClassifier
from nearkin._estimators.predict.predictor import QueryInput
from nearkin._estimators.predict.r_squared import r_squared
from nearkin._estimators.predict.regressor import KNeighborsRegressor
from nearkin._holdout.splits import is_splitter
from nearkin._input.types import ArrayInput, MatrixInput, TargetInput
from nearkin._runtime.public import public
from nearkin._votes.outcomes import LabelOutcomes, ValueOutcomes


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsClassifierCV(ClassifierMixin, NeighborsCV):
    """A `KNeighborsClassifier` whose parameters are chosen by cross-validation.

    Parameters
    ----------
    n_neighbors : int, list or "auto", default="auto"
        "auto" tries 1 to 30, and goes on in growing steps, up to 960, while the best is near the largest.
        Candidates larger than a fold allows are left out.
    weights, bandwidth, degree, p : one value or a list
    metric : one value or a list, default="auto"
        "auto" is "minkowski", or "expected_euclidean" if X or a query has missing values.
    scale : one value or a list, default="by_metric"
        "by_metric" is "standard", but None for a metric that is meant in the units of X, such as "cosine".
        Learnt again in each fold; once, from all rows, for leave-one-out.
    cv : int, "loo", splitter or list of splits, default=5
        A number means shuffled folds, stratified by class, that do not depend on the order of the rows.
    scoring : str or callable, optional
        Any scikit-learn scorer. The default is accuracy or, given `cost`, the negated mean cost, with rows
        weighted by `class_weight` if given.
    selection : {"best", "one_se"}, default="best"
        "one_se" takes the largest k within one standard error of the best score.
    random_state : int, RandomState or None, default=0
        Seeds the shuffle.
    include_ties, tie_break, class_weight, cost
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, metric_params, n_jobs, categorical, feature_weights, recall
        As in `NearestNeighbors`.

    Attributes
    ----------
    best_estimator_ : KNeighborsClassifier
        The chosen model, fitted on all rows. It predicts, but for later dates.
    best_params_ : dict
    later_params_ : dict or None
        If X has dates and `cv` is no splitter, those chosen on folds that run forward in time. They answer
        queries that are later than every training row.
    best_score_ : float
    best_index_ : int
    cv_results_ : dict
        With the keys of `GridSearchCV`. Leave-one-out counts as a single split.
    standard_errors_ : ndarray
        Of each candidate's mean score.
    n_splits_ : int
    classes_, n_features_in_, feature_names_in_, feature_weights_
        The chosen model's.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifierCV
    >>> X, y = [[0], [1], [2], [10], [11], [12]], [0, 0, 0, 1, 1, 1]
    >>> model = KNeighborsClassifierCV([1, 3, 5], cv="loo").fit(X, y)
    >>> model.cv_results_["mean_test_score"]
    array([1., 1., 0.])
    """

    tie_break: str = "lowest"
    class_weight: ClassWeights = None
    cost: MatrixInput | None = None

    _model_class = KNeighborsClassifier

    @property
    def _default_scoring(self) -> str:
        return "accuracy" if self.cost is None else "neg_mean_cost"

    @property
    def classes_(self) -> Any:
        return self._best.classes_

    def predict(self, X: QueryInput) -> np.ndarray:
        """The chosen model's `predict`."""
        return self._ask(X, lambda model, queries: model.predict(queries))

    def predict_proba(self, X: QueryInput) -> Any:
        """The chosen model's `predict_proba`."""
        return self._ask(X, lambda model, queries: model.predict_proba(queries))

    def _row_score(self, outcomes: LabelOutcomes) -> Accuracy | None:
        nearest = self.tie_break == "nearest"
        if self.scoring is None:
            # A score blind to class_weight would choose k = 1, where it has no effect.
            return (Accuracy if self.cost is None else NegatedCost)(outcomes, outcomes.weights, nearest)
        if self.scoring == "accuracy":
            return Accuracy(outcomes, outcomes.weights.take(slice(None)), nearest)
        return None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsRegressorCV(RegressorMixin, NeighborsCV):
    """A `KNeighborsRegressor` whose parameters are chosen by cross-validation.

    It has the parameters and attributes of `KNeighborsClassifierCV`, without those about classes.
    The default `scoring` is "neg_mean_squared_error".

    Examples
    --------
    >>> from nearkin import KNeighborsRegressorCV
    >>> X, y = [[x] for x in range(20)], [x + 3 * (-1) ** x for x in range(20)]
    >>> KNeighborsRegressorCV([2, 4, 16], cv="loo").fit(X, y).best_params_["n_neighbors"]
    4
    """

    _model_class = KNeighborsRegressor
    _default_scoring = "neg_mean_squared_error"

    def predict(self, X: QueryInput, return_std: bool = False) -> Any:
        """The chosen model's `predict`."""
        return self._ask(X, lambda model, queries: model.predict(queries, return_std))

    def predict_quantiles(self, X: QueryInput, q: ArrayInput) -> np.ndarray:
        """The chosen model's `predict_quantiles`."""
        return self._ask(X, lambda model, queries: model.predict_quantiles(queries, q))

    def predict_interval(
        self, X: QueryInput, coverage: float = 0.9, *, adaptive: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The chosen model's `predict_interval`, from its errors on the splits if `cv` gave any."""
        return self._ask(
            X, lambda model, queries: model.predict_interval(queries, coverage, adaptive=adaptive)
        )

    def score(self, X: QueryInput, y: TargetInput, sample_weight: ArrayInput | None = None) -> float:
        """The R² of `predict`."""
        return r_squared(y, self.predict(X), sample_weight)

    def _row_score(self, outcomes: ValueOutcomes) -> NegatedSquaredError | None:
        by_default = self.scoring in (None, self._default_scoring)
        return NegatedSquaredError(outcomes, outcomes.weights) if by_default else None

    def _calibrate(self, best: KNeighborsRegressor, evaluation: Evaluation) -> None:
        if evaluation.splits is not None and is_splitter(self.cv):
            best.calibration_ = best.calibration_.by_splits(evaluation.splits, best.n_samples_fit_)
