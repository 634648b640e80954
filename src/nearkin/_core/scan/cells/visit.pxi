# One cell meets its queries, with the 8-bit screen or else the floating-point one.

cdef int screen_floats(
    Tour* tour, const int32_t* rows, Py_ssize_t count, Visitor** visitors, Py_ssize_t n
) except -1 nogil:
    """The floating-point screen, for rows without a grid and for those that their grid cannot tell apart."""
    cdef const Job* job = tour.job
    cdef const Metric* m = job.metric
    cdef double[PANEL] sums
    cdef Py_ssize_t start, size, i
    cdef uint32_t mask
    cdef Query* q
    # Laying a panel out costs as much as a plain distance to each of its rows.
    cdef bint screens = count >= tour.tuning.panel_rows and (n >= tour.tuning.panel_queries or m.bound.norm == LP)
    for start from 0 <= start < (count if n else 0) by PANEL:
        if job.stop[0]:
            break
        size = min(count - start, PANEL)
        if screens:
            lay_out_panel(tour, rows + start, size, count - start)
        for i in range(n):
            q = visitors[i].query
            mask = <uint32_t>first_bits(size)
            if screens:
                panel_sums(&m.bound, q.point.transformed, <const double*>tour.panel, PANEL, sums)
                mask &= lanes_at_most(sums, PANEL, q.threshold)
                q.screened += size
            if mask:
                verify_lanes(job, q, rows + start, mask, tour.spare)
                tighten(job, q, q.k >> tour.tuning.lazy_shift)
    return 0


cdef inline void lay_out_panel(Tour* tour, const int32_t* rows, Py_ssize_t size, Py_ssize_t left) noexcept nogil:
    """Store the first `size` rows by column, transformed. `left` rows can be read."""
    cdef const Job* job = tour.job
    cdef Py_ssize_t i, j
    for i in range(size):
        prefetch_row(&job.X, rows[min(i + rows_ahead(&job.X), left - 1)])
        transform(job.metric, &job.X, rows[i], tour.row, tour.spare)
        for j in range(job.metric.transformed):
            tour.panel[j * PANEL + i] = tour.row[j]


cdef inline bint is_poor_grid(const Tour* tour, Py_ssize_t queries, Py_ssize_t rows, Py_ssize_t taken) noexcept nogil:
    """Whether so many of a strip's rows survived for its first queries that the floating-point screen is quicker."""
    cdef Py_ssize_t usual = rows // tour.tuning.poor_one_in + 2 * tour.job.k + tour.tuning.crowd_extra
    return tour.job.k and queries >= tour.tuning.trial_tiles * TILE_QUERIES and taken > queries * usual


cdef int screen_strip(Tour* tour, const Grid* grid, Strip strip, Py_ssize_t n) except -1 nogil:
    """The strip meets the n queries on its grid, a tile at a time."""
    cdef const Metric* m = tour.job.metric
    cdef Py_ssize_t stride = m.padded // WORD_CODES, taken = 0, first, size, i
    cdef GridQuery* placed = tour.on_grid
    for first from 0 <= first < n by TILE_QUERIES:
        if tour.job.stop[0]:
            break
        if is_poor_grid(tour, first, strip.count, taken):
            for i in range(first, n):
                tour.off_grid[i - first] = placed[i].visitor
            screen_floats(tour, strip.rows, strip.count, tour.off_grid, n - first)
            for i in range(first, n):
                set_threshold(m, grid, placed + i)
            break
        size = min(TILE_QUERIES, n - first)
        score_strip(m.embedded_norm, size, strip, placed + first, tour.codes + first * stride, stride, tour.hits)
        for i in range(size):
            placed[first + i].visitor.query.screened += strip.count
            if tour.hits[i].count:
                taken += take_hits(tour, grid, &strip, placed + first + i, tour.hits + i)
    return 0


cdef int visit(Tour* tour, const Cell* cell, Py_ssize_t n) except -1 nogil:
    """The cell meets the first n of `tour.present`."""
    cdef const Metric* m = tour.job.metric
    cdef Py_ssize_t words = words_for(m.embedded), on = 0, off = 0, i, start
    cdef Py_ssize_t length = tour.tuning.strip_bytes // (WORD_CODES * words * BLOCK) * BLOCK
    cdef Visitor* visitor
    cdef Placing placing
    cdef Strip strip
    for i in range(n):
        visitor = tour.present[i]
        placing = OFF_GRID
        if cell.codes != NULL and visitor.embedded != NULL:
            placing = place_on_grid(
                m, &cell.grid, visitor, tour.tuning.typical_radius, tour.on_grid + on,
                tour.codes + on * (m.padded // WORD_CODES),
            )
        tour.off_grid[off] = visitor
        on += placing == ON_GRID
        off += placing == OFF_GRID
    screen_floats(tour, cell.rows, cell.count, tour.off_grid, off)

    length = max(BLOCK, min(STRIP, length))
    for start from 0 <= start < (cell.count if on else 0) by length:
        strip = Strip(
            rows=cell.rows + start,
            count=min(length, cell.count - start),
            codes=cell.codes + start * words,
            bias=cell.bias + start,
            words=words,
        )
        screen_strip(tour, &cell.grid, strip, on)
    return 0
