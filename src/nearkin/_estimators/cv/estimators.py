"""Estimators that choose k, the weighting, the metric and the scaling by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from nearkin._estimators.cv.selection import NeighborsCV
from nearkin._estimators.predict.classifier import KNeighborsClassifier
from nearkin._estimators.predict.regressor import KNeighborsRegressor
from nearkin._runtime.public import public
from nearkin._tables.targets import Labels

# The scorers that look for the label 1.
NEED_LABELS = ("f1", "precision", "recall", "jaccard", "average_precision")


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsClassifierCV(ClassifierMixin, NeighborsCV):
    """A `KNeighborsClassifier` whose parameters are chosen by cross-validation.

    Parameters
    ----------
    n_neighbors : int or list, default=1 to 30
        Candidates larger than a fold allows are left out.
    weights, metric : one value or a list
    scale : one value or a list, default="standard"
        Learnt again in each fold; once, from all rows, for leave-one-out.
    cv : int, "loo", splitter or list of splits, default=5
        A number means shuffled folds, stratified by class.
    scoring : str or callable, optional
        Any scikit-learn scorer. The default is accuracy, with rows weighted by `class_weight` if given.
    selection : {"best", "one_se"}, default="best"
        "one_se" takes the largest k within one standard error of the best score.
    random_state : int, RandomState or None, default=0
        Seeds the shuffle.
    bandwidth, include_ties, tie_break, class_weight, cost
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric_params, n_jobs, categorical, feature_weights, recall
        As in `NearestNeighbors`.

    Attributes
    ----------
    best_estimator_ : KNeighborsClassifier
        The chosen model, fitted on all rows. It makes the predictions.
    best_params_ : dict
    best_score_ : float
    best_index_ : int
    cv_results_ : dict
        With the keys of `GridSearchCV`. Leave-one-out counts as a single split.
    standard_errors_ : ndarray
        Of each candidate's mean score.
    n_splits_ : int
    classes_, n_features_in_, feature_names_in_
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
    class_weight: Any = None
    cost: Any = None

    _model_class = KNeighborsClassifier
    _default_scoring = "accuracy"

    @property
    def classes_(self) -> Any:
        return self._best.classes_

    def predict(self, X: Any) -> np.ndarray:
        """The chosen model's `predict`."""
        return self._best.predict(X)

    def predict_proba(self, X: Any) -> Any:
        """The chosen model's `predict_proba`."""
        return self._best.predict_proba(X)

    def _clean_y(self, model: Any) -> np.ndarray:
        return model._decode(model._labels.T)

    def _strata(self, model: Any) -> np.ndarray:
        return np.zeros(model.n_samples_fit_, int) if model.outputs_2d_ else model._labels[0]

    def _part_of_y(self, model: Any, rows: Any) -> Labels:
        # With all the classes, so that `cost` and the probabilities suit a fold that lacks one.
        return Labels(model._classes, np.ascontiguousarray(model._labels[:, rows]))

    def _row_scoring(self, model: Any, part: Any) -> tuple[Callable[..., Any], Callable[..., Any], Any]:
        return model._winners, lambda codes, right: (codes == right).all(axis=-1), part.codes.T

    def _scorer_y(self, model: Any, y: np.ndarray, part: Any) -> np.ndarray:
        """scikit-learn's scorers sort the labels at every call, which for text would be most of the work."""
        if y.ndim > 1 or y.dtype.kind not in "OUS" or callable(self.scoring) or self.scoring in NEED_LABELS:
            return y
        model.classes_ = np.arange(len(model.classes_))
        return part.codes[0]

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
    >>> X = [[x] for x in range(20)]
    >>> KNeighborsRegressorCV(cv="loo").fit(X, range(20)).best_params_["n_neighbors"]
    2
    """

    _model_class = KNeighborsRegressor
    _default_scoring = "neg_mean_squared_error"

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The chosen model's `predict`."""
        return self._best.predict(X, return_std)

    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """The chosen model's `predict_quantiles`."""
        return self._best.predict_quantiles(X, q)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, adaptive: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The chosen model's `predict_interval`."""
        return self._best.predict_interval(X, coverage, adaptive=adaptive)

    def _clean_y(self, model: Any) -> np.ndarray:
        return model._shaped(model._values)

    def _strata(self, model: Any) -> np.ndarray:
        return np.zeros(model.n_samples_fit_, int)

    def _part_of_y(self, model: Any, rows: Any) -> np.ndarray:
        return self._clean_y(model)[rows]

    def _row_scoring(self, model: Any, part: Any) -> tuple[Callable[..., Any], Callable[..., Any], Any]:
        truth = part.reshape(len(part), -1)
        return model._means, lambda means, right: -np.square(means - right).mean(axis=-1), truth
