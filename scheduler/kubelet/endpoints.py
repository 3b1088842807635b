"""A kubelet's `/healthz`, `/pods` and `/metrics`."""

import ssl
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from aiohttp import web
from msgspec import json
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scheduler.kubelet.fleet import Fleet
from scheduler.kubelet.pods import Held
from scheduler.live.endpoints import runner_of
from scheduler.model.errors import InputError, the_extra


class _Gauges(Collector):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def collect(self) -> Iterator[Metric]:
        runtimes = [node.runtime for node in self._fleet.nodes.values()]
        running = [each for each in self._fleet.pods.held.values() if each.lifecycle and each.lifecycle.is_running]
        states = Counter(running=sum(len(each.workload.spec.containers) for each in running))
        states["exited"] = sum(len(runtime.dead) for runtime in runtimes)
        containers = GaugeMetricFamily(
            "kubelet_running_containers", "Containers, by state.", labels=["container_state"]
        )
        for state, count in states.items():
            containers.add_metric([state], count)
        yield containers
        yield GaugeMetricFamily("kubelet_running_pods", "Pods that run.", len(running))
        yield GaugeMetricFamily("kubelet_hollow_nodes", "Nodes that this process plays.", len(runtimes))
        image_bytes = sum(sum(runtime.images.values()) for runtime in runtimes)
        yield GaugeMetricFamily("kubelet_hollow_image_bytes", "Images on their disks.", image_bytes)


def runner(fleet: Fleet, *, health_only: bool) -> web.BaseRunner:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Gauges(fleet))

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def pods(_: web.Request) -> web.Response:
        listing = {"apiVersion": "v1", "kind": "PodList", "items": list(map(_shown, fleet.pods.held.values()))}
        return web.Response(body=json.encode(listing), content_type="application/json")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), content_type="text/plain")

    others = [] if health_only else [web.get("/pods", pods), web.get("/metrics", metrics)]
    return runner_of([web.get("/healthz", health), *others])


def _shown(held: Held) -> object:
    """Nobody is authenticated here, so there is no environment, command or annotation."""
    pod = held.workload.pod
    containers = [{"name": each.name, "image": each.image} for each in held.workload.spec.containers]
    return {
        "metadata": {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid, "labels": pod.labels},
        "spec": {"nodeName": pod.node_name, "containers": containers},
        "status": {key: value for key, value in held.current_status.items() if not key.endswith("IPs")},
    }


def tls_context(certificate: str, key: str) -> ssl.SSLContext:
    """Self-signed, without files."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with tempfile.TemporaryDirectory() as folder:
        if not (certificate or key):
            try:
                from scheduler.kubelet.certificates import write_loopback_certificate
            except ImportError:
                raise InputError(f"give --tls-cert-file or --port=0, or add {the_extra('sandbox')}") from None
            certificate, key = f"{folder}/crt", f"{folder}/key"
            write_loopback_certificate(Path(certificate), Path(key))
        try:
            context.load_cert_chain(certificate, key or None, b"")
        except OSError as error:
            raise InputError(f"--tls-cert-file and --tls-private-key-file: {error.strerror}") from None
    return context
