"""`run`, `aclose`, and the pool as a loop's executor, on asyncio and uvloop."""

import asyncio
import concurrent.futures
import contextvars
import gc
import inspect
import threading
import weakref
from contextlib import closing
from functools import partial

import pytest
from support import HANG_TIMEOUT, assert_counters_add_up, occupied, run_program, wait_until

import taskmill
from taskmill import Block, CallerRuns, FifoQueue, PoolFullError, PoolShutdownError, State
from taskmill._core.future.wrap_future import try_deliver_to_loop

HOUR = 3600
request_id = contextvars.ContextVar("request_id", default=None)
waiting_policies = pytest.mark.parametrize("policy", [Block(), CallerRuns()], ids=repr)


@pytest.fixture(params=["asyncio", "uvloop"])
def new_loop(request):
    return pytest.importorskip(request.param).new_event_loop


@pytest.fixture
def complete(new_loop):
    """Runs a coroutine to its end on the test's loop, which must meet no error of its own."""
    loop, errors = new_loop(), []
    loop.set_exception_handler(lambda _, context: errors.append(context))
    yield lambda awaitable: loop.run_until_complete(within_time(awaitable))
    loop.close()
    assert not errors


async def within_time(awaitable):
    return await asyncio.wait_for(awaitable, HANG_TIMEOUT)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


async def started(coroutine):
    """A task that has run up to its first wait."""
    task = asyncio.ensure_future(coroutine)
    await asyncio.sleep(0)
    return task


@pytest.mark.parametrize(
    "kind", [taskmill.ThreadPoolExecutor, taskmill.scheduled_pool, taskmill.ForkJoinPool]
)
def test_run_calls_on_a_worker(make_pool, complete, kind):
    pool = make_pool(2, kind=kind)
    assert complete(pool.run(dict, [(1, 2)], fn=3, self=4)) == {1: 2, "fn": 3, "self": 4}
    assert complete(pool.run(threading.current_thread)) in pool._threads


def test_run_gives_a_coroutine_that_submits_nothing_until_awaited(make_pool):
    pool = make_pool(1)
    coroutine = pool.run(int)
    assert inspect.iscoroutine(coroutine)
    coroutine.close()
    assert pool.stats().submitted == 0


def test_an_error_reaches_the_caller_and_not_on_error(make_pool, complete):
    errors = []
    pool = make_pool(1, on_error=errors.append)
    with pytest.raises(ZeroDivisionError):
        complete(pool.run(divmod, 1, 0))
    pool.shutdown()
    gc.collect()
    assert errors == []


def test_stop_iteration_does_not_hang_or_pass_for_a_result(make_pool, complete):
    with pytest.raises(RuntimeError, match="StopIteration"):
        complete(make_pool(1).run(next, iter([])))


def test_run_carries_a_copy_of_the_context(make_pool, complete):
    pool = make_pool(1)

    async def main():
        request_id.set("mine")
        await pool.run(request_id.set, "the task's")
        return await pool.run(request_id.get), request_id.get()

    assert complete(main()) == ("mine", "mine")
    assert pool.submit(request_id.get).result() is None


def test_thousands_gathered(make_pool, complete):
    pool = make_pool(4)

    async def main():
        return await asyncio.gather(*(pool.run(abs, -number) for number in range(5000)))

    assert complete(main()) == list(range(5000))


def test_a_priority_view_runs_at_its_priority(make_pool, complete):
    pool, ran = make_pool(1, queue=taskmill.PriorityQueue()), []

    async def main():
        with occupied(pool):
            calls = [await started(pool.with_priority(n).run(ran.append, n)) for n in (2, 3, 1)]
        await asyncio.gather(*calls)

    complete(main())
    assert ran == [1, 2, 3]


def test_cancelling_drops_a_queued_task(make_pool, complete):
    pool, ran = make_pool(1), []

    async def main():
        with occupied(pool):
            call = await started(pool.run(ran.append, 1))
            assert pool.stats().queued == 1
            call.cancel()
            await asyncio.wait([call])
            assert (call.cancelled(), pool.stats().queued) == (True, 0)

    complete(main())
    pool.shutdown()
    assert ran == []


def test_cancelling_interrupts_a_running_task(make_pool, complete):
    pool, running = make_pool(1), threading.Event()

    async def main():
        call = await started(pool.run(lambda: (running.set(), taskmill.sleep(HOUR))))
        await until(running.is_set)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(call, 0.001)
        return await pool.run(taskmill.interrupted)

    assert complete(main()) is False
    assert pool.stats().cancelled == 1


def test_an_error_after_the_caller_gave_up_goes_to_on_error(make_pool, gate, complete):
    errors, running = [], threading.Event()
    pool = make_pool(1, on_error=errors.append)

    async def main():
        call = await started(pool.run(lambda: (running.set(), gate.wait(), 1 / 0)))
        await until(running.is_set)
        call.cancel()
        await asyncio.wait([call])

    complete(main())
    gate.set()
    pool.shutdown()
    gc.collect()
    assert [type(error) for error in errors] == [ZeroDivisionError]


@pytest.mark.parametrize(
    "policy", [taskmill.Abort(), taskmill.Discard(), Block(0), Block(0.005)], ids=repr
)
def test_a_refused_or_dropped_task_raises_pool_full(make_pool, complete, policy):
    pool = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=policy)
    with occupied(pool), pytest.raises(PoolFullError):
        complete(pool.run(int))
    assert (pool.stats().submitted, pool.stats().rejected) == (1, 1)


def test_an_evicted_task_raises_pool_full(make_pool, complete):
    pool = make_pool(1, queue=FifoQueue(1), on_reject=taskmill.DiscardOldest())

    async def main():
        with occupied(pool):
            oldest, newest = [await started(pool.run(abs, -n)) for n in (1, 2)]
            with pytest.raises(PoolFullError):
                await oldest
        return await newest

    assert complete(main()) == 2


def test_a_callable_policy_runs_on_the_loops_thread(make_pool, complete):
    pool = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=lambda task, _: task.run())
    with occupied(pool):
        assert complete(pool.run(threading.current_thread)) is threading.current_thread()


@pytest.mark.parametrize("policy", [lambda task, _: task.cancel(), lambda task, _: None])
def test_a_task_that_a_callable_policy_drops_raises_pool_full(make_pool, complete, policy):
    pool = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=policy)
    with occupied(pool), pytest.raises(PoolFullError):
        complete(pool.run(int))


@waiting_policies
def test_a_full_pool_makes_run_wait_its_turn_while_the_loop_goes_on(make_pool, complete, policy):
    pool, ran = make_pool(1, queue=FifoQueue(1), on_reject=policy), []

    def note(number):
        ran.append((number, threading.current_thread()))

    async def main():
        with occupied(pool):
            calls = [await started(pool.run(note, number)) for number in range(20)]
            await asyncio.sleep(0.001)
            assert (ran, pool.stats().queued) == ([], 1)
        await asyncio.gather(*calls)

    complete(main())
    (worker,) = pool._threads
    assert ran == [(number, worker) for number in range(20)]
    assert pool.stats().rejected == 0


@waiting_policies
def test_cancelling_a_wait_for_room(make_pool, complete, policy):
    pool, ran = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=policy), []

    async def main():
        with occupied(pool):
            quitter, patient = [await started(pool.run(ran.append, n)) for n in (1, 2)]
            quitter.cancel()
            await asyncio.wait([quitter])
        await patient

    complete(main())
    assert ran == [2]
    assert_counters_add_up(pool.stats())


def test_blocks_timeout_covers_only_the_wait_for_room(make_pool, gate, complete):
    pool = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=Block(0.01))

    async def main():
        with occupied(pool):
            call = await started(pool.run(gate.wait))
        wait_until(
            lambda: pool.stats().submitted == 2
        )  # On purpose, the loop's timers cannot fire.
        await asyncio.sleep(0.02)
        gate.set()
        return await call

    assert complete(main()) is True


@waiting_policies
def test_shutdown_refuses_those_that_wait_for_room(make_pool, complete, policy):
    pool = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=policy)

    async def main():
        with occupied(pool):
            call = await started(pool.run(int))
            pool.shutdown(wait=False)
            for refused in (call, pool.run(int)):
                with pytest.raises(PoolShutdownError):
                    await refused

    complete(main())


def test_aclose_finishes_the_queue_while_the_loop_goes_on(make_pool, complete):
    pool = make_pool(1)

    async def main():
        with occupied(pool):
            queued, closing = pool.submit(abs, -1), await started(pool.aclose())
            await asyncio.sleep(0.001)
            assert (pool.state, closing.done()) == (State.SHUTDOWN, False)
            (worker,) = pool._threads
        await closing
        assert (pool.state, worker.is_alive(), queued.result(0)) == (State.TERMINATED, False, 1)
        await pool.aclose()

    complete(main())


def test_aclose_with_cancel_futures_and_a_timeout(make_pool, complete):
    pool = make_pool(1)

    async def main():
        with occupied(pool):
            queued = await started(pool.run(int))
            with pytest.raises(taskmill.TimeoutError, match="1 running"):
                await pool.aclose(cancel_futures=True, timeout=0.005)
            await asyncio.wait([queued])
            assert queued.cancelled()
        await pool.aclose()

    complete(main())
    assert pool.state == State.TERMINATED


def test_async_with_closes_the_pool_and_lets_errors_through(make_pool, complete):
    pool, futures = make_pool(1), []

    async def main():
        async with pool as entered:
            futures.extend(entered.submit(abs, -number) for number in range(50))
            raise KeyError

    with pytest.raises(KeyError):
        complete(main())
    assert pool.state == State.TERMINATED
    assert [future.result(0) for future in futures] == list(range(50))


@pytest.mark.parametrize("inside", [False, True], ids=["at the end", "in the block"])
def test_cancelling_async_with_stops_the_pool(make_pool, complete, inside):
    pool = make_pool(1)
    futures = [pool.submit(taskmill.sleep, HOUR) for _ in range(2)]

    async def leave():
        async with pool:
            if inside:
                await asyncio.Event().wait()

    async def main():
        leaving = await started(leave())
        leaving.cancel()
        await asyncio.wait([leaving])

    complete(main())
    assert pool.await_termination(HANG_TIMEOUT)
    assert all(future.cancelled() for future in futures)


def test_run_in_executor_meets_the_policy_on_the_loops_thread(make_pool, complete):
    async def call_on_a_full_pool(policy):
        pool = make_pool(1, queue=taskmill.SynchronousQueue(), on_reject=policy)
        with occupied(pool):
            call = asyncio.get_running_loop().run_in_executor(pool, threading.current_thread)
            await asyncio.wait([call])
        return call

    assert complete(call_on_a_full_pool(CallerRuns())).result() is threading.current_thread()
    assert complete(call_on_a_full_pool(taskmill.Discard())).cancelled()


def test_the_pool_serves_as_the_loops_executor(make_pool, complete):
    pool = make_pool(2)

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(pool)
        threads = {
            await loop.run_in_executor(pool, threading.current_thread),
            await loop.run_in_executor(None, threading.current_thread),
            await asyncio.to_thread(threading.current_thread),
            await asyncio.wrap_future(pool.submit(threading.current_thread)),
        }
        assert threads <= pool._threads
        with pytest.raises(ZeroDivisionError):
            await asyncio.to_thread(divmod, 1, 0)
        await loop.shutdown_default_executor()

    complete(main())
    assert pool.state == State.TERMINATED


def test_several_loops_share_a_pool(make_pool, new_loop):
    pool, meeting = make_pool(3, queue=FifoQueue(8), on_reject=Block()), threading.Barrier(4)

    async def main(name):
        request_id.set(name)
        meeting.wait(HANG_TIMEOUT)
        one_by_one = [await pool.run(request_id.get) for _ in range(200)]
        return one_by_one + await asyncio.gather(*(pool.run(request_id.get) for _ in range(200)))

    def run_a_loop(name):
        loop = new_loop()
        try:
            return loop.run_until_complete(within_time(main(name)))
        finally:
            loop.close()

    assert list(make_pool(4).map(run_a_loop, "abcd")) == [[name] * 400 for name in "abcd"]


@pytest.mark.parametrize("cancel_first", [True, False], ids=["as asyncio.run does", "abruptly"])
def test_a_loop_that_closes_while_tasks_run(make_pool, gate, new_loop, caplog, cancel_first):
    errors, running = [], threading.Event()
    pool, loop, result = make_pool(1, on_error=errors.append), new_loop(), threading.Event()
    calls = [
        loop.create_task(pool.run(lambda kept: (running.set(), gate.wait(), kept), result))
        for _ in range(3)
    ]
    loop.run_until_complete(within_time(until(running.is_set)))
    loop.run_until_complete(asyncio.sleep(0.001))
    if cancel_first:
        for call in calls:
            call.cancel()
        loop.run_until_complete(asyncio.wait(calls))
    loop.close()
    leftovers = [weakref.ref(loop), weakref.ref(result)]
    loop = result = call = calls = None
    gate.set()
    pool.shutdown()
    gc.collect()
    assert [leftover() for leftover in leftovers] == [None, None]
    assert errors == []
    assert [record for record in caplog.records if "it is pending" not in record.message] == []


def test_ctrl_c_in_asyncio_run_interrupts_the_tasks():
    finished = run_program("""
        import asyncio, signal, taskmill
        signal.signal(signal.SIGINT, signal.default_int_handler)

        async def main():
            async with taskmill.ThreadPoolExecutor(2) as pool:
                asyncio.get_running_loop().call_later(0.01, signal.raise_signal, signal.SIGINT)
                await asyncio.gather(*(pool.run(taskmill.sleep, 3600) for _ in range(9)))

        try:
            asyncio.run(main())
        except KeyboardInterrupt:
            print("stopped")
    """)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "stopped\n", "")


class RecordsItsCallback(concurrent.futures.Future):
    def add_done_callback(self, fn):
        self.callback = fn


def callback_of_wrap_future(loop):
    source = RecordsItsCallback()
    return asyncio.wrap_future(source, loop=loop), source.callback


@pytest.mark.parametrize("ending", ["set_result", "set_exception", "cancel"])
def test_a_task_that_ends_during_the_spin_reaches_the_loop_on_its_next_turn(complete, ending):
    future, error = taskmill.Future(), ValueError()
    getattr(future, ending)(*[] if ending == "cancel" else [error])

    async def main():
        wrapper, callback = callback_of_wrap_future(asyncio.get_running_loop())
        assert try_deliver_to_loop(future, callback), "asyncio's callback has changed"
        assert not wrapper.done(), "a loop of such awaits would starve the other coroutines"
        await asyncio.sleep(0)
        return wrapper

    wrapper = complete(main())
    if ending == "cancel":
        assert wrapper.cancelled()
    else:
        assert (wrapper.result() if ending == "set_result" else wrapper.exception()) is error


def test_the_callback_is_left_to_the_worker_if_the_task_goes_on_or_the_loop_is_another(complete):
    done = taskmill.Future()
    done.set_result(1)

    async def main(other_loop):
        _, ours = callback_of_wrap_future(asyncio.get_running_loop())
        _, theirs = callback_of_wrap_future(other_loop)
        return try_deliver_to_loop(taskmill.Future(), ours), try_deliver_to_loop(done, theirs)

    with closing(asyncio.new_event_loop()) as other_loop:
        assert complete(main(other_loop)) == (False, False)


def test_run_in_executor_delivers_every_result_of_quick_and_slow_tasks(make_pool, complete):
    pool = make_pool(2)

    def work(number):
        return sum(range(number % 50 * 100)) and number

    async def main():
        call = partial(asyncio.get_running_loop().run_in_executor, pool, work)
        one_by_one = [await call(number) for number in range(500)]
        return one_by_one, await asyncio.gather(*map(call, range(500)))

    assert complete(main()) == (list(map(work, range(500))),) * 2
