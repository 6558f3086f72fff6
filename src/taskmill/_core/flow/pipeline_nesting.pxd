cimport cython

from ..base.primitives cimport shared_byte
from ..pool.pool cimport Pool
from ..pool.worker cimport Worker
from ..task.owner cimport TaskOwner
from ..task.task cimport Task
from ..task.waits cimport TaskWait, Wait, belongs_to
from .pipeline_waiter cimport Waiter

cdef int DELIVERED, RUNNING
cdef double FOREVER


@cython.final
cdef class Need:
    cdef TaskOwner pool
    cdef Wait wait
    cdef double deadline
    cdef bint is_shown


cdef class NestedWait(Wait):
    cdef Wait wait
    cdef TaskOwner pool
    cdef list needs, calls
    cdef shared_byte is_stale

    @cython.locals(need=Need)
    cdef list waits_locked(self)

    @cython.locals(call=Task)
    cdef list calls_locked(self)

    @cython.locals(wait=Wait)
    cdef awaited(self)

    @cython.locals(wait=Wait)
    cdef Task blocked_task(self)


@cython.final
cdef class Needs:
    cdef TaskOwner guard
    cdef dict calls, listed
    cdef list watchers
    cdef bint stopped

    @cython.locals(task=Task)
    cdef int note_call_locked(self, future) except -1
    cdef int stop_locked(self) except -1

    @cython.locals(watcher=NestedWait)
    cdef int wake_locked(self, TaskOwner pool) except -1

    @cython.locals(call=Task, inner=NestedWait, need=Need)
    cpdef watch_locked(self, NestedWait watcher)

    @cython.locals(task=Task, watcher=NestedWait)
    cdef int block(self, Worker worker, Wait wait) except -1

    @cython.locals(wait=TaskWait)
    cdef int wait_for_end(self, Worker worker, Task task) except -1


cdef class PipelineWorker(Worker):
    cdef Needs needs

    @cython.locals(need=Need, inner=NestedWait, pool=TaskOwner)
    cdef int wait_once(self, Wait wait, double deadline, double remaining) except -1
    cdef int wait_listed(
        self, entry, TaskOwner pool, Wait wait, double deadline, double remaining
    ) except -1


@cython.locals(owner=TaskOwner, task=Task)
cdef TaskOwner _pool_awaited(Wait wait)
