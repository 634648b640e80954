from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._core.distance.parts import CompiledMetric
from nearkin._core.select.parts import Batch

_Floats = NDArray[np.float64]
_Ids = NDArray[np.int64]
_Codes = NDArray[np.int8]
_Singles = NDArray[np.float32]
_Labels = NDArray[np.int32]

class Sketcher:
    width: int
    def __init__(self, compiled: CompiledMetric, origin: _Floats, unit: float, basis: _Codes) -> None: ...
    def sketch(self, array: Any, codes: _Codes, steps: _Singles, tails: _Singles) -> None: ...

class ListCentres:
    def __init__(self, centres: _Singles) -> None: ...
    def assign(self, codes: _Codes, steps: _Singles, labels: _Labels) -> None: ...

class ListStore:
    def __init__(
        self,
        sketcher: Sketcher,
        X: Any,
        extent: float,
        centres: _Singles,
        labels: _Labels,
        tail_weight: float,
        spread_weight: float,
    ) -> None: ...
    def fill(self, codes: _Codes, steps: _Singles, tails: _Singles, start: int, end: int) -> None: ...

class SketchEngine:
    def search(self, batch: Batch, effort: Mapping[str, object], numbers: _Ids) -> list[int]: ...
    def search_one(
        self, Q: object, k: int, allowed: NDArray[np.uint8] | None, effort: Mapping[str, object]
    ) -> tuple[_Floats, _Ids] | None: ...
    def remoteness(self, batch: Batch, effort: Mapping[str, object]) -> NDArray[np.float64]: ...
    def tail_shares(self, batch: Batch) -> list[float]: ...

class ListEngine(SketchEngine):
    def __init__(self, store: ListStore, batch_size: int, batch_blocks: int) -> None: ...
    def search_together(self, batch: Batch, effort: Mapping[str, object], numbers: _Ids) -> _Ids: ...
    def mark_near_copies(self, batch: Batch, lists: int, share: float, groups: _Ids) -> None: ...
