"""taskmill's exceptions, and the way to on_error."""

from __future__ import annotations

import concurrent.futures
import logging
from concurrent.futures import BrokenExecutor
from functools import partial
from types import CoroutineType, FunctionType, MethodType

from .primitives import on_main_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    ErrorHandler = Callable[[BaseException], object]

LOGGER = logging.getLogger("taskmill")
AUDITS: list[Any] = []  # One for each open block of `testing.strict`.


class RejectedError(RuntimeError):
    """The pool did not take the task, which has not run and never will."""

    __module__ = "taskmill"


class PoolFullError(RejectedError):
    """Every worker is busy and the queue has no room."""

    __module__ = "taskmill"


class PoolShutdownError(RejectedError):
    """The pool has been shut down."""

    __module__ = "taskmill"


class DeadlockError(RuntimeError):
    """This wait could never end."""

    __module__ = "taskmill"


# Before Python 3.11 these are two classes.
_TIMEOUT_ERRORS: Any = dict.fromkeys((TimeoutError, concurrent.futures.TimeoutError))


class TaskTimeoutError(*_TIMEOUT_ERRORS):  # type: ignore[misc]
    """A task ran for longer than its view allows."""

    __module__ = "taskmill"


class QueueTimeoutError(TaskTimeoutError):
    """A task waited for too long to start."""

    __module__ = "taskmill"
    _task_id = 0


def queue_timeout_error(task: object, function: object, reason: str) -> QueueTimeoutError:
    error = QueueTimeoutError(f"task {name_of(function)} {reason}")
    error._task_id = id(task)
    return error


def is_queue_timeout_of(task: object, error: BaseException) -> bool:
    """As against one that the task has only passed on."""
    return isinstance(error, QueueTimeoutError) and error._task_id == id(task)


class Interrupted(BaseException):
    """The running task was asked to stop. Let it propagate, and the task counts as cancelled."""

    __module__ = "taskmill"


def inherited_error() -> BrokenExecutor:
    return BrokenExecutor("this task belongs to the parent process and does not run after a fork")


def report(error: BaseException, on_error: ErrorHandler | None, origin: str) -> None:
    """Deliver an error that nobody else will see. `origin` says where it came from."""
    if on_error is None:
        LOGGER.error("%s", origin, exc_info=error)
        return
    try:
        refuse_coroutine(on_error(error))
    except BaseException as raised:
        LOGGER.error("%s", origin, exc_info=error)
        if raised is not error and isinstance(raised, KeyboardInterrupt) and on_main_thread():
            raise
        LOGGER.exception("on_error raised")


def refuse_coroutine(result: object) -> None:
    """For a call whose result nobody receives: the body of an `async def` would never run."""
    if type(result) is CoroutineType:
        result.close()
        raise TypeError(
            f"{result.__qualname__}() made a coroutine, and nothing here awaits it. Pass a plain "
            "function, such as one that calls asyncio.run() on it."
        )


def name_of(function: Any) -> str:
    """A short name for a callable. It runs none of the callable's code, so a lock may be held."""
    if type(function) is FunctionType:
        return function.__qualname__
    if function is None:
        return "(a task that is ending)"
    if type(function) is MethodType:
        return name_of(function.__func__)
    look_up: Any = (type if issubclass(type(function), type) else object).__getattribute__
    try:
        name = look_up(function, "__qualname__")
    except AttributeError:
        name = name_of(look_up(function, "func")) if issubclass(type(function), partial) else None
    return name if type(name) is str else type(function).__qualname__
