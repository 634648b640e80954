# The inner loop: squared differences of codes over the columns that both rows have, and how many those are.

cdef enum:
    MASKED_QUERIES = 4  # for which a slab is screened at once; with TILE_VECTORS, as many sums as the registers hold
    KEEP_ALL = -1  # a cap that rules no row out

cdef struct MaskedHits:
    # The slabs of a strip in which a row passed one query's screen, with MASKED_ROWS values for each.
    Py_ssize_t count
    int32_t* slabs
    int32_t* sums  # modulo 2**32, less 2**31, so that they compare as signed words
    int32_t* shared


cdef inline int32_t mean_cap(const MaskedLayout* layout, double threshold) noexcept nogil:
    """A whole number above the mean squared difference of codes of any row within the query's threshold."""
    cdef double root_mean = sqrt(threshold / layout.columns) * layout.per_step + 1  # 1 covers the rounding down
    cdef double cap = floor(root_mean * root_mean) + 1
    return <int32_t>cap if cap * max(layout.columns, 2) < 2.0**32 else KEEP_ALL


cdef void screen_masked(
    const MaskedLayout* layout, const int32_t* words, Py_ssize_t slab, const int32_t** queries, const int32_t* caps,
    MaskedHits* hits,
) noexcept nogil:
    """Add the slab with these words to the hits of each query for which a row's sum is below shared * cap."""
    cdef ivec[MASKED_QUERIES][TILE_VECTORS] totals
    cdef int32_t[MASKED_QUERIES][MASKED_ROWS] sums
    cdef ivec codes, masks, difference
    cdef Py_ssize_t w
    cdef int i, v
    for i in range(MASKED_QUERIES):
        for v in range(TILE_VECTORS):
            totals[i][v] = isplat(INT32_MIN)
    for w in range(0, 2 * layout.pairs, 2):
        for v in range(TILE_VECTORS):
            codes = iload(words + w * MASKED_ROWS + v * LANES)
            masks = iload(words + (w + 1) * MASKED_ROWS + v * LANES)
            for i in range(MASKED_QUERIES):
                difference = iand(iand(hsub(codes, isplat(queries[i][w])), masks), isplat(queries[i][w + 1]))
                totals[i][v] = add_squares(totals[i][v], difference)

    for i in range(MASKED_QUERIES):
        for v in range(TILE_VECTORS):
            istore(sums[i] + v * LANES, totals[i][v])
            totals[i][v] = isplat(0)
    for w in range(2 * layout.pairs, layout.words):
        for v in range(TILE_VECTORS):
            masks = iload(words + w * MASKED_ROWS + v * LANES)
            for i in range(MASKED_QUERIES):
                totals[i][v] = dot4(totals[i][v], masks, isplat(queries[i][w]))
    for i in range(MASKED_QUERIES):
        keep_if_hit(sums[i], totals[i], caps[i], slab, hits + i)


cdef inline void keep_if_hit(
    const int32_t* sums, const ivec* shared, int32_t cap, Py_ssize_t slab, MaskedHits* hits
) noexcept nogil:
    """Without a branch: the slab is always written, and counted only if it is a hit."""
    cdef int32_t* kept_sums = hits.sums + hits.count * MASKED_ROWS
    cdef int32_t* kept_shared = hits.shared + hits.count * MASKED_ROWS
    cdef uint32_t passed = cap == KEEP_ALL
    cdef int v
    for v in range(TILE_VECTORS):
        passed |= iabove(iadd(imul(shared[v], isplat(cap)), isplat(INT32_MIN)), iload(sums + v * LANES))
        istore(kept_sums + v * LANES, iload(sums + v * LANES))
        istore(kept_shared + v * LANES, shared[v])
    hits.slabs[hits.count] = <int32_t>slab
    hits.count += passed != 0


cdef inline void mean_squares(const MaskedHits* hits, double* means) noexcept nogil:
    """Each sum over its count of shared columns, or infinity if there is none."""
    cdef dvec shared, total
    cdef Py_ssize_t i
    for i from 0 <= i < hits.count * MASKED_ROWS by WIDTH:
        shared = dload_ints(hits.shared + i)
        total = dsub(dload_ints(hits.sums + i), dsplat(INT32_MIN))
        dstore(means + i, dchoose(dat_most(shared, dsplat(0)), dsplat(INFINITY), ddiv(total, shared)))
