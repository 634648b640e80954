"""Holds BLAS to one thread. The setting belongs to the whole process, so the last user out restores it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import RLock, get_ident

from threadpoolctl import ThreadpoolController

_lock = RLock()
_users: dict[object, int] = {}  # the thread of each
_limit = ExitStack()


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy may bring a BLAS of its own, which is found only once loaded

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Uses may nest, and overlap in any threads."""
    user, libraries = object(), _libraries()
    try:
        with _lock:
            _users[user] = get_ident()
            if len(_users) == 1:
                _limit.enter_context(libraries.limit(limits=1))
        yield
    finally:
        with _lock:
            _leave([user])


def _leave(users: list[object]) -> None:
    for user in users:
        _users.pop(user, None)
    if not _users:
        _limit.close()


def _after_fork() -> None:
    """Only the thread that forked lives on in the child."""
    _lock.release()
    _leave([user for user, thread in _users.items() if thread != get_ident()])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
