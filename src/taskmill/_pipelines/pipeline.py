"""`pipeline`: a description of steps, of which each iteration is a run."""

from __future__ import annotations

import sys
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Sized,
)
from dataclasses import dataclass
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from .. import _checks
from .._core.base.arguments import to_integer
from .._core.flow.pipeline_engine import Engine
from .._core.flow.pipeline_flat_map import FlatMapStage
from .._core.flow.pipeline_map import CallStage, FilterStage, MapStage
from .._core.flow.pipeline_run import Results, Run
from .._core.flow.pipeline_source import make_source
from .._core.flow.pipeline_stage import is_iterable
from .._lazy import load
from .stats import PipelineStats, StepStats, take_stats
from .steps import Step, batch_step, call_step
from .threads import pool_opener

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from datetime import timedelta

    from typing_extensions import Never, Self
    from typing_extensions import TypeVar as TypeVarWithDefault

    from .awaiting import AsyncRun

    E = TypeVarWithDefault("E", covariant=True, default=Never)
else:
    E = TypeVar("E", covariant=True)

__all__ = ["Pipeline", "PipelineStats", "StepStats", "pipeline"]

T = TypeVar("T", covariant=True)
U = TypeVar("U")

_ITEMS_A_WORKER = 4


@dataclass(frozen=True)
class _Options:
    source: Any
    buffersize: int | None
    read_ahead: bool | None
    return_exceptions: bool


class Pipeline(Generic[T, E]):
    """A source and its steps. Make one with `taskmill.pipeline`; each step returns a new one.

    Its steps get items of type `T`. With `return_exceptions` it also yields `E`, the errors.
    """

    __module__ = "taskmill"

    if not TYPE_CHECKING:

        def __class_getitem__(cls, types):  # `E` has a default only from Python 3.13.
            return GenericAlias(cls, types)

    def __init__(self, options: _Options, steps: tuple[Step, ...]) -> None:
        self._options, self._steps = options, steps
        self._latest: tuple[Run, AsyncRun | None] | None = None

    def map(
        self,
        fn: Callable[[T], U],
        *,
        workers: int | None = None,
        ordered: bool = True,
        pool: Executor | None = None,
    ) -> Pipeline[U, E]:
        """Pass on `fn(item)` for each item.

        Args:
            workers: the most calls at once; by default the number of CPUs, or `pool`'s maximum.
            ordered: pass the results on in the order in which the items came.
            pool: an executor or a view to make the calls, instead of the pipeline's own threads.
        """
        return self._calling(MapStage, fn, workers, ordered, pool)

    def filter(
        self,
        fn: Callable[[T], object],
        *,
        workers: int | None = None,
        ordered: bool = True,
        pool: Executor | None = None,
    ) -> Pipeline[T, E]:
        """Pass on the items for which `fn(item)` is true. The options are those of `map`."""
        return self._calling(FilterStage, fn, workers, ordered, pool)

    def flat_map(
        self,
        fn: Callable[[T], Iterable[U]],
        *,
        workers: int | None = None,
        ordered: bool = True,
        pool: Executor | None = None,
    ) -> Pipeline[U, E]:
        """Pass on the items of each `fn(item)`, read lazily. The options are those of `map`."""
        return self._calling(FlatMapStage, fn, workers, ordered, pool)

    def batch(self, size: int, *, within: float | timedelta | None = None) -> Pipeline[list[T], E]:
        """Pass on lists of `size` items; a shorter one at the end, or `within` after its first."""
        return Pipeline(self._options, (*self._steps, batch_step(size, within)))

    def _calling(
        self, kind: type[CallStage], fn: object, workers: object, ordered: object, pool: object
    ) -> Pipeline[Any, E]:
        step = call_step(kind, fn, workers, ordered, pool, self._options.return_exceptions)
        return Pipeline(self._options, (*self._steps, step))

    def _make_run(self, source: object, reads_ahead: bool) -> Run:
        steps = self._steps
        buffersize = self._options.buffersize
        if buffersize is None:
            buffersize = _ITEMS_A_WORKER * max(sum(step.workers for step in steps), 1)
        stages = [step.make_stage() for step in steps]
        engine = Engine(make_source(source, reads_ahead), stages, min(buffersize, sys.maxsize))
        return Run(engine, [step.name for step in steps])

    def __iter__(self) -> Iterator[T | E]:
        source = self._options.source
        if not is_iterable(source):
            raise TypeError(
                "this pipeline's source is asynchronous, so only `async for` can iterate the "
                "pipeline, and not `for` or another pipeline's flat_map"
            )
        reads_ahead = self._options.read_ahead
        if reads_ahead is None:
            reads_ahead = any(step.has_timer for step in self._steps)
        run = self._make_run(source, reads_ahead)
        self._latest = (run, None)
        return Results(run, pool_opener(run.engine))

    def __aiter__(self) -> AsyncIterator[T | E]:
        source, awaiting = self._options.source, load("._pipelines.awaiting")
        is_async = isinstance(source, AsyncIterable)
        reads_ahead = is_async or self._options.read_ahead is not False
        run = self._make_run(None if is_async else source, reads_ahead)
        async_run = awaiting.AsyncRun(run, source if is_async else None)
        self._latest = (run, async_run)
        results: AsyncIterator[T | E] = awaiting.AsyncResults(async_run)
        return results

    def close(self) -> None:
        """Stop the latest run, interrupt its running calls and wait for them."""
        if self._latest is not None:
            self._latest[0].close()

    async def aclose(self) -> None:
        """`close` that does not block the event loop."""
        if self._latest is not None:
            run, async_run = self._latest
            run.stop()
            await (async_run.join() if async_run else load("._pipelines.awaiting").join(run))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def stats(self) -> PipelineStats:
        """How busy each step of the latest run is or was, and which one holds back the others."""
        return take_stats(None if self._latest is None else self._latest[0], self._steps)

    def __len__(self) -> int:
        source = self._options.source
        if not isinstance(source, Sized) or not all(step.keeps_length for step in self._steps):
            raise TypeError("a pipeline has a len() only with a sized source and only map steps")
        return len(source)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        names = [type(self._options.source).__name__, *(step.name for step in self._steps)]
        return f"<Pipeline {' -> '.join(names)}>"


def _hint_for(source: object) -> str:
    if isinstance(source, Awaitable):
        return "; if its result is one, await it first"
    return "; if it returns one, call it first" if callable(source) else ""


@overload
def pipeline(
    source: Iterable[U] | AsyncIterable[U],
    *,
    buffersize: int | None = None,
    read_ahead: bool | None = None,
    return_exceptions: Literal[False] = False,
) -> Pipeline[U]: ...


@overload
def pipeline(
    source: Iterable[U] | AsyncIterable[U],
    *,
    buffersize: int | None = None,
    read_ahead: bool | None = None,
    return_exceptions: bool,
) -> Pipeline[U, Exception]: ...


def pipeline(
    source: Iterable[U] | AsyncIterable[U],
    *,
    buffersize: int | None = None,
    read_ahead: bool | None = None,
    return_exceptions: bool = False,
) -> Pipeline[U, Any]:
    """Stream `source` through steps that run side by side, in bounded memory.

    Args:
        source: any iterable; for `async for`, also an asynchronous one.
        buffersize: the most items that have been read and not yet yielded; by default four for
            each worker. Each `batch` and `flat_map` starts a new count.
        read_ahead: read the source on a thread of its own rather than the iterating one; by
            default only for `batch(within=...)` and `async for`.
        return_exceptions: yield a step's error in place of its item, and go on.
    """
    if not is_iterable(source) and not isinstance(source, AsyncIterable):
        hint = _hint_for(source)
        raise TypeError(f"source must be an iterable, not {type(source).__name__}{hint}")
    options = _Options(
        source,
        None if buffersize is None else to_integer(buffersize, "buffersize", 1),
        None if read_ahead is None else _checks.flag(read_ahead, "read_ahead"),
        _checks.flag(return_exceptions, "return_exceptions"),
    )
    return Pipeline(options, ())
