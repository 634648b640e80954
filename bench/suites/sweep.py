"""What each tuning constant and optional part is worth

Each number in `methods/tuning.py` is halved and doubled, on the first few of `bench/workloads.py` that read
it. The figures are CPU time on one thread over that with the usual value, on the workload where they differ
most. A setting that seems to matter is timed again, in turns with the usual one. Constants that share work
among threads show nothing here: the `cores` and `latency` suites time those.

Each optional part of exact search is also switched off in turn, on real rows that it is meant for."""

from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from math import inf, log
from types import ModuleType
from unittest.mock import patch

import numpy as np

from bench.workloads import SWEPT, WORKLOADS, cpu_seconds
from nearkin._search.methods import trial, tuning
from nearkin._search.methods.scan import Scan, plan, wide
from nearkin._search.store import block

DEFAULT = False
MOST_WORKLOADS = 3  # for each constant
MATTERS_FROM = 1.1
REPEATS = 3
FACTORS = {"halved": 0.5, "doubled": 2}
ABOVE_ONE = ("LEAST_GROWTH",)  # or else a loop never ends, so its excess over 1 is scaled


def off(**settings):
    return patch.multiple(tuning, **settings)


def in_given_order(stage, request):
    return np.arange(request.size, dtype=np.int32)


# What switches each off, and its workloads.
PARTS = {
    "heads": (off(HEAD_FROM_QUERIES=inf), "minilm", "fashion"),
    "clusters of rows under heads": (patch.object(plan, "isqrt", lambda _: 1), "minilm", "fashion"),
    "queries sorted by cluster": (
        patch.object(wide.WideStage, "_by_cluster", in_given_order),
        "minilm",
        "fashion, k=100",
    ),
    "all codes where many pass a head": (
        patch.object(wide, "rescoring_cost", lambda _: 0),
        "word means, k=100",
    ),
    "fetching codes ahead": (off(FETCHED_LINES=0), "minilm", "minilm, served"),
    "a first try with an unproven limit": (
        off(ERROR_MARGINS=inf),
        "word means, k=100",
        "word means, own rows",
    ),
    "the self-join": (off(SELF_JOIN_FROM_COLUMNS=inf), "fashion, own rows", "glove, own rows"),
    "longest rows first": (off(UNEVEN_BELOW_SHARE=0), "fashion, inner product", "glove, inner product"),
    "one call for a single query": (patch.object(Scan, "nearest_at_once", lambda *_: None), "glove, served"),
    "boxes round cells": (off(CELL_ROWS=2**30), "glove", "flights, scanned"),
    "cells for outliers": (off(CELL_ROUNDS=1), "flights, scanned", "shuttle, scanned"),
    "a sample's radius for large k": (patch.object(block, "GUESS_FROM", inf), "glove, k=200"),
    "the tree's guess": (patch.dict(tuning.THRESHOLD_GUESSING, from_k=2**30), "cities, own rows"),
    "a trial on a small tree": (
        patch.object(trial, "_saves_a_build", lambda _: False),
        "letter",
        "glove, 20 columns",
    ),
    "folding identical rows": (off(COPIES_IN_SAMPLE=inf), "adult", "diamonds"),
    "dense posting lists": (off(DENSE_LIST_SHARE=2), "fashion, half sparse"),
}
# A field of a dict goes by NAME.field.
CONSTANTS = [
    f"{name}.{field}".rstrip(".")
    for name, value in vars(tuning).items()
    if name.isupper() and isinstance(value, int | float | dict)
    for field in (value if isinstance(value, dict) else [""])
]
CASES = [*PARTS, *CONSTANTS]


@cache
def prepared(workload):
    """The function to time, its usual time, and the constants that it reads."""
    run, names = WORKLOADS[workload](), set()

    class Watched(ModuleType):
        def __getattribute__(self, name):
            names.add(name)
            return super().__getattribute__(name)

    tuning.__class__ = Watched
    run()
    tuning.__class__ = ModuleType
    return run, min(cpu_seconds(run) for _ in range(REPEATS)), names


@contextmanager
def scaled(constant, factor):
    name, _, field = constant.partition(".")
    holder, key = (getattr(tuning, name), field) if field else (vars(tuning), name)
    usual = holder[key]
    holder[key] = max(1, int(usual * factor)) if isinstance(usual, int) else usual * factor
    if name in ABOVE_ONE:
        holder[key] = 1 + (usual - 1) * factor
    try:
        yield
    finally:
        holder[key] = usual


def effect(ratios):
    return max(abs(log(ratio)) for ratio in ratios)


def matters(ratios):
    return effect(ratios) >= log(MATTERS_FROM)


def time_ratio(change, workload):
    run, usual, _ = prepared(workload)
    changed, again = [], []
    for _ in range(REPEATS):
        with change():
            changed.append(cpu_seconds(run))
        if not matters([min(changed) / usual]):
            break
        again.append(cpu_seconds(run))
        usual = min(again)
    return min(changed) / usual


def without(switch, workload):
    """Each side is set up anew, since an index that is already built would not notice the switch."""
    usual, changed, again = WORKLOADS[workload](), [], []
    with switch:
        run = WORKLOADS[workload]()
    for _ in range(2 * REPEATS):
        with switch:
            changed.append(cpu_seconds(run))
        again.append(cpu_seconds(usual))
    return min(changed) / min(again)


def measure(name, peers):
    if name in PARTS:
        switch, *workloads = PARTS[name]
        return {workload: {"without": without(switch, workload)} for workload in workloads}
    readers = (workload for workload in SWEPT if name.partition(".")[0] in prepared(workload)[2])
    return {
        workload: {
            label: time_ratio(partial(scaled, name, factor), workload) for label, factor in FACTORS.items()
        }
        for workload in islice(readers, MOST_WORKLOADS)
    }


def line(name, results):
    workload = max(results, key=lambda each: effect(results[each].values()))
    figures = " | ".join(f"{each:.2f}" for each in results[workload].values())
    return f"| {name if name in PARTS else f'`{name}`'} | {workload} | {figures} |"


def mattering(cases):
    return {
        name: each
        for name, each in cases.items()
        if name not in PARTS and any(matters(ratios.values()) for ratios in each.values())
    }


def overall(cases):
    read = sum(bool(each) for name, each in cases.items() if name not in PARTS)
    return (
        f"Of the {read} constants that these workloads read, {len(mattering(cases))} change a time by "
        f"{MATTERS_FROM - 1:.0%} or more."
    )


def markdown(cases):
    parts = [line(name, each) for name, each in cases.items() if name in PARTS]
    constants = [line(*case) for case in mattering(cases).items()]
    lines = ["| Part | Workload | Time without it |", "| --- | --- | --- |", *parts, ""]
    lines += ["| Constant | Workload | Halved | Doubled |", "| --- | --- | --- | --- |", *constants, ""]
    return "\n".join([*lines, overall(cases)])
