"""Pipelines: steps, bounds, the source, errors, statistics and bad input."""

import contextvars
import functools
import itertools
import queue
import sqlite3
import sys
import threading
import weakref

import pytest
from pipeline_props import Counted, Overlap, echo, fail_on, no_threads_left, take  # noqa: F401
from support import HANG_TIMEOUT, is_freed, wait_until

import taskmill
from taskmill import pipeline
from taskmill.testing import manual_clock

variable = contextvars.ContextVar("variable", default="unset")


def test_nothing_runs_until_it_is_iterated_and_each_iteration_is_a_run():
    calls = []
    plain = pipeline([1, None, 3])
    flow = plain.map(lambda item: calls.append(item) or item, workers=1)
    results = iter(flow)
    assert calls == []
    assert list(results) == list(flow) == list(plain) == [1, None, 3]
    assert calls == [1, None, 3] * 2


@pytest.mark.parametrize("kind", ["map", "filter", "flat_map"])
def test_a_step_makes_as_many_calls_at_once_as_it_has_workers(kind):
    step = Overlap(3)
    assert len(list(getattr(pipeline(range(9)), kind)(step, workers=3))) == 9
    assert step.most == 3


def test_workers_that_were_not_needed_for_quick_calls_all_come_for_slow_ones():
    together = threading.Barrier(4, timeout=HANG_TIMEOUT)

    def step(item):
        return item < 2000 or together.wait() >= 0

    assert sum(pipeline(range(2004)).map(step, workers=4)) == 2004


@pytest.mark.parametrize("kind", ["map", "flat_map"])
def test_an_unordered_step_lets_items_overtake(kind, gate):
    def step(item):
        assert item or gate.wait(HANG_TIMEOUT)
        return [item] if kind == "flat_map" else item

    results = iter(getattr(pipeline(range(50)), kind)(step, workers=2, ordered=False))
    assert take(results, 49) == list(range(1, 50))
    gate.set()
    assert list(results) == [0]


def test_a_worker_carries_its_item_through_the_next_step():
    flow = pipeline([0]).map(lambda _: threading.get_ident())
    assert list(flow.map(lambda first: first == threading.get_ident())) == [True]


def test_one_worker_reads_one_iterator_at_a_time():
    events = []

    def expand(item):
        for part in range(3):
            events.append((item, part))
            yield item, part

    flow = pipeline(range(5), buffersize=4).flat_map(expand, workers=1)
    assert list(flow) == events == list(itertools.product(range(5), range(3)))


def test_each_call_has_a_copy_of_the_iterating_threads_context():
    def swap(_):
        seen = variable.get()
        variable.set("a call's")
        return seen

    def expand(item):
        token = variable.set("a generator's")
        yield item
        yield variable.get()
        variable.reset(token)

    flow = pipeline(range(2)).map(swap, workers=1).map(swap).flat_map(expand)
    context = contextvars.copy_context()
    context.run(variable.set, "mine")
    assert context.run(list, flow) == ["mine", "a generator's"] * 2
    assert context[variable] == "mine"


# Bounds.


@pytest.mark.parametrize("read_ahead", [False, True])
@pytest.mark.parametrize(("buffersize", "bound"), [(1, 1), (5, 5), (None, 12)])
@pytest.mark.parametrize("kind", ["map", "filter"])
def test_a_slow_first_item_stops_the_reading_at_the_bound(kind, buffersize, bound, read_ahead):
    source = Counted(40)

    def step(item):
        if item == 0:
            wait_until(lambda: source.read >= bound and flow.stats().steps[0].items == bound - 1)
            assert source.read == bound
        return item == 0

    flow = pipeline(source, buffersize=buffersize, read_ahead=read_ahead)
    flow = getattr(flow, kind)(step, workers=2).map(echo, workers=1)
    assert len(list(flow)) == (40 if kind == "map" else 1)


@pytest.mark.parametrize("read_ahead", [False, True])
def test_items_are_freed_as_they_leave(read_ahead):
    alive, most = weakref.WeakSet(), 0

    class Item:
        def __init__(self, *_):
            alive.add(self)

    flow = pipeline(map(Item, range(150)), buffersize=4, read_ahead=read_ahead)
    flow = flow.map(Item).flat_map(lambda _: map(Item, range(2))).batch(3).map(Item)
    for number, item in enumerate(flow):
        if number == 50:
            is_freed(weakref.ref(item))
            most = max(most, len(alive))
    assert most <= 4 + 4 + 4 * 3 + 6  # Three counts, and what each call has just made.
    last = weakref.ref(item)
    del item
    assert is_freed(last)
    assert not alive


@pytest.mark.parametrize("ordered", [True, False])
def test_endless_iterators_are_read_only_up_to_the_bound(ordered):
    endless = [Counted() for _ in range(3)]
    with pipeline(endless, buffersize=6).flat_map(iter, workers=3, ordered=ordered) as flow:
        for taken, _ in enumerate(itertools.islice(flow, 500), 1):
            assert sum(each.read for each in endless) <= taken + 6
    assert all(each.closed for each in endless if each.read)


def test_a_batch_is_one_item_of_a_new_count():
    flow = pipeline(Counted(10), buffersize=1).map(echo).batch(4).batch(2)
    assert list(flow) == [[[0, 1, 2, 3], [4, 5, 6, 7]], [[8, 9]]]


def test_batches_of_a_list_are_made_while_the_consumer_is_busy():
    with pipeline(list(range(1000)), buffersize=2).map(echo).batch(100) as flow:
        results = iter(flow)
        assert next(results) == list(range(100))
        wait_until(lambda: flow.stats().steps[1].items == 300)


# The source.


def test_a_database_cursor_is_read_on_the_iterating_thread():
    database = sqlite3.connect(":memory:")
    cursor = database.execute("select 1 union select 2")
    assert list(pipeline(cursor).map(sum)) == [1, 2]
    assert cursor.execute("select 3").fetchall() == [(3,)]
    database.close()


def test_at_most_two_items_are_read_while_a_result_is_ready():
    source = Counted()
    with pipeline(source, buffersize=1000).map(echo) as flow:
        results = iter(flow)
        next(results)
        for taken in range(1, 20):
            wait_until(lambda: flow.stats().steps[0].items == source.read)
            read = source.read
            next(results)
            assert read == taken or source.read <= read + 2


def test_reading_ahead_uses_one_other_thread():
    def source():
        for _ in range(100):
            yield threading.get_ident()

    (reader,) = set(pipeline(source(), read_ahead=True).map(echo))
    assert reader != threading.get_ident()


def test_a_source_that_blocks_holds_back_neither_a_result_nor_closing():
    feed, closed = queue.SimpleQueue(), threading.Event()

    def source():
        try:
            yield from iter(feed.get, None)
        finally:
            closed.set()

    with pipeline(source(), read_ahead=True).map(echo) as flow:
        feed.put(1)
        results = iter(flow)
        assert next(results) == 1
    feed.put(2)
    assert closed.wait(HANG_TIMEOUT)
    assert list(results) == []


def test_within_passes_on_a_short_batch_even_while_the_consumer_is_busy():
    feed, seen = queue.SimpleQueue(), queue.SimpleQueue()
    flow = pipeline(iter(feed.get, None)).batch(100, within=0.005)
    results = iter(flow.map(lambda batch: seen.put(batch) or batch))
    feed.put(1)
    assert next(results) == seen.get() == [1]
    feed.put(2)
    assert seen.get(timeout=HANG_TIMEOUT) == [2]
    feed.put(None)
    assert list(results) == [[2]]


def test_a_manual_clock_governs_within():
    feed, seen = queue.SimpleQueue(), []
    flow = pipeline(iter(feed.get, None)).batch(100, within=60).map(seen.append)
    with manual_clock() as clock, taskmill.ThreadPoolExecutor(1) as pool:
        pool.submit(list, flow)
        try:
            for item in (1, 2):
                feed.put(item)
                wait_until(lambda item=item: flow.stats().source.items == item)
                clock.advance(59)
                assert seen == []
                clock.advance(1)
                assert seen.pop() == [item]
        finally:
            feed.put(None)


def test_within_goes_on_in_real_time_after_a_manual_clock(make_pool):
    feed, pool = queue.SimpleQueue(), make_pool(1)
    flow = pipeline(iter(feed.get, None)).batch(2, within=60)
    results = iter(flow)
    with manual_clock() as clock:
        for item in range(3):
            feed.put(item)
        assert next(results) == [0, 1]
        wait_until(lambda: flow.stats().source.items == 3)
        clock.advance(59.99)
    assert pool.submit(next, results).result(HANG_TIMEOUT) == [2]
    feed.put(None)
    assert list(results) == []


# Errors.


def test_the_earliest_error_is_raised_after_all_that_came_before_it(caplog):
    later_failed = threading.Event()

    def step(item):
        if item == 6:
            later_failed.set()
        if item == 5:
            assert later_failed.wait(HANG_TIMEOUT)
        return fail_on(5, 6)(item)

    results = iter(pipeline(Counted()).filter(bool).map(step, workers=2).batch(3))
    assert take(results, 2) == [[1, 2, 3], [4]]
    with pytest.raises(LookupError) as raised:
        next(results)
    assert raised.value.args == (5,)
    if sys.version_info >= (3, 11):
        assert raised.value.__notes__ == ["raised in a pipeline by step 2 (step), at item 4"]
    assert list(results) == []
    assert not caplog.records


def test_no_later_item_is_started_after_an_error():
    flow = pipeline(range(100)).map(fail_on(3), workers=1)
    with pytest.raises(LookupError):
        list(flow)
    assert flow.stats().steps[0].items == 4


def test_stop_iteration_from_a_step_is_not_the_end():
    with pytest.raises(RuntimeError, match="StopIteration") as raised:
        list(pipeline([iter(())]).map(next))
    assert isinstance(raised.value.__cause__, StopIteration)


def test_a_returned_error_skips_later_steps_and_ends_the_batch():
    flow = pipeline(range(6), return_exceptions=True).map(fail_on(1)).batch(3).map(sum)
    first, error, *rest = flow
    assert (first, error.args, rest) == (0, (1,), [9, 5])
    assert [(step.items, step.errors) for step in flow.stats().steps] == [(6, 1), (5, 0), (3, 0)]


def test_an_exception_that_is_an_item_is_only_an_item():
    flow = pipeline([KeyError()], return_exceptions=True).map(echo).map(type)
    assert list(flow) == [KeyError]


@pytest.mark.parametrize("read_ahead", [False, True])
def test_the_error_of_the_source_is_raised_even_so(read_ahead):
    source = map(fail_on(2), range(5))
    results = iter(pipeline(source, read_ahead=read_ahead, return_exceptions=True).map(echo))
    assert take(results, 2) == [0, 1]
    with pytest.raises(LookupError):
        next(results)


def test_system_exit_is_raised_even_so():
    with pytest.raises(SystemExit):
        list(pipeline([3], return_exceptions=True).map(sys.exit))


# Looking inside.


def parts_of(stats):
    return {part.name: part for part in (stats.source, *stats.steps, stats.consumer)}


def marked_in(stats):
    (marked,) = [line for line in str(stats).splitlines() if "bottleneck" in line]
    return marked.split()[0]


@pytest.mark.parametrize("slow", ["source", "crawl", "consumer"])
def test_stats_name_the_bottleneck(slow):
    snapshots = []

    def stands_out():
        snapshots.append(flow.stats())
        shares = {name: part.utilization for name, part in parts_of(snapshots[-1]).items()}
        return shares.pop(slow) > 0.9 and max(shares.values()) < 0.1

    def hold(name):
        """The one that is slow goes on until it has used most of the time."""
        if name == slow:
            wait_until(stands_out)

    def source():
        yield hold("source")

    def crawl(item):
        return hold("crawl")

    flow = pipeline(source()).map(echo, workers=3).map(crawl, workers=1)
    assert flow.stats().steps[0] == taskmill.StepStats("echo", 3, 0, 0, 0.0)
    for _ in flow:
        hold("consumer")
    held, final = snapshots[-1], flow.stats()
    assert marked_in(held) == held.bottleneck == slow
    assert final == flow.stats()
    assert [(step.name, step.items) for step in final.steps] == [("echo", 1), ("crawl", 1)]

    # A thread may lose its CPU in a later part, which then really is the slowest. But each part
    # keeps the time that it had, and gains no more than has passed.
    parts = parts_of(final)
    for name, before in parts_of(held).items():
        gained = parts[name].utilization * final.seconds - before.utilization * held.seconds
        assert -1e-6 < gained < final.seconds - held.seconds + 1e-6, name
    assert marked_in(final) == final.bottleneck
    assert parts[final.bottleneck].utilization == max(part.utilization for part in parts.values())


def test_len_works_through_maps_of_a_sized_source():
    assert len(pipeline(range(7)).map(echo).map(echo)) == 7
    assert pipeline([])
    sized = pipeline([1])
    for flow in (sized.filter(bool), sized.flat_map(range), sized.batch(1), pipeline(iter([]))):
        assert flow
        with pytest.raises(TypeError, match="len"):
            len(flow)


def test_the_default_is_a_worker_for_each_cpu():
    assert pipeline([]).map(echo).stats().steps[0].workers == taskmill.sizing.cpu_count()


# Bad input.


async def coroutine(item):
    return item


async def stream(item):
    yield item


class Awaited:
    async def __call__(self, item):
        return item


class Pending:
    def __await__(self):
        yield


class Picky:
    def __iter__(self):
        raise TypeError("its own reason")


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda flow: pipeline(5), TypeError, "source must be an iterable"),
        (lambda flow: pipeline(echo), TypeError, "call it"),
        (lambda flow: pipeline([], buffersize=0), ValueError, "buffersize"),
        (lambda flow: pipeline([], read_ahead=8), TypeError, "read_ahead"),
        (lambda flow: flow.map(None), TypeError, "fn must be callable"),
        (lambda flow: flow.map(echo, workers=0), ValueError, "workers"),
        (lambda flow: flow.filter(echo, workers=1.5), TypeError, "workers"),
        (lambda flow: flow.map(echo, pool=4), TypeError, "pool"),
        (lambda flow: flow.map(coroutine), TypeError, "async def"),
        (lambda flow: flow.filter(functools.partial(coroutine)), TypeError, "async def"),
        (lambda flow: list(flow.filter(lambda item: coroutine(item))), TypeError, "coroutine"),
        (lambda flow: list(flow.flat_map(echo)), TypeError, "not iterable"),
        (lambda flow: list(flow.flat_map(echo)), TypeError, "echo returned int.*use map"),
        (lambda flow: list(flow.flat_map(lambda item: stream(item))), TypeError, "asynchronous"),
        (lambda flow: list(flow.flat_map(lambda _: Picky())), TypeError, "its own reason"),
        (lambda flow: flow.flat_map(stream), TypeError, "`async def` generator.*only the source"),
        (lambda flow: flow.map(Awaited()), TypeError, "Awaited.__call__ is an `async def`"),
        (lambda flow: pipeline(Pending()), TypeError, "await it"),
        (lambda flow: flow.batch(0), ValueError, "size"),
        (lambda flow: flow.batch(1, within=-1), ValueError, "within"),
    ],
)
def test_bad_input_is_named(make, kind, words):
    with pytest.raises(kind, match=words):
        make(pipeline([1]))


def test_huge_numbers_cost_nothing():
    flow = pipeline(range(3), buffersize=10**30).map(echo, workers=10**30).batch(10**30)
    assert list(flow) == [[0, 1, 2]]
