"""What the samplers share: reading the classes, and `sampling_strategy`."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import check_scalar

from nearkin._estimators.table_estimator import TableEstimator
from nearkin._tables.encoder import GAP_METRICS, Encoder
from nearkin._tables.targets import as_labels, as_targets

STRATEGIES = ("auto", "all", "minority", "majority", "not minority", "not majority")


class Classes(NamedTuple):
    """The sorted labels, each row's position among them, and each label's number of rows."""

    labels: list[Any]
    codes: np.ndarray
    counts: np.ndarray

    def code(self, label: Any) -> int:
        if label not in self.labels:
            raise ValueError(f"sampling_strategy names the class {label!r}, but y only has {self.labels}.")
        return self.labels.index(label)

    def named(self, strategy: str, auto: str) -> list[Any]:
        """The labels that a named strategy means. Of equally large classes, the first met is chosen."""
        if strategy not in STRATEGIES:
            raise ValueError(f"A named sampling_strategy must be one of {STRATEGIES}, got {strategy!r}.")
        strategy = auto if strategy == "auto" else strategy
        if strategy == "all":
            return self.labels
        tied = self.counts == (self.counts.min() if strategy.endswith("minority") else self.counts.max())
        chosen = tied.argmax() if tied.sum() == 1 else self.codes[tied[self.codes].argmax()]
        return [
            label for code, label in enumerate(self.labels) if (code == chosen) != strategy.startswith("not")
        ]


def read_classes(y: Any, n_rows: int) -> Classes:
    """Labels of any type, as one column or one-hot rows."""
    y = as_targets(y, n_rows)
    if y.ndim == 2 and y.shape[1] > 1:
        if not (np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()):
            raise ValueError("y must give each row one class: multilabel and multioutput are not supported.")
        y = y.argmax(axis=1)
    (labels,), (codes,) = as_labels(y.ravel())
    return Classes(labels.tolist(), codes, np.bincount(codes))


class Sampler(OneToOneFeatureMixin, TableEstimator, ABC):
    """imbalanced-learn's sampler interface."""

    sampling_strategy: Any
    categorical: Any

    def fit(self, X: Any, y: Any) -> Self:
        """Check the input and work out `sampling_strategy_`. To get rows, call `fit_resample`."""
        encoder, _, _, self.sampling_strategy_ = self._read(X, y)
        self._adopt(encoder)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The resampled X and y, each in the kind of container that it came in."""
        encoder, matrix, classes, plan = self._read(X, y)
        resampled = self._resample(X, y, encoder, matrix, classes, plan)
        self.sampling_strategy_ = plan
        self._adopt(encoder)
        return resampled

    def _read(self, X: Any, y: Any) -> tuple[Encoder, Any, Classes, dict[Any, int]]:
        encoder, matrix = self._encode(X)
        classes = read_classes(y, encoder.n_rows)
        if len(classes.labels) < 2:
            raise ValueError(
                f"y needs more than 1 class to resample, but has one class, {classes.labels[0]!r}."
            )
        strategy = self.sampling_strategy(y) if callable(self.sampling_strategy) else self.sampling_strategy
        return encoder, matrix, classes, self._plan(strategy, classes)

    @abstractmethod
    def _encode(self, X: Any) -> tuple[Encoder, Any]:
        """A fitted encoder, and X encoded but not scaled."""

    @abstractmethod
    def _plan(self, strategy: Any, classes: Classes) -> dict[Any, int]: ...

    @abstractmethod
    def _resample(
        self, X: Any, y: Any, encoder: Encoder, matrix: Any, classes: Classes, plan: dict[Any, int]
    ) -> tuple[Any, Any]: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "sampler"
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags


class SearchingSampler(Sampler):
    """A sampler that needs distances."""

    metric: Any
    scale: str | None
    feature_weights: Any
    n_jobs: int | None

    @abstractmethod
    def _neighbors(self) -> tuple[int, dict[str, Any]]:
        """How many neighbours count, and the metric as arguments for `Index`."""

    def _read_neighbors(self, name: str, value: Any, itself: int) -> tuple[int, dict[str, Any]]:
        """imbalanced-learn also takes an estimator, whose count may include the row `itself`."""
        options = {"metric": self.metric, "n_jobs": self.n_jobs}
        if hasattr(value, "kneighbors"):
            options |= {key: getattr(value, key) for key in ("metric", "p", "metric_params")}
            value = value.n_neighbors - itself
        check_scalar(value, name, Integral, min_val=1)
        return value, options

    def _encode(self, X: Any) -> tuple[Encoder, Any]:
        metric = self._neighbors()[1]["metric"]
        if metric == "precomputed":
            raise ValueError("A sampler needs the rows themselves, so its metric cannot be 'precomputed'.")
        encoder = Encoder(
            self.scale, self.categorical, self.feature_weights, metric, owner=type(self).__name__
        )
        matrix = encoder.fit_encode(X)
        matrix = matrix.tocsr() if issparse(matrix) else matrix
        encoder.check_finite(matrix, allow_nan=metric in GAP_METRICS)
        encoder.scaler = encoder.fit_scaler(matrix, self.scale, metric)
        return encoder, matrix

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric in GAP_METRICS
        return tags
