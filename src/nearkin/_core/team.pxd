cdef class Task:
    cdef int parts
    cdef object error
    cdef int do_part(self, int part) except -1 nogil


cdef class Team:
    cdef Task task
    cdef int taken, unclaimed, unfinished, dismissals
    cdef readonly int lingering
    cdef int share(self, Task task) except -1
    cdef int do_parts(self, int most_looks) except -1
    cdef int claim_parts(self, int most_looks) except -1 nogil
