# Boolean rows, searched by counting bits. docs/exactness.md says why no wanted row is missed.
include "bits/formulas.pxi"
include "bits/counting.pxi"
include "bits/slices.pxi"
include "bits/search.pxi"
