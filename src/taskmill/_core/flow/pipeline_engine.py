"""Moves a pipeline's items through its stages. One lock guards them all.

Every thread does the same: in one section it finishes its last job, starts its next and sees to it
that every other job that could start has a thread; then it works outside the lock. A *carrier* is a
task on the pipeline's own pool that does so until it finds no job. It takes the job that is
furthest downstream, which is usually the next step of the item that it has just had.

The stages end in order. `first` is the earliest that has not, and no job starts before it. When
a stage fails, it becomes `first` and is cut after the item that failed. So all that came before
that item drains, and an error further downstream, which is about an earlier item, takes its place.

A section that is cut short, by Ctrl-C for one, ends the run. After `stopped` nothing relies on the
stages being consistent, so they need no repair.
"""

from __future__ import annotations

from concurrent.futures import CancelledError
from functools import partial
from time import sleep

from ..base.background import call_soon
from ..base.constants import EVERY_TASK, STOP
from ..base.errors import PoolShutdownError, name_of
from ..base.guards import GuardedCallback
from ..base.primitives import COUNTS_BY_THREAD, Parker, now, share_reference
from ..base.settings import Settings
from ..pool.pool import Pool
from ..pool.shutdown import shut_down
from ..task.owner import TaskOwner
from .pipeline_batch import BatchStage
from .pipeline_executor import StepCall, withdraw
from .pipeline_map import CallStage
from .pipeline_nesting import Needs, PipelineWorker
from .pipeline_source import Source
from .pipeline_stage import (
    CARRIER,
    CONSUMER,
    NOTHING,
    READER,
    UNKNOWN_PACE,
    Count,
    Job,
    Stage,
    close_iterator,
)
from .pipeline_waiter import Waiter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LONGEST_PAUSE = 0.01
_SECTION = 4e-7  # About how long one lasts.
_QUICK, _SLOW = 2e-6, 1e-4  # Seconds for a job.
_STANDBY_PAUSE, _FEWEST_QUICK_JOBS = 5e-4, 50


class Engine:
    __slots__ = (
        "__weakref__",
        "aborted_by",
        "batches",
        "brisk",
        "calls",
        "consumer",
        "errors",
        "failure",
        "first",
        "guard",
        "has_standby",
        "lock",
        "needs",
        "origin",
        "output",
        "pool",
        "pools",
        "quick_jobs",
        "reader",
        "source",
        "stages",
        "stopped",
        "stopped_at",
        "summoned",
        "workers",
    )

    def __init__(self, source: Source, steps: list[Stage], buffersize: int) -> None:
        self.guard = TaskOwner(Settings(), False)
        self.lock = self.guard.lock
        self.source, self.output = source, Stage()
        self.stages: list[Stage] = [source, *steps, self.output]
        self.batches = [stage for stage in steps if isinstance(stage, BatchStage)]
        self.first: Stage = source
        self.workers: Any = None  # The executor of the carriers, once the run has started,
        self.pool: Pool | None = None  # and its pool.
        self.pools: list[Pool] = []  # That and the reader's.
        self.summoned = False  # A carrier is on its way. It summons the next if it leaves a job.
        self.brisk = False  # The latest carrier to come by has started a quick job.
        self.quick_jobs = 0
        self.has_standby = False
        self.consumer, self.reader = Waiter(), Waiter()
        self.calls: dict[Any, StepCall] = {}  # On the user's executors, by their futures.
        self.needs = Needs(self.guard, self.calls)
        self.errors: list[BaseException] = []  # All of them, so that none is freed under the lock.
        self.failure: BaseException | None = None  # The one that the consumer is to get,
        self.origin: tuple[int, int] | None = None  # with its stage's index and its item's number.
        self.stopped = False
        self.aborted_by: BaseException | None = None  # What stopped it, if its user did not.
        self.stopped_at = 0.0
        self.link(buffersize)

    def link(self, buffersize: int) -> None:
        count = Count(buffersize)
        for index, stage in enumerate(self.stages):
            stage.link(index, count, None if stage is self.output else self.stages[index + 1])
            if stage.starts_count():
                count = Count(buffersize)

    def adopt(self, workers: Any) -> Pool:
        """Take on an executor, to be stopped with the run. The first is for the carriers."""
        pool: Pool = workers._taskmill_dispatcher.pool
        pool.make_worker = partial(PipelineWorker, self.needs)
        self.pools.append(pool)
        if self.workers is None:
            self.workers, self.pool = workers, pool
            for stage in self.batches:
                stage.clock = pool.timers.clock
        return pool

    def is_inherited(self) -> bool:
        """Whether this is a forked child's copy, whose lock may be held for good."""
        return self.pool is not None and self.pool.forked

    # The parts of a section.

    def finish_locked(self, job: Job, moment: float) -> None:
        job.stage.account_locked(job, moment)
        if not self.stopped:
            if job.error is not None:
                self.note_error_locked(job)
            job.stage.finish_locked(job)
            job.value = job.expansion = None
            self.settle_locked()
        job.stage = None

    def note_error_locked(self, job: Job) -> None:
        assert job.error is not None
        self.errors.append(job.error)
        if job.stage.index >= self.first.index and job.position < job.stage.cut:
            self.first = job.stage
            self.first.cut_locked(job.position + 1)
            self.failure, self.origin = job.error, (job.stage.index, job.number)
        job.error = None

    def settle_locked(self) -> None:
        """Move what needs no job: items into batches, and the end from stage to stage."""
        while True:
            if self.batches and self.advance_batches_locked():
                continue
            if self.first is self.output or not self.first.try_end_locked():
                return
            self.first = self.first.next

    def advance_batches_locked(self) -> bool:
        moved = False
        for stage in self.batches:
            moved |= stage.advance_locked()
        return moved

    def find_locked(self, role: int) -> Stage | None:
        return None if self.stopped else self.first.find_locked(role)

    def signal_and_release(self) -> None:
        """End a section: every job that could start gets a thread."""
        if self.consumer.enlisted and self.has_news_locked():
            self.consumer.wake_locked(self.guard)
        if self.reader.enlisted and self.find_locked(READER) is not None:
            self.reader.wake_locked(self.guard)
        is_covered = self.summoned or (self.brisk and self.has_standby)
        if is_covered or self.find_locked(CARRIER) is None:
            self.lock.release()
            return
        self.summoned = True
        self.lock.release()
        try:
            self.workers.execute(self.carry)
        except PoolShutdownError:
            if not self.stopped:
                raise shutdown_error(self.pools[0]) from None

    def has_news_locked(self) -> bool:
        if self.output.taken < self.output.received or self.first is self.output:
            return True
        return self.find_locked(CONSUMER) is not None

    # Sections.

    def take_job(self, job: Job) -> None:
        """For a carrier or the reader: finish `job`, and start the next in it if there is one."""
        share_reference(job.value)  # Or it is freed only when this thread next runs.
        ended = moment = now()
        if not self.lock.try_acquire():
            self.acquire_contended()
            moment = now()
        slow = None
        if job.stage is not None:
            job.stage.pace = job.stage.pace + (ended - job.began - job.stage.pace) / 16
            if job.stage.pace > _SLOW:
                slow = job.stage
            self.finish_locked(job, ended)
        self.start_locked(job, moment, slow)
        self.signal_and_release()

    def acquire_contended(self) -> None:
        """The lock has workers stay away for microseconds, but here they have the most to do."""
        until = now() + _SECTION
        while COUNTS_BY_THREAD and now() < until:
            if self.lock.try_acquire():
                return
        self.lock.acquire_contended()

    def should_stay_locked(self, slow: Stage, other: Stage, role: int) -> bool:
        """Whether to stay at `slow` and leave the item to another thread.

        The slowest stage sets the rate, so its worker must not idle while a thread is woken.
        """
        workers = slow.count_threads()
        if slow.running + 1 != workers or slow.index < self.first.index:
            return False
        is_slower = slow.pace * max(other.count_threads(), 1) > other.pace * workers
        return is_slower and slow.can_start_locked(role)

    def start_locked(self, job: Job, moment: float, slow: Stage | None) -> None:
        stage = self.find_locked(job.role)
        if (
            slow is not None
            and stage is not None
            and self.should_stay_locked(slow, stage, job.role)
        ):
            stage = slow
        if stage is not None:
            stage.start_locked(job, moment)
        if job.role == CARRIER:
            self.brisk = stage is not None and stage.pace < _QUICK
            self.quick_jobs = self.quick_jobs + self.brisk
        elif stage is None and not self.stopped:
            self.reader.enlist_locked()

    def arrive(self, job: Job) -> None:
        """A summoned carrier takes its first job, perhaps after standing by.

        Jobs that take less time than the lock go fastest on one thread. So while a carrier is on
        such jobs, the next only looks in now and then, in case one of them has turned out slow.
        """
        self.lock.acquire()
        self.summoned = False
        if self.brisk and not self.has_standby:
            self.has_standby = True
            parker, seen = Parker(), self.quick_jobs - _FEWEST_QUICK_JOBS
            while self.quick_jobs - seen >= _FEWEST_QUICK_JOBS and not self.stopped:
                seen = self.quick_jobs
                self.lock.release()
                parker.park(_STANDBY_PAUSE, None, None)
                self.lock.acquire()
            self.has_standby = False
            for stage in self.stages:
                stage.pace = max(stage.pace, UNKNOWN_PACE)
        self.start_locked(job, now(), None)
        self.signal_and_release()

    def change(self, step: Any, args: tuple[Any, ...], may_block: bool = True) -> None:
        """For a thread that takes no job. On re-entry the step is put off.

        Another pool's worker may not block here: a signal handler may have interrupted the lock's
        holder, and be waiting for that pool. It leaves the step to a spare thread instead.
        """
        if self.is_inherited():
            return
        if self.lock.is_reentered():
            self.lock.defer(partial(self.change, step, args))
            return
        try:
            if may_block:
                self.lock.acquire()
            elif not self.try_acquire_soon():
                call_soon(partial(self.change, step, args))
                return
            step(*args)
            self.signal_and_release()
        except BaseException as error:
            self.recover(error)
            if not isinstance(error, Exception):
                raise

    def try_acquire_soon(self) -> bool:
        pause = 0.0
        while not self.lock.try_acquire():
            if pause > _LONGEST_PAUSE:
                return False
            sleep(pause)
            pause = 2 * pause + 1e-6
        return True

    def carry(self) -> None:
        """The task of a carrier."""
        job = Job(CARRIER)
        try:
            self.arrive(job)
            while job.stage is not None:
                if job.submits:
                    self.submit(job)
                    job = Job(CARRIER)
                else:
                    job.stage.work(job)
                if self.is_inherited():  # The call has forked, and this is the child.
                    return
                self.take_job(job)
        except BaseException as error:
            self.recover(error)
        if self.stopped:
            self.tidy()

    # Calls on the user's executors.

    def submit(self, job: Job) -> None:
        """Hand the job's call to its executor. The future's callback then owns the job."""
        stage: CallStage = job.stage
        assert stage.executor is not None
        call = StepCall(stage.fn)
        call.context = stage.context
        try:
            future = stage.context.copy().run(stage.executor.submit, call, job.value)
        except Exception as error:  # As in `map`, never a result: every later item would have it.
            job.value, job.error, job.raised = NOTHING, error, True
            self.change(self.finish_call_locked, (job, None, None))
            self.change(self.note_submitted_locked, (stage, {}))
            return
        self.change(self.note_submitted_locked, (stage, {future: call}))
        future.add_done_callback(Completion(self.complete, job, call))
        if self.stopped:  # `halt` may have come too soon to see this one.
            withdraw({future: call})

    def note_submitted_locked(self, stage: CallStage, calls: dict[Any, StepCall]) -> None:
        stage.submitting = False
        self.calls.update(calls)
        for future in calls:
            self.needs.note_call_locked(future)

    def complete(self, job: Job, call: StepCall, future: Any) -> None:
        stage: CallStage = job.stage
        error = _cancelled_error(stage.fn) if future.cancelled() else future.exception()
        if error is None:
            try:
                stage.accept(job, future.result())
            except BaseException as raised:
                error = raised
        if error is not None:
            stage.reject(job, error)
        share_reference(job.value)
        self.change(self.finish_call_locked, (job, future, call.seconds), False)
        if self.stopped:
            call_soon(self.tidy)

    def finish_call_locked(self, job: Job, future: Any, seconds: float | None) -> None:
        self.calls.pop(future, None)
        # Time in the executor's queue would make a fast step on a shared pool look slow.
        self.finish_locked(job, now() if seconds is None else job.began + seconds)
        self.needs.note_call_locked(future)

    def pending_calls(self) -> dict[Any, StepCall]:
        return self.guard.inspect(self.calls.copy, ())

    # Stopping.

    def recover(self, error: BaseException) -> None:
        """After an exception that may have cut a section short."""
        if not self.stopped:
            self.aborted_by = error
            self.stopped = True
        if not self.is_inherited():
            self.guard.recover()
        self.halt()

    def abort(self, error: BaseException) -> None:
        """Stop, and have the consumer raise `error` rather than take that for the end."""
        if not self.stopped:
            self.aborted_by = error
            self.halt()

    def halt(self) -> None:
        """Start nothing more, and interrupt what runs. It never waits, and may be repeated."""
        self.stopped = True
        if self.is_inherited():
            return
        if self.lock.is_reentered():
            self.lock.defer(self.halt)
            return
        self.guard.with_lock(self.halt_locked, ())
        withdraw(self.pending_calls())
        for pool in self.pools:
            if not (pool.state.stopping and pool.state.closing):  # Ctrl-C can leave just one.
                shut_down(pool, STOP, EVERY_TASK)
        self.tidy()

    def halt_locked(self) -> None:
        self.stopped_at = self.stopped_at or now()
        self.needs.stop_locked()
        self.consumer.wake_locked(self.guard)
        self.reader.wake_locked(self.guard)

    def tidy(self) -> None:
        """Close the iterators that no job is using, and let go of the items."""
        if not self.is_inherited():
            close_collected(self.guard, self.collect_locked)

    def collect_locked(self, unfinished: list[Any], garbage: list[Any]) -> None:
        garbage.append((self.errors, self.failure))
        self.errors, self.failure = [], None
        for stage in self.stages:
            stage.collect_locked(unfinished, garbage)


class Completion(GuardedCallback):
    def on_cut_short(self, error: BaseException) -> None:
        method: Any = self.func
        method.__self__.abort(error)


def shutdown_error(pool: Pool) -> PoolShutdownError:
    return PoolShutdownError(
        f"the pipeline was stopped because its threads, the pool {pool.settings.name!r}, were shut "
        "down. Iterate it again for a new run."
    )


def _cancelled_error(fn: object) -> CancelledError:
    return CancelledError(f"a call of {name_of(fn)} was cancelled or interrupted on its pool")


def close_collected(guard: TaskOwner, collect_locked: Any) -> None:
    """Close the iterators that a section gives up, each of which comes with its context."""
    unfinished: list[Any] = []
    try:
        guard.with_lock(collect_locked, (unfinished, []))
        _close_all(unfinished)
    except BaseException:  # Nobody else has them now.
        _close_all(unfinished)
        raise


def _close_all(unfinished: list[Any]) -> None:
    while unfinished:
        close_iterator(*unfinished[-1])
        unfinished.pop()
