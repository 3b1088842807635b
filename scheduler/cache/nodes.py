"""The node table: one row per node name, with its resources and labels as columns.

A row lives while its node exists or a pod is charged to its name, and is then reused. `present` tells which rows
have a node. Exact totals are Python integers; the columns hold copies that are clamped so that they cannot wrap.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Ints, Mask, Rows, array_limit
from scheduler.cache.change_log import ChangeLog
from scheduler.cache.column import Column
from scheduler.model.objects import Node, Pod, Requests
from scheduler.model.rules import Taint

V = TypeVar("V", bound=Hashable)
T = TypeVar("T", bound=np.generic)

# Scores add two amounts and multiply by 100, which must stay within 64 bits. This is 32Pi.
SCORED_MAX = 2**55


class Resource:
    """One resource on every node. `free` is exact; the other amounts serve scores, and stop at SCORED_MAX."""

    def __init__(self, rows: int) -> None:
        self.offered: Mask = np.zeros(rows, bool)
        self.offering_nodes = 0
        self.free: Ints = np.zeros(rows, np.int64)
        self.allocatable: Ints = np.ones(rows, np.int64)  # 1 where it is not offered, so that it can always divide
        self.requested: Ints = np.zeros(rows, np.int64)
        self.assumed: Ints = np.zeros(rows, np.int64)  # requested, with a small default for containers that ask nothing

    def grow(self, added: int) -> None:
        for name, blank in vars(Resource(added)).items():
            if isinstance(blank, np.ndarray):
                setattr(self, name, np.concatenate((getattr(self, name), blank)))

    def set_allocatable(self, row: int, amount: int) -> None:
        self.offering_nodes += (amount > 0) - bool(self.offered[row])
        self.offered[row] = amount > 0
        self.allocatable[row] = min(amount or 1, SCORED_MAX)


@dataclass(slots=True)
class _Slot:
    name: str
    pods: dict[str, Pod] = field(default_factory=dict)
    requested: dict[str, int] = field(default_factory=dict)
    assumed: dict[str, int] = field(default_factory=dict)

    def add_up(self, requests: Requests, sign: int) -> None:
        for totals, parts in ((self.requested, (("pods", 1), *requests.amounts)), (self.assumed, requests.resident)):
            for resource, amount in parts:
                if total := totals.get(resource, 0) + sign * amount:
                    totals[resource] = total
                else:
                    totals.pop(resource, None)


@dataclass(slots=True)
class Image:
    size_bytes: int  # as the first node reported it, which is the one that kube-scheduler keeps
    rows: set[int] = field(default_factory=set)


class NodeTable:
    def __init__(self) -> None:
        self.nodes: list[Node | None] = []
        self.row_of: dict[str, int] = {}
        self.count = 0
        self.images: dict[str, Image] = {}
        self.node_changes = ChangeLog()
        self.all_changes = ChangeLog()  # of a node, or of the pods on it
        self._slots: list[_Slot] = []
        self._unused: list[int] = []
        self._resources: dict[str, Resource] = {}
        self._columns: OrderedDict[str, Column[Any]] = OrderedDict()
        self._label_keys: Counter[str] = Counter()
        self._grow()

    def get(self, name: str) -> Node | None:
        row = self.row_of.get(name)
        return None if row is None else self.nodes[row]

    def name(self, row: int) -> str:
        return self._slots[row].name

    def names_of(self, rows: Rows) -> list[str]:
        slots = self._slots
        return [slots[row].name for row in rows.tolist()]

    def rows_of(self, names: Iterable[str]) -> list[int]:
        """Of those that are known."""
        return [row for row in map(self.row_of.get, names) if row is not None]

    def pods(self, row: int) -> list[Pod]:
        return list(self._slots[row].pods.values())

    def requested(self, row: int) -> Mapping[str, int]:
        """The exact total of each resource that the row's pods ask for, and their number under "pods"."""
        return self._slots[row].requested

    def at(self, per_row: NDArray[T], rows: Rows) -> NDArray[T]:
        """`per_row[rows]`, but without a copy when that is all of them."""
        return per_row if rows is self.all_rows else per_row[rows]

    def resource(self, name: str) -> Resource:
        return self._resources.get(name, self._not_offered)

    def column(self, key: str, read: Callable[[Node], V | None]) -> Column[V]:
        """The column of `read`'s values, built on first use and kept up to date while it is in use."""
        column = self._columns.get(key)
        if column is None:
            if len(self._columns) >= array_limit(len(self.nodes)):
                self._columns.popitem(last=False)
            column = self._columns[key] = Column(read, self.nodes)
        self._columns.move_to_end(key)
        return column

    def label(self, key: str) -> Column[str]:
        if key not in self._label_keys:  # a pod may name any number of these
            return self.column("nothing", lambda _: None)
        return self.column(f"label {key}", lambda node: node.labels.get(key))

    def names(self) -> Column[str]:
        return self.column("name", lambda node: node.name)

    def taints(self) -> Column[tuple[Taint, ...]]:
        return self.column("taints", lambda node: node.taints)

    def set_node(self, name: str, node: Node | None) -> int:
        """Adds, replaces or removes the node of this name, and returns its row."""
        row = self._claim(name)
        old, self.nodes[row] = self.nodes[row], node
        self.present[row] = node is not None
        self.count += (node is not None) - (old is not None)
        self._index_images(row, old, node)
        self._label_keys.update(node.labels.keys() if node else ())
        for key in old.labels if old else ():
            self._label_keys[key] -= 1
            if not self._label_keys[key]:
                del self._label_keys[key]
        for column in self._columns.values():
            column.update(row, node)
        offers = node.allocatable if node else {}
        for resource in {*(old.allocatable if old else ()), *offers}:
            if resource not in self._resources:
                self._add_resource(resource)
            self._resources[resource].set_allocatable(row, offers.get(resource, 0))
            self._publish(row, resource)
        self.node_changes.record(row)
        self._changed(row)
        return row

    def charge(self, pod: Pod, sign: int) -> int:
        """Adds the pod to its node's totals (+1) or takes it off them (-1), and returns the node's row."""
        row = self._claim(pod.node_name)
        slot = self._slots[row]
        if sign > 0:
            slot.pods[pod.uid] = pod
        else:
            del slot.pods[pod.uid]
        requests = pod.spec.requests
        slot.add_up(requests, sign)
        for resource in dict((("pods", 1), *requests.amounts, *requests.resident)):
            self._publish(row, resource)
        self._changed(row)
        return row

    def charge_all(self, pods: Iterable[Pod]) -> None:
        """As `charge` for each, but a node's columns are written once."""
        by_node = defaultdict[str, list[Pod]](list)
        for pod in pods:
            by_node[pod.node_name].append(pod)
        for name, there in by_node.items():
            slot = self._slots[row := self._claim(name)]
            for pod in there:
                slot.pods[pod.uid] = pod
                slot.add_up(pod.spec.requests, +1)
            for resource in self._resources:
                self._publish(row, resource)
            self._changed(row)

    def touch(self, name: str) -> None:
        """Something besides the node and its pods has changed what is true of it."""
        if name in self.row_of:
            self.all_changes.record(self.row_of[name])

    def refresh(self, pod: Pod) -> None:
        """Keeps a newer copy of a pod that is charged exactly as before."""
        self._slots[self.row_of[pod.node_name]].pods[pod.uid] = pod

    def _publish(self, row: int, name: str) -> None:
        columns = self._resources.get(name)
        if columns is None:
            return
        slot, node = self._slots[row], self.nodes[row]
        allocatable = node.allocatable.get(name, 0) if node else 0
        requested = slot.requested.get(name, 0)
        assumed = slot.assumed.get(name, requested)
        columns.free[row] = allocatable - requested if allocatable > requested else 0
        columns.requested[row] = requested if requested < SCORED_MAX else SCORED_MAX
        columns.assumed[row] = assumed if assumed < SCORED_MAX else SCORED_MAX

    def _add_resource(self, name: str) -> None:
        """Only a resource that some node offers gets columns, so pods cannot make the table wider."""
        self._resources[name] = Resource(len(self.nodes))
        for row in self.row_of.values():
            self._publish(row, name)

    def _index_images(self, row: int, old: Node | None, new: Node | None) -> None:
        for name in old.images if old else ():
            self.images[name].rows.remove(row)
            if not self.images[name].rows:
                del self.images[name]
        for name, size_bytes in new.images.items() if new else ():
            if name not in self.images:
                self.images[name] = Image(size_bytes)
            self.images[name].rows.add(row)

    def _claim(self, name: str) -> int:
        row = self.row_of.get(name)
        if row is None:
            if not self._unused:
                self._grow()
            row = self.row_of[name] = self._unused.pop()
            self._slots[row].name = name
        return row

    def _changed(self, row: int) -> None:
        self.all_changes.record(row)
        slot = self._slots[row]
        if not slot.pods and self.nodes[row] is None:
            del self.row_of[slot.name]
            self._unused.append(row)

    def _grow(self) -> None:
        """Grows by an eighth: every array operation pays for the spare rows."""
        old = len(self.nodes)
        added = old // 8 + 16
        self.nodes += [None] * added
        self._slots += [_Slot("") for _ in range(added)]
        self._unused += reversed(range(old, old + added))
        self.all_rows: Rows = np.arange(old + added)
        self.present: Mask = np.array([node is not None for node in self.nodes])
        self._not_offered = Resource(old + added)
        for resource in self._resources.values():
            resource.grow(added)
        for column in self._columns.values():
            column.codes = np.pad(column.codes, (0, added))
        self.node_changes.forget()
        self.all_changes.forget()
