cimport cython

from ..base.primitives cimport Word, now
from ..pool.pool cimport Pool
from ..queues.heap cimport Entry, Heap
from ..queues.work_queue cimport rank
from ..task.task cimport Task, TaskControl
from .permits cimport Bucket, Resource, Table

cdef int GIVEN_UP, HELD, LATE, PENDING, QUEUED, RETRY
cdef Word _arrivals

cdef class Line


@cython.no_gc
cdef class Claim(TaskControl):
    cdef Pool pool
    cdef list tables
    cdef object keys
    cdef tuple resources, needs
    cdef Line line
    cdef Entry spot
    cdef Task overrun
    cdef double patience
    cdef bint is_granted, keeps_places

    cdef int begin(self, TaskControl following, Pool pool, list tables, keys) except -1

    @cython.locals(table=Table, resource=Resource)
    cdef bint must_wait_locked(self) except -1

    @cython.locals(table=Table, known=Resource)
    cdef int look_up_locked(self) except -1
    cdef int take_number_locked(self, Entry priority) except -1

    @cython.locals(resource=Resource)
    cdef int grant_locked(self) except -1

    @cython.locals(line=Line)
    cdef int join_line_locked(self, Resource blocker) except -1

    @cython.locals(rival=Claim, task=Task)
    cdef int displace_locked(self, Resource blocker) except -1
    cdef bint is_first_in_line(self) except -1
    cdef bint outranks(self, Claim other) except -1

    @cython.locals(bucket=Bucket)
    cpdef double try_spend_locked(self) except? -1

    @cython.locals(resource=Resource)
    cdef int give_back_locked(self, tuple resources) except -1
    cdef int leave_locked(self) except -1
    cdef int watch_locked(self, double patience) except -1
    cdef int unwatch_locked(self) except -1
    cpdef give_up_locked(self)

    @cython.locals(resource=Resource, blocker=Resource, holder=Claim)
    cdef blockers_locked(self)


@cython.final
cdef class Line:
    cdef tuple needs
    cdef Resource blocker
    cdef Heap claims
    cdef Entry spot

    @cython.locals(resource=Resource)
    cdef int begin(self, tuple needs, Resource blocker) except -1

    @cython.locals(spot=Entry)
    cdef int add(self, Claim claim) except -1

    @cython.locals(spot=Entry)
    cdef int remove(self, Claim claim) except -1

    @cython.locals(resource=Resource, first=Entry)
    cdef int wait_at(self, Resource blocker) except -1

    @cython.locals(claim=Claim, resource=Resource)
    cdef advance(self)

    @cython.locals(claim=Claim, spot=Entry)
    cdef int watch(self, double patience) except -1


@cython.locals(resource=Resource, first=Entry, earliest=Entry, line=Line)
cpdef serve_locked(tuple resources)


@cython.locals(resource=Resource)
cdef Resource _first_taken(tuple resources)
cpdef bint _is_bucket(resource) except -1
cdef bint _has_bucket(tuple resources) except -1
cpdef tuple _rank_of(Claim claim)


@cython.locals(holder=Claim, patience=double)
cdef double _patience_at(Resource resource) except? -1


@cython.locals(spot=Entry, line=Line)
cdef int _watch_lines_at(Resource resource) except -1


@cython.locals(control=TaskControl)
cdef list _claims_of(Task task)


@cython.locals(task=Task, claim=Claim, resource=Resource)
cpdef repair_locked(Pool pool)
