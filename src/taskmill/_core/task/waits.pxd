from ..base.primitives cimport Parker, now, shared_byte
from .owner cimport TaskOwner, no_pool
from .task cimport Listener, Task

cdef int BLOCKED, NOWHERE, PENDING, RUNNING
cdef double FOREVER


cdef class Wait(Listener):
    cdef TaskOwner owner
    cdef Parker parker
    cdef double deadline
    cdef bint interruptible, stalls
    cdef list path

    cdef int begin(self, TaskOwner owner, Parker parker) except -1
    cdef int watch_pool_locked(self, TaskOwner pool, double deadline) except -1
    cdef int remember_path(self, list path) except -1
    cdef bint is_over(self) except -1
    cdef bint depends_on(self, TaskOwner pool, double deadline) except -1
    cdef awaited(self)
    cdef Task blocked_task(self)
    cdef tuple explain(self)
    cdef bint block(self, double deadline) except -1


cdef class TaskWait(Wait):
    cdef Task task

    cdef bint is_over(self) except -1
    cdef bint depends_on(self, TaskOwner pool, double deadline) except -1
    cdef awaited(self)
    cdef tuple explain(self)


cdef class RoomWait(Wait):
    cdef Task task
    cdef Wait rival
    cdef shared_byte admitted

    cdef bint notify_moved_locked(self) except -1
    cdef bint is_over(self) except -1
    cdef bint depends_on(self, TaskOwner pool, double deadline) except -1
    cdef Task blocked_task(self)
    cdef tuple explain(self)


cpdef bint belongs_to(Task task, TaskOwner pool) except -1
