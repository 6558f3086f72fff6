"""One call and its outcome, and the objects that can be attached to it.

A task's `_phase` and `_place` take these pairs. The phase only moves forward, except that a
controlled task may go from RUNNING back to PENDING.

    PENDING  NOWHERE  just made, in a policy's hands, or a future of no pool
    PENDING  BLOCKED  not accepted yet: its submitter waits for room
    PENDING  HELD     accepted, but its control does not let it start yet
    PENDING  QUEUED   in a WorkQueue, waiting for a worker
    PENDING  READY    in the ready list: promised to a worker, or queued first in, first out
    RUNNING  NOWHERE  on a worker, or wherever a policy has sent it
    ended    NOWHERE  SUCCEEDED, FAILED or CANCELLED

A signal handler or finalizer that interrupts the lock's holder can end a task but cannot unlist it.
So any place may hold a task that is no longer pending, and whoever finds one passes over it.
"""

from __future__ import annotations

import logging
from collections import deque
from functools import partial
from operator import attrgetter

from ..base.background import call_from_finalizer, watch_collector
from ..base.constants import (
    CANCELLED,
    DONE,
    FAILED,
    IMMORTAL,
    KEYWORDS,
    NOWHERE,
    PENDING,
    RUNNING,
    SHOWN,
    UNARY,
    UNDISTURBED,
)
from ..base.errors import AUDITS, name_of, refuse_coroutine
from ..base.guards import THIS_THREAD, GuardedCallback
from ..base.primitives import (
    COUNTS_BY_THREAD,
    RUNS_BYTECODE,
    capture_context,
    current_worker,
    is_immortal,
    share_reference,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from contextvars import Context
    from typing import Any

    from .owner import TaskOwner

    Call = tuple[Any, tuple[Any, ...], dict[str, Any]]
    DoneCallback = Callable[[Any], object]

_DEEPEST_CALLBACK = 32
UNREAD = "a task failed and nobody read its error"


class Listener:
    """Is told once, outside any lock, that a task has ended. It runs no user code."""

    __slots__ = ()

    def attach_locked(self, task: Task) -> None:
        if task._listener is None:
            task._listener = self
            if COUNTS_BY_THREAD:  # The worker drops this reference.
                share_reference(self)
            return
        extras = task._need_extras()
        if extras.listeners is None:
            extras.listeners = []
        extras.listeners.append(self)

    def notify(self, task: Task) -> Task | None:
        """May be repeated after Ctrl-C. Returns a task that it has ended in turn, unannounced."""
        return None

    def notify_moved_locked(self) -> bool:
        """The task has been admitted or released. True asks to be detached."""
        return False

    def is_dependent(self) -> bool:
        """Whether it ends another task, should this one not succeed."""
        return False


class Callback(Listener):
    """A done-callback. These run after all the listeners, and occupy the worker."""

    __slots__ = ("function",)

    def __init__(self, function: DoneCallback) -> None:
        self.function = function

    def attach_locked(self, task: Task) -> None:
        task._need_callbacks().append(self.function)


class Timer:
    """Something that `Timers` can call back when it is due."""

    __slots__ = ("entry",)

    def __init__(self) -> None:
        self.entry: Any = None  # Its place in a heap, while it is set.

    def fire_locked(self) -> None:
        """The timer is due, and is no longer set."""


class TaskControl(Timer):
    """A feature's say in one task's life. A task has a chain of them, one for each option.

    Each method here passes the question on to `next`; one that overrides it does its part and then
    calls it. After Ctrl-C the pool repeats `admit_locked`, `try_pass_locked` and `end_locked`, so
    they must bear that. A control is also a timer, as most features need just one.
    """

    __slots__ = ("again", "next", "task")

    def __init__(self, following: TaskControl | None) -> None:
        self.link(following)

    def link(self, following: TaskControl | None) -> None:
        """Subclasses call this in place of `__init__`, which costs a call through Python."""
        self.entry = None
        self.next = following
        self.task: Any = None  # From admission to the end.
        self.again: int = DONE  # Of the first control only: what `after_run` has decided.

    def must_wait_locked(self) -> bool:
        """Whether `try_pass_locked` would refuse. It changes nothing: the pool may be full."""
        return self.next is not None and self.next.must_wait_locked()

    def admit_locked(self, task: Task) -> None:
        self.task = task
        if self.next is not None:
            self.next.admit_locked(task)

    def try_pass_locked(self) -> bool:
        """Let the task become runnable, or see to it that the pool reconsiders it later."""
        return self.next is None or self.next.try_pass_locked()

    def call(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """On the worker, for a DECORATED task."""
        if self.next is not None:
            return self.next.call(fn, args, kwargs)
        return fn(*args, **kwargs) if kwargs else fn(*args)

    def after_run(self, task: Task, error: BaseException | None) -> BaseException | None:
        """After a failure, or any run of a DECORATED task. Returns the error that is to stand."""
        return error if self.next is None else self.next.after_run(task, error)

    def hold_again_locked(self, again: int) -> None:
        """The task is held for another run."""
        if self.next is not None:
            self.next.hold_again_locked(again)

    def end_locked(self, task: Task) -> None:
        """The pool is done with the task, whether or not it ran."""
        self.task = None
        if self.next is not None:
            self.next.end_locked(task)

    def note_overrun_locked(self, attempt: Task, stage: int, patience: float) -> None:
        """An attempt has timed out, and may outlast the task. Others wait `patience` for it."""
        if self.next is not None:
            self.next.note_overrun_locked(attempt, stage, patience)

    def blockers_locked(self) -> Iterable[Any] | None:
        """The futures whose end a held task waits for. None if it waits for anything else."""
        return None if self.next is None else self.next.blockers_locked()

    def explain_locked(self) -> str:
        """What a held task waits for, in words."""
        return "its turn" if self.next is None else self.next.explain_locked()

    def due_time(self) -> float:
        """When the task is scheduled to run, on its pool's clock; 0 if it is not."""
        return 0.0 if self.next is None else self.next.due_time()

    def is_plain_call(self) -> bool:
        """Whether calling the function with its arguments would make up for the task."""
        return self.next is None or self.next.is_plain_call()


class Extras:
    """The fields that few tasks need."""

    __slots__ = (
        "callbacks",
        "context",
        "executor",
        "listeners",
        "queued_at",
        "seen",
        "sighting",
        "stdlib_waiters",
        "view",
    )

    def __init__(self) -> None:
        self.listeners: list[Listener] | None = None
        self.callbacks: list[DoneCallback] | None = None
        self.stdlib_waiters: Any = None
        self.queued_at = 0.0  # Not zero if the task has been stamped for timing.
        self.context: Context | None = None
        self.executor: Any = None  # Kept alive for its hooks or for a periodic task.
        self.view: Any = None  # Set if there are hooks to show it to.
        self.seen: Any = None  # Which run a report first saw, and when.
        self.sighting: Any = None  # What a sampler has noted of the present run.


class Failure:
    """A task's error. It reports itself if it is dropped unread."""

    def __init__(self, error: BaseException, owner: TaskOwner, fn: object, read: bool) -> None:
        self.error, self.owner = error, owner
        self.traceback = getattr(error, "__traceback__", None)  # Each raise would add to it.
        if not read:
            self.name = None if fn is None else name_of(fn)
            self.context = capture_context()
            watch_collector()
        self.read = read
        if read:
            self.mark_read()
        if AUDITS and not read:
            for audit in AUDITS[:]:
                audit.note_failure(self)

    def mark_read(self) -> None:
        self.read = True
        if RUNS_BYTECODE:
            vars(self)["on_drop"] = int

    def __del__(self) -> None:
        try:
            if self.read or self.owner.forked:
                return
        except AttributeError:  # Ctrl-C cut __init__ short.
            return
        try:
            report = partial(_report, self.owner, self.error, UNREAD, self.name)
            if self.context is not None:
                report = partial(self.context.run, report)
            if self.owner.lock.is_reentered():
                self.owner.lock.defer(report)
            else:
                call_from_finalizer(report)
        except Exception:  # So late in the exit that the modules have been emptied.
            raise self.error from None


if RUNS_BYTECODE:  # Bytecode in a finalizer can swallow Ctrl-C, so one that was read runs none.
    Failure.on_drop = Failure.__del__  # type: ignore[attr-defined]
    Failure.__del__ = property(attrgetter("on_drop"))  # type: ignore[assignment, method-assign]


def _report(owner: TaskOwner, error: BaseException, origin: str, name: str | None) -> None:
    owner.report(error, origin, name)


class Task:
    """Users set attributes on futures, so every name here starts with an underscore.

    The owner's lock guards every field once the task is admitted, with these exceptions: `_phase`
    may be read at any time, and `_outcome` and `_extras` once the task has ended; whoever starts or
    ends the task owns `_args`, `_control` and, after the end, the listeners and callbacks. Since
    this object is all that an ordinary task costs, the pool and the worker assign its fields
    directly.
    """

    __slots__ = (
        "_args",
        "_control",
        "_entry",
        "_extras",
        "_flags",
        "_fn",
        "_interrupt",
        "_listener",
        "_next",
        "_order",
        "_outcome",
        "_owner",
        "_phase",
        "_place",
        "_prev",
    )

    def _prepare(self, owner: TaskOwner, fn: Any, args: Any, kwargs: Any, flags: int) -> None:
        """`args` is a tuple, unless `flags` says that it is the only argument."""
        self._owner = owner
        self._fn = fn
        if COUNTS_BY_THREAD and is_immortal(fn):
            flags |= IMMORTAL
        if kwargs:
            self._args: Any = (args, kwargs)
            self._flags = flags | KEYWORDS
        elif not flags & UNARY and len(args) == 1:
            self._args = args[0]
            self._flags = flags | UNARY
        else:
            self._args = args
            self._flags = flags
        self._phase: int = PENDING
        self._place: int = NOWHERE
        self._interrupt: int = UNDISTURBED
        # The result; a Failure; or for a task that the pool dropped, the verdict FULL or CLOSED.
        self._outcome: Any
        self._listener: Any = None
        self._extras: Any = None
        self._control: Any = None
        self._entry: Any = None  # Its work queue's record of it.
        # Its neighbours in a list. While it runs inside another task, _prev is that task.
        self._prev: Any = None
        self._next: Any
        self._order: int  # See WorkerDeque.pushes.

    def _share_call(self) -> None:
        """So that the worker can free what nobody else holds, and need not leave it to us."""
        if not self._flags & IMMORTAL:
            share_reference(self._fn)
        share_reference(self._args)
        if self._flags & KEYWORDS:
            share_reference(self._args[0])
            share_reference(self._args[1])

    def _need_extras(self) -> Extras:
        if self._extras is None:
            fresh = Extras()
            if self._extras is None:  # Again, since the allocation may have run a finalizer.
                self._extras = fresh
        extras: Extras = self._extras
        return extras

    def _need_callbacks(self) -> list[DoneCallback]:
        extras = self._need_extras()
        if extras.callbacks is None:
            extras.callbacks = []
        return extras.callbacks

    def _arguments(self) -> tuple[Any, ...]:
        args: Any = self._args[0] if self._flags & KEYWORDS else self._args
        return (args,) if self._flags & UNARY else args

    def _keywords(self) -> dict[str, Any]:
        return self._args[1] if self._flags & KEYWORDS else {}

    def _forget_call(self) -> None:
        self._fn = self._args = self._control = None
        if self._flags & SHOWN:
            self._entry = None
        extras = self._extras
        if extras is not None:
            extras.context = extras.executor = extras.view = None

    def _notify_listeners(self, ended: list[Task] | None) -> list[Task] | None:
        """Returns `ended`, or a new list, with the tasks that the listeners end in turn."""
        listener = self._listener
        if listener is not None:
            ended = _extended(ended, listener.notify(self))
            self._listener = None
        extras = self._extras
        if extras is not None and extras.listeners is not None:
            for listener in extras.listeners:
                ended = _extended(ended, listener.notify(self))
            extras.listeners = None
        return ended

    def _has_anyone_to_tell(self) -> bool:
        if self._listener is not None:
            return True
        extras = self._extras  # They may hold only a stamp.
        return extras is not None and not (extras.listeners is None and extras.callbacks is None)

    def _has_dependents(self) -> bool:
        listener = self._listener
        if listener is not None and listener.is_dependent():
            return True
        if self._extras is not None and self._extras.listeners is not None:
            for listener in self._extras.listeners:
                if listener.is_dependent():
                    return True
        return False

    def _run_callbacks(self) -> None:
        extras = self._extras
        if extras is not None and extras.callbacks is not None:
            if extras.callbacks:
                run_callbacks(self, extras.callbacks)
            extras.callbacks = None

    # A batch overrides the rest, since it stands for many calls.

    def _unstarted_calls(self) -> list[Call]:
        if self._control is not None and not self._control.is_plain_call():
            return []
        return [(self._fn, self._arguments(), self._keywords())]

    def _function(self) -> Any:
        """The user's function, to name it by."""
        return self._fn

    def _weight(self) -> int:
        """How many calls that have not started it stands for."""
        return 1

    def _start_locked(self, nested: bool) -> Task | None:
        """Begin a task in the ready list, and return what the worker is to run."""
        if self._phase == PENDING:
            self._phase = RUNNING
            self._owner.ready.remove(self, 1)
            return self
        return None

    def _withdraw_locked(self) -> None:
        """Take a task that has ended out of the ready list, and count it."""
        self._owner.ready.remove(self, 1)
        self._owner.ended[self._phase] += 1

    def _count_unreported(self) -> int:
        """How many of its calls have succeeded without the owner's counters knowing."""
        return 0

    def _finish_locked(self) -> None:
        """A worker's run of it is over."""

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot pickle or copy a {type(self).__name__}")


def _extended(ended: list[Task] | None, task: Task | None) -> list[Task] | None:
    if task is None:
        return ended
    ended = [] if ended is None else ended
    ended.append(task)
    return ended


def run_callbacks(task: Task, callbacks: list[DoneCallback]) -> None:
    """A callback may end another future, and so on without limit. Past some depth the callbacks
    of that future wait until the present one has returned, which keeps the stack short."""
    thread = THIS_THREAD
    depth = thread.callback_depth
    if depth >= _DEEPEST_CALLBACK:
        thread.postponed.append((task, callbacks))
        return
    try:
        if depth == _DEEPEST_CALLBACK - 1:
            thread.postponed = deque()
        thread.callback_depth = depth + 1
        _call_each(task, callbacks)
    finally:
        try:
            while depth == _DEEPEST_CALLBACK - 1 and thread.postponed:
                task, callbacks = thread.postponed.popleft()
                _call_each(task, callbacks)
        finally:
            thread.callback_depth = depth


def _call_each(task: Task, callbacks: list[DoneCallback]) -> None:
    """Empties the list first, so that a second try after Ctrl-C repeats nothing."""
    every = callbacks[:]
    remaining = iter(every)
    try:
        del callbacks[:]
        _call_back(task, remaining)
    except BaseException as error:
        _call_back(task, remaining)
        for callback in every:
            if isinstance(callback, GuardedCallback):
                callback.on_cut_short(error)
        raise


def _call_back(task: Task, callbacks: Iterator[DoneCallback]) -> None:
    for callback in callbacks:
        try:
            result = callback(task)
            if result is not None:
                refuse_coroutine(result)
        except BaseException as error:
            if not isinstance(error, Exception) and current_worker() is None:
                raise
            if task._owner.settings.on_error is None:  # The standard logger and words.
                logger = logging.getLogger("concurrent.futures")
                logger.exception("exception calling callback for %r", task)
            else:
                task._owner.report(error, "a done-callback raised", None)


def mark_read(task: Task) -> None:
    if task._phase == FAILED:
        failure = task._outcome
        failure.mark_read()


class ErrorIgnorer(Listener):
    """Keeps an error that was passed over on purpose from being reported."""

    __slots__ = ()

    def notify(self, task: Task) -> None:
        mark_read(task)


def cancel(task: Task) -> None:
    task._owner.try_move(task, PENDING, CANCELLED, None)


def listen(task: Task, listener: Listener) -> bool:
    return task._owner.try_attach(task, listener)


def ignore_error(task: Task) -> None:
    if task._phase > RUNNING or not task._owner.try_attach(task, ErrorIgnorer()):
        mark_read(task)
