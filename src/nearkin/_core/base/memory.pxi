# Working memory that Python frees.
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize

cdef enum:
    # Bytes. NumPy takes a microsecond to make a block, but asks for huge pages, and those make a large block
    # several times cheaper to touch.
    LARGE_BLOCK = 1 << 16


cdef void* zeros_to_free(Py_ssize_t count, Py_ssize_t size) except NULL:
    """For what a `__dealloc__` reads. The caller frees it."""
    cdef void* block = calloc(max(count, 1), size)
    if block == NULL:
        raise MemoryError("There is no memory for the search.")
    return block


cdef class Memory:
    """Owns blocks, aligned to cache lines, for as long as it lives.

    The cycle collector may free them before their holder's `__dealloc__` runs, so that must not read them.
    """
    cdef list blocks

    def __cinit__(self):
        self.blocks = []

    cdef void* take(self, Py_ssize_t size, bint zeroed=True) except NULL:
        """A new block of `size` bytes."""
        cdef uint8_t[::1] view
        cdef void* start
        size += CACHE_LINE
        if size < LARGE_BLOCK:
            block = PyByteArray_FromStringAndSize(NULL, size)
            start = PyByteArray_AS_STRING(block)
            memset(start, 0, size if zeroed else 0)
        else:
            block = (np.zeros if zeroed else np.empty)(size, np.uint8)
            view = block
            start = &view[0]
        self.blocks.append(block)
        return <void*>((<size_t>start + CACHE_LINE - 1) & ~<size_t>(CACHE_LINE - 1))

    cdef double* doubles(self, Py_ssize_t count) except NULL:
        """A new block of `count` zeros."""
        return <double*>self.take(count * sizeof(double))
