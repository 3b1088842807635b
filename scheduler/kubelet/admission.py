"""Whether a kubelet takes a pod that was bound to it. The rules are the scheduler's own."""

from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.matching import meets_rules
from scheduler.kubelet.settings import Settings
from scheduler.kubelet.workload import Workload
from scheduler.model.errors import FieldError
from scheduler.model.requests import is_scalar
from scheduler.plugins.node_ports import fits


class Refusal(NamedTuple):
    reason: str
    message: str


def refusal(workload: Workload, admitted: Cluster, settings: Settings) -> Refusal | None:
    """`admitted` holds the node, and the pods that it has taken."""
    pod, spec, nodes = workload.pod, workload.spec, admitted.nodes
    row, node = nodes.row_of[pod.node_name], nodes.get(pod.node_name)
    assert node is not None
    securities = (container.security_context for container in (*spec.init_containers, *spec.containers))
    if not settings.allow_privileged and any(each and each.privileged for each in securities):
        return Refusal("Forbidden", "privileged containers are not allowed")
    if spec.host_network and workload.source not in settings.host_network_sources:
        return Refusal("Forbidden", f"host networking is not allowed for pods from the source {workload.source}")
    try:
        workload.behaviour()
    except FieldError as error:
        return Refusal("UnexpectedAdmissionError", str(error))
    for name, amount in (("pods", 1), *pod.spec.requests.amounts):
        # A kubelet leaves an extended resource that it does not offer to whoever manages it.
        is_unknown = name not in node.allocatable and (is_scalar(name) or name == "ephemeral-storage")
        if amount > nodes.resource(name).free[row] and not is_unknown:
            used, size = nodes.requested(row).get(name, 0), node.allocatable.get(name, 0)
            figures = f"requested: {amount}, used: {used}, capacity: {size}"
            return Refusal(f"OutOf{name}", f"Node didn't have enough resource: {name}, {figures}")
    if not meets_rules(nodes, pod.spec.node_rules, np.array([row]))[0]:
        return Refusal(
            "NodeAffinity", "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"
        )
    if pod.spec.host_ports and not fits(
        pod.spec.host_ports, [port for each in nodes.pods(row) for port in each.spec.host_ports]
    ):
        return Refusal(
            "NodePorts", "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports"
        )
    return None
