"""Time the contenders of one case, each in a process of its own, in turns. Needs Linux."""

import ctypes
import multiprocessing
import os
import re
import signal
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

OURS = "nearkin"
TURN = 0.03  # a quick contender is repeated for this many seconds in each of its turns
SLOW = 0.25  # a run this long, once warm, is enough to rule a contender out
ENOUGH = 6.0  # a contender's repeats may take this many seconds in all


@dataclass
class Contender:
    """`run(*data)` is timed. With `prepare`, it is `run(*prepare(*data))`, and `prepare` is not timed."""

    run: Callable
    prepare: Callable = lambda *data: data


@dataclass
class Noted:
    """What a contender returns to have figures other than time saved with its result."""

    answer: Any
    figures: dict


def same_values(answer, ours, *data):
    """The share of values that are equal, or close if they are floats."""
    answer, ours = np.asarray(answer), np.asarray(ours)
    if answer.shape != ours.shape:
        return 0.0
    return np.mean(
        np.isclose(answer, ours, rtol=1e-4, equal_nan=True) if ours.dtype.kind == "f" else answer == ours
    )


@dataclass
class Case:
    """One row of a table.

    `data()` returns a tuple of arguments for the contenders. It runs before they are forked, so it must
    not start OpenMP's or polars' threads: make polars frames in `Contender.prepare`.

    `contenders` maps names to functions or `Contender`s. "nearkin" is compared with the fastest of those
    whose names do not start with "nearkin". "FAISS: direct" and "FAISS: BLAS" are two settings of one
    library, of which the faster counts; list the likelier one first.

    `check(answer, our_answer, *data)` gives the share of a contender's answer that agrees with ours, and
    raises if it shows ours to be wrong. A peer is stopped after `limit` seconds or 2.5 times ours,
    whichever is longer. `rounds` of turns follow the first run.
    """

    name: str
    data: Callable[[], tuple]
    contenders: dict[str, Callable | Contender] = field(repr=False)
    check: Callable = same_values
    limit: float = 10.0
    rounds: int = 3


def library(name):
    return name.partition(":")[0]


def is_peer(name):
    return not name.startswith(OURS)


def megabytes(kind="VmRSS"):
    """This process's resident memory, now (VmRSS) or at its peak (VmHWM)."""
    ctypes.CDLL(None).malloc_trim(0)
    return int(re.search(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def timed(run, data):
    start = perf_counter()
    answer = run(*data)
    return perf_counter() - start, answer


def _serve(contender, data, pipe):
    """Prepare, run once for the answer and the peak memory, then take turns when asked."""
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: never outlive the harness
    try:
        data = contender.prepare(*data)
        before = megabytes()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        pipe.send("prepared")
        seconds, answer = timed(contender.run, data)
        pipe.send({"seconds": seconds, "peak MB": max(0, megabytes("VmHWM") - before)})
        pipe.send(answer if isinstance(answer, Noted) else Noted(answer, {}))
        while pipe.recv():
            times = []
            while sum(times) < TURN:
                times.append(timed(contender.run, data)[0])
            pipe.send(min(times))
    except Exception:
        traceback.print_exc()


class Worker:
    """A contender's process. It is suspended between turns, since idle BLAS and OpenMP threads spin."""

    def __init__(self, contender, data):
        contender = contender if isinstance(contender, Contender) else Contender(contender)
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(contender, data, theirs)
        )
        self.process.start()
        theirs.close()

    def first_run(self, limit):
        """Return the measurements and the answer; a run that was stopped has no answer."""
        self.pipe.recv()
        if not self.pipe.poll(limit):
            self.close()
            return {"seconds": limit, "stopped": True}, None
        result, noted = self.pipe.recv(), self.pipe.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return result | {"figures": noted.figures}, noted.answer

    def turn(self):
        os.kill(self.process.pid, signal.SIGCONT)
        self.pipe.send(True)
        seconds = self.pipe.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return seconds

    def close(self):
        self.process.kill()
        self.process.join()


def _limit(name, case, results):
    """A setting need only run for long enough to show that it is not its library's best."""
    if not is_peer(name):
        return None
    limit = max(case.limit, 2.5 * results[OURS]["seconds"])
    if isinstance(case.contenders[name], Contender):  # its other figures may be its library's best
        return limit
    rivals = [result["seconds"] for other, result in results.items() if library(other) == library(name)]
    return min([limit, *(1.25 * seconds + SLOW / 2 for seconds in rivals)])


def _worth_repeating(name, results, repeat):
    seconds = results[name]["seconds"]
    fastest = min(result["seconds"] for other, result in results.items() if is_peer(other) == is_peer(name))
    cold = repeat == 1 and seconds < 8 * SLOW  # a first run pays for memory that the machine has not used yet
    in_the_race = "stopped" not in results[name] and (cold or seconds < SLOW or seconds < 1.5 * fastest)
    return in_the_race and repeat * seconds < ENOUGH


def measure(case, peers=True):
    """Return each contender's best time, peak memory, figures and agreement with our answer."""
    data = case.data()
    workers, results, answers = {}, {}, {}
    try:
        for name, contender in sorted(case.contenders.items(), key=lambda item: item[0] != OURS):
            if peers or not is_peer(name):
                workers[name] = Worker(contender, data)
                try:
                    results[name], answers[name] = workers[name].first_run(_limit(name, case, results))
                except EOFError:
                    raise RuntimeError(f"{name} failed on {case.name}") from None
        for repeat in range(1, case.rounds + 1):
            for name, result in results.items():
                if _worth_repeating(name, results, repeat):
                    result["seconds"] = min(result["seconds"], workers[name].turn())
    finally:
        for worker in workers.values():
            worker.close()
    for name, answer in answers.items():
        if name != OURS and answer is not None:
            results[name]["agreement"] = float(case.check(answer, answers[OURS], *data))
    return results
