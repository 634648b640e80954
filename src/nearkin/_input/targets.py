"""Check and encode what `fit` takes beside X: labels, numeric targets and row weights."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_into_series, is_pandas_series
from scipy.sparse import csr_array, issparse
from sklearn.exceptions import DataConversionWarning

from nearkin._core.distinct import number_objects, number_rows
from nearkin._input.errors import row_label
from nearkin._input.numbers import is_missing
from nearkin._input.sentinels import is_sentinel, sentinels_in
from nearkin._input.table import as_table
from nearkin._input.tensors import as_array
from nearkin._input.text import MARKS, placeholder_among, respelt, spelling_doubt
from nearkin._warnings import Doubt, PlaceholderWarning, warn


class Labels(NamedTuple):
    """The sorted classes of each output, and positions in them as int32 of shape (outputs, rows).

    From `read_indicators`, the codes are a sparse matrix of 0 and 1.
    """

    classes: list[np.ndarray]
    codes: Any


def as_targets(y: Any, n_rows: int) -> np.ndarray:
    """y as an array with one or two dimensions and a row for each row of X."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        _refuse_missing(y.mask.reshape(len(y), -1).any(axis=1))
    given, y = y, y.toarray() if issparse(y) else as_array(y)
    if y.ndim not in (1, 2) or y.shape[1:] == (0,):
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), got {y.shape}.")
    if len(y) != n_rows:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {[n_rows, len(y)]}.")
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if y.dtype.kind in "US" and not isinstance(given, np.ndarray):
        # Beside text, NumPy has spelt each NaN as a label.
        missing = list(map(is_missing, np.array(given, object).flat)) if "nan" in y.astype(str) else False
        if np.any(missing):
            _refuse_missing(np.reshape(missing, (n_rows, -1)).any(axis=1))
    return y


def as_values(y: np.ndarray) -> np.ndarray:
    """A float64 copy of numeric targets, shape (rows, outputs)."""
    try:
        if y.dtype.kind in "mM":
            raise TypeError(f"got {y.dtype}")
        cells = y.astype(object) if y.dtype.kind == "U" else y  # so that the error quotes plain text
        values = np.array(cells, dtype=np.float64, order="C").reshape(len(y), -1)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y must hold a number in every row ({error}). To predict labels, use a classifier."
        ) from None
    if not np.isfinite(values).all():
        _refuse_missing(~np.isfinite(values).all(axis=1))
    for doubt in number_doubts(values):
        doubt.warn()
    return values


def as_labels(y: np.ndarray) -> Labels:
    if y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel() instead."
        warn(message, DataConversionWarning)
    columns = y.reshape(len(y), -1).T
    classes, codes = [], np.empty(columns.shape, np.int32)
    for output, column in enumerate(columns):
        found, codes[output] = _factorize(column)
        classes.append(found)
        for doubt in class_doubts(found):
            doubt.warn()
    return Labels(classes, codes)


def number_doubts(values: np.ndarray) -> Iterator[Doubt]:
    """Of finite outcomes, in shape (rows, outputs)."""
    for column in values.T if len(values) else ():
        if is_sentinel(float(column.min())) or is_sentinel(float(column.max())):
            yield from (_placeholder(value, "a real value") for value in sentinels_in(column))


def class_doubts(classes: np.ndarray) -> Iterator[Doubt]:
    """Of one output's sorted classes."""
    if classes.dtype.kind in "USOT":
        if pair := respelt(labels := classes.tolist()):
            yield spelling_doubt("y", *pair)
        elif (label := placeholder_among(labels, MARKS)) is not None:
            yield _placeholder(label, "a class")
    elif classes.dtype.kind in "iuf" and (is_sentinel(classes[0].item()) or is_sentinel(classes[-1].item())):
        yield from (_placeholder(value, "a class") for value in sentinels_in(classes))


def _placeholder(value: object, taken_for: str) -> Doubt:
    return Doubt(
        PlaceholderWarning,
        f"y holds {value!r}, which looks like a placeholder but counts as {taken_for}.",
        "If it means that the outcome is missing, drop those rows.",
    )


def read_labels(y: Any, n_rows: int) -> Labels:
    """`as_labels` for y as the user gave it."""
    if isinstance(y, Labels):
        return y
    text = None if type(y) is np.ndarray else _number_text(y)
    if text is None or len(text[0]) != n_rows:
        return as_labels(as_targets(y, n_rows))
    positions, distinct = text
    missing = [*map(is_missing, distinct), True]
    if any(missing[:-1]) or positions.min() < 0:
        _refuse_missing(np.take(missing, positions))
    classes, codes = as_labels(distinct)
    return Labels(classes, codes.take(positions, axis=1))


def read_indicators(y: Any, n_rows: int) -> Labels | None:
    """For a sparse matrix of 0 and 1 with several outputs, as a multi-label task has it; else None."""
    if not (issparse(y) and y.ndim == 2 and y.shape[0] == n_rows and y.shape[1] > 1):
        return None
    marks = csr_array(y, copy=True)
    marks.sum_duplicates()
    marks.eliminate_zeros()
    if marks.dtype.kind == "c" or (marks.data != 1).any():
        return None
    counts = np.bincount(marks.indices, minlength=marks.shape[1]).tolist()
    both = np.array([0, 1], marks.dtype)
    classes = [both[int(count == n_rows) : 1 + (count > 0)].copy() for count in counts]
    codes = marks.astype(np.int32)
    codes.data[np.equal(counts, n_rows)[codes.indices]] = 0
    return Labels(classes, codes.T)


def dense_codes(codes: Any) -> np.ndarray:
    return codes.toarray(order="C") if issparse(codes) else codes


def each_output(codes: Any) -> Iterator[np.ndarray]:
    """The codes of one output at a time, dense."""
    return (output.toarray().ravel() for output in codes.tocsr()) if issparse(codes) else iter(codes)


def _number_text(y: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Positions among the distinct labels, or -1, for text that is slow to make an array of; else None."""
    if is_pandas_series(y):
        if y.dtype.kind == "O":
            positions, distinct = y.array.factorize()
            return positions, np.asarray(distinct)
    elif isinstance(y, list):
        if y and isinstance(y[0], str):
            positions, distinct = number_objects(y)
            # Beside text, NumPy would spell a NaN as a label.
            return positions, np.array(distinct, object if any(map(is_missing, distinct)) else None)
    elif is_into_series(y):
        series = nw.from_native(y, series_only=True)
        if len(series) and series.dtype in (nw.String, nw.Categorical, nw.Enum) and not series.null_count():
            positions, levels = as_table(series.alias("y").to_frame().to_native()).column(0).coded()
            used = np.bincount(positions, minlength=len(levels)) > 0
            return (used.cumsum() - 1)[positions], np.array(levels, object)[used]
    return None


def as_floats(given: Any, name: str) -> np.ndarray:
    """A float64 copy of the numbers in a parameter."""
    try:
        given = given.astype(np.float64).filled(np.nan) if np.ma.is_masked(given) else given
        return np.array(as_array(given), np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must hold only numbers ({error}).") from None


def as_row_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """A float64 copy of one weight for each row."""
    weights = as_floats(weights, name)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name} must have shape {(n_rows,)}, one weight per row, got {weights.shape}.")
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        row = valid.argmin()
        raise ValueError(
            f"{name} must be finite and not negative, but gives {row_label(row)} {weights[row]}."
        )
    return weights


def _factorize(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kind = column.dtype.kind
    if kind in "US":
        positions, first = number_rows(np.ascontiguousarray(column)[:, None].view(np.uint8))
        classes, codes = np.unique(column[first], return_inverse=True)
        return classes, codes.take(positions)
    if kind in "OT":
        return _factorize_objects(column)
    if kind in "fmM" and not np.isfinite(column).all():
        _refuse_missing(~np.isfinite(column))
    if kind == "f" and (column != np.rint(column)).any():
        raise ValueError(
            "Unknown label type: continuous. y holds fractions: use a regressor, or turn them into text "
            "if they are labels."
        )
    if kind in "iubf" and -(2**15) <= (low := int(column.min())) <= int(column.max()) < 2**15:
        # Counting is many times faster than sorting.
        shifted = column.astype(np.intp, copy=False)
        shifted = shifted - low if low else shifted
        counts = np.bincount(shifted)
        (present,) = counts.nonzero()
        codes = shifted if len(present) == len(counts) else ((counts > 0).cumsum() - 1)[shifted]
        return (present + low).astype(column.dtype), codes
    return np.unique(column, return_inverse=True)


def _factorize_objects(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        positions, distinct = number_objects(column.tolist())
    except TypeError as error:
        raise ValueError(
            f"y must hold one label in each cell, such as text or an integer ({error})."
        ) from None
    if any(missing := [is_missing(item) for item in distinct]):
        _refuse_missing(np.take(missing, positions))
    if all(isinstance(item, int | float | np.number | np.bool_) for item in distinct):
        numbers = np.array(distinct)
        if numbers.dtype != object:
            return _factorize(numbers[positions])
    try:
        order = sorted(range(len(distinct)), key=distinct.__getitem__)
    except TypeError:
        kinds = sorted({type(item).__name__ for item in distinct})
        raise ValueError(f"The labels in y cannot be sorted ({kinds}). Turn them into text.") from None
    return np.fromiter(distinct, column.dtype, len(distinct))[order], np.argsort(order).take(positions)


def _refuse_missing(missing: Any) -> None:
    raise ValueError(
        f"Input y contains NaN, infinity or a missing value, first in {row_label(missing.argmax())}. "
        "Drop the rows that have no outcome."
    )
