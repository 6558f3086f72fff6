"""A step as the user has described it, checked. Each run makes its own stage from it."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import _checks
from .._core.base.arguments import to_integer, to_span
from .._core.base.constants import FOREVER, MOST_WORKERS
from .._core.base.errors import name_of
from .._core.flow.pipeline_batch import BatchStage
from .._core.flow.pipeline_map import CallStage, MapStage
from .._core.flow.pipeline_stage import Stage
from .._core.submit.submitter import Submitter
from .._cpus import cpu_count

_MOST_BY_DEFAULT = 256  # A cached pool has no maximum to speak of.


@dataclass(frozen=True)
class Step:
    name: str
    workers: int
    keeps_length: bool
    has_timer: bool
    make_stage: Callable[[], Stage]


def call_step(
    kind: type[CallStage], fn: Any, workers: Any, ordered: Any, pool: Any, return_exceptions: bool
) -> Step:
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {type(fn).__name__}")
    name = name_of(fn).rpartition(".")[2]
    _refuse_async(fn, name)
    _refuse_async(type(fn).__call__, f"{name}.__call__")
    if pool is not None and (isinstance(pool, type) or not hasattr(pool, "submit")):
        raise TypeError(f"pool must be an executor or a view of one, not {pool!r}")
    if workers is None:
        workers = cpu_count() if pool is None else min(_most_workers(pool), _MOST_BY_DEFAULT)
    workers = min(to_integer(workers, "workers", 1), MOST_WORKERS)
    ordered = _checks.flag(ordered, "ordered")
    make_stage = partial(kind, fn, workers, ordered, pool, return_exceptions)
    return Step(name, workers, kind is MapStage, False, make_stage)


def batch_step(size: Any, within: object) -> Step:
    size = min(to_integer(size, "size", 1), sys.maxsize)
    seconds = FOREVER if within is None else to_span(within, "within")
    return Step("batch", 0, False, seconds != FOREVER, partial(BatchStage, size, seconds))


def _refuse_async(fn: object, name: str) -> None:
    if inspect.iscoroutinefunction(fn):
        raise TypeError(
            f"{name} is an `async def` function, and a step runs on a thread, where nothing awaits "
            "it. Pass a plain function, such as one that calls asyncio.run() on its coroutine."
        )
    if inspect.isasyncgenfunction(fn):
        raise TypeError(
            f"{name} is an `async def` generator, and a step runs on a thread, where nothing can "
            "iterate it. Pass a plain function or generator; only the source may be asynchronous."
        )


def _most_workers(pool: Any) -> int:
    if isinstance(pool, Submitter):
        return pool._taskmill_dispatcher.pool.settings.sizes.max_workers
    return int(getattr(pool, "_max_workers", None) or cpu_count())
