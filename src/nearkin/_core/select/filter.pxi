# Which rows a query may be given.

cdef struct Filter:
    # One query's view of the mask, its own row and the groups.
    const uint8_t* allowed  # NULL: every row
    const int64_t* groups  # each row's group, or NULL
    int64_t group  # the query's
    int32_t own  # the row that is the query itself, or -1
    bint refuses  # whether any row may be refused


cdef inline Filter filter_for(const Job* job, Py_ssize_t number) noexcept nogil:
    """That of the batch's query of this number."""
    cdef Filter f
    f.allowed = job.allowed
    f.groups = job.row_groups
    f.group = 0 if job.row_groups == NULL else job.query_groups[number]
    f.own = -1 if job.own == NULL else <int32_t>job.own[number]
    f.refuses = job.allowed != NULL or job.row_groups != NULL or job.own != NULL
    return f


cdef inline bint admits(const Filter* f, Py_ssize_t row) noexcept nogil:
    return row != f.own and (f.allowed == NULL or f.allowed[row]) and (f.groups == NULL or f.groups[row] != f.group)


cdef inline uint32_t admitted_lanes(const Filter* f, const int32_t* rows, uint32_t mask) noexcept nogil:
    """Those lanes of `mask` whose rows are admitted. PANEL rows can be read."""
    cdef uint32_t waiting = mask, others = 0
    cdef int lane, v
    if not f.refuses:
        return mask
    if f.allowed == NULL and f.groups == NULL:
        for v from 0 <= v < PANEL by LANES:
            others |= (iabove(iload(rows + v), isplat(f.own)) | iabove(isplat(f.own), iload(rows + v))) << v
        return mask & others
    while waiting:
        lane = lowest_bit(waiting)
        mask ^= <uint32_t>(not admits(f, rows[lane])) << lane
        waiting &= waiting - 1
    return mask
