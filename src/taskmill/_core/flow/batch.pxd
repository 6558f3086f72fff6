cimport cython

from ..base.primitives cimport (
    Parker,
    Word,
    call,
    check_signals,
    copy_of,
    current_worker,
    now,
    put_slot,
    share_reference,
    shared_byte,
    shared_int64,
    take_slot,
)
from ..base.timing cimport Stopwatch
from ..future.future cimport error_to_raise
from ..pool.blocking cimport block
from ..pool.pool cimport Pool
from ..pool.worker cimport Worker
from ..task.owner cimport TaskOwner
from ..task.task cimport Listener, Task, mark_read
from ..task.waits cimport Wait

cdef int BATCH, CANCELLED, PENDING, PROTECTED, READY, RUNNING, SUCCEEDED, UNARY, _SAMPLE_STRIDE
cdef bint COUNTS_BY_THREAD, RUNS_BYTECODE
cdef double FOREVER
cdef long long _SHUT
cdef object checkpoint
cdef Listener _DELIVERY


cdef class Batch(Task):
    cdef Pool pool
    cdef object function, context
    cdef list items, results
    cdef dict runs
    cdef bint spread
    cdef Py_ssize_t size, counted, cutoff
    cdef Word cursor
    cdef Parker parker
    cdef double queued_at
    cdef shared_int64 wanted
    cdef shared_byte abandoned

    @cython.locals(claimed=int)
    cdef Task _start_locked(self, bint nested)

    @cython.locals(cursor=cython.longlong)
    cdef Py_ssize_t _count_unreported(self) except -1
    cdef update_counters_locked(self)

    @cython.locals(cursor=cython.longlong)
    cdef int _withdraw_locked(self) except -1
    cdef bint is_cut_off(self, Py_ssize_t index) except -1

    @cython.locals(task=Task)
    cdef take(self, Py_ssize_t index, double deadline, on_error)
    cdef wait_for_item(self, Py_ssize_t index, double deadline)

    @cython.locals(index=Py_ssize_t)
    cdef int abandon(self, Py_ssize_t first_unread) except -1


cdef class BatchRun(Task):
    cdef Batch batch
    cdef bint single


@cython.locals(
    run=BatchRun, batch=Batch, items=list, results=list, cursor=Word, pool=Pool, size=Py_ssize_t,
    flags=int, offers_gil=bint, is_simple=bint, worker=Worker, watch=Stopwatch, index=Py_ssize_t,
    following=cython.longlong, next_sample=Py_ssize_t, own=object,
)
cpdef _run_items()


cdef class Delivery(Listener):
    @cython.locals(run=BatchRun, batch=Batch)
    cpdef notify(self, Task task)


cdef class ItemWait(Wait):
    cdef Batch batch
    cdef Py_ssize_t index

    @cython.locals(run=BatchRun)
    cdef awaited(self)
