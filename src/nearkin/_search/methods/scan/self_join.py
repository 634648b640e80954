"""Shares out the pairs of ranges of rows among threads, so that no two threads are ever in one range."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin._input import Floats
from nearkin._runtime.threads import in_chunks


class Range(NamedTuple):
    """Consecutive positions in one cluster."""

    cluster: int
    start: int
    end: int


def join_ranges(
    join: Callable[[int, int, int, int], None], ranges: list[Range], apart: Floats, threads: int
) -> None:
    """Call `join(start, end, other_start, other_end)` for each range with itself and once with each other.

    Each takes itself first and then the nearest, by `apart` for their clusters, so limits fall early.
    """
    in_chunks(lambda i, _: join(*ranges[i][1:], *ranges[i][1:]), len(ranges), 1, threads)
    firsts, seconds = np.triu_indices(len(ranges), 1)
    clusters = np.array([each.cluster for each in ranges])
    order = np.lexsort((seconds - firsts, apart[clusters[firsts], clusters[seconds]]))
    waiting = deque(zip(firsts[order].tolist(), seconds[order].tolist(), strict=True))
    # A thread holds a range while its pair is here. `setdefault` is atomic, so nobody waits for a lock.
    held: dict[int, tuple[int, int]] = {}
    put_off: deque[tuple[int, int]] = deque()

    def join_if_free(_start: int, _end: int) -> None:
        pair = first, second = waiting.popleft()
        mine = [each for each in pair if held.setdefault(each, pair) is pair]
        if len(mine) == len(pair):
            join(*ranges[first][1:], *ranges[second][1:])
        else:
            put_off.append(pair)
        for each in mine:
            del held[each]

    while waiting:
        count = len(waiting)
        in_chunks(join_if_free, count, 1, threads)
        waiting.extend(put_off)
        put_off.clear()
        if len(waiting) == count:  # threads only got in each other's way
            threads = 1
