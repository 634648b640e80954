"""What a column is, learnt from the training rows, and how its values become numbers."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearkin._tables.cells import NUMERIC, Cells, Kind
from nearkin._tables.text import check_spelling, check_text, is_identifier

UNSEEN = -1.0
HOLDS = {"date": "dates", "duration": "durations", **dict.fromkeys(NUMERIC, "numbers")}


@dataclass(frozen=True)
class Column:
    """What was learnt about one column."""

    kind: Kind
    codes: dict[Any, int] = field(default_factory=dict)  # of each level of a category
    source: Kind = "text"  # what a category was before the user listed it as one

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
            levels = np.array(list(self.codes), dtype=object)[numbers.astype(np.intp)]
            as_numbers = self.source in ("boolean", "date", "duration")
            return Column(self.source).decode(levels.astype(np.float64)) if as_numbers else levels
        if self.kind == "date":
            # Seconds since 1970 carry rounding errors of about a microsecond.
            return np.rint(numbers * 1e3).astype(np.int64).view("M8[ms]")
        if self.kind == "duration":
            return np.rint(numbers * 1e6).astype(np.int64).view("m8[us]")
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
        # Readers make a float column of one without values, whatever it will hold later.
        return Column("empty" if np.isnan(cells.numbers()).all() else cells.kind)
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
    return Column("category", _numbered(_sorted(levels)), cells.kind)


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
