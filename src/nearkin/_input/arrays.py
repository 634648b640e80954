"""Rows that are no data frame, as a matrix in which no cell has changed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input.numbers import may_be_rounded
from nearkin._input.tensors import array_of, is_tensor, widened
from nearkin._input.vectors import vectors_of


def as_matrix(data: Any, what: str) -> NDArray[Any]:
    """An array, a tensor, a list of rows or a column of vectors. It holds objects if numbers will not do."""
    if type(data) is np.ndarray and data.ndim == 2:
        return data
    if isinstance(data, list | tuple):
        array = _from_rows(data, what)
    elif is_tensor(data):
        array = array_of(data)
    elif _has_mask(type(data)):
        array = _unmasked(data)
    else:
        vectors = vectors_of(data, what)
        array = np.asarray(data) if vectors is None else vectors
    if array.shape == (0,) and array.dtype.kind == "O":  # an empty column of vectors
        return np.empty((0, 0))
    check_dimensions(array, what)
    return array


def check_dimensions(array: Any, what: str) -> None:
    """Refuse what is no matrix. The wording follows scikit-learn's."""
    if array.ndim == 2:
        return
    if array.ndim > 2:
        raise ValueError(
            f"Found array with dim {array.ndim}, while dim <= 2 is required. Expected 2D array for {what}: "
            "flatten each row."
        )
    first: Any = array.flat[0] if array.dtype.kind == "O" and array.size else None
    if array.dtype.names or isinstance(first, Mapping):
        raise TypeError(
            f"{what} is a dict or a structured array. Make a data frame of it, or give an estimator a dict "
            "for each row."
        )
    advice = (
        "Reshape your data with reshape(-1, 1) if it is a single feature, or reshape(1, -1) if it is a "
        "single sample."
    )
    if isinstance(first, str) or getattr(first, "ndim", 0) > 1:
        found = "text" if isinstance(first, str) else f"an array of shape {np.shape(first)}"
        advice += f" If it is a column of vectors, make each cell a 1D array: row 0 holds {found}."
    raise ValueError(f"Expected 2D array, got {'1D' if array.ndim else 'scalar'} array for {what}. {advice}")


def _from_rows(rows: Sequence[Any], what: str) -> NDArray[Any]:
    try:
        if any(map(_has_mask, set(map(type, rows)))):
            return _unmasked(np.ma.array(rows))
        array = array_of(rows)
    except ValueError as error:
        vectors = vectors_of(rows, what)  # which takes None for a row, and names one of another length
        if vectors is None:
            raise ValueError(
                f"Each row of {what} must have the same number of single values: {error}"
            ) from None
        return vectors
    # NumPy turns numbers that stand beside text into text, and integers beside floats into floats.
    changed = array.dtype.kind in "US" or (array.dtype.kind == "f" and may_be_rounded(array))
    return np.array(rows, object) if changed else array


def _has_mask(kind: type) -> bool:
    return hasattr(kind, "filled") and issubclass(kind, np.ma.MaskedArray)  # np.ma is slow to import


def _unmasked(data: Any) -> NDArray[Any]:
    """With NaN or None for each masked cell."""
    values, mask = widened(np.asarray(data)), np.ma.getmaskarray(data)
    if values.dtype.names or not mask.any():
        return values
    missing: Any = None
    if values.dtype.kind in "mM":
        missing = values.dtype.type("NaT")
    elif values.dtype.kind == "f" or (values.dtype.kind in "iubc" and not may_be_rounded(values)):
        missing = np.float16("nan")  # which widens the type no more than it must
    return np.where(mask, missing, values)
