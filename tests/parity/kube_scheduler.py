"""The real kube-scheduler as an answer key. An extender notes the feasible nodes and fails every binding."""

from contextlib import contextmanager
from functools import partial

from scheduler.sandbox import binaries
from scheduler.sandbox.processes import running, wait_for
from tests.parity.decisions import comparable
from tests.support.cli import configuration, save
from tests.support.extender import extender
from tests.support.live import MINOR_VERSION, settled_condition


@contextmanager
def scheduling(plane, folder, profiles, evicts_at_once=False, **fields):
    """Each pod is tried once. With `evicts_at_once`, its victims are deleted before its condition is written."""
    config = configuration(
        *profiles,
        clientConnection={"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
        leaderElection={"leaderElect": False},
        percentageOfNodesToScore=100,
        podInitialBackoffSeconds=3600,
        podMaxBackoffSeconds=3600,
        **fields,
    )
    command = [
        binaries.find("kube-scheduler"),
        f"--config={save(folder / 'kube-scheduler.json', config)}",
        "--secure-port=0",
        "--vmodule=schedule_one=10",
    ]
    if MINOR_VERSION >= 33:
        command.append(f"--feature-gates=SchedulerPopFromBackoffQ=false,SchedulerAsyncPreemption={not evicts_at_once}")
    with running(command, folder / "kube-scheduler.log"):
        yield


def _message(plane, pod):
    """None if it came too early: kube-scheduler starts to decide while VolumeBinding's own cache still fills."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    plane.create([pod])
    message = settled_condition(plane, name, namespace)["message"]
    if "could not find v1.PersistentVolumeClaim" not in message:
        return message
    plane.request("DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}")
    return None


def decisions(plane, profiles, pods, folder):
    """Creates each pod in turn, and leaves it pending. None affects another, since each is tried once and alone."""
    messages = {}
    no_preemption = {"postFilter": {"disabled": [{"name": "*"}]}}
    profiles = [each | {"plugins": each.get("plugins", {}) | no_preemption} for each in profiles]
    with (
        extender(filter=lambda request: request, bind={"Error": "only looking"}) as server,
        scheduling(plane, folder, profiles, extenders=[server.config | {"nodeCacheCapable": True}]),
    ):
        for pod in pods:
            messages[pod["metadata"]["name"]] = wait_for(partial(_message, plane, pod), "its caches to fill")

    feasible = {call["Pod"]["metadata"]["name"]: call["NodeNames"] for path, call in server.calls if path == "/filter"}
    scores = {}
    for line in (folder / "kube-scheduler.log").read_text().splitlines():
        if '"Plugin scored node for pod"' in line:
            fields = {key: value.strip('"') for key, _, value in (word.partition("=") for word in line.split())}
            scores.setdefault(fields["pod"], {}).setdefault(fields["node"], {})[fields["plugin"]] = int(fields["score"])
    answers = {}
    for pod in pods:
        name = pod["metadata"]["name"]
        key = f"{pod['metadata']['namespace']}/{name}"
        answers[key] = comparable(
            feasible.get(name, []), scores.get(key, {}), "" if name in feasible else messages[name]
        )
    return answers
