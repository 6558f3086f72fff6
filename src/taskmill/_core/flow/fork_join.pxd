cimport cython

from ..base.primitives cimport current_worker, has_headroom, thread_id
from ..pool.deadlock cimport find_awaited, find_startable
from ..pool.pool cimport Pool
from ..pool.worker cimport Worker
from ..pool.worker_set cimport WorkerSlot
from ..submit.submitter cimport Dispatcher
from ..task.owner cimport TaskOwner
from ..task.task cimport Task
from ..task.waits cimport TaskWait, Wait

cdef int BATCH, CALLS_TO_NEST, CANCELLED, CLOSED, LIVE, NOWHERE, PENDING

cdef class WorkerDeque
cdef class ForkJoinWorker


cdef class ForkJoinCore(Pool):
    cdef list offering

    cdef int find_thief_locked(self) except -1

    @cython.locals(thief=ForkJoinWorker, deque=WorkerDeque)
    cdef bint take_locked(self, WorkerSlot slot) except -1

    @cython.locals(deque=WorkerDeque)
    cdef bint try_steal_locked(self, ForkJoinWorker thief) except -1


cdef class WorkerDeque(TaskOwner):
    cdef ForkJoinCore pool
    cdef ForkJoinWorker worker
    cdef size_t thread
    cdef long long pushes, joined_below
    cdef bint watched

    @cython.locals(watched=bint)
    cdef bint push(self, Task task) except -1
    cpdef push_deferred(self, Task task)
    cpdef offer_work_locked(self)

    @cython.locals(started=Task)
    cdef Task steal_locked(self)

    @cython.locals(started=Task)
    cdef Task claim_from_locked(self, long long order)
    cdef bint has_work_or_watch_locked(self) except -1


cdef class ForkJoinWorker(Worker):
    cdef WorkerDeque deque
    cdef Dispatcher dispatcher
    cdef char padding[128]  # Workers are allocated side by side; keep them off one cache line.

    cdef int mark(self, Task task) except -1

    @cython.locals(began=bint)
    cdef bint try_begin_own(self, Task task) except -1
    cdef bint try_join(self, Task task) except -1

    @cython.locals(join=TaskWait)
    cdef bint try_help_locked(self, Wait wait) except -1

    @cython.locals(other=ForkJoinWorker, awaited=set, order=cython.longlong)
    cdef Task claim_descendant_locked(self, Wait wait)

    @cython.locals(order=cython.longlong, task=Task)
    cdef long long find_order_locked(self, set awaited) except? -1


@cython.final
cdef class Forker:
    cdef object common_pool


cdef Task _try_push(ForkJoinWorker worker, fn, tuple args, kwargs)
