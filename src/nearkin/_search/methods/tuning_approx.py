"""Tuning constants of approximate search."""

# --- Approximate search, the only part in which they change answers ---

# Refit all of these with the `recall` suite, and then run test_recall.py.

# Below these sizes exact search is as fast.
APPROXIMATE_FROM_ROWS = 20_000
APPROXIMATE_FROM_COLUMNS = 12
APPROXIMATE_FROM_CELLS = 500_000
APPROXIMATE_ROWS_PER_NEIGHBOUR = 64  # the fewest rows for each of the k
APPROXIMATE_ALLOWED_SHARE = 0.25  # the least share of the rows that a mask must allow ...
MASK_SAMPLE = 256  # ... as judged from this many

# The forecast, which spares a build that would not pay. `Forecast` explains the terms.
FORECAST_SAMPLE = (24, 8)  # rows, and neighbours of each; whole tiles
FORECAST_MOST_CENTRES = 1024  # there are as many as the root of the number of rows, up to this
NOISE_RANK = 0.16  # above it nothing is built, even for single queries
PROBED_PER_RANK = 0.35  # times the square of log(1 / (1 - recall)), as a share of the rows
TIED_WITHIN = 0.04  # of a row's distance from the origin
PROMISING_SHARE = 0.6  # the most that lists may cost, as a share of exact search, to be worth building

# The sketches.
SKETCH_WIDTH_FACTOR = 9  # a sketch has about this times the root of the number of columns ...
SKETCH_WHOLE_UP_TO = 128  # ... unless they are so few that it keeps them all
SKETCH_VARIANCE = 0.8  # it is narrower if fewer columns hold this share of the variance, ...
SKETCH_LEAST_WIDTH = 160  # ... but has at least this many
ORIGIN_SAMPLE = 255  # rows whose median is the origin
BASIS_SAMPLE = 4096  # rows from which the principal components are found
BASIS_ITERATIONS = 2  # of subspace iteration
VARIANCE_SAMPLE = 256  # rows on which the share of the variance is measured
TAIL_WEIGHT = 0.5  # near rows have similar tails, so only this much of a tail's square counts

# The lists.
LISTS_FACTOR = 3.5  # there are this times the root of the number of rows, ...
MOST_LISTS = 4096  # ... up to this, which keeps the build linear
ROWS_PER_CENTRE = (8, 24)  # in the sample that each iteration of k-means sees
SPREAD_WEIGHT = 0.3  # few of a wide list's rows are near a query, so this much of its spread counts too
LIST_REGIONS = 32  # lists are numbered by the nearest of this many, so that near ones lie together
BUILD_CHUNK_CELLS = 1 << 20  # values that a thread takes at once while building
ASSIGN_CHUNK_CELLS = 1 << 28  # the same for finding nearest centres, as their values times rows

# How far a query looks. `Effort` explains each.
POOL_BASE = 22  # rows, ...
POOL_PER_NEIGHBOUR = 1.5  # ... and so many more for each of the k
FIRST_LISTS = 8  # at least
LEAST_GROWTH = 1.3
LEAST_DEPTH = 1.5  # plus the next
LEAST_DEPTH_PER_RARITY = 1.0  # rarity is log(1 / (1 - recall)); it multiplies the next two as well
VERIFY_DEPTH = 1.3
VERIFY_DEPTH_PER_ROOT = 0.4  # of the level: the dearer the lists, the less it pays to lose rows here
RARITY_BEYOND_L2 = 2.0  # added to it for norms that Euclidean estimates rank poorly
LIKELY_DEVIATIONS = 4  # of the cosine between random directions, ...
MOST_SQUARED_COSINE = 0.1  # ... but in few columns at most this times the rarity, ...
MOST_WIDE_SQUARED_COSINE = 0.6  # ... or this for a wide list
UNCHECKED_AS_FOR_RECALL = 0.95  # queries that nothing checks take at least this caution
ROWS_PER_VERIFIED = 4.0
MOST_VERIFIED_SHARE = 1 / 16  # of the rows
LEAST_LEVEL = 2.0  # of `Effort.depth`
LEVEL_GUESS = 4.0  # where the search for a level starts, times log(1 / (1 - recall))
LEVEL_TOLERANCE = 1.13  # the search for a level ends once it is known within this factor

# Queries that probe together.
COHORT_SIZE = 128  # more would share more lists, but their own state would not fit the cache
COHORT_POOLS_VERIFIED = 4  # a query leaves its cohort if it verifies more than this many times its pool, ...
COHORT_SHELVES = 8192  # ... or needs room for more shelves than this

# Measuring recall.
RECALL_TOLERANCE = 0.02  # how far below its target the recall of a checked batch may fall ...
STANDARD_ERRORS = 2.5  # ... with this many standard errors to spare
MISS_CORRELATION = 0.07  # between two neighbours of one query, which sets the size of a sample
LEAST_SAMPLE = 128  # queries; fewer could miss a failing part of the batch
QUERIES_PER_CHECKED = 100  # a larger sample is one in this many of its batch, ...
MOST_CHECKED_SAMPLES = 3  # ... up to this many times the full one that `sample_size` gives
CHECK_ROOM = 1.5  # a sample without misses passes with this many times the standard errors that it needs
TRIALS_PER_SAMPLE = 2  # calibration measures this many times a full sample
CHECKED_FROM_QUERIES = 256
EASED_FROM_SAMPLES = 80  # a batch this many times its sample may take less effort than the trials did; ...
EASY_EASED_FROM_SAMPLES = 12  # ... this many will do ...
EASY_MISSES = 0.5  # ... if it misses under this share of what it may
STRANGE_QUERIES = 200  # of each kind that is made up to be unlike the rows; ...
STRANGE_MEAN_OF = 8  # ... one kind is means of this many rows, ...
STRANGE_STRETCH = 2.0  # ... and one is pushed outwards by this many times its distance from those
STRANGE_TOLERANCE = 0.07  # how far below the target their recall may fall, ...
STRANGE_RISE = 1.3  # ... or else the level rises by this factor, ...
STRANGE_MOST_RISE = 3.0  # ... up to this times the calibrated one ...
STRANGE_MOST_LEVEL = 16.0  # ... or to this
NEAR_COPY_LISTS = 8  # see ListEngine.mark_near_copies
NEAR_COPY_SHARE = 0.4

# Costs, in nanoseconds. Only their ratios matter.
QUERY_COST = 3300.0  # to sketch a query, rank the centres and keep a shortlist
ESTIMATED_ROW_COST = 0.23  # for a row of a list, ...
ESTIMATED_CELL_COST = 0.0022  # ... and for each column of its sketch
VERIFIED_ROW_COST = 30.0  # for an exact distance, ...
VERIFIED_CELL_COST = 0.15  # ... and for each column
EXACT_ROW_COST = 0.06  # for a row in an exact search of many queries, ...
EXACT_CELL_COST = 0.0014  # ... and for each column
EXACT_LEAST_QUERIES = 10  # an exact search of fewer queries takes as long, since it reads all rows

# Sharing a batch among threads.
APPROXIMATE_SECONDS = 6e-6  # for a query ...
APPROXIMATE_SECONDS_PER_COST = 1.5e-10  # ... and for each unit of what exact search would cost it
APPROXIMATE_CHUNK_RANGE = (16, 2048)  # queries
