"""SciPy's kd-tree interface."""

from math import inf
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from nearkin._input import Floats, Ids, Mask, read
from nearkin._runtime.formats import FORMAT, check_format
from nearkin._runtime.lazy import lazy
from nearkin._runtime.public import public
from nearkin._runtime.threads import thread_count
from nearkin._search.metrics.metric import Metric, plain_metric
from nearkin._spatial import arguments, containers
from nearkin._spatial.arguments import ROUNDING_ALLOWANCE, Coordinates, read_only
from nearkin._spatial.points import PointSet
from nearkin._spatial.ranges import Found

# Fewer points are indexed by the first search that needs it. Of two trees that meet, one never is.
INDEXED_AT_ONCE_FROM = 10_000
# Queries times k times columns: so few are answered in one compiled call, which takes no threads.
FEW_VALUES = 600
POINTS_PER_QUERY = 4  # that can be read, or built into a tree, in the time of one query


@public("nearkin.spatial")
class cKDTree:
    """SciPy's kd-tree. Every answer is exact, and of neighbours at one distance the lowest index is first.

    Parameters
    ----------
    data : array-like of shape (n, m)
        The points, which are copied. A 1-D array is n points on a line, as in pykdtree.
    leafsize, compact_nodes, balanced_tree
        Accepted and not used.
    copy_data : bool, default=False
        Whether the attribute `data` is a copy too. No attribute can be written to.
    boxsize : float or array-like of shape (m,), optional
        The period of each column, or 0 for none. The points must lie in [0, boxsize).

    Attributes
    ----------
    data : float64 array of shape (n, m)
    n, m, leafsize : int
    mins, maxes : float64 array of shape (m,)
    boxsize : float64 array of shape (m,), or None
    indices : int64 array of shape (n,)
        Every point, in the order of the leaves if there are fewer than 16 columns.

    Examples
    --------
    >>> from nearkin.spatial import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [6, 8]])
    >>> tree.query([[0, 4]], k=2, distance_upper_bound=3.5)
    (array([[ 3., inf]]), array([[1, 3]]))
    >>> tree.query_ball_point([0, 0], 5, return_sorted=True)
    [0, 1]
    """

    _given: Coordinates | None = None  # the caller's own array, where `data` is a view of it

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        points = arguments.as_coordinates(data, "data")
        self._on_line = points.ndim == 1
        if self._on_line:
            points = points[:, None]
        if points.ndim != 2:
            raise ValueError(f"data must be of shape (n, m), for n points of m columns, got {points.shape}.")
        if leafsize < 1:
            raise ValueError(f"leafsize must be at least 1, got {leafsize!r}.")
        self._n, self._m = points.shape
        if not self._m:
            raise ValueError(f"data needs at least one column, but its shape is {points.shape}.")
        self._leafsize = int(leafsize)
        self._periods = None if boxsize is None else arguments.as_boxsize(boxsize, self._m)
        rows = arguments.finite_rows(points, "data", copy=True)  # which a write to `data` cannot reach
        is_in_box = self._periods is None or arguments.lie_within(rows.values, self._periods)
        self._rows = rows if is_in_box and rows.squares_fit else self._metric(2).check(rows, "data")
        self._by_power: dict[float, PointSet] = {}
        if self._n >= INDEXED_AT_ONCE_FROM:
            self._point_set(2).index  # noqa: B018
        if points.dtype == np.float64 and points.flags.c_contiguous and not copy_data:
            self._given = points

    @property
    def n(self) -> int:
        return self._n

    @property
    def m(self) -> int:
        return self._m

    @property
    def leafsize(self) -> int:
        return self._leafsize

    @property
    def boxsize(self) -> Floats | None:
        return None if self._periods is None else read_only(np.array(self._periods))

    @property
    def tree(self) -> NoReturn:
        raise AttributeError("nearkin's tree has no nodes to walk or count. For those, use SciPy's.")

    size = tree

    def _metric(self, p: float) -> Metric:
        return plain_metric("minkowski", float(p), self._m, self._periods)

    def _point_set(self, p: float) -> PointSet:
        """The points under the p-norm, which are indexed when first asked for."""
        if p not in self._by_power:
            if not p >= 1:
                raise ValueError(f"Only p-norms with 1 <= p <= infinity are permitted, got p = {p!r}.")
            self._by_power[p] = PointSet(self._rows, self._metric(p))
        return self._by_power[p]

    @property
    def _points(self) -> Coordinates:
        return self._rows.values

    @lazy
    def data(self) -> Floats:
        return read_only(np.asarray(self._points if self._given is None else self._given, np.float64))

    @lazy
    def mins(self) -> Floats:
        return read_only(self._points.min(0).astype(np.float64) if self._n else np.zeros(self._m))

    @lazy
    def maxes(self) -> Floats:
        return read_only(self._points.max(0).astype(np.float64) if self._n else np.zeros(self._m))

    @lazy
    def indices(self) -> Ids:
        rows, ranges = np.arange(self._n), self._point_set(2).by_tree
        if ranges is not None:
            rows = ranges.tree.engine.in_leaf_order(rows)[: self._n].astype(np.int64)
        return read_only(rows)

    def _queries(self, x: ArrayLike) -> tuple[Coordinates, tuple[int, ...]]:
        """The points as a C-ordered matrix within the box, and the shape that they came in."""
        Q = arguments.as_coordinates(x, "x")
        if self._on_line and Q.ndim < 2:
            Q = Q[..., None]
        shape = Q.shape
        if not shape or shape[-1] != self._m:
            raise ValueError(f"x must consist of vectors of length {self._m}, but has shape {shape}.")
        Q = np.ascontiguousarray(Q if len(shape) == 2 else Q.reshape(-1, self._m))
        return Q if self._periods is None else arguments.wrapped(Q, self._periods), shape[:-1]

    def _beside(self, other: "cKDTree") -> "cKDTree":
        """`other`, which may be SciPy's, as a tree of ours in the same box as this one."""
        if other.m != self._m:
            raise ValueError(f"The trees differ in dimensionality: {self._m} columns against {other.m}.")
        if isinstance(other, cKDTree) and other._periods == self._periods:
            return other
        return cKDTree(self._queries(other.data)[0], boxsize=self._periods)

    def query(
        self,
        x: ArrayLike,
        k: int | ArrayLike = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float | None = inf,
        workers: int | None = None,
        *,
        sqr_dists: bool = False,
        mask: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """Find the nearest points.

        Parameters
        ----------
        x : array-like of shape (..., m)
            A point with NaN or infinity has no neighbours, as in pykdtree. It is refused if x is 1-D.
        k : int or list of int, default=1
            How many neighbours, or which: [1, 3] is the nearest and the third nearest.
        eps : float, default=0
            Accepted and not used.
        p : float, default=2
            The Minkowski power, from 1 to infinity.
        distance_upper_bound : float, optional
            Only points nearer than this are found.
        workers : int, optional
            Threads. None and -1 use all cores.
        sqr_dists : bool, default=False
            Return the squares of the distances, as in pykdtree.
        mask : array-like of bool of shape (n,), optional
            Points marked True are left out, as in pykdtree.

        Returns
        -------
        distances, indices : arrays of shape (..., k)
            Without the last axis if k is 1. A missing neighbour has index n, at infinity.
        """
        count, ranks = (k, None) if type(k) is int and k > 0 else arguments.as_ranks(k)
        Q, leading = self._queries(x)
        shape = (*leading, count) if count > 1 or ranks is not None else leading
        radius = arguments.radius_below(distance_upper_bound)
        points, found = self._point_set(p), None
        if points.is_new and mask is None and radius == inf:
            found = points.nearest_once(Q, count, None if workers is None else arguments.as_jobs(workers))
            if found is not None and (count == 1 or len(shape) != 2):
                found = found[0].reshape(shape), found[1].reshape(shape)
        if found is None and mask is None:
            is_few = len(Q) == 1 or (
                len(Q) * count * self._m <= FEW_VALUES and workers in (None, 1, -1) and points.prefers_tree
            )
            if is_few and points.by_tree is not None:
                found = points.by_tree.tree.engine.nearest(Q, count, radius, None, shape)
        if found is None:
            n_jobs = arguments.as_jobs(workers)
            queries = read(Q, "x", n_jobs) if leading else arguments.finite_rows(Q, "x")
            allowed = None if mask is None else arguments.as_allowed(mask, self._n)
            if arguments.is_finite(queries):
                distances, indices = points.nearest(queries, count, radius, allowed, n_jobs)
            else:
                distances, indices = self._nearest_to_finite(points, Q, count, radius, allowed, n_jobs)
            found = distances.reshape(shape), indices.reshape(shape)

        distances, indices = found
        if radius < inf or count > self._n or mask is not None:
            indices[indices < 0] = self._n
        if sqr_dists:
            distances *= distances
        if ranks is not None:
            return distances[..., ranks], indices[..., ranks]
        return (distances, indices) if shape else self._scalars(distances, indices)

    def _nearest_to_finite(
        self,
        points: PointSet,
        Q: Coordinates,
        k: int,
        radius: float,
        allowed: Mask | None,
        n_jobs: int | None,
    ) -> tuple[Floats, Ids]:
        """As in pykdtree, the other queries have no neighbours. They may be pixels that lie off the map."""
        finite = np.isfinite(Q).all(axis=1)
        distances, indices = np.full((len(Q), k), inf), np.full((len(Q), k), self._n, np.int64)
        distances[finite], indices[finite] = points.nearest(
            read(Q[finite], "x", n_jobs), k, radius, allowed, n_jobs
        )
        return distances, indices

    @staticmethod
    def _scalars(distance: Floats, index: Ids) -> tuple[float, int | np.integer]:
        return float(distance), int(index)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = None,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Find the points at a distance of at most r.

        Parameters
        ----------
        x : array-like of shape (..., m)
        r : float or array-like of shape (...)
        p, workers
            As in `query`.
        eps : float, default=0
            Above 0, points that are beyond r only by rounding are found too.
        return_sorted : bool, optional
            Whether each list ascends. By default it does unless x is one point.
        return_length : bool, default=False
            Count the points, without listing them.

        Returns
        -------
        list of int, or an array of shape (...) of such lists or of their lengths
        """
        Q, leading = self._queries(x)
        points = self._point_set(p)
        by_row = bool(leading) if return_sorted is None else return_sorted
        if not leading and not eps and isinstance(r, float | int) and r >= 0 and points.by_tree is not None:
            kernel = points.by_tree.kernel
            found = kernel.count_near_one(Q, r) if return_length else kernel.rows_near_one(Q, r, by_row)
            if found is not None:
                return np.intp(found) if return_length else found

        threads = thread_count(arguments.as_jobs(workers))
        ranges = points.ranges(arguments.finite_rows(Q, "x", threads))
        radii = arguments.one_for_each(arguments.as_radii(r, "r", eps), leading)
        if return_length:
            return ranges.counts(Q, radii, threads).reshape(leading)[()]
        lists = containers.as_lists(ranges.within(Q, radii, threads, by_row, False), self._n)
        return np.fromiter(lists, object, len(lists)).reshape(leading)[()]

    def query_ball_tree(
        self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each point of this tree, an ascending list of the points of `other` within r of it."""
        Q, other = self._points, self._beside(other)
        radius, threads = arguments.as_radius(r, "r", eps), thread_count(None)
        # Turning the pairs round costs more than finding them, unless most points have none.
        if self._n > POINTS_PER_QUERY * other.n and self._n >= INDEXED_AT_ONCE_FROM:
            ranges, radii = self._point_set(p).ranges(other._rows), np.full(other.n, radius)
            if ranges.counts(other._points, radii, threads).sum() < self._n:
                found = ranges.within(other._points, radii, threads, False, False)
                return containers.as_lists([Found.by_row(found, self._n)], other.n)
        found = (
            other._point_set(p).ranges(self._rows).within(Q, np.full(self._n, radius), threads, True, False)
        )
        return containers.as_lists(found, other.n)

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set") -> Any:
        """The pairs (i, j) of points within r of each other, with i < j, in no particular order.

        `output_type` is "set", or "ndarray" for an array of two columns, which is much quicker.
        """
        arguments.check_choice(output_type, ("set", "ndarray"), "output_type")
        ranges, threads = self._point_set(p).ranges(self._rows), thread_count(None)
        parts = ranges.pairs(arguments.as_radius(r, "r", eps), threads)
        if output_type == "set":
            return containers.as_set(parts, self._n)
        return containers.as_pair_array(parts, threads)

    def count_neighbors(
        self,
        other: "cKDTree",
        r: ArrayLike,
        p: float = 2.0,
        weights: tuple[ArrayLike | None, ArrayLike | None] | ArrayLike | None = None,
        cumulative: bool = True,
    ) -> Any:
        """Count the pairs of a point of this tree and one of `other` that lie within r, without storing them.

        Parameters
        ----------
        other : cKDTree
        r : float or 1-D array-like
        p : float, default=2
        weights : tuple of two arrays or None, or array-like, optional
            Of this tree's points and of the other's. A pair counts for the product of its weights.
            One array serves both if `other` is this tree.
        cumulative : bool, default=True
            If False, r must not descend, and each count leaves out the pairs within the radius before it.

        Returns
        -------
        number, or array like r
            Integers, unless there are weights.
        """
        radii = arguments.as_radii(r, "r")
        if radii.ndim > 1:
            raise ValueError(f"r must be a number or a 1-D array, got shape {radii.shape}.")
        if not cumulative and (radii.ravel()[1:] < radii.ravel()[:-1]).any():
            raise ValueError("r must be non-decreasing for non-cumulative counting.")
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise ValueError("Two different trees need a tuple of weights, one array or None for each.")
            weights = weights, weights
        small, large = self, self._beside(other)
        query_weights = arguments.as_weights(weights[0], small.n)
        row_weights = arguments.as_weights(weights[1], large.n)
        if small.n > large.n:  # the time grows more slowly with the rows than with the queries
            small, large = large, small
            query_weights, row_weights = row_weights, query_weights
        points = large._point_set(p)
        if radii.size and small._lies_within(large, min(radii.ravel().tolist()), p):
            total = small.n if query_weights is None else query_weights.sum().item()
            total *= large.n if row_weights is None else row_weights.sum().item()
            return np.where(cumulative | (np.arange(radii.size) == 0), total, 0) if radii.ndim else total
        counts = points.count_pairs(small._rows, radii.ravel(), cumulative, query_weights, row_weights)
        return counts if radii.ndim else counts.item()

    def _lies_within(self, larger: "cKDTree", radius: float, p: float) -> bool:
        """Whether the radius surely holds every pair. False too if counting would be as quick to tell."""
        if self._n * POINTS_PER_QUERY <= larger._n or not self._n:
            return False
        sides = np.maximum(self.maxes - larger.mins, larger.maxes - self.mins).tolist()
        if (longest := max(sides)) > radius or not longest:
            return bool(longest <= radius)
        diagonal = longest * sum([(side / longest) ** p for side in sides]) ** (1 / p)
        return bool(diagonal * (1 + self._m * ROUNDING_ALLOWANCE) < radius)

    def sparse_distance_matrix(
        self, other: "cKDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances, up to `max_distance`, from the points of this tree to those of `other`.

        `output_type` is "dok_array", "coo_array", "dok_matrix", "coo_matrix", "dict", or "ndarray" for
        records with the fields "i", "j" and "v". Distances of 0 are stored too.
        """
        arguments.check_choice(output_type, containers.MATRIX_TYPES, "output_type")
        other, threads = self._beside(other), thread_count(None)
        swapped = self._n > POINTS_PER_QUERY * other.n
        asking, searched = (other, self) if swapped else (self, other)
        radii = np.full(asking.n, arguments.as_radius(max_distance, "max_distance"))
        found = (
            searched._point_set(p).ranges(asking._rows).within(asking._points, radii, threads, False, True)
        )
        return containers.as_matrix(found, (self._n, other.n), output_type, threads, swapped)

    def __getstate__(self) -> dict[str, Any]:
        data = self._points[:, 0] if self._on_line else self._points
        return {"version": FORMAT, "data": data, "leafsize": self._leafsize, "boxsize": self.boxsize}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["version"], "This pickle")
        cKDTree.__init__(self, state["data"], state["leafsize"], copy_data=True, boxsize=state["boxsize"])


@public("nearkin.spatial")
class KDTree(cKDTree):
    """As `cKDTree`, but for the default of `leafsize`, and that a single index is a NumPy integer."""

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)

    @staticmethod
    def _scalars(distance: Floats, index: Ids) -> tuple[float, int | np.integer]:
        return float(distance), np.int64(index)
