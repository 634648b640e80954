"""Public classes go by their public names, so that a pickle survives any move of their source."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)


def public(module: str) -> Callable[[T], T]:
    """A class decorator, to be written above any other. `module` must export the class."""

    def rename(cls: T) -> T:
        cls.__module__ = module
        return cls

    return rename
