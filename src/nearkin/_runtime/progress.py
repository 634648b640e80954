"""A progress bar for work that lasts more than a few seconds."""

import os
import sys
import time
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Self

DELAY = 3.0  # seconds
enabled = os.environ.get("NEARKIN_PROGRESS") != "0"
_busy: ContextVar[bool] = ContextVar("nearkin_progress", default=False)


class Progress:
    """Counts finished work. Of nested counters only the outermost shows, so a job has one bar."""

    def __init__(self, total: int, unit: str = "queries") -> None:
        self._total, self._unit = total, unit
        self._done = 0
        self._bar: Any = None

    @classmethod
    def hidden(cls) -> Self:
        """A counter that never advances, and so hides those inside it."""
        return cls(0)

    def __enter__(self) -> Self:
        self._due = time.monotonic() + DELAY if enabled and not _busy.get() else float("inf")
        self._token = _busy.set(True)
        return self

    def __exit__(self, *error: object) -> None:
        _busy.reset(self._token)
        if self._bar is not None:
            self._bar.close()

    def advance(self, count: int) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif time.monotonic() > self._due and _is_watched():
            from tqdm import tqdm

            self._bar = tqdm(
                desc="nearkin", total=self._total, initial=self._done, unit=f" {self._unit}", leave=False
            )


def _is_watched() -> bool:
    """Whether the error stream is a terminal or a notebook's. A windowed program has none."""
    with suppress(AttributeError, ValueError):  # there is no stream, or it is closed
        return sys.stderr.isatty() or "ipykernel" in sys.modules
    return False
