"""A gang in the queue. When any member's turn comes it is the whole gang's, and they are placed or parked together.

Of a waiting gang only one member, its spokesman, wakes on changes. A gang that has its minimum is none of our business:
its further members are ordinary pods.
"""

from collections.abc import Container, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from scheduler.cache.change import Change, On
from scheduler.core.actions import SCHEDULER_ERROR
from scheduler.core.consultations import Consultations
from scheduler.core.gangs.eviction import carry_out, plan_evictions
from scheduler.core.gangs.plan import Gang, Plan
from scheduler.core.gangs.planner import Planner
from scheduler.core.gangs.room import could_evict
from scheduler.core.gangs.starvation import Starvation
from scheduler.core.gangs.trial import Trials
from scheduler.core.hearing import Hearing
from scheduler.core.parking import Blockers
from scheduler.core.pending import Pending
from scheduler.core.preemption import Preemption
from scheduler.core.queue import Entry, Place, Precedence, Preemptor
from scheduler.framework.faults import PluginError
from scheduler.framework.plugin import Plugin
from scheduler.framework.unsupported import why_unsupported
from scheduler.model.objects import Condition, GroupRef, Pod

_WORTH_A_REST = 50  # attempts


class _Interests(NamedTuple):
    neighbours: bool
    devices: bool


class GangTrial(Plugin[_Interests]):
    """Stands among a spokesman's blockers for the other members, any of whom might have fared differently."""

    wakes_on = ~(On.AssignedPodUpdateAnnotation | On.NodeUpdateAnnotation)

    def hint(self, interests: _Interests, change: Change) -> bool:
        if change.what is On.AssignedPodAdd:
            return interests.neighbours
        return interests.devices or change.what is not On.DeviceUpdate


@dataclass(slots=True)
class _State:
    placed: int = 0  # as of its last turn
    rests_until: float = 0  # before its next trial
    quiet_until: float = 0  # before its members are told again how many they lack
    parked: list[Entry] = field(default_factory=list)
    heard: dict[str, Hearing] = field(default_factory=dict)  # for the trial to come
    asker: tuple[Entry, int] | None = None  # with its ticket, while a server is being asked
    history: Preemptor = field(default_factory=Preemptor)


class Turns:
    def __init__(self, pending: Pending, consultations: Consultations, preemption: Preemption) -> None:
        self._pending = pending
        self._queue = pending.queue
        self._cluster = pending.cluster
        self._consultations = consultations
        self._preemption = preemption
        self._starvation = Starvation(pending)
        self._gang_trial = GangTrial(None, pending.cluster)
        self._states: dict[GroupRef, _State] = {}

    def concerns(self, entry: Entry) -> bool:
        gangs, group = self._cluster.gangs, entry.group
        if not group:
            return False
        minimum = gangs.minimum(entry.pod)
        if minimum == 1 and not gangs.topology(entry.pod):
            return False
        return minimum is None or len(gangs.placed(group)) < minimum or self._awaits_permit(group)

    def review(self, group: GroupRef) -> None:
        """After a change of its members or its PodGroup."""
        state, members = self._states.get(group), self._members(group)
        if state:
            parked, state.parked = state.parked, [each for each in state.parked if self.concerns(each)]
            for entry in parked:
                if entry.place is Place.PARKED and not self.concerns(entry):
                    entry.precedence = Precedence.NONE
                    self._pending.admit(entry)
        if not members:
            self._starvation.forget(group)
            self._states.pop(group, None)
        elif not (self._is_asking(state) or self._awaits_permit(group)):
            spokesman = next((each for each in members if each.place is not Place.PARKED), members[0])
            if self._is_partly_bound(group):
                spokesman.precedence = Precedence.FIRST
            if spokesman.place is Place.PARKED or spokesman.precedence:
                self._pending.admit(spokesman)

    def take(self, entry: Entry) -> tuple[Gang, Plan] | None:
        """The plan to carry out, if the gang's minimum fits. Otherwise it has seen to the members."""
        assert entry.group
        group, now = entry.group, self._pending.now
        state, members = self._states.setdefault(group, _State()), self._members(group)
        if self._awaits_permit(group) or (self._is_asking(state) and state.asker and state.asker[0] is not entry):
            state.parked.append(entry)
            self._pending.park_quietly(entry, None)
            return None
        state.asker = None
        gang = Gang.of(self._cluster.gangs, group, {each.pod: each.profile for each in members})
        if gang.placed != state.placed:
            state.placed, state.rests_until = gang.placed, 0
        lack, rests_until = gang.lack(), max(state.rests_until, *(each.refused_until for each in members))
        if not self._is_partly_bound(group):  # so that a gang whose bindings all fail holds no room meanwhile
            rests_until = max(rests_until, *(each.binds_after for each in members))
        if now < (until := state.quiet_until if lack else rests_until):
            entry.backoff_until, entry.sits_out_backoff = until, True
            self._queue.move(entry, Place.BACKOFF)
        elif lack:
            self._starvation.release(group)
            self._park(entry, members, lack, {})
            state.quiet_until = now + self._rest(len(members))
        elif self._has_heard_all(entry, members, state):
            return self._try(entry, members, gang, state)
        return None

    def failed(self, entry: Entry, condition: Condition, cause: PluginError | None) -> None:
        assert entry.group
        self._starvation.release(entry.group)
        self._park(entry, self._members(entry.group), condition, None, cause=cause)

    def forget_all(self) -> None:
        self._cluster.gangs.hold = None
        self._states.clear()

    def _try(self, entry: Entry, members: list[Entry], gang: Gang, state: _State) -> tuple[Gang, Plan] | None:
        pending, cluster = self._pending, self._cluster
        heard, state.heard = state.heard, {}
        trials = Trials(cluster, gang, heard, self._preemption.doomed)
        trials.favourites = {pod.uid: cluster.nominations.node_of(pod.uid) for pod in gang.members}
        planner = Planner(cluster, trials)
        plan = planner.fit()
        if len(plan.seats) >= gang.needed:
            state.parked = [each for each in members if each.pod not in plan.seats]
            for each in state.parked:
                pending.nominate(each, "")
                pending.admit(each)
            return gang, plan
        assert plan.miss
        told = plan.verdict(gang)
        if told.reason == SCHEDULER_ERROR:
            self.failed(entry, told, plan.miss.error)
            return None
        interests = _Interests(
            any(pod.spec.affinity or pod.spec.spread for pod in gang.members),
            any(pod.device_claims for pod in gang.members),
        )
        blockers: dict[Plugin[Any] | None, Hashable] = plan.miss.blockers | {self._gang_trial: interests}
        # Servers would have to vet each victim on a node that exists only in the trial.
        is_vetted = any(each.profile.webhooks or pending.policy.extenders_of(each.pod) for each in members)
        if not is_vetted and (eviction := plan_evictions(pending, self._preemption, planner, state.history)):
            self._starvation.release(gang.group)
            told = Condition(told.reason, f"{told.message} preemption: evicting pods to make room for the whole gang.")
            tell = partial(
                self._park, entry, members, told, blockers, due=state.history.deadline, nominated=eviction.seats
            )
            carry_out(pending, self._preemption, eviction, state.history, tell)
        else:
            for each in members:
                pending.nominate(each, "")
            assert entry.profile.gangs
            due = self._starvation.waiting(planner, entry.profile.gangs.patience_seconds)
            if self._starvation.holds(gang.group):
                told = Condition(told.reason, f"{told.message} It has waited long, so freed room is kept for it.")
            is_plain = _are_alike(gang) and not (
                self._starvation.is_overdue(gang.group) or could_evict(cluster, planner)
            )
            if is_plain and not plan.seats:
                # A full cluster then wakes it no more than a plain pod.
                blockers = {step.plugin: entry.profile.signature(step, entry.pod) for step in entry.profile.post_filter}
                blockers |= plan.miss.blockers or {None: None}
            is_unsure = any(hearing.incomplete for hearing in heard.values())
            self._park(entry, members, told, None if is_unsure else blockers, due=due)
        state.rests_until = pending.now + self._rest(trials.attempts)
        return None

    def _has_heard_all(self, entry: Entry, members: list[Entry], state: _State) -> bool:
        """Asks the next question about a member, if there is one. Each is put as if that member were alone."""
        for member in members:
            pod, extenders = member.pod, self._pending.policy.extenders_of(member.pod)
            if not (member.profile.webhooks or any(each.filter_verb or each.prioritize_verb for each in extenders)):
                continue
            hearing = state.heard.get(pod.uid)
            if hearing is None or not hearing.attempt.pod.asks_same_as(pod):
                hearing = state.heard[pod.uid] = Hearing.in_advance(member.profile, pod, extenders)
            if question := hearing.question():
                self._consultations.ask(question, entry, hearing)
                state.asker = entry, entry.ticket
                return False
        return True

    def _park(
        self,
        spokesman: Entry,
        members: list[Entry],
        told: Condition,
        blockers: Blockers | None,
        *,
        due: float | None = None,
        cause: PluginError | None = None,
        nominated: Container[Pod] = (),
    ) -> None:
        """With no blockers at all, it is tried again after its back-off. Only `nominated` keep their nominations."""
        assert spokesman.group
        pending, state = self._pending, self._states.setdefault(spokesman.group, _State())
        state.parked, state.heard = [], {}
        for entry in members:
            if entry.pod not in nominated:
                pending.nominate(entry, "")
        for entry in members:
            entry.precedence = Precedence.NONE
            state.parked.append(entry)
            if entry is spokesman:
                pending.fail(entry, told, blockers, due=due, cause=cause)
            else:
                pending.park_quietly(entry, told)
        if blockers and self._is_partly_bound(spokesman.group):
            spokesman.precedence = Precedence.FIRST
        elif blockers and self._starvation.is_overdue(spokesman.group):
            spokesman.precedence = Precedence.AMONG_EQUALS
        self._queue.stirred.pop(spokesman.group, None)  # only by what we have just done

    def _members(self, group: GroupRef) -> list[Entry]:
        """Those that wait, and could be placed."""
        return [
            entry
            for uid, entry in self._queue.gangs.get(group, {}).items()
            if uid not in self._pending.placements
            and entry.place is not Place.GATED
            and entry.sort_key is not None
            and self.concerns(entry)
            and not why_unsupported(entry.pod, entry.profile)
        ]

    def _is_partly_bound(self, group: GroupRef) -> bool:
        """A member counts if it is bound, or on its first try to be."""
        entries = self._queue.entries
        return any(uid not in entries or not entries[uid].binds_after for uid in self._cluster.gangs.placed(group))

    def _awaits_permit(self, group: GroupRef) -> bool:
        return any(each.company and each.pod.group == group for each in self._pending.awaiting_permit.values())

    def _is_asking(self, state: _State | None) -> bool:
        return bool(state and state.asker and state.asker[0].ticket == state.asker[1])

    def _rest(self, attempts: int) -> float:
        """In seconds, so that a large gang leaves time for other pods."""
        return self._pending.policy.gang_rest_seconds * attempts if attempts >= _WORTH_A_REST else 0


def _are_alike(gang: Gang) -> bool:
    first = next(iter(gang.members))
    return not gang.topology and all(
        pod.spec is first.spec and not (pod.claims or pod.device_claims or pod.spec.affinity or pod.spec.spread)
        for pod in gang.members
    )
