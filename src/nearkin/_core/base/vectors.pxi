# Loops over one vector of numbers.

ctypedef fused real:
    float
    double

cdef enum:
    PAD = 16  # working vectors are padded with zeros to a multiple of this
    PANEL = 32  # rows that are measured, compared or moved at once


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    return (n + unit - 1) // unit * unit


cdef inline dvec load(const real* values) noexcept nogil:
    if real is float:
        return dload_floats(values)
    else:
        return dload(values)


cdef inline uint64_t first_bits(Py_ssize_t count) noexcept nogil:
    return (<uint64_t>1 << count) - 1 if count < 64 else ~<uint64_t>0


cdef inline Py_ssize_t draw(uint64_t* state, Py_ssize_t below) noexcept nogil:
    """A repeatable random number in range(below). Samples taken at a stride would be fooled by patterns."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return <Py_ssize_t>((state[0] >> 32) * <uint64_t>below >> 32)


cdef inline void widen(const real* values, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] = values[j]


cdef inline double dot(const double* a, const double* b, Py_ssize_t padded) noexcept nogil:
    """For bounds and heuristics only: its rounding depends on the instruction set."""
    cdef dvec even = dsplat(0), odd = dsplat(0)
    cdef Py_ssize_t j
    for j from 0 <= j < padded by 2 * WIDTH:
        even = dadd(even, dmul(dload(a + j), dload(b + j)))
        odd = dadd(odd, dmul(dload(a + j + WIDTH), dload(b + j + WIDTH)))
    return dsum(dadd(even, odd))


cdef inline void add_scaled(double* total, const double* a, double factor, Py_ssize_t padded) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < padded by WIDTH:
        dstore(total + j, dadd(dload(total + j), dmul(dload(a + j), dsplat(factor))))


cdef inline double farthest(const double* a, const double* b, Py_ssize_t padded) noexcept nogil:
    """The largest |a - b| of any column."""
    cdef dvec even = dsplat(0), odd = dsplat(0)
    cdef Py_ssize_t j
    for j from 0 <= j < padded by 2 * WIDTH:
        even = dmax(even, dabs(dsub(dload(a + j), dload(b + j))))
        odd = dmax(odd, dabs(dsub(dload(a + j + WIDTH), dload(b + j + WIDTH))))
    return dmost(dmax(even, odd))


cdef inline void span(const real* values, Py_ssize_t n, double* low, double* high) noexcept nogil:
    """The least and the greatest of n > 0 values."""
    cdef dvec least = dsplat(values[0]), most = least, x
    cdef Py_ssize_t i = 0
    while i < n:
        x = load(values + min(i, n - WIDTH)) if n >= WIDTH else dsplat(values[i])
        least, most = dmin(least, x), dmax(most, x)
        i += WIDTH if n >= WIDTH else 1
    low[0], high[0] = dleast(least), dmost(most)


cdef void group(
    const int32_t* keys, Py_ssize_t n, Py_ssize_t groups, int32_t* ends, int32_t* order
) noexcept nogil:
    """A counting sort: `order` lists the positions by key, and group g ends at ends[g]."""
    cdef Py_ssize_t i
    memset(ends, 0, (groups + 1) * sizeof(int32_t))
    for i in range(n):
        ends[keys[i] + 1] += 1
    for i in range(groups):
        ends[i + 1] += ends[i]
    for i in range(n):
        order[ends[keys[i]]] = <int32_t>i
        ends[keys[i]] += 1


cdef class Memory:
    """Owns zeroed blocks, aligned to cache lines, for as long as it lives."""
    cdef list blocks

    def __cinit__(self):
        self.blocks = []

    cdef void* take(self, Py_ssize_t size, bint zeroed=True) except NULL:
        # NumPy asks for huge pages, which makes large blocks several times cheaper to touch.
        block = np.zeros(size + 64, np.uint8) if zeroed else np.empty(size + 64, np.uint8)
        self.blocks.append(block)
        cdef uint8_t[::1] view = block
        return <void*>((<size_t>&view[0] + 63) & ~<size_t>63)

    cdef double* doubles(self, Py_ssize_t count) except NULL:
        return <double*>self.take(count * sizeof(double))


cdef struct Matrix:
    const char* data
    Py_ssize_t rows, columns, row_bytes
    bint single  # float32, not float64


cdef Matrix matrix_of(array) except *:
    """A view of a C-ordered float32 or float64 array, which the caller keeps alive."""
    cdef const float[:, ::1] floats
    cdef const double[:, ::1] doubles
    if array.itemsize == 4:
        floats = array
        return Matrix(<const char*>&floats[0, 0], floats.shape[0], floats.shape[1], 4 * floats.shape[1], True)
    doubles = array
    return Matrix(<const char*>&doubles[0, 0], doubles.shape[0], doubles.shape[1], 8 * doubles.shape[1], False)


cdef inline void read_row(const Matrix* X, Py_ssize_t row, double* out) noexcept nogil:
    if X.single:
        widen(<const float*>(X.data + row * X.row_bytes), X.columns, out)
    else:
        widen(<const double*>(X.data + row * X.row_bytes), X.columns, out)


cdef inline double value_at(const Matrix* X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef const char* values = X.data + row * X.row_bytes
    return (<const float*>values)[column] if X.single else (<const double*>values)[column]


cdef inline Py_ssize_t rows_ahead(const Matrix* X) noexcept nogil:
    """How early to prefetch a row."""
    return 8 if X.row_bytes <= 256 else 4 if X.row_bytes <= 1024 else 2


cdef inline void prefetch_row(const Matrix* X, Py_ssize_t row) noexcept nogil:
    cdef const char* line = X.data + row * X.row_bytes
    cdef const char* last = line + min(X.row_bytes, 4096) - 1
    while line < last:
        prefetch(line)
        line += 64
    prefetch(last)


cdef inline void prefetch_value(const Matrix* X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    prefetch(X.data + row * X.row_bytes + column * (4 if X.single else 8))


cdef inline const Matrix* prefetch_if_narrow(const Matrix* X, Py_ssize_t row) noexcept nogil:
    """Return X for a wide row, whose lines are better asked for between other work than all at once."""
    if X.row_bytes > 1024:
        return X
    prefetch_row(X, row)
    return NULL


cdef void survey_values(const real* values, Py_ssize_t n, real* copy, double* found) noexcept nogil:
    cdef dvec zero = dsplat(0), one = dsplat(1), most = zero, numbers = zero, tiny = zero, size
    cdef real[WIDTH] tail
    cdef Py_ssize_t i, block, end
    for block in range(0, n, 4096):
        end = min(block + 4096, n)
        if copy != NULL:
            memcpy(copy + block, values + block, (end - block) * sizeof(real))
        for i from block <= i < end by WIDTH:
            if i + WIDTH > n:
                memset(tail, 0, sizeof(tail))
                memcpy(tail, values + i, (n - i) * sizeof(real))
            size = dabs(load(values + i if i + WIDTH <= n else &tail[0]))
            numbers = dadd_if_less(numbers, one, dsplat(-1), size)
            size = dadd_if_less(zero, size, zero, size)
            most = dmax(most, size)
            if real is double:
                tiny = dadd_if_less(tiny, size, size, dsplat(1e-120))
    found[0], found[1], found[2] = dmost(most), round_up(n, WIDTH) - dsum(numbers), dsum(tiny)


def survey(array, copy=None):
    """Return the largest magnitude, whether there is a NaN, and whether a value is too small to square.

    Fills `copy`, an array like the first, in the same pass.
    """
    cdef Matrix X = matrix_of(array)
    cdef void* out = NULL if copy is None else <void*>matrix_of(copy).data
    cdef double[3] found
    with nogil:
        if X.single:
            survey_values(<const float*>X.data, X.rows * X.columns, <float*>out, found)
        else:
            survey_values(<const double*>X.data, X.rows * X.columns, <double*>out, found)
    return found[0], found[1] > 0, found[2] > 0


def add_by_label(array, const int64_t[::1] labels, double[:, ::1] totals):
    """Add each row to the line of `totals` that its label names."""
    cdef Matrix X = matrix_of(array)
    cdef double[::1] row = np.empty(X.columns)
    cdef double* total
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(X.rows):
            read_row(&X, i, &row[0])
            total = &totals[labels[i], 0]
            for j in range(X.columns):
                total[j] += row[j]
