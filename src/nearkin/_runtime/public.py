"""Public classes go by their public names, so that a pickle survives any move of their source."""

import linecache
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import TypeVar

T = TypeVar("T", bound=type)


def public(module: str) -> Callable[[T], T]:
    """A class decorator, to be written above any other. `module` must export the class."""

    def rename(cls: T) -> T:
        offset = _show_source(cls.__module__, module)
        line = vars(cls).get("__firstlineno__")  # from Python 3.13, which drops it with the module's name
        cls.__module__ = module
        if line:
            cls.__firstlineno__ = offset + line  # type: ignore[attr-defined]
        return cls

    return rename


@cache
def _show_source(private: str, public: str) -> int:
    """Add one module's text to Python's cached copy of another's, and return the lines before it.

    Both pickle and `inspect.getsource` go by `__module__`, and the second looks only in that module's text.
    """
    lines = _lines_of(public)
    offset = len(lines)
    lines += _lines_of(private)
    return offset


def _lines_of(module: str) -> list[str]:
    spec = find_spec(module)
    return linecache.getlines(spec.origin) if spec and spec.origin else []
