# One query on its way through a search, and the steps that every engine takes with it.

cdef struct Query:
    # Engines read any field, add to the counters, and offer rows to `found`.
    Py_ssize_t number  # its line in the batch
    Py_ssize_t k  # how many rows it wants; INT32_MAX for a radius query
    Py_ssize_t patience  # see Job
    Filter filter
    Collector found
    Budget* budget  # the one that `found` draws on, or NULL
    double limit  # no wanted row is farther, as of the latest `tighten` ...
    bint has_k  # ... whether k rows had been found by then ...
    bint full  # ... and whether a later row at exactly the limit would be refused
    Py_ssize_t screened, rescored, verified  # its Counters

    # For dense rows.
    Point point
    double reach  # no wanted row is farther, once transformed ...
    double threshold  # ... nor has it a larger sum in the metric's bound


cdef inline void open_query(const Job* job, Query* q, Py_ssize_t number) noexcept nogil:
    """Make q the batch's query of this number, with nothing found yet."""
    q.number = number
    q.k = job.k if job.k else INT32_MAX
    q.limit = INFINITY if job.radii == NULL else job.radii[number]
    q.has_k = q.full = False
    q.patience = job.patience
    q.screened = q.rescored = q.verified = 0
    q.filter = filter_for(job, number)
    if q.budget != NULL:
        q.budget.most = job.pair_budget
    reset_with_ties(&q.found, q.k, q.limit, job.heap, job.ties)


cdef inline bint update_limit(Query* q, Py_ssize_t patience) noexcept nogil:
    """Bring `q.limit` and its flags up to date, but for `patience` rows. Return whether any changed."""
    cdef Limit limit = limit_of(&q.found, patience)
    cdef bint full = limit.row < ANY_ROW
    if limit.row == INFINITY or (q.has_k and q.full == full and limit.distance == q.limit):
        return False
    q.limit = limit.distance
    q.has_k = True
    q.full = full
    return True


cdef int absorb(Query* q, Query* twin) except -1 nogil:
    """Take over what the same query has found among other rows."""
    cdef Pairs pairs = finish(&twin.found)
    cdef Py_ssize_t i
    for i in range(pairs.count):
        offer(&q.found, pairs.distances[i], pairs.rows[i])
    q.screened += twin.screened
    q.verified += twin.verified
    return 0


# For dense rows.

cdef inline void update_threshold(const Job* job, Query* q) noexcept nogil:
    q.reach = reach_of(job.metric, &q.point, q.limit)
    q.threshold = threshold_of(&job.metric.bound, q.reach)
    if job.metric.bound.norm == PRODUCT:  # codes allow for rounding row by row, so one huge row widens no other's bound
        q.reach = q.limit + LEAST_LENGTH


cdef inline void begin(
    const Job* job, Query* q, Py_ssize_t number, double* raw, double* transformed, double* spare
) noexcept nogil:
    """Open a dense query. Its point lives in `raw` and `transformed`, a padded row each."""
    prepare_point(job.metric, &job.Q, number, job.extent, &q.point, raw, transformed, spare)
    open_query(job, q, number)
    update_threshold(job, q)


cdef inline bint tighten(const Job* job, Query* q, Py_ssize_t patience) noexcept nogil:
    """`update_limit`, and the reach and threshold with it."""
    if not update_limit(q, patience):
        return False
    update_threshold(job, q)
    return True


cdef int verify(const Job* job, Query* q, const int32_t* rows, Py_ssize_t count, double* spare) except -1 nogil:
    """Offer those of the rows that the query admits, at their exact distances."""
    cdef Py_ssize_t i, coming, ahead = rows_ahead(&job.X)
    for i in range(min(count, ahead)):
        prefetch_row(&job.X, rows[i])
    for i in range(count):
        coming = rows[min(i + ahead, count - 1)]
        if admits(&q.filter, rows[i]):
            offer(&q.found, distance(job.metric, &q.point, &job.X, rows[i], coming, spare), rows[i])
            q.verified += 1
    return 0


cdef int verify_lanes(const Job* job, Query* q, const int32_t* rows, uint32_t mask, double* spare) except -1 nogil:
    """`verify` the rows of a panel that `mask` marks."""
    cdef int32_t[PANEL] chosen
    cdef int count = 0
    while mask:
        chosen[count] = rows[lowest_bit(mask)]
        count += 1
        mask &= mask - 1
    return verify(job, q, chosen, count, spare)


cdef int answer_blank(const Job* job, Query* q, double* spare) except -1 nogil:
    """A blank query is equally far from every row, so only the first few that it admits can matter."""
    cdef double value = distance(job.metric, &q.point, &job.X, 0, 0, spare)
    cdef Py_ssize_t row = 0, wanted = q.k + job.ties.extra if value <= q.limit else 0
    q.verified += 1
    while wanted and row < job.X.rows:
        if admits(&q.filter, row):
            offer(&q.found, value, row)
            wanted -= 1
        row += 1
    return 0
