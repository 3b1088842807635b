from scheduler import Plugin, Refusal, Wait
from scheduler.core.actions import Bind
from scheduler.framework.remotes import Verdict
from scheduler.model.groups import MINIMUM_LABEL, NAME_LABEL, POD_GROUP_LABEL, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from scheduler.model.kinds import POD_GROUP
from scheduler.testing import gang, node, parse, pod, pod_group, pod_term
from scheduler.testing.devices import claiming, device, device_claim, device_class, resource_slice
from scheduler.testing.storage import claim, storage_class, uses, volume
from tests.support.core import core_with, outcomes, required, see
from tests.support.gangs import bound, nodes, placed, reasons, sized
from tests.support.tables import cases


def test_of_two_interleaved_gangs_one_runs_whole_and_the_other_holds_nothing():
    first, second = gang("a", 4, cpu="1"), gang("b", 4, cpu="1")
    core = core_with(*nodes(2, 2), *(each for pair in zip(first, second, strict=True) for each in pair))
    assert sorted(placed(core)) == ["a-0", "a-1", "a-2", "a-3"]
    assert len(core.cluster.pods) == 4
    assert not core.cluster.nominations.by_node

    for each in first:
        core.gone(parse(each), 1)
    assert sorted(placed(core, 1)) == ["b-0", "b-1", "b-2", "b-3"]


def test_every_member_is_told_how_many_fit_and_an_unrelated_pod_goes_at_once():
    core = core_with(*nodes(9), *gang("big", 10, cpu="1"))
    told = outcomes(core)
    assert len(told) == 10
    assert set(told.values()) == {
        "Gang default/big needs 10 pods, and 9 fit. The next, big-9, does not: "
        "0/1 nodes are available: 1 Insufficient cpu."
    }
    see(core, pod("other", cpu="9"))
    assert outcomes(core) == {"other": "n0"}


def test_a_gang_that_lacks_members_has_a_reason_that_autoscalers_ignore():
    *early, last = gang("g", 3, cpu="1")
    core = core_with(*nodes(2), *early)
    assert reasons(core) == {"g-0": "GangIncomplete", "g-1": "GangIncomplete"}
    see(core, last)
    assert set(reasons(core).values()) == {"Unschedulable"}
    core.gone(parse(last), 0)
    assert set(outcomes(core).values()) == {"Gang default/g has 2 of the 3 pods that it needs."}


def test_a_gated_member_does_not_count_until_its_gate_is_lifted():
    first, second = gang("g", 2)
    core = core_with(*nodes(2), first, second | {"spec": second["spec"] | {"schedulingGates": [{"name": "quota"}]}})
    assert reasons(core) == {"g-0": "GangIncomplete"}
    see(core, second)
    assert len(placed(core)) == 2


def native(minimum, **spec):
    policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    return pod_group("g", 0) | {
        "apiVersion": "scheduling.k8s.io/v1alpha2",
        "spec": {"schedulingPolicy": policy, **spec},
    }


WAYS = {
    "scheduler-plugins": ({"labels": {POD_GROUP_LABEL: "g"}}, lambda size: pod_group("g", size)),
    "native": ({"schedulingGroup": {"podGroupName": "g"}}, native),
}


@cases(("joining", "described"), WAYS)
def test_members_wait_for_their_pod_group_and_follow_its_minimum(joining, described):
    core = core_with(*nodes(2), *(pod(f"p{n}", cpu="1", **joining) for n in range(3)))
    assert set(outcomes(core).values()) == {"Gang default/g waits for its PodGroup, which is missing or unreadable."}
    see(core, described(3))
    assert set(reasons(core).values()) == {"Unschedulable"}
    see(core, described(2))
    result = outcomes(core)
    assert sorted(result.values()) == ["0/1 nodes are available: 1 Insufficient cpu.", "n0", "n0"]


def test_a_basic_native_group_is_no_gang():
    members = (pod(f"p{n}", cpu="1", schedulingGroup={"podGroupName": "g"}) for n in range(3))
    assert len(placed(core_with(*nodes(1), native(0), *members))) == 1


def test_a_missing_api_or_minimum_is_named_on_the_pod():
    core = core_with(*nodes(2), pod("crd", labels={POD_GROUP_LABEL: "g"}), pod("bare", labels={NAME_LABEL: "g"}))
    core.kind_missing(POD_GROUP, "it is not served", 0)
    told = outcomes(core)
    assert told["crd"] == "This pod cannot be judged without podgroups: it is not served."
    assert MINIMUM_LABEL in told["bare"]
    see(core, pod_group("g", 1))
    core.kind_missing(POD_GROUP, "", 0)
    assert placed(core) == {"crd": "n0"}


def test_without_the_plugin_no_member_is_bound():
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "GangScheduling"}]}}}
    assert "does not enable GangScheduling" in outcomes(core_with(*nodes(2), *gang("g", 1), profiles=[profile]))["g-0"]


PACKINGS = {
    # name: (the nodes' CPUs, the members', the minimum, how many are placed)
    "the largest goes first": ((4, 2), (1, 1, 4), 3, 3),
    "the best node is given up for the tightest": ((5, 4), (4, 3, 2), 3, 3),
    "small members make the minimum where a large one would spoil it": ((4,), (3, 2, 2), 2, 2),
    "members beyond the minimum go too": ((4,), (1, 1, 1), 2, 3),
    "room in total is not enough": ((3, 3), (2, 2, 2), 3, 0),
}


@cases(("room", "sizes", "minimum", "expected"), PACKINGS)
def test_members_of_different_sizes(room, sizes, minimum, expected):
    assert len(placed(core_with(*nodes(*room), *sized("g", *sizes, minimum=minimum)))) == expected


def test_a_member_that_is_pinned_gets_its_node_before_the_others_fill_it():
    worker, launcher = sized("g", 2, 1)
    launcher["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "n0"}
    roomy = node("n0", cpu="2", memory="1Ti")
    core = core_with(
        roomy, node("n1", cpu="3", memory="1Gi"), pod("x", cpu="1", memory="1Gi", on="n1"), worker, launcher
    )
    assert placed(core) == {"g-0": "n1", "g-1": "n0"}


def test_members_see_each_other_in_the_trial():
    beside = required("podAffinity", pod_term({"role": "head"}))
    members = [*gang("g", 2, 3, cpu="2", affinity=beside), gang("g", 3, labels={"role": "head"})[2]]
    assert len(set(placed(core_with(*nodes(4, 4, 4), *members)).values())) == 1

    apart = required("podAntiAffinity", pod_term({NAME_LABEL: "g"}))
    assert not placed(core_with(*nodes(4, 4), *gang("g", 3, affinity=apart)))


def test_a_trial_gives_each_volume_and_device_once_and_gives_them_back():
    members = gang("g", 2)
    for n, member in enumerate(members):
        member["spec"] |= {"volumes": uses(f"c{n}"), "resourceClaims": claiming(f"c{n}")}
    claims = [make(f"c{n}") for n in range(2) for make in (claim, device_claim)]
    core = core_with(*nodes(4), storage_class(), device_class(), *claims, volume("v0"), *members)
    see(core, resource_slice("n0", device("d0"), device("d1")))
    assert "1 fit" in outcomes(core)["g-0"]
    see(core, volume("v1"), resource_slice("n0", device("d0")))
    assert "cannot allocate all claims" in outcomes(core)["g-0"]
    assert not core.cluster.storage.promises
    see(core, resource_slice("n0", device("d0"), device("d1")))
    assert len(placed(core)) == 2


def test_after_a_restart_the_rest_of_a_gang_goes_before_older_and_more_urgent_pods():
    first, second, third = gang("g", 3, cpu="1")
    core = core_with(*nodes(3), pod("older", cpu="1", priority=5, preemptionPolicy="Never"), second, third)
    see(core, bound(first, "n0"))
    assert sorted(placed(core)) == ["g-1", "g-2"]


def test_after_a_failed_binding_the_member_keeps_its_room_through_the_back_off():
    first, second = gang("g", 2, cpu="1")
    core = core_with(*nodes(2), first, second, pod("rival", cpu="1"))
    assert len(placed(core)) == 2
    see(core, bound(first, "n0"))
    core.bind_failed("g-1", Exception("refused"), 10)
    (again,) = [action for action in core.decide(10) if isinstance(action, Bind)]
    assert (again.pod.name, again.not_before) == ("g-1", 11)


def test_a_gang_whose_bindings_all_fail_gives_its_room_to_others():
    core = core_with(*nodes(2), *gang("g", 2, cpu="1"), pod("rival", cpu="2"))
    for name in placed(core):
        core.bind_failed(name, Exception("refused"), 0)
    assert placed(core) == {"rival": "n0"}


def racks(**cpus):
    return [node(f"{rack}{n}", cpu=str(cpu), labels={"rack": rack}) for rack, cpu in cpus.items() for n in range(2)]


DOMAINS = {
    # name: (the annotation, the gang's size, the racks that it gets)
    "the smallest rack that holds it": (REQUIRED_TOPOLOGY, 4, "bbbb"),
    "none, though the cluster would": (REQUIRED_TOPOLOGY, 7, ""),
    "a preference is met if it can be": (PREFERRED_TOPOLOGY, 6, "cccccc"),
    "or else the roomiest is filled, and then one more": (PREFERRED_TOPOLOGY, 8, "aacccccc|bbcccccc"),
}


@cases(("annotation", "size", "expected"), DOMAINS)
def test_topology(annotation, size, expected):
    core = core_with(*racks(a=1, b=2, c=3), *gang("g", size, cpu="1", annotations={annotation: "rack"}))
    got = "".join(sorted(name[0] for name in placed(core).values()))
    assert got in expected.split("|")


def test_late_members_stay_in_the_gang_s_domain():
    group = native(2, schedulingConstraints={"topology": [{"key": "rack"}]})
    members = [pod(f"p{n}", cpu="1", schedulingGroup={"podGroupName": "g"}) for n in range(3)]
    core = core_with(*racks(a=1, b=9), node("bare"), group, bound(members[0], "a0"), members[1])
    assert placed(core) == {"p1": "a1"}
    see(core, members[2])
    assert "2 node(s) were outside the gang's topology domain" in outcomes(core)["p2"]


def test_permit_lets_a_gang_through_whole_or_not_at_all():
    answers = {"g-1": Wait(5)}

    class Gate(Plugin):
        def permit(self, pod, node_name):
            return answers.get(pod.name)

    core = core_with(*nodes(4), *gang("g", 3, cpu="1"), plugins=[Gate])
    assert outcomes(core) == {}
    assert len(outcomes(core, 5)) == 3
    assert not core.cluster.pods

    answers["g-1"] = Refusal("no")
    assert not placed(core, 20)
    answers["g-1"] = Wait(5)
    assert outcomes(core, 40) == {}
    answers.clear()
    see(core, node("other"), now=41)
    assert len(placed(core, 41)) == 3


def test_a_plugin_that_fails_on_one_member_places_none():
    class Picky(Plugin):
        def pre_filter(self, pod):
            assert pod.name != "g-1"

        def filter(self, pod, rows):
            return []

    core = core_with(*nodes(4), *gang("g", 2), plugins=[Picky])
    assert reasons(core) == {"g-0": "SchedulerError", "g-1": "SchedulerError"}
    assert not core.cluster.pods


def test_a_large_gang_is_not_tried_at_every_change():
    size = 200
    cluster = [*nodes(100, 100), pod("job", cpu="1", on="n0")]
    core = core_with(*cluster, *gang("g", size, cpu="1"))
    placed(core)
    core.gone(parse(cluster[2]), 0.1)
    assert not placed(core, 0.1)
    assert len(placed(core, core.next_due())) == size


def gate(**answers):
    """Each pod's answers at Permit, in turn, by its name with _ for -. After them it is let through."""

    class Gate(Plugin):
        def permit(self, pod, node_name):
            left = answers.get(pod.name.replace("-", "_"))
            return left.pop(0) if left else None

    return [Gate]


def test_a_member_that_permit_has_approved_is_bound_once_and_never_asked_again():
    core = core_with(*nodes(2), *gang("g", 2, cpu="1"), plugins=gate(g_0=[Wait(30)], g_1=[None, Refusal("no")]))
    assert [(type(each), each.pod.name) for each in core.decide(0)] == [(Bind, "g-0"), (Bind, "g-1")]


def test_a_refused_member_of_a_partly_bound_gang_sits_out_its_back_off():
    first, second = gang("g", 2, cpu="1")
    core = core_with(*nodes(4), bound(first, "n0"), second, pod("other"), plugins=gate(g_1=[Refusal("no")] * 3))
    assert [each.pod.name for each in core.decide(0)] == ["g-1", "other"]


def test_a_further_member_does_not_pass_a_minimum_that_waits_at_permit():
    *early, late = gang("g", 3, 2, cpu="1")
    waits = [Wait(30)] * 9
    core = core_with(*nodes(4), *early, plugins=gate(g_0=waits))
    placed(core)
    see(core, late)
    assert not placed(core)
    waits.clear()
    see(core, node("other"))
    assert len(placed(core)) == 3


def test_a_further_member_is_not_bound_alone_on_an_answer_that_outlived_its_gang():
    *running, late = gang("g", 3, 2)
    running = [bound(each, "n0") for each in running]
    core = core_with(*nodes(4), *running, late, extenders=[{"urlPrefix": "http://127.0.0.1", "filterVerb": "f"}])
    (question,) = core.decide(0)
    for each in running:
        core.gone(parse(each), 0)
    core.consulted(question, Verdict(["n0"], {}, {}))
    assert reasons(core) == {"g-2": "GangIncomplete"}
