cimport cython
from libc.stdint cimport int64_t, uint32_t


cdef extern from *:
    """
    /* Each module asks for the others some forty times as it loads, so look before importing. */
    static inline PyObject *tm_import(const char *name) {
        PyObject *key = PyUnicode_FromString(name);
        PyObject *module = key ? PyImport_GetModule(key) : NULL;
        Py_XDECREF(key);
        return module || PyErr_Occurred() ? module : PyImport_ImportModule(name);
    }
    #define PyImport_ImportModule tm_import
    """

cdef extern from "tm_word.h" nogil:
    ctypedef int64_t shared_int64 "tm_shared_int64"
    ctypedef signed char shared_byte "tm_shared_byte"

cdef extern from "tm_parker.h" nogil:
    ctypedef uint32_t tm_futex
    ctypedef void (*tm_kernel)(int64_t, int64_t, void *) noexcept nogil
    ctypedef struct tm_spin_policy:
        pass
    ctypedef struct tm_board:
        pass
    ctypedef struct tm_share:
        pass
    ctypedef struct tm_ranges:
        tm_kernel kernel
        void *context


@cython.final
cdef class Word:
    cdef shared_int64 value

    cdef int64_t add(self, int64_t step) noexcept
    cdef bint compare_and_set(self, int64_t expected, int64_t desired) noexcept


@cython.final
cdef class Lock:
    cdef tm_futex word
    cdef size_t owner
    cdef list deferred

    cpdef bint is_reentered(self) noexcept
    cdef void acquire(self) noexcept
    cdef void acquire_contended(self) noexcept
    cdef void sleep_until_free(self) noexcept
    cdef bint try_acquire(self) noexcept
    cdef bint is_owned(self) noexcept
    cdef bint has_deferred(self) noexcept
    cdef void enclose(self, Lock inner) noexcept
    cdef int release(self) except -1
    cdef void force_release(self) noexcept
    cdef int defer(self, action) except -1
    cdef int reset(self) except -1


@cython.final
cdef class SpinPolicy:
    cdef tm_spin_policy history
    cdef bint may_spin


@cython.final
cdef class Ranges:
    cdef tm_ranges ranges
    cdef tm_share *shares

    cdef tuple claim(self, int share)
    cdef void close(self) noexcept
    cdef void set_kernel(self, size_t function, size_t context) noexcept
    cdef bint run_kernel(self, int share) noexcept


@cython.final
cdef class SharedLoop:
    cdef tm_board board
    cdef bint may_spin

    cdef bint try_post(self, Ranges ranges) noexcept
    cdef void retract(self) noexcept


@cython.final
cdef class Parker:
    cdef tm_futex permit, helping

    cpdef int park(self, double timeout, SpinPolicy policy, SharedLoop board) except -1
    cdef void spin(self, SpinPolicy policy) noexcept
    cpdef bint unpark(self) noexcept
    cpdef bint try_revoke(self) noexcept
    cdef void nudge(self) noexcept


cpdef double now() noexcept
cpdef bint is_finalizing() except -1
cpdef size_t thread_id() noexcept
cpdef bint on_main_thread() noexcept
cpdef current_worker()
cpdef void set_current_worker(worker) noexcept
cpdef int64_t main_thread_wait() noexcept
cpdef int check_signals() except -1
cpdef void note_fork() noexcept
cpdef bint has_headroom(int calls) noexcept
cpdef call(context, fn, args, int flags)
cpdef bint has_context() except -1
cpdef capture_context()
cpdef Py_ssize_t count_references(value) noexcept
cpdef bint is_immortal(value) noexcept
cpdef void share_reference(value) noexcept
cpdef copy_of(context)
cpdef int put_slot(list slots, Py_ssize_t index, value) except -1
cpdef take_slot(list slots, Py_ssize_t index)
