cimport cython

from ..task.owner cimport tasks_in
from ..task.task cimport Task
from ..task.waits cimport Wait, belongs_to
from .pool cimport Pool
from .worker_set cimport WorkerSlot

cdef int BATCH, HELD, OVERFLOW, PENDING, RUNNING


@cython.locals(path=list, task=Task)
cpdef Task find_startable(Wait wait, Pool pool)


@cython.locals(task=Task)
cdef Task _search(roots, list path, Pool pool)


@cython.locals(task=Task)
cdef bint _is_pending_in(future, Pool pool) except -1


@cython.locals(wait=Wait, slot=WorkerSlot, task=Task)
cpdef set find_awaited(Wait first, Pool pool)


@cython.locals(wait=Wait, slot=WorkerSlot, task=Task)
cpdef list find_cycle(WorkerSlot waiter, Pool pool)


@cython.locals(task=Task)
cdef bint _is_awaited(WorkerSlot slot) except -1


@cython.locals(wait=Wait)
cpdef bint _stalls(listener) except -1


@cython.locals(wait=Wait)
cpdef bint try_overflow(Wait own, Pool pool) except -1
cpdef wake_a_helper(Pool pool)


@cython.locals(task=Task)
cpdef Task first_pending(Wait wait)
cpdef str describe(Task task)


@cython.locals(task=Task)
cpdef bint is_room_kept_by_waiters(Pool pool) except -1
