# Sparse rows: an inverted index, and graphs of precomputed distances.
