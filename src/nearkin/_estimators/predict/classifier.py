"""Classification by the vote of the neighbours."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from nearkin._estimators.parameters import ClassWeights, NeighborCount
from nearkin._estimators.predict.classes import appended, checked_cost, weights_by_class, widened
from nearkin._estimators.predict.predictor import NearestVote, Predictor, RadiusVote, can_grow
from nearkin._input.targets import Labels, read_indicators, read_labels
from nearkin._input.tensors import as_array, holds_tensors
from nearkin._input.types import ArrayInput, MatrixInput, TableInput, TargetInput
from nearkin._runtime.public import public
from nearkin._runtime.records import State
from nearkin._votes.outcomes import LabelOutcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._warnings import NoNeighborsWarning, warn


class ScoredClassifier(ClassifierMixin):
    """scikit-learn's mixin, whose `score` takes no tensors."""

    def score(self, X: TableInput | None, y: TargetInput, sample_weight: ArrayInput | None = None) -> float:
        """The share of the rows of X whose labels are all predicted rightly."""
        given = (as_array(each) if holds_tensors(each) else each for each in (y, sample_weight))
        return float(super().score(X, *given))


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ScoredClassifier, Predictor[LabelOutcomes]):
    """A predictor of labels."""

    tie_break: str = "lowest"
    class_weight: ClassWeights = None
    cost: MatrixInput | None = None

    _parts: ClassVar = {"_outcomes": LabelOutcomes}

    @available_if(can_grow)
    def partial_fit(
        self,
        X: TableInput,
        y: TargetInput,
        classes: TargetInput | None = None,
        sample_weight: ArrayInput | None = None,
    ) -> Self:
        """Add training rows. Scaling stays as first fitted; new labels and category levels are welcome.

        `classes` lists labels to give a column in `predict_proba` before any row has them.
        """
        return self._partial_fit(X, sample_weight, partial(self._read, y, classes=classes))

    def predict(self, X: TableInput | None) -> np.ndarray:
        """The label with the most weight or, given `cost`, the least expected cost.

        `X=None` predicts each training row from the others.
        """
        return self._decode(self._winners(X))

    def predict_proba(self, X: TableInput | None) -> Any:
        """Each class's share of the vote, in the order of `classes_`; a list of them for several outputs."""
        shares = self._shares(X)
        return shares if self.outputs_2d_ else shares[0]

    def _winners(self, X: TableInput | None) -> np.ndarray:
        if self.tie_break == "nearest":
            return self._answer(X, "winners", nearest=True)
        return self._answer(X, "winners")

    def _shares(self, X: TableInput | None) -> list[np.ndarray]:
        shares = self._answer(X, "shares")
        return self._outcomes.by_output(shares)

    def _decode(self, codes: np.ndarray) -> np.ndarray:
        return self._outcomes.decode(codes) if self.outputs_2d_ else self.classes_[codes[:, 0]]

    def _read(self, y: TargetInput, n_rows: int, classes: Any = None) -> LabelOutcomes:
        labels = read_indicators(y, n_rows) or read_labels(y, n_rows)
        if classes is not None:
            labels = widened(labels, [classes] if len(labels.classes) == 1 else classes)
        return LabelOutcomes(*labels)

    def _appended(self, new: LabelOutcomes) -> LabelOutcomes:
        old = self._outcomes
        return LabelOutcomes(*appended(Labels(old.classes, old.codes), Labels(new.classes, new.codes)))

    def _outcome_state(self, outcomes: LabelOutcomes, weights: RowWeights) -> State:
        labels = Labels(outcomes.classes, outcomes.codes)
        if self.class_weight is not None:
            by_class = weights_by_class(self.class_weight, labels, weights.places)
            weights = RowWeights.of(weights.given, weights.repeats, by_class)
        several = len(labels.classes) > 1
        return {
            "_outcomes": LabelOutcomes(*labels, checked_cost(self.cost, labels.classes), weights=weights),
            "classes_": labels.classes if several else labels.classes[0],
            "outputs_2d_": several,
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@public("nearkin")
@dataclass(eq=False, repr=False)
class KNeighborsClassifier(NearestVote, Classifier):
    """Classify by the vote of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int or "all", default=5
    weights : str or callable, default="uniform"
        How a vote falls with distance: "uniform", "distance", "inverse_square", "exponential",
        "gaussian", "triangular", "epanechnikov", "biweight", "triweight", "rank", or a function from a
        matrix of distances to weights.
    bandwidth : float, default=1.0
        The unit of distance for "exponential" and "gaussian".
    include_ties : {"share", True, False}, default="share"
        What becomes of rows that tie for the last of the k places: they share those places equally, all
        vote in full, or the earliest take them. Only False depends on the order of the rows.
    degree : {0, 1}, default=0
        1 fits a ridge-penalised plane through the neighbours, and reads it at the query.
    tie_break : {"lowest", "nearest"}, default="lowest"
        Which of the classes in a tied vote wins: the lowest label, or the one with the closest row.
    class_weight : dict or "balanced", optional
        Multiplies the votes of each class. "balanced" is inversely proportional to its number of rows.
    cost : array of shape (classes, classes), optional
        `cost[true, predicted]`, in the order of `classes_` or as a pandas frame labelled by class.
        `predict` then minimises the expected cost.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, scale, categorical, feature_weights, recall
        As in `NearestNeighbors`. `feature_weights="learn"` learns the weights from y.

    Attributes
    ----------
    classes_ : ndarray, or a list of them for several outputs
    outputs_2d_ : bool
    feature_weights_ : ndarray
        Only with `feature_weights`.
    n_features_in_, n_samples_fit_, feature_names_in_, effective_metric_, effective_metric_params_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["ash", "ash", "oak", "oak"])
    >>> model.predict([[1.2]])
    array(['ash'], dtype='<U3')
    >>> model.predict_proba([[1.2]]).round(2)
    array([[0.67, 0.33]])
    """

    n_neighbors: NeighborCount = 5


@public("nearkin")
@dataclass(eq=False, repr=False)
class RadiusNeighborsClassifier(RadiusVote, Classifier):
    """Classify by the vote of the training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        Also where the tapering weights, such as "triangular", reach 0.
    outlier_label : label, list of labels or "most_frequent", optional
        The prediction for a query with no neighbour. Without it, such a query is an error.
    weights, bandwidth, include_ties, degree, tie_break, class_weight, cost
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, scale, categorical, feature_weights, recall
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(2, outlier_label="most_frequent")
    >>> model.fit([[0], [1], [9]], [4, 4, 7]).predict([[8], [50]])
    array([7, 4])
    """

    radius: float = 1.0
    outlier_label: Any = field(default=None, kw_only=True)

    def predict(self, X: TableInput | None) -> np.ndarray:
        """The label with the most weight or the least expected cost, or else `outlier_label`."""
        codes = self._winners(X)
        predicted = self._decode(codes)
        lonely = codes[:, 0] < 0
        if labels := self._outlier_labels(lonely):
            predicted = predicted.astype(np.result_type(predicted, *map(np.min_scalar_type, labels)))
            predicted[lonely] = labels
        return predicted

    def predict_proba(self, X: TableInput | None) -> Any:
        """Each class's share of the vote. A query with no neighbour gives it all to `outlier_label`."""
        shares = self._shares(X)
        lonely = ~shares[0].any(axis=1)
        for output, label in enumerate(self._outlier_labels(lonely)):
            shares[output][lonely] = self._outcomes.classes[output] == label
        return shares if self.outputs_2d_ else shares[0]

    def _outlier_labels(self, lonely: Any) -> list[Any]:
        if not lonely.any():
            return []
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(lonely)!r}. Use a larger `radius`, "
                "or set `outlier_label` to the class that they should get."
            )
        for classes, label in zip(self._outcomes.classes, self.outlier_label_, strict=True):
            if label not in classes:
                message = f"Outlier label {label} is not in training classes, so its probabilities are all 0."
                warn(message, NoNeighborsWarning)
        return list(self.outlier_label_)

    def _outcome_state(self, outcomes: LabelOutcomes, weights: RowWeights) -> State:
        state = super()._outcome_state(outcomes, weights)
        return state | {"outlier_label_": self._fit_outlier_label(state["_outcomes"])}

    def _fit_outlier_label(self, outcomes: LabelOutcomes) -> list[Any] | None:
        given, known = self.outlier_label, outcomes.classes
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return [classes[code] for classes, code in zip(known, outcomes.most_frequent(), strict=True)]
        given = list(given) if np.ndim(given) else [given] * len(known)
        if len(given) != len(known):
            raise ValueError(f"outlier_label has {len(given)} labels, but y has {len(known)} outputs.")
        for classes, label in zip(known, given, strict=True):
            kinds = {classes.dtype.kind, np.asarray(label).dtype.kind}
            widens = kinds <= {"i", "u"} or kinds == {"U"}
            if np.ndim(label) or not (widens or np.append(classes, [label]).dtype == classes.dtype):
                raise TypeError(
                    f"outlier_label must be a single label that fits the dtype of y, {classes.dtype}; "
                    f"got {label!r}."
                )
        return given
