cimport cython

from ..base.clock cimport Clock
from ..base.primitives cimport current_worker
from ..pool.blocking cimport block, wait_for
from ..pool.pool cimport Pool
from ..pool.watchdog cimport Watchdog
from ..task.task cimport Task, Timer
from ..task.waits cimport Wait
from .pipeline_stage cimport Failed, Job, Stage

cdef int CARRIER
cdef double FOREVER


cdef class Alarm(Timer):
    cdef Pool pool
    cdef Task latch

    @cython.locals(watchdog=Watchdog)
    cpdef set_locked(self, double due)


cdef class BatchStage(Stage):
    cdef Clock clock
    cdef list batch
    cdef Py_ssize_t size
    cdef double within, due

    @cython.locals(taken=cython.longlong)
    cdef bint advance_locked(self) except -1
    cdef add_locked(self, value)
    cdef int flush_locked(self) except -1
