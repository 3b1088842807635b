"""How many pods of a given sort each node holds, kept up to date as pods come and go.

The counts themselves are sparse tallies: one per cohort of pods with equal labels, one per distinct affinity term and
one per host port. A rule reads a dense array, which sums some tallies and follows their changes until it is evicted.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterable

import numpy as np

from scheduler.cache.arrays import Ints, array_limit
from scheduler.cache.label_index import ByLabels, BySelector
from scheduler.cache.nodes import NodeTable
from scheduler.model.objects import DiskLock, Pod
from scheduler.model.rules import AffinityTerm, HostPort
from scheduler.model.selectors import Labels, PodQuery, Value

_FEW_ROWS = 8  # not worth an array: one pod may carry thousands of terms


class _Cohort(Value, frozen=True):
    namespace: str
    labels: tuple[tuple[str, str], ...]
    terminating: bool

    def meets(self, query: PodQuery) -> bool:
        return query.matches(self.namespace, dict(self.labels), self.terminating)


_Sort = _Cohort | AffinityTerm | HostPort | DiskLock


class _Tally:
    __slots__ = ("by_row", "followers")

    def __init__(self) -> None:
        self.by_row: dict[int, int] = {}
        self.followers: set[_Dense] = set()

    def add(self, row: int, sign: int) -> None:
        self.by_row[row] = self.by_row.get(row, 0) + sign
        if not self.by_row[row]:
            del self.by_row[row]
        for dense in self.followers:
            dense.counts[row] += sign


class _Dense:
    __slots__ = ("counts", "sources")

    def __init__(self, rows: int) -> None:
        self.counts: Ints = np.zeros(rows, np.int32)  # half the memory to pull through the processor's cache
        self.sources: set[_Tally] = set()

    def follow(self, tally: _Tally) -> None:
        self.sources.add(tally)
        tally.followers.add(self)
        for row, count in tally.by_row.items():
            self.counts[row] += count


class PodCounts:
    """The arrays that this returns are its own: read them, and do not keep them."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._tallies: dict[_Sort, _Tally] = {}
        self._cohorts: ByLabels[_Cohort] = ByLabels()
        self._terms: BySelector[AffinityTerm] = BySelector()
        self._ports: dict[int, set[HostPort]] = {}
        self._dense: OrderedDict[Hashable, _Dense] = OrderedDict()
        self._queries: BySelector[PodQuery] = BySelector()
        self._length = len(nodes.nodes)

    def matching(self, query: PodQuery) -> Ints:
        """Per node, the pods that meet the query."""
        dense = self._cached(query)
        if dense is None:
            cohorts = self._cohorts.candidates(query.namespaces, query.selector)
            dense = self._build(query, (cohort for cohort in cohorts if cohort.meets(query)))
            self._queries.add(query, query.namespaces, query.selector)
        return dense.counts

    def carrying(self, rule: AffinityTerm | HostPort | DiskLock) -> Ints:
        """Per node, the pods that have this term, or hold this port or disk."""
        return (self._cached(rule) or self._build(rule, [rule] if rule in self._tallies else [])).counts

    def weighed(self, weights: Iterable[tuple[PodQuery | AffinityTerm, int]]) -> Ints:
        """Per node, the sum over pods that meet these queries or carry these terms. This array is the caller's."""
        total = np.zeros(len(self._nodes.nodes), np.int32)
        for others, weight in weights:
            if isinstance(others, PodQuery):
                total += self.matching(others) * weight
            elif (tally := self._tallies.get(others)) and len(tally.by_row) > _FEW_ROWS:
                total += self.carrying(others) * weight
            elif tally:
                for row, count in tally.by_row.items():
                    total[row] += count * weight
        return total

    def terms_selecting(self, pod: Pod, namespace_labels: Labels) -> list[AffinityTerm]:
        """The distinct affinity terms of placed pods that select this pod."""
        return [term for term in self.terms_by_labels(pod) if term.covers(pod.namespace, namespace_labels)]

    def terms_by_labels(self, pod: Pod) -> list[AffinityTerm]:
        """Those that select it if they cover its namespace."""
        return [term for term in self._terms.candidates(pod.namespace, pod.labels) if term.selector.matches(pod.labels)]

    def ports_numbered(self, number: int) -> Iterable[HostPort]:
        return self._ports.get(number, ())

    def count(self, pod: Pod, row: int, sign: int) -> None:
        self._drop_outgrown()
        cohort = _Cohort(pod.namespace, tuple(pod.labels.items()), pod.terminating)
        keys: tuple[_Sort, ...] = (cohort, *pod.spec.affinity, *pod.spec.host_ports)
        for disk in pod.disks:
            keys += tuple(DiskLock(lock, disk.read_only) for lock in disk.locks)
        for key in keys:
            tally = self._tallies.get(key) or self._open(key, pod)
            tally.add(row, sign)
            if not tally.by_row:
                self._close(key, pod)

    def _open(self, key: _Sort, pod: Pod) -> _Tally:
        tally = self._tallies[key] = _Tally()
        readers: list[Hashable] = [key]
        if isinstance(key, _Cohort):
            self._cohorts.add(key, pod.namespace, pod.labels)
            readers = [query for query in self._queries.candidates(pod.namespace, pod.labels) if key.meets(query)]
        elif isinstance(key, AffinityTerm):
            self._terms.add(key, key.namespaces if key.namespace_selector is None else None, key.selector)
        elif isinstance(key, HostPort):
            self._ports.setdefault(key.number, set()).add(key)
        for reader in readers:
            if reader in self._dense:
                self._dense[reader].follow(tally)
        return tally

    def _close(self, key: _Sort, pod: Pod) -> None:
        tally = self._tallies.pop(key)
        for dense in tally.followers:
            dense.sources.remove(tally)
        if isinstance(key, _Cohort):
            self._cohorts.remove(key, pod.namespace, pod.labels)
        elif isinstance(key, AffinityTerm):
            self._terms.remove(key)
        elif isinstance(key, HostPort):
            self._ports[key.number].remove(key)
            if not self._ports[key.number]:
                del self._ports[key.number]

    def _cached(self, key: Hashable) -> _Dense | None:
        self._drop_outgrown()
        dense = self._dense.get(key)
        if dense:
            self._dense.move_to_end(key)
        return dense

    def _build(self, key: Hashable, sources: Iterable[_Sort]) -> _Dense:
        if len(self._dense) >= array_limit(self._length):
            self._evict_oldest()
        dense = self._dense[key] = _Dense(self._length)
        for source in sources:
            dense.follow(self._tallies[source])
        return dense

    def _evict_oldest(self) -> None:
        key, dense = self._dense.popitem(last=False)
        for tally in dense.sources:
            tally.followers.remove(dense)
        if isinstance(key, PodQuery):
            self._queries.remove(key)

    def _drop_outgrown(self) -> None:
        if self._length != len(self._nodes.nodes):
            self._length = len(self._nodes.nodes)
            while self._dense:
                self._evict_oldest()
