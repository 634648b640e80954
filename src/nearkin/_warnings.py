"""Warnings about input that may be meant but seldom is. Each kind has a class to filter it by."""

import inspect
import warnings
from typing import NamedTuple

from nearkin._runtime.public import public

# Packages whose frames stand between the user's line and a warning: pipelines, searches, decorators.
WRAPPERS = frozenset({"nearkin", "sklearn", "imblearn", "joblib", "contextlib", "functools"})


@public("nearkin")
class NearkinWarning(UserWarning):
    """The base of nearkin's own warnings."""


@public("nearkin")
class IdentifierWarning(NearkinWarning):
    """A column looks like an identifier, a row number or free text, and so says nothing about nearness."""


@public("nearkin")
class SpellingWarning(NearkinWarning):
    """Two levels or two labels differ only in case, spaces, a final full stop or Unicode form."""


@public("nearkin")
class UnseenLevelsWarning(NearkinWarning):
    """A column holds mostly levels that it did not hold at fit, as if it had been recoded."""


@public("nearkin")
class PlaceholderWarning(NearkinWarning):
    """A value such as "?" or -999 seems to stand for a missing value, but counts as a real one."""


@public("nearkin")
class TotalRowWarning(NearkinWarning):
    """The last row holds the totals of the others, as in a spreadsheet, but counts as one of them."""


@public("nearkin")
class ScaleWarning(NearkinWarning):
    """One column's units are so large that it alone decides which rows are near."""


@public("nearkin")
class RepeatedRowsWarning(NearkinWarning):
    """Rows are repeated, which flatters scores or distorts densities."""


@public("nearkin")
class MissingValuesWarning(NearkinWarning):
    """So many values are missing that they change the neighbours, the metric or the columns."""


@public("nearkin")
class NoNeighborsWarning(NearkinWarning):
    """Some queries have no neighbour to predict from."""


@public("nearkin")
class FewRowsWarning(NearkinWarning):
    """There are fewer rows than `n_neighbors` asks for, so a smaller number is used."""


@public("nearkin")
class CalibrationWarning(NearkinWarning):
    """An interval or an approximate search cannot be calibrated to what was asked for."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning at the nearest line outside `WRAPPERS`. Call it on the caller's thread."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in WRAPPERS:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


class Doubt(NamedTuple):
    """The class of warning, what was seen, and the way out."""

    category: type[NearkinWarning]
    problem: str
    advice: str

    def warn(self) -> None:
        warn(f"{self.problem} {self.advice}", self.category)
