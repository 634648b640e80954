# The search kernels: one source, which setup.py compiles once per instruction set.
# Each part uses only the parts above it.
cimport cython
from libc.math cimport INFINITY, NAN, asin, cos, fabs, floor, ldexp, nextafter, pow, sin, sqrt
from libc.stdint cimport (
    INT32_MAX, INT32_MIN, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcmp, memcpy, memset

from nearkin._core.simd.lanes cimport *
from nearkin._core.team cimport Task, Team

import numpy as np

include "base/parts.pxi"
include "distance/parts.pxi"
include "linalg/parts.pxi"
include "select/parts.pxi"
include "direct/parts.pxi"
include "tree/parts.pxi"
include "scan/parts.pxi"
include "bits/parts.pxi"
include "sparse/parts.pxi"
include "missing/parts.pxi"
include "approximate/parts.pxi"
include "graph/parts.pxi"
