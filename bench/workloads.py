"""Short searches on one thread that between them take every route. `bench.suites.sweep` times them."""

from functools import cache, partial
from time import process_time
from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_array

from bench.datasets import load, points
from nearkin import Index
from nearkin._search.methods.approximate.graph import Graph

MOST_QUERIES = 5000


@cache
def rows_and_queries(name, rows):
    X, Q = points(name, MOST_QUERIES)
    return X[:rows].copy(), Q.copy()


def with_gaps(A):
    return np.where(np.random.default_rng(0).random(A.shape) < 0.1, np.nan, A)


def batch(name, rows, queries, k=10, change=np.asarray, **options):
    """Build plus search. With no number of queries, the rows are searched for their own neighbours."""
    X, Q = rows_and_queries(name, rows)
    X, Q = change(X), queries and change(Q[:queries])
    return lambda: Index(X, n_jobs=1, **options).search(Q, k)


def singly(name, rows, queries, **options):
    X, Q = rows_and_queries(name, rows)

    def run():
        index = Index(X, n_jobs=1, **options)
        for i in range(queries):
            index.search(Q[i : i + 1], 10)

    return run


def linked(name, rows, queries):
    """A graph's build, and single queries. Below a million rows, lists would seem as quick."""
    X, Q = rows_and_queries(name, rows)

    def run():
        with patch.object(Graph, "_cost", lambda *_: 0):
            index = Index(X, recall=0.95, n_jobs=1).prepare()
        for i in range(queries):
            index.search(Q[i : i + 1], 10)

    return run


def served(name, rows, queries):
    """Single queries alone, on an index that has built all it needs."""
    X, Q = rows_and_queries(name, rows)
    index = Index(X, n_jobs=1)
    index.prepare()
    return lambda: [index.search(Q[i : i + 1], 10) for i in range(queries)]


def by_radius(name, rows, queries):
    X, Q = rows_and_queries(name, rows)
    radius = np.median(Index(X).search(Q[:50], 30).distances[:, -1])
    return lambda: Index(X, n_jobs=1).within(Q[:queries], radius)


def from_table(name, rows, queries):
    X = load(name)[0].select_dtypes("number").to_numpy(float)
    return lambda: Index(X[:rows], n_jobs=1).search(X[-queries:], 10)


# Each returns the function to time. A constant is tried on the first few that read it, so neighbours differ.
SWEPT = {
    "glove": partial(batch, "glove", 50_000, 1000),
    "word means": partial(batch, "word means", 16_000, 3600),
    "flights": partial(batch, "flights", 100_000, 5000),
    "letter": partial(batch, "letter", 15_000, 5000),
    "fashion": partial(batch, "fashion", 15_000, 4000),
    "heavy tails": partial(batch, "heavy 40000x32", 40_000, 1000),
    "fashion, own rows": partial(batch, "fashion", 6000, None),
    "cities": partial(batch, "cities", 100_000, 5000, k=30),
    "shuttle": partial(batch, "shuttle", 50_000, 5000),
    "diamonds": partial(from_table, "diamonds", 45_000, 5000),
    "word means, singly": partial(singly, "word means", 16_000, 400),
    "glove, k=200": partial(batch, "glove", 30_000, 400, k=200),
    "glove, own rows": partial(batch, "glove", 10_000, None),
    "glove, inner product": partial(batch, "glove", 50_000, 1000, metric="inner_product"),
    "fashion, manhattan": partial(batch, "fashion", 5000, 300, metric="manhattan"),
    "glove, radius": partial(by_radius, "glove", 30_000, 500),
    "clusters": partial(batch, "clusters 20000x128", 20_000, 1000),
    "noise": partial(batch, "normal 4000x1536", 4000, 500),
    "fashion, bits": partial(batch, "fashion", 15_000, 1000, change=lambda A: A > 127, metric="jaccard"),
    "fashion, sparse": partial(batch, "fashion", 8000, 200, change=lambda A: csr_array(A * (A > 230))),
    "letter, gaps": partial(batch, "letter", 15_000, 1000, change=with_gaps, metric="nan_euclidean"),
    "letter, canberra": partial(batch, "letter", 10_000, 100, metric="canberra"),
    "glove, recall": partial(batch, "glove", 120_000, 5000, recall=0.9),
    "fashion, recall": partial(batch, "fashion", 25_000, 5000, recall=0.95),
    "word means, recall, singly": partial(singly, "word means", 25_000, 1000, recall=0.9),
    "sentences, graph": partial(linked, "sentences", 100_000, 5000),
}
WORKLOADS = SWEPT | {
    "minilm": partial(batch, "minilm", 70_000, 5000),
    "minilm, served": partial(served, "minilm", 70_000, 300),
    "glove, served": partial(served, "glove", 10_000, 1000),
    "glove, 20 columns": partial(batch, "glove", 200_000, 1000, change=lambda A: A[:, :20].copy()),
    "cities, own rows": partial(batch, "cities", 50_000, None, k=30),
    "fashion, k=100": partial(batch, "fashion", 60_000, 5000, k=100),
    "word means, own rows": partial(batch, "word means", 10_000, None, k=30),
    "word means, k=100": partial(batch, "word means", 16_000, 3600, k=100),
    "fashion, inner product": partial(batch, "fashion", 15_000, 1000, metric="inner_product"),
    "fashion, half sparse": partial(batch, "fashion", 8000, 200, change=csr_array),
    "flights, scanned": partial(batch, "flights", 50_000, 2000, algorithm="brute"),
    "shuttle, scanned": partial(batch, "shuttle", 50_000, 2000, algorithm="brute"),
    "adult": partial(from_table, "adult", 27_000, 5000),
}


def cpu_seconds(run):
    start = process_time()
    run()
    return process_time() - start
