"""Checks on what a search or an edit takes beside rows."""

from collections.abc import Sequence, Set
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin._core.distinct import number_objects
from nearkin._input import Floats, Ids, Mask, as_array, column_names
from nearkin._input.types import ArrayInput

IdInput: TypeAlias = ArrayInput | Set[int]
GroupInput: TypeAlias = ArrayInput | Sequence[int | str]
Exclusion: TypeAlias = tuple[GroupInput | None, GroupInput | None]

ID_LIMIT = 2**63  # every id is below this


def as_k(k: object) -> int:
    if type(k) is not int:
        if isinstance(k, bool) or not isinstance(k, Integral):
            raise TypeError(f"k must be an integer, got {k!r}.")
        k = int(k)
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}.")
    return k


def too_few(k: int, eligible: int, stored: bool, filters: str = "") -> ValueError:
    """`filters` names those that were given, if they name rows or groups."""
    reason = " (a row is not its own neighbour)" if stored else ""
    advice = f"Check {filters}, or pass radius=np.inf for up to k." if filters else "Lower k."
    return ValueError(f"k = {k}, but only {eligible} rows can be neighbours{reason}. {advice}")


class _LeftOut(str):
    """A default that can be told from the same word, written out."""


DEFAULT_METRIC: str = _LeftOut("euclidean")


def default_metric(p: float | None) -> str:
    """A metric that is named may ignore p, as in scikit-learn. But p alone must have been meant to count."""
    if p is not None and p != 2:
        raise ValueError(f"The default metric, Euclidean, would ignore p={p!r}. Pass metric='minkowski'.")
    return "euclidean"


def as_radii(radius: ArrayInput, count: int, negative: bool = False) -> Floats:
    """One for each query. `negative` says that the metric's distances may be."""
    radii, least = as_array(radius), -np.inf if negative else 0
    if radii.dtype.kind not in "iuf" or radii.shape not in ((), (count,)) or not (radii >= least).all():
        kind = "a number" if negative else "a number of at least 0"
        raise ValueError(f"radius must be {kind}, or one for each of {count} queries, got {radius!r}.")
    # Rows with nothing to compare lie at infinity, which is within no radius.
    return np.minimum(radii, np.full(count, np.finfo(np.float64).max), dtype=np.float64)


def names_of(data: object, columns: int) -> list[str] | None:
    """A frame's column names, unless it holds vectors, which spread over several columns."""
    names = column_names(data)
    return names if names is not None and len(names) == columns else None


def check_names(names: list[str] | None, known: Sequence[object] | None, what: str) -> None:
    for name, expected in zip(names or (), () if known is None else known, strict=False):
        if name != str(expected):
            raise ValueError(
                f"{what} has the column {name!r} where the index has {str(expected)!r}. "
                "Give it the same columns in the same order."
            )


def as_ids(ids: IdInput, name: str = "ids") -> Ids:
    if type(ids) is np.ndarray and ids.ndim == 1 and ids.dtype.kind == "i":  # the rest would outlast a search
        return ids.astype(np.int64)
    values = np.atleast_1d(as_array(list(ids) if isinstance(ids, Set) else ids))
    if values.dtype.kind == "O" and values.ndim == 1:  # such as a column of pandas
        values = np.array(values.tolist())
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        advice = " One list serves all queries." if name == "among" and values.ndim > 1 else ""
        raise ValueError(
            f"{name} must be a list of integers below 2**63, got {values.dtype} of shape {values.shape}."
            + advice
        )
    if values.dtype == np.uint64 and values.max(initial=0) >= ID_LIMIT:
        raise ValueError(f"{name} must be below 2**63, got {values.max()}.")
    return values.astype(np.int64)


def as_distinct_ids(ids: IdInput, name: str = "ids") -> Ids:
    """Ascending, and each once."""
    values = as_ids(ids, name)
    if not np.count_nonzero(values[1:] <= values[:-1]):
        return values
    values.sort()  # many times quicker than np.unique
    return values[np.concatenate([[True], values[1:] != values[:-1]])]


def as_new_ids(ids: ArrayInput, count: int) -> Ids:
    """The caller's own ids for so many rows, in the order given."""
    if isinstance(ids, Set):
        raise ValueError("ids must be in the order of the rows, but a set has no order. Pass a list.")
    values = as_ids(ids)
    if len(values) != count:
        raise ValueError(f"ids needs one id for each of the {count} rows, got {len(values)}.")
    ordered = np.sort(values)
    if count and ordered[0] < 0:
        raise ValueError(f"ids must be at least 0, but row {values.argmin()} has the id {ordered[0]}.")
    if (repeated := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        first, second = np.flatnonzero(values == repeated[0])[:2]
        raise ValueError(
            f"ids must be distinct, but rows {first} and {second} both have the id {repeated[0]}."
        )
    return values


def as_mask(allow: ArrayInput, size: int, least: int | None = None) -> Mask:
    """A flag for each of `size` ids. One that was made before rows were added may have as few as `least`."""
    mask = as_array(allow)
    if mask.dtype != bool or mask.ndim != 1 or not (size if least is None else least) <= len(mask) <= size:
        raise ValueError(
            f"allow must hold one True or False for each of the {size} ids given out, "
            f"got {mask.dtype} values of shape {mask.shape}."
        )
    return np.ascontiguousarray(mask)


def as_exclusion(exclude: Exclusion) -> Exclusion:
    if not (isinstance(exclude, tuple | list) and len(exclude) == 2) or np.isscalar(exclude[0]):
        raise ValueError(
            "exclude must be a pair: (the group of each row, the group of each query). "
            "To leave out some ids, ask for that many more rows and drop them."
        )
    return exclude


def as_group_codes(
    row_labels: GroupInput,
    query_labels: GroupInput | None,
    id_count: int,
    least_ids: int,
    query_count: int,
    own: Ids | None,
) -> tuple[Ids, Ids]:
    """The groups of the ids and of the queries, as integers. Stored rows `own` may go by their own groups.

    As with `as_mask`, there may be labels for as few as `least_ids`.
    """
    by_own = query_labels is None and own is not None
    if own is not None and by_own:
        least_ids = max(least_ids, int(own.max(initial=-1)) + 1)
    by_id = _labels(row_labels, least_ids, id_count, f"the {id_count} ids given out")
    id_count = len(by_id)
    by_query = (
        by_id[own]
        if by_own
        else _labels(query_labels, query_count, query_count, f"the {query_count} queries")
    )
    integers = np.can_cast(by_id.dtype, np.int64) and np.can_cast(by_query.dtype, np.int64)
    if integers and int(by_query.max(initial=0)) + 1 < ID_LIMIT:  # a search may need a code that no query has
        return np.require(by_id, np.int64, ["C", "A"]), np.require(by_query, np.int64, ["C", "A"])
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


def _plain(label: object) -> object:
    return label.item() if isinstance(label, np.generic) else label


def _labels(groups: GroupInput | None, least: int, most: int, what: str) -> NDArray[Any]:
    labels = as_array(groups)
    if labels.ndim != 1 or not least <= len(labels) <= most:
        raise ValueError(f"exclude needs one group for each of {what}, got shape {labels.shape}.")
    return labels
