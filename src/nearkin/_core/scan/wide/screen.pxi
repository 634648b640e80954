# A strip of rows meets some queries: heads first if there are any, and then all the codes.

cdef enum:
    STRIP_VECTORS = 256  # the most, which is when they are shortest
    WIDE_STRIP = STRIP_VECTORS * LEAST_LANES  # the most rows that are packed at once
    RESCORED_AT_ONCE = 4  # rows that share each load of the query

cdef struct WideTuning:
    # `tuning_scan.WIDE` explains each field.
    Py_ssize_t strip_bytes, short_strip_bytes, dense_one_in, near_groups

cdef struct Side:
    # The rows or the queries of a screen. Heads and shortlists go by *position*, which is by group for stored rows.
    CodeTable full
    CodeTable heads  # `codes` is NULL if there are none
    const int32_t* order  # the vector at each position

cdef struct Passes:
    # The vectors of one strip in which some bound is within one query's limit.
    float[WIDE_STRIP + LANES] bounds
    uint32_t[STRIP_VECTORS + LANES] marks  # the first lane's number, above MOST_LANES bits for the lanes that pass


cdef inline void screen_tiles(
    int count, bint mutual, bint keep_bounds, TileQueries* queries, const float* limits, const Packed* packed,
    const float* row_limits, Passes* passes, Py_ssize_t* counts,
) noexcept nogil:
    """Compare every bound with its query's limit, and if `mutual` with its row's too."""
    cdef ivec[TILE_SUMS] sums
    cdef svec bounds, steps, limit
    cdef Py_ssize_t start, at, kept
    cdef uint32_t mask
    cdef int i, v
    for i in range(count):
        counts[i] = 0
    for start from 0 <= start < packed.count by BLOCK:
        multiply_block(count, queries, packed, start, sums)
        # Always stored, kept only on a pass: a branch here would often be guessed wrong.
        for i in range(count):
            kept = counts[i]
            for v in range(TILE_VECTORS):
                at = start + v * LANES
                steps = smul(sload(packed.steps + at), ssplat(-queries.terms[i].step))
                bounds = sadd(sload(packed.offsets + at), ssplat(queries.terms[i].offset))
                bounds = smul_add(bounds, sfrom_ints(sums[i * TILE_VECTORS + v]), steps)
                limit = smax(ssplat(limits[i]), sload(row_limits + at)) if mutual else ssplat(limits[i])
                mask = sat_most(bounds, limit)
                if keep_bounds:
                    sstore(&passes[i].bounds[kept * LANES], bounds)
                passes[i].marks[kept] = <uint32_t>at << MOST_LANES | mask
                kept += mask != 0
            counts[i] = kept


cdef inline void screen_as(
    Py_ssize_t count, bint mutual, bint keep_bounds, TileQueries* queries, const float* limits, const Packed* packed,
    const float* row_limits, Passes* passes, Py_ssize_t* counts,
) noexcept nogil:
    cdef TileQueries one
    cdef Py_ssize_t i
    if fills_tile(count):
        screen_tiles(TILE_QUERIES, mutual, keep_bounds, queries, limits, packed, row_limits, passes, counts)
        return
    for i in range(count):
        one.codes[0] = queries.codes[i]
        one.terms[0] = queries.terms[i]
        screen_tiles(1, mutual, keep_bounds, &one, limits + i, packed, row_limits, passes + i, counts + i)


cdef void screen_packed(
    Py_ssize_t count, bint keep_bounds, TileQueries* queries, const float* limits, const Packed* packed,
    const float* row_limits, Passes* passes, Py_ssize_t* counts,
) noexcept nogil:
    """Find the passes of up to TILE_QUERIES queries. `row_limits` is NULL unless the rows are queries too."""
    if row_limits == NULL and keep_bounds:
        screen_as(count, False, True, queries, limits, packed, row_limits, passes, counts)
    elif row_limits == NULL:
        screen_as(count, False, False, queries, limits, packed, row_limits, passes, counts)
    elif keep_bounds:
        screen_as(count, True, True, queries, limits, packed, row_limits, passes, counts)
    else:
        screen_as(count, True, False, queries, limits, packed, row_limits, passes, counts)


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


@cython.final
cdef class Screen:
    """One thread's working memory for listing rows. If `mutual`, each row lists the queries too."""
    cdef Side rows, queries
    cdef Shortlists lists
    cdef bint mutual
    cdef Py_ssize_t length  # of a strip
    cdef Py_ssize_t dense_one_in
    cdef Packed packed, packed_heads
    cdef Passes* passes  # of one tile's queries
    cdef int32_t* present  # the positions of the queries that meet the strip
    cdef int32_t* dense  # those of them for which the heads rule too little out
    cdef int32_t* survivors  # the positions of the rows that pass one query's head ...
    cdef int32_t* products  # ... and their products with its codes
    cdef Memory memory

    @staticmethod
    cdef Screen of(Side rows, Side queries, Shortlists lists, Py_ssize_t most_present, bint mutual, WideTuning tuning):
        cdef Screen self = Screen.__new__(Screen)
        cdef Memory memory = Memory()
        cdef bint headed = rows.heads.codes != NULL
        # A strip stays in the L2 cache, or in the L1 cache if it is packed for the sake of one tile.
        cdef Py_ssize_t size = tuning.strip_bytes if most_present > TILE_QUERIES or headed else tuning.short_strip_bytes
        self.rows = rows
        self.queries = queries
        self.lists = lists
        self.mutual = mutual
        self.length = min(round_up(size // (rows.full.stride * WORD_CODES) + 1, BLOCK), WIDE_STRIP)
        self.dense_one_in = tuning.dense_one_in
        self.memory = memory
        self.packed = room_to_pack(&rows.full, self.length, memory)
        self.passes = <Passes*>memory.take(TILE_QUERIES * sizeof(Passes), False)
        self.present = <int32_t*>memory.take(most_present * sizeof(int32_t), False)
        if headed:
            self.packed_heads = room_to_pack(&rows.heads, self.length, memory)
            self.dense = <int32_t*>memory.take(most_present * sizeof(int32_t), False)
            self.survivors = <int32_t*>memory.take((self.length + LANES) * sizeof(int32_t), False)
            self.products = <int32_t*>memory.take((self.length + LANES) * sizeof(int32_t), False)
        return self

    cdef int meet(self, Py_ssize_t start, Py_ssize_t end, Py_ssize_t n) except -1 nogil:
        """The rows at these positions meet the first n of `present`, in strips of even length."""
        cdef Py_ssize_t strips = (end - start + self.length - 1) // self.length, first, count, dense
        cdef Py_ssize_t length = round_up((end - start + strips - 1) // max(strips, 1), BLOCK)
        for first from start <= first < end by length:
            if not self.mutual:
                n = self.drop_given_up(n)
            if not n or self.lists.job.stop[0]:
                break
            count = min(length, end - first)
            if self.rows.heads.codes == NULL:
                self.screen_in_full(first, count, self.present, n)
            else:
                dense = self.screen_heads(first, count, n)
                self.screen_in_full(first, count, self.dense, dense)
        return 0

    cdef inline Py_ssize_t drop_given_up(self, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i, kept = 0
        for i in range(n):
            self.present[kept] = self.present[i]
            kept += self.lists.limits[self.present[i]] != -INFINITY
        return kept

    cdef inline void count_work(self, Py_ssize_t query, Py_ssize_t rows, bint first_look) noexcept nogil:
        cdef Shortlist* shortlist = self.lists.lists + query
        if first_look:
            shortlist.screened += rows
        else:
            shortlist.rescored += rows

    cdef inline void screen_tile(
        self, bint heads, Py_ssize_t first, const int32_t* positions, Py_ssize_t size, Py_ssize_t* counts
    ) noexcept nogil:
        """Fill `passes` and their `counts`, for the packed strip and the queries at these positions."""
        cdef const Packed* packed = &self.packed_heads if heads else &self.packed
        cdef TileQueries queries
        cdef float[TILE_QUERIES] limits
        cdef Py_ssize_t at
        cdef int i
        for i in range(TILE_QUERIES):
            at = positions[min(i, size - 1)]
            if heads:
                seat(&queries, i, &self.queries.heads, at)
            else:
                seat(&queries, i, &self.queries.full, self.queries.order[at])
            limits[i] = self.lists.limits[at]
            if i < size:
                self.count_work(at, packed.count, heads or self.rows.heads.codes == NULL)
        screen_packed(
            size, not heads, &queries, limits, packed, self.lists.limits + first if self.mutual else NULL, self.passes,
            counts,
        )

    cdef int screen_in_full(
        self, Py_ssize_t first, Py_ssize_t count, const int32_t* positions, Py_ssize_t n
    ) except -1 nogil:
        cdef Py_ssize_t[TILE_QUERIES] counts
        cdef Py_ssize_t start, size, i
        if n:
            pack(&self.rows.full, self.rows.order, first, count, &self.packed)
        for start from 0 <= start < n by TILE_QUERIES:
            size = min(TILE_QUERIES, n - start)
            self.screen_tile(False, first, positions + start, size, counts)
            for i in range(size):
                if counts[i]:
                    self.list_passes(positions[start + i], first, self.passes + i, counts[i])
        return 0

    cdef int list_passes(self, Py_ssize_t query, Py_ssize_t first, const Passes* passes, Py_ssize_t count) except -1 nogil:
        cdef const float* limits = self.lists.limits
        cdef const float* bounds
        cdef Py_ssize_t j, start
        cdef uint32_t mask
        cdef svec limit
        for j in range(count):
            start = first + (passes.marks[j] >> MOST_LANES)
            bounds = &passes.bounds[j * LANES]
            # Limits have fallen since the tile compared them.
            limit = smax(ssplat(limits[query]), sload(limits + start)) if self.mutual else ssplat(limits[query])
            mask = sat_most(sload(bounds), limit)
            while mask:
                self.list_pair(query, start + lowest_bit(mask), bounds[lowest_bit(mask)])
                mask &= mask - 1
        return 0

    cdef inline int list_pair(self, Py_ssize_t query, Py_ssize_t position, float bound) except -1 nogil:
        cdef int32_t row = self.rows.order[position], number = self.queries.order[query]
        cdef float margins = self.rows.full.terms[row].margin + self.queries.full.terms[number].margin
        if bound <= self.lists.limits[query]:
            self.lists.add(query, row, bound, margins)
        if self.mutual and bound <= self.lists.limits[position]:
            self.lists.add(position, number, bound, margins)
        return 0

    cdef Py_ssize_t screen_heads(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t n) except -1 nogil:
        """Rescore the rows that pass a query's head, or if they are many put it in `dense`. Return how many are there."""
        cdef Py_ssize_t[TILE_QUERIES] counts
        cdef Py_ssize_t start, size, i, j, passed, dense = 0
        cdef uint32_t mark, mask
        pack(&self.rows.heads, NULL, first, count, &self.packed_heads)
        for start from 0 <= start < n by TILE_QUERIES:
            size = min(TILE_QUERIES, n - start)
            self.screen_tile(True, first, self.present + start, size, counts)
            for i in range(size):
                passed = 0
                for j in range(counts[i]):
                    mark = self.passes[i].marks[j]
                    mask = mark & <uint32_t>first_bits(MOST_LANES)
                    store_set_lanes(self.survivors + passed, mask, <int32_t>first + (mark >> MOST_LANES))
                    passed += bit_count(mask)
                if passed * self.dense_one_in > count:
                    self.dense[dense] = self.present[start + i]
                    dense += 1
                elif passed:
                    self.rescore(self.present[start + i], passed)
        return dense

    cdef int rescore(self, Py_ssize_t query, Py_ssize_t count) except -1 nogil:
        """Bound the first `count` survivors by all their codes."""
        cdef CodeTable table = self.rows.full
        cdef const int32_t* order = self.rows.order
        cdef const float* limits = self.lists.limits
        cdef const int32_t* codes = codes_at(&self.queries.full, self.queries.order[query])
        cdef Terms terms = self.queries.full.terms[self.queries.order[query]]
        cdef int32_t* survivors = self.survivors
        cdef int32_t* products = self.products
        cdef const Terms* row
        cdef float bound
        cdef Py_ssize_t j
        self.count_work(query, count, False)
        for j in range(RESCORED_AT_ONCE):
            survivors[count + j] = survivors[count - 1]
        for j from 0 <= j < count by RESCORED_AT_ONCE:
            multiply_rows(codes, &table, order, survivors + j, products + j)
        for j in range(count):
            row = table.terms + order[survivors[j]]
            bound = terms.offset + row.offset - terms.step * row.step * <float>(products[j] + row.first_sum)
            if bound <= max(limits[query], limits[survivors[j] if self.mutual else query]):
                self.list_pair(query, survivors[j], bound)
        return 0
