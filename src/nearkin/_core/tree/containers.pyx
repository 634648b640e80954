"""Answers as Python's lists, sets and dicts, which SciPy's interface asks for.

Making the objects costs more than the search. So a row's integer is made once and shared, and the
garbage collector is kept from going through containers that can be in no cycle.
"""

cimport cython
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t


cdef extern from "Python.h":
    int PyGC_Disable()  # returns whether it was enabled
    int PyGC_Enable()
    void PyObject_GC_UnTrack(void*)


@cython.final
cdef class Integers:
    """The integers below `count` as Python objects, for answers that have `uses` of them in all."""
    cdef list made  # None where sharing would save less than this list costs

    def __init__(self, Py_ssize_t count, Py_ssize_t uses):
        if uses > count:
            self.made = [None] * count

    cdef inline object get(self, Py_ssize_t value):
        if self.made is None:
            return value
        integer = self.made[value]
        if integer is None:
            integer = self.made[value] = value
        return integer

    cdef inline tuple pair(self, Py_ssize_t first, Py_ssize_t second):
        cdef tuple pair = (self.get(first), self.get(second))
        PyObject_GC_UnTrack(<void*>pair)
        return pair

    def fill_lists(self, list lists, const int64_t[::1] places, const int64_t[::1] offsets, const int64_t[::1] rows):
        """Set lists[places[i]] to a list of rows[offsets[i]:offsets[i + 1]]."""
        cdef Py_ssize_t i, j
        cdef bint collecting = PyGC_Disable()  # no Python code runs before it is on again
        try:
            for i in range(places.shape[0]):
                found = PyList_New(offsets[i + 1] - offsets[i])
                for j in range(offsets[i], offsets[i + 1]):
                    integer = self.get(rows[j])
                    Py_INCREF(integer)
                    PyList_SET_ITEM(found, j - offsets[i], integer)
                lists[places[i]] = found
        finally:
            if collecting:
                PyGC_Enable()

    def add_pairs(self, set found, const int32_t[:, ::1] pairs):
        """Add each pair as a tuple."""
        cdef Py_ssize_t i
        for i in range(pairs.shape[0]):
            found.add(self.pair(pairs[i, 0], pairs[i, 1]))

    def entries(self, const int32_t[::1] rows, const int32_t[::1] columns, values):
        """A dict from each (row, column) to the next of the values."""
        cdef Py_ssize_t i
        return {self.pair(rows[i], columns[i]): value for i, value in enumerate(values)}
