"""The API server's limit: the calls that a scheduler must make for a backlog, with nothing watched or decided.

Pods go to the nodes in turn, whether they fit or not.
"""

import asyncio
import sys
from datetime import UTC, datetime
from itertools import count

import uvloop
from msgspec import json

from benchmarks.workloads import NAMESPACE
from scheduler.kube.client import Client
from scheduler.kube.credentials import Target
from scheduler.kube.reads import list_pages
from scheduler.kube.writer import CONNECTIONS
from scheduler.model.calls import JsonPatch
from scheduler.model.devices import FINALIZER
from scheduler.model.kinds import DEVICE_CLAIM, NODE, POD, Kind
from scheduler.model.objects import Pod
from scheduler.plugins.default_binder import DefaultBinder
from scheduler.sandbox.resources import for_each
from scheduler.testing.devices import allocated


async def _allocate(client: Client, pod: Pod, node_name: str, device: str) -> None:
    path = f"{DEVICE_CLAIM.path_in(pod.namespace)}/{pod.device_claims[0].name}"
    reply = await client.request("PATCH", path, {"metadata": {"finalizers": [FINALIZER]}})
    values = {
        "/metadata/resourceVersion": json.decode(reply)["metadata"]["resourceVersion"],
        "/status": allocated({}, node_name, device, consumers={pod.name: pod.uid})["status"],
    }
    patch = JsonPatch({"op": "add", "path": at, "value": value} for at, value in values.items())
    await client.request("PATCH", f"{path}/status", patch)


async def main(kubeconfig: str) -> None:
    async with Client(Target(kubeconfig)) as client:

        async def listed(kind: Kind) -> list:
            return [kind.read(raw)[0] async for page, _ in list_pages(client, kind) for raw in page]

        nodes, turns, events = await listed(NODE), count(), []

        async def bind(pod: Pod) -> None:
            lap, index = divmod(next(turns), len(nodes))
            if pod.device_claims:
                await _allocate(client, pod, nodes[index].name, f"gpu-{lap}")
            await DefaultBinder.bind(None, client, pod, nodes[index].name)
            events.append(scheduled(pod))

        await for_each(
            [pod for pod in await listed(POD) if pod.namespace == NAMESPACE and not pod.node_name], bind, CONNECTIONS
        )
        await for_each(events, lambda event: client.request("POST", *event), CONNECTIONS)
        await asyncio.Event().wait()  # to be measured, like a scheduler


def scheduled(pod: Pod) -> tuple[str, dict[str, object]]:
    return f"/apis/events.k8s.io/v1/namespaces/{pod.namespace}/events", {
        "metadata": {"name": f"{pod.name}.1"},
        "eventTime": datetime.now(UTC).isoformat(timespec="microseconds"),
        "regarding": {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
        "reportingController": "bench",
        "reportingInstance": "bench",
        "type": "Normal",
        "reason": "Scheduled",
        "action": "Binding",
    }


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))
