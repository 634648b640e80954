"""Whether identical rows are copies of one case, as after a join, or different cases that look alike.

A copy in another fold would give a held-out row's outcome away. A lookalike is a fair neighbour, since new
rows will have lookalikes too.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from nearkin._holdout.splits import Matrix, Split
from nearkin._input.distinct import number_copies
from nearkin._votes.outcomes import Outcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._warnings import RepeatedRowsWarning, warn

# Copies agree in their outcome with this many times the odds of two random rows, or more,
AGREEMENT_ODDS = 10
# and are this many times as many as columns shuffled one by one would make.
REPEATS_OVER_CHANCE = 2
# A case with this share of the rows, and this many times the mean case's, is a common value, such as all
# zeros.
COMMON_SHARE = 0.02
COMMON_RATIO = 30
# A column with no more values than this is a setting or a count, and no measurement.
FEW_VALUES = 32
# Copies flatter a score once about this share of the rows have one.
FLATTERING_COPIES = 0.1


def number_cases(
    matrix: Matrix, known: np.ndarray | None = None, category_columns: Collection[int] = ()
) -> np.ndarray | None:
    """A number for each row that only its copies share, or None if no row is a copy.

    `known` holds the rows' outcomes as numbers, in shape (rows, outputs).
    """
    n_rows = matrix.shape[0]
    patterns, first_of_pattern = number_copies(matrix)
    if len(first_of_pattern) in (1, n_rows):
        return None
    outcomes = np.zeros(n_rows, np.int32) if known is None else number_copies(known)[0]
    cases, first_of_case = number_copies(np.column_stack([patterns, outcomes]))
    sizes = np.bincount(cases)
    if len(sizes) == n_rows or _disagree(patterns, patterns[first_of_case], sizes, outcomes):
        return None
    # Measurements that the columns do not fix cannot repeat by chance.
    measured = len(sizes) > len(first_of_pattern) and _tells_apart(outcomes.max() + 1, len(sizes))
    if not measured and _would_repeat(matrix, category_columns, sizes):
        return None
    common = sizes > max(COMMON_SHARE * n_rows, COMMON_RATIO * sizes.mean())
    return np.where(common[cases], len(sizes) + np.arange(n_rows), cases)


def _disagree(
    patterns: np.ndarray, pattern_of_case: np.ndarray, sizes: np.ndarray, outcomes: np.ndarray
) -> bool:
    """Whether rows with the same features differ in outcome too often for copies, given how rare each is."""
    counts = np.bincount(patterns)
    pairs = counts * (counts - 1.0)
    agreement = np.mean(np.bincount(pattern_of_case, sizes * (sizes - 1.0))[pairs > 0] / pairs[pairs > 0])
    by_chance = _coincidence(np.bincount(outcomes))
    return bool(agreement * (1 - by_chance) < AGREEMENT_ODDS * by_chance * (1 - agreement))


def _would_repeat(matrix: Matrix, category_columns: Collection[int], sizes: np.ndarray) -> bool:
    """Whether the columns have so few values that cases of these `sizes` would come about by chance."""
    least, chance = (_coincidence(sizes) - 1 / sizes.sum()) / REPEATS_OVER_CHANCE, 1.0
    for column, counts in enumerate(_value_counts(matrix)):
        chance *= _coincidence(counts)
        if chance < least or (column not in category_columns and _tells_apart(len(counts), len(sizes))):
            return False
    return True


def _tells_apart(n_values: int, n_cases: int) -> bool:
    """Whether most cases have a value of their own, as a measurement gives them."""
    return n_values > max(FEW_VALUES, n_cases / 2)


def _coincidence(counts: np.ndarray) -> float:
    """The chance that two draws have the same value."""
    return float(np.square(counts / counts.sum()).sum())


def _value_counts(matrix: Matrix) -> Iterator[np.ndarray]:
    """How often each value of a column stands. Sparse columns that are not in use are left out."""
    if isinstance(matrix, np.ndarray):
        yield from (np.unique(column, return_counts=True)[1] for column in matrix.T)
        return
    cells = matrix.tocoo()
    order = cells.col.argsort()
    for values in np.split(cells.data[order], np.flatnonzero(np.diff(cells.col[order])) + 1):
        counts = np.unique(values[values != 0], return_counts=True)[1]
        yield np.append(counts, matrix.shape[0] - counts.sum())


def merge_copies(
    outcomes: Outcomes, rows: np.ndarray, cases: np.ndarray, splits: Collection[Split] = ()
) -> Outcomes:
    """Give the first of a case's `rows` the weight of all those that none of `splits` sets apart from it."""
    sides = np.zeros((len(outcomes), len(splits)), np.int64)
    for number, (train, test) in enumerate(splits):
        sides[train, number] = 1
        sides[test, number] = 2
    together, firsts = number_copies(np.column_stack([cases, sides[rows]]))
    masses, merged = outcomes.weights.masses, np.zeros(len(outcomes))
    merged[rows[firsts]] = np.bincount(together, None if masses is None else masses[rows])
    return replace(outcomes, weights=RowWeights.of(merged))


def has_many_copies(
    matrix: Matrix, outcomes: Outcomes, keys: np.ndarray, category_columns: Collection[int]
) -> bool:
    """Whether there are enough to flatter a held-out score. `keys` are the `row_fingerprints`."""
    ordered = np.sort(keys)
    repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
    enough = 2 * repeats >= FLATTERING_COPIES * len(keys)
    return bool(enough) and number_cases(matrix, outcomes.numbers, category_columns) is not None


def warn_of_copies(keys: np.ndarray, splits: list[Split] | None, given: bool) -> None:
    """For rows that `has_many_copies`.

    Splits that the user has `given` need none if they keep copies together.
    """
    train, test = (None, slice(None)) if splits is None else splits[len(splits) // 2]
    _, copy_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
    share = np.mean(counts[copy_of] > 1)
    if train is None or np.isin(keys[test], keys[train]).mean() >= FLATTERING_COPIES / 2:
        effect = (
            "Held-out rows find their own copies, so the scores are flattered and k is too small. Drop the "
            "copies, or keep them together with a number of folds as `cv`, or with `groups`."
        )
    elif given:
        return
    else:
        effect = "Copies were kept in one fold, but each still votes. Drop them if they are not meant."
    warn(f"{share:.0%} of the rows have an exact copy, outcome included. {effect}", RepeatedRowsWarning)
