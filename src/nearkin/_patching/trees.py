"""SciPy's and scikit-learn's trees: nearkin searches, and the original tree is built only on demand."""

import sys
from collections.abc import Callable, Iterator
from functools import partial, wraps
from inspect import getattr_static, getmembers, isdatadescriptor, isroutine
from threading import RLock
from typing import Any, ClassVar, SupportsIndex

import numpy as np
import scipy.spatial
import sklearn.neighbors

from nearkin import spatial
from nearkin._estimators.trees import KDTree
from nearkin._patching.replacement import (
    Method,
    Replacement,
    is_large,
    metric_arguments,
    with_fallback,
)
from nearkin._runtime.lazy import lazy

SCIPY_TREE = scipy.spatial.cKDTree
SCIPY_SEARCHES = (
    *("query", "query_ball_point", "query_ball_tree"),
    *("query_pairs", "count_neighbors", "sparse_distance_matrix"),
)
SKLEARN_SEARCHES = ("query", "query_radius", "two_point_correlation")


class Deferred:
    """The base of each original tree's subclass, whose instances have not yet run the original `__init__`.

    Any attribute but a search runs it first. That holds for SciPy's compiled code too, which reads `m` of a
    tree that is passed to it.
    """

    _original: ClassVar[type]
    _rows: np.ndarray
    _make_ours: Callable[[], Any]
    _build_original: Callable[[Any], None] | None
    _lock: RLock

    @lazy
    def _ours(self) -> Any:
        return self._make_ours()

    def _build(self) -> None:
        with self._lock:  # the original `__init__` comes back here for its own attributes
            build, self._build_original = self._build_original, None
            try:
                if build is not None:
                    build(self)
            except BaseException:
                self._build_original = build
                raise

    def _from_original(self, name: str) -> Any:
        self._build()
        return getattr(self._original, name).__get__(self, type(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return self._original.__new__, (self._original,), self._from_original("__getstate__")()


def _search(name: str) -> Method:
    def ours(tree: Deferred, *args: Any, **kwargs: Any) -> Any:
        def unwrap(value: Any) -> Any:
            return value._ours if isinstance(value, Deferred) else value

        queries: Any = args[0] if args else kwargs.get("x")
        if name == "query" and isinstance(tree, SCIPY_TREE) and not np.isfinite(queries).all():
            return NotImplemented  # SciPy refuses them, where nearkin finds no neighbours
        return getattr(tree._ours, name)(*map(unwrap, args), **{key: unwrap(v) for key, v in kwargs.items()})

    return with_fallback(ours, lambda tree, *args, **kwargs: tree._from_original(name)(*args, **kwargs))


def _deferring(original: type, searches: tuple[str, ...], **own: property) -> type:
    """The subclass of `original` that its large instances become."""
    members: dict[str, object] = {"_original": SCIPY_TREE if original is cKDTree else original}
    for name in [*(name for name in dir(original) if not name.startswith("__")), "__getstate__"]:
        member = getattr(original, name)
        if name in searches:
            members[name] = wraps(member)(_search(name))
        elif isdatadescriptor(member) or isroutine(member):
            members[name] = property(partial(Deferred._from_original, name=name))
    return type(original.__name__, (Deferred, original), members | own)


def _building_first(method: Method) -> Method:
    @wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self, Deferred):
            self._build()
        return method(self, *args, **kwargs)

    return guarded


def _guard_methods(owner: type) -> Iterator[Replacement]:
    """A call through the class, as in `KDTree.query(tree, x)`, passes over the deferring subclass."""
    for name, method in getmembers(owner, isroutine):
        if not name.startswith("_"):
            yield Replacement(owner, name, _building_first(method))


def _replace_init(owner: type, deferring: type, plan: Method) -> Replacement:
    """`plan` takes the arguments of `__init__`, and gives the rows and a maker of our tree, or None."""
    original: Method = owner.__init__  # type: ignore[misc]

    def defer(tree: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        # A subclass may rely on anything that the original does.
        if type(tree) is not owner or (planned := plan(data, *args, **kwargs)) is None:
            return NotImplemented
        rows, make_ours = planned
        tree.__class__ = deferring
        vars(tree).update(_rows=rows, _make_ours=make_ours, _lock=RLock())
        vars(tree).update(_build_original=lambda tree: original(tree, rows, *args, **kwargs))
        return None

    return Replacement(owner, "__init__", with_fallback(defer, original))


Plan = tuple[np.ndarray, Callable[[], Any]] | None


def _scipy_plan(kind: type[spatial.cKDTree], data: Any, *args: Any, **kwargs: Any) -> Plan:
    if not is_large(given := np.asarray(data)):
        return None
    ours = kind(given, *args, **kwargs)  # which checks the arguments now, as SciPy would
    copy_data = args[2] if len(args) > 2 else kwargs.get("copy_data")
    return np.array(given, np.float64, order="C", copy=True if copy_data else None), lambda: ours


def _sklearn_plan(kind: Any, data: Any, *args: Any, **kwargs: Any) -> Plan:
    params = dict(zip(("leaf_size", "metric", "sample_weight"), args, strict=False)) | kwargs
    leaf_size, metric = params.pop("leaf_size", 1), params.pop("metric", "minkowski")
    arguments = metric_arguments(metric, params)
    if not is_large(given := np.asarray(data)) or arguments is None or metric not in kind.valid_metrics:
        return None
    # Our tree waits too, since an estimator makes a tree that it may never use. Errors must not wait.
    if leaf_size < 1 or not np.isfinite(given).all() or (metric == "haversine" and given.shape[1] != 2):
        return None
    return given, partial(KDTree, given, **arguments)


class _StandsIn(type):
    """Every tree of SciPy's is an instance of the class that takes its name."""

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, SCIPY_TREE) if cls is cKDTree else super().__subclasscheck__(subclass)


class cKDTree(SCIPY_TREE, metaclass=_StandsIn):  # type: ignore[misc, valid-type]
    # SciPy's class is compiled and cannot be changed, so this one takes its name.
    __doc__ = SCIPY_TREE.__doc__

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if type(self) is not cKDTree:
            return super().__reduce_ex__(protocol)
        return SCIPY_TREE.__new__, (SCIPY_TREE,), self.__getstate__()


def replacements() -> Iterator[Replacement]:
    cheap = {"data": property(lambda tree: tree._rows), "n": property(lambda tree: len(tree._rows))}
    for name, module in sys.modules.copy().items():
        # SciPy's private modules keep the compiled class, which pickles name.
        if not name.startswith("scipy.spatial._") and getattr_static(module, "cKDTree", None) is SCIPY_TREE:
            yield Replacement(module, "cKDTree", cKDTree)
    for owner, ours in (cKDTree, spatial.cKDTree), (scipy.spatial.KDTree, spatial.KDTree):
        yield _replace_init(owner, _deferring(owner, SCIPY_SEARCHES, **cheap), partial(_scipy_plan, ours))
        yield from _guard_methods(owner)
    for owner in sklearn.neighbors.KDTree, sklearn.neighbors.BallTree:
        yield _replace_init(owner, _deferring(owner, SKLEARN_SEARCHES), partial(_sklearn_plan, owner))
        yield from _guard_methods(owner)
