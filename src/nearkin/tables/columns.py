"""What a column is, learnt from the training rows, and how its values become numbers."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearkin.tables.cells import NUMERIC, Cells, Kind
from nearkin.tables.text import check_spelling, check_text, is_identifier

UNSEEN = -1.0
SECONDS = {"D": 86400, "s": 1, "us": 1e-6}
HOLDS = {"date": "dates", "duration": "durations", **dict.fromkeys(NUMERIC, "numbers")}


@dataclass(frozen=True)
class Column:
    """A kind, with each level's code for categories, and the coarsest unit that holds every time."""

    kind: Kind
    codes: dict[Any, int] = field(default_factory=dict)
    unit: str = "us"

    @property
    def n_levels(self) -> int:
        """How many values a vote chooses from; 0 for a column that is averaged instead."""
        return 2 if self.kind == "boolean" else len(self.codes)

    def encode(self, cells: Cells, name: str) -> np.ndarray:
        if self.kind in ("category", "ordered") or (self.kind == "empty" and cells.kind not in HOLDS):
            return self._encode_levels(cells, name)
        if self.kind == "empty":
            return cells.numbers()
        if cells.kind in ("text", "category", "ordered"):
            found = next((level for level in _used(cells) if isinstance(level, str | bytes)), None)
            if found is not None:
                raise ValueError(
                    f"Column {name} held {HOLDS[self.kind]} at fit, but now holds text such as {found!r}. "
                    "Convert it, with None or NaN for missing values."
                )
            cells = cells._replace(
                levels=[0 if isinstance(v, str | bytes) else v for v in cells.levels or []]
            )
            return cells.numbers()
        numbers = cells.numbers()
        if cells.kind != "empty" and HOLDS[cells.kind] != HOLDS[self.kind] and not np.isnan(numbers).all():
            raise ValueError(
                f"Column {name} held {HOLDS[self.kind]} at fit, but now holds {HOLDS[cells.kind]}. "
                "Convert it."
            )
        return numbers

    def decode(self, numbers: np.ndarray) -> np.ndarray:
        """The values that `numbers`, none of them NaN, stand for."""
        if self.kind in ("category", "ordered"):
            return np.array(list(self.codes), dtype=object)[numbers.astype(np.intp)]
        if self.kind in ("date", "duration"):
            ticks = np.rint(numbers / SECONDS[self.unit]).astype(np.int64)
            return ticks.view(f"{'M' if self.kind == 'date' else 'm'}8[{self.unit}]").astype(
                "M8[us]" if self.kind == "date" else "m8[us]"
            )
        return numbers.astype(bool) if self.kind == "boolean" else numbers

    def extended(self, cells: Cells) -> "Column":
        """This column with codes for the levels that it has not seen."""
        if self.kind != "category":
            return self
        new = [level for level in _used(cells) if level not in self.codes]
        return replace(self, codes=_numbered([*self.codes, *_sorted(new)]))

    def _encode_levels(self, cells: Cells, name: str) -> np.ndarray:
        cells = Cells(cells.kind, *cells.coded())
        levels = cells.levels or []
        codes = [self.codes.get(level, UNSEEN) for level in levels]
        if UNSEEN in codes:
            self._check_unseen([level for level in _used(cells) if level not in self.codes], name)
        return cells.lookup(codes)

    def _check_unseen(self, unseen: list[Any], name: str) -> None:
        if unseen and self.kind == "ordered":
            raise ValueError(
                f"Column {name} is ordered, and {unseen[0]!r} had no rank in it at fit. Add the level to "
                "the column's categories before fitting, or list the column in `categorical`."
            )
        was_text = {isinstance(level, str) for level in self.codes}
        for level in unseen:
            if was_text == {not isinstance(level, str)}:
                raise ValueError(
                    f"Column {name} had levels such as {next(iter(self.codes))!r} at fit, but now holds "
                    f"{level!r}, which could never match one. Give it the same type as at fit."
                )
        if unseen and was_text == {True}:
            check_spelling(unseen, self.codes, name)


def learn(cells: Cells, name: str, categorical: bool) -> Column:
    """Decide what a column is. `categorical` says that the user listed it."""
    if cells.kind == "ordered" and not categorical:
        return Column("ordered", _numbered(cells.levels or []))
    if cells.kind in (*HOLDS, "empty") and not categorical:
        return _learn_numbers(cells)
    levels = _used(cells)
    if cells.kind == "text" and not categorical:
        check_text(*cells.coded(), name)
    if is_identifier(len(levels), len(cells.values)):
        warnings.warn(
            f"Column {name} has a different value in every row, like an identifier, so it cannot tell "
            "near rows from far ones. Drop it.",
            stacklevel=5,
        )
    # Sorted codes make tied votes independent of row order and of the container.
    return Column("category", _numbered(_sorted(levels)))


def _learn_numbers(cells: Cells) -> Column:
    numbers = cells.numbers()
    # Readers make a float column of one without values, whatever it will hold later.
    if np.isnan(numbers[0]) and np.isnan(numbers).all():
        return Column("empty")
    if cells.kind in NUMERIC:
        return Column(cells.kind)
    return Column(
        cells.kind, unit=next((u for u in ("D", "s") if not (numbers % SECONDS[u] > 0).any()), "us")
    )


def _used(cells: Cells) -> list[Any]:
    codes, levels = cells.coded()
    return [levels[code] for code in np.flatnonzero(np.bincount(codes.astype(np.intp) + 1)[1:]).tolist()]


def _sorted(levels: list[Any]) -> list[Any]:
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=repr)


def _numbered(levels: list[Any]) -> dict[Any, int]:
    return {level: code for code, level in enumerate(levels)}
