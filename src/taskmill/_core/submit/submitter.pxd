cimport cython

from ..base.primitives cimport has_context, now
from ..base.timing cimport Tracer
from ..pool.pool cimport Pool
from ..task.owner cimport TaskOwner
from ..task.task cimport Task
from ..task.waits cimport Wait
from .options cimport Option, Options
from .rejection cimport TaskView, follow_elsewhere, try_stop_waiting, wait_for_room

cdef int ACCEPTED, BLOCK, CANCELLED, CLOSED, CONTROLLED, DECORATED, DETACHED, FULL, PENDING
cdef int PROTECTED, REFUSE
cdef bint COUNTS_BY_THREAD
cdef Tracer TRACER


@cython.final
cdef class Dispatcher:
    cdef readonly Pool pool
    cdef TaskOwner owner
    cdef type future_class
    cdef readonly object gate
    cdef int countdown, stride
    cdef bint is_plain, has_hooks, propagates, serves_maps

    cpdef bind(self, Pool pool, TaskOwner owner)
    cpdef refresh(self)
    cdef int serve_maps(self) except -1
    cpdef pass_gate(self)

    @cython.locals(task=Task, kind=type)
    cdef Task make_task(self, fn, args, kwargs, int flags, Options options)

    @cython.locals(option=Option, priority=object)
    cdef int decorate(self, Task task, Options options) except -1
    cdef bint stamps_every_task(self) except -1
    cdef map_deadline(self)
    cdef int offer(self, Task task, Options options) except -1

    @cython.locals(kept=object, dropped=bint, lacked_room=bint)
    cdef reject(self, Task task, int verdict, Options options)
    cdef bint wait_for_room(self, Task task, double deadline, Wait rival) except -1
    cpdef submit_waiting(self, fn, tuple args, Options options, double deadline, Wait rival)
    cdef bint try_offer(self, fn, argument, list offered) except -1
    cpdef tuple submit_async(self, fn, tuple args, kwargs, Options options, bint waits)
    cpdef give_up_waiting(self, Task task)


cdef int carry_context(Task task) except -1
cdef int count_rejection(Pool pool) except -1
cpdef _count_rejection_locked(Pool pool)


cdef class Submitter:
    cdef readonly Dispatcher _taskmill_dispatcher
    cdef readonly Options _taskmill_options
    cdef readonly object _taskmill_executor
