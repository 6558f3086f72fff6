from ..pool.pool cimport Pool
from ..pool.task_runner cimport failure_of
from ..submit.options cimport Option
from ..task.task cimport Task, TaskControl

cdef int BLOCKED, DECORATED, FAILED, NOWHERE, PENDING, PERIODIC, QUEUE_TIMEOUT_RANK, REPEAT
cdef int RUNNING, SUCCEEDED, WORKER_ONLY

cpdef hand_off_locked(Pool pool, step)
cpdef _settle(Pool pool, step)
cpdef _note_settled_locked(Pool pool)
cpdef fail_run_locked(Pool pool, Task task, error, Task latch)
cpdef _fail_run(Pool pool, Task task, error, Task latch)
cpdef _finish_run_locked(Pool pool, Task task, failure, Task latch)
cpdef shed_locked(Pool pool, Task task, str reason)


cdef class QueueTimeoutOption(Option):
    cdef double seconds


cdef class QueueTimeout(TaskControl):
    cdef Pool pool
    cdef double seconds, since, submitted_at
    cdef bint has_started

    cdef int set_timer_locked(self) except -1
    cdef int follow_due_time_locked(self) except -1
    cdef bint is_over(self) except -1
    cdef str reason(self)
    cpdef expire_locked(self)
