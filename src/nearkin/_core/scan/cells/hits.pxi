# Scoring a strip of a cell's rows with the tile, and picking out the scores that beat a threshold.

cdef enum:
    STRIP_BLOCKS = 128  # the most, which is when they are shortest
    STRIP = STRIP_BLOCKS * LEAST_BLOCK  # the most rows between two looks at the hits

cdef struct Strip:
    # Consecutive rows of one cell.
    const int32_t* rows
    Py_ssize_t count
    const int32_t* codes  # in blocks, as the tile reads them
    const int32_t* bias
    Py_ssize_t words

cdef struct Hits:
    # The blocks of one strip in which a query has a score above its threshold.
    int32_t[STRIP + BLOCK] scores
    int32_t[STRIP_BLOCKS + MOST_LANES - 1] blocks  # with `count`, whole cache lines
    int32_t count


cdef inline ivec first_score(int norm, const int32_t* bias, int32_t shift) noexcept nogil:
    if norm == L2:
        return ishift(iload(bias), isplat(shift))
    return iload(bias) if norm == L1 else isplat(0)


cdef inline ivec last_score(int norm, ivec sums) noexcept nogil:
    """Under LINF, minus the largest byte of each word."""
    if norm != LINF:
        return sums
    sums = bmax(sums, ishift(sums, isplat(16)))
    return isub(isplat(0), iand(bmax(sums, ishift(sums, isplat(8))), isplat(255)))


cdef inline void score_tiles(
    int norm, int count, Strip strip, const GridQuery* placed, const int32_t* codes, Py_ssize_t stride, Hits* hits
) noexcept nogil:
    cdef ivec[TILE_SUMS] sums
    cdef const int32_t* queries[TILE_QUERIES]
    cdef ivec scores, best
    cdef Py_ssize_t block, kept
    cdef int i, v
    for i in range(count):
        queries[i] = codes + i * stride
        hits[i].count = 0
    for block in range((strip.count + BLOCK - 1) // BLOCK):
        for i in range(count):
            for v in range(TILE_VECTORS):
                sums[i * TILE_VECTORS + v] = first_score(norm, strip.bias + block * BLOCK + v * LANES, placed[i].shift)
        tile(norm, count, sums, strip.codes + block * BLOCK * strip.words, queries, strip.words)
        # Always stored, kept only on a hit: a branch here would often be guessed wrong.
        for i in range(count):
            kept = hits[i].count
            for v in range(TILE_VECTORS):
                scores = last_score(norm, sums[i * TILE_VECTORS + v])
                best = imax(best, scores) if v else scores
                istore(&hits[i].scores[kept * BLOCK + v * LANES], scores)
            hits[i].blocks[kept] = <int32_t>block
            hits[i].count = <int32_t>kept + (iabove(best, isplat(placed[i].threshold)) != 0)


cdef inline void score_strip_as(
    int norm, Py_ssize_t count, Strip strip, const GridQuery* placed, const int32_t* codes, Py_ssize_t stride,
    Hits* hits,
) noexcept nogil:
    cdef Py_ssize_t i
    if fills_tile(count):  # the idle places work on leftovers, and nobody reads their hits
        score_tiles(norm, TILE_QUERIES, strip, placed, codes, stride, hits)
        return
    for i in range(count):
        score_tiles(norm, 1, strip, placed + i, codes + i * stride, stride, hits + i)


cdef void score_strip(
    int norm, Py_ssize_t count, Strip strip, const GridQuery* placed, const int32_t* codes, Py_ssize_t stride,
    Hits* hits,
) noexcept nogil:
    """Find the hits of up to TILE_QUERIES queries, whose codes lie `stride` words apart."""
    if norm == L2:
        score_strip_as(L2, count, strip, placed, codes, stride, hits)
    elif norm == L1:
        score_strip_as(L1, count, strip, placed, codes, stride, hits)
    else:
        score_strip_as(LINF, count, strip, placed, codes, stride, hits)


cdef inline uint64_t block_above(const int32_t* scores, int32_t threshold) noexcept nogil:
    cdef uint64_t mask = 0
    cdef int v
    for v in range(TILE_VECTORS):
        mask |= <uint64_t>iabove(iload(scores + v * LANES), isplat(threshold)) << (v * LANES)
    return mask


cdef inline Py_ssize_t count_above(const int32_t* scores, Py_ssize_t n, int32_t threshold) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i from 0 <= i < n by LANES:
        count += bit_count(iabove(iload(scores + i), isplat(threshold)))
    return count
