"""Pick each missing value's donors out of its row's neighbours, with the GIL released."""

from libc.stdint cimport int64_t, uint8_t

import numpy as np


def donor_lists(
    const double[:, ::1] distances,
    const int64_t[:, ::1] neighbors,
    const uint8_t[:, ::1] present,
    const int64_t[::1] queries,
    const int64_t[::1] columns,
):
    """For each cell (query, column), those of the query's neighbours that have a value in the column.

    `present` has a row for each column. Returns their distances, the positions of their values in the
    flattened `present`, and where each cell's list starts.
    """
    cdef Py_ssize_t cell, place, width = distances.shape[1], count = 0
    cdef int64_t query, column, row
    kept_distances = np.empty(len(queries) * width)
    kept_positions = np.empty(len(queries) * width, np.int64)
    list_offsets = np.zeros(len(queries) + 1, np.int64)
    cdef double[::1] kept = kept_distances
    cdef int64_t[::1] positions = kept_positions
    cdef int64_t[::1] offsets = list_offsets
    with nogil:
        for cell in range(queries.shape[0]):
            query = queries[cell]
            column = columns[cell]
            for place in range(width):
                row = neighbors[query, place]
                kept[count] = distances[query, place]
                positions[count] = column * present.shape[1] + row
                count += present[column, row]
            offsets[cell + 1] = count
    return kept_distances[:count], kept_positions[:count], list_offsets
