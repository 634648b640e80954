"""Records, which are private dataclasses and named tuples, as plain dicts of their fields and back.

A dict names no class, so a pickle of it survives any move or renaming. The class comes from the type that was
declared for it, which may be a list, tuple, dict or union of records, or their common base class.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

State = dict[str, Any]


def to_plain(value: Any, declared: Any) -> Any:
    """Each record becomes a dict of the arguments that build it, so nothing lazy is saved."""

    def unpack(record: Any, _: object) -> State:
        kinds = _fields(record.__class__)
        return {name: to_plain(getattr(record, name), kind) for name, kind in kinds.items()}

    return _map_records(unpack, value, declared)


def from_plain(plain: Any, declared: Any) -> Any:
    """The inverse of `to_plain`. A field that is absent takes its default."""

    def build(state: State, kind: object) -> object:
        cls = _class_of(state, kind)
        return cls(**{name: from_plain(item, _fields(cls)[name]) for name, item in state.items()})

    return aligned(_map_records(build, plain, declared))


def aligned(value: Any) -> Any:
    """An array at an address that compiled code may read from.

    Arrays that travel beside a pickle, as Dask sends them, may start at any byte.
    """
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


def _map_records(convert: Callable[[Any, Any], Any], value: Any, declared: Any) -> Any:
    """`value`, with `convert(item, its type)` wherever `declared` has a record."""
    if value is None or not _classes_in(declared):
        return value
    origin, members = get_origin(declared), get_args(declared)
    if origin in (Union, UnionType) and len(others := set(members) - {NoneType}) == 1:
        return _map_records(convert, value, others.pop())
    if origin is dict:
        # A copy, since another thread may be adding to it.
        return {key: _map_records(convert, item, members[1]) for key, item in value.copy().items()}
    if origin is tuple and members[-1] is not ...:
        return tuple(_map_records(convert, *pair) for pair in zip(value, members, strict=True))
    if origin in (list, tuple):
        return origin(_map_records(convert, item, members[0]) for item in value)
    return convert(value, declared)


def _class_of(state: State, declared: Any) -> type:
    """The one with the fewest fields, of those that have all of the state's."""
    fitting = [cls for cls in _classes_in(declared) if state.keys() <= _fields(cls).keys()]
    if not fitting:
        raise ValueError(f"The pickle is damaged: {declared} cannot have the fields {sorted(state)}.")
    return min(fitting, key=lambda cls: len(_fields(cls)))


@cache
def _classes_in(declared: Any) -> tuple[type, ...]:
    """The classes of record that a type mentions, with their subclasses."""
    if isinstance(declared, type) and declared.__module__.startswith("nearkin._"):
        own = (declared,) if is_dataclass(declared) or hasattr(declared, "_fields") else ()
        subclasses: list[Any] = declared.__subclasses__()
        return sum(map(_classes_in, subclasses), own)
    containers = (Union, UnionType, list, tuple, dict)
    return sum(map(_classes_in, get_args(declared)), ()) if get_origin(declared) in containers else ()


@cache
def _fields(cls: Any) -> dict[str, Any]:
    """The type of each field that the class takes as an argument."""
    hints = get_type_hints(cls)
    names = [each.name for each in fields(cls) if each.init] if is_dataclass(cls) else cls._fields
    return {name: hints[name] for name in names}
