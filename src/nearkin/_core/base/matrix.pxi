# Stored rows. Only this file knows the types that they are stored in: the other kernels read them as doubles.
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer,
)
from libc.stdint cimport int8_t, uint16_t

cdef enum Stored:
    FLOAT64
    FLOAT32
    FLOAT16
    BFLOAT16
    INT8
    UINT8
    BIT

# By the character code of the dtype: the stored type, and the bits that a value takes.
cdef dict STORED_TYPES = {
    "d": (FLOAT64, 64),
    "f": (FLOAT32, 32),
    "e": (FLOAT16, 16),
    "E": (BFLOAT16, 16),
    "b": (INT8, 8),
    "B": (UINT8, 8),
    "?": (BIT, 1),
}

# Each byte's eight bits, highest first, as eight bytes.
cdef bytes BITS_OF_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8)).tobytes()
cdef const uint8_t* bits_of_bytes = BITS_OF_BYTES

cdef enum:
    OCTET = 8  # values, which fill whole bytes in any type, and whole vectors on any instruction set
    SHORT_ROW = 256  # bytes
    WIDE_ROW = 1024  # bytes; more lines than this are better fetched between other work than all at once
    MOST_FETCHED = 4096  # bytes of a row, after which the processor sees the pattern itself

cdef struct Matrix:
    # C-ordered rows of one stored type.
    const char* data
    Py_ssize_t rows, columns, row_bytes
    Stored stored
    int value_bits
    bint fits_float32  # every value is exactly a float32

cdef object ndarray = np.ndarray, SINGLE = np.dtype(np.float32)
cdef frozenset PLAIN_TYPES = frozenset(map(np.dtype, "dfebB"))


cdef void* data_of(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data


def plain_columns(values):
    """The columns of some rows of NumPy's own stored types, laid out as the kernels need. Otherwise 0."""
    cdef Py_buffer view
    if type(values) is not ndarray:
        return 0
    dtype = values.dtype
    if dtype is not SINGLE and dtype not in PLAIN_TYPES:
        return 0
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
    cdef bint fits = view.ndim == 2 and view.len and PyBuffer_IsContiguous(&view, b"C")
    cdef Py_ssize_t columns = view.shape[1] if fits and <size_t>view.buf % view.itemsize == 0 else 0
    PyBuffer_Release(&view)
    return columns


cdef Matrix matrix_of(values) except *:
    """A view of the `values` of a `nearkin._input.Rows`, which the caller keeps alive."""
    cdef Matrix X
    dtype = values.dtype
    if dtype is SINGLE:  # quicker than the table, which a small search notices
        X.stored, X.value_bits = FLOAT32, 32
    else:
        X.stored, X.value_bits = STORED_TYPES[dtype.char]
    X.rows, X.columns = values.shape
    X.row_bytes = (X.columns * X.value_bits + 7) // 8
    X.fits_float32 = X.stored != FLOAT64
    X.data = <const char*>data_of(values.packed if X.stored == BIT else values)
    return X


cdef inline const char* row_at(const Matrix* X, Py_ssize_t row) noexcept nogil:
    return X.data + row * X.row_bytes


cdef inline const float* floats_of(const Matrix* X) noexcept nogil:
    """The values, or NULL unless they are stored as float32."""
    return <const float*>X.data if X.stored == FLOAT32 else NULL


cdef inline const double* doubles_of(const Matrix* X) noexcept nogil:
    """The values, or NULL unless they are stored as float64."""
    return <const double*>X.data if X.stored == FLOAT64 else NULL


cdef inline dvec load_narrow(Stored stored, const char* values, size_t at) noexcept nogil:
    """The values from `at` on, of a type narrower than float32. `at` is a multiple of WIDTH."""
    if stored == FLOAT16:
        return dload_halves(<const uint16_t*>values + at)
    if stored == BFLOAT16:
        return dload_bfloats(<const uint16_t*>values + at)
    if stored == INT8:
        return dload_int8(<const int8_t*>values + at)
    if stored == UINT8:
        return dload_uint8(<const uint8_t*>values + at)
    return dload_uint8(bits_of_bytes + OCTET * <uint8_t>values[at // OCTET] + at % OCTET)


cdef void widen_narrow(const Matrix* X, const char* values, Py_ssize_t count, double* out) noexcept nogil:
    """Read `count` values of X's narrow type, and no byte past them."""
    cdef float[OCTET] last_bytes
    cdef double[OCTET] last_values
    cdef Py_ssize_t whole = count - count % OCTET, j
    cdef Stored stored = X.stored
    for j from 0 <= j < whole by WIDTH:
        dstore(out + j, load_narrow(stored, values, j))
    if whole < count:
        memset(last_bytes, 0, sizeof(last_bytes))
        memcpy(last_bytes, values + whole * X.value_bits // 8, ((count - whole) * X.value_bits + 7) // 8)
        for j from 0 <= j < OCTET by WIDTH:
            dstore(&last_values[j], load_narrow(stored, <const char*>last_bytes, j))
        memcpy(out + whole, last_values, (count - whole) * sizeof(double))


cdef inline void read_row(const Matrix* X, Py_ssize_t row, double* out) noexcept nogil:
    """Write the row's values, and nothing past them."""
    if X.stored == FLOAT32:
        widen(<const float*>row_at(X, row), X.columns, out)
    elif X.stored == FLOAT64:
        widen(<const double*>row_at(X, row), X.columns, out)
    else:
        widen_narrow(X, row_at(X, row), X.columns, out)


cdef inline double value_at(const Matrix* X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef double[OCTET] octet
    cdef Py_ssize_t first = column - column % OCTET
    if X.stored == FLOAT32:
        return (<const float*>row_at(X, row))[column]
    if X.stored == FLOAT64:
        return (<const double*>row_at(X, row))[column]
    widen_narrow(X, row_at(X, row) + first * X.value_bits // 8, min(X.columns - first, OCTET), octet)
    return octet[column - first]


cdef inline Py_ssize_t rows_ahead(const Matrix* X) noexcept nogil:
    """How early to prefetch a row, so that about as many cache lines are on their way at any width."""
    return 8 if X.row_bytes <= SHORT_ROW else 4 if X.row_bytes <= WIDE_ROW else 2


cdef inline void prefetch_row(const Matrix* X, Py_ssize_t row) noexcept nogil:
    cdef const char* line = row_at(X, row)
    cdef const char* last = line + min(X.row_bytes, MOST_FETCHED) - 1
    while line < last:
        prefetch(line)
        line += CACHE_LINE
    prefetch(last)


cdef inline void prefetch_value(const Matrix* X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    prefetch(row_at(X, row) + <size_t>column * X.value_bits // 8)


cdef inline const Matrix* prefetch_if_narrow(const Matrix* X, Py_ssize_t row) noexcept nogil:
    """Fetch the row and return NULL, or return X if the row is wide: the caller then fetches it value by value."""
    if X.row_bytes > WIDE_ROW:
        return X
    prefetch_row(X, row)
    return NULL
