"""The pools and the ways of using them that several suites share."""

import concurrent.futures
import itertools
import operator
import random
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from functools import partial

import taskmill

from .measure import timed

WORKERS = 2
FAN_OUT = 16
WARM_UP = 200
CAPACITY = 1_000
PRIORITIES = 100

# It ends by itself when its parent does.
HOG = """
import os
parent = os.getppid()
print(flush=True)
while os.getppid() == parent:
    sum(range(100_000))
"""

standard_pool = partial(concurrent.futures.ThreadPoolExecutor, WORKERS)
taskmill_pool = partial(taskmill.ThreadPoolExecutor, WORKERS)


def echo(value):
    """The trivial task."""
    return value


def burst(pool, count, fn=echo):
    submit = pool.submit
    futures = [submit(fn, item) for item in range(count)]
    return [future.result() for future in futures]


def round_trip(pool, count, fn=echo):
    submit = pool.submit
    return [submit(fn, item).result() for item in range(count)]


def fan_out(pool, count, fn=echo):
    submit, results = pool.submit, []
    for start in range(0, count, FAN_OUT):
        futures = [submit(fn, item) for item in range(start, min(start + FAN_OUT, count))]
        results += [future.result() for future in futures]
    return results


def mapped(pool, count, fn=echo, **options):
    return list(pool.map(fn, range(count), **options))


def executed(pool, count, fn=echo):
    """Tasks that nobody holds a future of; the last to finish says so."""
    results, finished = [], threading.Event()

    def record(item):
        results.append(fn(item))
        if len(results) == count:
            finished.set()

    execute = getattr(pool, "execute", pool.submit)
    for item in range(count):
        execute(record, item)
    finished.wait()
    return results


def on_pool(make_pool, use, count, same=operator.eq):
    """Times `use(pool, count)`, which returns its items, on a pool that is already warm."""
    with make_pool() as pool:
        use(pool, WARM_UP)
        return timed(partial(use, pool, count), count, list(range(count)), same)


@contextmanager
def busy_machine():
    """Keeps another program computing on each CPU."""
    with ExitStack() as hogs:
        for _ in range(taskmill.sizing.cpu_count()):
            hog = subprocess.Popen([sys.executable, "-c", HOG], stdout=subprocess.PIPE)
            hogs.enter_context(hog)
            hogs.callback(hog.kill)
            hog.stdout.readline()
        yield


@contextmanager
def occupied(pool):
    """Keeps every worker busy, so that whatever is submitted meanwhile stays queued."""
    started, release = threading.Barrier(WORKERS + 1), threading.Event()
    for _ in range(WORKERS):
        pool.submit(lambda: (started.wait(), release.wait()))
    started.wait()
    try:
        yield
    finally:
        release.set()


def priority_pool():
    return taskmill_pool(queue=taskmill.PriorityQueue())


def blocking_pool():
    queue = taskmill.FifoQueue(CAPACITY)
    return taskmill.fixed_pool(WORKERS, queue=queue, on_reject=taskmill.Block())


def submit_in_order(pool, count):
    submit = pool.submit
    return [submit(echo, item) for item in range(count)]


def submit_by_priority(pool, count):
    submits = [pool.with_priority(priority).submit for priority in range(PRIORITIES)]
    random.Random(0).shuffle(submits)
    return [submit(echo, item) for item, submit in zip(range(count), itertools.cycle(submits))]
