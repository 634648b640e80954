"""Tables in which a value such as -1 or "?" stands for a missing one."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin._input.parsing import as_number, is_code
from nearkin._input.table import Table
from nearkin._input.tensors import widened
from nearkin._input.values import ColumnValues, from_categories, from_levels


class PlaceholderTable(Table):
    """Another table, read with its placeholders as missing values.

    A placeholder of text makes a reader leave the numbers around it as text. Those are read as numbers,
    except in the columns listed in `categorical`.
    """

    def __init__(self, table: Table, placeholder: str | float, categorical: Collection[int] = ()) -> None:
        if not isinstance(placeholder, str | Real):
            raise ValueError(f"missing_values must be one number or string, or None, got {placeholder!r}.")
        if issparse(table.data):
            raise TypeError("missing_values needs dense data, not a sparse matrix. Pass X.toarray().")
        super().__init__(table.data, table.labels)
        self.table = table
        self.placeholder = placeholder
        self.categorical = categorical
        self.number = _as_number(placeholder)

    def block(self, merge: bool = False) -> Any:
        block = self.table.block()  # never merged: each type of number holds the placeholder in its own way
        return None if block is None else self._numbers(block)

    def column(self, column: int) -> ColumnValues:
        values, name = self.table.column(column), self.name(column)
        if values.levels is None:
            has_numbers = values.kind in ("number", "integer", "vector")
            return values._replace(values=self._numbers(values.values)) if has_numbers else values
        levels = [None if self._marks(level) else level for level in values.levels]
        if values.kind in ("category", "ordered"):
            return from_categories(values.values, levels, values.kind == "ordered")
        values = from_levels(values.values, levels, name)
        if values.kind == "text" and isinstance(self.placeholder, str) and column not in self.categorical:
            numbers = [_as_number(level) for level in values.levels or ()]
            if not np.isnan(numbers).any():
                return ColumnValues("number", values.lookup(numbers))
        return values

    def _marks(self, level: Any) -> bool:
        """A CSV file leaves spaces around a placeholder, and spells a number as text among text."""
        if isinstance(level, str) and level.strip() == str(self.placeholder).strip():
            return True
        return not isinstance(level, bool | np.bool_) and _as_number(level) == self.number

    def _numbers(self, numbers: np.ndarray) -> np.ndarray:
        if np.isnan(self.number):
            return numbers
        if not isinstance(self.placeholder, str) and np.isnan(numbers).any():
            raise ValueError(
                f"Input X contains NaN, but missing_values is {self.placeholder!r}. Mark all missing values "
                "in one way."
            )
        numbers = widened(numbers)
        marked = numbers == self.number  # in the column's own precision
        if not (self.number.is_integer() and abs(self.number) < 2**63):
            # Either of them may have been a float32 once.
            with np.errstate(over="ignore"):
                marked |= numbers == float(np.float32(self.number))
                marked |= numbers.astype(np.float32) == np.float64(self.number)
        return np.where(marked, np.nan, numbers)


def _as_number(value: Any) -> float:
    """NaN for what is no number."""
    number = None if is_code(value) else as_number(value)
    return np.nan if number is None else float(number)
