"""Every row's neighbours

Build plus `search(None, 10)`, Euclidean and float32 unless the case says otherwise. FAISS searches for
its own rows, and for one more neighbour."""

from bench.datasets import points
from bench.harness import Case
from bench.peers import faiss_flat
from bench.search import same_neighbours
from nearkin import Index

K = 10


def without_own(X, Q, k, metric):
    return Index(X, metric).search(None, k).indices


def faiss_without_first(X, Q, k, metric):
    return faiss_flat(X, Q, k + 1, metric)[:, 1:]


def graph_case(name, rows, metric="euclidean"):
    def data():
        X = points(name, 0)[0][:rows].copy()
        return X, X, K, metric

    label = f"{name}, {rows:,} rows{'' if metric == 'euclidean' else f', {metric}'}"
    return Case(label, data, {"nearkin": without_own, "FAISS": faiss_without_first}, same_neighbours, 20, 1)


CASES = [
    graph_case("minilm", 50_000),
    graph_case("mpnet", 30_000, "cosine"),
    graph_case("fashion", 30_000),
    graph_case("glove", 80_000),
    graph_case("normal 70000x128", 70_000),
    graph_case("normal 25000x768", 25_000),
]
