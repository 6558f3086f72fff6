"""The `flat_map` stage. It has two kinds of job: to call the function, and to read one item.

An iterator takes up one of `workers` from the call until it ends, but a thread only while it is
read. What it gives counts downstream at once, also while it waits for its turn. Such *early* items
get at most half of that count, so the iterator whose turn it is can always go on.
"""

from __future__ import annotations

from collections import deque

from ..base.errors import name_of
from ..base.interpreted import checkpoint
from ..base.primitives import RUNS_BYTECODE, copy_of
from .pipeline_map import CallStage
from .pipeline_stage import CARRIER, NOTHING, Job, Stage, close_iterator, is_iterable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Expansion:
    """What comes of one item. While it is in use, the job's thread owns its iterator."""

    __slots__ = (
        "called",
        "context",
        "early",
        "in_use",
        "iterator",
        "number",
        "position",
        "reserved",
    )

    def __init__(self, position: int, number: int) -> None:
        self.position, self.number = position, number
        self.in_use = True
        self.called = False
        self.iterator: Any = None  # From the call to its end.
        self.context: Any = None  # The call's, so that a generator's body goes on in it.
        self.early: list[Any] = []
        self.reserved = 0  # Its early items, with one that is being read.

    def has_ended(self) -> bool:
        return not self.in_use and self.iterator is None


class FlatMapStage(CallStage):
    """`unpassed` has an Expansion for each item, until all that comes of it has been passed on."""

    __slots__ = ("head", "open", "readable", "reserved")

    def __init__(
        self, fn: Any, workers: int, ordered: bool, pool: Any, return_exceptions: bool
    ) -> None:
        CallStage.__init__(self, fn, workers, ordered, pool, return_exceptions)
        self.head: Expansion | None = None  # If the stage is ordered, the one whose turn it is.
        self.readable: deque[Expansion] = deque()  # The others that wait to be read.
        self.open = 0  # Those that have not ended.
        self.reserved = 0

    def starts_count(self) -> bool:
        return True

    def count_threads(self) -> int:
        return self.workers  # Also with an executor, whose retry of a read would lose items.

    def can_start_locked(self, role: int) -> bool:
        if self.open < self.workers and self.can_call_locked(role):
            return True
        return self.can_read_locked(role)

    def can_read_locked(self, role: int) -> bool:
        if role != CARRIER or self.next.count.size >= self.next.count.limit:
            return False
        if self.head is not None and not self.head.in_use:
            return True
        if self.ordered and self.reserved >= self.next.count.limit // 2:
            return False
        return len(self.readable) > 0

    def start_locked(self, job: Job, moment: float) -> None:
        Stage.start_locked(self, job, moment)
        if self.can_read_locked(job.role):
            expansion = self.reserve_locked()
            job.position, job.number = expansion.position, expansion.number
        else:
            self.start_call_locked(job)
            expansion = self.unpassed[job.position] = Expansion(job.position, job.number)
            self.open += 1
            if self.ordered and job.position == self.turn:
                self.head = expansion
        job.expansion = expansion

    def reserve_locked(self) -> Expansion:
        expansion = self.head
        if expansion is None or expansion.in_use:
            expansion = self.readable.popleft()
            expansion.reserved += self.ordered
            self.reserved += self.ordered
        expansion.in_use = True
        self.next.count.size = self.next.count.size + 1
        return expansion

    def work(self, job: Job) -> None:
        expansion: Expansion = job.expansion
        if expansion.context is None:
            expansion.context = copy_of(self.context)
        if expansion.called:
            self.read(job, expansion)
        elif job.counts:
            self.make_call(job, expansion.context)
        else:
            self.accept(job, (job.value,))  # An error that only passes through.
        if expansion.iterator is None:
            expansion.context = None

    def accept(self, job: Job, result: Any) -> None:
        CallStage.accept(self, job, result)
        expansion: Expansion = job.expansion
        try:
            expansion.iterator = iter(result)
        except TypeError:
            if is_iterable(result):  # The error is its own.
                raise
            raise _not_iterable_error(self.fn, result) from None
        job.value = None

    def reject(self, job: Job, error: BaseException) -> None:
        CallStage.reject(self, job, error)
        if job.counts and job.error is None:  # The call has failed, so its error is the one item.
            self.accept(job, (job.value,))

    def read(self, job: Job, expansion: Expansion) -> None:
        try:
            job.value = expansion.context.run(next, expansion.iterator, NOTHING)
        except BaseException as error:
            self.reject(job, error)
            close_iterator(expansion.iterator, expansion.context)
        if job.raised or job.value is NOTHING:
            expansion.iterator = None
        if not RUNS_BYTECODE:
            checkpoint()

    def account_locked(self, job: Job, moment: float) -> None:
        Stage.account_locked(self, job, moment)
        expansion: Expansion = job.expansion
        expansion.in_use = False

    def finish_locked(self, job: Job) -> None:
        expansion: Expansion = job.expansion
        if expansion.called:
            self.place_locked(expansion, job.value)
        expansion.called = True
        if expansion.position >= self.cut:
            return
        if expansion.iterator is not None:
            if expansion is not self.head:
                self.readable.append(expansion)
            return
        self.open -= 1
        if not self.ordered:
            self.pass_locked(expansion)
        while self.head is not None and self.head.has_ended():
            self.pass_locked(self.head)
            self.take_turn_locked()

    def place_locked(self, expansion: Expansion, value: object) -> None:
        """A read is over. It has had a place downstream since its start."""
        is_early = self.ordered and expansion is not self.head
        if value is NOTHING or expansion.position >= self.cut:
            self.next.count.size = self.next.count.size - 1
            expansion.reserved -= is_early
            self.reserved -= is_early
        if value is NOTHING:
            return
        if is_early or expansion.position >= self.cut:
            expansion.early.append(value)
        else:
            self.next.put_locked(value)

    def pass_locked(self, expansion: Expansion) -> None:
        del self.unpassed[expansion.position]
        self.count.size = self.count.size - 1

    def take_turn_locked(self) -> None:
        self.turn += 1
        self.head = self.unpassed.get(self.turn) if self.turn < self.cut else None
        if self.head is None:
            return
        for value in self.head.early:
            self.next.put_locked(value)
        self.head.early.clear()
        self.reserved -= self.head.reserved
        if not self.head.in_use and self.head.iterator is not None:
            self.readable.remove(self.head)

    def cut_locked(self, position: int) -> None:
        self.cut = position
        for _ in range(len(self.readable)):
            expansion: Expansion = self.readable.popleft()
            if expansion.position < position:
                self.readable.append(expansion)

    def collect_locked(self, unfinished: list[Any], garbage: list[Any]) -> None:
        Stage.collect_locked(self, unfinished, garbage)
        self.head = None
        self.readable.clear()
        for expansion in list(self.unpassed.values()):
            if not expansion.in_use:  # Or its thread comes here once the job is over.
                unfinished.append((expansion.iterator, expansion.context))
                garbage.append(self.unpassed.pop(expansion.position))


def _not_iterable_error(fn: object, result: object) -> TypeError:
    if hasattr(type(result), "__aiter__"):
        advice = "A step runs on a thread, so it cannot read an asynchronous iterable."
    else:
        advice = "Return a list, which may be empty, or use map to pass on one item for each."
    return TypeError(
        f"flat_map's function {name_of(fn)} returned {type(result).__name__}, which is not "
        f"iterable. {advice}"
    )
