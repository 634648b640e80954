"""What in a table may be meant, but seldom is. Estimators warn of these, and `diagnose` lists them."""

import re
from collections.abc import Iterator

import numpy as np

from nearkin._input.sentinels import SENTINELS, sentinels_in
from nearkin._input.text import placeholder_among, respelt, spelling_doubt
from nearkin._input.values import ColumnValues
from nearkin._tables.columns import UNSEEN, Column
from nearkin._warnings import (
    Doubt,
    IdentifierWarning,
    PlaceholderWarning,
    ScaleWarning,
    TotalRowWarning,
    UnseenLevelsWarning,
)

FEWEST_ROWS = 20  # in fewer, distinct values or a wide spread may be chance
SAMPLE_ROWS = 512  # numbers are judged on a sample, so that the checks cost the same at any size
SAMPLE_VALUES = 2**15
DISTINCT_SHARE = 0.95  # of the rows of an identifier; a few names may repeat
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|rowid|idx)$|^(index|key|row|row_?n\w*|level_0|__index_level_0__|unnamed: 0.*|)$)"
    r"|[a-z](Id|ID)$"
)
TIME_NAME = re.compile(
    r"(?i:(^|[\W_])(t|time|age|year|yr|quarter|month|week|day|date|hour|minute|second|period|step|epoch)s?"
    r")($|[\W_]|(?<=[a-z])[A-Z])"
)
WORDS_OF_FREE_TEXT = 4  # in the median level; names have fewer
FREE_TEXT_SHARE = 0.5  # of the rows are distinct, at least
TOTAL_RATIO = 3  # a total is at least this many times any other sampled value
TOTAL_TOLERANCE = 1e-3  # relative, since the terms may have been rounded for display
RULING_SHARE = 0.99  # of the variance
# A column with this much of the variance also rules if its deviation is this many times that of a third of
# the columns.
LEADING_SHARE = 0.2
RULING_RATIO = 100
FEWEST_UNSEEN = 5  # rows; a few new levels are to be expected
UNSEEN_SHARE = 0.25
FIRST_REAL_DATE, LAST_REAL_DATE = np.datetime64("0002"), np.datetime64("9999")
ROWS_PER_LEVEL = 10  # at fit; with fewer, many levels had yet to be seen


def sample_of(matrix: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, as float64, with a quiet NaN for each value that is not finite."""
    count = min(len(matrix), SAMPLE_ROWS, max(FEWEST_ROWS, SAMPLE_VALUES // matrix.shape[1]))
    return _finite(matrix[np.arange(count) * len(matrix) // count])


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.float64(np.nan))


def level_doubts(column: Column, name: str, n_rows: int) -> Iterator[Doubt]:
    """Of a column of categories at fit."""
    distinct = column.n_levels / n_rows if n_rows >= FEWEST_ROWS and column.kind == "category" else 0
    if distinct >= FREE_TEXT_SHARE and _is_free_text(list(column.codes)):
        yield Doubt(
            IdentifierWarning,
            f"Column {name} looks like free text, which is not learnt from: like identifiers, two texts only "
            "count as equal or different.",
            f"Drop it, or pass a column of vectors in its place: X[{name}] = list(vectors), with a row of "
            "`vectors` from a text embedding model for each text.",
        )
    elif distinct >= DISTINCT_SHARE:
        yield _identifier(name)
    elif pair := respelt(column.codes):
        yield spelling_doubt(f"Column {name}", *pair)


def _is_free_text(levels: list[object]) -> bool:
    sample = levels[:: len(levels) // SAMPLE_ROWS + 1]
    return bool(np.median([len(str(level).split()) for level in sample]) >= WORDS_OF_FREE_TEXT)


def placeholder_level(column: Column, name: str) -> Iterator[Doubt]:
    if (level := placeholder_among(column.codes)) is not None:
        yield _placeholder(name, level)


def unseen_doubts(
    column: Column, values: ColumnValues, codes: np.ndarray, name: str, n_rows: int
) -> Iterator[Doubt]:
    """Of a column of categories after a fit on `n_rows` rows. `codes` are its encoded `values`."""
    count = np.count_nonzero(codes == UNSEEN)
    if not count:
        return
    unseen = column.unseen(values)
    present = np.count_nonzero(~np.isnan(codes))
    many = count >= max(FEWEST_UNSEEN, UNSEEN_SHARE * present) or (count == present and len(unseen) > 1)
    if many and column.codes and n_rows >= ROWS_PER_LEVEL * column.n_levels:
        yield Doubt(
            UnseenLevelsWarning,
            f"In {count:,} of {present:,} rows, column {name} holds a level such as {unseen[0]!r} that it "
            f"did not hold at fit, where it had levels such as {next(iter(column.codes))!r}.",
            "A new level matches no training row: if the column was recoded, restore its levels.",
        )
    elif pair := column.misspelt(unseen):
        yield spelling_doubt(f"Column {name}", *pair)


def counting_columns(sample: np.ndarray) -> np.ndarray:
    """A mask of the columns whose sampled values are whole and all different."""
    counting = (sample == np.rint(sample)).all(axis=0)
    counting[counting] = np.diff(np.sort(sample[:, counting], axis=0), axis=0).all(axis=0)
    return counting


def row_numbers(values: np.ndarray, label: object, name: str, n_rows: int) -> Iterator[Doubt]:
    """Of one of the `counting_columns`. Prices and years may be all different too.

    An identifier is also named as one, or counts from near 0 to not far past the number of rows and
    is not named as a time.
    """
    named = isinstance(label, str) and IDENTIFIER_NAME.search(label)
    is_time = isinstance(label, str) and TIME_NAME.search(label)
    counts_rows = not is_time and 0 <= values.min() <= n_rows / 4 and values.max() <= 2 * n_rows
    if (named or counts_rows) and len(np.unique(values)) == len(values):
        yield _identifier(name)


def sentinel_columns(sample: np.ndarray) -> np.ndarray:
    """A mask of the columns in whose sample a value such as -999 is the least or the greatest."""
    ends = np.array([np.fmin.reduce(sample), np.fmax.reduce(sample)])
    return (np.abs(ends[..., None] - SENTINELS) < 0.01).any(axis=(0, 2))  # float32 holds -99.9 roughly


def sentinel(values: np.ndarray, name: str) -> Iterator[Doubt]:
    """Of one of the `sentinel_columns`."""
    return (_placeholder(name, value) for value in sentinels_in(values))


def endless_date(seconds: np.ndarray, name: str) -> Iterator[Doubt]:
    """Databases mark an open end by the first or last day of the calendar."""
    for end in np.fmin.reduce(seconds), np.fmax.reduce(seconds):
        if (
            not np.isnan(end)
            and not FIRST_REAL_DATE <= (date := np.datetime64(int(end), "s")) < LAST_REAL_DATE
        ):
            yield _placeholder(name, str(date.astype("M8[D]")))._replace(
                advice="If it means missing, replace it with NaT."
            )


def total_columns(matrix: np.ndarray, sample: np.ndarray) -> list[int]:
    """The columns whose last value is the sum of the others."""
    last = _finite(matrix[-1])
    large = np.flatnonzero(np.abs(last) / TOTAL_RATIO > np.fmax.reduce(np.abs(sample[:-1])).clip(1))
    totals = np.nansum(_finite(matrix[:-1, large]), axis=0)
    return large[np.isclose(totals, last[large], rtol=TOTAL_TOLERANCE)].tolist() if len(large) else []


def total_doubt(name: str) -> Doubt:
    return Doubt(
        TotalRowWarning,
        f"In column {name} the last row is the sum of the others, which distorts the column's scale.",
        "If it is a row of totals, drop it.",
    )


def ruling_column(sample: np.ndarray) -> tuple[int, float] | None:
    """The column whose units drown the others, and its share of the variance."""
    with np.errstate(all="ignore"):
        finite = np.isfinite(sample)
        counts = finite.sum(axis=0).clip(1)
        differences = np.where(finite, sample - sample.sum(axis=0, where=finite) / counts, 0)
        variances = np.square(differences).sum(axis=0) / counts
        shares = variances / variances.sum()
    varying = np.sort(shares[np.fmax.reduce(sample) > np.fmin.reduce(sample)])
    if len(varying) < 2:
        return None
    top, drowned = float(varying[-1]), varying[(len(varying) - 1) // 3]
    rules = top >= RULING_SHARE or (top >= LEADING_SHARE and top >= RULING_RATIO**2 * drowned)
    return (int(shares.argmax()), top) if rules else None


def units_doubt(name: str, share: float) -> Doubt:
    return Doubt(
        ScaleWarning,
        f"Column {name} has {share:.1%} of the table's variance, and columns in smaller units hardly count.",
        'Set scale="standard", or scale=None if the columns share a unit.',
    )


def _identifier(name: str) -> Doubt:
    return Doubt(
        IdentifierWarning,
        f"Column {name} looks like an identifier or a row number: its values hardly ever repeat.",
        "Drop it, unless it says which rows are alike.",
    )


def _placeholder(name: str, value: object) -> Doubt:
    return Doubt(
        PlaceholderWarning,
        f"Column {name} holds {value!r}, which looks like a placeholder but counts as a real value.",
        f"If it means missing, replace it with NaN, or give KNNImputer missing_values={value!r}.",
    )
