from scheduler.testing import node, pod
from tests.support.cli import with_args
from tests.support.core import feasible, judge, scores
from tests.support.tables import cases

GPU = "nvidia.com/gpu"


def ended(manifest, phase):
    return manifest | {"status": {"phase": phase}}


def deleting(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


@cases(
    ("new", "cluster", "reasons"),
    {
        "an exact fit": (pod("p", cpu="4"), [node("a")], []),
        "every shortage is named": (
            pod("p", cpu="4001m", requests={GPU: "1"}),
            [node("a", resources={"pods": "0"})],
            ["Too many pods", "Insufficient cpu", f"Insufficient {GPU}"],
        ),
        "asking for none of an overfilled resource": (pod("p", memory="1"), [node("a"), pod("o", cpu="9", on="a")], []),
        "a succeeded pod is free": (pod("p", cpu="4"), [node("a"), ended(pod("o", cpu="1", on="a"), "Succeeded")], []),
        "a failed pod is free": (pod("p", cpu="4"), [node("a"), ended(pod("o", cpu="1", on="a"), "Failed")], []),
        "a terminating pod is charged": (
            pod("p", cpu="4"),
            [node("a"), deleting(pod("o", cpu="1", on="a"))],
            ["Insufficient cpu"],
        ),
        "a pod seen before its node is charged": (
            pod("p", requests={GPU: "1"}),
            [pod("o", requests={GPU: "1"}, on="a"), node("a", resources={GPU: "1"})],
            [f"Insufficient {GPU}"],
        ),
        "absurd amounts are still counted exactly": (
            pod("p", memory="3Ei"),
            [node("a", memory="7Ei"), pod("o", memory="4Ei", on="a")],
            [],
        ),
        "absurd amounts do not wrap": (
            pod("p", memory="1"),
            [node("a", memory="7Ei"), *(pod(name, memory="7Ei", on="a") for name in "xyz")],
            ["Insufficient memory"],
        ),
        "more than 64 bits fits nowhere": (pod("p", cpu="7Ei"), [node("a", cpu="6Ei")], ["Insufficient cpu"]),
    },
)
def test_fit(new, cluster, reasons):
    (verdict,) = judge(new, *cluster).nodes
    assert verdict.reasons == reasons
    assert all(0 <= score <= 300 for score in verdict.scores.values())


def test_only_extended_resources_can_be_ignored():
    profile = with_args("NodeResourcesFit", ignoredResources=["cpu", GPU])
    assert feasible(pod("p", requests={GPU: "1"}), node("a"), profile=profile) == {"a"}
    assert feasible(pod("p", cpu="5"), node("a"), profile=profile) == set()


FALLING = {"shape": [{"utilization": 0, "score": 10}, {"utilization": 70, "score": 0}]}


@cases(
    ("strategy", "score"),
    {
        "least": ({"type": "LeastAllocated"}, (75 + 50) // 2),
        "most": ({"type": "MostAllocated"}, (25 + 50) // 2),
        "weights": ({"type": "MostAllocated", "resources": [{"name": "cpu", "weight": 4}, {"name": "memory"}]}, 30),
        "a GPU that is not asked for": ({"type": "MostAllocated", "resources": [{"name": "cpu"}, {"name": GPU}]}, 25),
        # 100 - 35.7 and 100 - 71.4 both round towards 100, as in Go.
        "a falling line": ({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": FALLING}, (65 + 29) // 2),
    },
)
def test_strategies(strategy, score):
    profile = with_args("NodeResourcesFit", scoringStrategy=strategy)
    new = pod("p", cpu="1", memory="8Gi")
    assert scores("NodeResourcesFit", new, node("a", resources={GPU: "8"}), profile=profile) == {"a": score}


def test_balance():
    plugin, nodes = "NodeResourcesBalancedAllocation", [node("even", memory="32Gi"), node("uneven", memory="8Gi")]
    assert scores(plugin, pod("p", cpu="1", memory="8Gi"), *nodes) == {"even": 100, "uneven": 62}
    assert scores(plugin, pod("p"), *nodes) == {"even": None, "uneven": None}


def test_advice_names_the_closest_node():
    result = judge(pod("p", cpu="3"), node("a", cpu="2"), node("b"), pod("o", cpu="1400m", on="b"))
    assert result.rejected[0].advice == ["needs 3 CPU; the closest node, b, has 2.6 free"]
