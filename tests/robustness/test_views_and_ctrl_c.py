"""Real Ctrl-C, with groups, held tasks and blocked calls. Each program signals only itself."""

import signal

import pytest
from kinds import every_kind, lines_said
from test_signals import SIGNALLING

pytestmark = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")


@every_kind
def test_ctrl_c_cancels_a_group_and_a_second_one_ends_its_wait(kind):
    program = """
        def stubborn(presses):
            for press in range(presses):
                wait_until(lambda: queued and (not press or taskmill.interrupted()))
                wait_for_main_to_block()
                signal_main()
            wait_until(gate.is_set if presses == 2 else taskmill.interrupted)
            raise LookupError

        errors = []
        with Pool(1, on_error=errors.append) as pool:
            for presses in range(3):  # With none, the signal comes in the block.
                queued = None
                try:
                    with pool.group() as group:
                        running = group.submit(stubborn, presses)
                        wait_until(running.running)
                        queued = group.submit(say, "queued")
                        presses or signal.raise_signal(signal.SIGINT)
                except KeyboardInterrupt:
                    say(running.done(), queued.cancelled(), len(errors))
            gate.set()
            say(pool.submit(str, "open").result())
        del running, group
        wait_until(lambda: (gc.collect(), len(errors) == 3)[1])
    """
    said = lines_said(kind, SIGNALLING + program)
    assert said == ["True True 1", "True True 2", "False True 2", "open"]


@every_kind
def test_ctrl_c_drops_held_tasks_and_breaks_a_hung_socket(kind):
    program = """
        import socket
        near, far = socket.socketpair()

        def read():
            with taskmill.on_interrupt(lambda: near.shutdown(socket.SHUT_RDWR)):
                wait_until(lambda: pool.state > taskmill.State.RUNNING)
                signal_main()
                say(near.recv(1))

        try:
            with Pool(2) as pool:
                view = pool.with_limit(taskmill.Limit(1)).with_timeout(3600)
                reader = view.submit(read)
                held = [
                    view.submit(say, "limited"),
                    reader.then(say),
                    pool.after(taskmill.Future()).submit(say),
                    pool.with_retry(on=KeyError, delay=lambda *_: 3600).submit({}.pop, 0),
                ]
                wait_until(lambda: pool.stats().held == 4)
        except KeyboardInterrupt:
            say(pool.state.name, all(future.cancelled() for future in held))
    """
    assert lines_said(kind, SIGNALLING + program) == ["b''", "TERMINATED True"]


@every_kind
def test_ctrl_c_in_an_async_group(kind):
    program = """
        import asyncio

        def running():
            try:
                wait_for_main_to_block()
                signal_main()
                while True:
                    taskmill.sleep(0.1)
                    wake_main()
            finally:
                say("cleaned up")

        async def serve():
            async with Pool(1).group() as group:
                group.submit(running)
                group.submit(say, "queued")

        try:
            asyncio.run(serve())
        except KeyboardInterrupt:
            say("left")
    """
    assert lines_said(kind, SIGNALLING + program) == ["cleaned up", "left"]
