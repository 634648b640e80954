"""Check and encode what `fit` takes beside X: labels, numeric targets and row weights."""

import warnings
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning


def as_targets(y: Any, n_rows: int) -> np.ndarray:
    """y as an array with one or two dimensions and a row for each row of X."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = y.toarray() if issparse(y) else np.asarray(y)
    if y.ndim not in (1, 2) or y.shape[1:] == (0,):
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), got {y.shape}.")
    if len(y) != n_rows:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {[n_rows, len(y)]}.")
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    return y


def as_values(y: np.ndarray) -> np.ndarray:
    """A float64 copy of numeric targets, shape (rows, outputs)."""
    try:
        if y.dtype.kind in "mM":
            raise TypeError(f"got {y.dtype}")
        values = np.array(y, dtype=np.float64, order="C").reshape(len(y), -1)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y must hold a number in every row ({error}). To predict labels, use a classifier."
        ) from None
    if not np.isfinite(values).all():
        _refuse_gap(~np.isfinite(values).all(axis=1))
    return values


def as_labels(y: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """The sorted classes of each output, and positions in them as int32 of shape (outputs, rows)."""
    if y.shape[1:] == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Pass y.ravel() instead.",
            DataConversionWarning,
            stacklevel=6,
        )
    columns = y.reshape(len(y), -1).T
    classes, codes = [], np.empty(columns.shape, np.int32)
    for output, column in enumerate(columns):
        found, codes[output] = _factorize(column)
        classes.append(found)
    return classes, codes


def read_labels(y: Any, n_rows: int) -> tuple[list[np.ndarray], np.ndarray]:
    """`as_labels` for y as the user gave it."""
    if is_pandas_series(y) and y.dtype.kind == "O" and len(y) == n_rows:
        # pandas finds the distinct labels without making a Python string for each row.
        positions, distinct = y.factorize()
        if positions.min() >= 0:
            classes, codes = as_labels(np.asarray(distinct))
            return classes, codes.take(positions, axis=1)
    return as_labels(as_targets(y, n_rows))


def as_row_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """A float64 copy of one weight for each row."""
    weights = np.array(weights, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name} must have shape {(n_rows,)}, one weight per row, got {weights.shape}.")
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        row = valid.argmin()
        raise ValueError(f"{name} must be finite and not negative, but gives row {row} {weights[row]}.")
    return weights


def _factorize(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kind = column.dtype.kind
    if kind in "OUST":
        return _factorize_objects(column)
    if kind in "fmM" and not np.isfinite(column).all():
        _refuse_gap(~np.isfinite(column))
    if kind == "f" and (column != np.rint(column)).any():
        raise ValueError(
            "Unknown label type: continuous. y holds fractions: use a regressor, or turn them into text "
            "if they are labels."
        )
    if kind in "iubf" and -(2**15) <= (low := int(column.min())) <= int(column.max()) < 2**15:
        # Counting is many times faster than sorting.
        shifted = column.astype(np.intp) - low
        present = np.bincount(shifted) > 0
        return (np.flatnonzero(present) + low).astype(column.dtype), (present.cumsum() - 1)[shifted]
    return np.unique(column, return_inverse=True)


def _factorize_objects(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    items = column.tolist()
    distinct = set(items)
    if any(map(_is_missing, distinct)):
        _refuse_gap(np.array([_is_missing(item) for item in items]))
    if all(isinstance(item, int | float | np.number | np.bool_) for item in distinct):
        numbers = np.array(items)
        if numbers.dtype != object:
            return _factorize(numbers)
    try:
        classes = sorted(distinct)
    except TypeError:
        kinds = sorted({type(item).__name__ for item in distinct})
        raise ValueError(f"The labels in y cannot be sorted ({kinds}). Turn them into text.") from None
    position = {label: code for code, label in enumerate(classes)}
    codes = np.fromiter(map(position.__getitem__, items), np.int32, len(items))
    return np.fromiter(classes, column.dtype, len(classes)), codes


def _is_missing(item: Any) -> bool:
    # Comparing pandas' NA gives NA, which has no truth value.
    return item is None or not isinstance(same := item == item, bool | np.bool_) or not same


def _refuse_gap(missing: Any) -> None:
    raise ValueError(
        f"Input y contains NaN, infinity or a missing value, first in row {missing.argmax()}. "
        "Drop the rows that have no outcome."
    )
