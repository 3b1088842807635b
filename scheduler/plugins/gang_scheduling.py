"""Keeps a gang within its topology domain, and others out of the room that is kept for a starving one.

The core places gangs whole for the profiles that have this plugin.
"""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.cache.change import Change, On
from scheduler.cache.cluster import Cluster
from scheduler.cache.column import MISSING
from scheduler.cache.gangs import DEVICES, KEPT_FOR, Hold
from scheduler.framework.gang_rules import GangRules
from scheduler.framework.plugin import MAX_SCORE, SKIP, OrSkip, PluginArgs, Rejection
from scheduler.model.groups import Topology
from scheduler.model.kinds import NATIVE_POD_GROUP, POD_GROUP, Kind
from scheduler.model.objects import Amounts, Pod


class Bounds(NamedTuple):
    topology: Topology | None = None
    domain: str | None = None  # None until a member has one
    hold: Hold | None = None
    needs: Amounts = ()


_NONE = Bounds()


class GangScheduling(GangRules[Bounds]):
    class Args(PluginArgs, frozen=True):
        starvation_seconds: Annotated[int, Meta(ge=0, lt=2**31)] = 300

    wakes_on = On.GangUpdate | On.Node | On.AssignedPodDelete | On.AssignedPodUpdate
    watches = (POD_GROUP, NATIVE_POD_GROUP)

    def __init__(self, args: Args, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self.patience_seconds = args.starvation_seconds
        self._gangs = cluster.gangs

    def needs(self, pod: Pod) -> tuple[Kind, ...]:
        return tuple(kind for kind in self.watches if pod.group and kind.key == pod.group.kind)

    def sign(self, pod: Pod) -> Bounds:
        gangs, hold = self._gangs, self._gangs.hold
        if not (pod.group or hold):
            return _NONE
        topology, domain, is_finishing = None, None, False
        if pod.group:
            focus = gangs.focus if gangs.focus and gangs.focus.group == pod.group else None
            topology = focus.topology if focus else gangs.topology(pod)
            domain = gangs.domain(pod.group, topology.key) if topology else None
            domain = focus.domain if focus and domain is None else domain
            is_finishing = focus.resumed if focus else 0 < len(gangs.placed(pod.group)) < (gangs.minimum(pod) or 0)
        if not hold or hold.group == pod.group or pod.spec.priority > hold.priority:
            return Bounds(topology, domain)
        # Holding these back would waste what others have given up or taken already.
        if is_finishing or pod.daemon or self.cluster.nominations.node_of(pod.uid):
            return Bounds(topology, domain)
        devices = [(DEVICES, 1)] if pod.device_claims else []
        return Bounds(topology, domain, hold, (("pods", 1), *pod.spec.requests.amounts, *devices))

    def pre_filter(self, bounds: Bounds) -> OrSkip:
        return None if bounds.hold or (bounds.topology and bounds.topology.required) else SKIP

    def filter(self, bounds: Bounds, rows: Rows) -> Iterator[Rejection]:
        if bounds.topology and bounds.topology.required:
            key = bounds.topology.key
            yield Rejection(f"node(s) didn't have the gang's topology label {key}", self._codes(key, rows) == MISSING)
            if bounds.domain is not None:
                yield Rejection("node(s) were outside the gang's topology domain", ~self._within(bounds, rows))
        if hold := bounds.hold:
            short = np.zeros(len(rows), bool)
            for name, amount in bounds.needs:
                if name in hold.amounts:
                    held, free = hold.column(name, self.nodes).take(rows), self.nodes.resource(name).free.take(rows)
                    short |= (held > 0) & (free - held < amount)
            yield Rejection(f"node(s) had {KEPT_FOR} {hold.group}", short)

    def room(self, bounds: Bounds) -> Amounts | None:
        return None if bounds.hold else ()

    def hint(self, bounds: Bounds, change: Change) -> bool:
        if bounds.topology or change.row < 0:
            return True
        return not any(rejection.nodes[0] for rejection in self.filter(bounds, np.array([change.row])))

    def pre_score(self, bounds: Bounds) -> OrSkip:
        return None if bounds.topology and not bounds.topology.required and bounds.domain is not None else SKIP

    def score(self, bounds: Bounds, rows: Rows) -> Ints:
        return MAX_SCORE * self._within(bounds, rows).astype(np.int64)

    def advise(self, bounds: Bounds, rows: Rows) -> str:
        return f"the gang is in {bounds.topology.key}={bounds.domain}" if bounds.topology and bounds.domain else ""

    def _codes(self, key: str, rows: Rows) -> Rows:
        return self.nodes.at(self.nodes.label(key).codes, rows)

    def _within(self, bounds: Bounds, rows: Rows) -> Mask:
        if bounds.topology is None or bounds.domain is None:
            return rows < 0
        key = bounds.topology.key
        within: Mask = self._codes(key, rows) == self.nodes.label(key).code(bounds.domain)
        return within
