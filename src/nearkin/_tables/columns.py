"""What a column is, learnt from the training rows, and how its values become numbers."""

from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np

from nearkin._core.distinct import number_objects
from nearkin._input.numbers import check_distinguishable, may_be_rounded
from nearkin._input.parsing import as_number_or_flag, fullest, parse, parse_dates, parse_numbers, spelt
from nearkin._input.text import by_spelling, respelt_among
from nearkin._input.values import NUMERIC, ColumnValues, Kind
from nearkin._input.zones import local_seconds, zone_of
from nearkin._runtime.lazy import lazy

UNSEEN = -1
HOLDS = {"date": "dates", "duration": "durations", "vector": "vectors", **dict.fromkeys(NUMERIC, "numbers")}


@dataclass(frozen=True)
class Column:
    """What was learnt about one column."""

    kind: Kind
    codes: dict[Any, int] = field(default_factory=dict)  # of each level of a category
    source: Kind = "text"  # what a category was before the user listed it as one
    zoned: bool | None = None  # whether dates had a time zone, if that is known
    zone: str | None = None  # its name
    date_order: str | None = None  # what came first in dates such as 03/04/2024
    example: str | None = None  # of dates or durations that came as text

    @property
    def n_levels(self) -> int:
        """How many values a vote chooses from; 0 for a column that is averaged instead."""
        return 2 if self.kind == "boolean" else len(self.codes)

    def local_seconds(self, seconds: np.ndarray) -> np.ndarray:
        """Encoded dates as the clocks showed them in the time zone of the fit, for their hour or weekday."""
        return seconds if self.zone is None else local_seconds(seconds, self.zone)

    def as_at_fit(self, values: ColumnValues, name: str) -> ColumnValues:
        """The values as the kind that they were at fit, whatever a reader made of these few rows."""
        if self.kind in ("category", "ordered"):
            return self._respelt(values) if values.kind in ("text", *NUMERIC) else values
        if self.kind == "empty" or values.kind not in ("text", "category", "ordered"):
            return values
        values = values.by_content(name)
        if values.kind != "text":
            return values
        is_time = self.kind in ("date", "duration")
        parsed = parse_dates(values, name, self.date_order) if is_time else parse_numbers(values, name)
        if isinstance(parsed, str):
            raise ValueError(
                f"Column {name} held {HOLDS[self.kind]} at fit, but now holds text such as {parsed}. "
                "Convert it, with None or NaN for missing values."
            )
        return parsed

    def encode(self, values: ColumnValues, name: str) -> np.ndarray:
        """Numbers for values that `as_at_fit` or `learn` gave."""
        if values.kind == "vector":
            raise ValueError(f"Column {name} held single values at fit, but now holds vectors.")
        self._check_zone(values, name)
        if self.kind in ("category", "ordered") or (self.kind == "empty" and values.kind not in HOLDS):
            return self._encode_levels(values, name)
        if self.kind == "empty":
            return values.numbers()
        if values.kind == "text":
            raise ValueError(f"Column {name} held {HOLDS[self.kind]} at fit, but now holds several kinds.")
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

    def misspelt(self, unseen: list[Any]) -> tuple[Any, Any] | None:
        """A level and one of the `unseen` that differ only in their spelling."""
        return respelt_among(unseen, self._by_spelling) if unseen and self._has_text else None

    def extended(self, values: ColumnValues) -> "Column":
        """This column with codes for the levels that it has not seen."""
        return replace(self, codes=_numbered([*self.codes, *_sorted(self.unseen(values))]))

    def _respelt(self, values: ColumnValues) -> ColumnValues:
        """Labels such as 1, True and 3+ come as numbers or flags from a file with no 3+, and the reverse."""
        if self.source in ("date", "duration") or (values.kind == "text") == self._has_text:
            return values
        positions, levels = values.coded()
        known = self._by_number

        def respelt(level: Any) -> Any:
            number = as_number_or_flag(level)
            if number is None or not known:
                return level
            return known.get(number, spelt(number) if self._has_text else number)

        codes, distinct = number_objects([*map(respelt, levels)])
        return ColumnValues("text", np.append(codes, np.intp(-1))[positions], distinct)

    @lazy
    def _are_text(self) -> set[bool]:
        return {isinstance(level, str) for level in self.codes}

    @property
    def _has_text(self) -> bool:
        return True in self._are_text

    @lazy
    def _by_spelling(self) -> dict[str, Any]:
        return by_spelling(self.codes)

    @lazy
    def _by_number(self) -> dict[float, Any]:
        """The level that spells each number."""
        return {number: level for level in self.codes if (number := as_number_or_flag(level)) is not None}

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
        for level in unseen:
            if self._are_text == {not isinstance(level, str)}:
                raise ValueError(
                    f"Column {name} had levels such as {next(iter(self.codes))!r} at fit, but now holds "
                    f"{level!r}, which could never match one. Give it the same type as at fit."
                )


def learn(values: ColumnValues, name: str, categorical: bool) -> tuple[Column, ColumnValues]:
    """What a column is, and its values as that. `categorical` says that the user listed it."""
    if values.kind == "text" and not categorical:
        texts = values.levels or []
        values, date_order = parse(values, name)
        if values.kind in ("date", "duration"):
            column = _column_of(values, name, False)
            return replace(column, date_order=date_order, example=fullest(texts)), values
    return _column_of(values, name, categorical), values


def _column_of(values: ColumnValues, name: str, categorical: bool) -> Column:
    zoned = values.zoned if values.kind == "date" else None
    if values.kind == "vector":
        if categorical:
            raise ValueError(f"Column {name} holds vectors, so it cannot be listed in `categorical`.")
        return Column("number")
    if values.kind == "ordered" and not categorical:
        return Column("ordered", _numbered(values.levels or []))
    if categorical or values.kind in ("text", "category"):
        # Sorted codes make tied votes independent of row order and of the container.
        return Column("category", _numbered(_sorted(values.used())), values.kind, zoned)
    # Readers make a float column of one without values, whatever it will hold later.
    if values.is_empty():
        return Column("empty")
    if values.kind == "integer" and may_be_rounded(values.numbers()):
        exact = values.values if values.levels is None else np.array(values.levels, object)
        check_distinguishable(exact, name)
    zone = values.zone or zone_of(values.levels or []) if zoned else None
    return Column(values.kind, zoned=zoned, zone=zone)


def _sorted(levels: list[Any]) -> list[Any]:
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=repr)


def _numbered(levels: list[Any]) -> dict[Any, int]:
    return dict(zip(levels, range(len(levels)), strict=True))
