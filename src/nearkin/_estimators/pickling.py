"""A pickle names only public classes, and holds everything else as plain, versioned state."""

from typing import Any, ClassVar, Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator

from nearkin import _version1

PICKLE_VERSION = 2

State = dict[str, Any]


class Part(Protocol):
    """A private object that a fitted estimator holds."""

    def to_state(self) -> State:
        """Built-in values, arrays, public objects and what the user passed in."""

    @classmethod
    def from_state(cls, state: State) -> Self: ...


class VersionedEstimator(BaseEstimator):
    """Pickles with a version, and refuses a pickle that it cannot understand."""

    # The attributes that hold a `Part` or None. Each class adds to those of its bases.
    _parts: ClassVar[dict[str, type[Part]]] = {}

    def _parts_in(self, state: State) -> State:
        declared = (vars(cls).get("_parts", {}) for cls in reversed(type(self).__mro__))
        return {
            name: kind for parts in declared for name, kind in parts.items() if state.get(name) is not None
        }

    def __getstate__(self) -> State:
        state = super().__getstate__()
        parts = {name: state[name].to_state() for name in self._parts_in(state)}
        return {**state, **parts, "_pickle_version": PICKLE_VERSION}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        if (version := state.pop("_pickle_version")) > PICKLE_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {version}, but this nearkin reads "
                f"formats up to {PICKLE_VERSION}. Upgrade nearkin, or fit the model again."
            )
        if version == 1:
            state = _version1.migrate(state)
        state = aligned(state)
        parts = {name: kind.from_state(state[name]) for name, kind in self._parts_in(state).items()}
        super().__setstate__(state | parts)

    def __copy__(self) -> Self:
        """Shares the parts, where going through the pickled state would build them again."""
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin


def aligned(value: Any) -> Any:
    """An array, or those in a dict, at an address that compiled code may read from.

    Arrays that travel beside a pickle, as Dask sends them, may start at any byte.
    """
    if type(value) is dict:
        return {name: aligned(item) for name, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value
