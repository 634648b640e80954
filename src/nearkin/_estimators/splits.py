"""From the parameter `cv` to splits of the rows."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.model_selection import LeaveOneOut, check_cv

from nearkin._estimators.fingerprints import fingerprints
from nearkin._votes.outcomes import LabelOutcomes, Outcomes, ValueOutcomes
from nearkin._warnings import RepeatedRowsWarning, warn

Split = tuple[np.ndarray, np.ndarray]

DEFAULT_FOLDS = 5
# Copies flatter a score once this share of the held-out rows have one to train on.
FLATTERING_COPIES = 0.1
# Copies are put down to chance if rows that differ in their outcome alone are this share as many,
CHANCE_DISAGREEMENT = 0.1
# or if a row whose values were drawn column by column, from a sample of the rows, would have this many.
CHANCE_COPIES = 0.02
CHANCE_SAMPLE = 1000


def is_splitter(cv: Any) -> bool:
    """Whether the user chose the splits, where a number or leave-one-out treats all rows alike."""
    return not (cv is None or isinstance(cv, str | Integral | LeaveOneOut))


def make_splits(cv: Any, X: Any, outcomes: Outcomes, groups: Any, keys: np.ndarray) -> list[Split] | None:
    """Pairs (train, test), or None for leave-one-out. `keys` are the rows' `fingerprints`.

    No row of weight 0 is held out, since it would count for nothing.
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
        splits = shuffled_splits(keys, outcomes, DEFAULT_FOLDS if cv is None else int(cv))
    if (given := outcomes.weights.given) is not None:
        splits = [(train, test[given[test] > 0]) for train, test in splits if given[test].any()]
    if not splits:
        raise ValueError("Every row that `cv` holds out has weight zero.")
    return splits


def shuffled_splits(keys: np.ndarray, outcomes: Outcomes, count: int) -> list[Split]:
    if not 2 <= count <= len(outcomes):
        raise ValueError(f"cv={count} folds need to be 2 or more, and at most n_samples={len(outcomes)}.")
    folds = dealt(keys, outcomes, count)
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


def warn_of_repeated_rows(
    matrix: Any, outcomes: Outcomes, keys: np.ndarray, splits: list[Split] | None
) -> None:
    """Warn if held-out rows have copies to train on, unless the columns have so few values that they must."""
    ordered = np.sort(keys)
    repeated = ordered[1:] == ordered[:-1]
    if 2 * np.count_nonzero(repeated) < FLATTERING_COPIES * len(keys):
        return
    if splits is None:
        share = np.isin(keys, ordered[1:][repeated]).mean()
    else:
        train, test = splits[len(splits) // 2]
        share = np.isin(keys[test], keys[train]).mean()
    if share >= FLATTERING_COPIES and not _merely_coincide(matrix, outcomes, keys):
        warn(
            f"{share:.0%} of the held-out rows have an exact copy among the training rows, so the scores are "
            "flattered and k is too small. Drop the copies, or keep them together with `groups` and "
            "cv=GroupKFold().",
            RepeatedRowsWarning,
        )


def _merely_coincide(matrix: Any, outcomes: Outcomes, keys: np.ndarray) -> bool:
    """Whether identical rows are different cases that look alike, and not one case recorded twice."""
    distinct = np.unique(keys, return_index=True)[1]
    without_outcomes = fingerprints(matrix, ValueOutcomes(np.zeros((len(keys), 1))), 0, 1)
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
