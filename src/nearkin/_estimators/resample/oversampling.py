"""Samplers that add rows to small classes: copies, or points between neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state

from nearkin._estimators.parameters import Metric, Seed
from nearkin._estimators.resample.finder import Finder, read_finder
from nearkin._estimators.resample.interpolation import between, neighbors_vote, with_flags_of_nearer
from nearkin._estimators.resample.sampling import Classes, Sampler, SamplingStrategy, SearchingSampler
from nearkin._input import rows_at
from nearkin._input.table import as_table
from nearkin._input.types import ColumnChoice, ColumnWeights, TableInput, TargetInput
from nearkin._runtime.public import public
from nearkin._runtime.threads import thread_count
from nearkin._tables.dummies import linked_flags
from nearkin._tables.encoding import Encoder, fit_encoder
from nearkin._tables.writing import take, with_rows


def _rows_to_add(strategy: SamplingStrategy, classes: Classes) -> dict[Any, int]:
    largest = int(classes.counts.max())
    if isinstance(strategy, str) and strategy != "majority":
        strategy = dict.fromkeys(classes.named(strategy, auto="not majority"), largest)
    elif isinstance(strategy, Real) and 0 < float(strategy) <= 1:
        if len(classes.labels) != 2:
            raise ValueError("sampling_strategy can be a ratio only with two classes. Give a dict of sizes.")
        strategy = dict.fromkeys(classes.named("not majority", ""), int(largest * float(strategy)))
    elif not isinstance(strategy, Mapping):
        raise ValueError(
            "sampling_strategy must be 'auto', 'all', 'minority', 'not minority', 'not majority', a ratio in "
            f"(0, 1] or a dict of class sizes, got {strategy!r}."
        )
    plan = {}
    for code in sorted(map(classes.code, strategy)):
        label, count = classes.labels[code], int(classes.counts[code])
        if not isinstance(strategy[label], Integral) or strategy[label] < count:
            raise ValueError(
                f"sampling_strategy asks for {strategy[label]!r} rows of class {label!r}, which has {count}. "
                "Oversampling only adds rows: ask for a whole number that is at least as large."
            )
        plan[label] = int(strategy[label]) - count
    return plan


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class SMOTE(SearchingSampler):
    """Add rows that lie between a row and one of its neighbours in the same class.

    Numbers and dates are interpolated, and rounded in a column of integers. Categories and flags
    take the vote of the first parent's neighbours, but dummies come whole from the nearer parent. New
    rows follow the given ones.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        "all", "minority", "not minority" or "not majority" (which "auto" means) raise those classes to the
        size of the largest. A float is the wanted ratio of two classes; a dict gives each class's size.
    random_state : int or RandomState, optional
    k_neighbors : int or estimator, default=5
        How many neighbours the second parent is drawn from.
    metric, scale, categorical, feature_weights, recall, n_jobs
        As in `KNeighborsClassifier`. A new row has its first parent's missing values.

    Attributes
    ----------
    parents_ : ndarray of int, shape (n_new_rows, 2)
        The positions in X of the two rows that each new one lies between.
    sampling_strategy_ : dict
        The number of rows added to each class.

    Examples
    --------
    >>> from nearkin import SMOTE
    >>> X, y = [[10], [20], [70], [80], [90]], list("aabbb")
    >>> SMOTE(k_neighbors=1, random_state=0).fit_resample(X, y)
    ([[10], [20], [70], [80], [90], [16]], ['a', 'a', 'b', 'b', 'b', 'a'])
    """

    sampling_strategy: SamplingStrategy = "auto"
    random_state: Seed = None
    k_neighbors: int | BaseEstimator = 5
    metric: Metric = "euclidean"
    scale: str | None = "auto"
    categorical: ColumnChoice | None = None
    feature_weights: ColumnWeights | None = None
    recall: float | None = None
    n_jobs: int | None = None

    _sampling_type = "over-sampling"

    def _finder(self) -> Finder:
        return read_finder(self, "k_neighbors", self.k_neighbors, 1)

    def _plan(self, strategy: SamplingStrategy, classes: Classes) -> dict[Any, int]:
        return _rows_to_add(strategy, classes)

    def _resample(
        self,
        X: TableInput,
        y: TargetInput,
        encoder: Encoder,
        matrix: Any,
        classes: Classes,
        plan: dict[Any, int],
    ) -> tuple[Any, Any]:
        finder = self._finder()
        finder = replace(finder, index_options=finder.index_options | encoder.index_options())
        k = finder.k
        linked = linked_flags(encoder, matrix)
        parents, blocks = [np.empty((0, 2), np.int64)], []
        for label, count in plan.items():
            members = classes.members[classes.code(label)]
            if count and len(members) <= k:
                raise ValueError(
                    f"Class {label!r} has only {len(members)} rows, and k_neighbors={k} needs {k + 1}. Lower "
                    "k_neighbors, leave the class out of sampling_strategy, or use RandomOverSampler."
                )
            if count:
                pairs, block = self._breed(finder, encoder, rows_at(matrix, members), count, linked)
                parents.append(members[pairs])
                blocks.append(block)
        pairs = np.concatenate(parents)
        rows = np.concatenate([np.arange(len(classes.codes)), pairs[:, 0]])
        resampled = with_rows(X, encoder, rows, blocks), take(y, rows, renumber=True)
        self.parents_ = pairs
        return resampled

    def _breed(
        self, finder: Finder, encoder: Encoder, members: Any, count: int, linked: list[int]
    ) -> tuple[np.ndarray, Any]:
        """Parents and encoded values of `count` new rows, from the encoded rows of one class."""
        k = finder.k
        # The same draws as imbalanced-learn's, so that a seed gives the same rows.
        random = check_random_state(self.random_state)
        first, rank = np.divmod(random.randint(members.shape[0] * k, size=count), k)
        steps = random.uniform(size=(count, 1))
        drawn = np.bincount(first) > 0
        place = (np.cumsum(drawn) - 1)[first]
        index = finder.index(encoder.scaled(members, self.n_jobs))
        ids = np.flatnonzero(drawn)
        distances, neighbors = index.search(None, k, ids=ids)
        # A row that shares no column with this one is no neighbour.
        second = np.where(np.isinf(distances[place, rank]), first, neighbors[place, rank])
        new = between(members, first, second, steps, thread_count(self.n_jobs))
        voted = {
            j: each.n_levels for j, each in enumerate(encoder.columns) if each.n_levels and j not in linked
        }
        if voted:
            new[:, list(voted)] = neighbors_vote(finder, index, members, voted, ids)[place]
        if linked:
            new = with_flags_of_nearer(new, members, linked, first, second, steps[:, 0] > 0.5)
        return np.column_stack([first, second]), new


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class RandomOverSampler(Sampler):
    """Add copies of rows drawn at random from the small classes. The copies follow the given rows.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        As in `SMOTE`.
    random_state : int or RandomState, optional
    shrinkage : float or dict, optional
        Add Gaussian noise to the copies' numbers and dates, of this many times Silverman's bandwidth.
        A dict gives a value for each class.
    categorical : list of str or int, optional
        Further columns that `shrinkage` must leave alone.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The position in X of each returned row.
    sampling_strategy_ : dict
        The number of rows added to each class.

    Examples
    --------
    >>> from nearkin import RandomOverSampler
    >>> RandomOverSampler().fit_resample([["ash"], ["oak"], ["elm"]], [1, 0, 0])
    ([['ash'], ['oak'], ['elm'], ['ash']], [1, 0, 0, 1])
    """

    sampling_strategy: SamplingStrategy = "auto"
    random_state: Seed = None
    shrinkage: float | Mapping[Any, float] | None = None
    categorical: ColumnChoice | None = None

    _sampling_type = "over-sampling"

    def _encode(self, X: TableInput) -> tuple[Encoder, Any]:
        if self.shrinkage is None:
            # Plain copies need no reading, so they work whatever the columns hold.
            table = as_table(X)
            return Encoder("RandomOverSampler", table.labels, *table.shape), table.data
        encoder, matrix = fit_encoder(X, "RandomOverSampler", categorical=self.categorical)
        encoder.check_finite(matrix, allow_nan=True)
        return encoder, matrix.tocsr() if sparse.issparse(matrix) else matrix

    def _plan(self, strategy: SamplingStrategy, classes: Classes) -> dict[Any, int]:
        plan = _rows_to_add(strategy, classes)
        for label in plan if self.shrinkage is not None else ():
            factor = self._shrinkage(label)
            if not (isinstance(factor, Real) and 0 <= float(factor) < np.inf):
                raise ValueError(
                    f"shrinkage must be 0 or more for every class to grow; {label!r} has {factor!r}."
                )
        return plan

    def _shrinkage(self, label: Any) -> Any:
        return self.shrinkage.get(label) if isinstance(self.shrinkage, Mapping) else self.shrinkage

    def _resample(
        self,
        X: TableInput,
        y: TargetInput,
        encoder: Encoder,
        matrix: Any,
        classes: Classes,
        plan: dict[Any, int],
    ) -> tuple[Any, Any]:
        random = check_random_state(self.random_state)
        n_rows, n_features = matrix.shape
        silverman = (4 / ((n_features + 2) * n_rows)) ** (1 / (n_features + 4))
        drawn, blocks = [np.arange(n_rows)], []
        fixed = [j for j, column in enumerate(encoder.columns) if column.n_levels] + linked_flags(
            encoder, matrix
        )
        for label, count in plan.items():
            members = classes.members[classes.code(label)]
            drawn.append(random.choice(members, count))
            if self.shrinkage is not None:
                spread = _deviations(matrix[members])
                spread[fixed] = 0
                noise = random.randn(count, n_features) * (self._shrinkage(label) * silverman * spread)
                blocks.append(np.asarray(matrix[drawn[-1]] + noise))
        rows = np.concatenate(drawn)
        resampled = with_rows(X, encoder, rows, blocks) if blocks else take(X, rows, renumber=True)
        self.sample_indices_ = rows
        return resampled, take(y, rows, renumber=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = self.shrinkage is None
        return tags


def _deviations(rows: Any) -> np.ndarray:
    dense = rows.toarray() if sparse.issparse(rows) else rows
    return np.ma.masked_invalid(dense.astype(np.float64)).std(axis=0).filled(0)
