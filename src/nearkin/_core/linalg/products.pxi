# Exact products of matrices of bytes, which are the same on every instruction set.

cpdef enum:
    SMALL_CODE = 64  # times any signed byte, it saturates no instruction set's `dot4`


@cython.final
cdef class ByteMatrix:
    """A matrix of codes up to SMALL_CODE, or its transpose, laid out for the tile. Its rows are whole words."""
    cdef Memory memory
    cdef Py_ssize_t count, words  # its rows, filled up to whole blocks, and the words in each
    cdef int32_t* blocks  # of the codes plus SMALL_CODE

    def __init__(self, const int8_t[:, ::1] matrix, bint transposed=False):
        cdef Py_ssize_t rows = matrix.shape[transposed], stride = matrix.shape[1], first, w, lane, b
        cdef const int8_t* source
        cdef uint8_t* out
        self.memory = Memory()
        self.count = round_up(rows, BLOCK)
        self.words = matrix.shape[1 - transposed] // WORD_CODES
        self.blocks = <int32_t*>self.memory.take(self.count * self.words * sizeof(int32_t))
        with nogil:
            for first from 0 <= first < rows by BLOCK:
                for w in range(self.words):
                    out = <uint8_t*>(self.blocks + first * self.words + w * BLOCK)
                    if transposed:
                        source = &matrix[w * WORD_CODES, first]
                        for lane in range(min(BLOCK, rows - first)):
                            for b in range(WORD_CODES):
                                out[lane * WORD_CODES + b] = source[b * stride + lane]
                    else:
                        source = &matrix[first, w * WORD_CODES]
                        for lane in range(min(BLOCK, rows - first)):
                            memcpy(out + lane * WORD_CODES, source + lane * stride, WORD_CODES)
            for w from 0 <= w < self.count * self.words by LANES:
                istore(self.blocks + w, badd(iload(self.blocks + w), isplat(SMALL_CODE * 0x01010101)))

    cdef inline void multiply(self, int vectors, const int8_t* values, int32_t* out) noexcept nogil:
        """Write `count` products for each of a constant number of vectors, which lie end to end."""
        cdef ivec[MOST_TILE_QUERIES * TILE_VECTORS] sums
        cdef const int32_t* queries[MOST_TILE_QUERIES]
        cdef int32_t[MOST_TILE_QUERIES] starts  # cancel the offset of the bytes here
        cdef Py_ssize_t words = self.words, first, j
        cdef int32_t total
        cdef int i, v
        for i in range(vectors):
            queries[i] = <const int32_t*>values + i * words
            total = 0
            for j in range(words * WORD_CODES):
                total += values[i * words * WORD_CODES + j]
            starts[i] = <int32_t>(<int64_t>total * (BYTE_ZERO - ROW_OFFSET - SMALL_CODE))
        for first from 0 <= first < self.count by BLOCK:
            for i in range(vectors):
                for v in range(TILE_VECTORS):
                    sums[i * TILE_VECTORS + v] = isplat(starts[i])
            tile(L2, vectors, sums, self.blocks + first * words, queries, words)
            for i in range(vectors):
                for v in range(TILE_VECTORS):
                    istore(out + i * self.count + first + v * LANES, sums[i * TILE_VECTORS + v])

    cdef void multiply_all(self, Py_ssize_t vectors, const int8_t* values, int32_t* out) noexcept nogil:
        """The same for any number."""
        cdef Py_ssize_t size = self.words * WORD_CODES, whole = vectors - vectors % TILE_QUERIES, i
        for i from 0 <= i < whole by TILE_QUERIES:
            self.multiply(TILE_QUERIES, values + i * size, out + i * self.count)
        for i in range(whole, vectors):
            self.multiply(1, values + i * size, out + i * self.count)


def byte_products(const int8_t[:, ::1] left, const int8_t[:, ::1] right):
    """left @ right.T in int32. Rows are padded, and the codes on the right are up to SMALL_CODE."""
    cdef ByteMatrix matrix = ByteMatrix(right)
    result = np.empty((left.shape[0], matrix.count), np.int32)
    cdef int32_t[:, ::1] products = result
    with nogil:
        matrix.multiply_all(left.shape[0], &left[0, 0], &products[0, 0])
    return result[:, :right.shape[0]]


cdef inline void round_singles(const float* values, Py_ssize_t count, float top, int8_t* codes) noexcept nogil:
    """Round whole vectors of values so that the largest is `top`."""
    cdef float[LANES] lanes
    cdef int32_t[LANES] words
    cdef float largest = 0
    cdef svec most = ssplat(0)
    cdef Py_ssize_t j
    cdef int lane
    for j from 0 <= j < count by LANES:
        most = smax(most, smax(sload(values + j), ssub(ssplat(0), sload(values + j))))
    sstore(lanes, most)
    for lane in range(LANES):
        largest = max(largest, lanes[lane])
    for j from 0 <= j < count by LANES:
        istore(words, iround(smul(sload(values + j), ssplat(top / largest if largest else 0))))
        for lane in range(LANES):
            codes[j + lane] = <int8_t>words[lane]


def small_codes(const float[:, ::1] vectors):
    """Padded vectors as codes for a ByteMatrix, each on a scale of its own."""
    result = np.empty((vectors.shape[0], vectors.shape[1]), np.int8)
    cdef int8_t[:, ::1] codes = result
    cdef Py_ssize_t i
    for i in range(vectors.shape[0]):
        round_singles(&vectors[i, 0], vectors.shape[1], SMALL_CODE, &codes[i, 0])
    return result
