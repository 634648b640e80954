"""What users may pass, as types for annotations. No library but NumPy is imported for them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike, NDArray


class Tensor(Protocol):
    """An array of PyTorch, JAX or any other library that has DLPack."""

    def __dlpack__(self, *args: Any, **options: Any) -> Any: ...


class Sparse(Protocol):
    """One of SciPy's sparse arrays or matrices."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def tocsr(self) -> Any: ...
    def toarray(self) -> NDArray[Any]: ...


class Frame(Protocol):
    """A pandas or polars frame, or an Arrow table."""

    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def columns(self) -> Any: ...


# Weights, groups, ids, masks, radii, a tree's points: whatever `as_array` takes.
ArrayInput: TypeAlias = ArrayLike | Tensor
# The rows of an `Index`, which are numbers.
MatrixInput: TypeAlias = ArrayInput | Sparse | Frame
# The X of an estimator, whose columns may be of any kind.
TableInput: TypeAlias = MatrixInput | Sequence[Sequence[Any]] | Sequence[Mapping[Any, Any]]
# The y of an estimator.
TargetInput: TypeAlias = MatrixInput | Sequence[Any]
# `categorical`: names, positions or a mask.
ColumnChoice: TypeAlias = str | int | Iterable[Hashable]
# `feature_weights`: one for each column, or some by name.
ColumnWeights: TypeAlias = ArrayInput | Mapping[Any, float]
