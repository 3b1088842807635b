"""Who would have to leave each node to make room for a pod, worked out for all nodes at once.

This weighs room alone. It orders the candidates for preemption, and a trial with every filter then has the last word.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.cache.cluster import Cluster
from scheduler.cache.nodes import SCORED_MAX
from scheduler.model.objects import Amounts, Pod
from scheduler.model.requests import shortage

# Added to each priority before summing, as upstream, so that more victims always cost more.
_PRIORITY_SHIFT = 2**31

Cost = tuple[int, int, int, int, int]


class Candidate(NamedTuple):
    node_name: str
    victims: list[Pod]
    violations: int = 0  # of disruption budgets
    may_violate: bool = True
    evictable: Sequence[Pod] = ()  # all the node's pods that this preemptor may evict

    @property
    def cost(self) -> Cost:
        """Upstream's order of preference: the lowest is the best."""
        top = min(self.victims, key=importance)
        total = sum(victim.spec.priority + _PRIORITY_SHIFT for victim in self.victims)
        return self.violations, top.spec.priority, total, len(self.victims), -top.started


def importance(pod: Pod) -> tuple[int, int, str]:
    """Sorts the most important first: by priority, and then the longest running."""
    return -pod.spec.priority, pod.started, pod.uid


def sparing_order(cluster: Cluster, pods: Iterable[Pod]) -> list[tuple[Pod, bool]]:
    """The order in which to try to spare these pods, each with whether a budget protects it."""
    ranked = sorted(pods, key=importance)
    protected = cluster.budgets.protected(ranked)
    return sorted(((pod, pod.uid in protected) for pod in ranked), key=lambda pair: not pair[1])


class Estimate(NamedTuple):
    has_victims: Mask
    has_room: Mask  # with every evictable pod gone
    costs: Ints  # a `Cost` per row, as five arrays


class VictimTable:
    """For one preemptor priority: a row per node, and in it the evictable pods in sparing order."""

    _PRESENT, _PROTECTED, _PRIORITY, _STARTED, _FIRST_AMOUNT = range(5)

    def __init__(
        self, cluster: Cluster, priority: int, resources: Sequence[str], evictable: Callable[[Pod], bool]
    ) -> None:
        self._cluster = cluster
        self._priority = priority
        self._resources = resources
        self._evictable = evictable
        self._version: int | None = None
        self._cells: Ints = np.zeros((0, 0, 0), np.int64)  # by position, field and row
        self._emptied: Ints = np.zeros((0, 0), np.int64)  # by resource and row: the room with every evictable pod gone

    def estimate(self, pod: Pod, needs: Amounts, rows: Rows) -> Estimate:
        """`needs` must name the table's resources, in order."""
        self._refresh()
        cells = self._cells.take(rows, axis=2)
        spare = self._spare(pod, needs, rows)
        has_room = (spare >= 0).all(axis=0)
        evicted = np.zeros((len(cells), len(rows)), bool)
        for position, fields in enumerate(cells):
            amounts = fields[self._FIRST_AMOUNT :]
            evicted[position] = (amounts > spare).any(axis=0) & (fields[self._PRESENT] > 0)
            spare -= amounts * ~evicted[position]
        priorities = cells[:, self._PRIORITY]
        top = priorities.max(axis=0, where=evicted, initial=-_PRIORITY_SHIFT)
        costs = [
            cells[:, self._PROTECTED].sum(axis=0, where=evicted),
            top,
            (priorities + _PRIORITY_SHIFT).sum(axis=0, where=evicted),
            evicted.sum(axis=0),
            -cells[:, self._STARTED].min(axis=0, where=evicted & (priorities == top), initial=2**62),
        ]
        return Estimate(cells[:, self._PRESENT].sum(axis=0) > 0, np.asarray(has_room), np.array(costs))

    def shortages(self, pod: Pod, needs: Amounts, rows: Rows) -> dict[str, int]:
        """For each resource, on how many of these nodes it would still be short with every evictable pod gone."""
        short = (self._spare(pod, needs, rows) < 0).sum(axis=1).tolist()
        return {shortage(name): count for name, count in zip(self._resources, short, strict=True)}

    def _spare(self, pod: Pod, needs: Amounts, rows: Rows) -> Ints:
        wanted = np.array([min(amount, SCORED_MAX) for _, amount in needs], np.int64)[:, None]
        spare = self._emptied.take(rows, axis=1) - wanted
        nominated = self._cluster.nodes.row_of.get(self._cluster.nominations.node_of(pod.uid), -1)
        spare[:, rows == nominated] += wanted  # the room that is held for it is not in its way
        return spare

    def _amounts(self, pod: Pod) -> list[int]:
        asked = dict(pod.spec.requests.amounts, pods=1)
        return [min(asked.get(name, 0), SCORED_MAX) for name in self._resources]

    def _refresh(self) -> None:
        nodes = self._cluster.nodes
        changed = None if self._version is None else nodes.all_changes.since(self._version)
        self._version = nodes.all_changes.version
        if changed is None:
            changed = nodes.present.nonzero()[0]
            self._cells = np.zeros((0, self._FIRST_AMOUNT + len(self._resources), len(nodes.all_rows)), np.int64)
            self._emptied = np.zeros((len(self._resources), len(nodes.all_rows)), np.int64)
        for row in set(changed.tolist()):
            if node := nodes.nodes[row]:
                self._fill(row, [node.allocatable.get(name, 0) for name in self._resources])

    def _fill(self, row: int, room: list[int]) -> None:
        cluster = self._cluster
        staying = [
            each for each in cluster.nominations.on(cluster.nodes.name(row)) if each.spec.priority >= self._priority
        ]
        leaving: list[Pod] = []
        for pod in cluster.nodes.pods(row):
            (leaving if self._evictable(pod) else staying).append(pod)
        for pod in staying:
            room = [left - amount for left, amount in zip(room, self._amounts(pod), strict=True)]
        self._emptied[:, row] = [max(min(left, SCORED_MAX), -SCORED_MAX) for left in room]
        if len(leaving) > len(self._cells):
            self._cells = np.pad(self._cells, ((0, len(leaving) - len(self._cells)), (0, 0), (0, 0)))
        self._cells[:, :, row] = 0
        if leaving:
            self._cells[: len(leaving), :, row] = [
                (1, protected, pod.spec.priority, pod.started, *self._amounts(pod))
                for pod, protected in sparing_order(cluster, leaving)
            ]
