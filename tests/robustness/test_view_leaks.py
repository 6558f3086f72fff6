"""Views keep nothing of tasks that have ended. TASKMILL_LONG=1 runs these at their full sizes."""

import pytest
from kinds import LONG, every_kind, lines_said
from test_leaks import TIMEOUT, said_while_measuring

ROUNDS = 20_000 if LONG else 1_000
# Less than one block a round. Without the GIL, the count goes up and down by a few hundred.
SLACK = 700

pytestmark = pytest.mark.timeout(2 * TIMEOUT)


@every_kind
def test_memory_is_flat_whatever_becomes_of_the_tasks(kind):
    program = f"""
        import _thread, concurrent.futures, contextlib
        pool, never = Pool(2, on_error=id), taskmill.Future()
        by_key, shared = taskmill.Limit(1, rate=1e6), taskmill.Limit(2)

        def echo(*values):
            return token

        def throw(*values):
            raise KeyError(token)

        def limits():
            view = pool.with_limit(by_key, key=object()).with_limit(shared)
            futures = [view.submit(task, token) for task in (echo, throw, echo)]
            futures[-1].cancel()
            taskmill.wait(futures)

        def timeouts():
            pool.with_timeout(3600, queued=3600).submit(echo, token).result()
            pool.with_timeout(1e-5).submit(taskmill.sleep, 3600).exception()
            pool.after(taskmill.Future()).with_timeout(queued=1e-5).submit(echo, token).exception()

        def retries():
            pool.with_retry(on=KeyError, delay=1e-6).submit(throw, token).exception()
            pool.with_retry(on=KeyError, delay=3600).submit(throw, token).interrupt()

        def dependencies():
            standard = concurrent.futures.Future()
            last = pool.after(standard, pool.submit(echo)).submit(throw).then(echo)
            standard.set_result(token)
            last.exception()

        def groups():
            with contextlib.suppress(Exception), lasting.group() as group:
                group.submit(echo, token).result()
                group.submit(taskmill.sleep, 3600)
                group.submit(throw).result()

        def blocks():
            for _ in range(3):
                with taskmill.on_interrupt(echo):
                    pass

        def repeat(step, count):
            for _ in range(count):
                step()
            pool.wait_idle()
            wait_until(lambda: not pool.stats().abandoned)
            # Spare threads linger for a moment, each with some memory. One more is the watchdog.
            wait_until(lambda: _thread._count() <= pool.stats().workers + 1)
            gc.collect()  # Without the GIL, some of what these leave takes two collections.
            # The last hundred timings vary in size, by which clocks each has read.
            pool._taskmill_dispatcher.pool.samples.ring.clear()

        with pool.group() as lasting:
            for step in (limits, timeouts, retries, dependencies, groups):
                say(step.__name__)
                assert_flat(lambda count: repeat(step, count), 80, {ROUNDS}, {SLACK})
            in_a_task = lambda count: pool.submit(lambda: [blocks() for _ in range(count)]).result()
            assert_flat(in_a_task, 80, {ROUNDS}, {SLACK})
        # A future that never ends forgets its cancelled dependents a batch at a time.
        give_up = lambda: pool.after(never).submit(echo, token).cancel()
        assert_flat(lambda count: repeat(give_up, count), 80, {10 * ROUNDS}, 600)
    """
    assert len(said_while_measuring(kind, program)) == 5


@every_kind
def test_no_thread_and_no_pool_is_left(kind):
    program = """
        import _thread, weakref
        limit, gate = taskmill.Limit(1, rate=1 / 3600, burst=9), threading.Event()
        with Pool(2) as pool, pool.with_limit(limit).with_timeout(3600).group() as group:
            group.submit(int).then(abs).result()
            pool.with_timeout(0.01).submit(gate.wait).exception()
        gate.set()
        reference = weakref.ref(pool)
        del pool, group
        wait_until(lambda: (gc.collect(), reference() is None)[1] and not _thread._count())
        say(len(taskmill.pools()), threading.active_count())
    """
    assert lines_said(kind, program) == ["0 1"]
