"""The scheduler's state and decisions. `seen`, `gone` and `bind_failed` take in events; `decide` hands out actions.

A pod that is not finished is in exactly one of these: bound, in the cluster; pending for another scheduler, in
`_foreign`; or ours and pending, in the queue. One of ours that has a `Placement` is charged to the cluster as well.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

from msgspec.structs import replace

from scheduler.cache.change import Change, On
from scheduler.cache.cluster import Cluster
from scheduler.core.actions import SCHEDULER_ERROR, UNSCHEDULABLE, Action, Bind, Evict, Unplaced
from scheduler.core.evictions import MAX_ROUNDS, Evictions, Preemptor
from scheduler.core.parking import Blockers
from scheduler.core.placements import Placement
from scheduler.core.queue import Entry, Place, Queue
from scheduler.framework.attempt import Attempt
from scheduler.framework.plugin import Plugin, Remedy
from scheduler.framework.profile import Profile
from scheduler.framework.step import PluginError
from scheduler.framework.unsupported import why_unsupported
from scheduler.framework.victims import Candidate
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
        self._evictions = Evictions(cluster)
        self._freed: deque[tuple[Entry, Change]] = deque()  # room on a node, and the nominee that gets to try it first
        self._outbox: deque[Action] = deque()

    def seen(self, subject: ApiObject, now: float) -> None:
        if not isinstance(subject, Pod):
            self._wake(self.cluster.set_object(subject, exists=True), now)
        elif subject.finished:
            self.gone(subject, now)
        elif subject.node_name:
            self._leave(subject.uid, subject.node_name)
            self._wake(self.cluster.set_pod(subject.uid, subject) + self.cluster.nominations.set(subject, ""), now)
        else:
            self._pending(subject, now)

    def gone(self, subject: ApiObject, now: float) -> None:
        if isinstance(subject, Pod):
            self._leave(subject.uid, "")
            self._evictions.forget(subject.uid)
            self._wake(self.cluster.set_pod(subject.uid, None) + self.cluster.nominations.set(subject, ""), now)
        else:
            self._wake(self.cluster.set_object(subject, exists=False), now)

    def bind_failed(self, uid: str, error: Exception, now: float) -> None:
        """The binding certainly did not happen."""
        if uid in self.placements:
            self._fail(self.queue.entries[uid], Condition(SCHEDULER_ERROR, str(error)), None, now)

    def eviction_stopped(self, action: Evict, spared: list[Pod], error: Exception | None, now: float) -> None:
        """These victims stay: after an error, or because the pod no longer needs their room."""
        for victim in spared:
            self._evictions.reprieve(victim)
        # Other pods may have been counting on them to leave, too.
        for nominee in list(self.cluster.nominations.on(action.node_name)):
            entry = self.queue.entries.get(nominee.uid)
            if entry and entry.place is Place.PARKED and not (error and nominee.uid == action.pod.uid):
                self._admit(entry, now, "ForceActivate")
        entry = self.queue.entries.get(action.pod.uid)
        if error and entry and entry.place is not Place.OUT:
            self._nominate(entry, "", now)
            self._fail(entry, Condition(SCHEDULER_ERROR, f"preemption failed: {error}"), None, now)

    def reconfigure(self, policy: Policy, now: float) -> None:
        """Bindings under way finish under the old policy; every other pending pod starts afresh under the new."""
        self.policy = policy
        for uid in list(self._awaiting_permit):
            self._release(uid, now)
        waiting = [
            (entry.pod, entry.preemptor) for uid, entry in self.queue.entries.items() if uid not in self.placements
        ]
        for pod, history in [*waiting, *((pod, None) for pod in self._foreign.values())]:
            self._leave(pod.uid, "")
            self._pending(pod, now, "ForceActivate", history)

    def start_over(self, now: float) -> None:
        """Forgets every decision that the watch has not confirmed. List the pods again before deciding more."""
        for uid in list(self.placements):
            self._release(uid, now)
        self._outbox.clear()
        self._evictions.reprieve_all()
        for entry in self.queue.entries.values():
            entry.preemptor = None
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
            elif self._freed:
                nominee, change = self._freed.popleft()
                if nominee.place is Place.PARKED:
                    self.queue.move(nominee, Place.OUT)
                    self._advance(nominee, now)
                self._wake_for(change, now)
            elif entry := self.queue.pop(now):
                self._advance(entry, now)
            else:
                return

    def next_due(self) -> float | None:
        """When `decide` will next have work if no event comes, or None for never."""
        if self._outbox or self._freed or (self._awaiting_permit and self._permits_stale):
            return 0
        due = self.queue.next_due()
        if self._awaiting_permit:
            return self._permit_due() if due is None else min(due, self._permit_due())
        return due

    def _permit_due(self) -> float:
        return min(min(placement.deadlines.values()) for placement in self._awaiting_permit.values())

    def _pending(
        self, pod: Pod, now: float, event: str = "UnschedulablePodAdd", history: Preemptor | None = None
    ) -> None:
        entry = self.queue.entries.get(pod.uid)
        profile = self.policy.profiles.get(pod.spec.scheduler_name)
        placement = self.placements.get(pod.uid)
        if not placement:
            # Once we have nominated a pod, or withdrawn that, the watch only echoes it, and late.
            ours = profile and (history or (entry and entry.preemptor))
            nominated = self.cluster.nominations.node_of(pod.uid) if ours else pod.nominated_node
            self._wake(self.cluster.nominations.set(pod, "" if pod.terminating else nominated), now)
        if entry and placement:
            entry.pod = placement.pod = pod
            self._wake(placement.assume(self.cluster), now)
        elif pod.terminating or profile is None:
            self._leave(pod.uid, "")
            if not pod.terminating:
                self._foreign[pod.uid] = pod
        elif entry is None:
            entry = Entry(pod, profile, preemptor=history)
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
            if nominee := self._first_in_line(change):
                self._freed.append((nominee, change))
            else:
                self._wake_for(change, now)

    def _first_in_line(self, change: Change) -> Entry | None:
        """The nominee that should try freed room before others are woken. In a burst, hundreds would try it in vain."""
        if change.what is On.AssignedPodDelete and change.old_pod:
            for nominee in self.cluster.nominations.on(change.old_pod.node_name):
                entry = self.queue.entries.get(nominee.uid)
                if entry and entry.place is Place.PARKED and nominee.spec.priority == max(self.queue.priorities):
                    return entry
        return None

    def _wake_for(self, change: Change, now: float) -> None:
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
            self._no_fit(entry, attempt, now)
            return None
        best = attempt.best()
        node_name = self.cluster.nodes.name(best[self._random.randrange(len(best))])
        placement = self.placements[pod.uid] = Placement(pod, node_name, entry.profile)
        kept_its_room = self.cluster.nominations.node_of(pod.uid) == node_name
        withdrawn = self.cluster.nominations.set(pod, "")
        self._wake(placement.assume(self.cluster) + ([] if kept_its_room else withdrawn), now)
        return placement

    def _no_fit(self, entry: Entry, attempt: Attempt, now: float) -> None:
        pod, diagnosis = entry.pod, attempt.diagnose()
        blockers: dict[Plugin[Any] | None, Hashable] = {each: attempt.signatures[each] for each in diagnosis.rejections}
        nominated = self.cluster.nominations.node_of(pod.uid)
        history = entry.preemptor or Preemptor()
        row = self.cluster.nodes.row_of.get(nominated)
        due = self._evictions.awaited_until(pod, history, now) if row is not None and diagnosis.evictable[row] else None
        if due is not None:
            remedy = Remedy("preemption: not eligible due to a terminating pod on the nominated node.")
        elif history.rounds >= MAX_ROUNDS:
            remedy = Remedy(f"preemption: not eligible after {MAX_ROUNDS} rounds of evictions for this pod.")
        else:
            attempt.stuck_nodes = history.stuck_nodes
            tried, remedy = attempt.remedy(diagnosis)
            blockers |= {plugin: attempt.signatures[plugin] for plugin in tried}
        if nominated or remedy.candidates:
            entry.preemptor = history
        condition = Condition(UNSCHEDULABLE, f"{diagnosis.message} {remedy.note}".rstrip())
        if remedy.candidates:
            self._preempt(entry, remedy.candidates[0], condition, blockers, now)
            return
        # With nowhere better to go, it keeps its claim on a node whose victims are only slow.
        if due is None and not (nominated in history.stuck_nodes and diagnosis.evictable[row]):
            self._nominate(entry, "", now)
        self._fail(entry, condition, blockers or {None: None}, now, due=due)

    def _preempt(self, entry: Entry, chosen: Candidate, condition: Condition, blockers: Blockers, now: float) -> None:
        pod, history = entry.pod, entry.preemptor or Preemptor()
        entry.preemptor = history
        for rival in list(self.cluster.nominations.on(chosen.node_name)):  # what was freed for them is now this pod's
            lesser = self.queue.entries.get(rival.uid)
            if lesser and rival.spec.priority < pod.spec.priority:
                self._nominate(lesser, "", now)
                if lesser.place is Place.PARKED:
                    self._admit(lesser, now, "ForceActivate")
        self._nominate(entry, chosen.node_name, now)
        waiting = [victim for victim in chosen.victims if victim.uid in self._awaiting_permit]
        victims = self._evictions.doom([victim for victim in chosen.victims if victim not in waiting])
        history.rounds, history.deadline = history.rounds + bool(victims), None
        self._fail(entry, condition, blockers, now, due=self._evictions.awaited_until(pod, history, now))
        if victims:
            self._outbox.append(Evict(pod, entry.profile, chosen.node_name, victims))
        for victim in waiting:  # not yet bound, so it need only give up its room
            self._fail(self.queue.entries[victim.uid], Condition(UNSCHEDULABLE, "preempted"), None, now)

    def _nominate(self, entry: Entry, node_name: str, now: float) -> None:
        if node_name or self.cluster.nominations.node_of(entry.pod.uid):
            entry.preemptor = entry.preemptor or Preemptor()
            self._wake(self.cluster.nominations.set(entry.pod, node_name), now)

    def _fail(
        self,
        entry: Entry,
        condition: Condition,
        blockers: Blockers | None,
        now: float,
        cause: Exception | None = None,
        due: float | None = None,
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
        entry.errored, entry.blockers, entry.due = blockers is None, blockers or {}, due
        condition = replace(condition, nominated_node=self.cluster.nominations.node_of(pod.uid))
        self.queue.move(entry, Place.BACKOFF if entry.errored else Place.PARKED, "ScheduleAttemptFailure")
        self._outbox.append(Unplaced(pod, entry.profile, condition, cause))

    def _release(self, uid: str, now: float) -> None:
        self._awaiting_permit.pop(uid, None)
        if placement := self.placements.pop(uid, None):
            placement.unreserve()
            self._wake(self.cluster.set_pod(uid, None), now)
