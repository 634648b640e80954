# Which rows a query may be given.

cdef enum:
    MANY_FLAGGED = 1024  # enough to show that a mask is dense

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


def flagged(const uint8_t[::1] mask, Py_ssize_t most):
    """The places that are not 0, or None if they are dense, or over `most`. NumPy would read the mask twice."""
    cdef Py_ssize_t size = mask.shape[0], count = 0, start, i
    cdef Memory memory = Memory()
    cdef int64_t* places = <int64_t*>memory.take((most + 4 * LANES) * sizeof(int64_t), False)
    cdef uint32_t words
    cdef ivec line
    for start from 0 <= start <= size - 4 * LANES by 4 * LANES:
        line = iload(<const int32_t*>&mask[start])
        words = iabove(line, isplat(0)) | iabove(isplat(0), line)
        while words:
            for i in range(start + 4 * lowest_bit(words), start + 4 * lowest_bit(words) + 4):
                places[count] = i
                count += mask[i] != 0
            words &= words - 1
        if count > most or count > MANY_FLAGGED + start // 4:
            return None
    for i in range(size - size % (4 * LANES), size):
        places[count] = i
        count += mask[i] != 0
    if count > most:
        return None
    found = np.empty(count, np.int64)
    memcpy(data_of(found), places, count * sizeof(int64_t))
    return found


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
