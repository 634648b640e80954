"""
Serving an index that changes
=============================

Two threads answer requests, each for one tenant's documents, while a third replaces, adds and removes rows.
The program takes no lock.
"""

from concurrent.futures import ThreadPoolExecutor
from threading import Event
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np

from nearkin import Index

ROWS, COLUMNS, REQUESTS = 20_000, 64, 1000
TENANTS = np.array([f"tenant {number}" for number in range(50)])

rng = np.random.default_rng(0)
keys = rng.choice(10**12, ROWS, replace=False)
index = Index(
    rng.normal(size=(ROWS, COLUMNS)),
    "cosine",
    n_jobs=1,
    ids=keys,
    groups=TENANTS[keys % len(TENANTS)],
    dtype="float32",
).prepare()
done = Event()


def edit():
    """Replace some documents and add others, which are removed again."""
    rng, edits = np.random.default_rng(1), 0
    while not done.wait(0.002):
        new = index.next_id + np.arange(5)
        changed = np.concatenate([rng.choice(keys, 5, replace=False), new])
        index.add(rng.normal(size=(10, COLUMNS)), ids=changed, groups=TENANTS[changed % len(TENANTS)])
        index.remove(new)
        edits += 2
    return edits


def answer(request):
    """One tenant's ten nearest documents. Returns the seconds that it took."""
    query, tenant = np.random.default_rng(request).normal(size=(1, COLUMNS)), request % len(TENANTS)
    start = perf_counter()
    _, ids = index.search(query, 10, group=TENANTS[tenant], radius=np.inf)
    seconds = perf_counter() - start
    assert (ids[ids >= 0] % len(TENANTS) == tenant).all()
    return seconds


with ThreadPoolExecutor(1) as editors, ThreadPoolExecutor(2) as servers:
    editing = editors.submit(edit)
    try:
        milliseconds = 1000 * np.array(list(servers.map(answer, range(REQUESTS))))
    finally:
        done.set()

print(f"{REQUESTS} requests beside {editing.result()} edits of {index}")
print(f"median {np.median(milliseconds):.2f} ms, slowest {milliseconds.max():.2f} ms")

figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.ecdf(milliseconds)
ax.set(xscale="log", xlabel="milliseconds", ylabel="share of the requests answered")
plt.show()
