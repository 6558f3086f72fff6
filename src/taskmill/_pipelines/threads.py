"""A run's own threads, and what becomes of an unfinished run at exit."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable
from functools import partial

from .. import _process
from .._core.base.errors import PoolShutdownError
from .._core.base.primitives import current_worker, now
from .._core.flow.pipeline_engine import Engine, shutdown_error
from .._core.flow.pipeline_run import GRACE
from .._core.pool.blocking import wait_for
from .._executors.standard_attributes import pool_of
from .._executors.thread_pool import ThreadPoolExecutor

_numbers = itertools.count()


def _make_daemon(target: Callable[[], None], name: str) -> threading.Thread:
    return threading.Thread(target=target, name=name, daemon=True)


class PipelinePool(ThreadPoolExecutor):
    """Its threads are daemons: a call that is blocked has no reader left by the exit."""

    def __init__(self, engine: Engine, name: str, workers: int, suffix: str) -> None:
        self._taskmill_engine = weakref.ref(engine)
        worker = current_worker()
        self._taskmill_serves_a_task = worker is not None and _is_users(worker.pool.executor())
        super().__init__(
            workers, name + suffix, thread_factory=_make_daemon, propagate_context=False
        )

    def terminated(self) -> None:
        self._taskmill_abort(False)  # Somebody may have shut down all of `pools()`.

    def _taskmill_abort(self, for_exit: bool) -> None:
        engine, pool = self._taskmill_engine(), pool_of(self)
        if engine is None or engine.stopped:
            return
        if for_exit or pool.state.exiting:
            engine.abort(PoolShutdownError("the pipeline was stopped by interpreter shutdown"))
        else:
            engine.abort(shutdown_error(pool))


def _is_users(executor: object) -> bool:
    """Whether its tasks are the user's own, or part of one."""
    return not isinstance(executor, PipelinePool) or executor._taskmill_serves_a_task


def pool_opener(engine: Engine) -> Callable[[int, str], PipelinePool]:
    return partial(PipelinePool, engine, f"pipeline-{next(_numbers)}")


def _stop_at_exit() -> None:
    """Withdraw the calls on other pools, which exit would wait for, and let ours clean up."""
    executors = [pool.executor() for pool in _process.live_pools()]
    ours = [each for each in executors if isinstance(each, PipelinePool) and not _is_users(each)]
    for executor in ours:
        executor._taskmill_abort(True)
    deadline = now() + GRACE
    for executor in ours:
        wait_for(pool_of(executor).state.termination, deadline, False)


_process.exit_hooks.append(_stop_at_exit)
