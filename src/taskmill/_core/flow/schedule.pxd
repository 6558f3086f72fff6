cimport cython

from ..base.arguments cimport to_seconds
from ..base.primitives cimport now
from ..pool.pool cimport Pool
from ..submit.options cimport Options
from ..submit.submitter cimport Dispatcher, Submitter
from ..task.task cimport Task, TaskControl
from .wall_timers cimport Calendar, need_calendar_locked

cdef int CONTROLLED, DECORATED, PERIODIC, REPEAT, RUNNING, WORKER_ONLY
cdef double FOREVER


@cython.no_gc
cdef class Delay(TaskControl):
    cdef Pool pool
    cdef double due
    cdef bint is_waiting

    cdef int prepare(self, TaskControl following, Pool pool) except -1
    cdef int wait_until(self, double due, bint is_waiting) except -1


@cython.no_gc
cdef class Schedule(Delay):
    cdef Calendar calendar
    cdef double moment
    cdef bint on_wall

    cdef int begin(self, TaskControl following, Pool pool, bint on_wall) except -1
    cdef double read_clock(self) except? -1

    @cython.locals(due=double)
    cdef int set_moment(self, double moment, bint is_waiting) except -1
    cdef double seconds_left(self) except? -1
    cdef list describe(self)


cdef class Period:
    cdef str text
    cdef double first_due
    cdef readonly long long runs, failures
    cdef public object missed

    cpdef double advance(self, double due, double ended_at) except? -1


cdef class FixedDelay(Period):
    cdef double seconds


cdef class FixedRate(Period):
    cdef double seconds, number
    cdef bint catch_up


cdef class Repetition(Schedule):
    cdef Period period
    cdef bint stop_on_error
    cdef double next_moment
    cdef long long ran, failed
    cdef object missed

    cdef int update_counters_locked(self) except -1


cdef str _roughly(double seconds)
cdef str _exactly(double seconds)


@cython.locals(
    control=Schedule, dispatcher=Dispatcher, options=Options, flags=int, moment=double
)
cpdef submit_later(
    Submitter target, double when, bint on_wall, tuple call, Period period, bint stop_on_error
)
cpdef seconds_until_due(Task task)
cpdef double _seconds_until_due_locked(Task task) except? -1
cpdef describe_schedule(Task task)
cpdef list _describe_schedule_locked(Task task)
cdef Schedule _schedule_of_locked(Task task)


cdef class Scheduler(Submitter):
    pass
