# Pairs are bounded by their heads first. The few *survivors* are *rescored*: bounded again by all their codes.

cdef enum:
    RESCORE_QUEUE = 256  # survivors that gather before they are rescored, so that their loads overlap


@cython.final
cdef class HeadScreen(Screen):
    """A `Screen` for rows and queries with heads."""
    cdef PackedHeads heads
    cdef Py_ssize_t fetched_rows  # whose codes may be on their way at once
    cdef int32_t* dense  # the active queries for which the heads rule too little out
    cdef int32_t* survivors  # the positions of rows that passed a head, in runs of RESCORED_AT_ONCE, ...
    cdef int32_t* run_queries  # ... the query of each run, ...
    cdef int32_t* products  # ... and the products of their codes

    cdef int prepare(self, Join join, Shortlists lists, WideTuning tuning, Py_ssize_t strip_bytes) except -1:
        Screen.prepare(self, join, lists, tuning, strip_bytes)
        cdef Py_ssize_t queue = RESCORE_QUEUE + self.length + LANES
        self.fetched_rows = tuning.fetched_lines * CACHE_LINE // (self.rows.full.stride * WORD_CODES)
        self.dense = self.integers(join.most_active)
        self.survivors = self.integers(queue)
        self.run_queries = self.integers(queue)
        self.products = self.integers(queue)
        return 0

    cdef int screen_rows(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t n) except -1 nogil:
        """Queries with many survivors take the tile on all codes instead, once they have cost as much as packing."""
        cdef Py_ssize_t start, size, i, query, passed, queued = 0, dense = 0
        cdef Py_ssize_t spare_survivors = count
        # With too few tiles to hide the fetching of whole strips, only survivors are fetched.
        cdef bint fetches_strips = self.fetched_rows * n >= TILE_QUERIES * count
        cdef Shortlist* shortlist
        for start from 0 <= start < n by TILE_QUERIES:
            size = min(TILE_QUERIES, n - start)
            if fetches_strips:
                self.fetch_ahead(first + count, count, start)
            self.screen_heads(first, count, self.active + start, size)
            for i in range(size):
                query = self.active[start + i]
                shortlist = self.lists.lists + query
                shortlist.screened += count
                if not fills_tile(n) and self.lists.lacks_limit(query):
                    self.assume_limit(query, first, count, self.passes + i, queued)
                    queued = 0
                passed = self.write_survivors(
                    query, first, count, self.passes + i, self.lists.limits[query], self.survivors + queued
                )
                if passed * self.tuning.full_one_in > count:
                    spare_survivors -= passed
                    if spare_survivors < 0:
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

    cdef int assume_limit(
        self, Py_ssize_t query, Py_ssize_t first, Py_ssize_t count, const Passes* passes, Py_ssize_t queued
    ) except -1 nogil:
        """From the rows whose heads are nearest, or else the whole strip would be rescored. Empties the queue."""
        cdef Py_ssize_t wanted = SETS_PER_KEY * (self.lists.job.k + 1), best
        if self.symmetric or passes.count * BLOCK <= round_up(SETS_PER_KEY * wanted, BLOCK):
            return self.rescore(queued, True)
        cdef float ceiling = self.queries.heads.terms[query].offset + bound_at_rank(passes, wanted)
        best = self.write_survivors(query, first, count, passes, ceiling, self.survivors + queued)
        cdef Shortlist* shortlist = self.lists.lists + query
        shortlist.rescored += best
        self.rescore(self.enqueue(query, queued, queued + best), True)
        self.lists.empty(query)  # they pass again, among the others
        return 0

    cdef inline void fetch_ahead(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t done) noexcept nogil:
        """Fetch one tile's share of the next strip, after so many queries."""
        cdef Py_ssize_t start = first + done // TILE_QUERIES * self.fetched_rows, at
        for at in range(start, min(start + self.fetched_rows, first + count, self.lists.job.X.rows)):
            prefetch_codes(&self.rows.full, self.rows.order[at])
            self.heads.fetch(at)

    cdef inline void screen_heads(
        self, Py_ssize_t first, Py_ssize_t count, const int32_t* positions, Py_ssize_t size
    ) noexcept nogil:
        """Fill `passes` for one tile of queries."""
        cdef const CodeTable* heads = &self.queries.heads
        cdef Packed strip = self.heads.strip(first, count)
        cdef Py_ssize_t query
        cdef TileQueries queries
        cdef int i
        for i in range(TILE_QUERIES):
            query = positions[min(i, size - 1)]
            set_query(&queries, i, heads, query)
            queries.tails[i] = heads.tails[query]
            queries.limits[i] = self.lists.limits[query]
        screen_packed(size, &queries, &strip, self.row_limits(first), self.passes)

    cdef inline Py_ssize_t write_survivors(
        self, Py_ssize_t query, Py_ssize_t first, Py_ssize_t length, const Passes* passes, float limit, int32_t* out
    ) noexcept nogil:
        """Write the positions of the rows whose heads are within the limit, and return how many."""
        cdef float offset = self.queries.heads.terms[query].offset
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
