from scheduler.testing import gang, parse, pod
from scheduler.testing.devices import allocated, claiming, device, device_claim, device_class, resource_slice
from tests.support.core import core_with, outcomes, see
from tests.support.gangs import full, nodes, placed, sized


def test_after_its_wait_a_gang_keeps_freed_room_but_no_more_than_it_needs():
    cluster = full(2, 2, 2)
    core = core_with(*cluster, *gang("g", 2, cpu="2"))
    placed(core)
    core.gone(parse(cluster[3]), 299)
    see(core, pod("early", cpu="1"), now=299)
    assert placed(core, 299) == {"early": "n0"}
    assert core.next_due() == 300
    placed(core, 300)

    for leaving in (cluster[4], cluster[5], cluster[7]):  # one from each node
        core.gone(parse(leaving), 300)
    see(core, pod("a", cpu="1"), pod("b", cpu="1"), now=300)
    told = outcomes(core, 300)
    assert told["a"].startswith("n")
    assert "2 node(s) had room kept for the waiting gang default/g" in told["b"]
    assert not core.cluster.nominations.by_node
    see(core, pod("urgent", cpu="1", priority=1), now=300)
    assert "urgent" in placed(core, 300)


def test_the_oldest_gang_that_could_ever_fit_is_the_one_and_its_deletion_frees_the_room():
    daemon = pod("daemon", cpu="1", on="n0")
    daemon["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d"}]
    gangs = [gang("never", 2, cpu="2"), gang("old", 3, cpu="1"), gang("young", 3, cpu="1")]
    core = core_with(*nodes(4), daemon, pod("job", cpu="1", on="n0"))
    for now, members in enumerate(gangs):
        see(core, *members, now=now)
        placed(core, now)
    see(core, pod("small", cpu="3500m"), now=400)
    placed(core, 400)
    see(core, pod("tiny", cpu="1"), now=400)
    assert "waiting gang default/old" in outcomes(core, 400)["tiny"]
    for member in gangs[1]:
        core.gone(parse(member), 401)
    placed(core, 401)
    assert core.cluster.gangs.hold.group.name == "young"
    core.gone(parse(gangs[2][0]), 402)
    assert placed(core, 402) == {"tiny": "n0"}


def test_it_moves_on_from_a_node_whose_pods_never_end():
    cluster = [*nodes(4, 4, 2), pod("service", cpu="1", on="n0"), pod("job", cpu="4", on="n1")]
    core = core_with(*cluster, *sized("g", 4, 2))
    for _ in range(2):
        placed(core, core.next_due())
    assert set(core.cluster.gangs.hold.amounts["cpu"]) == {"n0", "n2"}
    placed(core, core.next_due())
    assert "n1" in core.cluster.gangs.hold.amounts["cpu"]


def test_devices_are_kept_for_a_starving_gang_too():
    members = gang("g", 2)
    for n, member in enumerate(members):
        member["spec"]["resourceClaims"] = claiming(f"c{n}")
    holder = pod("job", on="n0", resourceClaims=claiming("held"))
    claims = [
        allocated(device_claim("held"), "n0", "d0", consumers={"job": "job"}),
        *map(device_claim, ("c0", "c1", "c2")),
    ]
    core = core_with(
        *nodes(4), device_class(), resource_slice("n0", device("d0"), device("d1")), holder, *claims, *members
    )
    placed(core), placed(core, 300)
    see(core, pod("plain"), pod("rival", resourceClaims=claiming("c2")), now=300)
    assert placed(core, 300) == {"plain": "n0"}
    core.gone(parse(holder), 301), core.gone(parse(claims[0]), 301)
    assert sorted(placed(core, 301)) == ["g-0", "g-1"]


def test_a_gang_that_keeps_room_again_gives_those_nodes_their_full_time():
    cluster = [*nodes(4, 4), pod("nearly", cpu="1", on="n0"), pod("job", cpu="4", on="n1")]
    first, second = gang("g", 2, cpu="2")
    core = core_with(*cluster, first, second)
    placed(core), placed(core, 300)
    assert set(core.cluster.gangs.hold.amounts["cpu"]) == {"n0"}
    core.gone(parse(second), 301)
    placed(core, 301)
    assert core.cluster.gangs.hold is None

    see(core, second, now=1000)
    placed(core, 1000)
    assert set(core.cluster.gangs.hold.amounts["cpu"]) == {"n0"}
    assert core.next_due() == 1300
