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


cdef inline uint32_t lanes_other_than(const int32_t* words, int32_t value) noexcept nogil:
    """Of PANEL words."""
    cdef uint32_t others = 0
    cdef int v
    for v from 0 <= v < PANEL by LANES:
        others |= (iabove(iload(words + v), isplat(value)) | iabove(isplat(value), iload(words + v))) << v
    return others


cdef inline uint32_t admitted_lanes(const Filter* f, const int32_t* rows, uint32_t mask) noexcept nogil:
    """Those lanes of `mask` whose rows are admitted. PANEL rows can be read."""
    if not f.refuses:
        return mask
    if f.allowed != NULL or f.groups != NULL:
        return admitted_one_by_one(f, rows, mask) if mask else 0
    return mask & lanes_other_than(rows, f.own)


cdef inline uint32_t admitted_lanes_given(
    const Filter* f, const int32_t* rows, const int32_t* groups, uint32_t mask
) noexcept nogil:
    """The same, and faster, for an engine that holds these rows' groups side by side. All groups fit in 32 bits."""
    cdef Filter rest = f[0]
    rest.groups = NULL
    return admitted_lanes(&rest, rows, mask & lanes_other_than(groups, <int32_t>f.group))


cdef uint32_t admitted_one_by_one(const Filter* f, const int32_t* rows, uint32_t mask) noexcept nogil:
    cdef uint32_t admitted = 0
    cdef int lane
    while mask:
        lane = lowest_bit(mask)
        admitted |= <uint32_t>admits(f, rows[lane]) << lane
        mask &= mask - 1
    return admitted
