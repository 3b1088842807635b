from random import Random

import pytest
import yaml

from scheduler.cache.shapes import MOST_RESOURCES, MOST_SHAPES, WINDOW, Shape, Shapes
from scheduler.framework.attempt import Attempt
from scheduler.testing import node, parse, pod
from tests.support.cli import ROOT, berth, enabling, save
from tests.support.core import core_with, expression, outcomes, policy_for, scores, see
from tests.support.tables import cases

GPU, KVM = "nvidia.com/gpu", "devices.kubevirt.io/kvm"
GIB = 2**30
(PACKING,) = yaml.safe_load((ROOT / "config/gpu-packing.yaml").read_text())["profiles"]
FULLEST = PACKING | {"plugins": {"score": PACKING["plugins"]["score"]}}  # the same, without GpuPacking


def machine(name, gpus, cpu=64, gib=256, resource=GPU, **fields):
    return node(name, cpu=str(cpu), memory=f"{gib}Gi", resources={resource: str(gpus)}, **fields)


def task(name, gpus, cpu=1, gib=1, resource=GPU, **fields):
    return pod(name, cpu=str(cpu), memory=f"{gib}Gi", requests={resource: str(gpus)}, **fields)


def packing(*manifests, profile=PACKING):
    return core_with(*manifests, profiles=[profile])


def packed(core):
    """Each packed resource's mix, as the next pod would meet it."""
    (plugin,) = (each for each in core.policy.profiles["berth"].plugins if each.name == "GpuPacking")
    plugin.sign(parse(pod("next")))
    return {name: mix for name, (mix, _) in plugin.packed.items()}


@pytest.mark.parametrize("resource", [GPU, "example.com/fpga"])
@cases(
    ("new", "likely", "good", "bad"),
    {
        # The pods are devices, cores and GiB, and so are the nodes.
        "a whole node is kept for a large pod": ((1, 8, 1), (8, 8, 1), (4, 512, 256), (8, 16, 256)),
        "a pair is not broken": ((1, 8, 1), (2, 8, 1), (3, 64, 256), (2, 32, 256)),
        "devices are not left without CPU": ((1, 14, 1), (1, 4, 1), (4, 64, 256), (4, 16, 256)),
        "devices are not left without memory": ((1, 1, 60), (1, 1, 16), (4, 64, 256), (4, 64, 64)),
        "a plain pod keeps off devices' CPU": ((0, 8, 1), (1, 4, 1), (0, 64, 256), (4, 16, 256)),
        "a plain pod takes CPU that devices can spare": ((0, 8, 1), (1, 4, 1), (2, 64, 256), (4, 16, 256)),
        "a shape may ask for nothing else": ((1, 8, 1), (2, 0, 0), (3, 64, 256), (2, 32, 256)),
    },
)
def test_choice(new, likely, good, bad, resource):
    nodes = machine("good", *good, resource=resource), machine("bad", *bad, resource=resource)
    waiting = [task(f"likely-{index}", *likely, resource=resource) for index in range(3)]
    manifests = *nodes, task("new", *new, resource=resource), *waiting
    assert next(packing(*manifests).decide(0)).node_name == "good"
    assert next(packing(*manifests, profile=FULLEST).decide(0)).node_name == "bad"


def test_a_node_is_kept_for_the_few_pods_that_fit_nowhere_else():
    # By demand alone, the hungry pod would take the large node's spare cores, and spare the many small pods' room.
    nodes = [machine("large", 8, cpu=128), *(machine(f"usual-{index}", 8, cpu=96) for index in range(99))]
    running = [task(f"old-{index}", 1, cpu=10, on="elsewhere") for index in range(200)]
    core = packing(*nodes, *running, task("hungry", 0, cpu=20), task("huge", 8, cpu=120))
    assert outcomes(core)["huge"] == "large"


def preferring(name):
    term = {"weight": 1, "preference": expression("kubernetes.io/hostname", "In", name)}
    return {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}}


@cases(
    ("large_pods", "wishes", "taints", "chosen"),
    {
        "packing decides alone": (1, {}, [], "odd"),
        "preferred affinity outweighs a small loss": (1, preferring("even"), [], "even"),
        "but not a large one": (50, preferring("even"), [], "odd"),
        "PreferNoSchedule outweighs a small loss": (1, {}, ["a=b:PreferNoSchedule"], "even"),
    },
)
def test_preferences_keep_a_say(large_pods, wishes, taints, chosen):
    running = [task(f"old-{index}", 2 if index < large_pods else 1, on="elsewhere") for index in range(50)]
    core = packing(machine("even", 8), machine("odd", 7, taints=taints), *running, task("new", 1, **wishes))
    assert outcomes(core) == {"new": chosen}


@cases(
    ("offers", "args", "resources"),
    {
        "any extended resource": ({GPU: 8, "amd.com/gpu": 4}, {}, {GPU, "amd.com/gpu"}),
        "not huge pages": ({GPU: 8, "hugepages-2Mi": 8}, {}, {GPU}),
        "not one that outlasts the node's pod limit": ({GPU: 8, KVM: 1000}, {}, {GPU}),
        "not one that no node offers": ({GPU: 0}, {}, set()),
        "only those named, however plentiful": ({GPU: 8, KVM: 1000}, {"resources": [KVM]}, {KVM}),
    },
)
def test_which_resources_are_packed(offers, args, resources):
    offering = node("a", resources={name: str(amount) for name, amount in offers.items()})
    (profile,) = enabling("GpuPacking", **args)["profiles"]
    assert set(packed(packing(offering, pod("p", requests=dict.fromkeys(offers, "1")), profile=profile))) == resources


def test_only_extended_resources_can_be_named(tmp_path):
    result = berth("config", "check", save(tmp_path / "config.json", enabling("GpuPacking", resources=["cpu"])))
    assert "resources[0]: cpu is not an extended resource" in result.stderr


def test_it_steps_aside_without_devices():
    assert scores("GpuPacking", pod("p", cpu="1"), node("a"), node("b"), profile=PACKING) == {"a": None, "b": None}


def test_a_pod_counts_once_from_queue_to_deletion():
    core = packing(task("one", 1), task("bound", 3, on="a"))
    outcomes(core)
    core.flush(0)
    see(core, machine("a", 8))
    assert outcomes(core, now=60) == {"one": "a"}
    see(core, task("one", 1, on="a", labels={"changed": "yes"}))
    core.gone(parse(task("bound", 3, on="a")), 60)
    core.reconfigure(policy_for(core.cluster, [PACKING]), 60)
    assert packed(core) == {GPU: {Shape(1, 1000, GIB): 0.25, Shape(3, 1000, GIB): 0.75}}


def test_trials_teach_nothing():
    core = packing(machine("a", 8), task("old", 1, on="a"))
    shapes = core.cluster.trackers[Shapes]
    version = shapes.version
    with core.cluster.trial():
        core.cluster.set_pod("old", None)
        core.cluster.set_pod("tried", parse(task("tried", 8, on="a")))
    assert (shapes.version, packed(core)) == (version, {GPU: {Shape(1, 1000, GIB): 1}})


def test_a_pod_too_large_for_every_node_counts_once_there_is_one():
    core = packing(machine("a", 4), task("small", 1), task("large", 8), task("absurd", "7Ei", "7Ei"))
    assert [shape.units for shape in packed(core)[GPU]] == [1]
    see(core, machine("b", 8))
    assert sorted(shape.units for shape in packed(core)[GPU]) == [1, 8]


def test_the_mix_follows_the_workload_in_bounded_memory():
    core, mixes = packing(machine("a", 8), task("early", 4)), []
    for index in range(WINDOW + WINDOW // 4):
        see(core, task(f"p{index}", 1, cpu=f"{1000 + index}m"))
        if index % 16 == 0 and (mix := packed(core)[GPU]) not in mixes:
            mixes.append(mix)
    assert len(mixes) < 30  # each drops the kept scores
    assert [shape.units for shape in packed(core)[GPU]] == [1] * MOST_SHAPES

    see(core, task("rare", 8), pod("odd", requests={f"example.com/r{index}": "1" for index in range(99)}))
    assert max(packed(core)[GPU]).units == 8
    windows = core.cluster.trackers[Shapes].windows
    assert (len(windows), len(windows[GPU].shapes)) == (MOST_RESOURCES, WINDOW)


def copies(shape, room):
    return min(has // needs for has, needs in zip(room, shape, strict=True) if needs)


def worths_of(mix, resource, table):
    sizes = [[each.allocatable.get(name, 0) for name in (resource, "cpu", "memory")] for each in table.nodes if each]
    supplies = {shape: shape.units * sum(copies(shape, size) for size in sizes) for shape in mix}
    weights = {shape: mix[shape] / supply**0.5 for shape, supply in supplies.items() if supply}
    return {shape: weight / sum(weights.values()) * shape.units / max(sizes)[0] for shape, weight in weights.items()}


def recomputed(core, asked, rows):
    """The documented rule, one node and one shape at a time."""
    table, losses = core.cluster.nodes, []
    worths = {resource: worths_of(mix, resource, table) for resource, mix in packed(core).items()}
    for row in rows:
        loss = 0
        for resource in worths:
            names = resource, "cpu", "memory"
            free = [table.nodes[row].allocatable.get(name, 0) - table.requested(row).get(name, 0) for name in names]
            left = [amount - asked.get(name, 0) for name, amount in zip(names, free, strict=True)]
            for shape, worth in worths[resource].items():
                loss += (copies(shape, free) - copies(shape, left)) * worth
        losses.append(loss)
    return [4 * int(100 / (1 + 32 * (loss - min(losses)))) for loss in losses]


@pytest.mark.parametrize("seed", range(4))
def test_kept_scores_match_a_plain_recomputation(seed):
    random, core, compared = Random(seed), packing(), 0
    resources = [GPU, "amd.com/gpu"][: 1 + seed % 2]
    for index in range(150):
        resource = random.choice(resources)
        if index < 8 or random.random() < 0.2:  # a new node, or one that changes
            name = f"n{random.randrange(30)}"
            if not core.cluster.nodes.get(name) or not core.cluster.nodes.pods(core.cluster.nodes.row_of[name]):
                see(core, machine(name, random.choice([0, 2, 8, 8]), random.choice([32, 96]), resource=resource))
        if core.cluster.pods and random.random() < 0.4:
            core.gone(random.choice(list(core.cluster.pods.values())), 0)
        new = task(
            f"p{index}", random.choice([0, 1, 1, 4]), random.choice([0, 3, 12]), random.choice([8, 90]), resource
        )
        see(core, new)
        attempt = Attempt(core.policy.profiles["berth"], parse(new))
        if len(attempt.feasible) > 1 and packed(core):
            expected = recomputed(core, dict(attempt.pod.spec.requests.amounts), attempt.feasible.tolist())
            assert attempt.scores()["GpuPacking"].tolist() == pytest.approx(expected, abs=4)  # a point of rounding
            compared += 1
        outcomes(core)
    assert compared > 50
