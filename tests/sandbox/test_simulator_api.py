import json

import yaml

from scheduler.model.objects import RESULT_PREFIX
from scheduler.sandbox.processes import wait_for
from scheduler.testing import namespace, node, pod
from scheduler.testing.storage import claim, storage_class, uses, volume
from tests.support.cli import configuration
from tests.support.extender import extender
from tests.support.sandbox import bare

CONFIG = "/api/v1/schedulerconfiguration"
LISTS = ["namespaces", "nodes", "pods", "priorityClasses", "pvcs", "pvs", "storageClasses"]
NODES = bare(node("n1", memory="32Gi"), node("n2", memory="32Gi"))
KEYS = {"prefilter-result-status", "permit-result-timeout", "selected-node"} | {
    f"{stage}-result"
    for stage in [
        "prefilter",
        "filter",
        "postfilter",
        "prescore",
        "score",
        "finalscore",
        "reserve",
        "permit",
        "prebind",
        "bind",
    ]
}


def ordinary(name, **fields):
    return bare(pod(name, schedulerName="default-scheduler", **fields))


def test_it_starts_without_a_warning(box):
    assert "warn" not in box.log.read_text().partition("export KUBECONFIG")[0]


def test_results_history_and_reset(box):
    fresh = box.export()
    assert {key: value for key, value in fresh.items() if key != "schedulerConfig"} == {name: [] for name in LISTS}
    assert fresh["schedulerConfig"]["profiles"][0]["schedulerName"] == "default-scheduler"

    box.load(nodes=NODES, pods=ordinary("p", cpu="100m", memory="16Gi"))
    results = box.results("p", bound=True)
    assert set(results) == {*KEYS, "result-history"}
    raw, final = json.loads(results["score-result"]), json.loads(results["finalscore-result"])
    for name in ("n1", "n2"):
        assert (raw[name]["NodeResourcesFit"], raw[name]["TaintToleration"], final[name]["TaintToleration"]) == (
            "73",
            "0",
            "300",
        )
    assert (results["bind-result"], results["selected-node"]) == (
        '{"DefaultBinder":"success"}',
        box.pod("p")["spec"]["nodeName"],
    )
    assert json.loads(results["prefilter-result-status"])["NodePorts"] == ""

    box.load(pods=ordinary("big", memory="64Gi"))
    failure = box.results("big", bound=False)
    assert json.loads(failure["filter-result"])["n1"]["NodeResourcesFit"] == "Insufficient memory"
    assert (failure["score-result"], failure["postfilter-result"]) == ("{}", '{"n1":{},"n2":{}}')
    box.load(nodes=bare(node("n3", memory="128Gi")))
    results = box.results("big", bound=True)
    first, last = json.loads(results.pop("result-history"))
    assert (first[f"{RESULT_PREFIX}selected-node"], last) == (
        "",
        {RESULT_PREFIX + key: value for key, value in results.items()},
    )

    assert box.call("POST", CONFIG, configuration({"schedulerName": "other"}))[0] == 202
    with box.open("GET", "/api/v1/listwatchresources") as stream:
        events = (json.loads(line) for line in stream)
        wanted = {"n1", "n2", "n3", "p", "big"}
        for kind in ("ADDED", "DELETED"):
            seen = set()
            while not wanted <= seen:
                event = next(events)
                seen |= {event["Obj"]["metadata"]["name"]} if event["EventType"] == kind else set()
            assert box.call("PUT", "/api/v1/reset") == (202, None)
    assert box.export() == fresh


def test_an_export_comes_back_whole(box):
    urgent = {"metadata": {"name": "urgent"}, "value": 9}
    box.load(
        namespaces=bare(namespace("shop")),
        priorityClasses=[urgent],
        storageClasses=bare(storage_class()),
        nodes=NODES,
        pvs=bare(volume("disk")),
        pvcs=bare(claim("data")),
        pods=[*ordinary("db", volumes=uses("data"), priorityClassName="urgent"), *ordinary("web", namespace="shop")],
    )
    wait_for(lambda: all(each["status"]["phase"] == "Running" for each in box.export()["pods"]), "the pods to run")

    def outline(export):
        return {
            key: [(each["metadata"]["name"], each.get("spec", {}).get("nodeName")) for each in export[key]]
            for key in LISTS
        }

    before = box.export()
    box.call("PUT", "/api/v1/reset")
    assert box.call("POST", "/api/v1/import", yaml.safe_dump(before).encode()) == (200, None)
    after = box.export()

    assert (outline(after), after["schedulerConfig"]) == (outline(before), before["schedulerConfig"])
    assert all(outline(after).values())
    assert (
        after["pvs"][0]["spec"]["claimRef"]["uid"]
        == after["pvcs"][0]["metadata"]["uid"]
        != before["pvcs"][0]["metadata"]["uid"]
    )
    assert [each["status"]["phase"] for each in (*after["pods"], *after["pvs"])] == ["Running", "Running", "Bound"]


def test_import_merges_and_tolerates_older_exports(box):
    config = box.export()["schedulerConfig"]
    box.load(nodes=NODES[:1])
    box.load(Nodes=NODES[1:], schedulerConfig=None)
    for body in (b"{", {"nodes": 3}, {"nodes": [*bare(node("n3")), {"metadata": {}}]}):
        status, answer = box.call("POST", "/api/v1/import", body)
        assert (status, answer["message"], bool(answer["detail"])) == (400, "Bad Request", True)
    assert (len(box.export()["nodes"]), box.export()["schedulerConfig"]) == (2, config)

    retired = {"plugins": {"multiPoint": {"enabled": [{"name": "EBSLimits"}]}}}
    box.load(schedulerConfig={"healthzBindAddress": "x", "Profiles": [retired]}, pods=ordinary("p", namespace="new"))
    assert wait_for(lambda: box.export()["pods"][0]["spec"].get("nodeName"), "the binding")
    status, answer = box.call("POST", "/api/v1/import", {"pods": [{"metadata": {"name": "empty"}, "spec": {}}]})
    assert (status, answer["detail"].startswith("Pod empty: ")) == (500, True)


def test_only_profiles_and_extenders_are_replaced_and_only_by_valid_ones(box):
    box.load(nodes=NODES, pods=[*ordinary("bound"), *bare(pod("waits", schedulerName="new"))])
    home = box.results("bound", bound=True)["selected-node"]

    assert box.call("POST", CONFIG, configuration({"schedulerName": "new"}, parallelism=1)) == (202, None)
    shown = box.call("GET", CONFIG)[1]
    assert (shown["parallelism"], shown["profiles"]) == (16, [{"schedulerName": "new"}])
    assert box.results("waits", bound=True)
    assert box.pod("bound")["spec"]["nodeName"] == home

    for body in (configuration({"plugins": {"score": {"enabled": [{"name": "Nope"}]}}}), b"{"):
        status, answer = box.call("POST", CONFIG, body)
        assert (status, bool(answer["detail"])) == (500, True)
    assert box.call("GET", CONFIG)[1] == shown


def test_a_watch_from_a_version_skips_what_exists(box):
    box.load(nodes=NODES[:1], pods=bare(pod("old", schedulerName="nobody")))
    version = box.get("/api/v1/pods")["metadata"]["resourceVersion"]
    with box.open("GET", f"/api/v1/listwatchresources?podslastResourceVersion={version}") as stream:
        box.load(pods=bare(pod("new", schedulerName="nobody")))
        first = {}
        while not {"pods", "nodes"} <= first.keys():
            event = json.loads(stream.readline())
            first.setdefault(event["Kind"], (event["EventType"], event["Obj"]["metadata"]["name"]))
    assert (first["pods"], first["nodes"]) == (("ADDED", "new"), ("ADDED", "n1"))


def test_the_extender_proxy_scales_once(box):
    path, request = "/api/v1/extender/prioritize", {"Pod": {}, "NodeNames": ["n1"]}
    with extender(prioritize=[{"host": "n1", "score": 7}], filter={"nodenames": ["n1", "n2"]}) as server:
        box.call("POST", CONFIG, configuration(extenders=[server.config | {"weight": 3, "nodeCacheCapable": True}]))
        assert box.call("POST", f"{path}/0", request) == (200, [{"Host": "n1", "Score": 210}])
        assert box.call("POST", "/api/v1/extender/filter/0", request)[1] == {
            **dict.fromkeys(["Nodes", "FailedNodes", "FailedAndUnresolvableNodes"]),
            "NodeNames": ["n1", "n2"],
            "Error": "",
        }
        assert [box.call("POST", f"{path}/{which}", request)[0] for which in ("x", "9", "-1")] == [400, 404, 404]
        assert box.call("POST", "/api/v1/extender/bind/0", request)[0] == 500

        # n1 loses 300 points for its taint, which 210 do not make up for.
        box.load(nodes=[*bare(node("n1", taints=["x:PreferNoSchedule"])), NODES[1]], pods=ordinary("p"))
        results = box.results("p", bound=True)
        assert json.loads(results["extender-prioritize-result"]) == {server.url: [{"Host": "n1", "Score": 210}]}
        assert (results["selected-node"], results["extender-bind-result"]) == ("n2", "{}")
        server.verbs["prioritize"] = 503
        assert box.call("POST", f"{path}/0", request)[0] == 500


def test_other_sites_are_refused(box):
    assert box.call("PUT", "/api/v1/reset", Origin="http://example.com")[0] == 403
    assert box.call("GET", "/api/v1/export", Host="example.com:1212")[0] == 403
    assert [box.call("GET", path)[0] for path in ("/api/v1/nothing", "/api/v1/reset")] == [404, 405]
    with box.open("OPTIONS", "/api/v1/import", Origin="http://localhost:3000") as response:
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (204, "http://localhost:3000")
        assert (response.headers["Access-Control-Allow-Credentials"], response.headers["Vary"]) == ("true", "Origin")


def test_a_deployment_rolls_and_survives_a_drain_and_a_job_completes(box):
    box.load(nodes=NODES)
    box.kubectl("create", "deployment", "web", "--image=web:1", "--replicas=5")
    box.kubectl("create", "job", "once", "--image=job:1")
    for step in (
        ["set", "image", "deployment/web", "web=web:2"],
        ["drain", "n1"],
        ["wait", "--for=condition=Complete", "job/once"],
    ):
        box.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
        box.kubectl(*step)
    box.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    running = [each["spec"] for each in box.export()["pods"] if each["status"]["phase"] == "Running"]
    assert [(each["nodeName"], each["containers"][0]["image"]) for each in running] == [("n2", "web:2")] * 5
