import concurrent.futures
import gc
import os
import sys
import threading

import pytest
from support import HANG_TIMEOUT

import taskmill


def pytest_addoption(parser):
    parser.addoption(
        "--build",
        choices=["compiled", "pure"],
        default="pure" if os.environ.get("TASKMILL_PURE", "0") not in ("", "0") else "compiled",
        help="the build that must be loaded; the fallback is silent, so the tests check",
    )
    parser.addoption(
        "--in-process",
        action="store_true",
        help="skip the tests that start a program, which takes seconds under an emulator",
    )


def pytest_report_header():
    return f"taskmill: {'compiled' if taskmill.COMPILED else 'pure'}, from {taskmill.__file__}"


def pytest_collection_finish(session):
    if session.config.getoption("--in-process"):
        sys.addaudithook(skip_on_starting_a_program)


def skip_on_starting_a_program(event, _):
    if event == "subprocess.Popen" and "PYTEST_CURRENT_TEST" in os.environ:
        pytest.skip("it starts a program")


@pytest.fixture(params=[concurrent.futures, taskmill], ids=["stdlib", "taskmill"])
def library(request):
    return request.param


@pytest.fixture
def pool(library):
    """One worker, from each library in turn. Modules about other pools override this."""
    with library.ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.fixture
def caplog(caplog):
    """An unread error is logged when it is collected, so collect those of earlier tests first."""
    gc.collect()
    return caplog


@pytest.fixture
def make_pool():
    """make_pool(2, queue=...) or make_pool(kind=cached_pool). Its threads end with the test."""
    made = []

    def make(*args, kind=taskmill.ThreadPoolExecutor, **options):
        made.append(kind(*args, **options))
        return made[-1]

    yield make
    for pool in made:
        pool.shutdown_now()
    for pool in made:
        assert pool.await_termination(HANG_TIMEOUT), f"workers outlived the test:\n{pool.dump()}"


@pytest.fixture
def gate(make_pool):
    """An event for tasks to wait on. It is set before the pools are shut down."""
    event = threading.Event()
    yield event
    event.set()
