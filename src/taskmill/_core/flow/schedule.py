"""Delayed and periodic tasks: controls that keep a task held until a timer fires."""

from __future__ import annotations

from ..base.arguments import to_seconds
from ..base.constants import (
    CONTROLLED,
    DECORATED,
    FOREVER,
    PERIODIC,
    REPEAT,
    RUNNING,
    WORKER_ONLY,
)
from ..base.errors import name_of, refuse_coroutine
from ..base.primitives import now
from ..pool.pool import Pool
from ..submit.options import Options
from ..submit.submitter import Dispatcher, Submitter
from ..task.task import Task, TaskControl
from .wall_timers import Calendar, need_calendar_locked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_UNITS = ((86400, "days"), (3600, "h"), (60, "min"))


class Delay(TaskControl):
    """Holds its task until `due`."""

    __slots__ = ("due", "is_waiting", "pool")

    def prepare(self, following: TaskControl | None, pool: Pool) -> None:
        """In place of `__init__`, which costs a call through Python."""
        self.link(following)
        self.pool = pool
        self.due = 0.0
        self.is_waiting = False

    def wait_until(self, due: float, is_waiting: bool) -> None:
        self.due, self.is_waiting = due, is_waiting

    def must_wait_locked(self) -> bool:
        return self.is_waiting or TaskControl.must_wait_locked(self)

    def try_pass_locked(self) -> bool:
        if not self.is_waiting:
            return TaskControl.try_pass_locked(self)
        if self.entry is None:
            self.pool.add_timer_locked(self, self.due)
        return False

    def fire_locked(self) -> None:
        self.is_waiting = False
        extras = self.task._extras
        if extras is not None and extras.queued_at:  # Its wait counts from when it was due.
            extras.queued_at = now() - (self.pool.timers.clock.now() - self.due)
        self.pool.reconsider_locked(self.task)

    def end_locked(self, task: Task) -> None:
        self.pool.timers.remove(self)
        TaskControl.end_locked(self, task)

    def blockers_locked(self) -> Any:
        return None if self.is_waiting else TaskControl.blockers_locked(self)

    def explain_locked(self) -> str:
        return "its time" if self.is_waiting else TaskControl.explain_locked(self)

    def due_time(self) -> float:
        return self.due


class Schedule(Delay):
    """Holds a task of one of the `schedule` methods, until a time on either clock."""

    __slots__ = ("calendar", "moment", "on_wall")

    def begin(self, following: TaskControl | None, pool: Pool, on_wall: bool) -> None:
        self.prepare(following, pool)
        self.on_wall = on_wall
        self.moment = 0.0  # When it is due, on its own clock. `due` is always on the pool's.
        self.calendar: Calendar | None = None

    def read_clock(self) -> float:
        return self.pool.timers.clock.wall_time() if self.on_wall else self.pool.timers.clock.now()

    def set_moment(self, moment: float, is_waiting: bool) -> None:
        self.moment = due = moment
        if self.on_wall:
            due += self.pool.timers.clock.now() - self.read_clock()
        self.wait_until(due, is_waiting)

    def try_pass_locked(self) -> bool:
        if self.on_wall and self.is_waiting and self.entry is None:
            self.calendar = need_calendar_locked(self.pool)
            self.calendar.add_locked(self, self.moment)
        return Delay.try_pass_locked(self)

    def fire_locked(self) -> None:
        self.due = self.due_time()
        Delay.fire_locked(self)

    def end_locked(self, task: Task) -> None:
        if self.calendar is not None:
            self.calendar.remove_locked(self)
        Delay.end_locked(self, task)

    def due_time(self) -> float:
        if not self.is_waiting:
            return max(self.due, TaskControl.due_time(self))
        return self.due if self.calendar is None else self.calendar.to_pool_time(self.moment)

    def seconds_left(self) -> float:
        return max(self.moment - self.read_clock(), 0.0) if self.is_waiting else 0.0

    def describe(self) -> list[str]:
        """When it is due, and how it repeats."""
        if not self.is_waiting:
            return []
        left = self.seconds_left()
        return ["never due" if left == FOREVER else f"due in {_roughly(left)}"]

    def explain_locked(self) -> str:
        if self.is_waiting:
            return f"its time ({', '.join(self.describe())})"
        return TaskControl.explain_locked(self)


class Period:
    """When a periodic task is due next, and how its runs have gone.

    Its future keeps it for the counts. Only whoever ends a run writes to it.
    """

    __slots__ = ("failures", "first_due", "missed", "runs", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.first_due = 0.0
        self.runs = self.failures = self.missed = 0

    def advance(self, due: float, ended_at: float) -> float:
        """The run that was due at `due` has ended. Returns when the next is."""
        raise NotImplementedError


class FixedDelay(Period):
    __slots__ = ("seconds",)

    def __init__(self, seconds: float) -> None:
        Period.__init__(self, f"{_exactly(seconds)} after each run")
        self.seconds = seconds

    def advance(self, due: float, ended_at: float) -> float:
        return ended_at + self.seconds


class FixedRate(Period):
    __slots__ = ("catch_up", "number", "seconds")

    def __init__(self, seconds: float, catch_up: bool) -> None:
        Period.__init__(self, f"every {_exactly(seconds)}")
        self.seconds, self.catch_up = seconds, catch_up
        self.number = 0.0  # Which run of the schedule is due next; a float, so it cannot overflow.

    def advance(self, due: float, ended_at: float) -> float:
        self.number += 1
        first_not_past = -((self.first_due - ended_at) // self.seconds)
        if first_not_past > self.number and not self.catch_up:
            self.missed += int(first_not_past - self.number)
            self.number = first_not_past
        return self.first_due + self.number * self.seconds


class Repetition(Schedule):
    """Holds its task again after each run."""

    __slots__ = ("failed", "missed", "next_moment", "period", "ran", "stop_on_error")

    def __init__(
        self,
        following: TaskControl | None,
        pool: Pool,
        on_wall: bool,
        period: Period,
        stop_on_error: bool,
    ) -> None:
        self.begin(following, pool, on_wall)
        self.period, self.stop_on_error = period, stop_on_error
        self.next_moment = 0.0
        self.ran = self.failed = self.missed = 0  # How much of the period's counts the pool has.

    def call(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        refuse_coroutine(TaskControl.call(self, fn, args, kwargs))

    def after_run(self, task: Task, error: BaseException | None) -> BaseException | None:
        error = TaskControl.after_run(self, task, error)
        if self.again:  # Another attempt at the same run.
            return error
        self.period.runs += 1
        if error is not None:
            self.period.failures += 1
            if self.stop_on_error:
                return error
            self.pool.report(error, "a periodic task failed", name_of(task._fn))
        # Not under the lock, since a calendar calls its time zone, which may be the user's code.
        self.next_moment = self.period.advance(self.moment, self.read_clock())
        self.again = REPEAT
        return None

    def hold_again_locked(self, again: int) -> None:
        if again == REPEAT:
            self.set_moment(self.next_moment, True)
            self.update_counters_locked()
        TaskControl.hold_again_locked(self, again)

    def end_locked(self, task: Task) -> None:
        self.update_counters_locked()
        Schedule.end_locked(self, task)

    def update_counters_locked(self) -> None:
        if self.ran != self.period.runs:
            self.pool.count_locked("periodic_runs", self.period.runs - self.ran)
            self.ran = self.period.runs
        if self.failed != self.period.failures:
            self.pool.count_locked("periodic_failures", self.period.failures - self.failed)
            self.failed = self.period.failures
        if self.missed != self.period.missed:
            self.pool.count_locked("periodic_missed", self.period.missed - self.missed)
            self.missed = self.period.missed

    def describe(self) -> list[str]:
        return [*Schedule.describe(self), self.period.text]


def _roughly(seconds: float) -> str:
    """Coarse, so that a dump of many timers has few lines."""
    for size, unit in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else "under 1 s"


def _exactly(seconds: float) -> str:
    for size, unit in _UNITS:
        if seconds >= 2 * size and seconds % size == 0:
            return f"{seconds / size:g} {unit}"
    return f"{seconds:g} s"


def submit_later(
    target: Submitter,
    when: float,
    on_wall: bool,
    call: tuple[Any, tuple[Any, ...], Any],
    period: Period | None,
    stop_on_error: bool,
) -> Any:
    """`when` is a delay, or if `on_wall` a timestamp."""
    fn, args, kwargs = call
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {type(fn).__name__}")
    dispatcher: Dispatcher = target._taskmill_dispatcher
    options: Options | None = target._taskmill_options
    pool = dispatcher.pool
    flags = CONTROLLED | WORKER_ONLY | (0 if period is None else PERIODIC | DECORATED)
    task = dispatcher.make_task(fn, args, kwargs, flags, options)
    if period is None:
        control = Schedule.__new__(Schedule)
        control.begin(task._control, pool, on_wall)
    else:
        control = Repetition(task._control, pool, on_wall, period, stop_on_error)
    present = control.read_clock()
    moment = when if on_wall else present + when
    control.set_moment(max(moment, present), moment > present)
    if period is not None:
        period.first_due = control.moment
        task._need_extras().queued_at = now()
        task._need_extras().executor = pool.executor()
        vars(task)["_taskmill_period"] = period
    task._control = control
    dispatcher.offer(task, options)
    return task


def seconds_until_due(task: Task) -> float:
    return task._owner.inspect(_seconds_until_due_locked, (task,))


def _seconds_until_due_locked(task: Task) -> float:
    schedule = _schedule_of_locked(task)
    return 0.0 if schedule is None else schedule.seconds_left()


def describe_schedule(task: Task) -> list[str]:
    return task._owner.inspect(_describe_schedule_locked, (task,))


def _describe_schedule_locked(task: Task) -> list[str]:
    schedule = _schedule_of_locked(task)
    return [] if schedule is None else schedule.describe()


def _schedule_of_locked(task: Task) -> Schedule | None:
    return task._control if task._phase <= RUNNING and isinstance(task._control, Schedule) else None


class Scheduler(Submitter):
    __slots__ = ()

    def schedule(self, delay: object, fn: object, /, *args: Any, **kwargs: Any) -> Any:
        """Call `fn(*args, **kwargs)` once, after `delay`."""
        seconds = to_seconds(delay, "delay")
        return submit_later(self, seconds, False, (fn, args, kwargs), None, False)
