# Searching the codes a *strip* of slabs at a time, and verifying the rows that pass.

cdef struct MaskedTuning:
    Py_ssize_t strip  # slabs that stay in the second-level cache
    Py_ssize_t budget  # a query that verifies more rows than this is given up


@cython.final
cdef class MaskedSearch(MaskedCodes):
    def search(self, MaskedTuning tuning, uint8_t[::1] given_up, Batch batch, Py_ssize_t start, Py_ssize_t end):
        """Answer these queries for k >= 1 rows, but for those that it marks in `given_up`."""
        cdef MaskedChunk chunk = MaskedChunk(self, tuning, batch, start, end)
        cdef Py_ssize_t i
        with nogil:
            chunk.search(self)
            for i in range(end - start):
                given_up[start + i] = chunk.gives_up(chunk.answers.queries + i)
                chunk.answers.deliver(&chunk.job, chunk.answers.queries + i)
        return chunk.answers.within(&chunk.job, start, end)


@cython.final
cdef class MaskedChunk:
    """One thread's queries and working memory."""
    cdef Job job
    cdef MaskedLayout layout
    cdef MaskedTuning tuning
    cdef Answers answers
    cdef Memory memory
    cdef int32_t* words  # of each query
    cdef MaskedHits[MASKED_QUERIES] hits
    cdef double* means  # of one query's hits
    cdef float* rounded_means
    cdef int32_t* rows  # to verify
    cdef double* spare
    cdef int32_t* minima  # for cut_at_rank_as

    def __init__(self, MaskedCodes codes, MaskedTuning tuning, Batch batch, Py_ssize_t start, Py_ssize_t end):
        cdef Py_ssize_t padded = codes.compiled.metric.padded, strip_rows = tuning.strip * MASKED_ROWS, i
        self.job = codes.job_for(batch)
        self.layout = codes.layout
        self.tuning = tuning
        self.answers = Answers(end - start)
        self.memory = Memory()
        self.words = <int32_t*>self.memory.take((end - start) * self.layout.words * sizeof(int32_t), False)
        for i in range(MASKED_QUERIES):
            self.hits[i].slabs = <int32_t*>self.memory.take(tuning.strip * sizeof(int32_t), False)
            self.hits[i].sums = <int32_t*>self.memory.take(strip_rows * sizeof(int32_t), False)
            self.hits[i].shared = <int32_t*>self.memory.take(strip_rows * sizeof(int32_t), False)
        self.means = <double*>self.memory.take(strip_rows * sizeof(double), False)
        self.rounded_means = <float*>self.memory.take(strip_rows * sizeof(float), False)
        self.rows = <int32_t*>self.memory.take(strip_rows * sizeof(int32_t), False)
        self.minima = <int32_t*>self.memory.take((strip_rows + KEY_RUN) * sizeof(int32_t), False)
        self.spare = self.memory.doubles(2 * padded)
        cdef double* raw = self.memory.doubles((end - start) * padded)
        cdef double* transformed = self.memory.doubles(padded)  # unused: the metric transforms nothing
        with nogil:
            for i in range(end - start):
                begin(&self.job, self.answers.queries + i, start + i, raw + i * padded, transformed, self.spare)
                code_masked(&self.layout, raw + i * padded, 0, <uint32_t*>self.words + i * self.layout.words, 1)

    cdef inline bint gives_up(self, const Query* q) noexcept nogil:
        return q.point.blank or q.verified > self.tuning.budget

    cdef int search(self, MaskedCodes codes) except -1 nogil:
        cdef Query* waiting[MASKED_QUERIES]
        cdef Query* q
        cdef Py_ssize_t first, i, strip = self.tuning.strip
        cdef int count
        for first from 0 <= first < codes.slabs by strip:
            count = 0
            for i in range(self.answers.size):
                if self.job.stop[0]:
                    return 0
                q = self.answers.queries + i
                # Strips come in order of row, so none can improve on k rows at 0.
                if not self.gives_up(q) and not (q.full and q.limit == 0):
                    waiting[count] = q
                    count += 1
                if count == MASKED_QUERIES or (count and i + 1 == self.answers.size):
                    self.screen_strip(codes, first, min(first + strip, codes.slabs), waiting, count)
                    count = 0
        return 0

    cdef int screen_strip(
        self, MaskedCodes codes, Py_ssize_t first, Py_ssize_t end, Query** queries, int count
    ) except -1 nogil:
        cdef const int32_t* words[MASKED_QUERIES]
        cdef int32_t[MASKED_QUERIES] caps
        cdef Py_ssize_t slab
        cdef int i
        for i in range(MASKED_QUERIES):  # with a cap of 0, a spare place finds nothing
            words[i] = self.words + (queries[min(i, count - 1)] - self.answers.queries) * self.layout.words
            caps[i] = mean_cap(&self.layout, queries[i].threshold) if i < count else 0
            self.hits[i].count = 0
        for slab in range(first, end):
            screen_masked(&self.layout, codes.words + slab * codes.slab_words(), slab, words, caps, self.hits)
        for i in range(count):
            queries[i].screened += min(end * MASKED_ROWS, self.job.X.rows) - first * MASKED_ROWS
            if self.hits[i].count:
                self.verify_hits(queries[i], self.hits + i)
        return 0

    cdef int verify_hits(self, Query* q, const MaskedHits* hits) except -1 nogil:
        """Where they are many, the best go first, which lowers the cap below most of the rest.

        Far rows may look best because their codes wrapped, so that can take several rounds.
        """
        cdef Py_ssize_t wanted = q.k + q.filter.refuses
        cdef double done = -1, cut = self.greatest_mean(q)
        cdef bint many = not q.has_k or hits.count > 2 * q.k
        mean_squares(hits, self.means)
        while cut > done:
            if many:
                cut = min(cut, self.guess_cut(hits.count * MASKED_ROWS, wanted))
            self.verify_between(q, hits, done, cut)
            done = max(done, cut)
            cut = self.greatest_mean(q)
            many = cut > 2 * done
            wanted *= 2
        return 0

    cdef inline double greatest_mean(self, const Query* q) noexcept nogil:
        cdef int32_t cap = mean_cap(&self.layout, q.threshold)
        return INFINITY if cap == KEEP_ALL else cap

    cdef double guess_cut(self, Py_ssize_t count, Py_ssize_t wanted) noexcept nogil:
        """A mean that a few more than `wanted` of these reach."""
        cdef Py_ssize_t i
        for i in range(count):
            self.rounded_means[i] = <float>self.means[i]
        return estimate_of(cut_at_rank_as(SINGLES, MASKED_ROWS, self.rounded_means, count, wanted, self.minima))

    cdef int verify_between(self, Query* q, const MaskedHits* hits, double above, double up_to) except -1 nogil:
        cdef Py_ssize_t count = 0, h, row
        cdef const double* means
        cdef uint64_t mask
        cdef int v
        for h in range(hits.count):
            means = self.means + h * MASKED_ROWS
            row = <Py_ssize_t>hits.slabs[h] * MASKED_ROWS
            mask = 0
            for v from 0 <= v < MASKED_ROWS by WIDTH:
                mask |= <uint64_t>(
                    dat_most(dload(means + v), dsplat(up_to)) & ~dat_most(dload(means + v), dsplat(above))
                ) << v
            mask &= first_bits(self.job.X.rows - row)
            while mask:
                self.rows[count] = <int32_t>(row + lowest_bit(mask))
                count += admits(&q.filter, self.rows[count])
                mask &= mask - 1
        verify(&self.job, q, self.rows, count, self.spare)
        tighten(&self.job, q, 0)
        return 0
