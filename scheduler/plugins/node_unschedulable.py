"""A cordoned node takes only pods that tolerate the cordon."""

from collections.abc import Iterator

from scheduler.cache.arrays import Rows
from scheduler.cache.change import On
from scheduler.framework.plugin import Plugin, Reads, Rejection
from scheduler.model.objects import Pod
from scheduler.model.rules import Taint, Toleration

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeUnschedulable(Plugin[tuple[Toleration, ...]]):
    reads = Reads.NODE
    wakes_on = On.NodeAdd | On.NodeUpdateTaint

    def sign(self, pod: Pod) -> tuple[Toleration, ...]:
        return pod.spec.tolerations

    def filter(self, tolerations: tuple[Toleration, ...], rows: Rows) -> Iterator[Rejection]:
        if not _CORDON.tolerated_by(tolerations):
            cordoned = self.nodes.column("unschedulable", lambda node: node.unschedulable).among([True], rows)
            yield Rejection("node(s) were unschedulable", cordoned)

    def advise(self, tolerations: tuple[Toleration, ...], rows: Rows) -> str:
        return f"cordoned; `kubectl uncordon {self.nodes.name(rows[0])}` opens it again"
