"""Times the installed `berth sandbox`: its start, and how it and its page bear a large cluster."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any
from urllib.request import urlopen

from playwright.sync_api import sync_playwright

from benchmarks.workloads import WORKLOADS
from scheduler.cli.text import show, table
from scheduler.sandbox import binaries
from scheduler.sandbox.control_plane import GRACE_SECONDS

NODES, PODS = 1000, 10_000
HOLD_SECONDS = GRACE_SECONDS + 20  # any shorter, and a silent node would still count as Ready
LONGEST_FRAME = """() => new Promise(done => {
  let longest = 0, last = performance.now();
  const end = last + 5000;
  (function frame() {
    const now = performance.now();
    longest = Math.max(longest, now - last);
    last = now;
    scrollBy(0, 10);
    now < end ? requestAnimationFrame(frame) : done(longest);
  })();
})"""


@contextmanager
def sandbox(folder: str, nodes: int) -> Iterator[tuple[str, float]]:
    """Its address, and the seconds that it took to print it."""
    command = [Path(sys.executable).with_name("berth"), "sandbox", "--port=0", f"--dir={folder}", f"--nodes={nodes}"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1], time.perf_counter() - started
        finally:
            process.terminate()


def fetch(url: str, body: object = None) -> Any:
    with urlopen(url, json.dumps(body).encode() if body else None) as response:
        return json.loads(response.read() or "null")


def readiness(folder: str) -> list[str]:
    """It includes when each node last changed, so that a lapse between two looks shows."""
    path = r'{range .items[*].status.conditions[?(@.type=="Ready")]}{.status}@{.lastTransitionTime}{"\n"}{end}'
    flags = [f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}", f"--output=jsonpath={path}"]
    return subprocess.check_output([binaries.find("kubectl"), "get", "nodes", *flags], text=True).split()


def page_rows(address: str, chromium: str) -> Iterator[list[str]]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"]).new_page()
        started = time.perf_counter()
        page.goto(address)
        page.locator(".tile").nth(NODES - 1).wait_for()
        yield ["page: drawn", f"{time.perf_counter() - started:.2f} s"]
        yield ["page: longest frame in 5 s of scrolling", f"{page.evaluate(LONGEST_FRAME):.0f} ms"]
        started = time.perf_counter()
        page.get_by_role("searchbox").fill("pod-009999")
        page.locator("#found").get_by_role("button", name="pod-009999").click()
        page.locator("tr.chosen").wait_for()
        yield ["page: find a pod and show its scores", f"{time.perf_counter() - started:.2f} s"]


def rows(folder: str) -> Iterator[list[str]]:
    starts = []
    for _ in range(3):
        with sandbox(folder, 100) as (_, seconds):
            starts.append(seconds)
    yield ["ready with 100 nodes", f"{median(starts):.1f} s"]
    with sandbox(folder, NODES) as (address, seconds):
        yield [f"ready with {NODES:,} nodes", f"{seconds:.1f} s"]
        before, started = readiness(folder), time.perf_counter()
        fetch(f"{address}/api/v1/import", {"pods": list(replace(WORKLOADS["plain"], pod_count=PODS).pods())})
        while fetch(f"{address}/page/state")["placed"] < PODS:
            time.sleep(1)
        yield [f"{PODS:,} pods imported and placed", f"{time.perf_counter() - started:.0f} s"]
        time.sleep(max(HOLD_SECONDS - (time.perf_counter() - started), 0))
        if chromium := shutil.which("chromium"):
            yield from page_rows(address, chromium)
        held = sum(was == now and now.startswith("True") for was, now in zip(before, readiness(folder), strict=True))
        yield [f"nodes that stayed Ready for those {time.perf_counter() - started:.0f} s", f"{held:,}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        show(table([["sandbox", ""], *rows(scratch)]))
