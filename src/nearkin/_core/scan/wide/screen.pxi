# A strip of rows meets some queries: heads first if there are any, and then all the codes.

cdef enum:
    RESCORE_QUEUE = 256  # survivors that gather before they are rescored, so that their loads overlap

cdef struct WideTuning:
    # `tuning_scan.WIDE` explains each field.
    Py_ssize_t strip_bytes, short_strip_bytes, headed_strip_bytes
    Py_ssize_t dense_one_in, packing_rows, fetched_lines, sets_per_wanted, near_groups
    float level_fall, level_rise, survivors_one_in

cdef struct Side:
    # The rows or the queries of a screen. Heads and shortlists go by *position*, which is by group for stored rows.
    CodeTable full
    CodeTable heads  # `codes` is NULL if there are none
    const int32_t* order  # the vector at each position
    bint by_length  # whether each group's rows come longest first, in which case ...
    double gauge_offset  # ... no gauge is below this, less the product of two lengths


@cython.final
cdef class Screen:
    """One thread's working memory for listing rows. If `mutual`, each row lists the queries too."""
    cdef Side rows, queries
    cdef Shortlists lists
    cdef bint mutual
    cdef Py_ssize_t length  # of a strip
    cdef WideTuning tuning
    cdef float most_levels
    cdef Packed packed, packed_heads
    cdef Passes* passes  # of one tile's queries
    cdef int32_t* present  # the positions of the queries that meet the strip
    cdef int32_t* levels  # that each of those uses, less one
    cdef int32_t* level_ends
    cdef int32_t* by_level  # their positions again, fewest levels first
    cdef int32_t* dense  # those of them for which the heads rule too little out
    cdef int32_t* survivors  # the positions of rows that passed a head, in runs of RESCORED_AT_ONCE, ...
    cdef int32_t* askers  # ... the query of each run, ...
    cdef int32_t* products  # ... and the products of their codes
    cdef Memory memory

    @staticmethod
    cdef Screen of(Side rows, Side queries, Shortlists lists, Py_ssize_t most_present, bint mutual, WideTuning tuning):
        cdef Screen self = Screen.__new__(Screen)
        cdef Memory memory = Memory()
        cdef bint headed = rows.heads.codes != NULL
        cdef Py_ssize_t size = tuning.strip_bytes if most_present > TILE_QUERIES else tuning.short_strip_bytes
        if headed:
            size = tuning.headed_strip_bytes
        self.rows = rows
        self.queries = queries
        self.lists = lists
        self.mutual = mutual
        self.length = min(round_up(size // (rows.full.stride * WORD_CODES) + 1, BLOCK), WIDE_STRIP)
        self.tuning = tuning
        self.memory = memory
        self.packed = room_to_pack(rows.full.words, rows.full.stride, self.length, memory)
        self.passes = <Passes*>memory.take(TILE_QUERIES * sizeof(Passes), False)
        self.present = <int32_t*>memory.take(most_present * sizeof(int32_t), False)
        if headed:
            self.packed_heads = room_to_pack(rows.heads.words, rows.heads.stride, self.length, memory)
            self.most_levels = levels_in(&rows.heads) + 1 - tuning.level_fall
            self.levels = <int32_t*>memory.take(most_present * sizeof(int32_t), False)
            self.level_ends = <int32_t*>memory.take((levels_in(&rows.heads) + 1) * sizeof(int32_t), False)
            self.by_level = <int32_t*>memory.take(most_present * sizeof(int32_t), False)
            self.dense = <int32_t*>memory.take(most_present * sizeof(int32_t), False)
            size = (RESCORE_QUEUE + self.length + LANES) * sizeof(int32_t)
            self.survivors = <int32_t*>memory.take(size, False)
            self.askers = <int32_t*>memory.take(size, False)
            self.products = <int32_t*>memory.take(size, False)
        return self

    cdef int meet(self, Py_ssize_t start, Py_ssize_t end, Py_ssize_t n) except -1 nogil:
        """The rows at these positions meet the first n of `present`, in strips of even length."""
        cdef Py_ssize_t strips = (end - start + self.length - 1) // self.length, first, count, position, dense
        cdef Py_ssize_t length = round_up((end - start + strips - 1) // max(strips, 1), BLOCK)
        for first from start <= first < end by length:
            count = min(length, end - first)
            if self.mutual:
                for position in range(first, first + count):
                    self.lists.fetch(position)
            else:
                n = self.drop_finished(first, n)
            if not n or self.lists.job.stop[0]:
                break
            if self.rows.heads.codes == NULL:
                self.screen_in_full(first, count, self.present, n)
            else:
                dense = self.screen_heads(first, count, n)
                self.screen_in_full(first, count, self.dense, dense)
        return 0

    cdef inline Py_ssize_t drop_finished(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        """Keep present the queries that may want a row from `first` to the end of its group. Return how many."""
        cdef Py_ssize_t i, query, kept = 0
        cdef double longest = 0, least = NO_BOUND
        if self.rows.by_length:
            longest = self.rows.full.lengths[self.rows.order[first]]
        for i in range(n):
            query = self.present[i]
            self.present[kept] = <int32_t>query
            if self.rows.by_length:  # see "Inner products" in docs/exactness.md
                least = self.rows.gauge_offset - longest * self.queries.full.lengths[self.queries.order[query]]
            kept += not self.lists.limits[query] < least
        return kept

    cdef inline void count_work(self, Py_ssize_t query, Py_ssize_t rows, bint first_look) noexcept nogil:
        cdef Shortlist* shortlist = self.lists.lists + query
        if first_look:
            shortlist.screened += rows
        else:
            shortlist.rescored += rows

    cdef inline void screen_tile(
        self, bint heads, Py_ssize_t first, const int32_t* positions, Py_ssize_t size
    ) noexcept nogil:
        """Fill `passes`, for the strip that is packed from `first` on and the queries at these positions."""
        cdef const Packed* packed = &self.packed_heads if heads else &self.packed
        cdef TileQueries queries
        cdef float[TILE_QUERIES] limits
        cdef Py_ssize_t at, level
        cdef int i
        if heads:  # the last query wants the most
            level = <Py_ssize_t>self.lists.levels[positions[size - 1]] - 1
            self.packed_heads.words = (level + 1) * LEVEL_COLUMNS // WORD_CODES
            self.packed_heads.tails = self.rows.heads.tails + level * self.rows.heads.level_stride + first
        for i in range(TILE_QUERIES):
            at = positions[min(i, size - 1)]
            if heads:
                seat(&queries, i, &self.queries.heads, at)
                queries.terms[i].first_sum = self.queries.heads.first_sums[level * self.queries.heads.level_stride + at]
                queries.tails[i] = self.queries.heads.tails[level * self.queries.heads.level_stride + at]
            else:
                seat(&queries, i, &self.queries.full, self.queries.order[at])
            limits[i] = self.lists.limits[at]
            if i < size:
                self.lists.fetch(at)
                self.count_work(at, packed.count, heads or self.rows.heads.codes == NULL)
        screen_packed(size, &queries, limits, packed, self.row_limits(first), self.passes)

    cdef inline const float* row_limits(self, Py_ssize_t position) noexcept nogil:
        return self.lists.limits + position if self.mutual else NULL

    cdef int screen_in_full(
        self, Py_ssize_t first, Py_ssize_t count, const int32_t* positions, Py_ssize_t n
    ) except -1 nogil:
        cdef Py_ssize_t start, size, i
        if n:
            pack(&self.rows.full, self.rows.order, first, count, &self.packed)
        for start from 0 <= start < n by TILE_QUERIES:
            size = min(TILE_QUERIES, n - start)
            self.screen_tile(False, first, positions + start, size)
            for i in range(size):
                if self.passes[i].count:
                    self.list_passes(positions[start + i], first, self.passes + i)
        return 0

    cdef int list_passes(self, Py_ssize_t query, Py_ssize_t first, Passes* passes) except -1 nogil:
        """Where passes are many the best are listed first, which lowers the limit below most of the rest."""
        cdef float offset = self.queries.full.terms[self.queries.order[query]].offset
        cdef Py_ssize_t wanted = self.lists.job.k + 1  # one may be the query's own row
        cdef Py_ssize_t sets = round_up(self.tuning.sets_per_wanted * wanted, BLOCK)
        if not self.mutual and passes.count * BLOCK > sets and not self.lists.is_full(query):
            self.list_up_to(query, first, passes, offset, offset + bound_at_rank(passes, sets, wanted))
        return self.list_up_to(query, first, passes, offset, INFINITY)

    cdef inline int list_up_to(
        self, Py_ssize_t query, Py_ssize_t first, Passes* passes, float offset, float ceiling
    ) except -1 nogil:
        cdef float* bounds
        cdef float limit
        cdef Py_ssize_t j, start, v, lane
        cdef uint64_t mask
        for j in range(passes.count):
            start = first + passes.starts[j]
            bounds = &passes.bounds[j * BLOCK]
            limit = min(self.lists.limits[query], ceiling)
            mask = 0
            for v from 0 <= v < BLOCK by LANES:
                mask |= <uint64_t>passing_lanes(bounds + v, offset, limit, self.row_limits(start + v)) << v
            mask &= first_bits(self.packed.count - passes.starts[j])
            while mask:
                lane = lowest_bit(mask)
                mask &= mask - 1
                self.list_pair(query, start + lane, bounds[lane] + offset)
                bounds[lane] = NAN  # taken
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
        """Rescore the rows that pass each query's head. Queries for which they are many go to `dense` instead, once
        such queries have cost as much as packing the strip would. Return how many went there.
        """
        cdef Py_ssize_t start, size, i, query, passed, queued = 0, dense = 0
        cdef float per_survivor = self.tuning.survivors_one_in / count
        cdef Py_ssize_t patience = self.tuning.packing_rows * count
        self.sort_by_level(n)
        self.packed_heads.words = <Py_ssize_t>self.lists.levels[self.by_level[n - 1]] * LEVEL_COLUMNS // WORD_CODES
        pack(&self.rows.heads, NULL, first, count, &self.packed_heads)
        for start from 0 <= start < n by TILE_QUERIES:
            size = min(TILE_QUERIES, n - start)
            self.fetch_ahead(first + count, count, start, n)
            self.screen_tile(True, first, self.by_level + start, size)
            for i in range(size):
                query = self.by_level[start + i]
                passed = self.write_survivors(query, first, self.passes + i, self.survivors + queued)
                self.adapt(query, passed * per_survivor)
                if passed * self.tuning.dense_one_in > count:
                    patience -= passed
                    if patience < 0:
                        self.dense[dense] = <int32_t>query
                        dense += 1
                        continue
                self.count_work(query, passed, False)
                queued = self.enqueue(query, queued, queued + passed)
                if queued >= RESCORE_QUEUE:
                    self.rescore(queued)
                    queued = 0
        self.rescore(queued)
        return dense

    cdef inline void sort_by_level(self, Py_ssize_t n) noexcept nogil:
        """Fill `by_level`, so that the queries of a tile want about as many levels."""
        cdef Py_ssize_t i
        for i in range(n):
            self.levels[i] = <int32_t>self.lists.levels[self.present[i]] - 1
        group(self.levels, n, levels_in(&self.rows.heads), self.level_ends, self.by_level)
        for i in range(n):
            self.by_level[i] = self.present[self.by_level[i]]

    cdef inline void adapt(self, Py_ssize_t query, float crowding) noexcept nogil:
        """A query with near neighbours needs few levels. `crowding` is its survivors, over the number that is best."""
        cdef float fall = self.tuning.level_fall, least = 1
        cdef float levels = self.lists.levels[query] + min(crowding * fall - fall, self.tuning.level_rise)
        self.lists.levels[query] = min(max(levels, least), self.most_levels)

    cdef inline void fetch_ahead(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t done, Py_ssize_t n) noexcept nogil:
        """Fetch one tile's share of the next strip, if its n queries are enough tiles to hide that."""
        cdef Py_ssize_t rows = self.tuning.fetched_lines * CACHE_LINE // (self.rows.full.stride * WORD_CODES), at
        cdef Py_ssize_t start = first + done // TILE_QUERIES * rows
        if rows * n >= TILE_QUERIES * count:
            for at in range(start, min(start + rows, first + count, self.lists.job.X.rows)):
                prefetch_codes(&self.rows.full, self.rows.order[at])
                prefetch_codes(&self.rows.heads, at)

    cdef inline Py_ssize_t write_survivors(
        self, Py_ssize_t query, Py_ssize_t first, const Passes* passes, int32_t* out
    ) noexcept nogil:
        """Write the positions of the rows that pass the query's head, and return how many."""
        cdef float offset = self.queries.heads.terms[query].offset, limit = self.lists.limits[query]
        cdef Py_ssize_t j, v, start, count = 0
        cdef uint32_t mask
        for j in range(passes.count):
            for v from 0 <= v < BLOCK by LANES:
                start = passes.starts[j] + v
                mask = passing_lanes(&passes.bounds[j * BLOCK + v], offset, limit, self.row_limits(first + start))
                store_set_lanes(out + count, mask, <int32_t>(first + start))
                count += bit_count(mask)
        while count and out[count - 1] >= first + self.packed_heads.count:  # a block's spare lanes
            count -= 1
        return count

    cdef inline Py_ssize_t enqueue(self, Py_ssize_t query, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        """Make these survivors whole runs for the query, by repeating the last. Return where they now end."""
        cdef Py_ssize_t j
        if end == start:
            return end
        for j in range(RESCORED_AT_ONCE - 1):
            self.survivors[end + j] = self.survivors[end - 1]
        end = round_up(end, RESCORED_AT_ONCE)
        for j from start // RESCORED_AT_ONCE <= j < end // RESCORED_AT_ONCE by LANES:
            istore(self.askers + j, isplat(<int32_t>query))
        return end

    cdef int rescore(self, Py_ssize_t count) except -1 nogil:
        """Bound the first `count` survivors by all their codes."""
        cdef Side rows = self.rows, queries = self.queries
        cdef const float* limits = self.lists.limits
        cdef const int32_t* survivors = self.survivors
        cdef const int32_t* askers = self.askers
        cdef int32_t* products = self.products
        cdef const Terms* row
        cdef Terms terms
        cdef float bound
        cdef Py_ssize_t run, j, query
        for run in range(count // RESCORED_AT_ONCE):
            j = run * RESCORED_AT_ONCE
            query = queries.order[askers[run]]
            multiply_rows(codes_at(&queries.full, query), &rows.full, rows.order, survivors + j, products + j)
        for run in range(count // RESCORED_AT_ONCE):
            query = askers[run]
            terms = queries.full.terms[queries.order[query]]
            for j in range(run * RESCORED_AT_ONCE, (run + 1) * RESCORED_AT_ONCE):
                row = rows.full.terms + rows.order[survivors[j]]
                bound = terms.offset + row.offset - terms.step * row.step * <float>(products[j] + row.first_sum)
                if bound <= max(limits[query], limits[survivors[j] if self.mutual else query]):
                    if j % RESCORED_AT_ONCE == 0 or survivors[j] != survivors[j - 1]:
                        self.list_pair(query, survivors[j], bound)
        return 0
