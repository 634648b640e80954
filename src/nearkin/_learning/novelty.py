"""How a query is unlike the training rows: by an unknown cell, a value beyond the range, or a later date."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin._holdout.conformal import Expected
from nearkin._holdout.forward import Timeline
from nearkin._holdout.splits import Matrix
from nearkin._learning.batches import in_batches
from nearkin._learning.continuation import Continuation
from nearkin._learning.donors import DONORS, Donors
from nearkin._learning.targets import SIGNIFICANT, targets_of
from nearkin._runtime.lazy import lazy
from nearkin._tables.columns import UNSEEN
from nearkin._tables.scaling import summarise_columns
from nearkin._votes.outcomes import Outcomes

# Donors and slopes come from a sample of this many rows, or values.
SAMPLE_ROWS = 4096
SAMPLE_VALUES = 1 << 22
# Training has shown what a gap or a new level means if this share of the rows had one, and this many.
AMPLE_SHARE = 0.03
AMPLE_ROWS = 160
# So many queries, with this many times the gaps of the training rows, may have them for another reason.
FEWEST_QUERIES = 20
SWOLLEN_RATIO = 4
# An interval takes in this many times the errors' drift in time, which only one fold has measured.
DRIFT_FACTOR = 2
# Unknown cells are let be if they have less than this share of the distance.
NEGLIGIBLE_SHARE = 0.002
# A batch of queries has this many values at most, with all its donors.
VALUES_PER_BATCH = 1 << 23


class Cases(NamedTuple):
    """Queries that are answered alike. `matrix` has a row for each of their donors, or else for each of them.

    `excess` is how far each query's cells lie outside the training range, in deviations, or None if none
    does.
    """

    matrix: Matrix
    donors: int = 1
    later: bool = False
    excess: np.ndarray | None = None

    def by_donor(self, answers: np.ndarray) -> np.ndarray:
        """The answers to `matrix`, with an axis for the donors after that of the queries."""
        return answers.reshape(-1, self.donors, *answers.shape[1:])

    def mean(self, answers: np.ndarray) -> np.ndarray:
        return answers if self.donors == 1 else self.by_donor(answers).mean(axis=1)


class Novelty:
    """Knows the training rows well enough to tell. To sparse training rows no query is novel.

    Parameters
    ----------
    matrix, outcomes
        The training matrix, and the outcomes of its `rows`.
    rows, columns
        Those that play a part, in `content_order`.
    shares
        Each column's mean share of the squared distance between two rows.
    learns_gaps
        Whether the model has learnt from its own missing values how much they hide.
    """

    def __init__(
        self,
        matrix: np.ndarray | None,
        outcomes: Outcomes,
        rows: np.ndarray,
        columns: np.ndarray,
        category_columns: Sequence[int],
        shares: np.ndarray,
        timeline: Timeline | None,
        learns_gaps: bool,
    ) -> None:
        self._matrix, self._outcomes, self._rows = matrix, outcomes, rows
        self._shares, self._timeline, self._learns_gaps = shares, timeline, learns_gaps
        self.columns = columns[np.argsort(-shares[columns], kind="stable")]
        self._categorical = np.isin(np.arange(len(shares)), category_columns)

    def answer(
        self, queries: Matrix, respond: Callable[[Cases], np.ndarray], width: int = 1, donors: int = DONORS
    ) -> np.ndarray:
        """`respond` gives an array with a row for each query, and works on `width` values for each."""
        size = max(1, VALUES_PER_BATCH // (donors * max(width, self._width)))
        return in_batches(partial(self._answer, respond, donors), queries, size)

    def _answer(self, respond: Callable[[Cases], np.ndarray], donors: int, queries: Matrix) -> np.ndarray:
        if self._are_ordinary(queries := self._like_training(queries)):
            return respond(Cases(queries))
        positions, answers = zip(
            *((rows, respond(cases)) for rows, cases in self.cases(queries, donors)), strict=True
        )
        return (
            answers[0] if len(answers) == 1 else np.concatenate(answers)[np.concatenate(positions).argsort()]
        )

    def cases(self, queries: Matrix, donors: int = DONORS) -> Iterator[tuple[np.ndarray, Cases]]:
        """Each kind of query, with their positions."""
        if self._are_ordinary(queries := self._like_training(queries)):
            yield np.arange(queries.shape[0]), Cases(queries)
            return
        unknown, excess = self._unknown(queries), self.excess(queries)
        kinds = (unknown @ self._shares >= NEGLIGIBLE_SHARE).astype(np.intp)
        if self._timeline is not None:
            kinds += 2 * self._timeline.is_later(queries)
        for kind in np.flatnonzero(np.bincount(kinds)).tolist():
            rows, (later, mixed) = np.flatnonzero(kinds == kind), divmod(kind, 2)
            matrix = self.completed(queries[rows], unknown[rows], donors) if mixed else queries[rows]
            yield (
                rows,
                Cases(
                    matrix, donors if mixed else 1, bool(later), excess[rows] if excess[rows].any() else None
                ),
            )

    def swollen_gaps(self, queries: Matrix) -> list[int]:
        """The columns where most queries have a gap, which is taken to mean what a few did at fit."""
        if self._matrix is None or not isinstance(queries, np.ndarray) or len(queries) < FEWEST_QUERIES:
            return []
        shares = np.isnan(queries).mean(axis=0)
        if not (swollen := (shares > 0.5) & (self._shares >= NEGLIGIBLE_SHARE)).any():
            return []
        usual = np.isnan(self._matrix[self._sample_rows]).mean(axis=0)
        return np.flatnonzero(swollen & ~self._strange_gaps & (shares > SWOLLEN_RATIO * usual)).tolist()

    def completed(self, queries: np.ndarray, unknown: np.ndarray, donors: int) -> np.ndarray:
        """Each query once for each donor, with that donor's values in the cells that are `unknown`."""
        matrix = np.repeat(queries.astype(np.float64)[:, None], donors, axis=1)
        matrix[..., self.columns] = self._donors.complete(
            queries[:, self.columns], unknown[:, self.columns], donors
        )
        return matrix.reshape(-1, queries.shape[1])

    def excess(self, queries: np.ndarray) -> np.ndarray:
        """How far each cell is outside the range, in deviations.

        Dates have the horizon of the folds to spare.
        """
        low, high = self._range
        if self._timeline is not None:
            high = high.copy()
            high[self._timeline.column] += self._timeline.horizon
        return self._outside(queries, low, high)

    def distances_beyond(self, queries: Matrix) -> np.ndarray:
        """What each cell adds to a query's distances by lying outside the range.

        For sparse training rows there are no columns.
        """
        if self._matrix is None:
            return np.zeros((queries.shape[0], 0))
        return self._beyond(self._outside(self._like_training(queries), *self._range))

    def _outside(self, queries: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (np.fmin(queries - low, 0) + np.fmax(queries - high, 0)) / self._deviations

    def _beyond(self, excess: np.ndarray) -> np.ndarray:
        """Each cell's `excess` as a distance in the model's space, where the rows' variances sum to 1."""
        return excess * np.sqrt(self._shares)

    def expected(
        self, cases: Cases, predicted: np.ndarray, difficulty: np.ndarray, drift: np.ndarray | None
    ) -> Expected:
        """From a regressor's answers to the cases' matrix, and the `drift_of` its errors in time."""
        shifts = np.zeros((2, len(predicted) // cases.donors, predicted.shape[1]))
        if cases.excess is not None:
            shifts += self._continuation.shifts(cases.excess[:, self._numbers], self.distances(cases.excess))
        if cases.later and self._timeline is not None and drift is not None:
            ahead = cases.matrix[:: cases.donors, [self._timeline.column]] - self._timeline.latest
            shifts += np.sort([DRIFT_FACTOR * ahead * drift, np.zeros(shifts.shape[1:])], axis=0)
        return Expected(cases.by_donor(predicted), cases.by_donor(difficulty), shifts)

    def distances(self, excess: np.ndarray) -> np.ndarray:
        """How far each query lies beyond the range."""
        return np.hypot.reduce(self._beyond(excess), axis=1, initial=0)

    @property
    def _width(self) -> int:
        return 1 if self._matrix is None else len(self._shares)

    def _like_training(self, queries: Matrix) -> Matrix:
        return queries if self._matrix is None or isinstance(queries, np.ndarray) else queries.toarray()

    def _are_ordinary(self, queries: Matrix) -> bool:
        if self._matrix is None:
            return True
        low, high = self._range
        return bool(((queries >= low) & (queries <= high)).all())  # a NaN or an unseen level is neither

    def _unknown(self, queries: np.ndarray) -> np.ndarray:
        missing, unseen = np.isnan(queries), (queries == UNSEEN) & self._categorical
        if missing.any():
            missing &= self._strange_gaps
        if self._learns_gaps and len(rows := np.flatnonzero(missing.any(axis=1))):
            missing[np.ix_(rows, self.columns)] &= ~self._donors.expected_gaps(queries[rows][:, self.columns])
        if unseen.any():
            unseen &= self._strange_levels
        return missing | unseen

    def _taken(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        assert self._matrix is not None
        return self._matrix[np.ix_(rows, columns)].astype(np.float64, copy=False)

    def _sample_of(self, columns: np.ndarray) -> np.ndarray:
        """Stray dates, which alone are outside the range, are missing from it."""
        sample = self._taken(self._sample_rows, columns)
        return np.where(sample > self._range[1, columns], np.nan, sample)

    @lazy
    def _sample_rows(self) -> np.ndarray:
        return self._rows[: min(SAMPLE_ROWS, max(DONORS, SAMPLE_VALUES // len(self.columns)))]

    @lazy
    def _range(self) -> np.ndarray:
        assert self._matrix is not None
        rows = self._matrix if len(self._rows) == len(self._matrix) else self._matrix[self._rows]
        ends = np.outer([-np.inf, np.inf], np.ones(rows.shape[1]))
        ends[:, self.columns] = summarise_columns(rows, 1)[:2, self.columns]
        if self._timeline is not None:
            ends[1, self._timeline.column] = self._timeline.latest
        return ends

    @lazy
    def _deviations(self) -> np.ndarray:
        """Infinite for a column that has no range to leave."""
        low, high = self._range
        numbers = self.columns[(high > low)[self.columns] & ~self._categorical[self.columns]]
        widths = (high - low)[numbers]
        deviations = np.full(len(low), np.inf)
        if len(numbers):
            *_, sampled = summarise_columns(self._sample_of(numbers), 1)
            # The ends of the range may not be in the sample.
            deviations[numbers] = np.maximum(sampled, widths * len(self._rows) ** -0.5)
        return deviations

    @lazy
    def _numbers(self) -> np.ndarray:
        return self.columns[np.isfinite(self._deviations[self.columns])]

    @lazy
    def _continuation(self) -> Continuation:
        sample = self._sample_of(self._numbers)
        return Continuation(sample, self._outcomes.numbers[: len(sample)], self._deviations[self._numbers])

    @lazy
    def _donors(self) -> Donors:
        return Donors(self._taken(self._sample_rows, self.columns), self._categorical[self.columns])

    def _is_ample(self, count: np.ndarray | int) -> np.ndarray:
        return np.greater_equal(count, max(AMPLE_ROWS, AMPLE_SHARE * len(self._rows)))

    @lazy
    def _strange_gaps(self) -> np.ndarray:
        """A mask of the columns in which training did not show what a missing value means."""
        assert self._matrix is not None
        missing = np.isnan(self._matrix)[self._rows]
        counts, strange = missing.sum(axis=0), np.ones(missing.shape[1], bool)
        targets = targets_of(self._outcomes, np.arange(len(missing)))
        targets = targets - targets.mean(axis=0)
        for column in np.flatnonzero(counts > 1):
            # A gap may go with the outcome. Its rows' own spread counts too, lest one rare event decide.
            theirs, rest = targets[missing[:, column]], 1 - counts[column] / len(missing)
            variances = np.maximum(targets.var(axis=0), theirs.var(axis=0)) * rest / len(theirs)
            strange[column] = (theirs.mean(axis=0) ** 2 <= SIGNIFICANT**2 * variances).all()
        return strange & ~(self._is_ample(counts) & self._learns_gaps)

    @lazy
    def _strange_levels(self) -> np.ndarray:
        """A mask of the categories in which new levels are not usual.

        Levels seen once show how usual they are.
        """
        strange = self._categorical.copy()
        for column in np.flatnonzero(strange):
            counts = np.unique(self._taken(self._rows, np.array([column])), return_counts=True)[1]
            once = int(np.count_nonzero(counts == 1))
            strange[column] = not (self._is_ample(once) or 2 * once > len(self._rows))
        return strange
