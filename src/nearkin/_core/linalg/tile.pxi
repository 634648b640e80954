# The tile: integer sums for a few queries by a block of rows, held in registers. Nearly all of a scan's time goes here.
#
# The contract of `tile(norm, count, sums, block, queries, words)`:
#
#   block    BLOCK rows of `words` words. Word w of row r is block[w * BLOCK + r], and holds four unsigned bytes.
#   queries  `count` pointers, each to `words` adjacent words. `count` is a constant, up to MOST_TILE_QUERIES.
#   sums     For query i and row r, lane r % LANES of sums[i * TILE_VECTORS + r // LANES]. The caller sets them first.
#
#   L2    adds the sum of (row byte - BYTE_ZERO + ROW_OFFSET) * query byte, modulo 2**32. Query bytes are signed, and
#         no product is larger than 255 * QUERY_TOP, or else `dot4` may saturate.
#   SHORT the same as L2, with `dot2`.
#   L1    adds the sum of min(row byte, query byte) - BYTE_ZERO + ROW_OFFSET. Query bytes are unsigned.
#   LINF  raises each byte of a sum to the largest |row byte - query byte| at that place in a word.
#
# An instruction set's header may replace the L2 tile for TILE_QUERIES queries whole: it defines NEARKIN_OWN_TILE and
# `own_tile`, with this contract. Otherwise it only sets the tile's shape and supplies `dot4`.

cdef enum:
    BLOCK = LANES * TILE_VECTORS  # rows in a tile
    TILE_SUMS = TILE_QUERIES * TILE_VECTORS
    LEAST_BLOCK = 16
    MOST_LANES = 16
    MOST_TILE_QUERIES = 8
    SHORT = -1  # in place of a norm

cpdef enum:
    BLOCK_UNIT = 64  # rows that make whole blocks on any instruction set

cdef extern from *:
    """
    #define REQUIRE(name, condition) typedef char name[(condition) ? 1 : -1]
    REQUIRE(a_block_has_16_32_or_64_rows, LANES * TILE_VECTORS >= 16 && 64 % (LANES * TILE_VECTORS) == 0);
    REQUIRE(a_vector_has_4_8_or_16_words, LANES == 4 || LANES == 8 || LANES == 16);
    REQUIRE(a_tile_has_2_to_8_queries, TILE_QUERIES >= 2 && TILE_QUERIES <= 8);
    REQUIRE(query_codes_reach_64_or_127, QUERY_TOP == 64 || QUERY_TOP == 127);
    REQUIRE(row_bytes_are_offset_by_0_or_128, ROW_OFFSET == 0 || ROW_OFFSET == 128);
    """


cdef inline ivec add_word(int norm, ivec total, ivec rows, ivec query) noexcept nogil:
    if norm == L2:
        return dot4(total, rows, query)
    if norm == SHORT:
        return dot2(total, rows, query)
    if norm == L1:
        return dot4(total, bmin(rows, query), isplat(0x01010101))
    return bmax(total, isub(bmax(rows, query), bmin(rows, query)))


cdef inline void tile(
    int norm, int count, ivec* sums, const int32_t* block, const int32_t** queries, Py_ssize_t words
) noexcept nogil:
    cdef ivec[TILE_VECTORS] rows
    cdef ivec query
    cdef Py_ssize_t w
    cdef int i, v
    if OWN_TILE and norm == L2 and count == TILE_QUERIES:
        own_tile(sums, block, queries, words)
        return
    for w in range(words):
        for v in range(TILE_VECTORS):
            rows[v] = iload(block + w * BLOCK + v * LANES)
        for i in range(count):
            query = isplat(queries[i][w])
            for v in range(TILE_VECTORS):
                sums[i * TILE_VECTORS + v] = add_word(norm, sums[i * TILE_VECTORS + v], rows[v], query)


cdef inline bint fills_tile(Py_ssize_t count) noexcept nogil:
    """Whether one whole tile, with idle places, is quicker for this many queries than a tile for each."""
    return 2 * count > TILE_QUERIES
