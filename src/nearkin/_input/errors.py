"""Errors that point at a cell."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from nearkin._input.matrix import Mask, cells_of

Names = Sequence[Any] | None

_first_row = ContextVar("first_row", default=0)


@contextmanager
def rows_from(start: int) -> Iterator[None]:
    """Make errors about a block of rows, which begins at `start`, count rows as the whole array does."""
    token = _first_row.set(start)
    try:
        yield
    finally:
        _first_row.reset(token)


def row_label(row: int | np.integer) -> str:
    return f"row {_first_row.get() + row}"


def label_of(column: int, names: Names) -> str:
    label = column if names is None else names[column]
    return str(label) if isinstance(label, int) else repr(str(label))


def place_of(values: Any, bad: Mask, names: Names) -> str:
    """In words, the first cell that `bad` marks among `cells_of(values)`."""
    at = int(bad.argmax())
    if bad.ndim == 2:
        row, column = divmod(at, bad.shape[1])
    else:
        row = values.indptr.searchsorted(at, "right") - 1
        column = int(values.indices[at])
    return f"column {label_of(column, names)}, {row_label(row)}"


def refuse(values: Any, bad: Mask, what: str, names: Names, advice: str) -> ValueError:
    """The error for the first cell that `bad` marks among `cells_of(values)`."""
    value = float(cells_of(values).flat[bad.argmax()])
    shown = "NaN" if value != value else "infinity" if abs(value) == np.inf else value
    return ValueError(f"Input {what} contains {shown} in {place_of(values, bad, names)}. {advice}")
