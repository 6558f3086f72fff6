cimport cython

from ..pool.pool cimport Pool
from ..pool.worker cimport Worker
from ..task.owner cimport new_latch
from ..task.task cimport Task
from ..task.waits cimport Wait
from .pipeline_nesting cimport PipelineWorker

cdef int BATCH, FAILED, LIVE, PENDING
cdef double _GLANCE


cdef class StandIn(Worker):
    cdef Task latest
    cdef list tokens

    cpdef return_workers_locked(self)

    @cython.locals(pool=Pool)
    cdef bint try_help_locked(self, Wait wait) except -1

    @cython.locals(token=Task, pool=Pool)
    cdef bint try_begin_locked(self, Task task) except -1
    cdef int add_worker_locked(self) except -1


@cython.locals(stand_in=Worker, outer=PipelineWorker)
cpdef Worker stand_in_for(Worker worker)
