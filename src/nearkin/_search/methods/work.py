"""Counts the work that searches do, for tests and benchmarks.

with counting() as work:
    index.search(queries, 10)
assert work.methods == {"Scan"} and work.verified < work.screened / 100
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nearkin._input import Ids

SCREENED, RESCORED, VERIFIED = COLUMNS = range(3)  # of a batch's counters, as in the kernels' `Counters`


class Work:
    """What the searches of all threads did while it was open, with any trial searches that a build made."""

    def __init__(self) -> None:
        self.batches: list[tuple[str, Ids]] = []

    @property
    def methods(self) -> set[str]:
        """The class names of the methods that searched."""
        return {method for method, _ in self.batches}

    @property
    def screened(self) -> int:
        """Pairs of a query and a row for which a bound was computed."""
        return self._total(SCREENED)

    @property
    def rescored(self) -> int:
        """Pairs that passed a first bound, and for which a tighter one was computed."""
        return self._total(RESCORED)

    @property
    def verified(self) -> int:
        """Pairs that were offered to a collector at their exact distance."""
        return self._total(VERIFIED)

    def _total(self, column: int) -> int:
        return sum(int(counters[:, column].sum()) for _, counters in self.batches)


_open: list[Work] = []


@contextmanager
def counting() -> Iterator[Work]:
    work = Work()
    _open.append(work)
    try:
        yield work
    finally:
        _open.remove(work)


def new_counters(queries: int) -> Ids:
    """Each query has a line of its own, so threads add to it without a lock."""
    return np.zeros((queries, len(COLUMNS)), np.int64)


def counters_for(method: str, queries: int) -> Ids | None:
    """Counters for a batch to add to, or None if nobody is counting."""
    if not _open:
        return None
    counters = new_counters(queries)
    for work in tuple(_open):
        work.batches.append((method, counters))
    return counters
