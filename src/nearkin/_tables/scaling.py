"""Per-column centres and spreads, learnt from the finite values of training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

SCALES = ("auto", "standard", "minmax", "robust", None)


@dataclass(frozen=True)
class Scaler:
    """Maps x to (x - centre) / spread in float64. Without a spread it leaves matrices as they are."""

    centre: np.ndarray | None = None
    spread: np.ndarray | None = None

    def apply(self, matrix: Any) -> Any:
        if self.spread is None:
            return matrix
        if issparse(matrix):
            if self.centre is None:
                scaled = matrix.tocsr().astype(np.float64)
                scaled.data /= self.spread[scaled.indices]
                return scaled
            matrix = matrix.toarray()
        scaled = np.subtract(matrix, 0.0 if self.centre is None else self.centre, dtype=np.float64)
        scaled /= self.spread
        return scaled


def fit_scaler(matrix: Any, scale: str | None, skip: list[int]) -> Scaler:
    """Learn `scale` from the rows of `matrix`, leaving the columns in `skip` unscaled."""
    if scale is None:
        return Scaler()
    if issparse(matrix):
        return Scaler(None, _sparse_spread(matrix, scale))
    centre, spread = np.zeros(matrix.shape[1]), np.ones(matrix.shape[1])
    columns = np.delete(np.arange(matrix.shape[1]), skip)
    # A few columns at a time, each contiguous: sums are then pairwise and the same for every layout.
    step = max(8, 2**17 // len(matrix))
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        block = np.ascontiguousarray(matrix[:, some].T, dtype=np.float64)
        finite = np.isfinite(block)
        if finite.all():
            centre[some], spread[some] = _statistics(block, scale)
            continue
        for column, values, keep in zip(some, block, finite, strict=True):
            if keep.any():
                (centre[column],), (spread[column],) = _statistics(values[keep][None], scale)
    return Scaler(centre, spread)


def _statistics(block: np.ndarray, scale: str) -> tuple[np.ndarray, np.ndarray]:
    """Centre and spread of each row of `block`, which is overwritten."""
    low, high = block.min(axis=1), block.max(axis=1)
    if scale == "minmax":
        centre, spread = low, high - low
    elif scale == "robust":
        first, centre, third = np.quantile(block, [0.25, 0.5, 0.75], axis=1, overwrite_input=True)
        spread = third - first
    else:
        # Dividing by a power of two is exact, and keeps the squares from overflowing or vanishing.
        unit = np.ldexp(1.0, np.frexp(np.maximum(-low, high))[1] - 1)
        block /= unit[:, None]
        mean = block.mean(axis=1)
        block -= mean[:, None]
        block *= block
        centre, spread = mean * unit, np.sqrt(block.mean(axis=1)) * unit
    constant = low == high
    return np.where(constant, low, centre), np.where(constant | (spread == 0), 1.0, spread)


def _sparse_spread(matrix: Any, scale: str) -> np.ndarray:
    """Sparse data is only divided, since centring would fill it."""
    from sklearn.preprocessing import RobustScaler, StandardScaler
    from sklearn.utils.sparsefuncs import min_max_axis

    matrix = matrix.tocsc().astype(np.float64)
    if scale == "minmax":
        low, high = min_max_axis(matrix, axis=0, ignore_nan=True)
        return np.where(high > low, high - low, 1.0)
    scaler = RobustScaler(with_centering=False) if scale == "robust" else StandardScaler(with_mean=False)
    return scaler.fit(matrix).scale_
