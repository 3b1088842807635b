"""The devices that each node can reach, and who has them.

A device is taken while a claim's allocation names it, or a promise does. A promise lives from Reserve until the watch
shows its claim allocated or gone, or until its last pod gives up and no write of it can still be applied.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scheduler.cache.arrays import Mask
from scheduler.cache.change import Change, On
from scheduler.cache.change_log import ChangeLog
from scheduler.cache.cluster import Cluster
from scheduler.cache.indexes import file_under
from scheduler.cache.matching import meets_rules
from scheduler.devices.selectors import Verdict, verdicts
from scheduler.model.devices import Allocation, Device, DeviceClaim, DeviceClass, DeviceId, PoolId, Slice
from scheduler.model.kinds import DEVICE_CLAIM, DEVICE_CLASS
from scheduler.model.objects import Node, Pod, Record

Key = tuple[str, str]  # a claim's namespace and name

_MOST_SELECTIONS = 64  # remembered for one slice


@dataclass(slots=True)
class Promise:
    allocation: Allocation
    document: dict[str, Any]  # as the claim's status is to have it
    pods: set[str] = field(default_factory=set)
    written_over: int | None = None  # the claim's version on which a write is conditional, until the watch passes it


@dataclass(slots=True, eq=False)
class Offer:
    """A slice of its pool's newest generation."""

    slice: Slice
    flaw: str  # of its pool
    usable: bool
    _verdicts: dict[tuple[str, ...], tuple[Verdict, ...]] = field(default_factory=dict)

    def judged(self, expressions: tuple[str, ...]) -> Iterable[tuple[Device, Verdict]]:
        if expressions not in self._verdicts:
            if len(self._verdicts) >= _MOST_SELECTIONS:
                del self._verdicts[next(iter(self._verdicts))]
            self._verdicts[expressions] = verdicts(expressions, self.slice.devices)
        return zip(self.slice.devices, self._verdicts[expressions], strict=True)


class _Shared(NamedTuple):
    version: int
    offers: list[tuple[Offer, Mask]]


class Inventory:
    def __init__(self, cluster: Cluster) -> None:
        self.changes = ChangeLog()  # the rows on which a claim might now fare differently
        self.claims: Mapping[Key, DeviceClaim] = cluster.records[DEVICE_CLAIM.key]
        self.classes: Mapping[Key, DeviceClass] = cluster.records[DEVICE_CLASS.key]
        self.extended_resources: dict[str, str] = {}  # that pods may ask for in place of a claim, each with its class
        self.promises: dict[str, Promise] = {}  # by the claim's UID
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._row_count = len(cluster.nodes.all_rows)
        self._slices: dict[PoolId, dict[str, Slice]] = {}
        self._pools: dict[PoolId, list[Offer]] = {}
        self._local: dict[str, dict[str, Offer]] = {}  # by node
        self._shared: dict[str, Offer] = {}
        self._shared_reach: _Shared | None = None
        self._holders: dict[DeviceId, dict[str, Key]] = {}  # by the claims' UIDs; more than one after a lost race
        self._users: dict[Key, dict[str, Pod]] = {}  # the placed pods

    def offers(self, row: int) -> list[Offer]:
        """The node's own first, to spare those that other nodes could use."""
        local = list(self._local.get(self._nodes.name(row), {}).values())
        if not self._shared:
            return local
        nodes, version = self._nodes, self._nodes.node_changes.version
        if self._shared_reach is None or self._shared_reach.version != version:
            reaches = {each.slice.reach for each in self._shared.values()}
            masks = {reach: meets_rules(nodes, reach, nodes.all_rows) for reach in reaches}
            self._shared_reach = _Shared(version, [(each, masks[each.slice.reach]) for each in self._shared.values()])
        return local + [offer for offer, reached in self._shared_reach.offers if reached[row]]

    def is_taken(self, device: DeviceId) -> bool:
        holders = self._holders.get(device)
        if holders and (ended := self._cluster.supposed_ended):
            return not all((users := self.consumers(self.claims[key])) and users <= ended for key in holders.values())
        return bool(holders)

    def allocation_of(self, claim: DeviceClaim) -> Allocation | None:
        promise = self.promises.get(claim.uid)
        return claim.allocation or (promise.allocation if promise else None)

    def consumers(self, claim: DeviceClaim) -> set[str]:
        """With the pods that are still to be written there."""
        return {*claim.consumers, *self._users.get((claim.namespace, claim.name), ())}

    def rival_of(self, claim: DeviceClaim) -> str:
        """What to say if another claim has one of its devices too."""
        allocation = self.allocation_of(claim)
        for device in allocation.devices if allocation else ():
            for uid, key in self._holders[device].items():
                if uid != claim.uid:
                    return f"device {'/'.join(device)} is also allocated to resourceclaim {'/'.join(key)}"
        return ""

    def promise(self, claim: DeviceClaim, promise: Promise) -> None:
        self.promises[claim.uid] = promise
        self._hold(claim, promise.allocation, held=True)

    def withdraw(self, claim: DeviceClaim, pod_uid: str) -> None:
        if promise := self.promises.get(claim.uid):
            promise.pods.discard(pod_uid)
            if not promise.pods and promise.written_over is None:
                self._hold(claim, self.promises.pop(claim.uid).allocation, held=False)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> list[Change]:
        for pod, kept in ((old, None), (new, new)):
            if pod and pod.device_claims:
                for ref in pod.device_claims:
                    file_under(self._users, (pod.namespace, ref.name), pod.uid, kept)
                if pod.uid in self._cluster.supposed_ended:
                    self._touch_devices_of(pod)
        self._follow_growth()
        return []

    def object_changed(self, old: Node | Record | None, new: Node | Record | None) -> list[Change]:
        subject = new or old
        if isinstance(subject, Node):
            self._follow_growth()
            if not (isinstance(old, Node) and isinstance(new, Node) and old.labels == new.labels):
                self._touch(subject.name)
        elif isinstance(subject, DeviceClass):
            self.changes.forget()
            self.extended_resources = {
                name: each.name
                for each in self.classes.values()
                for name in (each.extended_resource, f"deviceclass.resource.kubernetes.io/{each.name}")
            }
            return [Change(On.DeviceUpdate)]
        elif isinstance(subject, Slice):
            for record, kept in ((old, None), (new, new)):
                if isinstance(record, Slice):
                    file_under(self._slices, record.pool, record.name, kept)
            # The old pool first, or taking its offer out would take the new one of the same name.
            for pool in dict.fromkeys(record.pool for record in (old, new) if isinstance(record, Slice)):
                self._index(pool)
            return [Change(On.DeviceUpdate)]
        elif isinstance(subject, DeviceClaim):
            return self._claim_changed(subject, old, new)
        return []

    def _claim_changed(self, subject: DeviceClaim, old: Any, new: Any) -> list[Change]:
        before = self.allocation_of(old) if old else None
        if old and (promise := self.promises.get(old.uid)):
            if new and promise.written_over is not None and int(new.version) > promise.written_over:
                promise.written_over = None
            is_wanted = promise.pods or promise.written_over is not None
            if not (new and new.uid == old.uid and is_wanted) or new.allocation:
                del self.promises[old.uid]
        after = self.allocation_of(new) if new else None
        changes = [Change(On.DeviceUpdate, about=(DEVICE_CLAIM.key, subject.namespace, subject.name))]
        if before == after and old and new and old.uid == new.uid:
            return changes
        if before:
            self._hold(old, before, held=False)
        if after:
            self._hold(new, after, held=True)
        return [*changes, Change(On.DeviceUpdate)] if before else changes

    def _hold(self, claim: DeviceClaim, allocation: Allocation, *, held: bool) -> None:
        for device in allocation.devices:
            file_under(self._holders, device, claim.uid, (claim.namespace, claim.name) if held else None)
        self._touch_pools(allocation)

    def _touch_devices_of(self, pod: Pod) -> None:
        for ref in pod.device_claims:
            if (claim := self.claims.get((pod.namespace, ref.name))) and (allocation := self.allocation_of(claim)):
                self._touch_pools(allocation)

    def _touch_pools(self, allocation: Allocation) -> None:
        for pool in {device[:2] for device in allocation.devices}:
            for offer in self._pools.get(pool, ()):
                self._touch(offer.slice.node_name)

    def _touch(self, node_name: str) -> None:
        """No name stands for every node."""
        if not node_name:
            self.changes.forget()
        elif node_name in self._nodes.row_of:
            self.changes.record(self._nodes.row_of[node_name])

    def _follow_growth(self) -> None:
        if self._row_count != len(self._nodes.all_rows):
            self._row_count = len(self._nodes.all_rows)
            self.changes.forget()

    def _index(self, pool: PoolId) -> None:
        gone, offers = self._pools.pop(pool, []), list(_offers(self._slices.get(pool, {}).values()))
        if offers:
            self._pools[pool] = offers
        for offer, kept in (*((each, None) for each in gone), *((each, each) for each in offers)):
            name, node_name = offer.slice.name, offer.slice.node_name
            self._touch(node_name)
            if node_name:
                file_under(self._local, node_name, name, kept)
                continue
            self._shared_reach = None
            self._shared.pop(name, None)
            if kept:
                self._shared[name] = kept


def _offers(slices: Iterable[Slice]) -> Iterator[Offer]:
    newest = max((each.generation for each in slices), default=0)
    current = sorted((each for each in slices if each.generation == newest), key=lambda each: each.name)
    ids = [device.id for each in current for device in each.devices]
    is_valid = len(set(ids)) == len(ids)
    for each in current:
        flaw = "is being updated" if len(current) != each.pool_size else ""
        yield Offer(each, flaw if is_valid else "names a device twice", is_valid)
