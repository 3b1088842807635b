import os
import shutil
import subprocess
import threading
import time

import pytest

from scheduler.sandbox import binaries
from scheduler.sandbox.processes import wait_for
from scheduler.testing import node, pod
from tests.support.cli import ROOT, berth, berth_json, configuration, enabling, plugin_file, with_args
from tests.support.live import (
    SERVES_DEVICES,
    bound_node,
    delete_pod,
    events_of,
    node_of,
    pod_path,
    scheduler,
    settled_condition,
)
from tests.support.proxy import Fault

NO_CPU = "0/1 nodes are available: 1 Insufficient cpu."


def test_pods_are_bound_or_told_why_not_as_kubectl_expects(plane):
    claim = [{"name": "gpu", "resourceClaimName": "gpu"}]
    plane.create([node("a"), pod("theirs", schedulerName="default-scheduler")])
    plane.create([pod("claim", resourceClaims=claim, nodeSelector={} if SERVES_DEVICES else {"no": "node"})])
    plane.create([pod("gated", schedulingGates=[{"name": "quota"}]), pod("fits", cpu="3")])
    with scheduler(plane) as running:
        assert bound_node(plane, "fits") == "a"
        plane.create([pod("waits", cpu="3")])
        condition = settled_condition(plane, "waits")
        assert (condition["status"], condition["reason"], condition["message"]) == ("False", "Unschedulable", NO_CPU)
        assert condition["lastTransitionTime"]
        if SERVES_DEVICES:  # an older server drops the claim
            assert settled_condition(plane, "claim")["message"].endswith('could not find ResourceClaim "default/gpu".')
        wait_for(lambda: running.metric("scheduler_events_waiting") == 0, "Events")
        assert running.metric("scheduler_unschedulable_pods", plugin="NodeResourcesFit", profile="berth") == 1
        assert running.metric("scheduler_pending_pods", queue="gated") == 1

        delete_pod(plane, "fits")
        assert bound_node(plane, "waits") == "a"
        wait_for(lambda: events_of(plane, "waits", "Scheduled"), "an Event")
        command = [binaries.find("kubectl"), f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.folder}"]
        described = " ".join(subprocess.check_output([*command, "describe", "pod", "waits"], text=True).split())
        assert f"berth {NO_CPU}" in described
        assert "berth Successfully assigned default/waits to a" in described
        assert "PodScheduled True" in described

        assert running.metric("scheduler_schedule_attempts_total", result="scheduled", profile="berth") == 2
        assert running.metric("scheduler_plugin_method_calls_total", plugin="NodePorts", method="PreFilter") == 4
        assert running.metric("scheduler_plugin_method_failures_total") == 0
    assert [node_of(plane, name) for name in ("theirs", "claim", "gated")] == [None] * 3
    assert settled_condition(plane, "gated")["reason"] == "SchedulingGated"
    assert not events_of(plane, "gated", "FailedScheduling")


def test_a_burst_fills_the_nodes_exactly_and_every_event_is_written(plane):
    plane.create([*(node(f"n{n}") for n in range(30)), *(pod(f"p{n}", cpu="100m") for n in range(1250))], connections=8)

    def told():
        pods = plane.request("GET", "/api/v1/pods")["items"]
        return all(each["status"].get("conditions") for each in pods) and pods

    with scheduler(plane) as running:
        wait_for(lambda: running.metric("scheduler_schedule_attempts_total") == 1250, "every pod to be tried")
        placed = [each["spec"].get("nodeName") for each in wait_for(told, "every pod to be told")]
        assert running.terminate() == 0
    assert {placed.count(f"n{n}") for n in range(30)} == {40}
    assert len(plane.request("GET", "/api/v1/events?fieldSelector=reason=Scheduled")["items"]) == 1200


def test_each_profile_follows_its_own_rules(plane):
    packing = with_args("NodeResourcesFit", "pack", scoringStrategy={"type": "MostAllocated"})
    plane.create([node("busy"), node("idle"), pod("load", cpu="2", memory="8Gi", on="busy")])
    plane.create([pod("packed", schedulerName="pack"), pod("spread")])
    with scheduler(plane, config=configuration({"schedulerName": "berth"}, packing)):
        assert [bound_node(plane, "packed"), bound_node(plane, "spread")] == ["busy", "idle"]


def test_nothing_is_placed_before_every_cache_has_synced(plane, proxy):
    plane.create([node("a"), pod("p")])
    slow_list = Fault("GET /apis/apps/v1/statefulsets", hold=threading.Event())
    proxy.faults.append(slow_list)
    with scheduler(plane, kubeconfig=proxy.kubeconfig, wait=False) as running:
        wait_for(lambda: proxy.count("pods?watch") and proxy.count("nodes?watch"), "the other watches")
        assert [running.get(path)[0] for path in ("/livez", "/healthz", "/readyz")] == [200, 200, 503]
        assert not proxy.count("/binding")
        slow_list.hold.set()
        assert bound_node(plane, "p") == "a"


def test_repeated_failures_write_once(plane, proxy):
    plane.create([node("a"), pod("p", cpu="9")])
    with scheduler(plane, kubeconfig=proxy.kubeconfig) as running:
        wait_for(lambda: events_of(plane, "p", "FailedScheduling") and settled_condition(plane, "p"), "a failure")
        for attempt in range(2, 12):
            plane.request("PATCH", pod_path("p"), {"metadata": {"labels": {"try": str(attempt)}}})
            wait_for(lambda n=attempt: running.metric("scheduler_schedule_attempts_total") == n, "a retry")
        running.terminate()
    assert (proxy.count("/status"), proxy.count("/events")) == (1, 1)


def test_a_kubelets_refusal_is_counted_and_frees_the_room(plane):
    plane.create([node("a"), pod("first", cpu="4"), pod("second", cpu="4")])
    with scheduler(plane) as running:
        bound_node(plane, "first")
        plane.request("PATCH", f"{pod_path('first')}/status", {"status": {"phase": "Failed", "reason": "OutOfcpu"}})
        assert bound_node(plane, "second") == "a"
        assert running.metric("scheduler_kubelet_rejections_total", reason="OutOfcpu") == 1


@pytest.mark.skipif(
    not (shutil.which("promtool") or os.environ.get("CI")), reason="Prometheus's promtool is not on PATH"
)
def test_promtool_accepts_the_metrics_and_the_docs_list_them(plane):
    plane.create([node("a"), node("b"), pod("fits"), pod("waits", cpu="9")])
    with scheduler(plane) as running:
        wait_for(lambda: running.metric("scheduler_schedule_attempts_total") == 2, "both attempts")
        exposed = running.get("/metrics")[1]

    check = subprocess.run(["promtool", "check", "metrics"], input=exposed, capture_output=True, text=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")
    names = {line.split()[2] for line in exposed.splitlines() if line.startswith("# TYPE")}
    docs = (ROOT / "docs/metrics.md").read_text()
    assert {name for name in names if not name.startswith("process_") and f"`{name}`" not in docs} == set()


def test_explain_uses_the_deployed_configuration_and_names_the_plain_causes(plane):
    plane.create([node("a"), pod("p", requests={"x.io/y": "1"}, schedulingGates=[{"name": "quota"}])])
    plane.create([pod("stray", schedulerName="brth")])
    access = ("--kubeconfig", plane.kubeconfig)
    assert "no berth scheduler has led in this cluster" in berth("explain", "p", *access).stdout

    with scheduler(plane, config=configuration(with_args("NodeResourcesFit", ignoredResources=["x.io/y"]))) as running:
        wait_for(running.leads, "a leader")
        result = berth("explain", "p", "stray", *access)
        assert result.stderr == "berth: using profile berth of the deployed configuration (Lease default/berth)\n"
        assert result.stdout.startswith("default/p: it is not tried while waiting for scheduling gates: [quota].")
        assert "its schedulerName is brth, which no berth profile serves; berth serves berth" in result.stdout
        running.terminate()

    assert "berth has no live leader" in berth("explain", "p", *access).stdout
    assert berth_json("explain", "p", *access)[0]["nodes"][0]["feasible"]


@pytest.mark.parametrize(("pods", "backoff"), [(10, 600), (40, 1)], ids=["within their back-off", "after it"])
def test_events_are_written_while_retries_keep_the_scheduler_busy(plane, tmp_path, pods, backoff):
    """Each attempt takes long enough for the next change of the node to wake every pod again."""
    source = """
        import time
        class Slow(NodePlugin):
            def filter(self, pod, node):
                time.sleep(0.05)
                return "is never good enough"
    """
    plane.create([node("a"), *(pod(f"p{n}") for n in range(pods))])
    config = enabling("Slow") | {"podInitialBackoffSeconds": backoff, "podMaxBackoffSeconds": backoff}
    with scheduler(plane, f"--plugin={plugin_file(tmp_path, source)}", config=config):

        def changed_and_told():
            plane.request("PATCH", "/api/v1/nodes/a", {"metadata": {"labels": {"at": str(time.time_ns())}}})
            return events_of(plane, "p0", "FailedScheduling")

        assert wait_for(changed_and_told, "an Event", 20)
