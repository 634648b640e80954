"""From lists of neighbours to weighted votes, and from those to labels, means, spreads and quantiles.

A voter is a training row, or a pool of identical rows. It takes a number of the k places, and has a mass:
the sum of its rows' weights. A tie is a run of voters at the same distance.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, NAN, exp, fabs, frexp, ldexp, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort

import numpy as np

# Distances, or totals of votes, that differ by less than this share are equal. Rounding alone, which
# changes with the order of the columns and with scaling, moves them by far less.
cdef double TOLERANCE = 1e-9
TIE_TOLERANCE = TOLERANCE

include "weightings.pxi"
include "ties.pxi"
include "lists.pxi"
include "votes.pxi"
include "labels.pxi"
include "values.pxi"
include "quantiles.pxi"
