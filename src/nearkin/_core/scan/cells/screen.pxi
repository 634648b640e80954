# Scanning one cell for some queries, with the 8-bit screen or else the floating-point one.

cdef int screen_floats(
    Workspace* space, const int32_t* rows, Py_ssize_t count, CellQuery** queries, Py_ssize_t n
) except -1 nogil:
    """The floating-point screen, for rows without a grid and for queries that are off it."""
    cdef const Job* job = space.job
    cdef const Metric* m = job.metric
    cdef double[PANEL] sums
    cdef Py_ssize_t start, size, i
    cdef uint32_t mask
    cdef Query* q
    # Laying a panel out costs as much as a plain distance to each of its rows.
    cdef bint screens = count >= OCTET and (n >= space.tuning.panel_queries or m.bound.norm == LP)
    for start from 0 <= start < (count if n else 0) by PANEL:
        if job.stop[0]:
            break
        size = min(count - start, PANEL)
        if screens:
            lay_out_panel(space, rows + start, size, count - start)
        for i in range(n):
            q = queries[i].state
            mask = <uint32_t>first_bits(size)
            if screens:
                panel_sums(&m.bound, q.point.transformed, <const double*>space.panel, PANEL, sums)
                mask &= lanes_at_most(sums, PANEL, q.threshold)
                q.screened += size
            if mask:
                verify_lanes(job, q, rows + start, mask, space.spare)
                tighten(job, q, q.patience)
    return 0


cdef inline void lay_out_panel(Workspace* space, const int32_t* rows, Py_ssize_t size, Py_ssize_t left) noexcept nogil:
    """Store the first `size` rows by column, transformed. `left` rows can be read."""
    cdef const Job* job = space.job
    cdef Py_ssize_t i, j
    for i in range(size):
        prefetch_row(&job.X, rows[min(i + rows_ahead(&job.X), left - 1)])
        transform(job.metric, &job.X, rows[i], space.row, space.spare)
        for j in range(job.metric.transformed):
            space.panel[j * PANEL + i] = space.row[j]


cdef int screen_strip(Workspace* space, Strip strip, Py_ssize_t n) except -1 nogil:
    """Screen the strip for the n queries on its grid, a tile at a time."""
    cdef const Metric* m = space.job.metric
    cdef Py_ssize_t stride = m.padded // WORD_CODES, first, size, i
    cdef GridQuery* placed = space.on_grid
    for first from 0 <= first < n by TILE_QUERIES:
        if space.job.stop[0]:
            break
        size = min(TILE_QUERIES, n - first)
        score_strip(tile_norm(m), size, strip, placed + first, space.codes + first * stride, stride, space.hits)
        for i in range(size):
            placed[first + i].query.state.screened += strip.count
            if space.hits[i].count:
                take_hits(space, &strip, placed + first + i, space.hits + i)
    return 0


cdef int scan_cell(Workspace* space, const Cell* cell, Py_ssize_t n) except -1 nogil:
    """Scan the cell for the first n of `space.active`."""
    cdef const Metric* m = space.job.metric
    cdef Py_ssize_t words = words_for(m.embedded), on = 0, off = 0, i, start
    cdef Py_ssize_t length = space.tuning.strip_bytes // (WORD_CODES * words * BLOCK) * BLOCK
    cdef CellQuery* query
    cdef Placing placing
    cdef Strip strip
    for i in range(n):
        query = space.active[i]
        placing = OFF_GRID
        if cell.codes != NULL and query.embedded != NULL:
            placing = place_on_grid(
                m, &cell.grid, query, space.on_grid + on, space.codes + on * (m.padded // WORD_CODES)
            )
        space.off_grid[off] = query
        on += placing == ON_GRID
        off += placing == OFF_GRID
    screen_floats(space, cell.rows, cell.count, space.off_grid, off)

    length = max(BLOCK, min(STRIP, length))
    for start from 0 <= start < (cell.count if on else 0) by length:
        strip = Strip(
            rows=cell.rows + start,
            count=min(length, cell.count - start),
            codes=cell.codes + start * words,
            bias=cell.bias + start,
            words=words,
        )
        screen_strip(space, strip, on)
    return 0
