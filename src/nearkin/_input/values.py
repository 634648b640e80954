"""One column's values, in a form that no longer depends on the library they came from."""

import datetime
import sys
from collections.abc import Hashable, Sequence
from decimal import Decimal
from enum import Enum
from itertools import chain, compress
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple
from uuid import UUID

import numpy as np

from nearkin._core.distinct import number_objects
from nearkin._input.numbers import check_unrounded, is_missing, may_be_rounded, quieted
from nearkin._input.tensors import widened
from nearkin._input.vectors import vectors_of

# "text" is what may be a misread number or an identifier; "category" was declared as such.
Kind = Literal[
    "number", "integer", "boolean", "date", "duration", "text", "category", "ordered", "vector", "empty"
]
KIND_OF_DTYPE: dict[str, Kind] = {
    "f": "number",
    "i": "integer",
    "u": "integer",
    "b": "boolean",
    "M": "date",
    "m": "duration",
}
# Narrow kinds come first: a bool is an Integral, and so is a timedelta64.
KIND_OF_TYPE: dict[Kind, tuple[type, ...]] = {
    "boolean": (bool, np.bool_),
    "duration": (datetime.timedelta, np.timedelta64, datetime.time),
    "integer": (Integral,),
    "number": (Real, Decimal),
    "date": (datetime.date, np.datetime64),
    "text": (str, bytes, Enum, UUID),
}
NUMERIC = {"number", "integer", "boolean"}
NEVER_MISSING = {str, bytes, int, bool}
EPOCH = datetime.datetime(1970, 1, 1)


class ColumnValues(NamedTuple):
    """A NumPy column, a matrix of vectors, or positions in `levels` with -1 for a missing value."""

    kind: Kind
    values: np.ndarray
    levels: list[Any] | None = None
    zoned: bool = False  # whether dates have a time zone
    zone: str | None = None  # its name, if the column's dtype has one

    def numbers(self) -> np.ndarray:
        """The values as numbers, with NaN for missing ones and times in seconds."""
        if self.levels is not None:
            return self.lookup([*map(float if self.kind in NUMERIC else _number, self.levels)])
        return _seconds(self.values) if self.values.dtype.kind in "Mm" else self.values

    def lookup(self, numbers: Sequence[float]) -> np.ndarray:
        """Give each row the number of its level."""
        return np.fromiter(chain(numbers, [np.nan]), np.float64, len(numbers) + 1).take(self.values)

    def coded(self) -> tuple[np.ndarray, list[Any]]:
        """Positions and levels, whichever way the values are held."""
        if self.levels is not None and self.kind not in ("date", "duration"):
            return self.values, self.levels
        levels, codes = np.unique(self.numbers(), return_inverse=True)
        return _without_missing(codes, levels.tolist())

    def counts(self) -> np.ndarray:
        """How many rows hold each of `levels`."""
        return np.bincount(np.add(self.values, 1, dtype=np.intp), minlength=len(self.levels or ()) + 1)[1:]

    def used(self) -> list[Any]:
        """The distinct values that some row holds."""
        positions, levels = self.coded()
        counts = ColumnValues(self.kind, positions, levels).counts()
        return list(compress(levels, counts.tolist()))

    def by_content(self, name: str) -> "ColumnValues":
        """Categories as the kind that their used levels are, such as numbers."""
        levels = zip(self.levels or (), self.counts(), strict=True)
        return from_levels(self.values, [level if count else None for level, count in levels], name)

    def without_blanks(self, name: str) -> "ColumnValues":
        """With a missing value for empty text, as a field that is quoted or follows a space gives it."""
        levels = self.levels or []
        if self.kind != "text" or not ("" in levels or " " in levels):
            return self
        return from_levels(self.values, [None if level in ("", " ") else level for level in levels], name)

    def is_empty(self) -> bool:
        if self.levels is not None:
            return bool((self.values < 0).all())
        first = self._replace(values=self.values[:1])
        return bool(np.isnan(first.numbers()).all() and np.isnan(self.numbers()).all())

    def vectors(self, width: int, name: str) -> np.ndarray:
        """The matrix of a column that held vectors of this width at fit."""
        if self.kind == "vector" and self.values.shape[1] == width:
            return widened(self.values)
        if self.kind in ("number", "empty") and self.is_empty():
            return np.full((len(self.values), width), np.nan)
        now = f"vectors of {self.values.shape[1]}" if self.kind == "vector" else "single values"
        raise ValueError(f"Column {name} held vectors of {width} values at fit, but now holds {now}.")


def from_array(values: np.ndarray, name: str) -> ColumnValues:
    if values.dtype.kind == "m" and len(values):
        _check_measurable([values[0]], name)
    if values.dtype.kind in KIND_OF_DTYPE:
        return ColumnValues(KIND_OF_DTYPE[values.dtype.kind], quieted(values))
    return from_objects(values.tolist(), name)


def from_objects(values: list[Any], name: str) -> ColumnValues:
    if values and isinstance(values[0], float) and {*map(type, values)} <= {float, np.float64, type(None)}:
        return ColumnValues("number", quieted(np.array(values, np.float64)))
    if (vectors := from_vectors(values, name)) is not None:
        return vectors
    try:
        codes, levels = number_objects(values)
    except (TypeError, ValueError) as error:  # some cell has no hash
        if odd := next((type(cell) for cell in values if not isinstance(cell, Hashable | None)), None):
            raise _unsupported(name, odd) from None
        raise ValueError(f"Column {name} holds a value that cannot be compared: {error}.") from None
    return from_levels(codes, levels, name)


def from_vectors(column: Any, name: str) -> ColumnValues | None:
    """A list, or a polars or Arrow column, if it has a vector in each cell."""
    matrix = vectors_of(column, f"Column {name}")
    if matrix is None:
        return None
    if not matrix.size:
        return ColumnValues("number", np.full(len(matrix), np.nan))
    if matrix.dtype.kind == "O" or (matrix.dtype.kind in "iu" and may_be_rounded(matrix)):
        matrix = _exact_floats(matrix, name)
    if widened(matrix[:0]).dtype.kind not in "fiub":
        raise ValueError(f"The vectors in column {name} must hold real numbers, not {matrix.dtype}.")
    return ColumnValues("vector", quieted(matrix))


def _exact_floats(vectors: np.ndarray, name: str) -> np.ndarray:
    try:
        floats = np.array([np.nan if is_missing(cell) else float(cell) for cell in vectors.flat])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"The vectors in column {name} must hold real numbers ({error}).") from None
    floats = floats.reshape(vectors.shape)
    check_unrounded(vectors, floats, f"The matrix of column {name}", None)
    return floats


def from_categories(codes: np.ndarray, levels: list[Any], ordered: bool) -> ColumnValues:
    """A column declared as categories, whose levels may be anything, such as intervals."""
    return ColumnValues("ordered" if ordered else "category", *_without_missing(codes, levels))


def from_levels(codes: np.ndarray, levels: list[Any], name: str) -> ColumnValues:
    """Work out the kind of a column from its distinct values."""
    codes, levels = _without_missing(codes, levels)
    kinds: set[Kind] = set()
    for cls in set(map(type, levels)):
        if cls in (int, np.timedelta64):
            _check_measurable([level for level in levels if type(level) is cls], name)
        kind = _kind_of(cls)
        if kind is None:
            raise _unsupported(name, cls)
        kinds.add(kind)
    if len(kinds) > 1:
        kinds = {"number" if kinds <= NUMERIC else "text"}
    zoned = {getattr(level, "tzinfo", None) is not None for level in levels} if kinds == {"date"} else {False}
    if len(zoned) > 1:
        raise ValueError(
            f"Column {name} holds dates with a time zone and dates without. Give all of them one."
        )
    return ColumnValues(kinds.pop() if kinds else "empty", codes, levels, zoned.pop())


def _check_measurable(cells: list[Any], name: str) -> None:
    """Integers may be too large for a float, and NumPy's durations in months or years, or without a unit."""
    if type(cells[0]) is int:
        if max(map(abs, cells)) > sys.float_info.max:
            raise ValueError(f"Column {name} holds an integer that is too large for float64.")
    elif units := {np.datetime_data(cell.dtype)[0] for cell in cells} & {"Y", "M", "generic"}:
        raise ValueError(
            f"Column {name} holds durations in the unit {min(units)!r}, which has no fixed length. Convert "
            "them to days or to numbers."
        )


def _kind_of(cls: type) -> Kind | None:
    return next((kind for kind, types in KIND_OF_TYPE.items() if issubclass(cls, types)), None)


def _unsupported(name: str, cls: type) -> Exception:
    if issubclass(cls, complex | np.complexfloating):
        return ValueError(f"Complex data not supported: split column {name} into two of real numbers.")
    return TypeError(
        f"Column {name} holds a {cls.__name__}. Each cell of the X argument must be a string, a number, "
        "a boolean, a date, a duration or a vector. Convert the column, to text if its values are labels."
    )


def _without_missing(codes: np.ndarray, levels: list[Any]) -> tuple[np.ndarray, list[Any]]:
    if {*map(type, levels)} <= NEVER_MISSING:
        return codes, levels
    kept = [code for code, level in enumerate(levels) if type(level) is str or not is_missing(level)]
    if len(kept) == len(levels):
        return codes, levels
    renumbered = np.full(len(levels) + 1, -1)
    renumbered[kept] = np.arange(len(kept))
    return renumbered[codes], [levels[code] for code in kept]


def _seconds(times: np.ndarray) -> np.ndarray:
    """Whole seconds are split off first, so that the result does not depend on the stored unit."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.view(np.int64) + (times - whole) / np.timedelta64(1, "s")


def _number(value: Any) -> float:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(_seconds(np.array([value]))[0])
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(EPOCH, value)
    if isinstance(value, datetime.datetime):
        value = value - (EPOCH if value.tzinfo is None else EPOCH.replace(tzinfo=datetime.UTC))
    elif isinstance(value, datetime.date):
        value = value - EPOCH.date()
    return value.total_seconds() if isinstance(value, datetime.timedelta) else float(value)
