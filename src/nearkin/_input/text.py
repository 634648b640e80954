"""Labels that are spelt in two ways, or that stand for a missing value."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from nearkin._warnings import Doubt, SpellingWarning

# These match text as `folded` gives it.
MARKS = re.compile(r"[?._\u2013\u2014-]*|[#<(]?(n[/.]?a\.?|nan|nat|null)[>)]?|\\n")
PLACEHOLDER = re.compile(rf"{MARKS.pattern}|missing|unknown")
# Among numbers or dates, these mean a missing value too. Among words they may be levels.
NO_VALUE = re.compile(rf"{PLACEHOLDER.pattern}|[\W_]*|none")


# One letter, or a unit with a small prefix, such as mW.
SYMBOL = re.compile(r"[^\W\d_]|[a-zµμ][A-Z][a-z]?")


def folded(level: Any) -> str:
    """A level without its case, extra spaces and Unicode form."""
    text = level.decode(errors="replace") if isinstance(level, bytes) else str(level)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _spellings(levels: list[Any]) -> list[str]:
    """Also without invisible spaces or a final full stop."""
    return [
        text.replace("\u200b", "").replace("\ufeff", "").removesuffix(".") for text in map(folded, levels)
    ]


def by_spelling(levels: Iterable[Any]) -> dict[str, Any]:
    """A level for each of their spellings."""
    levels = list(levels)
    return dict(zip(_spellings(levels), levels, strict=True))


def respelt(new: Iterable[Any], known: Iterable[Any] = ()) -> tuple[Any, Any] | None:
    """Two levels that differ only in their spelling, of which the second is new."""
    new, known = list(new), list(known)
    if {*map(type, new), *map(type, known)} <= {int, float, bool}:  # a number has one spelling
        return None
    return respelt_among(new, by_spelling(known))


def respelt_among(new: list[Any], known: dict[str, Any]) -> tuple[Any, Any] | None:
    """`respelt`, for levels that are known `by_spelling`.

    Two new symbols may differ in case, as the units S and s do. But m and f beside M and F are a habit.
    """
    seen: dict[str, Any] = {}
    letters = 0
    for spelling, level in zip(_spellings(new), new, strict=True):
        if (other := known.get(spelling, seen.setdefault(spelling, level))) != level:
            letters += len(spelling) == 1
            if known or letters > 1 or not _are_symbols(str(other), str(level)):
                return other, level
    return None


def _are_symbols(first: str, second: str) -> bool:
    return first.lower() == second.lower() and any(map(SYMBOL.fullmatch, (first, second)))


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


def spelling_doubt(subject: str, first: object, second: object) -> Doubt:
    return Doubt(
        SpellingWarning,
        f"{subject} has both {first!r} and {second!r}, which count as different.",
        "If they mean the same, spell them alike.",
    )
