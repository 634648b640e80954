"""Errors that point at a cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin._search.rows.matrix import Mask, cells_of

Names = Sequence[Any] | None


def label_of(column: int, names: Names) -> str:
    return str(column) if names is None else repr(str(names[column]))


def place_of(values: Any, bad: Mask, names: Names) -> str:
    """In words, the first cell that `bad` marks among `cells_of(values)`."""
    at = int(bad.argmax())
    if bad.ndim == 2:
        row, column = divmod(at, bad.shape[1])
    else:
        row = values.indptr.searchsorted(at, "right") - 1
        column = values.indices[at]
    return f"column {label_of(column, names)}, row {row}"


def refuse(values: Any, bad: Mask, what: str, names: Names, advice: str) -> ValueError:
    """The error for the first cell that `bad` marks among `cells_of(values)`."""
    value = float(cells_of(values).flat[bad.argmax()])
    shown = "NaN" if value != value else "infinity" if abs(value) == np.inf else value
    return ValueError(f"Input {what} contains {shown} in {place_of(values, bad, names)}. {advice}")
