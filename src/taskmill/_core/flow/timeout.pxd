cimport cython

from ..base.primitives cimport current_worker, now
from ..pool.blocking cimport wait_for
from ..pool.pool cimport Pool
from ..pool.worker cimport Worker
from ..submit.options cimport Option
from ..task.owner cimport TaskOwner, new_latch
from ..task.task cimport Task, TaskControl, Timer
from .limit cimport one_at_a_time

cdef int DECORATED, DELIVERED, DETACHED, GIVEN_UP, LATE, LIVE, OPEN, PERIODIC, QUEUED, READY
cdef int REQUESTED, RETURNED, RUNNING, TIMEOUT_RANK, UNNESTABLE, WORKER_ONLY
cdef long long _NO_FORKS

cdef class Overrun


cdef class TimeoutOption(Option):
    cdef double seconds

    @cython.locals(control=Timeout)
    cdef TaskControl make_control(self, Pool pool, Task task, TaskControl following)


cdef class Attempt(Task):
    cdef TaskControl controls
    cdef Worker worker
    cdef Overrun overrun
    cdef double due
    cdef bint was_called_back

    cdef int _begin(self, Task task, Worker worker, double due) except -1


@cython.no_gc
cdef class Timeout(TaskControl):
    cdef Pool pool
    cdef Attempt attempt
    cdef double seconds

    cdef int prepare(self, TaskControl following, Pool pool, double seconds) except -1

    @cython.locals(attempt=Attempt)
    cdef call(self, fn, tuple args, dict kwargs)
    cdef int begin(self, Attempt attempt, Worker worker) except -1
    cdef bint try_end_in_time(self, Attempt attempt) except -1
    cdef bint try_end_in_time_locked(self, Attempt attempt) except -1
    cdef expire_locked(self, Attempt attempt, str place)


cdef class Overrun(Timer):
    cdef Pool pool
    cdef Attempt attempt
    cdef double patience, until
    cdef Task latch
    cdef dict first_seen

    cdef int begin_locked(self) except -1
    cdef int set_timer_locked(self) except -1
    cpdef give_up_locked(self)
    cdef int keep_order_locked(self) except -1
    cdef int set_endless_locked(self, bint is_endless) except -1
    cdef int end_locked(self) except -1


cdef bint _is_runnable(Task task) except -1
