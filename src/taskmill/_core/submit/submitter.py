"""Making a task and offering it to a pool, and the two methods that do so with no Python frame."""

from __future__ import annotations

from concurrent.futures import TimeoutError
from contextvars import copy_context

from ..base.constants import (
    ACCEPTED,
    BLOCK,
    CANCELLED,
    CLOSED,
    CONTROLLED,
    DECORATED,
    DETACHED,
    FULL,
    PENDING,
    PROTECTED,
    REFUSE,
)
from ..base.errors import PoolShutdownError, RejectedError, refuse_coroutine
from ..base.guards import THIS_THREAD
from ..base.primitives import COUNTS_BY_THREAD, has_context, now
from ..base.timing import TRACER
from ..pool.pool import Pool
from ..task.owner import TaskOwner
from ..task.task import Task
from ..task.waits import Wait
from .options import Options
from .rejection import TaskView, follow_elsewhere, try_stop_waiting, wait_for_room

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, ParamSpec, TypeVar

    P = ParamSpec("P")
    T = TypeVar("T")


class Dispatcher:
    """Makes the tasks of one pool or deque. An executor shares its own with its views."""

    __slots__ = (
        "countdown",
        "future_class",
        "gate",
        "has_hooks",
        "is_plain",
        "owner",
        "pool",
        "propagates",
        "serves_maps",
        "stride",
    )

    def __init__(self, pool: Pool, owner: TaskOwner, stride: int) -> None:
        self.stride = stride  # Prime, so that it does not fall in step with a pattern in the work.
        self.countdown = 0  # To the next stamp. Races between submitters only shift which task.
        self.serves_maps = False  # A map has called an overridden `submit`.
        self.gate: Any = None  # The standard `_shutdown_lock`, once someone has asked for it.
        self.bind(pool, owner)

    def bind(self, pool: Pool, owner: TaskOwner) -> None:
        self.future_class: Any = pool.settings.future_class
        self.propagates: bool = pool.settings.propagates_context
        self.pool, self.owner = pool, owner
        self.refresh()

    def refresh(self) -> None:
        self.has_hooks: bool = self.pool.settings.has_hooks
        is_watched = self.has_hooks or self.serves_maps or self.gate is not None
        self.is_plain = self.pool.queue is None and not is_watched

    def serve_maps(self) -> None:
        self.serves_maps = True
        self.refresh()

    def use_gate(self, lock: object) -> None:
        self.gate = lock
        self.refresh()

    def pass_gate(self) -> None:
        if self.gate is not None:
            with self.gate:
                pass

    def make_task(
        self, fn: object, args: object, kwargs: Any, flags: int, options: Options | None
    ) -> Task:
        """Every task that runs a user's call is made here."""
        kind = self.future_class  # Cython makes `__new__` a C call only on a plain name.
        task: Task = Task.__new__(Task) if flags & DETACHED else kind.__new__(kind)
        task._prepare(self.owner, fn, args, kwargs, flags)
        self.countdown = self.countdown - 1
        if self.countdown < 0 or TRACER.active:
            self.countdown = 0 if self.stamps_every_task() else self.stride - 1
            task._need_extras().queued_at = now()
            task._flags |= DECORATED
        if self.propagates and has_context():
            carry_context(task)
        if options is not None or not self.is_plain:
            self.decorate(task, options)
        if COUNTS_BY_THREAD and self.owner is self.pool:  # Most forks stay on their thread.
            task._share_call()
        return task

    def stamps_every_task(self) -> bool:
        """Not forks, which are long only through their children; nor a backlog, as stamps take
        memory. The count is read without the lock, which at worst shifts what is sampled."""
        if not self.pool.samples.eager or self.owner is not self.pool:
            return False
        return self.pool.count_pending_locked() < self.stride

    def decorate(self, task: Task, options: Options | None) -> None:
        priority = 0 if options is None else options.priority
        if self.gate is not None:
            self.pass_gate()
        if self.serves_maps and self.map_deadline() is not None:
            task._flags |= PROTECTED
        if self.has_hooks:
            extras = task._need_extras()
            extras.executor, extras.view = self.pool.executor(), TaskView(task, priority)
            task._flags |= DECORATED
        if self.pool.queue is not None:
            self.pool.queue.prepare(task, priority)
        if options is not None and options.parts:
            task._flags |= options.flags | CONTROLLED
            for option in options.parts:
                task._control = option.make_control(self.pool, task, task._control)

    def map_deadline(self) -> float | None:
        request = THIS_THREAD.map_request
        return request[1] if request is not None and request[0] is self.pool else None

    def offer(self, task: Task, options: Options | None) -> None:
        verdict = self.pool.admit(task, 1, REFUSE)
        if verdict != ACCEPTED:
            self.reject(task, verdict, options)

    def reject(self, task: Task, verdict: int, options: Options | None) -> None:
        pool = self.pool
        if verdict == CLOSED and (pool.state.broken is not None or pool.state.exiting):
            raise pool.state.closed_error()
        if verdict == FULL and self.serves_maps and (deadline := self.map_deadline()) is not None:
            self.wait_for_room(task, deadline, None)
            return
        view = TaskView(task, 0 if options is None else options.priority)
        view._ask_policy(verdict)
        control = task._control
        kept: object = False
        lacked_room = verdict == FULL
        try:
            answer = pool.settings.policy(view, pool.executor())
            refuse_coroutine(answer)  # It is true, but nobody would run the task.
            kept = answer
        except PoolShutdownError:
            lacked_room = False
            raise
        finally:
            dropped = not (kept or view._admitted) and pool.try_move(
                task, PENDING, CANCELLED, verdict
            )
            if lacked_room and not view._admitted:
                count_rejection(pool)
        if dropped and verdict == CLOSED:
            raise pool.state.closed_error()
        if control is not None and not view._admitted:
            follow_elsewhere(task, control)

    def wait_for_room(self, task: Task, deadline: float, rival: Wait | None) -> bool:
        if wait_for_room(task, deadline, None, rival):
            return True
        if rival is not None and rival.is_over():
            return False
        raise TimeoutError(f"timed out waiting for room in pool {self.pool.settings.name!r}")

    def submit_waiting(
        self,
        fn: object,
        args: tuple[Any, ...],
        options: Options | None,
        deadline: float,
        rival: Wait | None,
    ) -> Any:
        """Submit for map and invoke_*: whatever the policy, wait for room and keep the place.

        Returns None, having submitted nothing, if the wait `rival` is over first.
        """
        task = self.make_task(fn, args, None, PROTECTED, options)
        verdict = self.pool.admit(task, 1, REFUSE)
        if verdict == CLOSED:
            raise self.pool.state.closed_error()
        return task if verdict == ACCEPTED or self.wait_for_room(task, deadline, rival) else None

    def try_offer(self, fn: object, argument: object, offered: list[Task]) -> bool:
        """Submit in the caller's context, without troubling the policy.

        The task is added to `offered` first, since it may be accepted even if this raises.
        """
        task = self.make_task(fn, (argument,), None, DETACHED, None)
        carry_context(task)
        offered.append(task)
        try:
            return self.pool.admit(task, 1, REFUSE) == ACCEPTED
        except RejectedError:
            return False

    # For `run`, which must not block its event loop.

    def submit_async(
        self, fn: object, args: tuple[Any, ...], kwargs: Any, options: Options | None, waits: bool
    ) -> tuple[Any, bool]:
        """Returns the future, and whether it has yet to be admitted."""
        task = self.make_task(fn, args, kwargs, 0, options)
        carry_context(task)
        verdict = self.pool.admit(task, 1, BLOCK if waits else REFUSE)
        if verdict != ACCEPTED and not (verdict == FULL and waits):
            self.reject(task, verdict, options)
        return task, verdict == FULL and waits

    def give_up_waiting(self, task: Task) -> None:
        if try_stop_waiting(task):
            count_rejection(self.pool)
            self.pool.try_move(task, PENDING, CANCELLED, FULL)


def carry_context(task: Task) -> None:
    task._need_extras().context = copy_context()
    task._flags |= DECORATED


def count_rejection(pool: Pool) -> None:
    pool.with_lock(_count_rejection_locked, (pool,))


def _count_rejection_locked(pool: Pool) -> None:
    pool.count_locked("rejected", 1)


class Submitter:
    """The base of executors and views. A subclass may use any name without this prefix.

    It has no C method, so that a class can have two bases that derive from it.
    """

    __slots__ = ("_taskmill_dispatcher", "_taskmill_executor", "_taskmill_options")

    def _taskmill_bind(
        self, dispatcher: Dispatcher, options: Options | None, executor: object
    ) -> None:
        self._taskmill_options = options
        self._taskmill_executor: Any = executor  # What a view keeps alive; None for an executor.
        self._taskmill_dispatcher = dispatcher

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Have a worker call `fn(*args, **kwargs)`, and return the future of that call."""
        task = self._taskmill_dispatcher.make_task(fn, args, kwargs, 0, self._taskmill_options)
        # `offer`, without the call.
        verdict = self._taskmill_dispatcher.pool.admit(task, 1, REFUSE)
        if verdict != ACCEPTED:
            self._taskmill_dispatcher.reject(task, verdict, self._taskmill_options)
        return task

    def execute(self, fn: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Like `submit`, with no future. What the call raises goes to `on_error`."""
        options = self._taskmill_options
        flags = DETACHED if options is None else options.detached
        task = self._taskmill_dispatcher.make_task(fn, args, kwargs, flags, options)
        verdict = self._taskmill_dispatcher.pool.admit(task, 1, REFUSE)
        if verdict != ACCEPTED:
            self._taskmill_dispatcher.reject(task, verdict, options)
