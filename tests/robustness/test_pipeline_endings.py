"""However a run ends, its calls are interrupted, its source is closed and no thread is left."""

import gc
import os
import queue
import sys
import threading

import pytest
from kinds import lines_said
from pipeline_props import (
    Counted,
    Sleeper,
    echo,
    fail_on,
    no_threads_left,  # noqa: F401
    pipeline_threads,
)
from support import HANG_TIMEOUT, occupied, run_program, wait_until

import taskmill
from taskmill import pipeline

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")


@pytest.mark.parametrize("on_pool", [False, True])
@pytest.mark.parametrize("read_ahead", [False, True])
@pytest.mark.parametrize(
    "ending", ["close", "with", "iterator", "error", "elsewhere", "interrupt", "drop", "cycle"]
)
def test_every_ending(make_pool, ending, read_ahead, on_pool):
    source, step = Counted(), Sleeper()
    flow = pipeline(source, read_ahead=read_ahead)
    flow = flow.map(step, workers=3, pool=make_pool(3) if on_pool else None)
    flow = flow.map(fail_on(0) if ending == "error" else echo)
    results = iter(flow)
    if ending == "error":
        with pytest.raises(LookupError):
            next(results)
    else:
        assert next(results) == 0
    if ending == "with":
        with flow:
            pass
    elif ending in ("close", "iterator"):
        (flow if ending == "close" else results).close()
    elif ending in ("elsewhere", "interrupt"):
        pool = make_pool(1)
        consumer = pool.submit(list, results)
        wait_until(lambda: "a pipeline" in str(pool.dump()))
        flow.close() if ending == "elsewhere" else consumer.interrupt()
        assert taskmill.wait([consumer], HANG_TIMEOUT).done
        assert consumer.cancelled() if ending == "interrupt" else consumer.result() == []
    elif ending in ("drop", "cycle"):
        holder = [results]
        holder.append(holder if ending == "cycle" else None)
        del results, holder
        if ending == "cycle":
            gc.collect()
        wait_until(lambda: step.has_ended() and source.closed and not pipeline_threads())
    assert step.has_ended()
    assert len(step.begun) <= 3
    if read_ahead:  # A reader that is slow to get the CPU counts as blocked.
        wait_until(lambda: source.closed and not pipeline_threads())
    assert source.closed
    assert not pipeline_threads()


def test_dropping_does_not_wait_for_a_call(gate):
    inside = threading.Event()

    def step(item):
        return (inside.set(), gate.wait()) if item else inside.wait(HANG_TIMEOUT)

    assert next(iter(pipeline(range(2)).map(step, workers=2)))
    assert pipeline_threads()
    gate.set()


def test_dropping_ends_a_run_while_the_thread_that_made_its_iterator_sleeps(make_pool, gate):
    """Without the GIL, CPython leaves it to an object's maker to free it."""
    source, handed = Counted(), queue.SimpleQueue()
    make_pool(1).submit(lambda: (handed.put(iter(pipeline(source).map(echo))), gate.wait()))
    results = handed.get(timeout=HANG_TIMEOUT)
    assert next(results) == 0
    del results
    wait_until(lambda: source.closed)


def test_closing_breaks_a_blocking_call_through_on_interrupt():
    inside, broken = threading.Event(), threading.Event()

    def step(item):
        if item == 0:
            return inside.wait(HANG_TIMEOUT)
        with taskmill.on_interrupt(broken.set):
            inside.set()
            return broken.wait(HANG_TIMEOUT)

    with pipeline(range(2)).map(step, workers=2) as flow:
        assert next(iter(flow))
    assert broken.is_set()


@pytest.mark.parametrize("on_pool", [False, True])
def test_a_step_may_close_its_own_pipeline(make_pool, on_pool):
    source = Counted()
    flow = pipeline(source).map(lambda _: flow.close(), pool=make_pool(2) if on_pool else None)
    assert list(flow) == []
    assert source.closed


def test_closing_reaches_a_pipeline_that_is_the_source():
    source = Counted()
    with pipeline(pipeline(source).map(echo)).map(echo) as flow:
        results = iter(flow)
        assert next(results) == 0
    assert source.closed
    assert not pipeline_threads()


def test_an_error_in_closing_the_source_is_logged(caplog):
    def source():
        try:
            yield from range(10**9)
        finally:
            raise OSError("in the clean-up")

    with pytest.raises(LookupError):
        list(pipeline(source()).map(fail_on(0)))
    assert "in the clean-up" in caplog.text


def test_shutting_down_every_pool_is_an_error_and_not_the_end():
    results = iter(pipeline(Counted()).map(echo))
    next(results)
    for pool in taskmill.pools():
        if "pipeline-" in repr(pool):
            pool.shutdown_now()
    with pytest.raises(taskmill.PoolShutdownError, match=r"the pool .pipeline-.*shut down"):
        list(results)


def said_by(program):
    return lines_said(taskmill.ThreadPoolExecutor, program)


@posix
def test_ctrl_c_waits_for_the_calls_and_a_second_ends_that_wait():
    assert said_by("""
        def step(stubborn):
            try:
                main = threading.main_thread().ident
                wait_until(lambda: "start" not in sys._current_frames()[main].f_code.co_name)
                os.kill(os.getpid(), signal.SIGINT)
                taskmill.sleep(1000)
            finally:
                if stubborn:
                    while True:
                        time.sleep(0.05)
                        if not caught:
                            os.kill(os.getpid(), signal.SIGINT)
                            threading.Event().wait()
                time.sleep(0.01)
                say("cleaned up")

        for stubborn in (False, True):
            caught = False
            try:
                with taskmill.pipeline([stubborn]).map(step) as flow:
                    list(flow)
            except KeyboardInterrupt:
                caught = True
                say("interrupted")
    """) == ["cleaned up", "interrupted", "interrupted"]


@posix
def test_ctrl_c_reaches_a_run_that_has_only_builtins():
    assert said_by("""
        import itertools
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        endless = taskmill.pipeline([0]).flat_map(itertools.repeat).filter(bool)
        for flow in (endless, taskmill.pipeline(itertools.count()).batch(10**12)):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.03)
                list(flow)
            except KeyboardInterrupt:
                say(threading.active_count())
    """) == ["1", "1"]


def test_unfinished_runs_do_not_hold_up_the_exit():
    assert said_by("""
        def blocked():
            yield 0
            threading.Event().wait()

        def start(source, wait, **options):
            inside = threading.Event()
            step = lambda item: (inside.set(), wait()) if item else inside.wait()
            results = iter(taskmill.pipeline(source).map(step, workers=2, **options))
            next(results)
            return results

        start(range(9), threading.Event().wait)
        kept = [
            start(iter(range(9)), threading.Event().wait),
            start(range(9), lambda: taskmill.sleep(1000), pool=Pool(2)),
            iter(taskmill.pipeline(blocked(), read_ahead=True).batch(2, within=0)),
        ]
        say(next(kept[-1]))
    """) == ["[0]"]


def test_a_run_that_a_task_has_left_unfinished_does_not_spoil_the_exit():
    assert said_by("""
        results = iter(taskmill.pipeline(range(1000)).map(abs))
        say(Pool(1).submit(next, results).result())
        wait_until(lambda: not any(pool.stats().active for pool in taskmill.pools()))
    """) == ["0"]


def test_a_reader_that_is_blocked_on_standard_input_does_not_spoil_the_exit():
    read_end, write_end = os.pipe()
    os.write(write_end, b"first\n")
    program = """
        import sys, taskmill
        print(next(iter(taskmill.pipeline(sys.stdin, read_ahead=True).map(str.strip))))
    """
    outcome = run_program(program, stdin=read_end)
    os.close(read_end), os.close(write_end)
    assert (outcome.returncode, outcome.stdout, outcome.stderr) == (0, "first\n", "")


@posix
@pytest.mark.skipif(sys.platform == "darwin", reason="fork with threads is unsafe there")
def test_a_forked_child_cannot_go_on_with_a_run_but_can_start_one():
    assert said_by("""
        flow = taskmill.pipeline(range(100)).map(abs)
        results = iter(flow)
        next(results)
        if (child := os.fork()) == 0:
            try:
                next(results)
            except taskmill.BrokenExecutor:
                flow.stats(), flow.close()
                say("child", sum(flow))
            sys.exit()
        say("parent", os.waitpid(child, 0)[1], sum(results))
    """) == ["child 4950", "parent 0 4950"]


@pytest.mark.skipif(taskmill.COMPILED, reason="only the pure build shows its lock")
def test_a_handler_that_interrupts_a_section_can_wait_for_a_steps_pool(make_pool):
    """The worker that ends a call must not wait for the lock that the handler's thread holds."""
    pool, started, release = make_pool(1), threading.Event(), threading.Event()
    flow = taskmill.pipeline([1, 2]).map(
        lambda item: (item == 2 and (started.set(), release.wait()), item)[1], pool=pool
    )
    items = iter(flow)
    assert next(items) == 1 and started.wait(HANG_TIMEOUT)

    def handler():
        release.set()
        return pool.submit(abs, -3).result(HANG_TIMEOUT)

    assert flow._latest[0].engine.guard.with_lock(handler, ()) == 3
    assert list(items) == [2]


def test_exit_lets_a_task_finish_its_pipeline():
    assert said_by("""
        pool, inside = Pool(1), threading.Event()

        def step(item):
            inside.set()
            wait_until(lambda: pool.state > taskmill.State.RUNNING)
            return item

        pool.execute(lambda: say([sum(taskmill.pipeline(range(40)).map(step)) for _ in "ab"]))
        inside.wait()
    """) == ["[780, 780]"]


def test_a_task_sees_its_interruption_while_it_reads_the_source(make_pool):
    read, submitted = [], taskmill.Future()

    def rows():
        for row in range(1000):
            read.append(row)
            if row == 3:
                submitted.result().interrupt()
            yield row

    submitted.set_result(make_pool(1).submit(lambda: sum(taskmill.pipeline(rows()).map(abs))))
    taskmill.wait([submitted.result()], HANG_TIMEOUT)
    assert submitted.result().cancelled() and read == [0, 1, 2, 3]


def test_neither_leaving_early_nor_a_returned_error_fails_a_steps_group(make_pool):
    pool = make_pool(2)
    for _ in range(30):
        with pool.group() as group:
            with taskmill.pipeline(range(1000)).map(abs, pool=group, workers=32) as items:
                assert next(item for item in items if item == 50) == 50
    assert pool.stats().failed == 0
    with pool.group() as group:
        results = list(taskmill.pipeline("1x3", return_exceptions=True).map(int, pool=group))
    assert list(map(type, results)) == [int, ValueError, int]


@pytest.mark.parametrize("place", ["name_of", "complete", "finish_call_locked"])
def test_ctrl_c_in_work_for_another_threads_run_stops_it_with_an_error(make_pool, place):
    if taskmill.COMPILED and place != "name_of":
        pytest.skip("Ctrl-C cannot land in compiled code")
    pool, consumer = make_pool(1), make_pool(1)

    def press_ctrl_c(frame, event, _):
        if frame.f_code.co_name == place:
            raise KeyboardInterrupt

    with occupied(pool):
        flow = pipeline([1]).map(abs, pool=pool)
        outcome = consumer.submit(list, flow)
        wait_until(lambda: pool.stats().queued)
        # Whichever thread has submitted the call has then added its callback.
        assert all(each.wait_idle() for each in taskmill.pools() if "pipeline-" in repr(each))
        wait_until(lambda: "waiting for a pipeline" in str(consumer.dump()))
        with pytest.raises(KeyboardInterrupt):
            sys.setprofile(press_ctrl_c)
            try:
                pool.shutdown(wait=False, cancel_futures=True)
            finally:
                sys.setprofile(None)
        error = outcome.exception(HANG_TIMEOUT)
    assert type(error) is taskmill.CancelledError and "a signal" in str(error)
