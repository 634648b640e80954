# Margins of the proof that several kernels share. Each names its section of docs/exactness.md.
# They are C constants, which a .pxi can declare only by giving their values as their C names.

cdef extern from *:
    # "Reach": the most, relatively, that one float64 operation errs by. It is 2**-53.
    const double UNIT_ROUNDOFF "1.1102230246251565e-16"
    # "The one distance": a sum outside this range may have lost terms to underflow or overflow.
    const double LEAST_SUM "1e-280"
    const double GREATEST_SUM "1e280"
    # "Reach": added to every limit, since a subnormal distance is rounded absolutely and not relatively.
    const double LEAST_LENGTH "1e-307"
    # "The tree and the floating-point screen": sums this close, relatively, may round to the same root.
    const double ROOT_TIE "1e-15"
    # "The one distance": between values that are 0 or of a size within this range,
    # a squared difference is 0 or lies between LEAST_SUM and GREATEST_SUM.
    const double LEAST_SQUARABLE "1e-120"
    const double GREATEST_SQUARABLE "1e120"
    # "Rounding and overflow": steps added to a measured residual, for each column ...
    const double RESIDUAL_MARGIN "1e-8"
    # ... and the share by which a measured length is pushed to the safe side.
    const double LENGTH_MARGIN "1e-8"
    # "Single precision": the share of its terms' sizes by which a short float32 sum may err.
    const double SINGLE_MARGIN "1e-6"
