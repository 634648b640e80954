# Loops over vectors, working memory and stored rows.
include "base/margins.pxi"
include "base/vectors.pxi"
include "base/memory.pxi"
include "base/matrix.pxi"
include "base/survey.pxi"
include "base/dlpack.pxi"
