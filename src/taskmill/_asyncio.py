"""Awaiting a pool's tasks from an event loop."""

from __future__ import annotations

import asyncio
import concurrent.futures
import sys
import types
import weakref
from asyncio import CancelledError
from collections import deque
from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING, Any

from ._core.base.constants import CLOSED, FOREVER
from ._core.base.guards import has_ended
from ._core.base.primitives import now
from ._core.future.future import drop_verdict
from ._core.pool.blocking import spin_for
from ._core.pool.shutdown import threads_of
from ._core.task.task import Listener, Task, listen
from ._executors.policies import patience_of

if TYPE_CHECKING:
    from ._core.pool.pool import Pool
    from ._core.submit.submitter import Submitter

_THREAD_EXIT_POLL = 0.0005
_TASK_WAS_CANCELLED = "the pool's task was cancelled"


class _Mailbox:
    """Gathers one loop's completions, so that the loop is woken once for a batch."""

    __slots__ = ("__weakref__", "finished", "loop", "woken")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.finished: deque[asyncio.Future[None]] = deque()
        # A worker appends and then reads this; the loop clears it and then drains.
        self.woken = False

    def post(self, waiter: asyncio.Future[None]) -> None:
        self.finished.append(waiter)
        if not self.woken:
            try:
                self.woken = True
                self.loop.call_soon_threadsafe(self.drain)
            except BaseException:  # After Ctrl-C the listener is told again, and must be heard.
                self.woken = False
                if not self.loop.is_closed():  # If it is, nobody waits.
                    raise

    def drain(self) -> None:
        try:
            self.woken = False
            self.release_finished()
        except BaseException:
            self.release_finished()
            raise

    def release_finished(self) -> None:
        for _ in range(len(self.finished)):
            _release(self.finished[0])
            self.finished.popleft()


def _release(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


# By id(loop). A mailbox lives only while that loop awaits some task. A WeakValueDictionary would
# run Python code as it dies, which could swallow Ctrl-C.
_mailboxes: dict[int, weakref.ref[_Mailbox]] = {}


class _Courier(Listener):
    __slots__ = ("mailbox", "waiter")

    def __init__(self, mailbox: _Mailbox) -> None:
        self.mailbox = mailbox
        self.waiter: asyncio.Future[None] = mailbox.loop.create_future()

    def notify(self, task: Task) -> None:
        self.mailbox.post(self.waiter)


def ending_of(task: Task, loop: asyncio.AbstractEventLoop) -> asyncio.Future[None]:
    reference = _mailboxes.get(id(loop))
    mailbox = None if reference is None else reference()
    if mailbox is None:
        mailbox = _Mailbox(loop)
        _mailboxes[id(loop)] = weakref.ref(mailbox, partial(_mailboxes.pop, id(loop)))
    elif mailbox.woken:  # Ctrl-C may have made the loop drop that wake-up.
        mailbox.drain()
    courier = _Courier(mailbox)
    if not listen(task, courier):
        _release(courier.waiter)
    return courier.waiter


@types.coroutine
def run(
    target: Submitter, fn: Any, args: tuple[Any, ...], kwargs: Any
) -> Generator[Any, None, Any]:
    loop = asyncio.get_running_loop()
    dispatcher = target._taskmill_dispatcher
    patience = patience_of(dispatcher.pool.settings.policy)
    future, is_blocked = dispatcher.submit_async(
        fn, args, kwargs, target._taskmill_options, patience is not None
    )
    timer = None
    try:
        if is_blocked and patience is not None and patience != FOREVER:
            timer = loop.call_later(patience, dispatcher.give_up_waiting, future)
        # One turn of the loop is fair to other coroutines, and often all that a small task needs.
        yield
        if not future.done():
            if not is_blocked and id(loop) not in _mailboxes:
                spin_for(future)
            if not future.done():
                yield from ending_of(future, loop)
    except CancelledError:
        future.interrupt()
        raise
    finally:
        if timer is not None:
            timer.cancel()
    if not future.cancelled():
        try:
            return future.result()
        finally:
            del future  # The traceback would lead back to the error.
    verdict = drop_verdict(future)
    if verdict is None:
        raise CancelledError(_TASK_WAS_CANCELLED)
    pool = dispatcher.pool
    raise pool.state.closed_error() if verdict == CLOSED else pool.full_error()


def is_task_cancellation(error: BaseException | None) -> bool:
    """Whether this comes of a pool's task being cancelled, not the coroutine that awaits it."""
    if not isinstance(error, CancelledError):
        return isinstance(error, concurrent.futures.CancelledError)
    if sys.version_info >= (3, 11):
        current = asyncio.current_task()
        return current is None or not current.cancelling()
    while error is not None and error.args != (_TASK_WAS_CANCELLED,):
        error = error.__context__
    return error is not None


async def wait_for_latches(next_latch: Callable[[], Task | None]) -> None:
    while (latch := next_latch()) is not None:
        await ending_of(latch, asyncio.get_running_loop())


async def wait_for_end(pool: Pool, deadline: float) -> bool:
    """Wait until the pool has terminated and its threads have ended. False at the deadline."""
    timeout = None if deadline == FOREVER else max(deadline - now(), 0)
    ending = ending_of(pool.state.termination, asyncio.get_running_loop())
    if not ending.done():
        await asyncio.wait([ending], timeout=timeout)
    # The threads have nothing left to do but return, and there is no way to await that.
    while ending.done() and not all(map(has_ended, threads_of(pool))):
        if now() > deadline:
            return False
        await asyncio.sleep(_THREAD_EXIT_POLL)
    return ending.done()
