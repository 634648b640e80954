"""What the whole process shares is built once, and is left as the user set it."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import scipy.linalg  # noqa: F401  loads its BLAS
from threadpoolctl import threadpool_info, threadpool_limits

from nearkin._runtime import threads
from nearkin._runtime.blas import one_blas_thread
from nearkin._runtime.lazy import once

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def holds_in_a_child(condition):
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(not condition()))
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def three_blas_threads():
    with threadpool_limits(3, "blas"):
        if blas_threads() != {3}:
            pytest.skip("this BLAS has no threads to set")
        yield


def test_the_last_of_overlapping_users_restores_blas(three_blas_threads):
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert blas_threads() == {1}
    second.__exit__(None, None, None)
    assert blas_threads() == {3}
    with suppress(KeyboardInterrupt), one_blas_thread():
        raise KeyboardInterrupt
    assert blas_threads() == {3}


@forks
def test_a_child_gets_blas_back_from_threads_that_it_lacks(three_blas_threads):
    use = one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        other.submit(use.__enter__).result()
        assert holds_in_a_child(lambda: blas_threads() == {3})
        other.submit(use.__exit__, None, None, None).result()
    with one_blas_thread():
        assert holds_in_a_child(lambda: blas_threads() == {1})


def test_after_a_failed_build_one_thread_builds_again():
    store, builds, start = {}, [], threading.Barrier(8)

    def build():
        builds.append(0)
        threading.Event().wait(0.03)  # while the others come
        return 1 / (len(builds) - 1)

    def ask(turn):
        start.wait()
        threading.Event().wait(0.007 * turn)
        with suppress(ZeroDivisionError):
            return once(store, "key", build)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(8))).count(1) == 7
    assert len(builds) == 2


@forks
def test_a_child_forked_during_a_build_builds_its_own():
    store, begun, done = {}, threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as other:
        other.submit(once, store, "key", lambda: (begun.set(), done.wait()))
        begun.wait()
        built = holds_in_a_child(lambda: once(store, "key", lambda: 5) == 5)
        done.set()
    assert built


@pytest.mark.skipif(len(threads._affinity(0)) < 2, reason="needs an affinity of several processors")
def test_threads_follow_a_changed_affinity(monkeypatch, request):
    def affinities():
        both = threading.Barrier(2)
        return threads.in_chunks(lambda *_: (both.wait(20), os.sched_getaffinity(0))[1], 2, 1, 2)

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    every, count = os.sched_getaffinity(0), threads.thread_count(None)
    request.addfinalizer(lambda: os.sched_setaffinity(0, every))
    for allowed, expected in [(every, count), ({min(every)}, 1), (every, count)]:
        os.sched_setaffinity(0, allowed)
        assert threads.thread_count(None) == threads.thread_count(-1) == expected
        assert affinities() == [allowed] * 2


def test_helpers_end_with_their_pool():
    pool = threads._Pool()
    pool.muster(3)
    helpers = pool._helpers
    del pool
    for helper in helpers:
        helper.join(20)
    assert [helper.is_alive() for helper in helpers] == [False] * 3
