from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._core.distance.parts import CompiledMetric
from nearkin._core.select.parts import Batch, RowsWithin
from nearkin._core.team import Crew
from nearkin._core.tree.parts import Partition

_Floats = NDArray[np.float64]
_Singles = NDArray[np.float32]
_Ids = NDArray[np.int64]
_RowNumbers = NDArray[np.int32]
_Flags = NDArray[np.uint8] | bytearray
_Tuning = Mapping[str, float]

MOST_WIDE_COLUMNS: int
HEAD_UNIT: int

class CellScan:
    count: int
    axis_count: int
    def __init__(
        self, compiled: CompiledMetric, X: Any, extent: float, axes: _Singles | list[int], tuning: _Tuning
    ) -> None: ...
    def load(self, partition: Partition, rows: _RowNumbers, start: int, end: int) -> None: ...
    def add(self, partition: Partition, edges: _Ids, quantised: bool) -> None: ...
    def fill(
        self, partition: Partition, edges: _Ids, tuning: _Tuning | None, first: int, last: int
    ) -> _RowNumbers: ...
    def trim(self, new: int) -> None: ...
    def seal(self) -> None: ...
    def search(self, batch: Batch, start: int, end: int, crew: Crew | None = None) -> RowsWithin: ...

class Codes:
    count: int
    columns: int
    lengths: _Singles
    tails: _Singles
    def __init__(self, count: int, columns: int, are_heads: bool = False) -> None: ...
    @staticmethod
    def of(vectors: _Floats | _Singles) -> Codes: ...
    def matrix(self) -> NDArray[np.int8]: ...
    def terms(self) -> _Singles: ...

class PackedCodes:
    def __init__(self, codes: Codes) -> None: ...
    def products(self, codes: Codes) -> _Singles: ...

class ClusterCentres:
    count: int
    def __init__(self, points: Codes) -> None: ...
    def nearest(self, codes: Codes, start: int, end: int) -> NDArray[np.int32]: ...

class Quantiser:
    scale: float
    centre_square: float
    def __init__(
        self, compiled: CompiledMetric, X: Any, extent: float, sample: _RowNumbers, tuning: _Tuning
    ) -> None: ...
    def quantise(self, codes: Codes, values: Any, rows: _RowNumbers, start: int, end: int) -> None: ...
    def quantise_queries(self, values: Any) -> Codes: ...

class Subspace:
    width: int
    def empty_heads(self, count: int) -> Codes: ...
    def __init__(self, directions: _Singles, largest_per_length: float) -> None: ...
    def project(self, codes: Codes, order: _RowNumbers, heads: Codes, start: int, end: int) -> None: ...

class PackedHeads:
    def __init__(self, subspace: Subspace, count: int) -> None: ...
    def fill(self, codes: Codes, order: _RowNumbers, start: int, end: int) -> None: ...

def surviving_shares(along: _Singles, squares: _Singles, offsets: _Singles, limits: _Singles) -> _Floats: ...

class Shortlists: ...

class WideScan:
    def __init__(
        self,
        quantiser: Quantiser,
        codes: Codes,
        order: _RowNumbers,
        edges: _Ids,
        tuning: _Tuning,
        by_length: bool,
        heads: PackedHeads | None = None,
        centres: ClusterCentres | None = None,
    ) -> None: ...
    def search(
        self,
        unsettled: _Flags,
        margin_factor: float,
        most_room: int,
        numbers: _RowNumbers,
        batch: Batch,
        start: int,
        end: int,
        crew: Crew | None = None,
    ) -> RowsWithin: ...
    def shortlists(self, batch: Batch, margin_factor: float, most_room: int) -> Shortlists: ...
    def open(self, lists: Shortlists, start: int, end: int) -> None: ...
    def join(
        self, lists: Shortlists, heads: Codes | None, start: int, end: int, other_start: int, other_end: int
    ) -> None: ...
    def conclude(self, lists: Shortlists, unsettled: _Flags, start: int, end: int) -> None: ...
