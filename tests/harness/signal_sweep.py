"""Plays a scene once for each point where a signal could land, and checks the pool after each.

A failure may leave the process unable to start threads, so the tests run this as a program.
"""

import argparse
import concurrent.futures
import faulthandler
import gc
import itertools
import os
import sys
import threading
import time
import traceback
from contextlib import nullcontext, suppress
from functools import partial

from signal_points import Tripwire
from signal_scenes import LARGE_SCENES, SCENES, WORKER_SCENES
from support import HANG_TIMEOUT, assert_counters_add_up

import taskmill

TURNED_AWAY = (taskmill.RejectedError, taskmill.CancelledError, taskmill.TimeoutError)


def spin_until(condition):
    while not condition():
        time.sleep(1e-5)


class Stage:
    def __init__(self):
        self.gate = threading.Lock()  # Not an Event: those run code that the tripwire follows.
        self.gate.acquire()
        self.futures, self.runs = [], []
        self.callbacks, self.queued = [], []
        self.pipelines = []
        self.worker_tripwire = None
        self.views = []  # Each must still run a task afterwards.
        self.clean_up = lambda: None
        self.unblock = lambda: None  # Ends what a shutdown would wait for in vain.

    def open(self, workers, kind=taskmill.ThreadPoolExecutor, **options):
        self.errors, self.most_workers = [], workers
        if self.worker_tripwire is not None:
            options["thread_factory"] = self.make_followed_thread
        self.pool = kind(workers, on_error=self.errors.append, **options)

    def make_followed_thread(self, target, name):
        def run():
            with self.worker_tripwire:
                target()

        # CPython 3.12 crashes if a second thread begins to trace opcodes while one does.
        is_followed = sys.version_info[:2] != (3, 12) or name.endswith("_0")
        return threading.Thread(target=run if is_followed else target, name=name)

    def open_gate(self):
        with suppress(RuntimeError):
            self.gate.release()

    def submit(self, submit=None):
        future = (submit or self.pool.submit)(self.runs.append, object())
        self.futures.append(future)
        return future

    def occupy(self, queued):
        """Hold a worker at the gate, and return the futures of the tasks queued behind it."""
        holder = self.pool.submit(self.gate.acquire)
        spin_until(holder.running)
        self.futures.append(holder)
        self.queued = [self.submit() for _ in range(queued)]
        for future in self.queued:
            future.add_done_callback(self.callbacks.append)
        return self.queued

    def wait_elsewhere(self, future):
        threading.Thread(target=concurrent.futures.wait, args=([future],)).start()
        spin_until(lambda: future._waiters)

    def verify(self, lost_callbacks):
        """Any of these waits may hang, which the watchdog reports."""
        pool = self.pool
        self.open_gate()
        self.clean_up()
        taskmill.wait(self.futures)
        spin_until(lambda: (stats := pool.stats()).active == stats.queued == 0)
        if pool.state == taskmill.State.RUNNING:
            width = pool.stats().max_workers
            together = threading.Barrier(width)
            for future in [pool.submit(together.wait) for _ in range(width)]:
                future.result()
            for view in self.views:
                view.submit(int).result()
        pool.shutdown()
        for thread in threading.enumerate():
            if thread.is_alive() and not thread.daemon and thread is not threading.main_thread():
                thread.join()
        stats = pool.stats()
        assert_counters_add_up(stats)
        assert (stats.state, stats.workers) == (taskmill.State.TERMINATED, 0), stats
        assert stats.largest_workers <= self.most_workers, stats
        assert len(set(self.runs)) == len(self.runs), "a task ran twice"
        assert len(set(self.callbacks)) == len(self.callbacks), "a callback fired twice"
        assert len(self.queued) - len(self.callbacks) <= lost_callbacks, "lost callbacks"
        assert all(isinstance(error, TURNED_AWAY) for error in self.errors), self.errors


def ctrl_c(stage):
    raise KeyboardInterrupt


def submit(stage):
    with suppress(taskmill.RejectedError):
        stage.submit()


def cancel(stage):
    for future in stage.futures[:]:
        future.cancel()
    for flow in stage.pipelines:
        flow.stats(), flow.close()


HANDLERS = {
    "ctrl_c": ctrl_c,
    "submit": submit,
    "cancel": cancel,
    "shutdown": lambda stage: (stage.unblock(), stage.pool.shutdown()),
    "shutdown_now": lambda stage: stage.pool.shutdown_now(),
}


class Sweep:
    def __init__(self, scene, patience):
        self.scene, self.patience = scene, patience
        self.unraisable = []
        self.began = time.monotonic()
        sys.unraisablehook = lambda failure: self.unraisable.append(failure.exc_type)
        threading.excepthook = lambda failure: self.give_up(repr(failure.exc_value))
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self):
        while time.monotonic() - self.began < self.patience:
            time.sleep(0.1)
        faulthandler.dump_traceback_later(5, exit=True)  # In case the dump hangs too.
        print(f"{self.title} ({self.tripwire.place}) hangs", file=sys.stderr, flush=True)
        self.give_up(f"a hang\n{self.stage.pool.dump()}")

    def give_up(self, problem):
        print(f"{self.title} ({self.tripwire.place}): {problem}", file=sys.stderr, flush=True)
        faulthandler.dump_traceback()
        os._exit(1)

    def play(self, handler, position):
        """Returns whether the scene has that many points."""
        self.began, self.title = time.monotonic(), f"{self.scene}: {handler} at point {position}"
        stage = self.stage = Stage()

        def handle():
            if handler != "ctrl_c":  # The handler may have good reason to wait for a worker.
                stage.open_gate()
            HANDLERS[handler](stage)

        tripwire = self.tripwire = Tripwire(position, handle, stage.open_gate)
        on_worker = self.scene in WORKER_SCENES
        stage.worker_tripwire = tripwire if on_worker else None
        call = (SCENES | WORKER_SCENES)[self.scene](stage)
        if taskmill.COMPILED:  # The tripwire cannot see it park.
            stage.open_gate()
        self.unraisable.clear()
        raised = []
        try:
            with suppress(*TURNED_AWAY), nullcontext() if on_worker else tripwire:
                call()
        except KeyboardInterrupt:
            raised.append(KeyboardInterrupt)
        pressed = handler == "ctrl_c" and tripwire.place is not None
        assert raised + self.unraisable == [KeyboardInterrupt] * pressed, "Ctrl-C went astray"
        stage.verify(lost_callbacks=pressed)  # It may land on the very call of a callback.
        return tripwire.place is not None

    def run(self, handler, positions):
        """Returns how many points it has tried."""
        try:
            return len(list(itertools.takewhile(partial(self.play, handler), positions)))
        except BaseException:
            self.give_up(traceback.format_exc())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", choices=SCENES | WORKER_SCENES)
    parser.add_argument("handlers", nargs="+", choices=HANDLERS)
    parser.add_argument("--first", type=int, default=0, help="the point to begin at")
    parser.add_argument("--take-turns", action="store_true", help="one handler for each point")
    parser.add_argument("--patience", type=float, default=HANG_TIMEOUT)
    options = parser.parse_args()
    gc.disable()  # The finalizers of earlier pools would shift the points.
    sweep = Sweep(options.scene, options.patience)
    stride, tried = len(options.handlers) if options.take_turns else 1, 0
    step = LARGE_SCENES.get(options.scene, 1) if options.take_turns else 1
    for turn, handler in enumerate(options.handlers):
        positions = itertools.count(options.first + turn % stride * step, stride * step)
        tried += sweep.run(handler, positions)
    print(tried)


if __name__ == "__main__":
    main()
