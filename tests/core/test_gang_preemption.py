from scheduler.core.actions import Bind, Evict
from scheduler.testing import budget, gang, node, parse, pod
from tests.support.cli import with_args
from tests.support.core import core_with, see
from tests.support.gangs import bound, full, nodes, placed, reasons
from tests.support.tables import cases


def victims(core, now=0):
    return sorted(pod.name for each in core.decide(now) if isinstance(each, Evict) for pod in each.victims)


def test_a_gang_evicts_only_if_all_of_it_then_fits():
    assert victims(core_with(*full(2, 1), *gang("g", 2, cpu="2", priority=9))) == []

    cluster = full(2, 2)
    core = core_with(*cluster, *gang("g", 2, cpu="2", priority=9))
    assert len(victims(core)) == 4
    for leaving in cluster[2:5]:
        core.gone(parse(leaving), 1)
        see(core, pod(f"late-{leaving['metadata']['name']}", cpu="1", priority=9))
        assert not [each for each in core.decide(1) if isinstance(each, Bind | Evict)]
    core.gone(parse(cluster[5]), 2)
    assert sorted(placed(core, 2)) == ["g-0", "g-1"]


def test_it_evicts_for_its_minimum_before_any_further_member_does():
    core = core_with(*full(1, 1, 1), *gang("g", 3, 2, cpu="1", priority=9))
    assert len(victims(core)) == 2


def test_room_made_for_one_member_spares_the_victim_of_another():
    cluster = [*nodes(1, 2), pod("small", cpu="1", on="n0"), pod("large", cpu="2", on="n1", priority=1)]
    assert victims(core_with(*cluster, *gang("g", 2, cpu="1", priority=9))) == ["large"]


def test_an_enforced_budget_holds_across_the_members_victims():
    cluster = [*full(1, 1, labels={"app": "db"}), budget("b", {"app": "db"}, 1)]
    profile = with_args("DefaultPreemption", disruptionBudgets="Enforce")
    assert victims(core_with(*cluster, *gang("g", 2, cpu="1", priority=9), profiles=[profile])) == []


def test_losing_a_member_or_an_eviction_withdraws_every_nomination():
    members = gang("g", 2, cpu="1", priority=9)
    core = core_with(*full(1, 1), *members)
    first = next(each for each in list(core.decide(0)) if isinstance(each, Evict))
    core.eviction_stopped(first, first.victims, Exception("refused"), 0)
    assert not core.cluster.nominations.by_node

    core = core_with(*full(1, 1), *members)
    victims(core)
    core.gone(parse(members[0]), 0)
    assert reasons(core) == {"g-1": "GangIncomplete"}
    assert not core.cluster.nominations.by_node


def test_a_victim_that_never_leaves_is_passed_over():
    cluster = full(1, 1, 1)
    core = core_with(*cluster, *gang("g", 2, cpu="1", priority=9))
    gone, stuck = victims(core)
    core.gone(core.cluster.pods[gone], 1)
    assert victims(core, 1) == []
    (third,) = victims(core, core.next_due())
    assert third not in (gone, stuck)


SPARED = {
    # name: (the running gang's minimum, the victim)
    "a lone pod goes before a gang that would stop, though it ranks higher": (2, "lone"),
    "a member that the gang can spare is a victim like any other": (1, "g-"),
}


@cases(("minimum", "victim"), SPARED)
def test_preemption_prefers_victims_that_break_no_gang(minimum, victim):
    members = [bound(each, f"n{n}") for n, each in enumerate(gang("g", 2, minimum, cpu="1"))]
    core = core_with(
        *nodes(1, 1, 1), *members, pod("lone", cpu="1", on="n2", priority=3), pod("new", cpu="1", priority=9)
    )
    (evicted,) = victims(core)
    assert evicted.startswith(victim)


def test_a_victim_is_spared_if_a_later_one_on_its_node_leaves_room_enough():
    cluster = [*nodes(5), pod("small", cpu="1", on="n0"), pod("big", cpu="4", on="n0", priority=1)]
    assert victims(core_with(*cluster, *gang("g", 2, cpu="1", priority=5))) == ["big"]


def test_a_further_member_never_evicts_its_own_gang():
    running = [bound(each, "n0") for each in gang("g", 2, cpu="1")]
    assert victims(core_with(*nodes(2), *running, gang("g", 3, 2, cpu="2", priority=5)[2])) == []


def test_it_waits_for_every_victim_though_one_outranks_its_least_member():
    leader, worker = gang("g", 2, cpu="3", priority=9)[0], gang("g", 2, cpu="1", priority=3)[1]
    running = pod("middling", cpu="2", on="n0", priority=5), pod("low", cpu="2", on="n0", priority=1)
    core = core_with(*nodes(4), *running, leader, worker)
    assert victims(core) == ["low", "middling"]
    see(core, node("n1", cpu="3"), pod("bystander", cpu="3", on="n1", priority=4), now=20)
    assert victims(core, 20) == []


def test_a_victim_that_is_spared_does_not_count_against_its_budget():
    small = pod("small", cpu="1", on="n0", labels={"app": "db"})
    big = pod("big", cpu="4", on="n0", labels={"app": "db"}, priority=1)
    core = core_with(*nodes(5), small, big, budget("b", {"app": "db"}, 0), *gang("g", 2, cpu="1", priority=5))
    (eviction,) = [each for each in core.decide(0) if isinstance(each, Evict)]
    assert ([each.name for each in eviction.victims], eviction.violations) == (["big"], 1)
