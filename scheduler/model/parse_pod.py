"""A pod, from the wire's shape to ours. Replicas are parsed once, and share the result."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from sys import intern
from typing import TypeVar, TypeVarTuple

from msgspec.structs import replace

from scheduler.model import wire
from scheduler.model.groups import group_of
from scheduler.model.objects import NOT_STARTED, ClaimRef, Condition, Disk, Pod, kept_annotations
from scheduler.model.parse_spec import APPLICATIONS, parse_spec
from scheduler.model.parse_storage import parse_disks
from scheduler.model.pins import pinned_to, take_pin
from scheduler.model.selectors import Labels

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# The controllers whose selectors default spreading reads.
_CONTROLLERS = {("v1", "ReplicationController"), ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet")}


def parse_pod(pod: wire.Pod) -> Pod:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    # What differs between replicas is taken out first.
    node_name, spec.node_name = spec.node_name, ""
    volumes, spec.volumes = spec.volumes, ()
    device_claims, spec.resource_claims = spec.resource_claims, ()
    group, spec.scheduling_group = spec.scheduling_group, None
    pin = take_pin(spec)
    started, status.start_time = status.start_time, None
    terminating = meta.deletion_timestamp is not None
    parsed = replace(
        _replica(meta.labels, meta.namespace, meta.owner_references, group, terminating, spec, status),
        uid=meta.uid,
        name=meta.name,
        annotations=_annotations(meta.annotations),
        node_name=intern(node_name),
        version=meta.resource_version,
        created=meta.creation_timestamp or "",
        started=int(started.timestamp()) if started else NOT_STARTED,
    )
    if pin is not None:
        parsed = replace(parsed, spec=pinned_to(parsed.spec, pin))
    if device_claims:
        parsed = replace(parsed, device_claims=tuple(_claim_refs(device_claims, status)))
    for volume in volumes:
        if volume != wire.Volume(name=volume.name):
            return _with_storage(parsed, volumes)
    return parsed


def _remembering_last(function: Callable[[*Ts], T]) -> Callable[[*Ts], T]:
    """A cache of one, for arguments that can be compared but not hashed. Nothing may change them afterwards."""
    last: tuple[tuple[*Ts], T] | None = None

    def call(*arguments: *Ts) -> T:
        nonlocal last
        if (known := last) is None or known[0] != arguments:
            known = last = arguments, function(*arguments)
        return known[1]

    return call


# Lists come in order of name, so replicas follow one another. Their annotations often differ when nothing else does.
_annotations = _remembering_last(kept_annotations)


@_remembering_last
def _replica(
    labels: Labels,
    namespace: str,
    all_owners: tuple[wire.Owner, ...],
    native_group: wire.SchedulingGroup | None,
    terminating: bool,
    spec: wire.PodSpec,
    status: wire.PodStatus,
) -> Pod:
    """The part of a pod that its replicas have too."""
    namespace = intern(namespace)
    condition, resize_infeasible, preempted = None, False, False
    for each in status.conditions:
        if each.type == "PodScheduled" and each.status == "False":
            condition = Condition(each.reason, each.message, status.nominated_node_name)
        elif each.type == "DisruptionTarget":
            preempted = (each.status, each.reason) == ("True", "PreemptionByScheduler")
        elif each.type == "PodResizePending":
            resize_infeasible = each.reason == "Infeasible"
    controller, daemon = None, False
    owners: list[wire.Owner] = []
    for owner in all_owners:
        if owner.controller and (owner.api_version, owner.kind) in _CONTROLLERS:
            controller = intern(owner.kind), intern(owner.name)
        elif "." in owner.api_version:
            owners.append(owner)
        else:
            daemon |= owner.kind in ("DaemonSet", "Node")

    statuses = status.init_container_statuses + status.container_statuses
    if spec.resources and status.resources:  # the whole pod's, under the name that no container has
        statuses += (wire.ContainerStatus("", status.allocated_resources, status.resources),)
    return Pod(
        uid="",
        namespace=namespace,
        name="",
        labels=_shared_labels(tuple(labels.items())),
        spec=parse_spec(namespace, spec, statuses, resize_infeasible),
        controller=controller,
        owners=tuple(owners),
        group=group_of(namespace, labels, native_group),
        daemon=daemon,
        terminating=terminating,
        preempted=preempted and terminating,
        nominated_node=status.nominated_node_name,
        finished=status.phase in ("Succeeded", "Failed"),
        failure=status.reason if status.phase == "Failed" else "",
        condition=condition,
    )


def _with_storage(pod: Pod, volumes: tuple[wire.Volume, ...]) -> Pod:
    claims: dict[str, bool] = {}  # whether each is ephemeral
    disks: list[Disk] = []
    for volume in volumes:
        if volume.persistent_volume_claim:
            claims[volume.persistent_volume_claim.claim_name] = False
        elif volume.ephemeral:
            claims[f"{pod.name}-{volume.name}"] = True
        else:
            disks += parse_disks(volume)
    return replace(pod, claims=tuple(claims), ephemeral_claims=tuple(filter(claims.get, claims)), disks=tuple(disks))


def _claim_refs(claims: tuple[wire.PodClaim, ...], status: wire.PodStatus) -> Iterator[ClaimRef]:
    made = {each.name: each.resource_claim_name for each in status.resource_claim_statuses}
    for claim in claims:
        if claim.resource_claim_name:
            yield ClaimRef(claim.name, claim.resource_claim_name)
        elif made.get(claim.name) != "":  # which says that none was needed
            yield ClaimRef(claim.name, made.get(claim.name, ""), claim.resource_claim_template_name)


@lru_cache(maxsize=APPLICATIONS)
def _shared_labels(pairs: tuple[tuple[str, str], ...]) -> Labels:
    return {intern(key): intern(value) for key, value in pairs}
