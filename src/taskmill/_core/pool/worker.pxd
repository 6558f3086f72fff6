cimport cython

from ..base.primitives cimport copy_of, has_headroom, now
from ..task.task cimport Task
from ..task.waits cimport Wait
from .deadlock cimport find_cycle, find_startable, first_pending, try_overflow, wake_a_helper
from .pool cimport Pool
from .task_runner cimport TaskRunner

cdef int BATCH, CALLS_TO_NEST, CALLS_TO_WAIT, DELIVERED, HELD, LIVE, REQUESTED, UNDISTURBED
cdef int UNNESTABLE
cdef bint RUNS_BYTECODE
cdef double FOREVER
cdef object checkpoint, FunctionType


cdef class Worker(TaskRunner):
    cdef long long seen_interrupts
    cdef Wait wait
    cdef bint can_nest
    cdef object deadlock
    cdef double patience

    cdef bint is_interrupted(self) except -1

    @cython.locals(task=Task, requested=bint)
    cpdef inherit_interrupts_locked(self)
    cdef int raise_if_interrupted(self) except -1
    cdef bint block(self, Wait wait, double deadline) except -1
    cdef bint block_while_idle(self, Wait wait, double deadline) except -1
    cpdef set_busy_locked(self, bint busy)

    @cython.locals(nests=bint)
    cdef int wait_once(self, Wait wait, double deadline, double remaining) except -1
    cpdef end_wait_locked(self)
    cpdef bint plan_locked(self, Wait wait, double deadline) except -1

    @cython.locals(task=Task)
    cdef bint could_help_later_locked(self, Wait wait) except -1
    cdef bint try_help_locked(self, Wait wait) except -1
    cdef bint break_stall_locked(self, Wait wait) except -1
    cdef bint try_begin_locked(self, Task task) except -1

    @cython.locals(task=Task)
    cdef bint is_timed_locked(self) except -1
    cdef bint try_nest_locked(self, Task started) except -1

    @cython.locals(owed=bint)
    cdef int run_nested(self, bint interruptible) except -1


cpdef bint is_interrupted(Task task, Pool pool) except -1
