"""Search a batch at a time and reduce it in chunks, so that memory never grows as queries x rows."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from math import ceil, sqrt
from typing import Any, TypeVar

import numpy as np

from nearkin._runtime.progress import Progress
from nearkin._runtime.threads import in_chunks
from nearkin._votes.neighborhoods import PAIRS, Neighborhoods, Queries
from nearkin._votes.voters import Voters

T = TypeVar("T")

# A batch of radius queries is at most this many times the last one, whose results it is sized by.
BATCH_GROWTH = 32
LARGEST_BATCH = 1 << 16
# The numbers in the answers to one chunk of queries, such as their probabilities.
ANSWERS_PER_CHUNK = 1 << 19


def gathered(
    voters: Voters[Any],
    batches: Iterable[Neighborhoods],
    total: int,
    respond: Callable[[Neighborhoods], np.ndarray],
    threaded: bool,
) -> np.ndarray:
    """The responses to every batch in one array, in the order of the queries, made in small chunks."""
    batches = iter(batches)
    first = next(batches)
    if len(first.lists) == total and _count_votes(first) <= voters.votes_per_chunk:
        return respond(first)
    sample = respond(first.take(slice(1)))
    result = np.empty((total, *sample.shape[1:]), sample.dtype)
    batches = chain(iter([first]), batches)  # which lets go of it once used
    del first

    def fill(chunk: Neighborhoods) -> None:
        result[chunk.positions] = respond(chunk)

    with Progress(total) as progress:
        for found in batches:
            in_small_chunks(voters, found, fill, sample.size, threaded)
            progress.advance(len(found.lists))
    return result


def in_small_chunks(
    voters: Voters[Any],
    found: Neighborhoods,
    work: Callable[[Neighborhoods], T],
    answer_size: int,
    threaded: bool,
) -> list[T]:
    """`work` for runs of queries whose votes, and answers of `answer_size` numbers, stay in the cache."""
    count, n_votes = len(found.lists), _count_votes(found)
    if found.own_pools is None and count >= len(found.offsets):
        # Side by side, identical queries get one answer.
        found = found.take(found.lists.astype(np.min_scalar_type(len(found.offsets))).argsort(kind="stable"))
        n_votes = len(found.indices)
    size = min(count * voters.votes_per_chunk // (n_votes + 1), ANSWERS_PER_CHUNK // answer_size)
    threads = voters.threads() if threaded else 1
    return in_chunks(lambda start, end: work(found.take(slice(start, end))), count, max(1, size), threads)


def _count_votes(found: Neighborhoods) -> int:
    shares_lists = len(found.lists) != len(found.offsets) - 1
    return int(found.lengths().sum()) if shares_lists else len(found.indices)


def search_nearest(
    voters: Voters[Any], queries: Queries, positions: np.ndarray | None, needed: int, width: int
) -> Iterator[Neighborhoods]:
    """`Voters.nearest` for these queries, or with None for all, in equal batches of up to `PAIRS` pairs."""
    count = queries.size if positions is None else len(positions)
    size = ceil(count / ceil(count * width / PAIRS)) if count else 1
    if positions is None and size >= count:
        yield voters.nearest(queries, needed, width)
        return
    if positions is None:
        check_all(voters, queries)
    for start in range(0, count, size):
        span = slice(start, start + size)
        found = voters.nearest(queries.take(span if positions is None else positions[span]), needed, width)
        yield found._replace(positions=found.positions + start if positions is None else positions[span])


def check_all(voters: Voters[Any], queries: Queries) -> None:
    """Raise any error that a search would, so that it names a row of the whole and not of a batch."""
    if queries.ids is None:
        voters.index.check(queries.matrix)


def with_whole_ties(
    voters: Voters[Any], queries: Queries, found: Neighborhoods, radii: np.ndarray | None
) -> Iterator[Neighborhoods]:
    """`found`, with a new list for each query that `NeighborLists.unsettled` gave a radius."""
    if radii is None:
        yield found
        return
    if (settled := np.isnan(radii)).any():
        yield found.take(settled)
    yield from search_ties(voters, queries, found.positions[~settled], radii[~settled])


def search_ties(
    voters: Voters[Any], queries: Queries, positions: np.ndarray, radii: np.ndarray
) -> Iterator[Neighborhoods]:
    """As `search_within`, for radii that end in a tie, which may be of nearly all the rows."""
    if not voters.pools_disjoint_rows(len(positions)):
        return search_within(voters, queries, positions, radii)
    # So many that a batch's lists take about as long as its pass over all rows.
    pairs = min(PAIRS, 2 * len(voters.index) + voters.votes_per_chunk // 2)

    def next_size(count: int, found: int) -> float:
        # Each query lists the rows that share a column with any other, so lists grow as the square.
        return count * sqrt(pairs / found)

    return _in_batches(voters.pooled_within, queries, positions, radii, len(voters.index), next_size)


def search_within(
    voters: Voters[Any], queries: Queries, positions: np.ndarray, radii: np.ndarray
) -> Iterator[Neighborhoods]:
    """Search within a radius for each of these queries, in batches that find about `PAIRS` rows."""
    if len(positions) == queries.size <= max(1, PAIRS // len(voters.index)):
        yield voters.within(queries, radii)
        return
    if len(positions) == queries.size:
        check_all(voters, queries)
    yield from _in_batches(
        voters.within,
        queries,
        positions,
        radii,
        len(voters.index),
        lambda count, found: count * PAIRS / found,
    )


def _in_batches(
    within: Callable[[Queries, np.ndarray], Neighborhoods],
    queries: Queries,
    positions: np.ndarray,
    radii: np.ndarray,
    n_rows: int,
    next_size: Callable[[int, int], float],
) -> Iterator[Neighborhoods]:
    """Assume at first that a query finds every row. `next_size` gets the last batch's queries and pairs."""
    size = max(1, PAIRS // n_rows)
    # In random order one batch is like the next, however the queries are sorted.
    waiting = np.random.default_rng(0).permutation(len(positions))
    while len(waiting):
        batch, waiting = np.sort(waiting[:size]), waiting[size:]
        found = within(queries.take(positions[batch]), radii[batch])
        size = max(1, min(BATCH_GROWTH * size, LARGEST_BATCH, int(next_size(size, len(found.indices) + 1))))
        yield found._replace(positions=positions[batch])
