# The margins of the scan's proof. Each names its section of docs/exactness.md.

# "Rounding and overflow"
cdef extern from *:
    const double SUM_MARGIN "1e-15"  # the share by which a float64 sum may err, for each of its terms
    const double GRID_MARGIN "1e-12"  # the share by which a grid is wider than its rows
    const double LEAST_WIDTH "1e-270"  # no grid is narrower, so that steps per unit stay finite
    const double GREATEST_SCORE "2e9"  # below 2**31, with room for the margins

cdef enum:
    SCORE_MARGIN = 3  # two for the floors in a score, and one for the rounding of its threshold
    LARGEST_SHIFT = 20  # a query's step is at most 2**this of its cell's
    PROJECTION_TERMS = 8  # roundings in embedding and projecting a row, beyond one for each column

# "Single precision"
cdef extern from *:
    const double LEAST_STEP "1e-15"  # so that the product of two steps is a normal float32
    const double GREATEST_TERM "1e24"  # a vector with a larger term gets no codes ...
    const double NO_BOUND "(-1e30)"  # ... and this offset, which puts its bounds below every limit

cpdef enum:
    MOST_WIDE_COLUMNS = 1 << 16  # so that a product of codes fits in 31 bits


cdef inline double embedding_error(const Metric* m, const double* embedded) noexcept nogil:
    """How far rounding may displace a query and a row near it. See "Embedding and projecting" in docs/exactness.md."""
    cdef double length = farthest(embedded, m.origin, m.padded) * sqrt(m.padded)
    return length * (m.padded + PROJECTION_TERMS) * SUM_MARGIN
