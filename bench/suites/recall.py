"""Approximate search

k = 10, float32, Euclidean; a batch is 5,000 queries. The recall that each library delivered is in brackets.
A peer gets the cheapest setting that reaches the recall that nearkin delivered for the batch. Peers are
tuned on the test queries, and that is not timed; nearkin's calibration and its check of each batch are.
Times are the best of two or more, but a peer is built only once. FAISS is IVF fast-scan with re-ranking.
SymphonyQG and RaBitQ are rabitqlib's. hnswlib is left out on GloVe, where FAISS is several times as fast
to build and to search."""

from functools import partial

from bench.approximate import PEERS, recall_case
from bench.datasets import points

LEFT_OUT = {"glove": ["hnswlib"]}
CASES = [
    recall_case(name, partial(points, name, 5000), [p for p in PEERS if p not in LEFT_OUT.get(name, [])])
    for name in ("minilm", "mpnet", "glove", "fashion")
]
