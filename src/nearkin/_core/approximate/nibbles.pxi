# Points in 4-bit codes, and a query's estimates for them.
#
# A point is a centre plus a residual. An estimate is the squared distance from a query's sketch to the point or,
# for inner products, minus twice the product. Either way lower is nearer.
#
# Points lie in blocks of LIST_BLOCK. A block is lines of LIST_BLOCK words: the codes, the steps, and the biases.
# A byte holds two columns: one from the first half in its low nibble, and one from the second half. The second's
# code is the whole byte, with the high nibble chosen to suit the low one, so it is used without being unpacked.

cdef enum:
    LIST_BLOCK = 16
    NIBBLES = 8  # in a word
    NIBBLE = 16  # values that one can take
    BYTE_MIDDLE = 120  # the code of 0, for a byte or for a low nibble times NIBBLE

cdef float ABOVE_ANY_BIAS = 1e38

cdef struct CodeBlocks:
    int32_t* data
    Py_ssize_t words  # of codes, for each point


cdef inline int32_t* block_at(const CodeBlocks* blocks, Py_ssize_t number) noexcept nogil:
    return blocks.data + number * (blocks.words + 2) * LIST_BLOCK


cdef CodeBlocks new_blocks(Memory memory, Py_ssize_t count, Py_ssize_t width) except *:
    cdef Py_ssize_t words = width // NIBBLES
    return CodeBlocks(<int32_t*>memory.take(count * (words + 2) * LIST_BLOCK * sizeof(int32_t)), words)


cdef inline void set_bias(const CodeBlocks* blocks, Py_ssize_t slot, float bias) noexcept nogil:
    """The bias is the part of an estimate that the query does not affect. Infinity marks an empty slot."""
    cdef Py_ssize_t word = (blocks.words + 1) * LIST_BLOCK + slot % LIST_BLOCK
    memcpy(block_at(blocks, slot // LIST_BLOCK) + word, &bias, sizeof(float))


cdef inline double to_nibbles(double* residual, const double* zeros, Py_ssize_t half, uint8_t* codes) noexcept nogil:
    """Code a padded vector in `half` bytes, replace it by what they stand for, and return their step."""
    cdef double step = max(farthest(residual, zeros, round_up(2 * half, PAD)), LEAST_SUM) / (NIBBLE * NIBBLE // 2)
    cdef double inverse = 1 / step
    cdef Py_ssize_t j
    cdef int32_t low, high
    for j in range(half):
        low = <int32_t>(residual[j] * inverse + (BYTE_MIDDLE + NIBBLE // 2))
        low = min(low >> 4, NIBBLE - 1)
        high = <int32_t>(residual[half + j] * inverse + (BYTE_MIDDLE + NIBBLE // 2 + 0.5)) - low
        high = (min(max(high >> 4, 0), NIBBLE - 1) << 4) + low
        codes[j] = <uint8_t>high
        residual[j] = (NIBBLE * low - BYTE_MIDDLE) * step
        residual[half + j] = (high - BYTE_MIDDLE) * step
    return step


cdef inline void encode(
    const CodeBlocks* blocks, Py_ssize_t slot, double* residual, const double* zeros, uint8_t* codes
) noexcept nogil:
    """Store a padded residual, and replace it by what its codes stand for. `codes` is working memory."""
    cdef Py_ssize_t words = blocks.words, j
    cdef int32_t* out = block_at(blocks, slot // LIST_BLOCK) + slot % LIST_BLOCK
    cdef float stored_step = <float>to_nibbles(residual, zeros, words * NIBBLES // 2, codes)
    for j in range(words):
        memcpy(out + j * LIST_BLOCK, codes + 4 * j, sizeof(int32_t))
    memcpy(out + words * LIST_BLOCK, &stored_step, sizeof(float))


cdef inline svec biases_of(const int32_t* line, bint products) noexcept nogil:
    """Inner products have no bias, but empty slots must keep theirs, and only infinity survives these two steps."""
    cdef svec biases = sload(<const float*>line)
    return smax(ssub(biases, ssplat(ABOVE_ANY_BIAS)), ssplat(0)) if products else biases


cdef inline int32_t nibble_offset(const Sketch* sketch) noexcept nogil:
    """What takes the offsets of a point's codes out of their product with this sketch."""
    return (
        (BYTE_ZERO - ROW_OFFSET) * (NIBBLE * sketch.totals[0] + sketch.totals[1])
        - BYTE_MIDDLE * (sketch.totals[0] + sketch.totals[1])
    )


cdef struct Multiplier:
    # A sketch, and its estimate for a centre, in the form that `estimate_points` keeps in registers.
    const int8_t* codes
    ivec start
    svec step, base


cdef inline Multiplier multiplier_of(const Sketch* sketch, float base) noexcept nogil:
    cdef Multiplier multiplier
    multiplier.codes = sketch.codes
    multiplier.start = isplat(nibble_offset(sketch))
    multiplier.step = ssplat(-2 * sketch.step)
    multiplier.base = ssplat(base)
    return multiplier


cdef inline void estimate_points(
    const int32_t* points, Py_ssize_t words, const int32_t* coming, int count, const Multiplier* queries,
    bint products, ivec* keys,
) noexcept nogil:
    """The keys of LANES points of a block, for a constant number of queries up to SKETCH_TILE.

    Meanwhile fetches the block `coming`, unless it is NULL.
    """
    cdef ivec[SKETCH_TILE] lows, highs
    cdef ivec word, low_nibbles
    cdef svec estimate
    cdef Py_ssize_t w
    cdef int32_t low, high
    cdef int i
    for i in range(count):
        lows[i] = isplat(0)
        highs[i] = queries[i].start
    if coming != NULL:
        prefetch(coming + words * LIST_BLOCK)
        prefetch(coming + (words + 1) * LIST_BLOCK)
    for w in range(words):
        if coming != NULL:
            prefetch(coming + w * LIST_BLOCK)
        word = iload(points + w * LIST_BLOCK)
        low_nibbles = iand(word, isplat(0x0f0f0f0f))
        for i in range(count):
            memcpy(&low, queries[i].codes + 4 * w, sizeof(int32_t))
            memcpy(&high, queries[i].codes + 4 * (words + w), sizeof(int32_t))
            highs[i] = dot4(highs[i], word, isplat(high))
            lows[i] = dot4(lows[i], low_nibbles, isplat(low))
    cdef svec steps = sload(<const float*>points + words * LIST_BLOCK)
    cdef svec biases = biases_of(points + (words + 1) * LIST_BLOCK, products)
    for i in range(count):
        estimate = sfrom_ints(iadd(imul(lows[i], isplat(NIBBLE)), highs[i]))
        estimate = smul(estimate, smul(queries[i].step, steps))
        keys[i] = keys_of(sadd(estimate, sadd(biases, queries[i].base)))
