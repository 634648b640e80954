from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._core.approximate.parts import SketchEngine, Sketcher

_Codes = NDArray[np.int8]
_Bytes = NDArray[np.uint8]
_Singles = NDArray[np.float32]
_Rows = NDArray[np.int32]

DEGREE: int
NODE_LINE: int
TERM_BYTES: int

def fill_nodes(codes: _Codes, steps: _Singles, biases: _Singles, width: int, out: _Bytes) -> None: ...
def reversed_edges(edges: _Rows) -> tuple[_Rows, _Rows]: ...
def add_edges(edges: _Rows, added: _Bytes, sources: _Rows, targets: _Rows) -> None: ...

class SketchedRows:
    def __init__(self, codes: _Codes, steps: _Singles, biases: _Singles) -> None: ...
    def nearest(self, members: _Rows, queries: SketchedRows, asking: _Rows, k: int) -> _Rows: ...
    def prune(
        self, rows: _Rows, candidates: _Rows, starts: _Rows, sources: _Rows, alpha: float, edges: _Rows
    ) -> None: ...

class GraphEngine(SketchEngine):
    def __init__(
        self, sketcher: Sketcher, X: Any, extent: float, nodes: _Bytes, edges: _Rows, entries: _Rows
    ) -> None: ...
    def ends_of_walks(
        self, points: SketchedRows, rows: _Rows, k: int, walk: Mapping[str, object]
    ) -> _Rows: ...
