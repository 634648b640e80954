"""The loop over folds, for every estimator that cross-validates."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from scipy.sparse import issparse

from nearkin._runtime.progress import Progress
from nearkin._runtime.threads import in_chunks

# Folds run side by side, so that one's serial steps overlap another's search, while their copies of the
# rows hold no more than this many values in all.
CONCURRENT_VALUES = 1 << 25
SMALLEST_FOLD = 1 << 20  # A fold counts as at least this many, so that progress still shows.

Fitted = TypeVar("Fitted")
T = TypeVar("T")


@dataclass(frozen=True)
class Run(Generic[T]):
    """What testing a fold gave, and its equal share of the seconds taken by those that ran with it."""

    result: T
    fit_time: float
    score_time: float


def run_folds(
    jobs: Sequence[Callable[[], Fitted]],
    test: Callable[[list[Fitted]], list[T]],
    matrix: Any,
    threads: int,
    beside: Callable[[], object] | None = None,
) -> list[Run[T]]:
    """Each job fits to some rows of `matrix`. They are run and tested a few at a time, and then let go.

    `beside` is other work, to be done along with the first of them.
    """
    size = matrix.nnz if issparse(matrix) else matrix.size
    together = 1 if threads == 1 else max(1, CONCURRENT_VALUES // max(size, SMALLEST_FOLD))

    def run(wave: Sequence[Callable[[], Fitted]], others: list[Callable[[], Any]]) -> list[Run[T]]:
        start = time.perf_counter()
        fitted = side_by_side([*others, *wave], threads)
        middle = time.perf_counter()
        results = test(fitted[len(others) :])
        times = (middle - start) / len(fitted), (time.perf_counter() - middle) / len(wave)
        return [Run(result, *times) for result in results]

    runs: list[Run[T]] = []
    with Progress(len(jobs), "folds") as progress:
        for first in range(0, len(jobs), together):
            wave = jobs[first : first + together]
            runs += run(wave, [beside] if beside and not first else [])
            progress.advance(len(wave))
    return runs


def side_by_side(work: Sequence[Callable[[], T]], threads: int) -> list[T]:
    return in_chunks(lambda start, end: work[start](), len(work), 1, threads)
