"""Pods and nodes as a `NodePlugin` sees them. A change of anything shown here drops the answers kept for that node."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from types import MappingProxyType

from msgspec import Struct

from scheduler.cache.nodes import NodeTable
from scheduler.model.objects import NOT_STARTED, Node, Pod
from scheduler.model.rules import Taint


class _Amounts(dict[str, int]):
    def __missing__(self, _resource: str) -> int:
        return 0


def _amounts(amounts: Mapping[str, int] | Iterable[tuple[str, int]]) -> Mapping[str, int]:
    return MappingProxyType(_Amounts(amounts))


_shared_amounts = lru_cache(maxsize=4096)(_amounts)


class PodView(Struct, frozen=True, eq=False, gc=False):
    """Amounts are integers: millicores of `cpu`, and bytes of `memory`. A resource that is not listed reads as 0."""

    name: str
    namespace: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    priority: int
    requests: Mapping[str, int]
    started: int | None  # seconds since 1970, once its kubelet has taken it up
    terminating: bool


def view_of(pod: Pod) -> PodView:
    return PodView(
        pod.name,
        pod.namespace,
        MappingProxyType(pod.labels),
        MappingProxyType(pod.annotations),
        pod.spec.priority,
        _shared_amounts(pod.spec.requests.amounts),
        None if pod.started == NOT_STARTED else pod.started,
        pod.terminating,
    )


class NodeView(Struct, frozen=True, eq=False):
    """Amounts are as in `PodView`."""

    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    allocatable: Mapping[str, int]
    taints: tuple[Taint, ...]
    _views: "NodeViews"
    _row: int

    @property
    def pods(self) -> tuple[PodView, ...]:
        """Those that are bound here, and those that are about to be, in order of namespace and name."""
        return self._views.pods(self._row)

    @property
    def requested(self) -> Mapping[str, int]:
        """The sum of those pods' requests, and their number under `pods`."""
        return self._views.requested(self._row)

    def __repr__(self) -> str:
        return f"NodeView(name={self.name!r})"


class NodeViews:
    """Keeps the views, since making one costs more than most rules do."""

    def __init__(self, nodes: NodeTable) -> None:
        self.pod_reads = 0  # of any node's `pods` or `requested`
        self._nodes = nodes
        self._views: dict[int, tuple[Node, NodeView]] = {}
        self._pods: dict[int, tuple[list[Pod], tuple[PodView, ...]]] = {}

    def get(self, row: int) -> NodeView:
        node, kept = self._nodes.nodes[row], self._views.get(row)
        if kept is None or kept[0] is not node:
            assert node is not None
            marks = MappingProxyType(node.labels), MappingProxyType(node.annotations)
            view = NodeView(node.name, *marks, _amounts(node.allocatable), node.taints, self, row)
            kept = self._views[row] = node, view
        return kept[1]

    def pods(self, row: int) -> tuple[PodView, ...]:
        self.pod_reads += 1
        pods, kept = self._nodes.pods(row), self._pods.get(row)
        if kept is None or kept[0] != pods:  # which compares by identity
            ordered = sorted(pods, key=lambda pod: (pod.namespace, pod.name))  # a trial reorders them
            kept = self._pods[row] = pods, tuple(map(view_of, ordered))
        return kept[1]

    def requested(self, row: int) -> Mapping[str, int]:
        self.pod_reads += 1
        return _amounts(self._nodes.requested(row))
