"""group: tasks that end before their block does."""

import asyncio
import gc
import threading
import weakref
from contextlib import contextmanager

import pytest
from props import BRIEF, Payload, count_waiting, counts, fail, start
from support import HANG_TIMEOUT, is_freed, occupied, wait_until
from view_props import HOUR, ErrorGroup, Flaky, error_of, is_cancelled, with_every_option

import taskmill
from taskmill import CancelledError, Limit


@contextmanager
def raises_group(*errors):
    with pytest.raises(ErrorGroup) as caught:
        yield
    assert sorted(caught.value.exceptions, key=id) == sorted(errors, key=id)


def fail_when_interrupted(error):
    try:
        taskmill.sleep(HOUR)
    finally:
        raise error


def test_the_block_waits_for_its_own_tasks_and_no_others(open_pool):
    pool, seen = open_pool(2), []
    with occupied(pool) as (other,):
        with pool.group() as group:
            future = group.submit(taskmill.sleep, BRIEF / 5)
            group.execute(seen.append, "executed")
            group.map(seen.append, ["mapped"])
            dependent = with_every_option(group).after(future).submit(repr)
        assert (dependent.result(0), seen) == ("None", ["executed", "mapped"])
        assert other.running() and pool.submit(int).result(HANG_TIMEOUT) == 0


def test_an_empty_group_ends_and_takes_no_more(open_pool):
    pool = open_pool(1)
    with pool.group() as group:
        view = group.with_timeout(HOUR)
    for target in (group, view):
        with pytest.raises(RuntimeError, match="group"):
            target.submit(int)
    assert pool.stats().submitted == 0


def test_a_view_of_a_group_is_a_context_manager_too(open_pool):
    with open_pool(1).group().with_retry(on=OSError, delay=0) as view:
        future = view.submit(Flaky(OSError()))
    assert future.result(0) == 2


def test_a_group_has_the_options_of_its_view(open_pool):
    with open_pool(1).with_retry(on=OSError, delay=BRIEF / 5).group() as group:
        future = group.submit(Flaky(OSError()))
    assert future.result(0) == 2


def test_tasks_may_add_tasks_while_the_block_waits(open_pool):
    leaves = []

    def visit(depth):
        for _ in range(2 * bool(depth)):
            group.execute(visit, depth - 1)
        leaves.extend([None] * (not depth))

    with open_pool(2).group() as group:
        group.submit(visit, 6)
    assert len(leaves) == 64


def test_a_periodic_task_is_refused_and_a_delayed_one_awaited(make_pool):
    with make_pool(1, kind=taskmill.scheduled_pool).group() as group:
        for method in (group.schedule_at_fixed_rate, group.schedule_with_fixed_delay):
            with pytest.raises(TypeError, match="periodic"):
                method(0, 1, int)
        future = group.schedule(BRIEF, int)
    assert future.result(0) == 0


@pytest.mark.parametrize("cause", ["task", "executed task", "block", "cancel"])
def test_the_rest_is_cancelled_or_interrupted(open_pool, gate, reported, cause):
    pool, error, limit, ran = open_pool(3), ValueError(), Limit(1), []
    bystander = start(pool, lambda: (gate.wait(), taskmill.interrupted())[1])
    raised = []
    try:
        with pool.group() as group:
            futures = [
                start(group.with_limit(limit), taskmill.sleep, HOUR),
                group.with_limit(limit).submit(ran.append, "limited"),
                group.after(taskmill.Future()).submit(ran.append),
                group.with_retry(on=OSError, delay=lambda *_: HOUR).submit(Flaky(OSError())),
            ]
            wait_until(lambda: pool.stats().held == 3)
            if cause == "block":
                raise error
            if cause == "cancel":
                group.cancel()
            else:
                (group.submit if cause == "task" else group.execute)(fail, error)
    except ErrorGroup as errors:
        raised += errors.exceptions
    assert raised == [error] * (cause != "cancel")
    assert all(future.cancelled() for future in futures) and not ran
    gate.set()
    assert bystander.result(HANG_TIMEOUT) is False
    pool.shutdown()
    gc.collect()
    assert not reported


def test_no_queued_task_starts_after_a_failure(open_pool):
    pool, error, ran = open_pool(1), ValueError(), []
    with raises_group(error), pool.group() as group, occupied(pool):
        group.submit(fail, error)
        for number in range(5):
            group.submit(ran.append, number)
    assert not ran and counts(pool, "failed", "cancelled") == (1, 5)


def test_a_cancelled_group_refuses_tasks_and_leaves_the_block_running(open_pool):
    pool = open_pool(2)

    def owner():
        with pool.group() as group:
            group.cancel()
            with pytest.raises(CancelledError):
                group.submit(int)
            taskmill.sleep(0)
            seen = taskmill.interrupted()
            group.submit(int)  # The group caused this error, so it drops it.
        return seen, taskmill.interrupted()

    assert pool.submit(owner).result(HANG_TIMEOUT) == (False, False)


def test_a_task_that_submits_to_its_cancelled_group_adds_no_error(open_pool):
    with open_pool(1).group() as group:
        future = group.submit(lambda: (group.cancel(), group.submit(int)))
    assert future.done()


def test_reading_a_task_that_the_group_cancelled_adds_no_error(open_pool):
    error = ValueError()
    with raises_group(error), open_pool(2).group() as group:
        sleeper = group.submit(taskmill.sleep, HOUR)
        group.submit(fail, error)
        sleeper.result(HANG_TIMEOUT)


def test_a_cancelled_error_from_elsewhere_is_not_dropped(open_pool):
    error = CancelledError()
    with pytest.raises((ErrorGroup, CancelledError)) as caught, open_pool(1).group():
        raise error
    assert error in getattr(caught.value, "exceptions", [caught.value])


def test_every_error_comes_out_once(open_pool, reported):
    pool, errors = open_pool(3), [KeyError(), OSError(), ValueError()]
    with raises_group(*errors), pool.group() as group:
        for error in errors[1:]:
            start(group, fail_when_interrupted, error)
        root = taskmill.Future()
        first = group.after(root).submit(fail)
        group.after(first).submit(repr)
        root.set_result(errors[0])
        first.result(HANG_TIMEOUT)
    pool.shutdown()
    del first, group
    gc.collect()
    assert not reported


def test_an_executed_coroutine_function_is_an_error(open_pool):
    async def never_awaited():
        pass

    with pytest.raises(ErrorGroup) as caught, open_pool(1).group() as group:
        group.execute(never_awaited)
    assert list(map(type, caught.value.exceptions)) == [TypeError]


def test_a_failure_counts_even_if_it_was_read(open_pool):
    error = ValueError()
    with raises_group(error), open_pool(1).group() as group:
        assert error_of(group.submit(fail, error)) is error


def test_the_errors_of_map_count_unless_they_are_returned(open_pool):
    pool, error = open_pool(2), ValueError()
    with pool.group() as group:
        assert list(group.map(fail, [error] * 3, return_exceptions=True)) == [error] * 3
        assert group.submit(int).result(HANG_TIMEOUT) == 0
    with raises_group(error), pool.group() as group:
        list(group.map(lambda item: fail(error) if item else taskmill.sleep(HOUR), range(2)))


def test_cancelling_one_task_does_not_cancel_the_group(open_pool):
    pool = open_pool(1)
    with pool.group() as group:
        sleeper = start(group, taskmill.sleep, HOUR)
        queued, survivor = group.submit(int), group.submit(int)
        assert queued.cancel() and sleeper.interrupt() and is_cancelled(sleeper)
        late = group.submit(int)
    assert (survivor.result(0), late.result(0)) == (0, 0)


def test_a_refused_task_does_not_hold_the_block(make_pool):
    for policy in (taskmill.Abort(), taskmill.Discard(), taskmill.Block(0)):
        pool = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=policy)
        with occupied(pool), pool.group() as group:
            try:
                assert group.submit(int).cancelled()
            except taskmill.PoolFullError:
                assert pool.stats().rejected == 1


def test_a_task_that_the_caller_runs_belongs_to_the_group(make_pool):
    pool = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=taskmill.CallerRuns())
    error = ValueError()
    with occupied(pool), raises_group(error), pool.group() as group:
        assert group.submit(threading.get_ident).result(0) == threading.get_ident()
        group.submit(fail, error)


def test_cancelling_frees_a_submitter_that_waits_for_room(make_pool):
    pool = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=taskmill.Block())
    outside, ran = make_pool(1), []
    with occupied(pool), pool.group() as group:
        call = outside.submit(lambda: group.submit(ran.append, 1).result())
        wait_until(lambda: count_waiting(outside))
        group.cancel()
        assert type(error_of(call)) is CancelledError
    assert pool.wait_idle(HANG_TIMEOUT) and not ran


def test_the_block_waits_for_a_task_that_ignores_the_interruption(open_pool):
    def stubborn():
        wait_until(taskmill.interrupted)
        threading.Event().wait(BRIEF)
        return "finished"

    with open_pool(1).group() as group:
        future = start(group, stubborn)
        group.cancel()
    assert future.result(0) == "finished"


def test_the_block_waits_for_a_timed_out_task_until_it_is_abandoned(open_pool, gate):
    pool = open_pool(1)
    with pytest.raises(ErrorGroup) as caught, pool.group() as group:
        group.with_timeout(BRIEF).submit(gate.wait)
    assert list(map(type, caught.value.exceptions)) == [taskmill.TaskTimeoutError]
    assert counts(pool, "active", "abandoned") == (0, 1)


def test_shutdown_now_ends_the_block(open_pool):
    pool = open_pool(1)
    with pool.group() as group:
        futures = [start(group, taskmill.sleep, HOUR), group.submit(int)]
        pool.shutdown_now()
    assert all(future.cancelled() for future in futures)


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_exit_comes_out_bare_and_the_errors_are_reported(open_pool, reported, kind):
    error = ValueError()
    with pytest.raises(kind), open_pool(1).group() as group:
        future = start(group, fail_when_interrupted, error)
        raise kind
    assert future.done() and reported == [error]


def test_a_tasks_system_exit_comes_out_bare(open_pool):
    with pytest.raises(SystemExit), open_pool(1).group() as group:
        group.submit(fail, SystemExit())


@pytest.mark.parametrize("where", ["in the block", "at its end"])
def test_interrupting_the_task_that_runs_the_block_cancels_the_group(open_pool, reported, where):
    pool, error, children, ready = open_pool(2), ValueError(), [], threading.Event()

    def owner():
        with pool.group() as group:
            children.append(start(group, fail_when_interrupted, error))
            ready.set()
            if where == "in the block":  # In a wait that knows nothing of interruption.
                wait_until(children[0].done)

    future = pool.submit(owner)
    assert ready.wait(HANG_TIMEOUT) and future.interrupt()
    assert is_cancelled(future) and children[0].done() and reported == [error]


# Nesting.


def test_cancelling_a_group_reaches_those_inside_it(open_pool):
    with open_pool(2).group() as outer, outer.group() as inner:
        future = start(inner, taskmill.sleep, HOUR)
        outer.cancel()
        with pytest.raises(CancelledError):
            inner.submit(int)
    assert future.cancelled()


def test_an_inner_failure_that_is_caught_leaves_the_outer_group_alone(open_pool):
    error = ValueError()
    with open_pool(2).group() as outer:
        with raises_group(error), outer.group() as inner:
            inner.submit(fail, error)
        future = outer.submit(int)
    assert future.result(0) == 0


@pytest.mark.parametrize(
    "make_view", [lambda group: group, with_every_option], ids=["plain", "all"]
)
def test_groups_inside_tasks_finish_on_one_worker(open_pool, make_view):
    pool = open_pool(1)

    def count(depth):
        with pool.group() as group:
            futures = [make_view(group).submit(count, depth - 1) for _ in range(2 * bool(depth))]
        return 1 + sum(future.result(0) for future in futures)

    assert pool.submit(count, 3).result(HANG_TIMEOUT) == 15


def test_a_worker_helps_with_tasks_that_are_added_while_it_waits(open_pool):
    pool, seen = open_pool(1), []

    def owner():
        def visit(number):
            seen.append(number)
            if number < 5:
                group.after(pool.submit(int, number + 1)).submit(visit)

        with pool.group() as group:
            group.submit(visit, 0)
        return seen[:]

    assert pool.submit(owner).result(HANG_TIMEOUT) == list(range(6))


def test_a_group_that_needs_its_owners_place_is_a_deadlock(open_pool):
    view = open_pool(2).with_limit(Limit(1))

    def owner():
        with view.group() as group:
            group.submit(int)

    error = error_of(view.submit(owner))
    assert list(map(type, getattr(error, "exceptions", [error]))) == [taskmill.DeadlockError]


def test_a_cycle_is_found_once_the_other_task_of_the_group_has_ended(open_pool, gate):
    pool, release = open_pool(3), threading.Event()
    limit = taskmill.Limit(1)
    pool.submit(gate.wait)  # So the pool never falls idle.

    def owner():
        with pool.group() as group:
            wait_until(group.submit(release.wait).running)  # Or this worker might run it.
            group.with_limit(limit).submit(int)

    future = pool.with_limit(limit).submit(owner)
    wait_until(lambda: "waiting for the 2 tasks of a group" in str(pool.dump()))
    release.set()
    error = error_of(future)
    gate.set()
    assert list(map(type, getattr(error, "exceptions", [error]))) == [taskmill.DeadlockError]


def test_an_open_group_does_not_keep_finished_tasks(open_pool):
    with open_pool(1).group() as group:
        reference = weakref.ref(group.submit(Payload).result(HANG_TIMEOUT))
        wait_until(lambda: is_freed(reference))


# async with.


def test_async_with_waits_without_blocking_the_loop(open_pool, gate):
    async def main():
        async with open_pool(2).group() as group:
            future = group.submit(gate.wait, HANG_TIMEOUT)
            assert await group.run(abs, -1) == 1
            asyncio.get_running_loop().call_later(BRIEF / 5, gate.set)
        return future.result(0)

    assert asyncio.run(main()) is True


def test_async_with_raises_the_errors(open_pool):
    error = ValueError()

    async def main():
        async with open_pool(2).group() as group:
            group.submit(fail, error)
            await group.run(taskmill.sleep, HOUR)

    with raises_group(error):
        asyncio.run(main())


def test_cancel_alone_ends_an_async_block_quietly(open_pool):
    async def main():
        async with open_pool(1).group() as group:
            asyncio.get_running_loop().call_soon(group.cancel)
            await group.run(taskmill.sleep, HOUR)
        return "quiet"

    assert asyncio.run(main()) == "quiet"


@pytest.mark.parametrize("where", ["in the block", "at its end"])
def test_cancelling_the_coroutine_cancels_the_group_and_waits(open_pool, reported, where):
    pool, error, children = open_pool(1), ValueError(), []

    async def owner():
        async with pool.group() as group:
            children.append(start(group, fail_when_interrupted, error))
            asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
            if where == "in the block":
                await asyncio.sleep(HOUR)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(owner())
    assert children[0].done() and reported == [error]
