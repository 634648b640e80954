"""What a column is, learnt from the training rows, and how its values become numbers."""

import re
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearkin.tables.cells import NUMERIC, Cells, Kind

UNSEEN = -1.0
ROWS_TO_TELL_AN_IDENTIFIER = 20
NUMBER_AS_TEXT = re.compile(r"[-+\u2212($€£¥\s]*[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?[-%)$€£¥\s]*")
DATE_AS_TEXT = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ t]\d\d?:.*)?")
PLACEHOLDER = re.compile(r"[\W_]*|#?n[/.]?a\.?|nan|null|none|missing|unknown")
HOLDS = {"date": "dates", "duration": "durations", **dict.fromkeys(NUMERIC, "numbers")}


@dataclass(frozen=True)
class Column:
    """A kind and, for "category" and "ordered", each level's code."""

    kind: Kind
    codes: dict[Any, int] = field(default_factory=dict)

    def encode(self, cells: Cells, name: str) -> np.ndarray:
        if self.kind in ("category", "ordered"):
            return self._encode_levels(cells, name)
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
                f"Column {name} held {HOLDS[self.kind]} at fit, but now holds {HOLDS[cells.kind]}. Convert it."
            )
        return numbers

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


def learn(cells: Cells, name: str, categorical: bool) -> Column:
    """Decide what a column is. `categorical` says that the user listed it."""
    if cells.kind == "ordered" and not categorical:
        return Column("ordered", _numbered(cells.levels or []))
    if cells.kind == "empty" and not categorical:
        return Column("number")
    if cells.kind in HOLDS and not categorical:
        return Column(cells.kind)
    levels = _used(cells)
    if cells.kind == "text" and not categorical:
        _check_text(cells, name)
    if is_identifier(len(levels), len(cells.values)):
        warnings.warn(
            f"Column {name} has a different value in every row, like an identifier, so it cannot tell "
            "near rows from far ones. Drop it.",
            stacklevel=5,
        )
    # Sorted codes make tied votes independent of row order and of the container.
    return Column("category", _numbered(_sorted(levels)))


def is_identifier(n_levels: int, n_rows: int) -> bool:
    return n_levels == n_rows >= ROWS_TO_TELL_AN_IDENTIFIER


def _check_text(cells: Cells, name: str) -> None:
    """Refuse numbers that were read as text: as categories, 1.5 would be as far from 1.6 as from 900."""
    assert cells.levels is not None
    counts = np.bincount(cells.values + 1, minlength=len(cells.levels) + 1)[1:]
    numbers, words = [], []
    allowed_words = max(2, len(cells.levels) // 10)
    for code, level in enumerate(cells.levels):
        text = str(level).strip().lower()
        if DATE_AS_TEXT.fullmatch(text):
            words.append(code)
        elif NUMBER_AS_TEXT.fullmatch(text):
            numbers.append(code)
        elif not PLACEHOLDER.fullmatch(text):
            words.append(code)
        if len(words) > allowed_words:
            break
    if words and all(DATE_AS_TEXT.fullmatch(str(cells.levels[code]).strip().lower()) for code in words):
        warnings.warn(
            f"Column {name} holds dates as text, such as {cells.levels[words[0]]!r}, which only count as "
            "equal or different. Convert it to dates, or list it in `categorical`.",
            stacklevel=6,
        )
    elif len(words) <= allowed_words and counts[numbers].sum() > counts[words].sum():
        texts = [level for level in cells.levels if isinstance(level, str | bytes)] or cells.levels
        example = next((text for text in texts if not re.fullmatch(r"-?\d+\.?\d*", str(text))), texts[0])
        raise ValueError(
            f"Column {name} looks like numbers read as text, such as {example!r}. Convert it to numbers, with "
            "NaN for missing values (see the `na_values`, `decimal` and `thousands` options of "
            "pandas.read_csv), or list it in `categorical` if its values are labels."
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
