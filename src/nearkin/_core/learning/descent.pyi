from collections.abc import Mapping

import numpy as np

class Descent:
    log_weights: np.ndarray
    def __init__(
        self,
        rows: np.ndarray,
        targets: np.ndarray,
        masses: np.ndarray,
        caps: np.ndarray,
        power: float,
        start: np.ndarray,
        prior: float,
        neighbors: int,
        settings: Mapping[str, float],
    ) -> None: ...
    def run(
        self, queries: np.ndarray, own: np.ndarray, found: np.ndarray, step_sizes: np.ndarray
    ) -> None: ...
