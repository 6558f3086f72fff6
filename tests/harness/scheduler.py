"""Runs threads one at a time, in an order that is chosen, and tries one order after another.

A thread can lose its turn at a *point*: around each operation on a lock or a thread, and if asked
at each line of chosen files. Left alone, it keeps its turn until it blocks, and time passes only
when every thread has blocked. A *preemption* departs from that: another thread goes on instead,
a time-out expires, or a finalizer runs. Most races need only one or two, so
schedules are tried in order of how many they have.
"""

import gc
import heapq
import math
import os
import random
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

FOR_EVER = 3600  # A time-out this long never expires.
MOST_POINTS = 50_000
MOST_THREADS = 100
FINALIZER = "finalizer"

_this = threading.local()


class ScheduleFailure(AssertionError):
    pass


class _Aborted(BaseException):
    """Unwinds the threads of a run that has failed."""


def current_strand():
    """None on a thread that no scheduler controls."""
    return getattr(_this, "strand", None)


class Strand:
    """A real thread that runs only while it has the turn."""

    def __init__(self, run, target, name):
        self.run, self.name, self.number = run, name, len(run.strands)
        self.ended = False
        self.condition = None  # What it is blocked on.
        self.deadline = math.inf
        self.native_ident = None
        self.turn = SimpleQueue()
        if self.number == MOST_THREADS:  # It would wait for a carrier for ever.
            run.fail(f"threads start without end:\n{run._describe_threads()}")
        self.gone = run.carriers.submit(self._main, [target])
        run.strands.append(self)

    def _main(self, boxed_target):
        """The box is emptied here, so that the target's finalizers run while it has the turn."""
        _this.strand, self.native_ident = self, threading.get_ident()
        try:
            self._await_turn()
            sys.settrace(self._trace_call if self.run.traced_folder else None)
            boxed_target.pop()()
            sys.settrace(None)
            self.ended = True
            self.run.pass_turn(self)
        except _Aborted:
            pass
        except BaseException:
            self.run.abort(f"{self.name} raised:\n{traceback.format_exc()}")
        finally:
            sys.settrace(None)
            _this.strand = None

    def _trace_call(self, frame, event, argument):
        traced = frame.f_code.co_filename.startswith(self.run.traced_folder)
        return self._trace_line if traced else None

    def _trace_line(self, frame, event, argument):
        if self.run.racing and event == "line" and not self.run.failure:
            self.point()
        return self._trace_line

    def _await_turn(self):
        if not self.run.failure:
            self.turn.get()
        if self.run.failure:
            raise _Aborted

    def can_run(self):
        return not self.ended and (self.condition is None or self.condition())

    def point(self):
        if self.run.pass_turn(self) is not self:
            self._await_turn()

    def offer_finalizer(self):
        """A point at which the interpreter could run a finalizer or a signal handler."""
        run = self.run
        if run.finalizer and run.choose([self, FINALIZER], free=1) is FINALIZER:
            finalizer, run.finalizer = run.finalizer, None
            finalizer()

    def wait_until(self, condition, timeout=math.inf):
        """A point that blocks. False if the time-out expired first."""
        self.condition = condition
        self.deadline = self.run.now + timeout if timeout < FOR_EVER else math.inf
        self.point()
        self.condition, self.deadline = None, math.inf
        return condition()


class Run:
    """One schedule. `detours` maps the number of a choice to the option taken, if not the first."""

    def __init__(self, detours, traced_folder, carriers):
        self.detours, self.traced_folder, self.carriers = detours, traced_folder, carriers
        self.strands = []
        self.now = 1.0
        self.points = 0
        self.racing = False
        self.finalizer = None
        self.choices = []  # For each: how many options, and how many of them are no preemption.
        self.story = []
        self.failure = None

    # For scenarios.

    def wait_until(self, condition):
        current_strand().wait_until(condition)

    def settle(self):
        """Wait until no other thread can go on without time passing."""
        me = current_strand()
        me.wait_until(lambda: not any(s.can_run() for s in self.strands if s is not me))

    def race(self, *actors, finalizer=None):
        """Call each actor on a thread of its own. Only here does the schedule vary.

        `finalizer` is called once: in the middle of some thread's work, or else at the end.
        """
        self.racing, self.finalizer = True, finalizer
        racers = [Strand(self, actor, actor.__name__) for actor in actors[1:]]
        actors[0]()
        self.wait_until(lambda: all(racer.ended for racer in racers))
        self.settle()
        self.racing, finalizer, self.finalizer = False, self.finalizer, None
        if finalizer:
            finalizer()
            self.settle()

    # For strands.

    def choose(self, options, free):
        if not self.racing or len(options) == 1:
            return options[0]
        index = self.detours.get(len(self.choices), 0)
        self.choices.append((len(options), free))
        if index >= len(options):
            self.fail("the scenario took another course on the same schedule")
        if index:
            other = getattr(options[index], "name", FINALIZER)
            self.story.append(f"{current_strand().name} at {_place(sys._getframe())} -> {other}")
        return options[index]

    def pass_turn(self, current):
        if self.failure:
            raise _Aborted
        self.points += 1
        if self.points > MOST_POINTS:
            self.fail(f"livelock:\n{self._describe_threads()}")
        if not self.racing and current.can_run():
            return current
        ready, timed = [], []
        for strand in self.strands:
            if strand.can_run():
                ready.append(strand)
            elif strand.deadline < math.inf:
                timed.append(strand)
        if not ready and not timed:
            if all(strand.ended for strand in self.strands):
                return None
            self.fail(f"deadlock:\n{self._describe_threads()}")
        timed.sort(key=lambda strand: strand.deadline)
        free = max(len(ready), 1)
        if current in ready:
            ready.remove(current)
            ready.insert(0, current)
            free = 1
        chosen = self.choose(ready + timed, free)
        if chosen in timed:
            self.now = max(self.now, chosen.deadline + 1e-6)  # A margin for rounding.
        if chosen is not current:
            chosen.turn.put(None)
        return chosen

    def fail(self, reason):
        self.abort(reason)
        raise _Aborted

    def abort(self, reason):
        if not self.failure:
            self.failure = reason
            for strand in self.strands:
                strand.turn.put(None)

    def _describe_threads(self):
        frames = sys._current_frames()
        unfinished = [strand for strand in self.strands if not strand.ended]
        return "\n".join(f"  {s.name} at {_place(frames.get(s.native_ident))}" for s in unfinished)

    def execute(self, scenario):
        gc.disable()  # Or finalizers would run at points that the schedule does not choose.
        try:
            Strand(self, lambda: scenario(self), "main").turn.put(None)
            for strand in self.strands:  # The list grows meanwhile.
                strand.gone.result()
        except BaseException:  # Ctrl-C, or the test's time limit.
            self.abort("interrupted")
            raise
        finally:
            gc.enable()
        if self.failure:
            raise ScheduleFailure("\n".join([self.failure, "after these switches:", *self.story]))


def _place(frame):
    """The innermost calls, without those of the scheduler and its stand-ins."""
    calls = [
        f"{frame.f_code.co_name}:{line}"
        for frame, line in (traceback.walk_stack(frame) if frame else ())
        if frame.f_globals.get("__name__") not in (__name__, "stand_ins")
    ]
    return " < ".join(calls[:5])


def _share_one_cpu():
    """Only one strand runs at a time, and passing the turn between CPUs is slow."""
    if hasattr(os, "sched_setaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {allowed[os.getpid() % len(allowed)]})


def explore(scenario, preemptions, samples=0, traced_folder=None):
    """Call `scenario(run)` on every schedule with at most that many preemptions.

    Then try `samples` seeded ones that have more. Returns the number of runs.
    """
    with ThreadPoolExecutor(MOST_THREADS, initializer=_share_one_cpu) as carriers:
        return _search(scenario, preemptions, samples, traced_folder, carriers)


def _search(scenario, preemptions, samples, traced_folder, carriers):
    shuffle = random.Random(0).random
    frontier = [(0, 0.0, {})]
    runs = 0
    while frontier:
        spent, _, detours = heapq.heappop(frontier)
        if spent > preemptions:
            samples -= 1
            if samples < 0:
                break
        run = Run(detours, traced_folder, carriers)
        run.execute(scenario)
        runs += 1
        for number in range(max(detours, default=-1) + 1, len(run.choices)):
            count, free = run.choices[number]
            for index in range(1, count):
                cost = spent + (index >= free)
                if cost <= preemptions + (len(frontier) < 1000 * samples):
                    heapq.heappush(frontier, (cost, shuffle(), {**detours, number: index}))
    return runs
