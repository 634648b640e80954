# Bounds from the tile, for a packed strip of rows, and from single products, for chosen rows.

cdef enum:
    WIDE_STRIP_BLOCKS = 128  # the most, which is when they are shortest
    WIDE_STRIP = WIDE_STRIP_BLOCKS * LEAST_BLOCK  # the most rows that are packed at once
    RESCORED_AT_ONCE = 4  # rows that share each load of the query

cdef struct Passes:
    # The blocks of one strip in which some bound is within a limit, for one query.
    float[WIDE_STRIP + BLOCK] bounds  # without the query's offset
    int32_t[WIDE_STRIP_BLOCKS + MOST_LANES - 1] starts  # with `count`, whole cache lines
    int32_t count


cdef inline svec least_in_block(const svec* vectors) noexcept nogil:
    cdef svec least = vectors[0]
    cdef int v
    for v in range(1, TILE_VECTORS):
        least = smin(least, vectors[v])
    return least


cdef inline bint passes_for_a_row(const svec* bounds, const float* row_limits, float offset) noexcept nogil:
    cdef svec[TILE_VECTORS] beyond
    cdef int v
    for v in range(TILE_VECTORS):
        beyond[v] = ssub(bounds[v], sload(row_limits + v * LANES))
    return sat_most(least_in_block(beyond), ssplat(-offset)) != 0


cdef inline void fetch_block(const Packed* packed, Py_ssize_t first) noexcept nogil:
    """It may lie past the strip, in the next."""
    cdef const int32_t* block = packed.codes + first * packed.stride
    cdef Py_ssize_t w
    for w from 0 <= w < packed.words * BLOCK by CACHE_LINE // WORD_CODES:
        prefetch(block + w)


cdef inline void screen_tiles(
    int count, int form, bint symmetric, bint heads, TileQueries* queries, Packed packed, const float* row_limits,
    Passes* passes,
) noexcept nogil:
    """Compare every bound with its query's limit, and if `symmetric` with its row's too.

    Each loop over the tile is kept short, so that the compiler unrolls it and the sums stay in registers.
    """
    cdef ivec[TILE_SUMS] sums
    cdef svec[TILE_SUMS] bounds
    cdef float[TILE_QUERIES] minus_steps, minus_tails, allowed
    cdef bint[TILE_QUERIES] passed
    cdef svec steps, offsets, tails, products, own
    cdef Py_ssize_t start, kept
    cdef int i, v
    for i in range(count):
        passes[i].count = 0
        minus_steps[i] = -queries.terms[i].step
        minus_tails[i] = -queries.tails[i] if heads else 0
        allowed[i] = queries.limits[i] - queries.terms[i].offset
    for start from 0 <= start < packed.count by BLOCK:
        if heads and count == 1:  # one query spends its time waiting for memory
            fetch_block(&packed, start + BLOCK_UNIT)
        multiply_block(count, form, queries, &packed, start, sums)
        for v in range(TILE_VECTORS):
            steps = sload(packed.steps + start + v * LANES)
            offsets = sload(packed.offsets + start + v * LANES)
            tails = sload(packed.tails + start + v * LANES) if heads else offsets
            for i in range(count):
                own = smul_add(offsets, tails, ssplat(minus_tails[i])) if heads else offsets
                products = smul(sfrom_ints(sums[i * TILE_VECTORS + v]), steps)
                bounds[i * TILE_VECTORS + v] = smul_add(own, products, ssplat(minus_steps[i]))
        for i in range(count):
            passed[i] = sat_most(least_in_block(&bounds[i * TILE_VECTORS]), ssplat(allowed[i])) != 0
        for i in range(count if symmetric else 0):
            passed[i] |= passes_for_a_row(&bounds[i * TILE_VECTORS], row_limits + start, queries.terms[i].offset)
        # Always stored, kept only on a pass: a branch here would often be guessed wrong.
        for i in range(count):
            kept = passes[i].count
            for v in range(TILE_VECTORS):
                sstore(&passes[i].bounds[kept * BLOCK + v * LANES], bounds[i * TILE_VECTORS + v])
            passes[i].starts[kept] = <int32_t>start
            passes[i].count = <int32_t>kept + passed[i]


cdef inline void screen_as(
    Py_ssize_t count, int form, bint symmetric, bint heads, TileQueries* queries, const Packed* packed,
    const float* row_limits, Passes* passes,
) noexcept nogil:
    cdef TileQueries one
    cdef Py_ssize_t i
    if fills_tile(count):
        screen_tiles(TILE_QUERIES, form, symmetric, heads, queries, packed[0], row_limits, passes)
        return
    for i in range(count):
        one.codes[0] = queries.codes[i]
        one.terms[0] = queries.terms[i]
        one.limits[0] = queries.limits[i]
        one.tails[0] = queries.tails[i]
        screen_tiles(1, form, symmetric, heads, &one, packed[0], row_limits, passes + i)


cdef void screen_packed(
    Py_ssize_t count, TileQueries* queries, const Packed* packed, const float* row_limits, Passes* passes
) noexcept nogil:
    """Find the passes of up to TILE_QUERIES queries. `row_limits` is NULL unless the rows are queries too."""
    cdef int head_form = SHORT if SHORT_SUMS else L2
    if row_limits == NULL and packed.tails == NULL:
        screen_as(count, L2, False, False, queries, packed, row_limits, passes)
    elif row_limits == NULL:
        screen_as(count, head_form, False, True, queries, packed, row_limits, passes)
    elif packed.tails == NULL:
        screen_as(count, L2, True, False, queries, packed, row_limits, passes)
    else:
        screen_as(count, head_form, True, True, queries, packed, row_limits, passes)


cdef inline uint32_t passing_lanes(
    const float* bounds, float offset, float limit, const float* row_limits
) noexcept nogil:
    """Which of LANES of a query's `Passes.bounds` are within its limit, or within `row_limits` unless that is NULL."""
    cdef svec limits = ssplat(limit) if row_limits == NULL else smax(ssplat(limit), sload(row_limits))
    return sat_most(sadd(sload(bounds), ssplat(offset)), limits)


cdef float bound_at_rank(const Passes* passes, Py_ssize_t wanted) noexcept nogil:
    """A value that a little over `wanted` of the bounds are within."""
    cdef int32_t[WIDE_STRIP + KEY_RUN] minima
    return estimate_of(cut_at_rank_as(SINGLES, BLOCK, passes.bounds, passes.count * BLOCK, wanted, minima))


cdef inline ivec add_zipped(ivec a, ivec b) noexcept nogil:
    """Halves the number of lanes that each of two sums takes, and interleaves them."""
    return iadd(izip_low(a, b), izip_high(a, b))


cdef inline void multiply_rows(
    const int32_t* query, const CodeTable* table, const int32_t* order, const int32_t* positions, int32_t* out
) noexcept nogil:
    """The products of a query's unsigned codes with those of RESCORED_AT_ONCE rows."""
    cdef const int32_t* rows[RESCORED_AT_ONCE]
    cdef ivec[RESCORED_AT_ONCE] sums
    cdef int32_t[LANES] lanes
    cdef ivec codes, total
    cdef Py_ssize_t w
    cdef int i
    for i in range(RESCORED_AT_ONCE):
        rows[i] = codes_at(table, order[positions[i]])
        sums[i] = isplat(0)
    for w from 0 <= w < table.words by LANES:
        codes = unsigned_codes(iload(query + w))
        for i in range(RESCORED_AT_ONCE):
            sums[i] = dot4(sums[i], codes, iload(rows[i] + w))
    total = add_zipped(add_zipped(sums[0], sums[2]), add_zipped(sums[1], sums[3]))
    if LANES >= 8:
        total = add_zipped(total, total)
    if LANES == 16:
        total = add_zipped(total, total)
    istore(lanes, total)
    for i in range(RESCORED_AT_ONCE):
        out[i] = lanes[i * (LANES // RESCORED_AT_ONCE)]
