"""How far queries look, and how a sample with known answers sets that."""

from collections.abc import Callable
from functools import reduce
from math import ceil, log, sqrt
from typing import NamedTuple, TypedDict

import numpy as np

from nearkin._input import LARGEST, Floats, Ids, Rows
from nearkin._search.methods import tuning


class Effort(TypedDict):
    """The kernels' `Effort`. A list's rank is its place in the order of the centres' distances."""

    pool: int  # how many of the rows with the least estimates show where the neighbours lie
    first_lists: int  # probed before anything is known
    depth: float  # lists to probe if the pool is all in the first; more as its mean rank grows ...
    least_depth: float  # ... and at least this many times that rank
    least_growth: float  # more lists are probed only if that multiplies their number by this
    squared_cosine: float  # a list is also probed if a residual so near the query's direction would do, ...
    wide_squared_cosine: float  # ... or so near, if the list is much wider than those before
    verify_depth: float  # rows verified beyond k, for each place by which the nearest came late, and one
    rows_per_verified: float  # the fewest rows to estimate for each that is verified
    most_verified: int  # a query that needs more is left to exact search
    most_verified_in_cohort: int  # one that needs more than this is answered alone


class Outcome(NamedTuple):
    """What a sample of queries got at one level of effort."""

    level: float
    recall: float
    variance: float  # of one query's recall
    size: int
    cost: float  # of a query, see `costs`

    @property
    def error(self) -> float:
        """The standard error of `recall`."""
        return sqrt(self.variance / self.size)


def rarity(target: float) -> float:
    """How rare a miss must be, as a logarithm. Rounded, since its last digit varies between systems."""
    return round(-log(1 - target), 2)


class Caution(NamedTuple):
    """The part of the effort that no measurement sets. It holds up queries unlike any that were measured."""

    rarity: float  # of a miss, as a logarithm
    squared_cosine: float  # this and the next are as in `Effort`
    wide_squared_cosine: float


def caution_for_checked(target: float, width: int, euclidean: bool) -> Caution:
    """For a batch whose recall is checked. `width` is that of a sketch."""
    miss = rarity(target) + (0 if euclidean else tuning.RARITY_BEYOND_L2)
    return Caution(miss, min(tuning.LIKELY_DEVIATIONS**2 / width, tuning.MOST_SQUARED_COSINE * miss), 0)


def caution_for_unchecked(target: float, width: int, dimension: float) -> Caution:
    """For queries that must look after themselves. `dimension` is the `Outlook`'s."""
    caution = caution_for_checked(max(target, tuning.UNCHECKED_AS_FOR_RECALL), width, True)
    by_chance = tuning.LIKELY_DEVIATIONS**2 / dimension
    return caution._replace(wide_squared_cosine=min(by_chance, tuning.MOST_WIDE_SQUARED_COSINE))


def effort_at(level: float, k: int, rows: int, caution: Caution) -> Effort:
    pool = int(tuning.POOL_BASE + tuning.POOL_PER_NEIGHBOUR * k)
    most_verified = int(tuning.MOST_VERIFIED_SHARE * rows)
    return Effort(
        pool=pool,
        first_lists=max(tuning.FIRST_LISTS, int(level)),
        depth=level,
        least_depth=tuning.LEAST_DEPTH + tuning.LEAST_DEPTH_PER_RARITY * caution.rarity,
        least_growth=tuning.LEAST_GROWTH,
        squared_cosine=caution.squared_cosine,
        wide_squared_cosine=caution.wide_squared_cosine,
        verify_depth=(tuning.VERIFY_DEPTH + tuning.VERIFY_DEPTH_PER_ROOT * sqrt(level)) * caution.rarity,
        rows_per_verified=tuning.ROWS_PER_VERIFIED,
        most_verified=most_verified,
        most_verified_in_cohort=min(most_verified, tuning.COHORT_POOLS_VERIFIED * pool),
    )


def first_level(target: float) -> float:
    return max(tuning.LEAST_LEVEL, tuning.LEVEL_GUESS * rarity(target))


def outcome_of(level: float, found: Floats, exact: Floats, cost: float) -> Outcome:
    """From the distances that were found and the exact ones, so that a tie counts as a hit."""
    wanted = np.isfinite(exact).sum(axis=1)
    hits = np.minimum((np.isfinite(found) & (found <= exact[:, -1:])).sum(axis=1), wanted)
    misses: Ids = wanted - hits
    # Sums of integers, which no order of adding can change.
    size, total, squares = len(misses), int(misses.sum()), int((misses * misses).sum())
    mean_wanted = max(int(wanted.sum()), 1) / size
    variance = (squares * size - total * total) / (size * size * mean_wanted * mean_wanted)
    return Outcome(level, 1 - total / size / mean_wanted, variance, size, cost)


def sample_size(target: float, k: int) -> int:
    """Enough queries for a recall that is on target to pass `passes_check`."""
    variance = target * (1 - target) * (1 / k + tuning.MISS_CORRELATION)
    error = tuning.RECALL_TOLERANCE / tuning.STANDARD_ERRORS
    return max(tuning.LEAST_SAMPLE, ceil(variance / (error * error)))


def _failing_recall(target: float) -> float:
    return max(target - tuning.RECALL_TOLERANCE, 0)


def check_size(target: float, k: int, queries: int) -> int:
    """How many of a batch to answer exactly.

    With fewer than `sample_size` the rest must do better than the target, which is cheaper unless they
    are very many. With fewer than `least` hardly a miss would be allowed.
    """
    failing = _failing_recall(target)
    errors = tuning.STANDARD_ERRORS * tuning.CHECK_ROOM
    least = max(tuning.LEAST_SAMPLE, ceil(errors * errors * failing / (1 - failing) / k))
    most = tuning.MOST_CHECKED_SAMPLES * sample_size(target, k)
    return min(queries // 2, max(least, min(most, queries // tuning.QUERIES_PER_CHECKED)))


def strange_queries(X: Rows) -> list[Rows]:
    """Queries unlike the rows: means of several, rows with each column shuffled, and those farther out."""
    rng = np.random.default_rng(5)

    def drawn() -> Floats:
        return np.asarray(X.values[rng.integers(len(X.values), size=tuning.STRANGE_QUERIES)], np.float64)

    means = reduce(np.add, (drawn() / tuning.STRANGE_MEAN_OF for _ in range(tuning.STRANGE_MEAN_OF)))
    shuffled = np.ascontiguousarray(rng.permuted(drawn(), axis=0))
    far = (shuffled + tuning.STRANGE_STRETCH * (shuffled - means)).clip(-LARGEST, LARGEST)
    return [X._replace(values=values, squares_fit=False) for values in (means, shuffled, far)]


def passes_trials(target: float, outcome: Outcome) -> bool:
    """With a standard error to spare, since the trials are only a sample."""
    return outcome.recall - outcome.error >= target


def pays_to_ease(target: float, queries: int, outcome: Outcome) -> bool:
    """Whether a batch is so large, or its sample misses so few, that it pays to look for a lower level."""
    is_easy = 1 - outcome.recall < tuning.EASY_MISSES * (1 - target)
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


def least_level(
    attempt: Callable[[float], Outcome],
    passes: Callable[[Outcome], bool],
    start: float,
    lowest: float,
    most_cost: float,
) -> Outcome | None:
    """The outcome at about the least level from `lowest` up that passes, or None if that costs too much."""
    level = start
    low = 0.0  # the highest level that has failed
    best: Outcome | None = None
    rise = tuning.LEVEL_TOLERANCE  # small at first, since most failures are narrow
    while True:
        outcome = attempt(level)
        if passes(outcome):
            best = outcome
        elif outcome.cost > most_cost or level > tuning.MOST_LISTS:
            return None
        else:
            low = level
        if best is None:
            level *= rise
            rise = min(rise * rise, 2)
        elif best.level <= max(lowest, low * tuning.LEVEL_TOLERANCE):
            return best if best.cost <= most_cost else None
        else:
            level = sqrt(low * best.level) if low else max(lowest, best.level / 2)
