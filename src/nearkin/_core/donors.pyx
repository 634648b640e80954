"""The loops of imputation that are not a search or a vote, with the GIL released."""

from libc.math cimport isnan
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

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


cdef inline uint64_t mixed(uint64_t bits) noexcept nogil:
    """The finaliser of SplitMix64: each bit of the input changes about half of the output's."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t key_of(double value) noexcept nogil:
    cdef uint64_t bits
    value += 0.0  # makes the two zeros one
    memcpy(&bits, &value, sizeof(bits))
    return 1 if isnan(value) else mixed(~bits)


def content_keys(const double[:, ::1] columns):
    """A hash of each row and of each column of a table, given column by column.

    They are sums, so shuffling rows or columns only shuffles the keys.
    """
    cdef Py_ssize_t i, j
    cdef uint64_t total
    row_keys = np.zeros(columns.shape[1], np.uint64)
    column_keys = np.empty(columns.shape[0], np.uint64)
    cdef uint64_t[::1] of_row = row_keys
    cdef uint64_t[::1] of_column = column_keys
    with nogil:
        for j in range(columns.shape[0]):
            total = 0
            for i in range(columns.shape[1]):
                total += key_of(columns[j, i])
            of_column[j] = total
            for i in range(columns.shape[1]):
                of_row[i] += mixed(key_of(columns[j, i]) + total)
    return row_keys, column_keys
