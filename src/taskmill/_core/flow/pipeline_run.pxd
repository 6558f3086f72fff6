cimport cython

from ..base.primitives cimport check_signals, current_worker, now, share_reference
from ..pool.blocking cimport block, wait_for
from ..pool.pool cimport Pool
from ..pool.worker cimport Worker
from ..task.task cimport Task
from ..task.waits cimport Wait
from .pipeline_engine cimport Engine, close_collected
from .pipeline_executor cimport is_inside, wait_for_calls
from .pipeline_source cimport RunIterator
from .pipeline_stage cimport Failed, Job, Stage
from .pipeline_stand_in cimport stand_in_for

cdef int CONSUMER, MOST_WORKERS, OVER, PROCEED, READER, WAIT, _MOST_SUBMITS
cdef double FOREVER
cdef object NOTHING


@cython.final
cdef class Run:
    cdef readonly Engine engine
    cdef list names
    cdef Job job, read_job
    cdef object result, failure, readers
    cdef readonly object stand_ins
    cdef long long jobs_done
    cdef Pool home
    cdef bint impatient
    cdef double began, waited, waiting_since

    @cython.locals(engine=Engine, worker=Worker, stage=Stage, threads=object, timers=object)
    cpdef start(self, open_pool, alert, bint is_fed)

    @cython.locals(pool=Pool)
    cpdef stand_in(self, Worker worker)

    @cython.locals(worker=Worker)
    cdef bint wait_for_result(self) except -1

    @cython.locals(failed=Failed)
    cpdef pop(self)

    @cython.locals(job=Job, verdict=int)
    cpdef int poll(self) except -1

    @cython.locals(stage=Stage, ready=cython.longlong)
    cdef int choose_locked(self) except -1
    cdef int most_jobs(self, Stage stage, long long ready) except -1
    cdef raise_failure(self)
    cpdef read_ahead(self)
    cpdef claim_source_locked(self)
    cpdef int try_start_read(self) except -1
    cpdef feed(self, value, error)
    cdef give_up_source(self)
    cpdef leave(self)
    cpdef stop(self)
    cpdef close(self)

    @cython.locals(engine=Engine)
    cpdef bint may_wait(self) except -1

    @cython.locals(pool=Pool)
    cpdef join(self)

    @cython.locals(worker=Worker)
    cdef join_pool(self, Pool pool)
    cpdef bint is_reading(self) except -1
    cpdef measure(self)

    @cython.locals(stage=Stage, moment=double, seconds=double, elsewhere=double)
    cpdef measure_locked(self)


cdef class Results(RunIterator):
    cdef object generator
    cdef Run run


cdef int _raise_if_interrupted(Worker worker) except -1
