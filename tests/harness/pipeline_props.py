"""What the tests of pipelines share."""

import itertools
import threading

import pytest
from support import HANG_TIMEOUT, wait_until

import taskmill


def pipeline_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("pipeline-")]


@pytest.fixture(autouse=True)
def no_threads_left():
    earlier = set(pipeline_threads())  # The test that left those has failed already.
    yield
    wait_until(lambda: earlier.issuperset(pipeline_threads()))


def echo(item):
    return item


def take(results, count):
    return list(itertools.islice(results, count))


def fail_on(*items):
    def check(item):
        if item in items:
            raise LookupError(item)
        return item

    return check


class Counted:
    """Its iterator is a generator of the first `length` numbers, or of all."""

    def __init__(self, length=None):
        self.length, self.read, self.closed = length, 0, False

    def __iter__(self):
        self.generator = self.generate()  # Kept, so that only `close` can close it.
        return self.generator

    def generate(self):
        try:
            while self.read != self.length:
                self.read += 1
                yield self.read - 1
        finally:
            self.closed = True


class Overlap:
    """A step that needs `width` calls at once, and notes the most that it has had."""

    def __init__(self, width):
        self.together = threading.Barrier(width, timeout=HANG_TIMEOUT)
        self.inside, self.most = [], 0

    def __call__(self, item):
        self.inside.append(item)
        self.most = max(self.most, len(self.inside))
        self.together.wait()
        self.inside.pop()
        return [item]


class Sleeper:
    """A step whose calls from item 1 on end only by interruption. Item 0 waits for one of them."""

    def __init__(self):
        self.asleep = threading.Event()
        self.begun, self.ended = [], []

    def __call__(self, item):
        if item == 0:
            assert self.asleep.wait(HANG_TIMEOUT)
            return item
        self.begun.append(item)
        try:
            self.asleep.set()
            taskmill.sleep(float("inf"))
        finally:
            taskmill.sleep(0.002)  # A close that does not wait returns before this has.
            self.ended.append(item)

    def has_ended(self):
        return self.begun and sorted(self.begun) == sorted(self.ended)
