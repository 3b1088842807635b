"""Pending pods that have been promised room on a node, by us or by another scheduler."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.change import Change, On
from scheduler.cache.nodes import NodeTable
from scheduler.model.objects import Pod
from scheduler.model.quantity import INT64_MAX


class Nominations:
    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._by_uid: dict[str, Pod] = {}  # each as it would be on its node
        self.imposing: dict[str, Pod] = {}  # those that can keep a pod off a node by more than the room that they take
        self.by_node: dict[str, dict[str, Pod]] = {}

    def node_of(self, uid: str) -> str:
        nominee = self._by_uid.get(uid)
        return nominee.node_name if nominee else ""

    def on(self, node_name: str) -> Iterable[Pod]:
        return self.by_node.get(node_name, {}).values()

    def ahead_of(self, pod: Pod, node_name: str) -> list[Pod]:
        """The nominees whose room this pod may not take."""
        return [each for each in self.on(node_name) if each.spec.priority >= pod.spec.priority and each.uid != pod.uid]

    def held(self, key: tuple[int, str], rows: Rows) -> Ints:
        """Per row, how much of a resource is held against pods of a priority; `key` is that priority and resource."""
        priority, resource = key
        held = np.zeros(len(rows), np.int64)
        for index, name in enumerate(self._nodes.names_of(rows)):
            if name in self.by_node:
                ahead = (each for each in self.on(name) if each.spec.priority >= priority)
                held[index] = min(
                    sum(dict(each.spec.requests.amounts, pods=1).get(resource, 0) for each in ahead), INT64_MAX
                )
        return held

    def set(self, pod: Pod, node_name: str) -> list[Change]:
        """An empty name withdraws the nomination. To other pods, that is as if the nominee had left the node."""
        old = self._by_uid.pop(pod.uid, None)
        self.imposing.pop(pod.uid, None)
        if old:
            del self.by_node[old.node_name][pod.uid]
            if not self.by_node[old.node_name]:
                del self.by_node[old.node_name]
        if node_name:
            self._by_uid[pod.uid] = self.by_node.setdefault(node_name, {})[pod.uid] = replace(pod, node_name=node_name)
            self._nodes.touch(node_name)
            if pod.claims or any(term.anti and not term.weight for term in pod.spec.affinity):
                self.imposing[pod.uid] = self._by_uid[pod.uid]
        if old and not (old.node_name == node_name and old.asks_same_as(pod)) and self._nodes.get(old.node_name):
            self._nodes.touch(old.node_name)
            return [Change(On.AssignedPodDelete, self._nodes.row_of[old.node_name], old)]
        return []
