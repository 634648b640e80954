"""Boolean rows

Build plus search for 10 neighbours, on packed bits. Embeddings and images are binarised at each column's
median. The fingerprints are synthetic: molecules in families, with about 50 of 2,048 bits set, some far more
often than others. FAISS has no Jaccard index for bits, so there it uses Hamming distance, for scale."""

from functools import partial

import faiss
import numpy as np

from bench.datasets import points
from bench.harness import Case
from nearkin import Index

K = 10
FAMILIES, FAMILY_BITS, OWN_BITS = 2000, 35, 15


def uniform(rows, bits):
    return np.random.default_rng(0).integers(0, 256, (rows, bits // 8), np.uint8)


def binarised(name):
    X = np.vstack(points(name, 1))
    return np.packbits(np.greater(X, np.median(X[:2000], axis=0)), axis=1)


def fingerprints(rows, bits):
    rng = np.random.default_rng(0)
    family = rng.random((FAMILIES, FAMILY_BITS))[rng.integers(FAMILIES, size=rows)]
    draws = np.hstack([family, rng.random((rows, OWN_BITS))])
    kept = rng.random(draws.shape) < rng.uniform(0.6, 1.2, (rows, 1))
    X = np.zeros((rows, bits), bool)
    X[np.nonzero(kept)[0], (bits * draws[kept] ** 2).astype(int)] = True
    return np.packbits(X, axis=1)


def split(make, queries, metric):
    """With no number of queries, the rows are searched for their own neighbours."""
    X = np.random.default_rng(0).permutation(make())
    return (X[queries:], X[:queries], metric) if queries else (X, None, metric)


# Each returns the distances, in bits.
def nearkin(X, Q, metric):
    return Index(X, metric, metric_params={"packed": True}).search(Q, K).distances * (8 * X.shape[1])


def faiss_flat(X, Q, metric, heap=True):
    index = faiss.IndexBinaryFlat(8 * X.shape[1])
    index.use_heap = heap
    index.add(X)
    return index.search(X, K + 1)[0][:, 1:] if Q is None else index.search(Q, K)[0]


def same_distances(theirs, ours, X, Q, metric):
    """Under another metric than FAISS's there is nothing to compare."""
    return np.mean(theirs == ours.round()) if metric == "hamming" else np.nan


def bits_case(name, make, queries=2000, metric="hamming"):
    contenders = {
        "nearkin": nearkin,
        "FAISS: heap": faiss_flat,
        "FAISS: counts": partial(faiss_flat, heap=False),
    }
    asked = f"{queries:,} queries" if queries else "self-search"
    return Case(
        f"{name}, {asked}, {metric}", partial(split, make, queries, metric), contenders, same_distances
    )


CASES = [
    *(bits_case(f"uniform 100000x{bits}", partial(uniform, 102_000, bits)) for bits in (64, 256, 1024, 2048)),
    bits_case("uniform 10000x256", partial(uniform, 12_000, 256)),
    *(bits_case(name, partial(binarised, name)) for name in ("minilm", "mpnet", "fashion")),
    bits_case("uniform 30000x256", partial(uniform, 30_000, 256), None),
    *(
        bits_case("fingerprints 100000x2048", partial(fingerprints, 102_000, 2048), metric=metric)
        for metric in ("hamming", "jaccard")
    ),
]
