# The matrix arithmetic that finds and applies a basis. BLAS would round differently from machine to machine.

cdef enum:
    FACTOR_BLOCK = 64  # rows of a Factor that lie together: a multiple of every tile's width
    FACTOR_TOP = 64  # the largest code that every instruction set's dot4 takes
    FACTOR_TILE = 4  # vectors that are multiplied at once, by a Factor or by a shelf

cdef double DEPENDENT = 1e-12  # a vector that keeps less of its squared length lies in the span of those before


cdef inline double ordered_dot(const double* a, const double* b, Py_ssize_t padded) noexcept nogil:
    """The same on every instruction set."""
    cdef dvec[STRANDS] strands
    cdef Py_ssize_t j
    cdef int v
    for v in range(STRANDS // WIDTH):
        strands[v] = dsplat(0)
    for j from 0 <= j < padded by STRANDS:
        for v in range(STRANDS // WIDTH):
            strands[v] = dadd(strands[v], dmul(dload(a + j + v * WIDTH), dload(b + j + v * WIDTH)))
    return dfirst(fold(strands, False))


def gram_schmidt(double[:, ::1] vectors):
    """Make padded rows orthonormal, in place. One that depends on those before it becomes zero."""
    cdef Py_ssize_t padded = vectors.shape[1], i, j
    cdef double* vector
    cdef double before, after, scale
    with nogil:
        for i in range(vectors.shape[0]):
            vector = &vectors[i, 0]
            before = ordered_dot(vector, vector, padded)
            for j in range(i):
                add_scaled(vector, &vectors[j, 0], -ordered_dot(vector, &vectors[j, 0], padded), padded)
            after = ordered_dot(vector, vector, padded)
            scale = 1 / sqrt(after) if after > DEPENDENT * before else 0
            for j in range(padded):
                vector[j] *= scale


cdef inline double to_bytes(const double* x, const double* centre, Py_ssize_t padded, uint8_t* out) noexcept nogil:
    """Round x - centre to bytes about BYTE_ZERO. Return the step."""
    cdef double step = max(farthest(x, centre, padded), LEAST_SUM) / LARGEST_CODE
    quantise(L2, x, centre, 1 / step, LARGEST_CODE, BYTE_ZERO, padded, out, NULL, 0)
    return step


@cython.final
cdef class Factor:
    """A matrix of codes up to FACTOR_TOP, with padded rows, laid out to multiply vectors of bytes."""
    cdef Memory memory
    cdef Py_ssize_t count, words  # its rows, filled up to whole blocks, and the words in each
    cdef int32_t* codes  # word w of row r is at [(r // FACTOR_BLOCK * words + w) * FACTOR_BLOCK + r % FACTOR_BLOCK]
    cdef int32_t* starts  # what takes BYTE_ZERO out of each row's product

    def __init__(self, const int8_t[:, ::1] matrix):
        cdef Py_ssize_t row, j
        cdef int32_t* first
        self.memory = Memory()
        self.count = round_up(matrix.shape[0], FACTOR_BLOCK)
        self.words = matrix.shape[1] // 4
        self.codes = <int32_t*>self.memory.take(self.count * self.words * sizeof(int32_t))
        self.starts = <int32_t*>self.memory.take(self.count * sizeof(int32_t))
        for row in range(matrix.shape[0]):
            first = self.codes + row // FACTOR_BLOCK * FACTOR_BLOCK * self.words + row % FACTOR_BLOCK
            for j in range(self.words):
                memcpy(first + j * FACTOR_BLOCK, &matrix[row, 4 * j], sizeof(int32_t))
            for j in range(matrix.shape[1]):
                self.starts[row] -= ROW_OFFSET * matrix[row, j]

    cdef inline void multiply(self, int vectors, const uint8_t* values, int32_t* out) noexcept nogil:
        """Write `count` products for each of a constant number of vectors, up to FACTOR_TILE."""
        cdef ivec[FACTOR_TILE][TILE_VECTORS] sums
        cdef const int32_t* codes
        cdef Py_ssize_t words = self.words, row, w
        cdef int32_t word
        cdef int i, v
        for row from 0 <= row < self.count by LANES * TILE_VECTORS:
            codes = self.codes + row // FACTOR_BLOCK * FACTOR_BLOCK * words + row % FACTOR_BLOCK
            for i in range(vectors):
                for v in range(TILE_VECTORS):
                    sums[i][v] = iload(self.starts + row + v * LANES)
            for w in range(words):
                for i in range(vectors):
                    memcpy(&word, values + 4 * (i * words + w), sizeof(int32_t))
                    for v in range(TILE_VECTORS):
                        sums[i][v] = dot4(sums[i][v], isplat(word), iload(codes + w * FACTOR_BLOCK + v * LANES))
            for i in range(vectors):
                for v in range(TILE_VECTORS):
                    istore(out + i * self.count + row + v * LANES, sums[i][v])


def byte_products(const int8_t[:, ::1] left, const int8_t[:, ::1] right):
    """left @ right.T in int32. Rows are padded, `left` has whole tiles of them, and `right` suits a Factor."""
    cdef Factor factor = Factor(right)
    cdef const uint8_t[:, ::1] values = np.asarray(left).view(np.uint8) ^ np.uint8(BYTE_ZERO)
    result = np.empty((left.shape[0], factor.count), np.int32)
    cdef int32_t[:, ::1] products = result
    cdef Py_ssize_t i
    with nogil:
        for i from 0 <= i < left.shape[0] by FACTOR_TILE:
            factor.multiply(FACTOR_TILE, &values[i, 0], &products[i, 0])
    return result[:, :right.shape[0]]
