"""Small clusters for the tests of gangs, and what the core decides on them."""

from scheduler.core.actions import Bind, Unplaced
from scheduler.testing import gang, node, pod


def placed(core, now=0):
    return {action.pod.name: action.node_name for action in core.decide(now) if isinstance(action, Bind)}


def reasons(core, now=0):
    return {each.pod.name: each.condition.reason for each in core.decide(now) if isinstance(each, Unplaced)}


def nodes(*cpus):
    return [node(f"n{index}", cpu=str(cpu)) for index, cpu in enumerate(cpus)]


def sized(name, *cpus, minimum=None, **fields):
    return [gang(name, len(cpus), minimum, cpu=str(cpu), **fields)[index] for index, cpu in enumerate(cpus)]


def bound(manifest, node_name):
    return manifest | {"spec": manifest["spec"] | {"nodeName": node_name}}


def full(*cpus, **fields):
    """Nodes, each filled by pods of 1 CPU."""
    low = [pod(f"low{n}{m}", cpu="1", on=f"n{n}", **fields) for n, cpu in enumerate(cpus) for m in range(cpu)]
    return [*nodes(*cpus), *low]
