# Direct search: rows are read where they lie, and nothing is built.
include "direct/sums.pxi"
include "direct/strips.pxi"
include "direct/keying.pxi"
include "direct/keys.pxi"
include "direct/measure.pxi"
include "direct/verify.pxi"
include "direct/sharing.pxi"
include "direct/search.pxi"
