"""Manifests of storage objects."""

from collections.abc import Mapping
from typing import Any

from scheduler.model.rules import HOSTNAME_LABEL
from scheduler.model.storage import BIND_COMPLETED
from scheduler.testing.builders import Manifest, Strings

DRIVER = "disk.example.com"


def _head(kind: str, name: str, **metadata: Any) -> Manifest:
    version = "v1" if kind.startswith("Persistent") else "storage.k8s.io/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}}


def uses(*claims: str) -> list[Manifest]:
    """A pod's `volumes`."""
    return [{"name": f"v{n}", "persistentVolumeClaim": {"claimName": name}} for n, name in enumerate(claims)]


def storage_class(name: str = "local", provisioner: str = "kubernetes.io/no-provisioner", **fields: Any) -> Manifest:
    return (
        _head("StorageClass", name) | {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"} | fields
    )


def claim(
    name: str,
    size: str = "1Gi",
    of: str = "local",
    *,
    bound_to: str | None = None,
    namespace: str = "default",
    annotations: Strings | None = None,
    **spec: Any,
) -> Manifest:
    marks = {**(annotations or {}), **({BIND_COMPLETED: "yes"} if bound_to else {})}
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": of,
        "resources": {"requests": {"storage": size}},
    } | spec
    head = _head("PersistentVolumeClaim", name, namespace=namespace, annotations=marks)
    return head | {"spec": spec | ({"volumeName": bound_to} if bound_to else {})}


def volume(
    name: str,
    size: str = "1Gi",
    of: str = "local",
    *,
    at: str | None = None,
    key: str = HOSTNAME_LABEL,
    labels: Strings | None = None,
    **spec: Any,
) -> Manifest:
    """`at` is the value that a node's label `key` must have. Without another source, it is a volume of DRIVER."""
    if not spec.keys() & {"local", "awsElasticBlockStore"}:
        spec = {"csi": {"driver": DRIVER, "volumeHandle": name}} | spec
    if at:
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [at]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": of, "capacity": {"storage": size}} | spec
    return _head("PersistentVolume", name, labels=dict(labels or {})) | {"spec": spec, "status": {"phase": "Available"}}


def csi_node(name: str, limits: Mapping[str, int]) -> Manifest:
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": count}} for driver, count in limits.items()]
    return _head("CSINode", name) | {"spec": {"drivers": drivers}}


def csi_driver(name: str) -> Manifest:
    return _head("CSIDriver", name) | {"spec": {"storageCapacity": True}}


def capacity(name: str, of: str, size: str, labels: Strings) -> Manifest:
    fields = {"storageClassName": of, "capacity": size, "nodeTopology": {"matchLabels": dict(labels)}}
    return _head("CSIStorageCapacity", name, namespace="default") | fields


def attachment(volume_name: str, node_name: str) -> Manifest:
    spec = {"attacher": DRIVER, "nodeName": node_name, "source": {"persistentVolumeName": volume_name}}
    return _head("VolumeAttachment", volume_name) | {"spec": spec}
