# Sums of per-column terms: along one row, for the exact distance, or down a panel of rows, for a bound.

cpdef enum Norm:
    L0  # counts the columns that differ
    L1
    L2
    LP
    LINF

cdef enum:
    PLAIN = 0
    WEIGHTED = 1  # a column has a weight, and a cap on its difference
    MISSING = 2  # a column that is NaN on either side is left out

cdef enum:
    STRANDS = 16  # partial sums along a row: the same for every instruction set, and so is the rounding

cdef struct Form:
    int norm, mode
    Py_ssize_t columns
    const double* weights
    const double* caps
    const double* shares  # what a column counts for when others are missing
    double all_shares
    uint64_t power  # LP: the exponent is power / 2**roots
    int roots


cdef inline dvec raised(dvec t, uint64_t power, int roots) noexcept nogil:
    cdef dvec result = dsplat(1)
    for _ in range(roots):
        t = dsqrt(t)
    while True:
        if power & 1:
            result = dmul(result, t)
        power >>= 1
        if not power:
            return result
        t = dmul(t, t)


cdef inline dvec combine(int norm, dvec a, dvec b) noexcept nogil:
    return dmax(a, b) if norm == LINF else dadd(a, b)


cdef inline void accumulate(
    const Form* form, int norm, int mode, dvec difference, Py_ssize_t column, bint along_row,
    dvec* total, dvec* present,
) noexcept nogil:
    """Add the terms of `column` on, if `along_row`, or else of that one column in every lane."""
    cdef dvec size = difference if norm == L2 and not mode & WEIGHTED else dabs(difference)
    cdef dvec term = size, capped = size, weight = dsplat(1), share = weight
    if mode & WEIGHTED:
        weight = dload(form.weights + column) if along_row else dsplat(form.weights[column])
        capped = dmin(size, dload(form.caps + column) if along_row else dsplat(form.caps[column]))
        term = dmul(weight, capped)
    if norm == L2:
        term = dmul(term, capped)
    elif norm == LP:
        term = raised(term, form.power, form.roots)

    if norm == L0:
        total[0] = dadd_if_less(total[0], weight, dsplat(0), size)
    elif mode & MISSING:
        if mode & WEIGHTED:
            share = dload(form.shares + column) if along_row else dsplat(form.shares[column])
        total[0] = dadd_if_less(total[0], term, dsplat(-INFINITY), size)
        present[0] = dadd_if_less(present[0], share, dsplat(-INFINITY), size)
    else:
        total[0] = combine(norm, total[0], term)


cdef inline dvec fold(int norm, dvec* strands) noexcept nogil:
    """Combine the strands pairwise, upper half onto lower. Every lane gets the result."""
    cdef int half = STRANDS // WIDTH // 2, v
    while half:
        for v in range(half):
            strands[v] = combine(norm, strands[v], strands[v + half])
        half //= 2
    return dsplat(dmost(strands[0]) if norm == LINF else dsum(strands[0]))


cdef inline double row_sum_as(
    const Form* form, int norm, int mode, const double* q, const real* x, Py_ssize_t ahead, double* share
) noexcept nogil:
    """The one summation order: whole blocks of 16 columns in strands, then the rest one by one.

    Meanwhile fetches the row that begins `ahead` values after x.
    """
    cdef dvec[STRANDS] totals, presents
    cdef dvec total = dsplat(0), present = total
    cdef Py_ssize_t whole = form.columns - form.columns % STRANDS, block, j
    cdef int v
    if whole:
        for v in range(STRANDS // WIDTH):
            totals[v] = presents[v] = total
        for block from 0 <= block < whole by STRANDS:
            prefetch(x + ahead + block)
            if real is double:
                prefetch(x + ahead + block + 8)
            for v in range(STRANDS // WIDTH):
                j = block + v * WIDTH
                accumulate(form, norm, mode, dsub(dload(q + j), load(x + j)), j, True, &totals[v], &presents[v])
        total, present = fold(norm, totals), fold(L1, presents)
    for j in range(whole, form.columns):
        accumulate(form, norm, mode, dsplat(q[j] - x[j]), j, False, &total, &present)
    share[0] = dfirst(present) if mode & MISSING else form.all_shares
    return dfirst(total)


cdef double row_sum(const Form* form, const double* q, const real* x, Py_ssize_t ahead, double* share) noexcept nogil:
    """Also gives the shares of the columns that both rows have."""
    if form.mode == PLAIN and form.norm == L2:
        return row_sum_as(form, L2, PLAIN, q, x, ahead, share)
    if form.mode == PLAIN and form.norm == L1:
        return row_sum_as(form, L1, PLAIN, q, x, ahead, share)
    if form.mode & MISSING and form.norm == L2:
        return row_sum_as(form, L2, WEIGHTED | MISSING, q, x, ahead, share)
    if form.mode & MISSING:
        return row_sum_as(form, L1, WEIGHTED | MISSING, q, x, ahead, share)
    if form.norm == L2:
        return row_sum_as(form, L2, WEIGHTED, q, x, ahead, share)
    if form.norm == L1:
        return row_sum_as(form, L1, WEIGHTED, q, x, ahead, share)
    if form.norm == L0:
        return row_sum_as(form, L0, WEIGHTED, q, x, ahead, share)
    return row_sum_as(form, LINF, WEIGHTED, q, x, ahead, share)


cdef inline void column_sums_as(
    const Form* form, int norm, int mode, Py_ssize_t columns, const double* q,
    const real* low, const real* high, bint boxes, Py_ssize_t stride, int lanes, double* out,
) noexcept nogil:
    """Sums from q to `lanes` rows stored by column in `low`, or to the nearest point of each of as many boxes."""
    cdef dvec[PANEL] totals, presents
    cdef dvec query, x
    cdef Py_ssize_t j
    cdef int v
    for v in range(lanes // WIDTH):
        totals[v] = dsplat(0)
        presents[v] = dsplat(1e-300)  # never 0 / 0
    for j in range(columns):
        query = dsplat(q[j])
        for v in range(lanes // WIDTH):
            x = load(low + j * stride + v * WIDTH)
            if boxes:
                x = dmin(dmax(query, x), load(high + j * stride + v * WIDTH))
            accumulate(form, norm, mode, dsub(query, x), j, False, &totals[v], &presents[v])
    for v in range(lanes // WIDTH):
        if mode & MISSING:
            totals[v] = dadd_if_less(totals[v], dsplat(INFINITY), presents[v], dsplat(2e-300))  # nothing in common
            totals[v] = dmul(totals[v], ddiv(dsplat(form.all_shares), presents[v]))
        dstore(out + v * WIDTH, totals[v])


cdef inline void column_sums(
    const Form* form, const double* q, const real* low, const real* high, bint boxes,
    Py_ssize_t stride, int lanes, double* out,
) noexcept nogil:
    cdef Py_ssize_t d = form.columns
    if form.norm == L2 and form.mode == PLAIN:
        column_sums_as(form, L2, PLAIN, d, q, low, high, boxes, stride, lanes, out)
    elif form.norm == L2 and form.mode == WEIGHTED:
        column_sums_as(form, L2, WEIGHTED, d, q, low, high, boxes, stride, lanes, out)
    elif form.norm == L2 and form.mode == MISSING:
        column_sums_as(form, L2, MISSING, d, q, low, high, boxes, stride, lanes, out)
    elif form.norm == L2:
        column_sums_as(form, L2, WEIGHTED | MISSING, d, q, low, high, boxes, stride, lanes, out)
    elif form.norm == L1 and form.mode == PLAIN:
        column_sums_as(form, L1, PLAIN, d, q, low, high, boxes, stride, lanes, out)
    elif form.norm == L1 and form.mode == WEIGHTED:
        column_sums_as(form, L1, WEIGHTED, d, q, low, high, boxes, stride, lanes, out)
    elif form.norm == L1:
        column_sums_as(form, L1, WEIGHTED | MISSING, d, q, low, high, boxes, stride, lanes, out)
    elif form.norm == L0:
        column_sums_as(form, L0, WEIGHTED, d, q, low, high, boxes, stride, lanes, out)
    elif form.norm == LP:
        column_sums_as(form, LP, WEIGHTED, d, q, low, high, boxes, stride, lanes, out)
    else:
        column_sums_as(form, LINF, WEIGHTED, d, q, low, high, boxes, stride, lanes, out)


cdef void panel_sums(
    const Form* form, const double* q, const real* rows, Py_ssize_t stride, double* out
) noexcept nogil:
    column_sums(form, q, rows, rows, False, stride, PANEL, out)


cdef enum:
    FAN = 16  # boxes measured at once: the children of a tree node


cdef void box_sums(const Form* form, const double* q, const real* boxes, double* out) noexcept nogil:
    """`boxes` holds the FAN lows of each column, then the FAN highs of each."""
    column_sums(form, q, boxes, boxes + form.columns * FAN, True, FAN, FAN, out)


cdef inline uint32_t lanes_at_most(const double* sums, int lanes, double threshold) noexcept nogil:
    cdef uint32_t mask = 0
    cdef int v
    for v in range(lanes // WIDTH):
        mask |= dat_most(dload(sums + v * WIDTH), dsplat(threshold)) << (v * WIDTH)
    return mask


cdef inline double least_of(const double* sums, int lanes, uint32_t mask) noexcept nogil:
    cdef dvec least = dchoose(mask, dload(sums), dsplat(INFINITY))
    cdef int v
    for v in range(1, lanes // WIDTH):
        least = dmin(least, dchoose(mask >> (v * WIDTH), dload(sums + v * WIDTH), dsplat(INFINITY)))
    return dleast(least)


cdef inline double sum_at(const Form* form, double reach) noexcept nogil:
    """A sum that no row within `reach` exceeds. The floor covers terms lost to underflow."""
    if form.norm == L2:
        reach *= reach
    elif form.norm == LP:
        reach = pow(reach, ldexp(<double>form.power, -form.roots))
    return max(reach, 1e-280)
