"""A pipeline's steps on executors and views."""

import concurrent.futures
import contextvars
import itertools
import multiprocessing
import threading
from collections import Counter

import pytest
from pipeline_props import Overlap, echo, fail_on, no_threads_left  # noqa: F401
from support import HANG_TIMEOUT, occupied, wait_until

import taskmill
from taskmill import FifoQueue, pipeline

variable = contextvars.ContextVar("variable")
initialized = contextvars.ContextVar("initialized")


def test_a_call_runs_on_the_pool_with_both_contexts(library):
    def look(_):
        return threading.current_thread().name, variable.get(), initialized.get()

    context = contextvars.copy_context()
    context.run(variable.set, "the consumer's")
    with library.ThreadPoolExecutor(1, "theirs", initialized.set, ("the worker's",)) as pool:
        seen = context.run(list, pipeline([0]).map(look, pool=pool))
    assert seen == [("theirs_0", "the consumer's", "the worker's")]


def test_workers_default_to_the_pools_maximum(make_pool):
    with concurrent.futures.ThreadPoolExecutor(5) as standard:
        pools = (
            standard,
            make_pool(7).with_retry(on=OSError),
            make_pool(kind=taskmill.cached_pool),
        )
        flows = [pipeline([]).map(echo, pool=pool) for pool in pools]
    assert [flow.stats().steps[0].workers for flow in flows] == [5, 7, 256]


def test_workers_bound_the_calls_on_a_larger_pool(make_pool):
    step = Overlap(2)
    assert len(list(pipeline(range(8)).map(step, workers=2, pool=make_pool(8)))) == 8
    assert step.most == 2


@pytest.mark.parametrize("policy", [taskmill.Abort(), taskmill.Discard(), taskmill.CallerRuns()])
@pytest.mark.parametrize("nested", [False, True])
def test_steps_share_a_full_pool_of_one_whatever_its_policy(make_pool, policy, nested):
    pool = make_pool(1, queue=FifoQueue(1), on_reject=policy)
    flow = pipeline(range(20)).map(echo, workers=4, pool=pool).map(echo)
    flow = flow.flat_map(lambda item: [item] * 2, pool=pool).filter(bool, workers=3, pool=pool)
    results = pool.submit(list, flow).result(HANG_TIMEOUT) if nested else list(flow)
    assert results == sorted([*range(1, 20)] * 2)
    assert pool.stats().rejected == 0


def test_an_overridden_submit_sees_each_call(make_pool):
    class Watched(taskmill.ThreadPoolExecutor):
        def submit(self, fn, /, *args):
            seen.append(args)
            return super().submit(fn, *args)

    seen, pool = [], make_pool(1, kind=Watched, queue=FifoQueue(1))
    assert list(pipeline(range(9)).map(echo, workers=4, pool=pool)) == list(range(9))
    assert seen == [(item,) for item in range(9)]


def test_a_view_brings_retries(make_pool):
    attempts = Counter()

    def flaky(item):
        attempts[item] += 1
        if attempts[item] < 3:
            raise OSError
        return item

    view = make_pool(2).with_retry(3, on=OSError, delay=0)
    assert list(pipeline(range(5)).map(flaky, pool=view)) == list(range(5))


def test_a_keyed_limit_gets_the_items_in_order(make_pool):
    order = {0: [], 1: []}
    view = make_pool(4).with_limit(taskmill.Limit(1, key=lambda item: item % 2))
    list(pipeline(range(40)).map(lambda item: order[item % 2].append(item), pool=view))
    assert order == {0: list(range(0, 40, 2)), 1: list(range(1, 40, 2))}


def test_a_timeout_names_the_step(make_pool):
    def hang(item):
        taskmill.sleep(HANG_TIMEOUT)

    flow = pipeline([0], return_exceptions=True).map(hang, pool=make_pool(1).with_timeout(0.01))
    (error,) = flow
    assert isinstance(error, taskmill.TaskTimeoutError)
    assert "hang" in str(error)


def test_a_dependency_comes_before_the_item(make_pool):
    pool = make_pool(2)
    flow = pipeline([1, 2]).map(pow, pool=pool.after(pool.submit(int, 10)))
    assert list(flow) == [10, 100]


def test_a_group_sees_the_error_of_a_step(make_pool):
    with pytest.raises(Exception) as raised, make_pool(1).group() as group:
        list(pipeline(range(9)).map(fail_on(3), pool=group))
    assert [error.args for error in raised.value.exceptions] == [(3,)]


def test_a_pool_that_is_shut_down_ends_the_run(pool):
    pool.shutdown()
    with pytest.raises(RuntimeError, match="after shutdown"):
        list(pipeline(itertools.count(), return_exceptions=True).map(echo, pool=pool))


def test_closing_cancels_the_calls_that_wait_on_the_pool(make_pool):
    pool, calls = make_pool(1, queue=FifoQueue(2)), []
    flow = pipeline(range(9)).map(calls.append, workers=5, pool=pool)
    with occupied(pool):
        consumer = make_pool(1).submit(list, flow)
        wait_until(lambda: pool.stats().queued == 2)
        flow.close()
        assert (consumer.result(HANG_TIMEOUT), pool.stats().queued) == ([], 0)
    assert pool.wait_idle(HANG_TIMEOUT)
    assert calls == []


def test_a_call_that_its_pool_cancels_says_so(make_pool):
    pool = make_pool(1)
    with occupied(pool):
        consumer = make_pool(1).submit(list, pipeline([0]).map(echo, pool=pool))
        wait_until(lambda: pool.stats().queued == 1)
        pool.shutdown(wait=False, cancel_futures=True)
        assert "a call of echo was cancelled" in str(consumer.exception(HANG_TIMEOUT))


def test_a_step_can_run_in_other_processes():
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as processes:
        assert list(pipeline([-1, -2]).map(abs, pool=processes)) == [1, 2]
