"""Which rows an Auto estimator holds out, given its `cv`, the groups and any copies among the rows."""

from functools import partial
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold
from sklearn.utils import check_random_state

from nearkin._estimators.parameters import Folds, Seed
from nearkin._holdout.forward import date_columns
from nearkin._holdout.repeats import has_many_copies, merge_copies, number_cases, warn_of_copies
from nearkin._holdout.splits import Matrix, Split, is_splitter, make_splits, row_fingerprints
from nearkin._holdout.subjects import find_subjects
from nearkin._input import as_array
from nearkin._input.numbers import is_missing
from nearkin._input.types import ArrayInput, TableInput
from nearkin._learning.blending import BlendSearch, search_blend
from nearkin._learning.targets import counted_rows, varying_columns
from nearkin._tables.encoding import Encoder
from nearkin._votes.outcomes import LabelOutcomes, Outcomes, ValueOutcomes

# Measured by `make bench ARGS=accuracy`. Folds are fitted until this share of the rows has been held out,
ENOUGH_SHARE = 0.45
# or this many values, since the folds of a wide table are slow,
ENOUGH_VALUES = 100_000
# or this many rows.
ENOUGH_ROWS = 1500
# Probabilities also need this many held-out rows that are not of the commonest class.
ENOUGH_EVENTS = 80


class DefaultFolds(NamedTuple):
    """Of `n_folds`, only enough are fitted. They hold out at least `fewest_rows`, if there are so many."""

    n_folds: int
    fewest_rows: int

    def enough(self, n_rows: int, n_columns: int) -> float:
        return max(self.fewest_rows, min(ENOUGH_SHARE * n_rows, ENOUGH_VALUES / n_columns, ENOUGH_ROWS))


class Folding(NamedTuple):
    """An estimator's name and `cv`, what None means for that, and the table to show a splitter."""

    owner: str
    cv: Folds
    default: DefaultFolds
    X: TableInput
    random_state: Seed

    def search(
        self,
        encoder: Encoder,
        matrix: Matrix,
        outcomes: Outcomes,
        groups: ArrayInput | None,
        n_jobs: int | None,
    ) -> BlendSearch:
        given, seed = groups is not None or is_splitter(self.cv), self.random_state
        seed = int(seed) if isinstance(seed, Integral) else int(check_random_state(seed).randint(2**31))
        search = partial(
            search_blend,
            matrix,
            encoder.category_columns,
            date_columns=date_columns(encoder),
            shuffled=not is_splitter(self.cv),
            needed=_rows_for_enough_events(outcomes),
            for_intervals=isinstance(outcomes, ValueOutcomes),
            seed=seed,
            n_jobs=n_jobs,
        )
        rows = counted_rows(outcomes)
        n_columns = len(varying_columns(counted := matrix[rows]))
        cases = number_cases(counted, outcomes.numbers[rows], encoder.category_columns)
        if not given:
            merged = outcomes if cases is None else merge_copies(outcomes, rows, cases)
            keys = row_fingerprints(matrix, merged, 0, n_jobs)
            subjects = find_subjects(matrix, merged, keys, encoder.category_columns)
            if subjects is None:
                return search(merged, partial(self._splits, merged, None, n_columns))
            subjects.doubt(encoder.name, kept_together=True).warn()
            shuffled = np.random.default_rng(seed).permutation(len(keys))[subjects.numbers]
            return search(merged, lambda _: self._splits(merged, None, n_columns, shuffled, True), shuffled)
        numbers = None if groups is None else _numbered(groups, len(outcomes))
        splits = self._splits(outcomes, numbers, n_columns, np.arange(len(outcomes)))
        if numbers is not None and any(
            np.isin(numbers[test], numbers[train]).any() for train, test in splits
        ):
            raise ValueError("`cv` splits the groups. Leave it out, or pass GroupKFold() or the like.")
        if cases is not None:
            if has_many_copies(
                matrix,
                outcomes,
                keys := row_fingerprints(matrix, outcomes, 0, n_jobs),
                encoder.category_columns,
            ):
                warn_of_copies(keys, splits, given=True)
            outcomes = merge_copies(outcomes, rows, cases, splits)
        return search(outcomes, lambda _: splits, numbers)

    def _splits(
        self,
        outcomes: Outcomes,
        groups: np.ndarray | None,
        n_columns: int,
        places: np.ndarray,
        repeated: bool = False,
    ) -> list[Split]:
        """If `places` are `repeated`, the rows that share one stay in one fold."""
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
        splits = make_splits(cv, self.X, outcomes, groups, places, repeated)
        if splits is None:
            raise ValueError(
                "Leave-one-out would learn the metric again for every row. Pass a number of folds."
            )
        if self.cv is not None:
            return splits
        held_out = np.cumsum([len(test) for _, test in splits])
        enough = self.default.enough(len(counted_rows(outcomes)), n_columns)
        return splits[: held_out.searchsorted(max(enough, _rows_for_enough_events(outcomes))) + 1]


def _rows_for_enough_events(outcomes: Outcomes) -> int:
    if not isinstance(outcomes, LabelOutcomes):
        return 0
    labels = outcomes.numbers[counted_rows(outcomes)]
    events = min(len(output) - np.bincount(output).max() for output in labels.T)
    return ENOUGH_EVENTS * len(labels) // max(events, 1)


def _numbered(groups: ArrayInput, n_rows: int) -> np.ndarray:
    """In sorted order, which splitters go by."""
    labels = as_array(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"`groups` needs one label for each of {n_rows} rows, but has shape {labels.shape}.")
    if any(map(is_missing, set(labels.ravel().tolist()))):
        raise ValueError("`groups` has missing values. Give every row a group.")
    return np.unique(labels.ravel(), return_inverse=True)[1]
