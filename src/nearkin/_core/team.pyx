"""Shares a compiled task that is too short for threads to meet in Python, where waking one takes 50 µs.

Helpers that have been invited linger for a moment, without the GIL, and take parts of any task that comes
meanwhile. The caller does all the parts that they have not claimed, so it never waits for one to turn up.
"""

cdef extern from * nogil:
    """
    #ifdef _WIN32
    __declspec(dllimport) int __stdcall SwitchToThread(void);
    #define give_way() SwitchToThread()
    #else
    #include <sched.h>
    #define give_way() sched_yield()
    #endif
    #ifdef _MSC_VER
    #include <intrin.h>
    #define swap_if(p, expected, value) _InterlockedCompareExchange((volatile long *)(p), value, expected)
    #else
    #define swap_if(p, expected, value) __sync_val_compare_and_swap(p, expected, value)
    #endif
    """
    void give_way()  # to any other thread that wants this core
    int swap_if(int* p, int expected, int value)  # atomically, and as a full barrier; returns what was there

cdef enum:
    LINGERING = 256  # looks for a task, each of which takes up to a microsecond


cdef inline int read(int* p) noexcept nogil:
    return swap_if(p, 0, 0)


cdef inline int add(int* p, int change) noexcept nogil:
    """Return what was there. Nothing goes below 0."""
    cdef int seen = read(p)
    while seen + change >= 0 and swap_if(p, seen, seen + change) != seen:
        seen = read(p)
    return seen


cdef class Task:
    """Work in `parts`, which threads may do at the same time."""

    cdef int do_part(self, int part) except -1 nogil:
        return 0


cdef class Team:
    """It serves one caller at a time. Any other works alone."""

    cdef int share(self, Task task) except -1:
        """Return when all parts are done, or raise the error of one."""
        cdef int part
        if swap_if(&self.taken, 0, 1):
            with nogil:
                for part in range(task.parts):
                    task.do_part(part)
            return 0
        self.task = task
        add(&self.unfinished, task.parts)
        add(&self.unclaimed, task.parts)
        self.do_parts(0)
        self.task = None
        add(&self.taken, -1)
        if task.error is not None:
            raise task.error
        return 0

    def linger(self):
        """Help until no task has come for a while, or `dismiss` is called."""
        add(&self.lingering, 1)
        self.do_parts(LINGERING)
        add(&self.lingering, -1)

    def dismiss(self):
        self.dismissals = (self.dismissals + 1) & 0xffff

    cdef int do_parts(self, int most_looks) except -1:
        while True:
            try:
                with nogil:
                    return self.claim_parts(most_looks)
            except BaseException as error:
                self.task.error = error
                add(&self.unfinished, -1)

    cdef int claim_parts(self, int most_looks) except -1 nogil:
        """A helper stops after `most_looks` looks in vain. The caller, who has none, stops when all is finished."""
        cdef int dismissals = read(&self.dismissals), looks = 0, left
        while True:
            left = add(&self.unclaimed, -1)
            if left:
                self.task.do_part(left - 1)
                add(&self.unfinished, -1)
                looks = 0
            elif not most_looks and not read(&self.unfinished):
                return 0
            elif most_looks and (looks > most_looks or read(&self.dismissals) != dismissals):
                return 0
            else:
                give_way()
                looks += 1
