"""Every live pool, and what becomes of one whose executor is collected or whose process forks."""

from __future__ import annotations

import _thread
import os
import weakref
from functools import partial
from itertools import compress, starmap

from ._core.base import background
from ._core.base.constants import ENDLESS, OPEN, SHUTDOWN, TERMINATED
from ._core.base.primitives import note_fork
from ._core.pool import shutdown
from ._core.task.owner import no_pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ._core.pool.pool import Pool

# A pool outlives its executor for as long as it has workers. Each use is one atomic dict call.
_registry: dict[int, weakref.ref[Pool]] = {}
_inherited: list[Pool] = []  # Never freed: their tasks' finalizers are the parent's to run.
_closed_for_exit = False
exit_hooks: list[Callable[[], object]] = []  # Called with the pools closed, and not yet waited for.


def register(executor: object, pool: Pool) -> None:
    # Both callbacks are built-in functions throughout. Python code there could swallow Ctrl-C, and
    # might run under any lock or after its module has been emptied. The second one says:
    #     if pool.workers.slots: start_new_thread(_shut_down_orphan, (reference, pid))
    reference = weakref.ref(pool, partial(_registry.pop, id(pool)))
    start = [(_shut_down_orphan, (reference, os.getpid()))]
    starts = starmap(_thread.start_new_thread, compress(start, [pool.workers.slots]))
    _registry[id(pool)] = reference
    pool.executor = weakref.ref(executor, partial(next, starts))
    if _closed_for_exit:
        _stop_watching_executor(pool)
        if _closes_at_exit(pool):
            shutdown.close_for_exit(pool, ENDLESS)


def _shut_down_orphan(reference: weakref.ref[Pool], process: int) -> None:
    pool = reference()
    if pool is not None and os.getpid() == process:
        shutdown.shut_down(pool, SHUTDOWN, ENDLESS)


def _stop_watching_executor(pool: Pool) -> None:
    executor = pool.executor()
    if executor is not None:
        pool.executor = weakref.ref(executor)


def live_pools() -> list[Pool]:
    return [pool for each in _registry.copy().values() if (pool := each()) is not None]


def unfinished_pools() -> list[Pool]:
    return [pool for pool in live_pools() if pool.state.value() != TERMINATED]


def _closes_at_exit(pool: Pool) -> bool:
    return not getattr(pool.executor(), "_taskmill_serves_a_task", False)


def close_all_for_exit(cancels: int) -> list[Pool]:
    global _closed_for_exit
    _closed_for_exit = True
    for pool in live_pools():
        _stop_watching_executor(pool)  # Soon no thread can be started to shut down an orphan.
    pools = list(filter(_closes_at_exit, live_pools()))
    for pool in pools:
        shutdown.close_for_exit(pool, cancels)
    for hook in exit_hooks:
        hook()
    return pools


def _after_fork_in_child() -> None:
    global _closed_for_exit
    _closed_for_exit = False
    parents = live_pools()
    _inherited.extend(parents)
    _registry.clear()
    note_fork()
    background.forget_parent()
    for owner in (no_pool(), *parents):
        owner.enter_child()
    for parent in parents:
        _stop_watching_executor(parent)
        executor = parent.executor()
        if executor is not None and executor._taskmill_dispatcher.pool is parent:
            pool = type(parent)(parent.settings, parent.make_worker)
            executor._taskmill_dispatcher.bind(pool, pool)
            register(executor, pool)
            if parent.state.broken is not None:
                shutdown.break_pool(pool, parent.state.broken)
            elif parent.state.value() != OPEN and not parent.state.exiting:
                pool.state.skip_hook()  # terminated() is the parent's to call.
                shutdown.shut_down(pool, SHUTDOWN, ENDLESS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
