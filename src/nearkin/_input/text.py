"""Notice text that was not meant as categories, which only count as equal or different."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearkin._warnings import Doubt, SpellingWarning

# These match text as `folded` gives it. Spelt out, so that they do not depend on the locale.
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?)\.?"
)
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_YEAR = r"(1[6-9]|2[01])\d\d"
_TIME = r"(\d+:[0-5]\d(:[0-5]\d([.,]\d+)?)?( ?[ap]\.?m\.?)?|\d\d? ?[ap]m)( ?(z|[a-z]{3,4}|[-+]\d\d:?\d\d))*"
_DATE = "|".join(
    [
        r"\d{4}(-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?",  # 2024-03-01
        r"\d\d?(-\d\d?-|/\d\d?/)(\d\d){1,2}|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d",  # 3/1/24, 01.03.2024
        rf"{_YEAR}[-/m](0?[1-9]|1[0-2])|(0?[1-9]|1[0-2])[-/]{_YEAR}",  # 2024-03, 03/2024
        rf"{_YEAR}[- ]?(q[1-4]|w\d\d)|q[1-4][- /]?{_YEAR}",  # 2024Q1, 2024-W09
        rf"({_DAY}|{_YEAR})[- /]?{_MONTH}([-, /]*\d{{1,4}})?",  # 01-Mar-2024, 2024 Mar 1
        rf"{_MONTH}[- /]?({_DAY}([-, /]+(\d\d){{1,2}})?|{_YEAR})",  # Mar 1, 2024; Mar-24
        r"\d{4} ?[年년] ?\d\d? ?[月월]( ?\d\d? ?[日일])?",
        r"(0[1-9]|1[0-2])/[0-3]\d|[0-3]\d/(0[1-9]|1[0-2])|0[1-9]-[0-3]\d",  # 03/01; 10-19 is an age group
        r"\d{8}t\d{4,6}z?",  # 20240301T0930
    ]
)
DATE = re.compile(rf"({_WEEKDAY})?({_DATE})((t|,? +(at )?|[:_]){_TIME}( {_YEAR})?)?|(\d+ days?,? )?{_TIME}")
_CURRENCY = r"[$€£¥₹₩₽]|(us|[acr])\$|usd|eur|gbp|jpy|chf|cad|aud|cny|inr|brl|sek|nok|dkk|pln|rs\.|kr\.?"
NUMBER = re.compile(
    rf"([-+\u2212(<>~ ]|{_CURRENCY})*[.,]?\d[\d.,'\u2019 ]*+(e[-+]?\d+)?([-%) ]|{_CURRENCY})*"
)
MEASUREMENT = re.compile(r"[-+]?(\d[\d.,]*)( ?(?:[^\W\d]|°)[\w/²³]*)")
MARKS = re.compile(r"[?._\u2013\u2014-]*|[#<(]?(n[/.]?a\.?|nan|nat|null)[>)]?|\\n")
PLACEHOLDER = re.compile(rf"{MARKS.pattern}|missing|unknown")
# Among numbers or dates, these mean a missing value too. Among words they may be levels.
NO_VALUE = re.compile(rf"{PLACEHOLDER.pattern}|[\W_]*|none")


def folded(level: Any) -> str:
    """A level without its case, extra spaces and Unicode form."""
    text = level.decode(errors="replace") if isinstance(level, bytes) else str(level)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _spellings(levels: list[Any]) -> list[str]:
    """Also without invisible spaces or a final full stop."""
    return [
        text.replace("\u200b", "").replace("\ufeff", "").removesuffix(".") for text in map(folded, levels)
    ]


def respelt(new: Iterable[Any], known: Iterable[Any] = ()) -> tuple[Any, Any] | None:
    """Two levels that differ only in their spelling, of which the second is new."""
    new, known = list(new), list(known)
    if {*map(type, new), *map(type, known)} <= {int, float, bool}:  # a number has one spelling
        return None
    spellings = dict(zip(_spellings(known), known, strict=True))
    for spelling, level in zip(_spellings(new), new, strict=True):
        if (other := spellings.setdefault(spelling, level)) != level:
            return other, level
    return None


def placeholder_among(levels: Iterable[Any], pattern: re.Pattern[str] = PLACEHOLDER) -> str | None:
    """A level that seems to stand for a missing value. Beside a plus, a minus is a sign."""
    texts = {folded(level): level for level in levels if isinstance(level, str)}
    signs = "+" in texts
    found = (text for text in texts if pattern.fullmatch(text) and not (signs and text.startswith("-")))
    return next((texts[text] for text in found), None)


def refuse_unsplit(label: Any, levels: list[Any]) -> None:
    """Refuse a table's only column if its name and most of its text hold what should have split them."""
    for separator in ";\t|,":
        if separator in str(label) and 2 * sum(separator in str(level) for level in levels) > len(levels):
            raise ValueError(
                f"X has one column, {label!r}, with {separator!r} in its name and values. Read the file with "
                f"sep={separator!r}, or list the column in `categorical` if its values are labels."
            )


def refuse_misread(counts: np.ndarray, levels: list[Any], name: str) -> None:
    """Refuse numbers, dates and measurements that were read as text. `counts` has each level's rows."""
    most_words = max(2, len(levels) // 10)  # kinds of word, such as "TBD", that such a column may also hold
    numbers, dates, words = [], [], []
    for code, text in enumerate(map(folded, levels)):
        if DATE.fullmatch(text):
            dates.append(code)
        elif NUMBER.fullmatch(text):
            numbers.append(code)
        elif not NO_VALUE.fullmatch(text):
            words.append(code)
            if len(words) > most_words:
                break
    else:
        if len(dates) > 1 and counts[dates].sum() > counts[numbers + words].sum():
            raise _misread(name, "dates", levels[dates[0]], "with pandas.to_datetime and its `format`")
        if counts[numbers].sum() > counts[dates + words].sum():
            raise _misread(
                name,
                "numbers",
                _least_plain(levels),
                "to numbers, with NaN for missing values (see the `na_values`, `decimal` and `thousands` "
                "options of pandas.read_csv)",
            )
    if words and not numbers and _are_measurements(map(folded, levels)):
        raise _misread(name, "measurements", levels[words[0]], "to numbers")


def _misread(name: str, what: str, example: Any, how: str) -> ValueError:
    return ValueError(
        f"Column {name} looks like {what} read as text, such as {example!r}. Convert it {how}, or list it "
        "in `categorical` if its values are labels."
    )


def _least_plain(levels: list[Any]) -> Any:
    """The level most likely to be why a reader gave up on numbers."""
    texts = [level for level in levels if isinstance(level, str | bytes)] or levels
    return next((text for text in texts if not re.fullmatch(r"-?[0-9]+\.?[0-9]*", str(text))), texts[0])


def _are_measurements(texts: Iterable[str]) -> bool:
    """Numbers with one unit. A few whole ones, such as "2WD" and "4WD", pass as labels."""
    numbers, units = [], set()
    for text in texts:
        if match := MEASUREMENT.fullmatch(text):
            numbers.append(match[1])
            units.add(match[2])
        elif not NO_VALUE.fullmatch(text):
            return False
    if len(numbers) < 2 or len({unit.strip() for unit in units}) > 1:
        return False
    enough = 3 if max(units).startswith(" ") else 6
    return len(numbers) >= enough or not all(number.isdigit() for number in numbers)


def spelling_doubt(subject: str, first: object, second: object) -> Doubt:
    return Doubt(
        SpellingWarning,
        f"{subject} has both {first!r} and {second!r}, which count as different.",
        "If they mean the same, spell them alike.",
    )
