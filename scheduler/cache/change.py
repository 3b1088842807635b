"""What happened in the cluster, in the terms that plugins use to say what may help a pod that they rejected."""

from collections.abc import Hashable
from enum import Flag, auto

from msgspec import Struct

from scheduler.model.objects import Node, Pod, Record


class On(Flag):
    """The names are kube-scheduler's, since they label `scheduler_queue_incoming_pods_total`."""

    NodeAdd = auto()
    NodeDelete = auto()
    NodeUpdateLabel = auto()
    NodeUpdateTaint = auto()  # cordoning too
    NodeUpdateAllocatable = auto()
    NodeUpdateDeclaredFeature = auto()
    NodeUpdateAnnotation = auto()  # or any other field that no built-in plugin reads
    AssignedPodAdd = auto()
    AssignedPodDelete = auto()
    AssignedPodUpdate = auto()  # its labels or requests changed, or it began to terminate
    AssignedPodUpdateAnnotation = auto()  # or its start time
    NamespaceUpdate = auto()
    BudgetUpdate = auto()
    StorageUpdate = auto()  # of a claim, a volume, or any other storage object
    DeviceUpdate = auto()  # of a device claim, slice or class
    GangUpdate = auto()  # of a PodGroup, or of the room that is kept for a gang
    WorkloadUpdate = auto()  # a Service or controller came, went or changed its selector
    WebhookUpdate = auto()  # of a webhook's configuration object

    Node = (
        NodeAdd
        | NodeDelete
        | NodeUpdateLabel
        | NodeUpdateTaint
        | NodeUpdateAllocatable
        | NodeUpdateAnnotation
        | NodeUpdateDeclaredFeature
    )
    AssignedPod = AssignedPodAdd | AssignedPodDelete | AssignedPodUpdate


class Change(Struct, frozen=True, gc=False):
    what: On
    row: int = -1  # of the node that it happened on
    old_pod: Pod | None = None
    new_pod: Pod | None = None
    record: Record | None = None  # the object of a StorageUpdate or GangUpdate
    about: Hashable = None  # if it concerns only the pods that await this


def node_difference(old: Node | None, new: Node | None) -> On:
    if old is None or new is None:
        return On.NodeAdd if new else On.NodeDelete
    what = On(0)
    if old.labels != new.labels:
        what |= On.NodeUpdateLabel
    if (old.taints, old.unschedulable) != (new.taints, new.unschedulable):
        what |= On.NodeUpdateTaint
    if old.allocatable != new.allocatable:
        what |= On.NodeUpdateAllocatable
    if old.features != new.features:
        what |= On.NodeUpdateDeclaredFeature
    if (old.annotations, old.ready) != (new.annotations, new.ready):
        what |= On.NodeUpdateAnnotation
    return what
