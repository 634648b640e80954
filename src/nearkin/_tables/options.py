"""The parameters that name a table's columns: `categorical` and `feature_weights`."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from nearkin._input.table import Table
from nearkin._input.tensors import as_array, is_tensor
from nearkin._input.types import ColumnChoice, ColumnWeights


def listed_columns(given: ColumnChoice | None, table: Table) -> set[int]:
    """The positions that `categorical` means, from names, positions or a mask."""
    if given is None:
        return set()
    if is_tensor(given):
        given = as_array(given).tolist()
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if listed and all(isinstance(item, bool | np.bool_) for item in listed):
        if len(listed) != table.shape[1]:
            raise ValueError(f"`categorical` has {len(listed)} flags, but X has {table.shape[1]} columns.")
        return {column for column, flag in enumerate(listed) if flag}
    return {_position(column, table, "categorical") for column in listed}


def column_weights(given: ColumnWeights | None, table: Table) -> np.ndarray | None:
    """One weight per column, from as many numbers or from a dict."""
    if given is None:
        return None
    listed, width = given, table.shape[1]
    if hasattr(given, "items"):
        # Keys are names, even in a frame whose names are integers.
        by_name = {label: j for j, label in enumerate(table.labels or ())}
        listed = [1.0] * width
        for column, weight in given.items():
            listed[_position(by_name.get(column, column), table, "feature_weights")] = weight
    try:
        weights = as_array(listed).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`feature_weights` must hold numbers, got {given!r}.") from error
    if weights.shape != (width,):
        raise ValueError(
            f"`feature_weights` has shape {weights.shape}, but X has {width} columns. "
            "Give one weight per column, or a dict by column name."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(f"`feature_weights` must be finite, not negative and not all 0, got {given!r}.")
    return weights


def _position(column: Any, table: Table, parameter: str) -> int:
    labels, width = table.labels, table.shape[1]
    if isinstance(column, Integral) and -width <= int(column) < width:
        return int(column) % width
    if labels is not None and column in labels:
        return labels.index(column)
    known = f"its columns are {labels}" if labels else f"use positions below {width}"
    raise ValueError(f"`{parameter}` names the column {column!r}, which X does not have: {known}.")
