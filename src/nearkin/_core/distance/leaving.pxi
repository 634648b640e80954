# Old names, kept until their last callers have switched.

cdef enum:
    NORM = 0
    SQUARE = 1
    HAVERSINE = 6


cdef inline double sum_at(const Form* form, double reach) noexcept nogil:
    return threshold_of(form, reach)


cdef inline void column_sums_as(
    const Form* form, int norm, int mode, Py_ssize_t columns, const double* q,
    const real* low, const real* high, bint boxes, Py_ssize_t stride, int lanes, double* out,
) noexcept nogil:
    lane_sums_as(form, norm, mode, TO_NEAREST_POINTS if boxes else TO_ROWS, columns, q, low, high, stride, out)
