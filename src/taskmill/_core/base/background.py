"""Spare threads, for calls that must not be made where they arise. Never compiled.

Such a call may block, so one thread is always free to take the next; threads end when they have
had nothing to do for a moment. Handing a call over takes no lock, so a finalizer may do it.
"""

from __future__ import annotations

import _thread
import gc
import sys
import threading
from collections import OrderedDict, deque
from functools import partial

from .errors import LOGGER
from .guards import THIS_THREAD
from .primitives import Parker, is_finalizing, now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_LINGER = 0.05
_PATIENCE, _PAUSE_AFTER_IMPATIENCE = 0.2, 10.0


class _Watch:
    """One thread's promise to look at the calls again. It ends the watch, and then looks."""

    def __init__(self) -> None:
        self.parker, self.is_over = Parker(), False


class _SpareThreads:
    def __init__(self) -> None:
        self.calls: deque[Callable[[], object]] = deque()
        self.unfinished: set[object] = set()  # A token for each call that is being made.
        self.watch: _Watch | None = None  # The latest. A caller appends, and then looks at it.
        self.impatient_until = 0.0

    def hand_over(self, call: Callable[[], object]) -> None:
        try:
            self.calls.append(call)
            self.alert()
        except BaseException:  # Ctrl-C must not leave the call with no thread to make it.
            self.alert()
            raise

    def alert(self) -> None:
        watch = self.watch
        if watch is not None and not watch.is_over:
            watch.parker.unpark()
        else:
            self.add_thread()

    def add_thread(self) -> None:
        watch = _Watch()
        try:
            if is_finalizing():
                raise RuntimeError("a new thread would never run")
            _thread.start_new_thread(self.serve, (watch,))
            self.watch = watch
        except RuntimeError:
            self.make_calls(False)

    def serve(self, watch: _Watch) -> None:
        THIS_THREAD.is_background = True
        while True:
            watch.is_over = True
            if not self.make_calls(True):
                break
            watch = self.watch = _Watch()
            if not self.calls:
                watch.parker.park(_LINGER, None, None)
        # logging, for one, makes `threading` list this thread for good.
        threading._active.pop(threading.get_ident(), None)  # type: ignore[attr-defined]

    def make_calls(self, on_spare_thread: bool) -> bool:
        """Returns whether there were any."""
        token, made = object(), False
        self.unfinished.add(token)
        while self.calls:
            try:
                call = self.calls.popleft()
            except IndexError:
                break
            made = True
            if on_spare_thread and self.calls:
                self.alert()
            try:
                call()
            except BaseException:
                LOGGER.exception("a call on a spare thread raised")
            del call
        self.unfinished.discard(token)
        return made


class _OneSpareThread(_SpareThreads):
    """It keeps its watch while it makes calls, so a stream of them starts no further thread."""

    def serve(self, watch: _Watch) -> None:
        until = now() + _LINGER
        while (moment := now()) < until:
            if self.make_calls(False):
                until = moment + _LINGER
            watch.parker.park(until - moment, None, None)
        watch.is_over = True
        self.make_calls(False)


_spare, _in_turn = _SpareThreads(), _OneSpareThread()


def call_in_turn(call: Callable[[], object]) -> None:
    """`call_soon` for calls that come in crowds and run no user code: they share one thread."""
    _in_turn.hand_over(call)


def call_soon(call: Callable[[], object]) -> None:
    """Make the call on a spare thread; on this one, if no thread is to be had."""
    _spare.hand_over(call)


def call_and_wait(call: Callable[[], object], patience: float | None = None) -> bool:
    """`call_soon`, and False if the call goes on for longer than `patience`."""
    begun, ended = threading.Lock(), threading.Lock()
    begun.acquire()
    ended.acquire()

    def make_call() -> None:
        try:
            begun.release()
            call()
        finally:
            ended.release()

    call_soon(make_call)
    # A finalizer may be holding up the thread that keeps the watch, and may even be our caller.
    while not begun.acquire(timeout=_PATIENCE):
        _spare.add_thread()
    return ended.acquire(timeout=-1 if patience is None else patience)


def share_references_slowly(values: list[object]) -> None:
    """What the compiled `share_reference` does, for the pure build. It empties the list.

    A spare thread takes a reference to each value, and this thread drops that with its own.
    """
    if "free-threading" in sys.version:
        call_and_wait(partial(values.extend, values))
    values.clear()


def look() -> tuple[bool, set[object]]:
    """Whether a call waits for a thread, and a token for each thread that is making calls."""
    return bool(_spare.calls or _in_turn.calls), _spare.unfinished | _in_turn.unfinished


def forget_parent() -> None:
    global _spare, _in_turn
    _spare, _in_turn = _SpareThreads(), _OneSpareThread()


# The collector moves "start" or "stop" to the end. A callback in Python could swallow Ctrl-C.
_collector_phases = OrderedDict.fromkeys(("start", "stop"))
_note_phase: Any = _collector_phases.move_to_end


def watch_collector() -> None:
    if _note_phase not in gc.callbacks:
        gc.callbacks.append(_note_phase)


def call_from_finalizer(call: Callable[[], object]) -> None:
    """The collector can strike while its thread holds any lock, such as a log handler's queue's.

    So there another thread makes the call. Waiting for it keeps the order of events, and a wait
    that runs out shows that this program does hold such locks.
    """
    try:
        if is_finalizing() or _collector_phases.copy().popitem()[0] == "stop":
            call()
        elif now() < _spare.impatient_until:
            call_soon(call)
        elif not call_and_wait(call, _PATIENCE):
            _spare.impatient_until = now() + _PAUSE_AFTER_IMPATIENCE
    except KeyboardInterrupt:  # A finalizer cannot raise it.
        call_soon(partial(_interrupt_main_in, 0.001))


def _interrupt_main_in(seconds: float) -> None:
    Parker().park(seconds, None, None)
    _thread.interrupt_main()
