"""Sixteen cores, simulated

A simulation, not a timing. The job runs with 16 threads asked for, but each parallel step's chunks run one by
one. Their times are dealt, in order, to whichever of 16 cores is free first. A step takes that long, or as
long as its chunks hold the GIL if that is longer, plus 50 µs to wake the threads; all time outside the steps
is added as it is. Memory bandwidth is not modelled. The time shown is the real one on one core."""

import heapq
import os
import signal
from time import perf_counter

import numpy as np
import pyximport

import nearkin
from bench.datasets import CACHE, points
from bench.harness import Case, Contender, Noted, timed
from nearkin._runtime import threads

CORES = 16
WAKING = 50e-6
SAMPLING = 200e-6  # seconds between looks at the GIL


class Simulation:
    """Stands in for the pool. A step inside a chunk counts as part of that chunk."""

    def __init__(self, gil):
        self.gil, self.inside = gil, False
        self.real = self.dealt = self.held = 0

    def share(self, chunks, wanted, stop):
        outermost, self.inside = not self.inside, True
        before, cores = self.gil.samples(), [0.0] * max(wanted, 1)
        while chunks.waiting:
            heapq.heapreplace(cores, cores[0] + timed(chunks.run_next, ())[0])
        if outermost:
            held, taken = np.subtract(self.gil.samples(), before)
            held = sum(cores) * held / max(taken, 1)
            self.real += sum(cores)
            self.held += held
            self.dealt += max(*cores, held) + WAKING
            self.inside = False


def simulated(job, *data):
    """The least of three runs, since a slow chunk would count for 16."""
    pyximport.install(build_dir=str(CACHE / "pyximport"))
    from bench import gil

    gil.install()
    os.environ["OMP_NUM_THREADS"] = "1"
    alone = min(timed(job, data)[0] for _ in range(3))
    os.environ["OMP_NUM_THREADS"], threads._cores = str(CORES), lambda: CORES
    runs = []
    signal.setitimer(signal.ITIMER_REAL, SAMPLING, SAMPLING)
    for _ in range(3):
        simulation, start = Simulation(gil), perf_counter()
        threads._share = simulation.share
        job(*data)
        serial = perf_counter() - start - simulation.real
        runs.append((serial + simulation.dealt, serial, simulation.held))
    signal.setitimer(signal.ITIMER_REAL, 0)
    os.environ["OMP_NUM_THREADS"] = "1"
    total, serial, held = min(runs)
    figures = {"16 cores, ms": 1e3 * total, "Serial ms": 1e3 * serial, "GIL ms": 1e3 * held}
    return job, data, figures | {"Times one core": alone / total}


def one_core(job, data, figures):
    job(*data)
    return Noted(None, figures)


def labelled(name, queries):
    X, Q = points(name, queries)
    return X, (X[:, 0] > np.median(X[:, 0])) + 2 * (X[:, 1] > np.median(X[:, 1])), Q


def classify(X, y, Q):
    nearkin.KNeighborsClassifier(10, scale="standard").fit(X, y).predict(Q)


def choose_k(X, y, Q):
    nearkin.KNeighborsClassifierCV().fit(X, y)


def search(X, y, Q):
    nearkin.Index(X).search(Q, 10)


def graph(X, y, Q):
    nearkin.Index(X).search(None, 10)


CASES = [
    Case(
        f"{title}: {name}" + f", {queries:,} queries" * (queries > 1),
        lambda job=job, name=name, queries=queries: (job, *labelled(name, queries)),
        {"nearkin": Contender(one_core, simulated)},
        rounds=1,
    )
    for title, job, name, queries in [
        ("scaled classifier", classify, "flights", 100_000),
        ("scaled classifier", classify, "normal 200000x32", 20_000),
        ("CV", choose_k, "shuttle", 1),
        ("CV", choose_k, "normal 50000x16", 1),
        ("2-D tree", search, "uniform 1000000x2", 1_000_000),
        ("2-D tree", search, "cities", 100_000),
        ("embeddings", search, "minilm", 5000),
        ("graph", graph, "normal 50000x64", 1),
    ]
]
