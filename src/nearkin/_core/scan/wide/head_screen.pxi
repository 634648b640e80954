# Pairs are bounded by their heads first. The few *survivors* are *rescored*: bounded again by all their codes.

cdef enum:
    RESCORE_QUEUE = 256  # survivors that gather before they are rescored, so that their loads overlap


@cython.final
cdef class HeadScreen(Screen):
    """A `Screen` for rows and queries with heads."""
    cdef PackedHeads heads
    cdef float most_levels
    cdef Py_ssize_t fetched_rows  # whose codes may be on their way at once
    cdef int32_t* last_levels  # that each query that is present uses
    cdef int32_t* level_ends
    cdef int32_t* by_level  # their positions again, fewest levels first
    cdef int32_t* dense  # those of them for which the heads rule too little out
    cdef int32_t* survivors  # the positions of rows that passed a head, in runs of RESCORED_AT_ONCE, ...
    cdef int32_t* askers  # ... the query of each run, ...
    cdef int32_t* products  # ... and the products of their codes

    cdef int prepare(self, Meeting meeting, Shortlists lists, WideTuning tuning, Py_ssize_t strip_bytes) except -1:
        Screen.prepare(self, meeting, lists, tuning, strip_bytes)
        cdef Py_ssize_t queue = RESCORE_QUEUE + self.length + LANES
        self.most_levels = self.heads.levels() + 1 - tuning.level_fall
        self.fetched_rows = tuning.fetched_lines * CACHE_LINE // (self.rows.full.stride * WORD_CODES)
        self.last_levels = self.integers(meeting.most_present)
        self.level_ends = self.integers(self.heads.levels() + 1)
        self.by_level = self.integers(meeting.most_present)
        self.dense = self.integers(meeting.most_present)
        self.survivors = self.integers(queue)
        self.askers = self.integers(queue)
        self.products = self.integers(queue)
        return 0

    cdef int meet_strip(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t n) except -1 nogil:
        """Queries with many survivors take the tile on all codes instead, once they have cost as much as packing."""
        cdef Py_ssize_t start, size, i, query, passed, queued = 0, dense = 0
        cdef Py_ssize_t patience = self.tuning.packing_rows * count
        cdef float per_survivor = self.tuning.survivors_one_in / count
        # With too few tiles to hide the fetching of whole strips, only survivors are fetched.
        cdef bint fetches_strips = self.fetched_rows * n >= TILE_QUERIES * count
        cdef Shortlist* shortlist
        self.sort_by_level(n)
        for start from 0 <= start < n by TILE_QUERIES:
            size = min(TILE_QUERIES, n - start)
            if fetches_strips:
                self.fetch_ahead(first + count, count, start)
            self.screen_heads(first, count, self.by_level + start, size)
            for i in range(size):
                query = self.by_level[start + i]
                shortlist = self.lists.lists + query
                shortlist.screened += count
                passed = self.write_survivors(query, first, count, self.passes + i, self.survivors + queued)
                self.adapt(query, passed * per_survivor)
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

    cdef inline void sort_by_level(self, Py_ssize_t n) noexcept nogil:
        """Fill `by_level`, so that the queries of a tile want about as many levels."""
        cdef Py_ssize_t i
        for i in range(n):
            self.last_levels[i] = <int32_t>self.lists.levels[self.present[i]] - 1
        group(self.last_levels, n, self.heads.levels(), self.level_ends, self.by_level)
        for i in range(n):
            self.by_level[i] = self.present[self.by_level[i]]

    cdef inline void adapt(self, Py_ssize_t query, float crowding) noexcept nogil:
        """A query with near neighbours needs few levels. `crowding` is its survivors over the number that is best."""
        cdef float fall = self.tuning.level_fall, least = 1
        cdef float levels = self.lists.levels[query] + min(crowding * fall - fall, self.tuning.level_rise)
        self.lists.levels[query] = min(max(levels, least), self.most_levels)

    cdef inline void fetch_ahead(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t done) noexcept nogil:
        """Fetch one tile's share of the next strip, after so many queries."""
        cdef Py_ssize_t start = first + done // TILE_QUERIES * self.fetched_rows, at
        for at in range(start, min(start + self.fetched_rows, first + count, self.lists.job.X.rows)):
            prefetch_codes(&self.rows.full, self.rows.order[at])
            self.heads.fetch(at)

    cdef inline void screen_heads(
        self, Py_ssize_t first, Py_ssize_t count, const int32_t* positions, Py_ssize_t size
    ) noexcept nogil:
        """Fill `passes` for one tile of queries, the last of which wants the most levels."""
        cdef const CodeTable* heads = &self.queries.heads
        cdef Py_ssize_t level = <Py_ssize_t>self.lists.levels[positions[size - 1]] - 1, query
        cdef Packed strip = self.heads.strip(first, count, level + 1)
        cdef TileQueries queries
        cdef int i
        for i in range(TILE_QUERIES):
            query = positions[min(i, size - 1)]
            seat(&queries, i, heads, query)
            queries.terms[i].first_sum = heads.first_sums[level * heads.level_stride + query]
            queries.tails[i] = heads.tails[level * heads.level_stride + query]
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
            istore(self.askers + j, isplat(<int32_t>query))
        return end

    cdef int rescore(self, Py_ssize_t count, bint fetches) except -1 nogil:
        """Bound the first `count` survivors by all their codes."""
        cdef Side rows = self.rows, queries = self.queries
        cdef const float* limits = self.lists.limits
        cdef const int32_t* survivors = self.survivors
        cdef const int32_t* askers = self.askers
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


cdef Screen screen_for(Meeting meeting, PackedHeads heads, Shortlists lists, WideTuning tuning):
    cdef Screen screen
    cdef Py_ssize_t strip_bytes
    if heads is not None:
        screen = HeadScreen.__new__(HeadScreen)
        (<HeadScreen>screen).heads = heads
        strip_bytes = tuning.headed_strip_bytes
    else:
        screen = Screen.__new__(Screen)
        strip_bytes = tuning.strip_bytes if meeting.most_present > TILE_QUERIES else tuning.short_strip_bytes
    screen.prepare(meeting, lists, tuning, strip_bytes)
    return screen
