# A cell's grid: the centre and the step with which its rows are quantised.

cdef enum:
    MEDIAN_SAMPLE = 27  # rows whose median of medians is a grid's centre; a power of 3
    WIDTH_SAMPLE = 3 * FEW  # rows that a grid's width is chosen from

cdef struct GridTuning:
    # `tuning.GRID` explains each field.
    double slack, bulk_quantile, bulk_factor

cdef struct Grid:
    # Lengths after `largest_code` are in steps, and are the largest over the cell's rows.
    double* centre
    double centre_size  # the sum of its magnitudes (PRODUCT only)
    double step
    double steps_per_unit
    double largest_code
    double residual  # from a row to its codes
    double radius  # from the centre to a row's codes (L2 and PRODUCT only)
    double square_gain  # what rounding added to a row's squared length (L2 only)

cdef struct GridBuffers:
    # Working memory for choosing and filling grids: a padded row each, but for `sample`.
    double* row
    double* spare
    double* low
    double* high
    double* sample  # MEDIAN_SAMPLE padded rows
    int32_t* codes


cdef GridBuffers grid_buffers(const Metric* m, Memory memory) except *:
    return GridBuffers(
        row=memory.doubles(m.padded),
        spare=memory.doubles(m.padded),
        low=memory.doubles(m.padded),
        high=memory.doubles(m.padded),
        sample=memory.doubles(MEDIAN_SAMPLE * m.padded),
        codes=<int32_t*>memory.take(m.padded),
    )


cdef inline int tile_norm(const Metric* m) noexcept nogil:
    """That in which codes are compared and their residuals measured."""
    return L2 if m.embedded_norm == PRODUCT else m.embedded_norm


cdef inline Quantised quantise_on_grid(
    const Metric* m, const Grid* grid, const double* embedded, int32_t* codes, const Matrix* X, Py_ssize_t coming
) noexcept nogil:
    """Write unsigned codes. Meanwhile fetches row `coming` of X, unless X is NULL."""
    cdef double scale = grid.steps_per_unit, largest = grid.largest_code
    cdef uint8_t* out = <uint8_t*>codes
    if tile_norm(m) == L2:
        return quantise(L2, embedded, grid.centre, scale, largest, BYTE_ZERO, m.padded, out, X, coming)
    if m.embedded_norm == L1:
        return quantise(L1, embedded, grid.centre, scale, largest, BYTE_ZERO, m.padded, out, X, coming)
    return quantise(LINF, embedded, grid.centre, scale, largest, BYTE_ZERO, m.padded, out, X, coming)


cdef inline double largest_code_for(const Metric* m) noexcept nogil:
    """Very wide rows get fewer levels, so that a score always fits in 32 bits."""
    cdef double code = LARGEST_CODE
    while tile_norm(m) == L2 and m.padded * code * (BYTE_ZERO + code + code / 2) > GREATEST_SCORE:
        code -= 1
    return code


cdef double cover_all_rows(
    const Metric* m, const Matrix* X, const int32_t* rows, Py_ssize_t count, double* centre, GridBuffers* buffers
) noexcept nogil:
    """Centre a box on the rows' range, and return its half-width."""
    cdef Py_ssize_t i, j
    cdef double* row = buffers.row
    cdef double* low = buffers.low
    cdef double* high = buffers.high
    for i in range(count):
        prefetch_row(X, rows[min(i + rows_ahead(X), count - 1)])
        embed_row(m, X, rows[i], row, buffers.spare)
        for j from 0 <= j < m.padded by WIDTH:
            dstore(low + j, dmin(dload(row + j), dload((low if i else row) + j)))
            dstore(high + j, dmax(dload(row + j), dload((high if i else row) + j)))
    for j in range(m.padded):
        centre[j] = low[j] + (high[j] - low[j]) / 2
    return max(farthest(low, centre, m.padded), farthest(high, centre, m.padded))


cdef void median_of_medians(double* sample, Py_ssize_t padded) noexcept nogil:
    """Leave in the first of MEDIAN_SAMPLE rows, for each column, the median of medians of three."""
    cdef Py_ssize_t apart = padded, first, j
    cdef dvec a, b, c
    while apart < MEDIAN_SAMPLE * padded:
        for first from 0 <= first < MEDIAN_SAMPLE * padded by 3 * apart:
            for j from first <= j < first + padded by WIDTH:
                a = dload(sample + j)
                b = dload(sample + j + apart)
                c = dload(sample + j + 2 * apart)
                dstore(sample + j, dmax(dmin(a, b), dmin(dmax(a, b), c)))
        apart *= 3


cdef double cover_most_rows(
    const Metric* m, const Matrix* X, const int32_t* rows, Py_ssize_t count, double* centre,
    const GridTuning* tuning, GridBuffers* buffers,
) noexcept nogil:
    """Centre a box on a sample's median, and return a half-width that leaves the outliers out."""
    cdef double[WIDTH_SAMPLE + FEW] widths, order
    cdef double[2 * WIDTH_SAMPLE] sort_spare
    cdef Py_ssize_t n = min(count, WIDTH_SAMPLE), i
    cdef uint64_t state = count
    for i in range(MEDIAN_SAMPLE):
        embed_row(m, X, rows[draw(&state, count)], buffers.sample + i * m.padded, buffers.spare)
    median_of_medians(buffers.sample, m.padded)
    memcpy(centre, buffers.sample, m.padded * sizeof(double))

    for i in range(n):
        embed_row(m, X, rows[i if n == count else draw(&state, count)], buffers.row, buffers.spare)
        widths[i] = farthest(buffers.row, centre, m.padded)
        order[i] = i
    sort_pairs(widths, order, n, n, sort_spare)
    return min(tuning.slack * widths[n - 1], tuning.bulk_factor * widths[min(<int>(tuning.bulk_quantile * n), n - 1)])


cdef void choose_grid(
    const Metric* m, const Matrix* X, const int32_t* rows, Py_ssize_t count, const GridTuning* tuning, Grid* grid,
    GridBuffers* buffers,
) noexcept nogil:
    """Without `tuning`, every row is on the grid."""
    cdef double width
    cdef Py_ssize_t j
    if tuning == NULL:
        width = cover_all_rows(m, X, rows, count, grid.centre, buffers)
    else:
        width = cover_most_rows(m, X, rows, count, grid.centre, tuning, buffers)
    grid.largest_code = largest_code_for(m)
    grid.steps_per_unit = grid.largest_code / max(width, LEAST_WIDTH) * (1 - GRID_MARGIN)
    grid.step = 1 / grid.steps_per_unit
    grid.residual = grid.radius = grid.square_gain = grid.centre_size = 0
    for j in range(m.padded if m.embedded_norm == PRODUCT else 0):
        grid.centre_size += fabs(grid.centre[j])
