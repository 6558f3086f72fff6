"""How a pipeline's consumer and its reader wait, be they threads, workers or coroutines."""

from __future__ import annotations

from ..pool.pool import Pool
from ..task.owner import TaskOwner
from ..task.task import Task
from ..task.waits import Wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Waiter(Wait):
    """Its thread finds nothing to do and enlists in one section, so no wake-up is lost."""

    __slots__ = ("alert", "enlisted")

    def __init__(self) -> None:
        Wait.__init__(self)
        self.enlisted = False
        self.alert: Any = None  # Called instead of waking a thread, for a coroutine.

    def attach(self, pool: Pool, alert: Any) -> None:
        self.owner, self.alert = pool, alert

    def enlist_locked(self) -> None:
        self.enlisted = True

    def wake_locked(self, guard: TaskOwner) -> None:
        self.enlisted = False
        if self.alert is None:
            self.parker.unpark()
        else:
            guard.lock.defer(self.alert)

    def is_over(self) -> bool:
        return not self.enlisted

    def explain(self) -> tuple[str, Task | None]:
        return "a pipeline", None
