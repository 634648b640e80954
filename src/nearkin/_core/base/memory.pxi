# Working memory that Python frees.

cdef class Memory:
    """Owns blocks, aligned to cache lines, for as long as it lives."""
    cdef list blocks

    def __cinit__(self):
        self.blocks = []

    cdef void* take(self, Py_ssize_t size, bint zeroed=True) except NULL:
        """A new block of `size` bytes."""
        # NumPy asks for huge pages, which makes large blocks several times cheaper to touch.
        block = (np.zeros if zeroed else np.empty)(size + CACHE_LINE, np.uint8)
        self.blocks.append(block)
        cdef uint8_t[::1] view = block
        return <void*>((<size_t>&view[0] + CACHE_LINE - 1) & ~<size_t>(CACHE_LINE - 1))

    cdef double* doubles(self, Py_ssize_t count) except NULL:
        """A new block of `count` zeros."""
        return <double*>self.take(count * sizeof(double))
