cimport cython

from ..base.arguments cimport deadline_after
from ..pool.blocking cimport wait_for
from ..task.owner cimport no_pool
from ..task.task cimport Callback, Failure, Task, run_callbacks
from .stdlib_waiters cimport condition_of, state_of, waiters_of
from .wrap_future cimport try_deliver_to_loop

cdef int CANCELLED, FAILED, PENDING, PERIODIC, RUNNING, SUCCEEDED
cdef double FOREVER
cdef bint RUNS_BYTECODE


@cython.locals(failure=Failure)
cpdef error_of(Task task)


@cython.locals(failure=Failure)
cpdef error_to_raise(Task task)
cpdef drop_verdict(Task task)


cdef class FutureBase(Task):
    cdef str _describe_state(self)
