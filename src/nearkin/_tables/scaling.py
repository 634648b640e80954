"""Per-column centres and spreads, learnt from the finite values of training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin._core.scaling import scale_rows, summarise
from nearkin._runtime.records import aligned
from nearkin._runtime.threads import in_chunks, thread_count
from nearkin._search.metrics.learning import divisors
from nearkin._search.metrics.table import traits_of

SCALES = ("auto", "standard", "minmax", "robust", None)
# A chunk is about this many values, so that it stays in the cache and still outweighs its Python.
VALUES_PER_CHUNK = 2**17
# Summaries are merged on one thread, so each must stand for many rows.
ROWS_PER_SUMMARY = 2048


@dataclass(frozen=True)
class Scaler:
    """Maps x to (x - centre) / spread in float64. Without a spread it leaves matrices as they are."""

    centre: np.ndarray | None = None
    spread: np.ndarray | None = None

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        """Dense rows in their own units again."""
        return scaled * (1 if self.spread is None else self.spread) + (
            0 if self.centre is None else self.centre
        )

    def apply(self, matrix: Any, n_jobs: int | None = None) -> Any:
        if self.spread is None:
            return matrix
        spread = aligned(self.spread)  # Dask may have sent it
        if issparse(matrix):
            if self.centre is None:
                scaled = _canonical(matrix)
                scaled.data /= spread[scaled.indices]
                return scaled
            matrix = matrix.toarray()
        centre = np.zeros_like(spread) if self.centre is None else aligned(self.centre)
        scaled = np.empty(matrix.shape)

        def work(start: int, end: int) -> None:
            scale_rows(_as_floats(matrix[start:end]), centre, spread, scaled[start:end])

        in_chunks(work, len(matrix), max(1, VALUES_PER_CHUNK // len(spread)), thread_count(n_jobs))
        return scaled


def resolve_scale(scale: str | None, metric: Any, mixed: bool) -> str | None:
    """The scaling that applies. `mixed` says that the columns cannot share a unit."""
    if not isinstance(scale, str | None) or scale not in SCALES:
        raise ValueError(f"The 'scale' parameter must be one of {SCALES}, got {scale!r}.")
    if scale == "auto":
        scale = "standard" if mixed else None
    return None if scale is None or traits_of(metric).unscaled else scale


def fit_scaler(matrix: Any, scale: str | None, skip: list[int], n_jobs: int | None = None) -> Scaler:
    """Learn `scale` from the rows of `matrix`, leaving the columns in `skip` unscaled."""
    if scale is None:
        return Scaler()
    if issparse(matrix):
        return Scaler(None, _sparse_spread(_canonical(matrix).tocsc(), scale))
    threads = thread_count(n_jobs)
    low, high, centre, spread = summarise_columns(matrix, threads)
    if scale == "minmax":
        centre = low.copy()
        spread = high - low
    elif scale == "robust":
        low, centre, high = _quartiles(matrix, threads)
        spread = high - low
    np.copyto(centre, low, where=low == high)
    spread = divisors(spread, low, high)
    centre[skip] = 0
    spread[skip] = 1
    return Scaler(centre, spread)


def summarise_columns(matrix: np.ndarray, threads: int) -> np.ndarray:
    """The minimum, maximum, mean and deviation of each column's finite values; zeros if it has none."""
    size = max(ROWS_PER_SUMMARY, VALUES_PER_CHUNK // matrix.shape[1])
    parts = in_chunks(lambda start, end: summarise(_as_floats(matrix[start:end])), len(matrix), size, threads)
    count, *summary = parts[0] if len(parts) == 1 else _merged(np.stack(parts, axis=1))
    return np.where(count > 0, summary, 0.0)


def _merged(parts: np.ndarray) -> np.ndarray:
    """One summary from those of several chunks, shape (5, chunks, columns)."""
    counts, lows, highs, means, deviations = parts
    count = counts.sum(axis=0)
    shares = counts / np.maximum(count, 1)
    mean = (shares * means).sum(axis=0)
    # The variance within the chunks plus that between them. Unlike squares, hypot cannot overflow.
    deviation = np.hypot.reduce(np.sqrt(shares) * np.hypot(deviations, means - mean), axis=0)
    return np.array([count, lows.min(axis=0), highs.max(axis=0), mean, deviation])


def _quartiles(matrix: np.ndarray, threads: int) -> np.ndarray:
    def work(start: int, end: int) -> np.ndarray:
        columns = np.array(matrix[:, start:end].T, np.float64, order="C")
        finite = np.isfinite(columns)
        columns[~finite] = np.nan
        columns[~finite.any(axis=1)] = 0
        quantile = np.quantile if finite.all() else np.nanquantile
        return quantile(columns, [0.25, 0.5, 0.75], axis=1, overwrite_input=True)

    return np.hstack(in_chunks(work, matrix.shape[1], max(1, VALUES_PER_CHUNK // len(matrix)), threads))


def _as_floats(rows: np.ndarray) -> np.ndarray:
    """Rows in a type that the compiled loops read."""
    return rows if rows.dtype in (np.float32, np.float64) and rows.flags.aligned else rows.astype(np.float64)


def _canonical(matrix: Any) -> Any:
    """A float64 CSR copy with no entry stored twice."""
    copy = matrix.tocsr().astype(np.float64)
    copy.sum_duplicates()
    return copy


def _sparse_spread(matrix: Any, scale: str) -> np.ndarray:
    """Sparse data is only divided, since centring would fill it."""
    from sklearn.preprocessing import RobustScaler, StandardScaler
    from sklearn.utils.sparsefuncs import min_max_axis

    low, high = min_max_axis(matrix, axis=0, ignore_nan=True)
    if scale == "minmax":
        return divisors(high - low, low, high)
    scaler = RobustScaler(with_centering=False) if scale == "robust" else StandardScaler(with_mean=False)
    return divisors(scaler.fit(matrix).scale_, low, high)
