"""Times the installed `explain` and `simulate`, from launch to exit, on small and large files."""

import compileall
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import yaml

import scheduler
from benchmarks.workloads import NAMESPACE, WORKLOADS
from scheduler.cli.text import show, table


def seconds(*arguments: str | Path) -> str:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("berth"), *arguments], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - started)
    return f"{median(times):.2f}"


def main() -> None:
    compileall.compile_dir(scheduler.__path__[0], quiet=1)  # as pip does; an editable install may have no bytecode
    rows = [["nodes", "constrained pods", "format", "explain one, s", "simulate all, s"]]
    with tempfile.TemporaryDirectory() as folder:
        for nodes, pods, form in [(10, 50, "yaml"), (500, 5000, "yaml"), (500, 5000, "json"), (5000, 50_000, "json")]:
            workload = replace(WORKLOADS["constrained"], node_count=nodes, pod_count=pods)
            items = [*workload.nodes(), *workload.pods()]
            for item in items:  # as in a dump
                item["metadata"] |= {"uid": item["metadata"]["name"], "creationTimestamp": "2030-01-01T00:00:00Z"}
            text, file = json.dumps({"kind": "List", "items": items}, indent=4), Path(folder) / f"cluster.{form}"
            file.write_text(text if form == "json" else yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper))
            explain = seconds("explain", f"{NAMESPACE}/pod-000001", "-f", file)
            rows.append([nodes, pods, form, explain, seconds("simulate", "-f", file)])
    show([*table(rows), f"berth --help: {seconds('--help')} s"])


if __name__ == "__main__":
    main()
