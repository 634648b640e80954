"""Answers as Python's lists, sets and dicts, which SciPy's interface asks for.

Making the objects costs more than the search. So a row's integer is made once and shared, and the
garbage collector is kept from going through the new containers again and again.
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

    cdef list list_of(self, const int64_t* rows, Py_ssize_t count):
        cdef list found = PyList_New(count)
        cdef Py_ssize_t i
        for i in range(count):
            integer = self.get(rows[i])
            Py_INCREF(integer)
            PyList_SET_ITEM(found, i, integer)
        return found

    def lists(self, list parts, Py_ssize_t query_count):
        """A list of rows for each query, from `nearkin._spatial.ranges.Found`s that hold each query once."""
        cdef list lists = [None] * query_count
        cdef const int64_t[::1] queries, offsets, rows
        cdef Py_ssize_t i
        cdef bint collecting = PyGC_Disable()  # no Python code runs before it is on again
        try:
            for queries, offsets, rows, _ in parts:
                for i in range(queries.shape[0]):
                    lists[queries[i]] = self.list_of(&rows[offsets[i]], offsets[i + 1] - offsets[i])
        finally:
            if collecting:
                PyGC_Enable()
        return lists

    def add_pairs(self, set found, const int32_t[:, ::1] pairs):
        """Add each pair as a tuple."""
        cdef Py_ssize_t i
        for i in range(pairs.shape[0]):
            found.add(self.pair(pairs[i, 0], pairs[i, 1]))

    def entries(self, const int32_t[::1] rows, const int32_t[::1] columns, values):
        """A dict from each (row, column) to the next of the values."""
        cdef Py_ssize_t i
        return {self.pair(rows[i], columns[i]): value for i, value in enumerate(values)}
