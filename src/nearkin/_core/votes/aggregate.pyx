"""Weights, votes, means, spreads and quantiles of each query's neighbours, for one k or for every k."""

cimport cython
from libc.math cimport INFINITY, NAN, exp, fabs, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free, qsort

import numpy as np


cpdef enum Kernel:
    UNIFORM
    DISTANCE
    INVERSE_SQUARE
    EXPONENTIAL
    GAUSSIAN
    TRIANGULAR
    EPANECHNIKOV
    BIWEIGHT
    TRIWEIGHT
    RANK


cdef struct Weighted:
    double value
    double weight


cdef int by_value(const void* a, const void* b) noexcept nogil:
    cdef double left = (<const Weighted*>a).value, right = (<const Weighted*>b).value
    return (left > right) - (left < right)


cdef inline double decay(Kernel kernel, double d, double nearest, double bandwidth) noexcept nogil:
    """Relative to the nearest neighbour, which therefore never underflows."""
    if kernel == UNIFORM or d == nearest:
        return 1
    if kernel == DISTANCE:
        return nearest / d
    if kernel == INVERSE_SQUARE:
        return (nearest / d) * (nearest / d)
    if kernel == EXPONENTIAL:
        return exp((nearest - d) / bandwidth)
    return exp(-0.5 * ((d - nearest) / bandwidth) * ((d + nearest) / bandwidth))


cdef inline double taper(Kernel kernel, double d, double edge) noexcept nogil:
    if d >= edge:
        return 0
    cdef double u = d / edge
    if kernel == TRIANGULAR:
        return 1 - u
    cdef double w = 1 - u * u
    return w if kernel == EPANECHNIKOV else w * w if kernel == BIWEIGHT else w * w * w


cdef void weigh_query(
    Kernel kernel, const double* d, double* w, int64_t count, double bandwidth, double edge, int64_t k
) noexcept nogil:
    cdef int64_t j, ahead = 0
    if kernel <= GAUSSIAN:
        for j in range(count):
            w[j] = decay(kernel, d[j], d[0], bandwidth)
    elif kernel == RANK:
        for j in range(count):
            if k == 0 or d[j] != d[ahead]:
                ahead = j
            w[j] = max((k if k > 0 else count) - ahead, 1)
    else:
        for j in range(count):
            w[j] = 1 if d[0] >= edge else taper(kernel, d[j], edge)


cdef double quantile(const Weighted* items, int64_t count, double level) noexcept nogil:
    """`items` are sorted by value and hold cumulative weights."""
    if level >= 1:
        return items[count - 1].value
    cdef double target = level * items[count - 1].weight
    cdef double slack = 1e-14 * target
    cdef int64_t j = 0
    while j < count - 1 and items[j].weight < target - slack:
        j += 1
    if j < count - 1 and fabs(items[j].weight - target) <= slack:
        return items[j].value / 2 + items[j + 1].value / 2
    return items[j].value


@cython.final
cdef class Tally:
    """One query's weight by label. Only the labels seen are visited, so many classes cost no more."""

    cdef double* weight  # by label
    cdef int32_t* seen  # labels, in order of their first vote
    cdef double* closest  # the distance of that vote
    cdef int32_t n_classes, n_seen
    cdef double total, top

    def __cinit__(self, int32_t n_classes):
        self.n_classes = n_classes
        self.weight = <double*>calloc(n_classes + 1, 2 * sizeof(double) + sizeof(int32_t))
        if self.weight == NULL:
            raise MemoryError
        self.closest = self.weight + n_classes
        self.seen = <int32_t*>(self.closest + n_classes + 1)

    def __dealloc__(self):
        free(self.weight)

    cdef inline void add(self, int32_t label, double weight, double distance) noexcept nogil:
        if not weight > 0:
            return
        # Whether a label is new cannot be predicted, so nothing branches on it.
        cdef double before = self.weight[label]
        self.seen[self.n_seen] = label
        self.closest[self.n_seen] = distance
        self.n_seen += before == 0
        self.weight[label] = before + weight
        self.top = max(self.top, before + weight)
        self.total += weight

    cdef inline void clear(self) noexcept nogil:
        cdef int32_t j
        for j in range(self.n_seen):
            self.weight[self.seen[j]] = 0
        self.n_seen = 0
        self.total = self.top = 0

    cdef inline int32_t largest(self) noexcept nogil:
        """The winner is the argmax of the shares, and dividing can make a tie of nearly equal weights."""
        cdef int32_t j, label, best = -1
        cdef double weight, closest = 0
        for j in range(self.n_seen):
            label = self.seen[j]
            weight = self.weight[label]
            if weight < self.top * (1 - 1e-15):
                continue
            if weight < self.top and weight / self.total < self.top / self.total:
                continue
            if best < 0 or (self.closest[j] == closest and label < best):
                best, closest = label, self.closest[j]
        return best

    cdef int32_t cheapest(self, const double* cost, bint nearest) noexcept nogil:
        cdef int32_t j, label, best = -1
        cdef double expected, distance, least = INFINITY, closest = INFINITY
        for label in range(self.n_classes if self.n_seen else 0):
            expected, distance = 0, INFINITY
            for j in range(self.n_seen):
                expected += self.weight[self.seen[j]] * cost[<int64_t>self.seen[j] * self.n_classes + label]
                if nearest and self.seen[j] == label:
                    distance = self.closest[j]
            if best < 0 or expected < least or (expected == least and distance < closest):
                best, least, closest = label, expected, distance
        return best


@cython.final
cdef class Votes:
    """The weighted neighbours of a batch of queries. Query i has [offsets[i]:offsets[i + 1]], nearest first.

    A weight is the kernel's value times the neighbour's entry in `factors` and its row's in `row_weights`;
    at an infinite distance it is 0. A tapering kernel reaches 0 at the query's entry in `edges`, or else at
    its farthest neighbour. Given `tied_k`, equal distances share a rank, counted down from that number
    or, if it is -1, from the query's number of neighbours.

    A method that takes `cuts` answers for each of those increasing numbers of neighbours in one pass,
    along an extra second axis. A query is silent if it has no neighbour at a finite distance.
    """

    cdef readonly object distances, indices, offsets, weights
    cdef readonly Py_ssize_t n_queries, n_silent
    cdef const double[::1] distance
    cdef const int64_t[::1] index, offset
    cdef double[::1] weight
    cdef int64_t last_row

    def __init__(
        self,
        distances,
        indices,
        offsets,
        Kernel kernel=UNIFORM,
        double bandwidth=1,
        const double[::1] edges=None,
        int64_t tied_k=0,
        const double[::1] factors=None,
        const double[::1] row_weights=None,
    ):
        self.distances, self.indices, self.offsets = distances, indices, offsets
        self.distance, self.index, self.offset = distances, indices, offsets
        self.weight = self.weights = np.empty(self.distance.shape[0])
        self.n_queries = self.offset.shape[0] - 1
        self.n_silent = 0
        cdef int64_t i, j, start, end, last_row = -1
        cdef double edge
        with nogil:
            for j in range(self.index.shape[0]):
                last_row = max(last_row, self.index[j])
        self.last_row = last_row
        if row_weights is not None:
            self.require_rows(row_weights.shape[0])
        with nogil:
            for i in range(self.n_queries):
                start, end = self.offset[i], self.offset[i + 1]
                while end > start and not self.distance[end - 1] < INFINITY:
                    end -= 1
                    self.weight[end] = 0
                if end == start:
                    self.n_silent += 1
                    continue
                edge = self.distance[end - 1] if edges is None else edges[i]
                weigh_query(
                    kernel, &self.distance[start], &self.weight[start], end - start, bandwidth, edge, tied_k
                )
                if factors is not None:
                    for j in range(start, end):
                        self.weight[j] *= factors[j]
                if row_weights is not None:
                    for j in range(start, end):
                        self.weight[j] *= row_weights[self.index[j]]

    cdef int require_rows(self, Py_ssize_t count) except -1:
        if self.last_row >= count:
            raise IndexError(f"Neighbour {self.last_row} is not among the {count} rows given.")
        return 0

    cdef inline int64_t end_of(self, int64_t i, int64_t cut) noexcept nogil:
        return min(self.offset[i] + cut, self.offset[i + 1])

    def silent(self):
        """A mask of the silent queries."""
        starts = self.offsets[:self.n_queries]
        return (starts == self.offsets[1:]) | ~np.isfinite(np.append(self.distances, 0)[starts])

    def winners(
        self,
        const int32_t[::1] labels,
        int32_t n_classes,
        bint nearest=False,
        const double[:, ::1] cost=None,
        const int64_t[::1] cuts=None,
    ):
        """The label with the largest share or the least expected cost, shape (queries,); -1 if silent.

        Ties go to the lowest label or, with `nearest`, first to the label with the closest neighbour.
        """
        self.require_rows(labels.shape[0])
        result = np.empty((self.n_queries, 1 if cuts is None else cuts.shape[0]), np.int64)
        cdef int64_t[:, ::1] out = result
        cdef Tally tally = Tally(n_classes)
        cdef int64_t i, c, j, end
        with nogil:
            for i in range(self.n_queries):
                j = self.offset[i]
                for c in range(out.shape[1]):
                    end = self.offset[i + 1] if cuts is None else self.end_of(i, cuts[c])
                    while j < end:
                        tally.add(labels[self.index[j]], self.weight[j], self.distance[j] if nearest else 0)
                        j += 1
                    out[i, c] = tally.largest() if cost is None else tally.cheapest(&cost[0, 0], nearest)
                tally.clear()
        return result[:, 0] if cuts is None else result

    def shares(self, const int32_t[::1] labels, int32_t n_classes):
        """Each label's share of the weight, shape (queries, classes); all 0 if silent."""
        self.require_rows(labels.shape[0])
        result = np.zeros((self.n_queries, n_classes))
        cdef double[:, ::1] out = result
        cdef Tally tally = Tally(n_classes)
        cdef int64_t i, j
        with nogil:
            for i in range(self.n_queries):
                for j in range(self.offset[i], self.offset[i + 1]):
                    tally.add(labels[self.index[j]], self.weight[j], 0)
                for j in range(tally.n_seen):
                    out[i, tally.seen[j]] = tally.weight[tally.seen[j]] / tally.total
                tally.clear()
        return result

    def means(self, const double[:, :] values, const int64_t[::1] cuts=None):
        """Weighted means of each column of `values`, shape (queries, columns); NaN if silent."""
        self.require_rows(values.shape[0])
        result = np.empty((self.n_queries, 1 if cuts is None else cuts.shape[0], values.shape[1]))
        cdef double[:, :, ::1] out = result
        cdef int64_t i, c, j, end, column
        cdef double total, weighted
        with nogil:
            for i in range(self.n_queries):
                for column in range(values.shape[1]):
                    j = self.offset[i]
                    total = weighted = 0
                    for c in range(out.shape[1]):
                        end = self.offset[i + 1] if cuts is None else self.end_of(i, cuts[c])
                        while j < end:
                            if self.weight[j] > 0:
                                total += self.weight[j]
                                weighted += self.weight[j] * values[self.index[j], column]
                            j += 1
                        out[i, c, column] = weighted / total if total > 0 else NAN
        return result[:, 0] if cuts is None else result

    def spreads(self, const double[:, :] values):
        """sqrt(sum w (y - mean)^2 / (1 - sum w^2)) for weights that sum to 1, shape (queries, columns)."""
        self.require_rows(values.shape[0])
        result = np.empty((self.n_queries, values.shape[1]))
        cdef double[:, ::1] out = result
        cdef int64_t i, j, column
        cdef double total, pairs, squares, mean, deviation, w
        with nogil:
            for i in range(self.n_queries):
                for column in range(values.shape[1]):
                    # Summing w_a w_b over pairs gives (1 - sum w^2) / 2 without cancellation, and a
                    # running mean keeps the deviation of a neighbour that holds nearly all the weight.
                    total = pairs = squares = mean = 0
                    for j in range(self.offset[i], self.offset[i + 1]):
                        w = self.weight[j]
                        if w > 0:
                            deviation = values[self.index[j], column] - mean
                            squares += total * w / (total + w) * deviation * deviation
                            pairs += w * total
                            total += w
                            mean += w / total * deviation
                    out[i, column] = sqrt(squares * total / (2 * pairs)) if pairs > 0 else NAN
        return result

    def quantiles(self, const double[:, :] values, const double[::1] levels):
        """Weighted quantiles, shape (queries, columns, levels): NumPy's "averaged_inverted_cdf"."""
        self.require_rows(values.shape[0])
        result = np.empty((self.n_queries, values.shape[1], levels.shape[0]))
        cdef double[:, :, ::1] out = result
        cdef double[:, ::1] room = np.empty((np.diff(self.offsets).max(initial=1), 2))
        cdef Weighted* items = <Weighted*>&room[0, 0]
        cdef int64_t i, j, column, count
        with nogil:
            for i in range(self.n_queries):
                for column in range(values.shape[1]):
                    count = 0
                    for j in range(self.offset[i], self.offset[i + 1]):
                        if self.weight[j] > 0:
                            items[count].value = values[self.index[j], column]
                            items[count].weight = self.weight[j]
                            count += 1
                    qsort(items, count, sizeof(Weighted), by_value)
                    for j in range(1, count):
                        items[j].weight += items[j - 1].weight
                    for j in range(levels.shape[0]):
                        out[i, column, j] = quantile(items, count, levels[j]) if count else NAN
        return result
