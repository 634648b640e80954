"""A donor is a training row that has a value in the column to be filled. The nearest ones vote on it."""

from functools import partial

import numpy as np
from numpy.random import RandomState

from nearkin._core.donors import donor_lists
from nearkin._core.votes.voting import Votes
from nearkin._input import Ids
from nearkin._runtime.lazy import lazy
from nearkin._runtime.progress import Progress
from nearkin._runtime.threads import in_chunks, thread_count
from nearkin._search.index import Index
from nearkin._search.searchable import Neighbors
from nearkin._votes.draws import draw_any, draw_rows
from nearkin._votes.neighborhoods import PAIRS, Neighborhoods, Queries
from nearkin._votes.outcomes import LabelOutcomes, Outcomes, ValueOutcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._votes.rules import Nearest
from nearkin._votes.voters import TrainingRows

MEDIAN = np.array([0.5])
# A search is wide enough for k donors unless their number falls this many deviations short.
DEVIATIONS = 3
# Cells that it does not serve get one search this many times as wide, and then one among their donors.
WIDENING = 4
# What a query costs, counted in further neighbours: a fixed part, and one for this many stored values.
QUERY_COST = 20
VALUES_PER_NEIGHBOR = 4000
COLUMN_COST = 5000  # of setting up a search among one column's donors
NEIGHBORS_PER_CHUNK = 2**16


def combine(outcomes: Outcomes, votes: Votes, median: bool) -> np.ndarray:
    """The value that each query's votes give."""
    if isinstance(outcomes, LabelOutcomes):
        return outcomes.winners(votes)[:, 0]
    assert isinstance(outcomes, ValueOutcomes)
    return outcomes.quantiles(votes, MEDIAN)[:, 0, 0] if median else outcomes.means(votes)[:, 0]


def outcomes_of(values: np.ndarray, n_levels: int, weights: RowWeights) -> Outcomes:
    """A column's values as labels to vote on or, without levels, as numbers to average."""
    if not n_levels:
        return ValueOutcomes(values[:, None], weights=weights)
    return LabelOutcomes([np.arange(n_levels)], np.fmax(values, 0).astype(np.int32)[None], weights=weights)


class Donors:
    """An index, and the values of its rows that can fill missing ones.

    Parameters
    ----------
    columns : ndarray of shape (columns, rows)
        Unscaled, with NaN where a row is no donor.
    n_levels : ndarray of int
        For each column, how many levels a vote chooses from, or 0 to average it.
    weights : RowWeights
        Sample weights, all above 0.
    """

    def __init__(self, index: Index, columns: np.ndarray, n_levels: np.ndarray, weights: RowWeights) -> None:
        self.weights = weights
        self.index = index
        self.columns = columns
        self.n_levels = n_levels
        self.present = ~np.isnan(columns)
        self.counts = np.array([np.count_nonzero(column) for column in self.present])
        self._voters: dict[int, TrainingRows[Outcomes]] = {}

    def estimate(self, queries: np.ndarray, wanted: np.ndarray, rule: Nearest, median: bool) -> np.ndarray:
        """A value for each true cell of `wanted`, in row order. `queries` are the scaled rows.

        One search, a little wider than k, serves nearly all of a row's missing values.
        """
        rows, columns = np.divmod(np.flatnonzero(wanted), wanted.shape[1])
        values = np.full(len(rows), np.nan)
        shared, width = self._plan(len(queries), np.bincount(columns, minlength=wanted.shape[1]), rule.k)
        waiting = np.flatnonzero(shared[columns])
        for each_width in width, WIDENING * width:
            if len(waiting):
                values[waiting] = self._from_all_rows(
                    queries, rows[waiting], columns[waiting], each_width, rule, median
                )
                left = waiting[np.isnan(values[waiting])]
                # Where most are left, ties are many, and only a search that pools copies will settle them.
                waiting = left if 2 * len(left) < len(waiting) and each_width < len(self.index) else left[:0]
        left = np.flatnonzero(np.isnan(values))
        for column in np.unique(columns[left]).tolist():
            cells = left[columns[left] == column]
            values[cells] = self._from_donors(queries[rows[cells]], column, rule, median)
        return values

    def _plan(self, n_queries: int, cell_counts: np.ndarray, k: float) -> tuple[np.ndarray, int]:
        """A mask of the columns that should share a search, and its width. Rare values need a wide one."""
        n_rows, k = len(self.index), min(k, len(self.index))
        shares = self.counts.clip(1) / n_rows
        # One donor past the k-th shows whether a tie goes on, and a stored query may find itself.
        widths = np.ceil((k + 1 + DEVIATIONS * np.sqrt((k + 1) * (1 - shares))) / shares + 1).clip(max=n_rows)
        order = np.argsort(widths)
        query_cost = QUERY_COST + n_rows * self.index.n_features / VALUES_PER_NEIGHBOR
        apart = cell_counts * (query_cost + k) + (cell_counts > 0) * COLUMN_COST
        savings = apart[order].cumsum() - n_queries * (query_cost + widths[order])
        width = int(widths[order[savings.argmax()]])
        return (widths <= width) & (savings.max() > 0), width

    def _from_all_rows(
        self,
        queries: np.ndarray,
        rows: np.ndarray,
        columns: np.ndarray,
        width: int,
        rule: Nearest,
        median: bool,
    ) -> np.ndarray:
        """The cells' values from a search for `width` neighbours, or NaN where that is not enough."""
        width = min(width, len(self.index))
        values = np.empty(len(rows))
        is_first = np.diff(rows, prepend=-1) > 0
        searched = rows[is_first]
        places = is_first.cumsum() - 1
        # A user's function may not be safe to call from several threads.
        threads = thread_count(self.index.n_jobs) if rule.function is None else 1
        size = max(1, PAIRS // width)

        def work(found: Neighbors, first_row: int, first_cell: int, start: int, end: int) -> None:
            cells = slice(first_cell + start, first_cell + end)
            values[cells] = self._vote(found, places[cells] - first_row, columns[cells], rule, median)

        with Progress(len(searched), "rows") as progress:
            for start in range(0, len(searched), size):
                found = self.index.search(queries[searched[start : start + size]], width)
                first, last = places.searchsorted([start, start + size]).tolist()
                in_chunks(
                    partial(work, found, start, first),
                    last - first,
                    NEIGHBORS_PER_CHUNK // width + 1,
                    threads,
                )
                progress.advance(len(found.indices))
        return values

    def _vote(
        self, found: Neighbors, places: np.ndarray, columns: np.ndarray, rule: Nearest, median: bool
    ) -> np.ndarray:
        """Each cell is a query, and each stored value a voter, so that one vote serves many columns."""
        cells = np.arange(len(places))
        lists = Neighborhoods(
            *donor_lists(*found, self.present.view(np.uint8), places, columns), cells, cells
        )
        settled = np.ones(len(cells), bool)
        if found.indices.shape[1] < len(self.index):
            radii = rule.unsettled(lists, self._cell_weights.places, 1)
            settled = settled if radii is None else np.isnan(radii)
        values = np.full(len(cells), np.nan)
        voted = self.n_levels[columns] > 0
        for has_levels in False, True:
            if len(chosen := np.flatnonzero(settled & (voted == has_levels))):
                voters = self._all_labels if has_levels else self._all_numbers
                votes = rule.votes(voters, lists.take(chosen))
                values[chosen] = np.where(votes.silent(), np.nan, combine(voters.outcomes, votes, median))
        return values

    def overall(self, column: int, median: bool) -> float:
        """The vote of all the column's donors."""
        return float(self._voters_on(column).overall(partial(combine, median=median), np.arange(1), None)[0])

    def draw(self, queries: np.ndarray, column: int, rule: Nearest, random: RandomState) -> Ids:
        """One of the column's donors for each query, drawn by the weight of its vote."""
        comparable = self._comparable(queries, column)
        rows = draw_any(self._voters_on(column).outcomes.row_masses, len(queries), random)
        if comparable.any():
            rows[comparable] = draw_rows(self._voters_on(column), rule, queries[comparable], random)
        return rows

    def _from_donors(self, queries: np.ndarray, column: int, rule: Nearest, median: bool) -> np.ndarray:
        """Search among one column's donors. A query that shares no column with any gets the vote of all."""
        comparable = self._comparable(queries, column)
        values = np.full(len(queries), np.nan if comparable.all() else self.overall(column, median))
        if comparable.any():
            asked = Queries(queries[comparable])
            values[comparable] = rule.answer(self._voters_on(column), asked, partial(combine, median=median))
        return values

    def _voters_on(self, column: int) -> TrainingRows[Outcomes]:
        if column not in self._voters:
            given = 1.0 if self.weights.given is None else self.weights.given
            weights = RowWeights.of(self.present[column] * given, self.weights.repeats)
            outcomes = outcomes_of(self.columns[column], self.n_levels[column], weights)
            self._voters[column] = TrainingRows(self.index, outcomes)
        return self._voters[column]

    def _comparable(self, queries: np.ndarray, column: int) -> np.ndarray:
        """Spares a search that would measure every row, only to find each infinitely far."""
        if not self.index.metric.traits.skips_missing:
            return np.ones(len(queries), bool)
        return ~np.isnan(queries) @ (self.present @ self.present[column])

    @lazy
    def _cell_weights(self) -> RowWeights:
        given = self.weights.given
        return RowWeights.of(
            None if given is None else np.tile(given, len(self.columns)), self.weights.repeats
        )

    @lazy
    def _all_numbers(self) -> TrainingRows[Outcomes]:
        return TrainingRows(self.index, outcomes_of(self.columns.ravel(), 0, self._cell_weights), pool=False)

    @lazy
    def _all_labels(self) -> TrainingRows[Outcomes]:
        codes = np.where(self.n_levels[:, None] > 0, self.columns, 0).ravel()
        return TrainingRows(
            self.index, outcomes_of(codes, self.n_levels.max(), self._cell_weights), pool=False
        )
