"""Manifests of storage objects."""

from scheduler.model.rules import HOSTNAME_LABEL
from scheduler.model.storage import BIND_COMPLETED

STORAGE_API = "storage.k8s.io/v1"


def uses(*claims):
    return [{"name": f"v{n}", "persistentVolumeClaim": {"claimName": name}} for n, name in enumerate(claims)]


def storage_class(name="local", provisioner="kubernetes.io/no-provisioner", **fields):
    head = {"apiVersion": STORAGE_API, "kind": "StorageClass", "metadata": {"name": name}}
    return head | {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}


def claim(name, size="1Gi", of="local", bound_to=None, annotations=None, **spec):
    annotations = (annotations or {}) | ({BIND_COMPLETED: "yes"} if bound_to else {})
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": of,
        "resources": {"requests": {"storage": size}},
    } | spec
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default", "annotations": annotations},
        "spec": spec | ({"volumeName": bound_to} if bound_to else {}),
    }


def volume(name, size="1Gi", of="local", at=None, key=HOSTNAME_LABEL, labels=None, **spec):
    """`at` is the value of the label `key` that a node must have."""
    if not spec.keys() & {"local", "awsElasticBlockStore"}:
        spec = {"csi": {"driver": "disk.example.com", "volumeHandle": name}} | spec
    if at:
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [at]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": of, "capacity": {"storage": size}} | spec,
        "status": {"phase": "Available"},
    }


def csi_node(name, limits):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": count}} for driver, count in limits.items()]
    return {"apiVersion": STORAGE_API, "kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": drivers}}


def csi_driver(name):
    return {
        "apiVersion": STORAGE_API,
        "kind": "CSIDriver",
        "metadata": {"name": name},
        "spec": {"storageCapacity": True},
    }


def capacity(name, of, size, labels):
    head = {"apiVersion": STORAGE_API, "kind": "CSIStorageCapacity", "metadata": {"name": name, "namespace": "default"}}
    return head | {"storageClassName": of, "capacity": size, "nodeTopology": {"matchLabels": labels}}


def attachment(volume_name, node_name):
    spec = {"attacher": "disk.example.com", "nodeName": node_name, "source": {"persistentVolumeName": volume_name}}
    return {"apiVersion": STORAGE_API, "kind": "VolumeAttachment", "metadata": {"name": volume_name}, "spec": spec}
