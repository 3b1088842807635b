"""Drains the same backlog with kube-scheduler and with berth, in turns, each time on a fresh real API server."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import NamedTuple

import yaml

from benchmarks.harness import berth_command, configuration, kube_scheduler_command, usage
from benchmarks.workloads import BARE, FEW_APPLICATIONS, NAMESPACE, URGENT, WITHOUT_RULE, WORKLOADS, Workload
from scheduler.cli.text import show, table
from scheduler.model.kinds import DEVICE_CLAIM
from scheduler.model.quantity import parse_milli
from scheduler.model.rules import ZONE_LABEL
from scheduler.sandbox.control_plane import ControlPlane, control_plane
from scheduler.sandbox.processes import free_ports, running
from scheduler.testing import Manifest, namespace, node, pod, service

_STALL_SECONDS = 120
_SAMPLE_SECONDS = 0.25


class Run(NamedTuple):
    rate: float  # pods/s, from the first binding to the last
    rate_with_events: float  # from the first binding to the last Event
    cpu_ms_per_pod: float  # of the whole process, from its launch to the last Event
    peak_mib: float


def measure(scheduler: str, workload: Workload) -> Run:
    if scheduler == FEW_APPLICATIONS:
        return measure("berth", WORKLOADS["constrained"])
    with control_plane() as plane, ExitStack() as helpers:
        plane.create([namespace(NAMESPACE)])
        plane.request(
            "POST", "/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": URGENT}, "value": 100}
        )
        (port,) = free_ports(1)
        if workload.extender or workload.rule:
            helpers.enter_context(running([sys.executable, "-m", "benchmarks.server", str(port)], plane.folder / "log"))
        plane.create(each for each in workload.setting(workload) if each["kind"] == "Namespace")
        setting = [each for each in workload.setting(workload) if each["kind"] != "Namespace"]
        plane.create([*workload.nodes(), *setting, *workload.pods()], connections=16)
        command = _command(scheduler, plane, workload, f"http://127.0.0.1:{port}")
        with running(command, plane.folder / "scheduler.log") as process:
            timeline = _follow(plane, workload.pod_count, _churn(plane) if workload.churns else iter(()))
            cpu_seconds, peak_mib = usage(process.pid)
        bound = plane.request("GET", f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]
        events = plane.request("GET", f"/api/v1/namespaces/{NAMESPACE}/events")["items"]
        claims = plane.request("GET", DEVICE_CLAIM.path)["items"]
    if scheduler != BARE:
        _check_placements(bound, workload, with_rule=scheduler != WITHOUT_RULE)
        _check_devices(bound, claims)
    first, last = _binding_span(bound, events, timeline)
    last_event = timeline[-1][1]
    pods = workload.pod_count
    return Run(pods / (last - first), pods / (last_event - first), 1000 * cpu_seconds / pods, peak_mib)


def _command(scheduler: str, plane: ControlPlane, workload: Workload, server: str) -> list[str | Path]:
    if scheduler == BARE:
        return [sys.executable, "-m", "benchmarks.bare_binder", plane.kubeconfig]
    asked = {"urlPrefix": server, "nodeCacheCapable": True}
    extenders = [asked | {"filterVerb": "keep-all"}] if workload.extender else []
    if scheduler == "kube-scheduler":
        rule = {"filterVerb": "extender/filter", "prioritizeVerb": "extender/prioritize", "weight": 1}
        return kube_scheduler_command(plane, "berth", extenders=[asked | rule] if workload.rule else extenders)
    profile = {"schedulerName": "berth"}
    if workload.packs and scheduler == "berth":
        profile |= yaml.safe_load((Path(__file__).parents[1] / "config/gpu-packing.yaml").read_text())["profiles"][0]
    if workload.rule and scheduler == "berth":
        profile["plugins"] = {"multiPoint": {"enabled": [{"name": workload.rule}]}}
        if workload.rule.startswith("Webhook/"):
            paths = {"filterPath": "webhook/filter", "scorePath": "webhook/score"}
            spec = {"payloadVersions": ["v1alpha1"], "urlPrefix": server, **paths}
            profile["pluginConfig"] = [{"name": workload.rule, "args": spec}]
    plugins = [f"--plugin={Path(__file__).with_name('price_rule.py')}"] if workload.rule else []
    config = configuration(plane, "berth", profiles=[profile], extenders=extenders)
    return berth_command(plane, f"--config={config}", *plugins)


def _churn(plane: ControlPlane) -> Iterator[None]:
    """Each step makes or deletes a node too small for any pod, a pod too large for any node, and a Service."""
    while True:
        plane.create([node("churn", cpu="1m"), pod("churn", cpu="999"), service("churn", {"app": "churn"})])
        yield
        for collection in ("nodes", "namespaces/default/pods", "namespaces/default/services"):
            plane.request("DELETE", f"/api/v1/{collection}/churn")
        yield


def _follow(plane: ControlPlane, pod_count: int, churn: Iterator[None]) -> list[tuple[int, float]]:
    """Samples the store's revision against the clock, until every pod has its Scheduled Event and no more come."""
    events = f"/api/v1/namespaces/{NAMESPACE}/events"
    timeline, written, progress_at, settled = [], 0, time.time(), 0
    while True:
        time.sleep(_SAMPLE_SECONDS)
        next(churn, None)
        page = plane.request("GET", f"{events}?limit=1")
        timeline.append((int(page["metadata"]["resourceVersion"]), time.time()))
        if (count := len(page["items"]) + page["metadata"].get("remainingItemCount", 0)) > written:
            written, progress_at, settled = count, time.time(), len(timeline)
        elif (
            count >= pod_count
            and len(plane.request("GET", f"{events}?fieldSelector=reason=Scheduled")["items"]) >= pod_count
        ):
            return timeline[:settled]
        elif time.time() - progress_at > _STALL_SECONDS:
            raise SystemExit(f"it stalled after {written} Events")


def _binding_span(
    pods: list[Manifest], events: list[Manifest], timeline: list[tuple[int, float]]
) -> tuple[float, float]:
    """When the first pod was bound, or the first victim chosen, and when the last pod was bound.

    Both schedulers stamp a pod's Event when its binding returns. The samples hold them to that: the span cannot start
    after the store was seen with a binding, or end before it was seen without them all. A watch would take a tenth of
    the two cores that the race runs on, and more from the faster side.
    """
    stamps = [datetime.fromisoformat(event["eventTime"]).timestamp() for event in events]
    versions = [int(pod["metadata"]["resourceVersion"]) for pod in pods if pod["metadata"]["name"].startswith("pod-")]
    begun = [at for revision, at in timeline if revision >= min(versions)]
    unfinished = [at for revision, at in timeline if revision < max(versions)]
    return min(stamps + begun), max(stamps + unfinished)


def _check_placements(pods: list[Manifest], workload: Workload, with_rule: bool) -> None:
    """A fast wrong answer does not count."""
    nodes = {node["metadata"]["name"]: node for node in workload.nodes()}
    zones = {node["metadata"]["labels"][ZONE_LABEL] for node in nodes.values()}
    used, per_zone = Counter(), Counter()
    for each in pods:
        name = each["spec"]["nodeName"]
        if workload.rule and with_rule and "price" not in nodes[name]["metadata"]["labels"]:
            raise SystemExit(f"{name} has no price, and the rule rejects it")
        for resource, amount in (each["spec"]["containers"][0]["resources"]["requests"] | {"pods": "1"}).items():
            used[name, resource] += parse_milli(amount)
        if "topologySpreadConstraints" in each["spec"]:
            per_zone[each["metadata"]["labels"]["app"], nodes[name]["metadata"]["labels"][ZONE_LABEL]] += 1
    for (name, resource), amount in used.items():
        if amount > parse_milli(nodes[name]["status"]["allocatable"][resource]):
            raise SystemExit(f"{name} was given more {resource} than it has")
    for (app, _), count in per_zone.items():
        if count - min(per_zone[app, zone] for zone in zones) > 1:
            raise SystemExit(f"{app} is spread unevenly")


def _check_devices(pods: list[Manifest], claims: list[Manifest]) -> None:
    homes, given = {pod["metadata"]["uid"]: pod["spec"]["nodeName"] for pod in pods}, set()
    for status in (claim["status"] for claim in claims):
        for pool, name in ((each["pool"], each["device"]) for each in status["allocation"]["devices"]["results"]):
            if (pool, name) in given or pool != homes[status["reservedFor"][0]["uid"]]:
                raise SystemExit(f"{pool}/{name} was given twice, or to a pod on another node")
            given.add((pool, name))


def _row(label: str, run: Run) -> list[str]:
    return [
        label,
        *(f"{rate:,.{0 if rate >= 10 else 2}f}" for rate in (run.rate, run.rate_with_events)),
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
    for other in [each for each in runs if each != "berth" and "berth" in runs]:
        pairs = zip(runs["berth"], runs[other], strict=True)
        columns = zip(*([ours / theirs for ours, theirs in zip(*pair, strict=True)] for pair in pairs), strict=True)
        rows.append([f"berth / {other}", *(f"{median(c):.2f} ({min(c):.2f}-{max(c):.2f})" for c in columns)])
    header = [f"median of {rounds}", "pods/s", "pods/s with Events", "CPU ms/pod", "peak MiB"]
    show(["", workload.title, *table([header, *rows], indent="  ")])
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=("kube-scheduler", "berth"), help="run one scheduler, for profiling")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        race(
            WORKLOADS[name],
            arguments.rounds,
            [arguments.only] if arguments.only else [*WORKLOADS[name].rivals, "berth"],
        )


if __name__ == "__main__":
    main()
