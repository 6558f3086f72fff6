"""A whole `map` as one queue entry, whose items workers claim one at a time from an atomic index.

A worker takes its first item under the lock and goes on, in one *run*, without it. It claims the
next item before it publishes the last result. So each claim made without the lock stands for one
item that succeeded, and the counters can be worked out from the index alone; and a run's final
item ends like any task, after its worker has been counted idle.
"""

from __future__ import annotations

import sys
from concurrent.futures import TimeoutError
from types import FunctionType

from ..base.constants import (
    BATCH,
    CANCELLED,
    FOREVER,
    PENDING,
    PROTECTED,
    READY,
    RUNNING,
    SUCCEEDED,
    UNARY,
)
from ..base.errors import name_of
from ..base.interpreted import checkpoint
from ..base.primitives import (
    COUNTS_BY_THREAD,
    RUNS_BYTECODE,
    Parker,
    Word,
    call,
    check_signals,
    copy_of,
    current_worker,
    now,
    put_slot,
    share_reference,
    take_slot,
)
from ..future.future import error_to_raise
from ..pool.blocking import block
from ..pool.pool import Pool
from ..task.owner import TaskOwner
from ..task.task import Listener, Task, mark_read
from ..task.waits import Wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterable
    from contextvars import Context
    from typing import Any

    from ..pool.worker import Worker
    from ..task.task import Call

_SHUT = 1 << 60  # An index this large means that the remaining items will not run.
_SAMPLE_STRIDE = 127


class Batch(Task):
    __slots__ = (
        "abandoned",
        "context",
        "counted",
        "cursor",
        "cutoff",
        "function",
        "items",
        "parker",
        "pool",
        "queued_at",
        "results",
        "runs",
        "size",
        "spread",
        "wanted",
    )

    def __init__(
        self, pool: Pool, fn: Any, items: list[Any], spread: bool, context: Context | None
    ) -> None:
        self._prepare(pool, fn, (), None, BATCH | PROTECTED)
        self.pool, self.function = pool, fn
        self.items, self.spread = items, spread  # If spread, each item is a tuple of arguments.
        self.context = context  # The submitter's, if it is to be carried and has anything in it.
        self.runs: dict[BatchRun, None] = {}  # Those that are under way.
        self.size = len(items)
        # A slot holds NotImplemented, then a result or the BatchRun that ended with this item.
        self.results: list[Any] = [NotImplemented] * self.size
        self.cursor = Word()
        self.counted = 0  # The claims that the pool's counters know of.
        self.cutoff = self.size  # Once the cursor is shut: the first item that was not claimed.
        self.wanted = -1  # The reader sets this and then looks; a worker publishes and then looks.
        self.parker = Parker()
        self.abandoned = False  # The reader has left, and wants no errors.
        self.queued_at = now()

    def _weight(self) -> int:
        return self.size - self.counted - self._count_unreported()

    def _count_unreported(self) -> int:
        cursor = self.cursor.value
        return (self.cutoff if cursor >= _SHUT else min(cursor, self.size)) - self.counted

    def _start_locked(self, nested: bool) -> Task | None:
        if self._phase != PENDING:
            return None
        run = BatchRun(self, nested)
        run._order = self.cursor.add(1)
        claimed = run._order < self.size
        self.counted += claimed
        self.pool.ready.size -= claimed
        self.update_counters_locked()
        if not claimed:
            return None
        self.runs[run] = None
        return run

    def update_counters_locked(self) -> None:
        """Count the items that have been claimed without the lock."""
        if self._place != READY:
            return
        succeeded = self._count_unreported()
        self.counted += succeeded
        self.pool.ready.size -= succeeded
        self.pool.ended[SUCCEEDED] += succeeded
        if self.counted == self.size:
            self.pool.ready.remove(self, 0)

    def _withdraw_locked(self) -> None:
        while (cursor := self.cursor.value) < _SHUT:
            self.cutoff = min(cursor, self.size)
            self.cursor.compare_and_set(cursor, _SHUT)
        self.update_counters_locked()
        self.parker.unpark()
        if self._place == READY:
            self.pool.ready.remove(self, self.size - self.cutoff)
            self.pool.ended[self._phase] += self.size - self.cutoff

    def _unstarted_calls(self) -> list[Call]:
        return [
            (self.function, item if self.spread else (item,), {})
            for item in self.items[self.cutoff :]
        ]

    def is_cut_off(self, index: int) -> bool:
        return self.cursor.value >= _SHUT and index >= self.cutoff

    def read(self, deadline: float, on_error: Any) -> Generator[Any]:
        """Yields `on_error(error)` for an item that failed. If that is None, it raises and ends."""
        index = 0
        is_finalizing = sys.is_finalizing  # By then the globals may be gone.
        try:
            while index < self.size:
                yield self.take(index, deadline, on_error)
                index += 1
                if not RUNS_BYTECODE and not index & 7:
                    check_signals() if index & 1023 else checkpoint()
        finally:
            if index < self.size and not is_finalizing():
                self.abandon(index)

    def take(self, index: int, deadline: float, on_error: Any) -> Any:
        value = take_slot(self.results, index)
        if value is NotImplemented:
            value = self.wait_for_item(index, deadline)
        if type(value) is not BatchRun and value is not self:
            return value
        task: Any = value
        if task._phase == SUCCEEDED:
            return task._outcome
        if on_error is not None:
            return on_error(error_to_raise(task))
        try:
            raise error_to_raise(task)
        finally:
            task = value = None

    def wait_for_item(self, index: int, deadline: float) -> Any:
        """Returns what the slot held, or this batch if the item will not run."""
        self.wanted = index
        value = take_slot(self.results, index)
        if value is NotImplemented:
            if not block(ItemWait(self, index), deadline):
                raise TimeoutError
            value = self if self.is_cut_off(index) else take_slot(self.results, index)
        return value

    def abandon(self, first_unread: int) -> None:
        self.abandoned = True
        self.pool.try_move(self, PENDING, CANCELLED, None)
        mark_read(self)
        for index in range(first_unread, self.cutoff):
            value = take_slot(self.results, index)
            if type(value) is BatchRun:
                mark_read(value)


class BatchRun(Task):
    """One worker's run of items. `_order` is the item that it is on."""

    __slots__ = ("batch", "single")

    def __init__(self, batch: Batch, single: bool) -> None:
        self.batch: Any = batch
        self._prepare(self.batch.pool, _run_items, (), None, BATCH)
        self._phase = RUNNING
        self._listener = _DELIVERY
        self.single = single  # It runs inside another task, which wants this item only.

    def _function(self) -> Any:
        return None if self.batch is None else self.batch.function

    def _finish_locked(self) -> None:
        del self.batch.runs[self]
        self.batch.update_counters_locked()


def _run_items() -> Any:
    worker: Worker = current_worker()
    run: BatchRun = worker.task  # As an argument, it would stay in a traceback's frames.
    batch = run.batch
    fn, items, results = batch.function, batch.items, batch.results
    cursor, pool, size = batch.cursor, batch.pool, batch.size
    flags = 0 if batch.spread else UNARY
    offers_gil = not RUNS_BYTECODE and type(fn) is not FunctionType  # See TaskRunner.run_tasks.
    scratch, context = worker.scratch_context, batch.context
    if context is not None:
        context = worker.context_from(context, True)
    elif scratch is not None and len(scratch):
        context, scratch = worker.initial_context, None
    is_simple = flags == UNARY and context is None
    index = next_sample = run._order
    own = None
    try:
        while True:
            if is_simple and index < next_sample:
                result = fn(take_slot(items, index))
            else:
                watch = pool.samples.try_start(batch.queued_at) if index >= next_sample else None
                own = None if context is None else copy_of(context)
                result = call(own, fn, take_slot(items, index), flags)
                if watch is not None:
                    watch.stop()
                if index >= next_sample:
                    next_sample = index + (1 if pool.samples.eager else _SAMPLE_STRIDE)
            if result is NotImplemented or run.single or pool.surplus:
                return result
            if scratch is not None and len(scratch):  # The next item must not see that.
                return result
            following = cursor.add(1)
            if following >= size:
                return result
            if COUNTS_BY_THREAD:  # The reader drops it.
                share_reference(result)
            put_slot(results, index, result)
            result = None
            if batch.wanted == index:
                batch.parker.unpark()
            run._order = index = following
            if offers_gil:
                checkpoint()
    except BaseException:
        worker.note_failed_context(own)
        raise
    finally:
        run = batch = results = worker = None  # type: ignore[assignment]  # See TaskRunner.run_task.


class Delivery(Listener):
    """Puts a run that has ended in the slot of its final item."""

    __slots__ = ()

    def notify(self, task: Task) -> None:
        run: Any = task
        batch = run.batch
        share_reference(run)
        put_slot(batch.results, run._order, run)
        if batch.abandoned:
            mark_read(run)
        elif batch.wanted == run._order:
            batch.parker.unpark()
        run.batch = None


_DELIVERY = Delivery()


class ItemWait(Wait):
    __slots__ = ("batch", "index")

    def __init__(self, batch: Batch, index: int) -> None:
        self.batch, self.index = batch, index
        self.begin(self.batch.pool, self.batch.parker)

    def is_over(self) -> bool:
        batch = self.batch
        return batch.results[self.index] is not NotImplemented or batch.is_cut_off(self.index)

    def depends_on(self, pool: TaskOwner, deadline: float) -> bool:
        return deadline == FOREVER and self.owner is pool

    def awaited(self) -> Iterable[Task]:
        if self.batch.cursor.value <= self.index:
            return (self.batch,)
        return [run for run in self.batch.runs.copy() if run._order == self.index]

    def explain(self) -> tuple[str, Task | None]:
        return f"item {self.index} of a map of {name_of(self.batch.function)}", None
