# Loops over vectors, working memory and stored rows.
include "base/vectors.pxi"
