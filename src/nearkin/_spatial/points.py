"""An index with the searches that the tree classes share."""

from functools import lru_cache
from math import inf
from types import ModuleType

import numpy as np

from nearkin._input import Floats, Ids, Mask, Rows, read
from nearkin._runtime import simd
from nearkin._runtime.lazy import lazy
from nearkin._runtime.threads import thread_count
from nearkin._search.index import Index
from nearkin._search.internals import fitted_metric, sole_method
from nearkin._search.methods.tree import Tree
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.metrics.metric import Metric
from nearkin._spatial.arguments import with_jobs
from nearkin._spatial.ranges import IndexRanges, Ranges, TreeRanges


@lru_cache(maxsize=32)
def _minkowski(p: float, columns: int, kernels: ModuleType) -> Metric:
    return Metric(MetricArguments("minkowski", p, None, columns), Rows(np.empty((0, columns))))


def minkowski(p: float, columns: int, boxsize: Floats | None) -> MetricArguments:
    """Without a box, all trees share one compiled metric, which takes longer to make than a small tree."""
    if boxsize is None:
        return _minkowski(float(p), columns, simd.kernels)
    return MetricArguments("minkowski", p, {"boxsize": boxsize}, columns)


class PointSet:
    """`index` must never be edited."""

    def __init__(self, index: Index) -> None:
        self.index = index

    @lazy
    def by_tree(self) -> TreeRanges | None:
        """The index's own tree if it has one over all rows, or else a new one. None if no tree can serve."""
        index = self.index
        if not len(index):
            return None
        metric = fitted_metric(index)
        if metric.compiled is None or not simd.kernels.sums_are_distances(metric.compiled):
            return None
        tree = sole_method(index)
        if not isinstance(tree, Tree):
            tree = Tree(metric, read(index.rows(), "X", None), thread_count(None))
        return TreeRanges(tree, len(index)) if tree.squares_fit else None

    def ranges(self, Q: Rows) -> Ranges:
        """The quickest way to search by radius for these queries, which are checked here."""
        self.index.check(Q)
        return self.by_tree if Q.squares_fit and self.by_tree is not None else IndexRanges(self.index)

    def nearest(
        self, Q: Rows, k: int, radius: float, allowed: Mask | None, n_jobs: int | None
    ) -> tuple[Floats, Ids]:
        """As `Index.search`, but k may exceed the rows: places left over hold row -1, at infinity."""
        index = with_jobs(self.index, n_jobs)
        available = len(index) if allowed is None else int(np.count_nonzero(allowed))
        if k <= available and radius >= 0:
            return index.search(Q, k, allowed, radius=None if radius == inf else radius)
        distances = np.full((len(Q.values), k), inf)
        rows = np.full((len(Q.values), k), -1, np.int64)
        if available and radius >= 0:
            distances[:, :available], rows[:, :available] = self.nearest(
                Q, available, radius, allowed, n_jobs
            )
        return distances, rows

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
