"""A table of numbers and vectors as one matrix, for an `Index`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input.numbers import check_unrounded, may_be_rounded
from nearkin._input.stored import common_type, dtype_named, type_for
from nearkin._input.table import Table, frame_table
from nearkin._input.values import NUMERIC


def column_names(data: object) -> list[str] | None:
    """Those of a frame, if they are text. A column of vectors has one for each place: "a[0]", "a[1]"."""
    table = frame_table(data)
    if table is None or not table.labels or not all(isinstance(label, str) for label in table.labels):
        return None
    return spread_labels(table.labels, table.widths())


def spread_labels(labels: list[Any], widths: dict[int, int]) -> list[Any]:
    """The labels, with one such as "embedding[3]" for each element of a column of vectors."""
    if not widths:
        return labels
    spread: list[Any] = []
    for i, label in enumerate(labels):
        spread += [f"{label}[{j}]" for j in range(widths[i])] if i in widths else [label]
    return spread


def numbers_of(table: Table, what: str) -> NDArray[Any]:
    """The columns side by side, in a type that rounds none, with NaN for every kind of missing value."""
    if (block := table.block()) is not None:
        return block
    n_rows, n_columns = table.shape
    if not n_rows and table.widths():  # without a vector, their length is unknown
        return np.empty((0, 0))
    blocks = [_block(table, column, what) for column in range(n_columns)]
    if len(blocks) == 1:
        return blocks[0]
    dtype = dtype_named(common_type(map(type_for, {block.dtype for block in blocks})))
    width = sum(block.shape[1] for block in blocks)
    # Single columns are quicker to lay end to end, and to transpose later all together.
    matrix = np.empty((n_rows, width), dtype, "F" if width == n_columns else "C")
    start = 0
    for block in blocks:
        matrix[:, start : start + block.shape[1]] = block
        start += block.shape[1]
    return matrix


def _block(table: Table, column: int, what: str) -> NDArray[Any]:
    """One column as a matrix of real numbers."""
    values, name = table.column(column), table.name(column)
    if values.kind == "vector":
        return values.values
    if values.kind in ("category", "ordered"):
        values = values.by_content(name)
    if values.kind == "text":
        from nearkin._input.parsing import parse_numbers  # which loads dateutil

        if isinstance(parsed := parse_numbers(values, name), str):
            raise _not_numbers(what, name, f"text such as {parsed}")
        values = parsed
    if values.kind not in (*NUMERIC, "empty"):
        raise _not_numbers(what, name, f"{values.kind}s")
    numbers = values.numbers()[:, None]
    if (values.levels or values.kind == "integer") and may_be_rounded(numbers):
        exact = numbers if values.levels is None else np.array([*values.levels, None])[values.values, None]
        label = column if table.labels is None else table.labels[column]
        check_unrounded(exact, numbers.astype(np.float64), what, [label])
    return numbers


def _not_numbers(what: str, name: str, held: str) -> ValueError:
    return ValueError(
        f"{what} must hold real numbers, but column {name} holds {held}. Convert it, or use "
        "NearestNeighbors, which takes mixed tables."
    )
