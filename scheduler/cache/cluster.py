"""The scheduler's view of the cluster. Every change passes through here, and is returned as a `Change`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from scheduler.cache.change import Change, On, node_difference
from scheduler.cache.counts import PodCounts
from scheduler.cache.nodes import NodeTable
from scheduler.cache.workloads import Workloads
from scheduler.model.objects import Namespace, Node, Pod, Workload
from scheduler.model.rules import AffinityTerm
from scheduler.model.selectors import EVERYTHING, Labels, PodQuery


class Cluster:
    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.counts = PodCounts(self.nodes)
        self.workloads = Workloads()
        self.pods: dict[str, Pod] = {}  # by UID: those that are bound, or assumed to be
        self._namespaces: dict[str, Namespace] = {}
        self._undo: list[tuple[str, Pod | None]] | None = None
        self.query = lru_cache(maxsize=4096)(self._query)

    def namespace_labels(self, name: str) -> Labels:
        namespace = self._namespaces.get(name)
        return namespace.labels if namespace else {}

    def _query(self, term: AffinityTerm) -> PodQuery:
        """The pods that the term selects, with its namespace selector resolved to names."""
        if term.namespace_selector == EVERYTHING:
            return PodQuery(None, term.selector)
        others = self._namespaces.values() if term.namespace_selector else ()
        covered = {other.name for other in others if term.covers(other.name, other.labels)}
        return PodQuery(term.namespaces | covered, term.selector)

    def set_pod(self, uid: str, pod: Pod | None) -> list[Change]:
        """Charges `pod` to its node in place of whatever had this UID. None only takes the old one off."""
        old = self.pods.pop(uid, None)
        if self._undo is not None:
            self._undo.append((uid, old))
        if pod:
            self.pods[uid] = pod
        if old and pod and old.node_name == pod.node_name:
            if _charged_alike(old, pod):
                self.nodes.refresh(pod)
                return []
            self._charge(old, -1)
            return [Change(On.AssignedPodUpdate, self._charge(pod, +1), old, pod)]
        changes = [Change(On.AssignedPodDelete, self._charge(old, -1), old, None)] if old else []
        return [*changes, Change(On.AssignedPodAdd, self._charge(pod, +1), None, pod)] if pod else changes

    def set_object(self, subject: Node | Namespace | Workload, *, exists: bool) -> list[Change]:
        """Takes in an object or its deletion. A late deletion spares the newer object that has taken its name."""
        old: Node | Namespace | Workload | None
        if isinstance(subject, Node):
            old = self.nodes.get(subject.name)
        elif isinstance(subject, Namespace):
            old = self._namespaces.get(subject.name)
        else:
            old = self.workloads.get(subject.kind, subject.namespace, subject.name)
        if old == subject if exists else old is None or old.uid != subject.uid:
            return []

        if isinstance(subject, Node):
            node = subject if exists else None
            what = node_difference(self.nodes.get(subject.name), node)
            return [Change(what, self.nodes.set_node(subject.name, node))]
        if isinstance(subject, Namespace):
            self._namespaces[subject.name] = subject
            if not exists:
                del self._namespaces[subject.name]
            self.query.cache_clear()
            return [Change(On.NamespaceUpdate)]
        self.workloads.replace(old if isinstance(old, Workload) else None, subject if exists else None)
        return [Change(On.WorkloadUpdate)]

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes, on leaving, every `set_pod` made inside."""
        outer, undo = self._undo, list[tuple[str, Pod | None]]()
        self._undo = undo
        try:
            yield
        finally:
            self._undo = None
            for uid, pod in reversed(undo):
                self.set_pod(uid, pod)
            self._undo = outer

    def _charge(self, pod: Pod, sign: int) -> int:
        row = self.nodes.charge(pod, sign)
        self.counts.count(pod, row, sign)
        return row


def _charged_alike(old: Pod, new: Pod) -> bool:
    return (
        old.terminating == new.terminating
        # Cohorts are keyed by labels in order, so a mere reordering must move the pod too.
        and (old.labels is new.labels or list(old.labels.items()) == list(new.labels.items()))
        and (old.spec.requests, old.spec.affinity, old.spec.host_ports)
        == (new.spec.requests, new.spec.affinity, new.spec.host_ports)
    )
