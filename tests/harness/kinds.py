"""The three executors, and ways to try them in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import HANG_TIMEOUT, run_program

import taskmill

LONG = os.environ.get("TASKMILL_LONG", "0") not in ("", "0")
KINDS = (taskmill.ThreadPoolExecutor, taskmill.ScheduledThreadPoolExecutor, taskmill.ForkJoinPool)

every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
# Those that keep one queue; a ForkJoinPool's joins follow other rules.
queueing_kinds = pytest.mark.parametrize("kind", KINDS[:2], ids=lambda kind: kind.__name__)

_PRELUDE = """
import gc, os, signal, sys, threading, time, warnings
import taskmill
warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
Pool = getattr(taskmill, sys.argv[1])

def wait_until(condition):
    while not condition():
        time.sleep(0.001)

def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())

import textwrap
exec(compile(textwrap.dedent(sys.argv[2]), "<program>", "exec"))
"""


def run_with(kind, source, **options):
    """Run a program in which `Pool` is that executor, and `say` prints a line in one write."""
    return run_program(_PRELUDE, kind.__name__, source, **options)


def lines_said(kind, source, **options):
    """What a program says, provided that it ends well and reports no error."""
    outcome = run_with(kind, source, **options)
    assert (outcome.returncode, outcome.stderr) == (0, ""), outcome.stdout + outcome.stderr
    return outcome.stdout.splitlines()


def run_script(name, *arguments):
    """Run one of the programs in this folder."""
    command = [sys.executable, "-X", "faulthandler", Path(__file__).with_name(name), *arguments]
    timeout = (30 if LONG else 3) * HANG_TIMEOUT  # The programs watch for hangs themselves.
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout)


def sweep_in_a_process(scene, *handlers):
    """Unless the tests are to be long, the handlers take turns from one point to the next."""
    outcome = run_script("signal_sweep.py", scene, *handlers, *([] if LONG else ["--take-turns"]))
    assert outcome.returncode == 0, outcome.stderr
    assert taskmill.COMPILED or int(outcome.stdout) >= 10, "the tripwire is blind"
