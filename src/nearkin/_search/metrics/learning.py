"""Parameters that a metric learns from its first rows, unless they are given.

Each function takes the rows, the given parameters and which columns are categorical, and returns all the
parameters. Given its own result it learns nothing, which is how a saved index gets back the same bits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin._input import Floats, Mask, Rows, as_array
from nearkin._input.numbers import are_exact_integers, quieted
from nearkin._search.metrics.space import Params

Learner = Callable[[Rows, Params, Mask], Params]

MOMENTS = ("means", "variances", "level_counts", "levels", "frequencies")
# Values this close, relatively, differ by rounding alone: a few operations in each precision.
_FLOAT64_ROUNDING = 64 * float(np.finfo(np.float64).eps)
_FLOAT32_ROUNDING = 4 * float(np.finfo(np.float32).eps)
_LARGEST_SPAN = 1e145  # of a column, if the squares of 2**31 rows are to be summed, and likewise its inverse
_NEGLIGIBLE = 1e-9  # relatively, a negative eigenvalue that is only rounding
_FREQUENCY_TOLERANCE = 2.0**-50  # for each level, how far rounding may take the sum of frequencies past 1
_ROOT_TOLERANCE = (
    1e-6  # how far, for each column, the square of a given root may be from VI with a unit diagonal
)


def _values(X: Rows) -> Any:
    """As a float32 or float64 array."""
    values = quieted(np.asarray(X.values)) if X.missing else np.asarray(X.values)
    return values if values.dtype == np.float64 else values.astype(np.float32, copy=False)


def _ends(values: Any) -> tuple[Floats, Floats]:
    """Each column's least and greatest known value, or 0 if it has none."""
    low, high = np.nan_to_num(np.array([np.fmin.reduce(values), np.fmax.reduce(values)], np.float64))
    return low, high


def is_constant(low: Floats, high: Floats) -> Mask:
    """For each column, whether its values from `low` to `high` are one number, rounding aside."""
    ends = np.array([low, high])
    size = np.abs(ends).max(axis=0)
    with np.errstate(over="ignore"):
        was_float32 = (ends.astype(np.float32) == ends).all(axis=0)
    exact = are_exact_integers(ends).all(axis=0)
    rounding = np.where(exact, 0, np.where(was_float32, _FLOAT32_ROUNDING, _FLOAT64_ROUNDING) * size)
    return high - low <= rounding


def divisors(spread: Floats, low: Floats, high: Floats) -> Floats:
    """What to divide each column by: its `spread`, unless that would fail or only magnify rounding."""
    spread = np.where(is_constant(low, high), np.abs([low, high]).max(axis=0, initial=1), spread)
    return np.where((low == high) | (spread == 0), 1.0, spread)


def _check_squarable(low: Floats, high: Floats) -> None:
    spans = high - low
    if (bad := (spans > _LARGEST_SPAN) | ((spans > 0) & (spans < 1 / _LARGEST_SPAN))).any():
        raise ValueError(
            f"Column {bad.argmax()} spans {spans[bad.argmax()]:.0e}, so its variance would overflow or "
            "underflow. Rescale that column."
        )


def variances(X: Rows, given: Params, categorical: Mask) -> Params:
    if "V" in given:
        return given
    values = _values(X)
    low, high = _ends(values)
    _check_squarable(low, high)
    found = values.var(0, np.float64, ddof=min(1, len(values) - 1))
    constant = is_constant(low, high)
    found[constant] = divisors(found, low, high)[constant] ** 2
    return {"V": found, **given}


def ranges(X: Rows, given: Params, categorical: Mask) -> Params:
    if "ranges" in given:
        return given
    low, high = _ends(_values(X))
    return {"ranges": divisors(high - low, low, high), **given}


def precision(X: Rows, given: Params, categorical: Mask) -> Params:
    """VI, and its root if it has one. Their last bits depend on the BLAS library and its threads."""
    columns = X.values.shape[1]
    VI = as_array(given["VI"], np.float64).copy() if "VI" in given else _inverse_covariance(X, given)
    if VI.shape != (columns, columns) or not np.isfinite(VI).all():
        raise ValueError(f"VI must be a finite matrix of shape ({columns}, {columns}).")
    spread = np.sqrt(np.where(VI.diagonal() > 0, VI.diagonal(), 1))
    unitless = (VI + VI.T) / 2 / spread / spread[:, None]
    if "root" in given:
        return {"VI": VI, "root": _checked_root(given["root"], unitless, spread)}
    values, vectors = np.linalg.eigh(unitless)
    if values[0] < -_NEGLIGIBLE * values[-1]:
        return {"VI": VI}
    return {"VI": VI, "root": spread[:, None] * vectors * np.sqrt(np.maximum(values, 0))}


def _inverse_covariance(X: Rows, given: Params) -> Floats:
    count, columns = X.values.shape
    if "V" in given:
        covariance = given["V"]
    else:
        values = _values(X)
        low, high = _ends(values)
        _check_squarable(low, high)
        covariance = np.cov(values, rowvar=False, ddof=min(1, count - 1)) * ~is_constant(low, high)
    covariance = np.atleast_2d(np.asarray(covariance, np.float64))
    spread = np.sqrt(np.abs(covariance.diagonal()))  # so that the columns' units do not decide the rank
    if (
        covariance.shape != (columns, columns)
        or not spread.all()
        or np.linalg.matrix_rank(covariance / spread / spread[:, None]) < columns
    ):
        raise ValueError(
            f"The mahalanobis metric needs a covariance of shape ({columns}, {columns}) that can be "
            "inverted. Drop constant or dependent columns, or pass metric_params={'VI': ...}."
        )
    return np.linalg.inv(covariance)


def _checked_root(given: Any, unitless: Floats, spread: Floats) -> Floats:
    root = np.array(given, np.float64)
    if root.shape == unitless.shape:
        scaled = root / spread[:, None]
        if np.allclose(scaled @ scaled.T, unitless, rtol=0, atol=_ROOT_TOLERANCE * len(root)):
            return root
    raise ValueError("root must be a matrix with root @ root.T = VI. Leave it out to have it computed.")


def moments(X: Rows, given: Params, categorical: Mask) -> Params:
    """Among known values, each number's mean and variance, and each level's frequency in its category."""
    learnt: dict[str, Any] = {}
    if not given.keys() >= {"means", "variances"}:
        learnt |= _means_and_variances(_values(X), categorical)
    if not given.keys() & {"level_counts", "levels", "frequencies"}:
        learnt |= _level_frequencies(X, categorical)
    params = {**learnt, **given}
    params |= {key: as_array(params.get(key, ()), np.float64).copy() for key in MOMENTS}
    _check_moments(params, categorical)
    return params


def _means_and_variances(values: Any, categorical: Mask) -> Params:
    """A column with no known value, like a category, gets 0 for both."""
    known = (values == values) & ~categorical
    counts = np.maximum(known.sum(0), 1)
    least, greatest = (end * ~categorical for end in _ends(values))
    _check_squarable(least, greatest)
    # Measured from its least value, a constant column has exactly its value as mean, and no variance.
    deviations = np.where(known, values - least, 0)
    shift = deviations.sum(0) / counts
    deviations -= shift
    deviations *= known
    return {"means": least + shift, "variances": np.square(deviations, out=deviations).sum(0) / counts}


def _level_frequencies(X: Rows, categorical: Mask) -> Params:
    level_counts = np.zeros(len(categorical))
    levels, frequencies = [np.empty(0)], [np.empty(0)]
    values = np.asarray(X.values)
    for column in np.flatnonzero(categorical):
        codes = values[:, column].astype(np.float64)
        found, counts = np.unique(codes[codes == codes], return_counts=True)
        level_counts[column] = len(found)
        levels.append(found)
        frequencies.append(counts / max(counts.sum(), 1))
    return {
        "level_counts": level_counts,
        "levels": np.concatenate(levels),
        "frequencies": np.concatenate(frequencies),
    }


def _check_moments(params: Params, categorical: Mask) -> None:
    means, variances, counts, levels, frequencies = (params[key] for key in MOMENTS)
    if not (
        means.shape == variances.shape == categorical.shape
        and np.isfinite([means, variances]).all()
        and (variances >= 0).all()
    ):
        raise ValueError(
            f"means and variances need a finite value for each of the {len(categorical)} columns, "
            "and no variance may be negative."
        )
    if (
        counts.shape == categorical.shape
        and (counts == np.where(categorical, np.abs(np.rint(counts)), 0)).all()
        and levels.shape == frequencies.shape == (counts.sum(),)
    ):
        columns = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
        if (
            (np.isfinite(levels) & (levels == np.rint(levels)) & (frequencies >= 0)).all()
            and (np.diff(levels)[np.diff(columns) == 0] > 0).all()
            and (np.bincount(columns, frequencies, len(counts)) <= 1 + _FREQUENCY_TOLERANCE * counts).all()
        ):
            return
    raise ValueError(
        "levels must hold the ascending codes of each categorical column in turn, level_counts how many each "
        "column has, and frequencies the share of each, which sum to at most 1 in a column."
    )
