# From embedded rows and queries to their codes and terms, and from a query's reach to a limit on its bounds.

cdef struct Reduction:
    # How one query's reach becomes a reduced distance.
    double error  # from embedding, added to the reach
    double factor  # by which it was multiplied to be as long as a typical row (PRODUCT only)


@cython.final
cdef class Quantiser(Engine):
    """One centre and one scale for all rows. Any would be correct: they only decide how tight the bounds are."""
    cdef Memory memory
    cdef double* centre
    cdef readonly double scale  # makes a typical row's largest value about 1, well inside float32's range
    cdef double balance  # the typical ratio of a residual to a length
    cdef double typical_length  # of a scaled row, not centred
    cdef double* scaled_centre
    cdef readonly double centre_square  # of `scaled_centre`

    def __init__(self, CompiledMetric compiled, X, double extent, const int32_t[::1] sample, GridTuning tuning):
        Engine.__init__(self, compiled, X, extent)
        cdef const Metric* m = &compiled.metric
        cdef Memory memory = Memory()
        cdef GridBuffers buffers = grid_buffers(m, memory)
        cdef double* median = memory.doubles(m.padded)
        cdef double* mean = memory.doubles(m.padded)
        cdef double* row = buffers.row
        cdef double largest, ratios = 0, lengths = 0
        cdef Py_ssize_t count = 0, i, j
        self.memory = Memory()
        self.centre = self.memory.doubles(m.padded)
        self.scaled_centre = self.memory.doubles(m.padded)
        largest = cover_most_rows(m, &self.X, &sample[0], sample.shape[0], median, &tuning, &buffers)
        self.scale = 1 / max(largest, LEAST_WIDTH)

        for i in range(sample.shape[0]):  # averages over those that are not outliers
            embed_row(m, &self.X, sample[i], row, buffers.spare)
            largest = farthest(row, median, m.padded) * self.scale
            if LEAST_STEP < largest <= 1:
                for j in range(m.padded):
                    buffers.low[j] = row[j] * self.scale
                    row[j] = (row[j] - median[j]) * self.scale
                    mean[j] += row[j]
                count += 1
                ratios += largest / sqrt(dot(row, row, m.padded))
                lengths += sqrt(dot(buffers.low, buffers.low, m.padded))
        self.balance = typical_balance(ratios / count if count else 1, m.embedded)
        self.typical_length = lengths / max(count, 1)
        for j in range(m.padded):
            self.centre[j] = median[j] + mean[j] / max(count, 1) / self.scale
            self.scaled_centre[j] = self.centre[j] * self.scale
        self.centre_square = dot(self.scaled_centre, self.scaled_centre, m.padded)

    def quantise(self, Codes codes, values, const int32_t[::1] rows, Py_ssize_t start, Py_ssize_t end):
        """Fill these places of the codes, from those rows of `values` that are at the same places of `rows`."""
        cdef Matrix X = matrix_of(values)
        cdef const Metric* m = &self.compiled.metric
        cdef Memory memory = Memory()
        cdef double* embedded = memory.doubles(m.padded)
        cdef double* spare = memory.doubles(m.padded)
        cdef const Matrix* wide
        cdef Py_ssize_t i, coming
        cdef bint blank
        with nogil:
            for i in range(start, end):
                coming = rows[min(i + rows_ahead(&X), end - 1)]
                wide = prefetch_if_narrow(&X, coming)
                blank = embed_row(m, &X, rows[i], embedded, spare)
                self.put(&codes.table, i, embedded, wide, coming)
                if blank:  # it is farther from a query than its place in the space suggests
                    codes.table.terms[i].margin = INFINITY

    def quantise_queries(self, values):
        """The codes of these rows as a search would make them."""
        cdef Matrix Q = matrix_of(values)
        cdef Codes codes = Codes(Q.rows, self.compiled.metric.embedded)
        cdef Memory memory = Memory()
        cdef double* query = memory.doubles(self.compiled.metric.padded)
        cdef double* spare = memory.doubles(self.compiled.metric.padded)
        cdef Py_ssize_t i
        for i in range(Q.rows):
            embed_row(&self.compiled.metric, &Q, i, query, spare)
            self.put_query(&codes.table, i, query, spare)
        return codes

    cdef void put(
        self, CodeTable* table, Py_ssize_t i, const double* embedded, const Matrix* X, Py_ssize_t coming
    ) noexcept nogil:
        cdef const Metric* m = &self.compiled.metric
        cdef Rounding rounding = Rounding(self.balance, 0)
        cdef double square = put_vector(table, i, embedded, self.centre, self.scale, rounding, X, coming)
        if m.embedded_norm == L2:
            add_to_offset(table, i, square / 2, 0)
            return
        cdef double with_centre = dot(self.scaled_centre, embedded, m.padded) * self.scale
        cdef double error = SUM_MARGIN * m.padded * (2 * self.centre_square + square)
        add_to_offset(table, i, self.centre_square - with_centre, error)
        square += 2 * with_centre - self.centre_square + 2 * error
        table.lengths[i] = coarse_above(sqrt(square) + LEAST_STEP) if square < GREATEST_TERM else INFINITY

    cdef Reduction put_query(
        self, CodeTable* table, Py_ssize_t i, const double* embedded, double* spare
    ) noexcept nogil:
        """`embedded` is NULL for a query that codes cannot describe."""
        cdef const Metric* m = &self.compiled.metric
        cdef double factor
        cdef Py_ssize_t j
        if embedded == NULL:
            put_unknown(table, i)
            return Reduction(0, 1)
        if m.embedded_norm == L2:
            self.put(table, i, embedded, NULL, 0)
            return self.reduction_of(embedded)
        factor = self.typical_length / self.scale / sqrt(dot(embedded, embedded, m.padded))
        if not 1 / GREATEST_TERM < factor < GREATEST_TERM:
            factor = 1
        for j in range(m.padded):
            spare[j] = embedded[j] * factor
        self.put(table, i, spare, NULL, 0)
        return Reduction(0, factor)

    cdef inline Reduction reduction_of(self, const double* embedded) noexcept nogil:
        """For a query that is quantised just as a row is."""
        cdef const Metric* m = &self.compiled.metric
        return Reduction(embedding_error(m, embedded) if m.embeds else 0, 1)

    cdef inline float limit_at(self, Reduction reduction, double reach) noexcept nogil:
        """A reduced distance that no row within `reach` of the query exceeds."""
        cdef double reduced = (reach + reduction.error) * self.scale
        if self.compiled.metric.embedded_norm == L2:
            reduced *= reduced / 2
        else:
            reduced = reduced * self.scale * reduction.factor + self.centre_square
        reduced = max(reduced, -4 * GREATEST_TERM)  # still below every other, but above NO_BOUND
        reduced += SINGLE_MARGIN * fabs(reduced)
        return <float>reduced if reduced < -NO_BOUND else INFINITY


cdef inline double typical_balance(double largest_per_length, Py_ssize_t columns) noexcept nogil:
    """A residual over a length, given that rounding errors are uniform, with a variance of 1 / 12."""
    return largest_per_length / WIDE_LARGEST_CODE * sqrt(columns / 12.0)


cdef inline float coarse_above(float length) noexcept nogil:
    """A larger float32 whose lower half is all zeros, so that a radix sort by the upper half orders lengths."""
    cdef uint32_t bits
    memcpy(&bits, &length, sizeof(float))
    bits = (bits | 0xffffU) + 1
    memcpy(&length, &bits, sizeof(float))
    return length
