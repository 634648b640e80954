"""Notice text that was not meant as categories, which only count as equal or different."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

ROWS_TO_TELL_AN_IDENTIFIER = 20
DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ t]\d\d?:.*)?")
NUMBER = re.compile(r"[-+\u2212($€£¥\s]*[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?[-%)$€£¥\s]*")
MEASUREMENT = re.compile(r"[-+]?(\d[\d.,]*)( ?(?:[^\W\d]|°)[\w/²³]*)")
PLACEHOLDER = re.compile(r"[\W_]*|#?n[/.]?a\.?|nan|null|none|missing|unknown")


def is_identifier(n_levels: int, n_rows: int) -> bool:
    return n_levels == n_rows >= ROWS_TO_TELL_AN_IDENTIFIER


def check_text(codes: np.ndarray, levels: list[Any], name: str) -> None:
    """Refuse numbers and dates that were read as text, and warn of levels that are spelt in two ways."""
    texts = [_folded(level) for level in levels]
    _refuse_numbers(np.bincount(codes + 1, minlength=len(levels) + 1)[1:], levels, texts, name)
    written = [text for text in texts if not PLACEHOLDER.fullmatch(text)]
    for what, is_kind in (("dates", _are_dates), ("measurements", _are_measurements)):
        if len(written) > 1 and is_kind(written):
            raise ValueError(
                f"Column {name} looks like {what} read as text, such as {levels[texts.index(written[0])]!r}. "
                "Convert it, or list it in `categorical` if its values are labels."
            )
    if len(set(texts)) < len(texts):
        check_spelling(levels, (), name)


def check_spelling(new: Iterable[Any], known: Iterable[Any], name: str) -> None:
    """Warn of a new level that differs from another only in case, outer spaces or Unicode form."""
    spellings = {_folded(level): level for level in known}
    for level in new:
        other = spellings.setdefault(_folded(level), level)
        if other != level:
            warnings.warn(
                f"Column {name} has both {other!r} and {level!r}, which count as different. "
                "If they are one level, spell them alike.",
                stacklevel=2,
            )
            return


def _folded(level: Any) -> str:
    return unicodedata.normalize("NFKC", str(level)).strip().casefold()


def _are_dates(texts: list[str]) -> bool:
    return all(map(DATE.fullmatch, texts))


def _are_measurements(texts: list[str]) -> bool:
    """Numbers with one unit. A few whole ones, such as "2WD" and "4WD", pass as labels."""
    parts = [match.groups() for match in map(MEASUREMENT.fullmatch, texts) if match]
    if len(parts) < len(texts) or len({unit.strip() for _, unit in parts}) > 1:
        return False
    enough = 3 if parts[0][1].startswith(" ") else 6
    return len(parts) >= enough or not all(number.isdigit() for number, _ in parts)


def _refuse_numbers(counts: np.ndarray, levels: list[Any], texts: list[str], name: str) -> None:
    """Numbers are what most rows hold, with few kinds of word among them."""
    numbers, words = [], []
    for code, text in enumerate(texts):
        if NUMBER.fullmatch(text) and not DATE.fullmatch(text):
            numbers.append(code)
        elif not PLACEHOLDER.fullmatch(text):
            words.append(code)
        if len(words) > max(2, len(levels) // 10):
            return
    if counts[numbers].sum() > counts[words].sum():
        strings = [level for level in levels if isinstance(level, str | bytes)] or levels
        example = next(
            (text for text in strings if not re.fullmatch(r"-?[0-9]+\.?[0-9]*", str(text))), strings[0]
        )
        raise ValueError(
            f"Column {name} looks like numbers read as text, such as {example!r}. Convert it to numbers, "
            "with NaN for missing values (see the `na_values`, `decimal` and `thousands` options of "
            "pandas.read_csv), or list it in `categorical` if its values are labels."
        )
