# Choosing the width of a head from a sample. No bound rests on this.

def surviving_shares(
    const float[:, :] along, const float[::1] squares, const float[::1] offsets, const float[::1] limits,
):
    """For heads of each multiple of HEAD_UNIT columns, the share of pairs that they would not rule out.

    `along` has a line for each direction and a column for each vector. The first vectors are queries, with these
    limits, and the others are rows.
    """
    cdef Py_ssize_t queries = limits.shape[0], count = along.shape[1], first, a, i, j
    cdef float[:, ::1] products = np.zeros((queries, count), np.float32)
    cdef float[::1] tail_squares = np.array(squares), tails = np.empty(count, np.float32)
    result = np.zeros(along.shape[0] // HEAD_UNIT)
    cdef double[::1] survivors = result
    cdef const float* places
    cdef float* line
    cdef float place, tail, limit
    cdef int passed
    with nogil:
        for first from 0 <= first <= along.shape[0] - HEAD_UNIT by HEAD_UNIT:
            for a in range(first, first + HEAD_UNIT):
                places = &along[a, 0]
                for j in range(count):
                    tail_squares[j] -= places[j] * places[j]
            for j in range(count):
                tails[j] = sqrt(max(tail_squares[j], 0))
            for i in range(queries):
                line = &products[i, 0]
                for a in range(first, first + HEAD_UNIT):
                    places = &along[a, 0]
                    place = places[i]
                    for j in range(count):
                        line[j] += place * places[j]
                tail = tails[i]
                limit = limits[i] - offsets[i]
                passed = 0
                for j in range(queries, count):
                    passed += offsets[j] - line[j] - tail * tails[j] <= limit
                survivors[first // HEAD_UNIT] += passed
    return result / (queries * (count - queries))
