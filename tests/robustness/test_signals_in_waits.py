"""A signal that arrives during a wait is answered soon, and its handler can wait in turn."""

import signal

import pytest
from kinds import every_kind, lines_said
from test_signals import SIGNALLING
from with_standard import every_kind_and_standard, lines_said_on

import taskmill

pytestmark = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")

# A worker takes the signal, so no sleep of the main thread is cut short; and that thread is woken
# for each item, so none runs out. `list` and `map` never look for signals themselves.
STEADY_ITEMS = """
        ITEMS = range(200)

        def item(number, *_):
            if not answered:
                ran.append(number)
                if len(ran) == 3:
                    signal.raise_signal(signal.SIGINT)
                time.sleep(0.005)

        def failing_item(number):
            item(number)
            raise LookupError

        def submit_all(pool):
            return [pool.submit(item, number) for number in ITEMS]

        def calls(function):
            return [lambda number=number: function(number) for number in ITEMS]

        def try_each(waits, **options):
            global ran, answered
            for name, wait in waits.items():
                ran, answered = [], False
                with Pool(1, on_error=id, **{key: make() for key, make in options.items()}) as pool:
                    try:
                        wait(pool)
                    except KeyboardInterrupt:
                        answered = True
                if not answered or len(ran) >= len(ITEMS) - 1:
                    say(name, "went on for", len(ran), "items")
            say("tried", len(waits))
"""


@every_kind
def test_ctrl_c_ends_a_wait_that_is_woken_again_and_again(kind):
    program = """
        try_each({
            "map": lambda pool: list(pool.map(item, ITEMS)),
            "map of an iterator": lambda pool: list(pool.map(item, iter(ITEMS))),
            "map with a timeout": lambda pool: list(pool.map(item, ITEMS, timeout=3600)),
            "lazy map": lambda pool: list(pool.map(item, ITEMS, buffersize=2)),
            "unordered map": lambda pool: list(pool.map(item, ITEMS, ordered=False)),
            "as_completed": lambda pool: list(taskmill.as_completed(submit_all(pool))),
            "wait": lambda pool: taskmill.wait(submit_all(pool)[::-1]),
            "wait for an error": lambda pool: taskmill.wait(
                submit_all(pool), return_when=taskmill.FIRST_EXCEPTION
            ),
            "result": lambda pool: list(map(taskmill.Future.result, submit_all(pool))),
            "invoke_all": lambda pool: pool.invoke_all(calls(item)),
            "invoke_any": lambda pool: pool.invoke_any(calls(failing_item)),
        })
    """
    assert lines_said(kind, SIGNALLING + STEADY_ITEMS + program) == ["tried 11"]


def test_ctrl_c_ends_a_run_of_waits_for_room():
    program = """
        waits = {
            "submit": lambda pool: list(map(pool.submit, calls(item))),
            "execute": lambda pool: list(map(pool.execute, calls(item))),
            "map": lambda pool: pool.map(item, ITEMS),
            "invoke_all": lambda pool: pool.invoke_all(calls(item)),
            "invoke_any": lambda pool: pool.invoke_any(calls(failing_item)),
        }
        try_each(waits, queue=taskmill.SynchronousQueue, on_reject=taskmill.Block)
    """
    said = lines_said(taskmill.ThreadPoolExecutor, SIGNALLING + STEADY_ITEMS + program)
    assert said == ["tried 5"]


SHUTDOWN_IN_A_HANDLER = """
        import concurrent.futures

        def on_term(*_):
            entered.set()
            pool.shutdown(wait=True)
            counts.append(len(finished))
            left.set()

        def first_job(waits_in_cpython):
            wait_until(lambda: begun)
            for _ in range(2):
                wait_for_main_to_block()
                getattr(pool, "stats", int)()  # So main did not stand still under the pool's lock.
            signal_main(signal.SIGTERM)
            while not entered.wait(0.1):
                if waits_in_cpython:
                    wake_main()
            left.wait(0.02)  # Runs out, unless the handler does not wait.

        def try_each(waits):
            global pool, begun, finished, counts, entered, left, futures, results
            for name, wait in waits.items():
                pool, begun, finished, counts = Pool(1), [], [], []
                entered, left = threading.Event(), threading.Event()
                is_standard = Pool is concurrent.futures.ThreadPoolExecutor or "standard" in name
                futures = [pool.submit(first_job, is_standard)]
                futures += [pool.submit(finished.append, number) for number in range(20)]
                results = pool.map(finished.append, range(20))
                begun.append(True)
                wait()
                pool.shutdown()
                if counts != [40]:
                    say("in", name, "the handler saw", counts, "of 40 jobs finished")
            say("tried", len(waits))

        signal.signal(signal.SIGTERM, on_term)
"""


@every_kind_and_standard
def test_shutdown_in_a_handler_waits_if_it_interrupted_a_wait(kind):
    program = """
        try_each({
            "result": lambda: futures[0].result(),
            "result with a timeout": lambda: futures[0].result(3600),
            "exception": lambda: futures[0].exception(),
            "map": lambda: list(results),
            "wait": lambda: library.wait(futures),
            "as_completed": lambda: list(library.as_completed(futures)),
            "the standard wait": lambda: concurrent.futures.wait(futures),
            "the standard as_completed": lambda: list(concurrent.futures.as_completed(futures)),
            "shutdown": lambda: pool.shutdown(),
            "the end of with": lambda: pool.__exit__(None, None, None),
        })
    """
    assert lines_said_on(kind, SIGNALLING + SHUTDOWN_IN_A_HANDLER + program) == ["tried 10"]


@every_kind
def test_it_also_waits_in_the_waits_that_the_standard_pool_lacks(kind):
    program = """
        def other_pool():
            with Pool(1) as other:
                other.submit(left.wait).result()

        try_each({
            "unordered map": lambda: list(pool.map(abs, [1], ordered=False)),
            "invoke_all": lambda: pool.invoke_all([int]),
            "invoke_any": lambda: pool.invoke_any([int]),
            "wait_idle": lambda: pool.wait_idle(),
            "await_termination": lambda: pool.await_termination(),
            "another pool's result": other_pool,
        })
    """
    assert lines_said(kind, SIGNALLING + SHUTDOWN_IN_A_HANDLER + program) == ["tried 6"]
