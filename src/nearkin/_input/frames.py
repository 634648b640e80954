"""A pandas, polars or Arrow table of numbers and vectors as one matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input.numbers import check_integers, check_real, from_objects, may_be_rounded, objects_of
from nearkin._input.stored import common_type, dtype_named, type_for
from nearkin._input.vectors import vectors_of, width_of


def is_frame(data: Any) -> bool:
    kind = type(data)
    return hasattr(kind, "column_names") or hasattr(kind, "iter_columns") or hasattr(kind, "itertuples")


def _labels(frame: Any) -> list[Any]:
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def _columns(frame: Any) -> list[Any]:
    if hasattr(type(frame), "itertuples"):
        return [column for _, column in frame.items()]
    return list(frame.iter_columns() if hasattr(type(frame), "iter_columns") else frame.columns)


def _is_one_block(frame: Any) -> bool:
    """Whether the frame's own conversion to an array loses nothing. It is far quicker for many columns."""
    dtypes = set(getattr(frame, "dtypes", ()))
    if len(dtypes) != 1:
        return False
    dtype = dtypes.pop()
    return dtype.kind in "biuf" if isinstance(dtype, np.dtype) else str(dtype) in ("Float32", "Float64")


def _spread(label: Any, width: int | None) -> list[Any]:
    return [label] if width is None else [f"{label}[{place}]" for place in range(width)]


def column_names(data: Any) -> list[str] | None:
    """Those of a table, if they are text. A column of vectors has one for each place: "a[0]", "a[1]"."""
    labels = _labels(data) if is_frame(data) else []
    if not labels or not all(isinstance(label, str) for label in labels):
        return None
    if _is_one_block(data):
        return labels
    widths = map(width_of, _columns(data))
    return [name for label, width in zip(labels, widths, strict=True) for name in _spread(label, width)]


def matrix_of_frame(frame: Any, what: str) -> NDArray[Any]:
    """The columns side by side, in a type that rounds none, with NaN for every kind of missing value."""
    if _is_one_block(frame):
        return np.asarray(frame)
    blocks = [_block(*named, what) for named in zip(_labels(frame), _columns(frame), strict=True)]
    if len(blocks) == 1:
        return blocks[0]
    dtype = dtype_named(common_type(type_for(block.dtype) for block in blocks))
    width = sum(block.shape[1] for block in blocks)
    # Single columns are quicker to lay end to end, and to transpose later all together.
    matrix = np.empty((len(frame), width), dtype, "F" if width == len(blocks) else "C")
    start = 0
    for block in blocks:
        matrix[:, start : start + block.shape[1]] = block
        start += block.shape[1]
    return matrix


def _block(label: Any, column: Any, what: str) -> NDArray[Any]:
    """One column as a matrix of real numbers."""
    described = f"Column {label!r} of {what}"
    vectors = vectors_of(column, described)
    cells = _cells(column)[:, None] if vectors is None else vectors
    names = _spread(label, None if vectors is None else vectors.shape[1])
    check_real(cells.dtype, described)
    if cells.dtype.kind == "O":
        return from_objects(cells, what, names)
    if cells.dtype.kind in "iu" and type_for(cells.dtype) == "float64":
        check_integers(cells, cells.astype(np.float64), what, names)
    return cells


def _cells(column: Any) -> NDArray[Any]:
    cells = np.asarray(column)
    if cells.dtype.kind in "US" or may_be_rounded(cells):
        return np.array(objects_of(column), object)
    return cells
