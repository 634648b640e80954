"""The training table of a `KNNImputer`, and which of its columns measure the distance to a donor."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import RandomState

from nearkin._estimators.impute.donors import Donors
from nearkin._input import Ids, Mask
from nearkin._input.distinct import number_copies
from nearkin._runtime.lazy import lazy
from nearkin._runtime.progress import Progress
from nearkin._search.index import Index
from nearkin._votes.row_weights import UNWEIGHTED, RowWeights
from nearkin._votes.rules import Nearest

# In a wider table one column is a small part of any distance, and a search for each would be slow.
MOST_COLUMNS_APART = 32
# Indexes of single columns are kept for later calls, up to this many values in all.
KEPT_VALUES = 2**23
# Each pattern of missing values costs a draw an index. Rows of a rarer one leave out only the column drawn.
MOST_PATTERNS = 32


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """The arguments of `Donors`, and the table's column that each of the matrix's comes from."""

    index: Index
    columns: np.ndarray
    n_levels: np.ndarray
    origins: np.ndarray
    weights: RowWeights = UNWEIGHTED
    _kept: dict[int, Donors] = field(default_factory=dict, init=False)

    @lazy
    def donors(self) -> Donors:
        return Donors(self.index, self.columns, self.n_levels, self.weights)

    @property
    def _charges_for_missing(self) -> bool:
        """Such a metric prefers the donors nearest to the mean of any column that a query lacks."""
        traits = self.index.metric.traits
        return not (traits.skips_missing or traits.function)

    @lazy
    def _is_wide(self) -> bool:
        varying = np.fmax.reduce(self.columns, axis=1) > np.fmin.reduce(self.columns, axis=1)
        return len(np.unique(self.origins[varying])) > MOST_COLUMNS_APART

    def estimate(self, queries: np.ndarray, wanted: np.ndarray, rule: Nearest, median: bool) -> np.ndarray:
        """As `Donors.estimate`, but the column being filled never counts in the distance."""
        if not self._charges_for_missing or self._is_wide:
            return self.donors.estimate(queries, wanted, rule, median)
        values = np.empty(wanted.shape)
        targets = np.unique(self.origins[wanted.any(axis=0)]).tolist()
        with Progress(len(targets), "columns") as progress:
            for target in targets:
                span = slice(*self.origins.searchsorted([target, target + 1]))
                rows = np.flatnonzero(wanted[:, span].any(axis=1))
                asked = queries[rows]
                asked[:, span] = np.nan
                informed = ~np.isnan(asked).all(axis=1)
                asked[:, span] = 0
                for chosen, estimate in (informed, self._from_others), (~informed, self._from_everyone):
                    if chosen.any():
                        cells = wanted[rows[chosen], span]
                        places, within = cells.nonzero()
                        found = estimate(span, asked[chosen], cells, rule, median)
                        values[rows[chosen][places], span.start + within] = found
                progress.advance(1)
        return values[wanted]

    def draw(self, queries: np.ndarray, column: int, rule: Nearest, random: RandomState) -> Ids:
        """As `Donors.draw`, but no column that a query lacks counts, so that draws keep their spread."""
        if not self._charges_for_missing:
            return self.donors.draw(queries, column, rule, random)
        lacking = np.isnan(queries)
        patterns = number_copies(lacking)[0]
        common = np.isin(patterns, np.argsort(-np.bincount(patterns), kind="stable")[:MOST_PATTERNS])
        lacking[~common & ~lacking.all(axis=1)] &= self.origins == self.origins[column]
        patterns, first = number_copies(lacking)
        span, drawn = slice(column, column + 1), np.empty(len(queries), np.int64)
        for pattern, ignored in enumerate(lacking[first]):
            asked = patterns == pattern
            blanked = np.where(ignored, 0, queries[asked])
            drawn[asked] = self._donors_of(span, ignored).draw(blanked, 0, rule, random)
        return np.flatnonzero(self.donors.present[column])[drawn]

    def _from_others(
        self, span: slice, queries: np.ndarray, wanted: np.ndarray, rule: Nearest, median: bool
    ) -> np.ndarray:
        """Search the donors of the columns in `span`, with those columns 0 on both sides."""
        if (donors := self._kept.get(span.start)) is None:
            donors = self._donors_of(span, span)
            if (len(self._kept) + 1) * self.columns.size <= KEPT_VALUES:
                self._kept[span.start] = donors
        return donors.estimate(queries, wanted, rule, median)

    def _donors_of(self, span: slice, ignored: slice | Mask) -> Donors:
        """Those of the columns in `span`, in an index where the `ignored` columns are 0."""
        ids = np.flatnonzero(self.donors.present[span].any(axis=0))
        rows = np.array(self.index.rows(ids), np.float64)
        rows[:, ignored] = 0
        index = Index(rows, self.index.metric, recall=self.index.recall, n_jobs=self.index.n_jobs)
        return Donors(
            index, self.columns[span].take(ids, axis=1), self.n_levels[span], self.weights.take(ids)
        )

    def _from_everyone(
        self, span: slice, queries: np.ndarray, wanted: np.ndarray, rule: Nearest, median: bool
    ) -> np.ndarray:
        """For rows with no other value, to which all donors are alike."""
        columns = (span.start + wanted.nonzero()[1]).tolist()
        overall = {column: self.donors.overall(column, median) for column in set(columns)}
        return np.array([overall[column] for column in columns])
