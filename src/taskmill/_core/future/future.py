"""The methods of a future. The façade joins them to the standard class."""

from __future__ import annotations

from concurrent.futures import CancelledError, InvalidStateError, TimeoutError

from ..base.arguments import deadline_after
from ..base.constants import CANCELLED, FAILED, FOREVER, PENDING, PERIODIC, RUNNING, SUCCEEDED
from ..base.errors import name_of
from ..base.primitives import RUNS_BYTECODE
from ..pool.blocking import wait_for
from ..task.owner import no_pool
from ..task.task import Callback, Failure, Task, run_callbacks
from .stdlib_waiters import condition_of, state_of, waiters_of
from .wrap_future import try_deliver_to_loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from datetime import timedelta
    from typing import Any


def error_of(task: Task) -> Any:
    """The error of a task that has ended, or None. From here on it counts as read."""
    if task._phase == CANCELLED:
        return CancelledError()
    if task._phase != FAILED:
        return None
    failure = task._outcome
    failure.mark_read()
    return failure.error


def error_to_raise(task: Task) -> Any:
    """`error_of`, without the frames that it has gained each time it was raised before."""
    error = error_of(task)
    if task._phase != FAILED or not isinstance(error, BaseException):
        return error
    failure = task._outcome
    return error.with_traceback(failure.traceback)


def drop_verdict(task: Task) -> int | None:
    """FULL or CLOSED if the pool turned the task away."""
    return task._outcome if task._phase == CANCELLED else None


class FutureBase(Task):
    __slots__ = ()

    def __init__(self) -> None:
        try:
            prepared = self._owner is not None
        except AttributeError:
            prepared = False
        if not prepared:
            self._prepare(no_pool(), None, (), None, 0)

    def result(self, timeout: float | timedelta | None = None) -> Any:
        """Wait for the call, and return what it returned or raise what it raised."""
        if self._phase == SUCCEEDED and timeout is None:
            return self._outcome
        try:
            if not wait_for(self, FOREVER if timeout is None else deadline_after(timeout), True):
                raise TimeoutError
            if self._phase == SUCCEEDED:
                return self._outcome
            raise error_to_raise(self)
        finally:
            self = None  # type: ignore[assignment]  # The traceback would lead back to the error.

    def exception(self, timeout: float | timedelta | None = None) -> BaseException | None:
        """Wait for the call, and return what it raised, or None."""
        if not wait_for(self, deadline_after(timeout), True):
            raise TimeoutError
        if self._phase == CANCELLED:
            raise CancelledError
        return error_of(self)  # type: ignore[no-any-return]

    def cancel(self) -> bool:
        """Keep the call from starting. False if it is running or has finished."""
        latest = RUNNING if self._flags & PERIODIC else PENDING
        if self._phase <= latest and self._owner.try_move(self, latest, CANCELLED, None):
            return True
        return self._phase == CANCELLED

    def interrupt(self) -> bool:
        """Cancel the call, or ask it to stop if it is running. False if it is done."""
        if self._owner.try_move(self, PENDING, CANCELLED, None):
            return True
        if not self._owner.home().interrupt(self):
            return False
        self._owner.try_move(self, PENDING, CANCELLED, None)  # It may be between two runs by now.
        return True

    def cancelled(self) -> bool:
        """Whether the call was cancelled, or ended with `Interrupted`."""
        return self._phase == CANCELLED

    def running(self) -> bool:
        """Whether the call is running now."""
        return self._phase == RUNNING

    def done(self) -> bool:
        """Whether the call has finished or was cancelled."""
        if self._phase <= RUNNING and self._owner.forked:
            self._owner.fail_inherited(self)
        return self._phase > RUNNING

    def add_done_callback(self, fn: Callable[[Any], object]) -> None:
        """Have `fn(future)` called once the future is done; at once if it is done already."""
        if not RUNS_BYTECODE and self._phase <= RUNNING and try_deliver_to_loop(self, fn):
            return
        if self._phase > RUNNING or not self._owner.try_attach(self, Callback(fn)):
            run_callbacks(self, [fn])

    def set_running_or_notify_cancel(self) -> bool:
        """For executors and tests: take the call over. False if it was cancelled."""
        if self._owner.try_move(self, PENDING, RUNNING, None):
            return True
        if self._phase == CANCELLED:
            return False
        raise RuntimeError("Future in unexpected state")

    def set_result(self, result: Any) -> None:
        """For executors and tests: finish with `result`. A queued call then does not run."""
        if not self._owner.try_move(self, RUNNING, SUCCEEDED, result):
            raise InvalidStateError(f"{self._state}: {self!r}")

    def set_exception(self, exception: BaseException | None) -> None:
        """For executors and tests: fail with `exception`. A queued call then does not run."""
        if exception is None:
            return self.set_result(None)
        failure = Failure(exception, self._owner, None, False)
        if not self._owner.try_move(self, RUNNING, FAILED, failure):
            failure.mark_read()
            raise InvalidStateError(f"{self._state}: {self!r}")
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {id(self):#x} state={self._describe_state()}>"

    def _describe_state(self) -> str:
        phase = self._phase
        if phase == CANCELLED:
            return "cancelled"
        if phase == SUCCEEDED:
            return f"finished returned {type(self._outcome).__name__}"
        if phase == FAILED:
            return f"finished raised {type(self._exception).__name__}"
        name = self._owner.inspect(self._name_call_locked, ())
        return ("pending" if phase == PENDING else "running") + name

    def _name_call_locked(self) -> str:
        return "" if self._phase > RUNNING or self._fn is None else f" call={name_of(self._fn)}"

    # What the standard library and its users read.

    @property
    def _condition(self) -> Any:
        return condition_of(self)

    @property
    def _waiters(self) -> Any:
        return waiters_of(self)

    @property
    def _state(self) -> str:
        return state_of(self)

    @property
    def _done_callbacks(self) -> list[Callable[[Any], object]]:
        return self._owner.inspect(self._callbacks_locked, ())

    @_done_callbacks.setter
    def _done_callbacks(self, callbacks: list[Callable[[Any], object]]) -> None:
        self._done_callbacks[:] = callbacks

    def _callbacks_locked(self) -> list[Callable[[Any], object]]:
        return self._need_callbacks() if self._phase <= RUNNING else []

    @property
    def _result(self) -> Any:
        return self._outcome if self._phase == SUCCEEDED else None

    @property
    def _exception(self) -> Any:
        return self._outcome.error if self._phase == FAILED else None

    def _get_snapshot(self) -> tuple[bool, bool, Any, BaseException | None]:
        phase = self._phase
        result = self._outcome if phase == SUCCEEDED else None
        return (
            phase > RUNNING,
            phase == CANCELLED,
            result,
            error_of(self) if phase == FAILED else None,
        )
