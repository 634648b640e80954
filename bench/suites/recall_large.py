"""Approximate search of a million rows

As in the table for approximate search. The rows are synthetic: 1,000 overlapping clusters in 24 dimensions,
mapped into 96 columns, with noise."""

from functools import partial

from bench.approximate import mixture, recall_case

PEERS = ["SymphonyQG", "RaBitQ", "ScaNN", "FAISS"]
CASES = [recall_case("mixture 1000000x96", partial(mixture, 10**6, 96, 5000), PEERS)]
