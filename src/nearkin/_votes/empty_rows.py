"""A check on metrics that skip missing values, under which a row with few values can be near everything."""

import numpy as np

from nearkin._search.index import Index
from nearkin._warnings import MissingValuesWarning, warn

# A row is nearly empty if it has at most this share of the values that the median row has.
NEARLY_EMPTY = 0.5
# Such rows dominate if they take this share of the other rows' places, and this many times their due.
DOMINANT_SHARE = 0.2
DOMINANT_EXCESS = 2.5
# The places are counted for this many rows, and among this many neighbours at most.
TRIAL_ROWS = 64
TRIAL_NEIGHBORS = 50


def warn_if_empty_rows_dominate(index: Index, k: float) -> None:
    """Warn if nearly empty rows fill the first k places of the rows that are not."""
    if not index.metric.traits.skips_missing or k >= len(index):
        return
    rows = np.asarray(index.rows())
    counts = np.count_nonzero(rows == rows, axis=1)
    empty = (counts > 0) & (counts <= NEARLY_EMPTY * np.median(counts))
    if not empty.any():
        return
    others = np.flatnonzero(~empty & (counts > 0))
    trial = index.ids[others[:: max(1, len(others) // TRIAL_ROWS)]]
    neighbors = index.search(None, int(min(k, TRIAL_NEIGHBORS)), ids=trial).indices
    taken = empty[index.ids.searchsorted(neighbors)].mean()
    if taken >= max(DOMINANT_SHARE, DOMINANT_EXCESS * empty.mean()):
        warn(
            f"{np.count_nonzero(empty)} nearly empty rows, such as row {empty.argmax()}, take {taken:.0%} "
            f"of the neighbours' places: {index.metric.name!r} compares only the columns that two rows "
            "share. Use metric='expected_euclidean', or drop those rows.",
            MissingValuesWarning,
        )
