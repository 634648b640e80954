"""From the parameter `cv` to splits of the rows."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils import check_random_state

from nearkin._holdout.fingerprints import fingerprints
from nearkin._runtime.threads import thread_count
from nearkin._votes.outcomes import LabelOutcomes, Outcomes
from nearkin._warnings import RepeatedRowsWarning, warn

Split = tuple[np.ndarray, np.ndarray]

DEFAULT_FOLDS = 5
# Copies flatter a score once about this share of the rows have one.
FLATTERING_COPIES = 0.1
# Copies are put down to chance if rows that differ in their outcome alone are this share as many,
CHANCE_DISAGREEMENT = 0.1
# or if a row whose values were drawn column by column, from a sample of the rows, would have this many.
CHANCE_COPIES = 0.02
CHANCE_SAMPLE = 1000


def row_keys(matrix: Any, outcomes: Outcomes, random_state: Any, n_jobs: int | None) -> np.ndarray:
    """A random number for each row, the same for rows with the same values, outcome and weight."""
    seed = check_random_state(random_state).randint(np.iinfo(np.uint64).max, dtype=np.uint64)
    given = outcomes.weights.given
    known = outcomes.numbers
    if given is not None:  # the outcome of a row of weight 0 counts for nothing
        known = np.column_stack([known * (given > 0)[:, None], given])
    return fingerprints(matrix, known, seed, thread_count(n_jobs)).rows


def is_splitter(cv: Any) -> bool:
    """Whether the user chose the splits, where a number or leave-one-out treats all rows alike."""
    return not (cv is None or isinstance(cv, str | Integral | LeaveOneOut))


def make_splits(
    cv: Any, X: Any, outcomes: Outcomes, groups: Any, keys: np.ndarray, repeated: bool = False
) -> list[Split] | None:
    """Pairs (train, test), or None for leave-one-out. `keys` come from `row_keys`.

    No row of weight 0 is held out, since it would count for nothing. If rows are `repeated`, a number of
    folds keeps copies together.
    """
    if isinstance(cv, str) and cv != "loo":
        raise ValueError(f"cv must be a number of folds, 'loo', a splitter or splits, got {cv!r}.")
    if is_splitter(cv):
        splits = _given_splits(cv, X, outcomes, groups)
    elif groups is not None:
        raise ValueError(f"cv={cv!r} would split the groups. Pass cv=GroupKFold(), or the like.")
    elif isinstance(cv, str | LeaveOneOut):
        return None
    else:
        splits = shuffled_splits(keys, outcomes, DEFAULT_FOLDS if cv is None else int(cv), repeated)
    if (given := outcomes.weights.given) is not None:
        splits = [(train, test[given[test] > 0]) for train, test in splits if given[test].any()]
    if not splits:
        raise ValueError("Every row that `cv` holds out has weight zero.")
    return splits


def shuffled_splits(keys: np.ndarray, outcomes: Outcomes, count: int, repeated: bool = False) -> list[Split]:
    """If rows are `repeated`, copies stay in one fold."""
    if not 2 <= count <= len(outcomes):
        raise ValueError(f"cv={count} folds need to be 2 or more, and at most n_samples={len(outcomes)}.")
    folds = dealt(keys, outcomes, count)
    if repeated:
        distinct, first, copy_of = np.unique(keys, return_index=True, return_inverse=True)
        folds = dealt(distinct, outcomes.take(first), count)[copy_of] if len(distinct) >= count else folds
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(count)]


def _given_splits(cv: Any, X: Any, outcomes: Outcomes, groups: Any) -> list[Split]:
    numbers, splits = np.arange(len(outcomes)), []
    for train, test in check_cv(cv).split(X, outcomes.y(), groups):
        if not (len(train) and len(test)):
            raise ValueError("`cv` gave a split with no rows on one side. Leave that split out.")
        splits.append((numbers[np.asarray(train)], numbers[np.asarray(test)]))  # They may be masks.
    if not splits:
        raise ValueError("`cv` gave no splits. A generator can be used only once: pass a list.")
    return splits


def fewest_places(outcomes: Outcomes, splits: list[Split] | None) -> int:
    """The largest k that every split, or leave-one-out, allows."""
    if splits is None:
        return (outcomes.weights.n_places or len(outcomes)) - 1
    places = outcomes.weights.places
    return min(len(train) if places is None else int(places[train].sum()) for train, _ in splits)


def strata_of(outcomes: Outcomes) -> np.ndarray:
    """Each row's class, if there is a single output of labels; else 0."""
    if isinstance(outcomes, LabelOutcomes) and len(outcomes.classes) == 1:
        return outcomes.codes[0]
    return np.zeros(len(outcomes), np.int32)


def dealt(keys: np.ndarray, outcomes: Outcomes, count: int) -> np.ndarray:
    """A part for each row, dealt in the order of `keys` so that each has its share of every class."""
    strata = strata_of(outcomes)
    if outcomes.weights.given is not None:
        strata = np.where(outcomes.weights.given > 0, strata, strata.max() + 1)
    order = keys.argsort()
    if last := strata.max():
        order = order[strata.astype(np.min_scalar_type(last))[order].argsort(kind="stable")]
    parts = np.empty(len(keys), np.int32)
    parts[order] = np.arange(len(keys), dtype=np.int32) % count
    return parts


def has_repeated_rows(matrix: Any, outcomes: Outcomes, keys: np.ndarray) -> bool:
    """Whether enough cases are recorded twice, with their outcomes, to flatter a held-out score."""
    ordered = np.sort(keys)
    copies = int(np.count_nonzero(ordered[1:] == ordered[:-1]))
    return 2 * copies >= FLATTERING_COPIES * len(keys) and not _merely_coincide(matrix, outcomes, keys)


def warn_of_repeated_rows(keys: np.ndarray, splits: list[Split] | None, cv: Any) -> None:
    """For rows of which `has_repeated_rows` holds. A splitter that keeps the copies together needs none."""
    train, test = (None, slice(None)) if splits is None else splits[len(splits) // 2]
    _, copy_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
    share = np.mean(counts[copy_of] > 1)
    if train is None or np.isin(keys[test], keys[train]).mean() >= FLATTERING_COPIES / 2:
        effect = (
            "Held-out rows find their own copies, so the scores are flattered and k is too small. Drop the "
            "copies, or keep them together with a number of folds as `cv`, or with `groups`."
        )
    elif is_splitter(cv):
        return
    else:
        effect = "Copies were kept in one fold, but each still votes. Drop them if they are not meant."
    warn(f"{share:.0%} of the rows have an exact copy, outcome included. {effect}", RepeatedRowsWarning)


def _merely_coincide(matrix: Any, outcomes: Outcomes, keys: np.ndarray) -> bool:
    """Whether identical rows are different cases that look alike, and not one case recorded twice."""
    distinct = np.unique(keys, return_index=True)[1]
    without_outcomes = fingerprints(matrix, None, 0, 1).rows
    disagreeing = len(distinct) - len(np.unique(without_outcomes))
    if disagreeing > CHANCE_DISAGREEMENT * (len(keys) - len(distinct)):
        return True
    sample = matrix[distinct[:CHANCE_SAMPLE]]
    if issparse(sample):
        sample = sample[:, np.unique(sample.indices)[:CHANCE_SAMPLE]].toarray()
    chance = float(len(distinct))
    for column in [*sample.T, *outcomes.numbers[distinct[:CHANCE_SAMPLE]].T]:
        chance *= np.square(np.unique(column, return_counts=True)[1] / len(column)).sum()
    return chance >= CHANCE_COPIES
