# A binary max-heap of (key, row) pairs: the last in order is at index 0, and the children of i are 2i + 1 and 2i + 2.

cdef inline void heap_push(double* keys, double* rows, Py_ssize_t n, double key, double row) noexcept nogil:
    """Add a pair to a heap of n."""
    cdef Py_ssize_t at = n, parent
    while at:
        parent = (at - 1) >> 1
        if not comes_after(key, row, keys[parent], rows[parent]):
            break
        keys[at] = keys[parent]
        rows[at] = rows[parent]
        at = parent
    keys[at] = key
    rows[at] = row


cdef inline void heap_replace_top(double* keys, double* rows, Py_ssize_t n, double key, double row) noexcept nogil:
    """Drop the last pair in order from a heap of n, and add this one. Index n can be read."""
    cdef Py_ssize_t at = 0, child = 1
    while child < n:
        child += (child + 1 < n) & comes_after(keys[child + 1], rows[child + 1], keys[child], rows[child])
        if not comes_after(keys[child], rows[child], key, row):
            break
        keys[at] = keys[child]
        rows[at] = rows[child]
        at = child
        child = 2 * at + 1
    keys[at] = key
    rows[at] = row
