"""Drains the same backlog with kube-scheduler and with berth, in turns, each time on a fresh real API server."""

import argparse
import asyncio
import json
import os
import re
import ssl
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import NamedTuple

import aiohttp

from benchmarks.workloads import WORKLOADS, Workload
from scheduler.cli.text import show, table
from scheduler.model.quantity import parse_milli
from scheduler.model.rules import ZONE_LABEL
from scheduler.sandbox import binaries
from scheduler.sandbox.control_plane import ControlPlane, control_plane
from scheduler.sandbox.processes import free_ports, running

SCHEDULERS = ("kube-scheduler", "berth")
_STALL_SECONDS = 60


class Run(NamedTuple):
    rate: float  # pods/s, from the first binding to the last
    rate_with_events: float  # from the first binding to the last Event
    cpu_ms_per_pod: float  # of the whole process, from its launch to the last Event
    peak_mib: float


def measure(scheduler: str, workload: Workload) -> Run:
    with control_plane() as plane:
        plane.create([*workload.nodes(), *workload.pods()], connections=16)
        version = plane.request("GET", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"]
        with running(_command(scheduler, plane), plane.folder / "scheduler.log") as process:
            first, last = asyncio.run(_watch_bindings(plane, version, workload.pod_count))
            last_event = _await_events(plane, workload.pod_count)
            cpu_seconds, peak_mib = _usage(process.pid)
        _check_placements(plane, workload)
    pods = workload.pod_count
    return Run(pods / (last - first), pods / (last_event - first), 1000 * cpu_seconds / pods, peak_mib)


def _command(scheduler: str, plane: ControlPlane) -> list[str | Path]:
    if scheduler == "berth":
        listen = f"--listen=127.0.0.1:{free_ports(1)[0]}"
        return [Path(sys.executable).with_name("berth"), "run", listen, f"--kubeconfig={plane.kubeconfig}"]
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
        "profiles": [{"schedulerName": "berth"}],
    }
    (plane.folder / "config.json").write_text(json.dumps(config))
    return [binaries.find("kube-scheduler"), f"--config={plane.folder / 'config.json'}", "--secure-port=0"]


async def _watch_bindings(plane: ControlPlane, version: str, expected: int) -> tuple[float, float]:
    """When the first and the last pod were bound. It asks for an encoding that neither scheduler's watch shares."""
    headers = {
        "Authorization": f"Bearer {plane.token}",
        "Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
    }
    tls, times = ssl.create_default_context(cafile=plane.ca_file), []
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(sock_read=_STALL_SECONDS)) as http:
        while True:
            query = {"watch": "true", "fieldSelector": "spec.nodeName!=", "resourceVersion": version}
            async with http.get(f"{plane.server}/api/v1/pods", params=query, ssl=tls) as response:
                async for line in response.content:
                    version = re.search(rb'"resourceVersion":"(\d+)"', line)[1].decode()
                    if line.startswith(b'{"type":"ADDED"'):
                        times.append(time.monotonic())
                    if len(times) == expected:
                        return times[0], times[-1]


def _await_events(plane: ControlPlane, expected: int) -> float:
    written, progress_at = 0, time.monotonic()
    while True:
        page = plane.request("GET", "/api/v1/namespaces/default/events?limit=1")
        count = len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
        if count >= expected:
            return time.monotonic()
        if count > written:
            written, progress_at = count, time.monotonic()
        elif time.monotonic() - progress_at > _STALL_SECONDS:
            raise SystemExit(f"only {written} of {expected} Events were written")
        time.sleep(0.2)


def _usage(pid: int) -> tuple[float, float]:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak_kib = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(peak_kib) / 1024


def _check_placements(plane: ControlPlane, workload: Workload) -> None:
    """A fast wrong answer does not count."""
    nodes = {node["metadata"]["name"]: node for node in workload.nodes()}
    zones = {node["metadata"]["labels"][ZONE_LABEL] for node in nodes.values()}
    used, per_zone = Counter(), Counter()
    for pod in plane.request("GET", "/api/v1/pods")["items"]:
        name = pod["spec"]["nodeName"]
        for resource, amount in (pod["spec"]["containers"][0]["resources"]["requests"] | {"pods": "1"}).items():
            used[name, resource] += parse_milli(amount)
        if "topologySpreadConstraints" in pod["spec"]:
            per_zone[pod["metadata"]["labels"]["app"], nodes[name]["metadata"]["labels"][ZONE_LABEL]] += 1
    for (name, resource), amount in used.items():
        if amount > parse_milli(nodes[name]["status"]["allocatable"][resource]):
            raise SystemExit(f"{name} was given more {resource} than it has")
    for (app, _), count in per_zone.items():
        if count - min(per_zone[app, zone] for zone in zones) > 1:
            raise SystemExit(f"{app} is spread unevenly")


def _row(label: str, run: Run) -> list[str]:
    return [
        label,
        f"{run.rate:,.0f}",
        f"{run.rate_with_events:,.0f}",
        f"{run.cpu_ms_per_pod:.2f}",
        f"{run.peak_mib:.0f}",
    ]


def race(workload: Workload, rounds: int, schedulers: list[str]) -> None:
    runs = {scheduler: [] for scheduler in schedulers}
    for number in range(rounds):
        for scheduler in schedulers[:: -1 if number % 2 else 1]:
            runs[scheduler].append(measure(scheduler, workload))
            print(f"round {number + 1}:", *_row(scheduler, runs[scheduler][-1]), file=sys.stderr)
    rows = [_row(scheduler, Run(*map(median, zip(*each, strict=True)))) for scheduler, each in runs.items()]
    if len(runs) == 2:
        ratios = [
            [ours / theirs for theirs, ours in zip(*pair, strict=True)] for pair in zip(*runs.values(), strict=True)
        ]
        columns = zip(*ratios, strict=True)
        rows.append(["berth / kube-scheduler", *(f"{median(c):.2f} ({min(c):.2f}-{max(c):.2f})" for c in columns)])
    header = [f"median of {rounds}", "pods/s", "pods/s with Events", "CPU ms/pod", "peak MiB"]
    show(["", workload.title, *table([header, *rows], indent="  ")])
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["plain", "constrained"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=SCHEDULERS, help="run one scheduler, for profiling")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        race(WORKLOADS[name], arguments.rounds, [arguments.only] if arguments.only else list(SCHEDULERS))


if __name__ == "__main__":
    main()
