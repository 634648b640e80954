import numpy as np

def expand(
    matrix: np.ndarray, layouts: np.ndarray, knots: np.ndarray, heights: np.ndarray, fills: np.ndarray
) -> np.ndarray: ...
