"""Python threads that run chunks of `nogil` work. Unlike OpenMP's, they survive a fork.

Ctrl-C may strike between any two bytecodes, so nothing here takes a lock in Python: threads meet only
in single calls on a `SimpleQueue` or a list. A caller never depends on a helper turning up, so work also
finishes where none can: inside another chunk, or while the interpreter shuts down.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from numbers import Integral
from queue import Empty, SimpleQueue
from threading import Thread, current_thread, main_thread
from typing import Any, Generic, TypeVar
from weakref import finalize

from joblib import cpu_count

from nearkin._core.environment import variable
from nearkin._core.team import Team
from nearkin._runtime.progress import Progress

T = TypeVar("T")
MAX_THREADS = 256
KEPT_POOLS = 8  # for callers with different affinities
POLL_SECONDS = 0.1  # on Windows a wait sees Ctrl-C only when it ends


# The processors that a thread may run on, where the system tells.
_affinity: Callable[[int], set[int]] = getattr(os, "sched_getaffinity", lambda thread: set())


@cache
def _cores_with(processors: int) -> int:
    """joblib heeds a container's quota too, which takes too long to read in every call."""
    return int(cpu_count())


def _cores() -> int:
    return _cores_with(len(_affinity(0)))


def _capped(cores: int) -> int:
    cap = variable(b"OMP_NUM_THREADS").partition(b",")[0]
    return min(cores, int(cap) or cores) if cap.isdigit() else cores


def thread_count(n_jobs: int | None) -> int:
    """None: the usable cores, capped by OMP_NUM_THREADS. Negative: as in joblib."""
    if n_jobs is None:
        return _capped(_cores())
    if not (type(n_jobs) is int or isinstance(n_jobs, Integral)) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}.")
    return min(int(n_jobs), MAX_THREADS) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


class _Chunks(Generic[T]):
    """The chunks of one call, which any thread may take one at a time."""

    def __init__(self, work: Callable[[int, int], T], total: int, size: int) -> None:
        self.work, self.total, self.size = work, total, size
        self.waiting = list(range(0, total, size))[::-1]
        self.results: list[Any] = [None] * len(self.waiting)
        self.finished: SimpleQueue[int | BaseException] = SimpleQueue()  # a chunk's length, or its error

    def run_next(self) -> bool:
        """Return whether there was a chunk left."""
        try:
            start = self.waiting.pop()
        except IndexError:
            return False
        end = min(start + self.size, self.total)
        self.results[start // self.size] = self.work(start, end)
        self.finished.put(end - start)
        return True


_Invitation = Callable[[], None]  # what a helper is to do


class _Pool:
    """As many helpers as any one call has asked for, shared by all calls. They end with the pool."""

    def __init__(self) -> None:
        self.cores, self.team = _cores(), Team()
        self._helpers: list[Thread] = []
        self._invitations: SimpleQueue[_Invitation | None] = SimpleQueue()
        finalize(self, self._invitations.put, None).atexit = False

    def invite(self, invitation: _Invitation, count: int, invited: int) -> None:
        """See that there are `count` helpers, and invite some of them."""
        with suppress(RuntimeError):  # the interpreter is ending, or the system has no thread to give
            while len(self._helpers) < count:
                helper = Thread(target=_serve, args=(self._invitations,), name="nearkin", daemon=True)
                helper.start()
                self._helpers.append(helper)
        for _ in self._helpers[:invited]:
            self._invitations.put(invitation)

    def muster(self, count: int) -> None:
        """Have so many helpers linger in the team. While earlier invitations wait, none is free to."""
        if (absent := count - self.team.lingering) > 0 and self._invitations.empty():
            self.invite(self.team.linger, count, absent)


def _serve(invitations: SimpleQueue[_Invitation | None]) -> None:
    with Progress.hidden():  # the caller shows the bar
        for invitation in iter(invitations.get, None):
            invitation()
    invitations.put(None)  # for the next helper


def _help(offered: list[_Chunks[Any]]) -> None:
    """`offered` holds one, until its caller withdraws it."""
    for chunks in offered:
        try:
            while chunks.run_next():
                pass
        except BaseException as error:
            chunks.waiting.clear()
            chunks.finished.put(error)


@lru_cache(KEPT_POOLS)
def _pool_with(affinity: frozenset[int], flushes_subnormals: bool) -> _Pool:
    return _Pool()


def _pool() -> _Pool:
    """A thread inherits these settings when it starts, so callers that differ in them share no helpers."""
    return _pool_with(frozenset(_affinity(0)), sys.float_info.min / 2 == 0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool_with.cache_clear)


def crew(n_jobs: int | None, most: int) -> tuple[Team, int] | None:
    """For a compiled call that shares out its own work, in at most so many threads."""
    if n_jobs == 1:
        return None
    pool = _pool()
    if (threads := min(most, _capped(pool.cores) if n_jobs is None else thread_count(n_jobs))) < 2:
        return None
    pool.muster(threads - 1)
    return pool.team, threads


def in_chunks(
    work: Callable[[int, int], T], total: int, size: int, threads: int, stop: bytearray | None = None
) -> list[T]:
    """Return `work(start, end)` for each chunk of `size` in `range(total)`, in order.

    Ctrl-C is seen between chunks. Where one chunk may be long, pass a one-byte `stop` for `work` to
    watch: the main thread then only waits, and sets the byte when it is interrupted.
    """
    if total <= size and stop is None:
        return [work(0, total)] if total else []
    chunks = _Chunks(work, total, size)
    _share(chunks, min(threads, len(chunks.waiting)), stop)
    return chunks.results


def _share(chunks: _Chunks[Any], threads: int, stop: bytearray | None) -> None:
    takes_part = stop is None or current_thread() is not main_thread()
    offered, left = [chunks], chunks.total
    try:
        if (helpers := threads - takes_part) > 0:
            pool = _pool()
            pool.invite(partial(_help, offered), helpers, helpers)
            pool.team.dismiss()
        with Progress(left, "rows") as progress:
            while left:
                if takes_part and chunks.finished.empty():
                    chunks.run_next()
                try:
                    finished = chunks.finished.get(timeout=POLL_SECONDS)
                except Empty:
                    takes_part |= len(chunks.waiting) == len(chunks.results)  # no helper has come
                    continue
                if isinstance(finished, BaseException):
                    raise finished
                left -= finished
                progress.advance(finished)
    except BaseException:
        chunks.waiting.clear()
        if stop is not None:
            stop[0] = 1
        raise
    finally:
        offered.clear()
