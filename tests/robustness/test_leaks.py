"""Nothing is kept that should not be. TASKMILL_LONG=1 runs these at their full sizes."""

import gc
import os
import threading
import weakref

import pytest
from kinds import LONG, every_kind, lines_said
from support import FREE_THREADED, HANG_TIMEOUT, is_freed, occupied, wait_until

import taskmill

TASKS, POOLS, WORKERS = (1_000_000, 10_000, 1000) if LONG else (6000, 200, 100)
QUEUED = 1_000_000 if LONG else 60_000
TIMEOUT = (20 if LONG else 2) * HANG_TIMEOUT

pytestmark = pytest.mark.timeout(TIMEOUT + HANG_TIMEOUT)

# A leak of one object, one reference or one C allocation a step would show in one of the three.
MEASURE = """
        import ctypes
        watched = [object(), Pool, taskmill.Future]
        token = watched[0]

        class MallocInfo(ctypes.Structure):
            _fields_ = [("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t),
                        ("after", ctypes.c_size_t * 2)]

        mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) if os.name == "posix" else None
        if mallinfo:
            mallinfo.restype = MallocInfo

        def measure():
            gc.collect()
            chunks = mallinfo().in_use // 64 if mallinfo else 0
            return sys.getallocatedblocks(), sum(map(sys.getrefcount, watched)), chunks

        def assert_flat(work, warm_up, steps, slack):
            work(warm_up)
            before = measure()
            work(steps)
            growth = [late - early for early, late in zip(before, measure())]
            growth[2] -= 1000  # Once, a new thread may cost the C library an arena and a cache.
            assert max(growth) < slack and growth[1] > -50, f"blocks, references, chunks: {growth}"
"""


def said_while_measuring(kind, program):
    # A free-threaded CPython copies each function's bytecode for every thread alive at once, and
    # keeps the copies. One more thread than before would look like a hundred leaked blocks.
    environment = {**os.environ, "PYTHON_TLBC": "0"}
    return lines_said(kind, MEASURE + program, timeout=TIMEOUT, env=environment)


class Payload:
    def __call__(self, *arguments, **keywords):
        pass


@every_kind
@pytest.mark.parametrize("fate", ["succeed", "fail", "cancel"])
def test_memory_is_flat_over_many_tasks(kind, fate):
    program = f"""
        def echo(value, **keywords):
            return value

        def throw(value):
            raise ValueError(value)

        def succeed():
            futures = [pool.submit(echo, token, key=token) for _ in range(40)]
            futures[-1].add_done_callback(echo)
            taskmill.wait(futures, return_when=taskmill.FIRST_COMPLETED)
            concurrent.futures.wait(futures)
            list(pool.map(echo, [token] * 30))
            list(pool.map(echo, [token] * 10, buffersize=3, ordered=False))
            pool.submit(lambda: [spawn(echo, token).result() for _ in range(19)]).result()

        def fail():
            for future in [pool.submit(throw, token) for _ in range(30)]:
                try:
                    future.result()
                except ValueError:
                    pass
            list(pool.map(throw, [token] * 30, return_exceptions=True))
            for _ in range(20):
                pool.execute(throw, token)
                pool.submit(throw, token)

        def cancel():
            gate = threading.Event()
            held = [pool.submit(gate.wait) for _ in range(2)]
            for future in [pool.submit(echo, token) for _ in range(68)]:
                future.add_done_callback(echo)
                taskmill.wait([future], 0)
                future.cancel()
            try:
                next(pool.map(echo, [token] * 30, timeout=0))
            except taskmill.TimeoutError:
                gate.set()

        def work(tasks):
            for _ in range(tasks // 100):
                {fate}()
                pool.wait_idle()

        import concurrent.futures
        pool = Pool(2, on_error=id)
        spawn = taskmill.fork if Pool is taskmill.ForkJoinPool else pool.submit
        watched += [echo, throw]
        assert_flat(work, 2000, {TASKS}, slack=1500 if {LONG} else 500)
        say(pool.stats().submitted >= {TASKS})
    """
    assert said_while_measuring(kind, program) == ["True"]


@every_kind
def test_memory_is_flat_over_many_pools(kind):
    program = f"""
        def work(pools):
            for number in range(pools):
                pool = Pool(2, initializer=id, initargs=(token,))
                if number % 4:
                    pool.submit(id, token).result()
                if number % 2:
                    pool.shutdown()
            del pool
            wait_until(lambda: gc.collect() >= 0 and threading.active_count() == 1)

        assert_flat(work, 40, {POOLS}, slack={POOLS // 2})
        say(taskmill.pools())
    """
    assert said_while_measuring(kind, program) == ["[]"]


def test_the_measurement_sees_a_leak():
    program = """
        try:
            assert_flat(lambda steps: watched.extend(object() for _ in range(steps)), 1, 999, 500)
        except AssertionError:
            say("seen")
    """
    assert said_while_measuring(taskmill.ThreadPoolExecutor, program) == ["seen"]


@every_kind
def test_very_many_workers_start_work_and_end(kind):
    program = f"""
        together = threading.Barrier({WORKERS})
        with Pool({WORKERS}) as pool:
            for _ in range(2):
                futures = [pool.submit(together.wait) for _ in range({WORKERS})]
                say(len({{future.result() for future in futures}}))
        say(pool.stats().largest_workers, threading.active_count())
    """
    assert lines_said(kind, program, timeout=TIMEOUT) == [f"{WORKERS}"] * 2 + [f"{WORKERS} 1"]


@every_kind
@pytest.mark.parametrize("ending", ["drop", "cancel", "exit"])
def test_a_very_long_queue_is_freed_without_deep_recursion(kind, ending):
    program = f"""
        def fill_and_end():
            gate = threading.Event()
            daemon = lambda target, name: threading.Thread(target=target, daemon=True)
            pool = Pool(1, thread_factory=daemon)
            worker = pool.submit(threading.current_thread).result()
            wait_until(pool.submit(gate.wait).running)
            for _ in range({QUEUED}):
                pool.submit(int)
            if {ending == "cancel"}:
                assert len(pool.shutdown_now()) == {QUEUED}
            del pool
            if {ending != "exit"}:
                gate.set()
                worker.join()
            gc.collect()
            say("done")

        threading.stack_size(512 * 1024)
        threading.Thread(target=fill_and_end).start()
    """
    assert lines_said(kind, program, timeout=TIMEOUT) == ["done"]


def test_a_very_long_chain_of_futures_is_freed_without_deep_recursion():
    program = f"""
        def chain():
            last = None
            for _ in range({QUEUED}):
                future = taskmill.Future()
                future.set_result(last)
                last = future
            del future, last
            say("done")

        threading.stack_size(2 * 1024 * 1024)
        threading.Thread(target=chain).start()
    """
    assert lines_said(taskmill.ThreadPoolExecutor, program, timeout=TIMEOUT) == ["done"]


@every_kind
@pytest.mark.parametrize("through", ["result", "error", "attribute", "callback", "map"])
def test_a_cycle_through_a_future_is_collected(make_pool, kind, through):
    def throw(value):
        raise ValueError(value)

    pool, holder = make_pool(1, kind=kind, on_error=id), Payload()
    if through == "map":
        holder.link = pool.map(lambda value: value, [holder])
    elif through == "callback":
        holder.link = taskmill.Future()
        holder.link.add_done_callback(holder)
    else:
        holder.link = pool.submit({"result": list, "error": throw}.get(through, len), [holder])
        holder.link.owner = holder if through == "attribute" else None
    reference = weakref.ref(holder)
    del holder
    wait_until(lambda: is_freed(reference))


@every_kind
def test_a_cycle_through_an_executor_is_collected(kind):
    pool = kind(1)
    pool.latest = pool.submit(lambda owner: owner, pool)
    worker = pool.submit(threading.current_thread).result(HANG_TIMEOUT)
    reference = weakref.ref(pool)
    del pool
    wait_until(lambda: is_freed(reference))
    worker.join(HANG_TIMEOUT)
    assert not worker.is_alive()


def throw_payload(payload):
    raise ValueError(payload)


LAST_TASKS = {
    "function": lambda pool, payload: pool.submit(payload).result(),
    "argument": lambda pool, payload: pool.submit(id, payload).result(),
    "keyword": lambda pool, payload: pool.submit(Payload(), key=payload).result(),
    "result": lambda pool, payload: pool.submit(lambda: payload).result(),
    "error": lambda pool, payload: pool.submit(throw_payload, payload).exception(),
    "callback": lambda pool, payload: pool.submit(int).add_done_callback(payload),
    "execute": lambda pool, payload: pool.execute(throw_payload, payload),
    "map": lambda pool, payload: list(pool.map(lambda item: item, [payload] * 3)),
    "nested": lambda pool, payload: pool.submit(lambda: pool.submit(payload).result()).result(),
}


@every_kind
@pytest.mark.parametrize("role", LAST_TASKS)
def test_an_idle_worker_holds_nothing_of_its_last_task(make_pool, kind, role):
    pool, payload = make_pool(1, kind=kind, on_error=id), Payload()
    reference = weakref.ref(payload)
    LAST_TASKS[role](pool, payload)
    del payload
    wait_until(lambda: is_freed(reference))
    assert pool.stats().workers == 1


@every_kind
def test_a_future_that_has_ended_holds_nothing_of_its_call(make_pool, kind):
    pool, payloads = make_pool(1, kind=kind), [Payload(), Payload()]
    references = [weakref.ref(payload) for payload in payloads]
    with occupied(pool):
        cancelled, finished = (pool.submit(each, each, key=each) for each in payloads)
        payloads.clear()
        assert cancelled.cancel()
        assert is_freed(references[0])
    finished.result(HANG_TIMEOUT)
    wait_until(lambda: is_freed(references[1]))


@pytest.mark.skipif(FREE_THREADED and not taskmill.COMPILED, reason="bytecode cannot hand it over")
def test_a_result_that_its_reader_drops_is_freed_while_the_worker_sleeps(make_pool):
    pool, gate = make_pool(1), threading.Event()

    def make_result(_):
        gate.wait()
        return set()

    future, mapped = pool.submit(make_result, 0), pool.map(make_result, range(3))
    gate.set()
    results = [future.result(), *mapped]
    pool.wait_idle()
    references = list(map(weakref.ref, results))
    gc.disable()
    try:
        del future, mapped, results
        wait_until(lambda: not any(reference() is not None for reference in references))
    finally:
        gc.enable()
