"""A worker's loop: take a task, run it and publish its outcome, until the worker is to end."""

from __future__ import annotations

import logging
from contextvars import Context, copy_context
from types import CoroutineType, FunctionType

from .. import USES_GREENLETS
from ..base.constants import (
    BATCH,
    CANCELLED,
    CONTROLLED,
    DECORATED,
    DETACHED,
    EXECUTED,
    FAILED,
    FOREVER,
    IMMORTAL,
    KEYWORDS,
    LIVE,
    OPEN,
    PENDING,
    RETRY,
    RUNNING,
    SUCCEEDED,
    UNARY,
    UNUSUAL,
)
from ..base.errors import Interrupted, name_of, refuse_coroutine
from ..base.guards import has_ended
from ..base.interpreted import checkpoint
from ..base.primitives import (
    COUNTS_BY_THREAD,
    ONE_OTHER_REFERENCE,
    RUNS_BYTECODE,
    call,
    copy_of,
    count_references,
    now,
    set_current_worker,
    share_reference,
)
from ..base.timing import TRACER
from ..task.owner import TaskOwner, announce_all
from ..task.task import Failure, Task
from .pool import Pool
from .shutdown import break_pool
from .worker_set import WorkerSlot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..base.timing import Track

_NO_KEYWORDS: dict[str, Any] = {}
TOO_DEEP = "maximum recursion depth exceeded while running a task inside another"


class TaskRunner(WorkerSlot):
    """Only the worker's own thread writes these fields."""

    __slots__ = (
        "failed_context",
        "greenlet",
        "idle_since",
        "initial_context",
        "must_exit",
        "outcome",
        "own_deque",
        "pause",
        "phase",
        "pool",
        "samples",
        "scratch_context",
        "times_runs",
        "track",
        "unreachable",
    )

    def __init__(self, pool: Pool) -> None:
        WorkerSlot.__init__(self, self.run)
        self.pool = pool
        self.samples = self.pool.samples
        self.times_runs = True  # Its own copy of `samples.eager`, which every worker would read.
        self.own_deque: TaskOwner = pool
        self.phase: int = SUCCEEDED  # How the run that has just returned went,
        self.outcome: Any = None  # and with what.
        self.must_exit = False  # A hook failed, so this worker makes way for a new one.
        self.track: Track = ("", "", 0)  # Where a trace shows it.
        self.greenlet: Any = None
        self.idle_since = 0.0  # Zero until it rests with a keep-alive running.
        self.pause: float = FOREVER
        self.initial_context = Context()  # As the initializer left it.
        # Where tasks must not see each other's variables, those whose submitter had none run in
        # this. It is replaced as soon as it holds anything, so an empty context costs nothing.
        self.scratch_context: Context | None = None
        self.failed_context: Context | None = None  # That of a map's item which has just raised.
        self.unreachable: Task | None = None  # Awaited, but too deep to run; it is to fail.

    # The loop.

    def run(self) -> None:
        set_current_worker(self)  # First, so that a finalizer knows itself to be on a worker.
        try:
            if self.pool.with_lock(self.check_in_locked, ()):
                Context().run(self.run_worker)
        finally:
            set_current_worker(None)

    def check_in_locked(self) -> bool:
        return self.pool.workers.try_check_in(self)

    def run_worker(self) -> None:
        initialized = False
        try:
            initialized = self.initialize()
            if initialized and self.pool.settings.propagates_context:
                while True:
                    self.scratch_context = copy_of(self.initial_context)
                    if not self.scratch_context.run(self.run_tasks):
                        break
            elif initialized:
                self.run_tasks()
        except BaseException as error:
            self.survive(error)
        finally:
            if not self.pool.forked:
                self.leave(initialized)

    def initialize(self) -> bool:
        settings = self.pool.settings
        number = self.thread.native_id
        if USES_GREENLETS:  # They all have one native_id.
            self.greenlet, number = __import__("greenlet").getcurrent(), id(self) % 2**31
        self.track = (settings.name, self.thread.name, number)
        if settings.initializer is None:
            return True
        try:
            result = settings.initializer(*settings.initargs)
        except BaseException as error:
            logger = logging.getLogger("concurrent.futures")
            logger.critical("Exception in initializer:", exc_info=True)
            break_pool(self.pool, error)
            return False
        self.initial_context = copy_context()
        self.call_and_report(refuse_coroutine, (result,), "the initializer did not run")
        return True

    def run_tasks(self) -> bool:
        """False when the worker is to end, and True when it needs a new scratch context."""
        while self.get_task():
            self.run_task(None)
            # A Python function offers the GIL as it starts. Nothing else does, nor does this loop.
            if not RUNS_BYTECODE and type(self.task._fn) is not FunctionType:
                checkpoint()
            if self.scratch_context is not None and len(self.scratch_context):
                return True
        return False

    def get_task(self) -> bool:
        """Finish the last task and wait for the next. False when the worker is to end."""
        if self.task is not None:
            self.complete(True)
        return self.task is not None or self.wait_for_task()

    def wait_for_task(self) -> bool:
        while self.status == LIVE and not self.pool.forked:
            if self.asleep:
                self.parker.park(
                    self.pause, self.pool.workers.spin_policy, self.pool.workers.shared_loop
                )
                self.times_runs = self.samples.eager > 0
            self.pool.lock.acquire()
            self.pool.get_up_locked(self)
            self.find_task_locked()
            self.pool.lock.release()
            if self.task is not None:
                return True
        return False

    def find_task_locked(self) -> None:
        if self.busy:  # `Pool.set_busy_locked`, without the call.
            self.busy = False
            self.pool.busy = self.pool.busy - 1
        if self.must_exit:
            self.quit_locked()
        elif self.pool.take_locked(self):
            self.idle_since = 0.0
        else:
            self.rest_locked()

    def rest_locked(self) -> None:
        """There is no task. Enlist as a sleeper, or retire."""
        pause = FOREVER
        if len(self.pool.workers.slots) > self.pool.kept_workers:
            moment = now()
            self.idle_since = self.idle_since or moment
            pause = self.pool.keep_alive - (moment - self.idle_since)
            if pause <= 0 and self.is_needed_locked():
                pause = FOREVER
        is_drained = self.pool.state.closing and self.pool.is_drained_locked()
        if pause <= 0 or self.pool.surplus or is_drained:
            self.quit_locked()
            return
        leads = self.pool.timers.size > 0 and self.pool.timers.needs_watcher()
        self.pause = min(pause, self.pool.timers.watch()) if leads else pause
        self.pool.workers.enlist(self, leads)
        if self.pool.needs_rebalance or self.pool.idle_latch is not None:
            self.pool.rebalance_locked()
            if self.pool.held.size and 0 < self.pool.busy <= len(self.pool.waiters.stalled):
                self.pool.waiters.wake_all(True)  # What they hoped for may have been our last task.

    def is_needed_locked(self) -> bool:
        """Whether `Pool.lacks_watcher_locked` would be true without this worker."""
        workers = len(self.pool.workers.slots)
        is_last_idle = self.pool.timers.size > 0 and workers - self.pool.busy == 1
        return self.pool.held.size > 0 and (workers == 1 or is_last_idle)

    def quit_locked(self) -> None:
        pool = self.pool
        if self.status != LIVE:
            return
        pool.workers.retire(self)
        pool.note_departure_locked(self)
        wanted = pool.state.value() == OPEN or pool.count_pending_locked()
        if self.must_exit and wanted and len(pool.workers.slots) < pool.max_workers:
            pool.recruit_locked()
        pool.rebalance_locked()

    def survive(self, error: BaseException) -> None:
        """The loop itself failed, say for lack of memory. End the task, and have a successor."""
        self.must_exit = True
        if self.own_deque.lock.is_owned():
            self.own_deque.recover()
        self.pool.recover()
        self.pool.report(error, "a worker failed", None)
        if self.task is not None and self.task._phase == RUNNING:
            self.record_error(error, True)
            self.complete(False)

    def leave(self, initialized: bool) -> None:
        pool = self.pool
        pool.with_lock(self.quit_locked, ())
        try:
            if initialized and pool.settings.finalizer is not None:
                self.call_and_report(pool.settings.finalizer, (), "the finalizer raised")
        finally:
            threads = pool.inspect(self.threads_to_prune_locked, ())
            pool.with_lock(self.depart_locked, (set(filter(has_ended, threads)),))

    def threads_to_prune_locked(self) -> list[Any]:
        return self.pool.workers.threads_to_prune() if self.pool.state.value() == OPEN else []

    def depart_locked(self, ended: set[Any]) -> None:
        self.pool.workers.depart(self, ended if self.pool.state.value() == OPEN else set())
        self.pool.rebalance_locked()

    def call_and_report(self, fn: Any, args: tuple[Any, ...], origin: str) -> BaseException | None:
        """Call user code that is no task, and return what it raised."""
        try:
            refuse_coroutine(fn(*args))
        except BaseException as error:
            self.pool.report(error, origin, None)
            return error
        finally:
            fn = args = None  # type: ignore[assignment]  # See `run_task`.
        return None

    # Running a task.

    def run_task(self, context: Context | None) -> None:
        # A traceback keeps these frames, so no local that leads to the task may outlast them.
        flags = self.task._flags
        if flags & DECORATED or (self.times_runs and context is None):
            if self.task._extras is not None and self.task._extras.context is not None:
                context = self.context_from(self.task._extras.context, flags & CONTROLLED != 0)
            if context is None:
                self.run_decorated()
            else:
                context.run(self.run_decorated)
            return
        try:
            if flags & UNARY and context is None:
                self.outcome = self.task._fn(self.task._args)
            else:
                self.outcome = call(context, self.task._fn, self.task._args, flags)
            if flags & DETACHED and type(self.outcome) is CoroutineType:
                refuse_coroutine(self.outcome)
            self.phase = SUCCEEDED
        except BaseException as error:
            call(context, self.record_error, (error, False), 0)

    def context_from(self, submitted: Context, is_reused: bool) -> Context:
        """A submitter's context, with what the initializer has set."""
        context = copy_of(submitted) if is_reused else submitted
        if len(self.initial_context):
            for variable, value in self.initial_context.items():
                if self.pool.settings.initializer_wins or variable not in context:
                    context.run(variable.set, value)
        return context

    def run_decorated(self) -> None:
        extras = self.task._extras
        executor: Any = None if extras is None else extras.executor
        view = None if extras is None else extras.view
        queued_at, flags = 0.0 if extras is None else extras.queued_at, self.task._flags
        error = None
        if view is not None:
            error = self.call_and_report(executor.before_execute, (view,), "before_execute raised")
        if error is not None:
            self.must_exit = True
            self.record_error(error, True)
            extras = executor = view = error = None
            return
        is_sampled = not flags & BATCH and (self.times_runs or queued_at != 0)
        watch = self.samples.try_start(queued_at) if is_sampled else None
        started_at = now() if TRACER.active and queued_at else 0.0
        try:
            if flags & CONTROLLED:
                self.run_controlled()
            else:
                self.outcome = call(None, self.task._fn, self.task._args, flags)
            if flags & (DETACHED | EXECUTED):
                refuse_coroutine(self.outcome)
            self.phase = SUCCEEDED
        except BaseException as raised:
            error = raised
            self.record_error(raised, False)
        if watch is not None:
            watch.stop()
        self.times_runs = self.samples.eager > 0
        if started_at:
            TRACER.record(
                self.track, self.task._fn, queued_at, started_at, self.name_outcome(error)
            )
        if view is not None:
            hook_args = (view, error)
            if self.call_and_report(executor.after_execute, hook_args, "after_execute raised"):
                self.must_exit = True
        extras = executor = view = error = hook_args = None  # type: ignore[assignment]

    def run_controlled(self) -> None:
        kwargs = self.task._keywords() if self.task._flags & KEYWORDS else _NO_KEYWORDS
        self.outcome = self.task._control.call(self.task._fn, self.task._arguments(), kwargs)
        if self.task._control is not None:  # Or the call has left a stand-in as `task`.
            self.task._control.after_run(self.task, None)

    def name_outcome(self, error: BaseException | None) -> str:
        if self.task._owner.home() is not self.pool:
            return "timed out"
        if self.task._control is not None and self.task._control.again == RETRY:
            return "retried"
        return (
            "completed" if error is None else "cancelled" if self.phase == CANCELLED else "failed"
        )

    def note_failed_context(self, context: Context | None) -> None:
        self.failed_context = context

    def record_error(self, error: BaseException, reported: bool) -> None:
        self.outcome = None
        if isinstance(error, Interrupted):
            self.phase = CANCELLED
            return
        if self.unreachable is not None and isinstance(error, RecursionError):
            self.fail_unreachable()
        context, self.failed_context = self.failed_context, None
        self.outcome = call(context, failure_of, (self.task, error, reported), 0)
        self.phase = SUCCEEDED if self.outcome is None else FAILED
        share_reference(self.outcome)  # Or an unread error would wait for this worker's next task.

    def complete(self, may_move_on: bool) -> None:
        """Publish the outcome of `task`, in three steps.

        1. Let go of the function and its arguments. Their finalizers are user code, so they run
           now: outside the lock, and while this worker still counts as busy.
        2. In one section, end the task, count this worker idle and take the next task. Whoever sees
           the result therefore sees an idle worker. But the worker does not move on if it has user
           code left to run for this task: a callback, or the finalizers of a future that only it
           still holds.
        3. Outside the lock, wake those who wait, and run the callbacks.
        """
        task, outcome = self.task, self.outcome
        phase, flags = self.phase, task._flags
        self.outcome = function = None
        if task._control is None or not task._control.again:
            task._args = None
            if not COUNTS_BY_THREAD:
                task._fn = None
            elif not flags & IMMORTAL:  # Without the GIL, dump() may be reading it.
                function = task._fn  # Held here, so that it is not freed under the lock.
                if count_references(function) == ONE_OTHER_REFERENCE:
                    task._owner.with_lock(_drop_function_locked, (task,))
                    function = None
            if flags & DETACHED:
                outcome = None
            elif count_references(task) == ONE_OTHER_REFERENCE and task._listener is None:
                may_move_on = False
            elif COUNTS_BY_THREAD and task._owner is self.pool:  # Its reader drops the result.
                share_reference(outcome)
        stolen = task._owner is not self.pool and task._owner is not self.own_deque
        if stolen:
            self.pool.lock.acquire()
        if not task._owner.lock.try_acquire():
            task._owner.lock.acquire_contended()
        self.task = task._prev
        task._prev = None
        extras = task._extras
        if (extras is not None and extras.callbacks is not None) or self.pool.forked:
            may_move_on = False
        elif phase != SUCCEEDED and task._has_dependents():  # They may have callbacks.
            may_move_on = False
        if not flags & UNUSUAL:
            ours = task._owner.finish_locked(task, phase, outcome)
            task._fn = None
        else:
            if may_move_on:  # Already, so that a task which this one releases needs no new worker.
                self.pool.set_busy_locked(self, False)
            ours = self.pool.finish_unusual_locked(task, phase, outcome)
            if task._phase == PENDING:  # It is no longer this worker's to touch.
                extras, flags = None, 0
            else:
                function, task._fn = task._fn, None
                if outcome is not None and task._listener is None:  # Now no control holds it.
                    may_move_on = may_move_on and count_references(task) >= ONE_OTHER_REFERENCE
            if not may_move_on or self.pool.lock.has_deferred():
                may_move_on = False
                self.pool.set_busy_locked(self, self.status == LIVE)
                self.pool.rebalance_locked()
                self.pool.keep_watch_locked()
        if may_move_on:
            self.find_task_locked()
        task._owner.lock.release()
        if stolen:
            self.pool.lock.release()
        if extras is None and not flags & UNUSUAL:
            if ours and task._listener is not None:
                followers = task._notify_listeners(None)
                if followers is not None:
                    announce_all(followers, None)
        else:
            self.announce(task, ours)

    def announce(self, task: Task, ours: bool) -> None:
        followers = task._notify_listeners(None) if ours else None
        task._forget_call()
        if followers is not None:
            announce_all(followers, None)
        if ours:
            task._run_callbacks()

    def fail_unreachable(self) -> None:
        """Left in the queue, a task that is too deep to run would start the descent anew."""
        future, self.unreachable = self.unreachable, None
        task = future if isinstance(future, Task) else None
        if task is not None and task._owner.home() is self.pool:
            failure = Failure(RecursionError(TOO_DEEP), task._owner, None, True)
            task._owner.try_move(task, PENDING, FAILED, failure)


def failure_of(task: Task, error: BaseException | None, reported: bool) -> Failure | None:
    """The outcome of a run that has raised; None if its control has dealt with the error."""
    try:
        if task._control is not None and not reported:
            error = task._control.after_run(task, error)
        if error is None:
            return None
        runs_again = task._control is not None and task._control.again
        if task._flags & DETACHED and not reported and not runs_again:
            task._owner.report(error, "a task failed", name_of(task._fn))
            reported = True
        return Failure(error, task._owner, task._function(), reported)
    finally:
        task = error = None  # type: ignore[assignment]  # See `TaskRunner.run_task`.


def _drop_function_locked(task: Task) -> None:
    task._fn = None
