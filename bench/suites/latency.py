"""Few queries, and tiny inputs

100 calls of one row each on a model that is already built; `fit` plus `predict` on 100 rows; and build
plus search for a few queries."""

from functools import partial

import numpy as np
import sklearn.neighbors
import sklearnex.neighbors

import nearkin
from bench import peers
from bench.datasets import points
from bench.harness import Case, Contender
from bench.search import SCANS, same_neighbours, search_case

MODULES = {"nearkin": nearkin, "scikit-learn": sklearn.neighbors, "intelex": sklearnex.neighbors}


def row_by_row(build):
    """`build(X, ...)` returns the function that is called with each row."""
    return Contender(
        lambda call, rows: [call(row) for row in rows],
        lambda X, Q, *rest: (build(X, *rest), list(Q[:, None])),
    )


def searcher(make_index, X, k, metric):
    index = make_index(X, metric)
    return lambda row: index.search(row, k)[1]


def classifier(module, X):
    return module.KNeighborsClassifier().fit(X, np.arange(len(X)) % 3).predict


def fit_predict(module, kind, X, Q):
    return getattr(module, kind)().fit(X, np.arange(len(X)) % 3).predict(Q)


SEARCH = {
    "nearkin": row_by_row(partial(searcher, nearkin.Index)),
    "FAISS": row_by_row(partial(searcher, peers.faiss_index)),
}
PREDICT = {name: row_by_row(partial(classifier, module)) for name, module in MODULES.items()}
FEW = {"NumPy": peers.numpy_baseline, "FAISS: direct": partial(peers.faiss_flat, blas=False), **SCANS}

CASES = [
    *(
        Case(
            f"search, {name}",
            lambda name=name: (*points(name, 100), 10, "euclidean"),
            SEARCH,
            same_neighbours,
        )
        for name in ("normal 10000x128", "normal 100000x128", "fashion", "minilm")
    ),
    *(
        Case(f"predict, {name}", partial(points, name, 100, "float64"), PREDICT, limit=2)
        for name in ("normal 1000x4", "normal 100000x3", "letter", "normal 10000x128")
    ),
    *(
        Case(
            f"{kind}, {name}",
            partial(points, name, 100, "float64"),
            {library: partial(fit_predict, module, kind) for library, module in MODULES.items()},
        )
        for kind, name in [("KNeighborsClassifier", "normal 100x4"), ("KNeighborsRegressor", "normal 100x50")]
    ),
    *(search_case("minilm", queries, FEW) for queries in (1, 10, 100)),
]
