"""What the training rows vote for, labels or values, and how votes on them combine."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from nearkin._core.distinct import number_rows
from nearkin._core.votes.voting import (
    TIE_TOLERANCE,
    SortedPools,
    VoterLabels,
    VoterValues,
    Votes,
    pool_moments,
    pool_sums,
    row_quantiles,
)
from nearkin._input.targets import dense_codes, each_output
from nearkin._runtime.lazy import lazy
from nearkin._votes.indicators import Indicators
from nearkin._votes.row_weights import UNWEIGHTED, RowWeights


class Pools(NamedTuple):
    """Sets of rows that each vote as one: `of_row` numbers them from 0 to `size`.

    With `leave_out` there is a further voter for each row, `size + row`: the rest of its pool.
    """

    of_row: np.ndarray
    size: int
    leave_out: bool

    def sums(self, by_row: np.ndarray) -> np.ndarray:
        """The total of each voter's rows."""
        return pool_sums(by_row, self.of_row, self.size, self.leave_out)


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcomes(ABC):
    """An outcome for each training row, and its weight. The voters are `pools`, or else the rows."""

    weights: RowWeights = UNWEIGHTED
    pools: Pools | None = None

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def take(self, rows: np.ndarray | slice) -> Self:
        """The outcomes and sample weights of some rows."""

    @abstractmethod
    def columns(self, rows: np.ndarray | slice) -> list[np.ndarray]:
        """The outcomes of some rows as the user gave them, an array for each output."""

    @property
    @abstractmethod
    def numbers(self) -> np.ndarray:
        """The values or the codes, in shape (rows, outputs)."""

    @abstractmethod
    def y(self) -> np.ndarray:
        """All the outcomes, in the shape that the user gave."""

    def pooled(self, pools: Pools) -> Self:
        return replace(self, pools=pools)

    @lazy
    def places(self) -> np.ndarray | None:
        """How many of the k places each voter takes, or None if each takes one."""
        return (
            self.weights.places if self.pools is None else self.pools.sums(self._or_ones(self.weights.places))
        )

    @lazy
    def masses(self) -> np.ndarray | None:
        """What each voter's vote is multiplied by, or None for 1."""
        return self.weights.masses if self.pools is None else self.pools.sums(self.row_masses)

    @property
    def row_masses(self) -> np.ndarray:
        return self._or_ones(self.weights.masses)

    def _or_ones(self, by_row: np.ndarray | None) -> np.ndarray:
        return np.ones(len(self)) if by_row is None else by_row


class PooledLabels(NamedTuple):
    """An entry is the rows of one pool that have one label. Pool p has the entries from `first_entry[p]`."""

    pool_of_row: np.ndarray
    entry_of_row: np.ndarray
    first_entry: np.ndarray
    entry_masses: np.ndarray
    voter_masses: np.ndarray | None


@dataclass(frozen=True, eq=False)
class LabelOutcomes(Outcomes):
    """Labels, as positions in the sorted `classes` of each output: int32 `codes` of shape (outputs, rows).

    `cost[true, predicted]`, if given, decides the winner in place of the largest share. The codes of
    several outputs may be a sparse matrix of 0 and 1.
    """

    classes: list[np.ndarray]
    codes: Any
    cost: np.ndarray | None = None

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    def take(self, rows: np.ndarray | slice) -> Self:
        # With all the classes, so that `cost` and the probabilities suit a fold that lacks one.
        codes = self.codes[:, rows]
        return replace(
            self,
            codes=codes if issparse(codes) else np.ascontiguousarray(codes),
            weights=self.weights.take(rows),
        )

    def columns(self, rows: np.ndarray | slice) -> list[np.ndarray]:
        outputs = zip(self.classes, dense_codes(self.codes[:, rows]), strict=True)
        return [classes[codes] for classes, codes in outputs]

    @property
    def numbers(self) -> np.ndarray:
        return self._dense_codes.T

    def y(self) -> np.ndarray:
        return self.decode(self.numbers)

    def winners(self, votes: Votes, nearest: bool = False) -> np.ndarray:
        """Codes of shape (queries, outputs). A tie goes to the lowest, or first to the `nearest`."""
        if not nearest and self._indicators is not None:
            return self._indicators.winners(votes)
        if len(outputs := self._outputs) == 1:
            return outputs[0].winners(votes, nearest, self.cost)
        return np.hstack([output.winners(votes, nearest, None) for output in outputs])

    def winners_by_k(self, votes: Votes, ks: np.ndarray, nearest: bool = False) -> np.ndarray:
        """Shape (queries, ks, outputs), in one pass. The weighting must not depend on k."""
        return _joined([output.winners_by_k(votes, nearest, self.cost, ks) for output in self._outputs])

    def shares(self, votes: Votes) -> np.ndarray:
        """Each class's share of the vote, with the outputs side by side."""
        if self._indicators is not None:
            return self._indicators.shares(votes)
        return _joined([output.shares(votes) for output in self._outputs])

    def most_frequent(self) -> list[int]:
        """The code with the most weight in each output, or the lowest of those that tie."""
        totals = [np.bincount(codes, self.weights.masses) for codes in each_output(self.codes)]
        return [int((each * (1 + TIE_TOLERANCE) >= each.max()).argmax()) for each in totals]

    def by_output(self, shares: np.ndarray) -> list[np.ndarray]:
        if len(self.classes) == 1:
            return [shares]
        return np.hsplit(shares, np.cumsum([len(classes) for classes in self.classes[:-1]]))

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Codes of shape (queries, outputs) as labels, in the shape of y."""
        if len(self.classes) == 1:
            return self.classes[0][codes[:, 0]]
        return np.column_stack([classes[code] for classes, code in zip(self.classes, codes.T, strict=True)])

    @lazy
    def _dense_codes(self) -> np.ndarray:
        return dense_codes(self.codes)

    @lazy
    def _indicators(self) -> Indicators | None:
        """None if the votes need dense codes."""
        pools = self.pools
        if not issparse(self.codes) or (pools is not None and pools.leave_out):
            return None
        marks = self.codes.T.tocsr()
        if pools is not None and self.masses is not None:
            parts = self.row_masses / np.where(self.masses > 0, self.masses, 1)[pools.of_row]
            marks = csr_array((parts, (pools.of_row, np.arange(len(self)))), (pools.size, len(self))) @ marks
        return Indicators(marks, np.array([len(classes) for classes in self.classes]))

    @lazy
    def _outputs(self) -> list[VoterLabels]:
        return list(map(self._output, self._dense_codes, map(len, self.classes)))

    def _output(self, codes: np.ndarray, n_classes: int) -> VoterLabels:
        if (pools := self.pools) is None:
            return VoterLabels(codes, n_classes)
        entries, first_rows = number_rows(np.column_stack([pools.of_row, codes]))
        by_pool = pools.of_row[first_rows].argsort(kind="stable")
        first_rows = first_rows[by_pool]
        entries = by_pool.argsort().astype(np.int32)[entries]
        first_entry = pools.of_row[first_rows].searchsorted(np.arange(pools.size + 1))
        entry_masses = Pools(entries, len(first_rows), pools.leave_out).sums(self.row_masses)
        pooled = PooledLabels(pools.of_row, entries, first_entry, entry_masses, self.masses)
        return VoterLabels(codes[first_rows], n_classes, pooled)


@dataclass(frozen=True, eq=False)
class ValueOutcomes(Outcomes):
    """Numbers, as float64 `values` of shape (rows, outputs). `flat` says that y had one dimension."""

    values: np.ndarray
    flat: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, values=self.values[rows], weights=self.weights.take(rows))

    def columns(self, rows: np.ndarray | slice) -> list[np.ndarray]:
        return list(self.values[rows].T)

    @property
    def numbers(self) -> np.ndarray:
        return self.values

    def y(self) -> np.ndarray:
        return self.shaped(self.values)

    def means(self, votes: Votes) -> np.ndarray:
        """Shape (queries, outputs)."""
        return self._voters.means(votes)

    def means_by_k(self, votes: Votes, ks: np.ndarray) -> np.ndarray:
        """Shape (queries, ks, outputs), in one pass. The weighting must not depend on k."""
        return self._voters.means_by_k(votes, ks)

    def means_and_spreads(self, votes: Votes) -> np.ndarray:
        """Shape (queries, outputs, 2)."""
        return np.dstack([self._voters.means(votes), self._voters.spreads(votes)])

    def quantiles(self, votes: Votes, levels: np.ndarray) -> np.ndarray:
        """Shape (queries, outputs, levels)."""
        if self.pools is None:
            return np.stack([row_quantiles(votes, column, levels) for column in self.values.T], 1)
        return np.stack([column.quantiles(votes, levels) for column in self._sorted], 1)

    def shaped(self, result: np.ndarray) -> np.ndarray:
        """Without the axis of the outputs, if y had none."""
        return result[:, 0] if self.flat else result

    @lazy
    def _voters(self) -> VoterValues:
        if self.pools is None:
            return VoterValues(self.values)
        repeats = self._or_ones(self.weights.places)
        return VoterValues(pool_moments(self.values, self.row_masses, repeats, *self.pools))

    @lazy
    def _sorted(self) -> list[SortedPools]:
        assert self.pools is not None and self.masses is not None
        masses, (of_row, size, _) = self.row_masses, self.pools
        return [SortedPools(column, masses, of_row, size, self.masses) for column in self.values.T]


def _joined(outputs: list[np.ndarray]) -> np.ndarray:
    return outputs[0] if len(outputs) == 1 else np.concatenate(outputs, axis=-1)
