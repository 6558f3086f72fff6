"""Ctrl-C at any point of a pool call leaves the pool usable and every future ending."""

import pytest
from kinds import sweep_in_a_process
from signal_scenes import SCENES
from support import ROOT, run_program


@pytest.mark.parametrize("scene", SCENES)
def test_ctrl_c_at_every_point(scene):
    sweep_in_a_process(scene, "ctrl_c")


@pytest.mark.parametrize("hand_over", ["call_soon", "call_in_turn"])
def test_ctrl_c_leaves_no_call_waiting_for_a_spare_thread(hand_over):
    program = f"""
        import contextlib, functools, itertools, signal
        from signal_points import Tripwire
        from support import wait_until
        from taskmill._core.base import background

        press = functools.partial(signal.default_int_handler, signal.SIGINT, None)
        for position in itertools.count():
            background.forget_parent()  # A thread that lingers would find the call by itself.
            tripwire = Tripwire(position, press, int)
            with contextlib.suppress(KeyboardInterrupt), tripwire:
                background.{hand_over}(int)
            wait_until(lambda: not any(background.look()))
            if tripwire.place is None:
                break
        print(position)
    """
    outcome = run_program(program, cwd=ROOT / "tests" / "harness")
    assert outcome.returncode == 0, outcome.stderr
    assert int(outcome.stdout) > 3
