"""Costs beside the bare search

nearkin against itself. "float64" has the same rows in double precision, and "classifier" is `fit` plus
`predict`. "Index / X" is the memory that an index holds, as a multiple of float32 X."""

import numpy as np

from bench import peers
from bench.datasets import points
from bench.harness import Case, Contender, Noted, megabytes
from bench.search import same_neighbours
from nearkin import Index


def with_index_size(X, Q, k, metric):
    """Memory is read once, outside the timed runs."""
    before = megabytes()
    index = Index(X, metric)
    index.search(Q, k)
    return X, Q, k, metric, (megabytes() - before) * 1e6 / X.nbytes


def search(X, Q, k, metric, size):
    return Noted(peers.nearkin(X, Q, k, metric), {"Index / X": size})


def classify(X, Q, k, metric):
    from nearkin import KNeighborsClassifier

    KNeighborsClassifier(k, metric=metric).fit(X, np.arange(len(X)) % 10).predict(Q)


CONTENDERS = {
    "nearkin": Contender(search, with_index_size),
    "nearkin float64": Contender(
        peers.nearkin, lambda X, Q, *rest: (X.astype(float), Q.astype(float), *rest)
    ),
    "nearkin classifier": classify,
}
CASES = [
    Case(
        f"{name}, {m:,} queries",
        lambda name=name, m=m: (*points(name, m), 10, "euclidean"),
        CONTENDERS,
        same_neighbours,
    )
    for name, m in [("glove", 2000), ("fashion", 3000), ("minilm", 5000), ("normal 100000x128", 4000)]
]
