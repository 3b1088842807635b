"""Runs berth against a real API server on this machine, and shows what it did. It leaves nothing running."""

import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

from scheduler.cli.text import show, table
from scheduler.model.errors import BerthError
from scheduler.sandbox.control_plane import control_plane
from scheduler.sandbox.processes import free_ports, running, wait_for
from scheduler.testing import node, pod, pod_term, spread

BERTH = Path(sys.executable).with_name("berth")
WEB, CACHE = {"app": "web"}, {"app": "cache"}
COUNTERS = ("scheduler_schedule_attempts_total", "scheduler_pending_pods", "leader_election_master_status")

NODES = [
    *(node(f"{zone}-{number}", zone=zone) for zone in ("east", "west") for number in (1, 2)),
    node("gpu-1", cpu="16", zone="west", resources={"nvidia.com/gpu": "2"}, taints=["dedicated=ml:NoSchedule"]),
]
APART = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [pod_term(CACHE)]}}
PODS = [
    *(pod(f"web-{n}", cpu="500m", labels=WEB, topologySpreadConstraints=[spread(WEB)]) for n in range(6)),
    *(pod(f"cache-{n}", cpu="250m", memory="4Gi", labels=CACHE, affinity=APART) for n in range(3)),
    *(pod(f"ingress-{n}", cpu="100m", ports=[{"hostPort": 443}]) for n in range(2)),
    pod("train", cpu="8", requests={"nvidia.com/gpu": "2"}, tolerations=[{"key": "dedicated", "value": "ml"}]),
    pod("too-big", cpu="6"),
]


def main() -> None:
    print("Starting etcd and kube-apiserver ...", flush=True)
    with control_plane() as plane:
        plane.create([*NODES, *PODS])
        address, access = f"127.0.0.1:{free_ports(1)[0]}", f"--kubeconfig={plane.kubeconfig}"
        print(f"Created {len(NODES)} nodes and {len(PODS)} pods. Starting `berth run` ...", flush=True)

        def judged() -> list[dict] | None:
            pods = plane.request("GET", "/api/v1/pods")["items"]
            return pods if all(each["status"].get("conditions") for each in pods) else None

        with running([BERTH, "run", f"--listen={address}", access], plane.folder / "berth.log"):
            placed = {each["metadata"]["name"]: each["spec"].get("nodeName") for each in wait_for(judged, "berth")}
            names = [each["metadata"]["name"] for each in NODES]
            rows = [[name or "<pending>", " ".join(p for p in placed if placed[p] == name)] for name in [*names, None]]
            show(["", *table([["NODE", "PODS"], *rows]), "", "$ berth explain too-big"])
            sys.stdout.flush()
            subprocess.run([BERTH, "explain", "too-big", access], check=True)
            with urlopen(f"http://{address}/metrics") as response:
                samples = response.read().decode().splitlines()
            show(["", f"$ curl {address}/metrics", *(line for line in samples if line.startswith(COUNTERS))])


if __name__ == "__main__":
    try:
        main()
    except BerthError as error:
        sys.exit(f"demo: {error}")
