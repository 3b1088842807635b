"""The clusters and backlogs that the benchmarks use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from scheduler.model.rules import HOSTNAME_LABEL, ZONE_LABEL
from scheduler.model.wire import PREFERRED, REQUIRED
from scheduler.testing import Manifest, namespace, node, pod, pod_term, service, spread
from scheduler.testing.devices import DRIVER as GPU_DRIVER
from scheduler.testing.devices import claiming, device, device_claim, device_class, resource_slice, wanting
from scheduler.testing.storage import DRIVER, claim, csi_node, uses, volume

NAMESPACE = "bench"
URGENT = "urgent"  # a PriorityClass

BARE, WITHOUT_RULE = "a binder that decides nothing", "berth without the rule"
FEW_APPLICATIONS = "berth with 60 applications"
_UPSTREAM = ("kube-scheduler",)  # the only rival where binding is not all the work

_GPU = "nvidia.com/gpu"
_APPLICATIONS = 60
_ZONES = 5
_NODE_SIZES = [("4", "16Gi"), ("8", "32Gi"), ("16", "32Gi"), ("16", "128Gi"), ("32", "128Gi"), ("64", "256Gi")]


@dataclass(frozen=True)
class Workload:
    title: str
    node_count: int
    pod_count: int
    make_pod: Callable[..., Manifest]
    setting: Callable[["Workload"], Iterator[Manifest]] = lambda _: iter(())  # what else is in the cluster
    extender: bool = False
    rule: str = ""  # how berth gets the price rule: a plugin's name. kube-scheduler always gets it as an extender
    gpus: int = 0  # on each node, as an extended resource
    rivals: tuple[str, ...] = ("kube-scheduler", BARE)
    packs: bool = False  # whether berth runs with config/gpu-packing.yaml
    taints: tuple[str, ...] = ()  # on every other node
    churns: bool = False  # whether a node, a pod and a Service come and go meanwhile

    def nodes(self) -> Iterator[Manifest]:
        random = Random(1)
        for index in range(self.node_count):
            cpu, memory = random.choice(_NODE_SIZES)
            labels = {"price": str(index * 37 % 100)} if self.rule and index % 10 else {}
            sizes = {"cpu": cpu, "memory": memory, "resources": {_GPU: str(self.gpus)} if self.gpus else {}}
            yield node(
                f"node-{index:05}",
                zone=f"zone-{index % _ZONES}",
                labels=labels,
                taints=self.taints if index % 2 else (),
                **sizes,
            )

    def pods(self) -> Iterator[Manifest]:
        """Applications take turns, so that no pod follows one of its own kind."""
        return (self.make_pod(index) for index in range(self.pod_count))


def _labels(index: int, applications: int = _APPLICATIONS) -> dict[str, str]:
    return {"app": f"app-{index % applications}"}


def _plain(index: int, **fields: object) -> Manifest:
    app = index % _APPLICATIONS
    sizes = {"cpu": f"{100 + 10 * app}m", "memory": f"{128 * (1 + app % 7)}Mi"}
    usual = {"namespace": NAMESPACE, "labels": _labels(index), "image": f"example.com/app-{app}:1"}
    return pod(f"pod-{index:06}", **usual | sizes | fields)


def _affinity(side: str, term: Manifest, *, hard: bool) -> Manifest:
    return {side: {REQUIRED: [term]} if hard else {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}}


def _constrained(index: int, applications: int = _APPLICATIONS) -> Manifest:
    labels = _labels(index, applications)
    apart = _affinity("podAntiAffinity", pod_term(labels), hard=False)
    return _plain(index, labels=labels, topologySpreadConstraints=[spread(labels)], affinity=apart)


def _varied(index: int) -> Manifest:
    random = Random(index)
    token = {"name": f"kube-api-access-{index:05x}", "projected": {"sources": [{"downwardAPI": {"items": []}}]}}
    return _plain(index, cpu=f"{random.randint(50, 900)}m", memory=f"{random.randint(64, 2000)}Mi", volumes=[token])


def _preemptor(index: int) -> Manifest:
    return _plain(index, cpu=f"{3000 + 10 * (index % _APPLICATIONS)}m", priorityClassName=URGENT)


def _full_nodes(workload: Workload) -> Iterator[Manifest]:
    """Four pods fill each node's CPU. They stop at once, since there is no kubelet to confirm it."""
    for each in workload.nodes():
        name, quarter = each["metadata"]["name"], f"{int(each['status']['allocatable']['cpu']) * 250}m"
        for number in range(4):
            yield pod(
                f"low-{name}-{number}", namespace=NAMESPACE, cpu=quarter, on=name, terminationGracePeriodSeconds=0
            )


def _with_volume(index: int) -> Manifest:
    return _plain(index, volumes=uses(f"data-{index}"))


def _bound_volumes(workload: Workload) -> Iterator[Manifest]:
    yield from (csi_node(each["metadata"]["name"], {DRIVER: 25}) for each in workload.nodes())
    for index in range(workload.pod_count):
        owner = {"namespace": NAMESPACE, "name": f"data-{index}"}
        yield volume(f"disk-{index}", at=f"zone-{index % _ZONES}", key=ZONE_LABEL, claimRef=owner)
        yield claim(f"data-{index}", namespace=NAMESPACE, bound_to=f"disk-{index}")


def _with_device(index: int) -> Manifest:
    return _plain(index, resourceClaims=claiming(f"gpu-{index}"))


def _devices(workload: Workload) -> Iterator[Manifest]:
    """Eight on each node, each with a serial number, and claims of three sorts."""
    yield device_class()
    for number, name in enumerate(each["metadata"]["name"] for each in workload.nodes()):
        memory = f"{40 << number % 2}Gi"
        yield resource_slice(name, *(device(f"gpu-{n}", memory, index=n, serial=f"{name}/{n}") for n in range(8)))
    large = f'device.capacity["{GPU_DRIVER}"].memory.compareTo(quantity("80Gi")) >= 0'
    requests = [wanting(), wanting(2), wanting(1, large)]
    yield from (device_claim(f"gpu-{n}", requests[n % 3], namespace=NAMESPACE) for n in range(workload.pod_count))


def _with_gpus(index: int) -> Manifest:
    return _plain(index, requests={_GPU: ["", "1", "1", "2", "4"][index % 5]})


def _with_term(side: str, key: str, *, hard: bool, **fields: object) -> Callable[[int], Manifest]:
    return lambda index: _plain(index, affinity=_affinity(side, pod_term(_labels(index), key, **fields), hard=hard))


def _teams(workload: Workload) -> Iterator[Manifest]:
    """A hundred labelled namespaces, with ten running pods each."""
    yield from (namespace(f"team-{n}", {"team": "yes"}) for n in range(100))
    for n in range(1000):
        yield pod(f"old-{n}", namespace=f"team-{n // 10}", labels=_labels(n), on=f"node-{n % workload.node_count:05}")


def _services(_: Workload) -> Iterator[Manifest]:
    return (service(f"app-{n}", _labels(n), NAMESPACE) for n in range(_APPLICATIONS))


def on_nodes(part: str, key: str, *values: str) -> Manifest:
    term = {part: [{"key": key, "operator": "In", "values": values}]}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}


def _waiting(**fields: object) -> Callable[[Workload], Iterator[Manifest]]:
    """As many pods again that cannot be placed, and that came first."""
    return lambda workload: (pod(f"waiting-{n}", **fields) for n in range(workload.pod_count))


def _shape(title: str, make_pod: Callable[[int], Manifest] = _plain, **fields: Any) -> Workload:
    return Workload(f"3,000 pods {title}, 5,000 nodes", 5000, 3000, make_pod, **fields)


_TEAMS = {"namespaceSelector": {"matchLabels": {"team": "yes"}}, "namespaces": [NAMESPACE]}

# After the cases of Kubernetes' scheduler_perf.
SHAPES = {
    "affinity": _shape("with required affinity", _with_term("podAffinity", ZONE_LABEL, hard=True)),
    "anti-affinity": _shape("with required anti-affinity", _with_term("podAntiAffinity", HOSTNAME_LABEL, hard=True)),
    "soft-affinity": _shape("with preferred affinity", _with_term("podAffinity", HOSTNAME_LABEL, hard=False)),
    "soft-anti": _shape("with preferred anti-affinity", _with_term("podAntiAffinity", HOSTNAME_LABEL, hard=False)),
    "namespaces": _shape(
        "with namespace selectors", _with_term("podAntiAffinity", HOSTNAME_LABEL, hard=True, **_TEAMS), setting=_teams
    ),
    "service": _shape("behind Services", setting=_services),
    "node-affinity": _shape(
        "with node affinity",
        lambda n: _plain(n, affinity=on_nodes("matchExpressions", ZONE_LABEL, "zone-0", f"zone-{n % _ZONES}")),
    ),
    "pinned": _shape(
        "pinned by name", lambda n: _plain(n, affinity=on_nodes("matchFields", "metadata.name", f"node-{n:05}"))
    ),
    "ports": _shape("with host ports", lambda n: _plain(n, ports=[{"hostPort": 8000 + n % _APPLICATIONS}])),
    "taints": _shape(
        "among taints",
        lambda n: _plain(n, tolerations=[{"key": "ab"[n % 2], "operator": "Exists"}]),
        taints=("a:NoSchedule", "b:PreferNoSchedule"),
    ),
    "gated": _shape("beside gated ones", setting=_waiting(schedulingGates=[{"name": "example.com/wait"}])),
    "churn": _shape("amid churn", churns=True),
    "unschedulable": _shape("behind unschedulable ones", setting=_waiting(cpu="999")),
}

WORKLOADS = {
    "plain": Workload("10,000 plain pods, 5,000 nodes", 5000, 10_000, _plain),
    "constrained": Workload("5,000 pods with zone spread and anti-affinity, 5,000 nodes", 5000, 5000, _constrained),
    "applications": Workload(
        "5,000 such pods of 2,000 applications, 5,000 nodes",
        5000,
        5000,
        partial(_constrained, applications=2000),
        rivals=("kube-scheduler", BARE, FEW_APPLICATIONS),
    ),
    "varied": Workload("10,000 pods that all differ in size, 5,000 nodes", 5000, 10_000, _varied),
    "small": Workload("5,000 plain pods, 200 nodes", 200, 5000, _plain),
    "preemption": Workload(
        "1,000 preempting pods, 1,000 full nodes", 1000, 1000, _preemptor, _full_nodes, rivals=_UPSTREAM
    ),
    "volumes": Workload("3,000 pods with bound CSI volumes, 1,000 nodes", 1000, 3000, _with_volume, _bound_volumes),
    "devices": Workload("3,000 pods with device claims, 1,000 nodes", 1000, 3000, _with_device, _devices),
    "packing": Workload(
        "10,000 pods and GpuPacking, 5,000 nodes", 5000, 10_000, _with_gpus, gpus=8, rivals=(WITHOUT_RULE,), packs=True
    ),
    "extender": Workload(
        "3,000 plain pods through an extender, 1,000 nodes", 1000, 3000, _plain, extender=True, rivals=_UPSTREAM
    ),
    "plugin": Workload(
        "10,000 plain pods and a signed plugin, 5,000 nodes",
        5000,
        10_000,
        _plain,
        rule="Signed",
        rivals=("kube-scheduler", WITHOUT_RULE),
    ),
    "unsigned": Workload(
        "2,000 plain pods and an unsigned plugin, 5,000 nodes", 5000, 2000, _plain, rule="Unsigned", rivals=_UPSTREAM
    ),
    "webhook": Workload(
        "20 plain pods and a webhook, 5,000 nodes", 5000, 20, _plain, rule="Webhook/price", rivals=_UPSTREAM
    ),
} | SHAPES
