from enum import IntEnum

import numpy as np

class Kernel(IntEnum):
    UNIFORM = 0
    DISTANCE = 1
    INVERSE_SQUARE = 2
    EXPONENTIAL = 3
    GAUSSIAN = 4
    TRIANGULAR = 5
    EPANECHNIKOV = 6
    BIWEIGHT = 7
    TRIWEIGHT = 8
    RANK = 9

class Votes:
    distances: np.ndarray
    indices: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray
    n_queries: int
    n_silent: int
    def __init__(
        self,
        distances: np.ndarray,
        indices: np.ndarray,
        offsets: np.ndarray,
        kernel: int = ...,
        bandwidth: float = 1,
        edges: np.ndarray | None = None,
        tied_k: int = 0,
        factors: np.ndarray | None = None,
        row_weights: np.ndarray | None = None,
    ) -> None: ...
    def silent(self) -> np.ndarray: ...
    def winners(
        self,
        labels: np.ndarray,
        n_classes: int,
        nearest: bool = False,
        cost: np.ndarray | None = None,
        cuts: np.ndarray | None = None,
    ) -> np.ndarray: ...
    def shares(self, labels: np.ndarray, n_classes: int) -> np.ndarray: ...
    def means(self, values: np.ndarray, cuts: np.ndarray | None = None) -> np.ndarray: ...
    def spreads(self, values: np.ndarray) -> np.ndarray: ...
    def quantiles(self, values: np.ndarray, levels: np.ndarray) -> np.ndarray: ...
