"""The one case in which a waiting gang holds room: it has waited long, and longer than any other that could ever fit.

It keeps no more than it needs, on the nodes that are nearest to having that free. Some pods never end, so it moves on
from nodes that have not emptied in time, and each time waits twice as long for the next ones.
"""

from collections import Counter
from dataclasses import dataclass, field

from scheduler.cache.change import Change, On
from scheduler.cache.gangs import Hold
from scheduler.core.gangs.plan import Plan
from scheduler.core.gangs.planner import Planner
from scheduler.core.gangs.room import by_waiting
from scheduler.core.pending import Pending
from scheduler.model.objects import GroupRef

_LEAST_PATIENCE_SECONDS = 60


@dataclass(slots=True)
class _Wait:
    overdue_at: float
    patience: float
    moves_on_at: float | None = None
    shunned: Counter[str] = field(default_factory=Counter)
    plan: Plan | None = None
    hopeless_in: object = None  # the state of things in which it could never fit


class Starvation:
    def __init__(self, pending: Pending) -> None:
        self._pending = pending
        self._gangs = pending.cluster.gangs
        self._waits: dict[GroupRef, _Wait] = {}  # the oldest first

    def holds(self, group: GroupRef) -> bool:
        return self._gangs.hold is not None and self._gangs.hold.group == group

    def is_overdue(self, group: GroupRef) -> bool:
        return group in self._waits and self._waits[group].overdue_at <= self._pending.now

    def waiting(self, planner: Planner, patience: float) -> float | None:
        """After a trial that fell short. Returns when the gang needs another, whatever happens."""
        gang, now, hold = planner.trials.gang, self._pending.now, self._gangs.hold
        wait = self._waits.setdefault(gang.group, _Wait(now + patience, max(patience, _LEAST_PATIENCE_SECONDS)))
        if now < wait.overdue_at:
            return wait.overdue_at
        state = self._pending.cluster.nodes.node_changes.version, len(gang.members), now // wait.patience
        is_first = not hold or next(each for each in self._waits if each in (hold.group, gang.group)) == gang.group
        if not is_first or wait.hopeless_in == state:
            return None
        if not self.holds(gang.group):  # nodes cannot be expected to empty while others may fill them
            wait.moves_on_at = None
        if wait.plan and wait.moves_on_at is not None and now >= wait.moves_on_at:
            wait.shunned.update(wait.plan.cleared_nodes)
            wait.patience, wait.moves_on_at = 2 * wait.patience, None
        planner.trials.favourites = {pod.uid: name for pod, name in wait.plan.seats.items()} if wait.plan else {}
        wait.plan = by_waiting(self._pending.cluster, planner, wait.shunned)
        if wait.plan is None:
            wait.hopeless_in = state
            self.release(gang.group)
            return None
        self._set(Hold(gang.group, list(wait.plan.seats.items())))
        wait.moves_on_at = wait.moves_on_at or now + wait.patience
        return wait.moves_on_at

    def release(self, group: GroupRef) -> None:
        if self.holds(group):
            self._set(None)

    def forget(self, group: GroupRef) -> None:
        self.release(group)
        self._waits.pop(group, None)

    def _set(self, hold: Hold | None) -> None:
        old = self._gangs.hold
        if not (old and hold and (old.group, old.amounts) == (hold.group, hold.amounts)):
            self._gangs.hold = hold
            self._pending.wake([Change(On.GangUpdate)] if old else [])
