# cython: language_level=3
"""Samples whether the main thread holds the GIL. Only a compiled signal handler can look without taking it."""

from libc.signal cimport SIGALRM, signal


cdef extern from "Python.h":
    int PyGILState_Check() nogil

cdef long held = 0, taken = 0


cdef void sample(int number) noexcept nogil:
    global held, taken
    held += PyGILState_Check()
    taken += 1


def install():
    """Take a sample at each SIGALRM."""
    signal(SIGALRM, sample)


def samples():
    """How many found the GIL held, and how many there were."""
    return held, taken
