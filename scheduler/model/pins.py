"""The node affinity by which a DaemonSet's pods differ. Kept apart, it lets them share all the rest of their spec."""

from functools import lru_cache

from msgspec.structs import replace

from scheduler.model import wire
from scheduler.model.objects import PodSpec
from scheduler.model.parse_rules import parse_node_affinity
from scheduler.model.rules import NodeTerm

_NODES = 8192  # more than Kubernetes supports


def take_pin(spec: wire.PodSpec) -> str | None:
    """If the required node affinity is one node's name and nothing else, removes it and returns that name."""
    to_nodes = spec.affinity and spec.affinity.node_affinity
    if to_nodes and to_nodes.required:
        match to_nodes.required.node_selector_terms:
            case [wire.NodeSelectorTerm([], [wire.Expression("metadata.name", "In", [name])])]:
                to_nodes.required = None
                return name
    return None


@lru_cache(maxsize=_NODES)  # a gang's members that are pinned alike are then known to be alike
def pinned_to(spec: PodSpec, node_name: str) -> PodSpec:
    """In place of any required node affinity that it has."""
    written, required = _pin(node_name)
    return replace(spec, node_rules=replace(spec.node_rules, required=required), node_terms=written)


@lru_cache(maxsize=_NODES)
def _pin(node_name: str) -> tuple[tuple[wire.NodeSelectorTerm, ...], tuple[NodeTerm, ...] | None]:
    written = (wire.NodeSelectorTerm(match_fields=(wire.Expression("metadata.name", "In", (node_name,)),)),)
    return written, parse_node_affinity(wire.NodeAffinity(wire.NodeSelector(written)), "").required
