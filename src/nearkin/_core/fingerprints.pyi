import numpy as np

class Values:
    def __init__(
        self,
        values: np.ndarray,
        offsets: np.ndarray,
        columns: np.ndarray | None,
        low: np.ndarray,
        scale: np.ndarray,
    ) -> None: ...
    def salts(self, seeds: np.ndarray) -> np.ndarray: ...
    def fingerprints(self, seeds: np.ndarray, salts: np.ndarray) -> np.ndarray: ...
