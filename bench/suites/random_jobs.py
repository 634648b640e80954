"""Jobs drawn at random

Each job is one search of rows that have no index yet, beside the fastest of FAISS, NumPy, scikit-learn, SciPy
and pykdtree. Its rows (10 to a million), queries (1 to a million) and k (1 to 100) are drawn evenly in their
logarithms, and drawn again if the job would take more than a few tenths of a second. One in five asks for a
radius that holds about k rows, and one in five has a mask, which a peer applies by copying the rows that it
allows. The peers that scan round to float32 and leave a radius's rows unsorted, where nearkin measures every
answer in float64 and sorts it. FAISS and pykdtree are also tried in one thread, and the quicker counts.
`NEARKIN_BENCH_SEED` draws other jobs."""

import os
from functools import cache, partial
from statistics import geometric_mean, median
from typing import NamedTuple

import faiss
import numpy as np
from matplotlib.figure import Figure

import nearkin
from bench import harness, peers, tables
from bench.datasets import SYNTHETIC, points
from bench.harness import OURS, Case, Contender

DEFAULT = False
SEED = int(os.environ.get("NEARKIN_BENCH_SEED", "5"))  # one that no constant was fitted to
JOBS = 200
# Name: (rows, columns).
REAL = {
    "cities": (200_000, 2),
    "flights": (300_000, 8),
    "shuttle": (58_000, 9),
    "letter": (20_000, 16),
    "glove": (400_000, 50),
    "word means": (74_000, 384),
    "fashion": (70_000, 784),
}
METRICS = {"euclidean": 0.5, "cosine": 0.15, "inner_product": 0.15, "manhattan": 0.1, "chebyshev": 0.1}
MOST_VALUES = 1e7  # in the rows, or the queries
MOST_NEIGHBOURS = 2e6
MOST_TERMS = 2e9  # of a scan, where a row counts for ROW_COLUMNS more than it has
ROW_COLUMNS = 32
TREE_COLUMNS = 16  # the most for which the peers' trees are tried ...
SURE_TREE_COLUMNS = 3  # ... and for which they make a scan needless
SLOW_PEER = 0.01  # seconds


class Job(NamedTuple):
    kind: str
    rows: int
    columns: int
    queries: int
    k: int
    metric: str
    by_radius: bool
    allowed_share: float
    dtype: str

    @property
    def terms(self):
        """Weighed by what they cost a peer: only products have a BLAS."""
        weight = 4 if self.metric in ("manhattan", "chebyshev") else 1
        return weight * self.rows * self.queries * (self.columns + ROW_COLUMNS)

    @property
    def suits_trees(self):
        return self.columns <= TREE_COLUMNS and self.metric in peers.POWERS

    @property
    def is_short(self):
        return (
            max(self.rows, self.queries) * self.columns <= MOST_VALUES
            and self.queries * self.k <= MOST_NEIGHBOURS
            and 2 * self.k <= self.rows * self.allowed_share
            and self.rows + self.queries <= REAL.get(self.kind, [np.inf])[0]
            and (self.terms <= MOST_TERMS or (self.suits_trees and self.columns <= SURE_TREE_COLUMNS))
        )

    def __str__(self):
        parts = [
            f"{self.kind} {self.rows:,} x {self.columns} {self.dtype}",
            f"{self.queries:,} queries",
            f"radius of {self.k} rows" if self.by_radius else f"k={self.k}",
            self.metric,
        ]
        return ", ".join(parts + [f"{self.allowed_share:.0%} allowed"] * (self.allowed_share < 1))


def draw(rng):
    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    kind = str(rng.choice([*REAL, *SYNTHETIC]))
    return Job(
        kind,
        round(between(10, 1e6)),
        REAL[kind][1] if kind in REAL else round(between(2, 512)),
        round(between(1, 1e6)),
        round(between(1, 100)),
        str(rng.choice([*METRICS], p=[*METRICS.values()])),
        rng.random() < 0.2,
        between(0.01, 0.9) if rng.random() < 0.2 else 1,
        "float64" if rng.random() < 0.2 else "float32",
    )


def jobs(seed):
    rng, drawn = np.random.default_rng(seed), []
    while len(drawn) < JOBS:
        drawn += [job] if (job := draw(rng)).is_short else []
    return drawn


@cache
def shuffled(name):
    return points(name, 0)[0]


def data(job):
    count = job.rows + job.queries
    both = shuffled(job.kind) if job.kind in REAL else points(f"{job.kind} {count}x{job.columns}", 0)[0]
    X, Q = both[: job.rows].astype(job.dtype), both[job.rows : count].astype(job.dtype)
    allow = None
    if job.allowed_share < 1:
        allow = np.random.default_rng(0).permutation(job.rows) < job.rows * job.allowed_share
    radius = None
    if job.by_radius:
        radius = float(
            np.median(
                [np.sort(distances(q, X[allow] if allow is not None else X, job))[job.k - 1] for q in Q[:5]]
            )
        )
    return job, X, Q, radius, allow


def distances(q, X, job):
    q, X = q.astype(float), X.astype(float)
    if job.metric in peers.POWERS:
        return np.linalg.norm(X - q, peers.POWERS[job.metric], axis=1)
    return (
        -X @ q if job.metric == "inner_product" else 1 - X @ q / np.linalg.norm(X, axis=1) / np.linalg.norm(q)
    )


def ours(job, X, Q, radius, allow):
    if radius is None:
        return nearkin.knn(X, Q, job.k, job.metric, allow=allow).indices
    return nearkin.Index(X, job.metric, copy=False).within(Q, radius, allow).offsets[-1]


def faiss_within(X, Q, radius, metric, blas=True):
    faiss.cvar.distance_compute_blas_threshold = 0 if blas else 2**31 - 1
    if metric == "cosine":
        X, Q = peers.unit_rows(X), peers.unit_rows(Q)
    theirs = {"euclidean": radius**2, "cosine": 1 - radius, "inner_product": -radius}.get(metric, radius)
    return peers.faiss_index(X, metric).range_search(Q, theirs)[0][-1]


def scipy_within(X, Q, radius, metric):
    found = peers.scipy_index(X).query_ball_point(
        Q, radius, peers.POWERS[metric], workers=peers.scipy_workers(Q)
    )
    return sum(map(len, found))


def by_peer(search, job, X, Q, radius, allow):
    if allow is None:
        return search(X, Q, job.k if radius is None else radius, job.metric)
    rows = np.flatnonzero(allow)
    found = by_peer(search, job, X.take(rows, 0), Q, radius, None)
    return rows[found] if radius is None else found


def contenders(job):
    """Those that may be the fastest, the likeliest first."""
    searches, multiplies = {}, job.metric not in ("manhattan", "chebyshev")
    if job.suits_trees:
        if job.metric == "euclidean" and not job.by_radius:
            searches["pykdtree"] = peers.pykdtree_tree
        searches["SciPy"] = scipy_within if job.by_radius else peers.scipy_tree
    if job.terms <= MOST_TERMS:
        flat = faiss_within if job.by_radius else peers.faiss_knn
        if multiplies and job.queries > 1:
            searches["FAISS: BLAS"] = flat
        if not multiplies or job.queries < 100:
            searches["FAISS: direct"] = partial(flat, blas=False)
        if multiplies and not job.by_radius:
            searches["NumPy"] = peers.numpy_baseline
        if (
            job.dtype == "float64"
            and job.terms > MOST_TERMS / 100
            and not job.by_radius
            and job.metric in peers.POWERS
        ):
            searches["scikit-learn"] = peers.scikit_learn
    settings = {name: partial(by_peer, search) for name, search in searches.items()}
    alone = {
        f"{name}{',' if ':' in name else ':'} one thread": Contender(run, peers.in_one_thread)
        for name, run in settings.items()
        if name.startswith(("FAISS", "pykdtree"))
    }
    return {OURS: ours} | settings | alone


def check(theirs, found, job, X, Q, radius, allow):
    """A peer rounds to float32, so it may differ near the radius or find farther rows, but no nearer."""
    if radius is not None:
        return (min(theirs, found) + 1) / (max(theirs, found) + 1)
    agreed = []
    for q, *answers in zip(Q[:20], np.reshape(theirs, found.shape), found, strict=False):
        peer, own = (np.sort(distances(q, X[rows], job)) for rows in answers)
        slack = 1e-9 * np.abs(own) + 1e-12
        if (peer < own - slack).any() and len(set(answers[0].tolist())) == job.k:
            raise AssertionError("A peer found a nearer row than nearkin did.")
        agreed.append(np.mean(peer <= own[-1] + slack[-1]))
    return np.mean(agreed)


CASES = [Case(str(job), partial(data, job), contenders(job), check, limit=1, rounds=1) for job in jobs(SEED)]

measure, line = harness.measure, tables.line


def _outcomes(cases):
    """(speed-up, the peer's seconds, name) of each job, the worst first."""
    return sorted(
        (tables.speedup(each), tables.fastest_peer(each)["seconds"], name) for name, each in cases.items()
    )


def overall(cases):
    outcomes = _outcomes(cases)
    ratios = [ratio for ratio, *_ in outcomes]
    slow = [ratio for ratio, seconds, _ in outcomes if seconds > SLOW_PEER]
    return (
        f"Over {len(ratios)} jobs, against the fastest peer: median {median(ratios):.1f}x, geometric mean "
        f"{geometric_mean(ratios):.1f}x, and {sum(ratio < 1 for ratio in ratios)} under 1x. "
        f"Of the {len(slow)} that take the peer over {1000 * SLOW_PEER:.0f} ms, "
        f"{sum(ratio < 2 for ratio in slow)} are under 2x."
    )


def markdown(cases):
    worst = {name: cases[name] for *_, name in _outcomes(cases)[:5]}
    return f"{overall(cases)}\n\n## The five worst\n\n{tables.markdown(worst)}"


def picture(cases):
    """A figure, and its description."""
    ratios, seconds, _ = zip(*_outcomes(cases), strict=True)
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    by_time, spread = figure.subplots(1, 2, sharey=True, width_ratios=[4, 1])
    by_time.scatter(1000 * np.array(seconds), ratios, s=16, color="#0072B2")
    by_time.set(
        xscale="log",
        yscale="log",
        xlabel="The fastest peer's time, in ms",
        ylabel="Times as fast as that peer",
    )
    by_time.yaxis.set_major_formatter("{x:g}x")
    by_time.xaxis.set_major_formatter("{x:g}")
    spread.hist(ratios, np.geomspace(min(ratios), max(ratios), 25), orientation="horizontal", color="#0072B2")
    spread.set(xlabel="Jobs")
    for ax in by_time, spread:
        ax.axhline(1, color="grey", linestyle="--", linewidth=1)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, "Each job's speed-up against its peer's time, and the spread of the speed-ups"
