"""Values that are built on first use: once for each object, whatever threads ask and whoever forks."""

import os
from collections.abc import Callable, Hashable, MutableMapping
from threading import RLock
from typing import Any, Generic, Self, TypeVar, overload

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

# A lock for each value that is being built. The builders' threads do not exist in a forked child.
_locks: dict[tuple[int, Hashable], RLock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def once(store: MutableMapping[K, T], key: K, build: Callable[[], T]) -> T:
    """`store[key]`, which the first thread to ask builds while the others wait."""
    while True:
        try:
            return store[key]
        except KeyError:
            name = id(store), key
        with (lock := _locks.setdefault(name, RLock())):
            if _locks.get(name) is lock:  # or else its builder has come and gone
                try:
                    return store[key] if key in store else store.setdefault(key, build())
                finally:
                    _locks.pop(name, None)


class lazy(Generic[T]):
    """As `functools.cached_property`, which has one lock for all instances on Python 3.11, and none later."""

    def __init__(self, build: Callable[[Any], T]) -> None:
        self._build = build
        self.__doc__ = build.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> T: ...
    def __get__(self, instance: object, owner: type | None = None) -> Self | T:
        if instance is None:
            return self
        return once(vars(instance), self._name, lambda: self._build(instance))
