"""Turns what users pass into checked float32 or float64 rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search import simd
from nearkin.search.threads import in_chunks

Floats = NDArray[np.float64]
Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]

LARGEST = 1e300  # leaves room for the differences and sums of values
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Rows(NamedTuple):
    """A C-ordered matrix, and what the kernels need to know of its values."""

    values: Any
    extent: float = 0.0  # no magnitude is larger
    gaps: bool = False  # some value may be NaN
    tame: bool = True  # no squared difference overflows or underflows

    def take(self, which: Any) -> "Rows":
        return self._replace(values=self.values[which])


def stack(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return Rows(
        np.concatenate([part.values for part in parts]),
        max(part.extent for part in parts),
        any(part.gaps for part in parts),
        all(part.tame for part in parts),
    )


def as_matrix(data: Any, what: str) -> NDArray[Any]:
    """A C-ordered float matrix that holds the same numbers; `data` itself if it is one."""
    if type(data) is not np.ndarray:
        masked = hasattr(data, "filled") and isinstance(data, np.ma.MaskedArray)
        data = data.astype(np.float64).filled(np.nan) if masked else np.asarray(data)
    if data.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {data.ndim}D array for {what}. Reshape your data with "
            "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
        )
    if data.dtype in _FLOATS and data.flags.c_contiguous and data.flags.aligned:
        return data
    if data.dtype.kind not in "biufO":
        raise ValueError(f"{what} must hold real numbers, but its dtype is {data.dtype}.")
    narrow = data.dtype.kind != "O" and np.can_cast(data.dtype, np.float32)
    try:
        values = np.array(data, np.float32 if narrow else np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{what} must hold real numbers: {error}") from error
    if data.dtype.kind in "iuO" and not narrow and values.size:
        _check_integers(data, values, what)
    return values


def _check_integers(data: NDArray[Any], values: Floats, what: str) -> None:
    if -(2**53) < values.min() and values.max() < 2**53:
        return
    large = np.abs(values) >= 2**53
    # Python compares an int with a float exactly.
    rounded = data[large].astype(object) != values[large].astype(object)
    if rounded.any():
        row, column = np.argwhere(large)[rounded.argmax()]
        raise ValueError(
            f"{what} has the integer {data[row, column]} in column {column}, row {row}, and float64 cannot "
            "tell such integers apart. Subtract a common offset, or convert to float to accept the rounding."
        )


def survey(values: NDArray[Any], threads: int, copy: bool = False) -> Rows:
    """Look at every value once, and with `copy` copy it in the same pass."""
    kept = np.empty_like(values) if copy else values
    if values.size < 1 << 19:
        extent, gaps, tiny = simd.kernels.survey(values, kept if copy else None)
    else:
        found = in_chunks(
            lambda start, end: simd.kernels.survey(values[start:end], kept[start:end] if copy else None),
            len(values),
            max(1, min(1 << 23, values.size // threads // 2) // values.shape[1]),
            threads,
        )
        extent, gaps, tiny = map(max, zip(*found, strict=True))
    return Rows(kept, extent, gaps, extent < 1e120 and not tiny)


def refuse(
    values: NDArray[Any], bad: Mask, what: str, names: Sequence[Any] | None, advice: str
) -> ValueError:
    """The error for the first cell that `bad` marks."""
    row, column = divmod(int(bad.argmax()), bad.shape[1])
    value = float(values[row, column])
    shown = "NaN" if value != value else "infinity" if abs(value) == np.inf else value
    label = column if names is None else repr(str(names[column]))
    return ValueError(f"Input {what} contains {shown} in column {label}, row {row}. {advice}")
