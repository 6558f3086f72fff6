"""A pool: which worker gets which task, and what follows from every change.

A task that is accepted is *held* while its control keeps it back, and then *runnable*. The first
`free_workers_locked()` tasks of the ready list are promised to idle workers and take no queue slot.
In a FIFO pool the rest of that list is the queue; any other order is kept by a WorkQueue, from
which `promote_locked` moves tasks across as workers fall idle. Admission counts workers and never
asks who is awake, so its answer does not depend on the scheduler.

The parts (state, workers, queue, timers, waiters) share the pool's lock and never call the pool.
"""

from __future__ import annotations

import _thread
import sys
from concurrent.futures import CancelledError
from functools import partial

from ..base.background import call_soon
from ..base.constants import (
    ACCEPTED,
    BATCH,
    BLOCK,
    BLOCKED,
    CANCELLED,
    CLOSED,
    CONTROLLED,
    DONE,
    EVERY_TASK,
    FAILED,
    FULL,
    HELD,
    NEEDS_WORKER,
    NO_TASK,
    NOWHERE,
    OPEN,
    OVERFLOW,
    PENDING,
    PERIODIC,
    PROTECTED,
    QUEUED,
    READY,
    REFUSE,
    REPEAT,
    RESERVED,
    RUNNING,
    UNDISTURBED,
    UNSTARTED,
)
from ..base.errors import DeadlockError, PoolFullError, RejectedError
from ..base.guards import THIS_THREAD, exists, is_inside_thread_bookkeeping
from ..base.primitives import current_worker, is_finalizing, thread_id
from ..base.timing import Samples
from ..queues.timers import Timers
from ..queues.work_queue import WorkQueue
from ..task.owner import TaskOwner, open_latch, tasks_in
from ..task.task import Failure, Task, TaskControl, Timer
from ..task.task_list import TaskList
from .run_state import RunState
from .waiters import Waiters
from .watchdog import Watchdog
from .worker_set import WorkerSet, WorkerSlot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from ..base.settings import Settings, Sizes

    T = TypeVar("T")

_UNBOUNDED = sys.maxsize // 2
_MOST_ROOM = (1 << 30) - 1  # Bytecode compares larger numbers more slowly.
_MOST_PASSED_OVER = 64  # Or each task would cost as much as there are blocked submits.
_FEWEST_REPLACED = 32


class Pool(TaskOwner):
    __slots__ = (
        "batch",
        "blocked_submits",
        "busy",
        "calendar",
        "capacity",
        "core_workers",
        "counters",
        "deques",
        "dormant",
        "executor",
        "extra",
        "has_controls",
        "held",
        "idle_latch",
        "keep_alive",
        "kept_workers",
        "make_worker",
        "max_workers",
        "moving",
        "needs_rebalance",
        "periodic",
        "queue",
        "queue_first",
        "repairs",
        "room",
        "samplers",
        "samples",
        "settling",
        "state",
        "surplus",
        "timers",
        "waiters",
        "watchdog",
        "workers",
    )

    def __init__(self, settings: Settings, make_worker: Callable[[Any], WorkerSlot]) -> None:
        TaskOwner.__init__(self, settings, True)
        self.make_worker = make_worker
        self.executor: Callable[[], Any] = type(None)  # A weak reference, once there is one.
        self.state = RunState()
        self.workers = WorkerSet()
        make_queue = settings.make_work_queue
        self.queue: WorkQueue | None = None if make_queue is None else make_queue()
        self.timers = Timers(settings.clock)  # An idle worker, the leader, watches these.
        self.watchdog: Watchdog | None = None
        self.calendar: Timer | None = None  # Stands among them for the timers of the wall clock.
        self.waiters = Waiters()
        self.samples = Samples()
        self.held = TaskList(HELD, True)
        self.blocked_submits = TaskList(BLOCKED, True)  # Served in order.
        self.deques: list[TaskOwner] = []  # Those of a ForkJoinPool's workers.
        self.busy = 0
        self.room = 0  # While ready.size + busy is below this, a task can simply be appended.
        self.surplus = False  # There are more workers than max_workers, so none may take a task.
        self.needs_rebalance = self.queue is not None  # Taking a task has consequences.
        self.moving: Task | None = None  # Between two places; `repair_locked` puts it back.
        self.batch: Task | None = None  # The one whose items are being claimed without the lock.
        # Each has a worker beyond the maximum until it has run, and says how many that makes.
        self.extra: dict[Task, int] = {}
        self.periodic = 0  # Unfinished tasks with that flag.
        self.settling = 0  # Spare threads that are ending a task, which may yet be held again.
        self.idle_latch: Task | None = None  # For wait_idle().
        self.counters: dict[str, int] = {}  # Of rare events, by their names in stats().
        self.has_controls = False  # Some task has had one.
        self.repairs: dict[Callable[[Pool], object], None] = {}  # For state that controls share.
        self.set_sizes_locked(settings.sizes)
        # Timers that look at the pool while it is at work. The dormant ones wait for a task.
        self.samplers: list[Timer] = [make(self) for make in settings.samplers]
        self.dormant = self.samplers[:]
        self.needs_rebalance = self.needs_rebalance or len(self.dormant) > 0

    def inspect(self, step: Callable[..., T], args: tuple[Any, ...]) -> T:
        if self.queue is None or self.lock.is_reentered():
            return TaskOwner.inspect(self, step, args)
        result: T = self.queue.inspect(self, step, args)
        return result

    def enter_child(self) -> None:
        self.surplus = True  # This also stops a batch that was running the task which forked.
        TaskOwner.enter_child(self)
        for deque in self.deques:
            deque.enter_child()

    # Admission.

    def admit(self, task: Task, weight: int, when_full: int) -> int:
        """Returns ACCEPTED, FULL or CLOSED. With BLOCK, a task that is FULL waits its turn."""
        lock = self.lock
        if lock.is_reentered():
            if self.state.closing:
                return CLOSED
            lock.defer(partial(self.admit_deferred, task, weight))
            return ACCEPTED
        try:
            lock.acquire()
            if self.ready.size + self.busy + weight <= self.room and task._control is None:
                self.ready.insert(task, weight, None)
                self.submitted = self.submitted + weight
                if self.workers.waking is None and self.workers.sleeper is not None:
                    self.wake_worker_locked()
                lock.release()
                return ACCEPTED
            if self.timers.size:
                self.timers.fire_due()  # What fell due earlier goes first.
            verdict = self.place_locked(task, weight, when_full)
            slot = self.reserve_locked() if verdict == NEEDS_WORKER else None
            self.signal_locked()
            lock.release()
            if slot is None:
                return verdict
            error = self.start_worker(slot)
            if error is not None:
                if not self.with_lock(self.place_again_locked, (task, weight)):
                    raise self.no_thread_error(error)
            elif weight > 1:  # One by one, since the first few may finish the batch.
                while self.try_start(self.recruit_if_missing_locked):
                    pass
        except BaseException:
            try:
                self.recover()
            finally:  # As in `with_lock`.
                if lock.is_owned():
                    self.recover()
            raise
        return ACCEPTED

    def admit_deferred(self, task: Task, weight: int) -> None:
        """The submitter has been told ACCEPTED, so the task runs or its future ends."""
        try:
            unplaced = self.inspect(_is_unplaced, (task,))
            if unplaced and self.admit(task, weight, OVERFLOW) != ACCEPTED:
                self.try_move(task, PENDING, CANCELLED, CLOSED)
        except (RuntimeError, CancelledError) as error:  # No thread, or its control has refused.
            self.try_move(task, PENDING, FAILED, Failure(error, self, task._fn, False))

    def place_locked(self, task: Task, weight: int, when_full: int) -> int:
        """Accept a task, or say why not. After NEEDS_WORKER the caller reserves that worker."""
        if self.state.value() != OPEN:
            return CLOSED
        is_held = False
        if task._control is not None:
            self.has_controls = True
            is_held = task._control.must_wait_locked()
        if not is_held:
            verdict = self.assign_locked(task, weight, when_full == OVERFLOW, True)
        elif when_full == OVERFLOW or not 0 < self.capacity <= self.count_queued_locked():
            verdict = self.hold_locked(task)
        else:
            verdict = FULL
        if verdict == FULL:
            if when_full == BLOCK:
                self.needs_rebalance = True
                self.blocked_submits.insert(task, 1)
            return FULL
        self.submitted = self.submitted + weight
        if task._listener is not None:
            self.notify_moved_locked(task)
        if task._control is not None:
            if task._flags & PERIODIC:
                self.periodic += 1
                self.needs_rebalance = True
            self.admit_control_locked(task)
        if is_held and (self.lacks_watcher_locked() or self.lacks_core_locked()):
            return NEEDS_WORKER
        return verdict

    def assign_locked(self, task: Task, weight: int, overflows: bool, may_grow: bool) -> int:
        """Make a task runnable. This is the growth order; the first branch that applies wins."""
        workers = len(self.workers.slots)
        may_grow = may_grow and workers < self.max_workers
        if may_grow and self.lacks_core_locked():
            verdict = NEEDS_WORKER  # As in Java, the core fills up even while workers are idle.
        elif self.count_runnable_locked() + weight <= self.free_workers_locked():
            verdict = ACCEPTED  # An idle worker will take it.
        elif may_grow and not (self.queue_first and workers):
            verdict = NEEDS_WORKER  # ON_DEMAND grows before it queues; so does a pool of none.
        elif (
            workers
            and self.count_queued_locked() < self.capacity
            and self.try_queue_locked(task, weight)
        ):
            return ACCEPTED
        elif may_grow:
            verdict = NEEDS_WORKER  # QUEUE_FIRST, and the queue is full.
        elif not (overflows and workers):
            return FULL
        elif self.try_queue_locked(task, weight):
            return ACCEPTED
        else:
            verdict = ACCEPTED  # A user's queue has refused a task that must not be lost.
        # As in Java, a worker that QUEUE_FIRST adds for a task runs that task first.
        jumps_queue = verdict == NEEDS_WORKER and self.queue_first and task._control is None
        self.ready.insert(task, weight, self.first_unpromised_locked() if jumps_queue else None)
        return verdict

    def try_queue_locked(self, task: Task, weight: int) -> bool:
        if self.queue is not None:
            return self.queue.offer(task)
        self.ready.insert(task, weight)
        return True

    def first_unpromised_locked(self) -> Task:
        """The first entry of the ready list that no worker is there for, or the sentinel."""
        promised = self.free_workers_locked()
        task: Task = self.ready.end if self.ready.size <= promised else self.ready.end._next
        while promised and task is not self.ready.end:
            task = task._next
            promised -= 1
        return task

    def place_again_locked(self, task: Task, weight: int) -> bool:
        """The worker that a task was promised has not come. Returns whether the task stays."""
        stays = task._phase != PENDING or task._place == NOWHERE
        if not stays and (weight > 1 or task._place == HELD or self.state.value() != OPEN):
            stays = len(self.workers.slots) > 0
        if not stays:
            self.submitted -= weight
            try:
                self.unlink_locked(task, weight)
                stays = self.assign_locked(task, weight, False, False) == ACCEPTED
                if stays:
                    self.submitted += weight
                else:
                    self.forget_locked(task)
            except BaseException:  # Ctrl-C. No repair finds a task that is in no list.
                if task._place == NOWHERE:
                    self.forget_locked(task)
                raise
        if not self.workers.slots:  # Other submitters may have counted on that worker too.
            self.replenish_locked()
        self.rebalance_locked()
        return stays

    def try_place_locked(self, task: Task, when_full: int) -> bool:
        """`place_locked`, for a task whose submitter is not there to start a worker."""
        verdict = self.place_locked(task, 1, when_full)
        if verdict == NEEDS_WORKER:
            self.recruit_locked()
        return verdict == ACCEPTED or verdict == NEEDS_WORKER

    def try_unblock_locked(self, task: Task, when_full: int) -> bool:
        successor = task._next
        self.moving = task
        self.blocked_submits.remove(task, 1)
        admitted = self.try_place_locked(task, when_full)
        if not admitted:
            self.blocked_submits.insert(task, 1, successor)
        self.moving = None
        return admitted

    def try_withdraw_blocked_locked(self, task: Task) -> bool:
        """Stop waiting for room. False if the task has been admitted or has ended."""
        if task._place != BLOCKED:
            return False
        self.blocked_submits.remove(task, 1)
        self.rebalance_locked()
        return True

    def notify_moved_locked(self, task: Task) -> None:
        if task._listener is not None and task._listener.notify_moved_locked():
            task._listener = None
        if task._extras is not None and task._extras.listeners is not None:
            for listener in task._extras.listeners:
                listener.notify_moved_locked()

    def displace_locked(self, task: Task) -> int:
        """Admit a task, and cancel the oldest queued one if there is no room."""
        if self.state.value() != OPEN:
            return CLOSED
        admitted = self.try_place_locked(task, REFUSE)
        victim = None if admitted else self.find_victim_locked(task)
        if victim is not None:
            if self.end_all_locked([victim], CANCELLED, FULL):
                self.count_locked("rejected", 1)
            # The queue may have been over its capacity; it then stays as long.
            admitted = self.try_place_locked(task, OVERFLOW)
        self.rebalance_locked()
        return ACCEPTED if admitted else FULL

    def find_victim_locked(self, newcomer: Task) -> Task | None:
        if self.queue is not None:
            held = [task for task in tasks_in(self.held) if not task._flags & PROTECTED]
            return self.queue.victim(newcomer, held)
        victim = _first_unprotected(self.first_unpromised_locked(), self.ready.end)
        return _first_unprotected(self.held.end._next, self.held.end) if victim is None else victim

    # Held tasks.

    def hold_locked(self, task: Task) -> int:
        self.room = 0  # Held tasks take queue slots, and timers that are due go first.
        self.needs_rebalance = True
        self.held.insert(task, 1)
        return ACCEPTED

    def admit_control_locked(self, task: Task) -> None:
        task._control.admit_locked(task)
        if task._place == HELD:
            self.reconsider_locked(task)
        elif task._place != NOWHERE:
            task._control.try_pass_locked()

    def reconsider_locked(self, task: Task) -> None:
        """Release a held task, if its control now lets it pass. The caller owes a rebalance."""
        if task._place == HELD and task._phase == PENDING and task._control.try_pass_locked():
            self.release_locked(task)

    def release_locked(self, task: Task) -> None:
        self.moving = task
        self.held.remove(task, 1)
        if self.assign_locked(task, 1, True, True) == NEEDS_WORKER:
            self.recruit_locked()
        self.moving = None
        if self.waiters.stalled:
            self.notify_moved_locked(task)
            self.wake_if_stalled_locked()

    def add_timer_locked(self, timer: Timer, due: float) -> None:
        self.needs_rebalance = True
        self.timers.add(timer, due)
        if self.waiters.stalled:
            self.wake_if_stalled_locked()

    def fire_when_busy_locked(self, sampler: Timer) -> None:
        """Of an idle pool. After Ctrl-C the sampler may be fired twice."""
        self.needs_rebalance = True
        self.dormant.append(sampler)

    def need_watchdog_locked(self) -> Watchdog:
        if self.watchdog is None:
            self.watchdog = Watchdog(self, self.timers.clock)
        return self.watchdog

    # Starting and ending tasks.

    def take_locked(self, slot: WorkerSlot) -> bool:
        """Begin the next task for an idle worker, as its `task`."""
        if self.needs_rebalance:
            self.promote_locked()
        if self.ready.end._next is self.ready.end or self.surplus:
            return False
        if self.ready.end._next._phase == PENDING and not self.ready.end._next._flags & BATCH:
            self.ready.end._next._phase = RUNNING
            slot.task = self.ready.pop_first()
        else:
            slot.task = self.take_unusual_locked()
            if slot.task is None:
                return False
        self.running = self.running + 1
        self.busy = self.busy + 1
        slot.busy = True
        if self.needs_rebalance:
            self.rebalance_locked()
            self.keep_watch_locked()
        elif self.workers.waking is None and self.ready.size and self.workers.sleeper is not None:
            self.wake_worker_locked()
        return True

    def take_unusual_locked(self) -> Task | None:
        while not self.surplus and self.ready.end._next is not self.ready.end:
            entry: Task = self.ready.end._next
            task = entry._start_locked(False)
            if task is not None:
                if task is not entry:
                    self.batch = entry if entry._place == READY else None
                return task
            self.drop_locked(entry)
            self.promote_locked()
        return None

    def claim_locked(self, task: Task) -> Task | None:
        if task._place == QUEUED:
            self.move_to_ready_locked(task, None)
        started = TaskOwner.claim_locked(self, task)
        self.rebalance_locked()
        return started

    def add_worker_for_locked(self, task: Task) -> None:
        """Have a runnable task start next, on a worker beyond the maximum."""
        self.move_to_ready_locked(task, self.ready.end._next)
        if task._control is None:  # So that the pool hears of its end.
            task._control = TaskControl(None)
            task._flags |= CONTROLLED
        self.extra[task] = len(self.workers.slots) + 1
        self.recount_locked()
        if len(self.workers.slots) < self.max_workers:
            self.recruit_locked()
        self.rebalance_locked()

    def finish_unusual_locked(self, task: Task, phase: int, outcome: Any) -> bool:
        """`finish_locked` for a run of a batch, or for a controlled task, which may run again."""
        if task._control is None:
            task._finish_locked()
            if self.batch is not None and self.batch._place != READY:
                self.batch = None
            return self.finish_locked(task, phase, outcome)
        again, task._control.again = task._control.again, DONE
        may_go_on = self.state.cancels <= (NO_TASK if task._flags & PERIODIC else EVERY_TASK - 1)
        if again and may_go_on and task._interrupt == UNDISTURBED and task._phase == RUNNING:
            task._phase = PENDING
            self.running -= 1
            self.hold_locked(task)
            if task._extras is not None:
                task._extras.sighting = None
            if phase == FAILED:
                failure: Failure = outcome
                failure.mark_read()
            self.end_extra_locked(task)
            task._control.hold_again_locked(again)
            self.reconsider_locked(task)
            return False
        if again == REPEAT:
            phase, outcome = CANCELLED, None
        ours = self.finish_locked(task, phase, outcome)
        self.forget_locked(task)
        return ours

    def drop_locked(self, task: Task) -> None:
        if task._place == BLOCKED:
            self.blocked_submits.remove(task, 1)
        elif task._place != NOWHERE and task._flags & BATCH:
            task._withdraw_locked()
            if self.batch is task:
                self.batch = None
        elif task._place != NOWHERE:
            self.forget_locked(task)  # While it is still listed, where a repair would find it.
            self.unlink_locked(task, 1)
            self.ended[task._phase] += 1

    def discard_locked(self, task: Task) -> None:
        if not self.forked:
            self.drop_locked(task)
            if self.needs_rebalance or self.idle_latch is not None or self.state.value() != OPEN:
                self.rebalance_locked()

    def unlink_locked(self, task: Task, weight: int) -> None:
        if task._place == READY:
            self.ready.remove(task, weight)
        elif task._place == HELD:
            self.held.remove(task, 1)
        elif self.queue is not None:
            self.queue.remove(task)

    def forget_locked(self, task: Task) -> None:
        if task._control is not None:
            self.periodic -= task._flags & PERIODIC != 0
            self.end_extra_locked(task)
            task._control.end_locked(task)

    def end_extra_locked(self, task: Task) -> None:
        if self.extra and task in self.extra:
            del self.extra[task]
            self.recount_locked()
            self.workers.wake_all()

    def interrupt(self, task: Task) -> bool:
        return (
            task._phase <= RUNNING and self.with_lock(self.interrupt_locked, (task,)) is not False
        )

    def interrupt_locked(self, task: Task) -> bool:
        for callback in self.waiters.callbacks.get(task, ()):
            self.lock.defer(partial(call_soon, callback))
        return self.waiters.try_interrupt(task)

    def pending_tasks_locked(self, in_order: bool) -> list[Task]:
        queued = [] if self.queue is None else self.queue.tasks(in_order)
        held = tasks_in(self.held)
        return tasks_in(self.ready) + queued + (sorted(held, key=_due_time) if in_order else held)

    def running_tasks_locked(self) -> list[Task]:
        return [task for slot in self.workers.slots for task in slot.stack_locked()]

    # What follows from the state.

    def count_locked(self, event: str, times: int) -> None:
        self.counters[event] = self.counters.get(event, 0) + times

    def count_runnable_locked(self) -> int:
        return self.ready.size + (0 if self.queue is None else self.queue.size)

    def count_pending_locked(self) -> int:
        return self.count_runnable_locked() + self.held.size

    def count_queued_locked(self) -> int:
        unreported = self.count_unreported_locked()
        promised = min(self.ready.size - unreported, self.free_workers_locked())
        return self.count_runnable_locked() + self.held.size - unreported - promised

    def count_promised_locked(self) -> int:
        return min(self.ready.size - self.count_unreported_locked(), self.free_workers_locked())

    def count_unreported_locked(self) -> int:
        return 0 if self.batch is None else self.batch._count_unreported()

    def free_workers_locked(self) -> int:
        """How many more tasks could start now."""
        return max(min(len(self.workers.slots), self.max_workers) - self.busy, 0)

    def count_startable_locked(self) -> int:
        """How many more workers may be started while the queue has room."""
        grows_last = self.queue_first and self.capacity > 0
        limit = max(self.core_workers, 1) + len(self.extra) if grows_last else self.max_workers
        return limit - len(self.workers.slots)

    def count_missing_locked(self) -> int:
        """How many workers should be started for the tasks that are waiting."""
        unserved = self.count_runnable_locked() - self.count_unreported_locked()
        missing = min(self.count_startable_locked(), unserved - self.free_workers_locked())
        return missing if missing > 0 else int(self.lacks_watcher_locked())

    def lacks_core_locked(self) -> bool:
        return self.queue_first and len(self.workers.slots) < self.core_workers

    def lacks_watcher_locked(self) -> bool:
        """Held tasks keep a worker, and timers an idle one, so that the pool can grow on time."""
        if not self.held.size or self.count_startable_locked() <= 0:
            return False
        if not self.workers.slots:
            return True
        return self.timers.size > 0 and self.free_workers_locked() <= self.ready.size

    def is_drained_locked(self) -> bool:
        return self.state.value() != OPEN and not (self.count_pending_locked() or self.settling)

    def is_idle_locked(self) -> bool:
        unfinished = self.count_pending_locked() + self.blocked_submits.size + self.settling
        return max(self.busy, self.running) + unfinished <= self.periodic

    def watch_for_idle_locked(self, fresh: Task) -> Task:
        latch = self.idle_latch = fresh if self.idle_latch is None else self.idle_latch
        self.rebalance_locked()
        return latch

    def set_sizes_locked(self, sizes: Sizes) -> None:
        capacity = sizes.queue_capacity
        capacity = _UNBOUNDED if capacity is None else min(capacity, _UNBOUNDED)
        self.room = 0
        self.core_workers = sizes.core_workers
        self.kept_workers = 0 if sizes.allow_core_timeout else sizes.core_workers
        self.keep_alive = sizes.keep_alive
        self.capacity, self.queue_first = capacity, sizes.queue_first
        self.settings.sizes = sizes
        self.recount_locked()

    def target_locked(self) -> int:
        """How many tasks may run at once. A pool that sizes itself chooses fewer."""
        return self.settings.sizes.max_workers

    def decisions_locked(self) -> list[str]:
        """How the target came about, oldest first."""
        return []

    def recount_locked(self) -> None:
        """After a change to the workers, the sizes or the state."""
        self.room = 0
        self.max_workers = self.target_locked() + len(self.extra)
        for needed in self.extra.values():  # Surplus workers that are waiting cannot leave.
            self.max_workers = max(self.max_workers, needed)
        self.state.set_workers(len(self.workers.slots))
        self.surplus = len(self.workers.slots) > self.max_workers
        self.make_room_locked()

    def make_room_locked(self) -> None:
        workers = len(self.workers.slots)
        if self.queue is not None or self.held.size or self.surplus or self.state.value() != OPEN:
            return
        if workers == self.max_workers or (self.queue_first and workers >= self.core_workers):
            self.room = min(workers + self.capacity, _MOST_ROOM) if workers else 0
        elif not self.queue_first:
            self.room = workers

    def move_to_ready_locked(self, task: Task, successor: Task | None) -> None:
        if successor is not task:
            self.moving = task
            self.unlink_locked(task, 1)
            self.ready.insert(task, 1, successor)
            self.moving = None

    def promote_locked(self) -> None:
        """Move tasks forward: from timers, from the queue, and from blocked submits."""
        if self.timers.size:
            self.timers.fire_due()
        queue = self.queue
        while queue is not None and queue.size and self.ready.size < self.free_workers_locked():
            self.move_to_ready_locked(queue.peek(), None)
        if not self.blocked_submits.size:
            return
        task, passed_over = self.blocked_submits.end._next, 0
        while task is not self.blocked_submits.end and passed_over < _MOST_PASSED_OVER:
            following = task._next
            if not self.try_unblock_locked(task, REFUSE):
                # One that would be held must not keep back one that a worker could start at once.
                if task._control is None or not self.held.size:
                    break
                passed_over += 1
            task = following

    def signal_locked(self) -> None:
        """Wake a worker if there is a task to take, a timer to watch, or no reason to stay."""
        if self.workers.waking is None and self.workers.sleeper is not None:
            if self.ready.size or self.timers.needs_watcher() or self.is_drained_locked():
                self.wake_worker_locked()

    def wake_worker_locked(self) -> None:
        if not self.workers.try_wake_one() and self.ready.size and not self.workers.starting:
            if self.count_startable_locked() > 0:
                self.recruit_locked()

    def wake_if_stalled_locked(self) -> None:
        """When every worker waits for this pool, one of them has to deal with any news."""
        if 0 < len(self.workers.slots) <= len(self.waiters.stalled):
            self.waiters.wake(next(reversed(self.waiters.stalled)))

    def rebalance_locked(self) -> None:
        """Do whatever the state now calls for. It is always safe to call this."""
        if self.forked:
            return
        self.promote_locked()
        self.signal_locked()
        if self.held.size and self.waiters.stalled:
            self.waiters.review()
        if self.idle_latch is not None and self.is_idle_locked():
            self.lock.defer(partial(open_latch, self.idle_latch))
            self.idle_latch = None
        while self.dormant and self.busy:
            sampler = self.dormant[-1]
            sampler.fire_locked()
            self.dormant.remove(sampler)
        waiting = self.held.size + self.timers.size + self.blocked_submits.size + len(self.dormant)
        waiting += self.periodic  # Starting one of those can leave the pool idle.
        self.needs_rebalance = waiting > 0 or self.queue is not None
        if self.state.value() != OPEN:
            is_over = not (self.workers.slots or self.workers.ending) and self.is_drained_locked()
            if self.state.try_tidy_locked(is_over):
                self.timers.clear()
                if self.watchdog is not None:
                    self.watchdog.stop_locked()
                self.lock.defer(self.terminate)
        elif not self.room:
            self.make_room_locked()

    def repair_locked(self) -> None:
        if self.queue is not None:
            self.queue.repair()
        self.timers.repair()
        if self.watchdog is not None:
            self.watchdog.repair_locked()
        task = self.moving
        if task is not None and task._place != BLOCKED:
            if task._place == NOWHERE and task._phase == PENDING:
                (self.ready if task._control is None else self.held).insert(task, 1)
            self.notify_moved_locked(task)
        self.moving = None
        self.give_up_starts_locked()
        self.recount_locked()
        if self.has_controls:
            self.repair_controls_locked()
        TaskOwner.repair_locked(self)
        self.workers.wake_all()
        self.replenish_locked()
        self.waiters.wake_all(False)

    def repair_controls_locked(self) -> None:
        for repair in self.repairs.copy():
            repair(self)
        for task in self.pending_tasks_locked(False):
            if task._phase != PENDING:
                self.drop_locked(task)
            elif task._control is not None:
                self.admit_control_locked(task)
        tasks = self.pending_tasks_locked(False) + self.running_tasks_locked()
        self.periodic = len([task for task in tasks if task._flags & PERIODIC])

    # Workers.

    def reserve_locked(self) -> WorkerSlot:
        """Count one more worker. The caller owes it `start_worker` once the lock is released."""
        slot = self.make_worker(self)
        self.workers.add(slot)
        self.recount_locked()
        return slot

    def recruit_locked(self) -> WorkerSlot:
        """Reserve a worker, to be started as the lock is released."""
        slot = self.reserve_locked()
        self.lock.defer(partial(self.launch, slot))
        return slot

    def recruit_if_missing_locked(self) -> WorkerSlot | None:
        return self.recruit_locked() if self.count_missing_locked() else None

    def try_start(self, recruit_locked: Callable[[], WorkerSlot | None]) -> bool:
        slot: WorkerSlot | None = self.with_lock(recruit_locked, ())
        return slot is not None and slot.status != UNSTARTED

    def keep_watch_locked(self) -> None:
        if self.lacks_watcher_locked():
            self.recruit_locked()

    def replenish_locked(self) -> None:
        for _ in range(self.count_missing_locked()):
            self.recruit_locked()
        self.rebalance_locked()

    def set_busy_locked(self, slot: WorkerSlot, busy: bool) -> None:
        self.busy = self.busy + busy - slot.busy
        slot.busy = busy

    def get_up_locked(self, slot: WorkerSlot) -> None:
        if self.workers.delist(slot):
            self.timers.unwatch()

    def note_departure_locked(self, slot: WorkerSlot) -> None:
        """A worker has been taken out of the set."""
        self.get_up_locked(slot)
        self.set_busy_locked(slot, False)
        self.waiters.wake(slot)
        self.recount_locked()
        self.wake_if_stalled_locked()

    def try_give_up_locked(self, slot: WorkerSlot) -> bool:
        if not self.workers.try_give_up(slot):
            return False
        self.note_departure_locked(slot)
        return True

    def give_up_starts_locked(self) -> None:
        for slot in list(self.workers.starting):
            if slot.starter == thread_id() or slot.status == UNSTARTED:
                self.try_give_up_locked(slot)

    def may_replace_abandoned(self) -> bool:
        """A thread cannot be killed, so tasks that hang must not start threads without end."""
        return len(self.workers.abandoned) <= self.count_replaceable()

    def has_too_many_threads(self) -> bool:
        threads = len(self.workers.slots) + len(self.workers.abandoned)
        return threads > self.max_workers + self.count_replaceable()

    def count_replaceable(self) -> int:
        return max(self.settings.sizes.max_workers, _FEWEST_REPLACED)

    def start_worker(self, slot: WorkerSlot) -> BaseException | None:
        """Start a reserved worker's thread. If it cannot be had, free the slot and return why."""
        try:
            if self.workers.abandoned and self.has_too_many_threads():
                raise RuntimeError("too many workers have been abandoned in tasks that hang")
            if slot.thread is None:
                slot.make_thread(self.settings)
            if is_inside_thread_bookkeeping():  # A finalizer; the new thread needs that lock.
                slot.pass_start_to(0)
                call_soon(partial(self.take_over_start, slot))
            else:
                self.workers.start(slot)
        except BaseException as error:
            if not isinstance(error, Exception) and current_worker() is None:
                raise
            if exists(slot.thread) or not self.with_lock(self.try_give_up_locked, (slot,)):
                raise  # The thread exists, so this came from a signal handler.
            return error
        return None

    def take_over_start(self, slot: WorkerSlot) -> None:
        slot.pass_start_to(thread_id())
        self.launch(slot)

    def launch(self, slot: WorkerSlot) -> None:
        """Start a worker that no submitter is waiting for."""
        if slot.status == RESERVED and slot.starter == thread_id() and not exists(slot.thread):
            error = self.start_worker(slot)
            if error is not None:
                self.with_lock(self.fail_stranded_locked, (error,))

    def fail_stranded_locked(self, error: BaseException) -> None:
        """A worker could not be started. Fail the tasks that no other will run."""
        stranded = list(self.extra)
        if not self.workers.slots:
            stranded = self.pending_tasks_locked(False) + tasks_in(self.blocked_submits)
        self.end_all_locked(stranded, FAILED, partial(self.no_thread_error, error))
        self.rebalance_locked()

    def recover(self) -> None:
        try:
            TaskOwner.recover(self)
        except RecursionError:  # Only built-in calls are sure to fit on this stack.
            if self.lock.is_owned():
                self.lock.force_release()
            _thread.start_new_thread(self.recover_for, (_thread.get_ident(),))
            raise
        except BaseException as error:
            if self.workers.started_by(thread_id()):  # The second try was cut short too.
                self.with_lock(self.give_up_starts_locked, ())
                self.with_lock(self.fail_stranded_locked, (error,))
            raise

    def recover_for(self, thread: int) -> None:
        self.with_lock(self.relieve_locked, (thread,))
        self.recover()

    def relieve_locked(self, thread: int) -> None:
        for slot in self.workers.started_by(thread):
            slot.pass_start_to(thread_id())
        self.state.relieve_locked(thread)

    def terminate(self) -> None:
        try:
            self.state.terminate(self.executor())
        except BaseException as error:
            if not isinstance(error, Exception) and current_worker() is None:
                raise
            self.report(error, "terminated() raised", None)
        finally:
            self.state.finish_termination()

    # Whether this thread can wait for the pool.

    def is_own_thread(self) -> bool:
        worker = current_worker()
        if (worker is not None and worker.pool is self) or THIS_THREAD.settling_pool is self:
            return True
        return self.state.in_hook and self.state.terminating_thread == thread_id()

    def check_waitable(self) -> None:
        if self.lock.is_reentered() or (
            self.workers.sleeper is None
            and not self.busy
            and 0 < len(self.workers.slots) == len(self.workers.started_by(thread_id()))
        ):
            raise DeadlockError(
                f"a signal handler or finalizer interrupted a call on pool {self.settings.name!r} "
                "and cannot wait for that pool, which needs the call to finish first"
            )
        if is_finalizing():
            raise DeadlockError(
                "cannot wait for a task once the interpreter has stopped its threads"
            )

    # Errors.

    def no_thread_error(self, cause: BaseException) -> RejectedError:
        error = RejectedError(f"pool {self.settings.name!r} could not start a worker: {cause}")
        error.__cause__ = cause
        return error

    def full_error(self) -> PoolFullError:
        busy, queued = self.inspect(self.measure_load_locked, ())
        sizes = self.settings.sizes
        capacity = "" if sizes.queue_capacity is None else f"/{sizes.queue_capacity}"
        remedies = ["submit less at once"]
        if busy >= sizes.max_workers and not self.settings.strict_order:
            remedies.append("raise max_workers")  # No use if held tasks are what fills the queue.
        remedies.append("give the queue more capacity" if self.capacity else "use a FifoQueue")
        return PoolFullError(
            f"pool {self.settings.name!r} is full: {busy}/{sizes.max_workers} workers busy, "
            f"{queued}{capacity} queued. You can {', '.join(remedies)}, or pass "
            "on_reject=Block() with no timeout to slow submitters down."
        )

    def measure_load_locked(self) -> tuple[int, int]:
        return self.busy + self.count_promised_locked(), self.count_queued_locked()


def _is_unplaced(task: Task) -> bool:
    return task._phase == PENDING and task._place == NOWHERE


def _due_time(task: Task) -> float:
    return task._control.due_time()  # type: ignore[no-any-return]


def _first_unprotected(task: Task, end: Task) -> Task | None:
    while task is not end:
        if not task._flags & PROTECTED:
            return task
        task = task._next
    return None
