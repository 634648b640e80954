# The two steps of subspace iteration, in single precision and in a fixed order. No bound rests on them.

cpdef enum:
    SAMPLE_UNIT = PAD  # a sample has a multiple of this many rows

cdef enum:
    SINGLE_STRANDS = 2 * PAD  # independent sums, so that no addition waits for another

cdef extern from *:
    # With less than this share of a vector's squared length left, so much has cancelled that Gram-Schmidt is repeated.
    const double REPEAT_BELOW "1e-2"


@cython.final
cdef class Covariance:
    """That of a sample of centred, padded rows of codes, but for its scale."""
    cdef const int8_t[:, ::1] sample
    cdef ByteMatrix by_row, by_column

    def __init__(self, sample):
        halved = sample >> 1
        self.sample = sample
        self.by_row = ByteMatrix(halved)
        self.by_column = ByteMatrix(halved, True)

    def first_guess(self, Py_ssize_t count):
        """Rows of the sample, with a little noise in case some are alike."""
        result = np.empty((count, self.sample.shape[1]), np.float32)
        cdef float[:, ::1] vectors = result
        cdef uint64_t state = 1
        cdef Py_ssize_t i, j
        for i in range(count):
            for j in range(vectors.shape[1]):
                vectors[i, j] = self.sample[i, j] + draw(&state, 3) - 1
        return result

    def multiply(self, float[:, ::1] vectors, Py_ssize_t start, Py_ssize_t end):
        """Replace these vectors by their products with the matrix, each on a scale of its own."""
        cdef Py_ssize_t rows = self.sample.shape[0], padded = self.sample.shape[1], first, count, i, j
        cdef Py_ssize_t longest = max(self.by_row.count, self.by_column.count)
        cdef Memory memory = Memory()
        cdef int8_t* codes = <int8_t*>memory.take(TILE_QUERIES * longest)
        cdef int32_t* products = <int32_t*>memory.take(TILE_QUERIES * longest * sizeof(int32_t), False)
        cdef float* along = <float*>memory.take(rows * sizeof(float), False)
        with nogil:
            for first from start <= first < end by TILE_QUERIES:
                count = min(end - first, TILE_QUERIES)
                for i in range(count):
                    round_singles(&vectors[first + i, 0], padded, LARGEST_CODE, codes + i * padded)
                self.by_row.multiply_all(TILE_QUERIES, codes, products)
                for i in range(count):
                    for j in range(rows):
                        along[j] = products[i * self.by_row.count + j]
                    round_singles(along, rows, LARGEST_CODE, codes + i * rows)
                self.by_column.multiply_all(TILE_QUERIES, codes, products)
                for i in range(count):
                    for j in range(padded):
                        vectors[first + i, j] = products[i * self.by_column.count + j]


cdef inline float single_dot(const float* a, const float* b, Py_ssize_t padded) noexcept nogil:
    cdef svec[SINGLE_STRANDS] sums
    cdef float[SINGLE_STRANDS] strands
    cdef Py_ssize_t j
    cdef int v, half = SINGLE_STRANDS // 2
    for v in range(SINGLE_STRANDS // LANES):
        sums[v] = ssplat(0)
    for j from 0 <= j < padded by SINGLE_STRANDS:
        for v in range(SINGLE_STRANDS // LANES):
            sums[v] = sadd(sums[v], smul(sload(a + j + v * LANES), sload(b + j + v * LANES)))
    for v in range(SINGLE_STRANDS // LANES):
        sstore(&strands[v * LANES], sums[v])
    while half:
        for v in range(half):
            strands[v] += strands[v + half]
        half //= 2
    return strands[0]


cdef inline void subtract_multiples(
    float* line, const float* lines, const float* factors, Py_ssize_t count, Py_ssize_t padded
) noexcept nogil:
    cdef svec[SINGLE_STRANDS] rest
    cdef Py_ssize_t j, b
    cdef int v
    for j from 0 <= j < padded by SINGLE_STRANDS:
        for v in range(SINGLE_STRANDS // LANES):
            rest[v] = sload(line + j + v * LANES)
        for b in range(count):
            for v in range(SINGLE_STRANDS // LANES):
                rest[v] = ssub(rest[v], smul(sload(lines + b * padded + j + v * LANES), ssplat(factors[b])))
        for v in range(SINGLE_STRANDS // LANES):
            sstore(line + j + v * LANES, rest[v])


def orthonormalise(float[:, ::1] vectors):
    """Gram-Schmidt, in place. A vector of which nothing much is left becomes 0."""
    cdef Py_ssize_t count = vectors.shape[0], columns = vectors.shape[1], a, b, j
    cdef Py_ssize_t padded = round_up(columns, SINGLE_STRANDS)
    cdef Memory memory = Memory()
    cdef float* lines = <float*>memory.take(count * padded * sizeof(float))
    cdef float* overlaps = <float*>memory.take(count * sizeof(float))
    cdef float* line
    cdef float before, after, scale
    with nogil:
        for a in range(count):
            line = <float*>memcpy(lines + a * padded, &vectors[a, 0], columns * sizeof(float))
            before = single_dot(line, line, padded)
            for _ in range(2):
                for b in range(a):
                    overlaps[b] = single_dot(line, lines + b * padded, padded)
                subtract_multiples(line, lines, overlaps, a, padded)
                after = single_dot(line, line, padded)
                if after > REPEAT_BELOW * before:
                    break
            scale = 1 / sqrt(after) if after > SINGLE_MARGIN * SINGLE_MARGIN * before else 0
            for j in range(columns):
                line[j] *= scale
                vectors[a, j] = line[j]
