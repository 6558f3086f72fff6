cimport cython

from ..base.primitives cimport Lock, Parker, now, share_reference, shared_byte
from ..pool.pool cimport Pool
from ..task.owner cimport TaskOwner
from .pipeline_batch cimport BatchStage
from .pipeline_executor cimport withdraw
from .pipeline_map cimport CallStage
from .pipeline_nesting cimport Needs, PipelineWorker
from .pipeline_source cimport Source
from .pipeline_stage cimport Count, Job, Stage, close_iterator
from .pipeline_waiter cimport Waiter

cdef int CARRIER, CONSUMER, EVERY_TASK, READER, STOP
cdef int _FEWEST_QUICK_JOBS
cdef double UNKNOWN_PACE, _QUICK, _SECTION, _SLOW, _STANDBY_PAUSE
cdef bint COUNTS_BY_THREAD
cdef object NOTHING


@cython.final
cdef class Engine:
    cdef object __weakref__
    cdef TaskOwner guard
    cdef Lock lock
    cdef Source source
    cdef Stage first, output
    cdef list stages, batches, errors
    cdef readonly list pools
    cdef object workers, failure, origin, aborted_by
    cdef Pool pool
    cdef Waiter consumer, reader
    cdef dict calls
    cdef Needs needs
    cdef bint summoned, brisk, has_standby
    cdef long long quick_jobs
    cdef readonly shared_byte stopped
    cdef double stopped_at

    @cython.locals(stage=Stage)
    cdef link(self, Py_ssize_t buffersize)

    @cython.locals(pool=Pool, stage=BatchStage)
    cdef Pool adopt(self, workers)
    cpdef bint is_inherited(self) except -1
    cdef int finish_locked(self, Job job, double moment) except -1
    cdef note_error_locked(self, Job job)
    cdef settle_locked(self)

    @cython.locals(stage=Stage, moved=bint)
    cdef bint advance_batches_locked(self) except -1
    cdef Stage find_locked(self, int role)
    cdef signal_and_release(self)
    cdef bint has_news_locked(self) except -1

    @cython.locals(ended=double, moment=double, slow=Stage)
    cdef int take_job(self, Job job) except -1

    @cython.locals(until=double)
    cdef acquire_contended(self)

    @cython.locals(is_slower=bint)
    cdef bint should_stay_locked(self, Stage slow, Stage other, int role) except -1

    @cython.locals(stage=Stage)
    cdef int start_locked(self, Job job, double moment, Stage slow) except -1

    @cython.locals(stage=Stage, parker=Parker, seen=cython.longlong)
    cdef int arrive(self, Job job) except -1
    cpdef change(self, step, tuple args, bint may_block=*)
    cdef bint try_acquire_soon(self) except -1

    @cython.locals(stage=CallStage)
    cdef submit(self, Job job)
    cpdef note_submitted_locked(self, CallStage stage, dict calls)

    @cython.locals(stage=CallStage, error=object)
    cpdef complete(self, Job job, call, future)
    cpdef finish_call_locked(self, Job job, future, seconds)
    cpdef dict pending_calls(self)
    cpdef recover(self, error)
    cpdef abort(self, error)

    @cython.locals(pool=Pool)
    cpdef halt(self)
    cpdef halt_locked(self)
    cdef tidy(self)

    @cython.locals(stage=Stage)
    cpdef collect_locked(self, list unfinished, list garbage)


cpdef shutdown_error(Pool pool)
cpdef close_collected(TaskOwner guard, collect_locked)
cdef _close_all(list unfinished)
