"""What the stages of a pipeline have in common. A stage knows nothing of threads.

A stage receives items, offers *jobs*, and puts what comes of them into the next stage. A job is
started and finished under the run's lock, and worked on outside it. No item is let go of under the
lock, since its finalizer is user code.
"""

from __future__ import annotations

import sys
from contextvars import Context

from ..base.errors import report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NOTHING: Any = object()  # In place of an item, since None is one.

UNKNOWN_PACE = 1e-5

# The roles of threads: the pipeline's own workers, whoever iterates, and whoever reads ahead.
CARRIER, CONSUMER, READER = range(3)

# What the last two are told when they ask for a result, or for leave to read.
PROCEED, WAIT, OVER = range(3)


class Count:
    """The items in flight in one stretch of stages, which ends at a batch or a flat_map."""

    __slots__ = ("limit", "size")

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.size = 0


class Failed:
    """An error that travels as an item, under `return_exceptions`."""

    __slots__ = ("error",)

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Job:
    """One piece of a stage's work. The thread that has started it owns it, and uses it again."""

    __slots__ = (
        "began",
        "context",
        "counts",
        "error",
        "expansion",
        "number",
        "position",
        "raised",
        "role",
        "stage",
        "submits",
        "value",
    )

    def __init__(self, role: int) -> None:
        self.role = role
        self.stage: Any = None  # From its start to its finish.
        self.position = 0  # Of its item, among all that the stage has received.
        self.number = 0  # The same, without the errors that only pass through.
        self.value: Any = None  # The item, and after the work what has come of it.
        self.error: BaseException | None = None  # One that ends the run.
        self.expansion: Any = None  # For a flat_map.
        self.context: Any = None  # For a map or a filter.
        self.began = 0.0
        self.counts = False  # It is one of the stage's `items`.
        self.raised = False  # It is one of the stage's `errors`.
        self.submits = False  # Its call is for an executor to make.


class Stage:
    """By itself, the last stage, where results wait for the consumer."""

    __slots__ = (
        "busy",
        "context",
        "count",
        "cut",
        "errors",
        "index",
        "items",
        "newer",
        "next",
        "older",
        "pace",
        "received",
        "role",
        "running",
        "taken",
    )

    def __init__(self) -> None:
        self.index = 0
        self.next: Any = None
        self.count: Any = None  # The one that its input is in.
        self.context: Any = None
        self.role = CARRIER  # Who takes its jobs.
        # The items that wait: a queue of two stacks, which compiles to less than a deque does.
        self.newer: list[Any] = []
        self.older: list[Any] = []
        self.received = 0
        self.taken = 0
        self.cut = sys.maxsize  # After an error, the items from this position on go no further.
        self.running = 0
        # Each job subtracts its start and adds its end; `busy_until` allows for those that run.
        self.busy = 0.0
        self.pace = UNKNOWN_PACE  # A moving average of the seconds that a carrier's job takes.
        self.items = 0
        self.errors = 0

    def link(self, index: int, count: Count, following: Stage | None) -> None:
        self.index, self.count, self.next = index, count, following

    def assign(self, context: Context, consumers_pool: object) -> None:
        """As the run starts. `consumers_pool` is the pool whose worker iterates, or None."""
        self.context = context

    def starts_count(self) -> bool:
        return False

    def count_threads(self) -> int:
        """How many carriers its jobs can keep waiting at once."""
        return 0

    def put_locked(self, value: object) -> None:
        self.newer.append(value)
        self.received = self.received + 1

    def take_locked(self) -> Any:
        if not self.older:
            self.turn_over_locked()
        self.taken = self.taken + 1
        return self.older.pop()

    def peek_locked(self) -> Any:
        return self.older[-1] if self.older else self.newer[0]

    def turn_over_locked(self) -> None:
        self.newer.reverse()
        self.older, self.newer = self.newer, self.older

    def find_locked(self, role: int) -> Stage | None:
        """The last stage from here on that has a job for this kind of thread."""
        if self.next is None:
            return None
        found: Stage | None = self.next.find_locked(role)  # A loop's variable would cost atomics.
        return self if found is None and self.can_start_locked(role) else found

    def can_start_locked(self, role: int) -> bool:
        return False

    def start_locked(self, job: Job, moment: float) -> None:
        """An override calls this, and then fills in the job."""
        job.stage = self
        job.began = moment
        job.counts = job.raised = job.submits = False
        self.running = self.running + 1
        self.busy = self.busy - moment

    def work(self, job: Job) -> None:
        """Outside the lock. What the user's code raises is recorded in the job."""

    def account_locked(self, job: Job, moment: float) -> None:
        """The work is over. This comes first, and even if the run has stopped."""
        self.running = self.running - 1
        self.busy = self.busy + moment
        self.items = self.items + job.counts
        self.errors = self.errors + job.raised

    def finish_locked(self, job: Job) -> None:
        """Pass on what has come of a job."""

    def cut_locked(self, position: int) -> None:
        self.cut = position

    def advance_locked(self) -> bool:
        """Do what needs no job. Returns whether anything has moved."""
        return False

    def try_end_locked(self) -> bool:
        """No more input will come. Returns whether the stage has passed on all that it will."""
        return self.taken == self.received

    def collect_locked(self, unfinished: list[Any], garbage: list[Any]) -> None:
        """The run has stopped. Give up the iterators that are to be closed, and every item."""
        garbage.append((self.older, self.newer))
        self.older, self.newer = [], []

    def busy_until(self, moment: float) -> float:
        return self.busy + self.running * moment


def is_iterable(value: object) -> bool:
    """Without calling `iter`, which may already do the work of a run."""
    kind = type(value)
    return getattr(kind, "__iter__", getattr(kind, "__getitem__", None)) is not None


def close_iterator(iterator: Any, context: Context | None) -> None:
    """Close one that is left unfinished, as `yield from` would. Its error must hide no other."""
    try:
        close = getattr(iterator, "close", None)
        if close is not None:
            close() if context is None else context.run(close)
    except Exception as error:
        report(error, None, "closing a pipeline's source or flat_map result failed")
