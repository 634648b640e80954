"""Classification that needs no arguments."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from nearkin._estimators.auto.base import AutoKNN
from nearkin._estimators.auto.folds import DefaultFolds
from nearkin._estimators.predict.classes import checked_cost, weights_by_class
from nearkin._input.targets import read_labels
from nearkin._learning.linear import merits
from nearkin._runtime.public import public
from nearkin._votes.outcomes import LabelOutcomes
from nearkin._votes.row_weights import RowWeights


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class AutoKNNClassifier(ClassifierMixin, AutoKNN):
    """Classify by nearest neighbours in a metric learnt from the labels. It takes any table as it is.

    Parameters
    ----------
    cv : int, splitter or list of splits, optional
        The folds on which k, the weighting and the degree are chosen, and the score is measured. The metric
        is learnt again in each. The default takes four folds, or on a large table the first one or two.
    class_weight, cost
        As in `KNeighborsClassifier`.
    categorical, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    cv_results_ : dict
        With the keys of `GridSearchCV`: the held-out score of each smoother by itself. "share" is its part
        in the blend that predicts.
    best_params_, best_index_
        Those of the smoother with the largest share.
    best_score_ : float
        The blend's held-out score: minus the Brier score, as scikit-learn's "neg_brier_score".
    standard_errors_, n_splits_
        As in `KNeighborsClassifierCV`.
    feature_importances_ : ndarray of shape (features,)
        Each column's mean share of the squared distance between two rows.
    classes_, n_features_in_, n_samples_fit_, feature_names_in_
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import AutoKNNClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> AutoKNNClassifier().fit(X, y).predict([[5.0, 3.4, 1.5, 0.2]])
    array([0])
    """

    class_weight: Any = None
    cost: Any = None

    _default_folds = DefaultFolds(n_folds=4, fewest_rows=500)
    _default_scoring = "neg_brier_score"

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label or, with `cost`, the one of least expected cost."""
        matrix = self._encoded(X)
        outcomes = self._model.outcomes
        codes = [merit.argmax(axis=1) for merit in merits(outcomes, self._model.predict(matrix))]
        return outcomes.decode(np.array(codes).T)

    def predict_proba(self, X: Any) -> Any:
        """Each class's probability, in the order of `classes_`; a list of them for several outputs."""
        matrix = self._encoded(X)
        by_output = self._model.outcomes.by_output(self._model.predict(matrix))
        return by_output if len(by_output) > 1 else by_output[0]

    def _read(self, y: Any, n_rows: int, weights: RowWeights) -> LabelOutcomes:
        labels = read_labels(y, n_rows)
        if self.class_weight is not None:
            by_class = weights_by_class(self.class_weight, labels, weights.places)
            weights = RowWeights.of(weights.given, weights.repeats, by_class)
        return LabelOutcomes(*labels, checked_cost(self.cost, labels.classes), weights=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
