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
def label_sums(
    weights: np.ndarray,
    found: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    pooled_labels: np.ndarray,
    pooled_shares: np.ndarray,
    n_classes: int,
) -> np.ndarray: ...
def calibrated(
    sums: np.ndarray,
    distances: np.ndarray,
    log_forecasts: np.ndarray | None,
    ends: np.ndarray,
    power: float,
    offsets: np.ndarray,
    slopes: np.ndarray,
    floor: np.ndarray,
    typical: float,
    prior: np.ndarray,
    trust: float,
    nearest: float,
    farthest: float,
) -> np.ndarray: ...
