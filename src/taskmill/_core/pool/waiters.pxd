cimport cython

from ..base.primitives cimport now, shared_int64
from ..task.task cimport Task
from ..task.waits cimport Wait
from .worker_set cimport WorkerSlot

cdef int REQUESTED, RUNNING, UNDISTURBED
cdef double FOREVER, _REVIEW_GAP


@cython.final
cdef class Waiters:
    cdef dict waits, stalled, by_task, callbacks
    cdef bint helps
    cdef double next_review
    cdef shared_int64 interrupts

    cdef int add(self, WorkerSlot slot, Wait wait) except -1
    cdef int remove(self, WorkerSlot slot) except -1
    cdef Wait wait_of(self, WorkerSlot slot)
    cdef int wake(self, WorkerSlot slot) except -1
    cdef int wake_all(self, bint stalled_only) except -1
    cdef int review(self) except -1

    @cython.locals(left=double)
    cdef double seconds_to_review(self) except? -1

    @cython.locals(wait=Wait)
    cdef bint is_stuck(self, WorkerSlot slot) except -1

    @cython.locals(wait=Wait)
    cdef bint are_all_stuck(self, Py_ssize_t workers) except -1
    cdef int begin_helping(self) except -1
    cdef bint try_interrupt(self, Task task) except -1
    cdef int add_callback(self, list tasks, callback) except -1
    cdef int remove_callback(self, list tasks, callback) except -1
