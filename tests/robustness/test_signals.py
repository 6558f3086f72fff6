"""Real signals: Ctrl-C, and handlers that use a pool. Each program signals only itself."""

import signal

import pytest
from kinds import every_kind, lines_said, run_with

pytestmark = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")

SIGNALLING = """
        main, gate = threading.get_ident(), threading.Event()

        def signal_main(number=signal.SIGINT):
            signal.pthread_kill(main, number)

        def wake_main():
            # CPython's locks and asyncio's loop miss a signal that comes just as they fall asleep.
            # One that does nothing gets its handler run. Our own waits must not need this.
            signal_main(signal.SIGURG)

        signal.signal(signal.SIGURG, lambda *_: None)

        def wait_for_main_to_block():
            # A compiled call has no frame to look for, but the thread's own stops moving.
            def position():
                frame = sys._current_frames()[main]
                return frame.f_code, frame.f_lasti

            places = [None]
            wait_until(lambda: places.append(position()) or places[-5:] == places[-1:] * 5)
"""


@every_kind
def test_ctrl_c_in_a_with_block_drops_the_queue_and_waits_for_the_running(kind):
    program = """
        def running():
            try:
                taskmill.sleep(1e6)
            finally:
                say("cleaned up")

        try:
            with Pool(1) as pool:
                wait_until(pool.submit(running).running)
                queued = [pool.submit(say, "queued") for _ in range(3)]
                signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            say(pool.state.name, all(future.cancelled() for future in queued))
    """
    assert lines_said(kind, SIGNALLING + program) == ["cleaned up", "TERMINATED True"]


@every_kind
def test_ctrl_c_while_the_with_block_waits_at_its_end(kind):
    program = """
        def running():
            wait_until(lambda: pool.state == taskmill.State.SHUTDOWN)
            signal_main()
            wait_until(taskmill.interrupted)
            say("finished")

        try:
            with Pool(1) as pool:
                pool.submit(running)
                queued = pool.submit(say, "queued")
        except KeyboardInterrupt:
            say(pool.state.name, queued.cancelled())
    """
    assert lines_said(kind, SIGNALLING + program) == ["finished", "TERMINATED True"]


@every_kind
@pytest.mark.parametrize("first_in_block", [True, False])
def test_a_second_ctrl_c_ends_the_wait(kind, first_in_block):
    program = f"""
        def stubborn():
            if not {first_in_block}:
                wait_until(lambda: pool.state == taskmill.State.SHUTDOWN)
                signal_main()
            wait_until(taskmill.interrupted)
            signal_main()
            gate.wait()

        try:
            with Pool(1) as pool:
                future = pool.submit(stubborn)
                if {first_in_block}:
                    wait_until(future.running)
                    raise KeyboardInterrupt
        except KeyboardInterrupt:
            say(pool.state.name, future.running())
        gate.set()
    """
    assert lines_said(kind, SIGNALLING + program) == ["STOP True"]


@every_kind
def test_any_other_exception_lets_the_queue_finish(make_pool, kind):
    with pytest.raises(SystemExit), make_pool(1, kind=kind) as pool:
        futures = [pool.submit(abs, -number) for number in range(50)]
        raise SystemExit
    assert [future.result(0) for future in futures] == list(range(50))


@every_kind
def test_ctrl_c_ends_every_kind_of_wait(kind):
    program = """
        pool = Pool(1)
        held = pool.submit(gate.wait)
        wait_until(held.running)
        waits = [
            held.result,
            held.exception,
            lambda: taskmill.wait([held]),
            lambda: next(taskmill.as_completed([held])),
            lambda: next(pool.map(abs, [1])),
            lambda: next(pool.map(abs, [1], buffersize=1, ordered=False)),
            lambda: pool.invoke_all([int]),
            lambda: pool.invoke_any([int]),
            lambda: taskmill.sleep(1e6),
            pool.wait_idle,
            pool.await_termination,
            pool.shutdown,
        ]

        def press(begun):
            wait_until(lambda: begun)
            wait_for_main_to_block()
            signal_main()

        for wait in waits:
            begun = []
            presser = threading.Thread(target=press, args=(begun,))
            presser.start()
            try:
                begun.append(True)
                wait()
            except KeyboardInterrupt:
                say("interrupted")
            presser.join()
        gate.set()
        pool.shutdown()
        say(pool.stats().failed)
    """
    assert lines_said(kind, SIGNALLING + program) == ["interrupted"] * 12 + ["0"]


@every_kind
def test_a_signal_that_another_thread_receives_still_ends_the_wait(kind):
    program = """
        def running():
            gate.wait()
            wait_for_main_to_block()
            signal.raise_signal(signal.SIGINT)
            taskmill.sleep(1e6)

        pool = Pool(1)
        future = pool.submit(running)
        try:
            gate.set()
            future.result()
        except KeyboardInterrupt:
            say(future.interrupt())
    """
    assert lines_said(kind, SIGNALLING + program) == ["True"]


@every_kind
def test_shutdown_in_a_handler_waits_if_it_interrupted_other_code(kind):
    program = """
        signal.signal(signal.SIGTERM, lambda *_: (pool.shutdown(), say(pool.state.name)))
        pool = Pool(1)
        pool.submit(wait_until, lambda: pool.state == taskmill.State.SHUTDOWN)
        pool.submit(say, "queued")
        signal.raise_signal(signal.SIGTERM)
    """
    assert lines_said(kind, program) == ["queued", "TERMINATED"]


@every_kind
def test_shutdown_from_a_handler_in_a_loop_of_submits(kind):
    program = """
        signal.signal(signal.SIGALRM, lambda *_: pool.shutdown())
        for attempt in range(1, 60):
            pool, ran, accepted = Pool(3), [], 0
            signal.setitimer(signal.ITIMER_REAL, attempt * 1e-5)
            try:
                while True:
                    pool.submit(ran.append, 1)
                    accepted += 1
            except taskmill.PoolShutdownError:
                pool.shutdown()
            assert len(ran) == accepted
        say("none lost")
    """
    assert lines_said(kind, program) == ["none lost"]


@every_kind
@pytest.mark.parametrize("moment", ["before", "after"])
def test_ctrl_c_while_a_worker_starts_keeps_the_maximum(kind, moment):
    program = f"""
        presses = [{moment!r}]

        class Unlucky(threading.Thread):
            def start(self):
                moment = presses and presses.pop()
                if moment == "before":
                    signal.raise_signal(signal.SIGINT)
                super().start()
                if moment == "after":
                    signal.raise_signal(signal.SIGINT)

        pool = Pool(1, thread_factory=lambda target, name: Unlucky(target=target, name=name))
        try:
            pool.submit(int)
        except KeyboardInterrupt:
            say("interrupted")
        futures = [pool.submit(threading.current_thread) for _ in range(20)]
        say(len({{future.result() for future in futures}}), pool.stats().largest_workers)
    """
    assert lines_said(kind, SIGNALLING + program) == ["interrupted", "1 1"]


@every_kind
def test_an_uncaught_ctrl_c_ends_the_program(kind):
    program = """
        with Pool(2) as pool:
            for _ in range(100):
                pool.submit(taskmill.sleep, 1e6)
            signal.raise_signal(signal.SIGINT)
    """
    outcome = run_with(kind, SIGNALLING + program)
    assert outcome.returncode in (-signal.SIGINT, 1)
    assert outcome.stderr.endswith("KeyboardInterrupt\n")
