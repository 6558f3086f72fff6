"""The `batch` stage. It runs no user code, so its only job is to wait until a batch is due."""

from __future__ import annotations

from functools import partial

from ..base.clock import REAL_CLOCK, Clock
from ..base.constants import FOREVER
from ..base.primitives import current_worker
from ..pool.blocking import block, wait_for
from ..pool.pool import Pool
from ..task.owner import new_latch, open_latch
from ..task.task import Timer
from ..task.waits import Wait
from .pipeline_stage import CARRIER, Failed, Job, Stage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Alarm(Timer):
    """For a test's clock, by which no thread can sleep: whoever moves it fires the timers."""

    __slots__ = ("latch", "pool")

    def __init__(self, pool: Pool) -> None:
        Timer.__init__(self)
        self.pool, self.latch = pool, new_latch()

    def wait_until(self, due: float) -> None:
        self.pool.with_lock(self.set_locked, (due,))
        wait_for(self.latch, FOREVER, True)

    def set_locked(self, due: float) -> None:
        watchdog = self.pool.need_watchdog_locked()
        watchdog.add_locked(watchdog.timers, self, due)

    def fire_locked(self) -> None:
        self.pool.lock.defer(partial(open_latch, self.latch))


class BatchStage(Stage):
    """A batch counts downstream from its first item on. Without room there, items wait here."""

    __slots__ = ("batch", "clock", "due", "size", "within")

    def __init__(self, size: int, within: float) -> None:
        Stage.__init__(self)
        self.size, self.within = size, within
        self.batch: list[Any] | None = None
        self.clock: Clock = REAL_CLOCK  # That of the carriers' pool, once the run has started.
        self.due = FOREVER

    def starts_count(self) -> bool:
        return True

    def count_threads(self) -> int:
        return int(self.within != FOREVER)

    def advance_locked(self) -> bool:
        taken = self.taken
        while self.taken < self.received:
            if self.batch is None and self.next.count.size >= self.next.count.limit:
                break
            if self.batch is not None and type(self.peek_locked()) is Failed:
                self.flush_locked()
            else:
                self.add_locked(self.take_locked())
        return self.taken != taken

    def add_locked(self, value: object) -> None:
        self.count.size = self.count.size - 1
        if self.batch is None:
            self.next.count.size = self.next.count.size + 1
            if type(value) is Failed:
                self.next.put_locked(value)
                return
            self.batch = []
            if self.within != FOREVER:
                self.due = self.clock.now() + self.within
        self.batch.append(value)
        self.items = self.items + 1
        if len(self.batch) == self.size:
            self.flush_locked()

    def flush_locked(self) -> None:
        self.next.put_locked(self.batch)
        self.batch, self.due = None, FOREVER

    def can_start_locked(self, role: int) -> bool:
        return role == CARRIER and self.due != FOREVER and not self.running

    def start_locked(self, job: Job, moment: float) -> None:
        Stage.start_locked(self, job, moment)
        job.value = self.due

    def work(self, job: Job) -> None:
        """Any later batch is due later, so nobody need cut this wait short."""
        if self.clock is REAL_CLOCK:
            block(Wait(), job.value)
        else:
            Alarm(current_worker().pool).wait_until(job.value)

    def finish_locked(self, job: Job) -> None:
        if self.due <= job.value:
            self.flush_locked()

    def try_end_locked(self) -> bool:
        if self.taken < self.received:
            return False
        if self.batch is not None:
            self.flush_locked()
        return True

    def collect_locked(self, unfinished: list[Any], garbage: list[Any]) -> None:
        Stage.collect_locked(self, unfinished, garbage)
        garbage.append(self.batch)
        self.batch = None
