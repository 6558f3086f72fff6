"""The chaotic stress rounds again, with a random combination of options on each task."""

import concurrent.futures
import threading
import time
from contextlib import ExitStack, suppress

from stress_chaos import OUTCOMES, ChaosRound, pick_timeout
from stress_jobs import JobError
from stress_pools import HookError
from support import assert_counters_add_up, wait_until
from view_props import HOUR, ErrorGroup, Gauge

import taskmill
from taskmill import DeadlockError, Limit, RejectedError, TaskTimeoutError

PLACES = {"a": 1, "b": 1, "c": 2}  # How many tasks may have each at once.
VIEW_OUTCOMES = (*OUTCOMES, DeadlockError, TaskTimeoutError, ErrorGroup)


class ViewJob:
    """A task, the options that it was given, and what became of each of its attempts."""

    def __init__(self, body):
        self.body, self.gauges, self.dependencies = body, [], []
        self.attempts, self.timed = 1, False
        self.future, self.refused, self.group_has_ended = None, False, []
        self.starts, self.ends, self.callbacks, self.faults = [], [], [], []

    def __call__(self, *results):
        if self.group_has_ended and not self.timed:
            self.faults.append("started after its group's block")
        if len(self.starts) > len(self.ends) and not self.timed:
            self.faults.append("two attempts overlapped")
        self.starts.append(None)
        try:
            if results != tuple(future.result(0) for future in self.dependencies):
                self.faults.append("was given the wrong results")
            with ExitStack() as stack:
                for gauge in self.gauges:
                    stack.enter_context(gauge)
                self.body()
        except BaseException as error:
            self.ends.append(type(error))
            raise
        self.ends.append(None)
        return id(self)

    def __repr__(self):
        return f"ViewJob({vars(self)})"

    def verify(self):
        assert not self.faults and len(self.callbacks) <= 1, self
        assert len(self.starts) <= (0 if self.refused else self.attempts), f"ran too often: {self}"
        expected = (*VIEW_OUTCOMES, taskmill.Interrupted, KeyboardInterrupt)
        assert all(end is None or issubclass(end, expected) for end in self.ends), self
        assert self.timed or None not in self.ends[:-1], f"a success was retried: {self}"
        future = self.future
        if future is None:
            return
        assert future.done(), f"never ended: {self}"
        if future.cancelled():
            assert self.timed or None not in self.ends, f"cancelled, yet it returned: {self}"
        elif (error := future.exception()) is None:
            assert None in self.ends and future.result() == id(self), f"a false result: {self}"
        elif not isinstance(error, (TaskTimeoutError, HookError, RejectedError)):
            inherited = [f.exception() for f in self.dependencies if f.done() and not f.cancelled()]
            assert type(error) in self.ends or error in inherited, f"a false {error!r}: {self}"


class ViewsRound(ChaosRound):
    has_extra_workers = True  # For tasks with a timeout that a nested wait needs.

    def __init__(self, rng, largest):
        super().__init__(rng, largest)
        self.limits = {count: Limit(count) for count in PLACES.values()}
        self.rate = Limit(rate=rng.choice((5e3, 1e5)), burst=rng.choice((1, 4)))
        self.gauges = {place: Gauge() for place in PLACES}
        self.share = rng.choice((0.1, 0.3, 0.6))  # Of the tasks that have any one option.
        self.hangs = [None] * (rng.random() < 0.05)  # Each takes a while, so few rounds have one.
        self.view_jobs, self.expecting, self.late_callbacks = [], [], []

    def __str__(self):
        return f"{super().__str__()}, options on {self.share} of the tasks"

    # What tasks do.

    def join_child(self):
        with suppress(*VIEW_OUTCOMES):
            super().join_child()

    def block(self):
        left, woken = [], threading.Event()
        with taskmill.on_interrupt(lambda: (self.late_callbacks.extend(left), woken.set())):
            woken.wait(3e-4)
        left.append(None)

    def hang(self):
        with suppress(IndexError):
            self.hangs.pop()
            time.sleep(0.11)

    def group_inside(self):
        self.group(self.rng)

    # What actors do.

    def choose_options(self, rng, view, job):
        def sometimes():
            return rng.random() < self.share

        for place in rng.sample(list(PLACES), sometimes() + sometimes()):
            view = view.with_limit(self.limits[PLACES[place]], key=place)
            job.gauges.append(self.gauges[place])
        if sometimes():
            view = view.with_limit(self.rate)
        if sometimes() or job.body == self.hang:
            duration = rng.choice((1e-5, 1e-4, 1e-3, HOUR))
            view, job.timed = view.with_timeout(duration), duration < HOUR
        if sometimes():
            view = view.with_timeout(queued=rng.choice((1e-4, 2e-3, HOUR)))
        if sometimes():
            job.attempts = 3
            view = view.with_retry(3, on=(JobError, TimeoutError), delay=rng.choice((0, 2e-4)))
        if sometimes():
            job.dependencies = self.recent(rng)
            view = view.after(*job.dependencies)
        if isinstance(self.rig.options.get("queue"), taskmill.PriorityQueue):
            view = view.with_priority(rng.randrange(3))
        return view

    def new_job(self, rng):
        weights = {int: 24, self.fail: 4, self.nap: 3, self.block: 2, self.hang: 1, self.spawn: 1}
        weights |= {self.join_child: 2, self.group_inside: 0.5, self.map_inside: 0.5}
        job = ViewJob(rng.choices(list(weights), weights.values())[0])
        self.view_jobs.append(job)
        return job

    def offer(self, rng, view, group_has_ended=()):
        job = self.new_job(rng)
        job.group_has_ended = group_has_ended
        view = self.choose_options(rng, view, job)
        try:
            job.future = (view.submit if rng.random() < 0.85 else view.execute)(job)
        except (RejectedError, taskmill.CancelledError):
            job.refused = True
        if job.future is not None:
            self.futures.append(job.future)
            if rng.random() < 0.3:
                job.future.add_done_callback(job.callbacks.append)
                self.expecting.append(job)
        return job.future

    def submit(self, rng):
        self.offer(rng, self.pool)

    def spawn(self):
        return self.offer(self.rng, self.pool)

    def schedule(self, rng):
        job = self.new_job(rng)
        with suppress(RejectedError):
            job.future = self.choose_options(rng, self.pool, job).schedule(
                rng.uniform(0, 2e-3), job
            )
            self.futures.append(job.future)

    def map(self, rng):
        plan = ViewJob(None)
        view, jobs = self.choose_options(rng, self.pool, plan), self.bulk_jobs(rng)
        for job in jobs:
            job.gauges, job.dependencies = plan.gauges, plan.dependencies
            job.attempts, job.timed = plan.attempts, plan.timed
        options = {"buffersize": rng.choice((None, 2)), "timeout": pick_timeout(rng)}
        with suppress(*VIEW_OUTCOMES):
            results = list(view.map(lambda *args: args[-1](*args[:-1]), jobs, **options))
            assert results == list(map(id, jobs)), "map lost or misplaced a result"

    def invoke(self, rng):
        with suppress(*VIEW_OUTCOMES):
            super().invoke(rng)

    def read(self, rng):
        with suppress(*VIEW_OUTCOMES):
            super().read(rng)

    def group(self, rng):
        futures, has_ended = [], []
        try:
            with self.pool.group() as group:
                futures += [self.offer(rng, group, has_ended) for _ in range(rng.randint(0, 4))]
                if rng.random() < 0.2:
                    group.cancel()
        except ErrorGroup as errors:
            if any(isinstance(error, DeadlockError) for error in errors.exceptions):
                return
            assert all(isinstance(error, VIEW_OUTCOMES) for error in errors.exceptions), errors
        has_ended.append(True)
        assert all(future.done() for future in filter(None, futures)), "the block did not wait"

    def actions(self):
        return super().actions() | {self.group: 4}

    def verify(self):
        wait_until(lambda: not self.pool.stats().abandoned)
        for job in self.view_jobs + self.periodic_jobs:
            job.verify()
        for place, gauge in self.gauges.items():
            assert gauge.peak <= PLACES[place], f"{gauge.peak} tasks had place {place!r} at once"
        silent = [job for job in self.expecting if not job.callbacks]
        assert len(silent) <= self.ctrl_c_count, f"callbacks never fired: {silent}"
        assert not self.late_callbacks, "on_interrupt called back after its block"
        for error in self.rig.errors:
            if not isinstance(error, VIEW_OUTCOMES):
                raise AssertionError("on_error heard of an unexpected error") from error
        assert concurrent.futures.wait(self.futures, 0).not_done == set()
        stats = self.pool.stats()
        assert_counters_add_up(stats)
        assert (stats.workers, stats.active, stats.queued, stats.held) == (0, 0, 0, 0), stats
        return stats.submitted
