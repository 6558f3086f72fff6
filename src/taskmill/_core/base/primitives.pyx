"""The primitives over csrc/. Their twins in primitives.py say what each one promises."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

import threading

from . import constants
from .interpreted import run_all


cdef extern from "Python.h":
    """
    #if PY_VERSION_HEX < 0x030D0000
    #define Py_IsFinalizing _Py_IsFinalizing
    #endif
    #include "tm_platform.h"
    static TM_THREAD_LOCAL PyObject *tm_current_worker;
    /* Relaxed: a thread only asks whether the owner is itself, and it sees its own writes. */
    #define tm_owner_get(owner) atomic_load_explicit((_Atomic size_t *)owner, memory_order_relaxed)
    #define tm_owner_set(owner, id) \
        atomic_store_explicit((_Atomic size_t *)owner, id, memory_order_relaxed)
    #define tm_call_keywords(fn, pair) \
        PyObject_Call(fn, PyTuple_GET_ITEM(pair, 0), PyTuple_GET_ITEM(pair, 1))
    #define tm_current_context() (PyThreadState_Get()->context)
    #if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    #define tm_share_object PyUnstable_Object_EnableDeferredRefcount
    #else
    #define tm_share_object(value) ((void)(value))
    #endif
    """
    object tm_call_keywords(fn, pair)
    object PyObject_CallOneArg(fn, argument)
    object PyObject_CallObject(fn, args)
    PyObject *tm_current_context()
    void tm_share_object(value)
    int PyContext_Enter(context) except -1
    int PyContext_Exit(context) except -1
    object PyContext_Copy(context)
    PyObject *tm_current_worker
    size_t tm_owner_get(size_t *owner)
    void tm_owner_set(size_t *owner, size_t thread)
    Py_ssize_t Py_REFCNT(value)
    bint Py_IsFinalizing()
    unsigned long PyThread_get_thread_ident()
    PyObject *Py_NotImplemented

cdef extern from "tm_headroom.h":
    bint tm_has_headroom(int calls, bint measure_stack)

cdef extern from "tm_word.h" nogil:
    bint TM_FREE_THREADED
    int64_t tm_word_add(shared_int64 *word, int64_t step)
    bint tm_word_cas(shared_int64 *word, int64_t expected, int64_t desired)

cdef extern from "tm_word.h":
    """
    /* The list is private and never resized, so its own lock is not needed. */
    #define tm_slot_swap(slots, index, value) \
        ((PyObject *)tm_pointer_swap(&((PyListObject *)slots)->ob_item[index], Py_NewRef(value)))
    """
    object tm_slot_swap(list slots, Py_ssize_t index, value)

cdef extern from "tm_references.h":
    bint tm_is_immortal(value)
    void tm_share_reference(value)

cdef extern from "tm_lock.h" nogil:
    bint tm_lock_try(tm_futex *lock)
    bint tm_lock_try_in_turn(tm_futex *lock)
    bint tm_lock_release_in_turn(tm_futex *lock)
    bint tm_lock_spin(tm_futex *lock, bint polite)
    bint tm_lock_try_or_mark(tm_futex *lock)
    void tm_lock_sleep(tm_futex *lock)
    void tm_lock_release(tm_futex *lock)

cdef extern from "tm_parker.h" nogil:
    int64_t TM_FOREVER
    ctypedef struct tm_park_options:
        int64_t timeout_ns
        tm_spin_policy *policy
        tm_board *board
        tm_futex *helping
        bint under_gil
        bint spin_only
    int64_t tm_now()
    bint tm_has_many_cpus()
    bint tm_should_spin(tm_spin_policy *policy)
    bint tm_park(tm_futex *parker, tm_park_options options)
    void tm_unpark(tm_futex *parker)
    bint tm_is_set "atomic_load"(tm_futex *flag)
    bint tm_revoke(tm_futex *parker)
    void tm_nudge(tm_futex *parker)
    void tm_ranges_init(tm_ranges *, tm_share *, int count, int64_t n, int64_t smallest, int64_t)
    bint tm_ranges_claim(tm_ranges *ranges, int share, int64_t *start, int64_t *stop)
    void tm_ranges_close(tm_ranges *ranges)
    bint tm_ranges_run(tm_ranges *ranges, int share, int64_t budget_ns)
    bint tm_board_post(tm_board *board, tm_ranges *ranges)
    bint tm_board_try_retract(tm_board *board, int64_t spin_ns)
    void tm_board_retract(tm_board *board, bint may_spin)

COUNTS_BY_THREAD = TM_FREE_THREADED
ONE_OTHER_REFERENCE = 2
RUNS_BYTECODE = False

cdef int CALLS_TO_WAIT = constants.CALLS_TO_WAIT
cdef int KEYWORDS = constants.KEYWORDS, UNARY = constants.UNARY
cdef double SIGNAL_SLICE = 0.05
cdef double LONGEST_SLEEP = 86400
cdef int64_t KERNEL_SLICE_NS = 5_000_000
cdef int64_t GIL_ROUND_TRIP_NS = 1000  # A wait this short is not worth dropping the GIL for.
cdef size_t main_thread = threading.main_thread().ident
cdef shared_int64 main_wake_ups = 0  # Odd from the end of its sleep until it has the GIL again.


cpdef double now() noexcept:
    return tm_now() * 1e-9


cpdef bint is_finalizing() except -1:
    return Py_IsFinalizing()


cpdef size_t thread_id() noexcept:
    return PyThread_get_thread_ident()


cpdef bint on_main_thread() noexcept:
    return thread_id() == main_thread


@cython.final
cdef class Word:
    cdef int64_t add(self, int64_t step) noexcept:
        return tm_word_add(&self.value, step)

    cdef bint compare_and_set(self, int64_t expected, int64_t desired) noexcept:
        return tm_word_cas(&self.value, expected, desired)


cdef inline size_t this_thread() noexcept:
    return <size_t>&tm_current_worker


@cython.final
cdef class Lock:
    cpdef bint is_reentered(self) noexcept:
        cdef size_t owner = tm_owner_get(&self.owner)
        return owner != 0 and owner == this_thread()

    cdef void acquire(self) noexcept:
        if not self.try_acquire():
            self.acquire_contended()

    cdef void acquire_contended(self) noexcept:
        if not (TM_FREE_THREADED and tm_lock_spin(&self.word, tm_current_worker != NULL)):
            self.sleep_until_free()
        tm_owner_set(&self.owner, this_thread())

    cdef void sleep_until_free(self) noexcept:
        worker = current_worker()
        # At finalization the owner is a daemon thread that will never run again.
        while not tm_lock_try_or_mark(&self.word) and not Py_IsFinalizing():
            if worker is not None:
                worker.blocked = True
            with nogil:
                tm_lock_sleep(&self.word)
            if worker is not None:
                worker.blocked = False

    cdef bint try_acquire(self) noexcept:
        if not (tm_lock_try(&self.word) if TM_FREE_THREADED else tm_lock_try_in_turn(&self.word)):
            return False
        tm_owner_set(&self.owner, this_thread())
        return True

    cdef bint is_owned(self) noexcept:
        return self.is_reentered()

    cdef bint has_deferred(self) noexcept:
        return self.deferred is not None

    cdef void enclose(self, Lock inner) noexcept:
        pass  # Nothing can re-enter under a deque's lock in this build.

    cdef int release(self) except -1:
        if self.deferred is None:
            tm_owner_set(&self.owner, 0)
            if TM_FREE_THREADED or not tm_lock_release_in_turn(&self.word):
                tm_lock_release(&self.word)
            return 0
        actions, self.deferred = self.deferred, None
        self.release()
        try:
            while actions:
                actions[0]()
                del actions[0]
        except BaseException:
            run_all(actions)
            raise
        return 0

    cdef void force_release(self) noexcept:
        tm_owner_set(&self.owner, 0)
        tm_lock_release(&self.word)

    cdef int defer(self, action) except -1:
        fresh = []  # May start the collector, and a finalizer may defer something too.
        if self.deferred is None:
            self.deferred = fresh
        self.deferred.append(action)
        return 0

    cdef int reset(self) except -1:
        self.word = self.owner = 0
        self.deferred = None
        return 0


@cython.final
cdef class SpinPolicy:
    def __cinit__(self):
        self.may_spin = tm_has_many_cpus()


@cython.final
cdef class Ranges:
    def __cinit__(self, int64_t n, int shares, int64_t smallest, int64_t divisor):
        if n < 0 or shares < 1 or smallest < 1 or divisor < 0:
            raise ValueError("impossible ranges")
        self.shares = <tm_share *>PyMem_Malloc(shares * sizeof(tm_share))
        if self.shares == NULL:
            raise MemoryError
        tm_ranges_init(&self.ranges, self.shares, shares, n, smallest, divisor)

    def __dealloc__(self):
        PyMem_Free(self.shares)

    cdef tuple claim(self, int share):
        cdef int64_t start, stop
        return (start, stop) if tm_ranges_claim(&self.ranges, share, &start, &stop) else None

    cdef void close(self) noexcept:
        tm_ranges_close(&self.ranges)

    cdef void set_kernel(self, size_t function, size_t context) noexcept:
        self.ranges.kernel = <tm_kernel>function
        self.ranges.context = <void *>context

    cdef bint run_kernel(self, int share) noexcept:
        with nogil:
            return tm_ranges_run(&self.ranges, share, KERNEL_SLICE_NS)


@cython.final
cdef class SharedLoop:
    def __cinit__(self):
        self.may_spin = tm_has_many_cpus()

    cdef bint try_post(self, Ranges ranges) noexcept:
        return tm_board_post(&self.board, &ranges.ranges)

    cdef void retract(self) noexcept:
        if tm_board_try_retract(&self.board, GIL_ROUND_TRIP_NS * self.may_spin):
            return
        with nogil:
            tm_board_retract(&self.board, self.may_spin)


cdef inline tm_park_options options_for(SpinPolicy policy) noexcept:
    cdef tm_park_options options
    options.timeout_ns = TM_FOREVER
    options.policy = &policy.history if policy is not None and policy.may_spin else NULL
    options.board = NULL
    options.helping = NULL
    options.under_gil = not TM_FREE_THREADED
    options.spin_only = False
    return options


@cython.final
cdef class Parker:
    cpdef int park(self, double timeout, SpinPolicy policy, SharedLoop board) except -1:
        global main_wake_ups
        cdef tm_park_options options = options_for(policy)
        cdef bint handles_signals = board is None and on_main_thread()
        if handles_signals:
            timeout = min(timeout, SIGNAL_SLICE)
        if timeout < LONGEST_SLEEP:
            options.timeout_ns = <int64_t>(timeout * 1e9) + 1
        elif timeout != timeout + timeout:  # finite
            options.timeout_ns = <int64_t>(LONGEST_SLEEP * 1e9)
        if board is not None:
            options.board, options.helping = &board.board, &self.helping
        with nogil:
            tm_park(&self.permit, options)
            if handles_signals:
                main_wake_ups = main_wake_ups | 1
        if not handles_signals:
            return 0
        main_wake_ups = (main_wake_ups | 1) + 1
        return PyErr_CheckSignals()

    cdef void spin(self, SpinPolicy policy) noexcept:
        cdef tm_park_options options = options_for(policy)
        options.spin_only = True
        if tm_should_spin(options.policy):
            with nogil:
                tm_park(&self.permit, options)

    cpdef bint unpark(self) noexcept:
        tm_unpark(&self.permit)
        return not tm_is_set(&self.helping)

    cpdef bint try_revoke(self) noexcept:
        return tm_revoke(&self.permit)

    cdef void nudge(self) noexcept:
        tm_nudge(&self.permit)


cpdef current_worker():
    return None if tm_current_worker == NULL else <object>tm_current_worker


cpdef void set_current_worker(worker) noexcept:
    global tm_current_worker
    tm_current_worker = NULL if worker is None else <PyObject *>worker


cpdef int64_t main_thread_wait() noexcept:
    return main_wake_ups if main_wake_ups & 1 else 0


cpdef int check_signals() except -1:
    return PyErr_CheckSignals()


cpdef void note_fork() noexcept:
    global main_thread
    main_thread = thread_id()
    set_current_worker(None)


cpdef bint has_headroom(int calls) noexcept:
    return tm_has_headroom(calls, calls > CALLS_TO_WAIT)


cdef inline call_here(fn, args, int flags):
    if flags & UNARY:
        return PyObject_CallOneArg(fn, args)
    return tm_call_keywords(fn, args) if flags & KEYWORDS else PyObject_CallObject(fn, args)


cpdef call(context, fn, args, int flags):
    if context is None:
        return call_here(fn, args, flags)
    PyContext_Enter(context)
    try:
        return call_here(fn, args, flags)
    finally:
        PyContext_Exit(context)


cpdef bint has_context() except -1:
    return tm_current_context() != NULL and len(<object>tm_current_context()) > 0


cpdef capture_context():
    return PyContext_Copy(<object>tm_current_context()) if has_context() else None


cpdef Py_ssize_t count_references(value) noexcept:
    return Py_REFCNT(value)


cpdef bint is_immortal(value) noexcept:
    return tm_is_immortal(value)


cpdef void share_reference(value) noexcept:
    tm_share_reference(value)


cpdef copy_of(context):
    return PyContext_Copy(context)


def share(value):
    tm_share_object(value)


cpdef int put_slot(list slots, Py_ssize_t index, value) except -1:
    tm_slot_swap(slots, index, value)
    return 0


cpdef take_slot(list slots, Py_ssize_t index):
    return tm_slot_swap(slots, index, <object>Py_NotImplemented)
