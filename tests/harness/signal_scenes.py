"""Pool calls to be disturbed. Each scene sets its stage and returns the call."""

import asyncio
import concurrent.futures
import threading
from contextlib import suppress
from functools import partial

from props import Lifo, RefusedThread
from signal_pipelines import PIPELINE_SCENES
from support import wait_until
from view_props import HOUR, ErrorGroup, Flaky, with_every_option

import taskmill
from taskmill import FifoQueue, ForkJoinPool, PriorityQueue, ScheduledThreadPoolExecutor

SCENES = dict(PIPELINE_SCENES)
WORKER_SCENES = {}  # Here it is the worker that is disturbed, as by a finalizer.
KINDS = {
    "fifo": lambda stage, workers: stage.open(workers),
    "priority": lambda stage, workers: stage.open(workers, queue=PriorityQueue()),
    "own_queue": lambda stage, workers: stage.open(workers, queue=Lifo(9)),
    "scheduled": lambda stage, workers: stage.open(workers, kind=ScheduledThreadPoolExecutor),
    "fork_join": lambda stage, workers: stage.open(workers, kind=ForkJoinPool),
}


def scene(*kinds, workers=1, queued=None, table=SCENES):
    """Register a scene on a pool of each kind; with no kinds, it opens its own.

    Given `queued`, one worker is held at the gate, with that many tasks submitted after it.
    """

    def set_stage(function, kind, stage):
        KINDS[kind](stage, workers)
        if queued is not None:
            stage.occupy(queued)
        return function(stage)

    def register(function):
        for kind in kinds:
            table[f"{function.__name__}-{kind}"] = partial(set_stage, function, kind)
        if not kinds:
            table[function.__name__] = function
        return function

    return register


@scene("fifo", "scheduled", "fork_join")
def submit_starts_a_worker(stage):
    return stage.submit


@scene()
def submit_is_refused_a_thread(stage):
    kinds = [RefusedThread]

    def refuse_the_first(target, name):
        return (kinds.pop() if kinds else threading.Thread)(target=target, name=name)

    stage.open(1, thread_factory=refuse_the_first)
    stage.clean_up = kinds.clear
    return stage.submit


@scene("fifo", "scheduled", "fork_join")
def submit_wakes_a_worker(stage):
    stage.submit().result()
    return stage.submit


@scene("priority", "own_queue", queued=3)
def submit_queues(stage):
    return stage.submit


def submit_when_full(stage, policy):
    stage.open(1, queue=FifoQueue(1), on_reject=policy)
    stage.occupy(queued=1)
    return stage.submit


for name in ("Abort", "Block", "CallerRuns", "DiscardOldest"):
    SCENES[f"submit_when_full-{name}"] = partial(submit_when_full, policy=getattr(taskmill, name)())


@scene("fifo", queued=1)
def result(stage):
    return stage.queued[0].result


@scene("fifo", queued=0)
def invoke_any(stage):
    return partial(stage.pool.invoke_any, [int, int])


@scene("fifo", queued=1)
def wait_idle(stage):
    return stage.pool.wait_idle


@scene("fifo", queued=2)
def wait_for_first(stage):
    return partial(taskmill.wait, stage.queued, return_when=taskmill.FIRST_COMPLETED)


@scene("fifo", "fork_join", workers=2, queued=0)
def map_a_list(stage):
    return lambda: list(stage.pool.map(stage.runs.append, [object(), object(), object()]))


@scene()
def map_lazily(stage):
    stage.open(1, queue=FifoQueue(1))
    stage.occupy(queued=0)
    return lambda: list(stage.pool.map(stage.runs.append, [object(), object()], buffersize=2))


@scene("fifo", queued=0)
def close_a_map(stage):
    results = stage.pool.map(stage.runs.append, [object(), object()], timeout=0)
    return partial(next, results)


@scene("fifo", "priority", "own_queue", "scheduled", queued=3)
def cancel(stage):
    return stage.queued[0].cancel


@scene()
def cancel_under_the_standard_wait(stage):
    stage.open(1)
    (future,) = stage.occupy(queued=1)
    stage.wait_elsewhere(future)
    return future.cancel


@scene()
def evict_under_the_standard_wait(stage):
    stage.open(1, queue=taskmill.FifoQueue(1), on_reject=taskmill.DiscardOldest())
    (future,) = stage.occupy(queued=1)
    stage.wait_elsewhere(future)
    return stage.submit


@scene("scheduled")
def cancel_what_a_worker_awaits(stage):
    timer = stage.pool.schedule(float("inf"), int)  # Never due, so a shutdown cancels it too.
    stage.futures.append(stage.pool.submit(taskmill.wait, [timer]))
    wait_until(lambda: "waiting for" in str(stage.pool.dump()))
    stage.clean_up = timer.cancel
    return timer.cancel


@scene("fifo", queued=1)
def resize(stage):
    stage.most_workers = 2
    return partial(stage.pool.resize, max_workers=2)


@scene("fifo", "fork_join", queued=1)
def shutdown(stage):
    return stage.pool.shutdown


@scene("fifo")
def shutdown_unused(stage):
    return stage.pool.shutdown


@scene("fifo", "scheduled", "fork_join", queued=2)
def shutdown_now(stage):
    return stage.pool.shutdown_now


def on_a_loop(stage, main):
    """Ctrl-C can make a loop drop any callback, so this then cancels, as `asyncio.run` does."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(main())

    def open_gate_after(turns):
        loop.call_soon(open_gate_after, turns - 1) if turns else stage.open_gate()

    def finish():
        task.cancel()
        loop.run_until_complete(asyncio.wait([task]))
        task.cancelled() or task.exception()
        loop.close()

    def call():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    open_gate_after(3)  # By then the coroutine waits.
    stage.clean_up = finish
    return call


@scene("fifo", queued=0)
def await_run(stage):
    return on_a_loop(stage, partial(stage.pool.run, stage.runs.append, object()))


@scene()
def await_run_when_full(stage):
    stage.open(1, queue=taskmill.SynchronousQueue(), on_reject=taskmill.Block(HOUR))
    stage.occupy(queued=0)
    return on_a_loop(stage, partial(stage.pool.run, stage.runs.append, object()))


# Views.

_EARLIER_SCENES = {*SCENES}


def limited(stage):
    """A view with two limits, whose places must all be free again afterwards."""
    view = stage.pool.with_limit(taskmill.Limit(1)).with_limit(
        taskmill.Limit(1, rate=1e6), key="key"
    )
    stage.views.append(view)
    return view


def dependent(stage, view, *dependencies):
    return stage.submit(lambda fn, token: view.after(*dependencies).submit(lambda *_: fn(token)))


@scene("fifo")
def submit_with_every_option(stage):
    return partial(stage.submit, with_every_option(limited(stage)).submit)


class Incomparable:
    """A key that raises under the pool's lock, so that the disturbance lands in the repair."""

    def __hash__(self):
        return hash("key")

    def __eq__(self, other):
        raise ArithmeticError


@scene("priority", queued=0)
def submit_that_fails_under_the_lock(stage):
    limit = taskmill.Limit(1)
    stage.views.append(stage.pool.with_limit(limit, key="key"))
    for _ in range(3):
        stage.submit(stage.views[0].submit)

    def fail_to_submit():
        with suppress(ArithmeticError):
            stage.pool.with_limit(limit, key=Incomparable()).submit(int)

    return fail_to_submit


@scene("fifo", queued=1)
def submit_a_dependent(stage):
    standard = concurrent.futures.Future()
    stage.clean_up = stage.unblock = lambda: standard.done() or standard.set_result(None)
    return partial(dependent, stage, limited(stage), stage.queued[0], standard)


def end_a_dependency(stage, end):
    stage.open(1)
    root, view = taskmill.Future(), limited(stage)
    dependent(stage, stage.pool, dependent(stage, view, root), dependent(stage, view, root))
    stage.clean_up = stage.unblock = root.cancel

    def call():
        with suppress(concurrent.futures.InvalidStateError):  # The handler has cancelled it.
            end(root)

    return call


for name, end in {
    "result": lambda root: root.set_result(None),
    "error": lambda root: (root.set_exception(taskmill.TimeoutError()), root.exception()),
}.items():
    SCENES[f"end_a_dependency-{name}"] = partial(end_a_dependency, end=end)


@scene("priority", "own_queue", queued=0)
def cancel_the_first_of_a_key(stage):
    view = limited(stage).with_timeout(queued=HOUR)
    first, *_ = [stage.submit(view.submit) for _ in range(3)]
    return first.cancel


def hold_in_every_way(stage, view):
    """Returns the future of a task that pauses before a retry, and keeps the others waiting."""
    pausing = view.with_retry(on=OSError, delay=lambda *_: HOUR).submit(Flaky(OSError()))
    wait_until(lambda: stage.pool.stats().held)
    stage.futures.append(pausing)
    stage.clean_up = stage.unblock = pausing.cancel
    dependent(stage, view, stage.submit(view.submit))
    return pausing


@scene("fifo")
def cancel_between_attempts(stage):
    return hold_in_every_way(stage, limited(stage)).cancel


@scene("fifo")
def shutdown_now_with_held_tasks(stage):
    hold_in_every_way(stage, limited(stage))
    return stage.pool.shutdown_now


def group_block(stage, cancels):
    stage.open(1)
    stage.occupy(queued=0)
    view = limited(stage)

    def block():
        with suppress(ErrorGroup), view.group() as group:  # It may hold a refusal.
            stage.submit(group.submit)
            cancels and group.cancel()

    return block


SCENES["group-ends"] = partial(group_block, cancels=False)
SCENES["group-is_cancelled"] = partial(group_block, cancels=True)


@scene()
def group_is_refused_a_thread(stage):
    submit_is_refused_a_thread(stage)
    view = limited(stage)

    def block():
        with suppress(ErrorGroup), view.group() as group:
            stage.submit(group.submit)

    return block


@scene("fifo", queued=0)
def async_group(stage):
    async def main():
        with suppress(ErrorGroup):
            async with stage.pool.group() as group:
                stage.submit(group.submit)

    return on_a_loop(stage, main)


@scene("fifo", table=WORKER_SCENES)
def worker_life_with_views(stage):
    view = with_every_option(limited(stage)).with_retry(on=taskmill.RejectedError, delay=0)

    def parent():
        with suppress(ErrorGroup), view.group() as group, taskmill.on_interrupt(int):
            stage.futures.append(group.submit(Flaky(taskmill.RejectedError())))
            dependent(stage, group, stage.futures[-1])

    def live():
        try:
            stage.most_workers = 2  # A task with a timeout does not run inside another.
            stage.pool.submit(parent).result()
        finally:
            stage.pool.shutdown()

    return live


# These have many points, so a short sweep tries only every n-th.
LARGE_SCENES = dict.fromkeys(SCENES.keys() - _EARLIER_SCENES, 11)
LARGE_SCENES["worker_life_with_views-fifo"] = 97


@scene("fifo", "scheduled", "fork_join", table=WORKER_SCENES)
def worker_life(stage):
    spawn = taskmill.fork if isinstance(stage.pool, ForkJoinPool) else stage.pool.submit

    def live():
        try:
            stage.pool.submit(lambda: stage.submit(spawn).result()).result()
            stage.submit().result()
        finally:
            stage.pool.shutdown()

    return live
