"""The scheduler's view of the cluster. Every change passes through here, and is returned as a `Change`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from random import Random
from typing import Any, Protocol, TypeVar

from scheduler.cache.budgets import Budgets
from scheduler.cache.change import Change, On, node_difference
from scheduler.cache.counts import PodCounts
from scheduler.cache.gangs import Gangs
from scheduler.cache.nodes import NodeTable
from scheduler.cache.nominations import Nominations
from scheduler.cache.storage import Storage
from scheduler.cache.workloads import Workloads
from scheduler.model.endpoints import WebhookRecord
from scheduler.model.groups import PodGroup
from scheduler.model.objects import Budget, Namespace, Node, Pod, Record, Workload
from scheduler.model.rules import AffinityTerm
from scheduler.model.selectors import EVERYTHING, Labels, PodQuery
from scheduler.model.storage import STORAGE_RECORDS


class Tracker(Protocol):
    """A plugin's own state, which follows the cluster. Each method returns any changes that it knows of besides."""

    def pod_changed(self, old: Pod | None, new: Pod | None) -> list[Change]:
        """Of placed pods, in trials too."""

    def object_changed(self, old: Node | Record | None, new: Node | Record | None) -> list[Change]: ...


T = TypeVar("T", bound=Tracker)


class Cluster:
    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.counts = PodCounts(self.nodes)
        self.pods: dict[str, Pod] = {}  # by UID: those that are bound, or assumed to be
        self.priorities: dict[int, int] = {}  # how many of those pods have each
        self.records: defaultdict[str, dict[tuple[str, str], Any]] = defaultdict(dict)  # by kind, namespace and name
        self.nominations = Nominations(self.nodes)
        self.budgets = Budgets()
        self.storage = Storage(self.nodes, self.records)
        self.workloads = Workloads(self.records)
        self.gangs = Gangs(self.nodes, self.records)
        self.missing: dict[str, str] = {}  # the kinds that cannot be watched, each with why
        self.supposed_ended: set[str] = set()  # in a trial: pods that are not just off their node, but long gone
        self.trackers: dict[type, Any] = {}
        self.random = Random()  # for ties, and for plugins; `simulate` seeds it
        self.in_trial = False
        self._undo: list[tuple[str, Pod | None]] | None = None
        self.query = lru_cache(maxsize=4096)(self._query)

    def tracker(self, kind: type[T], make: Callable[[], T]) -> T:
        """The one of its kind, which outlives a change of configuration. A new one is told of all that there is."""
        if kind not in self.trackers:
            tracker = self.trackers[kind] = make()
            for subject in (
                *filter(None, self.nodes.nodes),
                *(r for all_ in self.records.values() for r in all_.values()),
            ):
                tracker.object_changed(None, subject)
            self._introduce_pods(tracker)
        return self.trackers[kind]  # type: ignore[no-any-return]

    def namespace_labels(self, name: str) -> Labels:
        namespace = self.records["Namespace"].get(("", name))
        return namespace.labels if namespace else {}

    def _query(self, term: AffinityTerm) -> PodQuery:
        """The pods that the term selects, with its namespace selector resolved to names."""
        if term.namespace_selector == EVERYTHING:
            return PodQuery(None, term.selector)
        others = self.records["Namespace"].values() if term.namespace_selector else ()
        covered = {other.name for other in others if term.covers(other.name, other.labels)}
        return PodQuery(term.namespaces | covered, term.selector)

    def set_pod(self, uid: str, pod: Pod | None) -> list[Change]:
        """Charges `pod` to its node in place of whatever had this UID. None only takes the old one off."""
        old = self.pods.pop(uid, None)
        if self._undo is not None:
            self._undo.append((uid, old))
        if pod:
            self.pods[uid] = pod
        changes = self._move(old, pod)
        for tracker in self.trackers.values() if old or pod else ():
            changes += tracker.pod_changed(old, pod)
        return changes

    def load(self, pods: dict[str, Pod]) -> None:
        """As `set_pod` for each, by UID, but quicker. The cluster must hold no pod yet."""
        assert not self.pods
        self.pods |= pods
        self.nodes.charge_all(pods.values())
        for pod in pods.values():
            self._count(pod, self.nodes.row_of[pod.node_name], +1)
        for tracker in self.trackers.values():
            self._introduce_pods(tracker)

    def _introduce_pods(self, tracker: Tracker) -> None:
        for pod in self.pods.values():
            tracker.pod_changed(None, pod)

    def _move(self, old: Pod | None, pod: Pod | None) -> list[Change]:
        if old and pod and old.node_name == pod.node_name:
            if _charged_alike(old, pod):
                self.nodes.refresh(pod)
                if (old.started, old.annotations) == (pod.started, pod.annotations):
                    return []
                self.nodes.touch(pod.node_name)
                return [Change(On.AssignedPodUpdateAnnotation, self.nodes.row_of[pod.node_name], old, pod)]
            self._charge(old, -1)
            return [Change(On.AssignedPodUpdate, self._charge(pod, +1), old, pod)]
        changes = [Change(On.AssignedPodDelete, self._charge(old, -1), old, None)] if old else []
        return [*changes, Change(On.AssignedPodAdd, self._charge(pod, +1), None, pod)] if pod else changes

    def set_object(self, subject: Node | Record, *, exists: bool) -> list[Change]:
        """Takes in an object or its deletion. A late deletion spares the newer object that has taken its name."""
        if isinstance(subject, Node):
            known, node = self.nodes.get(subject.name), subject if exists else None
            if _is_no_news(known, subject, exists):
                return []
            return [
                Change(node_difference(known, node), self.nodes.set_node(subject.name, node)),
                *self._tell(known, node),
            ]
        records, key = self.records[subject.kind], (subject.namespace, subject.name)
        old = records.get(key)
        if _is_no_news(old, subject, exists):
            return []
        records[key] = subject
        if not exists:
            del records[key]
        new = subject if exists else None
        return self._index(subject, old, new) + self._tell(old, new)

    def _tell(self, old: Node | Record | None, new: Node | Record | None) -> list[Change]:
        return [change for tracker in self.trackers.values() for change in tracker.object_changed(old, new)]

    def _index(self, subject: Record, old: Any, new: Any) -> list[Change]:
        if isinstance(subject, Namespace):
            self.query.cache_clear()
            return [Change(On.NamespaceUpdate)]
        if isinstance(subject, Budget):
            self.budgets.replace(old, new, lambda uid: uid in self.pods and not self.pods[uid].terminating)
            for budget in filter(None, (old, new)):
                self._touch_pods_of(budget)
            return [Change(On.BudgetUpdate)]
        if isinstance(subject, Workload):
            self.workloads.replace(old, new)
            return [Change(On.WorkloadUpdate)]
        if isinstance(subject, WebhookRecord):
            return [Change(On.WebhookUpdate)]
        if isinstance(subject, PodGroup):
            self.gangs.version += 1
            return [Change(On.GangUpdate, record=subject)]
        if not isinstance(subject, STORAGE_RECORDS):
            return []
        freed = self.storage.replace(old, new)
        return [Change(On.StorageUpdate, record=record) for record in (subject, freed) if record]

    def record_eviction(self, pod: Pod, *, evicted: bool) -> None:
        self.budgets.record(pod, evicted=evicted)
        for budget in self.budgets.covering(pod):
            self._touch_pods_of(budget)

    def _touch_pods_of(self, budget: Budget) -> None:
        for row in self.counts.matching(PodQuery(frozenset([budget.namespace]), budget.selector)).nonzero()[0]:
            self.nodes.all_changes.record(int(row))

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes, on leaving, every `set_pod` made inside."""
        outer, undo = self._undo, list[tuple[str, Pod | None]]()
        self._undo, was_in_trial, self.in_trial = undo, self.in_trial, True
        try:
            yield
        finally:
            self._undo = None
            for uid, pod in reversed(undo):
                self.set_pod(uid, pod)
            self._undo, self.in_trial = outer, was_in_trial

    def _charge(self, pod: Pod, sign: int) -> int:
        row = self.nodes.charge(pod, sign)
        self._count(pod, row, sign)
        return row

    def _count(self, pod: Pod, row: int, sign: int) -> None:
        self.counts.count(pod, row, sign)
        self.storage.count(pod, sign)
        if pod.group and not pod.terminating:
            self.gangs.count(pod.group, pod, sign)
        if count := self.priorities.get(priority := pod.spec.priority, 0) + sign:
            self.priorities[priority] = count
        else:
            del self.priorities[priority]


def _is_no_news(known: Node | Record | None, subject: Node | Record, exists: bool) -> bool:
    return known == subject if exists else known is None or known.uid != subject.uid


def _charged_alike(old: Pod, new: Pod) -> bool:
    return (
        (old.terminating, old.claims, old.disks) == (new.terminating, new.claims, new.disks)
        # Cohorts are keyed by labels in order, so a mere reordering must move the pod too.
        and (old.labels is new.labels or list(old.labels.items()) == list(new.labels.items()))
        and (old.spec.requests, old.spec.affinity, old.spec.host_ports)
        == (new.spec.requests, new.spec.affinity, new.spec.host_ports)
    )
