"""What happens as pools and futures are freed must not deadlock the program or swallow Ctrl-C."""

import gc
import threading

import pytest
from kinds import every_kind, lines_said
from props import fail
from support import HANG_TIMEOUT

import taskmill

WAYS_TO_LEAVE_AN_ERROR = {
    "submit": lambda pool, error: pool.submit(fail, error),
    "map": lambda pool, error: pool.map(fail, [error]),
    "map of an iterator": lambda pool, error: pool.map(fail, iter([error])),
}


@every_kind
@pytest.mark.parametrize("way", WAYS_TO_LEAVE_AN_ERROR)
def test_an_error_that_the_collector_finds_is_reported_on_another_thread(make_pool, kind, way):
    reports, error = [], KeyError()
    pool = make_pool(
        1, kind=kind, on_error=lambda error: reports.append((error, threading.get_ident()))
    )
    cycle = [WAYS_TO_LEAVE_AN_ERROR[way](pool, error)]
    cycle.append(cycle)
    pool.shutdown(timeout=HANG_TIMEOUT)
    del cycle
    gc.collect()
    [(reported, thread)] = reports
    assert reported is error
    assert thread != threading.get_ident()


@every_kind
def test_the_collector_may_run_while_a_log_handler_holds_its_lock(kind):
    program = """
        import logging.handlers, queue
        records = queue.Queue()
        logging.getLogger().addHandler(logging.handlers.QueueHandler(records))

        gc.disable()
        with Pool(1) as pool:
            cycle = [pool.submit(divmod, 1, 0)]
        cycle.append(cycle)
        del cycle
        with records.mutex:  # As inside `put`, where any allocation may start the collector.
            gc.collect()
        say("ZeroDivisionError" in records.get().getMessage())
    """
    assert lines_said(kind, program) == ["True"]


@every_kind
def test_ctrl_c_is_not_swallowed_as_something_is_freed(kind):
    program = """
        import _thread, operator

        def used_pool():
            pool = Pool(1)
            workers.append(pool.submit(threading.current_thread).result())
            return pool

        def closed_pool():
            with used_pool() as pool:
                return pool

        def failed_future():
            with used_pool() as pool:
                future = pool.submit(divmod, 1, 0)
                future.exception()
                return future

        workers = []  # Kept, since `threading` runs Python code as it forgets a thread.
        gc.disable()
        for make in (Pool, used_pool, closed_pool, failed_future):
            holder = [make()]
            # No bytecode runs between these, so the signal is pending as the object is freed.
            steps = [_thread.interrupt_main, holder.clear]
            try:
                list(map(operator.methodcaller("__call__"), steps))
                time.sleep(0)
                say("swallowed by", make.__name__)
            except KeyboardInterrupt:
                say("raised")
        for worker in workers:
            worker.join()
    """
    assert lines_said(kind, program) == ["raised"] * 4


def test_the_collector_may_strike_a_spare_thread_that_is_about_to_rest():
    program = f"""
        from taskmill._core.base import background

        def strike(*_):
            if not background._spare.watch.is_over:  # Callers now count on this very thread.
                sys.setprofile(None)
                gc.collect()

        gc.disable()
        reported = threading.Event()
        with Pool(1, on_error=lambda _: reported.set()) as pool:
            cycle = [pool.submit(divmod, 1, 0)]
        cycle.append(cycle)
        del cycle
        published = lambda: background._spare.watch is not None
        background.call_soon(lambda: (wait_until(published), sys.setprofile(strike)))
        say(reported.wait({HANG_TIMEOUT}))
    """
    assert lines_said(taskmill.ThreadPoolExecutor, program) == ["True"]
