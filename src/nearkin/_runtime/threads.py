"""Python threads that run chunks of `nogil` work. Unlike OpenMP's, they survive a fork."""

import os
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from nearkin._runtime.progress import Progress

T = TypeVar("T")
MAX_THREADS = 256


@cache
def _cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="nearkin")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """None: the usable cores, capped by OMP_NUM_THREADS. Negative: as in joblib."""
    if n_jobs is None:
        cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
        n_jobs = min(_cores(), int(cap) or _cores()) if cap.isdecimal() else _cores()
    elif not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}.")
    return min(int(n_jobs), MAX_THREADS) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


def in_chunks(
    work: Callable[[int, int], T], total: int, size: int, threads: int, stop: bytearray | None = None
) -> list[T]:
    """Return `work(start, end)` for each chunk of `size` in `range(total)`, in order.

    Ctrl-C is seen between chunks. Where one chunk may be long, pass a one-byte `stop` for `work` to
    watch: the calling thread then only waits, and sets the byte when it is interrupted.
    """
    if total <= size and stop is None:
        return [work(0, total)] if total else []
    waiting = list(range(0, total, size))[::-1]
    results: list[Any] = [None] * len(waiting)
    finished: list[int] = []

    def drain(report: Callable[[], None] = lambda: None) -> None:
        while True:
            try:
                start = waiting.pop()
            except IndexError:
                return
            end = min(start + size, total)
            results[start // size] = work(start, end)
            finished.append(end - start)
            report()

    with Progress(total, "rows") as progress:

        def report() -> None:
            progress.advance(sum(finished.pop() for _ in range(len(finished))))

        helpers = []
        try:
            for _ in range(min(threads, len(waiting)) - (stop is None)):
                helpers.append(_pool().submit(drain))
            if stop is None:
                drain(report)
                helpers = [helper for helper in helpers if not helper.cancel()]
            pending = set(helpers)
            while pending:
                done, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                for helper in done:
                    helper.result()
                report()
        except BaseException:
            waiting.clear()
            if stop is not None:
                stop[0] = 1
            raise
    return results
