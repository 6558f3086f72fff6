"""`with_retry`: a task that fails is held for a pause, and then runs again."""

from __future__ import annotations

from concurrent.futures import CancelledError
from logging import DEBUG
from random import SystemRandom

from ..base.arguments import to_integer, to_span
from ..base.constants import FOREVER, RETRY, RETRY_RANK, UNDISTURBED, WORKER_ONLY
from ..base.errors import LOGGER, DeadlockError, is_queue_timeout_of, name_of
from ..pool.pool import Pool
from ..submit.options import Option
from ..task.task import Task, TaskControl
from .schedule import Delay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_jitter = SystemRandom()  # A program may have seeded the shared generator, and a fork copies it.


class RetryOption(Option):
    __slots__ = ("attempts", "delay", "max_delay", "on")

    def __init__(self, attempts: object, on: Any, delay: Any, max_delay: object) -> None:
        Option.__init__(self, RETRY_RANK, WORKER_ONLY, False)
        self.attempts = min(to_integer(attempts, "attempts", 1), 1 << 62)
        self.on = _checked_condition(on)
        self.delay = delay if callable(delay) else to_span(delay, "delay")
        self.max_delay = to_span(max_delay, "max_delay")

    def make_control(self, pool: Pool, task: Task, following: TaskControl | None) -> TaskControl:
        retry = Retry.__new__(Retry)
        retry.begin(following, pool, self)
        return retry

    def pause_after(self, error: BaseException, attempt: int) -> float | None:
        """None if the error is to stand. This calls the user's functions."""
        if attempt >= self.attempts or not isinstance(error, Exception):
            return None
        if isinstance(error, (CancelledError, DeadlockError)):
            return None
        if not (isinstance(error, self.on) if type(self.on) is tuple else self.on(error)):
            return None
        if callable(self.delay):
            return to_span(self.delay(error, attempt), "the result of delay()")
        longest: float = min(self.delay * 2.0 ** min(attempt - 1, 100), self.max_delay)
        return longest * _jitter.uniform(0.5, 1.0)


def _checked_condition(on: Any) -> Any:
    """A tuple of exception classes, or a predicate."""
    if callable(on) and not isinstance(on, type):
        return on
    kinds = tuple(on) if isinstance(on, tuple) else (on,)
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise TypeError(
                "on must be an exception class, a tuple of them, or a function that takes the "
                f"error, not {on!r}"
            )
    if not kinds:
        raise ValueError("on must name at least one exception class")
    return kinds


class Retry(Delay):
    __slots__ = ("attempt", "option", "pause")

    def begin(self, following: TaskControl | None, pool: Pool, option: RetryOption) -> None:
        self.prepare(following, pool)
        self.option = option
        self.attempt = 1  # The one that is running, or is to run next.
        self.pause = 0.0

    def after_run(self, task: Task, error: BaseException | None) -> BaseException | None:
        error = TaskControl.after_run(self, task, error)
        if error is None or task._interrupt != UNDISTURBED or is_queue_timeout_of(task, error):
            return error
        try:
            pause = self.option.pause_after(error, self.attempt)
        except BaseException as raised:
            if raised is not error:
                raised.__cause__ = error
            return raised
        finally:
            control, name = task._control, name_of(task._fn)
            task = None  # type: ignore[assignment]  # See TaskRunner.run_task.
        if pause is not None:
            self.pause = pause
            control.again = RETRY
            message = "attempt %d of %s failed; the next is in %.3g s"
            LOGGER.log(DEBUG, message, self.attempt, name, pause, exc_info=error)
        return error

    def hold_again_locked(self, again: int) -> None:
        if again == RETRY:
            self.attempt += 1
            self.wait_until(self.pool.timers.clock.now() + self.pause, self.pause > 0)
            self.pool.count_locked("retried", 1)
        else:  # Each run of a periodic task has all the attempts.
            self.attempt = 1
        TaskControl.hold_again_locked(self, again)

    def explain_locked(self) -> str:
        return "its next attempt" if self.is_waiting else TaskControl.explain_locked(self)

    def due_time(self) -> float:
        """A shutdown lets a retry go on, unless it would wait for ever or the program crashed."""
        return self.due if self.due == FOREVER or self.pool.state.exiting else 0.0

    def is_plain_call(self) -> bool:
        return self.attempt == 1 and TaskControl.is_plain_call(self)
