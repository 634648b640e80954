# Keeping each query's nearest rows, and handing them over.
include "select/collector.pxi"
include "select/batch.pxi"
