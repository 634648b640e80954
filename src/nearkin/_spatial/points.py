"""An index with the searches that the tree classes share."""

from math import inf
from typing import Self

import numpy as np

from nearkin._input import Floats, Ids, Mask, Rows, read
from nearkin._runtime import simd
from nearkin._runtime.lazy import lazy
from nearkin._runtime.threads import thread_count
from nearkin._search.index import Index
from nearkin._search.internals import sole_method
from nearkin._search.knn import nearest_directly
from nearkin._search.methods.method import Request
from nearkin._search.methods.tree import Tree
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.metrics.metric import Metric
from nearkin._spatial.arguments import Coordinates, with_jobs
from nearkin._spatial.ranges import IndexRanges, Ranges, TreeRanges

SMALL_TREE = 256  # points, of which a tree is quicker to build than an index


class PointSet:
    """Checked rows that never change, under a metric that has been fitted to them."""

    is_new = False  # whether nothing has been asked or built yet

    def __init__(self, rows: Rows, metric: MetricArguments) -> None:
        self._rows = rows  # type: ignore[assignment]
        self.is_new = True
        self._metric = metric

    @classmethod
    def of(cls, index: Index) -> Self:
        """`index` must never be edited."""
        points = cls.__new__(cls)
        vars(points).update(_metric=index.metric, index=index)
        return points

    @lazy
    def _rows(self) -> Rows:
        return read(self.index.rows(), "X", None)

    @lazy
    def index(self) -> Index:
        self.is_new = False
        return Index(self._rows, self._metric)

    @lazy
    def by_tree(self) -> TreeRanges | None:
        """The index's own tree if it has one over all rows, or else a new one. None if no tree can serve."""
        metric = self._metric
        if not isinstance(metric, Metric) or metric.compiled is None:
            return None
        count = len(self.index) if "index" in vars(self) else len(self._rows.values)
        if not count or not simd.kernels.searches_ranges(metric.compiled):
            return None
        tree = sole_method(self.index) if count > SMALL_TREE or "index" in vars(self) else None
        if not isinstance(tree, Tree):
            tree = Tree(metric, self._rows, thread_count(None) if count > SMALL_TREE else 1)
        return TreeRanges(tree, count) if tree.squares_fit else None

    @lazy
    def prefers_tree(self) -> bool:
        """Whether a tree is the quickest way to find the nearest rows."""
        return len(self._rows.values) <= SMALL_TREE or isinstance(sole_method(self.index), Tree)

    def nearest_once(self, Q: Coordinates, k: int, n_jobs: int | None) -> tuple[Floats, Ids] | None:
        """For a first search, which may well be the last. None if building something would be quicker."""
        self.is_new = False
        metric = self._metric
        return (
            nearest_directly(metric, self._rows.values, Q, k, n_jobs) if isinstance(metric, Metric) else None
        )

    def ranges(self, Q: Rows) -> Ranges:
        """The quickest way to search by radius for these queries, which are checked here."""
        self._metric.check(Q, "Q")
        return self.by_tree if Q.squares_fit and self.by_tree is not None else IndexRanges(self.index)

    def nearest(
        self, Q: Rows, k: int, radius: float, allowed: Mask | None, n_jobs: int | None
    ) -> tuple[Floats, Ids]:
        """As `Index.search` with a radius: places left over hold row -1, at infinity."""
        count = len(Q.values)
        if radius < 0 or not count:
            return np.full((count, k), inf), np.full((count, k), -1, np.int64)
        if (
            "index" not in vars(self)
            and allowed is None
            and len(self._rows.values) <= SMALL_TREE
            and (ranges := self.by_tree)
        ):
            radii = None if radius == inf else np.full(count, radius)
            return ranges.tree.nearest(Request(self._metric.check(Q, "x"), k, thread_count(n_jobs), radii))
        return with_jobs(self.index, n_jobs).search(Q, k, allowed, radius=radius)

    def count_pairs(
        self,
        Q: Rows,
        radii: Floats,
        cumulative: bool = True,
        query_weights: Floats | None = None,
        row_weights: Floats | None = None,
    ) -> Floats | Ids:
        """The pairs of a query and a row within each radius, or unless `cumulative` beyond the one before."""
        ranges, order = self.ranges(Q), radii.argsort(kind="stable")
        counts = np.zeros(len(radii))
        if len(radii):
            bins = ranges.histogram(Q.values, radii[order], thread_count(None), query_weights, row_weights)
            counts[order] = bins.cumsum() if cumulative else bins
        return counts.astype(np.int64) if query_weights is None and row_weights is None else counts
