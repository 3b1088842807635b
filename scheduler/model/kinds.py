"""The kinds of object that scheduling reads: where the API serves each, and how its JSON becomes one of our values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from sys import intern
from typing import Any

from msgspec import Raw, ValidationError, json

from scheduler.model import groups, parse_devices, parse_storage, wire, wire_devices, wire_storage
from scheduler.model.endpoints import WEBHOOK_KIND, WireWebhook, parse_webhook
from scheduler.model.errors import FieldError
from scheduler.model.objects import Annotated, ApiObject, Budget, Namespace, Node, Workload, kept_annotations
from scheduler.model.parse_pod import parse_pod
from scheduler.model.parse_rules import parse_selector
from scheduler.model.quantity import INT64_MAX, to_amount
from scheduler.model.requests import parse_resources
from scheduler.model.selectors import Selector


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    api_version: str
    plural: str
    decoder: json.Decoder[Any]
    parse: Callable[[Any], ApiObject]
    namespaced: bool = True
    field_selector: str = ""
    optional: bool = False  # a cluster need not serve it
    older_version: str = ""  # to fall back on
    alias: str = ""  # if another group has a kind of this name

    @property
    def dispensable(self) -> bool:
        """Whether, without it, only the pods that need it wait."""
        return self.name not in ("Pod", "Node", "VirtualMachine")

    @property
    def key(self) -> str:
        """As records and our tables name it."""
        return self.alias or self.name

    @property
    def path(self) -> str:
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}/{self.plural}"

    def path_in(self, namespace: str) -> str:
        return f"{self.path.rpartition('/')[0]}/namespaces/{namespace}/{self.plural}" if self.namespaced else self.path

    def read(self, raw: Raw | bytes) -> tuple[ApiObject, str]:
        """The object and its resource version."""
        try:
            decoded = self.decoder.decode(raw)
        except ValidationError as error:
            raise FieldError.from_msgspec(error) from None
        return self.parse(decoded), decoded.metadata.resource_version


def _node(node: wire.Node) -> Node:
    allocatable = parse_resources(node.status.allocatable, "status.allocatable")
    return Node(
        uid=node.metadata.uid,
        name=intern(node.metadata.name),
        labels={intern(key): intern(value) for key, value in node.metadata.labels.items()},
        # One below the largest request, so that a request too large for 64 bits fits nowhere.
        allocatable={intern(name): min(to_amount(name, milli), INT64_MAX - 1) for name, milli in allocatable.items()},
        taints=node.spec.taints,
        unschedulable=node.spec.unschedulable,
        images={intern(name): image.size_bytes for image in node.status.images for name in image.names or ()},
        annotations=kept_annotations(node.metadata.annotations),
        created=node.metadata.creation_timestamp,
        features=node.status.declared_features,
        ready=next((each for each in node.status.conditions if each.type == "Ready"), None),
    )


def _namespace(namespace: wire.Object) -> Namespace:
    return Namespace(namespace.metadata.uid, "Namespace", "", namespace.metadata.name, namespace.metadata.labels)


def _workload(kind: str, workload: wire.Service | wire.ReplicaSet) -> Workload:
    meta, given = workload.metadata, workload.spec.selector
    selector = Selector.of(given) if isinstance(given, dict) else parse_selector(given, "spec.selector")
    return Workload(meta.uid, kind, intern(meta.namespace), meta.name, selector)


def _budget(budget: wire.Budget) -> Budget:
    meta, status, selector = budget.metadata, budget.status, parse_selector(budget.spec.selector, "spec.selector")
    return Budget(
        *meta.identity("PodDisruptionBudget"),
        selector,
        status.disruptions_allowed,
        frozenset(status.disrupted_pods),
        meta.resource_version,
    )


def _annotated(kind: str, subject: wire.Object) -> Annotated:
    meta = subject.metadata
    annotations = kept_annotations(meta.annotations)
    return Annotated(meta.uid, kind, intern(meta.namespace), meta.name, annotations, meta.resource_version)


def _workload_kind(name: str, api_version: str, shape: type[wire.Object]) -> Kind:
    return Kind(name, api_version, f"{name.lower()}s", json.Decoder(shape), partial(_workload, name))


# Failed pods are watched, though they hold nothing, because their status tells when a kubelet refused one.
POD = Kind("Pod", "v1", "pods", json.Decoder(wire.Pod), parse_pod, field_selector="status.phase!=Succeeded")
NODE = Kind("Node", "v1", "nodes", json.Decoder(wire.Node), _node, namespaced=False)
NAMESPACE = Kind("Namespace", "v1", "namespaces", json.Decoder(wire.Object), _namespace, namespaced=False)
WORKLOADS = (
    _workload_kind("Service", "v1", wire.Service),
    _workload_kind("ReplicationController", "v1", wire.Service),
    _workload_kind("ReplicaSet", "apps/v1", wire.ReplicaSet),
    _workload_kind("StatefulSet", "apps/v1", wire.ReplicaSet),
)
BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", json.Decoder(wire.Budget), _budget)
_STORAGE_API = "storage.k8s.io/v1"
CLAIM = Kind(
    "PersistentVolumeClaim", "v1", "persistentvolumeclaims", json.Decoder(wire_storage.Claim), parse_storage.parse_claim
)
VOLUME = Kind(
    "PersistentVolume", "v1", "persistentvolumes", json.Decoder(wire_storage.Volume), parse_storage.parse_volume, False
)
STORAGE_CLASS = Kind(
    "StorageClass",
    _STORAGE_API,
    "storageclasses",
    json.Decoder(wire_storage.StorageClass),
    parse_storage.parse_class,
    False,
)
CSI_DRIVER = Kind(
    "CSIDriver", _STORAGE_API, "csidrivers", json.Decoder(wire_storage.Driver), parse_storage.parse_driver, False
)
CSI_NODE = Kind(
    "CSINode", _STORAGE_API, "csinodes", json.Decoder(wire_storage.NodeLimits), parse_storage.parse_node_limits, False
)
CAPACITY = Kind(
    "CSIStorageCapacity",
    _STORAGE_API,
    "csistoragecapacities",
    json.Decoder(wire_storage.Capacity),
    parse_storage.parse_capacity,
)
ATTACHMENT = Kind(
    "VolumeAttachment",
    _STORAGE_API,
    "volumeattachments",
    json.Decoder(wire_storage.Attachment),
    parse_storage.parse_attachment,
    False,
)
WEBHOOK = Kind(
    WEBHOOK_KIND,
    "core.kubeadmiral.io/v1alpha1",
    f"{WEBHOOK_KIND.lower()}s",
    json.Decoder(WireWebhook),
    parse_webhook,
    namespaced=False,
    optional=True,
)
VIRTUAL_MACHINE = Kind(
    "VirtualMachine",
    "vm.neon.tech/v1",
    "virtualmachines",
    json.Decoder(wire.Object),
    partial(_annotated, "VirtualMachine"),
    optional=True,
)


def _extra(
    name: str, api_version: str, plural: str, shape: type, parse: Callable[[Any], ApiObject], **more: Any
) -> Kind:
    return Kind(name, api_version, plural, json.Decoder(shape), parse, optional=True, **more)


_DEVICES_API = "resource.k8s.io/v1"
DEVICE_CLAIM = _extra(
    "ResourceClaim", _DEVICES_API, "resourceclaims", wire_devices.Claim, parse_devices.parse_device_claim
)
DEVICE_CLASS = _extra(
    "DeviceClass",
    _DEVICES_API,
    "deviceclasses",
    wire_devices.DeviceClass,
    parse_devices.parse_device_class,
    namespaced=False,
)
SLICE = _extra(
    "ResourceSlice", _DEVICES_API, "resourceslices", wire_devices.Slice, parse_devices.parse_slice, namespaced=False
)
DEVICES = (DEVICE_CLASS, SLICE, DEVICE_CLAIM)
POD_GROUP = _extra(
    "PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", groups.WireCustomGroup, groups.parse_custom_group
)
NATIVE_POD_GROUP = _extra(
    "PodGroup",
    "scheduling.k8s.io/v1beta1",
    "podgroups",
    groups.WireNativeGroup,
    groups.parse_native_group,
    older_version="scheduling.k8s.io/v1alpha2",
    alias=groups.NATIVE_KIND,
)
_STORAGE = (CLAIM, VOLUME, STORAGE_CLASS, CSI_DRIVER, CSI_NODE, CAPACITY, ATTACHMENT)
_CUSTOM = (POD_GROUP, NATIVE_POD_GROUP, WEBHOOK, VIRTUAL_MACHINE)
KINDS = {kind.key: kind for kind in (NODE, NAMESPACE, *WORKLOADS, BUDGET, *_STORAGE, *DEVICES, *_CUSTOM, POD)}


def by_name(name: str, api_version: str, plural: str, **more: Any) -> Kind:
    """A kind whose objects are read only for who they are."""
    return Kind(name, api_version, plural, json.Decoder(wire.Object), partial(_annotated, name), **more)


# With these, which only the offline commands read: what completes a hand-written pod, and what makes pods.
READ_OFFLINE = KINDS | {
    kind.name: kind
    for kind in (
        by_name("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", namespaced=False),
        by_name("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", namespaced=False),
        by_name("LimitRange", "v1", "limitranges"),
        by_name("Deployment", "apps/v1", "deployments"),
        by_name("DaemonSet", "apps/v1", "daemonsets"),
        by_name("Job", "batch/v1", "jobs"),
        by_name("ResourceClaimTemplate", _DEVICES_API, "resourceclaimtemplates", optional=True),
    )
}


@lru_cache(maxsize=256)
def kind_of(name: str, api_version: str) -> Kind | None:
    """A missing group is forgiven."""
    group = api_version.rpartition("/")[0]
    kind = READ_OFFLINE.get(f"{name}.{group}") or READ_OFFLINE.get(name)
    return kind if kind and group in ("", kind.api_version.rpartition("/")[0]) else None
