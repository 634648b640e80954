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
    """It branches on what the filter has, which is predictable, and never on the row."""
    cdef bint admitted = row != f.own
    if f.allowed != NULL:
        admitted &= f.allowed[row] != 0
    if f.groups != NULL:
        admitted &= f.groups[row] != f.group
    return admitted


cdef inline uint32_t admitted_lanes(const Filter* f, const int32_t* rows, uint32_t mask) noexcept nogil:
    """Those lanes of `mask` whose rows are admitted. PANEL rows can be read."""
    cdef uint32_t others = 0
    cdef int v
    if not f.refuses:
        return mask
    if f.allowed != NULL or f.groups != NULL:
        return admitted_one_by_one(f, rows, mask) if mask else 0
    for v from 0 <= v < PANEL by LANES:
        others |= (iabove(iload(rows + v), isplat(f.own)) | iabove(isplat(f.own), iload(rows + v))) << v
    return mask & others


cdef uint32_t admitted_one_by_one(const Filter* f, const int32_t* rows, uint32_t mask) noexcept nogil:
    cdef uint32_t admitted = 0
    cdef int lane
    while mask:
        lane = lowest_bit(mask)
        admitted |= <uint32_t>admits(f, rows[lane]) << lane
        mask &= mask - 1
    return admitted
