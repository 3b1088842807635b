"""10,000 VMs on 500 nodes call every 15 s while a backlog of pods is placed, with and without AutoscaleEnforcer."""

import argparse
import asyncio
import gc
import json
import sys
import time
from datetime import datetime
from pathlib import Path
from random import Random
from statistics import median, quantiles
from urllib.request import urlopen

import uvloop
import yaml

from scheduler.autoscale.runners import APPROVED, MIGRATION_KIND, REQUESTED, UNIT
from scheduler.cli.text import show, table
from scheduler.model.kinds import VIRTUAL_MACHINE
from scheduler.sandbox.control_plane import ControlPlane, control_plane
from scheduler.sandbox.processes import free_ports, running, wait_for
from scheduler.testing import Manifest, neon, node

NODES, VMS, BACKLOG = 500, 10_000, 10_000
PERIOD_SECONDS = 15
CHANGING_SHARE = 0.05  # of the requests: each VM resizes every five minutes
SIZE: neon.Size = ("500m", 2)


def settled_vm(name: str) -> Manifest:
    manifest, size = neon.vm(name), json.dumps(neon.size(SIZE))
    manifest["metadata"]["annotations"] = {APPROVED: size, REQUESTED: size, UNIT: json.dumps(neon.size(neon.UNIT))}
    return manifest


def fill(plane: ControlPlane) -> None:
    for kind in (VIRTUAL_MACHINE.name, MIGRATION_KIND):
        plane.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", neon.crd(kind))
    plane.create(node(f"node-{n}", cpu="64", memory="256Gi") for n in range(NODES))
    plane.create((neon.runner(f"vm-{n}", SIZE, approved=SIZE, on=f"node-{n % NODES}") for n in range(VMS)), 16)
    plane.create((settled_vm(f"vm-{n}") for n in range(VMS)), 16)
    # With autoscaling off, so that nothing is written to their VMs.
    sizes = [(f"{250 * (1 + n % 4)}m", 1 + n % 3) for n in range(12)]
    plane.create((neon.runner(f"new-{n}", sizes[n % 12], scales=False, cpu="10m") for n in range(BACKLOG)), 16)


async def agents(port: int) -> list[tuple[float, bool, float]]:
    """Each request's time, whether it asked for more, and its latency from the moment that it was due."""
    random, results, idle = Random(1), [], []

    async def ask(name: str, grows: bool, due: float) -> None:
        wanted = (1, 4) if grows else SIZE
        body = json.dumps(neon.request(name, wanted, SIZE)).encode()
        reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"POST / HTTP/1.1\r\nHost: berth\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(head.partition(b"Content-Length: ")[2].partition(b"\r")[0]))
        results.append((due, grows, time.time() - due))
        idle.append((reader, writer))
        if not head.startswith(b"HTTP/1.1 200") or json.loads(reply)["permit"] != neon.size(wanted):
            raise SystemExit(f"{name} was answered {reply!r}")

    started = time.time()
    async with asyncio.TaskGroup() as calls:
        for n in range(VMS):
            due = started + n * PERIOD_SECONDS / VMS
            await asyncio.sleep(max(due - time.time(), 0))
            calls.create_task(ask(f"vm-{n}", random.random() < CHANGING_SHARE, due))
    return results


def measure(enforcing: bool, called: bool) -> list[float]:
    """Pods/s; and then the median and 99th percentile, in ms, of unchanged requests and of grants while placing."""
    config = yaml.safe_load((Path(__file__).parents[1] / "config/neon.yaml").read_text())
    if not enforcing:
        config["profiles"] = [{"schedulerName": neon.SCHEDULER_NAME}]
    port, agent_port = free_ports(2)

    def answer(path: str) -> str:
        try:
            with urlopen(f"http://127.0.0.1:{port}{path}") as response:
                return response.read().decode()
        except OSError:
            return ""

    def scheduled() -> list[Manifest]:
        time.sleep(1)
        page = plane.request("GET", "/api/v1/events?limit=1")
        is_all = page["metadata"].get("remainingItemCount", 0) + 1 >= BACKLOG
        return plane.request("GET", "/api/v1/events?fieldSelector=reason=Scheduled")["items"] if is_all else []

    with control_plane() as plane:
        fill(plane)
        (plane.folder / "config.json").write_text(json.dumps(config))
        flags = (
            f"--listen=127.0.0.1:{port}",
            f"--agent-listen=127.0.0.1:{agent_port}",
            f"--kubeconfig={plane.kubeconfig}",
        )
        command = [Path(sys.executable).with_name("berth"), "run", f"--config={plane.folder / 'config.json'}", *flags]
        with running(command, plane.folder / "berth.log"):
            wait_for(lambda: answer("/readyz"), "berth")
            gc.disable()  # a pause of the load generator would count against the scheduler
            calls = uvloop.run(agents(agent_port)) if called else []
            gc.enable()
            stamps = [
                datetime.fromisoformat(each["eventTime"]).timestamp() for each in wait_for(scheduled, "Events", 300)
            ]
    figures = [len(stamps) / (max(stamps) - min(stamps))]
    for wanted in (False, True) if called else ():
        latencies = [1000 * took for due, grows, took in calls if grows is wanted and due <= max(stamps)]
        figures += [median(latencies), quantiles(latencies, n=100)[-1]]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = []
    for number in range(parser.parse_args().rounds):
        modes = [(False, False), (True, False), (True, True)]
        runs = {mode: measure(*mode) for mode in modes[:: -1 if number % 2 else 1]}
        (plain,), (alone,), (called, *latencies) = map(runs.get, modes)
        rounds.append([plain, alone, called, alone / plain, called / plain, *latencies])
        print(f"round {number + 1}:", *(f"{figure:.2f}" for figure in rounds[-1]), file=sys.stderr)
    names = ["pods/s without the plugin", "with it", "with it and the agents", "ratio", "ratio with the agents"]
    names += [
        f"{kind}, {which}, ms" for kind in ("unchanged request", "grant") for which in ("median", "99th percentile")
    ]
    rows = [
        [name, f"{median(c):,.2f} ({min(c):,.2f}-{max(c):,.2f})"]
        for name, c in zip(names, zip(*rounds, strict=True), strict=True)
    ]
    show(["", __doc__, *table(rows, indent="  ")])


if __name__ == "__main__":
    main()
