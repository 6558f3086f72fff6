"""Pipelines that are iterated on the workers of the pool that their steps, at any depth, need."""

import asyncio
import threading

import pytest
from pipeline_props import Overlap, echo, fail_on, no_threads_left  # noqa: F401
from support import HANG_TIMEOUT

import taskmill
from taskmill import FifoQueue, pipeline

ITEMS = list(range(6))


async def collect(flow):
    return [item async for item in flow]


def on_a_loop(flow):
    return asyncio.run(collect(flow))


consumers = pytest.mark.parametrize("consume", [list, on_a_loop])


def on_every_worker(pool, size, work):
    """The results of `size` calls of `work`, none of which begins until each has a worker."""
    together = threading.Barrier(size, timeout=HANG_TIMEOUT)

    def task():
        together.wait()
        return work()

    futures = [pool.submit(task) for _ in range(size)]
    return [future.result(HANG_TIMEOUT) for future in futures]


# Each of these takes a function that makes a pipeline, and nests what that makes in another.


def in_flat_map(make, pool):
    return pipeline([0]).flat_map(lambda _: make())


def in_flat_map_on_the_pool(make, pool):
    return pipeline([0]).flat_map(lambda _: make(), pool=pool)


def in_a_source(make, pool):
    return pipeline(make(), read_ahead=True)


def in_a_generator_source(make, pool):
    return pipeline((item for item in make()), read_ahead=True)


def in_a_step(make, pool):
    return pipeline([0]).map(lambda _: list(make())).flat_map(echo)


def in_a_step_on_the_pool(make, pool):
    return pipeline([0]).map(lambda _: list(make()), pool=pool).flat_map(echo)


def on_a_loop_in_a_step(make, pool):
    return pipeline([0]).map(lambda _: on_a_loop(make())).flat_map(echo)


NESTINGS = [
    in_flat_map,
    in_flat_map_on_the_pool,
    in_a_source,
    in_a_generator_source,
    in_a_step,
    in_a_step_on_the_pool,
    on_a_loop_in_a_step,
]


def nested(nestings, pool, step=echo):
    if not nestings:
        return pipeline(ITEMS).map(step, workers=3, pool=pool)
    return nestings[0](lambda: nested(nestings[1:], pool, step), pool)


@consumers
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    "nestings",
    [[], *([each] for each in NESTINGS), NESTINGS, NESTINGS[::-1]],
    ids=["alone", *(each.__name__ for each in NESTINGS), "all", "all_reversed"],
)
def test_an_inner_pipeline_may_use_the_pool_that_iterates(make_pool, nestings, size, consume):
    pool = make_pool(size)
    assert on_every_worker(pool, size, lambda: consume(nested(nestings, pool))) == [ITEMS] * size


@consumers
@pytest.mark.parametrize(
    "make",
    [
        lambda make_pool: make_pool(2, queue=FifoQueue(1)),
        lambda make_pool: make_pool(2, queue=taskmill.PriorityQueue()),
        lambda make_pool: make_pool(2, kind=taskmill.ForkJoinPool),
        lambda make_pool: make_pool(2).with_timeout(HANG_TIMEOUT),
        lambda make_pool: make_pool(2).with_retry(on=OSError),
    ],
    ids=["bounded", "priority", "fork_join", "timeout", "retry"],
)
def test_nesting_works_on_every_kind_of_pool(make_pool, make, consume):
    pool = make(make_pool)
    nestings = [in_flat_map, in_a_source]
    assert on_every_worker(pool, 2, lambda: consume(nested(nestings, pool))) == [ITEMS] * 2


@consumers
def test_inner_calls_that_are_held_by_a_limit_get_their_turn(make_pool, consume):
    pool = make_pool(2)
    view = pool.with_limit(taskmill.Limit(1))
    assert on_every_worker(pool, 2, lambda: consume(nested([in_flat_map], view))) == [ITEMS] * 2


def by_result(pool):
    return [pool.submit(echo, item).result() for item in ITEMS]


def by_map(pool):
    return pool.map(echo, ITEMS)


def by_as_completed(pool):
    futures = [pool.submit(echo, item) for item in ITEMS]
    return sorted(future.result() for future in taskmill.as_completed(futures))


def by_a_group_that_grows(pool):
    seen = []

    def visit(item):
        seen.append(item)
        if item < ITEMS[-1]:
            group.submit(visit, item + 1)

    with pool.group() as group:
        group.submit(visit, 0)
    return seen


@consumers
@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("wait", [by_result, by_map, by_as_completed, by_a_group_that_grows])
def test_a_step_may_wait_for_the_pool_that_iterates(make_pool, wait, size, consume):
    pool = make_pool(size)
    flow = pipeline([pool]).flat_map(wait)
    assert on_every_worker(pool, size, lambda: consume(flow)) == [ITEMS] * size


@consumers
@pytest.mark.parametrize("nesting", [in_flat_map, in_a_source])
def test_inner_calls_run_as_many_at_once_as_the_pool_has_workers(make_pool, nesting, consume):
    pool, step = make_pool(3), Overlap(3)
    results = on_every_worker(pool, 3, lambda: consume(nested([nesting], pool, step)))
    assert results == [[[item] for item in ITEMS]] * 3
    assert step.most == 3


@consumers
def test_tasks_that_wait_their_turn_do_not_start_on_extra_workers(make_pool, consume):
    def task():
        begun.append(None)
        at_once = len(begun) - len(ended)
        assert consume(nested([in_flat_map], pool)) == ITEMS
        ended.append(None)
        return at_once

    pool, begun, ended = make_pool(3), [], []
    futures = [pool.submit(task) for _ in range(30)]
    assert max(future.result(HANG_TIMEOUT) for future in futures) <= 3


def test_a_plain_loop_needs_no_extra_worker(make_pool):
    pool = make_pool(1)
    flow = nested([in_flat_map, in_a_source], pool, lambda _: threading.current_thread())
    worker, threads = pool.submit(lambda: (threading.current_thread(), set(flow))).result(
        HANG_TIMEOUT
    )
    assert threads == {worker}


def test_the_event_loop_goes_on_during_an_inner_call(make_pool):
    async def main():
        loop = asyncio.get_running_loop()

        def ask_the_loop(item):
            return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, item), loop).result()

        return await collect(nested([in_flat_map], pool, ask_the_loop))

    pool = make_pool(1)
    assert pool.submit(asyncio.run, main()).result(HANG_TIMEOUT) == ITEMS


def test_a_run_that_began_elsewhere_may_go_on_in_a_task(make_pool):
    pool = make_pool(1)
    results = iter(
        pipeline([0], buffersize=1).flat_map(
            lambda _: pipeline(ITEMS, buffersize=1).map(echo, pool=pool)
        )
    )
    assert next(results) == 0
    assert pool.submit(list, results).result(HANG_TIMEOUT) == ITEMS[1:]


@consumers
def test_an_inner_error_comes_after_the_items_before_it(make_pool, consume):
    pool, seen = make_pool(1), []
    flow = nested([in_flat_map, in_a_source], pool, fail_on(3)).map(seen.append, workers=1)
    assert isinstance(pool.submit(consume, flow).exception(HANG_TIMEOUT), LookupError)
    assert seen == ITEMS[:3]


@consumers
def test_the_clean_up_of_a_step_may_wait_for_the_pool(make_pool, consume):
    def step(item):
        if item == 0:
            assert asleep.wait(HANG_TIMEOUT)
            raise LookupError
        try:
            asleep.set()
            taskmill.sleep(float("inf"))
        finally:
            cleaned.extend(nested([], pool))

    pool, asleep, cleaned = make_pool(1), threading.Event(), []
    flow = pipeline([0, 1]).map(step, workers=2)
    assert isinstance(pool.submit(consume, flow).exception(HANG_TIMEOUT), LookupError)
    assert cleaned == ITEMS


@consumers
@pytest.mark.parametrize("nestings", [[], [in_flat_map], [in_a_source]])
def test_a_pool_that_keeps_its_order_raises_rather_than_hangs(make_pool, nestings, consume):
    pool = make_pool(kind=taskmill.single_thread_pool)
    with pytest.raises(taskmill.DeadlockError, match=r"single_thread_pool.*Iterate it elsewhere"):
        pool.submit(consume, nested(nestings, pool)).result(HANG_TIMEOUT)


def test_a_step_that_waits_for_the_task_that_iterates_is_a_deadlock(make_pool):
    own = taskmill.Future()
    flow = pipeline([0]).map(lambda _: own.result().result())
    own.set_result(make_pool(2).submit(list, flow))
    assert isinstance(own.result().exception(HANG_TIMEOUT), taskmill.DeadlockError)


def first_of(flow):
    with flow:
        return next(iter(flow))


def first_on_a_loop(flow):
    async def main():
        async with flow:
            return await anext(aiter(flow))

    return asyncio.run(main())


@pytest.mark.parametrize("consume", [first_of, first_on_a_loop])
@pytest.mark.parametrize("nestings", [[in_flat_map], [in_a_source], NESTINGS])
def test_leaving_early_ends_the_inner_runs(make_pool, nestings, consume):
    pool = make_pool(2, queue=FifoQueue(1))
    assert on_every_worker(pool, 2, lambda: consume(nested(nestings, pool))) == [0, 0]
    assert pool.wait_idle(HANG_TIMEOUT)
