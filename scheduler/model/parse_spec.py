"""A pod's spec, from the wire's shape to ours. Equal ones are parsed once, and share the result."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from scheduler.model import wire
from scheduler.model.errors import FieldError
from scheduler.model.objects import PodSpec
from scheduler.model.parse_rules import parse_node_affinity, parse_pod_term, parse_spread
from scheduler.model.requests import pod_requests
from scheduler.model.rules import ANY_ADDRESS, AffinityTerm, HostPort, NodeRules
from scheduler.model.selectors import Selector

T = TypeVar("T")

_MOST_TERMS = 1000  # each costs a pass over the cluster, while every other pod waits
APPLICATIONS = 4096  # more than a large cluster has
_SHARED_BYTES = 16_384  # ten times a usual spec; a larger one is parsed each time, so the cache stays small

_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(tuple[str, wire.PodSpec, tuple[wire.ContainerStatus, ...], bool]).decode


def parse_spec(
    namespace: str, spec: wire.PodSpec, statuses: tuple[wire.ContainerStatus, ...], resize_infeasible: bool
) -> PodSpec:
    fields_read = _encode((namespace, spec, statuses, resize_infeasible))
    return (_shared if len(fields_read) <= _SHARED_BYTES else _parse)(fields_read)


def _parse(fields_read: bytes) -> PodSpec:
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


_shared = lru_cache(maxsize=APPLICATIONS)(_parse)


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
