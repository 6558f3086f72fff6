"""A fast drop-in thread pool with bounded queues, scheduling and work stealing."""

from __future__ import annotations

import sys
from concurrent.futures import (
    ALL_COMPLETED,
    FIRST_COMPLETED,
    FIRST_EXCEPTION,
    BrokenExecutor,
    CancelledError,
    Executor,
    InvalidStateError,
    TimeoutError,
)
from concurrent.futures.thread import BrokenThreadPool

from . import _exit
from ._core import COMPILED
from ._core.base.errors import (
    DeadlockError,
    Interrupted,
    PoolFullError,
    PoolShutdownError,
    QueueTimeoutError,
    RejectedError,
    TaskTimeoutError,
)
from ._core.future.gather import as_completed, wait
from ._core.pool.blocking import interrupted, sleep
from ._core.submit.rejection import TaskView as Task
from ._enums import ON_DEMAND, QUEUE_FIRST, Growth, State
from ._executors.base import pools
from ._executors.futures import Future, ScheduledFuture
from ._executors.policies import Abort, Block, CallerRuns, Discard, DiscardOldest
from ._executors.queues import FifoQueue, PriorityQueue, SynchronousQueue, TaskQueue
from ._executors.thread_pool import ThreadPoolExecutor
from ._executors.views import View
from ._lazy import finish_imports as _finish_imports
from ._lazy import load as _load

_finish_imports()
_exit.install()

TYPE_CHECKING = False
if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

    from . import sizing
    from ._adaptive.pool import adaptive_pool
    from ._core.flow.interruption import on_interrupt
    from ._core.flow.limit import Limit
    from ._executors.calendar import Cron
    from ._executors.factories import (
        cached_pool,
        fixed_pool,
        scheduled_pool,
        single_thread_pool,
        single_thread_scheduled_pool,
        work_stealing_pool,
    )
    from ._executors.fork_join import ForkJoinPool, common_pool, fork
    from ._executors.scheduled import ScheduledThreadPoolExecutor, ScheduledView
    from ._monitoring.dump import Dump, WorkerDump, dump_on_signal
    from ._monitoring.stats import Stats, Timing
    from ._monitoring.trace import trace
    from ._numeric.blocks import map_blocks
    from ._numeric.loops import parallel_for, parallel_reduce
    from ._numeric.native import NativeKernel
    from ._pipelines.pipeline import Pipeline, PipelineStats, StepStats, pipeline
else:
    _LAZY = {
        "concurrent.futures": "InterpreterPoolExecutor ProcessPoolExecutor",
        "._adaptive.pool": "adaptive_pool",
        "._core.flow.interruption": "on_interrupt",
        "._core.flow.limit": "Limit",
        "._executors.calendar": "Cron",
        "._executors.factories": "cached_pool fixed_pool scheduled_pool single_thread_pool "
        "single_thread_scheduled_pool work_stealing_pool",
        "._executors.fork_join": "ForkJoinPool common_pool fork",
        "._executors.scheduled": "ScheduledThreadPoolExecutor ScheduledView",
        "._monitoring.dump": "Dump WorkerDump dump_on_signal",
        "._monitoring.stats": "Stats Timing",
        "._monitoring.trace": "trace",
        "._numeric.blocks": "map_blocks",
        "._numeric.loops": "parallel_for parallel_reduce",
        "._numeric.native": "NativeKernel",
        "._pipelines.pipeline": "Pipeline PipelineStats StepStats pipeline",
    }

    def __getattr__(name):
        if name == "sizing":
            return _load(".sizing")
        for module, names in _LAZY.items():
            if name in names.split():
                return globals().setdefault(name, _load(module, name))
        raise AttributeError(f"module 'taskmill' has no attribute {name!r}")

    def __dir__():
        return __all__


__version__ = "0.2.0"

__all__ = [
    "ALL_COMPLETED", "COMPILED", "FIRST_COMPLETED", "FIRST_EXCEPTION", "ON_DEMAND", "QUEUE_FIRST",
    "Abort", "Block", "BrokenExecutor", "BrokenThreadPool", "CallerRuns", "CancelledError", "Cron",
    "DeadlockError", "Discard", "DiscardOldest", "Dump", "Executor", "FifoQueue", "ForkJoinPool",
    "Future", "Growth", "Interrupted", "InvalidStateError", "Limit", "NativeKernel", "Pipeline",
    "PipelineStats", "PoolFullError", "PoolShutdownError", "PriorityQueue", "ProcessPoolExecutor",
    "QueueTimeoutError", "RejectedError", "ScheduledFuture", "ScheduledThreadPoolExecutor",
    "ScheduledView", "State", "Stats", "StepStats", "SynchronousQueue", "Task", "TaskQueue",
    "TaskTimeoutError", "ThreadPoolExecutor", "TimeoutError", "Timing", "View", "WorkerDump",
    "adaptive_pool", "as_completed", "cached_pool", "common_pool", "dump_on_signal", "fixed_pool",
    "fork", "interrupted", "map_blocks", "on_interrupt", "parallel_for", "parallel_reduce",
    "pipeline", "pools", "scheduled_pool", "single_thread_pool", "single_thread_scheduled_pool",
    "sizing", "sleep", "trace", "wait", "work_stealing_pool",
]  # fmt: skip

if sys.version_info >= (3, 14):
    if TYPE_CHECKING:
        from concurrent.futures import InterpreterPoolExecutor

    __all__ += ["InterpreterPoolExecutor"]
