"""Approximate search of a million rows

As in the table for approximate search, but nearkin's index is prepared, and its build includes that. The
sentences are means of MiniLM's word embeddings, in 256 columns. SIFT descriptors have 128, and come from
photographs."""

from functools import partial

from bench.approximate import recall_case
from bench.datasets import points

CASES = [
    recall_case(name, partial(points, name, 5000), ["SymphonyQG", "FAISS"], prepared=True)
    for name in ("sentences", "sift")
]
