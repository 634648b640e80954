"""Approximate search

k = 10, float32, Euclidean; a batch is 5,000 queries. The recall that each library delivered is in brackets.
A peer gets the cheapest setting that reaches the recall that nearkin delivered for the batch. Peers are
tuned on the test queries, and that is not timed; nearkin's calibration and its check of each batch are.
Times are the best of two or more, but a peer is built only once. FAISS is IVF fast-scan with re-ranking.
SymphonyQG and RaBitQ are rabitqlib's. Only the two fastest peers on MiniLM are timed on the other sets."""

from functools import partial

from bench.approximate import PEERS, recall_case
from bench.datasets import points

CASES = [
    recall_case(name, partial(points, name, 5000), PEERS if name == "minilm" else ["SymphonyQG", "FAISS"])
    for name in ("minilm", "glove", "fashion")
]
