"""The scheduler's state and decisions. `seen`, `gone` and `bind_failed` take in events; `decide` hands out actions.

A pod that is not finished is in exactly one of these: bound, in the cluster; pending for another scheduler, in
`_foreign`; or ours and pending, in the queue. One of ours that has a `Placement` is charged to the cluster as well.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from random import Random

from scheduler.cache.change import Change
from scheduler.cache.cluster import Cluster
from scheduler.core.actions import SCHEDULER_ERROR, UNSCHEDULABLE, Action, Bind, Unplaced
from scheduler.core.parking import Blockers
from scheduler.core.placements import Placement
from scheduler.core.queue import Entry, Place, Queue
from scheduler.framework.attempt import Attempt
from scheduler.framework.profile import Profile
from scheduler.framework.step import PluginError
from scheduler.framework.unsupported import why_unsupported
from scheduler.model.kinds import KINDS, NODE, POD, Kind
from scheduler.model.objects import ApiObject, Condition, Pod


@dataclass(frozen=True)
class Policy:
    """What a configuration means to the core."""

    profiles: dict[str, Profile]
    initial_backoff_seconds: float = 1
    max_backoff_seconds: float = 10

    def profile_or_first(self, scheduler_name: str) -> Profile:
        """Offline, a pod that names no profile of ours is judged by the first."""
        return self.profiles.get(scheduler_name) or next(iter(self.profiles.values()))

    @property
    def watches(self) -> list[Kind]:
        """The kinds of object that the enabled plugins read."""
        needed = {kind for profile in self.profiles.values() for step in profile.steps for kind in step.plugin.watches}
        return [kind for kind in KINDS.values() if kind in needed or kind in (NODE, POD)]


class Core:
    def __init__(self, cluster: Cluster, policy: Policy, random: Random) -> None:
        self.cluster = cluster
        self.policy = policy
        self.queue = Queue()
        self.placements: dict[str, Placement] = {}
        self._random = random
        self._foreign: dict[str, Pod] = {}  # a new configuration may serve their scheduler name
        self._awaiting_permit: dict[str, Placement] = {}
        self._permits_stale = False
        self._outbox: deque[Action] = deque()

    def seen(self, subject: ApiObject, now: float) -> None:
        if not isinstance(subject, Pod):
            self._wake(self.cluster.set_object(subject, exists=True), now)
        elif subject.finished:
            self.gone(subject, now)
        elif subject.node_name:
            self._leave(subject.uid, subject.node_name)
            self._wake(self.cluster.set_pod(subject.uid, subject), now)
        else:
            self._pending(subject, now)

    def gone(self, subject: ApiObject, now: float) -> None:
        if isinstance(subject, Pod):
            self._leave(subject.uid, "")
            self._wake(self.cluster.set_pod(subject.uid, None), now)
        else:
            self._wake(self.cluster.set_object(subject, exists=False), now)

    def bind_failed(self, uid: str, error: Exception, now: float) -> None:
        """The binding certainly did not happen."""
        if uid in self.placements:
            self._fail(self.queue.entries[uid], Condition(SCHEDULER_ERROR, str(error)), None, now)

    def reconfigure(self, policy: Policy, now: float) -> None:
        """Bindings under way finish under the old policy; every other pending pod starts afresh under the new."""
        self.policy = policy
        for uid in list(self._awaiting_permit):
            self._release(uid, now)
        waiting = [entry.pod for uid, entry in self.queue.entries.items() if uid not in self.placements]
        for pod in [*waiting, *self._foreign.values()]:
            self._leave(pod.uid, "")
            self._pending(pod, now, "ForceActivate")

    def start_over(self, now: float) -> None:
        """Forgets every decision that the watch has not confirmed. List the pods again before deciding more."""
        for uid in list(self.placements):
            self._release(uid, now)
        self._outbox.clear()
        self.reconfigure(self.policy, now)

    def flush(self, now: float) -> None:
        """Retries every parked pod. This is a safety net for plugins with poor hints; ours need none."""
        for entry in [entry for entry in self.queue.entries.values() if entry.place in (Place.PARKED, Place.GATED)]:
            self._admit(entry, now, "UnschedulableTimeout")

    def decide(self, now: float) -> Iterator[Action]:
        """Tries pods until none is ready. The caller may stop after any action, and lose nothing."""
        while True:
            if self._outbox:
                yield self._outbox.popleft()
            elif self._awaiting_permit and (self._permits_stale or self._permit_due() <= now):
                self._permits_stale = False
                for uid in list(self._awaiting_permit):
                    self._advance(self.queue.entries[uid], now)
            elif entry := self.queue.pop(now):
                self._advance(entry, now)
            else:
                return

    def next_due(self) -> float | None:
        """When `decide` will next have work if no event comes, or None for never."""
        if self._outbox or (self._awaiting_permit and self._permits_stale):
            return 0
        due = self.queue.next_due()
        if self._awaiting_permit:
            return self._permit_due() if due is None else min(due, self._permit_due())
        return due

    def _permit_due(self) -> float:
        return min(min(placement.deadlines.values()) for placement in self._awaiting_permit.values())

    def _pending(self, pod: Pod, now: float, event: str = "UnschedulablePodAdd") -> None:
        entry = self.queue.entries.get(pod.uid)
        profile = self.policy.profiles.get(pod.spec.scheduler_name)
        if entry and (placement := self.placements.get(pod.uid)):
            entry.pod = placement.pod = pod
            self._wake(placement.assume(self.cluster), now)
        elif pod.terminating or profile is None:
            self._leave(pod.uid, "")
            if not pod.terminating:
                self._foreign[pod.uid] = pod
        elif entry is None:
            entry = Entry(pod, profile)
            self.queue.add(entry)
            self._admit(entry, now, event)
        else:
            old, entry.pod = entry.pod, pod
            if not pod.asks_same_as(old):  # our own condition comes back on the watch, and must not start a loop
                self._admit(entry, now, "UnschedulablePodUpdate")

    def _leave(self, uid: str, bound_to: str) -> None:
        """The pod is no longer pending. What is charged for it is the caller's to settle."""
        self._foreign.pop(uid, None)
        self.queue.remove(uid)
        self._awaiting_permit.pop(uid, None)
        placement = self.placements.pop(uid, None)
        if placement and placement.node_name != bound_to:
            placement.unreserve()

    def _wake(self, changes: Iterable[Change], now: float) -> None:
        for change in changes:
            self._permits_stale = True
            for entry in self.queue.helped_by(change):
                self._admit(entry, now, change.what.name or "")

    def _admit(self, entry: Entry, now: float, event: str) -> None:
        try:
            if gated := entry.profile.gate(entry.pod):
                entry.blockers = {gated[0].plugin: entry.pod}
                self.queue.move(entry, Place.GATED, event)
                return
            entry.sort_key = entry.profile.queue_sort.call(entry.pod)
        except PluginError as error:
            # Parked, since back-off would lead it past the check that failed.
            self._fail(entry, Condition(SCHEDULER_ERROR, str(error)), {}, now, error)
            return
        if entry.queued_at is None:
            entry.queued_at = now
        self.queue.move(entry, Place.BACKOFF if entry.backoff_until > now else Place.ACTIVE, event)

    def _advance(self, entry: Entry, now: float) -> None:
        """Takes the pod as far towards a binding as it can go."""
        uid = entry.pod.uid
        try:
            placement, refused = self._awaiting_permit.pop(uid, None), None
            if placement is None:
                placement = self._place(entry, now)
                if placement is None:
                    return
                refused = placement.reserve()
            refused = refused or placement.permit(now)
        except PluginError as error:
            self._fail(entry, Condition(SCHEDULER_ERROR, str(error)), None, now, error)
            return
        if refused:
            message = f"0/1 nodes are available: 1 {refused[1].reason}."
            self._fail(entry, Condition(UNSCHEDULABLE, message), None, now)
        elif placement.deadlines:
            self._awaiting_permit[uid] = placement
        else:
            queued_at = now if entry.queued_at is None else entry.queued_at
            self._outbox.append(Bind(entry.pod, placement.node_name, entry.profile, entry.attempts, queued_at))

    def _place(self, entry: Entry, now: float) -> Placement | None:
        pod = entry.pod
        entry.attempts += 1
        if message := why_unsupported(pod):
            self._fail(entry, Condition(SCHEDULER_ERROR, message), {}, now)
            return None
        attempt = Attempt(entry.profile, pod)
        if not len(attempt.feasible):
            message, blamed = attempt.diagnose()
            blockers: Blockers = {plugin: attempt.signatures[plugin] for plugin in blamed} or {None: None}
            self._fail(entry, Condition(UNSCHEDULABLE, message), blockers, now)
            return None
        best = attempt.best()
        node_name = self.cluster.nodes.name(best[self._random.randrange(len(best))])
        placement = self.placements[pod.uid] = Placement(pod, node_name, entry.profile)
        self._wake(placement.assume(self.cluster), now)
        return placement

    def _fail(
        self, entry: Entry, condition: Condition, blockers: Blockers | None, now: float, cause: Exception | None = None
    ) -> None:
        """Parks the pod until one of `blockers` relents or, with None, tries it again after its back-off."""
        policy, pod = self.policy, entry.pod
        self._release(pod.uid, now)
        if pod.terminating or policy.profiles.get(entry.profile.name) is not entry.profile:
            self._leave(pod.uid, "")  # it was deleted, or the configuration changed, while it was being bound
            self._pending(pod, now)
            return
        doublings = min(max(entry.attempts - 1, 0), 32)
        entry.backoff_until = now + min(policy.initial_backoff_seconds * 2**doublings, policy.max_backoff_seconds)
        entry.errored, entry.blockers = blockers is None, blockers or {}
        self.queue.move(entry, Place.BACKOFF if entry.errored else Place.PARKED, "ScheduleAttemptFailure")
        self._outbox.append(Unplaced(pod, entry.profile, condition, cause))

    def _release(self, uid: str, now: float) -> None:
        self._awaiting_permit.pop(uid, None)
        if placement := self.placements.pop(uid, None):
            placement.unreserve()
            self._wake(self.cluster.set_pod(uid, None), now)
