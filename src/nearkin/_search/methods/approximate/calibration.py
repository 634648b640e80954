"""How deep a structure must be searched, as measured for a few k. Any other k lies between two, or beyond."""

from collections.abc import Callable
from functools import partial
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._runtime.lazy import once
from nearkin._search.methods.approximate.effort import Safeguards
from nearkin._search.methods.approximate.sketches import Arrays, checked

CALIBRATED_K = (1, 10, 100)
_MOST_COST = 1e15  # above that of any search


class Setting(NamedTuple):
    """The least depth that gave the trials their recall, and what they got. All 0 if there is none."""

    depth: float = 0
    recall: float = 0
    cost: float = 0


def _around(k: int) -> tuple[int, int, float]:
    """The calibrated k below and above, and the latter's weight. Depths fall as one over the root of k."""
    low = max(each for each in CALIBRATED_K if each <= k)
    high = min((each for each in CALIBRATED_K if each >= k), default=low)
    return low, high, 0 if low == high else (1 - sqrt(low / k)) / (1 - sqrt(low / high))


class Calibration:
    """Keeps what the functions that it is given have measured for a calibrated k."""

    def __init__(self, arrays: Arrays) -> None:
        self._settings: dict[int, Setting] = {}
        self._safeguards: dict[int, Safeguards] = {}
        if "settings" in arrays:
            count = len(CALIBRATED_K)
            settings = checked(arrays, "settings", np.float64, (count, len(Setting._fields)), 0, _MOST_COST)
            guards = checked(
                arrays, "safeguards", np.float64, (count, len(Safeguards._fields)), 0, _MOST_COST
            )
            self._settings.update(zip(CALIBRATED_K, map(Setting._make, settings.tolist()), strict=True))
            self._safeguards.update(zip(CALIBRATED_K, map(Safeguards._make, guards.tolist()), strict=True))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Nothing unless it is complete."""
        if len(self._safeguards) < len(CALIBRATED_K):
            return {}
        return {
            "settings": np.array([self._settings[k] for k in CALIBRATED_K], np.float64),
            "safeguards": np.array([self._safeguards[k] for k in CALIBRATED_K], np.float64),
        }

    def setting(self, k: int, measure: Callable[[int], Setting]) -> Setting | None:
        """None if the recall would cost as much as exact search."""
        low, high, share = _around(k)
        below, above = (once(self._settings, each, partial(measure, each)) for each in (low, high))
        if not below.depth:
            return None
        if low == high or not above.depth:  # a larger k needs no greater depth
            return below._replace(cost=below.cost * sqrt(k / low))
        return Setting(
            below.depth + share * (above.depth - below.depth),
            min(below.recall, above.recall),
            below.cost + (k - low) / (high - low) * (above.cost - below.cost),
        )

    def safeguards(self, k: int, measure: Callable[[int], Safeguards]) -> Safeguards:
        """For a k that has a setting. Only a calibrated k that has one too counts."""
        low, high, share = _around(k)
        below, above = (once(self._safeguards, each, partial(measure, each)) for each in (low, high))
        if not self._settings[high].depth:
            return below
        return Safeguards(*(a + share * (b - a) for a, b in zip(below, above, strict=True)))
