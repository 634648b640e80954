"""Embeddings and very wide rows

Build plus search, Euclidean and float32 unless the case says otherwise. "minilm" and "mpnet" are sentence
embeddings with 384 and 768 columns. "normal" rows have no leading directions, so every column of every
pair is multiplied. "uneven" multiplies each row by a lognormal number."""

import numpy as np

from bench import peers
from bench.datasets import points
from bench.harness import Case
from bench.search import same_neighbours, search_case

RIVALS = {"FAISS": peers.faiss_flat, "NumPy": peers.numpy_baseline}


def uneven(name, queries):
    rng = np.random.default_rng(0)
    X, Q = (rows * rng.lognormal(0, 0.5, (len(rows), 1)).astype(np.float32) for rows in points(name, queries))
    return X, Q, 10, "euclidean"


CASES = [
    search_case("minilm", 5000, RIVALS),
    search_case("minilm", 5000, RIVALS, metric="cosine"),
    search_case("mpnet", 5000, RIVALS),
    search_case("mpnet", 5000, RIVALS, metric="cosine"),
    search_case("fashion", 5000, RIVALS),
    search_case("normal 30000x1536", 3000, RIVALS),
    search_case("normal 15000x3072", 3000, RIVALS),
    Case(
        "normal 50000x256, uneven, 4,000 queries, k=10",
        lambda: uneven("normal 50000x256", 4000),
        {"nearkin": peers.nearkin, **RIVALS},
        same_neighbours,
    ),
]
