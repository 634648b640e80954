"""Other metrics and stored types

Build plus search, in float32 unless a type is named. Under inner product, "uneven" multiplies each row by a
lognormal length. FAISS takes only float32, so it is given narrow rows already converted. It has nothing like
`expected_euclidean`, so there it searches the rows with means filled in, for scale."""

from functools import partial

import ml_dtypes
import numpy as np

from bench import peers
from bench.datasets import points
from bench.harness import Case, Contender
from bench.search import agreement, same_neighbours, search_case

K = 10
CHECKED_QUERIES = 50
RIVALS = {"FAISS": peers.faiss_flat, "intelex": peers.intelex, "scikit-learn": peers.scikit_learn}
SYNTHETIC = [("normal 50000x128", 1000), ("heavy 50000x64", 1000)]
SETS = {
    "manhattan": [("glove", 1000), ("fashion", 1000), ("fashion", 200), *SYNTHETIC],
    "chebyshev": [("glove", 200), ("fashion", 200), *SYNTHETIC],  # fewer queries, so that a peer may finish
}


def same_products(found, ours, X, Q, k, metric):
    def shortfalls(rows):
        """From the largest product that any row could have, so that they are positive."""
        queries = Q[:CHECKED_QUERIES].astype(float)
        products = np.einsum("qkd,qd->qk", X[rows[:CHECKED_QUERIES]].astype(float), queries)
        return np.sort(longest * np.linalg.norm(queries, axis=1, keepdims=True) - products)

    longest = 2 * np.linalg.norm(X, axis=1).max()
    return agreement(shortfalls(found), shortfalls(ours))


def product_case(name, queries, uneven=False):
    def data():
        X, Q = points(name, queries)
        if uneven:
            X = X * np.random.default_rng(0).lognormal(0, 0.5, (len(X), 1)).astype(np.float32)
        return X, Q, K, "inner_product"

    label = f"{name}{', uneven' if uneven else ''}, {queries:,} queries, k={K}, inner_product"
    return Case(label, data, {"nearkin": peers.nearkin, "FAISS": peers.faiss_flat}, same_products)


def in_float32(X, Q, k, metric):
    return X.astype(np.float32), Q.astype(np.float32), k, metric


def stored_case(name, queries, dtype):
    contenders = {
        "nearkin": peers.nearkin,
        "nearkin: float32": Contender(peers.nearkin, in_float32),
        "FAISS": Contender(peers.faiss_flat, in_float32),
    }
    label = f"{name}, {queries:,} queries, k={K}, {np.dtype(dtype).name}"
    return Case(label, lambda: (*points(name, queries, dtype), K, "euclidean"), contenders, same_neighbours)


def incomplete(name, queries, share):
    rng = np.random.default_rng(0)
    X, Q = (np.where(rng.random(rows.shape) < share, np.nan, rows) for rows in points(name, queries))
    return X, Q, K, "expected_euclidean"


def with_means(X, Q, k, metric):
    means = np.nanmean(X, axis=0)
    return np.where(np.isnan(X), means, X), np.where(np.isnan(Q), means, Q), k, "euclidean"


def expected_case(name, queries, share=0.1):
    contenders = {"nearkin": peers.nearkin, "FAISS": Contender(peers.faiss_flat, with_means)}
    label = f"{name}, {share:.0%} missing, {queries:,} queries, k={K}, expected_euclidean"
    return Case(label, partial(incomplete, name, queries, share), contenders, shared_rows)


def shared_rows(found, ours, *data):
    return np.mean((found[:, :, None] == ours[:, None]).any(axis=2))


CASES = [
    *(
        search_case(name, queries, RIVALS, metric=metric, limit=2.5)
        for metric, sets in SETS.items()
        for name, queries in sets
    ),
    product_case("minilm", 3000),
    product_case("minilm", 3000, uneven=True),
    product_case("glove", 3000),
    product_case("fashion", 2000),
    product_case("normal 100000x32", 3000, uneven=True),
    stored_case("minilm", 3000, np.float16),
    stored_case("minilm", 3000, ml_dtypes.bfloat16),
    stored_case("fashion", 2000, np.uint8),
    expected_case("normal 50000x64", 3000),
]
