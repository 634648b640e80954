from enum import IntEnum

import numpy as np

class Shape(IntEnum):
    UNIFORM = ...
    TRIANGULAR = ...
    PEAKED = ...
    KRIGING = ...
    TREND = ...

def smoother_weights(
    smoothers: np.ndarray,
    rows: np.ndarray,
    row_forecasts: np.ndarray,
    masses: np.ndarray | None,
    queries: np.ndarray,
    query_forecasts: np.ndarray,
    distances: np.ndarray,
    found: np.ndarray,
    settings: dict[str, float],
    blended: bool,
) -> np.ndarray: ...
def value_sums(weights: np.ndarray, found: np.ndarray, values: np.ndarray) -> np.ndarray: ...
def label_sums(weights: np.ndarray, found: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray: ...
def log_ratios(distances: np.ndarray, unit: float, least: float, most: float) -> np.ndarray: ...
def calibrated(
    sums: np.ndarray,
    remoteness: np.ndarray,
    ends: np.ndarray,
    power: float,
    offsets: np.ndarray,
    slopes: np.ndarray,
    floor: np.ndarray,
) -> np.ndarray: ...
