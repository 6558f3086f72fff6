cimport cython

from ..base.primitives cimport Lock, SpinPolicy, thread_id
from .task cimport Failure, Listener, Task
from .task_list cimport TaskList

cdef int CANCELLED, FAILED, PENDING, READY, RUNNING, SUCCEEDED
cdef dict _UNWOKEN


cdef class TaskOwner:
    cdef object __weakref__
    cdef readonly Lock lock
    cdef TaskList ready
    cdef long long submitted, running
    cdef long long ended[5]
    cdef readonly object settings
    cdef SpinPolicy spin_policy
    cdef readonly bint forked

    cpdef TaskOwner home(self)
    cpdef enter_child(self)
    cpdef report(self, error, origin, function_name)
    cpdef with_lock(self, step, tuple args)
    cpdef inspect(self, step, tuple args)
    cdef int recover(self) except -1
    cdef int repair_and_release(self) except -1

    @cython.locals(phase=int)
    cdef int repair_locked(self) except -1
    cdef Py_ssize_t count_pending_locked(self) except -1

    @cython.locals(entered=bint, attached=bint)
    cdef bint try_attach(self, Task task, Listener listener) except -1
    cdef int detach(self, Task task, Listener listener) except -1

    @cython.locals(entered=bint, was=int)
    cdef bint try_move(self, Task task, int latest, int phase, outcome) except -1
    cpdef finish_move_locked(self, Task task, int was)
    cdef list announce_later_locked(self, Task in_use)
    cdef int drop_locked(self, Task task) except -1
    cdef int discard_locked(self, Task task) except -1

    @cython.locals(task=Task)
    cdef list end_all_locked(self, list tasks, int phase, outcome)
    cdef list pending_tasks_locked(self, bint in_order)
    cdef int fail_inherited(self, Task task) except -1
    cdef Task claim_locked(self, Task task)
    cdef bint finish_locked(self, Task task, int phase, outcome) except -1
    cdef bint try_join(self, Task task) except -1
    cdef bint interrupt(self, Task task) except -1
    cpdef int check_waitable(self) except -1


cdef TaskOwner NO_POOL

cpdef list tasks_in(TaskList tasks)
cpdef _detach_locked(Task task, Listener listener)


@cython.locals(task=Task, first_error=object)
cpdef announce_all(list ended, Task in_use)


@cython.locals(task=Task)
cdef _wake_waiters(list ended)
cpdef Task new_latch()
cpdef int open_latch(Task latch) except -1
cpdef TaskOwner no_pool()
