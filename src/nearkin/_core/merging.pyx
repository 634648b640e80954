"""Several answers to the same queries as one."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t

import numpy as np

cdef enum:
    # A thread that lets the GIL go may wait milliseconds to get it back, so a merge of fewer pairs keeps it.
    PAIRS_WITHOUT_GIL = 1 << 14


def merge_nearest(list parts, Py_ssize_t queries, Py_ssize_t k):
    """The k least (distance, id) pairs of each query, and then blanks: id -1, at infinity.

    Each part is (distances, ids), with a line for each query that is in that order too. Ids are any int64 from 0.
    """
    merged = np.empty((queries, k)), np.empty((queries, k), np.int64)
    cdef double[:, ::1] distances = merged[0]
    cdef int64_t[:, ::1] ids = merged[1]
    cdef const double[:, :] new_distances
    cdef const int64_t[:, :] new_ids
    distances[:, :] = INFINITY
    ids[:, :] = -1
    for new_distances, new_ids in parts:
        if queries * k < PAIRS_WITHOUT_GIL:
            merge_into(distances, ids, new_distances, new_ids)
        else:
            with nogil:
                merge_into(distances, ids, new_distances, new_ids)
    return merged


cdef inline bint precedes(double distance, int64_t id, double other_distance, int64_t other_id) noexcept nogil:
    """Without its sign a blank's id is the greatest, so it follows a real row at infinity."""
    return distance < other_distance or (distance == other_distance and <uint64_t>id < <uint64_t>other_id)


cdef void merge_into(
    double[:, ::1] distances, int64_t[:, ::1] ids, const double[:, :] new_distances, const int64_t[:, :] new_ids
) noexcept nogil:
    """Count how many new pairs get a place, and then merge from the back, which needs no spare room."""
    cdef Py_ssize_t k = distances.shape[1], most = min(k, new_distances.shape[1]), q, old, new
    for q in range(distances.shape[0]):
        new = 0
        old = k
        while new < most and precedes(new_distances[q, new], new_ids[q, new], distances[q, old - 1], ids[q, old - 1]):
            new += 1
            old -= 1
        while new:
            if old and precedes(new_distances[q, new - 1], new_ids[q, new - 1], distances[q, old - 1], ids[q, old - 1]):
                old -= 1
                distances[q, old + new] = distances[q, old]
                ids[q, old + new] = ids[q, old]
            else:
                new -= 1
                distances[q, old + new] = new_distances[q, new]
                ids[q, old + new] = new_ids[q, new]
