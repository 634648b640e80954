"""The group of each row or query: integers or text, numbered once so that a search compares only numbers."""

from collections.abc import Sequence
from numbers import Integral
from typing import Self

import numpy as np

from nearkin._core.distinct import number_objects
from nearkin._input import Ids, as_array
from nearkin._runtime.lazy import lazy

Label = int | str


class Groups:
    """Item i has the label `labels[codes[i]]`. The labels are distinct, and all integers or all text."""

    def __init__(self, labels: list[Label], codes: Ids) -> None:
        self.labels = labels
        self.codes = codes

    @classmethod
    def read(cls, given: object, count: int, name: str, items: str) -> Self:
        """From the argument `name`: one label for all, or one for each of `count` `items`."""
        if type(given) in (int, str):
            return cls([_as_label(given, name)], np.zeros(count, np.int64))
        # NumPy would make text of a list of numbers and text, and floats of large integers.
        values = np.array(given, object) if isinstance(given, list | tuple) else as_array(given)
        if values.shape not in ((), (count,)):
            raise ValueError(
                f"{name} needs one label, or one for each of the {count} {items}, got shape {values.shape}."
            )
        if values.dtype.kind in "mM":
            raise ValueError(f"{name} must hold integers or text, but its dtype is {values.dtype}.")
        try:
            codes, found = number_objects(values.ravel().tolist())
        except TypeError as error:
            raise ValueError(f"{name} must hold integers or text: {error}.") from error
        plain = set(map(type, found)) in ({int}, {str})
        labels = found if plain else [_as_label(label, name) for label in found]
        if not plain:  # cells of a tensor, or of two types, may now be equal
            merged, labels = number_objects(labels)
            codes = merged[codes]
            if len(set(map(type, labels))) > 1:
                raise ValueError(f"{name} mixes integers and text. Use one type.")
        return cls(labels, np.broadcast_to(codes, count).astype(np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Groups"]) -> Self:
        """The items of all the parts in turn."""
        merged, labels = number_objects([label for part in parts for label in part.labels])
        by_part = np.split(
            merged.astype(np.int64), np.cumsum([len(part.labels) for part in parts[:-1]], dtype=int)
        )
        return cls(
            labels, np.concatenate([new[part.codes] for new, part in zip(by_part, parts, strict=True)])
        )

    def take(self, which: Ids | slice) -> "Groups":
        """Some of the items, with only the labels that they have."""
        used, codes = np.unique(self.codes[which], return_inverse=True)
        return Groups([self.labels[code] for code in used.tolist()], codes)

    def check_like(self, stored: "Groups", name: str) -> None:
        if self.labels and type(self.labels[0]) is not type(stored.labels[0]):
            raise ValueError(
                f"{name} has labels such as {self.labels[0]!r}, and the index such as {stored.labels[0]!r}, "
                "which could never match. Use one type."
            )

    @lazy
    def _code_by_label(self) -> dict[Label, int]:
        return {label: code for code, label in enumerate(self.labels)}

    def code_of(self, label: Label) -> int:
        """-1 for a label that no item has."""
        return self._code_by_label.get(label, -1)

    def codes_of(self, other: "Groups") -> Ids:
        """For each of the other's items, the code that its label has here."""
        return np.array([*map(self.code_of, other.labels)], np.int64)[other.codes]

    @lazy
    def by_code(self) -> tuple[Ids, Ids]:
        """The items in order of (code, item), and the edges between their codes."""
        sizes = np.bincount(self.codes, minlength=len(self.labels))
        return self.codes.argsort(kind="stable"), np.concatenate([[0], sizes.cumsum()])

    def members(self, code: int) -> Ids:
        """The items that have this code, ascending."""
        items, edges = self.by_code
        return items[:0] if code < 0 else items[edges[code] : edges[code + 1]]

    def prepare(self) -> None:
        self.members(self.code_of(self.labels[0]))


def _as_label(value: object, name: str) -> Label:
    if isinstance(value, str):
        return "".join(value)  # of type str itself, even for a member of an enum
    if not isinstance(value, Integral) and hasattr(value, "item") and not isinstance(value, np.datetime64):
        value = as_array(value).tolist()
    if isinstance(value, Integral) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError(f"{name} must hold integers or text, and no missing value, but it has {value!r}.")
