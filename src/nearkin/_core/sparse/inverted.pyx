"""Search over sparse rows: an inverted index, and graphs of precomputed distances.

A sum of terms t(q - x) is sum t(q) + sum t(x), less a correction for each column that both rows have.
The index adds up those corrections. That cancels badly, so it only rules rows out, with room for its
rounding; the rest are measured from their differences.
"""
cimport cython
from libc.math cimport INFINITY, fabs, nextafter, pow, rint, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from nearkin._core.simd.lanes cimport *

import numpy as np

include "base/vectors.pxi"
include "select/sort.pxi"
include "select/heap.pxi"
include "select/collector.pxi"

cdef enum:
    STRIP = 4096  # rows scored at once: their scores stay in the first-level cache
    GROUP = 32  # rows that one branch rules out
    STRANDS = 16  # as in norms.pxi, so that sparse and dense rows round alike

cdef struct Line:
    const int32_t* places
    const double* values
    Py_ssize_t count


@cython.final
cdef class Lines:
    """The rows of a CSR matrix, or the columns of a CSC one, whose structure has been checked."""
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] places
    cdef const double[::1] values
    cdef Py_ssize_t count, longest

    def __init__(self, matrix):
        self.starts = np.ascontiguousarray(matrix.indptr, np.int64)
        self.places = np.ascontiguousarray(matrix.indices, np.int32)
        self.values = np.ascontiguousarray(matrix.data, np.float64)
        self.count, self.longest = len(matrix.indptr) - 1, np.diff(matrix.indptr).max(initial=0)

    cdef inline Line line(self, Py_ssize_t i) noexcept nogil:
        cdef int64_t start = self.starts[i]
        return Line(&self.places[start], &self.values[start], self.starts[i + 1] - start)


@cython.final
cdef class Wanted:
    """A collector for each query. The arguments are as in `nearkin._search.methods.method.Request`."""
    cdef Memory memory
    cdef Collector* found
    cdef Py_ssize_t count
    cdef const uint8_t[::1] allowed
    cdef const int64_t[::1] own

    def __init__(self, Py_ssize_t count, Py_ssize_t k, const double[:] radii, allowed, own):
        self.memory, self.allowed, self.own = Memory(), allowed, own
        self.found = <Collector*>self.memory.take(count * sizeof(Collector))
        self.count = count
        for i in range(count):
            self.found[i].k = k if k else <Py_ssize_t>1 << 40
            self.found[i].limit = Limit(INFINITY if radii is None else radii[i], INFINITY)

    cdef inline bint admits(self, Py_ssize_t query, Py_ssize_t row) noexcept nogil:
        return (self.allowed is None or self.allowed[row]) and (self.own is None or self.own[query] != row)

    def take(self):
        """The distances and rows of all queries end to end, and how many each has. Call it once."""
        counts = np.empty(self.count, np.int64)
        cdef int64_t[::1] sizes = counts
        cdef Py_ssize_t i, j, at = 0
        with nogil:
            for i in range(self.count):
                settle(self.found + i)
                sizes[i] = self.found[i].count
        result = np.empty(counts.sum()), np.empty(counts.sum(), np.int64), counts
        cdef double[::1] distances = result[0]
        cdef int64_t[::1] rows = result[1]
        with nogil:
            for i in range(self.count):
                for j in range(sizes[i]):
                    distances[at], rows[at] = self.found[i].distances[j], <int64_t>self.found[i].rows[j]
                    at += 1
        return result

    def __dealloc__(self):
        for i in range(self.count):
            free(self.found[i].distances)


def read_graph(Lines graph, Wanted wanted):
    """Offer each query the distances that its line stores."""
    cdef Py_ssize_t i, j
    cdef Line line
    with nogil:
        for i in range(graph.count):
            line = graph.line(i)
            reserve(wanted.found + i, line.count)
            for j in range(line.count):
                if wanted.admits(i, line.places[j]):
                    offer(wanted.found + i, line.values[j] + 0.0, line.places[j])  # -0.0 becomes 0.0


cdef inline double term(double p, double weight, double difference) noexcept nogil:
    if p == 2:
        return weight * difference * difference
    if p == 1 or p == INFINITY:
        return weight * fabs(difference)
    return weight * pow(fabs(difference), p) if difference and weight else 0


@cython.final
cdef class Norm:
    """The weighted p-norm of a sparse vector. With p = 0 it counts the values that are not 0."""
    cdef double p, divisor
    cdef Py_ssize_t columns
    cdef const double[::1] weights

    def __init__(self, double p, Py_ssize_t columns, weights=None, double divisor=0):
        """With a `divisor`, the sum of the terms is divided by it, and no root is taken."""
        self.p, self.columns, self.weights, self.divisor = p, columns, weights, divisor

    cdef inline double weight(self, Py_ssize_t column) noexcept nogil:
        return 1 if self.weights is None else self.weights[column]

    cdef double total(self, Line x) noexcept nogil:
        cdef double[STRANDS] sums
        cdef Py_ssize_t i = 0, j, half = STRANDS // 2, whole = self.columns - self.columns % STRANDS
        memset(sums, 0, sizeof(sums))
        if self.p == INFINITY:
            for i in range(x.count):
                sums[0] = max(sums[0], term(1, self.weight(x.places[i]), x.values[i]))
            return sums[0]
        while i < x.count and x.places[i] < whole:
            sums[x.places[i] & (STRANDS - 1)] += term(self.p, self.weight(x.places[i]), x.values[i])
            i += 1
        while half:
            for j in range(half):
                sums[j] += sums[j + half]
            half //= 2
        for j in range(i, x.count):
            sums[0] += term(self.p, self.weight(x.places[j]), x.values[j])
        return sums[0]

    cdef inline double root(self, double total) noexcept nogil:
        if self.divisor:
            return total / self.divisor
        if self.p == 1 or self.p == INFINITY:
            return total
        return sqrt(total) if self.p == 2 else pow(total, 1 / self.p)

    cdef double length(self, Line x) noexcept nogil:
        cdef double total = self.total(x), largest = 0
        cdef Py_ssize_t i
        if self.divisor or self.p == 1 or self.p == INFINITY or (self.p > 1 and 1e-280 < total < 1e280):
            return self.root(total)
        # The sum overflows or underflows, or the root would magnify its rounding.
        for i in range(x.count):
            if self.weight(x.places[i]):
                largest = max(largest, fabs(x.values[i]))
        total = 0
        for i in range(x.count if largest else 0):
            total += term(self.p, self.weight(x.places[i]), min(fabs(x.values[i]) / largest, 1))
        return largest * pow(total, 1 / self.p)

    cdef double total_at(self, double length) noexcept nogil:
        if self.divisor:
            return length * self.divisor
        return length * length if self.p == 2 else pow(length, self.p)

    def normalise(self, matrix):
        """Scale the rows of a float64 CSR matrix to length 1, in place."""
        cdef Lines lines = Lines(matrix)
        cdef double[::1] values = matrix.data
        cdef Py_ssize_t i, j
        cdef double length
        with nogil:
            for i in range(lines.count):
                length = self.length(lines.line(i))
                if length < 1e-300:
                    for j in range(lines.starts[i], lines.starts[i + 1]):
                        values[j] *= 1e300
                    length = self.length(lines.line(i))
                length = 1 / length if length else 0
                for j in range(lines.starts[i], lines.starts[i + 1]):
                    values[j] *= length


cdef Line subtract(Line a, Line b, int32_t* places, double* values) noexcept nogil:
    cdef Py_ssize_t i = 0, j = 0, count = 0
    cdef bint from_a, from_b
    while i < a.count and j < b.count:
        from_a, from_b = a.places[i] <= b.places[j], b.places[j] <= a.places[i]
        places[count] = min(a.places[i], b.places[j])
        values[count] = a.values[i] * from_a - b.values[j] * from_b
        i, j, count = i + from_a, j + from_b, count + 1
    if i == a.count:  # signs do not matter to a norm
        a, i = b, j
    memcpy(places + count, a.places + i, (a.count - i) * sizeof(int32_t))
    memcpy(values + count, a.values + i, (a.count - i) * sizeof(double))
    return Line(places, values, count + a.count - i)


cdef inline bint any_below(const double* scores, double threshold) noexcept nogil:
    """Of GROUP scores. Compilers vectorise a test of sign bits, but not one of comparisons."""
    cdef uint64_t signs = 0, bits
    cdef double excess
    cdef int i
    for i in range(GROUP):
        excess = scores[i] - threshold
        memcpy(&bits, &excess, 8)
        signs |= bits
    return signs >> 63


cdef struct Query:
    Line line
    Py_ssize_t number
    double total
    const int64_t* terms  # each value's list of postings, or -1
    int64_t* cursors  # how far each list has been read
    Collector* found

cdef struct Scratch:
    double* scores
    int32_t* places
    double* values
    Collector best


@cython.final
cdef class Inverted:
    """For each term, the rows that have it. It never changes once built, so threads may share it.

    Its rows are numbered from `offset`. With `cosine`, rows and queries have length 1 or 0. A term with a
    line in `full` (given by `full_at`, else -1) is read from there, zeros and all.
    """
    cdef Norm norm
    cdef bint cosine
    cdef Lines rows, postings
    cdef const double[:, ::1] full
    cdef const int64_t[::1] full_at
    cdef double[::1] floors  # each row's score before the corrections
    cdef double[::1] whole  # each row's own sum if that is about a whole number, or else 0
    cdef double slack, highest
    cdef Py_ssize_t offset

    def __init__(self, Norm norm, bint cosine, Lines rows, Lines postings, full, full_at, offset):
        cdef Py_ssize_t i
        cdef double total
        self.norm, self.cosine, self.rows, self.postings = norm, cosine, rows, postings
        self.full, self.full_at, self.offset = full, full_at, offset
        self.floors, self.whole = np.zeros((2, rows.count))
        self.slack = 0 if norm.p == INFINITY else min((norm.columns + norm.p + 2048) * 2.0**-49, 1)
        with nogil:
            for i in range(0 if cosine else rows.count):
                total = norm.total(rows.line(i))
                self.floors[i], self.highest = total * (1 - self.slack), max(self.highest, total)
                if norm.p != INFINITY and 0.5 < total < 1e15 and fabs(total - rint(total)) < 1e-9:
                    self.whole[i] = total

    cdef void score(self, Query* q, Py_ssize_t first, Py_ssize_t count, double* scores) noexcept nogil:
        """A lower bound on each row's sum, less the query's own. For cosine, minus the dot product."""
        cdef double p = self.norm.p, value, weight, factor, own, x
        cdef Py_ssize_t i, j, at, row
        cdef const double* full
        cdef Line rows
        if self.cosine:
            memset(scores, 0, count * sizeof(double))
        else:
            memcpy(scores, &self.floors[first], count * sizeof(double))
        for i in range(count if p == INFINITY else 0):
            scores[i] = max(scores[i], q.total)
        for j in range(q.line.count):
            if j + 2 < q.line.count and q.terms[j + 2] >= 0:
                rows = self.postings.line(q.terms[j + 2])
                prefetch(rows.places + q.cursors[j + 2])
                prefetch(rows.values + q.cursors[j + 2])
                prefetch(rows.values + q.cursors[j + 2] + 8)
            value, weight = q.line.values[j], self.norm.weight(q.line.places[j])
            if q.terms[j] < 0 or weight == 0:
                continue
            own, factor = term(p, weight, value), value if self.cosine else 2 * (weight * value)
            if self.full_at[q.terms[j]] >= 0:
                full = &self.full[self.full_at[q.terms[j]], first]
                if p == 2:
                    for i in range(count):
                        scores[i] -= factor * full[i]
                else:
                    for i in range(count):
                        scores[i] -= own + term(1, weight, full[i]) - term(1, weight, value - full[i])
                continue
            rows, at = self.postings.line(q.terms[j]), q.cursors[j]
            if p == 2:
                while at < rows.count and rows.places[at] < first + count:
                    scores[rows.places[at] - first] -= factor * rows.values[at]
                    at += 1
            else:
                while at < rows.count and rows.places[at] < first + count:
                    row, x = rows.places[at] - first, rows.values[at]
                    if p != INFINITY:
                        scores[row] -= own + term(p, weight, x) - term(p, weight, value - x)
                    elif own == q.total or term(p, weight, x) == self.floors[first + row]:
                        scores[row] = term(p, weight, value - x)  # the largest value may have cancelled
                    at += 1
            q.cursors[j] = at

    cdef double threshold(self, const Query* q) noexcept nogil:
        """Every wanted row scores below this. Rows come in order, so a tie with the k-th is not wanted."""
        cdef double limit = q.found.limit.distance, total
        cdef bint full = q.found.settled == q.found.k
        if full and limit == 0:
            return -INFINITY
        if self.norm.p == INFINITY:
            return limit if full else nextafter(limit, INFINITY)
        if self.cosine:
            return min(limit - 1 + self.slack, 0 if full and limit <= 1 else INFINITY)
        total = self.norm.total_at(limit)
        if not (total + q.total + self.highest < 1e300 and self.slack < 0.1):
            return INFINITY
        return total * (1 + self.slack) - q.total * (1 - self.slack) + 1e-280

    cdef inline double distance(
        self, const Query* q, Py_ssize_t row, double score, Scratch* w
    ) noexcept nogil:
        if self.cosine and fabs(score) < 1e-9:  # at right angles the product is the accurate one
            return 1 + score
        # Rows of counts, or of length 1, tie by the thousand where they share nothing with the query.
        if score == self.floors[row] and self.whole[row] and q.total < 1e280:
            return self.norm.root(self.whole[row] + q.total)
        cdef Line difference = subtract(q.line, self.rows.line(row), w.places, w.values)
        return min(self.norm.total(difference) / 2, 2) if self.cosine else self.norm.length(difference)

    cdef int seed(
        self, Query* q, Wanted wanted, Py_ssize_t first, Py_ssize_t count, Scratch* w
    ) except -1 nogil:
        """Take a first limit from the rows that score best, which spares measuring most of the others."""
        cdef Collector* best = &w.best
        cdef Py_ssize_t i, row
        cdef double limit = 0
        best.count, best.settled, best.k, best.limit = 0, 0, q.found.k, Limit(INFINITY, INFINITY)
        for i in range(count):
            if w.scores[i] < best.limit.distance and wanted.admits(q.number, self.offset + first + i):
                reserve(best, 1)
                offer(best, w.scores[i], i)
                if is_due(best, best.k):
                    settle(best)
        settle(best)
        if best.count == best.k:
            for i in range(best.count):
                row = <Py_ssize_t>best.rows[i]
                limit = max(limit, self.distance(q, first + row, w.scores[row], w))
            q.found.limit.distance = min(q.found.limit.distance, limit)
        return 0

    cdef int visit(self, Query* q, Wanted wanted, Py_ssize_t first, Scratch* w) except -1 nogil:
        cdef Py_ssize_t count = min(STRIP, self.rows.count - first), start, i, row
        self.score(q, first, count, w.scores)
        if q.found.limit.distance == INFINITY and 4 * q.found.k < count:
            self.seed(q, wanted, first, count, w)
        cdef double threshold = self.threshold(q), distance
        for start from 0 <= start < count by GROUP:
            if threshold != INFINITY and not any_below(w.scores + start, threshold):
                continue
            reserve(q.found, GROUP)
            for i in range(start, min(start + GROUP, count)):
                row = self.offset + first + i
                if (w.scores[i] < threshold or threshold == INFINITY) and wanted.admits(q.number, row):
                    distance = self.distance(q, first + i, w.scores[i], w)
                    if distance < q.found.limit.distance or q.found.settled < q.found.k:
                        offer(q.found, distance, row)
            if is_due(q.found, q.found.k // 4):
                settle(q.found)
                threshold = self.threshold(q)
        return 0

    def search(self, Lines Q, const int64_t[::1] terms, Wanted wanted):
        """`terms` gives each value of Q its list of postings, or -1."""
        cdef Memory memory = Memory()
        cdef Query* queries = <Query*>memory.take(Q.count * sizeof(Query))
        cdef int64_t* cursors = <int64_t*>memory.take(terms.shape[0] * sizeof(int64_t))
        cdef Py_ssize_t room = Q.longest + self.rows.longest, first, i
        cdef Scratch w
        w.scores, w.values = memory.doubles(STRIP), memory.doubles(room)
        w.places = <int32_t*>memory.take(room * sizeof(int32_t))
        memset(&w.best, 0, sizeof(Collector))
        try:
            with nogil:
                for i in range(Q.count):
                    queries[i] = Query(
                        Q.line(i), i, self.norm.total(Q.line(i)), &terms[Q.starts[i]], cursors + Q.starts[i],
                        wanted.found + i,
                    )
                for first from 0 <= first < self.rows.count by STRIP:
                    for i in range(Q.count):
                        self.visit(queries + i, wanted, first, &w)
        finally:
            free(w.best.distances)
