"""Stand-ins for `threading` and `time` that obey the scheduler, and a taskmill built on them."""

import _thread
import importlib.util
import itertools
import math
import os
import sys
import threading
import time
from types import SimpleNamespace
from unittest import mock

from scheduler import Strand, current_strand

import taskmill

_copies = itertools.count()


def get_ident():
    strand = current_strand()
    return threading.get_ident() if strand is None else strand.number + 100


def _wait_until(condition, timeout=math.inf):
    strand = current_strand()
    return condition() if strand is None else strand.wait_until(condition, timeout)


def _point():
    if strand := current_strand():
        strand.point()


def _offer_finalizer():
    if strand := current_strand():
        strand.offer_finalizer()


class Lock:
    def __init__(self):
        self.owner, self.depth = None, 0

    def _admits(self, ident):
        return not self.depth

    def acquire(self, blocking=True, timeout=-1):
        ident = get_ident()
        if blocking:
            _wait_until(lambda: self._admits(ident), math.inf if timeout < 0 else timeout)
        else:
            _point()
        if not self._admits(ident):
            return False
        self.owner = ident
        self.depth += 1
        _offer_finalizer()
        return True

    def release(self):
        if not self.depth:
            raise RuntimeError("release unlocked lock")
        self.depth -= 1
        _point()
        _offer_finalizer()

    def __enter__(self):
        return self.acquire()

    def __exit__(self, *error):
        self.release()


class RLock(Lock):
    def _admits(self, ident):
        return not self.depth or self.owner == ident

    def _is_owned(self):
        return self.depth > 0 and self.owner == get_ident()

    def acquire(self, blocking=True, timeout=-1):
        """The core polls with a time-out. Blocking instead lets a deadlock show."""
        return super().acquire(blocking)

    def release(self):
        if not self._is_owned():
            raise RuntimeError("cannot release un-acquired lock")
        super().release()


def sleep(seconds):
    _wait_until(lambda: False, seconds)


def monotonic():
    strand = current_strand()
    return 0.0 if strand is None else strand.run.now


class Thread:
    native_id = None

    def __init__(self, target=None, name="", daemon=False):
        self.target, self.name, self.daemon = target, name, daemon
        self.strand = self.ident = None

    def start(self):
        self.strand = Strand(current_strand().run, self.target, self.name)
        self.strand.thread, self.ident, self.target = self, self.strand.number + 100, None
        _point()
        _offer_finalizer()

    def is_alive(self):
        return self.strand is not None and not self.strand.ended

    def join(self, timeout=None):
        _wait_until(lambda: self.strand.ended, math.inf if timeout is None else timeout)


def start_new_thread(function, arguments):
    if current_strand() is None:  # The collector has found an executor of an earlier run.
        return
    Thread(lambda: function(*arguments), function.__name__).start()


# No strand is the main thread, which would wake up every so often to look for signals.
_MAIN_THREAD = Thread(name="MainThread")

_STAND_INS = {
    "threading": {
        **vars(threading),
        "Lock": Lock,
        "RLock": RLock,
        "Thread": Thread,
        "get_ident": get_ident,
        "main_thread": lambda: _MAIN_THREAD,
        "current_thread": lambda: getattr(current_strand(), "thread", None),
        "enumerate": lambda: [getattr(s, "thread", s) for s in current_strand().run.strands],
        "_active": {},  # On Windows a real thread's id may be as small as a strand's.
        "_register_atexit": lambda function: None,
    },
    "_thread": {**vars(_thread), "start_new_thread": start_new_thread},
    "time": {**vars(time), "perf_counter": monotonic, "sleep": sleep},
}


def load_taskmill():
    """A private copy of the pure build, from its real source, whichever build is under test."""
    name = f"scheduled_taskmill_{next(_copies)}"
    spec = importlib.util.spec_from_file_location(name, taskmill.__file__)
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    originals = {module: sys.modules[module] for module in _STAND_INS}
    sys.modules.update({module: SimpleNamespace(**_STAND_INS[module]) for module in _STAND_INS})
    try:
        with (
            mock.patch.dict(os.environ, TASKMILL_PURE="1"),
            mock.patch.object(os, "register_at_fork", create=True),
        ):
            spec.loader.exec_module(package)
            # Loaded on first use, it would get a real lock.
            importlib.import_module(f"{name}._core.flow.interruption")
    finally:
        sys.modules.update(originals)
    return package
