"""Edits, files and Dask

float32 rows and k = 10, on an index that is already built. Each edit is of one row, and a one-row search
follows it. The Dask cluster is on this machine, with a one-thread worker process and a shard for each
thread that the single process has."""

import os
import tempfile
from functools import partial
from pathlib import Path

import dask
import dask.array as da
from distributed import Client

import nearkin.dask
from bench.datasets import points
from bench.harness import Case, Contender, Noted, megabytes
from bench.machine import THREADS
from nearkin import Index

FOLDER = tempfile.TemporaryDirectory()
EDITS = 10_000


def adds(index, Q):
    for row in Q[:, None]:
        index.add(row)
        index.search(row, 10)


def removes(index, Q):
    for gone, row in zip(index.ids[: len(Q)], Q[:, None], strict=True):
        index.remove(gone)
        index.search(row, 10)


def searches(index, Q):
    for row in Q[:, None]:
        index.search(row, 10)


def built(run):
    return Contender(run, lambda X, Q: (Index(X), Q))


def saved(X, Q):
    path = Path(FOLDER.name, "index.nearkin")
    Index(X).save(path)
    return path, Q


def load_and_search(path, Q, mmap):
    before = megabytes("RssAnon")  # leaves out mapped pages, which the system may drop at any time
    index = Index.load(path, mmap)
    return Noted(search(index, Q), {"MB held": megabytes("RssAnon") - before})


def search(index, Q):
    return index.search(Q, 10).indices


def on_cluster(X, Q):
    os.environ["PYTHONWARNINGS"] = "ignore"  # the harness kills this process, which leaks semaphores
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
    client = Client(
        n_workers=THREADS, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    blocks = da.from_array(X, (-(-len(X) // THREADS), -1), name=False)
    index = nearkin.dask.Index(blocks)
    client.run(search, Index(X[:10]), Q[:1])  # so that no worker imports anything while it is timed
    return index, Q


CASES = [
    *(
        Case(
            f"{EDITS:,} {edit.__name__}, {name}",
            partial(points, name, EDITS),
            {"nearkin": built(edit), "nearkin without edits": built(searches)},
            lambda *_: 1,
        )
        for name in ("normal 100000x3", "normal 1000000x3")
        for edit in (adds, removes)
    ),
    *(
        Case(
            f"load(mmap={mmap}) and 1,000 queries, normal 500000x128",
            partial(points, "normal 500000x128", 1000),
            {"nearkin": Contender(partial(load_and_search, mmap=mmap), saved)},
        )
        for mmap in (False, True)
    ),
    *(
        Case(
            f"batch of {queries:,}, {name}",
            partial(points, name, queries),
            {"nearkin": built(search), "nearkin.dask": Contender(search, on_cluster)},
        )
        for name, queries in [
            ("normal 200000x64", 1),
            ("normal 200000x64", 20_000),
            ("normal 1000000x3", 200_000),
        ]
    ),
]
