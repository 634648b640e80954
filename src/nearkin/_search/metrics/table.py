"""The table of metrics. A new metric is one entry in `TABLE`."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from nearkin._search.rows import Rows


class Entry(NamedTuple):
    """How a metric is computed: by a formula of the kernels over a p-norm, or else by SciPy."""

    formula: str | None = None
    p: float | None = 2  # None: the user's; 0: count the columns that differ
    missing: bool = False  # whether NaN means missing
    parameters: tuple[str, ...] = ("w",)
    learn: Callable[[Rows, dict[str, Any]], dict[str, Any]] | None = None  # fills in missing parameters
    boolean: bool = False  # SciPy wants flags


def _variances(X: Rows, given: dict[str, Any]) -> dict[str, Any]:
    if "V" in given:
        return given
    variances = X.values.var(0, np.float64, ddof=min(1, len(X.values) - 1))
    return {"V": np.where(np.ptp(X.values, 0) > 0, variances, 1), **given}


def _precision(X: Rows, given: dict[str, Any]) -> dict[str, Any]:
    if "VI" in given:
        return {"VI": given["VI"]}
    d = X.values.shape[1]
    covariance = (
        given["V"] if "V" in given else np.cov(X.values, rowvar=False, ddof=min(1, len(X.values) - 1))
    )
    covariance = np.atleast_2d(np.asarray(covariance, np.float64))
    spread = np.sqrt(np.abs(covariance.diagonal()))  # so that the columns' units do not decide the rank
    if (
        covariance.shape != (d, d)
        or not spread.all()
        or np.linalg.matrix_rank(covariance / spread / spread[:, None]) < d
    ):
        raise ValueError(
            f"The mahalanobis metric needs a covariance of shape ({d}, {d}) that can be inverted. "
            "Drop constant or dependent columns, or pass metric_params={'VI': ...}."
        )
    return {"VI": np.linalg.inv(covariance)}


def _ranges(X: Rows, given: dict[str, Any]) -> dict[str, Any]:
    if "ranges" in given:
        return given
    ranges = np.fmax.reduce(X.values).astype(np.float64) - np.fmin.reduce(X.values)
    return {"ranges": np.where(ranges > 0, ranges, 1), **given}


_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
TABLE = {
    "euclidean": Entry("NORM"),
    "sqeuclidean": Entry("SQUARE"),
    "manhattan": Entry("NORM", 1),
    "chebyshev": Entry("NORM", inf),
    "minkowski": Entry("NORM", None, parameters=("p", "w")),
    "seuclidean": Entry("NORM", parameters=("V",), learn=_variances),
    "nan_euclidean": Entry("NORM", missing=True),
    "gower": Entry("MEAN", 1, missing=True, parameters=("w", "ranges"), learn=_ranges),
    "hamming": Entry("MEAN", 0),
    "cosine": Entry("COSINE"),
    "correlation": Entry("CORRELATION"),
    "mahalanobis": Entry("MAHALANOBIS", parameters=("V", "VI"), learn=_precision),
    "haversine": Entry("HAVERSINE", parameters=()),
    "precomputed": Entry(parameters=()),
    "braycurtis": Entry(),
    "canberra": Entry(),
    **{name: Entry(boolean=True) for name in _BOOLEAN},
}
ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "matching": "hamming",
    "sokalmichener": "rogerstanimoto",
}
