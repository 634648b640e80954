"""Tuning of reading rows, and of metrics that have no kernel."""

# Reading rows. Refit with the "overheads" suite.
READ_IN_THREADS_FROM_CELLS = 1 << 19  # fewer values are read faster than a thread wakes
CELLS_READ_AT_ONCE = 1 << 23  # short enough for Ctrl-C
CELLS_CONVERTED_AT_ONCE = 1 << 17  # transposing a column-major frame is quick only a cache's worth at a time

# Metrics that SciPy or a function computes. Refit with the "metrics" suite.
PAIRWISE_BLOCK_CELLS = 1 << 17  # a block of rows stays in the cache while a chunk of queries meets it ...
PAIRWISE_LEAST_BLOCK_ROWS = 256  # ... but has enough rows to repay a call
PAIRWISE_DISTANCES_AT_ONCE = 1 << 19
PAIRWISE_TERMS_PER_CHUNK = 1 << 28  # short enough for Ctrl-C
FUNCTION_CALLS_PER_CHUNK = 1 << 16  # likewise
