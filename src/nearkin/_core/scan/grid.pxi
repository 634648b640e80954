# Rounding embedded rows and queries to a cell's 8-bit grid, and the score that a wanted row must beat.
# docs/exactness.md proves the bound.

cdef enum:
    GRID_SAMPLE = 27
    LARGEST_SHIFT = 20

cdef struct Grid:
    double* centre
    double step, inverse
    double top  # rows have codes in -top..top
    double residual  # the farthest that any row is from its codes, in steps
    double radius  # the farthest that any row's codes are from the centre (L2 only)
    double skew  # the most that rounding added to any row's squared length (L2 only)

cdef struct Rounded:
    double residual  # from the clipped values to the codes, with room for rounding
    double excess  # from the values to the clipped values
    double total, squares  # of the codes
    double length  # the sum of the squares of the values

cdef struct Coded:
    # A query on one grid.
    Query* query
    int32_t threshold, shift  # its codes are in units of 2**shift steps
    double base, half, offset  # between scores and distances in steps
    double slack  # how much nearer than their codes it and a row may be
    double excess  # how far, roughly, the distance between codes falls short for every row


cdef inline Rounded round_as(
    int norm, const double* z, const double* centre, double factor, double top, double zero, Py_ssize_t padded,
    uint8_t* codes, const Matrix* X, Py_ssize_t coming,
) noexcept nogil:
    """Write round((z - centre) * factor) + zero. Under L2 the caller sees to it that nothing needs clipping.

    Meanwhile fetches row `coming` of X, unless X is NULL.
    """
    cdef dvec magic = dsplat(6755399441055744.0)  # 1.5 * 2**52: adding it rounds to a whole number
    cdef dvec residual = dsplat(0), excess = residual, total = residual, squares = residual, length = residual
    cdef dvec v, clipped, code
    cdef Py_ssize_t j
    cdef Rounded result
    for j from 0 <= j < padded by WIDTH:
        if X != NULL:
            prefetch_value(X, coming, j)
        v = clipped = dmul(dsub(dload(z + j), dload(centre + j)), dsplat(factor))
        if norm != L2:
            clipped = dmin(dmax(v, dsplat(-top)), dsplat(top))
            excess = combine(norm, excess, dabs(dsub(v, clipped)))
        code = dsub(dadd(clipped, magic), magic)
        v = dsub(clipped, code)
        residual = combine(norm, residual, dmul(v, v) if norm == L2 else dabs(v))
        total = dadd(total, code)
        if norm == L2:
            squares, length = dadd(squares, dmul(code, code)), dadd(length, dmul(clipped, clipped))
        dstore_bytes(codes + j, dadd(code, dsplat(zero)))
    result.residual = dmost(residual) if norm == LINF else dsum(residual)
    result.residual = (sqrt(result.residual) if norm == L2 else result.residual) + 1e-8 * padded
    result.excess = (dmost(excess) if norm == LINF else dsum(excess)) * (1 - 1e-8) if norm != L2 else 0
    result.total, result.squares, result.length = dsum(total), dsum(squares), dsum(length)
    return result


cdef inline Rounded round_row(
    const Metric* m, const Grid* grid, const double* z, uint8_t* codes, const Matrix* X, Py_ssize_t coming
) noexcept nogil:
    if m.bound.norm == L2:
        return round_as(L2, z, grid.centre, grid.inverse, grid.top, 128, m.padded, codes, X, coming)
    if m.bound.norm == L1:
        return round_as(L1, z, grid.centre, grid.inverse, grid.top, 128, m.padded, codes, X, coming)
    return round_as(LINF, z, grid.centre, grid.inverse, grid.top, 128, m.padded, codes, X, coming)


cdef inline Py_ssize_t words_of(const Metric* m) noexcept nogil:
    return (m.embedded + 3) // 4


cdef inline int32_t bias_of(const Metric* m, const Rounded* row) noexcept nogil:
    """The part of a score that depends on the row alone."""
    return -<int32_t>((row.squares if m.bound.norm == L2 else row.total + 512 * words_of(m)) / 2)


cdef inline double largest_code(const Metric* m) noexcept nogil:
    """Very wide rows get fewer levels, so that a score always fits in 32 bits."""
    cdef double top = 127
    while m.bound.norm == L2 and m.padded * top * (128 + 1.5 * top) > 2e9:
        top -= 1
    return top


cdef inline void middle_of_three(double* a, const double* b, const double* c, Py_ssize_t padded) noexcept nogil:
    cdef Py_ssize_t j
    cdef dvec x, y
    for j from 0 <= j < padded by WIDTH:
        x, y = dload(a + j), dload(b + j)
        dstore(a + j, dmax(dmin(x, y), dmin(dmax(x, y), dload(c + j))))


cdef double cover_rows(
    const Metric* m, const Matrix* X, const int32_t* rows, Py_ssize_t count, double* centre, double* work
) noexcept nogil:
    """Centre a box on the rows' range, and return its half-width."""
    cdef Py_ssize_t padded = m.padded, i, j
    cdef double* low = work + 2 * padded
    cdef double* high = low + padded
    for i in range(count):
        prefetch_row(X, rows[min(i + rows_ahead(X), count - 1)])
        embed_row(m, X, rows[i], work, work + padded)
        for j from 0 <= j < padded by WIDTH:
            dstore(low + j, dmin(dload(work + j), dload((low if i else work) + j)))
            dstore(high + j, dmax(dload(work + j), dload((high if i else work) + j)))
    for j in range(padded):
        centre[j] = low[j] + (high[j] - low[j]) / 2
    return max(farthest(low, centre, padded), farthest(high, centre, padded))


cdef double cover_most_rows(
    const Metric* m, const Matrix* X, const int32_t* rows, Py_ssize_t count, double* centre, double* work
) noexcept nogil:
    """Centre a box on a sample's median, and return a half-width that leaves the outliers out."""
    cdef double[4 * FEW] radii, order
    cdef double[6 * FEW] room
    cdef Py_ssize_t padded = m.padded, i, gap = 1, n = min(count, 3 * FEW)
    cdef double* spare = work + GRID_SAMPLE * padded
    cdef uint64_t state = count
    cdef double width
    for i in range(GRID_SAMPLE):
        embed_row(m, X, rows[draw(&state, count)], work + i * padded, spare)
    while gap < GRID_SAMPLE:
        for i from 0 <= i < GRID_SAMPLE by 3 * gap:
            middle_of_three(work + i * padded, work + (i + gap) * padded, work + (i + 2 * gap) * padded, padded)
        gap *= 3
    memcpy(centre, work, padded * sizeof(double))

    for i in range(n):
        embed_row(m, X, rows[i if n == count else draw(&state, count)], work, spare)
        radii[i], order[i] = farthest(work, centre, padded), i
    sort_pairs(radii, order, n, n, room)
    # Rounding errors add up over the columns, so wide rows need a fine grid more than few strays.
    width = 1.15 * radii[n - 1] if padded < 128 else 1.06 * radii[9 * n // 10]
    if width <= 1.8 * radii[2 * n // 3]:
        return width
    # Heavy tails. The innermost of wide rows are then everyone's neighbours, and get the finest grid.
    width = radii[2 * n // 3] * (1.8 if padded <= 16 else 1.5 if padded < 64 else 1.25)
    return width if padded < 64 else min(width, 2 * radii[n // 7])


cdef void choose_grid(
    const Metric* m, const Matrix* X, const int32_t* rows, Py_ssize_t count, bint cover, Grid* grid, double* work
) noexcept nogil:
    """With `cover`, every row is on the grid. `work` has room for GRID_SAMPLE + 1 padded rows."""
    cdef double width
    if cover:
        width = cover_rows(m, X, rows, count, grid.centre, work)
    else:
        width = cover_most_rows(m, X, rows, count, grid.centre, work)
    grid.top, grid.residual, grid.radius, grid.skew = largest_code(m), 0, 0, 0
    grid.inverse = grid.top / max(width, 1e-270) * (1 - 1e-12)
    grid.step = 1 / grid.inverse


cdef inline void set_threshold(const Metric* m, const Grid* grid, Coded* c) noexcept nogil:
    cdef double reach = c.query.reach * grid.inverse + c.slack, threshold
    if m.bound.norm == L2:
        threshold = (c.base - reach * reach) * c.half + c.offset
    elif m.bound.norm == L1:
        threshold = (c.base - reach) / 2
    else:
        threshold = -reach
    c.threshold = <int32_t>min(max(floor(threshold) - (1 if m.bound.norm == LINF else 3), INT32_MIN), INT32_MAX)


cdef inline double steps_at(const Metric* m, const Coded* c, int32_t score) noexcept nogil:
    """The inverse of set_threshold: a row with this score has codes at least so many steps from the query's."""
    if m.bound.norm == L2:
        return sqrt(max(c.base - (score + 3.0 - c.offset) * (2 << c.shift), 0))
    return c.base - 2 * (score + 3.0) if m.bound.norm == L1 else -score


cdef enum:
    OUT_OF_REACH  # no row of the cell can be wanted
    OFF_GRID  # the codes cannot describe the query
    ON_GRID


cdef inline int code_query(const Metric* m, const Grid* grid, Query* q, Coded* c, uint8_t* codes) noexcept nogil:
    cdef double projection_error = q.projection_error * grid.inverse if m.embeds else 0
    cdef double reach = q.reach * grid.inverse + projection_error
    cdef double largest = farthest(q.embedded, grid.centre, m.padded) * grid.inverse
    cdef double top = min(grid.top, QUERY_TOP), unit = 1, part = 1, length, loss
    cdef Rounded rounded
    if largest * (1 - 1e-8) > reach + 128:
        return OUT_OF_REACH
    if largest > top * (1 << LARGEST_SHIFT):
        return OFF_GRID
    c.query, c.shift, c.slack = q, 0, grid.residual + projection_error
    if m.bound.norm != L2:
        rounded = round_row(m, grid, q.embedded, codes, NULL, 0)
        if rounded.excess > reach:
            return OUT_OF_REACH
        c.base = rounded.total + (512 - 8 * (128 - ROW_OFFSET)) * words_of(m)
        c.excess = rounded.excess if m.bound.norm == L1 else 0
        c.slack += rounded.residual - c.excess
        set_threshold(m, grid, c)
        return ON_GRID

    while largest > top * unit:
        c.shift, unit, part = c.shift + 1, unit * 2, part / 2
    rounded = round_as(L2, q.embedded, grid.centre, grid.inverse * part, top, 0, m.padded, codes, NULL, 0)
    c.base, c.half, c.offset = rounded.squares * unit * unit, part / 2, rounded.total * ROW_OFFSET
    c.excess, c.slack = 0, c.slack + rounded.residual * unit
    length = sqrt(rounded.length) * unit
    if length * (1 - 1e-8) > reach + grid.radius + grid.residual:
        return OUT_OF_REACH

    # The triangle inequality loses twice the slack times the distance. Where that is more than rounding
    # can change the product of the query and a row, bound the product instead.
    loss = grid.skew + 2 * (rounded.residual * unit * grid.radius + grid.residual * length)
    reach = min(reach, length + 0.4 * grid.radius)
    if loss < 2 * c.slack * reach:
        c.base = length * length * (1 - 1e-15 * m.padded) - loss
        c.excess, c.slack = min(loss / (2 * reach), c.slack), projection_error + 1e-8 * m.padded * unit
    set_threshold(m, grid, c)
    return ON_GRID
