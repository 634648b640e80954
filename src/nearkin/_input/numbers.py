"""Cells as real numbers. What is not one, or would be changed by becoming a float, is refused."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input.errors import Names, label_of, place_of
from nearkin._input.matrix import Floats, cells_of

EXACT_INTEGERS = 2**53  # float64 holds every integer up to this
_NOT_REAL = (complex, np.complexfloating, np.datetime64, np.timedelta64)  # which NumPy would convert anyway
_PANDAS_MISSING = ("NAType", "NaTType")  # types that float() refuses, by name so as not to import pandas
_ADVICE = "Convert it, or use NearestNeighbors, which takes mixed tables."


def is_missing(cell: Any) -> bool:
    """None, or what is unequal to itself: NaN and NaT. Comparing pandas' NA gives NA."""
    if cell is None:
        return True
    differs = cell != cell
    return bool(differs) if isinstance(differs, bool | np.bool_) else differs is cell


def may_be_rounded(values: NDArray[Any]) -> bool:
    """Whether a library may have rounded integers to make these floats, as it does to hold a NaN."""
    if values.dtype != np.float64:
        return False
    largest = max(np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0))
    return bool(largest >= EXACT_INTEGERS)


def objects_of(column: Any) -> list[Any]:
    """A column's cells as Python objects, which hold any integer."""
    if hasattr(column, "to_pylist"):
        return list(column.to_pylist())
    return list(column.to_list() if hasattr(column, "to_list") else column)


def check_real(dtype: np.dtype[Any], what: str) -> None:
    if dtype.kind not in "biufO" and not np.can_cast(dtype, np.float32):
        raise ValueError(f"{what} must hold real numbers, but its dtype is {dtype}.")


def from_objects(cells: NDArray[Any], what: str, names: Names) -> Floats:
    """A matrix of objects as float64, with NaN for the missing ones."""
    values = np.empty(cells.shape)
    try:
        values[:] = _real_cells(cells)
    except (TypeError, ValueError, OverflowError):
        for column in range(cells.shape[1]):  # again, to find the cause
            try:
                values[:, column] = _real_cells(cells[:, column])
            except (TypeError, ValueError, OverflowError) as error:
                raise ValueError(
                    f"{what} must hold real numbers, but column {label_of(column, names)} does not: "
                    f"{error}. {_ADVICE}"
                ) from error
    check_integers(cells, values, what, names)
    return values


def _real_cells(cells: NDArray[Any]) -> NDArray[Any]:
    types = set(map(type, cells.flat))
    for found in types:
        if issubclass(found, _NOT_REAL):
            raise TypeError(f"it holds a {found.__name__}")
    if any(found.__name__ in _PANDAS_MISSING for found in types):
        missing = np.fromiter(map(is_missing, cells.flat), bool, cells.size)
        return np.where(missing.reshape(cells.shape), np.nan, cells)
    return cells


def check_integers(exact: NDArray[Any], values: Any, what: str, names: Names) -> None:
    """Refuse an integer among `exact` that was rounded on its way into `cells_of(values)`."""
    cells = cells_of(values)
    rounded = np.abs(cells) >= EXACT_INTEGERS
    pairs = zip(exact[rounded].tolist(), cells[rounded].tolist(), strict=True)
    rounded[rounded] = [isinstance(given, Integral) and int(given) != kept for given, kept in pairs]
    if rounded.any():
        raise ValueError(
            f"{what} has the integer {exact[rounded][0]} in {place_of(values, rounded, names)}, and float64 "
            "cannot tell such integers apart. Subtract a common offset, or convert to float to accept the "
            "rounding."
        )
