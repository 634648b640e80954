# The screen for nan_euclidean, on rows with missing values. docs/exactness.md has the proof.
include "missing/codes.pxi"
include "missing/sums.pxi"
include "missing/search.pxi"
