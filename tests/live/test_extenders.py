import base64
import json
import ssl
import threading
from urllib.request import Request, urlopen

import pytest

from scheduler.sandbox.processes import wait_for
from scheduler.testing import node, pod
from tests.parity import kube_scheduler
from tests.support.cli import configuration
from tests.support.extender import extender, mutual_tls
from tests.support.live import bound_node, node_of, pod_path, priority_class, scheduler, settled_condition
from tests.support.tables import cases

FPGA = "example.com/fpga"
NODES = [node("n1"), node("n2")]
ONLY_N2 = {"nodenames": ["n2"], "failedNodes": {"n1": "busy"}}
BY_NAME = {"nodeCacheCapable": True}


def using(plane, *extenders, **options):
    return scheduler(plane, config=configuration(extenders=list(extenders)), **options)


def terminating(plane):
    pods = plane.request("GET", "/api/v1/pods")["items"]
    return {each["metadata"]["name"] for each in pods if "deletionTimestamp" in each["metadata"]}


def full_cluster(plane):
    victims = [
        pod(f"on-{name}", cpu="4", on=name, priorityClassName=priority_class(plane, n))
        for n, name in enumerate(["n1", "n2"])
    ]
    plane.create([*NODES, *victims, pod("p", cpu="4", priorityClassName=priority_class(plane, 100))])


def test_node_names_count_only_from_an_extender_that_caches_nodes(plane):
    plane.create([*NODES, pod("p")])
    with extender(filter=ONLY_N2) as server:
        with using(plane, server.config) as running:
            condition = settled_condition(plane, "p")
            assert condition["reason"] == "Unschedulable"
            assert condition["message"] == "0/2 nodes are available: 1 busy, 1 node(s) were rejected by an extender."
            running.terminate()
        assert [item["metadata"]["name"] for item in server.calls[0][1]["Nodes"]["items"]] == ["n1", "n2"]

        with using(plane, server.config | BY_NAME | {"urlPrefix": f"{server.url}/x/"}) as running:
            assert bound_node(plane, "p") == "n2"
            assert (
                running.metric("scheduler_extender_call_duration_seconds_count", call="filter", result="success") == 1
            )
    path, request = server.calls[-1]
    assert (path, request["Nodes"], request["NodeNames"]) == ("/x/filter", None, ["n1", "n2"])
    assert request["Pod"]["spec"]["containers"][0]["image"] == "example.com/app:1"


@cases(
    ("reply", "chosen"),
    {
        # n2 leads by 200 points, from the pod's preference.
        "210 points win": ([{"host": "n1", "score": 7}], "n1"),
        "180 do not": ([{"Host": "n1", "Score": 6}, {"Host": "unknown", "Score": 10}], "n2"),
        "a failure is ignored": (500, "n2"),
    },
)
def test_prioritize(plane, reply, chosen):
    wish = {"weight": 1, "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n2"]}]}}
    plane.create(
        [*NODES, pod("p", affinity={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}})]
    )
    with extender(prioritize=reply) as server, using(plane, server.config | {"weight": 3}):
        assert bound_node(plane, "p") == chosen


@cases(
    ("reply", "problem"),
    {
        "slow": (lambda _: threading.Event().wait(2), "it did not answer within 0.2 s"),
        "a status": (503, "it answered 503"),
        "not JSON": (b"<html>", "its reply is malformed"),
        "the wrong type": ({"NodeNames": 7}, "its reply is malformed"),
        "an error": ({"Error": "no database"}, "no database"),
        "a node that was not offered": ({"NodeNames": ["n9"]}, "it kept the node 'n9'"),
        "too large": (lambda _: b" " * (257 * 2**20), None),
    },
)
def test_a_broken_extender_fails_only_its_own_pods_and_preempts_nobody(plane, reply, problem):
    wants = {"requests": {FPGA: "1"}, "priorityClassName": priority_class(plane, 100)}
    plane.create([*NODES, pod("low", cpu="4", on="n1"), pod("needs-it", cpu="1", **wants), pod("plain")])
    managed = {
        "managedResources": [{"name": FPGA, "ignoredByScheduler": True}],
        "httpTimeout": "200ms" if problem else "1m",
    }
    with extender(filter=reply) as server, using(plane, server.config | BY_NAME | managed):
        assert bound_node(plane, "plain")
        condition = settled_condition(plane, "needs-it")
    assert condition["reason"] == "SchedulerError"
    assert condition["message"].startswith(
        f"extender {server.url} failed to filter: {problem or 'its reply is larger'}"
    )
    assert {request["Pod"]["metadata"]["name"] for _, request in server.calls} == {"needs-it"}
    assert not terminating(plane)


def test_an_ignorable_extender_may_be_dead_and_a_managed_resource_need_not_be_on_the_node(plane):
    setup = {"name": "setup", "image": "i", "resources": {"limits": {FPGA: "1"}}}
    plane.create([*NODES, pod("p", initContainers=[setup])])
    with extender(filter={}) as dead:
        pass
    managed = {"managedResources": [{"name": FPGA, "ignoredByScheduler": True}]}
    with (
        extender(filter=ONLY_N2) as server,
        using(plane, dead.config | {"ignorable": True}, server.config | BY_NAME | managed),
    ):
        assert bound_node(plane, "p") == "n2"


def test_an_extender_binds_in_our_place_and_a_refusal_frees_the_room(plane, proxy):
    def bind(request):
        if request["PodName"] == "first":
            return {"Error": "no"}
        binding = {
            "metadata": {"name": request["PodName"], "uid": request["PodUID"]},
            "target": {"name": request["Node"]},
        }
        headers = {"Authorization": f"Bearer {plane.token}", "Content-Type": "application/json"}
        call = Request(f"{plane.server}{pod_path(request['PodName'])}/binding", json.dumps(binding).encode(), headers)
        urlopen(call, context=ssl.create_default_context(cafile=plane.ca_file)).close()
        return {"Error": ""}

    plane.create([node("n1"), pod("first", cpu="3"), pod("second", cpu="3")])
    with extender(bind=bind) as server, using(plane, server.config, kubeconfig=proxy.kubeconfig):
        assert bound_node(plane, "second") == "n1"
    assert [request["PodName"] for _, request in server.calls] == ["first", "second"]
    assert (node_of(plane, "first"), proxy.count("/binding")) == (None, 0)


def test_preempt_narrows_the_candidates_and_an_unknown_victim_stops_it(plane):
    full_cluster(plane)
    unknown = {"NodeNameToMetaVictims": {"n2": {"Pods": [{"UID": "nobody"}]}}}
    with extender(preempt=unknown) as server, using(plane, server.config | BY_NAME):
        assert "'nobody'" in settled_condition(plane, "p")["message"]
        assert not terminating(plane)
        assert set(server.calls[0][1]["NodeNameToMetaVictims"]) == {"n1", "n2"}

        server.verbs["preempt"] = lambda request: {
            "nodeNameToMetaVictims": {"n2": request["NodeNameToMetaVictims"]["n2"]}
        }
        assert wait_for(lambda: terminating(plane), "an eviction") == {"on-n2"}


def test_a_node_that_fills_while_the_extender_thinks_is_not_used(plane):
    answer = threading.Event()
    plane.create([*NODES, pod("p", cpu="3")])
    with (
        extender(filter=lambda _: answer.wait() and ONLY_N2) as server,
        using(plane, server.config | BY_NAME) as running,
    ):
        wait_for(lambda: server.calls, "the question")
        plane.create([pod("intruder", cpu="3", on="n2")])
        wait_for(lambda: running.metric("scheduler_cache_size", type="pods"), "the intruder to be seen")
        answer.set()
        assert settled_condition(plane, "p")["status"] == "False"
        assert running.metric("scheduler_reserve_denied_total", plugin="Extender") >= 1


def test_tls_with_a_client_certificate(plane, tmp_path):
    tls, files = mutual_tls(tmp_path)
    key = base64.b64encode(files["key"].read_bytes()).decode()
    trusted = {"caFile": str(files["ca"]), "certFile": str(files["cert"]), "keyData": key}
    plane.create([*NODES, pod("p")])
    with extender(tls, filter=ONLY_N2) as server:
        with using(plane, server.config | BY_NAME) as running:
            assert "certificate" in settled_condition(plane, "p")["message"]
            running.terminate()
        with using(plane, server.config | BY_NAME | {"tlsConfig": trusted}):
            assert bound_node(plane, "p") == "n2"


def shape(value):
    """The protocol's own keys, with each Kubernetes object reduced to its name."""
    if isinstance(value, list):
        return sorted(map(shape, value), key=str)
    if isinstance(value, dict):
        return value["metadata"]["name"] if "spec" in value else {key: shape(item) for key, item in value.items()}
    return value


@pytest.mark.parametrize("by_name", [False, True])
def test_requests_have_the_shape_of_kube_schedulers(plane, tmp_path, by_name):
    full_cluster(plane)
    plane.create([pod("fits")])
    verbs = {
        "filter": lambda request: request,
        "prioritize": [{"Host": "n1", "Score": 10}],
        "bind": {"Error": "no"},
        "preempt": {},
    }
    seen = []
    for start in (
        lambda config: using(plane, config),
        lambda config: kube_scheduler.scheduling(plane, tmp_path, [{"schedulerName": "berth"}], extenders=[config]),
    ):
        with extender(**verbs) as server, start(server.config | {"weight": 1, "nodeCacheCapable": by_name}):
            wait_for(lambda s=server: len(dict(s.calls)) == len(verbs), "every call")
        seen.append(shape(dict(server.calls)))
    assert seen[0] == seen[1]
