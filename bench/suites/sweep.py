"""What each tuning constant is worth

Each number in `methods/tuning.py` is halved and doubled, on the first few of `bench/workloads.py` that read
it. The figures are CPU time on one thread over that with the usual value, on the workload where they differ
most. A setting that seems to matter is timed again, in turns with the usual one. Constants that share work
among threads show nothing here: the `cores` and `latency` suites time those."""

from contextlib import contextmanager
from functools import cache
from math import log
from types import ModuleType

from bench.workloads import WORKLOADS, cpu_seconds
from nearkin._search.methods import tuning

DEFAULT = False
MOST_WORKLOADS = 4  # for each constant
MATTERS_FROM = 1.1
REPEATS = 3
FACTORS = {"halved": 0.5, "doubled": 2}

# A field of a dict goes by NAME.field.
CASES = [
    f"{name}.{field}".rstrip(".")
    for name, value in vars(tuning).items()
    if name.isupper() and isinstance(value, int | float | dict)
    for field in (value if isinstance(value, dict) else [""])
]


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
    try:
        yield
    finally:
        holder[key] = usual


def effect(ratios):
    return max(abs(log(ratio)) for ratio in ratios)


def matters(ratios):
    return effect(ratios) >= log(MATTERS_FROM)


def time_ratio(constant, factor, workload):
    run, usual, _ = prepared(workload)
    changed, again = [], []
    for _ in range(REPEATS):
        with scaled(constant, factor):
            changed.append(cpu_seconds(run))
        if not matters([min(changed) / usual]):
            break
        again.append(cpu_seconds(run))
        usual = min(again)
    return min(changed) / usual


def measure(constant, peers):
    readers = [workload for workload in WORKLOADS if constant.partition(".")[0] in prepared(workload)[2]]
    return {
        workload: {label: time_ratio(constant, factor, workload) for label, factor in FACTORS.items()}
        for workload in readers[:MOST_WORKLOADS]
    }


def line(constant, results):
    workload = max(results, key=lambda each: effect(results[each].values()))
    return (
        f"| `{constant}` | {workload} | {' | '.join(f'{each:.2f}' for each in results[workload].values())} |"
    )


def mattering(cases):
    return {name: each for name, each in cases.items() if any(matters(r.values()) for r in each.values())}


def overall(cases):
    return f"{len(mattering(cases))} of {len(cases)} change a time by {MATTERS_FROM - 1:.0%} or more."


def markdown(cases):
    lines = [line(*case) for case in mattering(cases).items()]
    head = ["| Constant | Workload | Halved | Doubled |", "| --- | --- | --- | --- |"]
    return "\n".join([*head, *lines, "", overall(cases)])
