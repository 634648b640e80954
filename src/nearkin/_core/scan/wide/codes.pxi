# Vectors as signed 8-bit codes, one vector after another, each with a step of its own.
#
# A pair's *bound* is a.offset + b.offset - a.step * b.step * (the product of their codes). It is at most their
# *reduced distance*: half their squared distance, or minus their product. "Wide rows" in docs/exactness.md proves it.

cdef extern from *:
    # Either vector of a pair may be the tile's row, so both have one range. Where `dot4` saturates, 180 * 90 just fits.
    const int WIDE_LARGEST_CODE "(QUERY_TOP == 127 ? 127 : 90)"
    const int WIDE_ZERO "(QUERY_TOP == 127 ? 128 : 90)"  # added to make codes unsigned

cdef struct Terms:
    # What one vector brings to a bound.
    float step
    float offset
    float margin  # how much `offset` was lowered to allow for rounding; infinite if the codes give no estimate
    int32_t first_sum  # cancels WIDE_ZERO in a product with unsigned codes

cdef struct Rounding:
    double balance  # the typical ratio of a residual to a length
    double least_step

cdef struct CodeTable:
    # `Codes` as the kernels see it, without the GIL.
    int32_t* codes
    Terms* terms
    float* lengths  # no less than those of the vectors before they were centred (PRODUCT only)
    float* tails  # (heads only)
    Py_ssize_t words  # that hold a vector's codes
    Py_ssize_t stride  # words from one vector to the next: whole cache lines, padded with zeros


cdef inline const int32_t* codes_at(const CodeTable* table, Py_ssize_t i) noexcept nogil:
    return table.codes + i * table.stride


cdef inline void prefetch_codes(const CodeTable* table, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t w
    prefetch(table.terms + i)
    for w from 0 <= w < table.stride by CACHE_LINE // WORD_CODES:
        prefetch(codes_at(table, i) + w)


cdef inline ivec unsigned_codes(ivec codes) noexcept nogil:
    return badd(codes, isplat(<int32_t>(<uint32_t>WIDE_ZERO * 0x01010101U)))


cdef inline int32_t first_sum_for(int32_t code_sum, int32_t zero) noexcept nogil:
    """`zero` was added to the other side's codes."""
    return <int32_t>(<int64_t>code_sum * (BYTE_ZERO - ROW_OFFSET - zero))  # changed rows may give any sum


cdef inline double put_vector(
    CodeTable* table, Py_ssize_t i, const double* values, const double* centre, double scale, Rounding rounding,
    const Matrix* X, Py_ssize_t coming,
) noexcept nogil:
    """Quantise (values - centre) * scale, and return its squared length. Its offset is minus its margin.

    Meanwhile fetches row `coming` of X, unless X is NULL.
    """
    cdef Py_ssize_t padded = round_up(table.words * WORD_CODES, PAD)
    cdef uint8_t* codes = <uint8_t*>codes_at(table, i)
    cdef double largest = farthest(values, centre, padded) * scale
    if not largest * largest * padded < GREATEST_TERM:
        put_unknown(table, i)
        return INFINITY
    cdef float step = <float>max(largest / WIDE_LARGEST_CODE, rounding.least_step, LEAST_STEP)
    cdef double square = <double>step * step
    cdef Quantised measured = quantise(
        L2, values, centre, scale / step, WIDE_LARGEST_CODE, 0, padded, codes, X, coming
    )
    memset(codes + padded, 0, table.stride * WORD_CODES - padded)
    cdef double margin = (
        rounding.balance * measured.code_squares + (1 + 1 / rounding.balance) * measured.residual**2
    ) / 2
    margin = (margin + SINGLE_MARGIN * (margin + measured.code_squares + 1)) * square
    table.terms[i] = Terms(
        step=step,
        offset=-margin,
        margin=margin,
        first_sum=first_sum_for(<int32_t>measured.code_sum, WIDE_ZERO),
    )
    return measured.value_squares * square


cdef inline void put_unknown(CodeTable* table, Py_ssize_t i) noexcept nogil:
    """For a vector that codes cannot describe: nothing rules it out."""
    memset(<void*>codes_at(table, i), 0, table.stride * WORD_CODES)
    table.terms[i] = Terms(step=0, offset=NO_BOUND, margin=INFINITY, first_sum=0)


cdef inline void add_to_offset(CodeTable* table, Py_ssize_t i, double term, double error) noexcept nogil:
    """Add the vector's own part of a reduced distance, which is known to within `error`."""
    cdef Terms* terms = table.terms + i
    error += SINGLE_MARGIN * fabs(term)
    if fabs(term) + error < GREATEST_TERM:
        terms.offset += term - error
        terms.margin += error
    else:
        put_unknown(table, i)


@cython.final
cdef class Codes:
    """Owns the codes and terms of `count` vectors, and if they `are_heads` their tails."""
    cdef CodeTable table
    cdef Memory memory
    cdef readonly Py_ssize_t count, columns
    cdef readonly object lengths, tails

    def __init__(self, Py_ssize_t count, Py_ssize_t columns, bint are_heads=False):
        if columns > MOST_WIDE_COLUMNS:
            raise ValueError(f"Codes have at most {MOST_WIDE_COLUMNS} columns, not {columns}.")
        cdef Py_ssize_t size = round_up(columns, CACHE_LINE)
        self.count = count
        self.columns = columns
        self.lengths = np.empty(count, np.float32)  # its pages cost nothing unless they are written
        self.tails = np.zeros(count if are_heads else 0, np.float32)
        cdef float[::1] lengths = self.lengths, tails = self.tails
        self.memory = Memory()
        self.table = CodeTable(
            codes=<int32_t*>self.memory.take(count * size, False),
            terms=<Terms*>self.memory.take(count * sizeof(Terms), False),
            lengths=&lengths[0],
            tails=&tails[0],
            words=words_for(columns),
            stride=size // WORD_CODES,
        )

    @staticmethod
    def of(vectors):
        """The codes of a matrix's rows, as they are: for products, not for bounds."""
        cdef Matrix matrix = matrix_of(vectors)
        cdef Codes self = Codes(matrix.rows, matrix.columns)
        cdef Memory memory = Memory()
        cdef double* values = memory.doubles(round_up(matrix.columns, PAD))
        cdef double* origin = memory.doubles(round_up(matrix.columns, PAD))
        cdef Py_ssize_t i
        with nogil:
            for i in range(matrix.rows):
                read_row(&matrix, i, values)
                put_vector(&self.table, i, values, origin, 1, Rounding(1, 0), NULL, 0)
        return self

    def matrix(self):
        """A copy of the codes, in padded rows."""
        result = np.empty((self.count, round_up(self.columns, PAD)), np.int8)
        cdef int8_t[:, ::1] out = result
        cdef Py_ssize_t i
        for i in range(self.count):
            memcpy(&out[i, 0], codes_at(&self.table, i), out.shape[1])
        return result

    def terms(self):
        """Each vector's step, offset, margin, and squared length as its codes give it: four arrays."""
        result = np.empty((4, self.count), np.float32)
        cdef float[:, ::1] out = result
        cdef Py_ssize_t i
        for i in range(self.count):
            out[0, i] = self.table.terms[i].step
            out[1, i] = self.table.terms[i].offset
            out[2, i] = self.table.terms[i].margin
            out[3, i] = squared_length(&self.table, i)
        return result


cdef inline double squared_length(const CodeTable* table, Py_ssize_t i) noexcept nogil:
    """Of the vector that the codes stand for."""
    cdef const int32_t* codes = codes_at(table, i)
    cdef ivec total = isplat(0)
    cdef Py_ssize_t w
    for w from 0 <= w < table.stride by LANES:
        total = dot4(total, unsigned_codes(iload(codes + w)), iload(codes + w))
    return <double>(isum(total) + table.terms[i].first_sum) * table.terms[i].step * table.terms[i].step
