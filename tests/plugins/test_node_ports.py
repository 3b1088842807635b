from scheduler.plugins.node_ports import NodePorts, fits
from scheduler.testing import node, parse, pod
from tests.support.core import core_with, feasible, judge
from tests.support.tables import cases


def port(number, **fields):
    return {"hostPort": number, **fields}


@cases(
    ("held", "wanted", "expected"),
    {
        "another number is free": (port(80), port(81), True),
        "the same number clashes": (port(80), port(80, protocol="TCP"), False),
        "UDP leaves TCP free": (port(53, protocol="UDP"), port(53), True),
        "another address is free": (port(80, hostIP="10.0.0.1"), port(80, hostIP="10.0.0.2"), True),
        "the same address clashes": (port(80, hostIP="10.0.0.1"), port(80, hostIP="10.0.0.1"), False),
        "a held wildcard covers every address": (port(80, hostIP="0.0.0.0"), port(80, hostIP="10.0.0.7"), False),
        "a wanted wildcard needs every address": (port(80, hostIP="10.0.0.7"), port(80), False),
        "a container port alone holds nothing": (port(0, containerPort=80), port(80), True),
    },
)
def test_the_filter_and_the_stand_alone_check_agree(held, wanted, expected):
    old, new = pod("old", ports=[held], on="a"), pod("new", ports=[wanted])
    assert bool(feasible(new, node("a"), old)) is expected
    assert fits(parse(new).spec.host_ports, parse(old).spec.host_ports) is expected


@cases(("policy", "nodes"), {"a sidecar holds its port": ("Always", set()), "an init container does not": ("", {"a"})})
def test_init_containers(policy, nodes):
    old = pod("old", on="a", initContainers=[{"name": "i", "restartPolicy": policy, "ports": [port(80)]}])
    assert feasible(pod("new", ports=[port(80)]), node("a"), old) == nodes


def test_a_port_with_two_holders_stays_held_when_one_leaves():
    holders = [pod(name, ports=[port(80)], on="a") for name in ("one", "two")]
    finished = holders[0] | {"status": {"phase": "Succeeded"}}
    assert feasible(pod("new", ports=[port(80)]), node("a"), *holders, finished) == set()


def test_the_signature_is_the_set_of_ports():
    plugin = NodePorts(NodePorts.Args(), core_with().cluster)
    first, reordered, other = (
        plugin.sign(parse(pod("p", cpu=cpu, ports=[port(number) for number in numbers])))
        for cpu, numbers in [("1", [80, 443]), ("2", [443, 80]), ("1", [80])]
    )
    assert first == reordered != other


def test_advice_names_the_holder():
    result = judge(pod("new", ports=[port(80)]), node("a"), pod("old", ports=[port(80)], on="a"))
    assert result.rejected[0].advice == ["on a, port 80/TCP is held by default/old"]
