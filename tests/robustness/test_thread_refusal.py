"""When a thread cannot be had, a task either waits for another worker or is refused for good."""

import sys
import threading

import pytest
from kinds import every_kind, queueing_kinds
from props import FAULTS
from support import HANG_TIMEOUT, assert_counters_add_up, occupied, wait_until

import taskmill
from taskmill import RejectedError


class Factory:
    def __init__(self, fault=None):
        self.fault = fault

    def __call__(self, target, name):
        return (
            self.fault(target, name) if self.fault else threading.Thread(target=target, name=name)
        )


@every_kind
@pytest.mark.parametrize("fault", FAULTS)
def test_a_refused_task_never_runs(make_pool, kind, fault):
    factory, ran = Factory(FAULTS[fault]), []
    pool = make_pool(2, kind=kind, thread_factory=factory)
    with pytest.raises(RejectedError) as caught:
        pool.submit(ran.append, "refused")
    assert caught.value.__cause__ is not None
    factory.fault = None
    pool.submit(ran.append, "accepted")
    pool.shutdown(timeout=HANG_TIMEOUT)
    assert ran == ["accepted"]
    stats = pool.stats()
    assert (stats.submitted, stats.completed, stats.workers) == (1, 1, 0)


@every_kind
@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no stack that large")
def test_the_system_refuses_a_thread(make_pool, kind):
    pool, ran = make_pool(1, kind=kind), []
    usual = threading.stack_size(2**60)  # No address space has room for such a stack.
    try:
        with pytest.raises(RejectedError, match="can't start new thread"):
            pool.submit(ran.append, "refused")
    finally:
        threading.stack_size(usual)
    pool.submit(ran.append, "accepted")
    pool.shutdown(timeout=HANG_TIMEOUT)
    assert ran == ["accepted"]


@every_kind
@pytest.mark.parametrize(
    "submit",
    [
        lambda pool, call: pool.execute(call, 0),
        lambda pool, call: pool.map(call, range(3)),
        lambda pool, call: pool.map(call, range(3), buffersize=2),
        lambda pool, call: pool.invoke_all([lambda: call(0)]),
        lambda pool, call: pool.invoke_any([lambda: call(0)]),
    ],
    ids=["execute", "map", "lazy map", "invoke_all", "invoke_any"],
)
def test_every_way_to_submit_is_refused(make_pool, kind, submit):
    factory, ran = Factory(FAULTS["refused"]), []
    pool = make_pool(2, kind=kind, thread_factory=factory)
    with pytest.raises(RejectedError):
        submit(pool, ran.append)
    factory.fault = None
    pool.submit(int)
    pool.shutdown(timeout=HANG_TIMEOUT)
    assert ran == []
    assert_counters_add_up(pool.stats())


@every_kind
@pytest.mark.parametrize("fault", FAULTS)
def test_the_task_is_queued_if_a_worker_exists(make_pool, kind, fault):
    factory = Factory()
    pool = make_pool(2, kind=kind, thread_factory=factory)
    with occupied(pool):
        factory.fault = FAULTS[fault]
        queued = pool.submit(abs, -1)
        stats = pool.stats()
        assert (stats.workers, stats.queued) == (1, 1)
    assert queued.result(HANG_TIMEOUT) == 1


def test_the_task_is_refused_if_the_queue_has_no_room(make_pool):
    factory, ran = Factory(), []
    pool = make_pool(2, queue=taskmill.FifoQueue(1), thread_factory=factory)
    with occupied(pool):
        factory.fault = FAULTS["refused"]
        pool.submit(ran.append, "queued")
        with pytest.raises(RejectedError) as caught:
            pool.submit(ran.append, "refused")
    pool.shutdown(timeout=HANG_TIMEOUT)
    assert ran == ["queued"]
    assert "can't start" in str(caught.value.__cause__)


@every_kind
def test_a_task_that_counted_on_the_refused_worker_still_ends(make_pool, kind):
    others = []

    def let_another_submitter_in(target, name):
        factory.fault = FAULTS["refused"]
        submitter = threading.Thread(target=lambda: others.append(pool.submit(int)))
        submitter.start()
        submitter.join()
        return None

    factory = Factory(let_another_submitter_in)
    pool = make_pool(1, kind=kind, thread_factory=factory)
    with pytest.raises(RejectedError):
        pool.submit(int)
    assert isinstance(others[0].exception(HANG_TIMEOUT), RejectedError)


@every_kind
def test_a_waiting_worker_takes_over_from_the_refused_one(make_pool, kind, gate):
    def refuse_once_the_worker_waits(target, name):
        factory.fault = FAULTS["refused"]
        children.append(pool.submit(abs, -1))
        gate.set()
        wait_until(lambda: "waiting for" in str(pool.dump()) or parent.done())
        return None

    factory, children = Factory(), []
    pool = make_pool(2, kind=kind, thread_factory=factory)
    parent = pool.submit(lambda: (gate.wait(), children[0].result())[1])
    wait_until(parent.running)
    factory.fault = refuse_once_the_worker_waits
    pool.submit(int)
    assert parent.result(HANG_TIMEOUT) == 1


@queueing_kinds
def test_queued_tasks_fail_when_the_last_worker_has_no_successor(make_pool, kind):
    class Fragile(kind):
        def after_execute(self, task, error):
            raise ValueError

    factory, errors = Factory(), []
    pool = make_pool(1, kind=Fragile, thread_factory=factory, on_error=errors.append)
    with occupied(pool):
        queued = [pool.submit(int) for _ in range(3)]
        factory.fault = FAULTS["refused"]
    assert all(isinstance(future.exception(HANG_TIMEOUT), RejectedError) for future in queued)
    assert [type(error) for error in errors] == [ValueError]


@queueing_kinds
def test_prestart_and_resize_make_do_without(make_pool, kind):
    factory = Factory()
    pool = make_pool(1, kind=kind, thread_factory=factory)
    with occupied(pool):
        queued = pool.submit(abs, -1)
        factory.fault = FAULTS["refused"]
        pool.resize(max_workers=3)
        assert pool.prestart() == 0
        assert pool.stats().workers == 1
    assert queued.result(HANG_TIMEOUT) == 1


def test_forks_run_on_the_one_worker_there_is(make_pool):
    def fibonacci(n):
        return n if n < 2 else taskmill.fork(fibonacci, n - 1).result() + fibonacci(n - 2)

    factory = Factory()
    pool = make_pool(4, kind=taskmill.ForkJoinPool, thread_factory=factory)
    pool.submit(int).result(HANG_TIMEOUT)
    factory.fault = FAULTS["refused"]
    assert pool.submit(fibonacci, 10).result(HANG_TIMEOUT) == 55
