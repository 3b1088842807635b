"""How long an ordinary pod waits, and how much memory berth takes, beside the most awkward input that it may meet.

berth runs with a cap on its address space. Each case comes twice, with new names, so that growth would show.
"""

import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import count
from resource import RLIMIT_NOFILE, getrlimit, setrlimit

from benchmarks.harness import Replica, berth, wait_until_bound
from benchmarks.workloads import WORKLOADS
from scheduler.cli.text import show, table
from scheduler.sandbox.control_plane import ControlPlane, control_plane
from scheduler.testing import Manifest, pod, pod_term, spread

_CAP = ("env", "MALLOC_ARENA_MAX=2", "prlimit", f"--as={2**30}")
_PODS = "/api/v1/namespaces/default/pods"
_WATCH_SECONDS = 6
_serials = count()


def _huge(lap: int) -> Iterator[Manifest]:
    """With as many terms as berth takes, or near the store's limit of 1.5 MiB. Some never fit, and some are bound."""
    for size in (1000, 4000):
        yield from _huge_of(lap, size)


def _huge_of(lap: int, size: int) -> Iterator[Manifest]:
    terms = [pod_term({f"k{lap}": f"v{n}"}) for n in range(size)]
    about_all = [
        {"labelSelector": {"matchExpressions": [{"key": f"k{lap}-{n}", "operator": "DoesNotExist"}]}}
        for n in range(size)
    ]
    shunning = [{"weight": 1, "podAffinityTerm": pod_term({}) | each} for each in about_all]
    sorts = {
        "terms": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}},
        "wishes": {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": shunning}}},
        "spread": {"topologySpreadConstraints": [spread({"a": "b"}, f"k{lap}-{n}", hard=False) for n in range(size)]},
        "containers": {"initContainers": [{"name": f"c{n}", "image": f"i{n}"} for n in range(size)]},
        "environment": {"initContainers": [{"name": "c", "image": "i", "env": [{"name": "A", "value": "x" * 10**6}]}]},
    }
    for name, fields in sorts.items():
        yield from (pod(f"{name}-{size}-{cpu}", cpu=cpu, **fields) for cpu in ("1", "999"))
        yield pod(f"{name}-{size}-bound", on="node-00000", **fields)


def _selectors(lap: int) -> Iterator[Manifest]:
    for n in range(3000):
        labels = {"app": f"a{lap}-{n}"}
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [pod_term(labels)]}}
        yield pod(f"s{n}", labels=labels, affinity=apart, topologySpreadConstraints=[spread(labels)])


def _hopeless(lap: int) -> Iterator[Manifest]:
    return (pod(f"h{n}", cpu=f"{100_000 + 10_000 * lap + n}m") for n in range(10_000))


def _creating(make: Callable[[int], Iterator[Manifest]]) -> Callable[..., None]:
    return lambda plane, _replica, _stack, lap: plane.create(make(lap), connections=16)


def _flood(plane: ControlPlane, replica: Replica, stack: ExitStack, lap: int) -> None:
    """Connections that never finish their request: endless headers, an endless body, or nothing at all."""
    head = b"GET /metrics HTTP/1.1\r\nHost: x\r\n"
    openings = [
        b"",
        head + b"".join(b"A%d: %b\r\n" % (n, b"x" * 4000) for n in range(30)),
        head + b"Content-Length: 9999999999\r\n\r\n",
    ]
    for number in range(3000):
        with suppress(OSError):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", replica.port)))
            connection.sendall(openings[number % 3])
    if not replica.is_ready():
        raise SystemExit("the probe did not get through")


CASES = {
    "30 pods of up to a megabyte": _creating(_huge),
    "3,000 distinct selectors": _creating(_selectors),
    "10,000 pods that never fit": _creating(_hopeless),
    "3,000 connections that stall": _flood,
}


def _longest_wait(plane: ControlPlane) -> tuple[float, float]:
    """Of probes that come one after another. Each is then deleted, which gives waiting pods cause to try again."""
    waits, until = [], time.monotonic() + _WATCH_SECONDS
    while time.monotonic() < until:
        plane.create([probe := pod(f"probe-{next(_serials)}", cpu="1")])
        started = time.monotonic()
        wait_until_bound(plane, probe)
        waits.append(time.monotonic() - started)
        plane.request("DELETE", f"{_PODS}/{probe['metadata']['name']}", {"gracePeriodSeconds": 0})
    return max(waits[1:] or waits), waits[0]


def main() -> None:
    setrlimit(RLIMIT_NOFILE, (getrlimit(RLIMIT_NOFILE)[1],) * 2)
    rows = [["", "first probe, s", "slowest after it, s", "MiB", "MiB the second time"]]
    with control_plane() as plane:
        plane.create(WORKLOADS["plain"].nodes(), connections=16)
        for title, begin in CASES.items():
            if sys.argv[1:] and not any(word in title for word in sys.argv[1:]):
                continue
            waits, sizes = [], []
            with berth(plane, prefix=_CAP) as replica:
                for lap in range(2):
                    with ExitStack() as stack:
                        begin(plane, replica, stack, lap)
                        waits.append(_longest_wait(plane))
                        sizes.append(replica.metric("process_resident_memory_bytes") / 2**20)
                    plane.request("DELETE", _PODS, {"gracePeriodSeconds": 0})
                replica.process.terminate()
                replica.process.wait()
            later, first = (max(each) for each in zip(*waits, strict=True))
            rows.append([title, f"{first:.2f}", f"{later:.2f}", *(f"{size:.0f}" for size in sizes)])
            print(*rows[-1], file=sys.stderr)
    show(["", "Ordinary pods beside extremes, on 5,000 nodes", *table(rows, indent="  ")])


if __name__ == "__main__":
    main()
