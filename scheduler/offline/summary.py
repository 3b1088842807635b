"""How full the cluster is after a simulation."""

from statistics import median_low

import numpy as np
from msgspec import Struct

from scheduler.cache.cluster import Cluster
from scheduler.model.requests import is_scalar


class Usage(Struct):
    """In millicores, bytes or whole units."""

    allocatable: int
    requested: int
    stranded: int  # free, but on a node that has no room for the median pod


class Fullness(Struct, rename="camel"):
    nodes: int
    nodes_used: int  # by any pod
    resources: dict[str, Usage]


def fullness(cluster: Cluster) -> Fullness:
    table = cluster.nodes
    rows = table.present.nonzero()[0]
    nodes = [node for node in table.nodes if node]
    names = ["cpu", "memory", *sorted({name for node in nodes for name in node.allocatable if is_scalar(name)})]
    asked = [dict(pod.spec.requests.amounts) for pod in cluster.pods.values()] or [{}]
    is_full = table.resource("pods").free[rows] < 1
    for name in ("cpu", "memory"):
        is_full |= table.resource(name).free[rows] < max(median_low(each.get(name, 0) for each in asked), 1)
    resources = {}
    for name in names:
        if allocatable := sum(node.allocatable.get(name, 0) for node in nodes):
            requested = sum(table.requested(row).get(name, 0) for row in rows.tolist())
            resources[name] = Usage(allocatable, requested, sum(table.resource(name).free[rows[is_full]].tolist()))
    return Fullness(len(nodes), int(np.count_nonzero([bool(table.requested(row)) for row in rows.tolist()])), resources)
