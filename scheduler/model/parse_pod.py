"""A pod, from the wire's shape to ours. Replicas are parsed once, and share the result."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from sys import intern
from typing import TypeVar, TypeVarTuple

from msgspec import msgpack
from msgspec.structs import replace

from scheduler.model import wire
from scheduler.model.errors import FieldError
from scheduler.model.groups import group_of
from scheduler.model.objects import NOT_STARTED, ClaimRef, Condition, Disk, Pod, PodSpec, kept_annotations
from scheduler.model.parse_rules import parse_node_affinity, parse_pod_term, parse_spread
from scheduler.model.parse_storage import parse_disks
from scheduler.model.requests import pod_requests
from scheduler.model.rules import ANY_ADDRESS, AffinityTerm, HostPort, NodeRules
from scheduler.model.selectors import Labels, Selector

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# The controllers whose selectors default spreading reads.
_CONTROLLERS = {("v1", "ReplicationController"), ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet")}
_MOST_TERMS = 1000  # each costs a pass over the cluster, while every other pod waits
_SHARED_LIMIT = 4096  # above the number of distinct applications in a large cluster
_SHARED_SPEC_BYTES = 16_384  # ten times a usual spec; a larger one is parsed each time, so the cache stays small

_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(tuple[str, wire.PodSpec, tuple[wire.ContainerStatus, ...], bool]).decode


def parse_pod(pod: wire.Pod) -> Pod:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    # What differs between replicas is taken out first.
    node_name, spec.node_name = spec.node_name, ""
    volumes, spec.volumes = spec.volumes, ()
    device_claims, spec.resource_claims = spec.resource_claims, ()
    group, spec.scheduling_group = spec.scheduling_group, None
    started, status.start_time = status.start_time, None
    terminating = meta.deletion_timestamp is not None
    parsed = replace(
        _replica(meta.labels, meta.namespace, meta.owner_references, group, terminating, spec, status),
        uid=meta.uid,
        name=meta.name,
        annotations=kept_annotations(meta),
        node_name=intern(node_name),
        version=meta.resource_version,
        created=meta.creation_timestamp or "",
        started=int(started.timestamp()) if started else NOT_STARTED,
    )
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


@_remembering_last  # lists come in order of name, so replicas follow one another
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
    fields_read = _encode((namespace, spec, statuses, resize_infeasible))
    return Pod(
        uid="",
        namespace=namespace,
        name="",
        labels=_shared_labels(tuple(labels.items())),
        spec=(_shared_spec if len(fields_read) <= _SHARED_SPEC_BYTES else _parse_spec)(fields_read),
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


@lru_cache(maxsize=_SHARED_LIMIT)
def _shared_labels(pairs: tuple[tuple[str, str], ...]) -> Labels:
    return {intern(key): intern(value) for key, value in pairs}


def _parse_spec(fields_read: bytes) -> PodSpec:
    namespace, spec, statuses, resize_infeasible = _decode(fields_read)
    faults: list[FieldError] = []

    def readable(parsers: Iterator[Callable[[], T]]) -> tuple[T, ...]:
        """A rule that cannot be read stops a pending pod, but a bound pod must still be charged to its node."""
        parsed = []
        for parse in parsers:
            try:
                parsed.append(parse())
            except FieldError as error:
                faults.append(error)
        return tuple(parsed)

    affinity = spec.affinity or wire.Affinity()
    to_nodes = affinity.node_affinity or wire.NodeAffinity()
    node_affinity = partial(parse_node_affinity, to_nodes, "spec.affinity.nodeAffinity")
    (node_rules,) = readable(iter([node_affinity])) or [NodeRules()]
    terms = readable(_pod_terms(affinity, namespace))
    spread = readable(
        partial(parse_spread, constraint, f"spec.topologySpreadConstraints[{index}]")
        for index, constraint in enumerate(spec.topology_spread_constraints)
    )
    if len(terms) + len(spread) > _MOST_TERMS:
        faults.append(FieldError("spec", f"has more than {_MOST_TERMS:,} pod affinity terms and spread constraints"))
    if spec.workload_ref is not None:
        faults.append(FieldError("spec.workloadRef", "Kubernetes 1.35's gangs are not supported; use a PodGroup"))
    sidecars = [container for container in spec.init_containers if container.restart_policy == "Always"]
    return PodSpec(
        scheduler_name=spec.scheduler_name,
        priority=max(-(2**31), min(spec.priority, 2**31 - 1)),
        preempts=spec.preemption_policy != "Never",
        grace_seconds=spec.termination_grace_period_seconds,
        requests=pod_requests(spec, statuses, resize_infeasible),
        host_ports=tuple(
            HostPort(port.host_port, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)
            for container in (*sidecars, *spec.containers)
            for port in container.ports
            if port.host_port > 0
        ),
        images=tuple(_with_tag(container.image) for container in (*spec.init_containers, *spec.containers)),
        tolerations=spec.tolerations,
        node_rules=replace(node_rules, selector=Selector.of(spec.node_selector)),
        node_selector=spec.node_selector,
        node_terms=to_nodes.required.node_selector_terms if to_nodes.required else (),
        affinity=terms,
        spread=spread,
        gates=tuple(gate.name for gate in spec.scheduling_gates),
        node_features=frozenset(_node_features(spec)),
        fault=str(faults[0]) if faults else "",
    )


_shared_spec = lru_cache(maxsize=_SHARED_LIMIT)(_parse_spec)


def _node_features(spec: wire.PodSpec) -> Iterator[str]:
    if spec.host_network and not spec.host_users:
        yield "UserNamespacesHostNetworkSupport"
    for container in (*spec.init_containers, *spec.containers):
        if any(rule.action == "RestartAllContainers" for rule in container.restart_policy_rules):
            yield "RestartAllContainersOnContainerExits"
        if any(mount.bind_mount_options for mount in container.volume_mounts):
            yield "VolumeBindMountOptions"


def _pod_terms(affinity: wire.Affinity, namespace: str) -> Iterator[Callable[[], AffinityTerm]]:
    for anti, field, terms in (
        (False, "spec.affinity.podAffinity", affinity.pod_affinity or wire.PodAffinity()),
        (True, "spec.affinity.podAntiAffinity", affinity.pod_anti_affinity or wire.PodAffinity()),
    ):
        for index, term in enumerate(terms.required):
            yield partial(parse_pod_term, term, f"{field}.{wire.REQUIRED}[{index}]", namespace, anti, None)
        for index, choice in enumerate(terms.preferred):
            path = f"{field}.{wire.PREFERRED}[{index}]"
            yield partial(parse_pod_term, choice.pod_affinity_term, path, namespace, anti, choice.weight)


def _with_tag(image: str) -> str:
    """Nodes list their images with a tag, and a missing tag means `latest`."""
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
