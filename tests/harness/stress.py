"""Push tasks through every kind of pool, and check that none is lost, repeated or left hanging.

The seed fixes each round's pool and the choices of its threads; the system still picks the
schedule, so repeat a failing round (--round N --seconds 60) until it fails again.
"""

import argparse
import ctypes
import faulthandler
import gc
import itertools
import os
import random
import signal
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import contextmanager

from stress_chaos import ChaosRound
from stress_views import ViewsRound
from stress_volume import VolumeRound
from view_props import with_every_option

import taskmill

KINDS = {"volume": VolumeRound, "chaos": ChaosRound, "views": ViewsRound}
LARGEST_ROUND = 400_000
# A short interval makes threads that share the GIL change places in the middle of pool calls.
SWITCH_INTERVALS = dict.fromkeys(KINDS, (5e-3, 1e-4, 1e-6)) | {"volume": (5e-3, 5e-3, 2e-4)}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--tasks", type=int, default=1_000_000, help="stop after this many tasks")
    length.add_argument("--seconds", type=float, help="stop after this long instead")
    parser.add_argument("--only", choices=KINDS, help="run one kind of round")
    parser.add_argument("--round", type=int, help="repeat the round with this number")
    parser.add_argument("--patience", type=float, default=60, help="seconds that count as a hang")
    return parser.parse_args()


def report_hang(title):
    print(f"HANG in {title}", file=sys.stderr)
    for pool in taskmill.pools():
        print(pool.dump(), file=sys.stderr)
    sys.stderr.flush()
    faulthandler.dump_traceback()
    os._exit(2)


@contextmanager
def watchdog(title, patience):
    timer = threading.Timer(patience, report_hang, (title,))
    timer.start()
    faulthandler.dump_traceback_later(patience + 10, exit=True)  # In case the GIL is stuck too.
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        faulthandler.cancel_dump_traceback_later()


def fail(title, error):
    print(f"FAILURE in {title}", file=sys.stderr)
    traceback.print_exception(error)
    sys.stderr.flush()
    os._exit(1)  # An ordinary exit would wait for the pool that has just gone wrong.


def play(number, kind, options):
    """Run one round and return how many tasks its pool accepted."""
    rng = random.Random(f"{options.seed}/{number}")
    largest = LARGEST_ROUND if options.seconds else min(LARGEST_ROUND, options.tasks // 20 + 100)
    game = KINDS[kind](rng, largest)
    title = f"--seed {options.seed} --round {number}: {game}"

    def on_unraisable(unraisable):
        if unraisable.exc_type is not KeyboardInterrupt:  # Ctrl-C may land in any finalizer.
            fail(title, unraisable.exc_value)

    sys.unraisablehook = on_unraisable
    threading.excepthook = lambda uncaught: fail(title, uncaught.exc_value)
    sys.setswitchinterval(rng.choice(SWITCH_INTERVALS[kind]))
    with watchdog(title, options.patience):
        threads_before = set(threading.enumerate())
        try:
            accepted = game.run()
            # A thread whose start Ctrl-C cut short may be on its way out, or may never have been.
            # So may one that was abandoned.
            for thread in set(threading.enumerate()) - threads_before:
                is_spare = isinstance(thread, threading._DummyThread)
                assert game.ctrl_c_count or kind == "views" or is_spare, f"{thread} outlived it"
                if thread.is_alive() and not thread.daemon:  # Spare threads end by themselves.
                    thread.join()
        except BaseException as error:
            fail(title, error)
    return accepted


def block_outside_python():
    """For good. A sleep would come back to the interpreter, and its mutexes, at every signal."""
    libc, mutex = ctypes.CDLL(None), (ctypes.c_int64 * 16)()
    libc.pthread_mutex_init(mutex, None)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)


def route_alarms_through_one_thread():
    """Handlers still run on the main thread, but no wait of any other thread is cut short.

    These interpreters abort, with no pool in the program, if a signal interrupts a thread that is
    contending for one of their internal mutexes (CPython's gh-148820).
    """
    version = sys.version_info[:3]
    affected = (3, 13) <= version < (3, 13, 14) or (3, 14) <= version < (3, 14, 5)
    if affected and hasattr(signal, "pthread_sigmask"):
        threading.Thread(target=block_outside_python, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGALRM})


def main():
    options = parse_arguments()
    faulthandler.enable()
    # Load what is imported on first use: Ctrl-C in any import can leave CPython's import lock held.
    with taskmill.ThreadPoolExecutor(1) as pool:
        pool.stats(), str(pool.dump()), list(taskmill.pipeline([0]).map(abs))
        with with_every_option(pool).group() as group:
            group.submit(taskmill.on_interrupt, int).then(repr)
    route_alarms_through_one_thread()
    gc.freeze()
    gil = "on" if getattr(sys, "_is_gil_enabled", lambda: True)() else "off"
    build = "compiled" if taskmill.COMPILED else "pure"
    print(f"seed {options.seed}, Python {sys.version.split()[0]}, GIL {gil}, {build}", flush=True)
    tasks, rounds, began = Counter(), Counter(), time.monotonic()
    for number in itertools.count() if options.round is None else itertools.repeat(options.round):
        kind = list(KINDS)[number % len(KINDS)]
        if options.only not in (None, kind) and options.round is None:
            continue
        tasks[kind] += play(number, kind, options)
        rounds[kind] += 1
        elapsed = time.monotonic() - began
        if elapsed >= options.seconds if options.seconds else tasks.total() >= options.tasks:
            break
    for kind in rounds:
        print(f"{kind}: {tasks[kind]:,} tasks in {rounds[kind]:,} rounds")
    print(f"total: {tasks.total():,} tasks in {elapsed:.1f} s; none lost, none run twice, no hang")


if __name__ == "__main__":
    main()
