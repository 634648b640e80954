# Very wide rows are dear to verify, so a shortlist is first bounded again with the query's residual quantised too.
# That halves the margins. See "Refining a shortlist" in docs/exactness.md.

@cython.final
cdef class Refiner:
    """One thread's working memory for refining the shortlists of Euclidean queries."""
    cdef Quantiser quantiser
    cdef Codes parts  # a query's codes, and those of its residual
    cdef double* residual
    cdef double query_term  # the query's part of a refined bound
    cdef double second_residual  # no less than the length of what both parts together lose
    cdef Memory memory

    def __init__(self, Quantiser quantiser):
        self.quantiser = quantiser
        self.parts = Codes(2, quantiser.compiled.metric.embedded)
        self.memory = Memory()
        self.residual = self.memory.doubles(quantiser.compiled.metric.padded)

    cdef void take_query(self, const double* embedded) noexcept nogil:
        cdef const Metric* m = &self.quantiser.compiled.metric
        cdef const double* centre = self.quantiser.centre
        cdef CodeTable* parts = &self.parts.table
        cdef const signed char* codes = <const signed char*>codes_at(parts, 0)
        cdef double* residual = self.residual
        cdef double scale = self.quantiser.scale, balance = self.quantiser.balance
        cdef double square = put_vector(parts, 0, embedded, centre, scale, balance, NULL, 0)
        cdef double step = parts.terms[0].step
        cdef Py_ssize_t j
        for j in range(m.embedded):
            residual[j] = (embedded[j] - centre[j]) * scale - codes[j] * step
        put_vector(parts, 1, residual, m.origin, 1, balance, NULL, 0)
        self.query_term = square * ((1 - balance) / 2 - SINGLE_MARGIN)
        self.second_residual = parts.terms[1].step * sqrt(m.padded)

    cdef void refine(
        self, const double* embedded, const CodeTable* table, Listed* listed, int32_t count
    ) noexcept nogil:
        """Give these rows new bounds, which are nearly always higher."""
        cdef const CodeTable* parts = &self.parts.table
        cdef int32_t[RESCORED_AT_ONCE] rows, places, firsts, seconds
        cdef const Terms* row
        cdef double square, product, bound
        cdef int32_t start, i
        self.take_query(embedded)
        for start from 0 <= start < count by RESCORED_AT_ONCE:
            for i in range(RESCORED_AT_ONCE):
                places[i] = i
                rows[i] = listed[min(start + i, count - 1)].row
            multiply_rows(codes_at(parts, 0), table, rows, places, firsts)
            multiply_rows(codes_at(parts, 1), table, rows, places, seconds)
            for i in range(min(RESCORED_AT_ONCE, count - start)):
                prefetch_codes(table, listed[min(start + i + RESCORED_AT_ONCE, count - 1)].row)
                row = table.terms + rows[i]
                square = squared_length(table, rows[i])
                product = <double>(firsts[i] + row.first_sum) * parts.terms[0].step
                product += <double>(seconds[i] + row.first_sum) * parts.terms[1].step
                bound = self.query_term + row.offset + self.quantiser.balance * square / 2
                listed[start + i].bound = bound - product * row.step - self.second_residual * sqrt(square)
