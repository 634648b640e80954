# The scan of 8-bit codes.
include "scan/axes.pxi"
include "scan/grid.pxi"
include "scan/tile.pxi"
include "scan/cells.pxi"
include "scan/screen.pxi"
include "scan/scan.pxi"
