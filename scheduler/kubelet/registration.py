"""Creates this process's Nodes and removes them again. It leaves every other Node alone."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Any

from scheduler.kubelet.api import Api
from scheduler.kubelet.nodes import LEASES
from scheduler.kubelet.settings import HOLLOW, OWNER, Settings
from scheduler.model.calls import MergePatch
from scheduler.model.errors import BerthError
from scheduler.model.kinds import NODE
from scheduler.model.rules import HOSTNAME_LABEL, Taint

_BATCH = 64
_FIRST_LEASE_SECONDS = 40


def node_manifest(name: str, settings: Settings) -> dict[str, Any]:
    """No podCIDR: a controller manager that allocates them refuses to start if one is outside its range."""
    labels = {HOSTNAME_LABEL: name, "kubernetes.io/os": "linux", **settings.labels}
    labels |= {HOLLOW: "true", OWNER: settings.identity, "node.kubernetes.io/exclude-from-external-load-balancers": ""}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [*settings.taints, Taint(HOLLOW, "true", "NoSchedule")]},
        "status": {"capacity": settings.capacity, "allocatable": settings.capacity},
    }


class Registration:
    def __init__(self, api: Api, settings: Settings) -> None:
        self.is_withdrawn = False
        self._api = api
        self._settings = settings
        self._writing = asyncio.Lock()

    async def enter(self) -> None:
        """Writes nothing if any of the names is in use. Takes over the nodes of a process that has died."""
        api, settings = self._api, self._settings
        found = await asyncio.gather(*(api.call("GET", f"{NODE.path}/{name}") for name in settings.names))
        writes: list[tuple[str, str, object]] = []
        for name, existing in zip(settings.names, found, strict=True):
            if not existing:
                writes += [("POST", NODE.path, node_manifest(name, settings))] if settings.register_node else []
            elif await self._is_abandoned(meta := existing["metadata"]):
                taken = {"resourceVersion": meta["resourceVersion"], "labels": {OWNER: settings.identity}}
                writes.append(("PATCH", f"{NODE.path}/{name}", MergePatch(metadata=taken)))
        for start in range(0, len(writes), _BATCH):
            async with self._writing:
                if not self.is_withdrawn:
                    await asyncio.gather(*(api.call(*each) for each in writes[start : start + _BATCH]))

    async def withdraw(self) -> None:
        async def remove(meta: Any) -> None:
            if await self._api.tell("DELETE", f"{NODE.path}/{meta['name']}", {"preconditions": {"uid": meta["uid"]}}):
                await self._api.tell("DELETE", f"{LEASES}/{meta['name']}")

        self.is_withdrawn = True
        async with self._writing:
            ours = await self._api.call("GET", f"{NODE.path}?labelSelector={OWNER}%3D{self._settings.identity}")
            await asyncio.gather(*(remove(each["metadata"]) for each in ours["items"]))

    async def _is_abandoned(self, meta: Any) -> bool:
        """False for a hollow node that someone made by hand. Raises `BerthError` for one that we must not play."""
        name, labels = meta["name"], meta.get("labels", {})
        if labels.get(HOLLOW) != "true":
            raise BerthError(f"node {name} exists, and is not a hollow node; choose another --hostname-override")
        if OWNER not in labels:
            return False
        lease = (await self._api.call("GET", f"{LEASES}/{name}") or {}).get("spec", {})
        heard = datetime.fromisoformat(lease.get("renewTime") or meta["creationTimestamp"])
        seconds = lease.get("leaseDurationSeconds", _FIRST_LEASE_SECONDS)
        if heard + timedelta(seconds=seconds) > datetime.now(UTC):
            raise BerthError(
                f"node {name} belongs to another berth kubelet; choose another --hostname-override, "
                f"or wait {seconds} s if that one has died"
            )
        return True
