"""A pod that names its node fits only there."""

from collections.abc import Iterator

from scheduler.cache.arrays import Rows
from scheduler.cache.change import On
from scheduler.framework.plugin import Plugin, Reads, Rejection
from scheduler.model.objects import Pod


class NodeName(Plugin[str]):
    reads = Reads.NODE
    wakes_on = On.NodeAdd

    def sign(self, pod: Pod) -> str:
        return pod.node_name

    def filter(self, name: str, rows: Rows) -> Iterator[Rejection]:
        if name:
            yield Rejection("node(s) didn't match the requested node name", ~self.nodes.names().among([name], rows))
