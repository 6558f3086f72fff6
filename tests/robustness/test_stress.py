"""A short, seeded run of the stress program."""

import re

import pytest
from kinds import run_script
from support import HANG_TIMEOUT, ROOT, run_program


@pytest.mark.parametrize(
    ("only", "tasks"), [("volume", 200_000), ("chaos", 12_000), ("views", 4_000)]
)
def test_no_task_is_lost_repeated_or_left_hanging(only, tasks):
    options = f"--seed 1 --only {only} --tasks {tasks} --patience {HANG_TIMEOUT}".split()
    outcome = run_script("stress.py", *options)
    assert outcome.returncode == 0, outcome.stderr
    assert int(re.search(r"total: ([\d,]+)", outcome.stdout)[1].replace(",", "")) >= tasks


def run_with_a_faulty_task(body, patience):
    program = f"""
        import sys, threading
        sys.path.insert(0, {str(ROOT / "tests" / "harness")!r})
        import stress, stress_volume

        begun = threading.Event()

        def load(pool, sign, numbers):
            for number in numbers:
                pool.submit(lambda: (begun.set(), {body})).result()

        stress_volume.LOADS, stress_volume.forks = {{load: (1, 0)}}, load
        # However slow the start, the watchdog reports only once the task is under way.
        report_hang = stress.report_hang
        stress.report_hang = lambda title: (begun.wait(), report_hang(title))
        stress.main()
    """
    options = f"--seed 7 --only volume --tasks 2000 --patience {patience}".split()
    return run_program(program, *options)


@pytest.mark.parametrize(
    ("body", "verdict"), [("None", "were lost"), ("[sign(number), sign(number)]", "ran twice")]
)
def test_the_program_notices_a_wrong_count(body, verdict):
    outcome = run_with_a_faulty_task(body, HANG_TIMEOUT)
    assert outcome.returncode == 1
    assert verdict in outcome.stderr


def test_a_hang_prints_the_seed_and_the_dump():
    outcome = run_with_a_faulty_task("threading.Event().wait()", 0.5)
    assert outcome.returncode == 2
    assert "HANG in --seed 7 --round 0" in outcome.stderr
    assert "1 active" in outcome.stderr
