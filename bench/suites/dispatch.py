"""What it costs to get a trivial task through two workers, beside the other thread pools."""

import concurrent.futures
from contextlib import closing, contextmanager
from functools import partial

import taskmill

from ..measure import MissingError, in_any_order, timed
from ..model import FREE_THREADED, PURE, STANDARD, TASKMILL, Case, Target
from ..work import (
    FAN_OUT,
    WORKERS,
    burst,
    echo,
    executed,
    fan_out,
    mapped,
    on_pool,
    round_trip,
    standard_pool,
    taskmill_pool,
)

THREAD_POOL = "mp.pool.ThreadPool"
THREADLET = "threadlet"
FASTTHREADPOOL = "fastthreadpool"
BUILT_IN = "built-in map"


def compiled_pool():
    if not taskmill.COMPILED:
        raise MissingError("the compiled build is not loaded")
    return taskmill_pool()


def thread_pool():
    from multiprocessing.pool import ThreadPool

    return ThreadPool(WORKERS)


def threadlet_pool():
    from threadlet import SimpleThreadPoolExecutor  # The faster of its two pools.

    return SimpleThreadPoolExecutor(WORKERS)


@contextmanager
def fast_pool():
    import fastthreadpool  # On a free-threaded Python, this turns its process's GIL back on.

    pool = fastthreadpool.Pool(WORKERS)
    yield pool
    pool.shutdown()


# ThreadPool takes its arguments as a tuple. An adapter's extra call would be charged to it, so
# these three repeat `burst`, `round_trip` and `fan_out` in its own words.
def apply_burst(pool, count):
    apply_async = pool.apply_async
    pending = [apply_async(echo, (item,)) for item in range(count)]
    return [result.get() for result in pending]


def apply_round_trip(pool, count):
    apply_async = pool.apply_async
    return [apply_async(echo, (item,)).get() for item in range(count)]


def apply_fan_out(pool, count):
    apply_async, results = pool.apply_async, []
    for start in range(0, count, FAN_OUT):
        pending = [apply_async(echo, (item,)) for item in range(start, min(start + FAN_OUT, count))]
        results += [result.get() for result in pending]
    return results


def as_they_finish(as_completed, pool, count):
    submit = pool.submit
    futures = [submit(echo, item) for item in range(count)]
    return [future.result() for future in as_completed(futures)]


def built_in_map(count):
    return timed(lambda: list(map(echo, range(count))), count, list(range(count)))


def fast_map(count):
    def work():
        with fast_pool() as pool:  # Shutting down is its way to wait for a map.
            pool.map(echo, range(count), unpack_args=False)
        return list(pool.done)

    return timed(work, count, list(range(count)), in_any_order)


def hypertile_map(count):
    import asyncio

    import hypertile

    async def gather():
        return await hypertile.gather_to_thread(echo, range(count))

    if hypertile.worker_count() is None:
        hypertile.configure(WORKERS)
    with closing(asyncio.new_event_loop()) as loop:
        return timed(lambda: loop.run_until_complete(gather()), count, list(range(count)))


def executors(use, count, **options):
    pools = {STANDARD: standard_pool, TASKMILL: compiled_pool, PURE: taskmill_pool}
    return {name: partial(on_pool, make, use, count, **options) for name, make in pools.items()}


def speedups(compiled, free_threaded, pure):
    return [
        Target(TASKMILL, free_threaded if FREE_THREADED else compiled, [STANDARD]),
        Target(PURE, pure, [STANDARD]),
    ]


def futures_case(name, use, apply, count, targets, aim, rounds=5):
    contenders = executors(use, count) | {
        THREAD_POOL: partial(on_pool, thread_pool, apply, count),
        THREADLET: partial(on_pool, threadlet_pool, use, count),
    }
    targets.append(Target(TASKMILL, 2, [THREAD_POOL, THREADLET]))
    if aim:
        targets.append(Target(TASKMILL, aim, [STANDARD], aim=True))
    return Case(name, contenders, targets, rounds)


def cases(quick):
    large, medium, small = (5_000, 3_000, 800) if quick else (100_000, 20_000, 2_400)

    aims = (14, 8, None) if FREE_THREADED else (20, 10, 6)
    yield futures_case(
        f"burst of {large:,}", burst, apply_burst, large, speedups(10, 5, 3), aims[0], rounds=3
    )
    yield futures_case(
        "round trip", round_trip, apply_round_trip, small, speedups(5, 5, 1), aims[1]
    )
    yield futures_case(
        f"fan-out of {FAN_OUT}", fan_out, apply_fan_out, small, speedups(3, 3, 1.5), aims[2]
    )

    yield Case(
        f"map of {medium:,}",
        executors(mapped, medium)
        | {
            THREADLET: partial(on_pool, threadlet_pool, mapped, medium),
            f"{THREAD_POOL}, chunked": partial(on_pool, thread_pool, mapped, medium),
            f"{FASTTHREADPOOL}, chunked": partial(fast_map, medium),
            "hypertile": partial(hypertile_map, medium),
            BUILT_IN: partial(built_in_map, medium),
        },
        [
            *speedups(50, 30, 5),
            Target(TASKMILL, 2, [THREADLET]),
            Target(TASKMILL, 1 / 1.5, [BUILT_IN], aim=True),
            Target(TASKMILL, 1, [f"{THREAD_POOL}, chunked"], aim=True),
        ],
    )

    reading = {
        module: executors(partial(as_they_finish, module.as_completed), medium, same=in_any_order)
        for module in (taskmill, concurrent.futures)
    }
    yield Case(
        f"taskmill.as_completed of {medium:,}",
        reading[taskmill] | {STANDARD: reading[concurrent.futures][STANDARD]},
        speedups(8, 4, 2),
        minor=True,
    )
    yield Case(
        f"standard as_completed of {medium:,}",
        reading[concurrent.futures],
        speedups(1.5, 1.5, 1),
        minor=True,
    )

    yield Case(
        f"execute of {medium:,}",
        executors(executed, medium, same=in_any_order)
        | {FASTTHREADPOOL: partial(on_pool, fast_pool, executed, medium, in_any_order)},
        [Target(TASKMILL, 2, [FASTTHREADPOOL])],
        minor=True,
    )
