"""Runs a small shop in a sandbox on this machine, and shows what berth did. It leaves nothing running."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

from scheduler.cli.text import show, table
from scheduler.model.errors import BerthError
from scheduler.sandbox.processes import wait_for

BERTH = Path(sys.executable).with_name("berth")
SHOP = Path(__file__).with_name("shop.yaml")
PODS = 13
COUNTERS = ("scheduler_schedule_attempts_total", "scheduler_pending_pods")


def tour(address: str, kubeconfig: Path) -> None:
    def get(path: str) -> str:
        with urlopen(address + path) as response:
            return response.read().decode()

    def judged() -> dict | None:
        export = json.loads(get("/api/v1/export"))
        return export if sum(bool(each["status"].get("conditions")) for each in export["pods"]) == PODS else None

    export = wait_for(judged, "the pods")
    placed = {each["metadata"]["name"]: each["spec"].get("nodeName") for each in export["pods"]}
    names = [each["metadata"]["name"] for each in export["nodes"]]
    rows = [[name or "<pending>", " ".join(pod for pod in placed if placed[pod] == name)] for name in [*names, None]]
    show(["", *table([["NODE", "PODS"], *rows]), "", "$ berth explain report"])
    sys.stdout.flush()
    subprocess.run([BERTH, "explain", "report", f"--kubeconfig={kubeconfig}"], check=True)
    show(
        ["", f"$ curl {address}/metrics", *(line for line in get("/metrics").splitlines() if line.startswith(COUNTERS))]
    )


def main() -> None:
    print("Starting a sandbox: etcd, kube-apiserver, the controllers, six hollow nodes and berth ...", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        command = [BERTH, "sandbox", "--port=0", f"--dir={folder}", "-f", SHOP]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sandbox:
            try:
                if not (announcement := sandbox.stdout.readline()):
                    raise BerthError("the sandbox did not start")
                tour(announcement.split()[-1], Path(folder) / "kubeconfig")
            finally:
                sandbox.terminate()
    show(["", "To see it in your browser, run this and open http://127.0.0.1:1212", ""])
    show(["  .venv/bin/berth sandbox -f examples/shop.yaml"])


if __name__ == "__main__":
    try:
        main()
    except BerthError as error:
        sys.exit(f"demo: {error}")
