# Products of vectors, in float64 and in 8-bit codes, and the directions in which rows spread most.
include "linalg/dots.pxi"
include "linalg/quantise.pxi"
include "linalg/tile.pxi"
include "linalg/products.pxi"
include "linalg/directions.pxi"
include "linalg/samples.pxi"
