import numpy as np

def plane_weights(
    rows: np.ndarray,
    queries: np.ndarray,
    offsets: np.ndarray,
    found: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    fills: np.ndarray,
    categorical: np.ndarray,
    ridges: np.ndarray,
    tolerance: float,
) -> np.ndarray: ...
