"""A pod as KubeAdmiral's scheduling unit, and a node as its cluster (payload v1alpha1)."""

from collections.abc import Iterable, Mapping
from typing import Any

from scheduler.model import wire
from scheduler.model.objects import Node, Pod
from scheduler.model.quantity import to_quantity
from scheduler.model.rules import Taint

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_ALWAYS_REQUESTED = {"cpu": 0, "memory": 0, "ephemeral-storage": 0}
_SERVES_PODS = [{"version": "v1", "kind": "Pod", "pluralName": "pods", "scope": "Namespaced"}]
_JOINED = wire.NodeCondition("Joined", "True")
_NOT_HEARD_FROM = wire.NodeCondition("Ready", "Unknown")


def scheduling_unit(pod: Pod) -> dict[str, Any]:
    spec = pod.spec
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "resource": "pods",
        "name": pod.name,
        "schedulingMode": "Duplicate",
        "desiredReplicas": 1,
        "maxClusters": 1,
        "currentClusters": [],
        "resourceRequest": _quantities(_ALWAYS_REQUESTED | dict(spec.requests.amounts)),
    } | _unless_empty(
        namespace=pod.namespace,
        labels=pod.labels,
        annotations=pod.annotations,
        clusterSelector=spec.node_selector,
        clusterAffinity=spec.node_terms,
        tolerations=spec.tolerations,
    )


def federated_cluster(node: Node, requested: Mapping[str, int], leaving: Iterable[Pod] = ()) -> dict[str, Any]:
    """`leaving` are pods to count as gone."""
    free = {name: amount - requested.get(name, 0) for name, amount in node.allocatable.items()}
    for pod in leaving:
        for name, amount in (("pods", 1), *pod.spec.requests.amounts):
            if name in free:
                free[name] += amount
    ready = node.ready or _NOT_HEARD_FROM
    taints = (*node.taints, _CORDON) if node.unschedulable and _CORDON not in node.taints else node.taints
    return {
        "apiVersion": "core.kubeadmiral.io/v1alpha1",
        "kind": "FederatedCluster",
        "metadata": _unless_empty(
            name=node.name,
            uid=node.uid,
            labels=node.labels,
            annotations=node.annotations,
            creationTimestamp=node.created,
        ),
        "spec": {"apiEndpoint": "", "useServiceAccount": False, "secretRef": {"name": ""}}
        | _unless_empty(taints=taints),
        "status": {
            "conditions": [_condition(_JOINED), _condition(ready)],
            "resources": {
                "schedulableNodes": int(ready.status == "True" and not node.unschedulable),
                "allocatable": _quantities(node.allocatable),
                "available": _quantities(free),
            },
            "apiResourceTypes": _SERVES_PODS,
        },
    }


def _condition(condition: wire.NodeCondition) -> dict[str, str | None]:
    return {
        "type": condition.type,
        "status": condition.status,
        "reason": condition.reason,
        "message": condition.message,
        "lastProbeTime": None,
        "lastTransitionTime": condition.last_transition_time or None,
    }


def _quantities(amounts: Mapping[str, int]) -> dict[str, str]:
    return {name: to_quantity(name, max(amount, 0)) for name, amount in amounts.items()}


def _unless_empty(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
