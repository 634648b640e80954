"""What the samplers share: reading the classes, and `sampling_strategy`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags

from nearkin._estimators.parameters import Metric
from nearkin._estimators.resample.finder import Finder
from nearkin._estimators.table_estimator import TableEstimator
from nearkin._input.targets import as_labels, as_targets
from nearkin._input.types import ColumnChoice, TableInput, TargetInput
from nearkin._runtime.lazy import lazy
from nearkin._search.metrics.table import traits_of
from nearkin._tables.encoding import Encoder, fit_encoder

# One of the `STRATEGIES`, a ratio, the classes or their sizes, or a function of y that gives those.
SamplingStrategy: TypeAlias = str | float | list[Any] | Mapping[Any, int] | Callable[[Any], Any]
STRATEGIES = ("auto", "all", "minority", "majority", "not minority", "not majority")


@dataclass(frozen=True)
class Classes:
    """The sorted labels, each row's position among them, and each label's number of rows."""

    labels: list[Any]
    codes: np.ndarray
    counts: np.ndarray

    @lazy
    def order(self) -> np.ndarray:
        """The rows, class by class."""
        # NumPy sorts small integers by counting.
        return self.codes.astype(np.min_scalar_type(len(self.labels))).argsort(kind="stable")

    @lazy
    def members(self) -> list[np.ndarray]:
        """The rows of each class."""
        return np.split(self.order, self.counts.cumsum()[:-1])

    @lazy
    def _positions(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(self.labels)}

    def code(self, label: Any) -> int:
        if label not in self._positions:
            raise ValueError(f"sampling_strategy names the class {label!r}, but y only has {self.labels}.")
        return self._positions[label]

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


def read_classes(y: TargetInput, n_rows: int) -> Classes:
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

    sampling_strategy: SamplingStrategy
    categorical: ColumnChoice | None
    _sampling_type: ClassVar[str]  # imbalanced-learn's ensembles read it

    def fit(self, X: TableInput, y: TargetInput) -> Self:
        """Check the input and work out `sampling_strategy_`. To get rows, call `fit_resample`."""
        encoder, _, _, self.sampling_strategy_ = self._read(X, y)
        self._adopt(encoder)
        return self

    def fit_resample(self, X: TableInput, y: TargetInput) -> tuple[Any, Any]:
        """The resampled X and y, each in the kind of container that it came in."""
        encoder, matrix, classes, plan = self._read(X, y)
        resampled = self._resample(X, y, encoder, matrix, classes, plan)
        self.sampling_strategy_ = plan
        self._adopt(encoder)
        return resampled

    def _read(self, X: TableInput, y: TargetInput) -> tuple[Encoder, Any, Classes, dict[Any, int]]:
        encoder, matrix = self._encode(X)
        classes = read_classes(y, encoder.n_rows)
        if len(classes.labels) < 2:
            raise ValueError(
                f"y needs more than 1 class to resample, but has one class, {classes.labels[0]!r}."
            )
        strategy = self.sampling_strategy(y) if callable(self.sampling_strategy) else self.sampling_strategy
        return encoder, matrix, classes, self._plan(strategy, classes)

    @abstractmethod
    def _encode(self, X: TableInput) -> tuple[Encoder, Any]:
        """A fitted encoder, and X encoded but not scaled."""

    @abstractmethod
    def _plan(self, strategy: SamplingStrategy, classes: Classes) -> dict[Any, int]: ...

    @abstractmethod
    def _resample(
        self,
        X: TableInput,
        y: TargetInput,
        encoder: Encoder,
        matrix: Any,
        classes: Classes,
        plan: dict[Any, int],
    ) -> tuple[Any, Any]: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "sampler"
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags


class SearchingSampler(Sampler):
    """A sampler that needs distances."""

    metric: Metric
    n_jobs: int | None

    @abstractmethod
    def _finder(self) -> Finder:
        """How this sampler's parameters say that neighbours are found."""

    def _encode(self, X: TableInput) -> tuple[Encoder, Any]:
        finder = self._finder()
        traits = traits_of(finder.metric)
        if traits.precomputed:
            raise ValueError("A sampler needs the rows themselves, so its metric cannot be 'precomputed'.")
        encoder, matrix = fit_encoder(
            X, type(self).__name__, metric=finder.metric, n_jobs=self.n_jobs, **finder.table_options
        )
        matrix = matrix.tocsr() if issparse(matrix) else matrix
        encoder.check_finite(matrix, allow_nan=traits.missing or finder.foreign is not None)
        return encoder, matrix

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = traits_of(self.metric).missing
        return tags
