"""The few jobs that the README and docs/benchmarks.md lead with, as a table and a chart."""

import re
from statistics import median
from typing import NamedTuple

from matplotlib.figure import Figure

from bench import machine
from bench.harness import is_peer
from bench.tables import as_rows, best_settings, fastest_peer, speedup, table

BLUE, GREY = "#0072B2", "#555555"


class Job(NamedTuple):
    words: str
    suite: str
    cases: str  # a regular expression for the rows of the suite's table


JOBS = [
    Job("Search text embeddings", "embeddings", "^(minilm|mpnet)"),
    Job("The same, held to AVX2", "embeddings-avx2", "^(minilm|mpnet)"),
    Job("Search by inner product", "metrics", "^(minilm|glove|fashion).*inner_product"),
    Job("Search maps, point clouds and narrow tables", "tree", "^(building|cities|flights|shuttle)"),
    Job("Find every row's neighbours", "graphs", "^(minilm|mpnet|fashion|glove)"),
    Job("Classify or regress a mixed table", "tables", r"fit \+ predict"),
    Job("Search approximately, once built", "recall", "(batch|one query)$"),
    Job("The same, on a million rows", "recall_large", "(batch|one query)$"),
    Job("Run other libraries under the patch", "patching", "^(?!Isomap|KernelDensity)"),
]


class Measured(NamedTuple):
    job: Job
    speedups: list[float]
    peers: list[str]
    machines: list[str]


def measured(job, saved):
    speedups, peers, machines = [], {}, {}
    for name, results in saved["cases"].items():
        for label, row in as_rows(name, results).items():
            if re.search(job.cases, label) and fastest_peer(row):
                speedups.append(speedup(row))
                peers[next(filter(is_peer, best_settings(row)))] = None
                machines[machine.processor(machine.of_case(saved, name))] = None
    if not speedups:
        raise LookupError(f"no row of the suite {job.suite} matches {job.cases!r}")
    return Measured(job, speedups, [*peers], [*machines])


def times(value):
    return f"{value:.0f}" if value >= 10 else f"{value:.1f}"


def markdown(jobs, docs):
    """`docs` leads from the page that will hold the table to the folder docs/."""
    rows = [
        [
            f"[{each.job.words}]({docs}results/{each.job.suite}.md)",
            f"**{times(median(each.speedups))}**",
            f"{times(min(each.speedups))} to {times(max(each.speedups))}",
            ", ".join(each.peers),
        ]
        for each in jobs
    ]
    machines = " and ".join(dict.fromkeys(name for each in jobs for name in each.machines))
    return table([f"Job, on {machines}", "Times as fast", "Range", "Fastest peer"], rows, words=(0, 3))


def chart(jobs):
    figure = Figure(figsize=(8, 0.8 + 0.36 * len(jobs)), layout="constrained")
    ax = figure.subplots()
    for place, each in enumerate(jobs):
        middle = median(each.speedups)
        ax.plot(each.speedups, [place] * len(each.speedups), "|", color=BLUE, alpha=0.5, markersize=9)
        ax.hlines(place, min(each.speedups), max(each.speedups), color=BLUE, alpha=0.5)
        ax.plot(middle, place, "o", color=BLUE, markersize=9)
    ax.axvline(1, color=GREY, linestyle="--", linewidth=1)
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_yticks(range(len(jobs)), [each.job.words for each in jobs])
    ax.set_xlabel("Times as fast as the fastest peer: each case, and the median")
    ax.grid(axis="x", alpha=0.25)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    return figure
