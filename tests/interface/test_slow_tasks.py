"""The option warn_after."""

import math
import os
import queue
import threading
import time
import weakref
from datetime import timedelta

import pytest
from support import HANG_TIMEOUT, is_freed, run_program, wait_until

import taskmill
from taskmill._core.base.clock import CLOCKS, Clock
from taskmill.testing import manual_clock

KINDS = [taskmill.ThreadPoolExecutor, taskmill.scheduled_pool, taskmill.ForkJoinPool]


@pytest.fixture
def clock():
    with manual_clock() as clock:
        yield clock


def stuck(gate):
    gate.wait()  # the line that is stuck


@pytest.mark.parametrize("kind", KINDS)
def test_a_slow_task_is_reported_once_with_its_pool_and_stack(clock, make_pool, gate, caplog, kind):
    pool = make_pool(2, kind=kind, thread_name_prefix="db", warn_after=timedelta(seconds=30))
    pool.submit(stuck, gate)
    clock.advance(29.9)
    assert (caplog.messages, pool.stats().slow) == ([], 0)
    clock.advance(0.1)
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("taskmill", "WARNING")
    assert record.message.startswith("stuck is still running after 30 s (pool 'db'). db_0 is at:")
    assert "the line that is stuck" in record.message
    clock.advance(timedelta(days=365))
    assert (len(caplog.records), pool.stats().slow) == (1, 1)


def test_time_in_the_queue_and_earlier_tasks_do_not_count(clock, make_pool, caplog):
    pool = make_pool(1, warn_after=10)
    for _ in range(20):
        pool.submit(clock.advance, 9)
    pool.shutdown()
    assert (caplog.messages, pool.stats().slow) == ([], 0)


@pytest.mark.parametrize("kind", KINDS)
def test_each_item_of_a_map_is_a_task(clock, make_pool, caplog, kind):
    pool = make_pool(1, kind=kind, warn_after=10)
    list(pool.map(clock.advance, [9, 9, 11, 9, 25, 9]))
    assert pool.stats().slow == 2
    assert caplog.messages[0].startswith("ManualClock.advance is still running")


def test_each_run_of_a_periodic_task_is_timed_by_itself(clock, make_pool):
    pool, durations = make_pool(kind=taskmill.scheduled_pool, warn_after=10), [9, 9, 11, 9, 11]
    pool.schedule_with_fixed_delay(0, 100, lambda: clock.advance(durations.pop(0)))
    clock.advance(500)
    assert (durations, pool.stats().slow) == ([], 2)


def test_a_forked_task_and_the_one_that_it_runs_in_are_both_slow(clock, make_pool, gate, caplog):
    def outer():
        taskmill.fork(stuck, gate).result()

    pool = make_pool(1, kind=taskmill.ForkJoinPool, warn_after=10)
    pool.submit(outer)
    clock.advance(10)
    assert {text.split()[0].split(".")[-1] for text in caplog.messages} == {"outer", "stuck"}


def test_one_function_is_logged_once_a_minute_with_the_number_left_out(clock, make_pool, caplog):
    pool = make_pool(1, warn_after=0.125)
    list(pool.map(clock.advance, [0.25] * 500))
    assert (pool.stats().slow, len(caplog.messages)) == (500, 3)
    assert ["239 more left out" in text for text in caplog.messages] == [False, True, True]


def test_one_function_does_not_silence_another_of_the_same_name(clock, make_pool, gate, caplog):
    pool = make_pool(4, warn_after=1)
    for function in [lambda: gate.wait(), lambda: stuck(gate)] * 2:
        pool.submit(function)
    clock.advance(1)
    assert (pool.stats().slow, len(caplog.messages)) == (4, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_on_the_real_clock_it_is_never_early_and_wakes_after_a_rest(make_pool, caplog, kind):
    pool, releases = make_pool(1, kind=kind, warn_after=0.02), queue.SimpleQueue()
    for count in (1, 2):
        began, future = time.perf_counter(), pool.submit(releases.get)
        wait_until(lambda count=count: pool.stats().slow == count and caplog.messages)
        assert time.perf_counter() - began >= 0.02
        releases.put(None)
        future.result()
        time.sleep(0.02)  # Only so that the watch is likely to have stopped.
    assert caplog.messages[0].endswith("is directly in that call.")


def test_an_idle_pool_stops_looking(make_pool):
    class Counting(Clock):
        def now(self):
            readings.append(time.perf_counter())
            return readings[-1]

    readings = []
    CLOCKS.append(Counting())
    try:
        pool = make_pool(1, warn_after=0.001)
    finally:
        CLOCKS.pop()
    assert readings == []
    pool.submit(int).result()
    wait_until(lambda: time.perf_counter() - readings[-1] > 0.1)  # Fifty looks' time.


def test_watching_a_task_does_not_keep_its_result(clock, make_pool):
    def work():
        clock.advance(2)
        return threading.Event()

    result = weakref.ref(make_pool(1, warn_after=1).submit(work).result())
    wait_until(lambda: is_freed(result))


def test_a_log_handler_that_blocks_holds_up_nothing(clock, make_pool, gate, caplog, monkeypatch):
    monkeypatch.setattr(caplog.handler, "emit", lambda _: gate.wait())
    pool = make_pool(2, warn_after=1)
    for count in (1, 2):
        pool.submit(stuck, gate)
        clock.advance(1)
        assert pool.stats().slow == count
    gate.set()
    pool.shutdown(timeout=HANG_TIMEOUT)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("value", "error"),
    [(0, ValueError), (-1, ValueError), (math.nan, ValueError), ("1", TypeError)],
)
def test_a_bad_value_is_named(kind, value, error):
    with pytest.raises(error, match="warn_after"):
        kind(warn_after=value)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_watches_its_own_tasks():
    finished = run_program("""
        import os, time, taskmill
        pool = taskmill.ThreadPoolExecutor(1, warn_after=0.01)

        def work():
            while not pool.stats().slow:
                time.sleep(0.001)

        pool.submit(work).result()
        if os.fork() == 0:
            assert pool.stats().slow == 0
            pool.submit(work).result()
            os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert finished.stdout == "7\n"


def test_each_attempt_counts_once_and_a_pause_not_at_all(clock, make_pool):
    pool, durations = make_pool(1, warn_after=10), [9, 9, 11, 9]

    def attempt():
        clock.advance(durations.pop(0))
        raise OSError

    future = pool.with_timeout(60).with_retry(4, on=OSError, delay=20).submit(attempt)
    clock.advance(1000)
    assert isinstance(future.exception(0), OSError)
    assert (durations, pool.stats().slow) == ([], 1)
