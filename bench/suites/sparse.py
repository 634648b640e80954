"""Sparse rows

Build plus search on synthetic TF-IDF rows: 100,000 documents of about 60 words, drawn from 50,000 by
Zipf's law. Without the 100 commonest words, as after removing stop words, few pairs of rows share any."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer

from bench import peers
from bench.harness import Case
from bench.search import agreement
from nearkin import Index

DOCUMENTS, QUERIES, WORDS, LENGTH = 100_000, 1000, 50_000, 60


def documents(stop_words, metric):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(DOCUMENTS + QUERIES, dtype=np.int32), rng.poisson(LENGTH, DOCUMENTS + QUERIES))
    words = ((1 + stop_words) * (WORDS / (1 + stop_words)) ** rng.random(len(rows))).astype(np.int32)
    X = TfidfTransformer().fit_transform(csr_array((np.ones(len(rows)), (rows, words))))
    return X[QUERIES:], X[:QUERIES], 10, metric


def same_neighbours(found, ours, X, Q, k, metric):
    """The rows have unit length, so both metrics order them by their dot products."""
    products = (Q[:50] @ X.T).toarray()
    return agreement(*(np.sort(1 - np.take_along_axis(products, each[:50], 1)) for each in (found, ours)))


def our_distances(X, Q, k, metric):
    return Index(X, metric).search(Q, k).distances


def by_product(X, Q, k, metric):
    """What one would write without a library, since scikit-learn takes neither metric on sparse rows."""
    if metric == "jaccard":
        X, Q = X.sign(), Q.sign()
    products, sizes, found = Q @ X.T, np.diff(X.indptr), []
    for i in range(Q.shape[0]):
        line = slice(*products.indptr[i : i + 2])
        shared, rows = products.data[line], products.indices[line]
        union = sizes[rows] + Q.indptr[i + 1] - Q.indptr[i] - shared
        distances = 1 - shared / union if metric == "jaccard" else -shared
        found.append(np.sort(np.partition(distances, k)[:k]))
    return found


CASES = [
    Case(
        f"{words}, {QUERIES:,} queries, {metric}",
        partial(documents, stop_words, metric),
        {"nearkin": peers.nearkin, "scikit-learn": peers.scikit_learn},
        same_neighbours,
    )
    for words, stop_words, metric in [
        ("all words", 0, "cosine"),
        ("no stop words", 100, "cosine"),
        ("no stop words", 100, "euclidean"),
    ]
] + [
    Case(
        f"no stop words, {QUERIES:,} queries, {metric}",
        partial(documents, 100, metric),
        {"nearkin": our_distances, "SciPy: product": by_product},
    )
    for metric in ("inner_product", "jaccard")
]
