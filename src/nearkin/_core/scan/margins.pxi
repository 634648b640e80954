# The margins of the scan's proof. Each names its section of docs/exactness.md.

# "Rounding and overflow"
cdef extern from *:
    """
    #define RESIDUAL_MARGIN 1e-8
    #define LENGTH_MARGIN 1e-8
    #define SUM_MARGIN 1e-15
    #define GRID_MARGIN 1e-12
    #define LEAST_WIDTH 1e-270
    #define GREATEST_SCORE 2e9
    """
    const double RESIDUAL_MARGIN  # steps added to a measured residual, for each column
    const double LENGTH_MARGIN  # the share by which a measured length is moved to the safe side
    const double SUM_MARGIN  # the share by which a float64 sum may err, for each of its terms
    const double GRID_MARGIN  # the share by which a grid is wider than its rows
    const double LEAST_WIDTH  # no grid is narrower, so that steps per unit stay finite
    const double GREATEST_SCORE  # below 2**31, with room for the margins

cdef enum:
    SCORE_MARGIN = 3  # two for the floors in a score, and one for the rounding of its threshold
    LARGEST_SHIFT = 20  # a query's step is at most 2**this of its cell's
    PROJECTION_TERMS = 8  # roundings in embedding and projecting a row, beyond one for each column


cdef inline double embedding_error(const Metric* m, const double* embedded) noexcept nogil:
    """How far rounding may have moved a query and a row near it, when embedded and projected. See "Boxes"."""
    cdef double length = farthest(embedded, m.origin, m.padded) * sqrt(m.padded)
    return length * (m.padded + PROJECTION_TERMS) * SUM_MARGIN
