cimport cython

from ..base.primitives cimport (
    call,
    copy_of,
    count_references,
    now,
    set_current_worker,
    share_reference,
)
from ..base.timing cimport Samples, Stopwatch, Tracer
from ..task.owner cimport TaskOwner, announce_all
from ..task.task cimport Extras, Failure, Task
from .pool cimport Pool
from .worker_set cimport WorkerSlot

cdef int BATCH, CANCELLED, CONTROLLED, DECORATED, DETACHED, EXECUTED, FAILED, IMMORTAL, KEYWORDS
cdef int LIVE, OPEN, PENDING, RETRY, RUNNING, SUCCEEDED, UNARY, UNUSUAL
cdef bint COUNTS_BY_THREAD, RUNS_BYTECODE
cdef double FOREVER
cdef Py_ssize_t ONE_OTHER_REFERENCE
cdef dict _NO_KEYWORDS
cdef Tracer TRACER
cdef object checkpoint, CoroutineType, FunctionType, refuse_coroutine


cdef class TaskRunner(WorkerSlot):
    cdef readonly Pool pool
    cdef Samples samples
    cdef TaskOwner own_deque
    cdef int phase
    cdef object outcome, scratch_context, initial_context, failed_context, track, greenlet
    cdef bint must_exit, times_runs
    cdef double idle_since, pause
    cdef object unreachable

    cpdef run(self)
    cpdef bint check_in_locked(self) except -1
    cpdef run_worker(self)
    cdef bint initialize(self) except -1
    cpdef bint run_tasks(self) except -1
    cdef bint get_task(self) except -1
    cdef bint wait_for_task(self) except -1
    cdef int find_task_locked(self) except -1

    @cython.locals(pause=double, moment=double, is_drained=bint, leads=bint)
    cdef rest_locked(self)
    cdef bint is_needed_locked(self) except -1
    cpdef quit_locked(self)
    cdef int survive(self, error) except -1
    cdef int leave(self, bint initialized) except -1
    cpdef list threads_to_prune_locked(self)
    cpdef depart_locked(self, set ended)
    cdef call_and_report(self, fn, tuple args, str origin)

    @cython.locals(flags=int)
    cdef run_task(self, context)
    cdef context_from(self, submitted, bint is_reused)

    @cython.locals(extras=Extras, watch=Stopwatch, queued_at=double, started_at=double, flags=int)
    cpdef run_decorated(self)
    cdef run_controlled(self)
    cdef str name_outcome(self, error)
    cdef int note_failed_context(self, context) except -1
    cpdef record_error(self, error, bint reported)

    @cython.locals(task=Task, extras=Extras, function=object, flags=int, stolen=bint, ours=bint)
    cdef int complete(self, bint may_move_on) except -1
    cdef int announce(self, Task task, bint ours) except -1

    @cython.locals(task=Task)
    cdef int fail_unreachable(self) except -1


cpdef Failure failure_of(Task task, error, bint reported)
cpdef _drop_function_locked(Task task)
