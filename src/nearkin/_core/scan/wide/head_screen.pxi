# Pairs are bounded by their heads first. The few *survivors* are *rescored*: bounded again by all their codes.

cdef enum:
    RESCORE_QUEUE = 256  # survivors that gather before they are rescored, so that their loads overlap


@cython.final
cdef class HeadScreen(Screen):
    """A `Screen` for rows and queries with heads. Each query finds the length of prefix that suits it."""
    cdef PackedHeads heads
    cdef Py_ssize_t fetched_rows  # whose codes may be on their way at once
    cdef int32_t* spared  # by each active query, in whole units
    cdef int32_t* prefix_ends
    cdef int32_t* by_prefix  # their positions again, longest prefix first
    cdef int32_t* dense  # those of them for which the heads rule too little out
    cdef int32_t* survivors  # the positions of rows that passed a head, in runs of RESCORED_AT_ONCE, ...
    cdef int32_t* run_queries  # ... the query of each run, ...
    cdef int32_t* products  # ... and the products of their codes

    cdef int prepare(self, Join join, Shortlists lists, WideTuning tuning, Py_ssize_t strip_bytes) except -1:
        Screen.prepare(self, join, lists, tuning, strip_bytes)
        cdef Py_ssize_t queue = RESCORE_QUEUE + self.length + LANES
        self.fetched_rows = tuning.fetched_lines * CACHE_LINE // (self.rows.full.stride * WORD_CODES)
        self.spared = self.integers(join.most_active)
        self.prefix_ends = self.integers(self.heads.tails.shape[0] + 1)
        self.by_prefix = self.integers(join.most_active)
        self.dense = self.integers(join.most_active)
        self.survivors = self.integers(queue)
        self.run_queries = self.integers(queue)
        self.products = self.integers(queue)
        return 0

    cdef int screen_rows(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t n) except -1 nogil:
        """Queries with many survivors take the tile on all codes instead, once they have cost as much as packing."""
        cdef Py_ssize_t start, size, i, query, passed, queued = 0, dense = 0
        cdef Py_ssize_t patience = count
        # With too few tiles to hide the fetching of whole strips, only survivors are fetched.
        cdef bint fetches_strips = self.fetched_rows * n >= TILE_QUERIES * count
        cdef float one_in = self.tuning.survivors_one_in if fills_tile(n) else self.tuning.lone_survivors_one_in
        cdef Shortlist* shortlist
        self.sort_by_prefix(n)
        for start from 0 <= start < n by TILE_QUERIES:
            size = min(TILE_QUERIES, n - start)
            if fetches_strips:
                self.fetch_ahead(first + count, count, start)
            self.screen_heads(first, count, self.by_prefix + start, size)
            for i in range(size):
                query = self.by_prefix[start + i]
                shortlist = self.lists.lists + query
                shortlist.screened += count
                passed = self.write_survivors(query, first, count, self.passes + i, self.survivors + queued)
                self.adapt(query, passed * one_in / count)
                if passed * self.tuning.dense_one_in > count:
                    patience -= passed
                    if patience < 0:
                        shortlist.rescored += count
                        self.dense[dense] = <int32_t>query
                        dense += 1
                        continue
                shortlist.rescored += passed
                queued = self.enqueue(query, queued, queued + passed)
                if queued >= RESCORE_QUEUE:
                    self.rescore(queued, not fetches_strips)
                    queued = 0
        self.rescore(queued, not fetches_strips)
        return self.screen_in_full(first, count, self.dense, dense)

    cdef inline void sort_by_prefix(self, Py_ssize_t n) noexcept nogil:
        """So that the queries of a tile want about as many units."""
        cdef Py_ssize_t i
        for i in range(n):
            self.spared[i] = <int32_t>self.lists.spared[self.active[i]]
        group(self.spared, n, self.heads.tails.shape[0], self.prefix_ends, self.by_prefix)
        for i in range(n):
            self.by_prefix[i] = self.active[self.by_prefix[i]]

    cdef inline void adapt(self, Py_ssize_t query, float crowding) noexcept nogil:
        """A query with near neighbours needs few units. `crowding` is its survivors over the number that is best."""
        cdef float spared = self.lists.spared[query] + self.tuning.prefix_rate * max(1 - crowding, -2)
        self.lists.spared[query] = min(max(spared, 0), self.heads.tails.shape[0] - 1)

    cdef inline void fetch_ahead(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t done) noexcept nogil:
        """Fetch one tile's share of the next strip, after so many queries."""
        cdef Py_ssize_t start = first + done // TILE_QUERIES * self.fetched_rows, at
        for at in range(start, min(start + self.fetched_rows, first + count, self.lists.job.X.rows)):
            prefetch_codes(&self.rows.full, self.rows.order[at])
            self.heads.fetch(at)

    cdef inline void screen_heads(
        self, Py_ssize_t first, Py_ssize_t count, const int32_t* positions, Py_ssize_t size
    ) noexcept nogil:
        """Fill `passes` for one tile of queries, by the prefix of the first."""
        cdef const CodeTable* heads = &self.queries.heads
        cdef Py_ssize_t units = self.heads.tails.shape[0] - <Py_ssize_t>self.lists.spared[positions[0]], query
        cdef Py_ssize_t prefix = (units - 1) * heads.prefix_stride
        cdef Packed strip = self.heads.strip(first, count, units)
        cdef TileQueries queries
        cdef int i
        for i in range(TILE_QUERIES):
            query = positions[min(i, size - 1)]
            set_query(&queries, i, heads, query)
            queries.terms[i].first_sum = heads.first_sums[prefix + query]
            queries.tails[i] = heads.tails[prefix + query]
            queries.limits[i] = self.lists.limits[query]
        screen_packed(size, &queries, &strip, self.row_limits(first), self.passes)

    cdef inline Py_ssize_t write_survivors(
        self, Py_ssize_t query, Py_ssize_t first, Py_ssize_t length, const Passes* passes, int32_t* out
    ) noexcept nogil:
        """Write the positions of the rows that pass the query's head, and return how many."""
        cdef float offset = self.queries.heads.terms[query].offset, limit = self.lists.limits[query]
        cdef Py_ssize_t j, v, start, count = 0
        cdef uint32_t mask
        for j in range(passes.count):
            start = first + passes.starts[j]
            for v from 0 <= v < BLOCK by LANES:
                mask = passing_lanes(&passes.bounds[j * BLOCK + v], offset, limit, self.row_limits(start + v))
                store_set_lanes(out + count, mask, <int32_t>(start + v))
                count += bit_count(mask)
        while count and out[count - 1] >= first + length:  # a block's spare lanes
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
            istore(self.run_queries + j, isplat(<int32_t>query))
        return end

    cdef int rescore(self, Py_ssize_t count, bint fetches) except -1 nogil:
        """Bound the first `count` survivors by all their codes."""
        cdef Side rows = self.rows, queries = self.queries
        cdef const float* limits = self.lists.limits
        cdef const int32_t* survivors = self.survivors
        cdef const int32_t* run_queries = self.run_queries
        cdef int32_t* products = self.products
        cdef const Terms* row
        cdef Terms terms
        cdef float bound
        cdef Py_ssize_t fetched = 0, run, j, query
        for run in range(count // RESCORED_AT_ONCE):
            while fetches and fetched < min((run + 1) * RESCORED_AT_ONCE + self.fetched_rows, count):
                prefetch_codes(&rows.full, rows.order[survivors[fetched]])
                fetched += 1
            j = run * RESCORED_AT_ONCE
            query = queries.order[run_queries[run]]
            multiply_rows(codes_at(&queries.full, query), &rows.full, rows.order, survivors + j, products + j)
        for run in range(count // RESCORED_AT_ONCE):
            query = run_queries[run]
            terms = queries.full.terms[queries.order[query]]
            for j in range(run * RESCORED_AT_ONCE, (run + 1) * RESCORED_AT_ONCE):
                row = rows.full.terms + rows.order[survivors[j]]
                bound = terms.offset + row.offset - terms.step * row.step * <float>(products[j] + row.first_sum)
                if bound <= max(limits[query], limits[survivors[j] if self.symmetric else query]):
                    if j % RESCORED_AT_ONCE == 0 or survivors[j] != survivors[j - 1]:
                        self.list_pair(query, survivors[j], bound)
        return 0


cdef Screen screen_for(Join join, PackedHeads heads, Shortlists lists, WideTuning tuning):
    cdef Screen screen
    cdef Py_ssize_t strip_bytes
    if heads is not None:
        screen = HeadScreen.__new__(HeadScreen)
        (<HeadScreen>screen).heads = heads
        strip_bytes = 2 * tuning.strip_bytes  # most of a strip's codes are never read
    else:
        screen = Screen.__new__(Screen)
        strip_bytes = tuning.strip_bytes if join.most_active > TILE_QUERIES else tuning.short_strip_bytes
    screen.prepare(join, lists, tuning, strip_bytes)
    return screen
