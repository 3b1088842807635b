"""One method of a `NodePlugin` over many nodes, called only for those whose answer is not known."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scheduler.cache.arrays import Mask, Rows, array_limit
from scheduler.cache.nodes import NodeTable
from scheduler.custom.views import NodeView, NodeViews, PodView


@dataclass(slots=True)
class _Kept:
    values: NDArray[Any]
    known: Mask
    versions: tuple[int, int]  # of the changes of nodes, and of all changes


class Answers:
    """Unlike `Memo`, it never asks about a node that it was not asked about: a score may rely on the filter."""

    def __init__(
        self, nodes: NodeTable, views: NodeViews, ask: Callable[[PodView, NodeView], float], dtype: DTypeLike
    ) -> None:
        # Until the method has looked at a node's pods, none of its answers can depend on them.
        self.reads_pods = False
        self._nodes = nodes
        self._views = views
        self._ask = ask
        self._dtype = dtype
        self._kept: OrderedDict[Hashable, _Kept] = OrderedDict()

    def clear(self) -> None:
        self._kept.clear()

    def get(self, key: Hashable, pod: PodView, rows: Rows) -> NDArray[Any]:
        kept = self._current(key)
        known = kept.known.take(rows)
        if not known.all():
            missing = rows[~known]
            kept.values[missing] = self.afresh(pod, missing.tolist())
            kept.known[missing] = True
        return kept.values.take(rows)

    def afresh(self, pod: PodView, rows: list[int]) -> list[float]:
        ask, view, values = self._ask, self._views.get, list[float]()
        pod_reads = self._views.pod_reads
        try:
            for row in rows:
                values.append(ask(pod, view(row)))
        except Exception as error:
            error.add_note(f"on node {self._nodes.name(rows[len(values)])}")
            raise
        finally:
            self.reads_pods |= self._views.pod_reads != pod_reads
        return values

    def _current(self, key: Hashable) -> _Kept:
        logs, size = (self._nodes.node_changes, self._nodes.all_changes), len(self._nodes.all_rows)
        kept, versions = self._kept.pop(key, None), (logs[0].version, logs[1].version)
        changed = logs[self.reads_pods].since(kept.versions[self.reads_pods]) if kept else None
        if kept and changed is not None:
            kept.known[changed], kept.versions = False, versions
        else:
            kept = _Kept(np.zeros(size, self._dtype), np.zeros(size, bool), versions)
        self._kept[key] = kept
        if len(self._kept) > array_limit(size):
            self._kept.popitem(last=False)
        return kept
