"""From the parameter `cv` to splits of the rows."""

from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils import check_random_state

from nearkin._holdout.fingerprints import fingerprints
from nearkin._input import as_array
from nearkin._input.tensors import holds_tensors
from nearkin._runtime.threads import thread_count
from nearkin._votes.outcomes import LabelOutcomes, Outcomes

# A table's rows, once they are encoded.
Matrix: TypeAlias = np.ndarray | csr_array
Split = tuple[np.ndarray, np.ndarray]

DEFAULT_FOLDS = 5


def row_fingerprints(matrix: Any, outcomes: Outcomes, random_state: Any, n_jobs: int | None) -> np.ndarray:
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
    """Pairs (train, test), or None for leave-one-out. `keys` come from `row_fingerprints`.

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
    X, groups = as_array(X) if holds_tensors(X) else X, as_array(groups) if holds_tensors(groups) else groups
    for train, test in check_cv(cv).split(X, outcomes.y(), groups):
        if not (len(train) and len(test)):
            raise ValueError("`cv` gave a split with no rows on one side. Leave that split out.")
        splits.append((numbers[as_array(train)], numbers[as_array(test)]))  # They may be masks.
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
