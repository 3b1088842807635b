"""`explain` against the real kube-scheduler, on seeded random clusters. BERTH_SEEDS=50 runs more of them."""

import os

import pytest

from scheduler.testing import node, pod, pod_term, spread
from tests.parity import kube_scheduler
from tests.parity.decisions import ours
from tests.support.cli import berth_json, configuration, save
from tests.support.live import pod_path
from tests.support.random_cluster import PROFILES, Generator


@pytest.mark.parametrize("seed", range(int(os.environ.get("BERTH_SEEDS", "6"))))
def test_same_decisions_on_a_random_cluster(plane, namespaces, tmp_path, seed):
    random = Generator(seed, node_count=[4, 9, 25][seed % 3])
    names = random.node_names
    # Bound pods may overfill their node, or name one that does not exist.
    bound = [random.pod(f"old-{index}", on=random.choice([*names, "absent"])) for index in range(2 * len(names))]
    leaving = bound.pop()
    cluster = [*map(random.node, names), *random.workloads(), *bound]
    plane.create([*cluster, leaving])
    terminating = plane.request("DELETE", pod_path(leaving["metadata"]["name"], leaving["metadata"]["namespace"]))
    probes = [random.pod(f"new-{index}", schedulerName=random.choice(PROFILES)["schedulerName"]) for index in range(60)]

    expected = kube_scheduler.decisions(plane, PROFILES, probes, tmp_path)

    config = save(tmp_path / "config.json", configuration(*PROFILES))
    assert ours(berth_json("explain", *expected, "--kubeconfig", plane.kubeconfig, "--config", config)) == expected
    # The same from the manifests as we wrote them, before the API server filled anything in.
    files = save(tmp_path / "cluster.json", [*namespaces, *cluster, terminating, *probes])
    assert ours(berth_json("explain", *expected, "-f", files, "--config", config)) == expected
    assert any(decision["scores"] for decision in expected.values())
    assert any(decision["message"] for decision in expected.values())


def test_the_documented_differences_are_real(plane, namespaces, tmp_path):
    not_prod = {"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]}
    near_db = {"requiredDuringSchedulingIgnoredDuringExecution": [pod_term({"app": "db"}, namespaceSelector=not_prod)]}
    plane.create([node("a", zone="1"), node("b", zone="2"), pod("other", on="a")])
    plane.create([pod("db", namespace="shop", labels={"app": "db"}, on="a")])
    probes = [pod("spread", topologySpreadConstraints=[spread({})]), pod("friend", affinity={"podAffinity": near_db})]

    theirs = kube_scheduler.decisions(plane, PROFILES[:1], probes, tmp_path)
    mine = ours(berth_json("explain", *theirs, "--kubeconfig", plane.kubeconfig))

    assert [theirs["default/spread"]["feasible"], mine["default/spread"]["feasible"]] == [["a", "b"], ["b"]]
    assert [theirs["default/friend"]["feasible"], mine["default/friend"]["feasible"]] == [["a"], []]
