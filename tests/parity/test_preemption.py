"""Victims and nodes against the real kube-scheduler."""

import os
from contextlib import suppress

import pytest

from scheduler.model.calls import ApiError
from scheduler.sandbox.processes import wait_for
from scheduler.testing import budget
from tests.parity import kube_scheduler
from tests.support.cli import berth_json, configuration, save, with_args
from tests.support.live import delete_pod, pod_path, priority_class, settled_condition
from tests.support.random_cluster import APPS, Generator


@pytest.mark.parametrize("seed", range(int(os.environ.get("BERTH_SEEDS", "4"))))
def test_same_victims_on_the_same_node(plane, namespaces, tmp_path, seed):
    random = Generator(seed, node_count=5)
    classes = [priority_class(plane, value) for value in (1, 2, 3, 100)]
    plane.create(map(random.node, random.node_names))
    for app in APPS[:2]:
        plane.create([budget(app, {"app": app})])
        path = f"/apis/policy/v1/namespaces/default/poddisruptionbudgets/{app}/status"
        plane.request("PATCH", path, {"status": {"disruptionsAllowed": random.randrange(3)}})
    days = iter(random.sample(range(10_000), 2000))
    config = save(tmp_path / "config.json", configuration(with_args("DefaultPreemption")))
    compared = 0

    def explain(name, namespace):
        return berth_json("explain", f"{namespace}/{name}", "--kubeconfig", plane.kubeconfig, "--config", config)[0]

    def fill(round_number):
        """Distinct start times leave upstream no ties."""
        count = 40 - len(plane.request("GET", "/api/v1/pods")["items"])
        for number in range(count):
            fields = {"on": random.choice(random.node_names), "priorityClassName": random.choice(classes[:3])}
            manifest = random.pod(f"old-{round_number}-{number}", **fields)
            plane.create([manifest])
            minutes = next(days)
            started = f"2020-01-{1 + minutes // 1440:02}T{minutes // 60 % 24:02}:{minutes % 60:02}:00Z"
            plane.request("PATCH", f"{pod_path(*identity(manifest))}/status", {"status": {"startTime": started}})

    def identity(manifest):
        return manifest["metadata"]["name"], manifest["metadata"]["namespace"]

    fill(0)
    with kube_scheduler.scheduling(plane, tmp_path, [{"schedulerName": "berth"}], evicts_at_once=True):
        for number in range(25):
            probe = random.pod(f"new-{number}", priorityClassName=random.choice(classes[2:]))
            probe["spec"]["schedulingGates"] = [{"name": "example.com/wait"}]
            plane.create([probe])
            mine = explain(*identity(probe))
            if not any(node["feasible"] for node in mine["nodes"]):
                plane.request("PATCH", pod_path(*identity(probe)), {"spec": {"schedulingGates": None}})
                wait_for(lambda p=probe: settled_condition(plane, *identity(p))["reason"] != "SchedulingGated", "a try")
                pods = plane.request("GET", "/api/v1/pods")["items"]
                victims = [each for each in pods if "deletionTimestamp" in each["metadata"]]
                node = plane.request("GET", pod_path(*identity(probe)))["status"].get("nominatedNodeName")
                theirs = node and (node, {"{1}/{0}".format(*identity(victim)) for victim in victims})
                chosen = mine.get("preemption")
                assert (chosen and (chosen["node"], set(chosen["victims"]))) == theirs
                compared += bool(theirs)
                delete_pod(plane, *identity(probe))
                for victim in victims:
                    delete_pod(plane, *identity(victim))
                fill(number + 1)
            with suppress(ApiError):
                delete_pod(plane, *identity(probe))
    assert compared
