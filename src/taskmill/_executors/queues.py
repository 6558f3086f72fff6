"""The queues that a pool can be given. The built-in ones only describe; the core does the work."""

from __future__ import annotations

import abc

from .._core.base.arguments import to_integer
from .._core.queues.work_queue import PriorityWorkQueue, WorkQueue
from .._lazy import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._core.submit.rejection import TaskView


class Queue:
    """What a pool asks of any queue."""

    _capacity: int | None = None
    _resizable = False
    _keeps_order = False

    def _make_work_queue(self) -> WorkQueue | None:
        return None

    def _is_unbounded(self) -> bool:
        return self._capacity is None

    def _claim(self) -> None:
        token = object()
        if vars(self).setdefault("_taskmill_owner", token) is not token:
            raise ValueError("this queue already belongs to a pool; make a new queue for each pool")


class _SizedQueue(Queue):
    _resizable = True

    def __init__(self, capacity: int | None = None) -> None:
        if capacity is not None and capacity == 0:
            raise ValueError(
                "capacity must be at least 1; use None for no limit, or SynchronousQueue() for "
                "a queue that holds nothing"
            )
        self._capacity = None if capacity is None else to_integer(capacity, "capacity", 1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self._capacity is None else self._capacity})"


class FifoQueue(_SizedQueue):
    """Tasks start in the order they came. `capacity=None` means no limit."""

    _keeps_order = True


class PriorityQueue(_SizedQueue):
    """The lowest priority number starts first; equals start in order. See `with_priority`."""

    def _make_work_queue(self) -> WorkQueue | None:
        return PriorityWorkQueue()


class SynchronousQueue(Queue):
    """Holds nothing: a task goes straight to a worker or is refused."""

    _capacity = 0
    _keeps_order = True

    def __repr__(self) -> str:
        return "SynchronousQueue()"


class TaskQueue(Queue, abc.ABC):
    """Subclass this for an order of your own.

    The pool calls these methods under its lock, so they need none; keep them short, and do not
    use the pool from them.
    """

    @abc.abstractmethod
    def offer(self, task: TaskView) -> bool:
        """Store the task and return True, or return False if the queue is full."""

    @abc.abstractmethod
    def poll(self) -> TaskView | None:
        """Remove and return the task to run next; None only if the queue is empty."""

    @abc.abstractmethod
    def remove(self, task: TaskView) -> object:
        """Forget a stored task, which has been cancelled or is run out of turn."""

    @abc.abstractmethod
    def __len__(self) -> int:
        """How many tasks are stored."""

    def _make_work_queue(self) -> WorkQueue | None:
        for _ in range(len(self)):  # After a fork, these are the parent's.
            self.poll()
        return load("._core.submit.user_queue").UserWorkQueue(self)  # type: ignore[no-any-return]

    def _is_unbounded(self) -> bool:
        return False  # Only the queue itself knows.
