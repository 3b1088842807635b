"""What the benchmarks of a running scheduler share: its process, its metrics, and a probe's wait for a node."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from scheduler.sandbox import binaries
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.processes import free_ports, running, wait_for
from scheduler.testing import Manifest

BERTH = Path(sys.executable).with_name("berth")


class Replica(NamedTuple):
    process: subprocess.Popen
    port: int

    def metric(self, name: str) -> float:
        with urlopen(f"http://127.0.0.1:{self.port}/metrics", timeout=60) as reply:
            lines = reply.read().decode().splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith((f"{name} ", f"{name}{{")))

    def is_ready(self) -> bool:
        with suppress(OSError):
            return urlopen(f"http://127.0.0.1:{self.port}/readyz", timeout=10).status == 200
        return False


def configuration(plane: ControlPlane, name: str, **fields: object) -> Path:
    head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    connection = {"kubeconfig": str(plane.kubeconfig)} | fields.pop("clientConnection", {})
    path = plane.folder / f"{uuid.uuid4()}.json"
    path.write_text(json.dumps(head | {"profiles": [{"schedulerName": name}], "clientConnection": connection} | fields))
    return path


def berth_command(plane: ControlPlane, *arguments: str, port: int = 0) -> list[str | Path]:
    return [BERTH, "run", f"--kubeconfig={plane.kubeconfig}", f"--listen=127.0.0.1:{port}", *arguments]


def kube_scheduler_command(plane: ControlPlane, name: str, **fields: object) -> list[str | Path]:
    """With its rate limit lifted."""
    lifted = {"clientConnection": {"qps": 5000, "burst": 5000}, "leaderElection": {"leaderElect": False}}
    config = configuration(plane, name, **lifted, **fields)
    return [binaries.find("kube-scheduler"), "--secure-port=0", f"--config={config}"]


@contextmanager
def berth(plane: ControlPlane, *arguments: str, prefix: tuple[str, ...] = ()) -> Iterator[Replica]:
    (port,) = free_ports(1)
    command = [*prefix, *berth_command(plane, *arguments, port=port)]
    with running(command, plane.folder / f"berth-{port}.log") as process:
        wait_for(Replica(process, port).is_ready, "berth to be ready", 300)
        yield Replica(process, port)


def kube_scheduler(plane: ControlPlane, name: str) -> AbstractContextManager[subprocess.Popen]:
    return running(kube_scheduler_command(plane, name), plane.folder / f"{name}.log")


def usage(pid: int) -> tuple[float, float]:
    """Seconds of CPU, and peak MiB."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak_kib = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(peak_kib) / 1024


def wait_until_bound(plane: ControlPlane, manifest: Manifest, seconds: float = 120) -> None:
    path = f"/api/v1/namespaces/{manifest['metadata']['namespace']}/pods/{manifest['metadata']['name']}"
    deadline = time.monotonic() + seconds
    while "nodeName" not in plane.request("GET", path)["spec"]:
        if time.monotonic() > deadline:
            raise SystemExit(f"{path} was not bound")
        time.sleep(0.01)
