"""Pending pods that have been promised room on a node, by us or by another scheduler."""

from collections.abc import Iterable

from msgspec.structs import replace

from scheduler.cache.change import Change, On
from scheduler.cache.nodes import NodeTable
from scheduler.model.objects import Pod


class Nominations:
    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._by_uid: dict[str, Pod] = {}  # each as it would be on its node
        self.by_node: dict[str, dict[str, Pod]] = {}

    def node_of(self, uid: str) -> str:
        nominee = self._by_uid.get(uid)
        return nominee.node_name if nominee else ""

    def on(self, node_name: str) -> Iterable[Pod]:
        return self.by_node.get(node_name, {}).values()

    def ahead_of(self, pod: Pod, node_name: str) -> list[Pod]:
        """The nominees whose room this pod may not take."""
        return [each for each in self.on(node_name) if each.spec.priority >= pod.spec.priority and each.uid != pod.uid]

    def set(self, pod: Pod, node_name: str) -> list[Change]:
        """An empty name withdraws the nomination. To other pods, that is as if the nominee had left the node."""
        old = self._by_uid.pop(pod.uid, None)
        if old:
            del self.by_node[old.node_name][pod.uid]
            if not self.by_node[old.node_name]:
                del self.by_node[old.node_name]
        if node_name:
            self._by_uid[pod.uid] = self.by_node.setdefault(node_name, {})[pod.uid] = replace(pod, node_name=node_name)
            self._nodes.touch(node_name)
        if old and not (old.node_name == node_name and old.asks_same_as(pod)) and self._nodes.get(old.node_name):
            self._nodes.touch(old.node_name)
            return [Change(On.AssignedPodDelete, self._nodes.row_of[old.node_name], old)]
        return []
