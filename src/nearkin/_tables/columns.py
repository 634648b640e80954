"""What a column is, learnt from the training rows, and how its values become numbers."""

from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np

from nearkin._input.numbers import check_distinguishable, may_be_rounded
from nearkin._input.text import refuse_misread
from nearkin._input.values import NUMERIC, ColumnValues, Kind

UNSEEN = -1
HOLDS = {"date": "dates", "duration": "durations", "vector": "vectors", **dict.fromkeys(NUMERIC, "numbers")}


@dataclass(frozen=True)
class Column:
    """What was learnt about one column."""

    kind: Kind
    codes: dict[Any, int] = field(default_factory=dict)  # of each level of a category
    source: Kind = "text"  # what a category was before the user listed it as one
    zoned: bool | None = None  # whether dates had a time zone, if that is known

    @property
    def n_levels(self) -> int:
        """How many values a vote chooses from; 0 for a column that is averaged instead."""
        return 2 if self.kind == "boolean" else len(self.codes)

    def encode(self, values: ColumnValues, name: str) -> np.ndarray:
        if values.kind == "vector":
            raise ValueError(f"Column {name} held single values at fit, but now holds vectors.")
        self._check_zone(values, name)
        if self.kind in ("category", "ordered") or (self.kind == "empty" and values.kind not in HOLDS):
            return self._encode_levels(values, name)
        if self.kind == "empty":
            return values.numbers()
        if values.kind in ("text", "category", "ordered"):
            values = self._without_levels(values, name)
        numbers = values.numbers()
        if values.kind != "empty" and HOLDS[values.kind] != HOLDS[self.kind] and not np.isnan(numbers).all():
            raise ValueError(
                f"Column {name} held {HOLDS[self.kind]} at fit, but now holds {HOLDS[values.kind]}. "
                "Convert it."
            )
        return numbers

    def decode(self, numbers: np.ndarray) -> np.ndarray:
        """The values that `numbers`, none of them NaN, stand for."""
        if self.kind in ("category", "ordered"):
            levels = np.fromiter(self.codes, object)[numbers.astype(np.intp)]
            as_numbers = self.source in ("boolean", "date", "duration")
            return Column(self.source).decode(levels.astype(np.float64)) if as_numbers else levels
        if self.kind == "date":
            # Seconds since 1970 carry rounding errors of about a microsecond.
            return np.rint(numbers * 1e3).astype(np.int64).view("M8[ms]")
        if self.kind == "duration":
            return np.rint(numbers * 1e6).astype(np.int64).view("m8[us]")
        return numbers.astype(bool) if self.kind == "boolean" else numbers

    def unseen(self, values: ColumnValues) -> list[Any]:
        """The levels in `values` that have no code."""
        return [level for level in values.used() if level not in self.codes]

    def extended(self, values: ColumnValues) -> "Column":
        """This column with codes for the levels that it has not seen."""
        return replace(self, codes=_numbered([*self.codes, *_sorted(self.unseen(values))]))

    def _without_levels(self, values: ColumnValues, name: str) -> ColumnValues:
        """Numbers or dates may come as categories, but not as text."""
        used = values.used()
        if text := [level for level in used if isinstance(level, str | bytes)]:
            raise ValueError(
                f"Column {name} held {HOLDS[self.kind]} at fit, but now holds text such as {text[0]!r}. "
                "Convert it, with None or NaN for missing values."
            )
        values = values.by_content(name)
        self._check_zone(values, name)
        if values.kind == "text":
            raise ValueError(f"Column {name} held {HOLDS[self.kind]} at fit, but now holds {used[0]!r}.")
        return values

    def _check_zone(self, values: ColumnValues, name: str) -> None:
        differs = values.kind == "date" and self.zoned not in (None, values.zoned)
        if differs and not np.isnan(values.numbers()).all():
            then, now = ("had a time zone", "none") if self.zoned else ("had no time zone", "one")
            raise ValueError(
                f"Column {name} {then} at fit, but now has {now}, so its times cannot be compared. "
                "Give a time zone to both or to neither, as pandas' tz_localize does."
            )

    def _encode_levels(self, values: ColumnValues, name: str) -> np.ndarray:
        positions, levels = values.coded()
        values = ColumnValues("category", positions, levels)
        codes = list(map(self.codes.get, levels, repeat(UNSEEN)))
        if UNSEEN in codes:
            self._check_unseen(self.unseen(values), name)
        return values.lookup(codes)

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


def learn(values: ColumnValues, name: str, categorical: bool) -> Column:
    """Decide what a column is. `categorical` says that the user listed it."""
    zoned = values.zoned if values.kind == "date" else None
    if values.kind == "vector":
        if categorical:
            raise ValueError(f"Column {name} holds vectors, so it cannot be listed in `categorical`.")
        return Column("number")
    if values.kind == "ordered" and not categorical:
        return Column("ordered", _numbered(values.levels or []))
    if values.kind in (*HOLDS, "empty") and not categorical:
        if values.kind == "integer" and may_be_rounded(values.numbers()):
            exact = values.values if values.levels is None else np.array(values.levels, object)
            check_distinguishable(exact, name)
        # Readers make a float column of one without values, whatever it will hold later.
        return Column("empty") if values.is_empty() else Column(values.kind, zoned=zoned)
    if values.kind == "text" and not categorical:
        refuse_misread(values.counts(), values.levels or [], name)
    # Sorted codes make tied votes independent of row order and of the container.
    return Column("category", _numbered(_sorted(values.used())), values.kind, zoned)


def _sorted(levels: list[Any]) -> list[Any]:
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=repr)


def _numbered(levels: list[Any]) -> dict[Any, int]:
    return dict(zip(levels, range(len(levels)), strict=True))
