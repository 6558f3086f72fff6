cimport cython

from ..pool.pool cimport Pool
from ..submit.options cimport Option, with_option
from ..submit.submitter cimport Dispatcher
from ..task.owner cimport no_pool, tasks_in
from ..task.task cimport Failure, Listener, Task, TaskControl

cdef int CANCELLED, DEPENDENCY_RANK, FAILED, HELD, KEYWORDS, NOWHERE, PENDING, RUNNING
cdef int SUCCEEDED, UNARY, WORKER_ONLY
cdef Py_ssize_t _FEWEST_PRUNED


cdef class DependencyOption(Option):
    cdef readonly list futures


cdef class Dependencies(TaskControl):
    cdef Pool pool
    cdef list futures, unmet
    cdef Task unsuccessful
    cdef bint has_ended

    cdef int listen_to(self, Task future) except -1
    cpdef note_end_locked(self, Task future)

    @cython.locals(future=Task)
    cdef bint is_met_locked(self) except -1

    @cython.locals(future=Task, args=tuple)
    cdef int pass_results_locked(self, list futures, Task task) except -1
    cdef follow_locked(self, list ended)

    @cython.locals(future=Task)
    cdef str explain_locked(self)


cdef class Link(Listener):
    cdef Dependencies control
    cdef list ended

    cpdef update_locked(self, Task future, bint is_deferred)


cdef class Proxy(Task):
    cdef object source
    cdef bint is_shared


@cython.locals(dispatcher=Dispatcher, pool=object)
cpdef Task submit_after(Task future, fn, tuple args, kwargs, common_pool)
cdef int _prune_locked(list listeners) except -1


@cython.locals(link=Link)
cdef bint _is_spent(listener) except -1
cpdef bint _is_unfinished(Task future) except -1
cdef Task _as_task(future)


@cython.locals(proxy=Proxy)
cdef _failure_to_share(Task cause, Pool pool)


@cython.locals(task=Task)
cpdef list _find_stranded_locked(Pool pool)


@cython.locals(proxy=Proxy)
cpdef bint _is_unattended(Task future) except -1
