"""The workers that wait inside a task, and who wants to know when a task is interrupted."""

from __future__ import annotations

from ..base.constants import FOREVER, REQUESTED, RUNNING, UNDISTURBED
from ..base.primitives import now
from ..task.task import Task
from ..task.waits import Wait
from .worker_set import WorkerSlot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_REVIEW_GAP = 0.1


class Waiters:
    """Every method runs under the pool's lock.

    A listed worker is parked or about to park, and its stack of tasks cannot change until it takes
    that lock again. Whoever wakes one to look around strikes it off, so it is not taken for stuck.
    """

    __slots__ = ("by_task", "callbacks", "helps", "interrupts", "next_review", "stalled", "waits")

    def __init__(self) -> None:
        self.waits: dict[WorkerSlot, tuple[Wait, list[Task]]] = {}  # With its stack of tasks.
        self.stalled: dict[WorkerSlot, Wait] = {}  # Those that wait for this pool, oldest first.
        self.by_task: dict[Task, WorkerSlot] = {}
        self.helps = False  # A task has had to run inside another, so from now on any may.
        # Read without the lock: a change tells workers to look at their stacks.
        self.interrupts = 0
        self.callbacks: dict[Task, dict[Callable[[], object], None]] = {}
        self.next_review = 0.0  # No worker that stalls before this time sleeps past it.

    def add(self, slot: WorkerSlot, wait: Wait) -> None:
        stack = slot.stack_locked()
        self.waits[slot] = (wait, stack)
        if wait.stalls:
            self.stalled[slot] = wait
        for task in stack:
            self.by_task[task] = slot

    def remove(self, slot: WorkerSlot) -> None:
        if slot in self.waits:
            for task in self.waits[slot][1]:
                self.by_task.pop(task, None)
            self.stalled.pop(slot, None)
            del self.waits[slot]

    def wait_of(self, slot: WorkerSlot) -> Wait | None:
        return self.waits[slot][0] if slot in self.waits else None

    def wake(self, slot: WorkerSlot) -> None:
        wait = self.wait_of(slot)
        if wait is not None:
            wait.parker.unpark()  # First, in case Ctrl-C comes between.
            self.remove(slot)

    def wake_all(self, stalled_only: bool) -> None:
        for slot in list(self.stalled if stalled_only else self.waits):
            self.wake(slot)

    def review(self) -> None:
        """Have the stalled workers plan again, now or shortly: a change may have closed a cycle.

        That happens when a task ends that a waiter hoped for, or a held one gets a new reason.
        """
        moment = now()
        if moment >= self.next_review:
            self.wake_all(True)
            self.next_review = moment + _REVIEW_GAP

    def seconds_to_review(self) -> float:
        left = self.next_review - now() if self.next_review else 0.0
        return left if left > 0 else FOREVER

    def is_stuck(self, slot: WorkerSlot | None) -> bool:
        wait = self.stalled.get(slot)  # type: ignore[arg-type]
        return wait is not None and not wait.is_over()

    def are_all_stuck(self, workers: int) -> bool:
        if len(self.stalled) < workers:
            return False
        for wait in self.stalled.values():
            if wait.is_over():
                return False
        return True

    def begin_helping(self) -> None:
        if not self.helps:
            self.helps = True
            self.wake_all(True)

    def try_interrupt(self, task: Task) -> bool:
        """False if the task has ended. Its worker passes the request on to the tasks inside it."""
        if task._interrupt == UNDISTURBED:
            task._interrupt = REQUESTED
        self.interrupts = self.interrupts + 1
        if task in self.by_task:
            self.wake(self.by_task[task])
        return task._phase <= RUNNING

    def add_callback(self, tasks: list[Task], callback: Callable[[], object]) -> None:
        for task in tasks:
            self.callbacks.setdefault(task, {})[callback] = None

    def remove_callback(self, tasks: list[Task], callback: Callable[[], object]) -> None:
        for task in tasks:
            del self.callbacks[task][callback]
            if not self.callbacks[task]:
                del self.callbacks[task]
