cimport cython

from ..base.primitives cimport (
    capture_context,
    current_worker,
    is_immortal,
    share_reference,
    shared_byte,
)
from .owner cimport TaskOwner

cdef int DONE, FAILED, IMMORTAL, KEYWORDS, NOWHERE, PENDING, RUNNING, SHOWN, UNARY, UNDISTURBED
cdef int CANCELLED, _DEEPEST_CALLBACK
cdef bint COUNTS_BY_THREAD, RUNS_BYTECODE
cdef object THIS_THREAD

cdef class Task


cdef class Listener:
    cdef attach_locked(self, Task task)
    cpdef notify(self, Task task)
    cdef bint notify_moved_locked(self) except -1
    cdef bint is_dependent(self) except -1


cdef class Callback(Listener):
    cdef object function


@cython.no_gc
cdef class Timer:
    cdef object entry

    cpdef fire_locked(self)


# A control is let go of when its task ends, so the collector need not walk the common ones.
@cython.no_gc
cdef class TaskControl(Timer):
    cdef TaskControl next
    cdef Task task
    cdef int again

    cdef int link(self, TaskControl following) except -1
    cdef bint must_wait_locked(self) except -1
    cdef admit_locked(self, Task task)
    cdef bint try_pass_locked(self) except -1
    cdef call(self, fn, tuple args, dict kwargs)
    cdef after_run(self, Task task, error)
    cdef hold_again_locked(self, int again)
    cdef end_locked(self, Task task)
    cdef note_overrun_locked(self, Task attempt, int stage, double patience)
    cdef blockers_locked(self)
    cdef str explain_locked(self)
    cdef double due_time(self) except? -1
    cdef bint is_plain_call(self) except -1


@cython.final
cdef class Extras:
    cdef list listeners, callbacks
    cdef double queued_at
    cdef object stdlib_waiters, context, executor, view, seen, sighting


@cython.final
cdef class Failure:
    cdef readonly object error
    cdef object traceback, name, context
    cdef TaskOwner owner
    cdef shared_byte read

    cdef int mark_read(self) except -1


@cython.trashcan(True)
cdef class Task:
    cdef Task _prev, _next  # task_list.pyx relies on this order.
    cdef TaskOwner _owner
    cdef object _fn, _args, _outcome, _entry
    cdef Listener _listener
    cdef Extras _extras
    cdef TaskControl _control
    cdef long long _order
    cdef shared_byte _phase, _interrupt
    cdef signed char _place
    cdef short _flags

    cdef int _prepare(self, TaskOwner owner, fn, args, kwargs, int flags) except -1
    cdef int _share_call(self) except -1

    @cython.locals(extras=Extras)
    cdef Extras _need_extras(self)
    cdef list _need_callbacks(self)
    cdef tuple _arguments(self)
    cdef dict _keywords(self)
    cdef int _forget_call(self) except -1

    @cython.locals(listener=Listener)
    cdef list _notify_listeners(self, list ended)

    @cython.locals(extras=Extras)
    cdef bint _has_anyone_to_tell(self) except -1

    @cython.locals(listener=Listener)
    cdef bint _has_dependents(self) except -1
    cdef _run_callbacks(self)
    cdef list _unstarted_calls(self)
    cdef _function(self)
    cdef Py_ssize_t _weight(self) except -1
    cdef Task _start_locked(self, bint nested)
    cdef int _withdraw_locked(self) except -1
    cdef Py_ssize_t _count_unreported(self) except -1
    cdef _finish_locked(self)


cdef class ErrorIgnorer(Listener):
    pass


cpdef _report(TaskOwner owner, error, origin, name)
cdef list _extended(list ended, task)


@cython.locals(depth=int)
cpdef run_callbacks(Task task, list callbacks)
cdef _call_each(Task task, list callbacks)
cdef _call_back(Task task, callbacks)


@cython.locals(failure=Failure)
cpdef int mark_read(Task task) except -1
cpdef int cancel(Task task) except -1
cpdef bint listen(Task task, Listener listener) except -1
cpdef int ignore_error(Task task) except -1
