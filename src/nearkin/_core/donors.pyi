import numpy as np

def donor_lists(
    distances: np.ndarray,
    neighbors: np.ndarray,
    present: np.ndarray,
    queries: np.ndarray,
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
