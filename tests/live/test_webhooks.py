import base64
import subprocess
import threading

import yaml

from scheduler.model.kinds import WEBHOOK
from scheduler.sandbox import binaries
from scheduler.sandbox.processes import wait_for
from scheduler.testing import node, pod
from tests.support.cli import ROOT, berth, enabling, save
from tests.support.extender import extender, mutual_tls, name_in, per_node, selecting
from tests.support.live import CRDS, bound_node, condition_of, events_of, install_crds, scheduler, settled_condition

NODES = [node("a"), node("b")]
YES = {"selected": True}


def test_all_three_stages_over_tls_and_the_key_stays_off_the_lease(plane, tmp_path):
    tls, files = mutual_tls(tmp_path)
    material = {f"{part}Data": base64.b64encode(file.read_bytes()).decode() for part, file in files.items()}
    stages = {
        "filter": lambda request: {"selected": "1" not in name_in(request)},
        "score": lambda request: {"score": len(name_in(request))},
        "select": selecting("node-22", "node-333"),
    }
    plane.create([node("node-1"), node("node-22"), node("node-333"), pod("p")])
    with extender(tls, **stages) as server:
        config = enabling("Webhook/w", **server.spec, tlsConfig=material)
        with scheduler(plane, config=config) as running:
            assert bound_node(plane, "p") == "node-333"
            calls = [running.metric("scheduler_webhook_call_duration_seconds_count", call=stage) for stage in stages]
            assert calls == [3, 2, 1]

            assert material["keyData"] not in str(plane.request("GET", "/apis/coordination.k8s.io/v1/leases"))
            explain = "explain", "p", "--kubeconfig", plane.kubeconfig
            assert "its credentials are not published" in berth(*explain).stdout
            in_the_pod = {"BERTH_DEPLOYED_CONFIG": str(save(tmp_path / "own.json", config))}
            assert "filtered by webhookPlugin(w)" in berth(*explain, env=in_the_pod).stdout


def test_after_a_failed_call_the_pod_is_tried_again_with_no_change_of_the_cluster(plane):
    plane.create([*NODES, pod("p")])
    with (
        extender(filter=503, score={"score": 1.5}) as server,
        scheduler(plane, config=enabling("Webhook/w", **server.spec)) as running,
    ):
        assert "2 Webhook/w failed to filter: it answered 503" in settled_condition(plane, "p")["message"]
        assert running.metric("scheduler_pods_blocked_by_custom_rules") == 1
        server.verbs["filter"] = YES
        wait_for(lambda: condition_of(plane, "p")["reason"] == "SchedulerError", "the score to fail")
        server.verbs["score"] = per_node(a={}, b={"score": 1})
        assert bound_node(plane, "p") == "b"
        assert running.metric("scheduler_webhook_call_duration_seconds_count", result="error") >= 3


def test_each_call_sees_the_pods_that_are_placed_but_not_yet_bound(plane):
    plane.create([node("a"), pod("bound", cpu="1", on="a"), pod("first", cpu="500m"), pod("second", cpu="500m")])
    with (
        extender(filter=YES) as server,
        scheduler(plane, config=enabling("Webhook/w", **server.spec) | {"clientConnection": {"qps": 1, "burst": 1}}),
    ):
        wait_for(lambda: len(server.calls) == 2, "both calls")
    free = [request["cluster"]["status"]["resources"]["available"]["cpu"] for _, request in server.calls]
    assert free == ["3", "2500m"]


def test_a_selected_node_that_fills_meanwhile_is_not_used(plane):
    answer = threading.Event()
    plane.create([*NODES, pod("p", cpu="3")])

    def last_offered(request):
        return answer.wait() and {"selectedClusterNames": [max(map(name_in, request["clusterScores"]))]}

    with extender(select=last_offered) as server, scheduler(plane, config=enabling("Webhook/w", **server.spec)) as run:
        wait_for(lambda: server.calls, "the question")
        plane.create([pod("intruder", cpu="3", on="b")])
        wait_for(lambda: run.metric("scheduler_cache_size", type="pods"), "the intruder to be seen")
        answer.set()
        assert bound_node(plane, "p") == "a"


def test_the_spec_can_be_an_object_whose_crd_is_installed_later(plane):
    command = [binaries.find("helm"), "template", ROOT / "charts/berth", "--set=webhooks.installCRD=true"]
    crd = yaml.safe_load(subprocess.check_output([*command, "--show-only=templates/webhook-crd.yaml"]))
    path = f"{WEBHOOK.path}/w"

    def replace(**fields):
        current = plane.request("GET", path)
        plane.request("PUT", path, current | {"spec": current["spec"] | fields})

    plane.create([*NODES, pod("first")])
    with (
        extender(filter=per_node(a={}, b=YES), other=per_node(a=YES, b={})) as server,
        scheduler(plane, config=enabling("Webhook/w")) as running,
    ):
        assert "there is no valid SchedulerPluginWebhookConfiguration" in settled_condition(plane, "first")["message"]
        install_crds(plane, [crd])
        head = {"apiVersion": WEBHOOK.api_version, "kind": WEBHOOK.name, "metadata": {"name": "w"}}
        plane.create([head | {"spec": server.spec}])
        assert bound_node(plane, "first") == "b"
        assert "filtered by webhookPlugin(w)" in berth("explain", "first", "--kubeconfig", plane.kubeconfig).stdout

        replace(filterPath="/other")
        wait_for(lambda: len(events_of(plane, "w", "WebhookRegistered")) == 2, "the change", 20)
        replace(payloadVersions=["v9"])
        (refusal,) = wait_for(lambda: events_of(plane, "w", "WebhookConfigurationError"), "the refusal", 20)
        assert "spec.payloadVersions" in refusal["message"]
        plane.create([pod("second")])
        assert bound_node(plane, "second") == "a"

        plane.request("DELETE", f"{CRDS}/{crd['metadata']['name']}")
        wait_for(lambda: running.logs("webhook_removed"), "the deletion", 20)
        plane.create([pod("third")])
        assert settled_condition(plane, "third")["reason"] == "SchedulerError"
