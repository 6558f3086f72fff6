"""How tasks wait for the resources of their limits, and take them.

Tasks that need the same resources stand in one `Line`, which keeps their order. A line waits at one
resource that is not free. Once that is, the line's first task takes them all, or else the whole
line moves on to another. So nobody holds one resource while it waits for the next, and a step costs
the same however long the line is. The pool's lock guards everything here.
"""

from __future__ import annotations

from ..base.constants import GIVEN_UP, HELD, LATE, PENDING, QUEUED, RETRY
from ..base.primitives import Word, now
from ..pool.pool import Pool
from ..queues.heap import Entry, Heap
from ..queues.work_queue import rank
from ..task.task import Task, TaskControl
from .expiry import hand_off_locked, shed_locked
from .permits import Bucket, Resource, Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_arrivals = Word()


class Claim(TaskControl):
    """A task's part in its limits. `keys` has a key for each table, or is the only one."""

    __slots__ = (
        "is_granted",
        "keeps_places",
        "keys",
        "line",
        "needs",
        "overrun",
        "patience",
        "pool",
        "resources",
        "spot",
        "tables",
    )

    def begin(
        self, following: TaskControl | None, pool: Pool, tables: list[Table], keys: Any
    ) -> None:
        self.link(following)
        self.pool, self.tables, self.keys = pool, tables, keys
        self.resources: tuple[Resource, ...] = ()
        self.needs: tuple[Resource, ...] = ()  # Those that it did not have when it last asked.
        self.is_granted = False  # It has them all, for the attempt that is next or under way.
        self.keeps_places = False  # From its last attempt, for a retry.
        self.line: Line | None = None
        self.spot: Entry | None = None  # Its priority and arrival, from asking until it has run.
        self.overrun: Task | None = None  # An attempt that has timed out, and keeps its places.
        self.patience = 0.0  # How long others wait for that, once it has been abandoned.

    # Taking.

    def must_wait_locked(self) -> bool:
        for index in range(len(self.tables)):
            table = self.tables[index]
            resource = table.resources.get(self.keys if len(self.tables) == 1 else self.keys[index])
            if resource is not None and len(self.tables) == 1:
                self.resources = resource.alone  # Saves looking it up again.
            if resource is not None and resource.is_taken():
                return True
        return TaskControl.must_wait_locked(self)

    def try_pass_locked(self) -> bool:
        if not self.is_granted:
            if self.line is not None:
                return False
            if self.overrun is not None:
                self.watch_locked(self.patience)
                return False
            self.look_up_locked()
            blocker = _first_taken(self.needs) if self.task._place == HELD else None
            if blocker is not None:
                self.join_line_locked(blocker)
                if self.pool.queue is not None and self.is_first_in_line():
                    self.displace_locked(blocker)
                return False
            self.grant_locked()
        return TaskControl.try_pass_locked(self)

    def look_up_locked(self) -> None:
        if len(self.tables) == 1:
            known = self.resources[0] if self.resources else None
            if known is None or not known.alone:  # It has none once it has left its table.
                table = self.tables[0]
                self.resources = table.need(self.keys).alone
        else:
            found = []
            for index in range(len(self.tables)):
                table = self.tables[index]
                found.append(table.need(self.keys[index]))
            self.resources = tuple(found)
        if self.keeps_places:
            self.needs = tuple(filter(_is_bucket, self.resources))
        else:
            self.needs = self.resources
        self.spot = None
        if type(self.task._entry) is Entry:
            self.take_number_locked(self.task._entry)

    def take_number_locked(self, priority: Entry | None) -> None:
        spot = Entry(0.0, 0.0) if priority is None else Entry(priority.key, priority.residue)
        spot.order = _arrivals.add(1)
        self.spot = spot

    def grant_locked(self) -> None:
        self.is_granted = True
        for resource in self.needs:
            resource.holders.add(self)

    def join_line_locked(self, blocker: Resource) -> None:
        if self.spot is None:
            self.take_number_locked(None)
        line = None if blocker.lines is None else blocker.lines.get(self.needs)
        if line is None:
            line = Line.__new__(Line)
            line.begin(self.needs, blocker)
        line.add(self)
        self.watch_locked(_patience_at(line.blocker))

    def is_first_in_line(self) -> bool:
        return self.line is not None and self.line.claims.first() is self.spot

    def displace_locked(self, blocker: Resource) -> None:
        """On a priority queue: send back to the line a less urgent task that has not started."""
        rivals = [holder for holder in blocker.holders if self.outranks(holder)]
        if rivals:
            rival = max(rivals, key=_rank_of)
            task = self.pool.moving = rival.task
            rival.is_granted = False
            self.pool.unlink_locked(task, 1)
            self.pool.hold_locked(task)
            self.pool.moving = None
            rival.join_line_locked(blocker)
            rival.give_back_locked(rival.needs)

    def outranks(self, other: Claim) -> bool:
        if other.task is None or other.task._place != QUEUED or other.task._phase != PENDING:
            return False
        if other.spot is None or other.needs != self.needs:
            return False
        return _rank_of(self) < _rank_of(other)

    def call(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _has_bucket(self.needs):
            while start := self.pool.with_lock(self.try_spend_locked, ()):
                while now() < start:  # For less time than any sleep takes; see Table.lead.
                    pass
        return TaskControl.call(self, fn, args, kwargs)

    def try_spend_locked(self) -> float:
        """The task is starting. Returns 0 if it may, and otherwise when to ask again."""
        moment = self.pool.timers.clock.now()
        buckets = [resource for resource in self.needs if type(resource) is Bucket]
        for bucket in buckets:
            if bucket.table.lead and bucket.time_of_token(1) > moment:
                return bucket.time_of_token(1)
        for bucket in buckets:
            bucket.spend(moment)
        self.give_back_locked(tuple(buckets))
        self.pool.rebalance_locked()
        self.pool.keep_watch_locked()
        return 0.0

    # Giving back.

    def give_back_locked(self, resources: tuple[Resource, ...]) -> None:
        for resource in resources:
            resource.holders.discard(self)
        serve_locked(resources)

    def leave_locked(self) -> None:
        """Give up all but what it keeps for a retry, or for an attempt that has not returned."""
        self.is_granted = False
        self.unwatch_locked()
        if self.line is not None:
            self.line.remove(self)
        if self.keeps_places or self.overrun is not None:
            self.give_back_locked(tuple(filter(_is_bucket, self.resources)))
        else:
            self.give_back_locked(self.resources)

    def hold_again_locked(self, again: int) -> None:
        self.keeps_places = again == RETRY
        self.leave_locked()
        self.spot = None
        TaskControl.hold_again_locked(self, again)

    def end_locked(self, task: Task) -> None:
        self.keeps_places = False
        self.leave_locked()
        TaskControl.end_locked(self, task)

    # Attempts that have timed out.

    def note_overrun_locked(self, attempt: Task, stage: int, patience: float) -> None:
        if stage == LATE and not all(map(_is_bucket, self.resources)):
            self.overrun = attempt
        elif stage == GIVEN_UP and self.overrun is attempt:
            self.patience = patience
            self.watch_locked(patience)
            for resource in self.resources:
                _watch_lines_at(resource)
        elif self.overrun is attempt:
            self.overrun, self.patience = None, 0.0
            if self.task is None or self.task._phase == PENDING:  # Or the pool has yet to decide.
                self.leave_locked()
            if self.task is not None:
                self.pool.reconsider_locked(self.task)
        TaskControl.note_overrun_locked(self, attempt, stage, patience)

    def watch_locked(self, patience: float) -> None:
        """With any patience: it waits for abandoned attempts alone, and must not for ever."""
        if patience and self.task is not None:
            watchdog = self.pool.need_watchdog_locked()
            watchdog.add_locked(watchdog.timers, self, watchdog.timers.clock.now() + patience)

    def unwatch_locked(self) -> None:
        if self.entry is not None:
            self.pool.need_watchdog_locked().timers.remove(self)

    def fire_locked(self) -> None:
        hand_off_locked(self.pool, self.give_up_locked)

    def give_up_locked(self) -> None:
        is_stuck = self.patience if self.line is None else _patience_at(self.line.blocker)
        if is_stuck and self.task is not None:
            reason = "waited in vain for a place under its limit, kept by a task that has timed out"
            shed_locked(self.pool, self.task, reason)

    # What it waits for.

    def blockers_locked(self) -> Iterable[Task] | None:
        if self.line is None:
            return TaskControl.blockers_locked(self)
        blocker = self.line.blocker
        for resource in self.needs:  # Places can be part of a cycle, and tokens cannot.
            if type(blocker) is Bucket and type(resource) is not Bucket and not resource.is_free():
                blocker = resource
        # Nobody counts on an abandoned attempt. Any other that overruns will end or be abandoned.
        holders = [holder for holder in blocker.holders if not holder.patience]
        tasks = [holder.task for holder in holders if holder.overrun is None]
        return tasks if len(tasks) == len(holders) else None

    def explain_locked(self) -> str:
        if self.overrun is not None:
            return "its last attempt to return"
        if self.line is None:
            return TaskControl.explain_locked(self)
        blocker = self.line.blocker
        what = "its rate limit" if type(blocker) is Bucket else "a place under its limit"
        # Another type's repr is user code.
        return f"{what} (key {blocker.key!r})" if type(blocker.key) in (str, int) else what


class Line:
    """It exists only while it has a claim in it."""

    __slots__ = ("blocker", "claims", "needs", "spot")

    def begin(self, needs: tuple[Resource, ...], blocker: Resource) -> None:
        self.needs, self.blocker = needs, blocker
        self.claims = Heap()
        self.spot = Entry(0.0, 0.0)  # Among the lines at `blocker`; ranked as its first claim.
        for resource in needs:
            resource.add_line(needs, self)

    def add(self, claim: Claim) -> None:
        spot: Any = claim.spot
        spot.item, claim.line = claim, self
        self.claims.push(spot)
        if self.claims.first() is spot:
            self.wait_at(self.blocker)
            self.blocker.update()

    def remove(self, claim: Claim) -> None:
        spot: Any = claim.spot
        was_first = self.claims.first() is spot
        self.claims.remove(spot)
        claim.line = None
        if was_first:
            self.wait_at(self.blocker)

    def wait_at(self, blocker: Resource) -> None:
        if self.spot.item is not None:
            self.blocker.need_waiting().remove(self.spot)
        first, self.blocker = self.claims.first(), blocker
        if first is None:
            for resource in self.needs:
                resource.remove_line(self.needs)
        else:
            self.spot.key, self.spot.residue = first.key, first.residue
            self.spot.order, self.spot.item = first.order, self
            blocker.need_waiting().push(self.spot)

    def advance(self) -> None:
        """Its blocker is free."""
        claim: Claim = self.claims.first().item
        if claim.task._phase != PENDING:
            self.remove(claim)
            return
        for resource in self.needs:
            if not resource.is_free():
                self.wait_at(resource)
                resource.update()
                self.watch(_patience_at(resource))
                return
        claim.grant_locked()
        self.remove(claim)
        claim.pool.reconsider_locked(claim.task)

    def watch(self, patience: float) -> None:
        for spot in self.claims.entries() if patience else ():
            claim = spot.item
            claim.watch_locked(patience)


def serve_locked(resources: tuple[Resource, ...]) -> None:
    """These may have become free. Of the lines that wait at them, the earliest goes first."""
    while True:
        earliest = None
        for resource in resources:
            first = resource.first_waiting()
            if first is not None and resource.is_free():
                if earliest is None or rank(first) < rank(earliest):
                    earliest = first
        if earliest is None:
            break
        line: Line = earliest.item
        line.advance()
    for resource in resources:
        resource.update()


def _first_taken(resources: tuple[Resource, ...]) -> Resource | None:
    for resource in resources:
        if resource.is_taken():
            return resource
    return None


def _is_bucket(resource: Resource) -> bool:
    return type(resource) is Bucket


def _has_bucket(resources: tuple[Resource, ...]) -> bool:
    for resource in resources:
        if type(resource) is Bucket:
            return True
    return False


def _rank_of(claim: Claim) -> tuple[float, float, int]:
    spot: Any = claim.spot
    return rank(spot)


def _patience_at(resource: Resource) -> float:
    """Zero, unless abandoned attempts keep all its places."""
    patience = 0.0
    if not resource.table.pool.workers.abandoned:
        return 0.0
    for holder in resource.holders:
        if not holder.patience:
            return 0.0
        patience = max(patience, holder.patience)
    return 0.0 if resource.is_free() else patience


def _watch_lines_at(resource: Resource) -> None:
    patience = _patience_at(resource)
    for spot in resource.need_waiting().entries() if patience else ():
        line = spot.item
        line.watch(patience)


def _claims_of(task: Task) -> list[Claim]:
    claims, control = [], task._control
    while control is not None:
        if isinstance(control, Claim):
            claims.append(control)
        control = control.next
    return claims


def repair_locked(pool: Pool) -> None:
    """After Ctrl-C: form the lines anew, from the claims of the tasks that have not started."""
    claims = [
        (task, claim) for task in pool.pending_tasks_locked(False) for claim in _claims_of(task)
    ]
    resources = {resource: None for _, claim in claims for resource in claim.resources}
    for resource in resources:
        resource.forget_lines()
    for task, claim in claims:
        claim.line, claim.task = None, task
        if task._phase == PENDING and task._place != HELD and not claim.is_granted:
            claim.look_up_locked()
            claim.grant_locked()
        elif task._phase == PENDING and claim.is_granted:
            claim.grant_locked()
        elif claim.overrun is None:
            for resource in claim.needs if claim.spot is not None else ():
                resource.holders.discard(claim)
            if task._phase == PENDING and claim.spot is not None and claim.needs:
                claim.join_line_locked(claim.needs[0])
    for resource in resources:
        serve_locked((resource,))
