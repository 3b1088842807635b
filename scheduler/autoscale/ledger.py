"""Who holds how much of each node. It follows the cluster's pods, trials included, and outlives a configuration.

Every change of an account is followed by `book`, which takes its old part out of the totals and puts the new one in.
A node may be past its size. That is legal: nothing more is placed or granted there.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from scheduler.autoscale.accounts import Account, Totals
from scheduler.autoscale.runners import APPROVED, runner_of
from scheduler.autoscale.settings import Settings
from scheduler.autoscale.sizes import RESOURCES, ZERO, Size
from scheduler.cache.arrays import Ints
from scheduler.cache.change import Change, On
from scheduler.cache.cluster import Cluster
from scheduler.cache.nodes import SCORED_MAX
from scheduler.model.kinds import VIRTUAL_MACHINE
from scheduler.model.objects import Annotated, Node, Pod, Record

Key = tuple[str, str]  # namespace and name

_NOTHING = Totals()


class _Booking(NamedTuple):
    node_name: str
    row: int
    part: Totals


class Ledger:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.settings = settings
        self.started = False  # until then, each bound pod that we see was bound before our time
        self.accounts: dict[str, Account] = {}  # by UID
        self.by_name: dict[Key, Account] = {}
        self.by_vm: defaultdict[Key, dict[str, Account]] = defaultdict(dict)
        # For Neon's metrics. They are here to outlive the plugin's instance.
        self.calls: Counter[tuple[str, ...]] = Counter()
        self.failed_calls: Counter[tuple[str, ...]] = Counter()
        self.should_deny: Counter[str] = Counter()  # by node
        # The running scheduler listens to these.
        self.on_node_change: Callable[[str], None] = lambda _name: None
        self.on_vm_change: Callable[[Key], None] = lambda _key: None
        self.on_vm_bound: Callable[[Key], None] = lambda _key: None
        self.on_fault: Callable[[Pod, str], None] = lambda _pod, _fault: None
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._vms: dict[Key, Annotated] = {}
        self._bookings: dict[str, _Booking] = {}
        self._totals: dict[str, Totals] = {}  # by node name
        self._columns: Ints = np.zeros((4, 0), np.int64)

    def totals(self, node_name: str) -> Totals:
        return self._totals.get(node_name, _NOTHING)

    def part(self, account: Account) -> Totals:
        return self._bookings[account.pod.uid].part

    def size_of(self, node_name: str) -> Size:
        node = self._nodes.get(node_name)
        return Size(*(node.allocatable.get(name, 0) for name in RESOURCES)) if node else ZERO

    def on_node(self, node_name: str) -> list[Account]:
        pods = self._nodes.pods(self._nodes.row_of[node_name]) if node_name in self._nodes.row_of else []
        return [self.accounts[pod.uid] for pod in pods if not self.ignores(pod)]

    def running(self, vm: Key) -> list[Account]:
        """Two pods run a VM that migrates."""
        return [account for account in self.by_vm.get(vm, {}).values() if not account.pod.terminating]

    def columns(self) -> tuple[Ints, Ints]:
        """`occupied` and `reserved`, each by resource and row."""
        if self._columns.shape[1] < len(self._nodes.all_rows):
            self._columns = np.pad(self._columns, ((0, 0), (0, len(self._nodes.all_rows) - self._columns.shape[1])))
        return self._columns[:2], self._columns[2:]

    def ignores(self, pod: Pod) -> bool:
        return pod.namespace in self.settings.ignored_namespaces

    def is_ours(self, pod: Pod) -> bool:
        return pod.spec.scheduler_name == self.settings.args.scheduler_name

    def account_for(self, pod: Pod) -> Account:
        """As it would be if the pod were placed now."""
        runner = runner_of(pod) if pod.owners else None
        return Account(pod, runner, self._vms.get(runner.vm) if runner else None)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> list[Change]:
        if self._cluster.in_trial:  # accounts stay as they are, since the trial will be undone
            if old:
                self._post(old.uid, None)
            if new:
                self._post(new.uid, self._booking(self.accounts.get(new.uid) or self.account_for(new), new))
            return []
        earlier = self._close(old) if old else None
        if new is None:
            assert old is not None
            self._post(old.uid, None)
            return []
        changes = self.book(self._open(new, earlier))
        return changes if old and old.node_name == new.node_name else []

    def object_changed(self, old: Node | Record | None, new: Node | Record | None) -> list[Change]:
        if isinstance(new, Node):
            self.on_node_change(new.name)
        elif isinstance(old, Node):
            self.should_deny.pop(old.name, None)
        subject = new or old
        if not (isinstance(subject, Annotated) and subject.kind == VIRTUAL_MACHINE.name):
            return []
        return self._set_vm(subject, exists=new is not None)

    def writing_to(self, vm: Key) -> None:
        for account in self.by_vm.get(vm, {}).values():
            account.in_doubt = True

    def vm_written(self, vm: Annotated) -> list[Change]:
        """The reply to a write of ours, which may come before the watch shows it, or after the VM's deletion."""
        for account in self.by_vm.get((vm.namespace, vm.name), {}).values():
            account.in_doubt = False
        known = self._vms.get((vm.namespace, vm.name))
        return self._set_vm(vm, exists=True) if known and known.uid == vm.uid else []

    def forget_decisions(self) -> list[Change]:
        """For a leader that is one no longer: from now on the annotations are the truth again."""
        changes = []
        for account in self.accounts.values():
            if account.grant or account.chosen:
                # A permit that it came with may never have been written down.
                account.unknown_grant |= bool(account.grant) and not account.recorded(APPROVED)
                account.grant, account.chosen, account.pressure = None, False, ZERO
                changes += self.book(account)
        return changes

    def book(self, account: Account) -> list[Change]:
        """Returns a change if that freed room."""
        pod, old = account.pod, self._bookings.get(account.pod.uid)
        if self.accounts.get(pod.uid) is not account:  # it left while a write was under way
            return []
        new = self._booking(account, pod)
        if new != old:
            self._post(pod.uid, new)
            self._nodes.touch(pod.node_name)
        freed = old and (new.part.occupied.cpu < old.part.occupied.cpu or new.part.occupied.mem < old.part.occupied.mem)
        return [Change(On.AssignedPodUpdate, new.row, pod, pod)] if freed else []

    def _open(self, pod: Pod, earlier: Account | None) -> Account:
        account = fresh = self.account_for(pod)
        runner, known_faults = fresh.runner, earlier.runner.faults if earlier and earlier.runner else []
        if earlier:
            # NeonVM before v0.42 makes a migration the controller of its source, too, once the VM has left.
            if runner and runner.role and earlier.runner and earlier.runner.role == "source":
                runner = runner._replace(role="source")
            account = earlier
            account.pod, account.runner, account.vm = pod, runner, None if earlier.vm_deleted else fresh.vm
        else:
            account.unknown_grant = not self.started and self.is_ours(pod)
        if not (runner and runner.scales):
            account.grant, account.pressure, account.unknown_grant = None, ZERO, False
        self.accounts[pod.uid] = self.by_name[pod.namespace, pod.name] = account
        if runner:
            if runner.role:
                account.unknown_grant = account.chosen = False
            self.by_vm[runner.vm][pod.uid] = account
            for fault in runner.faults:
                if fault not in known_faults:
                    self.on_fault(pod, fault)
        self.on_node_change(pod.node_name)
        return account

    def _close(self, pod: Pod) -> Account:
        account = self.accounts.pop(pod.uid)
        if self.by_name.get((pod.namespace, pod.name)) is account:
            del self.by_name[pod.namespace, pod.name]
        if account.runner:
            del self.by_vm[account.runner.vm][pod.uid]
            if not self.by_vm[account.runner.vm]:
                del self.by_vm[account.runner.vm]
        self.on_node_change(pod.node_name)
        return account

    def _set_vm(self, vm: Annotated, *, exists: bool) -> list[Change]:
        key = vm.namespace, vm.name
        known = self._vms.get(key)
        with suppress(ValueError):  # files need have no versions
            if exists and known and known.uid == vm.uid and int(vm.version) < int(known.version):
                return []
        self._vms[key] = vm
        if not exists:
            del self._vms[key]
        changes = []
        for account in self.by_vm.get(key, {}).values():
            assert account.runner is not None
            # After a deletion, a new VM of the same name is not this pod's.
            account.vm_deleted = not exists or (account.vm_deleted and account.runner.vm_uid != vm.uid)
            account.vm = None if account.vm_deleted else vm
            changes += self.book(account)
            self.on_node_change(account.pod.node_name)
        if key not in self.by_vm and known and known.annotations.get(APPROVED) != vm.annotations.get(APPROVED):
            changes.append(Change(On.WorkloadUpdate))  # its pod may be waiting for room
        self.on_vm_change(key)
        return changes

    def _booking(self, account: Account, pod: Pod) -> _Booking:
        part = account.totals()
        part = Totals(occupied=part.occupied) if self.ignores(pod) else part
        return _Booking(pod.node_name, self._nodes.row_of[pod.node_name], part)

    def _post(self, uid: str, new: _Booking | None) -> None:
        if old := self._bookings.pop(uid, None):
            self._add(old, -1)
        if new:
            self._bookings[uid] = new
            self._add(new, +1)
            if not self._cluster.in_trial:
                self.on_node_change(new.node_name)

    def _add(self, booking: _Booking, sign: int) -> None:
        name = booking.node_name
        totals = self._totals[name] = Totals._make(
            total if part is ZERO else Size(total[0] + sign * part[0], total[1] + sign * part[1])
            for total, part in zip(self.totals(name), booking.part, strict=True)
        )
        if totals == _NOTHING:
            del self._totals[name]
        self.columns()
        # One past the largest size that a column holds, so that an absurd amount fits nowhere and wraps nothing.
        self._columns[:, booking.row] = [min(amount, SCORED_MAX + 1) for amount in totals.occupied + totals.reserved]
