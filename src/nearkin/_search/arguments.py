"""Checks on what a search or an edit takes beside rows."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin._search.rows import Floats, Ids, Mask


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


def as_radii(radius: ArrayLike, count: int) -> Floats:
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or radii.shape not in ((), (count,)) or not (radii >= 0).all():
        raise ValueError(
            f"radius must be a number of at least 0, or one for each of {count} queries, got {radius!r}."
        )
    # Rows with nothing to compare lie at infinity, which is within no radius.
    return np.minimum(radii, np.full(count, np.finfo(np.float64).max), dtype=np.float64)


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
