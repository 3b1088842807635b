"""The pending pods, and every move that one can make.

A pod that is not finished is in exactly one of these: bound, in the cluster; pending for another scheduler, in
`foreign`; or ours and pending, in the queue. One of ours that has a `Placement` is charged to the cluster as well.
"""

from collections import deque
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from scheduler.cache.change import Change, On
from scheduler.cache.cluster import Cluster
from scheduler.core.actions import SCHEDULER_ERROR, UNSCHEDULABLE, Action, Unplaced
from scheduler.core.parking import Blockers
from scheduler.core.placements import Placement
from scheduler.core.policy import Policy
from scheduler.core.queue import Entry, Place, Precedence, Preemptor, Queue
from scheduler.core.rivals import Rivals
from scheduler.core.witness import Witness
from scheduler.framework.faults import PluginError
from scheduler.framework.remotes import Remote
from scheduler.model.groups import PodGroup
from scheduler.model.objects import Condition, GroupRef, Pod


class Pending:
    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self.cluster = cluster
        self.policy = policy
        self.now = 0.0  # as of the event or decision in hand
        self.queue = Queue()
        self.foreign: dict[str, Pod] = {}  # a new configuration may serve their scheduler name
        self.placements: dict[str, Placement] = {}
        self.awaiting_permit: dict[str, Placement] = {}
        self.outbox: deque[Action] = deque()
        self.freed: deque[tuple[list[Entry], Change]] = deque()  # room on a node, and the nominees that try it first
        self.changes_seen = 0
        self.rivals = Rivals(cluster.nodes)
        self.witness: Witness | None = None

    def take_in(self, pod: Pod, event: str = "UnschedulablePodAdd", history: Preemptor | None = None) -> None:
        entry, profile = self.queue.entries.get(pod.uid), self.policy.profiles.get(pod.spec.scheduler_name)
        if entry and (placement := self.placements.get(pod.uid)):
            entry.pod = placement.pod = pod
            self.wake(placement.assume(self.cluster))
            return
        # Once we have nominated a pod, or withdrawn that, the watch only echoes it, and late.
        is_ours_to_say = profile and (history or (entry and entry.preemptor))
        nominated = self.cluster.nominations.node_of(pod.uid) if is_ours_to_say else pod.nominated_node
        self.wake(self.cluster.nominations.set(pod, "" if pod.terminating else nominated))
        if pod.terminating or profile is None:
            self.drop(pod.uid)
            if not pod.terminating:
                self.foreign[pod.uid] = pod
                self.rivals.waiting(pod, self.now)
        elif entry and entry.group != pod.group:
            entry.pod = pod
            self.take_in_afresh(pod)
        elif entry is None:
            entry = Entry(pod, profile, preemptor=history)
            self.queue.add(entry)
            self.admit(entry, event)
            self.queue.stir(pod.group)
        else:
            old, entry.pod = entry.pod, pod
            if not pod.asks_same_as(old):  # our own condition comes back on the watch, and must not start a loop
                self.admit(entry, "UnschedulablePodUpdate")
                self.queue.stir(pod.group)

    def take_in_afresh(self, pod: Pod) -> None:
        entry = self.queue.entries.get(pod.uid)
        self.drop(pod.uid)
        self.take_in(pod, "ForceActivate", entry.preemptor if entry else None)

    def drop(self, uid: str, bound_to: str = "") -> None:
        """The pod is no longer pending. What is charged for it is the caller's to settle."""
        if self.foreign.pop(uid, None):
            self.rivals.forget(uid)
        self.queue.remove(uid)
        self.awaiting_permit.pop(uid, None)
        placement = self.placements.pop(uid, None)
        if placement and placement.node_name != bound_to:
            placement.unreserve()
        if placement and placement.company:
            self._leave_company(placement)

    def admit(self, entry: Entry, event: str = "ForceActivate") -> None:
        try:
            if gated := entry.profile.gate(entry.pod):
                step, refusal = gated
                entry.blockers = {step.plugin: entry.profile.signature(step, entry.pod)}
                entry.gate, entry.unseen = refusal.reason, ()
                self.queue.move(entry, Place.GATED, event)
                return
            entry.sort_key = entry.profile.queue_sort.call(entry.pod)
        except PluginError as error:
            entry.sort_key = None  # and parked, since back-off would lead it past the check that failed
            self.fail(entry, Condition(SCHEDULER_ERROR, str(error)), {}, cause=error)
            return
        if entry.queued_at is None:
            entry.queued_at = self.now
        backs_off = entry.backoff_until > self.now and not entry.precedence
        self.queue.move(entry, Place.BACKOFF if backs_off else Place.ACTIVE, event)

    def place(self, entry: Entry, node_name: str) -> Placement:
        pod, nominations = entry.pod, self.cluster.nominations
        placement = self.placements[pod.uid] = Placement(pod, node_name, entry.profile, (), self.rivals.disturbances)
        entry.failed_in, entry.unseen, entry.told, entry.precedence = "", (), None, Precedence.NONE
        kept_its_room = nominations.node_of(pod.uid) == node_name
        withdrawn = nominations.set(pod, "")
        self.wake(placement.assume(self.cluster) + ([] if kept_its_room else withdrawn))
        return placement

    def release(self, uid: str) -> None:
        self.awaiting_permit.pop(uid, None)
        if placement := self.placements.pop(uid, None):
            placement.unreserve()
            self.wake(self.cluster.set_pod(uid, None))
            if placement.company:
                self._leave_company(placement)

    def _leave_company(self, placement: Placement) -> None:
        company, pod = placement.company, placement.pod
        assert company
        del company.placements[pod.uid]
        company.unapproved.discard(pod.uid)
        self.changes_seen += 1  # so that the others are looked at again
        if len(company.placements) < company.needed:
            told = Condition(UNSCHEDULABLE, f"Gang {pod.group} gave up its room, since {pod.name} was not let through.")
            for other in company.placements.values():
                other.company = None
            for uid in company.placements:
                self.fail(self.queue.entries[uid], told)

    def nominate(self, entry: Entry, node_name: str) -> None:
        if node_name or self.cluster.nominations.node_of(entry.pod.uid):
            entry.preemptor = entry.preemptor or Preemptor()
            self.wake(self.cluster.nominations.set(entry.pod, node_name))

    def fail(
        self,
        entry: Entry,
        condition: Condition,
        blockers: Blockers | None = None,
        *,
        due: float | None = None,
        cause: PluginError | None = None,
        unseen: Sequence[str] = (),
    ) -> None:
        """Parks the pod until one of `blockers` relents or it is `due`. With None, it is tried after its back-off."""
        pod, was_placed = entry.pod, entry.pod.uid in self.placements
        self.release(pod.uid)
        if (
            pod.terminating
            or entry.group != pod.group
            or self.policy.profiles.get(entry.profile.name) is not entry.profile
        ):
            self.take_in_afresh(pod)  # it was deleted, or the configuration changed, while it was being bound
            return
        entry.backoff_until = self.now + self.policy.backoff_seconds(entry.attempts)
        entry.refused_until = entry.backoff_until if was_placed else entry.refused_until
        entry.blockers, entry.due, entry.unseen = blockers or {}, due, unseen
        entry.failed_in = cause.plugin if cause else ""
        # Any change wakes the pods that a server rejected.
        entry.sits_out_backoff = blockers is None or any(isinstance(each, Remote) for each in blockers)
        self.queue.move(entry, Place.BACKOFF if blockers is None else Place.PARKED, "ScheduleAttemptFailure")
        told = entry.told = replace(condition, nominated_node=self.cluster.nominations.node_of(pod.uid))
        if self.witness:
            self.witness.concluded(pod, told)
        self.outbox.append(Unplaced(pod, entry.profile, told, cause, unseen))

    def park_quietly(self, entry: Entry, condition: Condition | None) -> None:
        """With nothing to wake it, and telling its owner only what is news."""
        if condition and entry.told != replace(
            condition, nominated_node=self.cluster.nominations.node_of(entry.pod.uid)
        ):
            self.fail(entry, condition, {})
        else:
            entry.blockers, entry.due = {}, None
            self.queue.move(entry, Place.PARKED)

    def parked_nominees(self, node_name: str) -> list[Entry]:
        """Of those that have been admitted."""
        entries = (self.queue.entries.get(nominee.uid) for nominee in self.cluster.nominations.on(node_name))
        return [entry for entry in entries if entry and entry.place is Place.PARKED and entry.sort_key is not None]

    def wake(self, changes: Iterable[Change]) -> None:
        for change in changes:
            self.changes_seen += 1
            if self.queue.gangs:
                self._stir(change)
            left = change.old_pod if change.what is On.AssignedPodDelete else None
            nominees = self.parked_nominees(left.node_name) if left else []
            # They try the room before others are woken for it: in a burst, hundreds would try in vain.
            if nominees and min(entry.pod.spec.priority for entry in nominees) == max(self.queue.priorities):
                self.freed.append((nominees, change))
                continue
            for entry in nominees:
                self.admit(entry, "AssignedPodDelete")
            self.wake_helped(change)

    def _stir(self, change: Change) -> None:
        if isinstance(record := change.record, PodGroup):
            self.queue.stir(GroupRef(record.kind, record.namespace, record.name))
        for pod in (change.old_pod, change.new_pod) if change.what & On.AssignedPod else ():
            self.queue.stir(pod.group if pod else None)

    def wake_helped(self, change: Change) -> None:
        for entry in self.queue.helped_by(change):
            self.admit(entry, change.what.name or "")
