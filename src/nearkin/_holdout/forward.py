"""Folds that run forward in time. Shuffled ones flatter a model that will be asked about later dates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin._holdout.conformal import tamed
from nearkin._holdout.splits import Split
from nearkin._tables.encoding import Encoder

# A fold trains on this share of the rows, the earliest, and holds out the next.
TRAINED_SHARES = (0.5, 0.6, 0.7, 0.8)
HELD_OUT_SHARE = 0.2
# Fewer held-out rows than this cannot set the ends of an interval.
FEWEST_HELD_OUT = 20
# At most this share of the dates are strays, such as mistyped years or 9999-12-31.
STRAY_SHARE = 0.05
# A date goes with the outcome if so many periods differ this many times as much as by chance (the F ratio).
PERIODS = 10
TELLING_RATIO = 3


class Timeline(NamedTuple):
    """The column that holds the time, its latest value but for strays, and how far the folds looked."""

    column: int
    latest: float
    horizon: float

    def is_later(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[:, self.column] > self.latest


class Forward(NamedTuple):
    timeline: Timeline
    splits: list[Split]


def date_columns(encoder: Encoder) -> list[int]:
    return (
        [j for j, column in enumerate(encoder.columns) if column.kind == "date"]
        if "date" in encoder.kinds
        else []
    )


def forward_folds(
    matrix: np.ndarray,
    columns: Sequence[int],
    seconds: np.ndarray,
    known: np.ndarray,
    rows: np.ndarray,
    groups: np.ndarray | None = None,
) -> Forward | None:
    """Folds of these `rows`, or None if they would hold out too few.

    The time is that of the date `columns` which reaches latest, of those that go with the `known` outcomes if
    any do. `seconds` holds those columns unscaled. No row is held out whose group was trained on.
    """
    dated = seconds[rows]
    varying = np.flatnonzero(np.fmax.reduce(dated) > np.fmin.reduce(dated)).tolist()
    if not varying:
        return None

    def merit(j: int) -> tuple[bool, float, float]:
        ordered = _without_strays(dated[:, j])
        return _goes_with(dated[:, j], known[rows]), ordered[-1], ordered.mean()

    column = columns[max(varying, key=merit) if len(varying) > 1 else varying[0]]
    times = matrix[rows, column]
    ordered = _without_strays(times)
    splits: list[Split] = []
    horizon = 0.0
    for share in TRAINED_SHARES:
        cut = min(
            np.quantile(ordered, share, method="lower"), ordered[ordered < ordered[-1]].max(initial=-np.inf)
        )
        end = max(np.quantile(ordered, share + HELD_OUT_SHARE, method="lower"), ordered[ordered > cut][0])
        train, test = rows[times <= cut], rows[(times > cut) & (times <= end)]
        if groups is not None:
            test = test[~np.isin(groups[test], groups[train])]
        if len(train) > 1 and len(test) and not (splits and len(train) == len(splits[-1][0])):
            splits.append((train, test))
            horizon = max(horizon, float(end - cut))
    if sum(len(test) for _, test in splits) < FEWEST_HELD_OUT:
        return None
    return Forward(Timeline(column, float(ordered[-1]), horizon), splits)


def _without_strays(times: np.ndarray) -> np.ndarray:
    """In order, less the few that follow a gap longer than a fold looks ahead."""
    ordered = np.sort(times[~np.isnan(times)])
    start, end = (
        int(share * (len(ordered) - 1)) for share in (1 - STRAY_SHARE - HELD_OUT_SHARE, 1 - STRAY_SHARE)
    )
    gaps = np.flatnonzero(np.diff(ordered[end:]) > ordered[end] - ordered[start])
    return ordered[: end + gaps[0] + 1] if len(gaps) and ordered[end] > ordered[start] else ordered


def _goes_with(times: np.ndarray, known: np.ndarray) -> bool:
    dated = ~np.isnan(times)
    times, values = times[dated], tamed(known[dated].astype(np.float64))
    periods = np.quantile(times, np.arange(1, PERIODS) / PERIODS, method="lower").searchsorted(times)
    values = values - values.mean(axis=0)
    sizes = np.bincount(periods)
    between = [np.square(np.bincount(periods, each)) @ (1 / sizes.clip(1)) for each in values.T]
    return bool((between > TELLING_RATIO * (np.count_nonzero(sizes) - 1) * values.var(axis=0)).any())


def drift_of(times: np.ndarray, split: Split, errors: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """For each output, how fast the `errors` of a fold's held-out rows grew with the time since its last."""
    ahead = times[split[1]] - times[split[0]].max()
    weights = masses * (ahead / ahead.max())
    return weights @ tamed(np.nan_to_num(errors)) / (weights @ ahead)
