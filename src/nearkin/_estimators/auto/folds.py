"""Which rows an Auto estimator holds out, given its `cv`, the groups and any copies among the rows."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold

from nearkin._estimators.auto.blending import BlendSearch, search_blend
from nearkin._holdout.splits import (
    Split,
    has_repeated_rows,
    is_splitter,
    make_splits,
    row_keys,
    warn_of_repeated_rows,
)
from nearkin._input.numbers import is_missing
from nearkin._learning.copies import Originals, has_many_copies, merge_copies
from nearkin._learning.targets import counted_rows
from nearkin._votes.outcomes import Outcomes, ValueOutcomes

# Measured by `make bench ARGS=accuracy`. Folds are fitted until this share of the rows has been held out,
ENOUGH_SHARE = 0.45
# or this many values, since the folds of a wide table are slow,
ENOUGH_VALUES = 100_000
# or this many rows.
ENOUGH_ROWS = 1500


class DefaultFolds(NamedTuple):
    """Of `n_folds`, only enough are fitted. They hold out at least `fewest_rows`, if there are so many."""

    n_folds: int
    fewest_rows: int

    def enough(self, n_rows: int, n_columns: int) -> float:
        return max(self.fewest_rows, min(ENOUGH_SHARE * n_rows, ENOUGH_VALUES / n_columns, ENOUGH_ROWS))


class Folding(NamedTuple):
    """An estimator's name and `cv`, what None means for that, and the table to show a splitter."""

    owner: str
    cv: Any
    default: DefaultFolds
    X: Any

    def search(
        self, matrix: Any, category_columns: list[int], outcomes: Outcomes, groups: Any, n_jobs: int | None
    ) -> BlendSearch:
        for_intervals = isinstance(outcomes, ValueOutcomes)
        search = partial(search_blend, matrix, category_columns, for_intervals=for_intervals, n_jobs=n_jobs)
        if groups is None and not is_splitter(self.cv):
            merged = merge_copies(matrix, outcomes)
            found = search(merged, partial(self._splits, matrix, merged, None))
            if not has_many_copies(outcomes, merged):
                return found
            return found._replace(
                model=replace(found.model, originals=Originals.of(matrix[found.model.rows]))
            )
        numbers = None if groups is None else _numbered(groups, len(outcomes))
        splits = self._splits(matrix, outcomes, numbers, np.arange(len(outcomes)))
        if numbers is not None and any(
            np.isin(numbers[test], numbers[train]).any() for train, test in splits
        ):
            raise ValueError("`cv` splits the groups. Leave it out, or pass GroupKFold() or the like.")
        if has_repeated_rows(matrix, outcomes, keys := row_keys(matrix, outcomes, 0, n_jobs)):
            warn_of_repeated_rows(keys, splits, splits)
        return search(merge_copies(matrix, outcomes, splits), lambda places: splits, numbers)

    def _splits(
        self, matrix: Any, outcomes: Outcomes, groups: np.ndarray | None, places: np.ndarray
    ) -> list[Split]:
        cv = self.cv
        if cv is None:
            cv = min(
                self.default.n_folds, len(counted_rows(outcomes) if groups is None else np.unique(groups))
            )
            if cv < 2:
                what = "n_samples=1" if groups is None else "one group"
                raise ValueError(f"{self.owner} learns by holding rows out, and cannot with {what}.")
        if groups is not None and isinstance(cv, Integral):
            cv = GroupKFold(cv)
        splits = make_splits(cv, self.X, outcomes, groups, places)
        if splits is None:
            raise ValueError(
                "Leave-one-out would learn the metric again for every row. Pass a number of folds."
            )
        if self.cv is not None:
            return splits
        held_out = np.cumsum([len(test) for _, test in splits])
        enough = self.default.enough(len(counted_rows(outcomes)), matrix.shape[1])
        return splits[: held_out.searchsorted(enough) + 1]


def _numbered(groups: Any, n_rows: int) -> np.ndarray:
    """In sorted order, which splitters go by."""
    labels = np.asarray(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"`groups` needs one label for each of {n_rows} rows, but has shape {labels.shape}.")
    if any(map(is_missing, set(labels.ravel().tolist()))):
        raise ValueError("`groups` has missing values. Give every row a group.")
    return np.unique(labels.ravel(), return_inverse=True)[1]
