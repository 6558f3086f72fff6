"""The stages that call a function on each item: `map` and `filter`, and the base of `flat_map`."""

from __future__ import annotations

from contextvars import Context
from types import CoroutineType, FunctionType

from ..base.constants import UNARY
from ..base.errors import name_of, refuse_coroutine
from ..base.interpreted import checkpoint
from ..base.primitives import RUNS_BYTECODE, call, copy_of
from .pipeline_executor import StepExecutor
from .pipeline_stage import CONSUMER, NOTHING, Failed, Job, Stage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class CallStage(Stage):
    __slots__ = (
        "calls",
        "executor",
        "fn",
        "ordered",
        "return_exceptions",
        "submitting",
        "turn",
        "unpassed",
        "workers",
    )

    def __init__(
        self, fn: Any, workers: int, ordered: bool, pool: Any, return_exceptions: bool
    ) -> None:
        Stage.__init__(self)
        self.fn, self.workers, self.ordered = fn, workers, ordered
        self.return_exceptions = return_exceptions
        self.executor = None if pool is None else StepExecutor(pool, return_exceptions)
        self.submitting = False  # One at a time, so that the executor gets the calls in order.
        self.calls = 0
        self.turn = 0  # If it is ordered, the position that is to be passed on next.
        self.unpassed: dict[int, Any] = {}  # By position; each kind of stage says what is here.

    def assign(self, context: Context, consumers_pool: object) -> None:
        self.context = context
        if self.executor is not None and self.executor.runs_on(consumers_pool):
            self.role = CONSUMER  # As in `map`, so that the pool sees all that its worker awaits.

    def count_threads(self) -> int:
        return self.workers if self.executor is None else 1

    def can_call_locked(self, role: int) -> bool:
        has_input = self.taken < self.received and self.taken < self.cut
        return has_input and role == self.role and not self.submitting

    def start_call_locked(self, job: Job) -> None:
        job.position, job.number = self.taken, self.calls
        job.value = self.take_locked()
        job.counts = type(job.value) is not Failed
        self.calls = self.calls + job.counts
        job.submits = self.submitting = job.counts and self.executor is not None

    def make_call(self, job: Job, context: Context) -> None:
        try:
            self.accept(job, call(context, self.fn, job.value, UNARY))
        except BaseException as error:
            self.reject(job, error)
        if not RUNS_BYTECODE and type(self.fn) is not FunctionType:
            checkpoint()  # See `TaskRunner.run_tasks`.

    def accept(self, job: Job, result: Any) -> None:
        """Outside the lock: the call has returned. An override may raise, as the call might."""
        if type(result) is CoroutineType:
            refuse_coroutine(result)

    def reject(self, job: Job, error: BaseException) -> None:
        """Outside the lock: the call has raised."""
        if isinstance(error, StopIteration):  # The consumer would take it for the end.
            cause = error
            error = RuntimeError(f"the pipeline's step {name_of(self.fn)} raised StopIteration")
            error.__cause__ = cause
        job.raised = True
        if self.return_exceptions and isinstance(error, Exception):
            job.value = Failed(error)
        else:
            job.value, job.error = NOTHING, error

    def try_end_locked(self) -> bool:
        if self.ordered:
            return self.turn >= min(self.received, self.cut)
        if self.taken < min(self.received, self.cut):
            return False
        for position in self.unpassed:
            if position < self.cut:
                return False
        return True


class MapStage(CallStage):
    """`unpassed` has the results that wait for their turn; or, in no order, the running calls."""

    __slots__ = ()

    def can_start_locked(self, role: int) -> bool:
        return self.running < self.workers and self.can_call_locked(role)

    def start_locked(self, job: Job, moment: float) -> None:
        Stage.start_locked(self, job, moment)
        self.start_call_locked(job)
        if not self.ordered:
            self.unpassed[job.position] = None

    def work(self, job: Job) -> None:
        if not job.counts:
            return
        if job.context is None:
            job.context = copy_of(self.context)
        self.make_call(job, job.context)
        if len(job.context):  # One that is still empty is as good as a new copy.
            job.context = None

    def accept(self, job: Job, result: Any) -> None:
        CallStage.accept(self, job, result)
        job.value = result

    def finish_locked(self, job: Job) -> None:
        if job.position >= self.cut or (self.ordered and job.position != self.turn):
            self.unpassed[job.position] = job.value
        elif not self.ordered:
            del self.unpassed[job.position]
            self.pass_on_locked(job.value)
        else:
            self.pass_on_locked(job.value)
            while self.unpassed and self.turn < self.cut and self.turn in self.unpassed:
                self.pass_on_locked(self.unpassed.pop(self.turn))

    def pass_on_locked(self, value: object) -> None:
        self.turn = self.turn + 1
        if value is NOTHING:  # It has counted until now, or a slow item would let these pile up.
            self.count.size = self.count.size - 1
        else:
            self.next.put_locked(value)

    def collect_locked(self, unfinished: list[Any], garbage: list[Any]) -> None:
        Stage.collect_locked(self, unfinished, garbage)
        garbage.append(self.unpassed)
        self.unpassed = {}


class FilterStage(MapStage):
    __slots__ = ()

    def accept(self, job: Job, result: Any) -> None:
        CallStage.accept(self, job, result)
        if not result:
            job.value = NOTHING
