"""What the replacements for trees, estimators and the imputer share."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

# A search of fewer rows is left to the original: it can be over before an index is built.
MIN_ROWS = 1000
# How nearkin says that it does not take some input. The original then answers, or raises its own error.
REFUSALS = (TypeError, ValueError)
# The metrics, by scikit-learn's names, that mean the same here and are searched faster.
METRICS = (
    *("euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "chebyshev", "infinity"),
    *("minkowski", "p", "cosine", "haversine", "hamming"),
)

Method = Callable[..., Any]


class Replacement(NamedTuple):
    """A new value for an attribute of a class or a module."""

    owner: object
    name: str
    value: object


def with_fallback(ours: Method, original: Method) -> Method:
    """A method that tries `ours`, and calls the original if that refuses or returns NotImplemented."""

    @wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        with suppress(*REFUSALS):
            if (answer := ours(*args, **kwargs)) is not NotImplemented:
                return answer
        return original(*args, **kwargs)

    return method


def replace_method(owner: type, name: str, ours: Method) -> Replacement:
    return Replacement(owner, name, with_fallback(ours, getattr(owner, name)))


def is_large(rows: Any) -> bool:
    """Whether this is a matrix of real numbers, dense or sparse, with enough rows to index."""
    return rows.ndim == 2 and rows.dtype.kind in "biuf" and rows.shape[0] >= MIN_ROWS


def metric_arguments(metric: object, params: dict[str, Any]) -> dict[str, Any] | None:
    """scikit-learn's metric and its parameters as nearkin's arguments, or None to leave it the search."""
    given = {name: value for name, value in params.items() if value is not None}
    power = given.pop("p", 2)
    if metric not in METRICS or given or not (isinstance(power, int | float | np.number) and power >= 1):
        return None
    return {"metric": metric, "p": power} if metric in ("minkowski", "p") else {"metric": metric}
