"""Numbers such as -999, which may have been written in place of a missing value."""

from collections.abc import Iterator

import numpy as np

SENTINELS = (-99999, -9999, -999.9, -999, -99.9, -99, 999, 999.9, 9999, 99999, 999999)
SENTINEL_RANGES = 3  # a sentinel lies at least this many ranges of the other values away from them


def is_sentinel(value: float) -> bool:
    return round(value, 2) in SENTINELS  # float32 holds -99.9 roughly


def sentinels_in(values: np.ndarray) -> Iterator[float]:
    """Those that are the least or the greatest of one column's values, and lie far from the others."""
    values = values[np.isfinite(values)].astype(np.float64)
    for end in values.min(), values.max():
        if not is_sentinel(value := round(float(end), 2)) or not (others := values[values != end]).size:
            continue
        low, high = others.min(), others.max()
        if min(abs(low - end), abs(high - end)) > SENTINEL_RANGES * (high - low) > 0:
            yield int(value) if value.is_integer() else value
