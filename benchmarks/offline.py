"""Times the installed `explain` and `simulate` from launch to exit, and the core on clusters of up to 50,000 nodes."""

import compileall
import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from typing import NamedTuple

from msgspec.structs import replace

import scheduler
from benchmarks.dumps import PODS_PER_NODE, backlog, constrained, revision_of, running_cluster, save
from benchmarks.workloads import NAMESPACE
from scheduler.cache.cluster import Cluster
from scheduler.cli.commands import read
from scheduler.cli.text import show, table
from scheduler.config.load import build_policy, default_configuration
from scheduler.core.actions import Bind
from scheduler.core.scheduler import Core
from scheduler.registry import Registry
from scheduler.testing import parse


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float

    def cells(self) -> list[str]:
        return [f"{self.seconds:.2f}", f"{self.cpu_seconds:.2f}", f"{self.mebibytes:.0f}"]


def cost(*arguments: str | Path, runs: int = 3) -> Cost:
    """Of the median run. A child's peak memory starts from ours, which `save` therefore keeps small."""
    costs = []
    for _ in range(runs):
        started = time.perf_counter()
        with subprocess.Popen([Path(sys.executable).with_name("berth"), *arguments], stdout=subprocess.DEVNULL) as run:
            _, status, usage = os.wait4(run.pid, 0)
        if status:
            raise SystemExit(f"berth {arguments[0]} failed")
        costs.append(Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return sorted(costs)[runs // 2]


def on_the_curve(node_count: int) -> list[object]:
    """The core alone, with 30 running pods to a node, places 3,000 more. All are constrained."""
    gc.disable()
    workload, cluster = constrained(node_count, 3000), Cluster()
    core = Core(cluster, build_policy(default_configuration(), Registry(()), cluster))
    for manifest in workload.nodes():
        core.seen(parse(manifest), 0)
    pending = [parse(manifest) for manifest in workload.pods()]
    for number in range(node_count * PODS_PER_NODE):
        # Five in a row are alike, so that each application is even across the zones.
        like, node = pending[number // 5 % len(pending)], f"node-{number % node_count:05}"
        core.seen(replace(like, uid=f"{number:036}", name=f"running-{number:020}", node_name=node), 0)
    for pod in pending:
        core.seen(pod, 0)
    started = time.process_time()
    placed = sum(isinstance(action, Bind) for action in core.decide(0))
    microseconds = 1e6 * (time.process_time() - started) / len(pending)
    assert placed == len(pending)
    peak = getrusage(RUSAGE_SELF).ru_maxrss / 1024
    return [f"{node_count:,}", f"{node_count * PODS_PER_NODE:,}", f"{microseconds:.0f}", f"{peak:.0f}"]


def seconds_to_read(file: Path) -> float:
    started = time.process_time()
    read([str(file)], NAMESPACE)
    return time.process_time() - started


def _fresh_processes() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, max_tasks_per_child=1)


def commands(folder: Path) -> Iterator[str]:
    costs = {"--help": cost("--help", runs=9)}
    small = save(folder / "small.yaml", backlog(10, 50))
    costs["explain: 10 nodes, 50 pending pods, YAML"] = cost("explain", f"{NAMESPACE}/pod-000001", "-f", small)
    for form in ("YAML", "JSON"):
        file = save(folder / f"dump.{form.lower()}", backlog(500, 5000))
        costs[f"explain: 500 nodes, 5,000 pending pods, {form}"] = cost(
            "explain", f"{NAMESPACE}/pod-000001", "-f", file
        )
    yaml_ratio = _ratio(costs)
    with _fresh_processes() as fresh:
        as_yaml, as_json = fresh.map(seconds_to_read, (folder / "dump.yaml", folder / "dump.json"))
    reading_ratio = as_yaml / as_json
    file = save(folder / "snapshot.json", running_cluster(5000))
    title = f"explain: a snapshot of 5,000 nodes and 150,000 running pods, {file.stat().st_size / 1e6:.0f} MB"
    costs[title] = cost("explain", f"team-0/app-5-{revision_of(5)}-00000", "-f", file)
    for pods in (15_000, 150_000):
        file = save(folder / "backlog.json", backlog(5000, pods))
        costs[f"simulate: 5,000 nodes, {pods:,} pending pods"] = cost("simulate", "--check", "-f", file, runs=1)
    yield from table([["", "s", "CPU, s", "MiB"], *([title, *each.cells()] for title, each in costs.items())])
    yield f"Ten times the pods take {1 / _ratio(costs):.1f} times as long."
    yield f"On YAML, explain takes {yaml_ratio:.1f} times as long as on JSON, and reading alone {reading_ratio:.1f}."


def _ratio(costs: dict[str, Cost]) -> float:
    *_, earlier, later = costs.values()
    return earlier.seconds / later.seconds


def main() -> None:
    compileall.compile_dir(scheduler.__path__[0], quiet=1)  # as pip does; an editable install may have no bytecode
    with tempfile.TemporaryDirectory() as folder:
        show(commands(Path(folder)))
    with _fresh_processes() as fresh:
        rows = fresh.map(on_the_curve, (5000, 10_000, 20_000, 50_000))
        show(["", *table([["nodes", "running pods", "CPU per decision, µs", "MiB"], *rows])])


if __name__ == "__main__":
    main()
