# The inverted file, and the score that it gives each row: a cheap number that rules most rows out.
# docs/exactness.md defines the score of each formula.

cdef enum:
    SCORED_ROWS = 4096  # rows scored at once, as a *strip*: their scores stay in the first-level cache

cdef extern from *:
    # "Sums" in docs/exactness.md: past this, errors of the second order matter, so no row is ruled out.
    const double GREATEST_SPARSE_MARGIN "0.1"

cdef struct SparseQuery:
    Query* query
    Line line
    double total  # of its own terms
    int32_t* lists  # for each of its values, the posting list of that column, or -1
    int32_t* cursors  # how far each of those lists has been read


cdef inline double sparse_margin(SparseMetric metric) noexcept:
    """μ: a share of the terms' magnitudes that covers all rounding. See "Sums" in docs/exactness.md."""
    return 0 if metric.formula == SPARSE_MAX else min(16 * (metric.columns + metric.p + 2048) * UNIT_ROUNDOFF, 1)


@cython.final
cdef class InvertedFile:
    """For each column, its *posting list*: the rows that have a value there. It never changes once built.

    Its rows are those of the block from `first_row` on. With `vocabulary`, only those columns, in ascending
    order, have lists. A list whose entry in `dense_at` is not -1 is read, zeros and all, from that line of `dense`.
    """
    cdef SparseMetric metric
    cdef Lines rows, postings
    cdef Py_ssize_t first_row
    cdef const int32_t[::1] vocabulary
    cdef const double[:, ::1] dense
    cdef const int32_t[::1] dense_at
    cdef double margin
    cdef double[::1] totals  # of each row's own terms, where the score needs them
    cdef double largest_total

    def __init__(self, SparseMetric metric, Lines rows, Lines postings, first_row, vocabulary, dense, dense_at):
        cdef double[::1] terms = np.empty(rows.longest + 1)
        cdef Py_ssize_t i
        self.metric = metric
        self.rows = rows
        self.postings = postings
        self.first_row = first_row
        self.vocabulary = vocabulary
        self.dense = dense
        self.dense_at = dense_at
        self.margin = sparse_margin(metric)
        self.totals = np.zeros(rows.count)
        if metric.formula == SPARSE_COSINE or metric.formula == SPARSE_PRODUCT:
            return
        with nogil:
            for i in range(rows.count):
                self.totals[i] = metric.total(rows.line(i), &terms[0])
                self.largest_total = max(self.largest_total, self.totals[i])

    cdef int32_t list_of(self, int32_t column) noexcept nogil:
        cdef Py_ssize_t low = 0, size, half
        if self.vocabulary is None:
            return column
        size = self.vocabulary.shape[0]
        while size > 1:
            half = size >> 1
            low += half * (self.vocabulary[low + half] <= column)
            size -= half
        return low if self.vocabulary[low] == column else -1

    cdef inline double unshared_score(self, Py_ssize_t row) noexcept nogil:
        """SPARSE_SUM: the score of a row that shares no column with the query."""
        return self.totals[row] * (1 - self.margin)

    cdef void score(self, SparseQuery* q, Py_ssize_t first, Py_ssize_t count, double* scores) noexcept nogil:
        """Score `count` rows from `first`, where the query's previous strip ended."""
        cdef int formula = self.metric.formula
        cdef const double* totals = &self.totals[first]
        cdef double kept = 1 - self.margin, own_total = q.total
        cdef Py_ssize_t i, j
        if formula == SPARSE_SUM:
            for i in range(count):
                scores[i] = totals[i] * kept
        elif formula == SPARSE_MAX:
            for i in range(count):
                scores[i] = max(totals[i], own_total)
        else:
            memset(scores, 0, count * sizeof(double))
        for j in range(q.line.count):
            if j + 2 < q.line.count:
                self.prefetch_postings(q, j + 2)
            if q.lists[j] < 0 or self.metric.weight(q.line.places[j]) == 0:
                continue
            if self.dense_at[q.lists[j]] >= 0:
                self.add_dense(q, j, &self.dense[self.dense_at[q.lists[j]], first], count, scores)
            else:
                self.add_postings(q, j, first, count, scores)
        if formula == SPARSE_BOOLEAN:
            self.overlaps_to_distances(own_total, totals, count, scores)

    cdef inline void prefetch_postings(self, const SparseQuery* q, Py_ssize_t j) noexcept nogil:
        cdef Line postings
        if q.lists[j] >= 0:
            postings = self.postings.line(q.lists[j])
            prefetch(postings.places + q.cursors[j])
            prefetch(postings.values + q.cursors[j])
            prefetch(postings.values + q.cursors[j] + 8)  # the next cache line

    cdef inline double product_factor(self, const SparseQuery* q, Py_ssize_t j) noexcept nogil:
        """Where p is 2, a shared column takes this times the row's value off the score."""
        cdef double weighted = self.metric.weight(q.line.places[j]) * q.line.values[j]
        return 2 * weighted if self.metric.formula == SPARSE_SUM else weighted

    cdef inline void add_dense(
        self, const SparseQuery* q, Py_ssize_t j, const double* x, Py_ssize_t count, double* scores
    ) noexcept nogil:
        """Take the query's j-th value into account, given every row's value in that column. p is 1 or 2."""
        cdef double value = q.line.values[j], weight = self.metric.weight(q.line.places[j])
        cdef double factor = self.product_factor(q, j), own = sparse_term(1, weight, value), margin = self.margin
        cdef Py_ssize_t i
        if self.metric.formula == SPARSE_PRODUCT:
            for i in range(count):
                scores[i] -= factor * x[i] + margin * fabs(factor * x[i])
        elif self.metric.p == 2:
            for i in range(count):
                scores[i] -= factor * x[i]
        else:
            for i in range(count):
                scores[i] -= own + sparse_term(1, weight, x[i]) - sparse_term(1, weight, value - x[i])

    cdef inline void add_postings(
        self, SparseQuery* q, Py_ssize_t j, Py_ssize_t first, Py_ssize_t count, double* scores
    ) noexcept nogil:
        """Take the query's j-th value into account, from its posting list."""
        cdef Line postings = self.postings.line(q.lists[j])
        cdef const int32_t* rows = postings.places
        cdef const double* x = postings.values
        cdef double p = self.metric.p, value = q.line.values[j], weight = self.metric.weight(q.line.places[j])
        cdef double factor = self.product_factor(q, j), own = sparse_term(p, weight, value), margin = self.margin
        cdef Py_ssize_t at = q.cursors[j], end = first + count
        if self.metric.formula == SPARSE_PRODUCT:
            while at < postings.count and rows[at] < end:
                scores[rows[at] - first] -= factor * x[at] + margin * fabs(factor * x[at])
                at += 1
        elif self.metric.formula == SPARSE_MAX:
            while at < postings.count and rows[at] < end:
                # The largest term of either row is no bound if it lies here, where it may cancel.
                if own == q.total or sparse_term(p, weight, x[at]) == self.totals[rows[at]]:
                    scores[rows[at] - first] = sparse_term(p, weight, value - x[at])
                at += 1
        elif p == 2:
            while at < postings.count and rows[at] < end:
                scores[rows[at] - first] -= factor * x[at]
                at += 1
        else:
            while at < postings.count and rows[at] < end:
                scores[rows[at] - first] -= own + sparse_term(p, weight, x[at]) - sparse_term(p, weight, value - x[at])
                at += 1
        q.cursors[j] = at

    cdef void overlaps_to_distances(
        self, double in_query, const double* in_rows, Py_ssize_t count, double* scores
    ) noexcept nogil:
        """The scores come in as minus the overlaps. A constant formula lets the compiler vectorise the loop."""
        cdef int formula = self.metric.boolean_formula
        cdef double columns = self.metric.columns
        cdef Py_ssize_t i
        if formula == JACCARD:
            for i in range(count):
                scores[i] = boolean_distance(JACCARD, -scores[i], in_query, in_rows[i], columns)
        elif formula == DICE:
            for i in range(count):
                scores[i] = boolean_distance(DICE, -scores[i], in_query, in_rows[i], columns)
        else:
            for i in range(count):
                scores[i] = boolean_distance(formula, -scores[i], in_query, in_rows[i], columns)

    cdef double threshold(self, const SparseQuery* q) noexcept nogil:
        """Every wanted row scores below this, unless it is infinite.

        Rows come in order, so once k are held a row at exactly the limit is not wanted.
        """
        cdef int formula = self.metric.formula
        cdef double limit = q.query.limit, total
        cdef bint full = q.query.full
        if formula == SPARSE_MAX or formula == SPARSE_PRODUCT or formula == SPARSE_BOOLEAN:
            return limit if full else nextafter(limit + LEAST_LENGTH, INFINITY)  # not a subnormal
        if full and limit == 0:
            return -INFINITY
        if formula == SPARSE_COSINE:
            return min(limit - 1 + self.margin, 0 if full and limit <= 1 else INFINITY)
        total = self.metric.total_at(limit)
        if not (total + q.total + self.largest_total < GREATEST_SUM and self.margin < GREATEST_SPARSE_MARGIN):
            return INFINITY
        return total * (1 + self.margin) - q.total * (1 - self.margin) + LEAST_SUM
