# The 8-bit screen: scores for a tile of queries by rows, held in registers. A higher score is nearer.
#
# Codes lie in blocks of BLOCK rows. Word w of a row, four codes, is at block[w * BLOCK + row].

cdef enum:
    BLOCK = LANES * TILE_VECTORS
    STRIP = 2048  # the most rows between two looks at the hits

cdef struct Hits:
    # The blocks of one strip in which a query has a score above its threshold.
    int32_t[STRIP + BLOCK] scores
    int32_t[143] blocks  # enough for the shortest blocks, and keeps the next Hits aligned
    int32_t count


cdef inline ivec start_score(int norm, const int32_t* bias, int32_t shift) noexcept nogil:
    if norm == L2:
        return ishift(iload(bias), isplat(shift))
    return iload(bias) if norm == L1 else isplat(0)


cdef inline ivec add_score(int norm, ivec score, ivec rows, ivec query) noexcept nogil:
    if norm == L2:
        return dot4(score, rows, query)
    if norm == L1:  # |a - b| = a + b - 2 min(a, b)
        return dot4(score, bmin(rows, query), isplat(0x01010101))
    return bmax(score, isub(bmax(rows, query), bmin(rows, query)))


cdef inline ivec end_score(int norm, ivec score) noexcept nogil:
    if norm != LINF:
        return score
    score = bmax(score, ishift(score, isplat(16)))
    return isub(isplat(0), iand(bmax(score, ishift(score, isplat(8))), isplat(255)))


cdef inline void tile_as(
    int norm, int queries, const int32_t* codes, const int32_t* bias, Py_ssize_t blocks, Py_ssize_t words,
    const Coded* coded, const int32_t* query_codes, Py_ssize_t stride, Hits* hits,
) noexcept nogil:
    cdef ivec[TILE_QUERIES][TILE_VECTORS] scores
    cdef ivec[TILE_VECTORS] rows
    cdef ivec query, best
    cdef Py_ssize_t block, w, count
    cdef int i, v
    for i in range(queries):
        hits[i].count = 0
    for block in range(blocks):
        for i in range(queries):
            for v in range(TILE_VECTORS):
                scores[i][v] = start_score(norm, bias + block * BLOCK + v * LANES, coded[i].shift)
        for w in range(words):
            for v in range(TILE_VECTORS):
                rows[v] = iload(codes + v * LANES)
            codes += BLOCK
            for i in range(queries):
                query = isplat(query_codes[i * stride + w])
                for v in range(TILE_VECTORS):
                    scores[i][v] = add_score(norm, scores[i][v], rows[v], query)
        # Always stored, kept only on a hit: a branch here would often be guessed wrong.
        for i in range(queries):
            count = hits[i].count
            for v in range(TILE_VECTORS):
                scores[i][v] = end_score(norm, scores[i][v])
                best = imax(best, scores[i][v]) if v else scores[i][v]
                istore(&hits[i].scores[count * BLOCK + v * LANES], scores[i][v])
            hits[i].blocks[count] = <int32_t>block
            hits[i].count = <int32_t>count + (iabove(best, isplat(coded[i].threshold)) != 0)


cdef inline void tile_of(
    int norm, Py_ssize_t queries, const int32_t* codes, const int32_t* bias, Py_ssize_t blocks, Py_ssize_t words,
    const Coded* coded, const int32_t* query_codes, Py_ssize_t stride, Hits* hits,
) noexcept nogil:
    cdef Py_ssize_t i
    if 2 * queries > TILE_QUERIES:  # the spare places work on leftovers, and nobody reads their hits
        tile_as(norm, TILE_QUERIES, codes, bias, blocks, words, coded, query_codes, stride, hits)
        return
    for i in range(queries):
        tile_as(norm, 1, codes, bias, blocks, words, coded + i, query_codes + i * stride, stride, hits + i)


cdef void tile(
    int norm, Py_ssize_t queries, const int32_t* codes, const int32_t* bias, Py_ssize_t blocks, Py_ssize_t words,
    const Coded* coded, const int32_t* query_codes, Py_ssize_t stride, Hits* hits,
) noexcept nogil:
    if norm == L2:
        tile_of(L2, queries, codes, bias, blocks, words, coded, query_codes, stride, hits)
    elif norm == L1:
        tile_of(L1, queries, codes, bias, blocks, words, coded, query_codes, stride, hits)
    else:
        tile_of(LINF, queries, codes, bias, blocks, words, coded, query_codes, stride, hits)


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


cdef int32_t cut_for(const int32_t* scores, Py_ssize_t n, Py_ssize_t wanted, int32_t threshold) noexcept nogil:
    """A score, not below `threshold`, that a little over `wanted` of the n scores exceed."""
    cdef int32_t[STRIP] bests
    cdef Py_ssize_t groups = min(n, round_up(4 * wanted, BLOCK)), i, start, count
    cdef int32_t least = INT32_MAX, most = INT32_MIN
    # The best few nearly always fall in different groups, so each group's best stands for it.
    memcpy(bests, scores, groups * sizeof(int32_t))
    for start from groups <= start < n by groups:
        for i from 0 <= i < min(groups, n - start) by LANES:
            istore(&bests[i], imax(iload(&bests[i]), iload(scores + start + i)))
    for i in range(groups):
        least, most = min(least, bests[i]), max(most, bests[i])
    cdef int64_t low = max(<int64_t>threshold, <int64_t>least - 1), high = most, middle
    while high - low > 1:
        middle = (low + high) >> 1
        count = count_above(bests, groups, <int32_t>middle)
        low, high = (middle if count >= wanted else low), (high if count >= wanted else middle)
        if wanted <= count <= wanted + wanted // 4 + 1:
            break
    return <int32_t>low
