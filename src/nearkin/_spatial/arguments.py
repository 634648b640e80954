"""Checks on the arguments of the tree classes."""

import copy
from math import inf, nextafter
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin._input import Floats, Ids, Mask, Rows, as_array, read, vectors_of
from nearkin._search.index import Index
from nearkin._search.metrics.arguments import FLOAT_TYPES

Coordinates = NDArray[np.floating[Any]]
Scalar = TypeVar("Scalar", bound=np.generic)

# With eps > 0, a radius grows by this share at most: enough to take in rows that only rounding left out.
ROUNDING_ALLOWANCE = 1e-12


def as_coordinates(values: ArrayLike, what: str) -> Coordinates:
    """Points of any shape. float32 stays as it is, and any other real type becomes float64."""
    if type(values) is np.ndarray and values.dtype in FLOAT_TYPES and values.flags.aligned:
        return values
    is_masked = hasattr(values, "filled")
    array = np.asanyarray(values) if is_masked else as_array(values)
    if array.dtype in FLOAT_TYPES and array.flags.aligned and not is_masked:
        return array
    if array.dtype.kind == "c":
        raise TypeError(f"A kd-tree does not work with complex data, but {what} is {array.dtype}.")
    if array.ndim == 1 and array.dtype.kind == "O" and (vectors := vectors_of(values, what)) is not None:
        return as_coordinates(vectors, what)
    if (
        array.ndim < 2 and array.dtype.kind in "iu" and not is_masked
    ):  # one point is quicker to search than to read
        return array.astype(np.float64)
    rows = read(values if array.ndim == 2 else array.reshape(-1, 1), what, None)
    points = np.asarray(rows.values)
    return (points if points.dtype in FLOAT_TYPES else points.astype(np.float64)).reshape(array.shape)


def is_finite(rows: Rows) -> bool:
    return not rows.missing and rows.extent < inf


def finite_rows(points: Coordinates, what: str, n_jobs: int | None = None, copy: bool = False) -> Rows:
    rows = read(points, what, n_jobs, copy)
    if not is_finite(rows):
        row, column = np.argwhere(~np.isfinite(points))[0]
        raise ValueError(
            f"{what} must be finite, but point {row} has {points[row, column]} in column {column}."
        )
    return rows


def read_only(array: NDArray[Scalar]) -> NDArray[Scalar]:
    view = array.view()
    view.flags.writeable = False
    return view


def as_boxsize(boxsize: ArrayLike, columns: int) -> tuple[float, ...]:
    """A period for each column, 0 where it has none."""
    given = as_array(boxsize, np.float64)
    periods = given.ravel().tolist()
    if given.shape not in ((), (1,), (columns,)) or not all([0 <= period < inf for period in periods]):
        raise ValueError(
            f"boxsize must be a finite number of at least 0, or one for each of {columns} columns, "
            f"got {boxsize!r}."
        )
    return tuple(periods * (columns // len(periods)))


def lie_within(points: Coordinates, periods: tuple[float, ...]) -> bool:
    """Whether a glance shows them in the box. By their bits, negative values and NaN are the greatest."""
    return points.size > 0 and 0 < points.item(points.view(f"u{points.itemsize}").argmax()) < min(periods)


def wrapped(points: Coordinates, periods: tuple[float, ...]) -> Coordinates:
    """The same points of a periodic space, within [0, period)."""
    if lie_within(points, periods):
        return points
    sizes = np.array(periods)
    with np.errstate(invalid="ignore"):  # a period of 0 gives NaN, which is not used
        inside = points % sizes
    inside[inside == sizes] = 0  # what rounding makes of a tiny negative value
    return np.where(sizes > 0, inside, points)


def as_ranks(k: ArrayLike) -> tuple[int, Ids | None]:
    """How many neighbours to find, and for a list of k which of them to keep, counted from 0."""
    ranks = as_array(k)
    numbers = ranks.dtype.kind in "iuf" and ranks.ndim < 2 and ranks.size
    if not numbers or not (np.isfinite(ranks) & (ranks >= 1) & (ranks == np.rint(ranks))).all():
        raise ValueError(f"k must be an integer or a list of integers, each at least 1, got {k!r}.")
    return int(ranks.max()), ranks.astype(np.int64) - 1 if ranks.ndim else None


def as_radii(r: ArrayLike, what: str, eps: float = 0) -> Floats:
    radii = as_array(r, np.float64)
    if not (radii.min(initial=0) if radii.ndim else radii.item()) >= 0:
        raise ValueError(f"{what} must be at least 0, got {r!r}.")
    if not eps >= 0:
        raise ValueError(f"eps must be at least 0, got {eps!r}.")
    return radii * (1 + min(float(eps), ROUNDING_ALLOWANCE)) if eps else radii


def as_radius(r: ArrayLike, what: str, eps: float = 0) -> float:
    radii = as_radii(r, what, eps)
    if radii.size != 1:
        raise ValueError(f"{what} must be one number, got shape {radii.shape}.")
    return radii.item()


def radius_below(bound: float | None) -> float:
    """The greatest distance that is less than the bound. It is negative for a bound of 0."""
    if bound is None or bound == inf:
        return inf
    if not bound >= 0:
        raise ValueError(f"distance_upper_bound must be at least 0, got {bound!r}.")
    return nextafter(bound, -inf) if bound else -1.0


def one_for_each(radii: Floats, shape: tuple[int, ...]) -> Floats:
    """A flat array with a radius for each of the points, which came in this shape."""
    each = np.empty(shape)
    try:
        each[...] = radii
    except ValueError:
        raise ValueError(f"r must be one number or have the shape {shape}, got {radii.shape}.") from None
    return each.ravel()


def as_jobs(workers: int | None) -> int | None:
    if workers is not None and not (isinstance(workers, Integral) and (workers > 0 or workers == -1)):
        raise ValueError(f"workers must be at least 1, or -1 or None for all cores, got {workers!r}.")
    return None if workers == -1 else workers


def with_jobs(index: Index, n_jobs: int | None) -> Index:
    """The same index, searching in this many threads."""
    if n_jobs == index.n_jobs:
        return index
    twin = copy.copy(index)
    twin.n_jobs = n_jobs
    return twin


def as_weights(weights: ArrayLike | None, count: int, what: str = "weights") -> Floats | None:
    if weights is None:
        return None
    array = np.ascontiguousarray(as_array(weights, np.float64))
    if array.shape != (count,):
        raise ValueError(f"{what} must have one value for each of {count} points, got shape {array.shape}.")
    return array


def as_allowed(mask: ArrayLike, count: int) -> Mask:
    """pykdtree's mask marks the points to leave out."""
    refused = as_array(mask, bool).ravel()
    if len(refused) != count:
        raise ValueError(f"mask needs one flag for each of {count} points, got {len(refused)}.")
    return ~refused


def check_choice(value: str, choices: tuple[str, ...], what: str) -> None:
    if value not in choices:
        raise ValueError(f"{what} must be one of {choices}, got {value!r}.")
