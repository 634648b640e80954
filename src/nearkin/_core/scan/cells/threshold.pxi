# A query on a cell's grid, and the score that a wanted row must beat. A higher score is nearer.
# "The 8-bit screen" in docs/exactness.md proves the bounds, and its glossary gives each field's symbol.

cdef struct Unverified:
    # A row that the codes could not rule out, with lengths comparable to a query's reach.
    double bound  # it is no nearer
    double estimate
    int32_t row

cdef struct CellQuery:
    # A query on its way through the cells.
    Query* state
    const double* embedded  # NULL if codes cannot describe it
    double embedding_error
    Unverified* candidates  # rows that wait to be verified
    Py_ssize_t candidate_count, candidate_room
    Py_ssize_t promising  # candidates that were estimated to be within reach

cdef struct GridQuery:
    # A query on one grid. Lengths are in steps.
    CellQuery* query
    double step, steps_per_unit  # the grid's; under PRODUCT, a step is the grid's times the query's own
    int32_t threshold
    int32_t shift  # its codes are in units of 2**shift steps
    double base  # the part of the distance, or under L2 of its square, that depends on the query alone
    double score_per_square  # 1 / 2**(shift + 1)
    double score_offset  # what unsigned row bytes add to every score
    double allowance  # how much nearer than their codes it and a row may be
    double shortfall  # how far, roughly, the distance between codes falls short for every row

cdef enum Placing:
    OUT_OF_REACH  # no row of the cell can be wanted
    OFF_GRID  # the codes cannot describe the query
    ON_GRID


cdef inline int32_t bias_of(const Metric* m, const Quantised* row) noexcept nogil:
    """The part of a score that depends on the row alone."""
    if m.embedded_norm == L2:
        return <int32_t>(-row.code_squares / 2)
    if m.embedded_norm == PRODUCT:
        return 0
    return <int32_t>(-(row.code_sum + BYTE_ZERO * WORD_CODES * words_for(m.embedded)) / 2)


cdef inline void set_threshold(const Metric* m, GridQuery* g) noexcept nogil:
    cdef double reach = g.query.state.reach * g.steps_per_unit + g.allowance, threshold
    if m.embedded_norm == L2:
        threshold = floor((g.base - reach * reach) * g.score_per_square + g.score_offset) - SCORE_MARGIN
    elif m.embedded_norm == PRODUCT:
        threshold = floor(g.base - reach) - SCORE_MARGIN
    elif m.embedded_norm == L1:
        threshold = floor((g.base - reach) / 2) - SCORE_MARGIN
    else:
        threshold = floor(-reach)  # the score is exact, and the residuals' margins keep it above this
    g.threshold = <int32_t>min(max(threshold, INT32_MIN), INT32_MAX)


cdef inline double steps_at(const Metric* m, const GridQuery* g, int32_t score) noexcept nogil:
    """The inverse of set_threshold: a row with this score has codes at least so many steps from the query's."""
    cdef double raised = <double>score + SCORE_MARGIN
    if m.embedded_norm == L2:
        return sqrt(max(g.base - (raised - g.score_offset) * (2 << g.shift), 0))
    if m.embedded_norm == PRODUCT:
        return g.base - raised
    return g.base - 2 * raised if m.embedded_norm == L1 else -score


cdef inline Placing place_on_grid(
    const Metric* m, const Grid* grid, CellQuery* query, GridQuery* g, int32_t* codes
) noexcept nogil:
    """Write the query's codes and its threshold, if it is ON_GRID."""
    g.query = query
    g.shift = 0
    if m.embedded_norm == PRODUCT:
        return place_for_products(m, grid, g, codes)
    cdef double error = query.embedding_error * grid.steps_per_unit if m.embeds else 0
    cdef double reach = query.state.reach * grid.steps_per_unit + error
    cdef double largest = farthest(query.embedded, grid.centre, m.padded) * grid.steps_per_unit
    cdef bint in_reach
    if largest * (1 - LENGTH_MARGIN) > reach + LARGEST_CODE + 1:
        return OUT_OF_REACH
    if largest > min(grid.largest_code, QUERY_TOP) * (1 << LARGEST_SHIFT):
        return OFF_GRID
    g.step = grid.step
    g.steps_per_unit = grid.steps_per_unit
    if m.embedded_norm == L2:
        in_reach = place_by_scaling(m, grid, largest, reach, g, codes)
    else:
        in_reach = place_by_clipping(m, grid, reach, g, codes)
    if not in_reach:
        return OUT_OF_REACH
    g.allowance += error
    set_threshold(m, g)
    return ON_GRID


cdef inline Placing place_for_products(const Metric* m, const Grid* grid, GridQuery* g, int32_t* codes) noexcept nogil:
    """See "Inner products in cells". The query is not centred, and has a step of its own."""
    cdef const double* embedded = g.query.embedded
    cdef double largest = farthest(embedded, m.origin, m.padded), largest_code = min(grid.largest_code, QUERY_TOP)
    if largest < LEAST_WIDTH:
        return OFF_GRID
    cdef double rounding = largest * grid.centre_size * m.padded * SUM_MARGIN
    g.step = max(grid.step * largest / largest_code, rounding, LEAST_WIDTH)
    g.steps_per_unit = 1 / g.step
    cdef Quantised query = quantise(
        L2, embedded, m.origin, grid.step / g.step, largest_code, 0, m.padded, <uint8_t*>codes, NULL, 0
    )
    cdef double length = sqrt(query.code_squares) + query.residual
    cdef double at_centre = -dot(embedded, grid.centre, m.padded) * g.steps_per_unit
    if at_centre - length * (grid.radius + grid.residual) - SCORE_MARGIN > g.query.state.reach * g.steps_per_unit:
        return OUT_OF_REACH
    g.base = at_centre + query.code_sum * ROW_OFFSET
    g.allowance = query.residual * grid.radius + length * grid.residual
    g.shortfall = 0
    set_threshold(m, g)
    return ON_GRID


cdef inline bint place_by_clipping(
    const Metric* m, const Grid* grid, double reach, GridQuery* g, int32_t* codes
) noexcept nogil:
    """See "Manhattan and Chebyshev". Return whether the cell is within reach."""
    cdef Quantised query = quantise_on_grid(m, grid, g.query.embedded, codes, NULL, 0)
    cdef Py_ssize_t length = WORD_CODES * words_for(m.embedded)
    g.base = query.code_sum + (BYTE_ZERO - 2 * (BYTE_ZERO - ROW_OFFSET)) * length
    g.shortfall = query.clipped if m.embedded_norm == L1 else 0
    g.allowance = grid.residual + query.residual - g.shortfall
    return query.clipped <= reach


cdef inline bint place_by_scaling(
    const Metric* m, const Grid* grid, double largest, double reach, GridQuery* g, int32_t* codes
) noexcept nogil:
    """See "Euclidean". Return whether the cell is within reach."""
    cdef double largest_code = min(grid.largest_code, QUERY_TOP), unit = 1, per_unit = 1
    while largest > largest_code * unit:
        g.shift += 1
        unit *= 2
        per_unit /= 2
    cdef Quantised query = quantise(
        L2, g.query.embedded, grid.centre, grid.steps_per_unit * per_unit, largest_code, 0, m.padded,
        <uint8_t*>codes, NULL, 0,
    )
    cdef double length = sqrt(query.value_squares) * unit, residual = query.residual * unit
    if length * (1 - LENGTH_MARGIN) > reach + grid.radius + grid.residual:
        return False
    g.score_per_square = per_unit / 2
    g.score_offset = query.code_sum * ROW_OFFSET

    # Of the squared distance, the triangle inequality loses twice the residuals times the distance.
    cdef double likely = min(reach, length)
    cdef double residuals = grid.residual + residual
    cdef double cauchy_schwarz_loss = grid.square_gain + 2 * (residual * grid.radius + grid.residual * length)
    if cauchy_schwarz_loss < 2 * residuals * likely:
        g.base = length * length * (1 - SUM_MARGIN * m.padded) - cauchy_schwarz_loss
        g.shortfall = cauchy_schwarz_loss / (2 * likely)
        g.allowance = RESIDUAL_MARGIN * m.padded * unit
    else:
        g.base = query.code_squares * unit * unit
        g.shortfall = 0
        g.allowance = residuals
    return True
