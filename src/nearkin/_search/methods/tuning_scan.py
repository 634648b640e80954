"""Tuning constants for the scan. None of them changes an answer."""

from math import inf

# When the scan builds what, in queries asked so far. Refit with the `latency` suite.
QUERIES_PER_CALL = (
    8  # what a call counts for beside its queries, since it reads all rows however few they are
)
CODES_FROM_QUERIES = 11  # codes for wide rows
CELLS_FROM_QUERIES = 32
PLAN_FROM_QUERIES = 64  # a sample's choice between those codes and cells
HEAD_FROM_QUERIES = 900  # a larger sample's choice of a head, for the sake of projecting the rows, ...
HEAD_FROM_PAIRS = 4e7  # ... and as many more as meet this many rows, for the sake of the sample
SMALL_CALL_QUERIES = 32  # an index that has had so few at a time ...
SERVED_FROM_CALLS = 64  # ... this many times is being served, and takes the form that answers soonest

# Rough seconds for one query, which decide how threads share a batch. Refit with the `latency` suite.
SCAN_SECONDS = 1e-6  # with no rows
SCAN_EXTRA_COLUMNS = 8  # what a row costs beside its columns
CODE_SECONDS = 3e-12  # for each column of each row
FLOAT_SECONDS = 2e-10  # the same without codes
SHARED_ROWS_BELOW_QUERIES = 6  # with fewer queries for each thread, the threads share the rows ...
SHARED_ROWS_BELOW_SECONDS = 0.05  # ... unless a query takes so long that Ctrl-C must be able to stop it
BUILD_THREADS_FROM_CELLS = 2e5  # values that pay for building in several threads
TASKS_PER_THREAD = 4  # several even out the load

# Cells. Refit with the `scan` suite.
CELL_ROUNDS = 8  # of making cells, each from the outliers of the round before
LAST_ROUND_BELOW_ROWS = 256
LEAST_CELL_ROWS = 1600  # smaller cells are skipped more often, but each costs a query some work
CELL_ROWS_PER_ROOT = (
    (256, 10),
    (inf, 5),
)  # below so many columns, a cell has this times the root of the rows
OBVIOUS_CUT_SHARE = 1 / 8  # a cell is cut down to this share of its size where the cut is obvious ...
OBVIOUS_CUT_ROWS = 400  # ... but not below this
FIRST_CUT_SHARE = 3 / 4  # of the rows, the largest range after the first cut
CUT_THREADS_FROM_ROWS = 20_000
BOXLESS_CELL_ROWS = 8192
CELL_AXES = 8
ALL_AXES_UP_TO = 12  # rows with so few columns keep them all as axes
LOADED_ROWS_PER_TASK = 1 << 15
CELLS_PER_TASK = 16
TRIM_FROM_SHARE = 1 / 8  # of outliers, at which the memory that they leave is given back
SHORTEST_CELL_CHUNK = 384  # queries
LONGEST_CELL_CHUNKS = (48, 4096)  # the range of the most queries in a chunk, which is set by ...
CELL_CHUNK_DOUBLES = 1 << 20  # ... the room for its queries and their distances to the boxes

AXES = {
    "sample": 128,  # differences of rows in each iteration
    "iterations": 4,
    "enough_share": 0.4,  # axes are kept if they hold this share of the variance ...
    "enough_gain": 1.6,  # ... or this many times an even share
}

# A grid's half-width is a factor times a quantile of the half-widths that single rows need. It is the light
# one unless that is over `heavy_from` times the bulk's. Then the tails are heavy, and it is the lesser of the
# heavy one, which is of the bulk, and the inner one.
_NARROW_GRID = {
    "light_quantile": 1.0,
    "light_factor": 1.15,
    "bulk_quantile": 2 / 3,
    "heavy_from": 1.8,
    "heavy_factor": 1.8,
    "inner_quantile": 1.0,
    "inner_factor": 2.0,
}
# The innermost of wide rows are everyone's neighbours, and get the finest grid.
_WIDER_GRID = _NARROW_GRID | {"heavy_factor": 1.25, "inner_quantile": 1 / 7}
GRIDS = (  # for rows below so many columns
    (17, _NARROW_GRID),
    (49, _NARROW_GRID | {"heavy_factor": 1.5}),
    (113, _WIDER_GRID),
    # Rounding errors add up over the columns, so these need a fine grid more than few outliers.
    (inf, _WIDER_GRID | {"light_quantile": 0.9, "light_factor": 1.06}),
)

_NARROW_VISITS = {
    "near_share": 0.1,  # of the sum at a query's reach: boxes this near are visited before the rest
    "typical_radius": 0.4,  # of a cell's radius: how far past its centre a query's neighbours are expected
    "strip_bytes": 1 << 18,  # of codes, which stay in the L2 cache
    "panel_rows": 8,  # the fewest rows ...
    "panel_queries": 2,  # ... and queries for which the floating-point screen lays a panel out
    "first_room": 24,  # for a query's candidates
    "most_room": 256,  # and k more; then they are verified
    "sets_per_wanted": 4,  # in looking for the best few of a strip's scores
    "crowd_per_wanted": 3,  # hits are many if they pass this times k ...
    "crowd_extra": 16,  # ... and this many more
    "growth": 4,  # how many times more are taken when the best few were too few
    "eager_shift": 4,  # the limit may lag by k >> this many rows after a strip's best hits, ...
    "usual_shift": 3,  # ... after candidates, ...
    "lazy_shift": 1,  # ... and otherwise
    "trial_tiles": 2,  # after so many tiles, a grid is poor if it lets through ...
    "poor_one_in": 4,  # ... one row in this many
}
VISITS = ((64, _NARROW_VISITS), (inf, _NARROW_VISITS | {"panel_queries": 8}))  # below so many columns

# Wide rows. Refit with the `embeddings` and `graphs` suites.
WIDE_FROM_COLUMNS = 96
PAIRS_FROM_COLUMNS = 24  # the same for a search of the rows against themselves
WIDE_FROM_ROWS = 2048
PRODUCT_CODES_FROM_ROWS = 128  # inner products have no cells to fall back on
WIDE_UP_TO_K = 1024
WIDE_UP_TO_SHARE = 1 / 8  # k, of the rows
CENTRE_SAMPLE = 256  # rows
UNEVEN_BELOW_SHARE = (
    0.8  # inner products take rows longest first if the median is below this share of the longest
)
QUANTISED_CELLS_PER_TASK = 1 << 21
ERROR_MARGINS = 3  # over the root of the columns: a first estimate's caution, about four standard errors
SHORTLIST_PER_K = 16  # a query gives up when its list passes this times k, ...
SHORTLIST_EXTRA = 256  # ... and this, ...
SHORTLIST_SHARE = 1 / 32  # ... and, unless all rows are listing at once, this share of the rows, ...
SHORTLIST_MOST = 8192  # ... up to this many
UNSETTLED_SHARE = 1 / 4  # of a batch, from which cells take over for good
WIDE_CHUNK_BYTES = 1 << 21  # of queries' codes
LONGEST_WIDE_CHUNK = 2048
SHORTEST_WIDE_CHUNK = 1280
PAIRED_ROWS = (256, 4096)  # the range of the size of the ranges of rows that meet in pairs
PAIRED_RANGES_PER_THREAD = 6

WIDE = {
    "strip_bytes": 1 << 18,  # of codes, which stay in the L2 cache
    "short_strip_bytes": 1 << 14,  # for a single tile of queries, in the L1 cache
    "headed_strip_bytes": 1 << 19,  # with heads, since only survivors' codes are read
    "refine_from_bytes": 3072,  # a shortlist is refined if a stored row is this long, ...
    "refine_from_per_k": 3,  # ... and it lists more than this times k
    "dense_one_in": 10,  # if one row in this many passes a query's head, the tile takes all the codes, ...
    "packing_rows": 2,  # ... once this many strips' worth of such rows have been rescored one by one
    "fetched_lines": 48,  # of the next strip's codes, during each tile
    "sets_per_wanted": 4,  # in looking for the best few of a strip's bounds
    "survivors_one_in": 150,  # the share of rows at which one more level of a head saves what it costs
    "level_fall": 0.3,  # a query's levels fall by this after a strip with no survivors, ...
    "level_rise": 0.6,  # ... and rise by at most this
    "near_groups": 7,  # that a query visits after its own and before the rest
}

# The plan. Refit with the `embeddings` suite.
FIRST_SAMPLE = 512  # rows, for a first look at a few directions
HEAD_SAMPLE = 4096  # rows from which the head's directions and the groups' centres are found
TEST_ROWS_SHARE = 1 / 4  # other rows, on which they are tried, for each of those
TRIAL_QUERIES = 32
TRIAL_K = 10
SUBSPACE_ITERATIONS = 2
POOR_CODES_FROM = 8  # sample rows that survive the codes for each that should
FLAT_BELOW_SHARE = 0.06  # no head is tried if the first directions hold less of the variance than this, ...
FLAT_BELOW_GAIN = 1.3  # ... or than this many times an even share
SPARE_HEAD_COLUMNS = 16  # beyond the best width for all queries together, since each uses only what it needs
WIDEST_HEAD = 256
WIDEST_HEAD_SHARE = 1 / 2  # of the columns
HALF_PRECISION_BYTES = (
    1.58  # for each column of a half-precision row, the most that its codes and head may take
)
ROW_TERM_BYTES = 24  # what a row's codes take beside their columns, and its head again
CENTRE_ITERATIONS = 2
GROUP_ROWS = 1024
MOST_GROUPS = 64
# The cost of a pair, in columns of the tile.
PAIR_COLUMNS = 20  # beside its columns
RESCORE_COLUMNS = 2500  # to rescore it ...
RESCORE_PER_COLUMN = 2.7  # ... and for each column
BOX_REACH = 2  # a query visits about as many rows as are within this many reaches of it along the axes
CELL_PAIR_FACTOR = 1.3  # cells quantise a query again and again
MUTUAL_PAIR_FACTOR = 0.6  # each pair meets once, but for two queries
MUTUAL_LISTING_COLUMNS = 8e5  # what shortlists cost each row beyond what cells would
CLEARLY_CELLS_COLUMNS = 50  # no head costs less
HEAD_BELOW_SHARE = 0.85  # of the cost of codes alone, or else a head is not worth making
