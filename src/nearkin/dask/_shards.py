"""Objects on the workers, one for each block of rows, and the ways to ask all of them something.

Everything is an ordinary task, so the scheduler redoes whatever a lost worker held.
"""

from collections.abc import Callable, Iterator, Sequence, Sized
from itertools import repeat
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Future, get_client, wait

from nearkin._input import Ids
from nearkin._input.errors import rows_from

FAN_IN = 16  # answers that one task merges
GATHERED_VALUES = 1 << 24  # values that a task gathers to learn from, unless two columns hold more


def as_blocks(X: Any) -> da.Array:
    """X in blocks of whole rows, none empty."""
    if not isinstance(X, da.Array):
        raise TypeError(
            f"X must be a Dask array, got {type(X).__name__}. Use dask.array.from_array, or a Dask "
            "DataFrame's to_dask_array; data on one machine needs only the classes in nearkin itself."
        )
    X = with_sizes(X)
    if X.ndim != 2 or not X.size:
        raise ValueError(f"X needs two dimensions, with a row and a column, but its shape is {X.shape}.")
    return X.rechunk((tuple(size for size in X.chunks[0] if size), -1))


def with_sizes(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def in_blocks(Q: Any) -> Iterator[Any]:
    """Queries as they are, or a Dask array's a block of rows at a time."""
    if isinstance(Q, da.Array) and Q.ndim == 2 and with_sizes(Q).size:
        return (block.compute() for block in as_blocks(Q).blocks)
    return iter([in_memory(Q)])


def in_memory(values: Any) -> Any:
    return values.compute() if dask.is_dask_collection(values) else values


def count_rows(Q: Any) -> int:
    """Of queries in any container. What is no table has none, and is left for the search to refuse."""
    shape = getattr(Q, "shape", None)
    return int(shape[0]) if shape else len(Q) if isinstance(Q, Sized) and shape is None else 0


def by_columns(learn: Callable[[np.ndarray, slice], Any], X: da.Array) -> list[Any]:
    """`learn(values, columns)` for runs of whole columns, each run gathered on one worker.

    Statistics of whole columns round as they do on one machine, which merged ones would not.
    """
    count, columns = X.shape
    runs = max(1, columns // max(2, GATHERED_VALUES // count))  # NumPy sums a lone column in another order
    edges = [columns * run // runs for run in range(runs + 1)]
    gathered = X.rechunk((-1, tuple(np.diff(edges).tolist())), method="tasks").to_delayed().ravel()
    spans = map(slice, edges, edges[1:])
    return get_client().compute(list(map(dask.delayed(learn), gathered, spans)), sync=True)


def _make(make: Callable[..., Any], block: Any, start: int, *arguments: object) -> Any:
    with rows_from(start):
        return make(block, *arguments)


def _reorder(order: Ids, *parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts)[order]


class Shards:
    """`make(block, *arguments[number])` for each block, kept on the workers while this object lives."""

    def __init__(
        self, make: Callable[..., Any], array: da.Array, arguments: Sequence[tuple[object, ...]] | None = None
    ) -> None:
        self.client = get_client()
        self.starts = np.cumsum([0, *array.chunks[0]], dtype=np.int64)
        blocks = zip(array.to_delayed().ravel(), self.starts.tolist(), arguments or repeat(()), strict=False)
        tasks = [dask.delayed(_make, pure=False)(make, block, start, *more) for block, start, more in blocks]
        self.futures: list[Future] = self.client.compute(tasks)
        wait(self.futures)
        for future in self.futures:
            if future.status in ("error", "cancelled"):
                future.result()  # raises its error

    def ask(self, function: Callable[..., Any], arguments: dict[int, tuple[Any, ...]]) -> list[Future]:
        """`function(shard, *arguments[number])` for these shards, each where the shard is."""
        homes = self.client.who_has([self.futures[number] for number in arguments])
        return [
            self.client.submit(
                function,
                self.futures[number],
                *given,
                workers=homes.get(self.futures[number].key) or None,
                allow_other_workers=bool(homes.get(self.futures[number].key)),
                pure=False,
            )
            for number, given in arguments.items()
        ]

    def take(self, take: Callable[[Any, Ids], np.ndarray], rows: Ids) -> Future:
        """These rows of the whole. `take(shard, rows)` gives some of a shard's own."""
        order = rows.argsort(kind="stable")
        parts = enumerate(np.split(rows[order], rows[order].searchsorted(self.starts[1:-1])))
        found = self.ask(take, {i: (part - self.starts[i],) for i, part in parts if len(part)})
        return self.client.submit(_reorder, order.argsort(), *found, pure=False)

    def reduce(self, merge: Callable[[list[Any]], Any], parts: list[Future]) -> Future:
        """Merge on the workers, in a tree, so that only the final answer reaches the client."""
        while True:
            groups = [parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN)]
            parts = [self.client.submit(merge, group, pure=False) for group in groups]
            if len(parts) == 1:
                return parts[0]
