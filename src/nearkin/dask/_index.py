"""An index whose rows lie on a cluster: queries go to every shard, and answers merge by (distance, id)."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import dask.array as da
import numpy as np
from dask.sizeof import sizeof
from distributed import Future
from numpy.typing import DTypeLike, NDArray

from nearkin._core.merging import merge_nearest
from nearkin._input import Floats, Ids, Mask, read
from nearkin._input.errors import rows_from
from nearkin._input.stored import dtype_named
from nearkin._input.types import ArrayInput, MatrixInput
from nearkin._runtime.public import public
from nearkin._runtime.records import aligned
from nearkin._search import index as local
from nearkin._search.arguments import (
    DEFAULT_METRIC,
    Exclusion,
    GroupInput,
    IdInput,
    as_k,
    as_radii,
    default_metric,
    too_few,
)
from nearkin._search.internals import search_for_shard
from nearkin._search.methods.method import joined
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.metrics.learning import Learner
from nearkin._search.metrics.table import traits_of
from nearkin._search.requests import Filters
from nearkin._search.searchable import Neighbors, RadiusNeighbors
from nearkin._search.store.rounding import rounded, stored_type
from nearkin._search.store.selection import merge_within, nothing_within
from nearkin.dask._catalogue import Catalogue, Scope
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


@dataclass(frozen=True)
class Shard:
    """A block's rows in order of id. Its index knows rows by position, and groups by code."""

    rows: local.Index
    ids: Ids | int  # or just the first of consecutive ones

    def take(self, positions: Ids) -> Any:
        return self.rows.rows(positions)

    def ids_at(self, positions: Ids) -> Ids:
        ids = positions + self.ids if isinstance(self.ids, int) else self.ids[positions]
        return np.where(positions < 0, -1, ids)


@sizeof.register(Shard)
def _shard_bytes(shard: Shard) -> int:
    """Tells the scheduler that a shard is dearer to move than the queries."""
    sample = shard.rows.ids[:100]
    return int(1.25 * sizeof(shard.take(sample)) * len(shard.rows) / max(1, len(sample)))


@public("nearkin.dask")
class Index:
    """Nearest-neighbour search over the rows of a Dask array, with the answers of `nearkin.Index`.

    Each block of rows becomes an index on a worker of the current `distributed.Client`.

    Parameters
    ----------
    X : dask.array.Array of shape (n_rows, n_features)
    metric, p, metric_params, algorithm, recall, feature_weights, categorical
        As in `nearkin.Index`, but not "precomputed". What a metric learns, it learns from all of X.
    n_jobs : int, optional
        Threads for each task. By default what OMP_NUM_THREADS allows, which Dask sets to 1.
    ids, groups, dtype
        As in `nearkin.Index`. By default a row's id is its position in X. Ids and groups may be Dask arrays,
        and the client keeps a copy of them.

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
        metric: str | Callable[..., float] = DEFAULT_METRIC,
        p: float | None = 2,
        metric_params: Mapping[str, Any] | None = None,
        algorithm: str = "auto",
        recall: float | None = None,
        n_jobs: int | None = None,
        *,
        feature_weights: ArrayInput | None = None,
        categorical: ArrayInput | None = None,
        ids: ArrayInput | None = None,
        groups: GroupInput | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        X, metric = as_blocks(X), default_metric(p) if metric is DEFAULT_METRIC else metric
        if traits_of(metric).precomputed:
            raise ValueError("Precomputed distances cannot be sharded by row. Use nearkin.Index.")
        self.n_features = X.shape[1]
        arguments = MetricArguments(metric, p, metric_params, self.n_features, feature_weights, categorical)
        self.traits = arguments.traits
        self._catalogue = Catalogue(X.chunks[0], in_memory(ids), in_memory(groups))
        build = partial(
            local.Index,
            metric=metric,
            p=p,
            metric_params={
                **_learn(arguments, X, stored_type(dtype, arguments), self._catalogue.order()),
                **(metric_params or {}),
            },
            algorithm=algorithm,
            recall=recall,
            n_jobs=n_jobs,
            feature_weights=feature_weights,
            categorical=categorical,
            dtype=dtype,
        )
        self._checker = build(np.zeros((1, self.n_features)))
        if self.traits.learns:  # so that no worker's linear algebra rounds them its own way
            build = partial(build, metric_params=self._checker.metric.params)
        self._shards = Shards(partial(_make_shard, build), X, self._catalogue.parts())

    def __len__(self) -> int:
        return int(self._shards.starts[-1])

    def __contains__(self, id: object) -> bool:
        """Whether a row has this id."""
        if not isinstance(id, Integral) or not 0 <= int(id) < self.next_id:
            return False
        return bool(self._catalogue.places_of(np.array([id], np.int64))[0] >= 0)

    @property
    def ids(self) -> Ids:
        """The ids of the rows, ascending."""
        return self._catalogue.ids()

    @property
    def next_id(self) -> int:
        """One above the greatest id."""
        return self._catalogue.next_id

    def __repr__(self) -> str:
        return (
            f"<Index of {len(self)} rows x {self.n_features} features in {len(self._shards.futures)} shards>"
        )

    def check(self, Q: MatrixInput) -> None:
        """Raise the error that a search for these queries would, without searching."""
        self._checker.check(Q)

    def search(
        self,
        Q: MatrixInput | None,
        k: int,
        allow: ArrayInput | None = None,
        *,
        ids: ArrayInput | None = None,
        exclude: Exclusion | None = None,
        radius: ArrayInput | None = None,
        group: GroupInput | None = None,
        among: IdInput | None = None,
    ) -> Neighbors:
        """Find each query's k nearest rows, as `nearkin.Index.search` does. Q may be a Dask array."""
        k, filters = as_k(k), Filters(allow, exclude, group, among)
        Q, scope, radii = self._read(Q, ids, radius, filters)
        if radius is None and k > scope.eligible:
            raise too_few(k, scope.eligible, Q is None, filters.naming)
        answers = self._run(Q, scope, k, radii, partial(_merge_nearest, k))
        distances, indices = joined(answers or [merge_nearest([], 0, k)])
        if radius is None:
            filters.check_filled(indices)
        return Neighbors(distances, indices)

    def within(
        self,
        Q: MatrixInput | None,
        radius: ArrayInput,
        allow: ArrayInput | None = None,
        *,
        ids: ArrayInput | None = None,
        exclude: Exclusion | None = None,
        group: GroupInput | None = None,
        among: IdInput | None = None,
    ) -> RadiusNeighbors:
        """Find every row at most `radius` from each query, as `nearkin.Index.within` does."""
        filters = Filters(allow, exclude, group, among)
        Q, scope, radii = self._read(Q, ids, np.array(None) if radius is None else radius, filters)
        distances, rows, counts = joined(self._run(Q, scope, 0, radii, merge_within) or [nothing_within(0)])
        return RadiusNeighbors(distances, rows, np.concatenate([[0], counts.cumsum()]))

    def _read(
        self, Q: MatrixInput | None, ids: ArrayInput | None, radius: ArrayInput | None, filters: Filters
    ) -> tuple[MatrixInput | None, Scope, Floats | None]:
        if Q is not None and ids is not None:
            raise ValueError(
                "ids chooses among the stored rows, so it goes with Q=None. To filter, use among."
            )
        Q = with_sizes(Q) if isinstance(Q, da.Array) else in_memory(Q)
        own = None if Q is not None else self._catalogue.find(ids)
        count = count_rows(Q) if own is None else len(own)
        radii = None if radius is None else as_radii(radius, count, self.traits.negative)
        return Q, self._catalogue.scope(filters, count, own), radii

    def _batches(self, Q: Any, own: Ids | None, size: int) -> Iterator[tuple[slice, Future]]:
        """Runs of queries, each sent once, as a task: unlike scattered data, that outlives its worker."""
        if own is not None:
            for start in range(0, len(own), size):
                span = slice(start, start + size)
                yield span, self._shards.take(Shard.take, own[span])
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
        Q: MatrixInput | None,
        scope: Scope,
        k: int,
        radii: Floats | None,
        merge: Callable[[list[Any]], Any],
    ) -> list[Any]:
        """Each batch's merged answer. k is 0 for `within`."""
        shards, answers, running = self._shards, [], deque[Future]()
        masks = self._catalogue.packed_masks(scope.allowed)
        row_groups: dict[int, Future] = {}
        if scope.row_groups is not None:  # sent once, for all batches
            parts = np.split(scope.row_groups, shards.starts[1:-1])
            row_groups = {number: shards.client.submit(copy, parts[number], pure=False) for number in masks}
        for span, queries in self._batches(Q, scope.own, max(1, BATCH_VALUES // max(self.n_features, k))):
            limits, own, wanted, excluded = (
                None if each is None else each[span]
                for each in (radii, scope.own, scope.wanted, scope.excluded)
            )
            arguments = {
                number: (
                    queries,
                    k,
                    limits,
                    None if own is None else own - shards.starts[number],
                    bits,
                    wanted,
                    row_groups.get(number),
                    excluded,
                )
                for number, bits in masks.items()
            }
            running.append(shards.reduce(merge, shards.ask(_search, arguments)))
            if len(running) == IN_FLIGHT:
                answers.append(running.popleft().result())
        return answers + [future.result() for future in running]


def _make_shard(
    build: Callable[..., local.Index], block: MatrixInput, ids: Ids | int, groups: Ids | None
) -> Shard:
    if isinstance(ids, int):
        return Shard(build(block, groups=groups), ids)
    order = ids.argsort()
    return Shard(build(block, ids=order.argsort(), groups=groups), ids[order])


def _search(
    shard: Shard,
    Q: MatrixInput,
    k: int,
    radii: Floats | None,
    own: Ids | None,
    bits: NDArray[np.uint8] | None,
    wanted: Ids | None,
    row_groups: Ids | None,
    excluded: Ids | None,
) -> tuple[NDArray[Any], ...]:
    allow = None if bits is None else np.unpackbits(bits, count=len(shard.rows)).view(bool)
    filters = Filters(allow, None if excluded is None else (row_groups, excluded), wanted)
    search = search_for_shard(shard.rows, Q, min(k, len(shard.rows)), radii, own, filters)
    distances, positions, *counts = search.nearest() if k else search.within()
    return distances, shard.ids_at(positions), *counts


def _merge_nearest(k: int, parts: list[tuple[Floats, Ids]]) -> tuple[Floats, Ids]:
    # Arrays that have crossed the network may not be aligned.
    return merge_nearest(
        [(aligned(distances), aligned(ids)) for distances, ids in parts], len(parts[0][0]), k
    )


def _as_stored(metric: MetricArguments, rounding: str | None, block: MatrixInput) -> NDArray[Any]:
    rows = metric.check(read(block, "X", None), "X")
    return np.asarray((rows if rounding is None else rounded(rows, rounding, metric)).values)


def _check_block(metric: MetricArguments, rounding: str | None, block: MatrixInput) -> None:
    _as_stored(metric, rounding, block)


def _learn_columns(
    learn: Learner, categorical: Mask, order: Ids | slice, values: NDArray[Any], columns: slice
) -> dict[str, Any]:
    return dict(learn(read(values[order], "X", None), {}, categorical[columns]))


def _learn(metric: MetricArguments, X: da.Array, rounding: str | None, order: Ids | slice) -> dict[str, Any]:
    """The parameters that each shard would otherwise learn from its own rows alone.

    Sums round as on one machine, which takes the rows in this `order`.
    """
    if metric.traits.learn is None or metric.params.keys() & {"V", "VI", "ranges"}:
        return {}
    Shards(
        partial(_check_block, metric, rounding), X
    )  # a bad value should be named, not spoil the statistics
    if rounding is not None:
        X = X.map_blocks(partial(_as_stored, metric, rounding), meta=np.empty((0, 0), dtype_named(rounding)))
        X = X.astype(np.float64)
    if "VI" in metric.traits.parameters:
        return {"V": da.cov(X, rowvar=False, ddof=min(1, len(X) - 1)).compute()}
    runs = by_columns(partial(_learn_columns, metric.traits.learn, metric.categorical, order), X)
    return {key: np.concatenate([run[key] for run in runs]) for key in runs[0]}
