# The one order in which a row's terms are added: see "The one distance" in docs/exactness.md.
# Whole blocks of STRANDS columns go into as many partial sums, which are folded in halves.
# The remaining columns follow one by one.

cdef enum:
    STRANDS = 16  # the same on every instruction set, and so is the rounding


cdef inline Py_ssize_t stranded_columns(Py_ssize_t columns) noexcept nogil:
    """How many of the columns lie in whole blocks."""
    return columns - columns % STRANDS


cdef inline dvec fold(dvec* strands, bint greatest) noexcept nogil:
    """Add the upper half of the strands to the lower, or keep the greater, until one is left in every lane."""
    cdef int half = STRANDS // WIDTH // 2, v
    while half:
        for v in range(half):
            strands[v] = dmax(strands[v], strands[v + half]) if greatest else dadd(strands[v], strands[v + half])
        half //= 2
    return dsplat(dmost(strands[0]) if greatest else dsum(strands[0]))


cdef inline double sparse_sum(
    const int32_t* places, const double* terms, Py_ssize_t count, Py_ssize_t columns
) noexcept nogil:
    """The sum that a dense row would give, whose terms are 0 but at these ascending places."""
    cdef double[STRANDS] sums
    cdef dvec[STRANDS] strands
    cdef Py_ssize_t stranded = stranded_columns(columns), i = 0, j
    cdef double total
    memset(sums, 0, sizeof(sums))
    while i < count and places[i] < stranded:
        sums[places[i] & (STRANDS - 1)] += terms[i]
        i += 1
    for j in range(STRANDS // WIDTH):
        strands[j] = dload(&sums[j * WIDTH])
    total = dfirst(fold(strands, False))
    for j in range(i, count):
        total += terms[j]
    return total
