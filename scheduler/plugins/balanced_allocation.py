"""Prefers the node on which the pod would leave CPU and memory used in the most equal shares."""

import numpy as np

from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.cluster import Cluster
from scheduler.framework.plugin import MAX_SCORE, SKIP, OrSkip, Plugin, PluginArgs, Reads
from scheduler.framework.scoring import DEFAULT_RESOURCES, WeightedResource, scored_amounts, usage_with
from scheduler.model.errors import FieldError
from scheduler.model.objects import Amounts, Pod


class NodeResourcesBalancedAllocation(Plugin[Amounts]):
    class Args(PluginArgs, frozen=True):
        resources: tuple[WeightedResource, ...] = DEFAULT_RESOURCES

    reads = Reads.NODE_AND_PODS

    def __init__(self, args: Args, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._resources = args.resources or DEFAULT_RESOURCES
        self._names: set[str] = set()
        for index, resource in enumerate(self._resources):
            if resource.weight > 1:
                raise FieldError(f"resources[{index}].weight", "must be 1")
            if resource.name in self._names:
                raise FieldError(f"resources[{index}].name", f"{resource.name} is listed twice")
            self._names.add(resource.name)

    def sign(self, pod: Pod) -> Amounts:
        return pod.spec.requests.amounts

    def pre_score(self, requests: Amounts) -> OrSkip:
        # A pod that asks for nothing changes no balance, so all such pods would go to the same node.
        return SKIP if self._names.isdisjoint(dict(requests)) else None

    def score(self, requests: Amounts, rows: Rows) -> Ints:
        shares, offered = [], []
        for resource, amount in scored_amounts(self._resources, requests):
            used, allocatable = usage_with(self.nodes, resource.name, amount, rows, assumed=False)
            shares.append(used / np.maximum(allocatable, 1))
            offered.append(allocatable > 0)

        # The standard deviation of the shares that a node offers. For two, upstream takes half their distance,
        # which rounds differently.
        deviation = np.zeros(len(rows))
        if len(shares) == 2:
            deviation = np.abs(shares[0] - shares[1]) / 2 * (offered[0] & offered[1])
        elif len(shares) > 2:
            count = np.maximum(np.sum(offered, axis=0), 1)
            mean = sum(shares) / count
            squares = sum((share - mean) ** 2 * has for share, has in zip(shares, offered, strict=True))
            distance = np.max(shares, axis=0) - np.min(shares, axis=0, where=offered, initial=1)
            deviation = np.where(count == 2, distance / 2, np.sqrt(squares / count))
        return ((1 - deviation) * MAX_SCORE).astype(np.int64)
