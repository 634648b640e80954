# Direct search: every row of a list is verified.
include "direct/search.pxi"
