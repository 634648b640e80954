"""The means over neighbours that local densities are made of."""

from libc.stdint cimport int64_t

import numpy as np


def neighbor_means(
    const int64_t[::1] starts, const int64_t[::1] ends, const int64_t[::1] rows, const double[::1] weights,
    const double[::1] values, const double[::1] floors=None,
):
    """For each query, the weighted mean of `values[rows[j]]`, or of `floors[j]` where that is greater.

    j runs from the query's start to its end. With `weights=None`, all count alike.
    """
    cdef double[::1] means = np.empty(starts.shape[0])
    cdef bint weighted = weights is not None, floored = floors is not None
    cdef double value, weight, total, total_weight
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(starts.shape[0]):
            total = total_weight = 0
            for j in range(starts[i], ends[i]):
                value = max(values[rows[j]], floors[j]) if floored else values[rows[j]]
                weight = weights[j] if weighted else 1
                total += weight * value
                total_weight += weight
            means[i] = total / total_weight
    return means.base
