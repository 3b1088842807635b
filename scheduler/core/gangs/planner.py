"""Which trials a gang gets: in what order of members, and in which topology domains.

Packing members of different sizes is hard in general. Arrays give a bound on what room alone allows, and a few trials
are tried wherever that bound leaves hope.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints, Mask, highest
from scheduler.cache.cluster import Cluster
from scheduler.cache.column import MISSING
from scheduler.core.gangs.plan import Plan
from scheduler.core.gangs.trial import MakeRoom, Trials
from scheduler.framework.attempt import Attempt
from scheduler.framework.faults import PluginError
from scheduler.framework.victims import sparing_order
from scheduler.model.objects import Amounts, Pod, PodSpec, Requests

# No further trial starts after this many attempts, which take about a second.
_ENOUGH_ATTEMPTS = 5000
_SPARING_ATTEMPTS = 900  # enough to try to spare every node of a gang of 30


class _Shape(NamedTuple):
    members: int
    usable: Mask
    needs: Amounts


class Planner:
    def __init__(self, cluster: Cluster, trials: Trials) -> None:
        self.trials = trials
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._gang = trials.gang

    def fit(self) -> Plan:
        """As many members as fit now. It is the minimum, or else it says why not."""
        gang, topology = self._gang, self._gang.topology
        if topology is None or self._has_domain():
            return self._pack(None, confined=False)
        plans: list[Plan] = []
        for domain, bound in self._roomiest():
            seated = max((len(plan.seats) for plan in plans), default=0)
            if plans and (bound <= seated or bound < gang.needed or self._is_spent()):
                break
            plans.append(self._pack(domain))
        best = max(plans, key=lambda plan: len(plan.seats), default=None)
        if best and (topology.required or len(best.seats) == len(gang.members)):
            return best
        anywhere = self._pack(best.domain if best else None, confined=False)
        return best if best and len(best.seats) >= max(len(anywhere.seats), gang.needed) else anywhere

    def with_room_made(self, make_room: MakeRoom, without: list[Pod], shunned: Mapping[str, int]) -> Plan | None:
        """The minimum, with the pods that would have to leave for it. Domains with `shunned` nodes come last."""
        spent, self.trials.attempts = self.trials.attempts, 0  # it has an allowance of its own
        try:
            for domain in self._domains_to_clear(shunned):
                for order, tight in ((self._smallest_first(), False), (self._hardest_first(), True)):
                    plan = self.trials.run(
                        order, domain, confined=False, tight=tight, make_room=make_room, without=without
                    )
                    if len(plan.seats) >= self._gang.needed:
                        return plan
                    if len(self._shapes) == 1:
                        break
                if self._is_spent():
                    break
            return None
        finally:
            self.trials.attempts += spent

    def _domains_to_clear(self, shunned: Mapping[str, int]) -> Sequence[str | None]:
        """Those that would hold the gang if they were empty, or only None if there is no domain to choose."""
        topology = self._gang.topology
        if not (topology and topology.required) or self._has_domain():
            return [None]
        key, marks = topology.key, Counter[str | None]()
        for name, count in shunned.items():
            marks[node.labels.get(key) if (node := self._nodes.get(name)) else None] += count
        favoured = {node.labels.get(key) for node in map(self._nodes.get, self.trials.favourites.values()) if node}
        large_enough = {domain for domain, bound in self._roomiest(emptied=True) if bound >= self._gang.needed}
        ranked = (domain for domain, _ in self._roomiest() if domain in large_enough)
        return sorted(ranked, key=lambda domain: (marks[domain], domain not in favoured))

    def sparing(self, plan: Plan, without: list[Pod]) -> Plan:
        """Room that was made for a later member may have done for an earlier one too."""
        limit = self.trials.attempts + len(plan.seats) + _SPARING_ATTEMPTS
        idle = self._in_nobodys_way(plan, without)
        by_node = ([each for each in plan.victims if each.node_name == name] for name in plan.cleared_nodes)
        for spared in [idle, *([each] for each in idle), *by_node]:
            victims = [victim for victim in plan.victims if victim not in spared]
            if self.trials.attempts + len(plan.seats) > limit:
                break
            if len(victims) < len(plan.victims) and (victims or without):
                self.trials.favourites = {pod.uid: node_name for pod, node_name in plan.seats.items()}
                other = self.trials.run(list(plan.seats), plan.domain, confined=False, without=[*without, *victims])
                protected = self._cluster.budgets.protected(victims)
                other.victims = victims
                other.violations = Counter(each.node_name for each in victims if each.uid in protected)
                plan = other if len(other.seats) == len(plan.seats) and other.uses_all_room else plan
        return plan

    def _in_nobodys_way(self, plan: Plan, without: list[Pod]) -> list[Pod]:
        """The victims for which there would be room to stay, the most important first."""
        left: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by node, once the plan is carried out
        for name in plan.cleared_nodes:
            row, node = self._nodes.row_of[name], self._nodes.get(name)
            left[name] = Counter(node.allocatable if node else {})
            left[name].subtract(self._nodes.requested(row))
        for pod, name in plan.seats.items():
            left[name].subtract(_charge(pod))
        for pod in (*without, *plan.victims):
            left[pod.node_name].update(_charge(pod))
        staying = []
        for pod, *_ in sparing_order(self._cluster, plan.victims):
            amounts = _charge(pod)
            if all(left[pod.node_name][name] >= amount for name, amount in amounts.items()):
                left[pod.node_name].subtract(amounts)
                staying.append(pod)
        return staying

    def _is_spent(self) -> bool:
        return self.trials.attempts > _ENOUGH_ATTEMPTS

    def _has_domain(self) -> bool:
        topology = self._gang.topology
        return topology is not None and self._cluster.gangs.domain(self._gang.group, topology.key) is not None

    def _pack(self, domain: str | None, *, confined: bool = True) -> Plan:
        gang = self._gang
        best = self.trials.run(self._largest_first(gang.members), domain, confined=confined)
        if len(best.seats) >= gang.needed or len(self._shapes) == 1:
            return best
        if sum(min(shape.members, int(self._slots(shape).sum())) for shape in self._shapes.values()) < gang.needed:
            return best
        orders = [self._hardest_first()]
        if len(gang.members) > gang.needed:
            orders.append(self._smallest_first())
        for order in orders:
            plan = self.trials.run(order, domain, confined=confined, tight=True)
            if len(plan.seats) >= gang.needed:
                return plan
        return best

    def _largest_first(self, pods: Iterable[Pod]) -> list[Pod]:
        """Within each priority. A member that must be near other pods comes after the members that it may mean."""

        def follows(pod: Pod) -> bool:
            return any(not (term.anti or term.weight) for term in pod.spec.affinity)

        return sorted(pods, key=lambda pod: (-pod.spec.priority, follows(pod), -self._sizes[pod.spec.requests]))

    def _smallest_first(self) -> list[Pod]:
        """The smallest members that make up the minimum, and then the others."""
        pods = sorted(self._gang.members, key=lambda pod: (-pod.spec.priority, self._sizes[pod.spec.requests]))
        return self._largest_first(pods[: self._gang.needed]) + pods[self._gang.needed :]

    def _hardest_first(self) -> list[Pod]:
        """Those with the fewest nodes to choose from."""
        choices = {spec: int(np.count_nonzero(self._slots(shape))) for spec, shape in self._shapes.items()}
        return sorted(self._largest_first(self._gang.members), key=lambda pod: choices[pod.spec])

    @cached_property
    def _sizes(self) -> dict[Requests, float]:
        """As the greatest share that it takes of the largest node."""
        requests = {pod.spec.requests for pod in self._gang.members}
        names = {name for each in requests for name, _ in each.amounts}
        largest = {name: highest(self._nodes.resource(name).allocatable) for name in names}
        return {each: max((amount / largest[name] for name, amount in each.amounts), default=0) for each in requests}

    @cached_property
    def _shapes(self) -> dict[PodSpec, _Shape]:
        examples = {pod.spec: pod for pod in self._gang.members}
        shapes = {}
        for spec, members in Counter(pod.spec for pod in self._gang.members).items():
            shapes[spec] = _Shape(members, self._nodes.present, ())
            with suppress(PluginError):  # its trial reports that
                attempt = Attempt(self._gang.members[examples[spec]], examples[spec])
                shapes[spec] = _Shape(members, attempt.usable(), attempt.room()[0])
        return shapes

    def _slots(self, shape: _Shape, *, emptied: bool = False) -> Ints:
        """For how many such members each node has room."""
        slots = shape.members * shape.usable.astype(np.int64)
        for name, amount in shape.needs:
            resource = self._nodes.resource(name)
            slots = np.minimum(slots, (resource.allocatable * resource.offered if emptied else resource.free) // amount)
        return slots

    def _roomiest(self, *, emptied: bool = False) -> Iterator[tuple[str, int]]:
        """Each domain, with the most members that it could take. Of equals, the one with least to spare is first."""
        assert self._gang.topology
        column = self._nodes.label(self._gang.topology.key)
        bounds, spare = np.zeros((2, len(column.values)), np.int64)
        for shape in self._shapes.values():
            slots = column.sums(self._slots(shape, emptied=emptied))
            bounds, spare = bounds + np.minimum(slots, shape.members), spare + slots
        for code in np.lexsort((spare, -bounds)).tolist():
            if code != MISSING and (domain := column.values[code]) is not None:
                yield domain, int(bounds[code])


def _charge(pod: Pod) -> dict[str, int]:
    return dict(pod.spec.requests.amounts, pods=1)
