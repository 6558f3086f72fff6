"""When a scheduled pool runs things. Most of it on a clock that the test moves."""

import concurrent.futures
import datetime
import gc
import math
import random
import threading
import time
import tracemalloc
import weakref
from itertools import pairwise

import pytest
from support import HANG_TIMEOUT, assert_counters_add_up, occupied, wait_until

import taskmill
from taskmill import ScheduledThreadPoolExecutor
from taskmill._core.base.clock import CLOCKS, Clock
from taskmill.testing import manual_clock

HOUR = 3600
START = datetime.datetime(2030, 1, 1, tzinfo=datetime.timezone.utc)
PERIODIC = ["schedule_at_fixed_rate", "schedule_with_fixed_delay"]


@pytest.fixture
def time_line():
    with manual_clock(START) as clock:
        yield TimeLine(clock)


class TimeLine:
    """A manual clock, in seconds from its start."""

    def __init__(self, clock):
        self.clock = clock

    @property
    def now(self):
        return (self.clock.now() - START).total_seconds()

    def move_to(self, moment):
        self.clock.advance(max(moment - self.now, 0))

    def recorder(self, *durations):
        """A task that notes when it starts, and whose first runs take these durations."""
        starts, left = [], list(durations)

        def task():
            starts.append(self.now)
            if left:
                self.clock.advance(left.pop(0))

        return task, starts


@pytest.fixture
def pool(time_line, make_pool):
    return make_pool(kind=ScheduledThreadPoolExecutor)


def test_it_is_a_thread_pool_of_one_worker_by_default(make_pool):
    pool = make_pool(kind=ScheduledThreadPoolExecutor)
    assert isinstance(pool, taskmill.ThreadPoolExecutor)
    assert pool.stats().max_workers == 1
    assert pool.submit(pow, 2, 5).result() == 32
    assert list(pool.map(abs, [-1, -2])) == [1, 2]
    assert pool.invoke_any([lambda: "first"]) == "first"


def test_factories(make_pool):
    resizable = make_pool(3, kind=taskmill.scheduled_pool, thread_name_prefix="timers")
    single = make_pool(kind=taskmill.single_thread_scheduled_pool)
    assert resizable.stats().max_workers == 3
    assert resizable.schedule(0, threading.current_thread).result().name == "timers_0"
    resizable.resize(max_workers=2)
    assert isinstance(single, ScheduledThreadPoolExecutor)
    with pytest.raises(TypeError, match="resized"):
        single.resize(max_workers=2)


def test_a_task_runs_when_due_and_not_before(time_line, pool):
    future = pool.schedule(10, dict, [(1, 2)], delay=3, fn=4)
    assert isinstance(future, taskmill.ScheduledFuture)
    assert isinstance(future, concurrent.futures.Future)
    assert future.remaining() == 10
    time_line.move_to(9.75)
    assert (future.done(), future.remaining()) == (False, 0.25)
    time_line.move_to(10)
    assert future.result(0) == {1: 2, "delay": 3, "fn": 4}
    assert future.remaining() == 0


def test_tasks_run_by_due_time_and_then_in_order(time_line, pool):
    rng, ran = random.Random(5), []
    entries = [(rng.randrange(1, 20), number) for number in range(1000)]
    futures = {entry: pool.schedule(entry[0], ran.append, entry) for entry in entries}
    for entry in rng.sample(entries, 400):
        assert futures.pop(entry).cancel()
    for moment in range(1, 20):
        time_line.move_to(moment)
        assert ran == sorted(entry for entry in futures if entry[0] <= moment)


@pytest.mark.parametrize("delay", [0, -1, -math.inf, -(10**400), datetime.timedelta(days=-1)])
def test_a_negative_delay_means_now_and_does_not_jump_the_queue(pool, delay):
    ran = []
    with occupied(pool):
        pool.schedule(0, ran.append, "first")
        future = pool.schedule(delay, ran.append, "second")
    future.result(HANG_TIMEOUT)
    assert ran == ["first", "second"]


@pytest.mark.parametrize("delay", [math.inf, 1e300, 10**400, datetime.timedelta.max])
def test_a_huge_delay_is_never_due_and_does_not_hold_up_shutdown(make_pool, delay):
    pool = make_pool(kind=ScheduledThreadPoolExecutor)
    future = pool.schedule(delay, int)
    assert future.remaining() > 1e8
    assert pool.schedule(0, int).result(HANG_TIMEOUT) == 0
    pool.shutdown(timeout=HANG_TIMEOUT)
    assert future.cancelled()


@pytest.mark.parametrize("method", PERIODIC)
def test_durations_may_be_timedeltas(time_line, pool, method):
    task, starts = time_line.recorder()
    getattr(pool, method)(datetime.timedelta(minutes=1), datetime.timedelta(hours=1), task)
    time_line.move_to(60 + HOUR)
    assert starts == [60, 60 + HOUR]


@pytest.mark.parametrize("method", PERIODIC)
def test_an_infinite_period_runs_once(time_line, pool, method):
    task, starts = time_line.recorder()
    future = getattr(pool, method)(0, math.inf, task)
    time_line.move_to(1e8)
    assert starts == [0]
    assert future.remaining() == math.inf


BAD_DURATIONS = [
    (math.nan, ValueError),
    ("1", TypeError),
    (None, TypeError),
    (datetime.datetime(2030, 1, 1), TypeError),
]


@pytest.mark.parametrize(("delay", "error"), BAD_DURATIONS)
def test_a_bad_delay_is_an_error_at_the_call(pool, delay, error):
    with pytest.raises(error, match="delay"):
        pool.schedule(delay, int)
    for method in PERIODIC:
        with pytest.raises(error, match="initial_delay"):
            getattr(pool, method)(delay, 1, int)
    assert pool.stats().submitted == 0


@pytest.mark.parametrize(
    ("period", "error"),
    [*BAD_DURATIONS, (0, ValueError), (-1, ValueError), (datetime.timedelta(), ValueError)],
)
def test_a_bad_period_is_an_error_at_the_call(pool, period, error):
    with pytest.raises(error, match="period"):
        pool.schedule_at_fixed_rate(0, period, int)
    with pytest.raises(error, match=r"\bdelay"):
        pool.schedule_with_fixed_delay(0, period, int)
    assert pool.stats().submitted == 0


def test_a_forgotten_or_misplaced_argument_is_an_error_at_the_call(pool):
    with pytest.raises(TypeError, match="delay"):
        pool.schedule(print, 5)
    with pytest.raises(TypeError, match="callable"):
        pool.schedule(5, None)
    with pytest.raises(TypeError, match="period"):
        pool.schedule_at_fixed_rate(5, print, "tick")


@pytest.mark.parametrize(
    "option", [{"queue": taskmill.FifoQueue()}, {"catch_up": "no"}, {"stop_on_error": "no"}]
)
def test_a_wrong_option_is_named(option):
    with pytest.raises(TypeError, match=next(iter(option))):
        ScheduledThreadPoolExecutor(**option)


def test_a_fixed_rate_does_not_drift_though_every_run_is_late(time_line, pool):
    task, starts = time_line.recorder()
    pool.schedule_at_fixed_rate(0.499, 0.01, time_line.clock.advance, 0.004)  # It has the worker.
    future = pool.schedule_at_fixed_rate(0.5, 0.01, task)
    time_line.move_to(10.495)
    assert starts == pytest.approx([0.5 + k * 0.01 + 0.003 for k in range(1000)], abs=1e-7)
    assert time_line.now + future.remaining() == pytest.approx(10.5, abs=1e-12)


def test_a_tiny_period_does_not_overflow_into_never(make_pool):
    pool, ticks = make_pool(kind=ScheduledThreadPoolExecutor), threading.Semaphore(0)
    future = pool.schedule_at_fixed_rate(0, 5e-324, ticks.release)
    assert ticks.acquire(timeout=HANG_TIMEOUT)
    pool.submit(int).result(HANG_TIMEOUT)
    assert future.remaining() == 0


def test_runs_missed_in_an_overrun_are_skipped(time_line, pool):
    task, starts = time_line.recorder(35)
    future = pool.schedule_at_fixed_rate(10, 10, task)
    time_line.move_to(10)
    assert (starts, future.remaining()) == ([10], 5)
    time_line.move_to(60)
    assert starts == [10, 50, 60]


def test_catch_up_makes_up_the_missed_runs(time_line, make_pool):
    pool = make_pool(kind=ScheduledThreadPoolExecutor, catch_up=True)
    task, starts = time_line.recorder(35)
    pool.schedule_at_fixed_rate(10, 10, task)
    time_line.move_to(50)
    assert starts == [10, 45, 45, 45, 50]


@pytest.mark.parametrize("catch_up", [False, True])
def test_a_fixed_delay_counts_from_the_end_of_a_run(time_line, make_pool, catch_up):
    pool = make_pool(kind=ScheduledThreadPoolExecutor, catch_up=catch_up)
    task, starts = time_line.recorder(35, 2)
    pool.schedule_with_fixed_delay(5, 10, task)
    time_line.move_to(81)
    assert starts == [5, 50, 62, 72]


@pytest.mark.parametrize("method", PERIODIC)
def test_runs_of_one_task_never_overlap(make_pool, method):
    pool = make_pool(4, kind=ScheduledThreadPoolExecutor, catch_up=True)
    pool.prestart()
    steps, enough = [], threading.Event()

    def task():
        steps.append("in")
        pool.submit(int).result()  # The other workers get to look at the queue.
        steps.append("out")
        if len(steps) >= 200:
            enough.set()

    getattr(pool, method)(0, 1e-9, task)
    assert enough.wait(HANG_TIMEOUT)
    pool.shutdown()
    assert all(step != following for step, following in pairwise(steps))


@pytest.mark.parametrize("method", PERIODIC)
def test_every_run_gets_the_arguments(time_line, pool, method):
    calls = []
    getattr(pool, method)(0, 1, lambda *args, **kwargs: calls.append((args, kwargs)), 1, period=2)
    time_line.move_to(1)
    assert calls == [((1,), {"period": 2})] * 2


@pytest.mark.parametrize("method", PERIODIC)
def test_cancel_between_runs(time_line, pool, method):
    task, starts = time_line.recorder()
    future = getattr(pool, method)(0, 10, task)
    time_line.move_to(10)
    assert not future.done()
    assert future.cancel()
    time_line.move_to(20)
    assert starts == [0, 10]
    assert concurrent.futures.wait([future], 0).done == {future}


@pytest.mark.parametrize("method", PERIODIC)
def test_cancel_during_a_run_makes_it_the_last(time_line, pool, gate, method):
    steps, endings = [], []

    def task():
        steps.append("began")
        gate.wait()
        steps.append("ended")

    future = getattr(pool, method)(0, 10, task)
    future.add_done_callback(endings.append)
    wait_until(lambda: steps)
    assert future.cancel()
    assert future.cancelled()
    gate.set()
    time_line.move_to(20)
    assert (steps, endings) == (["began", "ended"], [future])
    assert pool.stats().cancelled == 1
    assert_counters_add_up(pool.stats())


def test_a_running_one_shot_cannot_be_cancelled(pool, gate):
    future = pool.schedule(0, gate.wait)
    wait_until(future.running)
    assert not future.cancel()


def test_interrupt_ends_a_periodic_task(pool):
    future = pool.schedule_at_fixed_rate(0, 10, taskmill.sleep, HOUR)
    wait_until(future.running)
    assert future.interrupt()
    with pytest.raises(taskmill.CancelledError):
        future.result(HANG_TIMEOUT)
    assert pool.submit(taskmill.interrupted).result() is False


def test_cancelling_frees_the_entry_and_its_arguments_at_once(pool):
    argument = threading.Event()
    alive = weakref.ref(argument)
    futures = [pool.schedule(5, id, argument), pool.schedule_at_fixed_rate(5, 5, id, argument)]
    del argument
    assert pool.stats().queued == 2
    assert all(future.cancel() for future in futures)
    assert (pool.stats().queued, alive()) == (0, None)


def test_cancelling_many_timers_returns_their_memory(time_line, pool):
    # Start the worker first. Without the GIL a thread keeps a reference count for each code object
    # in the process, which can outweigh the timers.
    pool.schedule(0, int).result()
    time_line.move_to(0)
    # Threads that other tests' libraries have left allocate too.
    ours = [tracemalloc.Filter(True, name) for name in (__file__, f"{taskmill.__path__[0]}*")]

    def measure():
        return tracemalloc.take_snapshot().filter_traces(ours).statistics("lineno")

    tracemalloc.start()
    try:
        futures = [pool.schedule(HOUR + number, int) for number in range(10_000)]
        pending = sum(line.size for line in measure())
        while futures:
            futures.pop().cancel()
        gc.collect()
        left = measure()
    finally:
        tracemalloc.stop()
    assert sum(line.size for line in left) < pending / 20, left[:3]


def test_a_one_shot_error_goes_to_its_future(pool):
    assert isinstance(pool.schedule(0, divmod, 1, 0).exception(), ZeroDivisionError)


@pytest.mark.parametrize("method", PERIODIC)
def test_a_periodic_error_is_reported_and_the_schedule_goes_on(time_line, make_pool, method):
    errors = []
    pool = make_pool(kind=ScheduledThreadPoolExecutor, on_error=errors.append)
    future = getattr(pool, method)(0, 10, divmod, 1, 0)
    time_line.move_to(20)
    assert [type(error) for error in errors] == [ZeroDivisionError] * 3
    assert not future.done()


def test_a_periodic_error_is_logged_by_default(time_line, pool, caplog):
    pool.schedule_at_fixed_rate(0, 10, divmod, 1, 0)
    time_line.move_to(0)
    assert [(r.name, r.exc_info[0]) for r in caplog.records] == [("taskmill", ZeroDivisionError)]


@pytest.mark.parametrize("method", PERIODIC)
def test_stop_on_error_ends_the_future_instead(time_line, make_pool, method):
    errors, supply = [], [1, 2]
    pool = make_pool(kind=ScheduledThreadPoolExecutor, stop_on_error=True, on_error=errors.append)
    future = getattr(pool, method)(0, 10, supply.pop)
    time_line.move_to(30)
    assert isinstance(future.exception(0), IndexError)
    assert (errors, pool.stats().queued, pool.stats().failed) == ([], 0, 1)


def test_hooks_see_every_run(time_line, make_pool):
    class Hooked(ScheduledThreadPoolExecutor):
        def after_execute(self, task, error):
            seen.append((task.fn, task.args))

    seen = []
    pool = make_pool(kind=Hooked)
    pool.schedule_at_fixed_rate(0, 10, abs, -1)
    time_line.move_to(20)
    assert seen.count((abs, (-1,))) == 3


def test_a_periodic_task_counts_once(time_line, pool):
    pool.schedule_at_fixed_rate(0, 1, int)
    time_line.move_to(3)
    pool.shutdown()
    stats = pool.stats()
    assert (stats.submitted, stats.completed, stats.cancelled) == (1, 0, 1)


def counts_of(future):
    return future.runs, future.failures, future.missed


def sums_of(pool):
    stats = pool.stats()
    return stats.periodic_runs, stats.periodic_failures, stats.periodic_missed


def test_runs_failures_and_missed_runs_are_counted_and_outlast_the_task(time_line, make_pool):
    pool = make_pool(2, kind=ScheduledThreadPoolExecutor, on_error=id)
    overrunning = pool.schedule_at_fixed_rate(10, 10, time_line.recorder(35)[0])
    time_line.move_to(60)
    failing = pool.schedule_with_fixed_delay(0, 10, [1].pop)
    once = pool.schedule(0, int)
    time_line.move_to(80)
    pool.shutdown()
    assert [counts_of(each) for each in (overrunning, failing, once)] == [
        (5, 0, 3),
        (3, 2, 0),
        (0, 0, 0),
    ]
    assert sums_of(pool) == (8, 2, 3)


def test_the_last_run_is_counted_however_the_task_ends(time_line, make_pool):
    pool = make_pool(kind=ScheduledThreadPoolExecutor, stop_on_error=True)
    stopped = pool.schedule_at_fixed_rate(0, 10, [1].pop)
    cancelled = pool.schedule_at_fixed_rate(5, 10, lambda: cancelled.cancel())
    time_line.move_to(100)
    assert isinstance(stopped.exception(0), IndexError)
    assert (counts_of(stopped), counts_of(cancelled)) == ((2, 1, 0), (1, 0, 0))
    assert sums_of(pool) == (3, 1, 0)


def test_a_repr_says_when_a_task_is_due_and_how_it_repeats(pool):
    futures = {
        "pending call=int, due in 90 s>": pool.schedule(90, int),
        "pending call=int, never due>": pool.schedule(math.inf, int),
        "due in 3 h, every 5 min>": pool.schedule_at_fixed_rate(3 * HOUR, 300, int),
        "due in under 1 s, 0.25 s after each run>": pool.schedule_with_fixed_delay(0.5, 0.25, int),
    }
    for ending, future in futures.items():
        assert repr(future).endswith(ending)
        future.cancel()
        assert repr(future).endswith("state=cancelled>")


def test_wait_idle_waits_for_one_shots_but_not_for_periodic_tasks(time_line, pool):
    pool.schedule_at_fixed_rate(0, 10, int)
    assert pool.wait_idle(HANG_TIMEOUT)
    pool.schedule(5, int)
    assert not pool.wait_idle(0)
    time_line.move_to(5)
    assert pool.wait_idle(HANG_TIMEOUT)


def test_nothing_runs_early_on_the_real_clock(make_pool):
    pool, rng = make_pool(2, kind=ScheduledThreadPoolExecutor), random.Random(7)
    delays = [rng.uniform(0, 0.03) for _ in range(300)]
    now = time.perf_counter  # Before Python 3.13, `monotonic` ticks only every 16 ms on Windows.
    timers = [(now() + delay, pool.schedule(delay, now)) for delay in delays]
    assert all(future.result(HANG_TIMEOUT) >= due for due, future in timers)


def test_a_worker_that_waits_for_a_timer_does_not_run_it_early(make_pool):
    pool = make_pool(kind=ScheduledThreadPoolExecutor)
    due = time.perf_counter() + 0.02
    outer = pool.submit(lambda: pool.schedule(0.02, time.perf_counter).result())
    assert outer.result(HANG_TIMEOUT) >= due


def states_of(pool):
    return sorted(worker.state for worker in pool.dump().workers)


def test_one_worker_watches_the_earliest_timer_and_there_is_no_timer_thread(make_pool):
    before = set(threading.enumerate())
    pool = make_pool(3, kind=ScheduledThreadPoolExecutor)
    for _ in range(5):
        pool.schedule(HOUR, int)
    wait_until(lambda: states_of(pool) == ["TIMED_WAITING", "WAITING", "WAITING"])
    assert set(threading.enumerate()) - before == pool._threads


@pytest.mark.parametrize("workers", [1, 3])
def test_an_earlier_timer_wakes_the_watcher(make_pool, workers):
    pool = make_pool(workers, kind=ScheduledThreadPoolExecutor)
    pool.prestart()
    pool.schedule(HOUR, int)
    wait_until(lambda: "TIMED_WAITING" in states_of(pool))
    assert pool.schedule(0.001, int).result(HANG_TIMEOUT) == 0


def test_a_waiting_pool_does_not_poll_its_clock(make_pool):
    class Counting(Clock):
        def now(self):
            readings.append(None)
            return time.monotonic()

    readings = []
    CLOCKS.append(Counting())
    try:
        pool = make_pool(kind=ScheduledThreadPoolExecutor)
    finally:
        CLOCKS.pop()
    pool.schedule(0.2, int).result(HANG_TIMEOUT)
    assert len(readings) < 20


def test_timers_that_fall_due_together_spread_over_the_workers(make_pool):
    pool, meeting = make_pool(4, kind=ScheduledThreadPoolExecutor), threading.Barrier(4)
    futures = [pool.schedule(0.01, meeting.wait, HANG_TIMEOUT) for _ in range(4)]
    assert sorted(future.result() for future in futures) == [0, 1, 2, 3]


@pytest.mark.parametrize("options", [{"core_workers": 0}, {"allow_core_timeout": True}])
def test_a_timer_keeps_a_worker_beyond_keep_alive(make_pool, options):
    pool = make_pool(kind=ScheduledThreadPoolExecutor, keep_alive=0.001, **options)
    assert pool.schedule(0.03, int).result(HANG_TIMEOUT) == 0
    wait_until(lambda: pool.stats().workers == 0)


def test_shrinking_leaves_a_worker_to_watch_the_timers(make_pool):
    pool = make_pool(4, kind=ScheduledThreadPoolExecutor)
    futures = [pool.schedule(0.03, int) for _ in range(4)]
    pool.resize(max_workers=1)
    assert [future.result(HANG_TIMEOUT) for future in futures] == [0] * 4
