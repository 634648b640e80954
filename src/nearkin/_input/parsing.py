"""Text that stands for numbers, flags or dates, as a reader of CSV files leaves it.

It is read if it has one meaning, and refused if it has two or is mixed with other text. All other text is
labels, which only count as equal or different.
"""

import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nearkin._input import dates
from nearkin._input.dates import ORDERS, UNREADABLE, Meanings
from nearkin._input.errors import row_label
from nearkin._input.text import NO_VALUE, folded
from nearkin._input.values import ColumnValues, from_levels

T = TypeVar("T")

# So many distinct texts are labels whatever digits they hold, if they have so many rows each on average.
FEW_LABELS = 20
ROWS_PER_LABEL = 2

# Among numbers or dates these can only be missing values. A "?" or a "-" may be more.
_BLANKS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})
_FLAGS = {"true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,40}")
_FLOAT = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf)", re.IGNORECASE)
_CODE = re.compile(r"0[0-9]+")  # such as a postcode, whose leading zero would be lost
# These match text as `folded` gives it.
_GROUPED = re.compile(r"[-+]?(?=[.,]?\d)(\d{1,3}(,\d\d)*([.,'\u2019 ]\d{3})+|\d*)([.,]\d*)?(e[-+]?\d+)?")
_CURRENCY = r"[$€£¥₹₩₽]|(us|[acr])\$|usd|eur|gbp|jpy|chf|cad|aud|cny|inr|brl|sek|nok|dkk|pln|rs\.|kr\.?"
_DECORATED = re.compile(rf"([-+\u2212(<>~ ]|{_CURRENCY})*+{_GROUPED.pattern}([-%) ]|{_CURRENCY})*+")
_MEASUREMENT = re.compile(r"[-+]?(\d[\d.,]*)( ?(?:[^\W\d]|°)[\w/²³]*)")
_RATIO = re.compile(r"\d:\d\d")  # a dilution as likely as a time

_TO_NUMBERS = (
    "to numbers, with NaN for missing values (see the `na_values`, `decimal` and `thousands` options of "
    "pandas.read_csv)"
)
_TO_DATES = "with pandas.to_datetime and its `format`"


class Parsed(NamedTuple):
    values: ColumnValues
    date_order: str | None = None  # one of `ORDERS`, if the meaning of some date depended on it


def as_number(level: object) -> float | None:
    """The number that a level is or plainly spells; an int if it is whole."""
    if not isinstance(level, str):
        return level if isinstance(level, Real) else None  # type: ignore[return-value]
    text = level.strip().replace("\u2212", "-")
    return int(text) if _INTEGER.fullmatch(text) else float(text) if _FLOAT.fullmatch(text) else None


def as_number_or_flag(level: object) -> float | None:
    return _as_flag(level) if (number := as_number(level)) is None else number


def spelt(number: float) -> str:
    """The inverse of `as_number`, for a label that has become a float."""
    return str(number).removesuffix(".0")


def is_code(level: object) -> bool:
    return isinstance(level, str) and _CODE.fullmatch(level.strip()) is not None


def parse(values: ColumnValues, name: str) -> Parsed:
    """A column of text as what it stands for, when nothing else is known of it."""
    levels = values.levels or []
    if all(map(_is_blank, levels)):
        return Parsed(values)
    for read in as_number, _as_flag:
        if (found := _read_all(read, levels)) is not None:
            return Parsed(values if any(map(is_code, levels)) else from_levels(values.values, found, name))
    few = len(levels) <= min(FEW_LABELS, np.count_nonzero(values.values >= 0) / ROWS_PER_LABEL)
    if few and any(_RATIO.fullmatch(str(level)) for level in levels):
        return Parsed(values)
    cells = _read_all(dates.reader(), levels)
    if cells is not None and not (few and all(cell in (None, UNREADABLE) for cell in cells)):
        return _dated(values, cells, name, None)
    _refuse_misread(values, name, few)
    return Parsed(values)


def parse_numbers(values: ColumnValues, name: str) -> ColumnValues | str:
    """Levels that should be numbers or flags as such; or else the first that is neither."""
    found = _read_all(as_number_or_flag, values.levels or [])
    return (
        _first_unread(as_number_or_flag, values) if found is None else from_levels(values.values, found, name)
    )


def parse_dates(values: ColumnValues, name: str, order: str | None) -> ColumnValues | str:
    """Levels that should be dates or times as such, in this order if it is known; or else one that is not."""
    read = dates.reader()
    cells = _read_all(read, values.levels or [])
    return _first_unread(read, values) if cells is None else _dated(values, cells, name, order).values


def spelt_like(values: ColumnValues, new: np.ndarray) -> np.ndarray:
    """Numbers, flags or NumPy times as text, spelt as the column's own are."""
    levels = [level for level in values.levels or () if not (_is_blank(level) or NO_VALUE.fullmatch(level))]
    if new.dtype.kind in "mM":
        cells = [cell for cell in map(dates.reader(), levels) if cell]
        orders = _possible_orders(cells)
        if not cells or not orders or _first_ambiguous(cells, orders) is not None:
            levels, orders = ["2000-01-01" + " 00:00:00" * any(":" in level for level in levels)], [0]
        example = fullest(levels)
        # Python's dates end at the years 1 and 9999, where a day's rounding or a zone may pass the end.
        is_inner = new.dtype.kind == "m" or (new > np.datetime64("0002")) & (new < np.datetime64("9999"))
        texts = [
            dates.spelt_like(example, orders[0], time.item())
            if inner
            else str(time).removesuffix("T00:00:00.000")
            for time, inner in np.broadcast(new, is_inner)
        ]
    elif new.dtype.kind == "b":
        spelling = {_as_flag(level): level for level in levels}
        texts = [spelling.get(flag, str(flag)) for flag in new.tolist()]
    else:
        whole = levels and all(isinstance(as_number(level), int) for level in levels)
        texts = [str(round(number) if whole else number) for number in new.tolist()]
    return np.array(texts, object)


def fullest(levels: list[Any]) -> str:
    """Of dates as text, one with the most fields. The greatest most often shows their order too."""
    return max(map(str, levels), key=lambda level: (len(level), level))


def _is_blank(level: object) -> bool:
    return level is None or (isinstance(level, str) and level.strip().lower() in _BLANKS)


def _as_flag(level: object) -> bool | None:
    return _FLAGS.get(str(level).strip().lower())


def _read_all(read: Callable[[Any], T | None], levels: list[Any]) -> list[T | None] | None:
    """What each level stands for, with None for the blanks; or None as soon as one cannot be read."""
    found = []
    for level in levels:
        found.append(None if level is None else read(level))
        if found[-1] is None and not _is_blank(level):
            return None
    return found


def _first_unread(read: Callable[[Any], object], values: ColumnValues) -> str:
    return repr(next(each for each in values.levels or () if not _is_blank(each) and read(each) is None))


def _possible_orders(cells: Iterable[Meanings]) -> list[int]:
    return [order for order, times in enumerate(zip(*cells, strict=True)) if None not in times]


def _first_ambiguous(cells: list[Meanings], orders: list[int]) -> int | None:
    """A cell that has two meanings in these orders."""
    differing = (i for order in orders[1:] for i, cell in enumerate(cells) if cell[order] != cell[orders[0]])
    return next(differing, None)


def _dated(values: ColumnValues, found: list[Meanings | None], name: str, known: str | None) -> Parsed:
    """The column in the one order that reads all its cells."""
    cells = [cell for cell in found if cell]
    texts = [str(level) for level, cell in zip(values.levels or (), found, strict=True) if cell]
    orders = [order for order in _possible_orders(cells) if known in (None, ORDERS[order])] if cells else [0]

    def refusal(cell: int, reason: str) -> ValueError:
        return _misread(name, "dates", f"{texts[cell]!r}, {reason}", _TO_DATES)

    if not orders:
        if UNREADABLE in cells:
            raise refusal(cells.index(UNREADABLE), "whose year, century, unit or time zone is in doubt")
        lacking = [[cell[order] is None for cell in cells] for order in range(len(ORDERS))]
        order = ORDERS.index(known) if known else int(np.sum(lacking, axis=1).argmin())
        others = "as the dates at fit did" if known else "as most others do"
        raise refusal(lacking[order].index(True), f"which cannot have its {ORDERS[order]} first, {others}")
    if (cell := _first_ambiguous(cells, orders)) is not None:
        firsts = {cells[cell][order]: ORDERS[order] for order in reversed(orders)}.values()
        raise refusal(cell, f"which may have its {' or its '.join(sorted(firsts))} first")
    # 12:30 beside 1:02:30 may be minutes and seconds.
    pairs = zip(cells, texts, strict=True)
    forms = [isinstance(cell[orders[0]], timedelta) * max(1, text.count(":")) for cell, text in pairs]
    if len(set(forms)) > 1:
        raise refusal(forms.index(min(set(forms), key=forms.count)), "which has other fields than the rest")
    mattered = any(cell[0] != cell[1] or cell[0] != cell[2] for cell in cells)
    times = [cell and cell[orders[0]] for cell in found]
    return Parsed(from_levels(values.values, times, name), ORDERS[orders[0]] if mattered else None)


def _refuse_misread(values: ColumnValues, name: str, few: bool) -> None:
    """Refuse what is mostly numbers, dates or measurements. A `few` labels must be nothing else."""
    levels, counts = values.levels or [], values.counts()
    most_words = max(2, len(levels) // 10)  # kinds of word, such as "TBD", that such a column may also hold
    numbers, times, words, marks = [], [], [], []
    meanings = dates.reader()
    for code, level in enumerate(levels):
        text = folded(level)
        if _is_blank(level):
            continue
        # A row of totals, or a header that is repeated, is no label.
        is_footer = counts[code] == 1 and values.values[-1] == code and not re.search(r"\d", text)
        if NO_VALUE.fullmatch(text) or is_footer or repr(level) == name:
            marks.append(code)
        elif (cell := meanings(level)) and not (few and cell == UNREADABLE) and as_number(level) is None:
            times.append(code)
        elif (_GROUPED if few else _DECORATED).fullmatch(text):
            numbers.append(code)
        else:
            words.append(code)
            if few or len(words) > most_words:
                break
    else:
        if few and times and numbers:
            return
        if len(times) > 1 and counts[times].sum() > counts[numbers + words].sum():
            odd = [*words, *marks, *numbers][0]
            raise _misread(name, "dates", f"{levels[times[0]]!r}, but holds {_cell(values, odd)}", _TO_DATES)
        if counts[numbers].sum() > counts[times + words].sum():
            odd = min(code for code in numbers + times + words + marks if as_number(levels[code]) is None)
            raise _misread(name, "numbers", _cell(values, odd), _TO_NUMBERS)
    if words and not (few or numbers) and _are_measurements(map(folded, levels)):
        raise _misread(name, "measurements", _cell(values, words[0]), "to numbers")


def _cell(values: ColumnValues, code: int) -> str:
    return f"{(values.levels or [])[code]!r} in {row_label((values.values == code).argmax())}"


def _misread(name: str, what: str, example: str, how: str) -> ValueError:
    return ValueError(
        f"Column {name} looks like {what} read as text, such as {example}. Convert it {how}, or list it in "
        "`categorical` if its values are labels."
    )


def _are_measurements(texts: Iterable[str]) -> bool:
    """Numbers with one unit. A few whole ones, such as "2WD" and "4WD", pass as labels."""
    numbers, units = [], set()
    for text in texts:
        if match := _MEASUREMENT.fullmatch(text):
            numbers.append(match[1])
            units.add(match[2])
        elif not NO_VALUE.fullmatch(text):
            return False
    if len(numbers) < 2 or len({unit.strip() for unit in units}) > 1:
        return False
    enough = 3 if max(units).startswith(" ") else 6
    return len(numbers) >= enough or not all(number.isdigit() for number in numbers)
