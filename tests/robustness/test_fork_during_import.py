"""A child can use any feature that another thread was using for the first time at the fork."""

import os

import pytest
from kinds import lines_said
from support import HANG_TIMEOUT

import taskmill

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")

FIRST_USES = {
    "fork": "taskmill.fork(int).result()",
    "parallel_for": "taskmill.parallel_for(max, 4)",
    "scheduled_pool": "taskmill.scheduled_pool().schedule(0, int).result()",
    "fixed_pool": "taskmill.fixed_pool().submit(int).result()",
    "sizing": "taskmill.sizing.cpu_count()",
    "stats": "Pool(1).stats()",
    "dump": "Pool(1).dump()",
    "run": "asyncio.run(Pool(1).run(int))",
}


@pytest.mark.parametrize("feature", FIRST_USES)
def test_a_fork_during_the_first_use(feature):
    program = f"""
        {"import asyncio; asyncio.run(asyncio.sleep(0))" if feature == "run" else ""}
        reached, forking = threading.Event(), threading.Event()

        def use():
            {FIRST_USES[feature]}

        def pause_in_an_import(event, _):
            if event == "exec" and threading.current_thread() is first_user:
                reached.set()
                forking.wait()

        first_user = threading.Thread(target=lambda: (use(), reached.set()))
        sys.addaudithook(pause_in_an_import)
        os.register_at_fork(before=forking.set)  # The fork may choose to wait for the import.
        first_user.start()
        reached.wait()
        child = os.fork()
        if not child:
            signal.alarm({HANG_TIMEOUT})  # A child that hangs must not outlive the test.
            use()
            os._exit(0)
        say(os.waitpid(child, 0)[1])
    """
    assert lines_said(taskmill.ThreadPoolExecutor, program) == ["0"]
