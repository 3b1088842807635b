"""One trial of a gang: its members are placed one after another, as any pods would be, and then all is undone."""

from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import ExitStack

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import Focus
from scheduler.core.gangs.plan import Gang, Miss, Plan
from scheduler.core.hearing import Hearing
from scheduler.core.placements import Placement
from scheduler.framework.attempt import Attempt
from scheduler.framework.faults import PluginError
from scheduler.framework.victims import Candidate
from scheduler.model.groups import Topology
from scheduler.model.objects import Pod

MakeRoom = Callable[[Hearing], Candidate | None]

_ROUNDS = 3  # a member may fit only beside one that comes later
_MOST_ATTEMPTS = 15_000  # about three seconds, after which it stops making room; two pods moved count as one
_MISSES = 16  # past this many, a trial that can no longer reach the minimum ends


class Trials:
    def __init__(self, cluster: Cluster, gang: Gang, heard: Mapping[str, Hearing], doomed: Container[str] = ()) -> None:
        """`heard` has what extenders and webhooks said of each member. `doomed` pods count against budgets already."""
        self.attempts = 0
        self.gang = gang
        self.favourites: dict[str, str] = {}  # by UID: the node that a member takes if it fits there
        self._cluster = cluster
        self._heard = heard
        self._doomed = doomed

    def run(
        self,
        order: list[Pod],
        domain: str | None,
        *,
        confined: bool = True,
        tight: bool = False,
        make_room: MakeRoom | None = None,
        without: Iterable[Pod] = (),
    ) -> Plan:
        """`tight` takes the fullest node in place of the best. With `make_room`, it stops at the minimum."""
        cluster, gang, plan = self._cluster, self.gang, Plan(domain)
        topology = gang.topology and Topology(gang.topology.key, gang.topology.required or confined)
        with ExitStack() as undo:
            undo.callback(cluster.supposed_ended.clear)
            undo.enter_context(cluster.trial())
            cluster.gangs.focus = Focus(gang.group, topology, domain, gang.placed > 0)
            undo.callback(setattr, cluster.gangs, "focus", None)
            for pod in gang.members:  # or each would find the room that is held for it in the way of the next
                if nominated := cluster.nominations.node_of(pod.uid):
                    cluster.nominations.set(pod, "")
                    undo.callback(cluster.nominations.set, pod, nominated)
            for pod in without:
                cluster.set_pod(pod.uid, None)
            for _ in range(_ROUNDS):
                left = self._round(order, plan, undo, tight, make_room)
                if len(left) == len(order) or not any(pod.spec.affinity or pod.spec.spread for pod in left):
                    break
                order = left
        return plan

    def _round(
        self, order: list[Pod], plan: Plan, undo: ExitStack, tight: bool, make_room: MakeRoom | None
    ) -> list[Pod]:
        """Returns the members that are left."""
        left, needed = list[Pod](), self.gang.needed
        plan.miss = None
        for index, pod in enumerate(order):
            if make_room and len(plan.seats) >= needed:
                return []
            is_lost = len(plan.seats) + len(order) - index < needed and (make_room or len(left) >= _MISSES)
            if is_lost or (make_room and self.attempts > _MOST_ATTEMPTS):
                return left + order[index:]
            try:
                self._seat(pod, plan, undo, tight, make_room)
            except PluginError as error:
                plan.miss = plan.miss or Miss(pod, str(error), {}, error)
            if pod not in plan.seats:
                left.append(pod)
        return left

    def _seat(self, pod: Pod, plan: Plan, undo: ExitStack, tight: bool, make_room: MakeRoom | None) -> None:
        cluster, profile = self._cluster, self.gang.members[pod]
        self.attempts += 1
        if hearing := self._heard.get(pod.uid):
            hearing.renew()
        hearing = hearing or Hearing(profile, pod)
        attempt = hearing.attempt
        candidate = make_room(hearing) if make_room and not len(attempt.feasible) else None
        self.attempts += attempt.moves // 2
        if len(attempt.feasible):
            node_name = cluster.nodes.name(self._choose(hearing, tight))
        elif candidate:
            node_name = candidate.node_name
            self._remove_victims(candidate, plan, undo)
        else:
            plan.miss = plan.miss or _miss(attempt)
            return
        placement = Placement(pod, node_name, profile)
        with ExitStack() as seat:
            placement.assume(cluster)
            seat.callback(cluster.set_pod, pod.uid, None)
            seat.callback(placement.unreserve)
            if refused := placement.reserve():
                plan.miss = plan.miss or Miss(pod, f"0/1 nodes are available: 1 {refused[1].reason}.", {})
                return
            seat.pop_all()
        undo.callback(placement.unreserve)
        plan.seats[pod] = node_name

    def _choose(self, hearing: Hearing, tight: bool) -> int:
        nodes, attempt = self._cluster.nodes, hearing.attempt
        favourite = nodes.row_of.get(self.favourites.get(attempt.pod.uid, ""))
        if favourite is not None and not tight and favourite in attempt.feasible:
            return favourite
        if tight:
            spare = np.zeros(len(attempt.feasible))
            for name, amount in attempt.pod.spec.requests.amounts:
                spare += nodes.resource(name).free[attempt.feasible] / amount
            return attempt.feasible.item(spare.argmin())
        # A webhook selects for each member alone, so its choice holds only while there is room there.
        best = hearing.best()
        if not len(best):
            best = attempt.best()
        return best.item(self._cluster.random.randrange(len(best)))

    def _remove_victims(self, candidate: Candidate, plan: Plan, undo: ExitStack) -> None:
        cluster = self._cluster
        plan.victims += candidate.victims
        plan.violations[candidate.node_name] += candidate.violations
        for victim in candidate.victims:
            cluster.set_pod(victim.uid, None)
            if not (victim.terminating or victim.uid in self._doomed) and cluster.budgets.covering(victim):
                cluster.record_eviction(victim, evicted=True)  # the next member must find that budget spent
                undo.callback(cluster.record_eviction, victim, evicted=False)


def _miss(attempt: Attempt) -> Miss:
    diagnosis = attempt.diagnose()
    return Miss(attempt.pod, diagnosis.message, {each: attempt.signatures.get(each) for each in diagnosis.rejections})
