"""Tuning constants for sharing out a batch, for selection, and for sparse rows and bits."""

# Sharing a batch among threads. Refit with the `latency` and `overheads` suites.
THREADS_FROM_SECONDS = 1.5e-4  # work that pays for waking another thread
THREADS_FROM_CELLS = 1e8  # queries times stored values, where awkward data may outlast the estimate
STOPPABLE_FROM_SECONDS = 5e-3  # work from which the calling thread only watches for Ctrl-C
STOPPABLE_FROM_CELLS = 2e9  # the same, as a chunk's queries times stored values
SECONDS_PER_NEIGHBOUR = 2e-8  # to select and write one row of an answer
CHUNKS_PER_THREAD = 4  # several even out the load
NEIGHBOURS_PER_CHUNK = 1 << 21  # bounds the memory of a chunk's collectors
PAIRS_PER_TASK = 1 << 16  # pairs of an answer that pay for a thread to copy or sort them

# Selection. Refit with the `selection` suite.
HEAP_UP_TO_K = 16  # for more rows than this, sorting a buffer now and then is faster than a heap
