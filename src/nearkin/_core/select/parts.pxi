# Keeping each query's nearest rows, and handing them over.
include "select/sort.pxi"
include "select/heap.pxi"
include "select/collector.pxi"
include "select/batch.pxi"
include "select/filter.pxi"
include "select/query.pxi"
include "select/answers.pxi"
include "select/given.pxi"
