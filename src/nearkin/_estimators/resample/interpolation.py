"""The values of SMOTE's new rows, from those of their two parents and of the first one's neighbours."""

from typing import Any

import numpy as np
from scipy import sparse

from nearkin._core.distinct import number_rows
from nearkin._estimators.resample.finder import Finder, ForeignIndex, voters_of
from nearkin._runtime.threads import in_chunks
from nearkin._search.index import Index
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import LabelOutcomes
from nearkin._votes.row_weights import RowWeights

VALUES_PER_CHUNK = 2**16


def neighbors_vote(
    finder: Finder, index: Index | ForeignIndex, rows: np.ndarray, n_levels: dict[int, int], ids: np.ndarray
) -> np.ndarray:
    """The neighbours' vote on each column in `n_levels`, for those of the rows `ids` that have a value."""
    columns = np.array(list(n_levels))
    values = rows[:, columns].astype(np.float64)
    known = ~np.isnan(values)
    winners = values[ids]
    # Columns that are known in the same rows have the same voters, and share a search.
    patterns, first = number_rows(np.ascontiguousarray(known.T))
    for pattern, voting in enumerate(known.T[first]):
        if voting.sum() > 1:
            alike = patterns == pattern
            classes = [np.arange(n_levels[column]) for column in columns[alike].tolist()]
            codes = np.ascontiguousarray(np.fmax(values[:, alike], 0).T, np.int32)
            outcomes = LabelOutcomes(classes, codes, weights=RowWeights.of(voting.astype(np.float64)))
            winners[:, alike] = finder.rule().answer(
                voters_of(index, outcomes), Queries(None, ids), LabelOutcomes.winners
            )
    return np.where(known[ids], winners, np.nan)


def with_flags_of_nearer(
    new: Any, rows: Any, flags: list[int], first: np.ndarray, second: np.ndarray, past_half: np.ndarray
) -> Any:
    """`new` with all these flags from the nearer parent, or from the first if either lacks one."""
    if sparse.issparse(rows):
        is_flag = np.isin(np.arange(rows.shape[1]), flags)
        return new.multiply(~is_flag) + rows[np.where(past_half, second, first)].multiply(is_flag)
    values = rows[:, flags]
    complete = ~np.isnan(values).any(axis=1)
    new[:, flags] = values[np.where(past_half & complete[first] & complete[second], second, first)]
    return new


def between(rows: Any, first: np.ndarray, second: np.ndarray, steps: np.ndarray, threads: int) -> Any:
    """Points part of the way from each first row to its second, where that has a value."""
    rows = rows.astype(np.float64)
    if sparse.issparse(rows):
        return rows[first] + (rows[second] - rows[first]).multiply(steps)
    rows = np.ascontiguousarray(rows)
    new, incomplete = np.empty((len(first), rows.shape[1])), np.isnan(rows).any()

    def work(start: int, end: int) -> None:
        origin, move = rows.take(first[start:end], axis=0), rows.take(second[start:end], axis=0)
        move -= origin
        move *= steps[start:end]
        if incomplete:
            move[np.isnan(move)] = 0
        np.add(origin, move, out=new[start:end])

    in_chunks(work, len(new), max(1, VALUES_PER_CHUNK // rows.shape[1]), threads)
    return new
