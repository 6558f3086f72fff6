"""How a thread waits. A worker's waits can be interrupted, and may run a task inside them."""

from __future__ import annotations

from ..base.arguments import to_span
from ..base.constants import FOREVER, RUNNING, UNDISTURBED
from ..base.primitives import RUNS_BYTECODE, current_worker, now
from ..task.task import Task
from ..task.waits import TaskWait, Wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from datetime import timedelta

    from .worker import Worker


def block(wait: Wait, deadline: float) -> bool:
    """Wait until `wait` is over. False at the deadline."""
    worker: Worker | None = current_worker()
    return wait.block(deadline) if worker is None else worker.block(wait, deadline)


def wait_for(task: Task, deadline: float, interruptible: bool) -> bool:
    """Wait until a task has ended. False at the deadline."""
    if task._phase > RUNNING:
        return True
    if deadline == FOREVER and interruptible and task._owner.try_join(task):
        return True
    wait = TaskWait(task, interruptible)
    try:
        if not task._owner.try_attach(task, wait):
            return True
        return block(wait, deadline)
    finally:
        if task._phase <= RUNNING:
            task._owner.detach(task, wait)


def spin_for(task: Task) -> bool:
    """Give a task that may be tiny a few microseconds to end. Returns whether it has."""
    if not RUNS_BYTECODE:
        wait = TaskWait(task, False)
        if task._owner.try_attach(task, wait):
            wait.parker.spin(task._owner.spin_policy)
            task._owner.detach(task, wait)
    return task._phase > RUNNING


def sleep(duration: float | timedelta) -> None:
    """Like `time.sleep`, but in a task that is interrupted it raises `Interrupted`."""
    block(Wait(), now() + to_span(duration, "duration"))


def interrupted() -> bool:
    """Whether the task that is running on this thread has been asked to stop."""
    worker: Worker | None = current_worker()
    if worker is None or worker.task is None:
        return False
    return worker.is_interrupted() or worker.task._interrupt != UNDISTURBED
