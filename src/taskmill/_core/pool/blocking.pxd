cimport cython

from ..base.arguments cimport to_span
from ..base.primitives cimport current_worker, now
from ..task.task cimport Task
from ..task.waits cimport TaskWait, Wait
from .worker cimport Worker

cdef int RUNNING, UNDISTURBED
cdef double FOREVER
cdef bint RUNS_BYTECODE


@cython.locals(worker=Worker)
cpdef bint block(Wait wait, double deadline) except -1


@cython.locals(wait=TaskWait)
cpdef bint wait_for(Task task, double deadline, bint interruptible) except -1


@cython.locals(wait=TaskWait)
cpdef bint spin_for(Task task) except -1


@cython.locals(worker=Worker)
cpdef bint interrupted() except -1
