from ..base.primitives cimport shared_byte
from ..pool.pool cimport Pool
from ..task.owner cimport TaskOwner
from ..task.task cimport Task
from ..task.waits cimport Wait


cdef class Waiter(Wait):
    cdef shared_byte enlisted
    cdef object alert

    cdef attach(self, Pool pool, alert)
    cdef int enlist_locked(self) except -1
    cdef int wake_locked(self, TaskOwner guard) except -1
