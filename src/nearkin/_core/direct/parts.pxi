# Direct search: rows are read where they lie, and nothing is built.
include "direct/products.pxi"
include "direct/search.pxi"
