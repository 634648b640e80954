# Loops over one vector of numbers.

ctypedef fused real:
    float
    double

cdef enum:
    PAD = 16  # working vectors are padded with zeros to a multiple of this
    PANEL = 32  # rows that are measured, compared or exchanged at once
    CACHE_LINE = 64  # bytes


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    return (n + unit - 1) // unit * unit


cdef inline dvec load(const real* values) noexcept nogil:
    if real is float:
        return dload_floats(values)
    else:
        return dload(values)


cdef inline dvec gather(const real** rows, Py_ssize_t column) noexcept nogil:
    """One column of WIDTH rows."""
    cdef real[WIDTH] values
    cdef int i
    for i in range(WIDTH):
        values[i] = rows[i][column]
    if real is float:
        return dbuild_floats(values)
    else:
        return dbuild(values)


cdef inline uint64_t first_bits(Py_ssize_t count) noexcept nogil:
    """A mask with the lowest `count` bits set."""
    return (<uint64_t>1 << count) - 1 if count < 64 else ~<uint64_t>0


cdef inline Py_ssize_t draw(uint64_t* state, Py_ssize_t below) noexcept nogil:
    """A repeatable random number in range(below). Samples taken at a stride would be fooled by patterns."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's MMIX generator
    return <Py_ssize_t>((state[0] >> 32) * <uint64_t>below >> 32)


cdef inline void widen(const real* values, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] = values[j]


cdef inline void prefetch_values(const real* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < n by CACHE_LINE // sizeof(real):
        prefetch(values + j)


cdef inline void zip_halves(const ivec* square, ivec* zipped) noexcept nogil:
    cdef int i
    for i in range(LANES // 2):
        zipped[2 * i] = izip_low(square[i], square[i + LANES // 2])
        zipped[2 * i + 1] = izip_high(square[i], square[i + LANES // 2])


cdef inline void store_transposed(ivec* square, int32_t* out, Py_ssize_t stride) noexcept nogil:
    """Write the columns of LANES vectors, which are overwritten, as lines. Each zip moves one bit of the index."""
    cdef ivec[LANES] odd
    cdef int i
    zip_halves(square, odd)
    zip_halves(odd, square)
    if LANES >= 8:
        zip_halves(square, odd)
    if LANES == 16:
        zip_halves(odd, square)
    for i in range(LANES):
        istore(out + i * stride, odd[i] if LANES == 8 else square[i])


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
        least = dmin(least, x)
        most = dmax(most, x)
        i += WIDTH if n >= WIDTH else 1
    low[0] = dleast(least)
    high[0] = dmost(most)


cdef void counting_sort(
    const int32_t* keys, Py_ssize_t n, Py_ssize_t n_keys, int32_t* ends, int32_t* order
) noexcept nogil:
    """`order` lists the positions by key, and those with key i end at ends[i]."""
    cdef Py_ssize_t i
    memset(ends, 0, (n_keys + 1) * sizeof(int32_t))
    for i in range(n):
        ends[keys[i] + 1] += 1
    for i in range(n_keys):
        ends[i + 1] += ends[i]
    for i in range(n):
        order[ends[keys[i]]] = <int32_t>i
        ends[keys[i]] += 1
