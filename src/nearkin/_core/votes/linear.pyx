"""The weights of a local linear fit through each query's voters."""

from cython cimport floating
from libc.stdint cimport int64_t, uint8_t

ctypedef double real

include "votes/linear.pxi"


def plane_weights(
    const floating[:, ::1] rows, const double[:, ::1] queries, const int64_t[::1] offsets,
    const int64_t[::1] found, const double[::1] weights, const double[::1] scales, const double[::1] fills,
    const uint8_t[::1] categorical, const double[::1] ridges, double tolerance,
):
    """Query i has the rows and weights at ``[offsets[i]:offsets[i + 1]]``, and its weights sum to 1.

    Differences are multiplied by `scales`. That of a category is whether the levels differ. A column that the
    query lacks is left out, and a number that a row lacks is taken from `fills`.
    """
    result = np.array(weights)
    cdef double[::1] tilted = result
    cdef Plane plane = Plane(np.diff(offsets).max(initial=0), rows.shape[1], tolerance)
    cdef Py_ssize_t query, start, count, i, j
    cdef double asked, value
    with nogil:
        for query in range(queries.shape[0]):
            start = offsets[query]
            count = offsets[query + 1] - start
            for i in range(count):
                for j in range(rows.shape[1]):
                    asked = queries[query, j]
                    value = rows[found[start + i], j]
                    if asked != asked:
                        plane.offsets[i, j] = 0
                    elif categorical[j]:
                        plane.offsets[i, j] = scales[j] * (value != asked)
                    else:
                        plane.offsets[i, j] = scales[j] * ((value if value == value else fills[j]) - asked)
            if count > 1:
                plane.tilt(&tilted[start], count, ridges[query])
    return result
