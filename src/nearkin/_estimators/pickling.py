"""A pickle names only public classes, and holds everything else as plain, versioned state."""

from typing import ClassVar, Self

from sklearn.base import BaseEstimator

from nearkin import _version1
from nearkin._estimators import _version2
from nearkin._runtime import formats
from nearkin._runtime.records import State, from_plain, to_plain

__all__ = ["State", "VersionedEstimator"]


class VersionedEstimator(BaseEstimator):
    """Pickles with a version, and refuses a pickle that it cannot understand."""

    # The types of the attributes that hold records or None. Each class adds to those of its bases.
    _parts: ClassVar[dict[str, object]] = {}

    @classmethod
    def _all_parts(cls) -> dict[str, object]:
        declared = (vars(base).get("_parts", {}) for base in reversed(cls.__mro__))
        return {name: kind for parts in declared for name, kind in parts.items()}

    def __getstate__(self) -> State:
        parts = self._all_parts()
        state = {name: to_plain(value, parts.get(name)) for name, value in super().__getstate__().items()}
        return state | {"_pickle_version": formats.FORMAT}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        formats.check_format(version := state.pop("_pickle_version"), f"This pickled {type(self).__name__}")
        for migrate in (_version1.migrate, _version2.migrate)[version - 1 :]:
            state = migrate(state)
        parts = self._all_parts()
        super().__setstate__({name: from_plain(value, parts.get(name)) for name, value in state.items()})

    def __copy__(self) -> Self:
        """Shares the parts, where going through the pickled state would build them again."""
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin
