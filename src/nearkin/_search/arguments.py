"""Checks on what a search or an edit takes beside rows."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin._core.distinct import number_objects
from nearkin._input import Floats, Ids, Mask, column_names


def as_k(k: Any) -> int:
    if type(k) is not int:
        if isinstance(k, bool) or not isinstance(k, Integral):
            raise TypeError(f"k must be an integer, got {k!r}.")
        k = int(k)
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}.")
    return k


def too_few(k: int, eligible: int, stored: bool) -> ValueError:
    reason = " (a row is not its own neighbour)" if stored else ""
    return ValueError(f"k = {k}, but only {eligible} rows can be neighbours{reason}. Lower k.")


def too_few_outside_group(k: int, query: int, indices: Ids) -> ValueError:
    count = np.count_nonzero(indices[query] >= 0)
    return ValueError(f"k = {k}, but query {query} has only {count} rows outside its group. Lower k.")


def as_radii(radius: ArrayLike, count: int, negative: bool = False) -> Floats:
    """One for each query. `negative` says that the metric's distances may be."""
    radii, least = np.asarray(radius), -np.inf if negative else 0
    if radii.dtype.kind not in "iuf" or radii.shape not in ((), (count,)) or not (radii >= least).all():
        kind = "a number" if negative else "a number of at least 0"
        raise ValueError(f"radius must be {kind}, or one for each of {count} queries, got {radius!r}.")
    # Rows with nothing to compare lie at infinity, which is within no radius.
    return np.minimum(radii, np.full(count, np.finfo(np.float64).max), dtype=np.float64)


def names_of(data: Any, columns: int) -> list[str] | None:
    """A frame's column names, unless it holds vectors, which spread over several columns."""
    names = column_names(data)
    return names if names is not None and len(names) == columns else None


def check_names(names: list[str] | None, known: Sequence[Any] | None, what: str) -> None:
    for name, expected in zip(names or (), () if known is None else known, strict=False):
        if name != str(expected):
            raise ValueError(
                f"{what} has the column {name!r} where the index has {str(expected)!r}. "
                "Give it the same columns in the same order."
            )


def as_ids(ids: ArrayLike) -> Ids:
    values = np.atleast_1d(ids)
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        raise ValueError(
            f"ids must be a list of integers, got {values.dtype} values of shape {values.shape}."
        )
    return values.astype(np.int64)


def as_mask(allow: ArrayLike, size: int) -> Mask:
    mask = np.array(allow)  # a copy, so that the rows counted are the rows searched
    if mask.dtype != bool or mask.shape != (size,):
        raise ValueError(
            f"allow must hold one True or False for each of the {size} ids given out, "
            f"got {mask.dtype} values of shape {mask.shape}."
        )
    return mask


def as_groups(exclude: Any, id_count: int, query_count: int, own: Ids | None) -> tuple[Ids, Ids]:
    """The groups of the ids and of the queries, as integers. Stored rows `own` may go by their own groups."""
    if not (isinstance(exclude, tuple | list) and len(exclude) == 2):
        raise ValueError("exclude must be a pair: (the group of each row, the group of each query).")
    by_id = _labels(exclude[0], id_count, f"the {id_count} ids given out")
    if exclude[1] is None and own is not None:
        by_query = by_id[own]
    else:
        by_query = _labels(exclude[1], query_count, f"the {query_count} queries")
    if np.can_cast(by_id.dtype, np.int64) and np.can_cast(by_query.dtype, np.int64):
        return np.ascontiguousarray(by_id, np.int64), np.ascontiguousarray(by_query, np.int64)
    if by_id.dtype.kind == by_query.dtype.kind == "M":  # the same moment in another unit is the same group
        by_id, by_query = np.split(np.concatenate([by_id, by_query]), [id_count])
    codes, labels = number_objects(by_id.tolist() + by_query.tolist())
    if any(label is None or (label == label) is not True for label in map(_plain, labels)):
        raise ValueError("exclude has a missing value for a group. Give such rows a group each.")
    if query_count and isinstance(labels[codes[0]], str) != isinstance(labels[codes[id_count]], str):
        raise ValueError(
            f"exclude has groups such as {labels[codes[0]]!r} for the rows and {labels[codes[id_count]]!r} "
            "for the queries, which could never match. Use one type."
        )
    return codes[:id_count].astype(np.int64), codes[id_count:].astype(np.int64)


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _labels(groups: ArrayLike, count: int, what: str) -> NDArray[Any]:
    labels = np.asarray(groups)
    if labels.shape != (count,):
        raise ValueError(f"exclude needs one group for each of {what}, got shape {labels.shape}.")
    return labels
