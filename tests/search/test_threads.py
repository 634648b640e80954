import contextvars
import io
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from oracle import assert_same
from shapes import sample

from nearkin import Index, set_progress
from nearkin._runtime import progress, threads

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


@pytest.mark.parametrize("d", [3, 30])
def test_eight_threads_share_an_index(d):
    X, Q = sample("normal", 20_000, 2000, d)
    index = Index(X)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: index.search(Q, 5), range(8)))
    for answer in answers:
        assert_same(answer, Index(X, n_jobs=1).search(Q, 5))


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_search():
    X, Q = sample("normal", 20_000, 2000, 30)
    index = Index(X, n_jobs=2)
    expected = index.search(Q, 5)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(index.search(Q, 5), expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@posix
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_abandons_a_search(algorithm, n_jobs, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    X, Q = sample("normal", 20_000, 20_000, 100)
    index = Index(X, "minkowski", 0.37, algorithm=algorithm, n_jobs=n_jobs)  # minutes of work
    monkeypatch.setattr(threads, "_pool", cache(threads._Pool))
    threading.Timer(0.2, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        index.search(Q, 5)
    # They meet only if every helper has given up the search.
    helpers = len(threads._pool()._helpers)
    meeting = threading.Barrier(helpers + 1)
    threads.in_chunks(lambda start, end: meeting.wait(20), helpers + 1, 1, helpers + 1)
    assert index.search(X[:1], 1).indices.tolist() == [[0]]


def test_an_error_in_a_chunk_reaches_the_caller():
    def work(start, end):
        return 1 // (start - 70)

    with pytest.raises(ZeroDivisionError):
        threads.in_chunks(work, 100, 10, 3)


def test_callers_share_the_lingering_helpers():
    X = np.random.default_rng(0).random((3000, 40), np.float32)

    def search(count, n_jobs=4):
        index = Index(X, n_jobs=n_jobs, copy=False)
        return *index.search(X[:count], 5), *index.within(X[:count], 1.9)

    counts = [1, 2, 7, 40, 150] * 20
    with ThreadPoolExecutor(3) as callers:
        for count, found in zip(counts, callers.map(search, counts), strict=True):
            assert all(map(np.array_equal, found, search(count, 1)))
    deadline = time.monotonic() + 20
    while threads._pool().team.lingering and time.monotonic() < deadline:
        time.sleep(0.001)
    assert not threads._pool().team.lingering


def test_omp_num_threads_caps_the_default(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    for setting, expected in [("3", 3), ("99", 8), ("2,1", 2), ("", 8)]:
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert threads.thread_count(None) == expected
    assert [threads.thread_count(n_jobs) for n_jobs in (5, -1, -2)] == [5, 8, 7]


@pytest.mark.parametrize(
    ("terminal", "enabled", "shown"), [(True, True, True), (False, True, False), (True, False, False)]
)
def test_long_work_shows_progress_in_a_terminal(terminal, enabled, shown, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", -1)
    monkeypatch.setattr(progress, "enabled", True)
    set_progress(enabled)
    Index(np.eye(300), n_jobs=2).search(np.zeros((5000, 300)), 1)
    assert ("nearkin" in stream.getvalue()) == shown


def run(code, **variables):
    start = "import atexit, sys, threading\nfrom nearkin._runtime import progress, threads\n"
    start += "def work(): print(sum(threads.in_chunks(lambda a, b: b - a, 99, 7, 3, bytearray(1))))\n"
    command = [sys.executable, "-c", start + code]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=os.environ | variables)


@pytest.mark.parametrize(
    "code",
    [
        "threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()",
        "atexit.register(work)",
        "sys.stderr = None; progress.DELAY = -1; work()",
        "sys.stderr.close(); progress.DELAY = -1; work()",
        "threading.Thread.start = lambda self: threading.Lock().release(); work()",  # a RuntimeError
    ],
    ids=["main thread ended", "at exit", "no stderr", "closed stderr", "no thread to be had"],
)
def test_work_finishes_in_any_state_of_the_process(code):
    assert run(code).stdout.split() == ["99"]


@pytest.mark.parametrize(("variables", "shown"), [({}, True), ({"TQDM_DISABLE": "1"}, False)])
def test_tqdms_own_switch_is_obeyed(variables, shown):
    result = run("sys.modules['ipykernel'] = sys; progress.DELAY = -1; work()", **variables)
    assert ("nearkin" in result.stderr) == shown


def test_the_pool_grows_no_further_than_one_call_needs(monkeypatch):
    monkeypatch.setattr(threads, "_pool", cache(threads._Pool))

    def nested(start, end):
        return sum(threads.in_chunks(lambda start, end: end - start, 50, 1, 3))

    for _ in range(50):
        assert threads.in_chunks(nested, 6, 1, 3) == [50] * 6
    assert len(threads._pool()._helpers) == 2


def test_an_interrupt_at_any_line_leaves_the_pool_working(monkeypatch):
    monkeypatch.setattr(threads, "_pool", cache(threads._Pool))
    threads.in_chunks(max, 3, 1, 3)
    meeting, interrupts = threading.Barrier(3), 0
    for line in range(80):
        lines = itertools.count()

        def interrupt(frame, event, argument, lines=lines, line=line):
            if event == "line" and frame.f_code.co_filename == threads.__file__ and next(lines) == line:
                raise KeyboardInterrupt
            return interrupt

        tracer = sys.gettrace()
        try:
            sys.settrace(interrupt)
            contextvars.copy_context().run(threads.in_chunks, max, 6, 1, 3)
        except KeyboardInterrupt:
            interrupts += 1
        finally:
            sys.settrace(tracer)
        assert sorted(threads.in_chunks(lambda start, end: meeting.wait(20), 3, 1, 3)) == [0, 1, 2]
    assert interrupts > 20
