# Loops for choosing a head from a sample. They are in single precision, and no bound rests on them.

cdef extern from *:
    # With less than this share of a vector's squared length left, so much has cancelled that Gram-Schmidt is repeated.
    const double SINGLE_REPEAT_BELOW "1e-2"

cdef enum:
    DOT_VECTORS = 4  # independent sums, so that no addition waits for another


cdef inline float single_dot(const float* a, const float* b, Py_ssize_t padded) noexcept nogil:
    cdef svec[DOT_VECTORS] sums
    cdef Py_ssize_t j
    cdef int v
    for v in range(DOT_VECTORS):
        sums[v] = ssplat(0)
    for j from 0 <= j < padded by DOT_VECTORS * LANES:
        for v in range(DOT_VECTORS):
            sums[v] = smul_add(sums[v], sload(a + j + v * LANES), sload(b + j + v * LANES))
    for v in range(1, DOT_VECTORS):
        sums[0] = sadd(sums[0], sums[v])
    return ssum(sums[0])


def nearly_orthonormal(const float[:, ::1] vectors):
    """Each line, less its parts along the earlier ones, at unit length; or 0 if nothing much is left of it."""
    cdef Py_ssize_t count = vectors.shape[0], columns = vectors.shape[1], a, b, j
    cdef Py_ssize_t padded = round_up(columns, DOT_VECTORS * LANES)
    cdef Memory memory = Memory()
    cdef float* lines = <float*>memory.take(count * padded * sizeof(float))
    cdef float* overlaps = <float*>memory.take(count * sizeof(float))
    cdef float* line
    cdef float before, after, scale
    result = np.empty((count, columns), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        for a in range(count):
            line = <float*>memcpy(lines + a * padded, &vectors[a, 0], columns * sizeof(float))
            before = single_dot(line, line, padded)
            for _ in range(2):
                for b in range(a):
                    overlaps[b] = single_dot(line, lines + b * padded, padded)
                subtract_multiples(line, lines, overlaps, a, padded)
                after = single_dot(line, line, padded)
                if after > SINGLE_REPEAT_BELOW * before:
                    break
            scale = 1 / sqrt(after) if after > SINGLE_MARGIN * SINGLE_MARGIN * before else 0
            for j in range(columns):
                line[j] *= scale
                out[a, j] = line[j]
    return result


cdef inline void subtract_multiples(
    float* line, const float* lines, const float* factors, Py_ssize_t count, Py_ssize_t padded
) noexcept nogil:
    cdef svec[DOT_VECTORS] rest
    cdef Py_ssize_t j, b
    cdef int v
    for j from 0 <= j < padded by DOT_VECTORS * LANES:
        for v in range(DOT_VECTORS):
            rest[v] = sload(line + j + v * LANES)
        for b in range(count):
            for v in range(DOT_VECTORS):
                rest[v] = smul_add(rest[v], sload(lines + b * padded + j + v * LANES), ssplat(-factors[b]))
        for v in range(DOT_VECTORS):
            sstore(line + j + v * LANES, rest[v])


def surviving_shares(
    const float[:, :] along, const float[::1] squares, const float[::1] offsets, const float[::1] limits,
):
    """For heads of one level, two levels and so on, the share of pairs that they would not rule out.

    `along` has a line for each direction and a column for each vector. The first vectors are queries, with these
    limits, and the others are rows.
    """
    cdef Py_ssize_t queries = limits.shape[0], count = along.shape[1], first, a, i, j
    cdef float[:, ::1] products = np.zeros((queries, count), np.float32)
    cdef float[::1] tail_squares = np.array(squares), tails = np.empty(count, np.float32)
    result = np.zeros(along.shape[0] // LEVEL_COLUMNS)
    cdef double[::1] survivors = result
    cdef const float* places
    cdef float* line
    cdef float place, tail, limit
    cdef int passed
    with nogil:
        for first from 0 <= first <= along.shape[0] - LEVEL_COLUMNS by LEVEL_COLUMNS:
            for a in range(first, first + LEVEL_COLUMNS):
                places = &along[a, 0]
                for j in range(count):
                    tail_squares[j] -= places[j] * places[j]
            for j in range(count):
                tails[j] = sqrt(max(tail_squares[j], 0))
            for i in range(queries):
                line = &products[i, 0]
                for a in range(first, first + LEVEL_COLUMNS):
                    places = &along[a, 0]
                    place = places[i]
                    for j in range(count):
                        line[j] += place * places[j]
                tail = tails[i]
                limit = limits[i] - offsets[i]
                passed = 0
                for j in range(queries, count):
                    passed += offsets[j] - line[j] - tail * tails[j] <= limit
                survivors[first // LEVEL_COLUMNS] += passed
    return result / (queries * (count - queries))
