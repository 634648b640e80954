# Searching inverted files: score a strip of rows, and verify those below the query's threshold.

cdef extern from *:
    # "Rows that share no column" in docs/exactness.md: a row's total this close to a whole number.
    const double NEARLY_WHOLE "1e-9"


cdef inline bint is_nearly_whole(double total) noexcept nogil:
    return 0.5 < total < 1 / UNIT_ROUNDOFF and fabs(total - <double><int64_t>(total + 0.5)) < NEARLY_WHOLE


cdef inline uint32_t lanes_below(const double* scores, double threshold) noexcept nogil:
    """Of PANEL scores. NaN, from a sum that overflowed, counts as below."""
    cdef uint32_t others = 0
    cdef int v
    if threshold == INFINITY:
        return ~others
    for v from 0 <= v < PANEL by WIDTH:
        others |= dat_most(dsplat(threshold), dload(scores + v)) << v
    return ~others


@cython.final
cdef class SparseChunk:
    """One thread's search for queries `start` to `end` of a batch, with its working memory."""
    cdef Batch batch
    cdef Answers answers
    cdef Memory memory
    cdef SparseQuery* queries
    cdef double* scores
    cdef int32_t* places  # these two hold the difference, or the product, of a query and a row ...
    cdef double* values
    cdef double* terms  # ... and this its terms
    cdef Collector best_scores
    cdef Py_ssize_t rows_per_seed

    def __init__(self, Batch batch, Lines Q, Py_ssize_t start, Py_ssize_t end, list files, Py_ssize_t rows_per_seed):
        """A first limit is seeded where a strip has more than `rows_per_seed` rows for each that is wanted."""
        cdef SparseMetric metric = (<InvertedFile?>files[0]).metric
        cdef Py_ssize_t room = Q.longest + max([(<InvertedFile?>file).rows.longest for file in files]), i
        cdef Py_ssize_t stored = Q.starts[end] - Q.starts[start]
        self.batch = batch
        self.rows_per_seed = rows_per_seed
        self.answers = Answers(end - start)
        self.memory = Memory()
        self.queries = <SparseQuery*>self.memory.take((end - start) * sizeof(SparseQuery))
        self.scores = self.memory.doubles(SCORED_ROWS)
        self.places = <int32_t*>self.memory.take(room * sizeof(int32_t))
        self.values = self.memory.doubles(room)
        self.terms = self.memory.doubles(room)
        cdef int32_t* lists = <int32_t*>self.memory.take(stored * sizeof(int32_t))
        cdef int32_t* cursors = <int32_t*>self.memory.take(stored * sizeof(int32_t))
        cdef SparseQuery* q
        with nogil:
            for i in range(end - start):
                q = self.queries + i
                q.query = self.answers.queries + i
                open_query(&batch.job, q.query, start + i)
                q.line = Q.line(start + i)
                q.total = metric.total(q.line, self.terms)
                q.lists = lists + (Q.starts[start + i] - Q.starts[start])
                q.cursors = cursors + (Q.starts[start + i] - Q.starts[start])

    def __dealloc__(self):
        release(&self.best_scores)

    cdef int search(self, InvertedFile file) except -1 nogil:
        cdef Py_ssize_t first, i, j
        cdef SparseQuery* q
        for i in range(self.answers.size):
            q = self.queries + i
            for j in range(q.line.count):
                q.lists[j] = file.list_of(q.line.places[j])
                q.cursors[j] = 0
        for first from 0 <= first < file.rows.count by SCORED_ROWS:
            for i in range(self.answers.size):
                if self.batch.job.stop[0]:
                    return 0
                self.visit(file, self.queries + i, first)
        return 0

    cdef int visit(self, InvertedFile file, SparseQuery* q, Py_ssize_t first) except -1 nogil:
        cdef Query* query = q.query
        cdef Py_ssize_t count = min(SCORED_ROWS, file.rows.count - first), panel, i
        cdef double threshold, distance
        cdef uint32_t mask
        file.score(q, first, count, self.scores)
        query.screened += count
        if query.limit == INFINITY and query.k < count // self.rows_per_seed:
            self.seed(file, q, first, count)
        threshold = file.threshold(q)
        for panel from 0 <= panel < count by PANEL:
            mask = lanes_below(self.scores + panel, threshold) & <uint32_t>first_bits(count - panel)
            if not mask:
                continue
            while mask:
                i = panel + lowest_bit(mask)
                mask &= mask - 1
                if admits(&query.filter, file.first_row + first + i):
                    distance = self.measure(file, q, first + i, self.scores[i])
                    if distance < query.limit or (distance == query.limit and not query.full):
                        offer(&query.found, distance, file.first_row + first + i)
            if update_limit(query, query.patience):
                threshold = file.threshold(q)
        return 0

    cdef int seed(self, InvertedFile file, SparseQuery* q, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        """Take a first limit from the k rows that score best, which spares measuring most of the others."""
        cdef double cut = INFINITY, farthest = -INFINITY
        cdef Py_ssize_t i, k = q.query.k
        reset(&self.best_scores, k, INFINITY, self.batch.job.heap)
        for i in range(count):
            if self.scores[i] < cut and admits(&q.query.filter, file.first_row + first + i):
                offer(&self.best_scores, self.scores[i], i)
                cut = limit_of(&self.best_scores, k).distance
        cdef Pairs best = finish(&self.best_scores)
        if best.count == k:
            for i in range(k):
                farthest = max(farthest, self.measure(file, q, first + <Py_ssize_t>best.rows[i], best.distances[i]))
            q.query.limit = tied_up_to(&self.batch.job.ties, farthest)
        return 0

    cdef double measure(self, InvertedFile file, SparseQuery* q, Py_ssize_t row, double score) noexcept nogil:
        """The exact distance to a row with this score."""
        cdef int formula = file.metric.formula
        cdef Line line
        q.query.verified += 1
        if formula == SPARSE_BOOLEAN:
            return score
        if formula == SPARSE_PRODUCT:
            line = multiply_lines(q.line, file.rows.line(row), self.places, self.values)
            return -sparse_sum(line.places, line.values, line.count, file.metric.columns)
        if formula == SPARSE_COSINE and fabs(score) < NEARLY_RIGHT_ANGLE:
            return 1 + score
        # Rows of counts, or of length 1, tie by the thousand where they share nothing with the query.
        if formula == SPARSE_SUM and score == file.unshared_score(row):
            if is_nearly_whole(file.totals[row]) and q.total < GREATEST_SUM:
                return file.metric.distance_at(file.totals[row] + q.total)
        line = subtract_lines(q.line, file.rows.line(row), self.places, self.values)
        if formula == SPARSE_COSINE:
            return min(file.metric.total(line, self.terms) / 2, 2)
        return file.metric.length(line, self.terms)


def search_sparse(list files, Py_ssize_t rows_per_seed, Batch batch, Lines Q, Py_ssize_t start, Py_ssize_t end):
    """Answer these queries from inverted files of consecutive rows, in order."""
    cdef SparseChunk chunk = SparseChunk(batch, Q, start, end, files, rows_per_seed)
    cdef InvertedFile file
    cdef Py_ssize_t i
    for file in files:
        with nogil:
            chunk.search(file)
    with nogil:
        for i in range(end - start):
            chunk.answers.deliver(&batch.job, chunk.answers.queries + i)
    return chunk.answers.within(&batch.job, start, end)
