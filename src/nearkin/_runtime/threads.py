"""Python threads that run chunks of `nogil` work. Unlike OpenMP's, they survive a fork.

Ctrl-C may strike between any two bytecodes, so nothing here takes a lock in Python: threads meet only
in single calls on a `SimpleQueue` or a list. A caller never depends on a helper turning up, so work also
finishes where none can: inside another chunk, or while the interpreter shuts down.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from numbers import Integral
from queue import Empty, SimpleQueue
from threading import Thread, current_thread, main_thread
from typing import Any, Generic, TypeVar

from joblib import cpu_count

from nearkin._runtime.progress import Progress

T = TypeVar("T")
MAX_THREADS = 256
POLL_SECONDS = 0.1  # on Windows a wait sees Ctrl-C only when it ends


_cores = cache(cpu_count)  # heeds affinity, and a container's quota


def thread_count(n_jobs: int | None) -> int:
    """None: the usable cores, capped by OMP_NUM_THREADS. Negative: as in joblib."""
    if n_jobs is None:
        cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
        n_jobs = min(_cores(), int(cap) or _cores()) if cap.isdecimal() else _cores()
    elif not isinstance(n_jobs, Integral) or n_jobs == 0:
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


class _Pool:
    """As many helpers as any one call has asked for, shared by all calls."""

    def __init__(self) -> None:
        self._helpers: list[Thread] = []
        # An invitation is a list of one `_Chunks`, which its caller empties to withdraw it.
        self._invitations: SimpleQueue[list[_Chunks[Any]]] = SimpleQueue()

    def invite(self, invitation: list[_Chunks[Any]], count: int) -> None:
        with suppress(RuntimeError):  # the interpreter is ending, or the system has no thread to give
            while len(self._helpers) < count:
                helper = Thread(target=self._serve, name="nearkin", daemon=True)
                helper.start()
                self._helpers.append(helper)
        for _ in self._helpers[:count]:
            self._invitations.put(invitation)

    def _serve(self) -> None:
        with Progress.hidden():  # the caller shows the bar
            while True:
                self._help(self._invitations.get())

    @staticmethod
    def _help(invitation: list[_Chunks[Any]]) -> None:
        for chunks in invitation:
            try:
                while chunks.run_next():
                    pass
            except BaseException as error:
                chunks.waiting.clear()
                chunks.finished.put(error)


_pool = cache(_Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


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
    invitation, left = [chunks], chunks.total
    try:
        _pool().invite(invitation, max(0, threads - takes_part))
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
        invitation.clear()
