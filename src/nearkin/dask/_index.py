"""An index whose rows lie on a cluster: queries go to every shard, and answers merge by (distance, row)."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.sizeof import sizeof
from distributed import Future
from numpy.typing import ArrayLike

from nearkin._input import Floats, Ids, Mask, read
from nearkin._input.errors import rows_from
from nearkin._runtime.public import public
from nearkin._search import index as local
from nearkin._search.arguments import as_ids, as_k, as_mask, as_radii, too_few
from nearkin._search.index import Neighbors, RadiusNeighbors
from nearkin._search.methods.method import joined, merge
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.metrics.learning import Learner
from nearkin._search.metrics.table import traits_of
from nearkin._search.store.snapshot import merge_within
from nearkin.dask._shards import (
    Shards,
    as_blocks,
    by_columns,
    count_rows,
    in_blocks,
    in_memory,
    with_sizes,
)

BATCH_VALUES = 1 << 19  # in one batch's queries, or its answer: under the size at which Dask warns
IN_FLIGHT = 4  # batches under way at once, so that workers do not wait for the client


@sizeof.register(local.Index)
def _shard_bytes(index: local.Index) -> int:
    """Tells the scheduler that a shard is dearer to move than the queries."""
    sample = index.ids[:100]
    return int(1.25 * sizeof(index.rows(sample)) * len(index) / max(1, len(sample)))


@public("nearkin.dask")
class Index:
    """Nearest-neighbour search over the rows of a Dask array, with the answers of `nearkin.Index`.

    Each block of rows becomes an index on a worker of the current `distributed.Client`.

    Parameters
    ----------
    X : dask.array.Array of shape (n_rows, n_features)
        A row's id is its position in X.
    metric, p, metric_params, algorithm, recall, feature_weights, categorical
        As in `nearkin.Index`, but not "precomputed". What a metric learns, it learns from all of X.
    n_jobs : int, optional
        Threads for each task. By default what OMP_NUM_THREADS allows, which Dask sets to 1.

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from nearkin.dask import Index
    >>> X = da.arange(8, chunks=4).reshape(-1, 1)
    >>> with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    ...     print(Index(X).search([[3.6]], k=3).indices)
    [[4 3 5]]
    """

    def __init__(
        self,
        X: da.Array,
        metric: str | Callable[..., float] = "euclidean",
        p: float | None = 2,
        metric_params: Mapping[str, Any] | None = None,
        algorithm: str = "auto",
        recall: float | None = None,
        n_jobs: int | None = None,
        *,
        feature_weights: ArrayLike | None = None,
        categorical: ArrayLike | None = None,
    ) -> None:
        X = as_blocks(X)
        if traits_of(metric).precomputed:
            raise ValueError("Precomputed distances cannot be sharded by row. Use nearkin.Index.")
        self.n_features = X.shape[1]
        arguments = MetricArguments(metric, p, metric_params, self.n_features, feature_weights, categorical)
        self.traits = arguments.traits
        build = partial(
            local.Index,
            metric=metric,
            p=p,
            metric_params={**_learn(arguments, X), **(metric_params or {})},
            algorithm=algorithm,
            recall=recall,
            n_jobs=n_jobs,
            feature_weights=feature_weights,
            categorical=categorical,
        )
        self._checker = build(np.zeros((1, self.n_features)))
        if self.traits.learns:  # so that no worker's linear algebra rounds them its own way
            build = partial(build, metric_params=self._checker.metric.params)
        self._shards = Shards(build, X)

    def __len__(self) -> int:
        return int(self._shards.starts[-1])

    def __repr__(self) -> str:
        return (
            f"<Index of {len(self)} rows x {self.n_features} features in {len(self._shards.futures)} shards>"
        )

    def check(self, Q: ArrayLike) -> None:
        """Raise the error that a search for these queries would, without searching."""
        self._checker.check(Q)

    def search(
        self, Q: ArrayLike | None, k: int, allow: ArrayLike | None = None, *, ids: ArrayLike | None = None
    ) -> Neighbors:
        """Find each query's k nearest rows, as `nearkin.Index.search` does. Q may be a Dask array."""
        k = as_k(k)
        own, masks, eligible = self._prepare(Q, allow, ids)
        if k > eligible:
            raise too_few(k, eligible, Q is None)
        answers = self._run(Q, own, masks, _nearest, lambda span: k, partial(merge, k=k), k)
        return Neighbors(*joined(answers or [(np.empty((0, k)), np.empty((0, k), np.int64))]))

    def within(
        self,
        Q: ArrayLike | None,
        radius: ArrayLike,
        allow: ArrayLike | None = None,
        *,
        ids: ArrayLike | None = None,
    ) -> RadiusNeighbors:
        """Find every row at most `radius` from each query, as `nearkin.Index.within` does."""
        own, masks, _ = self._prepare(Q, allow, ids)
        Q = with_sizes(Q) if isinstance(Q, da.Array) else in_memory(Q)
        radii = as_radii(radius, len(own) if own is not None else count_rows(Q), self.traits.negative)
        answers = self._run(Q, own, masks, _within, radii.__getitem__, merge_within, 1)
        nothing = np.empty(0), np.empty(0, np.int64), np.zeros(len(radii), np.int64)
        distances, rows, counts = joined(answers or [nothing])
        return RadiusNeighbors(distances, rows, np.concatenate([[0], counts.cumsum()]))

    def _prepare(self, Q: Any, allow: Any, ids: Any) -> tuple[Ids | None, dict[int, Any], int]:
        """The queries' own ids, the mask of each shard to ask, and the fewest rows that a query may have."""
        own = None
        if Q is None:
            own = np.arange(len(self), dtype=np.int64) if ids is None else as_ids(ids)
            if (unknown := own[(own < 0) | (own >= len(self))]).size:
                raise ValueError(f"No stored row has the id {unknown[0]}: there are {len(self)} rows.")
        elif ids is not None:
            raise ValueError("ids chooses among the stored rows, so it goes with Q=None.")
        if allow is None:
            return own, dict.fromkeys(range(len(self._shards.futures))), len(self) - (own is not None)
        mask = as_mask(allow, len(self))
        parts = enumerate(np.split(mask, self._shards.starts[1:-1]))
        eligible = int(mask.sum()) - (own is not None and bool(mask[own].any()))
        return own, {number: np.packbits(part) for number, part in parts if part.any()}, eligible

    def _batches(self, Q: Any, own: Ids | None, size: int) -> Iterator[tuple[slice, Future]]:
        """Runs of queries, each sent once, as a task: unlike scattered data, that outlives its worker."""
        if own is not None:
            for start in range(0, len(own), size):
                span = slice(start, start + size)
                yield span, self._shards.take(local.Index.rows, own[span])
            return
        done = 0
        for block in in_blocks(Q):
            with rows_from(done):
                self.check(block)
            values = read(block, "Q", None).values
            for start in range(0, values.shape[0], size):
                batch = values[start : start + size]
                span = slice(done, done := done + batch.shape[0])
                yield span, self._shards.client.submit(copy, batch, pure=False)

    def _run(
        self,
        Q: Any,
        own: Ids | None,
        masks: dict[int, Any],
        search: Callable[..., Any],
        limit: Callable[[slice], Any],
        combine: Callable[[list[Any]], Any],
        width: int,
    ) -> list[Any]:
        """Each batch's merged answer. `limit` gives a batch's k or radii."""
        shards, answers, running = self._shards, [], deque[Future]()
        for span, queries in self._batches(Q, own, max(1, BATCH_VALUES // max(self.n_features, width))):
            asked = queries, limit(span), None if own is None else own[span]
            arguments = {number: (int(shards.starts[number]), mask, *asked) for number, mask in masks.items()}
            if arguments:
                running.append(shards.reduce(combine, shards.ask(search, arguments)))
            if len(running) == IN_FLIGHT:
                answers.append(running.popleft().result())
        return answers + [future.result() for future in running]


def _unpacked(bits: Any, index: local.Index) -> Mask | None:
    return None if bits is None else np.unpackbits(bits, count=len(index)).view(bool)


def _nearest(
    index: local.Index, start: int, bits: Any, Q: Any, k: int, own: Ids | None
) -> tuple[Floats, Ids]:
    allow = _unpacked(bits, index)
    most = len(index) if allow is None else int(allow.sum())
    distances, rows = index.search(Q, min(k + (own is not None), most), allow)
    rows += start
    return distances, rows if own is None else np.where(rows == own[:, None], -1, rows)


def _within(
    index: local.Index, start: int, bits: Any, Q: Any, radii: Floats, own: Ids | None
) -> tuple[Floats, Ids, Ids]:
    distances, rows, offsets = index.within(Q, radii, _unpacked(bits, index))
    rows += start
    if own is None:
        return distances, rows, np.diff(offsets)
    kept = rows != own.repeat(np.diff(offsets))
    return distances[kept], rows[kept], np.diff(np.concatenate([[0], kept.cumsum()])[offsets])


def _check_block(metric: MetricArguments, block: Any) -> None:
    metric.check(read(block, "X", None), "X")


def _learn_columns(learn: Learner, categorical: Mask, values: Any, columns: slice) -> dict[str, Any]:
    return dict(learn(read(values, "X", None), {}, categorical[columns]))


def _learn(metric: MetricArguments, X: da.Array) -> dict[str, Any]:
    """The parameters that each shard would otherwise learn from its own rows alone."""
    if metric.traits.learn is None or metric.params.keys() & {"V", "VI", "ranges"}:
        return {}
    Shards(partial(_check_block, metric), X)  # a bad value should be named, not spoil the statistics
    if "VI" in metric.traits.parameters:
        return {"V": da.cov(X, rowvar=False, ddof=min(1, len(X) - 1)).compute()}
    runs = by_columns(partial(_learn_columns, metric.traits.learn, metric.categorical), X)
    return {key: np.concatenate([run[key] for run in runs]) for key in runs[0]}
