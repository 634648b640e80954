"""The candidates that a CV estimator tries."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any, Self

import numpy as np

from nearkin._estimators.parameters import check_parameters
from nearkin._search.metrics.table import keeps_units

# These need an index of their own. The others only weigh what its search found.
INDEX_KEYS = ("metric", "p", "scale")
VOTE_KEYS = ("bandwidth", "degree", "weights")
# These are in `best_params_` even when they have a single value.
ALWAYS_LISTED = ("metric", "n_neighbors", "scale", "weights")
SEARCHED = (*INDEX_KEYS, "n_neighbors", *VOTE_KEYS)
MOST_VALUES = 100_000

# By default every k up to FIRST_KS is tried. While the best is past EDGE of the largest, the grid doubles
# in as many steps, up to WIDEST_K: a mean of that many rows is within 0.1% of the least squared error.
FIRST_KS = 30
EDGE = 0.75
STEPS_TO_DOUBLE = 4
WIDEST_K = 1000


def k_as_number(k: Any) -> float:
    return np.inf if k == "all" else k


@dataclass(frozen=True)
class ParameterGrid:
    """`values` lists each of the searched parameters, and `listed` those that the results show."""

    values: dict[str, list[Any]]
    listed: tuple[str, ...]
    metric_params: dict[str, Any] | None
    widens: bool

    @classmethod
    def read(cls, owner: str, parameters: dict[str, Any]) -> Self:
        """Check all of an estimator's parameters, and take the searched ones."""
        check_parameters(owner, {key: value for key, value in parameters.items() if key not in SEARCHED})
        given = {key: parameters[key] for key in SEARCHED}
        listed = sorted(key for key, value in given.items() if key in ALWAYS_LISTED or _is_list(value))
        if widens := isinstance(given["n_neighbors"], str) and given["n_neighbors"] == "auto":
            given["n_neighbors"] = range(1, FIRST_KS + 1)
        values = {key: _values(owner, key, value) for key, value in given.items()}
        return cls(values, tuple(listed), parameters["metric_params"], widens)

    def with_values(self, **values: list[Any]) -> Self:
        return replace(self, values=self.values | values)

    def with_default_metric(self, metric: str) -> Self:
        return self.with_values(metric=[metric if each == "auto" else each for each in self.values["metric"]])

    @property
    def ks(self) -> list[Any]:
        """The distinct values of `n_neighbors`, increasing."""
        return sorted(set(self.values["n_neighbors"]), key=k_as_number)

    def settings(self, keys: tuple[str, ...]) -> list[dict[str, Any]]:
        """Every combination of these parameters, the last varying fastest."""
        found = [dict(zip(keys, each, strict=True)) for each in product(*(self.values[key] for key in keys))]
        if "scale" in keys and "by_metric" in self.values["scale"]:
            # A metric may not be hashable.
            keeps = {id(metric): keeps_units(metric, self.metric_params) for metric in self.values["metric"]}
            for setting in found:
                if setting["scale"] == "by_metric":
                    setting["scale"] = None if keeps[id(setting["metric"])] else "standard"
        return found

    def in_order(self, records: np.ndarray) -> np.ndarray:
        """Records by (index setting, one of `ks`, vote setting), as a row for each of `settings(listed)`."""
        place = {k: i for i, k in enumerate(self.ks)}
        records = records[:, [place[k] for k in self.values["n_neighbors"]]]
        rest = records.shape[3:]
        records = records.reshape(*(len(self.values[key]) for key in SEARCHED), -1)
        return records.transpose(*np.argsort(SEARCHED), len(SEARCHED)).reshape(-1, *rest)

    def further_ks(self, best_k: Any) -> list[int]:
        """The numbers of neighbours to try next, if any."""
        largest = self.ks[-1]
        if not self.widens or best_k <= EDGE * largest or 2 * largest > WIDEST_K:
            return []
        return [round(largest * 2 ** (step / STEPS_TO_DOUBLE)) for step in range(1, STEPS_TO_DOUBLE + 1)]


def _is_list(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str)


def _values(owner: str, key: str, given: Any) -> list[Any]:
    values = list(islice(given, MOST_VALUES + 1)) if _is_list(given) else [given]
    if len(values) > MOST_VALUES:
        raise ValueError(f"{owner} tries at most {MOST_VALUES} values of {key!r}. Take larger steps.")
    if not values or (key == "n_neighbors" and None in values):
        raise ValueError(f"The {key!r} parameter of {owner} needs values to try, got {given!r}.")
    for value in values:
        check_parameters(owner, {key: value})
    return [value.item() if isinstance(value, np.generic) else value for value in values]
