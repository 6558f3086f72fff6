"""One run of a pipeline, as its consumer and its reader see it: start, read, take, stop, wait."""

from __future__ import annotations

import sys
from collections.abc import Generator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress
from contextvars import copy_context

from ..base.background import share_references_slowly
from ..base.constants import FOREVER, MOST_WORKERS
from ..base.errors import DeadlockError, Interrupted
from ..base.primitives import (
    RUNS_BYTECODE,
    check_signals,
    current_worker,
    now,
    on_main_thread,
    share_reference,
)
from ..pool.blocking import block, wait_for
from ..pool.pool import Pool
from ..pool.shutdown import join_threads, may_wait_for
from ..pool.worker import Worker
from ..task.task import Task
from ..task.waits import Wait
from .pipeline_engine import Engine, close_collected
from .pipeline_executor import is_inside, wait_for_calls
from .pipeline_source import RunIterator
from .pipeline_stage import CONSUMER, NOTHING, OVER, PROCEED, READER, WAIT, Failed, Job, Stage
from .pipeline_stand_in import stand_in_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# How long a read gets to return, before its source is taken to be blocked and is left behind.
GRACE = 0.1
_MOST_SUBMITS = 256
_CUT_SHORT = "the pipeline was stopped, as a signal hit the main thread while that worked for it"
_INHERITED = (
    "this run of a pipeline belongs to the parent process and cannot go on after a fork. Iterate "
    "the pipeline again for a new run."
)


class Run:
    __slots__ = (
        "began",
        "engine",
        "failure",
        "home",
        "impatient",
        "job",
        "jobs_done",
        "names",
        "read_job",
        "readers",
        "result",
        "stand_ins",
        "waited",
        "waiting_since",
    )

    def __init__(self, engine: Engine, names: list[str]) -> None:
        self.engine = engine
        self.names = names  # Of the steps, for the note on an error.
        self.job, self.read_job = Job(CONSUMER), Job(READER)
        self.result: Any = NOTHING  # Between `poll` and `pop`.
        self.jobs_done = 0  # By the consumer, since its last result.
        self.failure: BaseException | None = None  # Between `choose_locked` and its raising.
        self.home: Pool | None = None  # The pool whose worker iterates.
        self.readers: Any = None  # The executor of the one thread that reads ahead.
        self.stand_ins: Any = None  # That of the one that waits for a worker's event loop.
        self.impatient = False  # Ctrl-C has ended a wait for the running calls.
        self.began = 0.0
        self.waited = 0.0  # By the consumer.
        self.waiting_since = 0.0

    def start(self, open_pool: Callable[[int, str], Any], alert: Any, is_fed: bool) -> None:
        """A coroutine passes `alert`, to be told of news; with `is_fed`, it does the reading."""
        engine, context = self.engine, copy_context()
        worker: Worker | None = current_worker()
        if worker is not None and alert is None:
            self.home = worker.pool
        threads = timers = 0
        for stage in engine.stages:
            stage.assign(context, self.home)
            if stage in engine.batches:
                timers += stage.count_threads()
            else:
                threads += stage.count_threads()
        pool = engine.adopt(open_pool(min(max(threads, 1) + timers, MOST_WORKERS), ""))
        engine.consumer.attach(pool, alert)
        engine.reader.attach(pool, alert if is_fed else None)
        self.began = now()
        if engine.source.role == READER and not is_fed and not engine.stopped:
            self.readers = open_pool(1, "-source")
            engine.adopt(self.readers)
            self.readers.execute(context.copy().run, self.read_ahead)
        if worker is not None and alert is not None:
            self.stand_ins = open_pool(1, "-stand-in")
            self.stand_ins.execute(self.stand_in, stand_in_for(worker))
            self.stand_ins.shutdown(wait=False)

    def stand_in(self, worker: Worker) -> None:
        """The task of the thread that waits for the whole run, in place of an event loop."""
        try:
            for pool in self.engine.pools:
                self.engine.needs.wait_for_end(worker, pool.state.termination)
                for future in self.engine.pending_calls():
                    if isinstance(future, Task):
                        self.engine.needs.wait_for_end(worker, future)
        except Exception as error:
            self.engine.abort(error)

    # The consumer.

    def results(self, open_pool: Callable[[int, str], Any]) -> Generator[Any]:
        is_finalizing = sys.is_finalizing  # By then the globals may be gone.
        waits = True
        try:
            try:
                self.start(open_pool, None, False)
                while self.wait_for_result():
                    yield self.pop()
            except GeneratorExit:  # A finalizer must not wait.
                waits = False
                raise
            finally:
                if not is_finalizing():
                    self.leave()
        except KeyboardInterrupt as error:  # A second Ctrl-C may come before the wait that it ends.
            self.impatient = isinstance(error.__context__, KeyboardInterrupt)
            raise
        finally:
            if not is_finalizing():
                self.leave()  # Again, in case Ctrl-C has cut that short.
                if waits:
                    self.join()

    def wait_for_result(self) -> bool:
        while True:
            check_signals()
            verdict = self.poll()
            if verdict != WAIT:
                return verdict == PROCEED
            worker: Worker | None = current_worker()
            if worker is None:
                self.engine.consumer.block(FOREVER)
            else:
                self.engine.needs.block(worker, self.engine.consumer)

    def pop(self) -> Any:
        result, self.result = self.result, NOTHING
        if type(result) is not Failed:
            return result
        failed = result
        return failed.error

    def poll(self) -> int:
        """Do the consumer's jobs. After PROCEED, `pop` has a result. At the end it may raise."""
        if self.engine.lock.is_reentered() and not self.engine.is_inherited():
            raise DeadlockError(
                "a signal handler or finalizer interrupted this pipeline's own work, and cannot "
                "iterate it before that work is finished"
            )
        try:
            while True:
                if self.engine.is_inherited():
                    raise BrokenExecutor(_INHERITED)
                if self.home is not None:  # With a slow source, it may never come to wait.
                    _raise_if_interrupted(current_worker())
                self.engine.lock.acquire()
                verdict = self.choose_locked()
                self.engine.signal_and_release()
                if self.job.stage is None:
                    break
                if self.job.submits:
                    job, self.job = self.job, Job(CONSUMER)
                    self.engine.submit(job)
                else:
                    self.job.stage.work(self.job)
                    share_reference(self.job.value)
        except BaseException as error:
            self.engine.recover(error)
            raise
        if verdict == OVER:
            self.raise_failure()
        return verdict

    def choose_locked(self) -> int:
        """Start a job, take a result, or enlist to be woken."""
        if self.job.stage is not None:
            self.engine.finish_locked(self.job, now())
        if self.waiting_since:
            self.waited, self.waiting_since = self.waited + now() - self.waiting_since, 0.0
        if self.engine.stopped:
            return OVER
        ready = self.engine.output.received - self.engine.output.taken
        stage = self.engine.find_locked(CONSUMER)
        if stage is not None and (not ready or self.jobs_done < self.most_jobs(stage, ready)):
            self.jobs_done = self.jobs_done + 1
            stage.start_locked(self.job, now())
        elif ready:
            self.jobs_done = 0
            self.result = self.engine.output.take_locked()
            self.engine.output.count.size = self.engine.output.count.size - 1
            self.engine.settle_locked()
        elif self.engine.first is self.engine.output:
            self.failure = self.engine.failure
            return OVER
        else:
            self.waiting_since = now()
            self.engine.consumer.enlist_locked()
            return WAIT
        return PROCEED

    def most_jobs(self, stage: Stage, ready: int) -> int:
        """For each result that is ready. One read replaces it, and a second fills the buffer."""
        if stage is not self.engine.source:
            return _MOST_SUBMITS
        return 2 if ready == 1 else 1

    def raise_failure(self) -> None:
        error, self.failure = self.failure, None
        if error is None:
            error, self.engine.aborted_by = self.engine.aborted_by, None
            if isinstance(error, (KeyboardInterrupt, SystemExit)) and not on_main_thread():
                error = CancelledError(_CUT_SHORT)
        elif sys.version_info >= (3, 11):
            index, number = self.engine.origin  # type: ignore[misc]
            stage = f"step {index} ({self.names[index - 1]})" if index else "the source"
            error.add_note(f"raised in a pipeline by {stage}, at item {number}")
        try:
            if error is not None:
                raise error
        finally:
            error = None  # The traceback would lead back to the error.

    # Reading ahead.

    def read_ahead(self) -> None:
        """The task of the thread that reads."""
        try:
            self.engine.guard.with_lock(self.claim_source_locked, ())
            while (verdict := self.try_start_read()) != OVER:
                if verdict == WAIT:
                    block(self.engine.reader, FOREVER)
                else:
                    self.engine.source.work(self.read_job)
        except BaseException as error:
            self.engine.recover(error)
        with suppress(Interrupted):  # So that the source's clean-up can wait.
            block(Wait(), 0.0)
        self.give_up_source()

    def claim_source_locked(self) -> None:
        self.engine.source.has_reader = True

    def try_start_read(self) -> int:
        """Finish the last read. After PROCEED there is room for another item."""
        if self.engine.is_inherited():
            return OVER
        try:
            self.engine.take_job(self.read_job)
        except BaseException as error:
            self.engine.recover(error)
            raise
        if self.read_job.stage is not None:
            return PROCEED
        return OVER if self.engine.stopped or self.engine.source.exhausted else WAIT

    def feed(self, value: object, error: BaseException | None) -> None:
        """What a coroutine's read has given: an item, or NOTHING at the end or with an error."""
        self.read_job.value, self.read_job.error = value, error
        self.read_job.counts = value is not NOTHING

    def give_up_source(self) -> None:
        if not self.engine.is_inherited():
            self.engine.guard.with_lock(self.engine.source.forget_read_locked, ())
            close_collected(self.engine.guard, self.engine.source.release_locked)

    # Ending.

    def leave(self) -> None:
        """The consumer is done."""
        self.stop()
        if self.engine.source.role == CONSUMER:
            self.give_up_source()

    def stop(self) -> None:
        """From any thread. It does not wait."""
        self.engine.halt()
        if self.engine.is_inherited():
            return
        if self.engine.lock.is_reentered():
            self.engine.lock.defer(self.stop)
        else:
            close_collected(self.engine.guard, self.engine.source.release_locked)

    def close(self) -> None:
        try:
            self.stop()
        except BaseException:  # A run that is half stopped would keep its threads.
            self.stop()
            raise
        self.join()

    def may_wait(self) -> bool:
        """Not in one of the run's own calls, nor with a lock that they need."""
        engine = self.engine
        if engine.pool is None or engine.is_inherited() or engine.lock.is_reentered():
            return False
        return may_wait_for(engine.pool) and not is_inside(engine.pending_calls())

    def join(self) -> None:
        """After `stop`, wait for the running calls and for the threads."""
        try:
            if self.impatient or not self.may_wait():
                return
            self.join_pool(self.engine.pools[0])
            wait_for_calls(self.engine.pending_calls())
            for pool in self.engine.pools[1:]:
                if may_wait_for(pool):
                    wait_for(pool.state.termination, now() + GRACE, False)
                    if not self.is_reading():
                        self.join_pool(pool)
        except KeyboardInterrupt:
            self.impatient = True  # Or the `with` around the loop would ask for another.
            raise

    def join_pool(self, pool: Pool) -> None:
        worker: Worker | None = current_worker()
        if worker is None:
            wait_for(pool.state.termination, FOREVER, False)
        else:
            self.engine.needs.wait_for_end(worker, pool.state.termination)
        join_threads(pool, FOREVER)

    def is_reading(self) -> bool:
        return self.engine.source.running > 0

    # Statistics.

    def measure(self) -> tuple[float, list[tuple[int, int, float]]]:
        """The seconds so far; and the items, errors and seconds of each stage and the consumer."""
        if self.engine.is_inherited():
            return self.measure_locked()
        return self.engine.guard.inspect(self.measure_locked, ())

    def measure_locked(self) -> tuple[float, list[tuple[int, int, float]]]:
        moment = now()
        seconds = max((self.engine.stopped_at or moment) - self.began, 0.0) if self.began else 0.0
        counts = []
        for stage in self.engine.stages[:-1]:
            counts.append((stage.items, stage.errors, stage.busy_until(moment)))
        elsewhere = self.waited
        if self.waiting_since:
            elsewhere += (self.engine.stopped_at or moment) - self.waiting_since
        if self.engine.source.role == CONSUMER:
            elsewhere += self.engine.source.busy_until(moment)
        counts.append((self.engine.output.taken, 0, seconds - elsewhere))
        return seconds, counts


def _raise_if_interrupted(worker: Worker | None) -> None:
    if worker is not None:
        worker.raise_if_interrupted()


class Results(RunIterator):
    """The iterator of a run. Dropping it stops the run, and `close` also waits for its calls."""

    __slots__ = ("generator", "run")

    def __init__(self, run: Run, open_pool: Callable[[int, str], Any]) -> None:
        self.run, self.generator = run, run.results(open_pool)
        # Without the GIL, another thread's drop would stop the run only when this one next runs.
        share_reference(self)
        share_reference(self.generator)
        if RUNS_BYTECODE:
            share_references_slowly([self, self.generator])

    def __iter__(self) -> Results:
        return self

    def __next__(self) -> Any:
        return next(self.generator)

    def close(self) -> None:
        self.run.close()
