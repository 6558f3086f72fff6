"""Ordinary calls start no crowd of threads, run no user code under a lock, and wait asleep."""

import sys
import threading

import pytest
from kinds import every_kind, lines_said
from props import count_waiting
from support import FREE_THREADED, HANG_TIMEOUT, occupied, wait_until

import taskmill


@pytest.mark.parametrize("watch", ["wait(futures)", "list(as_completed(futures))"])
@pytest.mark.parametrize("end", ["cancel()", "set_result(None)"])
def test_ending_futures_that_the_standard_waits_watch_starts_no_thread_for_each(watch, end):
    program = f"""
        import _thread
        from concurrent.futures import as_completed, wait

        def counted(start):  # Python 3.10 has no audit event for a new thread.
            return lambda *args: (starts.append(start), start(*args))[1]

        starts, gate = [], threading.Event()
        _thread.start_new_thread = counted(_thread.start_new_thread)
        threading.Thread.start = counted(threading.Thread.start)
        with Pool(1) as pool:
            pool.submit(gate.wait)
            futures = [pool.submit(int) for _ in range(100)]
            watcher = threading.Thread(target=lambda: {watch})
            watcher.start()
            wait_until(lambda: all(future._waiters for future in futures))
            for future in futures:
                future.{end}
            watcher.join()
            gate.set()
        say(len(starts))
    """
    [starts] = lines_said(taskmill.ThreadPoolExecutor, program)
    assert 2 <= int(starts) <= 5  # The worker and the watcher are two of them.


class Proxy:
    """Like a remote method, it looks up what it lacks. It notes if the pool is locked meanwhile."""

    def __init__(self, pool, function):
        self.pool, self.function, self.found_it_locked = pool, function, False

    def __call__(self, *_):
        return self.function()

    def __getattr__(self, name):
        if not self.found_it_locked:
            other = threading.Thread(target=self.pool.stats)
            other.start()
            other.join(HANG_TIMEOUT)
            self.found_it_locked = other.is_alive()
        raise AttributeError(name)


@every_kind
def test_the_repr_of_a_future_looks_at_its_callable_outside_the_lock(make_pool, kind):
    pool = make_pool(1, kind=kind)
    proxy = Proxy(pool, int)
    with occupied(pool):
        assert "pending" in repr(pool.submit(proxy))
    assert not proxy.found_it_locked


@every_kind
def test_so_does_a_deadlock_error(make_pool, gate, kind):
    pool = make_pool(1, kind=kind)
    proxy = Proxy(pool, lambda: gate.wait() and future.result())
    future = pool.submit(proxy)
    gate.set()
    assert isinstance(future.exception(2 * HANG_TIMEOUT), taskmill.DeadlockError)
    assert not proxy.found_it_locked


def test_so_does_the_error_for_a_wait_out_of_order(make_pool):
    pool = make_pool(kind=taskmill.single_thread_pool)
    proxy = Proxy(pool, int)
    future = pool.submit(lambda: pool.submit(proxy).result())
    assert isinstance(future.exception(2 * HANG_TIMEOUT), taskmill.DeadlockError)
    assert not proxy.found_it_locked


@every_kind
def test_so_does_the_dump_of_a_task_that_waits_for_a_map(make_pool, gate, kind):
    pool = make_pool(2, kind=kind)
    proxy = Proxy(pool, gate.wait)
    results = pool.map(proxy, [0])
    wait_until(lambda: any(worker.task for worker in pool.dump().workers))
    pool.submit(next, results)
    wait_until(lambda: proxy.found_it_locked or count_waiting(pool))
    assert not proxy.found_it_locked


@pytest.mark.skipif(not FREE_THREADED, reason="only there do CPython's locks yield the CPU")
@pytest.mark.skipif(sys.platform != "linux", reason="counts one thread's context switches")
def test_a_wait_sleeps_without_first_yielding_to_a_busy_thread_again_and_again():
    program = """
        import resource

        def count_turns_lost():
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
            taskmill.sleep(0.001)
            return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw - before

        def compute():
            while not counts:
                pass

        counts = []
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        threading.Thread(target=compute).start()
        counts += sorted(count_turns_lost() for _ in range(21))
        say(counts[10])
    """
    [median] = lines_said(taskmill.ThreadPoolExecutor, program)
    assert int(median) < 5  # A thread that waits for a `threading.Lock` yields 40 times.
