# Sparse rows: an inverted file, and graphs of precomputed distances.
include "sparse/lines.pxi"
include "sparse/graph.pxi"
include "sparse/distance.pxi"
include "sparse/scores.pxi"
include "sparse/search.pxi"
