"""Dates and times spelt as text.

Python reads ISO 8601. For any other spelling, dateutil says which number is which field. It is asked once for
each layout and not for each cell, because it is slow, and swaps the day and the month of a cell that does not
fit. Here such a cell rules that order out for the whole column.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple

from dateutil import parser

from nearkin._input.text import folded

Time = datetime | timedelta
# What a text means in each of the `ORDERS`, or None where it means nothing.
Meanings = tuple[Time | None, ...]
Layout = tuple[str, ...]  # the field of each token, or "" for a word such as "of"

ORDERS = ("month", "day", "year")  # what comes first in 03/04/05
UNREADABLE: Meanings = (None,) * len(ORDERS)
# Years of two digits from here up to 68 are as likely past as future. From 69 on, POSIX has them past.
FIRST_DOUBTFUL_YEAR, FIRST_PAST_YEAR = 40, 69

_DAY = timedelta(1)  # 24:00 is the end of one
_WORDS = parser.parserinfo()
_TOKEN = re.compile(r"([0-9]+|[^\W\d_]+)")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d.*)?|\d{8}T\d{4}.*")
# A day, a time of day, and whatever follows.
_TIMESTAMP = re.compile(r"([^:]+?)[ :_](\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?)(.*)", re.IGNORECASE)
# What dateutil does not know: periods, and clock readings that may pass 24 hours.
_PERIOD = re.compile(r"([12]\d{3})[-/ ]?([qmw])(\d\d?)|(q)(\d)[-/ ]?([12]\d{3})")
_DURATION = re.compile(r"(?:(-?\d{1,6}) days?,? \+?)?(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?)|(\.\d+))?")
# The fraction of a second and the zone, whose digits are no fields.
_TIME_END = re.compile(
    r"(:\d\d)(?:[.,](\d+))?( ?[ap]m)?(?: ?(utc|gmt|z)\b)?(?: ?([-+]\d\d:?\d\d)\b)?(?![:\d])"
)
_MARKS = str.maketrans("年月년월", "----", "日일")


class _Cell(NamedTuple):
    parts: list[str]  # tokens at the odd places, and what stands between them at the even ones
    microsecond: int
    offset: str

    @property
    def has_halves(self) -> bool:
        return "am" in self.parts or "pm" in self.parts


def reader() -> Callable[[object], Meanings | None]:
    """`meanings` for the cells of a column. Timestamps share days and times of day, which it reads once."""
    of_part = cache(meanings)

    def read(cell: object) -> Meanings | None:
        text = str(cell).strip()
        if _ISO.fullmatch(text):
            with suppress(ValueError):
                return (datetime.fromisoformat(text),) * len(ORDERS)
        parts = _TIMESTAMP.fullmatch(text)
        days = of_part(parts[1]) if parts else None
        if not (parts and days) or isinstance(days[0], timedelta):
            return meanings(text)
        clock = (of_part(parts[2]) or UNREADABLE)[0]
        if isinstance(clock, timedelta) and clock <= _DAY and not parts[3]:
            try:
                return tuple([day and day + clock for day in days])
            except OverflowError:
                return UNREADABLE
        # It is meant as a date even if the rest is unknown, or a zone such as IST, which three countries use.
        return meanings(f"{parts[1]} {parts[2]}{parts[3]}") or UNREADABLE

    return read


def meanings(text: str) -> Meanings | None:
    """None if the text is no date or time. `UNREADABLE` is one whose year, century or unit is in doubt."""
    text = folded(text)
    try:
        if match := _PERIOD.fullmatch(text):
            year, unit, number = match.group(1, 2, 3) if match[1] else match.group(6, 4, 5)
            return (_period_start(int(year), unit, int(number)),) * len(ORDERS)
        if match := _DURATION.fullmatch(text):
            days, hours, minutes, seconds = (float(each or 0) for each in match.group(1, 2, 3, 4))
            duration = timedelta(days, seconds, minutes=minutes, hours=hours)
            return UNREADABLE if match[5] else (duration,) * len(ORDERS)
    except ValueError:
        return None
    cell = _split(text)
    layouts = _layouts(cell)
    found = {layout: _fields(cell, layout) for layout in set(layouts)}
    if not any(found.values()):
        return None
    times = {layout: _time(fields, cell) for layout, fields in found.items()}
    return tuple(map(times.get, layouts))


def _period_start(year: int, unit: str, number: int) -> datetime:
    if unit == "w":
        return datetime.fromisocalendar(year, number, 1)
    return datetime(year, 3 * number - 2 if unit == "q" else number, 1)


def _split(text: str) -> _Cell:
    text = text.translate(_MARKS).replace("a.m.", "am").replace("p.m.", "pm").removesuffix("-")
    fraction = offset = ""
    if end := _TIME_END.search(text):
        fraction, offset = end[2] or "", end[5] or ("Z" if end[4] else "")
        text = text[: end.start()] + end[1] + (end[3] or "") + text[end.end() :]
    return _Cell(_TOKEN.split(text), int(fraction[:6].ljust(6, "0")), offset)


# A layout is found by parsing a probe: the text with values that are all different, and valid in any field.
_SMALL_NUMBERS = ("02", "03", "04", "05", "06", "07")
_YEAR, _MONTH = "2009", "dec"
_VALUES = {_YEAR: 9, _MONTH: 12} | {number: int(number) for number in _SMALL_NUMBERS}


def _layouts(cell: _Cell) -> tuple[Layout, ...]:
    """One for each of the `ORDERS`; or none."""
    probe, unused = list(cell.parts), list(_SMALL_NUMBERS)
    for place in range(1, len(probe), 2):
        token = probe[place]
        if token.isascii() and token.isdigit():
            if len(token) == 4 and "1000" <= token < "3000":
                probe[place] = _YEAR
            elif len(token) <= 2 and unused:
                probe[place] = unused.pop(0)
            else:
                return ()
        elif _WORDS.month(token):
            probe[place] = _MONTH
        elif _WORDS.weekday(token) is not None:
            probe[place] = " "
        elif not (token in ("am", "pm") or _WORDS.jump(token)):
            return ()
    return _probed(tuple(probe))


@lru_cache(maxsize=256)
def _probed(probe: tuple[str, ...]) -> tuple[Layout, ...]:
    tokens = probe[1::2]
    values = [token for token in tokens if token in _VALUES]
    if not values or len(set(values)) < len(values):
        return ()
    layouts = []
    for order in ORDERS:
        # A named month or a leading year leaves one order.
        order = "day" if _MONTH in values and values[0] != _YEAR else "year" if values[0] == _YEAR else order
        try:
            time = parser.parse(
                "".join(probe),
                default=datetime(2000, 1, 1),
                dayfirst=order == "day",
                yearfirst=order == "year",
            )
        except (ValueError, OverflowError):
            return ()
        field_of = {time.year % 100: "year", time.month: "month", time.day: "day"}
        field_of |= {time.hour % 12: "hour", time.minute: "minute", time.second: "second"}
        if not all(_VALUES[token] in field_of for token in values):
            return ()
        layouts.append(tuple(field_of[_VALUES[token]] if token in _VALUES else "" for token in tokens))
    return tuple(layouts)


def _fields(cell: _Cell, layout: Layout) -> dict[str, int] | None:
    """The cell's values in this layout, if they are those of a date or a time of day."""
    tokens = cell.parts[1::2]
    spelt = {field: token for field, token in zip(layout, tokens, strict=True) if field}
    if not _is_usual(spelt, layout, cell):
        return None
    fields = {field: _WORDS.month(token) or int(token) for field, token in spelt.items()}
    if cell.has_halves:
        if fields.get("hour", 0) > 12:
            return None
        fields["hour"] = fields.get("hour", 0) % 12 + 12 * ("pm" in tokens)
    if "year" in fields and fields["year"] < 100:
        fields["year"] += 2000 if fields["year"] < FIRST_PAST_YEAR else 1900
        if fields["year"] >= 2000 + FIRST_DOUBTFUL_YEAR:
            del fields["year"]
    try:
        _datetime(fields)
    except ValueError:
        return None
    return fields


def _is_usual(spelt: dict[str, str], layout: Layout, cell: _Cell) -> bool:
    """dateutil takes any few numbers for a date, such as the age group 10-19 or the version 1.2.10."""
    year, month, day = (spelt.get(field, "") for field in ("year", "month", "day"))
    if len(year) == 1 or len(spelt.get("minute", "00")) == 1:
        return False
    if "hour" in spelt and not (cell.has_halves or "minute" in spelt):
        return False
    if not month:
        return cell.has_halves and not (year or day or cell.offset)
    if month.isalpha():
        return bool(year or day)
    first = next(place for place, field in enumerate(layout) if field in ("year", "month", "day"))
    separator = cell.parts[2 * first + 2].strip()
    if not (year and day):
        return len(month) == 2 and (len(year) == 4 or (len(day) == 2 and separator == "/"))
    return len(year) == 4 or separator in ("/", "-") or (separator == "." and len(month + day) == 4)


def _datetime(fields: dict[str, int]) -> datetime:
    defaults = {"year": 2000, "month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0}  # a leap year
    year, month, day, hour, minute, second = (defaults | fields).values()
    return datetime(year, month, day, hour, minute, second)


def _time(fields: dict[str, int] | None, cell: _Cell) -> Time | None:
    if fields is None or ("month" in fields and "year" not in fields):
        return None
    time = _datetime(fields).replace(microsecond=cell.microsecond)
    if "month" not in fields:
        return time - _datetime({})
    try:
        return time.replace(tzinfo=datetime.strptime(cell.offset, "%z").tzinfo) if cell.offset else time
    except ValueError:
        return None


def spelt_like(example: str, order: int, time: Time) -> str:
    """A time in the layout of an example that was read in this order, or else as ISO 8601 has it."""
    meant = (reader()(example) or UNREADABLE)[order]
    if isinstance(time, timedelta):
        minutes, seconds = divmod(round(time.total_seconds()), 60)
        days, minutes = divmod(minutes, 24 * 60) if "day" in example or minutes < 0 else (None, minutes)
        clock = f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if example.count(":") > 1 else "")
        return clock if days is None else f"{days} days {clock}"
    if isinstance(meant, datetime) and meant.tzinfo:
        return time.replace(tzinfo=UTC).astimezone(meant.tzinfo).isoformat("T" if "T" in example else " ")
    cell = _split(folded(example))
    layouts, parts = _layouts(cell), _TOKEN.split(example)
    if ":" not in example:
        time = (time + timedelta(hours=12)).replace(hour=0, minute=0, second=0, microsecond=0)
    if not layouts or len(parts) != len(cell.parts):
        return time.isoformat(" ").removesuffix(" 00:00:00")
    for place, field in zip(range(1, len(parts), 2), layouts[order], strict=True):
        parts[place] = _token_like(parts[place], field, time, cell.has_halves)
    return "".join(parts)


def _token_like(token: str, field: str, time: datetime, has_halves: bool) -> str:
    if token.isdigit():
        value = getattr(time, field)
        value = (value - 1) % 12 + 1 if has_halves and field == "hour" else value
        return f"{value:04}"[-max(2, len(token)) :]
    if token.lower() in ("am", "pm"):
        return "PM" if time.hour >= 12 else "AM"
    if field or _WORDS.weekday(token) is not None:
        names = _WORDS.MONTHS[time.month - 1] if field else _WORDS.WEEKDAYS[time.weekday()]
        return names[0 if len(token) == 3 else -1]
    return "" if token.lower() in ("st", "nd", "rd", "th") else token
