# The two loops over terms: along one row, for the exact distance, and down many rows or boxes, for a bound.
# Each is compiled once for every common form, and once more, with branches, for all the others.
# A metric's own forms always have their arrays, so WEIGHTED code may also serve those whose weights are all 1.

cdef enum:
    FAN = 16  # boxes measured at once: the children of a tree node

cdef enum Target:
    TO_ROWS
    TO_NEAREST_POINTS
    TO_FARTHEST_POINTS

cdef extern from *:
    # Shares start from this, so that rows with nothing in common never give 0 / 0. Real shares are far larger.
    const double NO_SHARE "1e-300"


cdef inline double row_sum_as(
    const Form* form, int norm, int mode, const double* q, const real* x, double factor, Py_ssize_t ahead,
    double* share,
) noexcept nogil:
    """The sum between q and x * factor, in the one order. Meanwhile fetches the row `ahead` values after x."""
    cdef dvec[STRANDS] totals, presents
    cdef dvec total = dsplat(0), present = dsplat(0), apart
    cdef Py_ssize_t stranded = stranded_columns(form.columns), block, j
    cdef int v
    if stranded:
        for v in range(STRANDS // WIDTH):
            totals[v] = presents[v] = dsplat(0)
        for block from 0 <= block < stranded by STRANDS:
            prefetch(x + ahead + block)
            if real is double:  # a block of these takes two cache lines
                prefetch(x + ahead + block + STRANDS // 2)
            for v in range(STRANDS // WIDTH):
                j = block + v * WIDTH
                apart = difference(form, norm, mode, dload(q + j), dmul(load(x + j), dsplat(factor)), j, True)
                accumulate(form, norm, mode, apart, j, True, &totals[v], &presents[v])
        total = fold(totals, norm == LINF)
        present = fold(presents, False)
    for j in range(stranded, form.columns):
        apart = difference(form, norm, mode, dsplat(q[j]), dsplat(x[j] * factor), j, False)
        accumulate(form, norm, mode, apart, j, False, &total, &present)
    share[0] = dfirst(present) if mode & MISSING else form.all_shares
    return dfirst(total)


cdef inline dvec pair_sums_as(
    int norm, bint one_query, Py_ssize_t columns, const double** q, const real** x, const double* factors, int count
) noexcept nogil:
    """`row_sum_as` in mode PLAIN for the first `count` of WIDTH pairs, whose last columns go side by side.

    One more row follows in `x`, to be fetched meanwhile.
    """
    cdef Form strands = plain_form(norm, stranded_columns(columns))
    cdef double[WIDTH] sums
    cdef dvec total = dsplat(0), factor = dsplat(1) if factors == NULL else dbuild(factors), apart
    cdef double share
    cdef Py_ssize_t j
    cdef int i
    if strands.columns:
        dstore(sums, total)
        for i in range(count):
            sums[i] = row_sum_as(
                &strands, norm, PLAIN, q[i], x[i], 1 if factors == NULL else factors[i], x[i + 1] - x[i], &share
            )
        total = dbuild(sums)
    for j in range(strands.columns, columns):
        apart = dsplat(q[0][j]) if one_query else gather(q, j)
        apart = difference(&strands, norm, PLAIN, apart, dmul(gather(x, j), factor), j, False)
        accumulate(&strands, norm, PLAIN, apart, j, False, &total, NULL)
    return total


cdef double row_sum(const Form* form, const double* q, const real* x, Py_ssize_t ahead, double* share) noexcept nogil:
    """The sum between two rows. `share` gets the shares of the columns that both have."""
    cdef int norm = form.norm, mode = form.mode
    if norm == L2 and mode == PLAIN:
        return row_sum_as(form, L2, PLAIN, q, x, 1, ahead, share)
    if norm == PRODUCT:
        return row_sum_as(form, PRODUCT, PLAIN, q, x, 1, ahead, share)
    if norm == L1 and mode == PLAIN:
        return row_sum_as(form, L1, PLAIN, q, x, 1, ahead, share)
    if norm == LINF and mode == PLAIN:
        return row_sum_as(form, LINF, PLAIN, q, x, 1, ahead, share)
    if norm == L0 and mode == PLAIN:
        return row_sum_as(form, L0, PLAIN, q, x, 1, ahead, share)
    if norm == L2 and mode == WEIGHTED:
        return row_sum_as(form, L2, WEIGHTED, q, x, 1, ahead, share)
    if norm == L1 and mode == WEIGHTED:
        return row_sum_as(form, L1, WEIGHTED, q, x, 1, ahead, share)
    if norm == LINF and mode == WEIGHTED:
        return row_sum_as(form, LINF, WEIGHTED, q, x, 1, ahead, share)
    if norm == L0 and mode == WEIGHTED:
        return row_sum_as(form, L0, WEIGHTED, q, x, 1, ahead, share)
    if norm == L2 and mode == MISSING:
        return row_sum_as(form, L2, MISSING, q, x, 1, ahead, share)
    if norm == L2 and mode == WEIGHTED | MISSING:
        return row_sum_as(form, L2, WEIGHTED | MISSING, q, x, 1, ahead, share)
    if norm == L1 and mode & MISSING:
        return row_sum_as(form, L1, WEIGHTED | MISSING, q, x, 1, ahead, share)
    return row_sum_as(form, norm, mode, q, x, 1, ahead, share)


cdef inline void lane_sums_as(
    const Form* form, int norm, int mode, Target target, Py_ssize_t columns, const double* q,
    const real* low, const real* high, Py_ssize_t stride, double* out,
) noexcept nogil:
    """Sums from q to the PANEL rows in `low`, or to the FAN boxes from `low` to `high`. Both lie by column."""
    cdef dvec[PANEL] totals, presents
    cdef dvec query, apart
    cdef Py_ssize_t j, at
    cdef int vectors = (PANEL if target == TO_ROWS else FAN) // WIDTH, v
    for v in range(vectors):
        totals[v] = dsplat(0)
        presents[v] = dsplat(NO_SHARE)
    for j in range(columns):
        query = dsplat(q[j])
        for v in range(vectors):
            at = j * stride + v * WIDTH
            if target == TO_ROWS:
                apart = difference(form, norm, mode, query, load(low + at), j, False)
            elif target == TO_NEAREST_POINTS:
                apart = least_difference(form, norm, mode, query, load(low + at), load(high + at), j)
            else:
                apart = greatest_difference(form, norm, mode, query, load(low + at), load(high + at), j)
            accumulate(form, norm, mode, apart, j, False, &totals[v], &presents[v])
    for v in range(vectors):
        if mode & MISSING:  # infinite with nothing in common, and otherwise scaled up for what is left out
            totals[v] = dadd_if_less(totals[v], dsplat(INFINITY), presents[v], dsplat(2 * NO_SHARE))
            totals[v] = dmul(totals[v], ddiv(dsplat(form.all_shares), presents[v]))
        dstore(out + v * WIDTH, totals[v])


cdef inline void lane_sums(
    const Form* form, Target target, const double* q, const real* low, const real* high, Py_ssize_t stride,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t columns = form.columns
    cdef int norm = form.norm, mode = form.mode
    if norm == L2 and mode == PLAIN:
        lane_sums_as(form, L2, PLAIN, target, columns, q, low, high, stride, out)
    elif norm == L1 and mode == PLAIN:
        lane_sums_as(form, L1, PLAIN, target, columns, q, low, high, stride, out)
    elif norm == L2 and mode == WEIGHTED:
        lane_sums_as(form, L2, WEIGHTED, target, columns, q, low, high, stride, out)
    elif norm == L2 and mode == MISSING:
        lane_sums_as(form, L2, MISSING, target, columns, q, low, high, stride, out)
    elif norm == L2 and mode == WEIGHTED | MISSING:
        lane_sums_as(form, L2, WEIGHTED | MISSING, target, columns, q, low, high, stride, out)
    elif norm == L1 and mode == WEIGHTED:
        lane_sums_as(form, L1, WEIGHTED, target, columns, q, low, high, stride, out)
    elif norm == L1 and mode & MISSING:
        lane_sums_as(form, L1, WEIGHTED | MISSING, target, columns, q, low, high, stride, out)
    elif norm == LINF and mode == PLAIN:
        lane_sums_as(form, LINF, PLAIN, target, columns, q, low, high, stride, out)
    elif norm == LINF and mode == WEIGHTED:
        lane_sums_as(form, LINF, WEIGHTED, target, columns, q, low, high, stride, out)
    elif norm == L0 and mode == PLAIN:
        lane_sums_as(form, L0, PLAIN, target, columns, q, low, high, stride, out)
    elif norm == L0 and mode == WEIGHTED:
        lane_sums_as(form, L0, WEIGHTED, target, columns, q, low, high, stride, out)
    elif norm == LP and not mode & PERIODIC:
        lane_sums_as(form, LP, WEIGHTED, target, columns, q, low, high, stride, out)
    elif norm == PRODUCT:
        lane_sums_as(form, PRODUCT, PLAIN, target, columns, q, low, high, stride, out)
    elif norm == L2 and mode == PERIODIC:
        lane_sums_as(form, L2, PERIODIC, target, columns, q, low, high, stride, out)
    else:
        lane_sums_as(form, norm, mode, target, columns, q, low, high, stride, out)


cdef void panel_sums(
    const Form* form, const double* q, const real* rows, Py_ssize_t stride, double* out
) noexcept nogil:
    """Sums to PANEL rows, whose column j begins at rows[j * stride]."""
    lane_sums(form, TO_ROWS, q, rows, rows, stride, out)


cdef void box_sums(const Form* form, const double* q, const real* boxes, double* out) noexcept nogil:
    """Sums that no row in each box is below. `boxes` holds the FAN lows of each column, then the FAN highs."""
    lane_sums(form, TO_NEAREST_POINTS, q, boxes, boxes + form.columns * FAN, FAN, out)


cdef void farthest_box_sums(const Form* form, const double* q, const real* boxes, double* out) noexcept nogil:
    """Sums that no row in each box is above. The rows must have no missing values."""
    cdef const real* highs = boxes + form.columns * FAN
    if form.norm == L2 and form.mode == PLAIN:
        lane_sums_as(form, L2, PLAIN, TO_FARTHEST_POINTS, form.columns, q, boxes, highs, FAN, out)
    else:
        lane_sums_as(form, form.norm, form.mode, TO_FARTHEST_POINTS, form.columns, q, boxes, highs, FAN, out)


cdef inline void squared_panel_sums(
    Py_ssize_t columns, const double* q, const real* rows, Py_ssize_t stride, double* out
) noexcept nogil:
    """`panel_sums` for a plain sum of squares, unrolled if `columns` is a constant."""
    lane_sums_as(NULL, L2, PLAIN, TO_ROWS, columns, q, rows, rows, stride, out)


cdef inline void squared_box_sums(Py_ssize_t columns, const double* q, const real* boxes, double* out) noexcept nogil:
    """`box_sums` for a plain sum of squares, unrolled if `columns` is a constant."""
    lane_sums_as(NULL, L2, PLAIN, TO_NEAREST_POINTS, columns, q, boxes, boxes + columns * FAN, FAN, out)


cdef inline double threshold_of(const Form* form, double reach) noexcept nogil:
    """A sum that no row within `reach` exceeds. Its floor covers terms lost to underflow."""
    if form.norm == L2:
        reach *= reach
    elif form.norm == LP:
        reach = pow(reach, ldexp(<double>form.power, -form.roots))
    elif form.norm == PRODUCT:
        return reach
    return max(reach, LEAST_SUM)


cdef inline uint32_t lanes_at_most(const double* sums, int lanes, double threshold) noexcept nogil:
    """One bit for each sum that does not exceed the threshold."""
    cdef uint32_t mask = 0
    cdef int v
    for v in range(lanes // WIDTH):
        mask |= dat_most(dload(sums + v * WIDTH), dsplat(threshold)) << (v * WIDTH)
    return mask


cdef inline double least_of(const double* sums, int lanes, uint32_t mask) noexcept nogil:
    """The least of the sums that `mask` marks."""
    cdef dvec least = dchoose(mask, dload(sums), dsplat(INFINITY))
    cdef int v
    for v in range(1, lanes // WIDTH):
        least = dmin(least, dchoose(mask >> (v * WIDTH), dload(sums + v * WIDTH), dsplat(INFINITY)))
    return dleast(least)
