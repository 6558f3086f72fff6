"""`after` and `then`: a task is held until some futures have succeeded, and takes their results."""

from __future__ import annotations

import concurrent.futures

from ..base.constants import (
    CANCELLED,
    DEPENDENCY_RANK,
    FAILED,
    HELD,
    KEYWORDS,
    NOWHERE,
    PENDING,
    RUNNING,
    SUCCEEDED,
    UNARY,
    WORKER_ONLY,
)
from ..base.errors import PoolShutdownError, name_of
from ..pool.pool import Pool
from ..submit.options import Option, with_option
from ..submit.submitter import Dispatcher
from ..task.owner import no_pool, tasks_in
from ..task.task import Failure, Listener, Task, TaskControl

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

_FEWEST_PRUNED = 64


class DependencyOption(Option):
    __slots__ = ("futures",)

    def __init__(self, futures: Iterable[object]) -> None:
        self.rank, self.flags, self.keeps_future = DEPENDENCY_RANK, WORKER_ONLY, False
        self.futures = [_as_task(future) for future in futures]

    def combine(self, earlier: Option) -> Option:
        other: Any = earlier
        return DependencyOption(other.futures + self.futures)

    def make_control(self, pool: Pool, task: Task, following: TaskControl | None) -> TaskControl:
        control = Dependencies(following, pool, self.futures)
        for future in self.futures:
            control.listen_to(future)
        return control


def submit_after(
    future: Task, fn: object, args: tuple[Any, ...], kwargs: Any, common_pool: Callable[[], Any]
) -> Task:
    """`Future.then`."""
    pool = future._owner.home()
    executor = pool.executor() if isinstance(pool, Pool) else common_pool()
    if executor is None:  # It has been collected, which shuts a pool down.
        raise PoolShutdownError("cannot schedule new futures after shutdown")
    dispatcher: Dispatcher = executor._taskmill_dispatcher
    options = with_option(None, DependencyOption((future,)))
    task = dispatcher.make_task(fn, args, kwargs, 0, options)
    dispatcher.offer(task, options)
    return task


class Dependencies(TaskControl):
    """It reads the futures' own phases, so a notice that comes early or twice does no harm."""

    __slots__ = ("futures", "has_ended", "pool", "unmet", "unsuccessful")

    def __init__(self, following: TaskControl | None, pool: Pool, futures: list[Task]) -> None:
        self.link(following)
        self.pool = pool
        self.futures: list[Task] | None = futures  # Until their results are the task's arguments.
        self.unmet = futures[::-1]  # The last is the first that is not known to have succeeded.
        self.unsuccessful: Task | None = None  # The first that failed or was cancelled.
        self.has_ended = False

    def listen_to(self, future: Task) -> None:
        if future._phase > RUNNING or not future._owner.try_attach(future, Link(self)):
            if future._phase != SUCCEEDED:
                self.pool.with_lock(self.note_end_locked, (future,))

    def note_end_locked(self, future: Task) -> None:
        if future._phase != SUCCEEDED and self.unsuccessful is None and not self.has_ended:
            self.unsuccessful = future

    def is_met_locked(self) -> bool:
        while self.unmet:
            future = self.unmet[-1]
            if future._phase != SUCCEEDED:
                return False
            self.unmet.pop()
        return True

    def must_wait_locked(self) -> bool:
        return not self.is_met_locked() or TaskControl.must_wait_locked(self)

    def admit_locked(self, task: Task) -> None:
        TaskControl.admit_locked(self, task)
        if self.unsuccessful is not None:
            self.follow_locked(self.pool.announce_later_locked(None))

    def try_pass_locked(self) -> bool:
        if not self.is_met_locked():
            return False
        if self.futures is not None:
            self.pass_results_locked(self.futures, self.task)
        return TaskControl.try_pass_locked(self)

    def pass_results_locked(self, futures: list[Task], task: Task) -> None:
        args = tuple([future._outcome for future in futures]) + task._arguments()
        if task._extras is not None and task._extras.view is not None:
            task._extras.view._show_arguments(args)
        task._args = (args, task._args[1]) if task._flags & KEYWORDS else args
        task._flags &= ~UNARY
        self.futures = None

    def follow_locked(self, ended: list[Task]) -> None:
        """End the task as its dependency ended. They share one Failure, so it is reported once."""
        task, cause = self.task, self.unsuccessful
        if task is None or cause is None or task._place != HELD:
            return
        outcome = _failure_to_share(cause, self.pool) if cause._phase == FAILED else None
        if task._phase == PENDING:
            ended += (task,)  # No call comes between this and the change of phase.
            task._outcome = outcome
            task._phase = cause._phase
        self.pool.drop_locked(task)

    def end_locked(self, task: Task) -> None:
        # A future that is still to end keeps this object, and must not keep the others through it.
        self.futures, self.unmet, self.has_ended = None, [], True
        self.unsuccessful = None
        TaskControl.end_locked(self, task)

    def blockers_locked(self) -> Any:
        if self.is_met_locked():
            return TaskControl.blockers_locked(self)
        return filter(_is_unfinished, reversed(self.unmet))

    def explain_locked(self) -> str:
        if self.is_met_locked():
            return TaskControl.explain_locked(self)
        future = self.unmet[-1]
        is_known = future._owner is self.pool and future._phase == PENDING
        return f"the result of {name_of(future._fn) if is_known else 'another task'}"

    def is_plain_call(self) -> bool:
        return False


class Link(Listener):
    """Tells a dependent that one of its futures has ended."""

    __slots__ = ("control", "ended")

    def __init__(self, control: Dependencies) -> None:
        self.control = control
        self.ended: list[Task] | None = None  # The dependent, if it was this link that ended it.

    def attach_locked(self, task: Task) -> None:
        Listener.attach_locked(self, task)
        listeners = None if task._extras is None else task._extras.listeners
        if listeners is not None and len(listeners) >= _FEWEST_PRUNED:
            _prune_locked(listeners)

    def is_dependent(self) -> bool:
        return True

    def notify(self, task: Task) -> Task | None:
        pool = self.control.pool
        if pool.forked:
            return None
        pool.with_lock(self.update_locked, (task, pool.lock.is_reentered()))
        return self.ended[0] if self.ended else None

    def update_locked(self, future: Task, is_deferred: bool) -> None:
        control = self.control
        control.note_end_locked(future)
        if control.task is None:
            return
        if control.unsuccessful is None:
            control.pool.reconsider_locked(control.task)
        elif is_deferred:  # `notify` has returned, so its caller cannot announce the dependent.
            control.follow_locked(control.pool.announce_later_locked(None))
        else:
            self.ended = self.ended or []
            control.follow_locked(self.ended)
        control.pool.rebalance_locked()


def _prune_locked(listeners: list[Listener]) -> None:
    """Each time a future's listeners have doubled, drop the links of dependents that have ended."""
    count = len(listeners)
    if count & (count - 1) == 0:
        kept = [listener for listener in listeners if not _is_spent(listener)]
        if len(kept) <= count // 2:
            listeners[:] = kept


def _is_spent(listener: Listener) -> bool:
    link = listener if isinstance(listener, Link) else None
    return link is not None and link.control.has_ended


def _is_unfinished(future: Task) -> bool:
    return future._phase <= RUNNING


class Proxy(Task):
    """Ends as a future of another library does. That future keeps it for other dependents."""

    __slots__ = ("is_shared", "source")

    def __init__(self, source: concurrent.futures.Future[Any]) -> None:
        self._prepare(no_pool(), None, (), None, 0)
        self.source: concurrent.futures.Future[Any] | None = source  # Until it has ended.
        self.is_shared = False  # Some dependent has failed with its error.

    def copy_outcome(self, source: concurrent.futures.Future[Any]) -> None:
        self.source = None
        if source.cancelled():
            self._owner.try_move(self, PENDING, CANCELLED, None)
        elif (error := source.exception()) is not None:
            self._owner.try_move(self, PENDING, FAILED, Failure(error, self._owner, None, True))
        else:
            self._owner.try_move(self, PENDING, SUCCEEDED, source.result())


def _as_task(future: object) -> Task:
    if isinstance(future, Task):
        return future
    if not isinstance(future, concurrent.futures.Future):
        hint = "; unpack it with *" if isinstance(future, (list, tuple, set)) else ""
        raise TypeError(
            f"after() takes concurrent.futures futures, not {type(future).__name__}{hint}"
        )
    proxy: Proxy | None = vars(future).get("_taskmill_proxy")
    if proxy is None:
        proxy = Proxy(future)
        future.add_done_callback(proxy.copy_outcome)
        vars(future)["_taskmill_proxy"] = proxy
    return proxy


def _failure_to_share(cause: Task, pool: Pool) -> Any:
    """Another library's error is ours to report only once a dependent has failed with it."""
    proxy = cause if isinstance(cause, Proxy) else None
    if proxy is not None and not proxy.is_shared:
        proxy.is_shared = True
        failure = Failure(proxy._outcome.error, pool, None, False)
        proxy._outcome = failure
    return cause._outcome


def find_stranded(pool: Pool) -> list[Task] | None:
    """For exit: the tasks that wait for a future on which nobody works. None if work goes on."""
    return pool.inspect(_find_stranded_locked, (pool,))


def _find_stranded_locked(pool: Pool) -> list[Task] | None:
    hung = len(pool.workers.slots.keys() & pool.workers.abandoned.keys())
    working = pool.busy - hung - len(pool.waiters.stalled)
    if working > 0 or pool.count_runnable_locked() or pool.settling:
        return None
    stranded = []
    for task in tasks_in(pool.held):
        blockers = list(task._control.blockers_locked() or ())
        if not blockers:  # It waits for a time.
            return None
        if any(map(_is_unattended, blockers)):
            stranded.append(task)
    return stranded


def _is_unattended(future: Task) -> bool:
    proxy = future if isinstance(future, Proxy) else None
    if proxy is not None:  # Not `running()`, which takes a lock.
        return getattr(proxy.source, "_state", None) == "PENDING"
    return future._phase == PENDING and future._place == NOWHERE
