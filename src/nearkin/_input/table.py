"""Arrays, lists and data frames behind one small interface."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np

from nearkin._input.arrays import as_matrix, check_dimensions
from nearkin._input.structure import check_structure, is_sparse
from nearkin._input.tensors import widened
from nearkin._input.types import TableInput
from nearkin._input.values import KIND_OF_DTYPE, ColumnValues, Kind, from_array


class Table:
    """A NumPy array or a sparse matrix; subclasses hold data frames."""

    def __init__(self, data: Any, labels: list[Any] | None = None) -> None:
        self.data = data
        self.labels = labels
        self.shape: tuple[int, int] = data.shape

    def name(self, column: int) -> str:
        """The column as error messages call it."""
        return repr(column if self.labels is None else self.labels[column])

    def block(self, merge: bool = False) -> Any:
        """The whole table at once if it holds one type of number, or with `merge` several; else None."""
        return self.data if self.data.dtype.kind in "fiub" else None

    def number_kinds(self) -> list[Kind]:
        """Of each column of a table that has a merged `block`."""
        return [KIND_OF_DTYPE[self.data.dtype.kind]] * self.shape[1]

    def widths(self) -> dict[int, int]:
        """The length of the vectors in each column of a frame that holds some."""
        return {}

    def holds_numbers(self, column: int) -> bool:
        """By its dtype alone."""
        return bool(self.data.dtype.kind in "fiu")

    def select(self, columns: list[int]) -> Any:
        """These columns, in the same kind of container."""
        return self.data[:, columns]

    def objects(self) -> "Table":
        """The same cells as Python objects, which for a few rows of a frame are quicker to read."""
        return self

    def sparse_block(self) -> Any:
        """A frame of mostly sparse columns of numbers as a sparse matrix; else None."""
        return None

    def column(self, column: int) -> ColumnValues:
        return from_array(self.data[:, column], self.name(column))


class RecordTable(Table):
    """A list of dicts. Keys are matched by name, and an absent one is a missing value."""

    def __init__(self, records: Sequence[Mapping[Any, Any]], order: Sequence[Any]) -> None:
        keys = dict.fromkeys(key for record in records for key in record)
        labels = list(dict.fromkeys([*(label for label in order if label in keys), *keys]))
        cells = np.fromiter((record.get(label) for record in records for label in labels), object)
        super().__init__(cells.reshape(len(records), len(labels)), labels)


def is_records(X: object) -> TypeGuard[Sequence[Mapping[Any, Any]]]:
    return isinstance(X, list | tuple) and len(X) > 0 and all(isinstance(row, Mapping) for row in X)


def as_table(X: TableInput | Table, order: Sequence[Any] | None = None) -> Table:
    """Wrap X, after checking that it has rows and columns. Error wording follows scikit-learn's.

    The keys of records have no order of their own, and take that of `order`.
    """
    if order and isinstance(X, list | tuple):
        X = named_rows(X, order)
    table = RecordTable(X, order or ()) if is_records(X) else _wrap(X)
    for size, unit in zip(table.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"Found array with 0 {unit}(s) (shape={table.shape}) while a minimum of 1 is required."
            )
    if table.labels is not None and len(set(table.labels)) < len(table.labels):
        repeated = sorted({repr(label) for label in table.labels if table.labels.count(label) > 1})
        raise ValueError(f"Expected unique column names, but X repeats {', '.join(repeated)}. Rename them.")
    return table


def named_rows(rows: Sequence[Any], order: Sequence[Any]) -> Sequence[Any]:
    """The rows, as dicts if they are named tuples or pandas Series with the names in `order`."""
    first: Any = rows[0] if rows else None
    is_series = hasattr(first, "to_dict") and hasattr(first, "index")
    names = first.index if is_series else getattr(first, "_fields", ())
    if not {*names} >= {*order} or any(type(row) is not type(first) for row in rows):
        return rows
    return [row.to_dict() if is_series else row._asdict() for row in rows]


def frame_table(data: object) -> Table | None:
    """A data frame of any size as a table; else None."""
    if not hasattr(type(data), "columns"):
        return None
    from nearkin._input import frames  # an `Index` of arrays does without narwhals

    return frames.wrap_frame(data)


def _wrap(X: Any) -> Table:
    if (table := X if isinstance(X, Table) else frame_table(X)) is not None:
        return table
    if is_sparse(X):
        check_dimensions(X, "X")
        check_structure(X, "X")
    else:
        X = widened(as_matrix(X, "X"))
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: pass the real and imaginary parts as separate columns.")
    return Table(X)
