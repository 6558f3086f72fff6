"""Waits until every task of some pools has ended or is blocked.

No pool can see a task block on a lock or a socket. So a task counts as blocked once it has stood at
the same instruction for a moment, in which the process has done next to nothing.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .._core.base import background
from .._core.base.primitives import current_worker, now
from .._core.base.stacks import current_frames
from .._core.flow.stepping import Survey
from .._core.pool.pool import Pool

MOMENT = 0.05
_GLANCE = 0.001  # Enough for a task that was blocked before, and has not moved.
_SHOWS_RUNNABLE = sys.platform == "linux"  # Elsewhere such a task may be about to wake, unseen.
_PATIENCE = 5.0  # For a task that computes: it may be spinning until a timer fires.
_BUSY_SHARE = 0.25  # Of one CPU.


class Settler:
    def __init__(self, find_pools: Callable[[], list[Pool]]) -> None:
        self._find_pools = find_pools
        self._latest = Survey()
        self._blocked: dict[object, object] = {}  # Where each run stood when it was found blocked.
        self._endless: set[object] = set()  # The runs that have outlasted our patience.
        self.advancing: list[threading.Thread] = []  # Those that are moving the clock.

    def settle(self, moment: float, is_wanted: Callable[[], bool]) -> float:
        """Returns when the next timer is due."""
        runs: dict[object, threading.Thread | None] | None = None
        pause = 0.0
        while is_wanted():
            survey = self._survey()
            if survey.runs != runs:
                runs, positions, changed_at = survey.runs, self._blocked, now()
                window = _Window(_GLANCE if _SHOWS_RUNNABLE else moment)
            if now() - changed_at > _PATIENCE:
                self._endless.update(runs)
                break
            if survey.is_moving:
                window = _Window(window.length)
            elif not runs:
                break
            elif window.is_over():
                earlier, positions = positions, _positions_of(runs)
                has_moved = not positions.items() <= earlier.items()
                if not has_moved and window.was_quiet():
                    self._blocked = positions
                    break
                window = _Window(moment if has_moved else window.length)
            time.sleep(pause)
            pause = min(pause + _GLANCE / 50, _GLANCE)
        return self._latest.next_due

    def _survey(self) -> Survey:
        survey = Survey()
        _add_spare_threads(survey)  # Before and after, since work passes both ways.
        for pool in self._find_pools():
            survey.add(pool, self._latest)
        _add_spare_threads(survey)
        self._endless &= survey.runs.keys()
        for run, thread in list(survey.runs.items()):
            # A task that advances the clock is at work, but two such must not wait for each other.
            if thread in self.advancing and current_worker() is None:
                survey.is_moving = survey.is_moving or run not in self._endless
            if run in self._endless or (thread in self.advancing and current_worker() is not None):
                del survey.runs[run]
        self._latest = survey
        return survey


def _add_spare_threads(survey: Survey) -> None:
    has_queued, running = background.look()
    survey.is_moving = survey.is_moving or has_queued
    survey.runs.update(dict.fromkeys(running))


def _positions_of(runs: dict[object, threading.Thread | None]) -> dict[object, object]:
    places: dict[int | None, object] = {
        ident: (frame.f_code, frame.f_lasti) for ident, frame in current_frames().items()
    }
    return {run: thread and places.get(thread.ident) for run, thread in runs.items()}


class _Window:
    """A stretch of real time in which to watch the other threads."""

    def __init__(self, length: float) -> None:
        self.length, self._began, self._cpu = length, now(), _cpu_of_others()

    def is_over(self) -> bool:
        return now() - self._began >= self.length

    def was_quiet(self) -> bool:
        share = (_cpu_of_others() - self._cpu) / (now() - self._began)
        return share < _BUSY_SHARE and not _another_thread_can_run()


def _cpu_of_others() -> float:
    return time.process_time() - time.thread_time()


def _another_thread_can_run() -> bool:
    """On a loaded machine a thread may get no CPU for a while. Only Linux says so."""
    threads = Path("/proc/self/task")
    with suppress(OSError):
        for thread in set(os.listdir(threads)) - {Path("/proc/thread-self").readlink().name}:
            with suppress(OSError):  # It has ended.
                if (threads / thread / "stat").read_bytes().rpartition(b")")[2].startswith(b" R"):
                    return True
    return False
