"""The installed `berth run` as a process, and short questions to the API server."""

import json
import os
import signal
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen
from urllib.error import HTTPError
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from scheduler.model.calls import ApiError
from scheduler.model.kinds import DEVICE_CLAIM, DEVICE_CLASS, KINDS, SLICE
from scheduler.sandbox.binaries import KUBERNETES_VERSION
from scheduler.sandbox.processes import free_ports, running, wait_for
from scheduler.testing import pod
from tests.support.cli import BERTH, save

MINOR_VERSION = int(KUBERNETES_VERSION.split(".")[1])
SERVES_DEVICES = MINOR_VERSION >= 34
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@dataclass
class Scheduler:
    process: Popen
    port: int
    log_file: Path

    def get(self, path, seconds=10):
        try:
            with urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=seconds) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, ""

    def is_ready(self):
        assert self.process.poll() is None, self.log_file.read_text()
        with suppress(OSError):
            return self.get("/readyz")[0] == 200

    def metric(self, name, /, **labels):
        """The sum of the matching samples, or None if there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def leads(self):
        return self.metric("leader_election_master_status") == 1

    def logs(self, event):
        entries = [json.loads(line) for line in self.log_file.read_text().splitlines()]
        return [entry for entry in entries if entry["event"] == event]

    def terminate(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)


@contextmanager
def scheduler(plane, *arguments, config=None, kubeconfig=None, port=None, wait=True, env=None):
    name = uuid.uuid4().hex
    if port is None:
        (port,) = free_ports(1)
        arguments = ("run", f"--listen=127.0.0.1:{port}", *arguments)
    if config:
        arguments = (*arguments, "--config", save(plane.folder / f"{name}.json", config))
    environment = os.environ | {"KUBECONFIG": str(kubeconfig or plane.kubeconfig)} | (env or {})
    with running([BERTH, *arguments], plane.folder / f"{name}.log", environment) as process:
        started = Scheduler(process, port, plane.folder / f"{name}.log")
        try:
            if wait:
                wait_for(started.is_ready, "berth to be ready")
            yield started
        finally:
            print(started.log_file.read_text()[-6000:])  # pytest shows it if the test fails
        assert "Traceback" not in started.log_file.read_text()


def pod_path(name, namespace="default"):
    return f"/api/v1/namespaces/{namespace}/pods/{name}"


def node_of(plane, name, namespace="default"):
    return plane.request("GET", pod_path(name, namespace))["spec"].get("nodeName")


def bound_node(plane, name, namespace="default"):
    return wait_for(lambda: node_of(plane, name, namespace), f"{name} to be bound", 20)


def condition_of(plane, name, namespace="default"):
    conditions = plane.request("GET", pod_path(name, namespace))["status"].get("conditions", [])
    return next((each for each in conditions if each["type"] == "PodScheduled"), None)


def settled_condition(plane, name, namespace="default"):
    return wait_for(lambda: condition_of(plane, name, namespace), f"a condition on {name}", 20)


def events_of(plane, name, reason):
    """Through the same API and selector as `kubectl describe`."""
    return plane.request("GET", f"/api/v1/events?fieldSelector=involvedObject.name={name},reason={reason}")["items"]


def bind_pod(plane, name, node_name):
    """As another scheduler would."""
    plane.request("POST", f"{pod_path(name)}/binding", {"metadata": {"name": name}, "target": {"name": node_name}})


def delete_pod(plane, name, namespace="default"):
    plane.request("DELETE", f"{pod_path(name, namespace)}?gracePeriodSeconds=0")


def priority_class(plane, value):
    with suppress(ApiError):  # it exists
        plane.request(
            "POST", "/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": f"p{value}"}, "value": value}
        )
    trial = pod("trial", priorityClassName=f"p{value}")

    def is_admitted():  # admission learns of a class a moment after it is stored
        with suppress(ApiError):
            return plane.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", trial)

    wait_for(is_admitted, "the class to be known")
    return f"p{value}"


def wipe(plane):
    at_once = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
    for kind in KINDS.values():
        if (SERVES_DEVICES and kind in (DEVICE_CLASS, SLICE)) or not (
            kind.namespaced or kind.optional or kind.name == "Namespace"
        ):
            plane.request("DELETE", kind.path)
    for claim in plane.request("GET", DEVICE_CLAIM.path)["items"] if SERVES_DEVICES else ():
        path = f"{DEVICE_CLAIM.path_in(claim['metadata']['namespace'])}/{claim['metadata']['name']}"
        if claim["metadata"].get("finalizers"):
            plane.request("PATCH", path, {"metadata": {"finalizers": None}})
        with suppress(ApiError):  # it waited only for the finalizer
            plane.request("DELETE", path)
    for api, plurals in {
        "/api/v1": ["pods", "events", "services", "configmaps", "replicationcontrollers", "persistentvolumeclaims"],
        "/apis/policy/v1": ["poddisruptionbudgets"],
        "/apis/storage.k8s.io/v1": ["csistoragecapacities"],
        "/apis/apps/v1": ["replicasets", "statefulsets", "deployments"],
        "/apis/coordination.k8s.io/v1": ["leases"],
    }.items():
        for plural in plurals:
            occupied = {item["metadata"]["namespace"] for item in plane.request("GET", f"{api}/{plural}")["items"]}
            for namespace in occupied - {"kube-system"}:
                plane.request("DELETE", f"{api}/namespaces/{namespace}/{plural}", at_once)


def install_crds(plane, crds):
    for each in crds:
        plane.request("POST", CRDS, each)
        path = f"{CRDS}/{each['metadata']['name']}"
        wait_for(lambda p=path: "'Established', 'status': 'True'" in str(plane.request("GET", p)), "the CRD")
