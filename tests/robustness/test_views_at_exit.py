"""Interpreter exit with held tasks, and with tasks that hang for ever under a timeout."""

import pytest
from kinds import every_kind, lines_said, run_with
from support import run_program

import taskmill

# One program tries all three executors where each would cost a wait.
POOLS = """
        import concurrent.futures
        kinds = [taskmill.ThreadPoolExecutor, taskmill.scheduled_pool, taskmill.ForkJoinPool]
        pools, never = [kind(1) for kind in kinds], threading.Event()
"""


def test_a_task_that_hangs_for_ever_holds_up_neither_the_block_nor_the_exit():
    program = """
        import atexit
        began = time.perf_counter()
        atexit.register(lambda: say("waited", time.perf_counter() - began >= 2))
        for pool in pools:
            with pool:
                future = pool.with_timeout(0.01).submit(never.wait)
            say(type(future.exception(0)).__name__)

        # These are still open at exit, and have not yet timed out.
        own_threads = lambda target, name: threading.Thread(target=target, name=name)
        pools = [kind(1) for kind in kinds] + [Pool(1, thread_factory=own_threads)]
        pools.append(Pool(1, thread_factory=own_threads))
        pools[-1].with_timeout(0.01).submit(never.wait).exception()
        wait_until(lambda: pools[-1].stats().abandoned)
        for pool in pools[:-1]:
            pool.with_timeout(0.05).submit(never.wait).add_done_callback(lambda f: f.exception())
            pool.submit(say, "queued")
    """
    said = lines_said(taskmill.ThreadPoolExecutor, POOLS + program)
    assert said == ["TaskTimeoutError"] * 3 + ["queued"] * 4 + ["waited True"]


def test_exit_gives_an_abandoned_task_time_to_clean_up():
    program = """
        def slow():
            wait_until(lambda: leaving)
            time.sleep(0.05)
            say("cleaned up")

        leaving = False
        [pool.with_timeout(0.01).submit(slow).exception() for pool in pools]
        wait_until(lambda: all(pool.stats().abandoned for pool in pools))
        leaving = True
    """
    assert lines_said(taskmill.ThreadPoolExecutor, POOLS + program) == ["cleaned up"] * 3


@every_kind
def test_held_tasks_still_run_at_exit(kind):
    program = """
        import concurrent.futures
        first, second, attempts = Pool(1), Pool(1), []

        def flaky():
            attempts.append(None)
            return {3: "retried"}[len(attempts)]

        limited = first.with_limit(taskmill.Limit(1, rate=100))
        for _ in range(3):
            limited.submit(say, "limited")
        second.with_retry(on=KeyError, delay=0.02).submit(flaky).then(str).then(say)
        there = second.after(first.submit(time.sleep, 0.03)).submit(repr)
        first.after(there).submit(lambda _: say("there and back"))
        standard = concurrent.futures.ThreadPoolExecutor(1).submit(time.sleep, 0.1)
        wait_until(lambda: standard.running() or standard.done())
        first.after(standard).submit(lambda _: say("after a standard future"))
        first.after(taskmill.scheduled_pool().schedule(0.05, str, "after a timer")).submit(say)
    """
    assert sorted(lines_said(kind, program)) == [
        "after a standard future",
        "after a timer",
        *["limited"] * 3,
        "retried",
        "there and back",
    ]


@pytest.mark.parametrize("before", ["pass", "pool.shutdown(wait=False)", "del pool"])
def test_tasks_that_wait_for_a_future_which_nobody_will_end_are_cancelled(before):
    program = f"""
        while pools:
            pool = pools.pop()
            for kind in (taskmill.Future, concurrent.futures.Future):
                last = pool.after(kind()).submit(say, "ran").then(say)
                last.add_done_callback(lambda future: say(future.cancelled()))
            {before}
        taskmill.Future().then(say)
    """
    assert lines_said(taskmill.ThreadPoolExecutor, POOLS + program) == ["True"] * 6


@every_kind
def test_a_future_that_a_running_task_will_end_is_waited_for(kind):
    program = """
        first, second, promise = Pool(1), Pool(1), taskmill.Future()
        first.after(promise).submit(say)

        def keep_promise():
            wait_until(lambda: first.state > taskmill.State.RUNNING)
            time.sleep(0.05)
            promise.set_result("kept")

        second.submit(keep_promise)
    """
    assert lines_said(kind, program) == ["kept"]


@every_kind
def test_an_unread_error_of_a_chain_is_logged_once_at_exit(kind):
    outcome = run_with(kind, "pool = Pool(1); last = pool.submit(divmod, 1, 0).then(abs).then(abs)")
    assert (outcome.returncode, outcome.stderr.count("ZeroDivisionError")) == (0, 1)


@pytest.mark.parametrize(
    "blocked",
    [
        "pool.with_timeout(0.01).submit(threading.Event().wait).exception()",
        "items = taskmill.pipeline(itertools.chain([1], iter(threading.Event().wait, 0)), "
        "read_ahead=True).map(str); next(iter(items)); items.close()",
    ],
    ids=["a hung task", "a pipeline's source"],
)
def test_a_thread_that_exit_leaves_behind_keeps_no_stranded_dependent_waiting(blocked):
    child = run_program(f"""
        import itertools, threading, taskmill
        pool = taskmill.single_thread_pool()
        {blocked}
        dependent = pool.after(taskmill.Future()).submit(print)
        dependent.add_done_callback(lambda future: print(future.cancelled()))
    """)
    assert (child.returncode, child.stdout, child.stderr) == (0, "True\n", "")


def test_an_uncaught_exception_does_not_wait_for_a_retry():
    child = run_program("""
        import taskmill
        pool = taskmill.ThreadPoolExecutor(1)
        pool.with_retry(on=ValueError, delay=lambda error, attempt: 3600).submit(int, "x")
        while not pool.stats().retried:
            pass
        raise KeyError("crash")
    """)
    assert child.returncode == 1 and child.stderr.endswith("KeyError: 'crash'\n")
