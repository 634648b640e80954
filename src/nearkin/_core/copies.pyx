"""From the nearest distinct rows to the nearest rows, in order of (distance, row)."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np


cdef struct Cursor:
    # The copies of one distinct row that have not been taken yet. There is at least one.
    const int32_t* next
    const int32_t* end


cdef inline void sift_down(Cursor* heap, Py_ssize_t count, Py_ssize_t at) noexcept nogil:
    """Mend a heap that has the cursor with the lowest next row on top."""
    cdef Cursor moving = heap[at]
    cdef Py_ssize_t child = 2 * at + 1
    while child < count:
        if child + 1 < count and heap[child + 1].next[0] < heap[child].next[0]:
            child += 1
        if moving.next[0] < heap[child].next[0]:
            break
        heap[at] = heap[child]
        at = child
        child = 2 * at + 1
    heap[at] = moving


cdef struct CopyFilter:
    # The rows that one query may not have.
    const uint8_t* allowed  # NULL: all are allowed
    const int64_t* groups  # of each row, or NULL
    int64_t own_group
    int64_t own_row


cdef inline bint admits(const CopyFilter* wanted, int32_t row) noexcept nogil:
    if row == wanted.own_row or (wanted.allowed != NULL and not wanted.allowed[row]):
        return False
    return wanted.groups == NULL or wanted.groups[row] != wanted.own_group


cdef inline Py_ssize_t merge_tied(
    Cursor* heap, Py_ssize_t tied, const CopyFilter* wanted, int64_t* rows, Py_ssize_t room
) noexcept nogil:
    """Write the lowest admitted rows of `tied` cursors, at most `room`, and return how many."""
    cdef Py_ssize_t count = 0, at
    for at in reversed(range(tied // 2)):
        sift_down(heap, tied, at)
    while tied and count < room:
        rows[count] = heap.next[0]
        count += admits(wanted, heap.next[0])
        heap.next += 1
        if heap.next == heap.end:
            tied -= 1
            heap[0] = heap[tied]
        if tied > 1:
            sift_down(heap, tied, 0)
    return count


@cython.final
cdef class Members:
    """For each distinct row, the rows that are copies of it: `rows[starts[i]:starts[i + 1]]`, ascending."""
    cdef readonly object rows, starts
    cdef int32_t[::1] members
    cdef int64_t[::1] start

    def __init__(self, const int32_t[::1] codes, const int64_t[::1] counts):
        """`codes` gives each row's distinct row, and `counts` how often each code occurs."""
        self.members = self.rows = np.empty(codes.shape[0], np.int32)
        self.start = self.starts = np.concatenate([[0], np.cumsum(counts)], dtype=np.int64)
        cdef int64_t[::1] filled = self.starts.copy()
        cdef Py_ssize_t row
        with nogil:
            for row in range(codes.shape[0]):
                self.members[filled[codes[row]]] = <int32_t>row
                filled[codes[row]] += 1

    def expand(
        self, Py_ssize_t k, const double[::1] distances, const int64_t[::1] found, const int64_t[::1] begins,
        const int64_t[::1] ends, const uint8_t[::1] allowed, const int64_t[::1] own, groups,
        double[::1] out_distances, int64_t[::1] out_rows,
    ):
        """Replace distinct rows by their copies, and return how many rows each query gets.

        Query i found the distinct rows `found[begins[i]:ends[i]]`, nearest first, perhaps followed by blanks.
        It gets k places in the output, filled up with blanks, or with k = 0 a place for every row that it
        admits. `allowed`, `own` and `groups` are as in a `Request`.
        """
        result = np.empty(begins.shape[0], np.int64)
        cdef int64_t[::1] counts = result
        cdef Py_ssize_t longest = np.subtract(ends, begins).max(initial=1)
        cdef uint8_t[::1] memory = np.empty(longest * sizeof(Cursor), np.uint8)
        cdef Cursor* heap = <Cursor*>&memory[0]
        cdef const int64_t[::1] row_groups = None, query_groups = None
        cdef CopyFilter wanted = CopyFilter(NULL, NULL, 0, -1)
        cdef Py_ssize_t out = 0, first_out, last_out, i, j, at, tied, taken
        cdef double distance
        if allowed is not None:
            wanted.allowed = &allowed[0]
        if groups is not None:
            row_groups, query_groups = groups
            wanted.groups = &row_groups[0]
        with nogil:
            for i in range(begins.shape[0]):
                wanted.own_row = -1 if own is None else own[i]
                wanted.own_group = 0 if query_groups is None else query_groups[i]
                at = begins[i]
                first_out = out
                last_out = out + k if k else out_rows.shape[0]
                while at < ends[i] and found[at] >= 0 and out < last_out:
                    distance = distances[at]
                    tied = 0
                    while at < ends[i] and found[at] >= 0 and distances[at] == distance:
                        heap[tied].next = &self.members[0] + self.start[found[at]]
                        heap[tied].end = &self.members[0] + self.start[found[at] + 1]
                        tied += 1
                        at += 1
                    taken = merge_tied(heap, tied, &wanted, &out_rows[out], last_out - out)
                    for j in range(out, out + taken):
                        out_distances[j] = distance
                    out += taken
                counts[i] = out - first_out
                while k and out < last_out:
                    out_distances[out] = INFINITY
                    out_rows[out] = -1
                    out += 1
        return result
