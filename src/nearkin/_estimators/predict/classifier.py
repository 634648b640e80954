"""Classification by the vote of the neighbours."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from nearkin._core.votes.aggregate import Votes
from nearkin._estimators.predict.voting import KVoting, RadiusVoting, Voting, can_grow, fit_weights
from nearkin._runtime.public import public
from nearkin._tables.targets import as_floats, as_row_weights, read_labels


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Voting):
    """Labels are kept as positions in the sorted classes, a row for each output."""

    tie_break: str = "lowest"
    class_weight: Any = None
    cost: Any = None

    @available_if(can_grow)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add training rows. Scaling stays as first fitted; new labels and category levels are welcome.

        `classes` lists labels to give a column in `predict_proba` before any row has them.
        """
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: Any) -> np.ndarray:
        """The label with the most weight or, given `cost`, the least expected cost.

        `X=None` predicts each training row from the others.
        """
        return self._decode(self._predict(X, self._winners))

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`; a list of them for several outputs."""
        shares = self._by_output(self._predict(X, self._shares))
        return shares if self.outputs_2d_ else shares[0]

    def _winners(self, votes: Votes, cuts: np.ndarray | None = None) -> np.ndarray:
        """Positions in the classes, with the outputs along the last axis."""
        nearest = self.tie_break == "nearest"
        if not self.outputs_2d_:
            return votes.winners(self._labels[0], len(self.classes_), nearest, self._cost, cuts)[..., None]
        outputs = zip(self._labels, self._classes, strict=True)
        return np.stack([votes.winners(y, len(classes), nearest, None, cuts) for y, classes in outputs], -1)

    def _shares(self, votes: Votes) -> np.ndarray:
        outputs = zip(self._labels, self._classes, strict=True)
        shares = [votes.shares(labels, len(classes)) for labels, classes in outputs]
        return np.hstack(shares) if self.outputs_2d_ else shares[0]

    def _by_output(self, shares: np.ndarray) -> list[np.ndarray]:
        if not self.outputs_2d_:
            return [shares]
        return np.hsplit(shares, np.cumsum([len(classes) for classes in self._classes[:-1]]))

    def _decode(self, codes: np.ndarray) -> np.ndarray:
        if not self.outputs_2d_:
            return self.classes_[codes[:, 0]]
        return np.column_stack([classes[code] for classes, code in zip(self._classes, codes.T, strict=True)])

    def _outcomes(self, rows: np.ndarray) -> list[np.ndarray]:
        return [classes[labels[rows]] for labels, classes in zip(self._labels, self._classes, strict=True)]

    def _fit_outcomes(self, y: Any, n_rows: int, weights: Any, append: bool, classes: Any) -> dict[str, Any]:
        known, labels = read_labels(y, n_rows)
        if classes is not None:
            known, labels = _widen(known, labels, [classes] if len(known) == 1 else classes)
        if append:
            known, labels = _widen(known, labels, self._classes)
            labels = np.hstack([_widen(self._classes, self._labels, known)[1], labels])
        return {
            "_classes": known,
            "_labels": labels,
            "_cost": self._checked_cost(known),
            **fit_weights(weights, _weights_by_class(self.class_weight, known, labels, weights)),
            "classes_": known if len(known) > 1 else known[0],
            "outputs_2d_": len(known) > 1,
        }

    def _checked_cost(self, classes: list[np.ndarray]) -> np.ndarray | None:
        if self.cost is None:
            return None
        if len(classes) > 1:
            raise ValueError("`cost` needs a single output. Fit a model for each column of y.")
        cost = self.cost
        if is_pandas_dataframe(cost) and {*classes[0]} <= {*cost.index} & {*cost.columns}:
            cost = cost.reindex(index=classes[0], columns=classes[0])
        elif is_pandas_dataframe(cost) and not [*cost.index] == [*cost.columns] == [*range(len(cost))]:
            raise ValueError(f"`cost` needs a row and a column labelled with each of {classes[0]}.")
        cost, count = as_floats(cost, "cost"), len(classes[0])
        if cost.shape != (count, count) or not np.isfinite(cost).all():
            raise ValueError(
                f"`cost[true, predicted]` must hold finite numbers in shape {(count, count)}, in the order "
                f"of the classes {classes[0]}; got shape {cost.shape}."
            )
        return cost

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@public("nearkin")
@dataclass(eq=False, repr=False)
class KNeighborsClassifier(Classifier, KVoting):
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
    include_ties : bool, default=False
        Let every row at the k-th distance vote, so that the order of the rows does not matter.
    tie_break : {"lowest", "nearest"}, default="lowest"
        Which of the classes in a tied vote wins: the lowest label, or the one with the closest row.
    class_weight : dict or "balanced", optional
        Multiplies the votes of each class. "balanced" is inversely proportional to its number of rows.
    cost : array of shape (classes, classes), optional
        `cost[true, predicted]`, in the order of `classes_` or as a pandas frame labelled by class.
        `predict` then minimises the expected cost.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, scale, categorical, feature_weights, recall
        As in `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray, or a list of them for several outputs
    outputs_2d_ : bool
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

    n_neighbors: Any = 5


@public("nearkin")
@dataclass(eq=False, repr=False)
class RadiusNeighborsClassifier(Classifier, RadiusVoting):
    """Classify by the vote of the training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        Also where the tapering weights, such as "triangular", reach 0.
    outlier_label : label, list of labels or "most_frequent", optional
        The prediction for a query with no neighbour. Without it, such a query is an error.
    weights, bandwidth, tie_break, class_weight, cost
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

    radius: Any = 1.0
    outlier_label: Any = field(default=None, kw_only=True)

    def predict(self, X: Any) -> np.ndarray:
        """The label with the most weight or the least expected cost, or else `outlier_label`."""
        codes = self._predict(X, self._winners)
        predicted, lonely = self._decode(codes), codes[:, 0] < 0
        if labels := self._outlier_labels(lonely):
            predicted = predicted.astype(np.result_type(predicted, *map(np.min_scalar_type, labels)))
            predicted[lonely] = labels
        return predicted

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote. A query with no neighbour gives it all to `outlier_label`."""
        shares = self._by_output(self._predict(X, self._shares))
        lonely = ~shares[0].any(axis=1)
        for output, label in enumerate(self._outlier_labels(lonely)):
            shares[output][lonely] = self._classes[output] == label
        return shares if self.outputs_2d_ else shares[0]

    def _outlier_labels(self, lonely: Any) -> list[Any]:
        if not lonely.any():
            return []
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(lonely)!r}. Use a larger `radius`, "
                "or set `outlier_label` to the class that they should get."
            )
        for classes, label in zip(self._classes, self.outlier_label_, strict=True):
            if label not in classes:
                message = f"Outlier label {label} is not in training classes, so its probabilities are all 0."
                warnings.warn(message, stacklevel=3)
        return list(self.outlier_label_)

    def _fit_outcomes(self, y: Any, n_rows: int, weights: Any, append: bool, classes: Any) -> dict[str, Any]:
        state = super()._fit_outcomes(y, n_rows, weights, append, classes)
        return state | {"outlier_label_": self._fit_outlier_label(state)}

    def _fit_outlier_label(self, state: dict[str, Any]) -> list[Any] | None:
        given, known, labels = self.outlier_label, state["_classes"], state["_labels"]
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return [
                classes[np.bincount(codes, state["_row_weights"]).argmax()]
                for classes, codes in zip(known, labels, strict=True)
            ]
        given = list(given) if np.ndim(given) else [given] * len(known)
        if len(given) != len(known):
            raise ValueError(f"outlier_label has {len(given)} labels, but y has {len(known)} outputs.")
        for classes, label in zip(known, given, strict=True):
            kinds = {classes.dtype.kind, np.asarray(label).dtype.kind}
            widens = kinds <= {"i", "u"} or kinds == {"U"}
            if np.ndim(label) or not (widens or np.append(classes, label).dtype == classes.dtype):
                raise TypeError(
                    f"outlier_label must be a single label that fits the dtype of y, {classes.dtype}; "
                    f"got {label!r}."
                )
        return given


def _widen(known: list[np.ndarray], labels: np.ndarray, further: Any) -> tuple[list[np.ndarray], np.ndarray]:
    """The same labels as positions among their own classes and the `further` ones."""
    if len(further) != len(known):
        raise ValueError(f"y has {len(known)} outputs, but the model has {len(further)}.")
    wider = []
    for classes, more in zip(known, map(np.asarray, further), strict=True):
        if (classes.dtype.kind in "iufb") != (more.dtype.kind in "iufb"):
            raise ValueError(f"The labels {classes} and {more} are of different types. Use one type.")
        wider.append(np.union1d(classes, more))
    if all(len(old) == len(new) for old, new in zip(known, wider, strict=True)):
        return wider, labels
    moved = [np.searchsorted(new, old)[codes] for old, new, codes in zip(known, wider, labels, strict=True)]
    return wider, np.array(moved, dtype=np.int32)


def _weights_by_class(
    class_weight: Any, known: list[np.ndarray], labels: np.ndarray, sample_weight: Any
) -> np.ndarray | None:
    """Each row's class weight, multiplied over the outputs. "balanced" counts no row of weight 0."""
    if class_weight is None:
        return None
    choices = class_weight if isinstance(class_weight, list) else [class_weight] * len(known)
    if len(choices) != len(known):
        raise ValueError(f"class_weight has {len(choices)} dicts, but y has {len(known)} outputs.")
    weights = np.ones(labels.shape[1])
    for choice, classes, codes in zip(choices, known, labels, strict=True):
        if choice == "balanced":
            counts = np.bincount(codes, None if sample_weight is None else sample_weight > 0)
            weights *= counts.sum() / np.maximum(np.count_nonzero(counts) * counts, 1)[codes]
            continue
        if not isinstance(choice, Mapping):
            raise ValueError(f"class_weight needs a dict by label for each output, got {choice!r}.")
        # A fold may lack a class, so an unknown key counts as a slip only beside a class with no weight.
        present = set(classes.tolist())
        if (unknown := choice.keys() - present) and present - choice.keys():
            raise ValueError(f"class_weight names {list(unknown)}, but the classes are {classes}.")
        weights *= as_floats([choice.get(label, 1) for label in classes.tolist()], "class_weight")[codes]
    return as_row_weights(weights, len(weights), "class_weight")
