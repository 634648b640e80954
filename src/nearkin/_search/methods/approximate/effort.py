"""How far queries look, and how a sample with known answers sets that."""

from collections.abc import Callable
from math import ceil, log, sqrt
from typing import NamedTuple

import numpy as np

from nearkin._input import Floats, Ids
from nearkin._search.methods import tuning


class Outcome(NamedTuple):
    """What a sample of queries got at one depth."""

    depth: float
    recall: float
    variance: float  # of one query's recall
    size: int
    cost: float  # of a query, see `costs`

    @property
    def error(self) -> float:
        """The standard error of `recall`."""
        return sqrt(self.variance / self.size)


def log_miss(target: float) -> float:
    """Minus the logarithm of the share that may be missed. Rounded, since systems differ in its last bit."""
    return round(-log(1 - target), 2)


class Safeguards(NamedTuple):
    """What lets a query that nothing checks tell from its own distances that it needs more.

    A query unlike most rows finds poor neighbours in its first lists, which many others could then beat.
    """

    deviations: float = 0  # a list is probed if a row this many of its standard deviations nearer would do
    most_tail: float = 1  # a query whose sketch leaves more of its squared length out is searched exactly
    # So is one with more *remoteness*, from 0 to 1: its k-th distance beside that to a typical row in a
    # graph, or to the origin in lists. It is about as near to many parts, and would find only some.
    most_remote: float = 1


def verify_depth(depth: float, miss: float) -> float:
    """Rows to verify beyond k, for each place by which the nearest came late. `miss` is a `log_miss`."""
    return (tuning.VERIFY_DEPTH + tuning.VERIFY_DEPTH_PER_ROOT * sqrt(depth)) * miss


def first_depth(target: float) -> float:
    return max(tuning.LOWEST_DEPTH, tuning.DEPTH_GUESS * log_miss(target))


def outcome_of(depth: float, found: Floats, exact: Floats, cost: float) -> Outcome:
    """From the distances that were found and the exact ones, so that a tie counts as a hit."""
    wanted = np.isfinite(exact).sum(axis=1)
    hits = np.minimum((np.isfinite(found) & (found <= exact[:, -1:])).sum(axis=1), wanted)
    misses: Ids = wanted - hits
    # Sums of integers, which no order of adding can change.
    size, total, squares = len(misses), int(misses.sum()), int((misses * misses).sum())
    mean_wanted = max(int(wanted.sum()), 1) / size
    variance = (squares * size - total * total) / (size * size * mean_wanted * mean_wanted)
    return Outcome(depth, 1 - total / size / mean_wanted, variance, size, cost)


def sample_size(target: float, k: int) -> int:
    """Enough queries for a recall that is on target to pass `passes_check`."""
    variance = target * (1 - target) * (1 / k + tuning.MISS_CORRELATION)
    error = tuning.RECALL_TOLERANCE / tuning.STANDARD_ERRORS
    return max(tuning.LEAST_SAMPLE, ceil(variance / (error * error)))


def _failing_recall(target: float) -> float:
    return max(target - tuning.RECALL_TOLERANCE, 0)


def can_check(queries: int) -> bool:
    """Whether a batch is large enough to spare a sample."""
    return queries >= 2 * tuning.LEAST_SAMPLE


def check_size(target: float, k: int, queries: int) -> int:
    """How many of a batch to answer exactly.

    With fewer than `sample_size` the rest must do better than the target, which is cheaper unless they
    are very many. With fewer than `least` hardly a miss would be allowed.
    """
    failing = _failing_recall(target)
    errors = tuning.STANDARD_ERRORS * tuning.CHECK_ROOM
    least = max(tuning.LEAST_SAMPLE, ceil(errors * errors * failing / (1 - failing) / k))
    most = tuning.TRIALS_PER_SAMPLE * sample_size(target, k)
    return min(queries // 2, max(least, min(most, queries // tuning.QUERIES_PER_CHECKED)))


def passes_trials(target: float, outcome: Outcome) -> bool:
    """With a standard error to spare, since the trials are only a sample."""
    return outcome.recall - outcome.error >= target


def pays_to_ease(target: float, queries: int, outcome: Outcome) -> bool:
    """Whether a batch is so large, or its sample misses so few, that it pays to look for a lower depth."""
    is_easy = 1 - outcome.recall < (1 - target) / 2
    samples = tuning.EASY_EASED_FROM_SAMPLES if is_easy else tuning.EASED_FROM_SAMPLES
    return queries >= samples * outcome.size


def passes_check(target: float, k: int, queries: int, outcome: Outcome) -> bool:
    """Whether the rest of a batch of so many queries may be answered as its exactly answered sample was."""
    rest = queries - outcome.size
    # A lucky sample also varies little, so take at least the variance of a batch that just fails.
    failing = _failing_recall(target)
    variance = max(outcome.variance, failing * (1 - failing) / k)
    # The rest are a sample too, so their own recall varies.
    error = sqrt(variance * (1 / outcome.size + 1 / rest))
    worst_miss = (1 - outcome.recall + tuning.STANDARD_ERRORS * error) * rest / queries
    return outcome.recall + outcome.error >= target and 1 - worst_miss >= failing


def least_depth(
    attempt: Callable[[float], Outcome],
    passes: Callable[[Outcome], bool],
    start: float,
    lowest: float,
    most_cost: float,
) -> Outcome | None:
    """The outcome at about the least depth from `lowest` up that passes, or None if that costs too much."""
    depth = start
    low = 0.0  # the highest depth that has failed
    best: Outcome | None = None
    rise = tolerance = 1 + tuning.SMALL_SHARE  # small at first, since most failures are narrow
    while True:
        outcome = attempt(depth)
        if passes(outcome):
            best = outcome
        elif outcome.cost > most_cost or depth > tuning.MOST_LISTS:
            return None
        else:
            low = depth
        if best is None:
            depth *= rise
            rise = min(rise * rise, 2)
        elif best.depth <= max(lowest, low * tolerance):
            return best if best.cost <= most_cost else None
        else:
            depth = sqrt(low * best.depth) if low else max(lowest, best.depth / 2)
