"""Subjects that a table repeats without naming them, as a one-to-many join does.

A subject's rows share their outcome and many columns, and differ in the rest. One of them in another fold
would give a held-out row's outcome away. The sign of a subject is redundancy: rows that agree in a few
columns also agree in others, which would by themselves tell the subjects apart.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from nearkin._holdout.repeats import FLATTERING_COPIES, REPEATS_OVER_CHANCE, number_cases
from nearkin._holdout.splits import Matrix
from nearkin._input.distinct import number_copies
from nearkin._votes.outcomes import Outcomes
from nearkin._warnings import Doubt, RepeatedRowsWarning

# A sample of this many times the root of the rows holds about 70 pairs, if each subject has two rows.
SAMPLE_FACTOR = 12
FEWEST_PAIRS = 12
# Fewer groups than this are kinds of row, which new rows will be of too.
FEWEST_SUBJECTS = 100
# The search is over this many columns, those in which rows coincide least, and splits the rows by so many.
MOST_COLUMNS = 24
MOST_SPLITS = 8
# A column is shared if pairs agree in it this often, of the times that chance would not have them (kappa).
AGREEMENT = 0.9
NAMED_COLUMNS = 3


class Subjects(NamedTuple):
    """A number for each row, in an order that follows from the content, and the columns that rows share."""

    numbers: np.ndarray
    columns: np.ndarray

    def doubt(self, name: Callable[[int], str], kept_together: bool) -> Doubt:
        """`name` says what to call a column."""
        return Doubt(
            RepeatedRowsWarning,
            f"The rows come in {self.numbers.max() + 1:,} groups that share their outcome and columns "
            f"such as {', '.join(map(name, self.columns[:NAMED_COLUMNS].tolist()))}, as after a join.",
            "Each group was kept in one fold. Pass `groups` or a splitter to say which rows belong together."
            if kept_together
            else "A held-out row finds its own group, which flatters scores. Cross-validate by group.",
        )


def find_subjects(
    matrix: Matrix, outcomes: Outcomes, keys: np.ndarray, category_columns: Collection[int]
) -> Subjects | None:
    """`keys` are the `row_fingerprints`. Rows of weight 0 are no evidence."""
    if not isinstance(matrix, np.ndarray) or len(matrix) <= FEWEST_SUBJECTS:
        return None
    known, counted = outcomes.numbers, outcomes.weights.allow
    rows = (
        _distinct_sample(keys)
        if counted is None
        else np.flatnonzero(counted)[_distinct_sample(keys[counted])]
    )
    for splitting, following in _candidates(matrix[rows], number_copies(known[rows])[0]):
        columns = np.sort(np.append(splitting, following))
        shared = matrix[:, columns]
        cases = number_cases(shared, known, np.flatnonzero(np.isin(columns, list(category_columns))).tolist())
        if cases is None:
            continue
        numbers = _in_order_of(keys, cases)
        count = numbers.max() + 1
        repeats = len(keys) - count
        # Neither the outcome nor the columns that follow may part many rows that the others leave together.
        parted = count - min(_distinct(shared), _distinct(np.column_stack([matrix[:, splitting], known])))
        flattering = count >= FEWEST_SUBJECTS and 2 * repeats >= FLATTERING_COPIES * len(keys)
        if flattering and parted <= (1 - AGREEMENT) * min(count, repeats):
            return Subjects(numbers, columns)
    return None


def _distinct_sample(keys: np.ndarray) -> np.ndarray:
    size = min(len(keys) - 1, int(SAMPLE_FACTOR * np.sqrt(len(keys))))
    rows = np.flatnonzero(keys <= np.partition(keys, size)[size])
    return rows[np.unique(keys[rows], return_index=True)[1]]


def _candidates(sample: np.ndarray, outcomes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Columns that split the rows of one outcome into subjects, and those that then follow.

    The next to split by is always the one in which the pairs that are left agree most beyond chance.
    """
    values = np.ascontiguousarray(sample.T, np.float64)
    values = np.where(np.isnan(values), np.inf, values)
    all_pairs = len(sample) * (len(sample) - 1) / 2
    chances = _pairs(values) / max(all_pairs, 1)
    columns = np.flatnonzero((chances * all_pairs >= FEWEST_PAIRS) & (chances < 1))
    columns = columns[chances[columns].argsort(kind="stable")[:MOST_COLUMNS]]
    codes = np.array([np.unique(each, return_inverse=True)[1] for each in values[columns]])
    chances, parts, unused = chances[columns], outcomes.astype(np.int64), np.ones(len(columns), bool)
    for _ in range(min(MOST_SPLITS + 1, len(columns))):
        paired = np.bincount(parts)[parts] > 1
        if (pairs := _pairs(parts[None])[0]) < FEWEST_PAIRS:
            return
        parts, codes = parts[paired], codes[:, paired]
        split = parts * len(sample) + codes
        agreement = _pairs(split) / pairs
        following = unused & (agreement - chances >= AGREEMENT * (1 - chances))
        if following.any() and chances[following].prod() * all_pairs <= REPEATS_OVER_CHANCE * pairs:
            yield columns[~unused], columns[following]
        lifts = np.where(unused & ~following, agreement / chances, -1)
        if lifts[best := lifts.argmax()] < 0:
            return
        parts, unused[best] = np.unique(split[best], return_inverse=True)[1], False


def _pairs(values: np.ndarray) -> np.ndarray:
    """For each row of `values`, how many pairs of its values are equal."""
    ordered, places = np.sort(values), np.arange(1, values.shape[1])
    starts = np.maximum.accumulate((ordered[:, 1:] != ordered[:, :-1]) * places, axis=1)
    return (places - starts).sum(axis=1)


def _distinct(matrix: np.ndarray) -> int:
    return len(number_copies(matrix)[1])


def _in_order_of(keys: np.ndarray, cases: np.ndarray) -> np.ndarray:
    least = np.full(cases.max() + 1, keys.max())
    np.minimum.at(least, cases, keys)
    return np.unique(least[cases], return_inverse=True)[1]
