"""stats(), dump(), pools(), dump_on_signal and the reprs."""

import collections
import concurrent.futures
import dataclasses
import functools
import gc
import signal
import threading
import time
import weakref

import pytest
from kinds import every_kind
from props import Lifo
from support import HANG_TIMEOUT, assert_counters_add_up, occupied, run_program, wait_until

import taskmill
from taskmill import FifoQueue, State

HOUR = 3600


def assert_stats(pool, **expected):
    stats = pool.stats()
    assert {field: getattr(stats, field) for field in expected} == expected
    assert_counters_add_up(stats)


def worker_that(pool, **expected):
    """Waits for a dump that shows such a worker, and returns it."""
    found = []

    def look():
        workers = pool.dump().workers
        found.extend(w for w in workers if expected.items() <= dataclasses.asdict(w).items())
        return found

    wait_until(look)
    return found[0]


def wait_at(gate):
    return gate.wait()


@every_kind
def test_counters_follow_the_tasks(make_pool, kind):
    pool = make_pool(2, kind=kind)
    with occupied(pool, 2):
        futures = [pool.submit(divmod, 1, divisor) for divisor in (0, 1, 2)]
        before = pool.stats()
        assert_stats(pool, workers=2, active=2, idle=0, queued=3, submitted=5, queue_capacity=None)
        futures[1].cancel()
        assert_stats(pool, queued=2, cancelled=1)
    assert isinstance(futures[0].exception(), ZeroDivisionError)
    assert pool.wait_idle(HANG_TIMEOUT)
    assert_stats(pool, active=0, idle=2, queued=0, completed=3, failed=1, cancelled=1, rejected=0)
    pool.shutdown()
    assert_stats(pool, state=State.TERMINATED, workers=0, idle=0, largest_workers=2, submitted=5)
    assert before.queued == 3


@pytest.mark.parametrize(
    ("policy", "accepted", "cancelled"),
    [(taskmill.Discard(), 2, 0), (taskmill.CallerRuns(), 2, 0), (taskmill.DiscardOldest(), 3, 1)],
    ids=repr,
)
def test_what_counts_as_rejected(make_pool, policy, accepted, cancelled):
    pool = make_pool(1, queue=FifoQueue(1), on_reject=policy)
    with occupied(pool):
        pool.submit(int)
        pool.submit(int)
        assert_stats(pool, rejected=1, submitted=accepted, cancelled=cancelled, completed=0)


@every_kind
@pytest.mark.parametrize("how", ["submit", "map"])
def test_timings_are_sampled(make_pool, kind, how):
    pool, nap = make_pool(1, kind=kind), 0.002
    if how == "map":
        list(pool.map(taskmill.sleep, [nap] * 8))
    else:
        taskmill.wait([pool.submit(taskmill.sleep, nap) for _ in range(8)])
    stats = pool.stats()
    assert nap <= stats.run_time.p50 <= stats.run_time.p99 < HANG_TIMEOUT
    assert nap <= stats.run_time.mean <= stats.run_time.p99
    assert 0 < stats.queue_time.p99 < HANG_TIMEOUT


def test_a_timers_delay_is_not_queue_time(make_pool):
    pool, due = make_pool(kind=taskmill.scheduled_pool), time.perf_counter() + 0.02
    started = pool.schedule(0.02, time.perf_counter).result(HANG_TIMEOUT)
    assert pool.stats().queue_time.p99 <= started - due


@every_kind
def test_dump_shows_stuck_workers_and_groups_their_stacks(make_pool, gate, kind):
    pool = make_pool(3, kind=kind, thread_name_prefix="stuck")
    for _ in range(5):
        pool.submit(wait_at, gate)
    pool.submit(functools.partial(abs, 1))
    pool.map(abs, range(10))
    # Blocked outside taskmill, so runnable as far as it knows.
    wait_until(lambda: str(pool.dump()).count("RUNNABLE in wait_at") == 3)
    wait_until(lambda: sum("acquire" in "".join(w.stack[-1:]) for w in pool.dump().workers) == 3)
    wait_until(lambda: len({worker.stack for worker in pool.dump().workers}) == 1)
    report = pool.dump()
    assert sorted(worker.name for worker in report.workers) == ["stuck_0", "stuck_1", "stuck_2"]
    assert list(report.queued.items()) == [("abs", 11), ("wait_at", 2)]
    assert str(report).count("return gate.wait()") == 1
    assert "11 x abs" in str(report)
    assert "wait_at" in report.workers[0].stack[0]


@every_kind
def test_an_idle_worker_is_waiting(make_pool, kind):
    pool = make_pool(1, kind=kind)
    pool.submit(int).result()
    idle = worker_that(pool, state="WAITING")
    assert (idle.task, idle.seen_for, idle.waits_for, idle.stack) == (None, None, None, ())


def test_timed_waits(make_pool):
    pool = make_pool(kind=taskmill.cached_pool)
    pool.submit(taskmill.sleep, HOUR)
    pool.submit(int)
    assert worker_that(pool, state="TIMED_WAITING", task="sleep").waits_for == "time to pass"
    assert worker_that(pool, state="TIMED_WAITING", task=None).waits_for is None


@pytest.mark.parametrize(("timeout", "state"), [(None, "WAITING"), (HOUR, "TIMED_WAITING")])
def test_dump_names_the_task_that_a_worker_waits_for(make_pool, gate, timeout, state):
    front, back = make_pool(1), make_pool(1, thread_name_prefix="back")
    inner = back.submit(wait_at, gate)
    wait_until(inner.running)
    front.submit(inner.result, timeout)
    assert worker_that(front, state=state).waits_for == "wait_at (running in back)"
    assert "waiting for wait_at" in str(front.dump())


def test_dump_shows_a_wait_for_room(make_pool):
    front = make_pool(1)
    back = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=taskmill.Block())
    with occupied(back):
        future = front.submit(back.submit, int)
        assert worker_that(front, waits_for="room in the queue").state == "WAITING"
    assert future.result().result() == 0


def test_the_stack_shows_a_standard_wait(make_pool, gate):
    front, back = make_pool(1), make_pool(1)
    front.submit(lambda: concurrent.futures.wait([back.submit(gate.wait)]))
    wait_until(lambda: "waiter.event.wait" in str(front.dump()))
    assert front.dump().workers[0].state == "RUNNABLE"


def test_a_worker_is_new_until_its_thread_exists_and_terminated_after(make_pool, gate):
    def slow_factory(target, name):
        gate.wait()
        return threading.Thread(target=target, name=name)

    pool = make_pool(1, thread_factory=slow_factory)
    submitting = make_pool(1).submit(pool.submit, int)
    assert worker_that(pool, state="NEW").stack == ()
    gate.set()
    submitting.result(HANG_TIMEOUT)
    pool.shutdown()
    assert [worker.state for worker in pool.dump().workers] == ["TERMINATED"]


def test_dump_returns_while_a_users_queue_is_stuck_under_the_pools_lock(make_pool, gate):
    class StuckQueue(collections.deque, taskmill.TaskQueue):
        def offer(self, task):
            self.append(task)
            return True

        def poll(self):
            wait_at(gate)
            return self.popleft()

    pool = make_pool(2, queue=StuckQueue())
    with occupied(pool, 2):
        pool.submit(int)
    worker_that(pool, state="BLOCKED")
    wait_until(lambda: "in poll" in str(pool.dump()))
    assert pool.stats().workers == 2


def test_dump_sees_a_whole_queue_while_a_slow_one_never_lets_go_of_the_lock(make_pool):
    class SlowQueue(Lifo):
        def poll(self):
            time.sleep(0.002)
            return super().poll()

    pool = make_pool(2, queue=(queue := SlowQueue()))
    with occupied(pool, 2):
        for _ in range(30_000):
            pool.execute(int)
    try:
        for _ in range(3):
            assert 0 < pool.dump().queued["int"] <= 30_000
    finally:
        queue.poll = queue.tasks.pop


@pytest.mark.parametrize("stage", ["initializer", "finalizer"])
def test_dump_shows_a_worker_stuck_outside_any_task(make_pool, gate, stage):
    pool = make_pool(1, **{stage: functools.partial(wait_at, gate)})
    pool.submit(int)
    pool.shutdown(wait=False)
    wait_until(lambda: "in wait_at" in str(pool.dump()))
    assert [worker.state for worker in pool.dump().workers] == ["RUNNABLE"]


def test_seen_for_grows_with_one_task_and_starts_again_with_the_next(make_pool):
    pool = make_pool(1)
    with occupied(pool):
        pool.dump()
        began = time.perf_counter()
        wait_until(lambda: time.perf_counter() - began > 0.005)
        assert pool.dump().workers[0].seen_for >= 0.005
    began = time.perf_counter()
    with occupied(pool):
        assert pool.dump().workers[0].seen_for <= time.perf_counter() - began


def test_dump_calls_no_repr_and_keeps_no_argument(make_pool, gate):
    class Secretive:
        def __call__(self, _):
            gate.wait()

        def __repr__(self):
            raise AssertionError("a repr may be slow, blocked or confidential")

    pool, secret = make_pool(1), Secretive()
    for _ in range(2):
        pool.submit(secret, secret)
    wait_until(lambda: "gate.wait()" in str(pool.dump()))
    report, alive = pool.dump(), weakref.ref(secret)
    del secret
    gate.set()
    pool.shutdown()
    gc.collect()
    assert (str(report).count("Secretive"), alive()) == (2, None)


def test_the_pools_own_code_may_look_inside(make_pool):
    seen = {}

    def look(where):
        seen[where] = (pool.stats().max_workers, "'own'" in str(pool.dump()), "'own'" in repr(pool))

    class Curious(taskmill.ThreadPoolExecutor):
        def before_execute(self, task):
            look("hook")

        def terminated(self):
            look("terminated")

    options = {"finalizer": lambda: look("finalizer"), "on_error": lambda _: look("on_error")}
    pool = make_pool(1, "own", look, ["initializer"], kind=Curious, **options)
    pool.execute(divmod, 1, 0)
    pool.submit(look, "task").add_done_callback(lambda _: look("callback"))
    pool.shutdown()
    assert list(seen.values()) == [(1, True, True)] * 7


@every_kind
def test_looking_is_safe_at_any_moment(make_pool, kind):
    pool = make_pool(3, kind=kind)

    def watch():
        latest = pool.stats()
        while latest.state != State.TERMINATED:
            stats = pool.dump().stats
            assert stats.state >= latest.state
            assert stats.submitted >= latest.submitted and stats.completed >= latest.completed
            assert min(stats.active, stats.idle, stats.queued) >= 0
            assert stats.workers <= stats.max_workers
            latest = stats
            taskmill.sleep(1e-4)

    observers = make_pool(2)
    watching = [observers.submit(watch) for _ in range(2)]
    for _ in range(40):
        futures = [pool.submit(lambda: pool.submit(time.sleep, 0).result()) for _ in range(20)]
        futures[-1].cancel()
        list(pool.map(abs, range(50)))
        taskmill.wait(futures)
    pool.shutdown()
    assert [future.result(HANG_TIMEOUT) for future in watching] == [None, None]
    assert_counters_add_up(pool.stats())


def test_pools_lists_the_live_ones_and_keeps_none_alive(make_pool):
    kinds = [taskmill.ThreadPoolExecutor, taskmill.scheduled_pool, taskmill.ForkJoinPool]
    made = [make_pool(1, kind=kind) for kind in kinds]
    dropped = weakref.ref(taskmill.ThreadPoolExecutor())
    gc.collect()
    assert (taskmill.pools()[-3:], dropped()) == (made, None)
    with occupied(made[0]):
        made[0].shutdown(wait=False)
        assert made[0] in taskmill.pools()
    made[0].shutdown()
    assert made[0] not in taskmill.pools()


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX signals")
def test_dump_on_signal_reports_every_pool_while_the_main_thread_is_stuck():
    finished = run_program("""
        import signal, sys, threading, taskmill
        taskmill.dump_on_signal(signal.SIGUSR1)
        signal.raise_signal(signal.SIGUSR1)
        printed, write = threading.Event(), sys.stderr.write

        def stuck():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            return printed.wait(30)

        sys.stderr.write = lambda text: (write(text), printed.set())
        first, second = (taskmill.ThreadPoolExecutor(1, name) for name in ("first", "second"))
        print(first.submit(stuck).result())
    """)
    assert (finished.returncode, finished.stdout) == (0, "True\n")
    for expected in ("no live pools", "pool 'first'", "in stuck", "pool 'second'"):
        assert expected in finished.stderr


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX signals")
def test_a_signal_may_ask_for_a_dump_in_the_middle_of_any_call():
    finished = run_program("""
        import signal, taskmill
        pool, reports = taskmill.ThreadPoolExecutor(2), []

        def look(*_):
            reports.append(str(pool.dump()))
            signal.setitimer(signal.ITIMER_REAL, 0.0003 * (len(reports) < 200))

        signal.signal(signal.SIGALRM, look)
        look()
        while len(reports) < 200:
            pool.submit(int).cancel()
            assert pool.submit(abs, -1).result() == 1
    """)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_reprs(make_pool, gate):
    pool = make_pool(1, "web")
    running, queued = pool.submit(wait_at, gate), pool.submit(abs, -1)
    wait_until(running.running)
    assert repr(pool) == "<ThreadPoolExecutor 'web' RUNNING workers=1/1 active=1 queued=1>"
    assert repr(running).endswith("state=running call=wait_at>")
    assert repr(queued).endswith("state=pending call=abs>")
    gate.set()
    pool.shutdown()
    assert repr(queued).endswith("state=finished returned int>")
    assert "TERMINATED" in repr(pool)


def test_a_dump_survives_finalizers_that_start_threads():
    """On Python 3.11 the collector could run them under the interpreter's list of threads."""
    child = run_program("""
        import gc, threading, taskmill

        class Litter:
            def __del__(self):
                threading.Thread(target=int).start()

        gate = threading.Event()
        with taskmill.ThreadPoolExecutor(8) as pool:
            for threshold in range(1, 200):
                gate.clear()
                futures = [pool.submit(gate.wait) for _ in range(8)]
                gc.collect(0)
                litter = Litter()
                litter.cycle = litter
                del litter
                gc.set_threshold(threshold)
                dump = pool.dump()
                gc.set_threshold(700)
                gate.set()
                taskmill.wait(futures)
        gc.collect()
        print(len(dump.workers), gc.isenabled())
    """)
    assert (child.stdout, child.stderr) == ("8 True\n", "")
