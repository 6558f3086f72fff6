"""Small races, run on every schedule up to a bound, over the real source of the core.

With switches around the locks, each scenario runs on every schedule with one preemption, and on a
seeded sample of those with two. With switches at any line, as without the GIL, it runs on a sample.
TASKMILL_PREEMPTIONS=3 takes minutes, and covers every schedule with three and with one,
respectively; `-s` shows how many there are.
"""

import os
from contextlib import suppress
from functools import partial

import pytest
import stand_ins
from scheduler import ScheduleFailure, explore
from support import HANG_TIMEOUT, assert_counters_add_up
from view_props import ErrorGroup

PREEMPTIONS = int(os.environ.get("TASKMILL_PREEMPTIONS", 1))
LOCK_SAMPLES, LINE_SAMPLES = 100, 5
SCENARIOS = []


class World:
    """What a scenario works with, and the checks that hold for all of them."""

    def __init__(self, mill, run):
        self.mill, self.run, self.race = mill, run, run.race
        self.pools, self.errors, self.ran = [], [], []

    def pool(self, *args, kind="ThreadPoolExecutor", warm=0, **options):
        """A pool in which `warm` workers have started and gone to sleep."""
        pool = getattr(self.mill, kind)(*args, on_error=self.errors.append, **options)
        self.pools.append(pool)
        for future in [pool.submit(self.meeting(warm, "warm")) for _ in range(warm)]:
            future.result()
        self.run.settle()
        self.ran.clear()
        return pool

    def job(self, name):
        self.ran.append(name)
        return name

    def meeting(self, size, name="meeting"):
        """A task that ends only once `size` such tasks have started."""

        def meet():
            self.job(name)
            self.run.wait_until(lambda: self.ran.count(name) >= size)

        return meet

    def occupy(self, pool):
        """Keep a worker busy until the function that this returns is called."""
        pool.submit(self.run.wait_until, lambda: "release" in self.ran)
        self.run.settle()
        return partial(self.job, "release")

    def assert_ran_once_or_cancelled(self, future, name):
        assert future.done()
        assert self.ran.count(name) == (0 if future.cancelled() else 1)

    def close(self):
        for pool in self.pools:
            pool.shutdown()
            stats = pool.stats()
            assert_counters_add_up(stats)
            assert (stats.workers, stats.active, stats.queued) == (0, 0, 0), stats
            assert pool.state is self.mill.State.TERMINATED
        assert not self.errors


def scenario(*variants, preemptions=1):
    def register(function):
        for variant in variants or [None]:
            name = function.__name__ + (f"-{variant}" if variant else "")
            arguments = [variant] if variant else []
            SCENARIOS.append(pytest.param(function, arguments, preemptions, id=name))

    return register


# Park against wake.


@scenario()
def submit_as_the_worker_parks(world):
    pool = world.pool(1, warm=1)

    def submit_twice():
        pool.execute(world.job, "first")
        assert pool.submit(world.job, "second").result() == "second"

    world.race(submit_twice)
    assert world.ran == ["first", "second"]


@scenario("submit", "map")
def one_wake_up_reaches_every_sleeper(world, method):
    pool = world.pool(2, warm=2)
    meet = world.meeting(2)

    def submit():
        for future in [pool.submit(meet), pool.submit(meet)]:
            future.result()

    world.race(submit if method == "submit" else lambda: list(pool.map(lambda _: meet(), "ab")))
    assert world.ran == ["meeting"] * 2


@scenario()
def revoked_wake_up_is_not_missed(world):
    pool = world.pool(2, warm=2)

    def submit_in_turn():
        for name in "ab":
            assert pool.submit(world.job, name).result() == name

    world.race(submit_in_turn)


@scenario()
def map_reader_parks_as_items_end(world):
    pool = world.pool(1, warm=1)

    def item(number):
        world.run.wait_until(lambda: len(world.ran) == number)  # Until the last one has been read.
        return number

    def read():
        for number in pool.map(item, range(3)):
            world.job(number)

    world.race(read)
    assert world.ran == [0, 1, 2]


@scenario()
def interrupt_as_the_task_falls_asleep(world):
    pool = world.pool(1, warm=1)
    future = pool.submit(world.mill.sleep, float("inf"))
    world.race(future.interrupt)
    assert future.cancelled()


@scenario()
def earlier_timer_wakes_the_timekeeper(world):
    pool = world.pool(1, kind="ScheduledThreadPoolExecutor", warm=1)
    distant = pool.schedule(1e6, world.job, "distant")
    world.race(lambda: pool.schedule(1, world.job, "soon").result())
    assert distant.cancel() and world.ran == ["soon"]


@scenario()
def last_worker_to_stall_runs_the_queue(world):
    pool = world.pool(2, warm=2)
    meet = world.meeting(2)

    def parent(name):
        meet()
        return pool.submit(world.job, name).result()

    futures = [pool.submit(parent, name) for name in "ab"]
    world.race(futures[0].result)
    assert [future.result() for future in futures] == ["a", "b"]


# Cancel against start.


@scenario("FifoQueue", "PriorityQueue")
def cancel_as_the_task_starts(world, queue):
    pool = world.pool(1, queue=getattr(world.mill, queue)(), warm=1)
    release = world.occupy(pool)
    future, answers, callbacks = pool.submit(world.job, "task"), [], []
    release()

    def watch():
        future.add_done_callback(callbacks.append)
        world.mill.wait([future])

    world.race(lambda: answers.append(future.cancel()), watch)
    world.assert_ran_once_or_cancelled(future, "task")
    assert answers == [future.cancelled()] and callbacks == [future]


@scenario()
def map_is_closed_as_items_start(world):
    pool = world.pool(1, warm=1)
    results = pool.map(world.job, range(4))
    world.race(lambda: (next(results), results.close()))
    assert world.ran == list(range(len(world.ran)))
    assert pool.stats().cancelled == 4 - len(world.ran)


@scenario()
def cancel_as_a_periodic_task_repeats(world):
    pool = world.pool(1, kind="ScheduledThreadPoolExecutor", warm=1)
    future = pool.schedule_with_fixed_delay(0, 1, world.job, "tick")
    world.race(future.cancel)
    assert future.cancelled() and pool.stats().queued == 0


# Submit against shutdown.


def try_submit(world, pool, name, futures):
    try:
        futures[name] = pool.submit(world.job, name)
    except world.mill.RejectedError:
        futures[name] = None


def assert_refused_or_ended(world, futures):
    for name, future in futures.items():
        if future is None:
            assert name not in world.ran
        else:
            world.assert_ran_once_or_cancelled(future, name)


@scenario("cold", "warm")
def submit_during_shutdown(world, start):
    pool, futures = world.pool(1, warm=start == "warm"), {}

    def shut_down():
        pool.shutdown()
        world.job("terminated")

    world.race(lambda: try_submit(world, pool, "task", futures), shut_down)
    assert_refused_or_ended(world, futures)
    assert world.ran == (["task", "terminated"] if futures["task"] else ["terminated"])


@scenario()
def submit_during_shutdown_now(world):
    pool, futures, unstarted = world.pool(1, warm=1), {}, []
    world.race(
        lambda: try_submit(world, pool, "task", futures),
        lambda: unstarted.extend(pool.shutdown_now()),
    )
    assert_refused_or_ended(world, futures)
    assert len(unstarted) == (futures["task"] is not None and futures["task"].cancelled())


@scenario()
def blocked_submit_during_shutdown(world):
    mill, futures = world.mill, {}
    pool = world.pool(1, queue=mill.SynchronousQueue(), on_reject=mill.Block())
    release = world.occupy(pool)
    world.race(
        lambda: try_submit(world, pool, "task", futures), lambda: (release(), pool.shutdown())
    )
    assert_refused_or_ended(world, futures)


@scenario("submit", "cancel", "shutdown")
def finalizer_reenters_the_pool(world, call):
    pool, futures = world.pool(1, warm=1), {}
    try_submit(world, pool, "earlier", futures)
    finalizer = {
        "submit": partial(try_submit, world, pool, "inner", futures),
        "cancel": futures["earlier"].cancel,
        "shutdown": partial(pool.shutdown, wait=False),
    }[call]
    world.race(lambda: try_submit(world, pool, "outer", futures), finalizer=finalizer)
    assert_refused_or_ended(world, futures)


@scenario(preemptions=2)  # The finalizer is one of them.
def finalizer_submits_during_a_map(world):
    pool = world.pool(2, warm=2)
    results = pool.map(world.job, "abc")
    world.race(lambda: list(results), finalizer=partial(pool.execute, world.job, "inner"))
    assert sorted(world.ran) == ["a", "b", "c", "inner"]


@scenario()
def thread_is_refused_as_a_worker_stalls(world):
    def first_thread_only(target, name):
        if not name.endswith("_0"):
            raise RuntimeError("can't start new thread")
        return stand_ins.Thread(target, name)

    pool = world.pool(2, thread_factory=first_thread_only, warm=1)
    parent = pool.submit(lambda: pool.submit(world.job, "child").result())
    world.race(lambda: (pool.submit(world.job, "other").result(), parent.result()))
    assert sorted(world.ran) == ["child", "other"]


# Time-out against hand-off.


@scenario("FifoQueue", "SynchronousQueue")
def keep_alive_ends_as_a_task_arrives(world, queue):
    queue = getattr(world.mill, queue)()
    pool = world.pool(1, core_workers=0, keep_alive=1, queue=queue, warm=1)
    world.race(lambda: pool.submit(world.job, "task").result())
    assert world.ran == ["task"]


@scenario()
def block_times_out_as_room_is_made(world):
    mill, futures = world.mill, {}
    pool = world.pool(1, queue=mill.SynchronousQueue(), on_reject=mill.Block(1))
    release = world.occupy(pool)

    def release_at_the_deadline():
        stand_ins.sleep(1)
        release()

    world.race(release_at_the_deadline, lambda: try_submit(world, pool, "task", futures))
    assert_refused_or_ended(world, futures)
    refused = futures["task"] is None
    assert refused or not futures["task"].cancelled()
    stats = pool.stats()
    assert (stats.submitted, stats.rejected) == (2 - refused, refused)


@scenario()
def one_waiter_times_out_as_the_task_ends(world):
    pool = world.pool(1, warm=1)
    future = pool.submit(world.job, "task")
    world.race(lambda: world.mill.wait([future], timeout=1), future.result)
    assert future.result() == "task"


# Pop against steal.


@scenario("joined", "left")
def owner_and_thief_want_one_task(world, fate):
    pool = world.pool(2, kind="ForkJoinPool", warm=2)

    def parent():
        child = world.mill.fork(world.job, "child")
        return child.result() if fate == "joined" else None

    world.race(lambda: pool.submit(parent).result())
    assert world.ran == ["child"]


@scenario()
def fork_as_the_thief_gives_up(world):
    pool = world.pool(2, kind="ForkJoinPool", warm=2)

    def parent():
        world.mill.fork(world.job, "a").result()  # The thief may be woken for nothing.
        world.mill.fork(world.job, "b")
        world.run.wait_until(lambda: "b" in world.ran)  # Only the thief can run this one.

    world.race(lambda: pool.submit(parent).result())
    assert world.ran == ["a", "b"]


@scenario()
def join_helps_the_thief(world):
    pool = world.pool(2, kind="ForkJoinPool", warm=2)

    def child():
        world.job("child")
        world.mill.fork(world.job, "grandchild")
        world.run.wait_until(lambda: "grandchild" in world.ran)

    def parent():
        future = world.mill.fork(child)
        world.run.wait_until(lambda: "child" in world.ran)
        future.result()

    world.race(lambda: pool.submit(parent).result())
    assert world.ran == ["child", "grandchild"]


@scenario(preemptions=2)
def finalizer_submits_while_a_thief_searches(world):
    pool = world.pool(2, kind="ForkJoinPool", warm=2)
    parent = pool.submit(lambda: world.mill.fork(world.job, "child").result())
    world.race(parent.result, finalizer=partial(pool.execute, world.job, "inner"))
    assert sorted(world.ran) == ["child", "inner"]


# Timeout against completion.


def outcome_of(future):
    assert future.done()
    if future.cancelled():
        return "cancelled"
    return type(future.exception()).__name__ if future.exception() else future.result()


@scenario("deadline", "abandonment")
def task_returns_at_its(world, moment):
    pool, callbacks = world.pool(1, warm=1), []
    view = pool.with_limit(world.mill.Limit(1)).with_timeout(1)
    future = view.submit(stand_ins.sleep, 1 if moment == "deadline" else 1.1)
    future.add_done_callback(callbacks.append)
    following = pool.with_limit(world.mill.Limit(1)).submit(world.mill.interrupted)
    world.race(following.result)
    assert outcome_of(future) in (None, "TaskTimeoutError") and callbacks == [future]
    assert following.result() is False and view.with_timeout(1e6).submit(int).result() == 0
    assert pool.stats().failed == (outcome_of(future) is not None)


@scenario()
def queue_timeout_as_the_task_starts(world):
    pool = world.pool(1, warm=1)
    pool.submit(stand_ins.sleep, 1)
    future = pool.with_timeout(queued=1).submit(world.job, "task")
    world.race(future.exception)
    assert (outcome_of(future), world.ran) in [("task", ["task"]), ("QueueTimeoutError", [])]


@scenario()
def interrupt_as_the_block_is_left(world):
    def task():
        with world.mill.on_interrupt(partial(world.job, "callback")):
            world.run.wait_until(lambda: "go" in world.ran)
        world.job("left")

    future = world.pool(1, warm=1).submit(task)
    world.run.settle()
    world.race(lambda: (world.job("go"), future.interrupt()))
    assert world.ran in (["go", "left"], ["go", "callback", "left"])


# Cancel against retry.


@scenario("cancel", "interrupt", "shutdown_now")
def retry_against(world, stop):
    pool, seen = world.pool(1, warm=1), []
    limited = pool.with_limit(world.mill.Limit(1))

    def attempt():
        if len(world.ran) < 2:
            raise OSError(world.job("failed"))
        return world.job("succeeded")

    def disturb():
        stopped = getattr(pool if stop == "shutdown_now" else future, stop)()
        seen.append((stopped, len(world.ran)))

    future = limited.with_retry(on=OSError, delay=0).submit(attempt)
    world.race(disturb)
    world.mill.wait([future])
    ((stopped, attempts),) = seen
    if stop == "cancel":
        assert outcome_of(future) == ("cancelled" if stopped else "succeeded")
        assert not stopped or len(world.ran) == attempts
    else:  # One that had been started may not have been counted yet.
        assert len(world.ran) <= attempts + 1, outcome_of(future)
    outcome_of(future)
    assert stop == "shutdown_now" or limited.submit(int).result() == 0


@scenario()
def cancel_as_a_timed_out_attempt_returns(world):
    view = world.pool(1, warm=1).with_timeout(1).with_retry(2, on=OSError, delay=0)

    def attempt():
        if not world.ran:
            world.job("first")
            stand_ins.sleep(1)

    future = view.submit(attempt)
    world.run.settle()
    world.race(lambda: (stand_ins.sleep(1), future.cancel(), world.mill.wait([future])))
    assert outcome_of(future) in (None, "TaskTimeoutError", "cancelled")


# Release against shutdown and cancel.


@scenario("limit", "dependency", "rate")
def release_during_shutdown(world, hold):
    mill = world.mill
    pool, dependency = world.pool(1, core_workers=0, keep_alive=0), mill.Future()
    view = pool.with_limit(mill.Limit(1, rate=1 if hold == "rate" else None))
    release = world.occupy(view)
    if hold == "dependency":
        release()
        view, release = pool.after(dependency), partial(dependency.set_result, None)
    future = view.submit(lambda *_: world.job("task"))
    world.race(pool.shutdown, lambda: release())
    assert outcome_of(future) == "task"


@scenario("shutdown_now", "cancel")
def release_against(world, stop):
    mill = world.mill
    pool, dependency = world.pool(1, warm=1), mill.Future()
    view = pool.with_limit(mill.Limit(1)).after(dependency)
    futures = {name: view.submit(lambda _, name=name: world.job(name)) for name in "ab"}
    world.race(
        lambda: dependency.set_result(None),
        futures["a"].cancel if stop == "cancel" else pool.shutdown_now,
    )
    assert_refused_or_ended(world, futures)
    assert stop != "cancel" or "b" in world.ran


@scenario("succeeds", "fails")
def dependent_is_submitted_as_its_dependency(world, fate):
    pool, other, futures = world.pool(1, warm=1), world.pool(1, warm=1), []
    dependency = other.submit(divmod, 0, fate == "succeeds")
    world.race(lambda: futures.append(pool.after(dependency, dependency).submit(max)))
    assert outcome_of(futures[0]) == ((0, 0) if fate == "succeeds" else "ZeroDivisionError")


@scenario()
def two_workers_free_the_places_of_one_task(world):
    pool, limit = world.pool(2, warm=2), world.mill.Limit(1)
    one, other = (pool.with_limit(limit, key=key) for key in "ab")
    world.occupy(one)
    release = world.occupy(other)
    both = one.with_limit(limit, key="b").submit(world.job, "both")
    world.race(lambda: (release(), both.result()))


@scenario()
def waiting_worker_helps_as_its_task_is_released(world):
    pool, dependency = world.pool(1, warm=1), world.mill.Future()
    parent = pool.submit(lambda: pool.after(dependency).submit(world.job).then(str).result())
    world.race(lambda: dependency.set_result("child"), parent.result)
    assert parent.result() == "child"


# A group's end against its tasks.


@scenario("cancel", "end")
def submit_as_the_group_comes_to_its(world, event):
    mill, futures = world.mill, []
    group = world.pool(1, warm=1).group().__enter__()

    def submit():
        with suppress(RuntimeError, mill.CancelledError):
            futures.append(group.submit(*(mill.sleep, 1e6) if event == "cancel" else (int,)))

    def leave():
        event == "cancel" and group.cancel()
        group.__exit__(None, None, None)
        assert all(future.done() for future in futures)
        world.job("left")

    world.race(submit, leave)
    assert all(future.done() for future in futures)


@scenario()
def two_tasks_of_a_group_fail_together(world):
    pool, meet, caught = world.pool(2, warm=2), world.meeting(2), []

    def block():
        try:
            with pool.group() as group:
                for _ in range(2):
                    group.execute(lambda: (meet(), 1 / 0))
        except ErrorGroup as errors:
            caught.extend(errors.exceptions)

    world.race(block)
    assert len(caught) == 2


@pytest.fixture(scope="module")
def copies():
    """Holds the one copy of taskmill, until a failure leaves its locks in an unknown state."""
    return []


@pytest.mark.timeout(4 * HANG_TIMEOUT if PREEMPTIONS == 1 else 0)
@pytest.mark.parametrize("grain", ["locks", "lines"])
@pytest.mark.parametrize(("function", "arguments", "preemptions"), SCENARIOS)
def test_every_schedule(copies, function, arguments, preemptions, grain):
    mill = copies.pop() if copies else stand_ins.load_taskmill()

    def play(run):
        world = World(mill, run)
        function(world, *arguments)
        world.close()

    if grain == "locks":
        runs = explore(play, max(PREEMPTIONS, preemptions), LOCK_SAMPLES)
    else:
        runs = explore(play, max(PREEMPTIONS - 2, 0), LINE_SAMPLES, os.path.dirname(mill.__file__))
    print(f" {runs} schedules")
    assert runs > 1, "nothing raced"
    copies.append(mill)


def test_the_scheduler_finds_a_deadlock_that_needs_a_preemption():
    def opposite_orders(run):
        def take(first, second):
            with first, second:
                pass

        one, other = stand_ins.Lock(), stand_ins.Lock()
        run.race(lambda: take(one, other), lambda: take(other, one))

    explore(opposite_orders, preemptions=0)
    with pytest.raises(ScheduleFailure, match="deadlock"):
        explore(opposite_orders, preemptions=1)


def test_the_scheduler_finds_a_race_between_two_lines():
    def lost_update(run):
        total = [0]

        def add():
            seen = total[0]
            total[0] = seen + 1

        run.race(add, add)
        assert total == [2]

    explore(lost_update, preemptions=1)
    with pytest.raises(ScheduleFailure, match="AssertionError"):
        explore(lost_update, preemptions=1, traced_folder=__file__)
