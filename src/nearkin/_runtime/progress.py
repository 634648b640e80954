"""A progress bar for work that lasts more than a few seconds."""

import os
import sys
import time
from contextvars import ContextVar
from typing import Any, Self

DELAY = 3.0
enabled = os.environ.get("NEARKIN_PROGRESS") != "0"
_busy: ContextVar[bool] = ContextVar("nearkin_progress", default=False)


class Progress:
    """Counts finished work. Of nested counters only the outermost shows, so a job has one bar."""

    def __init__(self, total: int, unit: str = "queries") -> None:
        self._total, self._unit = total, unit
        self._done = 0
        self._bar: Any = None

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
        elif time.monotonic() > self._due:
            from tqdm import tqdm

            # A notebook's stream is no terminal; None asks tqdm to stay silent off a terminal.
            disable = False if "ipykernel" in sys.modules else None
            self._bar = tqdm(
                desc="nearkin",
                total=self._total,
                initial=self._done,
                unit=f" {self._unit}",
                disable=disable,
                leave=False,
            )
