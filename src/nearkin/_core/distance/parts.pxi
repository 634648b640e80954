# The exact distance, and the space in which it is bounded.
include "distance/norms.pxi"
include "distance/metrics.pxi"
