"""The pure-Python twins of the primitives in primitives.pyx. This file documents both."""

from __future__ import annotations

import _imp
import sys
import threading
import time
from contextvars import Context, copy_context
from functools import partial

from .constants import FOREVER, KEYWORDS, UNARY
from .interpreted import run_all
from .semaphore import new_semaphore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# The main thread sleeps in slices: not every way of raising a signal interrupts a sleep.
_SIGNAL_SLICE = 0.05
_LONGEST_SLEEP = 86400.0
_RETRIES = 100
_main_thread = threading.main_thread().ident
_main_due = FOREVER  # While it is parked: when its sleep ends at the latest.

# Whether references are counted as csrc/tm_references.h describes, in code that the interpreter
# does not guard. A field may then be read only under a lock, while another thread can replace it.
COUNTS_BY_THREAD = False

RUNS_BYTECODE = True  # So the interpreter itself passes on the GIL and runs signal handlers.

# freezegun replaces the clocks in `time`, and every global that is one of them; a fresh copy of
# that module has the real ones. Before Python 3.13, `monotonic` ticks only every 16 ms on Windows.
_is_frozen = getattr(time.perf_counter, "__module__", "").startswith("freezegun")
now: Callable[[], float] = partial(
    (_imp.create_builtin(time.__spec__) if _is_frozen else time).perf_counter
)
is_finalizing = sys.is_finalizing


def thread_id() -> int:
    return threading.get_ident()


def on_main_thread() -> bool:
    return threading.get_ident() == _main_thread


class Word:
    """An atomic integer. It takes no lock, so Ctrl-C or a finalizer can land anywhere in it."""

    __slots__ = ("_recent",)

    def __init__(self) -> None:
        # A value, and a dict into which exactly one thread gets to put the next such pair. Only a
        # lookup shows whether one has: without the GIL, a dict's length is set before its keys.
        self._recent: tuple[int, dict[None, Any]] = (0, {})

    @property
    def value(self) -> int:
        value, successor = self._recent
        while None in successor:
            value, successor = successor[None]
        return value

    def add(self, step: int) -> int:
        """Add `step` and return the old value."""
        value, successor = self._recent
        while True:
            mine: Any = (value + step, {})
            winner = successor.setdefault(None, mine)
            if winner is mine:
                self._recent = mine
                return value
            value, successor = winner

    def compare_and_set(self, expected: int, desired: int) -> bool:
        value, successor = self._recent
        while None in successor:
            value, successor = successor[None]
        mine: Any = (desired, {})
        if value != expected or successor.setdefault(None, mine) is not mine:
            return False
        self._recent = mine
        return True


class Lock:
    """A mutex for short sections, which knows its owner and can run work after its release."""

    __slots__ = (
        "_deferred",
        "_family",
        "_lock",
        "force_release",
        "is_owned",
        "is_reentered",
        "release",
        "try_acquire",
    )

    def __init__(self) -> None:
        self._family: tuple[Lock, ...] = ()
        self.reset()

    def reset(self) -> None:
        """Forget an owner that no longer exists."""
        lock: Any = threading.RLock()
        self._lock = lock
        self._deferred: list[Callable[[], object]] = []
        # Whether this thread holds the lock. If so, a signal handler or finalizer has re-entered.
        self.is_reentered: Callable[[], bool] = self._holds_any if self._family else lock._is_owned
        # The same, whatever `enclose` has done; and a release that needs no room on the stack.
        self.is_owned: Callable[[], bool] = lock._is_owned
        self.try_acquire: Callable[[], bool] = partial(lock.acquire, False)
        self.force_release: Callable[[], None] = lock.release
        # Until something is deferred; this saves a frame for each task.
        self.release = self.force_release

    def acquire(self) -> None:
        if not self.try_acquire():
            self.acquire_contended()

    def acquire_contended(self) -> None:
        # A blocking acquire would own the lock while it waits for the GIL. The thread that has the
        # GIL would then block in turn, and the two would trade places on every task. With no GIL,
        # stepping aside for a moment is twice as fast too. But the shortest sleep lasts for many
        # sections, so a submitter, on whom the workers depend, first tries again.
        pause = 0.0
        worker = current_worker()
        for _ in range(_RETRIES if worker is None else 0):
            if self.try_acquire():
                return
        while not self._lock.acquire(timeout=0):
            if is_finalizing():  # The owner is a daemon thread that will never run again.
                self.reset()
            if worker is not None:
                worker.blocked = True
            time.sleep(pause)
            pause = min(2 * pause + 1e-6, 1e-3)
        if worker is not None:
            worker.blocked = False

    def _release_and_run(self) -> None:
        actions = self._deferred
        try:
            self._deferred, self.release = [], self.force_release
            self.force_release()
            while actions:
                actions[0]()
                del actions[0]
        except BaseException:
            if actions is not self._deferred:
                run_all(actions)
            raise

    def has_deferred(self) -> bool:
        return bool(self._deferred)

    def enclose(self, inner: Lock) -> None:
        """A thread that holds `inner` must not wait for this lock, so it counts as re-entering."""
        self._family += (inner,)
        self.is_reentered = self._holds_any

    def _holds_any(self) -> bool:
        return any(lock.is_owned() for lock in self._family) or self.is_owned()

    def defer(self, action: Callable[[], object]) -> None:
        """Have the holder call `action` after it releases the lock; twice, if it is cut short."""
        if not self.is_owned():
            next(lock for lock in self._family if lock.is_owned()).defer(action)
            return
        self.release = self._release_and_run
        self._deferred.append(action)


class SpinPolicy:
    """Learns whether spinning pays for one kind of wait. This build never spins."""

    __slots__ = ()


class SharedLoop:
    """Shows a native loop to parked workers. In this build they help through tasks instead."""

    __slots__ = ()

    def try_post(self, ranges: Ranges) -> bool:
        """After True, the caller owes `retract`."""
        return False

    def retract(self) -> None:
        """Wait until the workers have left the posted loop."""
        raise RuntimeError("nothing is posted")


class Parker:
    """Blocks its thread until another grants the one permit. Callers loop on their condition."""

    __slots__ = ("_gate",)

    def __init__(self) -> None:
        self._gate = new_semaphore()

    def park(self, timeout: float, policy: SpinPolicy | None, board: SharedLoop | None) -> None:
        """Wait without the GIL, and run signal handlers."""
        global _main_due
        if board is None and threading.get_ident() == _main_thread:
            timeout = _SIGNAL_SLICE if timeout > _SIGNAL_SLICE else timeout
            try:
                _main_due = now() + timeout
                self._gate.acquire(True, timeout)
            finally:
                _main_due = FOREVER
        elif timeout == FOREVER:
            self._gate.acquire()
        else:
            self._gate.acquire(True, min(timeout, _LONGEST_SLEEP))

    def spin(self, policy: SpinPolicy) -> None:
        """Wait for the permit only as long as a spin lasts."""

    def unpark(self) -> bool:
        """False if the thread must first finish a range of a native loop."""
        try:
            self._gate.release()
        except RecursionError:  # A kind of RuntimeError, but no permit has been granted.
            raise
        except RuntimeError:  # It has its permit already.
            pass
        return True

    def try_revoke(self) -> bool:
        """Take back a permit that has not been used."""
        return self._gate.acquire(False)

    def nudge(self) -> None:
        """Make a sleeper look at its board."""


class Pace:
    """Limits one participant's ranges by the time that they take, so that a loop can stop soon.

    The first range has one index. Each later one is sized to take eight times as long as the last,
    from 0.25 ms up to 20 ms. But a call may be slow whatever its size, as when it waits for a
    server or for the GIL. Such a fixed cost is kept to an eighth of a range.
    """

    __slots__ = ("anchor_seconds", "anchor_size", "claimed_at", "fixed", "size")

    def __init__(self) -> None:
        self.size = self.anchor_size = 0  # Of the last range, and of one to compare it with.
        self.claimed_at = self.anchor_seconds = self.fixed = 0.0

    def next_limit(self, moment: float) -> int:
        size, anchor, took = self.size, self.anchor_size, max(moment - self.claimed_at, 50e-9)
        self.claimed_at = moment
        if not size:
            return 1
        if size >= 2 * anchor or anchor >= 2 * size:
            # Where the line through both meets size zero. The first guess makes the size double.
            fixed = (self.anchor_seconds * size - took * anchor) / (size - anchor)
            self.fixed = max(min(fixed, took), 0) if anchor else took / 4
            self.anchor_size, self.anchor_seconds = size, took
        else:  # The estimate may be wrong. Raise it until the size has changed enough to tell.
            self.fixed += took / 32
        aim = min(max(20e-3, 8 * self.fixed), max(250e-6, 8 * took))
        return max(int(size * (aim / took)), 1)


class Ranges:
    """Hands out disjoint ranges that cover range(n), to `shares` participants.

    A range has `smallest` indices, or 1/`divisor` of a share of what is left if that is more,
    as far as the participant's `Pace` allows. With divisor 0 there is no pace, and
    every bound but the last is a multiple of `smallest`.
    """

    __slots__ = ("_call", "_context", "_n", "_next", "_paces", "_parts", "_smallest")

    def __init__(self, n: int, shares: int, smallest: int, divisor: int) -> None:
        self._n, self._smallest, self._parts = n, smallest, shares * divisor
        self._next = Word()
        self._paces = [Pace() for _ in range(shares)] if divisor else None

    def claim(self, share: int) -> tuple[int, int] | None:
        limit = self._paces[share].next_limit(now()) if self._paces else self._n
        while (start := self._next.value) < self._n:
            size = (self._n - start) // self._parts if self._parts else 0
            stop = min(start + min(max(size, self._smallest), limit), self._n)
            if self._next.compare_and_set(start, stop):
                if self._paces:
                    self._paces[share].size = stop - start
                return start, stop
        return None

    def close(self) -> None:
        self._next.add(self._n)

    def set_kernel(self, function: int, context: int) -> None:
        import ctypes

        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
        self._call, self._context = signature(function), context

    def run_kernel(self, share: int) -> bool:
        """Run the kernel, without the GIL, for a short while. Returns whether no range is left."""
        bounds = self.claim(share)
        if bounds is not None:
            self._call(*bounds, self._context)
        return bounds is None


class _ThisThread(threading.local):
    worker: Any = None


_this_thread = _ThisThread()


def current_worker() -> Any:
    """The worker that this thread is, or None."""
    return _this_thread.worker


def set_current_worker(worker: object) -> None:
    """The caller keeps `worker` alive until it sets None."""
    _this_thread.worker = worker


def main_thread_wait() -> int:
    """Zero, unless the main thread has woken and lacks the GIL. Then it identifies that wait."""
    due = _main_due
    return int(due * 1e6) if now() > due else 0


def check_signals() -> None:
    """Run the signal handlers that are due, if this is the main thread."""


def note_fork() -> None:
    """Tell the primitives that this thread is now the main thread of a child process."""
    global _main_thread
    _main_thread = threading.get_ident()
    set_current_worker(None)


def has_headroom(calls: int) -> bool:
    """Whether that many more calls fit on the stack."""
    limit = sys.getrecursionlimit()
    try:  # Before Python 3.12, calls in C count too, so each frame may stand for several.
        sys._getframe(limit - 2 * calls if sys.version_info >= (3, 12) else limit // 8)
        return _dive(calls)
    except ValueError:  # The stack is not that deep.
        return True
    except RecursionError:
        return False


def _dive(calls: int) -> bool:
    return calls <= 1 or _dive(calls - 1)


def call(context: Context | None, fn: Any, args: Any, flags: int) -> Any:
    """Call `fn`, in `context` unless that is None. A task's `flags` say how `args` is packed."""
    if context is None and not flags & KEYWORDS:
        return fn(args) if flags & UNARY else fn(*args)
    args, kwargs = args if flags & KEYWORDS else ((args,) if flags & UNARY else args, {})
    return fn(*args, **kwargs) if context is None else context.run(fn, *args, **kwargs)


has_context: Callable[[], object] = copy_context  # True if this thread has set any variable.


def capture_context() -> Context | None:
    """A copy of this thread's context, or None if that is empty."""
    return copy_context() or None


count_references = sys.getrefcount


def _count_with_one_holder() -> int:
    holder = [object()]
    value = holder[0]
    return count_references(value)


# What count_references(a_local) gives when just one other reference exists.
ONE_OTHER_REFERENCE = _count_with_one_holder()


def is_immortal(value: object) -> bool:
    """Whether it is sure that dropping a reference to `value` frees nothing."""
    return False


def share_reference(value: object) -> None:
    """Say that another thread will drop one of this thread's references to `value`."""


def copy_of(context: Context) -> Context:
    return context.copy()


def share(value: object) -> None:
    """Tell an interpreter without the GIL that many threads will use this lasting object."""


def put_slot(slots: list[Any], index: int, value: object) -> None:
    """Publish a value in a list of fixed length, whose empty slots hold NotImplemented."""
    slots[index] = value


def take_slot(slots: list[Any], index: int) -> Any:
    """Empty a slot and return what it held. Only one thread takes from any one slot."""
    value = slots[index]
    if value is not NotImplemented:
        slots[index] = NotImplemented
    return value
