"""Serving a prepared index

Rows are float32, and the metric is Euclidean. In the first table one thread makes 10,000 single queries, each
for a random k up to 100. Meanwhile a second thread replaces a row, adds one and removes one, over and over,
and rests for a millisecond after each edit or not at all. In the second the file is in the page cache, and
is read and checked in one thread, by Python's zlib and by the zlib-ng that `load` uses. The third is the
growth of a process that builds an index of 200,000 sentences and searches it, rows included."""

import multiprocessing
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import cache, partial
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from bench.datasets import points
from bench.harness import megabytes, timed
from bench.tables import number, table
from nearkin import Index

QUERIES, MOST_K = 10_000, 100
SPARE_ROWS = 10_000  # which the editor draws from, and scales a little
SIZED_ROWS = 200_000
PIECE = 1 << 22  # bytes that are read at once


@cache
def served(name, recall):
    X, rest = points(name, QUERIES + SPARE_ROWS)
    index = Index(X, recall=recall).prepare()
    index.n_jobs = 1
    return index, rest[:QUERIES], rest[QUERIES:]


def latencies(index, Q):
    ks = np.random.default_rng(0).integers(1, MOST_K, len(Q), endpoint=True).tolist()
    return 1000 * np.array(
        [timed(index.search, arguments)[0] for arguments in zip(Q[:, None], ks, strict=True)]
    )


def edits(index, spare):
    """Makes one at each step."""
    rng = np.random.default_rng(1)
    for replaced, removed in rng.permutation(len(index) // 2 * 2).reshape(-1, 2):
        rows = spare[rng.integers(len(spare), size=2)] * rng.uniform(0.99, 1.01, (2, 1)).astype(np.float32)
        yield index.add(rows[:1], ids=[replaced])
        yield index.add(rows[1:])
        yield index.remove([removed])


def edit(index, spare, rest, done):
    count = 0
    for _ in edits(index, spare):
        count += 1
        if done.wait(rest) if rest else done.is_set():
            break
    return count


def beside_edits(name, recall, rest):
    index, Q, spare = served(name, recall)
    index, done = copy(index), Event()
    quiet = latencies(index, Q)
    with ThreadPoolExecutor(1) as editors:
        editing = editors.submit(edit, index, spare, rest, done)
        busy = latencies(index, Q)
        done.set()
    return {
        "Edits": editing.result(),
        "Median ms, no edits": np.median(quiet),
        "Median ms": np.median(busy),
        "Ratio": np.median(busy) / np.median(quiet),
        "99.9% ms": np.quantile(busy, 0.999),
        "Slowest ms, no edits": quiet.max(),
        "Slowest ms": busy.max(),
    }


def checksum(path, library):
    total, buffer = 0, memoryview(bytearray(PIECE))
    with path.open("rb") as file:
        while size := file.readinto(buffer):
            total = library.crc32(buffer[:size], total)


def loading(name, recall):
    index, Q, _ = served(name, recall)
    with tempfile.TemporaryDirectory() as folder:
        index.n_jobs = None
        index.save(path := Path(folder, "index"))
        index.n_jobs = 1
        runs = [partial(checksum, path, library) for library in (zlib, zlib_ng)]
        runs.append(lambda: Index.load(path, mmap=True).search(Q[:1], 10))
        read, read_ng, loaded = np.min([[timed(run, [])[0] for run in runs] for _ in range(3)], axis=0)
        size = path.stat().st_size / 1e6
    return {
        "File MB": size,
        "Read and check, s": read,
        "With zlib-ng, s": read_ng,
        "Load and one query, s": loaded,
        "Over zlib": loaded / read,
        "Over zlib-ng": loaded / read_ng,
    }


def our_index(X, **options):
    return Index(X, **options).prepare()


def faiss_index(description, X):
    import faiss

    index = faiss.index_factory(X.shape[1], description)
    if hasattr(index, "hnsw"):
        index.hnsw.efConstruction = 16  # quick, and the size is the same
    index.train(X[:40_000])
    index.add(X)
    return index


def usearch_index(dtype, X):
    from usearch.index import Index

    index = Index(ndim=X.shape[1], metric="l2sq", dtype=dtype, expansion_add=16)
    index.add(None, X)
    return index


def footprint(build):
    def grow(pipe):
        X = points("sentences", 0)[0][:SIZED_ROWS].copy()
        build(X[:2000])  # loads the library
        before = megabytes("RssAnon")
        index = build(X)
        index.search(X[:1], 10)
        pipe.send((megabytes("RssAnon") - before) * 1e6 / len(X))

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=grow, args=(theirs,)).start()
    theirs.close()
    return {"Bytes for each vector of 256 columns": ours.recv()}


class Job(NamedTuple):
    name: str
    run: partial


INDEXES = {"minilm, exact": ("minilm", None), "minilm, recall 0.95": ("minilm", 0.95)}
INDEXES |= {f"{name}, recall 0.95": (name, 0.95) for name in ("sentences", "sift")}
BUILDERS = {
    "nearkin, exact": our_index,
    "nearkin, recall 0.95": partial(our_index, recall=0.95),
    "nearkin, recall 0.95, float16": partial(our_index, recall=0.95, dtype="float16"),
    **{f"FAISS {name}": partial(faiss_index, name) for name in ("Flat", "IVF512,PQ128x4fs,RFlat", "HNSW16")},
    "usearch, float32": partial(usearch_index, "f32"),
    "usearch, float16": partial(usearch_index, "f16"),
}
CASES = [
    *(
        Job(f"Queries beside edits: {name}, {pace}", partial(beside_edits, *index, rest))
        for name, index in INDEXES.items()
        for pace, rest in [("resting", 0.001), ("no rest", 0)]
    ),
    *(Job(f"Loading with mmap: {name}", partial(loading, *index)) for name, index in INDEXES.items()),
    *(Job(f"Memory: {name}", partial(footprint, build)) for name, build in BUILDERS.items()),
]


def measure(case, peers=True):
    return {name: float(value) for name, value in case.run().items()}


def line(name, results):
    return f"{name:<60} " + ", ".join(f"{figure} {number(value)}" for figure, value in results.items())


def overall(cases):
    return ""


def markdown(cases):
    tables = {}
    for name, results in cases.items():
        title, _, row = name.partition(": ")
        tables.setdefault((title, *results), []).append([row, *map(number, results.values())])
    return "\n\n".join(
        f"## {title}\n\n{table(['Index', *head], rows)}" for (title, *head), rows in tables.items()
    )
