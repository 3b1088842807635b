"""The alerts and the dashboard, on a real Prometheus that scrapes a real berth."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from scheduler.model.errors import BerthError
from scheduler.sandbox import binaries
from scheduler.sandbox.processes import free_ports, running, wait_for
from scheduler.testing import node, pod
from tests.support.chart import address_of, helm, play_kubelet, render, replica
from tests.support.cli import ROOT, enabling, plugin_file, save
from tests.support.live import bound_node, pod_path, priority_class
from tests.support.proxy import Fault

FRAGILE = """
    class Fragile(NodePlugin):
        def filter(self, pod, node):
            if pod.name == "breaks":
                raise ValueError("oh")
"""
ALERTS = "--set=alerts.enabled=true,alerts.pendingSeconds=1"


def rule_file(*values):
    (text,) = render(ALERTS, "--set=alerts.format=ConfigMap", *values)["ConfigMap"]["data"].values()
    return text


@contextmanager
def prometheus(folder, rules, target):
    (folder / "rules.yaml").write_text(rules)
    # The labels that a ServiceMonitor gives.
    targets = [{"targets": [f"127.0.0.1:{target}"], "labels": {"namespace": "berth"}}]
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "200ms"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "berth", "static_configs": targets}],
    }
    (port,) = free_ports(1)
    command = [
        binaries.find("prometheus"),
        f"--config.file={save(folder / 'prometheus.json', config)}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]

    def ask(path, **query):
        with urlopen(f"http://127.0.0.1:{port}/api/v1/{path}?{urlencode(query)}", timeout=30) as response:
            return json.load(response)["data"]

    def is_up():
        assert process.poll() is None, (folder / "prometheus.log").read_text()
        with suppress(OSError):
            return ask("rules")["groups"]

    with running(command, folder / "prometheus.log") as process:
        wait_for(is_up, "Prometheus")
        yield ask


def dashboard_queries():
    dashboard = json.loads(render("--set=dashboard.enabled=true")["ConfigMap"]["data"]["berth.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        series, name = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f"count by ({name}) ({series}) unless count({series})")  # empty without that label
    chosen = {"$job": "berth", "$namespace": "berth", "$__rate_interval": "5m"}
    return {re.sub(r"\$\w+", lambda match: chosen[match[0]], query) for query in queries}


def test_each_alert_has_its_fault_and_each_panel_its_series(plane, proxy, tmp_path):
    config, plugin = save(tmp_path / "c.json", enabling("Fragile")), plugin_file(tmp_path, FRAGILE)
    helm(plane, "install", "--set=watchConfig=true", f"--set-file=config={config},plugins.fragile={plugin}")
    ours, (port,) = play_kubelet(plane, "berth", tmp_path, server=address_of(proxy)), free_ports(1)
    plane.create([node("a"), pod("fine")])
    blank, raised = dashboard_queries(), set()

    def active():
        """An alert is listed as soon as its query holds, so we need not wait out its `for`."""
        alerts = ask("alerts")["alerts"]
        assert not any(re.search("<error|no value|  ", each["annotations"]["summary"]) for each in alerts), alerts
        return {each["labels"]["alertname"] for each in alerts}

    def expect(*names):
        assert not active() & set(names)
        raised.update(names)
        return lambda: wait_for(lambda: active() >= set(names), f"{names}")

    def fill_panels():
        blank.difference_update([query for query in blank if ask("query", query=query)["result"]])
        return not blank

    with prometheus(tmp_path, rule_file("--namespace=berth"), port) as ask:
        with replica(plane, ours, port):
            bound_node(plane, "fine")
            wait_for(lambda: ask("query", query="count_over_time(scheduler_pending_pods[1m]) > 2")["result"], "scrapes")
            wait_for(lambda: not active(), "all to be quiet")

            rise = expect("BerthPodPendingTooLong", "BerthPluginErrors", "BerthKubeletRejections")
            plane.create([pod("huge", cpu="9"), pod("breaks")])
            plane.request("PATCH", f"{pod_path('fine')}/status", {"status": {"phase": "Failed", "reason": "NodePorts"}})
            rise()
            plane.create([pod("victim", cpu="4", on="a", terminationGracePeriodSeconds=0)])
            plane.create([pod("urgent", cpu="4", priorityClassName=priority_class(plane, 100))])
            bound_node(plane, "urgent")
            with suppress(BerthError):
                wait_for(fill_panels, "series", 30)
            assert blank == set()

            rise = expect("BerthConfigurationRejected")
            good = plane.request("GET", path := "/api/v1/namespaces/berth/configmaps/berth")["data"]
            plane.request("PATCH", path, {"data": {"config.yaml": "nonsense"}})
            rise()
            plane.request("PATCH", path, {"data": good})
            wait_for(lambda: "BerthConfigurationRejected" not in active(), "the alert to clear")

            rise = expect("BerthViewLagging")
            proxy.faults.append(binding := Fault("/unseen/binding", hold=threading.Event()))
            plane.create([pod("unseen")])
            wait_for(lambda: not binding.times, "the binding to be on its way")
            proxy.blind = True
            proxy.faults.append(relist := Fault("GET /api/v1/pods?limit", hold=threading.Event()))
            binding.hold.set()
            rise()
            wait_for(lambda: not relist.times, "it to give up the watch")  # which would otherwise recover
            proxy.blind = False

            rise = expect("BerthStalled")
            plane.create([node("roomy", cpu="16")])  # which wakes the huge pod, while deciding waits for the list
            rise()
            relist.hold.set()
            wait_for(lambda: "BerthStalled" not in active(), "the alert to clear")

            rise = expect("BerthNoMetrics", "BerthReplicaDown")
        rise()

        rise = expect("BerthNoLeader", "BerthKindMissing")
        stuck = {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}}
        plane.request("PATCH", "/apis/coordination.k8s.io/v1/namespaces/berth/leases/berth", stuck)
        proxy.faults[:] = [Fault("/csinodes", times=10**6, status=403)]
        with replica(plane, ours, port):
            rise()

        (group,) = ask("rules")["groups"]
    assert {rule["name"]: rule["health"] for rule in group["rules"]} == dict.fromkeys(raised, "ok")
    assert set(re.findall(r"`(Berth\w+)`", (ROOT / "docs/runbook.md").read_text())) == raised


def test_the_operator_gets_the_same_rules():
    manifest = render(ALERTS, "--set=alerts.labels.release=monitoring")["PrometheusRule"]
    assert (manifest["spec"], manifest["metadata"]["labels"]["release"]) == (yaml.safe_load(rule_file()), "monitoring")
