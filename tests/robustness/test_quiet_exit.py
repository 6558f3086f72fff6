"""A program that leaves its pools and iterators to the interpreter ends, and prints no error."""

import importlib.util

import pytest
from kinds import every_kind, lines_said
from with_standard import every_kind_and_standard, lines_said_on

import taskmill


@every_kind_and_standard
@pytest.mark.parametrize("workers", ["none", "idle", "busy"])
def test_a_thread_may_join_every_other_thread(kind, workers):
    program = f"""
        def join_the_others():
            threading.main_thread().join()
            for thread in threading.enumerate():
                if thread is not threading.current_thread():
                    thread.join()
            say("joined", len(finished))

        pool, finished = Pool(2), []
        if {workers!r} == "idle":
            pool.submit(finished.append, 1).result()
        if {workers!r} == "busy":
            pool.submit(lambda: finished.append(wait_until(lambda: threading._SHUTTING_DOWN)))
        threading.Thread(target=join_the_others).start()
    """
    assert lines_said_on(kind, program) == [f"joined {int(workers != 'none')}"]


# Modules that outlive the last collection are emptied one by one, before their objects are freed.
KEEP_THE_MODULES = """
        sys.kept = list(sys.modules.values())
"""


@every_kind_and_standard
def test_a_pool_may_outlive_the_modules(kind):
    program = """
        used, unused, closed = Pool(1), Pool(1), Pool(1)
        say(used.submit(abs, -1).result())
        closed.shutdown()
    """
    assert lines_said_on(kind, program + KEEP_THE_MODULES) == ["1"]


@every_kind
def test_so_may_unfinished_iterators(kind):
    program = """
        def begin(pool):
            iterators = [
                pool.map(abs, range(9)),
                pool.map(abs, iter(range(9))),
                pool.map(abs, range(9), buffersize=2),
                pool.map(abs, range(9), buffersize=2, ordered=False),
                taskmill.as_completed([pool.submit(int), taskmill.Future()]),
            ]
            say(len([next(iterator) for iterator in iterators]))
            return iterators

        unfinished = begin(Pool(1))
    """
    assert lines_said(kind, program + KEEP_THE_MODULES) == ["5"]


@pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="needs numba")
def test_the_exit_is_quiet_after_a_numba_call():
    program = """
        import numba
        pool = Pool(1)
        increment = numba.njit(lambda number: number + 1)
        say(pool.submit(increment, 1).result())
    """
    assert lines_said(taskmill.ThreadPoolExecutor, program) == ["2"]


def test_exit_does_not_call_a_threads_own_join():
    program = """
        class Service(threading.Thread):
            def run(self):
                wait_until(lambda: any(map(is_joining_us, sys._current_frames().values())))
                say("ran to the end")

            def join(self, timeout=None):
                say("told to stop")
                super().join(timeout)

        def is_joining_us(frame):
            while frame is not None and frame.f_code is not threading.Thread.join.__code__:
                frame = frame.f_back
            return frame is not None

        Service().start()
    """
    assert lines_said(taskmill.ThreadPoolExecutor, program) == ["ran to the end"]


def test_a_worker_is_no_daemon_and_exit_waits_for_its_thread_locals():
    program = """
        class Connection:
            def __del__(self):
                closing.set()
                wait_until(lambda: threading._SHUTTING_DOWN)
                time.sleep(0.1)  # Time for an exit that does not wait to show it.
                say("closed")

        def connect():
            local.connection = Connection()
            say(threading.current_thread().daemon, threading.Thread().daemon)

        local, closing = threading.local(), threading.Event()
        Pool(1, initializer=connect).submit(int).result()
        closing.wait()
    """
    assert lines_said(taskmill.ThreadPoolExecutor, program) == ["False False", "closed"]
