"""A node must have room for the pod's requests, and is scored by how full it would then be."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.change import Change, On
from scheduler.cache.cluster import Cluster
from scheduler.framework.plugin import MAX_SCORE, Plugin, PluginArgs, Reads, Rejection
from scheduler.framework.scoring import (
    DEFAULT_RESOURCES,
    WeightedResource,
    compact,
    round_half_up,
    scored_amounts,
    summed,
    usage_with,
)
from scheduler.model.errors import FieldError
from scheduler.model.objects import Amounts, Pod, Requests
from scheduler.model.parse_rules import check_label_key
from scheduler.model.quantity import format_amount
from scheduler.model.requests import shortage

_SHAPE_MAX_SCORE = 10


class ShapePoint(PluginArgs, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=_SHAPE_MAX_SCORE)] = 0


class Ratio(PluginArgs, frozen=True):
    shape: Annotated[tuple[ShapePoint, ...], Meta(min_length=1)]


class Strategy(PluginArgs, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[WeightedResource, ...] = DEFAULT_RESOURCES
    requested_to_capacity_ratio: Ratio | None = None


class NodeResourcesFit(Plugin[Requests]):
    class Args(PluginArgs, frozen=True):
        scoring_strategy: Strategy = Strategy()
        ignored_resources: tuple[str, ...] = ()
        ignored_resource_groups: tuple[str, ...] = ()

    reads = Reads.NODE_AND_PODS
    gives_every_reason = True
    wakes_on = On.NodeAdd | On.NodeUpdateAllocatable | On.AssignedPodDelete | On.AssignedPodUpdate

    def __init__(self, args: Args, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        for index, name in enumerate(args.ignored_resources):
            check_label_key(name, f"ignoredResources[{index}]")
        for index, group in enumerate(args.ignored_resource_groups):
            check_label_key(group, f"ignoredResourceGroups[{index}]")
            if "/" in group:
                raise FieldError(f"ignoredResourceGroups[{index}]", "a group is the part of a name before the /")
        self._args = args
        strategy = args.scoring_strategy
        self._resources = strategy.resources or DEFAULT_RESOURCES
        self._prefers_empty = strategy.type == "LeastAllocated"
        self._curve = (
            _curve(strategy.requested_to_capacity_ratio) if strategy.type == "RequestedToCapacityRatio" else None
        )

    def sign(self, pod: Pod) -> Requests:
        return pod.spec.requests

    def filter(self, requests: Requests, rows: Rows) -> Iterator[Rejection]:
        for name, amount in self.room(requests):
            yield Rejection(shortage(name), self.nodes.at(self.nodes.resource(name).free, rows) < amount, True)

    def hint(self, requests: Requests, change: Change) -> bool:
        old, new = change.old_pod, change.new_pod
        return not (old and new and old.spec.requests == new.spec.requests) and super().hint(requests, change)

    def room(self, requests: Requests) -> Amounts:
        return (("pods", 1), *[need for need in requests.amounts if not ("/" in need[0] and self._ignores(need[0]))])

    def _ignores(self, name: str) -> bool:
        return "kubernetes.io/" not in name and (
            name in self._args.ignored_resources or name.partition("/")[0] in self._args.ignored_resource_groups
        )

    def score(self, requests: Requests, rows: Rows) -> Ints:
        shares: list[Ints] = []
        weights: Ints | int = 0
        for resource, amount in scored_amounts(self._resources, requests.incoming):
            used, allocatable, counts = usage_with(self.nodes, resource.name, amount, rows, assumed=True)
            share = (allocatable - used if self._prefers_empty else used) * MAX_SCORE // allocatable
            if self._curve is not None:
                share = self._curve[share]
                counts &= share > 0
            weight = (resource.weight or 1) * counts
            shares.append(share if isinstance(weight, int) and weight == 1 else share * weight)
            weights += weight
        total, weights = summed(shares, rows), weights + (weights == 0)
        return compact(total // weights if self._curve is None else round_half_up(total / weights))

    def advise(self, requests: Requests, rows: Rows) -> str:
        shortages = []
        for name, amount in self.room(requests):
            free = self.nodes.resource(name).free[rows]
            short = np.flatnonzero(free < amount)
            if not len(short):
                continue
            closest = short[free[short].argmax()]
            node, has = self.nodes.name(rows[closest]), format_amount(name, int(free[closest]))
            if name == "pods":
                full = self.nodes.resource(name).offered[rows[closest]]
                shortages.append(
                    f"{node} holds as many pods as it allows" if full else f"{node} has no allocatable.pods"
                )
            else:
                needs = f"{format_amount(name, amount)} {'CPU' if name == 'cpu' else name}"
                shortages.append(f"needs {needs}; the closest node, {node}, has {has} free")
        return "\n".join(shortages)


def _curve(ratio: Ratio | None) -> Ints:
    """The score at each whole percentage of use: straight lines through the shape's points, level beyond its ends."""
    path = "scoringStrategy.requestedToCapacityRatio"
    if ratio is None:
        raise FieldError(path, "is required when the type is RequestedToCapacityRatio")
    points = [(point.utilization, point.score * MAX_SCORE // _SHAPE_MAX_SCORE) for point in ratio.shape]
    curve = np.full(101, points[0][1], np.int64)
    for index, ((x0, y0), (x1, y1)) in enumerate(pairwise(points), 1):
        if x1 <= x0:
            raise FieldError(f"{path}.shape[{index}].utilization", "must be greater than the one before it")
        # int() rounds towards zero as Go's division does; // would differ on a falling line.
        curve[x0:] = [y0 + int((y1 - y0) * (min(x, x1) - x0) / (x1 - x0)) for x in range(x0, 101)]
    return curve
