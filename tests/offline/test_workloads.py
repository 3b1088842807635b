import pytest

from scheduler.testing import node, pod, spread
from scheduler.testing.storage import storage_class
from tests.support.cli import ROOT, berth, berth_json, save
from tests.support.sandbox import bare
from tests.support.tables import cases

WEB = {"app": "web"}
NODES = [node("a", zone="x"), node("b", zone="y"), node("tainted", zone="y", taints=["gpu:NoSchedule"])]


def workload(kind, template=None, status=None, owner=None, name="web", **spec):
    selector = WEB if kind == "ReplicationController" else {"matchLabels": WEB}
    inner = {"metadata": {"labels": WEB}, "spec": pod("", **template or {})["spec"]}
    manifest = {"kind": kind, "metadata": {"name": name}, "spec": {"selector": selector, "template": inner} | spec}
    return owned(manifest | {"status": status}, *owner) if owner else manifest | {"status": status}


def owned(manifest, kind, name):
    manifest["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}
    ]
    return manifest


def made(tmp_path, *manifests):
    outcomes = berth_json("simulate", "-f", save(tmp_path / "c.json", [*NODES, *manifests]))["pods"]
    return {each["name"]: each["node"] for each in outcomes}


REPLICA = owned(pod("web-abc-x", labels=WEB | {"pod-template-hash": "abc"}, on="a"), "ReplicaSet", "web-abc")


@cases(
    ("manifests", "names"),
    {
        "one by default": ([workload("Deployment")], ["web-0"]),
        "a dump counts its pods once": (
            [
                workload("Deployment", replicas=2),
                workload("ReplicaSet", name="web-abc", replicas=2, owner=("Deployment", "web")),
                REPLICA,
            ],
            ["web-0"],
        ),
        "a pod without an owner counts": (
            [workload("Deployment", replicas=2), pod("web-0", labels=REPLICA["metadata"]["labels"], on="a")],
            ["web-1"],
        ),
        "but not for a Deployment, if it has no revision": (
            [workload("Deployment"), pod("p", labels=WEB, on="a")],
            ["web-0"],
        ),
        "two workloads of one name": ([workload("Deployment"), workload("StatefulSet")], ["web-deployment-0", "web-0"]),
        "a failed ordinal": (
            [
                workload("StatefulSet"),
                owned(pod("web-0", on="a"), "StatefulSet", "web") | {"status": {"phase": "Failed"}},
            ],
            ["web-0"],
        ),
        "the same template again": ([workload("Deployment"), REPLICA, workload("Deployment")], []),
        "a new template, with the replicas of the old": (
            [workload("Deployment", replicas=2), REPLICA, workload("Deployment", {"cpu": "4"})],
            ["web-0", "web-1"],
        ),
        "a daemon's new template": (
            [
                workload("DaemonSet"),
                owned(pod("old", cpu="3", on="a"), "DaemonSet", "web"),
                workload("DaemonSet", {"cpu": "4"}),
            ],
            ["web-a", "web-b"],
        ),
        "another's pod does not": ([workload("ReplicationController"), REPLICA], ["web-0"]),
        "a finished one does not": (
            [workload("ReplicaSet"), pod("old", labels=WEB, on="a") | {"status": {"phase": "Failed"}}],
            ["web-0"],
        ),
        "the missing ordinals": (
            [workload("StatefulSet", replicas=3, ordinals={"start": 1}), pod("web-2", on="a")],
            ["web-1", "web-3"],
        ),
        "a daemon where it is missing and tolerated": (
            [workload("DaemonSet"), owned(pod("there", on="a"), "DaemonSet", "web")],
            ["web-b"],
        ),
        "a job's last completion": (
            [workload("Job", parallelism=3, completions=5, status={"succeeded": 4})],
            ["web-0"],
        ),
        "a suspended job": ([workload("Job", suspend=True)], []),
        "a finished job": ([workload("Job", status={"conditions": [{"type": "Failed", "status": "True"}]})], []),
    },
)
def test_workloads_make_the_pods_that_are_missing(tmp_path, manifests, names):
    placed = made(tmp_path, *manifests)
    assert (list(placed), all(placed.values())) == (names, True)


def test_replicas_spread_by_revision_and_a_stateful_set_gets_its_claims(tmp_path):
    by_revision = {"topologySpreadConstraints": [spread(WEB, matchLabelKeys=["pod-template-hash"])]}
    assert sorted(
        made(
            tmp_path,
            workload("Deployment", by_revision, replicas=2),
            REPLICA
            | {
                "metadata": REPLICA["metadata"]
                | {"ownerReferences": [{"kind": "Other", "name": "x", "controller": True}]}
            },
        ).values()
    ) == ["a", "b"]

    claims = [
        {
            "metadata": {"name": "data"},
            "spec": {"storageClassName": "zonal", "resources": {"requests": {"storage": "1Gi"}}},
        }
    ]
    in_y = [{"matchLabelExpressions": [{"key": "topology.kubernetes.io/zone", "values": ["y"]}]}]
    zonal = storage_class(provisioner="disk.example.com") | {"metadata": {"name": "zonal"}, "allowedTopologies": in_y}
    assert made(tmp_path, zonal, workload("StatefulSet", replicas=2, volumeClaimTemplates=claims)) == {
        "web-0": "b",
        "web-1": "b",
    }


@cases(
    ("manifest", "error"),
    {
        "text for a number": (
            workload("Deployment", replicas="2"),
            "Deployment default/web: spec.replicas: expected `int`",
        ),
        "a misspelling": (workload("Deployment", replica=2), 'spec.replica: unknown key; did you mean "replicas"'),
        "a bad quantity": (workload("Job", {"cpu": "lots"}), "spec.template.spec.containers[0].resources.requests.cpu"),
        "a selector of others": (
            workload("Deployment", selector={"matchLabels": {"a": "b"}}),
            "spec.selector: does not match",
        ),
        "too many": (workload("Deployment", replicas=10**9), "more than the limit of 1,000,000 pods"),
    },
)
def test_a_bad_workload_is_named_and_stops_no_other(tmp_path, manifest, error):
    result = berth("simulate", "-f", save(tmp_path / "c.json", [*NODES, manifest, pod("good")]))
    assert (result.exit_code, error in result.stderr, "1 placed" in result.stdout) == (2, True, True), result.stderr


def test_a_simulators_export_and_a_workloads_name_in_explain(tmp_path):
    export = save(
        tmp_path / "export.json", {"nodes": bare(*NODES), "pods": bare(pod("p")), "pvs": None, "schedulerConfig": {}}
    )
    assert berth_json("simulate", "-f", export)["summary"] == {"placed": 1, "pending": 0}
    assert "default/web-0 fits" in berth("explain", "web", "-f", export, "-f", ROOT / "examples/shop.yaml").stdout


@pytest.mark.parametrize(("version", "status"), [(1, 0), (2, 2)])
def test_a_snapshot_from_a_later_berth_is_refused(tmp_path, version, status):
    snapshot = {"apiVersion": "v1", "kind": "List", "berthSnapshot": version, "items": [*NODES, pod("p")]}
    assert berth("simulate", "-f", save(tmp_path / "s.json", snapshot)).exit_code == status


def test_compare_shows_what_each_configuration_uses_and_strands(tmp_path):
    pods = [pod(f"p{n}", cpu="2", memory="1Gi") for n in range(2)]
    cluster = save(tmp_path / "c.json", [*NODES[:2], *pods])
    answer = berth_json("simulate", "-f", cluster, "--compare", ROOT / "config/bin-packing.yaml")
    spreading, packing = answer["cluster"], answer["compare"]["cluster"]
    assert (spreading["nodesUsed"], packing["nodesUsed"]) == (2, 1)
    assert spreading["resources"]["cpu"] == {"allocatable": 8000, "requested": 4000, "stranded": 0}
    assert packing["resources"]["memory"]["stranded"] == 14 * 2**30
