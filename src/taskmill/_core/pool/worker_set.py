"""Which workers a pool has, which of them are asleep, and starting and waking their threads."""

from __future__ import annotations

import threading
from contextvars import Context

from .. import refuse_late_patching
from ..base.abandonable import start_abandonable
from ..base.constants import ABANDONED, ANOTHER_THREAD, LIVE, RESERVED, RETIRED, UNSTARTED
from ..base.guards import exists
from ..base.primitives import Parker, SharedLoop, SpinPolicy, thread_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..base.settings import Settings
    from ..task.task import Task


class WorkerSlot:
    """What a pool knows about one worker. The pool's lock guards it.

    `busy` and `task` change with every task, so the pool and the worker assign them directly.
    """

    __slots__ = (
        "above",
        "asleep",
        "below",
        "blocked",
        "busy",
        "number",
        "parker",
        "stale",
        "starter",
        "status",
        "target",
        "task",
        "thread",
    )

    def __init__(self, target: Callable[[], None]) -> None:
        self.target: Any = target  # What its thread runs.
        self.number = 0
        self.parker = Parker()
        # The starter and the new thread race to move this on from RESERVED, to UNSTARTED or LIVE.
        self.status: int = RESERVED
        self.starter = thread_id()  # Zero once Thread.start() has returned.
        self.thread: Any = None
        self.busy = False
        self.asleep = False  # It is in the stack of sleepers,
        self.above: Any = None  # between these two.
        self.below: Any = None
        self.stale = False  # The sizes have changed since it fell asleep.
        self.blocked = False  # Set by a lock that it waits for; for dump().
        self.task: Any = None  # The innermost. Only this worker writes it, under some owner's lock.

    def make_thread(self, settings: Settings) -> None:
        refuse_late_patching()
        name = f"{settings.name}_{self.number}"
        if settings.thread_factory is None:
            thread = threading.Thread(target=self.target, name=name)
        else:
            thread = settings.thread_factory(self.target, name)
        if not isinstance(thread, threading.Thread):
            raise TypeError(f"thread_factory must return a threading.Thread, not {thread!r}")
        if thread.ident is not None:
            raise ValueError("thread_factory must return a thread that has not been started")
        if getattr(thread, "_context", False) is None:  # It would keep a copy of its starter's.
            vars(thread)["_context"] = Context()
        self.thread, self.target = thread, None

    def pass_start_to(self, thread: int) -> None:
        self.starter = thread or ANOTHER_THREAD

    def stack_locked(self) -> list[Task]:
        """The tasks that it is running, innermost first."""
        tasks = []
        task = self.task
        while task is not None:
            tasks.append(task)
            task = task._prev
        return tasks


class WorkerSet:
    """Every method runs under the pool's lock, unless it says otherwise."""

    __slots__ = (
        "abandoned",
        "departed",
        "ending",
        "largest",
        "leader",
        "made",
        "prune_at",
        "shared_loop",
        "sleeper",
        "slots",
        "spin_policy",
        "standby",
        "starting",
        "waking",
    )

    def __init__(self) -> None:
        # The workers that ctl counts. Each is busy or idle, and an idle one will look for a task
        # sooner or later, even if its thread has yet to start: admission relies on nothing else.
        self.slots: dict[WorkerSlot, None] = {}
        self.starting: dict[WorkerSlot, None] = {}  # Those that may still be starting.
        self.abandoned: dict[WorkerSlot, float] = {}  # With the time at which exit stops waiting.
        self.ending = 0  # Retired, and still in their finalizers.
        self.departed: list[threading.Thread] = []  # Retired, and perhaps still to be joined.
        self.prune_at = 0
        # Retired by a pool that sizes itself, and parked in case it wants them back; newest last.
        self.standby: dict[WorkerSlot, None] = {}
        # The top of a stack of parked workers: the warmest works and the coldest times out.
        self.sleeper: Any = None
        # The one wake-up in flight. That worker wakes the next if it leaves work behind.
        self.waking: WorkerSlot | None = None
        self.leader: WorkerSlot | None = None  # The one sleeper that watches the timers.
        self.spin_policy = SpinPolicy()
        self.shared_loop = SharedLoop()
        self.made = self.largest = 0

    def add(self, slot: WorkerSlot) -> None:
        slot.number = self.made
        self.made += 1
        self.starting[slot] = self.slots[slot] = None

    def start(self, slot: WorkerSlot) -> None:
        """Outside the lock."""
        start_abandonable(slot.thread)
        slot.starter = 0
        if slot.status != RESERVED:
            self.starting.pop(slot, None)

    def try_check_in(self, slot: WorkerSlot) -> bool:
        if slot.status != RESERVED or slot.thread is None:
            return False
        slot.status = LIVE
        self.largest = max(self.largest, len(self.slots))
        if not slot.starter:
            self.starting.pop(slot, None)
        return True

    def try_give_up(self, slot: WorkerSlot) -> bool:
        """Stop counting on a reserved worker, unless its thread has turned up."""
        slot.starter = 0
        if slot.status == RESERVED:
            slot.status = UNSTARTED
        if slot.status == UNSTARTED:
            self.slots.pop(slot, None)
        self.starting.pop(slot, None)
        return slot.status == UNSTARTED

    def retire(self, slot: WorkerSlot) -> None:
        slot.status = RETIRED
        self.ending += 1
        del self.slots[slot]
        self.departed.append(slot.thread)

    def reinstate(self) -> WorkerSlot:
        """Take back the worker that has stood by for the shortest time."""
        slot = next(reversed(self.standby))
        slot.parker.unpark()  # First, in case Ctrl-C comes between.
        del self.standby[slot]
        self.slots[slot] = None
        self.ending -= 1
        slot.status = LIVE
        self.departed.remove(slot.thread)
        return slot

    def note_hang(self, slot: WorkerSlot, until: float | None) -> None:
        """It is stuck in a task that has timed out; or with None, it is no longer."""
        if until is None:
            self.abandoned.pop(slot, None)
        else:
            self.abandoned[slot] = until

    def abandon(self, slot: WorkerSlot) -> None:
        """After `note_hang`."""
        slot.status = ABANDONED
        del self.slots[slot]

    def threads_to_prune(self) -> list[threading.Thread]:
        """Only once the list has doubled, or workers that end together would cost its square."""
        if len(self.departed) < self.prune_at:
            return []
        self.prune_at = 2 * len(self.departed)
        return self.departed[:]

    def depart(self, slot: WorkerSlot, ended: set[threading.Thread]) -> None:
        """A worker has nothing left to do. The `ended` threads need no joining."""
        if ended:
            self.departed = [thread for thread in self.departed if thread not in ended]
            self.prune_at = 2 * len(self.departed)
        if self.abandoned.pop(slot, None) is None:
            self.ending -= 1

    def enlist(self, slot: WorkerSlot, leads: bool) -> None:
        # The danger: a worker finds no task, a submitter finds no sleeper, and the task waits.
        # The worker looks and enlists in one section, and the submitter queues and wakes in one,
        # so whichever comes second sees the other. A permit granted before the park is kept.
        if self.waking is not None and not self.waking.stale and self.waking.parker.try_revoke():
            self.waking = None  # It would find nothing either; spare it a turn at the GIL.
        if self.sleeper is not None:
            self.sleeper.above = slot
        slot.below = self.sleeper
        self.sleeper = slot
        slot.asleep = True
        slot.stale = False
        if leads:
            self.leader = slot

    def delist(self, slot: WorkerSlot) -> bool:
        """Returns whether it was the leader."""
        if slot.asleep:
            slot.asleep = False
            if slot.below is not None:
                slot.below.above = slot.above
            if slot.above is None:
                self.sleeper = slot.below
            else:
                slot.above.below = slot.below
            slot.above = slot.below = None
        if self.waking is slot:
            self.waking = None
        if self.leader is slot:
            self.leader = None
            return True
        return False

    def try_wake_one(self) -> bool:
        """False if every sleeper is in the middle of a native loop's range, which may be long."""
        self.waking = self.sleeper
        while self.waking is not None and not self.waking.parker.unpark():
            self.waking = self.waking.below
        return self.waking is not None

    def wake_all(self) -> None:
        slot = self.sleeper
        while slot is not None:
            slot.stale = True
            slot.parker.unpark()
            slot = slot.below

    def nudge(self, wanted: int) -> int:
        """Have parked workers look at the shared loop. Returns how many there were."""
        slot, count = self.sleeper, 0
        while slot is not None and count < wanted:
            slot.parker.nudge()
            slot, count = slot.below, count + 1
        return count

    def working_threads(self) -> list[threading.Thread]:
        started = [slot for slot in self.slots if slot.status == LIVE or not slot.starter]
        return [slot.thread for slot in [*started, *self.standby]]

    def threads(self) -> list[threading.Thread]:
        """Every thread that has started and may not have ended, but for abandoned ones."""
        return self.departed + self.working_threads()

    def all_threads(self) -> list[threading.Thread | None]:
        return self.departed + [slot.thread for slot in self.slots | self.abandoned]

    def has_this_thread(self) -> bool:
        """Also true just before and after the worker loop, where only a finalizer can ask."""
        for thread in self.all_threads():
            if thread is not None and thread.ident == thread_id() and exists(thread):
                return True  # Without `exists`, the number might have been reused.
        return False

    def started_by(self, thread: int) -> list[WorkerSlot]:
        """The workers that a thread is in the middle of starting or becoming. Needs no lock."""
        return [
            slot
            for slot in self.starting.copy()
            if slot.starter == thread
            or (slot.status == RESERVED and slot.thread is not None and slot.thread.ident == thread)
        ]
