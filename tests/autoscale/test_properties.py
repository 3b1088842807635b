"""Random placements, requests, resizes, failed writes, late events and restarts, against a plain recount."""

import json
from collections import Counter, deque
from dataclasses import dataclass
from random import Random

import pytest

from scheduler.autoscale import grants
from scheduler.autoscale.runners import APPROVED
from scheduler.autoscale.sizes import Size
from scheduler.core.actions import Bind
from scheduler.model.quantity import parse_milli
from scheduler.testing import parse
from scheduler.testing.neon import runner, vm
from tests.support.neon import core_and_ledger, host

GI = 2**30
UNIT = Size(250, GI)
MOST = 16  # compute units, for a VM
NODES = {"a": 24, "b": 40}


def amounts(units):
    return Size(UNIT.cpu * units, UNIT.mem * units)


@dataclass
class Machine:
    """What is true of one VM. Its sizes are in compute units."""

    use: int
    factor: int
    node: str = ""
    permit: int | None = None  # the last that its agent was given
    annotations: dict | None = None  # on the VM
    copied: dict | None = None  # on its pod
    version: int = 0

    def recorded(self, annotations):
        given = json.loads((annotations or {}).get(APPROVED, '{"vCPUs": 0, "mem": 0}'))
        return Size(parse_milli(str(given["vCPUs"])), parse_milli(str(given["mem"])) // 1000)


class World:
    def __init__(self, seed):
        self.random = Random(seed)
        self.machines, self.serial, self.tally = {}, 0, Counter()
        self.restart()

    def restart(self):
        for name, (_, _, annotations) in getattr(self, "writes", {}).items():
            if self.random.random() < 0.5:  # the dead process's write got through
                self.apply(name, annotations)
        self.writes, self.bindings, self.late = {}, [], {"Pod": deque(), "VirtualMachine": deque()}
        nodes = [host(name, f"{250 * units}m", f"{units}Gi") for name, units in NODES.items()]
        objects = [each for name in self.machines for each in (self.pod(name), self.vm(name))]
        self.core, self.ledger = core_and_ledger(*nodes, *objects, started=False, randomize=True)
        self.ledger.started = True

    def pod(self, name):
        machine = self.machines[name]
        marks = {
            "annotations": dict(machine.copied or {}),
            "overcommit": {"cpu": machine.factor, "memory": machine.factor},
        }
        return runner(name, (f"{250 * machine.use}m", machine.use), on=machine.node, **marks)

    def vm(self, name):
        machine, manifest = self.machines[name], vm(name)
        manifest["metadata"] |= {
            "annotations": dict(machine.annotations or {}),
            "resourceVersion": str(machine.version),
        }
        return manifest

    def announce(self, manifest, exists=True):
        self.late[manifest["kind"]].append((parse(manifest), exists))

    def apply(self, name, annotations):
        if machine := self.machines.get(name):
            machine.annotations, machine.version = (machine.annotations or {}) | annotations, machine.version + 1
            self.announce(self.vm(name))

    def idle(self):
        """A running VM whose agent has no request under way."""
        names = [name for name, each in self.machines.items() if each.node and name not in self.writes]
        return self.random.choice(names) if names else None

    def create(self):
        self.serial += 1
        self.machines[name := f"vm{self.serial}"] = Machine(self.random.randint(1, 4), self.random.choice([1, 1, 2, 3]))
        self.announce(self.vm(name))
        self.announce(self.pod(name))

    def delete(self):
        if self.machines:
            name = self.random.choice(list(self.machines))
            self.announce(self.pod(name), exists=False)
            self.announce(self.vm(name), exists=False)
            del self.machines[name]

    def deliver(self):
        events = self.late[self.random.choice(list(self.late))]
        for _ in range(min(len(events), self.random.randint(1, 6))):
            subject, exists = events.popleft()
            (self.core.seen if exists else self.core.gone)(subject, 0)

    def place(self):
        self.bindings += [action for action in self.core.decide(0) if isinstance(action, Bind)]

    def bind(self):
        if self.bindings:
            binding = self.bindings.pop(self.random.randrange(len(self.bindings)))
            if machine := self.machines.get(binding.pod.name):
                machine.node = binding.node_name
                self.announce(self.pod(binding.pod.name))

    def copy(self):
        """As NeonVM's controller does, some time later."""
        if name := self.idle():
            self.machines[name].copied = self.machines[name].annotations
            self.announce(self.pod(name))

    def resize(self):
        if (name := self.idle()) and (machine := self.machines[name]).permit:
            machine.use = self.random.randint(1, machine.permit)
            self.announce(self.pod(name))

    def ask(self):
        name = self.idle()
        account = self.ledger.by_name.get(("default", name))
        if account is None or name in self.core.placements:
            return
        machine = self.machines[name]
        wanted = self.random.choice(
            [machine.use, machine.permit or machine.use, self.random.randint(machine.use, MOST)]
        )
        last = machine.permit and self.random.choice([amounts(machine.permit), None])
        request = grants.Request(("default", name), UNIT, amounts(wanted), last)
        permit, changes = grants.decide(self.ledger, account, request)
        self.core.changed(changes, 0)
        assert all(map(int.__le__, amounts(min(wanted, machine.permit or 0)), permit))
        assert all(map(int.__le__, permit, request.wanted))
        self.tally["refused" if permit != request.wanted else "granted"] += 1
        if annotations := grants.to_record(account, request, permit):
            self.ledger.writing_to(("default", name))
            self.writes[name] = account, permit, annotations
            machine.permit = machine.permit and min(machine.permit, wanted)  # an agent keeps to what it asked for
        else:
            self.answer(name, account, permit)

    def finish_write(self):
        if self.writes:
            account, permit, annotations = self.writes.pop(name := self.random.choice(list(self.writes)))
            outcome = self.random.choice(["ok", "ok", "ok", "lost", "applied, but no reply"])
            if outcome != "lost":
                self.apply(name, annotations)
            if outcome == "ok" and name in self.machines:
                self.core.changed(self.ledger.vm_written(parse(self.vm(name))), 0)
                self.answer(name, account, permit)

    def answer(self, name, account, permit):
        self.core.changed(grants.settle(self.ledger, account, permit), 0)
        self.machines[name].permit = min(permit.cpu // UNIT.cpu, permit.mem // UNIT.mem)

    def check(self):
        promised = {name: [0, 0] for name in NODES}
        for name, machine in self.machines.items():
            held = amounts(max(machine.use, machine.permit or 0))
            if machine.permit:
                for copy in (self.ledger.accounts[name].held(), machine.recorded(machine.annotations)):
                    assert copy.cpu >= held.cpu, f"{name}'s grant was lost"
                    assert copy.mem >= held.mem, f"{name}'s grant was lost"
            for index, amount in enumerate(held if machine.node else ()):
                promised[machine.node][index] += amount // machine.factor
        for name, units in NODES.items():
            assert all(map(int.__le__, promised[name], amounts(units))), f"{name} was promised more than it has"

            accounts = [
                self.ledger.accounts[uid] for uid, pod in self.core.cluster.pods.items() if pod.node_name == name
            ]
            parts = [account.totals() for account in accounts]
            recount = [tuple(sum(part[field][index] for part in parts) for index in (0, 1)) for field in range(6)]
            assert list(self.ledger.totals(name)) == recount
            row = self.core.cluster.nodes.row_of[name]
            assert [tuple(column[:, row]) for column in self.ledger.columns()] == recount[:2]

    def check_at_rest(self):
        """With every event delivered and every agent heard, the ledger is what the VMs alone add up to."""
        while any(self.late.values()) or self.writes or self.bindings:
            self.bind()
            self.finish_write()
            self.deliver()
        for name, machine in self.machines.items():
            if machine.node:
                machine.permit = machine.permit or machine.use
                request = grants.Request(("default", name), UNIT, amounts(machine.permit), amounts(machine.permit))
                permit = grants.decide(self.ledger, self.ledger.accounts[name], request)[0]
                self.apply(name, grants.to_record(self.ledger.accounts[name], request, permit))
                self.answer(name, self.ledger.accounts[name], permit)
        for name in NODES:
            here = [each for each in self.machines.values() if each.node == name]
            expected = [sum(amounts(each.permit)[index] // each.factor for each in here) for index in (0, 1)]
            assert list(self.ledger.totals(name).reserved) == expected


@pytest.mark.parametrize("seed", range(30))
def test_no_node_is_overpromised_no_grant_is_lost_and_the_ledger_adds_up(seed):
    world = World(seed)
    steps = {"create": 4, "delete": 2, "deliver": 16, "place": 5, "bind": 6, "copy": 5, "resize": 8, "ask": 20}
    steps |= {"finish_write": 14, "restart": 0.6}
    for step in world.random.choices(list(steps), list(steps.values()), k=900):
        getattr(world, step)()
        world.check()
    world.check_at_rest()
    assert world.tally["granted"]
    assert world.tally["refused"]
