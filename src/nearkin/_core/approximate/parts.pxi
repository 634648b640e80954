# Approximate search: an inverted file of 4-bit residuals. See "How it works" in docs/approximate.md.
# Every sum here is of integers or in a fixed order, so all instruction sets make the same decisions.
include "approximate/sketch.pxi"
include "approximate/keys.pxi"
include "approximate/nibbles.pxi"
include "approximate/searcher.pxi"
include "approximate/lists.pxi"
include "approximate/probes.pxi"
include "approximate/estimates.pxi"
include "approximate/effort.pxi"
include "approximate/prober.pxi"
include "approximate/batched.pxi"
include "approximate/engine.pxi"
