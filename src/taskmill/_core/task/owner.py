"""A lock and the tasks that it guards: every change of a task's phase goes through its owner.

A method whose name ends in `_locked` needs the lock. Take it with `with_lock`, or with `inspect`
to look without changing anything; only the paths that every task takes acquire it by hand.

In the pure build, Ctrl-C, a signal handler or a finalizer can land at any call or taken jump.
Three rules make that safe, here and in the rest of the core:

1. Each change of shared state is one run of plain assignments.
2. Whatever follows from a change (a wake-up, a new thread) can be worked out again from the state.
   A section that is cut short calls `recover`, which does so.
3. What must happen outside the lock, or was asked for by a call that found its own thread holding
   the lock, is left to `Lock.defer`.

Without the GIL, each reference to an object of another thread costs two atomic operations. Cython
takes one for a local variable and for `self.count += 1`, and none for a chain of attributes or for
`self.count = self.count + 1`. The paths that every task takes are written so.
"""

from __future__ import annotations

from functools import partial

from ..base.constants import CANCELLED, FAILED, PENDING, READY, RUNNING, SUCCEEDED
from ..base.errors import AUDITS, DeadlockError, inherited_error, report
from ..base.primitives import Lock, SpinPolicy, thread_id
from ..base.settings import Settings
from .task import Failure, Listener, Task
from .task_list import TaskList

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    T = TypeVar("T")

# Lists of tasks that have ended and whose waiters may not know, by identity, with their thread.
_UNWOKEN: dict[int, tuple[int, list[Task]]] = {}


class TaskOwner:
    """A lock, the tasks that it guards, and their counters. A pool is one; so is a worker's deque.

    No user code runs under the lock, except a user's TaskQueue and the comparison of a limit's
    keys, and no future's `_condition` is taken under it. A pool's lock comes before the locks of
    its deques.
    """

    __slots__ = (
        "__weakref__",
        "ended",
        "forked",
        "lock",
        "ready",
        "running",
        "settings",
        "spin_policy",
        "submitted",
    )

    def __init__(self, settings: Settings, crosses_threads: bool) -> None:
        self.lock = Lock()
        self.ready = TaskList(READY, crosses_threads)
        self.submitted = 0
        self.running = 0
        self.ended = [0, 0, 0, 0, 0]  # By phase. RUNNING counts those that a user took over.
        self.settings = settings
        self.spin_policy = SpinPolicy()  # For threads that wait for these tasks.
        self.forked = False  # This is a child process's copy, and its tasks will never run.

    def home(self) -> TaskOwner:
        """The pool that this owner is, or is part of."""
        return self

    def enter_child(self) -> None:
        """After a fork: the parent's threads are gone, and may have held the lock."""
        self.forked = self is not NO_POOL
        self.lock.reset()

    def report(self, error: BaseException, origin: str, function_name: str | None) -> None:
        for audit in AUDITS[:]:
            audit.note_report(self, error, origin, function_name)
        origin = self.locate(origin, function_name)
        if self.lock.is_reentered():
            self.lock.defer(partial(report, error, self.settings.on_error, origin))
        else:
            report(error, self.settings.on_error, origin)

    def locate(self, origin: str, function_name: str | None) -> str:
        names = [function_name, self.settings.name and f"pool {self.settings.name!r}"]
        return f"{origin} ({', '.join(filter(None, names))})" if any(names) else origin

    def with_lock(self, step: Callable[..., T], args: tuple[Any, ...]) -> T | None:
        """Call `step` under the lock. On re-entry it is called later, and this returns None."""
        lock = self.lock
        if lock.is_reentered():
            lock.defer(partial(self.with_lock, step, args))
            return None
        try:
            lock.acquire()
            result = step(*args)
            lock.release()
        except BaseException:
            try:
                self.recover()
            finally:  # If the error was not Ctrl-C, that can still come before `recover` begins.
                if lock.is_owned():
                    self.recover()
            raise
        return result

    def inspect(self, step: Callable[..., T], args: tuple[Any, ...]) -> T:
        """`with_lock` for a step that only looks, and so need not wait for an outer call."""
        if self.lock.is_reentered():
            return step(*args)
        return self.with_lock(step, args)  # type: ignore[return-value]

    def recover(self) -> None:
        """After an exception in a section. Nobody else gets the lock before the repair."""
        lock = self.lock
        try:
            self.repair_and_release()
        except BaseException:
            if lock.is_owned():  # Ctrl-C may have left the state half rebuilt.
                self.repair_and_release()
            raise
        finally:
            if lock.is_owned():
                lock.force_release()

    def repair_and_release(self) -> None:
        if not self.lock.is_owned():
            self.lock.acquire()
        if not self.forked:
            self.repair_locked()
        self.lock.release()

    def repair_locked(self) -> None:
        """Work out again everything that follows from the state."""
        self.submitted = self.running + self.count_pending_locked()
        for phase in range(5):
            self.submitted += self.ended[phase]

    def count_pending_locked(self) -> int:
        return self.ready.size

    def try_attach(self, task: Task, listener: Listener) -> bool:
        """False if the task has ended, in which case the listener will not be told."""
        if self.forked:
            self.fail_inherited(task)
        lock = self.lock
        entered = not lock.is_reentered()
        try:
            if entered:
                lock.acquire()
            attached = task._phase <= RUNNING
            if attached:
                listener.attach_locked(task)
            if entered:
                lock.release()
        except BaseException:
            if entered:
                self.recover()
            raise
        return attached

    def detach(self, task: Task, listener: Listener) -> None:
        if task._phase <= RUNNING:
            self.with_lock(_detach_locked, (task, listener))

    def try_move(self, task: Task, latest: int, phase: int, outcome: object) -> bool:
        """Put a task in `phase` from outside, unless it is already past phase `latest`."""
        lock = self.lock
        entered = not lock.is_reentered()
        was = CANCELLED + 1
        try:
            if entered:
                lock.acquire()
            if task._phase <= latest:
                was = task._phase
                task._outcome = outcome
                task._phase = phase
            if not entered:  # The outer call passes over a task that is no longer pending.
                if was <= latest:
                    lock.defer(partial(self.with_lock, self.finish_move_locked, (task, was)))
            elif was > latest:
                lock.release()
            elif was == PENDING and phase != RUNNING and not task._has_anyone_to_tell():
                self.discard_locked(task)
                lock.release()
                task._forget_call()
            else:
                self.finish_move_locked(task, was)
                lock.release()
        except BaseException:
            if entered:
                self.recover()
                if was <= latest:
                    self.with_lock(self.finish_move_locked, (task, was))
            raise
        return was <= latest

    def finish_move_locked(self, task: Task, was: int) -> None:
        if task._phase > RUNNING:  # If it was running, a worker is still using the call.
            self.announce_later_locked(task if was == RUNNING else None).append(task)
        self.discard_locked(task)

    def announce_later_locked(self, in_use: Task | None) -> list[Task]:
        """A list of tasks, to be announced as the lock is released."""
        ended: list[Task] = []
        self.lock.defer(partial(announce_all, ended, in_use))
        _UNWOKEN[id(ended)] = (thread_id(), ended)
        return ended

    def drop_locked(self, task: Task) -> None:
        """Stop keeping a task that is no longer pending, if it is still kept."""
        if task._place == READY:
            task._withdraw_locked()

    def discard_locked(self, task: Task) -> None:
        """`drop_locked`, and whatever follows from it."""
        if not self.forked:
            self.drop_locked(task)

    def end_all_locked(self, tasks: list[Task], phase: int, outcome: Any) -> list[Task]:
        """End and return those that have not started. For FAILED, `outcome` makes the error."""
        ended = self.announce_later_locked(None)
        for task in tasks:
            own = Failure(outcome(), self, task._fn, False) if phase == FAILED else outcome
            if task._phase == PENDING:
                ended += (task,)  # No call comes between this and the change of phase.
                task._outcome = own
                task._phase = phase
        for task in tasks:  # Only now, or dropping one could release another.
            if task._phase > RUNNING:
                self.drop_locked(task)
        return ended

    def pending_tasks_locked(self, in_order: bool) -> list[Task]:
        """Only a caller that goes on to end them all may ask for queue order."""
        return tasks_in(self.ready)

    def fail_inherited(self, task: Task) -> None:
        self.try_move(task, RUNNING, FAILED, Failure(inherited_error(), self, None, True))

    def claim_locked(self, task: Task) -> Task | None:
        """Begin this very task out of turn, and return what is to be run."""
        if task._place != READY:
            return None
        started = task._start_locked(True)
        if started is not None:
            self.running = self.running + 1
        return started

    def finish_locked(self, task: Task, phase: int, outcome: object) -> bool:
        """A worker's run is over. Returns whether that is what ended the task."""
        ours = False
        if task._phase == RUNNING:
            task._outcome = outcome
            task._phase = phase
            ours = True
        self.running = self.running - 1
        self.ended[task._phase] = self.ended[task._phase] + 1
        return ours

    def try_join(self, task: Task) -> bool:
        """Run a task here and now, if this thread forked it and it has not started."""
        return False

    def interrupt(self, task: Task) -> bool:
        """Ask a task that is running to stop. False if it has ended."""
        return task._phase <= RUNNING

    def check_waitable(self) -> None:
        """Raise if a wait by this thread for one of these tasks could never end."""
        if self.lock.is_reentered():
            raise DeadlockError(
                "a signal handler or finalizer interrupted a taskmill call, and cannot wait for "
                "something that needs that call to finish first"
            )


def tasks_in(tasks: TaskList) -> list[Task]:
    found = []
    task = tasks.end._next
    while task is not tasks.end:
        found.append(task)
        task = task._next
    return found


def _detach_locked(task: Task, listener: Listener) -> None:
    if task._phase > RUNNING:
        return
    if task._listener is listener:
        task._listener = None
    elif task._extras is not None and listener in (task._extras.listeners or ()):
        task._extras.listeners.remove(listener)


def announce_all(ended: list[Task], in_use: Task | None) -> None:
    """Announce tasks that have ended. Waiters go first, since a callback may block."""
    first_error = None
    _wake_waiters(ended)
    _UNWOKEN.pop(id(ended), None)
    for task in ended:
        try:
            if task is not in_use:
                task._forget_call()
            task._run_callbacks()
        except BaseException as error:
            first_error = first_error or error
            task._run_callbacks()
    if first_error is not None:
        raise first_error


def _wake_waiters(ended: list[Task]) -> None:
    for task in ended:  # It grows by the tasks that end with these, so no chain needs recursion.
        task._notify_listeners(ended)


def wake_for_interrupted_call() -> None:
    """Before a signal handler waits for workers: they may be waiting for the call below it."""
    for thread, ended in _UNWOKEN.copy().values():
        if thread == thread_id():
            _wake_waiters(ended)


NO_POOL = TaskOwner(Settings(), False)  # Guards the tasks that belong to no pool.


def new_latch() -> Task:
    """A task that is never run: something to wait for until `open_latch`."""
    latch = Task()
    latch._prepare(NO_POOL, None, (), None, 0)
    return latch


def open_latch(latch: Task) -> None:
    NO_POOL.try_move(latch, PENDING, SUCCEEDED, None)


def no_pool() -> TaskOwner:
    return NO_POOL
