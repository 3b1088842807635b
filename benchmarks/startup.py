"""From launch to the first binding in a full cluster, beside a client that only downloads the same lists."""

import argparse
import asyncio
import time
from statistics import median

from msgspec import json

from benchmarks.harness import berth_command, kube_scheduler_command, usage, wait_until_bound
from benchmarks.workloads import NAMESPACE, WORKLOADS, on_nodes
from scheduler.cli.text import show, table
from scheduler.kube.client import Client
from scheduler.kube.credentials import Target
from scheduler.kube.reads import list_pages
from scheduler.model.kinds import NODE, POD
from scheduler.sandbox.control_plane import ControlPlane, control_plane
from scheduler.sandbox.processes import running
from scheduler.testing import Manifest, namespace, pod

_CLUSTER = WORKLOADS["plain"]
_DAEMON_SETS = 5
_DOWNLOAD = "only downloading"


def _running_pod(index: int) -> Manifest:
    """A DaemonSet's, or one of thirty replicas, with the environment, probes and token volume that real ones have."""
    lap, node = index // _CLUSTER.node_count, f"node-{index % _CLUSTER.node_count:05}"
    number = lap if lap < _DAEMON_SETS else index // 30
    app = f"app-{number}"
    token = {"name": f"kube-api-access-{index:05x}", "projected": {"sources": [{"downwardAPI": {"items": []}}]}}
    made = pod(
        f"{app}-{index:06}",
        namespace=NAMESPACE,
        labels={"app": app, "pod-template-hash": f"{number:09x}"},
        annotations={"checksum/config": f"{number:064x}", "cni.example.com/container-id": f"{index:064x}"},
        cpu=f"{20 + number % 60}m",
        memory="128Mi",
        image=f"example.com/{app}:1",
        on=node,
        volumes=[token],
    )
    made["spec"]["containers"][0] |= {
        "env": [{"name": f"SETTING_{n}", "value": f"https://{app}.example.com/{n}"} for n in range(30)],
        "volumeMounts": [{"name": token["name"], "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        **{probe: {"httpGet": {"path": "/healthz", "port": 8080}} for probe in ("livenessProbe", "readinessProbe")},
    }
    if lap < _DAEMON_SETS:
        made["spec"]["affinity"] = on_nodes("matchFields", "metadata.name", node)
    return made


async def _download(plane: ControlPlane) -> None:
    async with Client(Target(str(plane.kubeconfig))) as client:
        for kind in (NODE, POD):
            async for _ in list_pages(client, kind):
                pass


def measure(plane: ControlPlane, who: str, probe: Manifest) -> tuple[float, float]:
    """Seconds, and peak MiB."""
    started = time.monotonic()
    if who == _DOWNLOAD:
        asyncio.run(_download(plane))
        return time.monotonic() - started, 0
    plane.create([probe])
    command = berth_command(plane) if who == "berth" else kube_scheduler_command(plane, "berth")
    with running(command, plane.folder / f"{who}.log") as process:
        wait_until_bound(plane, probe, 600)
        result = time.monotonic() - started, usage(process.pid)[1]
        process.terminate()  # which frees the Lease
        process.wait()
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    runs = {_DOWNLOAD: [], "kube-scheduler": [], "berth": []}
    with control_plane() as plane:
        plane.create([namespace(NAMESPACE), *_CLUSTER.nodes()], connections=16)
        plane.create(map(_running_pod, range(arguments.pods)), connections=16)
        size = len(json.encode(plane.request("GET", f"{POD.path}?limit=1")["items"][0]))
        for number in range(arguments.rounds):
            for who in list(runs)[:: -1 if number % 2 else 1]:
                runs[who].append(measure(plane, who, pod(f"probe-{number}-{who[0]}")))
    rows = [[who, *(f"{median(each):.1f}" for each in zip(*results, strict=True))] for who, results in runs.items()]
    title = f"Starting with {_CLUSTER.node_count:,} nodes and {arguments.pods:,} pods of {size / 1000:.1f} kB"
    show(["", title, *table([[f"median of {arguments.rounds}", "seconds", "peak MiB"], *rows], indent="  ")])


if __name__ == "__main__":
    main()
