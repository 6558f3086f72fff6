"""Work that must not hold others up: crowds of workers, nested waits, Ctrl-C and the GIL."""

import concurrent.futures
import ctypes
import os
import random
import signal
import threading
import time
from functools import partial
from itertools import pairwise

import taskmill

from ..measure import check, settled_cpu_time
from ..model import CPU, FREE_THREADED, PURE, STANDARD, TASKMILL, TIME, Case, Target
from ..work import WORKERS, busy_machine, echo, occupied, on_pool, round_trip

LIBRARIES = {STANDARD: concurrent.futures, TASKMILL: taskmill, PURE: taskmill}
OURS = (TASKMILL, PURE)
TWO_POOLS = "two standard pools"
WAITED = "ms waited"

# Starting and ending threads is most of the cost. Quadratic work is tens of times that.
LINEAR = 1 / 3
KEEP_ALIVE = 1
SUBTASK = 0.01
CTRL_C_MILLISECONDS = 100
SUBMIT_MILLISECONDS = 10
LONG_RANGE = 0.3


def start_workers(pool, count):
    """Keeps `count` workers busy until the event that this returns is set."""
    started, release = threading.Semaphore(0), threading.Event()
    for _ in range(count):
        pool.submit(lambda: (started.release(), release.wait()))
    for _ in range(count):
        started.acquire()
    return release


def chain_of_waiters(make_pool, count):
    """Each worker waits for the task of the one before."""
    started, release = threading.Semaphore(0), threading.Event()

    def link(wait):
        started.release()
        return wait() + 1

    cpu = settled_cpu_time()
    with make_pool(count) as pool:
        wait = release.wait
        for _ in range(count):
            wait = pool.submit(link, wait).result
            started.acquire()
        release.set()
        check(wait(), count + 1)
    return {CPU: (settled_cpu_time() - cpu) / count * 1e6}


def workers_expiring(library, count):
    """The standard pool's workers never expire, so they sleep as long and find it shut down."""
    expires = library is taskmill
    started, released = threading.Semaphore(0), threading.Semaphore(0)
    gates = [threading.Event() for _ in range(count)]

    def task(gate):
        started.release()
        gate.wait()
        released.release()
        if not expires:
            time.sleep(KEEP_ALIVE)

    options = {"keep_alive": KEEP_ALIVE, "allow_core_timeout": True} if expires else {}
    with library.ThreadPoolExecutor(count, **options) as pool:
        for gate in gates:
            pool.submit(task, gate)
            started.acquire()
        threads = list(pool._threads)
        check(len(threads), count)
        if not expires:
            pool.shutdown(wait=False)
        cpu = settled_cpu_time()
        for gate in gates:  # One by one, or their fight for the GIL would hide the rest.
            gate.set()
            released.acquire()
        for thread in threads:
            thread.join()
        return {CPU: (settled_cpu_time() - cpu) / count * 1e6}


def parents_and_subtasks(library, count, workers=16):
    """Ours share one pool. The standard pool would deadlock, so its subtasks get another."""

    def parent(item):
        (pool if library is taskmill else second).submit(time.sleep, SUBTASK).result()
        return item

    make_pool = partial(library.ThreadPoolExecutor, workers)
    with make_pool() as second, make_pool() as pool:
        start = time.perf_counter()
        futures = [pool.submit(parent, item) for item in range(count)]
        check([future.result() for future in futures], list(range(count)))
        return {TIME: (time.perf_counter() - start) / count * 1e6}


def cancel_watched(library, count):
    """Until the watcher has heard of them all, which the standard pool leaves to a worker."""
    with library.ThreadPoolExecutor(WORKERS) as pool:
        with occupied(pool):
            futures = [pool.submit(echo, item) for item in range(count)]
            watcher = threading.Thread(target=concurrent.futures.wait, args=(futures,))
            watcher.start()
            while not all(future._waiters for future in futures):
                time.sleep(0.001)
            start = time.perf_counter()
            cancelled = [future.cancel() for future in futures]
        watcher.join()
        elapsed = time.perf_counter() - start
    check(all(cancelled), True)
    return {TIME: elapsed / count * 1e6}


def read_map(_library, pool, task, count):
    return list(pool.map(task, range(count)))


def read_as_completed(library, pool, task, count):
    return list(library.as_completed([pool.submit(task, item) for item in range(count)]))


def ctrl_c_latency(library, read, count):
    """From the signal to the exception, while the tasks are 5 ms of Python each."""
    pressed, answered = [], []

    def task(item):
        if item == 10:
            pressed.append(time.perf_counter())
            os.kill(os.getpid(), signal.SIGINT)
        end = time.thread_time() + 0.005
        while not answered and time.thread_time() < end:
            sum(range(100))

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with library.ThreadPoolExecutor(WORKERS) as pool:
            try:
                read(library, pool, task, count)
            except KeyboardInterrupt:
                answered.append(time.perf_counter())
    finally:
        signal.signal(signal.SIGINT, previous)
    check(len(answered), 1)
    return {WAITED: (answered[0] - pressed[0]) * 1e3}


def by_submit(pool, function, items):
    futures = [pool.submit(function, item) for item in items]
    return (future.result() for future in futures)


def by_map(pool, function, items):
    return pool.map(function, items)


def stall_behind_c_tasks(library, run_all, count=24):
    """The longest that another thread waits for the GIL, while one worker sorts long lists."""
    numbers = random.Random(0).sample(range(100_000), 100_000)
    with library.ThreadPoolExecutor(1) as pool:
        release = start_workers(pool, 1)
        results, last = run_all(pool, sorted, [numbers] * count), pool.submit(int)
        moments = [time.perf_counter()]
        release.set()
        while not last.done():
            time.sleep(0.001)
            moments.append(time.perf_counter())
        check([result[-1] for result in results], [len(numbers) - 1] * count)
    return {WAITED: max(later - earlier for earlier, later in pairwise(moments)) * 1e3}


def submit_behind_a_range(library, workers=8):
    """A round trip while one worker is in a long native call and the others are idle."""
    begun = threading.Semaphore(0)

    @ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
    def kernel(_start, _stop, _context):
        begun.release()
        time.sleep(LONG_RANGE)

    def loop():
        if library is taskmill:
            taskmill.parallel_for(taskmill.NativeKernel(kernel), 2, grain=1, pool=pool)
        else:
            pool.submit(kernel, 1, 2, None)
            kernel(0, 1, None)

    with library.ThreadPoolExecutor(workers) as pool:
        start_workers(pool, workers).set()
        time.sleep(0.05)  # For the workers to park.
        caller = threading.Thread(target=loop)
        caller.start()
        for _ in range(2):
            begun.acquire()
        start = time.perf_counter()
        check(pool.submit(echo, 1).result(), 1)
        elapsed = time.perf_counter() - start
        caller.join()
    return {WAITED: elapsed * 1e3}


def on_library(name, measure, *args):
    """By name, since a module cannot be sent to a contender's process."""
    return measure(LIBRARIES[name], *args)


def on_each_library(measure, *args):
    return {name: partial(on_library, name, measure, *args) for name in LIBRARIES}


def round_trip_on_a_busy_machine(library, count):
    """A thread that yields its CPU then loses a time slice."""
    with busy_machine():
        return on_pool(partial(library.ThreadPoolExecutor, WORKERS), round_trip, count)


def cases(quick):
    shrink = 4 if quick else 1

    waiters = 1_000 // shrink
    pools = {name: library.ThreadPoolExecutor for name, library in LIBRARIES.items()}
    pools["ForkJoinPool"] = taskmill.ForkJoinPool
    yield Case(
        f"{waiters:,} workers, each waiting for the one before",
        {name: partial(chain_of_waiters, make, waiters) for name, make in pools.items()},
        [Target(name, LINEAR, [STANDARD]) for name in (*OURS, "ForkJoinPool")],
        rounds=3,
    )
    yield Case(
        f"{2_000 // shrink:,} workers that expire together",
        on_each_library(workers_expiring, 2_000 // shrink),
        [Target(name, LINEAR, [STANDARD]) for name in OURS],
        rounds=3,
    )

    contenders = on_each_library(parents_and_subtasks, 320)
    yield Case(
        "320 tasks that each wait for a 10 ms subtask, on 16 workers",
        {TWO_POOLS: contenders.pop(STANDARD), **contenders},
        [Target(name, 1 / 1.3, [TWO_POOLS]) for name in OURS],
        rounds=3,
    )
    yield Case(
        "cancelling 500 futures that the standard wait watches",
        on_each_library(cancel_watched, 500),
        [Target(name, 1 / 10, [STANDARD]) for name in OURS],
    )

    for way, read in {"map": read_map, "as_completed": read_as_completed}.items():
        yield Case(
            f"Ctrl-C during {way}",
            on_each_library(ctrl_c_latency, read, 1_000 // shrink),
            [Target(name, CTRL_C_MILLISECONDS) for name in OURS],
            rounds=3,
        )
    for way, run_all in [] if FREE_THREADED else [("submit", by_submit), ("map", by_map)]:
        yield Case(
            f"waiting for the GIL behind C functions, by {way}",
            on_each_library(stall_behind_c_tasks, run_all),
            [Target(name, 1 / 1.5, [STANDARD]) for name in OURS],
            rounds=3,
        )
    yield Case(
        "a submit during a long native range",
        on_each_library(submit_behind_a_range),
        [Target(name, SUBMIT_MILLISECONDS) for name in OURS],
        rounds=3,
    )
    yield Case(
        "a round trip while other programs use every CPU",
        on_each_library(round_trip_on_a_busy_machine, 4_000 // shrink),
        [Target(name, 1 / 3, [STANDARD]) for name in OURS],
    )
