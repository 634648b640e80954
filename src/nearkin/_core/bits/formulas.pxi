# The boolean metrics, from counts of set bits.

cpdef enum BooleanFormula:
    # A member has the name of its metric, in capitals.
    DICE
    HAMMING
    JACCARD
    ROGERSTANIMOTO
    RUSSELLRAO
    SOKALSNEATH
    YULE


cdef inline double boolean_distance(
    int formula, double both, double in_query, double in_row, double columns
) noexcept nogil:
    """The distance between rows with `in_query` and `in_row` bits set, `both` of them in the same columns.

    The search relies on two properties of every formula: the distance never grows with `both`, and never
    shrinks as `in_row` grows. Each is one division of whole numbers, so rounding keeps that order.
    """
    cdef double differ = in_query + in_row - 2 * both
    cdef double neither = columns - both - differ
    cdef double discordant
    if formula == HAMMING:
        return differ / columns
    if formula == JACCARD:
        return ratio_of_counts(differ, differ + both)
    if formula == DICE:
        return ratio_of_counts(differ, differ + 2 * both)
    if formula == ROGERSTANIMOTO:
        return 2 * differ / (columns + differ)
    if formula == RUSSELLRAO:
        return (columns - both) / columns
    if formula == SOKALSNEATH:
        return ratio_of_counts(2 * differ, 2 * differ + both)
    discordant = (in_query - both) * (in_row - both)
    return ratio_of_counts(2 * discordant, discordant + both * neither)


cdef inline double ratio_of_counts(double part, double whole) noexcept nogil:
    """Of whole numbers. 0 / 0, as between two rows of zeros, is 0."""
    return part / (whole + (whole == 0))
