cimport cython

from ..base.primitives cimport on_main_thread
from ..pool.blocking cimport spin_for
from ..task.task cimport Listener, Task

cdef int FAILED, RUNNING, SUCCEEDED
cdef bint COUNTS_BY_THREAD, RUNS_BYTECODE
cdef object THIS_THREAD, _RLock, _UNNEEDED
cdef tuple _STATES
cdef Listener _INSTALLER


cdef class StdlibWaiters(Listener):
    cdef object condition
    cdef list waiters
    cdef bint done, off_main

    cdef tell_safely(self, Task task, bint waits)
    cpdef tell(self, Task task)
    cdef tell_holding(self, Task task)


cdef class _Installer(Listener):
    @cython.locals(waiters=StdlibWaiters)
    cdef attach_locked(self, Task task)


@cython.final
cdef class Unneeded:
    pass


@cython.locals(is_new=bint)
cpdef condition_of(Task task)
cpdef waiters_of(Task task)


@cython.locals(waiters=StdlibWaiters, phase=int)
cpdef str state_of(Task task)
cdef StdlibWaiters _install(Task task)
cdef StdlibWaiters _installed(Task task)
