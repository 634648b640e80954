"""Weights for a metric's columns, by descent on the leave-one-out error, searching again between rounds."""

from typing import Any, NamedTuple

import numpy as np

from nearkin._core.learning.descent import Descent
from nearkin._search.index import Index

# The values in this file are measured by `make bench ARGS=accuracy`.
NEIGHBORS = 20
ROUNDS = 4
# Learning takes a sample of this many rows, or values, at most.
MOST_ROWS = 1 << 16
MOST_VALUES = 1 << 24
FEWEST_ROWS = 256
# A round asks about one in this many rows, within these limits, and goes through them this many times.
ROWS_PER_QUERY = 3
QUERY_LIMITS = (400, 6000)
VISITS = 2
# A step takes this many queries, or as many more as keep a round to this many steps.
BATCH = 25
MOST_STEPS = 80
# The weighted sum of terms between two random rows, at the start.
START_SUM = 32.0
# The first step in a log weight is this times a power of the number of rows, up to a limit: on few rows
# the weights had better stay near their start. Steps then shrink evenly to 0.
STEP_SIZE = 0.008
STEP_POWER = 0.4
LARGEST_STEP = 0.2
# The precision of the prior on a log weight, counted in rows.
PRIOR = 1.0
SETTINGS = {
    "momentum": 0.7,  # the decay of the running mean of the gradient
    "memory": 0.95,  # and of its square, and of the error
    "shared_scale": 0.1,  # how far all columns' gradients scale each one's step, so small ones stay small
    "least_error": 0.01,  # added to the error, as a share of the variance, so that a few rows cannot rule
    "softening": 0.04,  # added under the root, whose slope at 0 is infinite
    "greatest_fall": 10.0,  # of a log weight
    "greatest_rise": 4.5,  # less, since a column that already sets rows apart can rise at no cost
}


class Schedule(NamedTuple):
    """Each round searches for `queries` rows, and then takes `steps` steps."""

    rounds: int
    queries: int
    steps: int


def rows_to_learn_from(matrix: Any) -> int:
    n_rows = matrix.shape[0]
    return min(n_rows, MOST_ROWS, max(FEWEST_ROWS, MOST_VALUES * n_rows // max(matrix.size, 1)))


def schedule_for(n_rows: int) -> Schedule:
    """More rows repay more steps, up to a point."""
    queries = int(np.clip(n_rows // ROWS_PER_QUERY, *QUERY_LIMITS))
    return Schedule(ROUNDS, queries, min(VISITS * queries // BATCH, MOST_STEPS))


def weighted_index(
    rows: np.ndarray, weights: np.ndarray, categorical: np.ndarray | None, power: float, n_jobs: int | None
) -> Index:
    listed = np.flatnonzero(categorical) if categorical is not None and categorical.any() else None
    return Index(rows, "minkowski", power, n_jobs=n_jobs, feature_weights=weights, categorical=listed)


def learn_weights(
    rows: np.ndarray,
    targets: np.ndarray,
    masses: np.ndarray,
    start: np.ndarray,
    schedule: Schedule,
    *,
    stand_ins: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    categorical: np.ndarray | None = None,
    power: float = 2,
    n_jobs: int | None = None,
) -> np.ndarray:
    """The weight of each column's term.

    Parameters
    ----------
    rows : ndarray
        Without missing values, in random order.
    targets : ndarray of shape (rows, outputs)
        With variances that sum to 1.
    masses : ndarray
        How much each row counts, as a neighbour and in the error. Above 0, with a mean of 1.
    start : ndarray
        The weights to start from and lean towards, up to a factor.
    stand_ins : ndarray, optional
        What the first rows are as queries, if their coordinates were themselves learnt from their targets.
    groups : ndarray of int, optional
        No row votes on another of its group.
    categorical : ndarray of bool, optional
        The columns whose values differ by 0 or 1.
    """
    rows = np.ascontiguousarray(rows, np.float32)
    queries = rows if stand_ins is None else np.ascontiguousarray(stand_ins, np.float32)
    caps = np.full(len(start), np.inf, np.float32)
    if categorical is not None:
        caps[categorical] = 1
    sample = rows[: schedule.queries]
    typical = np.minimum(np.abs(sample - np.roll(sample, 1, axis=0)) ** power, caps).mean(axis=0) @ start
    count = min(NEIGHBORS + 1, len(rows) - (0 if groups is None else np.bincount(groups).max()))
    if count <= 2 or not typical > 0:
        return start
    descent = Descent(
        rows,
        np.ascontiguousarray(targets, np.float32),
        np.maximum(masses, np.finfo(np.float32).tiny).astype(np.float32),
        caps,
        power,
        np.log(start * (START_SUM / typical)),
        PRIOR / len(rows),
        count,
        SETTINGS | {"batch": max(BATCH, VISITS * schedule.queries // schedule.steps)},
    )
    size = min(schedule.queries, len(queries))
    first_step = min(STEP_SIZE * len(rows) ** STEP_POWER, LARGEST_STEP)
    step_sizes = np.linspace(first_step, 0, schedule.rounds * schedule.steps, endpoint=False).reshape(
        schedule.rounds, -1
    )
    for done in range(schedule.rounds):
        own = np.arange(done * size, (done + 1) * size, dtype=np.int64) % len(queries)
        index = weighted_index(rows, np.exp(descent.log_weights), categorical, power, n_jobs)
        asked = queries[own]
        found = index.search(asked, count, exclude=None if groups is None else (groups, groups[own])).indices
        descent.run(asked, own, found, step_sizes[done])
    return np.exp(descent.log_weights)
