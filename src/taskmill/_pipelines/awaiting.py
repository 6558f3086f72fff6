"""Iterating a pipeline from an event loop, and reading an asynchronous source on that loop."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import suppress
from typing import Any

from .._asyncio import ending_of, wait_for_end
from .._core.base.constants import FOREVER
from .._core.base.errors import report
from .._core.base.primitives import now
from .._core.flow.pipeline_run import GRACE, Run
from .._core.flow.pipeline_stage import NOTHING, OVER, WAIT
from .._core.task.task import Task
from .._executors.standard_attributes import pool_of
from .threads import pool_opener

_LONGEST_TURN = 0.001  # Items that are always ready must not keep other coroutines waiting.


class AsyncRun:
    """What a run needs on its loop. Only `alert` is called from other threads."""

    def __init__(self, run: Run, source: AsyncIterable[Any] | None) -> None:
        self.run, self.source = run, source
        self.loop: asyncio.AbstractEventLoop | None = None
        self.news = asyncio.Event()  # For the consumer and the feeder, which both look again.
        self.feeder: asyncio.Task[None] | None = None
        self.is_reading = False  # Only then is the feeder cancelled: not during its clean-up.
        self.turn_ends = 0.0

    def alert(self) -> None:
        assert self.loop is not None
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            self.loop.call_soon_threadsafe(self.wake)

    def wake(self) -> None:
        self.news.set()
        self.news.clear()
        if self.feeder is not None and self.is_reading and self.run.engine.stopped:
            self.is_reading = False
            self.feeder.cancel()

    async def give_way(self) -> None:
        await asyncio.sleep(0)
        self.turn_ends = now() + _LONGEST_TURN

    async def results(self) -> AsyncGenerator[Any]:
        run, waits = self.run, True
        self.loop = asyncio.get_running_loop()
        try:
            run.start(pool_opener(run.engine), self.alert, self.source is not None)
            if self.source is not None:
                self.feeder = self.loop.create_task(self.feed(self.source))
            while (verdict := run.poll()) != OVER:
                if verdict == WAIT:
                    await self.news.wait()
                    continue
                yield run.pop()
                if now() > self.turn_ends:
                    await self.give_way()
        except GeneratorExit:  # The loop waits for this as it shuts down.
            waits = False
            raise
        finally:
            run.leave()
            if waits:
                await self.join()

    async def feed(self, source: AsyncIterable[Any]) -> None:
        run, iterator, turn_ends = self.run, None, 0.0
        try:
            while (verdict := run.try_start_read()) != OVER:
                if verdict == WAIT:
                    await self.news.wait()
                    continue
                try:
                    self.is_reading = True
                    iterator = aiter(source) if iterator is None else iterator
                    if now() > turn_ends:
                        await self.give_way()
                        turn_ends = self.turn_ends
                    run.feed(await anext(iterator), None)
                except StopAsyncIteration:
                    run.feed(NOTHING, None)
                except Exception as error:
                    run.feed(NOTHING, error)
                finally:
                    self.is_reading = False
        except BaseException as error:
            run.engine.abort(error)  # Or the consumer would wait for good.
            if not isinstance(error, Exception):
                raise
        finally:
            await _close_source(source if iterator is None else iterator)

    async def join(self) -> None:
        if self.feeder is not None and self.feeder is not asyncio.current_task():
            if self.feeder.get_loop() is asyncio.get_running_loop():
                await asyncio.wait([self.feeder])
        await join(self.run)


async def _close_source(iterator: object) -> None:
    try:
        if isinstance(iterator, (AsyncGenerator, AsyncResults)):
            await iterator.aclose()
    except Exception as error:
        report(error, None, "closing a pipeline's source failed")


async def join(run: Run) -> None:
    """`Run.join` that does not block the event loop."""
    if not run.may_wait():
        return
    carriers, *readers = run.engine.pools
    await wait_for_end(carriers, FOREVER)
    for future in run.engine.pending_calls():
        await _ending_of(future)
    for pool in readers:
        if not await wait_for_end(pool, now() + GRACE) and not run.is_reading():
            await wait_for_end(pool, FOREVER)
    if run.stand_ins is not None and not run.is_reading():
        await wait_for_end(pool_of(run.stand_ins), FOREVER)


async def _ending_of(future: Any) -> None:
    """Unlike `wrap_future`, it neither cancels the future nor reports its error."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    if isinstance(future, Task):  # Ctrl-C on another thread could cut a callback short.
        return await ending_of(future, loop)

    def announce(_: object) -> None:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(ended.set)

    future.add_done_callback(announce)
    await ended.wait()


class AsyncResults:
    """The iterator of a run. Dropping it stops the run, and `aclose` also waits for its calls."""

    def __init__(self, run: AsyncRun) -> None:
        self._run, self._generator = run, run.results()

    def __aiter__(self) -> AsyncResults:
        return self

    def __anext__(self) -> Any:
        return self._generator.__anext__()

    async def aclose(self) -> None:
        self._run.run.stop()
        await self._run.join()
