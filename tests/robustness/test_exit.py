"""The end of an executor that nobody shuts down: it is collected, or the interpreter exits."""

import gc
import sys
import threading
import weakref

import pytest
from kinds import every_kind, lines_said, queueing_kinds, run_with
from support import HANG_TIMEOUT, is_freed, run_program, wait_until

from taskmill import ForkJoinPool, ScheduledThreadPoolExecutor, ThreadPoolExecutor

needs_late_threads = pytest.mark.skipif(
    (3, 12) <= sys.version_info < (3, 12, 3), reason="no thread can start once main has ended"
)
REFUSAL = "RuntimeError cannot schedule new futures after interpreter shutdown"
TRY_SUBMIT = """
        def try_submit(pool):
            try:
                say(pool.submit(str, "accepted").result())
            except RuntimeError as error:
                say(type(error).__name__, error)

        def is_closed(pool):
            return pool.state != taskmill.State.RUNNING
"""


@every_kind
def test_a_collected_executor_finishes_its_tasks_without_being_waited_for(kind, gate):
    pool = kind(1)
    held, queued = pool.submit(gate.wait), pool.submit(threading.current_thread)
    reference = weakref.ref(pool)
    del pool
    wait_until(lambda: is_freed(reference))
    assert not held.done()
    gate.set()
    worker = queued.result(HANG_TIMEOUT)
    worker.join(HANG_TIMEOUT)
    assert not worker.is_alive()


@every_kind
def test_an_executor_may_be_collected_on_its_own_worker(kind, gate):
    pool = kind(1)
    pool.submit(gate.wait)
    last = pool.submit(lambda executor: threading.current_thread(), pool)
    del pool
    gate.set()
    worker = last.result(HANG_TIMEOUT)
    wait_until(lambda: gc.collect() < 0 or not worker.is_alive())
    assert not worker.is_alive()


def test_a_periodic_task_keeps_its_executor_alive():
    pool = ScheduledThreadPoolExecutor(1)
    periodic, reference = pool.schedule_at_fixed_rate(3600, 3600, int), weakref.ref(pool)
    del pool
    assert not is_freed(reference)
    assert periodic.cancel()
    wait_until(lambda: is_freed(reference))


@queueing_kinds
def test_pending_tasks_keep_an_executor_with_hooks_alive(kind, gate):
    seen = []

    class Hooked(kind):
        def after_execute(self, task, error):
            seen.append(task.fn)

    pool = Hooked(1)
    reference = weakref.ref(pool)
    pool.submit(gate.wait)
    queued = pool.submit(int)
    del pool
    assert not is_freed(reference)
    gate.set()
    queued.result(HANG_TIMEOUT)
    assert seen[-1] is int
    wait_until(lambda: is_freed(reference))


@every_kind
@pytest.mark.parametrize("ending", ["pass", "del pool", "sys.exit()", "pool.shutdown(wait=False)"])
def test_accepted_tasks_finish_at_exit(kind, ending):
    program = f"""
        pool = Pool(1, finalizer=lambda: say("finalized"))
        pool.submit(wait_until, lambda: threading._SHUTTING_DOWN)
        for number in range(3):
            pool.submit(say, number)
        {ending}
    """
    assert lines_said(kind, program) == ["0", "1", "2", "finalized"]


@every_kind
def test_a_task_that_submits_during_exit_gets_the_standard_error(kind):
    program = """
        pool = Pool(2)
        pool.submit(lambda: (wait_until(lambda: is_closed(pool)), try_submit(pool)))
    """
    assert lines_said(kind, TRY_SUBMIT + program) == [REFUSAL]


@every_kind
def test_atexit_handlers_find_old_and_new_pools_closed(kind):
    program = """
        import atexit
        pool = Pool(1)
        atexit.register(lambda: (try_submit(pool), try_submit(Pool(1)), pool.shutdown()))
    """
    assert lines_said(kind, TRY_SUBMIT + program) == [REFUSAL] * 2


@needs_late_threads
@every_kind
def test_pools_stay_open_for_threads_that_outlive_main(kind):
    program = """
        used, unused = Pool(1), Pool(1)
        used.submit(int).result()

        def outlive(elder, successors):
            elder.join()
            for pool in (used, unused, Pool(1)):
                try_submit(pool)
            if successors:
                this = threading.current_thread()
                threading.Thread(target=outlive, args=(this, successors - 1)).start()

        threading.Thread(target=outlive, args=(threading.main_thread(), 1)).start()
    """
    assert lines_said(kind, TRY_SUBMIT + program) == ["accepted"] * 6


@needs_late_threads
def test_pools_stay_open_for_a_thread_that_starts_as_the_exit_looks_at_its_starter():
    outcome = run_program("""
        import threading, taskmill
        pool = taskmill.ThreadPoolExecutor(1)
        looked_at, awaited = threading.Event(), threading.Event()
        is_alive, join = threading.Thread.is_alive, threading.Thread.join

        def end_when_looked_at(thread):
            if thread is elder:
                looked_at.set()
                join(elder)
            return is_alive(thread)

        def note_a_wait(thread, timeout=None):
            # With no timeout, it is the interpreter's last step, which joins them all.
            if thread is successor and timeout is not None:
                awaited.set()
            join(thread, timeout)

        elder = threading.Thread(target=lambda: (looked_at.wait(), successor.start()))
        successor = threading.Thread(
            target=lambda: (awaited.wait(10), pool.submit(print, "accepted"))
        )
        threading.Thread.is_alive, threading.Thread.join = end_when_looked_at, note_a_wait
        elder.start()
    """)
    assert (outcome.returncode, outcome.stdout, outcome.stderr) == (0, "accepted\n", "")


@needs_late_threads
def test_the_first_import_may_come_after_main_has_ended():
    outcome = run_program("""
        import threading
        __import__("concurrent.futures.thread")  # It cannot be imported later, even lazily.

        def late():
            threading.main_thread().join()
            import taskmill
            global pool
            pool = taskmill.ThreadPoolExecutor(1)
            pool.submit(print, "accepted")

        threading.Thread(target=late).start()
    """)
    assert (outcome.returncode, outcome.stdout, outcome.stderr) == (0, "accepted\n", "")


@needs_late_threads
@every_kind
def test_exit_with_a_standard_pool_whose_task_uses_ours(kind):
    program = """
        import concurrent.futures
        pool, standard = Pool(1), concurrent.futures.ThreadPoolExecutor(1)
        standard.submit(wait_until, lambda: threading._SHUTTING_DOWN)
        standard.submit(try_submit, pool)
    """
    assert lines_said(kind, TRY_SUBMIT + program) == ["accepted"]


@every_kind
def test_a_daemon_thread_does_not_keep_pools_open(kind):
    program = """
        pool, busy = Pool(2), threading.Event()

        def submit_for_ever():
            try:
                while True:
                    pool.submit(busy.set).result()
            except RuntimeError:
                threading.Event().wait()

        threading.Thread(target=submit_for_ever, daemon=True).start()
        busy.wait()
        say("leaving")
    """
    assert lines_said(kind, program) == ["leaving"]


@every_kind
def test_workers_that_a_daemon_thread_started_still_finish(kind):
    program = """
        pool = Pool(1)
        task = lambda: (wait_until(lambda: is_closed(pool)), time.sleep(0.02), say("finished"))
        starter = threading.Thread(target=pool.submit, args=(task,), daemon=True)
        starter.start()
        starter.join()
    """
    assert lines_said(kind, TRY_SUBMIT + program) == ["finished"]


@every_kind
@pytest.mark.parametrize("task", ["threading.Event().wait", "lambda: taskmill.sleep(1e6)", "spin"])
def test_daemon_workers_do_not_hold_up_the_exit(kind, task):
    program = f"""
        def spin():
            while True:
                pool.stats()

        def make_daemon(target, name):
            return threading.Thread(target=target, name=name, daemon=True)

        pool = Pool(1, thread_factory=make_daemon)
        pool.stats()  # The first call imports, which a daemon must not be doing at the exit.
        wait_until(pool.submit({task}).running)
        pool.submit(say, "queued")
        say("leaving")
    """
    assert lines_said(kind, program) == ["leaving"]


@every_kind
def test_a_destructor_may_shut_a_pool_down_as_the_interpreter_ends(kind):
    program = """
        class Service:
            def __init__(self):
                self.cycle = self
                daemon = lambda target, name: threading.Thread(target=target, daemon=True)
                self.pool = Pool(1, thread_factory=daemon)
                wait_until(self.pool.submit(threading.Event().wait).running)

            def __del__(self, write=os.write):
                self.pool.shutdown()
                write(1, b"returned")

        gc.disable()  # So that only the interpreter's last collection finds it.
        Service()
    """
    assert lines_said(kind, program) == ["returned"]


@every_kind
@pytest.mark.parametrize("holder", ["future", "threading.future"])
def test_an_error_still_unread_at_exit_is_logged(kind, holder):
    outcome = run_with(kind, f"{holder} = Pool(1).submit(divmod, 1, 0)")
    assert outcome.returncode == 0
    assert outcome.stderr.count("ZeroDivisionError") == 1


@pytest.mark.parametrize("error", ["ValueError", "KeyboardInterrupt"])
def test_an_exit_by_exception_does_not_wait_for_timers(error):
    program = f"""
        pool = Pool(1)
        pool.submit(wait_until, lambda: is_closed(pool))
        pool.submit(say, "due")
        pool.schedule(3600, say, "not due")
        raise {error}
    """
    outcome = run_with(ScheduledThreadPoolExecutor, TRY_SUBMIT + program)
    assert outcome.stdout == "due\n"
    assert outcome.stderr.endswith(f"{error}\n")


@pytest.mark.parametrize("pool", ["Pool(2)", "taskmill.common_pool()"])
def test_a_running_task_may_fork_during_exit(pool):
    program = f"""
        def fibonacci(n):
            return n if n < 2 else taskmill.fork(fibonacci, n - 1).result() + fibonacci(n - 2)

        pool = {pool}
        pool.submit(lambda: (wait_until(lambda: is_closed(pool)), say(fibonacci(12))))
    """
    assert lines_said(ForkJoinPool, TRY_SUBMIT + program) == ["144"]


def test_exit_releases_a_worker_that_waits_for_room_in_another_pool():
    program = """
        full = Pool(1, queue=taskmill.SynchronousQueue(), on_reject=taskmill.Block())
        released, feeder = threading.Event(), Pool(1)
        full.submit(released.wait)
        feeder.submit(lambda: (try_submit(full), released.set()))
        wait_until(lambda: "waiting for room" in str(feeder.dump()))
    """
    assert lines_said(ThreadPoolExecutor, TRY_SUBMIT + program) == [REFUSAL]
