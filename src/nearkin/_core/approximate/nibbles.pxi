# Points in 4-bit codes, and a query's estimates for them.
#
# A point is a centre plus a residual. An estimate is the squared distance from a query's sketch to the point or,
# for inner products, minus twice the product. Either way lower is nearer.
#
# Points lie in shelves of SHELF. A shelf is lines of SHELF words: the codes, the points' steps, and their biases.
# A byte holds two columns: one from the first half in its low nibble, and one from the second half. The second's
# code is the whole byte, with the high nibble chosen to suit the low one, so it is used without being unpacked.

cdef enum:
    SHELF = 16
    NIBBLES = 8  # in a word
    NIBBLE = 16  # values that one can take
    BYTE_MIDDLE = 120  # the code of 0, for a byte or for a low nibble times NIBBLE
    SHELF_TILE = 4  # vectors of points that are estimated at once, and so share the query's loads
    SHELVES_AHEAD = 8  # how early a shelf is fetched

cdef float ABOVE_ANY_BIAS = 1e38

cdef struct Shelves:
    int32_t* data
    Py_ssize_t words  # of codes, for each point


cdef inline int32_t* shelf_at(const Shelves* shelves, Py_ssize_t number) noexcept nogil:
    return shelves.data + number * (shelves.words + 2) * SHELF


cdef Shelves new_shelves(Memory memory, Py_ssize_t count, Py_ssize_t width) except *:
    cdef Py_ssize_t words = width // NIBBLES
    return Shelves(<int32_t*>memory.take(count * (words + 2) * SHELF * sizeof(int32_t)), words)


cdef inline void set_bias(const Shelves* shelves, Py_ssize_t slot, float bias) noexcept nogil:
    """The bias is the part of an estimate that the query does not affect. Infinity marks an empty slot."""
    memcpy(shelf_at(shelves, slot // SHELF) + (shelves.words + 1) * SHELF + slot % SHELF, &bias, sizeof(float))


cdef inline void shelve(
    const Shelves* shelves, Py_ssize_t slot, double* residual, const double* zeros, uint8_t* codes
) noexcept nogil:
    """Store a padded residual, and replace it by what its codes stand for. `codes` is working memory."""
    cdef Py_ssize_t words = shelves.words, half = words * NIBBLES // 2, j
    cdef int32_t* out = shelf_at(shelves, slot // SHELF) + slot % SHELF
    cdef double step = max(farthest(residual, zeros, round_up(2 * half, PAD)), LEAST_SUM) / (NIBBLE * NIBBLE // 2)
    cdef double inverse = 1 / step
    cdef float stored_step = <float>step
    cdef int32_t low, high
    for j in range(half):
        low = <int32_t>(residual[j] * inverse + (BYTE_MIDDLE + NIBBLE // 2))
        low = min(low >> 4, NIBBLE - 1)
        high = <int32_t>(residual[half + j] * inverse + (BYTE_MIDDLE + NIBBLE // 2 + 0.5)) - low
        high = (min(max(high >> 4, 0), NIBBLE - 1) << 4) + low
        codes[j] = <uint8_t>high
        residual[j] = (NIBBLE * low - BYTE_MIDDLE) * step
        residual[half + j] = (high - BYTE_MIDDLE) * step
    for j in range(words):
        memcpy(out + j * SHELF, codes + 4 * j, sizeof(int32_t))
    memcpy(out + words * SHELF, &stored_step, sizeof(float))


cdef inline svec biases_of(const int32_t* line, bint products) noexcept nogil:
    """Inner products have no bias, but empty slots must keep theirs, and only infinity survives these two steps."""
    cdef svec biases = sload(<const float*>line)
    return smax(ssub(biases, ssplat(ABOVE_ANY_BIAS)), ssplat(0)) if products else biases


cdef inline void estimate_shelves(
    const Shelves* shelves, const Sketch* query, bint products, bint listed, const int32_t* numbers,
    const float* bases, Py_ssize_t count, int32_t* keys,
) noexcept nogil:
    """Write the keys of the estimates for `count` shelves. `keys` has room for SHELF_TILE more.

    If `listed`, which is a constant, these are the shelves in `numbers`, and their centres' estimates are `bases`.
    If not, they are the first shelves, and their centre is the origin.
    """
    cdef ivec[SHELF_TILE] lows, highs
    cdef const int32_t* points[SHELF_TILE]
    cdef const int32_t* coming[SHELF_TILE]
    cdef float[SHELF_TILE] base
    cdef const int8_t* codes = query.codes
    cdef ivec word, low_nibbles = isplat(0x0f0f0f0f)
    cdef ivec low_start = isplat((BYTE_ZERO - ROW_OFFSET) * query.totals[0])
    cdef ivec high_start = isplat(
        (BYTE_ZERO - ROW_OFFSET) * query.totals[1] - BYTE_MIDDLE * (query.totals[0] + query.totals[1])
    )
    cdef svec factor = ssplat(-2 * query.step), estimate
    cdef Py_ssize_t words = shelves.words, first, w, shelf
    cdef int32_t low, high
    cdef int v
    for first from 0 <= first < count * SHELF by SHELF_TILE * LANES:
        for v in range(SHELF_TILE):
            shelf = min(<Py_ssize_t>(<size_t>(first + v * LANES) // SHELF), count - 1)
            points[v] = shelf_at(shelves, numbers[shelf] if listed else shelf) + v * LANES % SHELF
            base[v] = bases[shelf] if listed else 0 if products else query.squares
            lows[v] = low_start
            highs[v] = high_start
            if listed and v * LANES % SHELF == 0:
                coming[v] = shelf_at(shelves, numbers[min(shelf + SHELVES_AHEAD, count - 1)])
                prefetch(coming[v] + words * SHELF)
                prefetch(coming[v] + (words + 1) * SHELF)
        for w in range(words):
            memcpy(&low, codes + 4 * w, sizeof(int32_t))
            memcpy(&high, codes + 4 * (words + w), sizeof(int32_t))
            for v in range(SHELF_TILE):
                if listed and v * LANES % SHELF == 0:
                    prefetch(coming[v] + w * SHELF)
                word = iload(points[v] + w * SHELF)
                highs[v] = dot4(highs[v], word, isplat(high))
                lows[v] = dot4(lows[v], iand(word, low_nibbles), isplat(low))
        for v in range(SHELF_TILE):
            estimate = sfrom_ints(iadd(imul(lows[v], isplat(NIBBLE)), highs[v]))
            estimate = smul(smul(estimate, factor), sload(<const float*>points[v] + words * SHELF))
            estimate = sadd(sadd(estimate, biases_of(points[v] + (words + 1) * SHELF, products)), ssplat(base[v]))
            istore(keys + first + v * LANES, keys_of(estimate))
