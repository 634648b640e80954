# A screen for float32 rows as they are stored, from two sums in float32: a row's product with the query, and with
# itself. See "Direct search" in docs/exactness.md.

cdef enum:
    PRODUCT_BLOCK = 32  # columns that go into independent sums, so that no addition waits for another
    MOST_PRODUCT_COLUMNS = 1 << 16  # below this, rounding errors add up and hardly compound

cdef enum ProductScreen:
    NO_SCREEN
    BY_SQUARES
    BY_PRODUCT
    BY_ANGLE

cdef extern from *:
    const double PRODUCT_ROUNDING "1.1920928955078125e-07"  # 2**-23: twice what one float32 operation errs by
    const double LEAST_PRODUCT "1e-25"  # far above all that a sum can lose by underflow

cdef struct Products:
    double with_query, with_itself

cdef struct SingleQuery:
    # A transformed query, rounded to float32.
    const float* values
    double square  # its product with itself
    double length  # the root of that, with room for underflow


cdef inline ProductScreen product_screen(const Metric* m, const Matrix* X) noexcept nogil:
    if floats_of(X) == NULL or not PRODUCT_BLOCK <= X.columns < MOST_PRODUCT_COLUMNS or m.exact.mode != PLAIN:
        return NO_SCREEN
    if m.transforms:
        return BY_ANGLE if m.transform_row == transform_cosine else NO_SCREEN
    return BY_SQUARES if m.bound.norm == L2 else BY_PRODUCT if m.bound.norm == PRODUCT else NO_SCREEN


cdef inline Products products_of(
    const float* q, const float* x, Py_ssize_t columns, const float* coming
) noexcept nogil:
    """Meanwhile fetches the row `coming`, unless that is NULL."""
    cdef svec[PRODUCT_BLOCK] dots, squares
    cdef svec values
    cdef Py_ssize_t whole = columns - columns % PRODUCT_BLOCK, block, j
    cdef int v
    for v in range(PRODUCT_BLOCK // LANES):
        dots[v] = squares[v] = ssplat(0)
    for block from 0 <= block < whole by PRODUCT_BLOCK:
        if coming != NULL:
            prefetch(coming + block)
            prefetch(coming + block + PRODUCT_BLOCK // 2)
        for v in range(PRODUCT_BLOCK // LANES):
            values = sload(x + block + v * LANES)
            dots[v] = smul_add(dots[v], values, sload(q + block + v * LANES))
            squares[v] = smul_add(squares[v], values, values)
    if coming != NULL:
        prefetch(coming + columns - 1)
    for v in range(1, PRODUCT_BLOCK // LANES):
        dots[0] = sadd(dots[0], dots[v])
        squares[0] = sadd(squares[0], squares[v])
    while whole + LANES <= columns:
        values = sload(x + whole)
        dots[0] = smul_add(dots[0], values, sload(q + whole))
        squares[0] = smul_add(squares[0], values, values)
        whole += LANES
    cdef float dot = ssum(dots[0]), square = ssum(squares[0])
    for j in range(whole, columns):
        dot += x[j] * q[j]
        square += x[j] * x[j]
    return Products(dot, square)


cdef inline SingleQuery single_query(const double* query, Py_ssize_t columns, float* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(columns):
        out[j] = <float>query[j]
    cdef double square = products_of(out, out, columns, NULL).with_itself
    return SingleQuery(out, square, sqrt(square + LEAST_PRODUCT))


cdef inline bint is_ruled_out(
    ProductScreen screen, const SingleQuery* q, Products sums, double margin, double threshold
) noexcept nogil:
    """Whether the metric's bound is surely above the threshold. Never where a sum has overflowed."""
    cdef double squares = q.square + sums.with_itself, least
    if not squares + fabs(sums.with_query) < INFINITY:
        return False
    if screen == BY_SQUARES:
        least = squares * (1 - 2 * margin) - 2 * sums.with_query
    elif screen == BY_PRODUCT:
        least = -sums.with_query - margin * q.length * sqrt(sums.with_itself + LEAST_PRODUCT)
    elif sums.with_itself > LEAST_PRODUCT:
        least = 2 - 2 * sums.with_query / sqrt(sums.with_itself) - 4 * margin
    else:
        return False
    return least - LEAST_PRODUCT > threshold
