import pytest

from scheduler.autoscale import departures
from scheduler.autoscale.sizes import Size
from scheduler.core.actions import Evict
from scheduler.offline.explain import explain
from scheduler.testing import parse, pod, pod_term
from scheduler.testing.neon import SCHEDULER_NAME, runner, vm
from tests.support.core import outcomes, required, see
from tests.support.neon import core_and_ledger, filler, host
from tests.support.tables import cases

GI = 2**30
NO_ROOM = "0/1 nodes are available: 1 Not enough resources for pod."


def scores(core, manifest):
    verdicts = explain(parse(manifest), core.policy.profiles[SCHEDULER_NAME]).nodes
    return {each.name: each.scores.get("AutoscaleEnforcer") for each in verdicts}


@cases(
    ("new", "outcome"),
    {
        "an exact fit": (runner("p", (1, 4)), "a"),
        "too much CPU": (runner("p", ("1250m", 4)), NO_ROOM),
        "too much memory": (runner("p", (1, 5)), NO_ROOM),
        "a grant from before": (runner("p", (1, 4), approved=(2, 4)), NO_ROOM),
        "a grant, with autoscaling off": (runner("p", (1, 4), approved=(2, 4), scales=False), "a"),
        "overcommitted": (runner("p", (2, 4), overcommit={"cpu": 2}), "a"),
        "a migration's target": (runner("p", (2, 4), role="target"), NO_ROOM),
        "absurd": (runner("p", ("7E", 2**31 - 1), overcommit={"cpu": "1m"}), NO_ROOM),
        "an ordinary pod": (pod("p", cpu="2", schedulerName=SCHEDULER_NAME), NO_ROOM),
        "its init containers do not count": (
            pod("p", schedulerName=SCHEDULER_NAME, initContainers=[pod("", cpu="2")["spec"]["containers"][0]]),
            "a",
        ),
    },
)
def test_filter(new, outcome):
    core, ledger = core_and_ledger(host(), runner("big", (9, 36), on="a"), new)
    assert outcomes(core) == {"p": outcome}
    assert not ledger.failed_calls


@cases(
    ("annotations", "problem"),
    {
        "not JSON": ({"vm.neon.tech/resources": "{"}, "annotation vm.neon.tech/resources: input data was truncated"),
        "a field is missing": ({"vm.neon.tech/resources": "{}"}, "missing required field `cpus`"),
        "no factor": ({"vm.neon.tech/overcommit": '{"cpu": 0}'}, "vm.neon.tech/overcommit: cpu: must be above 0"),
        "a bad grant": (
            {"internal.autoscaling.neon.tech/resources-approved": '{"vCPUs": "x", "mem": 1}'},
            "resources-approved: vCPUs: 'x' is not a quantity",
        ),
    },
)
def test_a_bad_annotation_stops_that_vm_alone(annotations, problem):
    core, ledger = core_and_ledger(host(), runner("bad", annotations=annotations), runner("good"))
    placed = outcomes(core)
    assert (problem in placed["bad"], placed["good"]) == (True, "a"), placed
    assert ledger.failed_calls == {("Filter", "", "false", "UnschedulableAndUnresolvable"): 1}


def test_bad_bounds_stop_nothing():
    core, _ = core_and_ledger(host(), runner("p", annotations={"autoscaling.neon.tech/bounds": "x"}))
    assert outcomes(core) == {"p": "a"}


def test_another_scheduler_name_is_an_error():
    core, ledger = core_and_ledger(host(), runner("p"), schedulerName="other")
    assert "it serves schedulerName other, and the pod has autoscale-scheduler" in outcomes(core)["p"]
    assert ledger.failed_calls == {("Filter", "", "false", "Error"): 1}


def test_the_score_is_relative_to_the_largest_node_that_exists():
    core, _ = core_and_ledger(host(cpu="16", memory="64Gi"), filler("6", 52))
    large = host("large", "32", "128Gi", unschedulable=True)
    assert scores(core, runner("p"))["a"] == 62
    see(core, large)
    assert scores(core, runner("p"))["a"] == 31
    core.gone(parse(large), 0)
    assert scores(core, runner("p"))["a"] == 62


def test_randomised_scores():
    nodes = host(cpu="16", memory="64Gi"), host("full", "1", "4Gi"), host("tiny", "16", "64Gi")
    core, _ = core_and_ledger(*nodes, filler("6", 52), filler("14950m", 0, on="tiny"), randomize=True)
    drawn = [scores(core, runner("p")) for _ in range(400)]
    assert {(each["full"], each["tiny"]) for each in drawn} == {(0, 1)}
    assert {each["a"] for each in drawn} == set(range(1, 63))


def test_reserve_never_refuses_and_a_failed_binding_frees_the_room():
    profile = {"filter": {"disabled": [{"name": "AutoscaleEnforcer"}]}}
    core, ledger = core_and_ledger(host(), filler("9500m", 1), runner("p"), plugins=profile)
    assert outcomes(core) == {"p": "a"}
    assert (ledger.totals("a").reserved.cpu, ledger.should_deny) == (10500, {"a": 1})
    for _ in range(2):
        core.bind_failed("p", Exception(), 0)
        assert ledger.totals("a").reserved.cpu == 9500
    assert ledger.calls["Unreserve", "", "false"] == 1
    see(core, runner("p", on="b"))
    assert ledger.totals("b").reserved.cpu == 1000


def test_calls_are_counted_by_the_zone_that_the_pod_wants():
    term = {"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["z"]}]}
    pods = [runner(name, affinity=required("nodeAffinity", term)) for name in "pq"]
    core, ledger = core_and_ledger(host(zone="z"), host("b", zone="z"), *pods, runner("huge", (99, 1)), randomize=True)
    outcomes(core)
    placed = {(point, "z", "false"): 2 for point in ("PreFilter", "Filter", "Score", "NormalizeScore", "Reserve")}
    assert ledger.calls == placed | {(point, "", "false"): 1 for point in ("PreFilter", "Filter", "PostFilter")}


@cases(
    ("bound", "reserved", "buffer"),
    {
        "a recorded grant": ([runner("p", approved=(3, 4), on="a")], 3000, 0),
        "the larger copy": ([vm("p", (3, 4)), runner("p", approved=(2, 4), on="a")], 3000, 0),
        "the VM comes last": ([runner("p", on="a"), vm("p", (2, 4))], 2000, 0),
        "no record": ([runner("p", on="a")], 4000, 3000),
        "no record, and bounds": (
            [
                runner(
                    "p",
                    on="a",
                    annotations={"autoscaling.neon.tech/bounds": '{"min":{"cpu":1,"mem":1},"max":{"cpu":2,"mem":1}}'},
                )
            ],
            2000,
            1000,
        ),
        "autoscaling off": ([runner("p", on="a", scales=False)], 1000, 0),
        "turned off and on": ([runner("p", on="a", scales=scales) for scales in (True, False, True)], 1000, 0),
        "migrating": ([runner("p", on="a", role="source")], 1000, 0),
        "another scheduler's": ([runner("p", on="a", schedulerName="other")], 1000, 0),
        "unreadable": ([runner("p", cpu="300m", on="a", annotations={"vm.neon.tech/resources": "x"})], 300, 0),
    },
)
def test_what_is_charged_at_the_start(bound, reserved, buffer):
    totals = core_and_ledger(host(), *bound, started=False)[1].totals("a")
    assert (totals.reserved.cpu, totals.buffer.cpu) == (reserved, buffer)


def test_an_ignored_namespace_counts_only_in_the_filter_and_a_finished_pod_not_at_all():
    placeholder = filler("2", 1, namespace="spare")
    core, ledger = core_and_ledger(host(), placeholder, runner("p", (9, 4)), ignoredNamespaces=["spare"])
    assert (outcomes(core), ledger.totals("a").reserved) == ({"p": NO_ROOM}, (0, 0))
    see(core, placeholder | {"status": {"phase": "Succeeded"}})
    assert outcomes(core) == {"p": "a"}


@pytest.mark.parametrize(
    "shrunk", [runner("big", (1, 4), on="a"), runner("big", (9, 4), on="a", overcommit={"cpu": 9})]
)
def test_a_waiting_vm_is_placed_when_another_shrinks(shrunk):
    core, _ = core_and_ledger(host(), runner("big", (9, 4), on="a"), runner("p", (2, 4)))
    assert outcomes(core) == {"p": NO_ROOM}
    see(core, shrunk)
    assert outcomes(core) == {"p": "a"}


def test_preemption_weighs_what_vms_hold_and_leaves_the_ledger_as_it_was():
    running = runner("granted", approved=(8, 4), on="a", priority=1), runner("small", on="a", priority=2)
    core, ledger = core_and_ledger(host(), *running, runner("p", (4, 4), priority=9))
    (eviction,) = (action for action in core.decide(0) if isinstance(action, Evict))
    assert [victim.name for victim in eviction.victims] == ["granted"]
    assert (ledger.totals("a").reserved, set(ledger.accounts)) == (Size(9000, 8 * GI), {"granted", "small"})


def test_a_target_is_charged_as_its_vm_on_another_node():
    apart = required("podAntiAffinity", pod_term({"vm.neon.tech/name": "v"}))
    target = runner("target", of="v", role="target", affinity=apart)
    core, ledger = core_and_ledger(host(), host("b"), vm("v", (3, 4)), runner("v", on="a", role="source"), target)
    assert outcomes(core) == {"target": "b"}
    assert [(ledger.totals(name).reserved.cpu, ledger.totals(name).migrating.cpu) for name in "ab"] == [
        (3000, 3000),
        (3000, 0),
    ]


def terminating(manifest):
    manifest["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    return manifest


def aged(name, cpu, **fields):
    manifest = runner(name, (cpu, 1), on="a", **{"migrates": True} | fields)
    manifest["metadata"]["creationTimestamp"] = f"2030-01-0{'DABC'.index(name) + 1}T00:00:00Z"
    return manifest


@cases(
    ("others", "chosen"),
    {
        "the oldest, until the excess is covered": ([filler("5750m", 1)], ["A", "B"]),
        "at the watermark": ([filler("5250m", 1)], []),
        "by memory": ([filler("0", 33)], ["A"]),
        "one is leaving already": ([filler("5750m", 1), aged("B", "500m", role="source")], []),
        "an old controller has finished with one": (
            [filler("5750m", 1), aged("B", "500m", role="source"), aged("B", "500m", role="target")],
            [],
        ),
        "a pod is terminating": ([terminating(filler("5750m", 1))], []),
        "one is too large to help": ([aged("A", "9100m"), aged("C", "0")], ["B", "C"]),
        "one is another scheduler's": ([filler("5750m", 1), aged("A", "250m", schedulerName="other")], ["B"]),
    },
)
def test_which_vms_leave(others, chosen):
    vms = aged("C", 2), aged("B", "500m"), aged("A", "250m"), aged("D", 1, migrates=False)
    _, ledger = core_and_ledger(host(), *map(vm, "ABCD"), *vms, *others)
    assert [each.pod.name for each in departures.choose(ledger, "a", lambda _: True)] == chosen
    assert not list(departures.choose(ledger, "a", lambda _: True))


def test_a_guess_moves_nobody():
    _, ledger = core_and_ledger(host(), *map(vm, "ABC"), *(aged(name, 1) for name in "ABC"), started=False)
    assert (ledger.totals("a").reserved.cpu, list(departures.choose(ledger, "a", lambda _: True))) == (12000, [])


def test_a_vm_that_is_gone_is_not_migrated():
    _, ledger = core_and_ledger(host(), vm("B"), aged("A", 5), aged("B", 5))
    assert [each.pod.name for each in departures.choose(ledger, "a", lambda _: True)] == ["B"]


def test_a_waiting_pod_is_placed_when_its_vms_old_grant_falls():
    core, _ = core_and_ledger(host(cpu="2"), vm("p", (4, 4)), runner("p"))
    assert outcomes(core) == {"p": NO_ROOM}
    see(core, vm("p", (1, 4)))
    assert outcomes(core) == {"p": "a"}
