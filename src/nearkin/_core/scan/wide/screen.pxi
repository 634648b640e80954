# Strips of rows are screened for some queries, and rows whose bounds are within a query's limit go on its shortlist.

cdef struct WideTuning:
    # `WideStage` sets each field, and it or `tuning` explains it.
    Py_ssize_t strip_bytes, short_strip_bytes, full_one_in, fetched_lines

cdef struct Side:
    # The rows or the queries of a screen. Heads and shortlists go by *position*, which is by cluster for stored rows.
    CodeTable full
    CodeTable heads  # (queries only) all zeros if there are none
    const int32_t* order  # the vector at each position
    bint by_length  # whether each cluster's rows come longest first, in which case ...
    double least_offset  # ... no reduced distance is below this, less the product of two lengths

cdef struct Join:
    # The pairs to be screened: each of some rows with each of some queries.
    Side rows, queries
    Py_ssize_t most_active  # queries at once
    bint symmetric  # whether the rows are queries too, and list the queries in turn


cdef class Screen:
    """One thread's working memory for bounding pairs by all their codes."""
    cdef Side rows, queries
    cdef bint symmetric
    cdef Shortlists lists
    cdef WideTuning tuning
    cdef Py_ssize_t length  # of a strip
    cdef Packed packed
    cdef Passes* passes  # of one tile's queries
    cdef int32_t* active  # the positions of the queries for which the strip is screened
    cdef Memory memory

    cdef int prepare(self, Join join, Shortlists lists, WideTuning tuning, Py_ssize_t strip_bytes) except -1:
        cdef CodeTable table = join.rows.full
        self.rows = join.rows
        self.queries = join.queries
        self.symmetric = join.symmetric
        self.lists = lists
        self.tuning = tuning
        self.length = min(round_up(strip_bytes // (table.stride * WORD_CODES) + 1, BLOCK), WIDE_STRIP)
        self.memory = Memory()
        self.packed = room_to_pack(table.words, table.stride, self.length, self.memory)
        self.passes = <Passes*>self.memory.take(TILE_QUERIES * sizeof(Passes), False)
        self.active = self.integers(join.most_active)
        return 0

    @cython.final
    cdef int32_t* integers(self, Py_ssize_t count) except NULL:
        return <int32_t*>self.memory.take(count * sizeof(int32_t), False)

    @cython.final
    cdef int run(self, Py_ssize_t start, Py_ssize_t end, Py_ssize_t n) except -1 nogil:
        """Screen the rows at these positions for the first n of `active`, in strips of even length."""
        cdef Py_ssize_t strips = max((end - start + self.length - 1) // self.length, 1), first, count, position
        cdef Py_ssize_t length = round_up((end - start + strips - 1) // strips, BLOCK)
        for first from start <= first < end by length:
            count = min(length, end - first)
            if self.symmetric:
                for position in range(first, first + count):
                    self.lists.fetch(position)
            else:
                n = self.drop_finished(first, n)
            if not n or self.lists.job.stop[0]:
                break
            self.screen_rows(first, count, n)
        return 0

    cdef int screen_rows(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t n) except -1 nogil:
        cdef Shortlist* lists = self.lists.lists
        cdef Py_ssize_t i
        for i in range(n):
            lists[self.active[i]].screened += count
        return self.screen_in_full(first, count, self.active, n)

    @cython.final
    cdef inline Py_ssize_t drop_finished(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        """Keep active the queries that may want a row from `first` to the end of its cluster. Return how many."""
        cdef Py_ssize_t i, query, kept = 0
        cdef double longest = 0, least = NO_BOUND
        if self.rows.by_length:
            longest = self.rows.full.lengths[self.rows.order[first]]
        for i in range(n):
            query = self.active[i]
            if self.rows.by_length:  # see "Inner products" in docs/exactness.md
                least = self.rows.least_offset - longest * self.queries.full.lengths[self.queries.order[query]]
            self.active[kept] = <int32_t>query
            kept += not self.lists.limits[query] < least
        return kept

    @cython.final
    cdef inline const float* row_limits(self, Py_ssize_t position) noexcept nogil:
        return self.lists.limits + position if self.symmetric else NULL

    @cython.final
    cdef int screen_in_full(
        self, Py_ssize_t first, Py_ssize_t count, const int32_t* positions, Py_ssize_t n
    ) except -1 nogil:
        """Screen the strip for the n queries at these positions."""
        cdef TileQueries queries
        cdef Py_ssize_t start, size, query
        cdef int i
        if n:
            pack(&self.rows.full, self.rows.order, first, count, &self.packed)
        for start from 0 <= start < n by TILE_QUERIES:
            size = min(TILE_QUERIES, n - start)
            for i in range(TILE_QUERIES):
                query = positions[start + min(i, size - 1)]
                set_query(&queries, i, &self.queries.full, self.queries.order[query])
                queries.limits[i] = self.lists.limits[query]
                self.lists.fetch(query)
            screen_packed(size, &queries, &self.packed, self.row_limits(first), self.passes)
            for i in range(size):
                if self.passes[i].count:
                    self.list_passes(positions[start + i], first, self.passes + i, queries.terms[i].offset)
        return 0

    @cython.final
    cdef int list_passes(self, Py_ssize_t query, Py_ssize_t first, Passes* passes, float offset) except -1 nogil:
        """Where passes are many the best are listed first, which lowers the limit below most of the rest."""
        cdef Py_ssize_t wanted = self.lists.job.k + 1  # one may be the query's own row
        cdef Py_ssize_t sets = round_up(SETS_PER_KEY * wanted, BLOCK)
        if not self.symmetric and passes.count * BLOCK > sets and not self.lists.is_full(query):
            self.list_up_to(query, first, passes, offset, offset + bound_at_rank(passes, wanted))
        return self.list_up_to(query, first, passes, offset, INFINITY)

    @cython.final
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

    @cython.final
    cdef inline int list_pair(self, Py_ssize_t query, Py_ssize_t position, float bound) except -1 nogil:
        cdef int32_t row = self.rows.order[position], number = self.queries.order[query]
        cdef float margins = self.rows.full.terms[row].margin + self.queries.full.terms[number].margin
        if bound <= self.lists.limits[query]:
            self.lists.add(query, row, bound, margins)
        if self.symmetric and bound <= self.lists.limits[position]:
            self.lists.add(position, number, bound, margins)
        return 0
