"""Vectors as people hold them: a column with one in each cell. No frame library is imported."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._input.errors import row_label
from nearkin._input.matrix import Ids, Mask
from nearkin._input.numbers import as_floats_if_exact, is_missing, may_be_rounded
from nearkin._input.tensors import array_of, is_tensor

_MISSING = -1  # as a length
_NOT_A_VECTOR = -2


class _Vectors(NamedTuple):
    lengths: Ids  # one for each cell
    flatten: Callable[[], NDArray[Any]]  # the values of all that are not missing, end to end


def vectors_of(column: Any, what: str = "The column") -> NDArray[Any] | None:
    """The column's vectors as the rows of a matrix, in their own dtype, or None if it holds no vectors.

    A missing vector becomes a row of NaN. `what` names the column in the error for ragged lengths.
    """
    if (vectors := _look_into(column)) is None:
        return None
    present = vectors.lengths != _MISSING
    width = _one_length(vectors, what)
    if not width:
        return np.empty((len(present), 0))
    try:
        matrix = vectors.flatten().reshape(np.count_nonzero(present), width)
    except ValueError as error:
        raise ValueError(f"{what} must hold the same number of single values in each row: {error}") from None
    if matrix.dtype.kind in "US":
        raise ValueError(f"{what} holds vectors with text in them, which must be real numbers.")
    if not present.all():
        matrix = _with_missing_rows(matrix, present)
    if matrix.dtype.kind == "O" and (floats := as_floats_if_exact(matrix)) is not None:
        return floats
    if matrix.dtype.kind == "f" and may_be_rounded(matrix):
        cells = _objects_of(column)
        exact = np.array([list(cells[row]) for row in np.flatnonzero(present)], object)
        return _with_missing_rows(exact, present)
    return matrix


def width_of(column: Any) -> int | None:
    """The length of the column's longest vector, or None if it holds no vectors."""
    return None if (vectors := _look_into(column)) is None else int(vectors.lengths.max(initial=0))


def _objects_of(column: Any) -> list[Any]:
    """A column's cells as Python objects, which hold any integer."""
    if hasattr(column, "to_pylist"):
        return list(column.to_pylist())
    return list(column.to_list() if hasattr(column, "to_list") else column)


def _with_missing_rows(matrix: NDArray[Any], present: Mask) -> NDArray[Any]:
    dtype = np.result_type(matrix.dtype, np.float32) if matrix.dtype.kind in "biu" else matrix.dtype
    filled = np.full((len(present), matrix.shape[1]), np.nan, dtype)
    filled[present] = matrix
    return filled


def _one_length(vectors: _Vectors, what: str) -> int:
    rows = np.flatnonzero(vectors.lengths != _MISSING)
    if not len(rows):
        return 0
    lengths, counts = np.unique(vectors.lengths[rows], return_counts=True)
    first = vectors.lengths[rows[0]]
    usual = int(lengths[np.lexsort((lengths == first, counts, lengths >= 0))[-1]])
    if len(lengths) > 1:
        row = rows[(vectors.lengths[rows] != usual).argmax()]
        length = vectors.lengths[row]
        found = "is not a vector" if length == _NOT_A_VECTOR else f"has length {length}"
        raise ValueError(
            f"{what} holds vectors of length {usual}, but {row_label(row)} {found}. Fix or drop that row."
        )
    return usual


def _look_into(column: Any) -> _Vectors | None:
    dtype = getattr(column, "dtype", None)
    if isinstance(column, list | tuple):
        return _from_objects(column)
    if isinstance(dtype, np.dtype):
        return _from_objects(np.asarray(column)) if dtype.kind == "O" and column.ndim == 1 else None
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(column.array.__arrow_array__())
    if hasattr(dtype, "inner"):
        return _from_polars(column)
    if hasattr(type(column), "null_count") and hasattr(type(column), "type"):
        return _from_arrow(column)
    return _from_objects(column.to_list()) if str(dtype) == "Object" else None


def _length(cell: Any) -> int:
    if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) == 1:
        return len(cell)
    return _MISSING if is_missing(cell) else _NOT_A_VECTOR


def _from_objects(cells: Any) -> _Vectors | None:
    first: Any = next((cell for cell in cells if _length(cell) not in (_MISSING, 0)), None)
    if _length(first) < 0 or (not is_tensor(first) and isinstance(next(iter(first)), str | bytes)):
        return None
    if set(map(type, cells)) == {np.ndarray} and set(map(attrgetter("ndim"), cells)) == {1}:
        # The usual column needs no Python call for each cell.
        return _Vectors(np.fromiter(map(len, cells), np.int64, len(cells)), lambda: np.concatenate(cells))
    lengths = np.fromiter(map(_length, cells), np.int64, len(cells))

    def flatten() -> NDArray[Any]:
        return np.concatenate([array_of(cells[row]) for row in np.flatnonzero(lengths != _MISSING).tolist()])

    return _Vectors(lengths, flatten)


def _from_polars(column: Any) -> _Vectors | None:
    inner = column.dtype.inner
    if not (inner.is_numeric() or str(inner) == "Boolean"):
        return None
    size = getattr(column.dtype, "size", None)
    lengths = column.list.len() if size is None else column.is_not_null().cast(int) * size

    def flatten() -> NDArray[Any]:
        present = column.drop_nulls()
        fixed = present.list.to_array(lengths.max()) if size is None else present
        return fixed.to_numpy()

    return _Vectors(np.where(column.is_null(), _MISSING, lengths.cast(int).fill_null(0)), flatten)


def _from_arrow(column: Any) -> _Vectors | None:
    from pyarrow import types  # loaded already, since the column is one of its own

    field = getattr(getattr(column.type, "storage_type", column.type), "value_field", None)
    if field is None or not any(
        test(field.type) for test in (types.is_floating, types.is_integer, types.is_boolean)
    ):
        return None
    chunks = [getattr(chunk, "storage", chunk) for chunk in getattr(column, "chunks", [column])]
    lengths = [chunk.value_lengths().fill_null(_MISSING).to_numpy() for chunk in chunks]

    def flatten() -> NDArray[Any]:
        parts = [chunk.flatten().to_numpy(zero_copy_only=False) for chunk in chunks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return _Vectors(np.concatenate([np.empty(0, np.int64), *lengths]), flatten)
