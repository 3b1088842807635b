from scheduler.model.storage import BIND_COMPLETED, SELECTED_NODE
from scheduler.sandbox import binaries
from scheduler.sandbox.control_plane import control_plane
from scheduler.sandbox.processes import running, wait_for
from scheduler.testing import node, pod
from scheduler.testing.storage import claim, storage_class, uses, volume
from tests.support.cli import configuration, with_args
from tests.support.live import bound_node, delete_pod, events_of, node_of, scheduler

CLAIM = "/api/v1/namespaces/default/persistentvolumeclaims/data"
DYNAMIC = [storage_class(provisioner="disk.example.com"), claim("data")]


def selected_node(plane):
    return plane.request("GET", CLAIM)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def provision(plane, node_name):
    plane.create([volume("made", at=node_name)])
    plane.request(
        "PATCH", CLAIM, {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": "made"}}
    )


def test_a_stateful_set_on_local_volumes_comes_up_and_each_pod_returns_to_its_node():
    template = pod("", labels={"app": "db"})
    spec = {
        "replicas": 3,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": "db"}},
        "template": {"metadata": {"labels": {"app": "db"}}, "spec": template["spec"]},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim("")["spec"]}],
    }
    with control_plane() as plane:  # its own, since the controllers outlast a wipe
        plane.create(
            [*map(node, "abcd"), storage_class(), *(volume(f"v-{n}", at=n, local={"path": "/mnt"}) for n in "abc")]
        )
        plane.create([{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}])
        controllers = [binaries.find("kube-controller-manager"), f"--kubeconfig={plane.kubeconfig}", "--secure-port=0"]
        controllers += ["--leader-elect=false", "--controllers=statefulset,persistentvolume-binder"]

        def homes():
            pods = plane.request("GET", "/api/v1/pods")["items"]
            found = {each["metadata"]["name"]: each["spec"].get("nodeName") for each in pods}
            return len(found) == 3 and all(found.values()) and found

        with running(controllers, plane.folder / "controllers.log"), scheduler(plane):
            before = wait_for(homes, "the set to come up")
            assert sorted(before.values()) == ["a", "b", "c"]
            for name in before:
                delete_pod(plane, name)
            assert wait_for(homes, "the pods to return") == before


def test_waiting_for_a_volume_holds_up_nobody_and_a_failed_provisioning_is_retried(plane):
    plane.create([node("a"), *DYNAMIC, pod("db", cpu="3", volumes=uses("data"))])
    with scheduler(plane):
        assert wait_for(lambda: selected_node(plane), "a node to be selected") == "a"
        plane.create([pod("rival", cpu="3"), pod("small", cpu="1")])
        assert bound_node(plane, "small") == "a"
        assert node_of(plane, "db") is node_of(plane, "rival") is None

        plane.request("PATCH", CLAIM, {"metadata": {"annotations": {SELECTED_NODE: None}}})  # as a provisioner gives up
        assert bound_node(plane, "rival") == "a"
        plane.create([node("b")])
        assert wait_for(lambda: selected_node(plane), "another node to be selected") == "b"
        provision(plane, "b")
        assert bound_node(plane, "db") == "b"


def test_a_volume_made_out_of_the_nodes_reach_is_not_bound_to(plane):
    plane.create([node("a"), *DYNAMIC, pod("db", volumes=uses("data"))])
    with scheduler(plane):
        wait_for(lambda: selected_node(plane), "a node to be selected")
        plane.create([node("b")])
        provision(plane, "b")
        assert bound_node(plane, "db") == "b"


def test_the_wait_times_out_and_does_not_delay_a_handover(plane):
    plane.create([node("a"), *DYNAMIC, pod("db", volumes=uses("data"))])
    with scheduler(plane, config=configuration(with_args("VolumeBinding", bindTimeoutSeconds=0))):
        (event,) = wait_for(lambda: events_of(plane, "db", "FailedScheduling"), "the timeout")
        assert "binding volumes: not bound after 0 s" in event["message"]
    with scheduler(plane, config=configuration(leaderElection={"resourceName": "second"})) as running:
        wait_for(lambda: running.metric("scheduler_cache_size", type="assumed_pods"), "the wait to begin")
        assert running.terminate() == 0
        assert not running.logs("bindings_unsettled")
