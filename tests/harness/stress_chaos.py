"""Stress rounds in which threads, tasks, signal handlers and finalizers all pull at one pool."""

import concurrent.futures
import gc
import random
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from functools import partial

from stress_jobs import Job, JobError, PeriodicJob
from stress_pipelines import close_a_pipeline, look_at_pipelines, run_pipeline, wait_for_pipelines
from stress_pools import HookError, Rig
from support import assert_counters_add_up, wait_until

import taskmill
from taskmill import ForkJoinPool, RejectedError, ScheduledThreadPoolExecutor
from taskmill._core.base import background

MOST_WORKERS = 8
# What waiting for a job may raise.
OUTCOMES = (
    JobError,
    HookError,
    SystemExit,
    RejectedError,
    taskmill.CancelledError,
    taskmill.TimeoutError,
)


class Litter:
    """Cyclic garbage that calls `action` on whichever thread the collector finds it."""

    def __init__(self, action):
        self.cycle = self
        self.action = action

    def __del__(self):
        with suppress(AttributeError, taskmill.Interrupted):  # Ctrl-C cut __init__ short.
            self.action()


def call(job):
    return job()


class ChaosRound:
    has_extra_workers = False

    def __init__(self, rng, largest):
        self.rng = rng  # Shared by tasks and handlers; each actor has its own.
        self.rig = Rig(rng)
        self.actor_seeds = [rng.random() for _ in range(rng.randint(1, 4))]
        self.steps = rng.choice((5, 40, 200))
        self.ending = rng.choice(("after", "after", "shutdown", "cancel_futures", "shutdown_now"))
        self.signals = rng.choice((None, None, "re-enter", "ctrl-c"))
        self.litters = rng.random() < 0.25
        self.jobs, self.periodic_jobs, self.futures = [], [], []
        self.pipelines, self.closed_pipelines = [], []
        self.ctrl_c_count = 0
        self.armed = self.in_handler = False

    def __str__(self):
        return (
            f"{self.rig}; {len(self.actor_seeds)} actors of {self.steps} steps, "
            f"ending: {self.ending}, signals: {self.signals}, finalizers: {self.litters}"
        )

    # What tasks do.

    def new_job(self, rng):
        bodies = (int, self.fail, sys.exit, self.nap, self.spawn, self.join_child, self.map_inside)
        job = Job(rng.choices(bodies, (24, 2, 1, 2, 2, 3, 0.5))[0])
        self.jobs.append(job)
        return job

    def fail(self):
        raise JobError

    def nap(self):
        taskmill.sleep(1e-4)

    def spawn(self):
        on_worker = threading.current_thread() in self.rig.initialized
        forks = self.rig.kind is ForkJoinPool and on_worker
        return self.offer(self.rng, taskmill.fork if forks else self.pool.submit)

    def join_child(self):
        children = [self.spawn() for _ in range(self.rng.randint(1, 2))]
        for child in filter(None, children):
            with suppress(*OUTCOMES):
                child.result()

    def map_inside(self):
        self.map(self.rng)

    # What actors do.

    def offer(self, rng, submit):
        job = self.new_job(rng)
        try:
            job.future = submit(job)
            job.fate = "accepted"
        except RejectedError:
            job.fate = "refused"
        finally:
            job.submitter = None
        if job.future is not None:
            self.futures.append(job.future)
            if rng.random() < 0.3:
                job.future.add_done_callback(job.callbacks.append)
                job.expects_callback = True
        return job.future

    def submit(self, rng):
        target = self.pool
        if isinstance(self.rig.options.get("queue"), taskmill.PriorityQueue):
            target = target.with_priority(rng.randrange(3))
        self.offer(rng, target.submit if rng.random() < 0.8 else target.execute)

    def schedule(self, rng):
        self.offer(rng, partial(self.pool.schedule, rng.uniform(-1e-3, 2e-3)))

    def repeat(self, rng):
        job = PeriodicJob()
        self.periodic_jobs.append(job)
        methods = (self.pool.schedule_at_fixed_rate, self.pool.schedule_with_fixed_delay)
        with suppress(RejectedError):
            job.future = rng.choice(methods)(0, 2e-3, job)
        future = rng.choice(self.periodic_jobs).future
        if future is not None:
            rng.choice((future.cancel, future.interrupt))()

    def bulk_jobs(self, rng):
        jobs = [self.new_job(rng) for _ in range(rng.randint(1, 5))]
        for job in jobs:
            job.submitter = None  # These wait for room rather than run in the caller.
        return jobs

    def map(self, rng):
        jobs = self.bulk_jobs(rng)
        options = {"buffersize": rng.choice((None, None, 2)), "ordered": rng.random() < 0.7}
        with suppress(*OUTCOMES):
            results = list(self.pool.map(call, jobs, timeout=pick_timeout(rng), **options))
            order = list if options["ordered"] else sorted
            assert order(results) == order(map(id, jobs)), "map lost or misplaced a result"

    def invoke(self, rng):
        with suppress(*OUTCOMES):
            invoke = rng.choice((self.pool.invoke_all, self.pool.invoke_any))
            invoke(self.bulk_jobs(rng), pick_timeout(rng))

    def recent(self, rng):
        futures = self.futures[-8:]
        return rng.sample(futures, min(len(futures), rng.randint(1, 3)))

    def cancel(self, rng):
        for future in self.recent(rng):
            future.cancel()

    def interrupt(self, rng):
        for future in self.recent(rng):
            future.interrupt()

    def read(self, rng):
        for future in self.recent(rng):
            with suppress(*OUTCOMES):
                future.result(pick_timeout(rng))

    def wait(self, rng):
        # The standard wait holds locks of its own, which a signal handler could trip over.
        on_main = threading.current_thread() is threading.main_thread()
        module = taskmill if on_main else rng.choice((taskmill, concurrent.futures))
        when = rng.choice((taskmill.ALL_COMPLETED, taskmill.FIRST_COMPLETED))
        futures, timeout = self.recent(rng), pick_timeout(rng)
        if futures:
            assert module.wait(futures, timeout, when).done or timeout is not None

    def resize(self, rng):
        most = rng.randint(1, MOST_WORKERS)
        sizes = {"max_workers": most, "core_workers": rng.randint(0, most)}
        if type(self.rig.options.get("queue")) in (taskmill.FifoQueue, taskmill.PriorityQueue):
            sizes["queue_capacity"] = rng.choice((None, 1, 4))
        self.pool.resize(**sizes)
        if rng.random() < 0.3:
            self.pool.prestart(1)

    def look(self, rng):
        assert self.pool.stats().workers <= MOST_WORKERS or self.has_extra_workers
        if rng.random() < 0.1:
            assert str(self.pool.dump())

    def wait_idle(self, rng):
        self.pool.wait_idle(1e-4)

    def litter(self, rng):
        Litter(partial(self.meddle, may_wait=False))

    def end(self, wait):
        if self.ending == "shutdown_now":
            self.pool.shutdown_now()
        elif self.ending != "after":
            self.pool.shutdown(wait, cancel_futures=self.ending == "cancel_futures")

    def actions(self):
        actions = {self.submit: 50, self.cancel: 6, self.interrupt: 4, self.read: 6, self.wait: 3}
        actions |= {self.map: 3, self.invoke: 1, self.look: 1, self.wait_idle: 1}
        actions[partial(run_pipeline, self, outcomes=OUTCOMES)] = 1
        actions |= {partial(close_a_pipeline, self): 0.5, partial(look_at_pipelines, self): 0.5}
        if self.rig.kind is not ForkJoinPool:
            actions[self.resize] = 2
        if self.rig.kind is ScheduledThreadPoolExecutor:
            actions |= {self.schedule: 15, self.repeat: 1}
        if self.litters:
            actions[self.litter] = 8
        return actions

    def act(self, seed, is_main):
        rng, actions = random.Random(seed), self.actions()
        plan = rng.choices(list(actions), actions.values(), k=self.steps)
        if rng.random() < 0.6:
            plan.insert(rng.randint(self.steps // 2, self.steps), lambda _: self.end(wait=True))
        for action in plan:
            try:
                try:
                    if is_main:
                        self.armed = True
                    action(rng)
                finally:  # An action may also pass on an earlier Ctrl-C.
                    if is_main:
                        self.armed = False
            except KeyboardInterrupt:
                assert is_main, "Ctrl-C reached another thread"

    # What interrupts them.

    def meddle(self, may_wait):
        rng = self.rng
        if rng.random() < 0.02:
            self.end(may_wait)
        elif isinstance(self.rig.options.get("on_reject"), taskmill.CallerRuns):
            self.cancel(rng)  # A job that ran here could wait for the call that it interrupted.
        else:
            rng.choice((self.submit, self.submit, self.cancel, self.interrupt))(rng)

    def on_signal(self, number, frame):
        if self.in_handler or not self.armed:
            return
        if self.signals == "ctrl-c":
            self.armed = False
            self.ctrl_c_count += 1
            raise KeyboardInterrupt
        self.in_handler = True
        try:
            self.meddle(may_wait=False)
        finally:
            self.in_handler = False

    @contextmanager
    def disturbances(self):
        thresholds = gc.get_threshold()
        timed = self.signals and hasattr(signal, "setitimer")
        if self.litters:
            gc.set_threshold(20, 2, 1000)
        if timed:
            signal.signal(signal.SIGALRM, self.on_signal)
            # Ctrl-C that lands in a finalizer is raised again a moment later, as SIGINT.
            on_ctrl_c = signal.signal(signal.SIGINT, self.on_signal)
            signal.setitimer(signal.ITIMER_REAL, 1e-4, self.rng.uniform(1e-4, 5e-4))
        yield
        if timed:
            signal.setitimer(signal.ITIMER_REAL, 0)
            wait_until(lambda: not any(background.look()))
            signal.signal(signal.SIGINT, on_ctrl_c)
        gc.set_threshold(*thresholds)

    def run(self):
        self.pool = self.rig.make_pool()
        first, *others = self.actor_seeds
        actors = [threading.Thread(target=self.act, args=(seed, False)) for seed in others]
        for thread in actors:
            thread.start()
        with self.disturbances():
            self.act(first, True)
        for thread in actors:
            thread.join()
        wait_for_pipelines(self)
        if self.rng.random() < 0.5:  # A shutdown would hide a lost wake-up.
            taskmill.wait(self.futures[:])
        self.pool.shutdown()
        assert self.pool.await_termination(0)
        if self.litters:
            gc.collect()
        return self.verify()

    def verify(self):
        may_be_dropped = self.rig.drops_tasks() or self.ending != "after" or self.litters
        for job in self.jobs:
            job.verify(may_be_dropped)
        for job in self.periodic_jobs:
            job.verify()
        silent = [job for job in self.jobs if job.expects_callback and not job.callbacks]
        assert len(silent) <= self.ctrl_c_count, f"callbacks never fired: {silent}"
        self.rig.verify(self.ctrl_c_count)
        for error in self.rig.errors:
            if not isinstance(error, OUTCOMES):
                raise AssertionError("on_error heard of an unexpected error") from error
        stats = self.pool.stats()
        assert_counters_add_up(stats)
        assert (stats.workers, stats.active, stats.queued) == (0, 0, 0), stats
        assert stats.largest_workers <= MOST_WORKERS, stats
        completed = sum(job.returned and not job.ran_in_caller for job in self.jobs)
        assert stats.completed == completed, f"{completed} jobs returned on a worker: {stats}"
        return stats.submitted


def pick_timeout(rng):
    return rng.choice((None, None, 0, 1e-4))
