"""Every route survives an interrupt or a failed allocation at any point, and flushing to zero."""

import ctypes
import gc
import itertools
import os
import platform
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_same
from routes import ROUTES

from nearkin import Index
from nearkin._runtime import simd

FAILURES = 8  # of each kind on each route, spread over the search


@contextmanager
def at_each_line(step):
    def trace(frame, event, argument):
        if "methods" not in Path(frame.f_code.co_filename).parts:
            return None
        if event == "line":
            step()
        return trace

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)


@contextmanager
def at_each_allocation(step):
    """Those of the kernels that NumPy makes, which are the large ones."""

    class NumPy:
        def __getattr__(self, name):
            if name in ("zeros", "empty"):
                step()
            return getattr(np, name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simd.kernels, "np", NumPy())
        yield


def fail(search, watch, error, at):
    steps = itertools.count()

    def step():
        if next(steps) == at:
            raise error

    try:
        with watch(step):
            search()
    except error as caught:
        kept = caught  # as a notebook keeps it: this frame and the traceback are now a cycle
        return kept is not None
    return False


def fail_on_every_route():
    gc.freeze()  # so that collecting is quick
    for (name, route), call in itertools.product(ROUTES.items(), [{"k": 10}, {"radius": 0}]):
        with pytest.MonkeyPatch.context() as patch:
            search = partial(route(patch), **call)
            expected = search()
            for watch, error in [(at_each_line, KeyboardInterrupt), (at_each_allocation, MemoryError)]:
                steps = itertools.count()
                with watch(steps.__next__):
                    search()
                print(name, error.__name__, flush=True)
                count = next(steps)
                for at in set(np.linspace(0, count - 1, min(count, FAILURES)).astype(int)):
                    assert fail(search, watch, error, at)
                    gc.collect()
            assert_same(search(), expected)


def test_a_failed_search_leaves_the_interpreter_alive():
    """The allocators are told to overwrite what they free, so that reading it crashes."""
    variables = {"MALLOC_PERTURB_": "165", "PYTHONMALLOC": "debug"} | os.environ | {"NEARKIN_SIMD": simd.name}
    done = subprocess.run([sys.executable, __file__], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-100:] + done.stderr


@contextmanager
def flushing_to_zero():
    """What a library that was linked with -ffast-math does as it loads."""
    if (platform.libc_ver()[0], platform.machine()) != ("glibc", "x86_64"):
        pytest.skip("needs the layout of glibc's fenv_t on x86-64")
    libm, before = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(before)
    libm.fesetenv(type(before)(*before[:7], before[7] | 0x8040))
    try:
        assert sys.float_info.min / 2 == 0
        yield
    finally:
        libm.fesetenv(before)


@pytest.mark.parametrize("name", ROUTES)
def test_flushing_to_zero_changes_no_answer(name, monkeypatch):
    search = ROUTES[name](monkeypatch, n_jobs=2)
    calls = [{"k": 1}, {"k": 10}, {"radius": 0}]
    expected = [search(**call) for call in calls]
    with flushing_to_zero():
        found = [search(**call) for call in calls]
    for pair in zip(found, expected, strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize(("columns", "algorithm"), [(3, "kd_tree"), (20, "brute"), (100, "brute")])
@pytest.mark.parametrize(("dtype", "scale"), [("f4", 2.0**-100), ("f8", 2.0**-530), ("f8", 2.0**-960)])
def test_flushing_to_zero_where_squares_underflow(metric, columns, algorithm, dtype, scale):
    X = np.random.default_rng(0).integers(-999, 1000, (2200, columns)).astype(dtype) * scale
    expected = Index(X, metric, algorithm=algorithm).search(X[:70], len(X))
    with flushing_to_zero():
        found = Index(X, metric, algorithm=algorithm).search(X[:70], 5)
    assert_same(found, [part[:, :5] for part in expected])


if __name__ == "__main__":
    fail_on_every_route()
