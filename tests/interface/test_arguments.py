"""Wrong arguments are refused at once and by name; unusual right ones work."""

import math
import queue
import sys
from datetime import timedelta

import pytest
from props import Lifo, blocked_call, counts
from support import HANG_TIMEOUT, occupied

import taskmill
from taskmill import QUEUE_FIRST, Block, FifoQueue, PriorityQueue, ThreadPoolExecutor

# Each waits for a pool whose one worker is busy with `future`.
TIMED_CALLS = {
    "result": lambda pool, future, timeout: future.result(timeout),
    "exception": lambda pool, future, timeout: future.exception(timeout),
    "wait": lambda pool, future, timeout: taskmill.wait([future], timeout),
    "as_completed": lambda pool, future, timeout: list(taskmill.as_completed([future], timeout)),
    "map": lambda pool, future, timeout: list(pool.map(abs, [1], timeout=timeout)),
    "lazy map": lambda pool, future, timeout: list(pool.map(abs, iter([1]), timeout=timeout)),
    "invoke_all": lambda pool, future, timeout: pool.invoke_all([int], timeout),
    "invoke_any": lambda pool, future, timeout: pool.invoke_any([int], timeout),
    "wait_idle": lambda pool, future, timeout: pool.wait_idle(timeout),
    "shutdown": lambda pool, future, timeout: pool.shutdown(timeout=timeout),
}
FOR_EVER = [math.inf, sys.float_info.max, 10**400, timedelta.max]


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("max_workers", 0, ValueError),
        ("max_workers", math.nan, ValueError),
        ("max_workers", "4", TypeError),
        ("max_workers", [4], TypeError),
        ("max_workers", 4j, TypeError),
        ("core_workers", -1, ValueError),
        ("core_workers", 5, ValueError),
        ("core_workers", 1.5, TypeError),
        ("core_workers", "1", TypeError),
        ("keep_alive", -1, ValueError),
        ("keep_alive", timedelta(seconds=-1), ValueError),
        ("keep_alive", math.nan, ValueError),
        ("keep_alive", "60", TypeError),
        ("keep_alive", None, TypeError),
        ("allow_core_timeout", "no", TypeError),
        ("queue", 100, TypeError),
        ("queue", FifoQueue, TypeError),
        ("queue", queue.Queue(), TypeError),
        ("growth", "ON_DEMAND", TypeError),
        ("on_reject", "block", TypeError),
        ("on_reject", Block, TypeError),
        ("on_reject", None, TypeError),
        ("initializer", 1, TypeError),
        ("initargs", 1, TypeError),
        ("thread_factory", 1, TypeError),
        ("finalizer", 1, TypeError),
        ("on_error", "log", TypeError),
        ("propagate_context", "no", TypeError),
    ],
)
def test_a_wrong_argument_is_named_at_construction(name, value, error):
    with pytest.raises(error, match=name):
        ThreadPoolExecutor(**{"max_workers": 4, "initializer": int, name: value})


def test_the_new_arguments_are_keyword_only():
    with pytest.raises(TypeError, match="positional"):
        ThreadPoolExecutor(4, "", None, (), 2)


@pytest.mark.parametrize("unbounded", [FifoQueue, PriorityQueue])
@pytest.mark.parametrize(("core", "maximum"), [(0, 2), (1, 2), (2, 4)])
def test_queue_first_must_be_able_to_reach_the_maximum(unbounded, core, maximum):
    with pytest.raises(ValueError, match=r"growth=QUEUE_FIRST.*capacity.*ON_DEMAND"):
        ThreadPoolExecutor(maximum, core_workers=core, queue=unbounded(), growth=QUEUE_FIRST)


@pytest.mark.parametrize("kind", [FifoQueue, PriorityQueue])
@pytest.mark.parametrize(
    ("capacity", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError), ("1", TypeError)]
)
def test_a_capacity_is_an_integer_from_one_up(kind, capacity, error):
    with pytest.raises(error, match="capacity"):
        kind(capacity)


def test_a_users_queue_must_start_empty():
    used = Lifo()
    used.offer(object())
    with pytest.raises(ValueError, match="queue"):
        ThreadPoolExecutor(queue=used)


@pytest.mark.parametrize(("count", "error"), [(-1, ValueError), (1.5, TypeError)])
def test_prestart_needs_a_count(make_pool, count, error):
    with pytest.raises(error, match="count"):
        make_pool(2).prestart(count)


@pytest.mark.parametrize("size", [2**29 - 1, 2**29, 2**64, math.inf])
def test_a_huge_size_means_the_most_there_can_be(make_pool, size):
    pool = make_pool(size)
    assert pool.submit(abs, -1).result() == 1
    assert counts(pool, "max_workers", "workers") == (2**29 - 1, 1)


def test_a_huge_capacity_works(make_pool):
    pool = make_pool(1, queue=FifoQueue(10**30))
    with occupied(pool):
        queued = pool.submit(abs, -1)
    assert queued.result() == 1


def test_numpy_integers_count_as_integers(make_pool):
    numpy = pytest.importorskip("numpy")
    one, two, three = numpy.int8(1), numpy.uint64(2), numpy.int64(3)
    pool = make_pool(
        two, core_workers=one, keep_alive=three, queue=PriorityQueue(three), on_reject=Block(one)
    )
    assert pool.prestart(one) == 1
    pool.resize(core_workers=two, max_workers=three, queue_capacity=one)
    sizes = counts(pool, "core_workers", "max_workers", "queue_capacity")
    assert sizes == (2, 3, 1) and set(map(type, sizes)) == {int}
    mapped = pool.with_priority(one).map(
        abs, [-1], buffersize=two, timeout=numpy.int16(HANG_TIMEOUT)
    )
    assert list(mapped) == [1]


@pytest.mark.parametrize(("timeout", "error"), [(math.nan, ValueError), ("1", TypeError)])
class TestAWrongTimeout:
    @pytest.mark.parametrize("call", TIMED_CALLS.values(), ids=TIMED_CALLS)
    def test_is_refused_before_anything_happens(self, make_pool, call, timeout, error):
        pool = make_pool(1)
        with occupied(pool) as [future], pytest.raises(error, match="timeout"):
            call(pool, future, timeout)
        assert pool.submit(abs, -1).result() == 1
        assert pool.stats().submitted == 2

    def test_is_refused_by_the_rest_too(self, make_pool, timeout, error):
        for call in (Block, make_pool(1).await_termination):
            with pytest.raises(error, match="timeout"):
                call(timeout)


@pytest.mark.parametrize("duration", FOR_EVER, ids=["inf", "float", "int", "timedelta"])
class TestAHugeDurationMeansForEver:
    @pytest.mark.parametrize("call", TIMED_CALLS.values(), ids=TIMED_CALLS)
    def test_as_a_timeout(self, make_pool, gate, call, duration):
        pool = make_pool(1)
        with blocked_call(call, pool, pool.submit(gate.wait), duration) as waiting:
            gate.set()
            assert waiting.exception(HANG_TIMEOUT) is None

    def test_as_a_setting(self, make_pool, gate, duration):
        errors = []
        options = {"keep_alive": duration, "on_reject": Block(duration), "on_error": errors.append}
        pool = make_pool(1, kind=taskmill.cached_pool, **options)
        pool.submit(gate.wait)
        with blocked_call(pool.submit, abs, -1) as waiting:
            gate.set()
            assert waiting.result(HANG_TIMEOUT).result() == 1
        pool.shutdown(wait=False)
        assert pool.await_termination(duration) and errors == []


@pytest.mark.parametrize("timeout", [timedelta(milliseconds=1), -math.inf, -(10**400), False])
def test_other_durations_run_out(timeout):
    with pytest.raises(taskmill.TimeoutError):
        taskmill.Future().result(timeout)
