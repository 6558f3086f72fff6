cimport cython

from ..base.primitives cimport current_worker
from ..pool.blocking cimport block
from ..pool.pool cimport Pool
from ..pool.worker cimport Worker
from ..submit.options cimport Option
from ..task.owner cimport TaskOwner, new_latch, tasks_in
from ..task.task cimport Failure, Task, TaskControl, mark_read
from ..task.waits cimport TaskWait
from .stopping cimport stop_all_locked

cdef int DELIVERED, FAILED, GROUP_RANK, LATE, PERIODIC, TOLERATED
cdef double FOREVER


cdef class Group(Option):
    cdef readonly Pool pool
    cdef readonly Group parent
    cdef object tasks
    cdef dict failures
    cdef Task latch
    cdef bint is_cancelled, is_closed

    cpdef bint was_cancelled(self) except -1
    cdef bint has_ended(self) except -1
    cdef bint refuses_tasks(self) except -1

    @cython.locals(member=Member)
    cdef TaskControl make_control(self, Pool pool, Task task, TaskControl following)
    cdef int add_locked(self, Task task) except -1
    cdef int remove_locked(self, Task task) except -1
    cpdef cancel_locked(self)
    cdef int stop_locked(self) except -1
    cdef int refuse_blocked_locked(self) except -1
    cdef int close_locked(self) except -1

    @cython.locals(member=Member, group=Group)
    cdef bint has(self, Task task) except -1
    cpdef Task try_close(self)
    cpdef Task try_close_locked(self, Task fresh)

    @cython.locals(latch=Task)
    cpdef wait(self, bint interruptible)

    @cython.locals(failure=Failure)
    cpdef list take_errors_locked(self)


@cython.no_gc
cdef class Member(TaskControl):
    cdef Group group

    cdef int begin(self, TaskControl following, Group group) except -1

    @cython.locals(failure=Failure, stops_others=bint)
    cdef end_locked(self, Task task)


cdef class GroupWait(TaskWait):
    cdef Group group


@cython.locals(worker=Worker)
cpdef bint is_cleaning_up() except -1
