"""Which cells are missing, and which integers float64 would change."""

from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input.errors import Names, place_of
from nearkin._input.matrix import Floats, Mask, cells_of

EXACT_INTEGERS = 2**53  # float64 holds every integer up to this
_NUMBERS = (Real, Decimal, np.bool_, type(None))


def is_missing(cell: object) -> bool:
    """None, or what is unequal to itself: NaN and NaT. Comparing pandas' NA gives NA."""
    if cell is None:
        return True
    if isinstance(cell, Decimal):  # a signalling NaN refuses to be compared
        return cell.is_nan()
    differs = cell != cell
    return bool(differs) if isinstance(differs, bool | np.bool_) else differs is cell


def quieted(values: Any) -> Any:
    """The same values with no signalling NaN, copied only if they had one.

    R's missing value can be one. It makes arithmetic warn, and `np.fmin` forget what it has seen.
    """
    if not isinstance(values, np.ndarray) or values.dtype.char not in "fd":
        return values
    missing = np.isnan(values)
    if not np.count_nonzero(missing):
        return values
    quiet_bit = 1 << (np.finfo(values.dtype).nmant - 1)
    if (values[missing].view(f"u{values.itemsize}") & quiet_bit).all():
        return values
    return np.where(missing, np.nan, values)


def are_exact_integers(values: Floats) -> Mask:
    """Whether each is a whole number that no other was rounded to."""
    return (np.rint(values) == values) & (np.abs(values) <= EXACT_INTEGERS)


def may_be_rounded(values: NDArray[Any]) -> bool:
    """Whether these are so large that float64 may round an integer among them, or may have done."""
    if values.dtype.kind not in "iuf" or values.dtype.itemsize < 8:
        return False
    values = quieted(values)
    low, high = np.fmin.reduce(values, None, initial=0), np.fmax.reduce(values, None, initial=0)
    return is_beyond_integers(max(-float(low), float(high)))


def is_beyond_integers(extent: float) -> bool:
    """`may_be_rounded`, from the largest magnitude."""
    return extent >= EXACT_INTEGERS


def as_floats_if_exact(cells: NDArray[Any]) -> Floats | None:
    """Objects as float64 in one step, if all are numbers or None and none can be rounded."""
    types = set(map(type, cells.flat))
    if np.timedelta64 in types or not all(issubclass(each, _NUMBERS) for each in types):
        return None
    try:
        floats = cells.astype(np.float64)
    except (OverflowError, ValueError):
        return None
    return None if may_be_rounded(floats) else floats


def check_unrounded(exact: NDArray[Any], values: Any, what: str, names: Names) -> None:
    """Refuse an integer among `exact` that was rounded on its way into `cells_of(values)`.

    This is for the rows of an `Index`, whose distances are those of the numbers given.
    """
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


def check_distinguishable(integers: NDArray[Any], name: str) -> None:
    """Refuse a column in which rounding would make two integers equal.

    This is for a column that is converted or scaled anyway, such as one of nanoseconds.
    """
    distinct = np.unique(integers)
    if len(np.unique(distinct.astype(np.float64))) < len(distinct):
        raise ValueError(
            f"Column {name} holds integers so large that float64 cannot tell them apart. Subtract an offset, "
            "or list the column in `categorical` if they are labels."
        )
