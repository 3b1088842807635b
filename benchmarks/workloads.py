"""The clusters and backlogs that the benchmarks use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

from scheduler.testing import Manifest, node, pod, pod_term, spread

NAMESPACE = "bench"

_APPLICATIONS = 60
_ZONES = 5
_NODE_SIZES = [("4", "16Gi"), ("8", "32Gi"), ("16", "32Gi"), ("16", "128Gi"), ("32", "128Gi"), ("64", "256Gi")]


@dataclass(frozen=True)
class Workload:
    title: str
    node_count: int
    pod_count: int
    make_pod: Callable[..., Manifest]

    def nodes(self) -> Iterator[Manifest]:
        random = Random(1)
        for index in range(self.node_count):
            cpu, memory = random.choice(_NODE_SIZES)
            yield node(f"node-{index:05}", cpu=cpu, memory=memory, zone=f"zone-{index % _ZONES}")

    def pods(self) -> Iterator[Manifest]:
        """Applications take turns, so that no pod follows one of its own kind."""
        return (self.make_pod(index) for index in range(self.pod_count))


def _labels(index: int) -> dict[str, str]:
    return {"app": f"app-{index % _APPLICATIONS}"}


def _plain(index: int, **fields: object) -> Manifest:
    app = index % _APPLICATIONS
    sizes = {"cpu": f"{100 + 10 * app}m", "memory": f"{128 * (1 + app % 7)}Mi"}
    return pod(
        f"pod-{index:06}",
        namespace=NAMESPACE,
        labels=_labels(index),
        image=f"example.com/app-{app}:1",
        **sizes | fields,
    )


def _constrained(index: int) -> Manifest:
    apart = [{"weight": 100, "podAffinityTerm": pod_term(_labels(index))}]
    return _plain(
        index,
        topologySpreadConstraints=[spread(_labels(index))],
        affinity={"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": apart}},
    )


def _varied(index: int) -> Manifest:
    random = Random(index)
    token = {"name": f"kube-api-access-{index:05x}", "projected": {"sources": [{"downwardAPI": {"items": []}}]}}
    return _plain(index, cpu=f"{random.randint(50, 900)}m", memory=f"{random.randint(64, 2000)}Mi", volumes=[token])


WORKLOADS = {
    "plain": Workload("10,000 plain pods, 5,000 nodes", 5000, 10_000, _plain),
    "constrained": Workload("5,000 pods with zone spread and anti-affinity, 5,000 nodes", 5000, 5000, _constrained),
    "varied": Workload("10,000 pods that all differ in size, 5,000 nodes", 5000, 10_000, _varied),
    "small": Workload("5,000 plain pods, 200 nodes", 200, 5000, _plain),
}
