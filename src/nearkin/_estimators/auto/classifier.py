"""Classification that needs no arguments."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from nearkin._estimators.auto.base import AutoKNN
from nearkin._estimators.auto.folds import DefaultFolds
from nearkin._estimators.parameters import ClassWeights
from nearkin._estimators.predict.classes import checked_cost, weights_by_class
from nearkin._input.targets import read_labels
from nearkin._input.types import ArrayInput, TableInput, TargetInput
from nearkin._learning.blending import width_of
from nearkin._learning.linear import merits
from nearkin._learning.novelty import Cases
from nearkin._learning.probabilities import Probabilities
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
    random_state : int, RandomState or None, default=0
        Seeds the folds and the samples of rows that are learnt from.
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
        Each column's share of what the predictions lose when one column is unknown. It is measured on first
        use.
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

    class_weight: ClassWeights = None
    cost: ArrayInput | None = None

    _default_folds = DefaultFolds(n_folds=4, fewest_rows=500)
    _default_scoring = "neg_brier_score"

    def predict(self, X: TableInput) -> np.ndarray:
        """The likeliest label or, with `cost`, the one of least expected cost."""
        matrix, outcomes = self._encoded(X), self._outcomes

        def codes(cases: Cases) -> np.ndarray:
            return np.array(
                [merit.argmax(axis=1) for merit in merits(outcomes, self._probabilities(cases))]
            ).T

        return outcomes.decode(self._novelty.answer(matrix, codes, width_of(outcomes)))

    def predict_proba(self, X: TableInput) -> np.ndarray | list[np.ndarray]:
        """Each class's probability, in the order of `classes_`; a list of them for several outputs."""
        matrix, outcomes = self._encoded(X), self._outcomes
        by_output = outcomes.by_output(self._novelty.answer(matrix, self._probabilities, width_of(outcomes)))
        return by_output if len(by_output) > 1 else by_output[0]

    @property
    def _outcomes(self) -> LabelOutcomes:
        outcomes = self._model.learnt.outcomes
        assert isinstance(outcomes, LabelOutcomes)
        return outcomes

    def _probabilities(self, cases: Cases) -> np.ndarray:
        predicted = cases.mean(self._model.predict(cases.matrix, cases.later))
        if cases.excess is None:
            return predicted
        calibration = self._model.blend.calibration
        assert isinstance(calibration, Probabilities)
        return calibration.softened(predicted, self._novelty.distances(cases.excess), len(self._outcomes))

    def _read(self, y: TargetInput, n_rows: int, weights: RowWeights) -> LabelOutcomes:
        labels = read_labels(y, n_rows)
        if self.class_weight is not None:
            by_class = weights_by_class(self.class_weight, labels, weights.places)
            weights = RowWeights.of(weights.given, weights.repeats, by_class)
        return LabelOutcomes(*labels, checked_cost(self.cost, labels.classes), weights=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
