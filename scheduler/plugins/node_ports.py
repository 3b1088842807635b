"""Two pods on one node cannot hold the same host port."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scheduler.cache.arrays import Rows
from scheduler.cache.change import Change, On
from scheduler.framework.plugin import SKIP, OrSkip, Plugin, Reads, Rejection
from scheduler.model.objects import Pod
from scheduler.model.rules import HostPort

Ports = frozenset[HostPort]


def fits(wanted: Iterable[HostPort], held: Sequence[HostPort]) -> bool:
    """Whether a pod that wants these ports can join pods that hold those. It needs no cluster."""
    return not any(port.clashes_with(other) for port in wanted for other in held)


class NodePorts(Plugin[Ports]):
    reads = Reads.NODE_AND_PODS
    wakes_on = On.NodeAdd | On.AssignedPodDelete

    def sign(self, pod: Pod) -> Ports:
        return frozenset(pod.spec.host_ports)

    def pre_filter(self, wanted: Ports) -> OrSkip:
        return None if wanted else SKIP

    def filter(self, wanted: Ports, rows: Rows) -> Iterator[Rejection]:
        counts = self.cluster.counts
        holders = [
            counts.carrying(held)[rows] > 0
            for port in wanted
            for held in counts.ports_numbered(port.number)
            if port.clashes_with(held)
        ]
        if holders:
            yield Rejection("node(s) didn't have free ports for the requested pod ports", np.any(holders, axis=0), True)

    def minds(self, wanted: Ports, other: Pod) -> bool:
        return not fits(wanted, other.spec.host_ports)

    def hint(self, wanted: Ports, change: Change) -> bool:
        if change.old_pod and not self.minds(wanted, change.old_pod):
            return False
        return super().hint(wanted, change)

    def advise(self, wanted: Ports, rows: Rows) -> str:
        return "; ".join(
            f"on {self.nodes.name(rows[0])}, port {port} is held by {pod.key}"
            for pod in self.nodes.pods(rows[0])
            for port in pod.spec.host_ports
            if not fits(wanted, [port])
        )
