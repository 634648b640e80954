"""One query with a filter

100 calls of one query each, for k = 10, on a prepared exact index of float32 rows. Each has its own random
filter, given as a mask, as ids, or as a stored group. FAISS's flat index gets the same mask or ids, and for a
group its ids. It takes them through `IDSelectorArray` or, for a mask, `IDSelectorBitmap` if that is faster.
Both sides have one thread."""

import numpy as np

from bench.datasets import points
from bench.harness import Case, Contender
from nearkin import Index

K, CALLS = 10, 100


def data(name, share):
    X, Q = points(name, CALLS)
    rng, count = np.random.default_rng(0), round(1 / share)
    return X, Q[:, None], rng.integers(count, size=len(X)), rng.integers(count, size=CALLS).tolist()


def calls(search, Q, filters):
    return np.vstack([search(query, each) for query, each in zip(Q, filters, strict=True)])


def ours(form):
    def prepare(X, Q, labels, wanted):
        if form == "text group":
            labels, wanted = np.char.add("tenant ", labels.astype(str)), [f"tenant {each}" for each in wanted]
        index = Index(X, n_jobs=1, groups=labels).prepare()
        if form == "mask":
            return lambda query, mask: index.search(query, K, mask).indices, Q, [labels == w for w in wanted]
        if form == "ids":
            lists = [np.flatnonzero(labels == each) for each in wanted]
            return lambda query, ids: index.search(query, K, among=ids).indices, Q, lists
        return lambda query, label: index.search(query, K, group=label).indices, Q, wanted

    return Contender(calls, prepare)


def theirs(form, bitmap=False):
    def prepare(X, Q, labels, wanted):
        import faiss

        faiss.omp_set_num_threads(1)
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)

        def search(query, rows):
            if form == "mask":
                rows = np.packbits(rows, bitorder="little") if bitmap else rows.nonzero()[0]
            selector = (faiss.IDSelectorBitmap if bitmap else faiss.IDSelectorArray)(rows)
            return index.search(query, K, params=faiss.SearchParameters(sel=selector))[1]

        masks = [labels == each for each in wanted]
        return search, Q, masks if form == "mask" else [*map(np.flatnonzero, masks)]

    return Contender(calls, prepare)


CASES = [
    Case(
        f"{name}, {share:.1%} allowed @ {form}",
        lambda name=name, share=share: data(name, share),
        {"nearkin": ours(form), "FAISS: array": theirs(form)}
        | ({"FAISS: bitmap": theirs(form, bitmap=True)} if form == "mask" else {}),
    )
    for name in ("minilm", "glove")
    for share in (0.001, 0.01, 0.05)
    for form in ("mask", "ids", "integer group", "text group")
]
