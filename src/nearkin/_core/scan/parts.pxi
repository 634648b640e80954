# The scan: exact search that screens rows by their 8-bit codes.
include "scan/margins.pxi"

# Cells, each with a grid of its own.
include "scan/cells/axes.pxi"
include "scan/cells/grid.pxi"
include "scan/cells/threshold.pxi"
include "scan/cells/hits.pxi"
include "scan/cells/cells.pxi"
include "scan/cells/candidates.pxi"
include "scan/cells/screen.pxi"
include "scan/cells/scan.pxi"

# Wide rows, each with a step of its own.
include "scan/wide/codes.pxi"
include "scan/wide/blocks.pxi"
include "scan/wide/quantiser.pxi"
include "scan/wide/head.pxi"
include "scan/wide/sample.pxi"
include "scan/wide/shortlist.pxi"
include "scan/wide/passes.pxi"
include "scan/wide/screen.pxi"
include "scan/wide/head_screen.pxi"
include "scan/wide/scan.pxi"
