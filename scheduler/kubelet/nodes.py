"""One hollow node: its status and its Lease."""

import asyncio
import math
import random
import time
from typing import Any

from scheduler.kube.lease import micro_time
from scheduler.kubelet.api import Api
from scheduler.kubelet.lifecycle import HOST_ADDRESS
from scheduler.kubelet.runtime import Runtime, SimulatedRuntime
from scheduler.kubelet.settings import Settings
from scheduler.live.reporter import timestamp
from scheduler.model.calls import MergePatch
from scheduler.model.kinds import NODE
from scheduler.model.objects import Node
from scheduler.version import __version__

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_REPORT_SECONDS = 300  # for a status that has not changed
_MOST_IMAGES = 50


class HollowNode:
    def __init__(self, node: Node, settings: Settings) -> None:
        self.node = node
        self.runtime: Runtime = SimulatedRuntime(settings, node.images)
        self._settings = settings
        self._path = f"{NODE.path}/{node.name}"
        self._told: object = None
        self._disk_was_low: bool | None = None

    async def beat(self, api: Api) -> None:
        settings = self._settings
        await self._report(api)
        if not settings.adopts:
            await self._announce(api)
        # Each node has its own phase, so that a thousand do not all write at once.
        started = time.monotonic()
        next_lease, next_report = started + random.uniform(0, settings.lease_seconds), started + _REPORT_SECONDS
        next_status, next_sync = started + random.uniform(0, settings.status_seconds), started + settings.sync_seconds
        while True:
            await asyncio.sleep(min(next_lease, next_status) - time.monotonic())
            now = time.monotonic()
            if now >= next_sync:
                next_sync = now + settings.sync_seconds
                self.runtime.collect_garbage()
            if now >= next_lease:
                next_lease = now + settings.lease_seconds
                await self._renew(api)
            if now >= next_status:
                next_status, is_ready = (
                    now + settings.status_seconds,
                    self.node.ready and self.node.ready.status == "True",
                )
                if now >= next_report or not is_ready or self._told != self._changeable():
                    next_report = now + _REPORT_SECONDS * random.uniform(0.8, 1.2)
                    await self._report(api)

    def _changeable(self) -> tuple[list[tuple[str, int]], bool]:
        largest = sorted(self.runtime.images.items(), key=lambda image: (-image[1], image[0]))[:_MOST_IMAGES]
        return largest, self.runtime.disk_is_low

    async def _report(self, api: Api) -> None:
        images, is_low = self._told = self._changeable()
        has_turned = is_low != self._disk_was_low or not (self.node.ready and self.node.ready.status == "True")
        self._disk_was_low, now = is_low, timestamp()
        conditions = {
            "Ready": (True, "KubeletReady"),
            "MemoryPressure": (False, "KubeletHasSufficientMemory"),
            "PIDPressure": (False, "KubeletHasSufficientPID"),
            "DiskPressure": (is_low, "KubeletHasDiskPressure" if is_low else "KubeletHasNoDiskPressure"),
        }
        times = {"lastHeartbeatTime": now} | ({"lastTransitionTime": now} if has_turned else {})
        status: dict[str, Any] = {
            "conditions": [
                {"type": name, "status": str(holds), "reason": reason, "message": "", **times}
                for name, (holds, reason) in conditions.items()
            ],
            "images": [{"names": [name], "sizeBytes": size} for name, size in images],
        }
        capacity = self._settings.capacity
        if self._settings.adopts:  # whose own sizes stand
            capacity = {name: amount for name, amount in capacity.items() if name not in self.node.allocatable}
        else:
            status["addresses"] = [{"type": "InternalIP", "address": HOST_ADDRESS}]
            status["nodeInfo"] = {"operatingSystem": "linux", "containerRuntimeVersion": f"hollow://{__version__}"}
        status |= {"capacity": capacity, "allocatable": capacity}
        await api.tell("PATCH", f"{self._path}/status", {"metadata": {"uid": self.node.uid}, "status": status})

    async def _renew(self, api: Api) -> None:
        name, seconds = self.node.name, math.ceil(4 * self._settings.lease_seconds)
        spec = {"holderIdentity": name, "leaseDurationSeconds": seconds, "renewTime": micro_time(time.time())}
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": self.node.uid}
        lease = {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec}
        if not await api.tell("PATCH", f"{LEASES}/{name}", MergePatch(lease)):
            await api.tell("POST", LEASES, lease)

    async def _announce(self, api: Api) -> None:
        name, now = self.node.name, timestamp()
        event = {
            "metadata": {"name": f"{name[:230]}.{time.time_ns():x}"},
            "involvedObject": {"kind": "Node", "name": name, "uid": name},  # kubectl looks for the name there
            "source": {"component": "kubelet", "host": name},
            "type": "Normal",
            "reason": "Starting",
            "message": "Starting kubelet.",
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        await api.tell("POST", "/api/v1/namespaces/default/events", event)
