"""The estimators' parameters and what they may be. The encoder and the index check those that they read."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from nearkin._core.votes.voting import WEIGHTINGS
from nearkin._input.types import ColumnChoice, ColumnWeights
from nearkin._search.metrics.table import traits_of

Metric: TypeAlias = str | Callable[..., float]
NeighborCount: TypeAlias = int | Literal["all"]
Seed: TypeAlias = int | np.random.RandomState | None
Folds: TypeAlias = int | BaseCrossValidator | Iterable[tuple[np.ndarray, np.ndarray]] | None
ClassWeights: TypeAlias = str | Mapping[Any, float] | list[Mapping[Any, float]] | None

Constraint = tuple[Callable[[Any], Any], str]
# The built-in types come first, since they are several times quicker to test for.
WHOLE = (int, Integral)
REAL = (int, float, Real)


# A dataclass only writes __init__, which for scikit-learn must store its arguments and do no more.
@dataclass(eq=False, repr=False, kw_only=True)
class SearchParameters:
    """How rows are compared and found."""

    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Metric = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    scale: str | None = "auto"
    categorical: ColumnChoice | None = None
    feature_weights: ColumnWeights | None = None
    recall: float | None = None


def learns_weights(given: SearchParameters) -> bool:
    return _is_among(given.feature_weights, "learn")


def is_count(value: Any) -> bool:
    return isinstance(value, WHOLE) and not isinstance(value, bool) and int(value) >= 1


def _is_among(value: Any, *options: str) -> bool:
    return isinstance(value, str) and value in options


def _one_of(*options: str) -> Constraint:
    return lambda value: _is_among(value, *options), f"one of {options}"


CONSTRAINTS: dict[str, Constraint] = {
    "n_neighbors": (
        lambda value: value is None or is_count(value) or _is_among(value, "all"),
        "an integer of 1 or more, or 'all'",
    ),
    "radius": (lambda value: value is None or (isinstance(value, REAL) and float(value) >= 0), "0 or more"),
    "weights": (
        lambda value: value is None or callable(value) or _is_among(value, *WEIGHTINGS),
        f"one of {tuple(WEIGHTINGS)} or a function",
    ),
    "bandwidth": (lambda value: isinstance(value, REAL) and 0 < float(value) < np.inf, "a number above 0"),
    "include_ties": (
        lambda value: isinstance(value, bool | np.bool_) or _is_among(value, "share"),
        "'share', True or False",
    ),
    "sample_posterior": (lambda value: isinstance(value, bool | np.bool_), "True or False"),
    "degree": (lambda value: isinstance(value, WHOLE) and value in (0, 1), "0 or 1"),
    "tie_break": _one_of("lowest", "nearest"),
    "class_weight": (
        lambda value: value is None or isinstance(value, Mapping | list) or _is_among(value, "balanced"),
        "None, 'balanced', a dict by label, or a list of dicts for several outputs",
    ),
    "algorithm": _one_of("auto", "brute", "kd_tree", "ball_tree"),
    "leaf_size": (is_count, "an integer of 1 or more"),
    "p": (lambda value: value is None or (isinstance(value, REAL) and float(value) > 0), "a number above 0"),
    "metric_params": (lambda value: value is None or isinstance(value, Mapping), "a dict or None"),
    "recall": (
        lambda value: value is None or (isinstance(value, REAL) and 0 < float(value) <= 1),
        "None, or above 0 and at most 1",
    ),
    "mode": _one_of("distance", "connectivity"),
    "selection": _one_of("best", "one_se"),
}


def check_parameters(owner: str, values: Mapping[str, Any]) -> None:
    """Raise for the first of `values` that breaks the constraint of its name."""
    for name, value in values.items():
        if name == "radius" and isinstance(value, REAL) and traits_of(values.get("metric")).negative:
            continue
        if name in CONSTRAINTS and not CONSTRAINTS[name][0](value):
            raise ValueError(
                f"The {name!r} parameter of {owner} must be {CONSTRAINTS[name][1]}, got {value!r}."
            )
