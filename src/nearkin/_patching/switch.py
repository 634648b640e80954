"""Puts the replacements in place, and takes them out."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from threading import RLock

from nearkin._patching import estimators, trees

_lock = RLock()
# What undoes each replacement. It is empty unless the patch is on.
_undo: list[Callable[[], None]] = []


def patch() -> AbstractContextManager[object]:
    """Make scikit-learn and SciPy, and so every library that uses them, search through nearkin.

    It covers the estimators and trees of `sklearn.neighbors`, `KNNImputer`, and SciPy's `KDTree` and
    `cKDTree`. What nearkin lacks, and any search of under 1,000 rows, is left to the original.

    Returns
    -------
    context manager
        In a `with` statement, the patch ends with the block, unless it was on before.

    Examples
    --------
    >>> import nearkin
    >>> from sklearn.cluster import DBSCAN
    >>> with nearkin.patch():
    ...     labels = DBSCAN(eps=1, min_samples=2).fit_predict([[i + i // 1000] for i in range(2000)])
    >>> labels[[0, 999, 1000, 1999]]
    array([0, 0, 1, 1])
    """
    block = ExitStack()
    with _lock:
        if not _undo:
            for owner, name, value in [*estimators.replacements(), *trees.replacements()]:
                own = vars(owner)
                _undo.append(
                    partial(setattr, owner, name, own[name]) if name in own else partial(delattr, owner, name)
                )
                setattr(owner, name, value)
            block.callback(unpatch)
    return block


def unpatch() -> None:
    """Undo `patch`, if it is on. Trees that were made meanwhile go on searching through nearkin."""
    with _lock:
        while _undo:
            _undo.pop()()
